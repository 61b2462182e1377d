"""The band and the receiver as the engine sees them: slots, tiles, captures and queries.

A *slot* is one bin wide, and slots lie half a bin apart: slot 2i is bin i, and slot 2i + 1
straddles bins i and i + 1. So a carrier on a bin's edge is whole in some slot.
A *tile* is a run of slots that one tuning hears with room left to vary its centre.
A *look* is one independent sample of a slot's noise.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Layout:
    bins: int
    reach: int
    """A tuning hears this many slots on each side of its centre. Even."""
    looks_per_s: float
    shortest_dwell_s: float
    flat_reach: int
    """Beyond this many slots the filter rolls off, and may let aliases in."""

    @property
    def slots(self) -> int:
        return 2 * self.bins - 1

    @property
    def width(self) -> int:
        """The number of slots that a tuning hears."""
        return 2 * self.reach + 1

    @property
    def apart(self) -> int:
        """Tunings this many slots apart share none of the receiver's own signals."""
        return max(4, self.width // 10)

    @cached_property
    def shoulders(self) -> Floats:
        """By offset: the share of an SNR that is left, allowing for aliased noise."""
        beyond = np.abs(np.arange(-self.reach, self.reach + 1)) - self.flat_reach
        depth = beyond.clip(0) / max(self.reach - self.flat_reach, 1)
        return np.asarray(1 - 0.1 * depth**2, np.float32)

    @cached_property
    def tile_slots(self) -> int:
        # With few tunings, only a large change of centre separates the band from the passband.
        few_tunings = self.slots < 1.5 * self.width
        most = self.reach if few_tunings else self.width - max(6, self.width // 32)
        return -(-self.slots // -(-self.slots // most))

    @property
    def tiles(self) -> int:
        return -(-self.slots // self.tile_slots)

    def tile(self, index: int) -> slice:
        return slice(index * self.tile_slots, min((index + 1) * self.tile_slots, self.slots))

    def tiles_of(self, spans: Indices) -> list[int]:
        """The tiles that these rows of (first slot, one past the last) touch, in order."""
        ends = np.column_stack((spans[:, 0], spans[:, 1] - 1)) // self.tile_slots
        return sorted(
            {t for first, last in set(map(tuple, ends.tolist())) for t in range(first, last + 1)}
        )

    def around(self, slot: int, distance: int) -> slice:
        """The band's slots within `distance` of one, which may itself lie outside."""
        start, stop = slot - distance, slot + distance + 1
        return slice(min(max(start, 0), self.slots), min(max(stop, 0), self.slots))


@dataclass(frozen=True)
class Capture:
    """What one tuning heard."""

    center: int
    """The slot at the local oscillator. Even."""
    energies: NDArray[np.float32]
    """Mean power in slots center − reach … center + reach, in full scale squared."""
    looks: float
    """Independent samples behind each energy, if the noise were white."""
    dwell_s: float
    gain_db: float
    clipped: bool
    radio_time_s: float


@dataclass(frozen=True)
class Stretch:
    """The energies in one stretch of a recording."""

    dc_slot: float
    """Where the tuning's centre falls among the slots."""
    first_slot: int
    """Even, and outside the band if the recording is wider than the band."""
    energies: NDArray[np.float32]
    looks: float
    dwell_s: float
    clipped: bool
    radio_time_s: float


@dataclass(frozen=True)
class Query:
    """A set of slots to hear, each for `dwell_s`."""

    spans: Indices
    """Rows of (first slot, one past the last)."""
    dwell_s: float
    center: int | None = None
    """Hear them from exactly this tuning."""
    away_from: int | None = None
    """Hear them from a tuning well apart from this one."""
    doubt: Callable[[slice], Floats] | None = field(default=None, repr=False)
    """How much any slots matter, in the set or beside it. It only places the tunings."""

    @classmethod
    def of_slots(cls, slots: Indices, dwell_s: float) -> "Query":
        ordered = np.unique(slots)
        breaks = np.flatnonzero(np.diff(ordered) > 1)
        firsts, lasts = ordered[np.r_[0, breaks + 1]], ordered[np.r_[breaks, -1]]
        return cls(np.column_stack((firsts, lasts + 1)).astype(np.int32), dwell_s)

    @classmethod
    def glance(cls, layout: Layout, center: int, looks: float) -> "Query":
        """A short capture at one tuning."""
        slots = layout.around(center, layout.reach)
        return cls(span(slots), looks / layout.looks_per_s, center=center - center % 2)

    def members(self, within: slice) -> Mask:
        """Which of these slots are in the set."""
        ends = np.concatenate(([within.start], self.spans.ravel(), [within.stop]))
        lengths = np.diff(np.minimum(np.maximum(ends, within.start), within.stop))
        return np.asarray((np.arange(len(lengths)) % 2 == 1).repeat(lengths))


def span(slots: slice) -> Indices:
    return np.array([[slots.start, slots.stop]], np.int32)


@dataclass(frozen=True)
class Heard:
    """The answer to a query. Captures are stored as events of their own, as they are made."""

    tunings: int
    captures: tuple[Capture, ...] = field(repr=False)


def runs_of(mask: Mask) -> Indices:
    """Rows of (first, one past the last) for each run of true values."""
    padded = np.concatenate(([False], mask, [False]))
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)
