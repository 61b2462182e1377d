"""Which slots to hear next, and for how long."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sdrsearch.engine.intervals import interval_rule
from sdrsearch.engine.prefix import half_mass_prefix, half_mass_size
from sdrsearch.engine.user_policy import load_user_policy
from sdrsearch.errors import InputError
from sdrsearch.spectrum.layout import Floats, Indices, Layout, Query, span
from sdrsearch.spectrum.likelihood import LOG_PRIOR_OF_LEAST

SetRule = Callable[[Floats, np.random.Generator], Indices]
"""From a posterior over bins to the bins of a query."""

_FIRST_SHARE = 0.8
_GROWTH = 3.2
_LONGEST = 1.1
_NEARNESS = 0.1
_BATCH_S = 0.014


class Doubt:
    """The posterior over the next target's slot, with totals by tile kept up to date."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._within_tile = np.zeros((layout.tiles, layout.tile_slots), np.float32)
        self.within_tile = self._within_tile.reshape(-1)[: layout.slots]
        """Each slot's share of its tile's mass."""
        self.tile_log_mass = np.zeros(layout.tiles)
        self.tile_looks = np.zeros(layout.tiles)
        """The looks had so far by the slots that hold the tile's mass."""
        self.tile_peak = np.ones(layout.tiles)
        """The largest share within each tile."""

    def update(self, tiles: slice, log_weight: Floats, looks: Floats) -> None:
        """Both arrays are tiles × slots. A slot out of the running has log weight −inf."""
        log_weight = np.maximum(log_weight, -1e30)
        top = log_weight.max(axis=1, keepdims=True)
        weight = np.exp(np.maximum(log_weight - top, -40)) * (log_weight > -1e30)
        total = np.maximum(weight.sum(axis=1, keepdims=True), 1e-30)
        self._within_tile[tiles] = share = weight / total
        self.tile_log_mass[tiles] = (top + np.log(total))[:, 0]
        self.tile_looks[tiles] = (share * looks).sum(axis=1)
        self.tile_peak[tiles] = 1 / total[:, 0].clip(1)

    def tile_mass(self) -> Floats:
        mass = np.exp(np.maximum(self.tile_log_mass - self.tile_log_mass.max(), -700))
        return np.asarray(mass / mass.sum())

    def relative_mass(self, slots: slice) -> Floats:
        """The mass of these slots, up to a common factor."""
        size = self.layout.tile_slots
        tiles = slice(slots.start // size, -(-slots.stop // size))
        log_mass = self.tile_log_mass[tiles]
        scale = np.exp(np.maximum(log_mass - log_mass.max(), -40), dtype=np.float32)
        mass = (self._within_tile[tiles] * scale[:, None]).ravel()
        return np.asarray(mass[slots.start - tiles.start * size : slots.stop - tiles.start * size])

    def slot_mass(self) -> Floats:
        return (self._within_tile * self.tile_mass()[:, None]).reshape(-1)[: self.layout.slots]

    def bin_mass(self) -> Floats:
        return np.convolve(self.slot_mass(), [0.5, 1, 0.5])[1:-1:2]


@dataclass(frozen=True)
class Pace:
    """The scales that dwells are chosen on."""

    layout: Layout
    sweep_dwell_s: float
    """What a fixed-dwell sweep needs at each tuning."""
    move_costs_s: Callable[[], Floats]
    """The radio time lost in moving to each tile from where the radio is."""
    error: float = 0.01

    def first_dwell_s(self, moves_s: Floats) -> Floats:
        """Long enough for strong signals, and not so short that retuning takes all the time."""
        return (_FIRST_SHARE * moves_s).clip(self.layout.shortest_dwell_s, self.sweep_dwell_s)

    def longest_dwell_s(self, moves_s: Floats) -> Floats:
        """Long dwells overshoot the point of deciding; short ones pay for more retunes."""
        balanced_s = _LONGEST * np.sqrt(moves_s * self.sweep_dwell_s)
        return (
            np.asarray(balanced_s)
            .clip(self.sweep_dwell_s / 16, self.sweep_dwell_s / 2)
            .clip(self.layout.shortest_dwell_s)
        )

    def fixed_dwell_s(self) -> float:
        return float(self.longest_dwell_s(self.move_costs_s().min(keepdims=True) / 8)[0])


class Policy(Protocol):
    def choose(self, doubt: Doubt) -> Query: ...


class SortPMPlus:
    """Sort the tunings by mass per second, and take the best few with the dwell they need.

    A tuning's dwell grows with what it has had: each visit rules out the strong levels, and
    the weak ones that remain need longer.
    """

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._last: int | None = None

    def choose(self, doubt: Doubt) -> Query:
        pace = self._pace
        moves_s = pace.move_costs_s()
        first_s, had_s = pace.first_dwell_s(moves_s), doubt.tile_looks / pace.layout.looks_per_s
        grown_s = _GROWTH * np.sqrt(had_s.clip(0) * np.maximum(moves_s, first_s))
        dwells_s = np.maximum(np.minimum(grown_s, pace.longest_dwell_s(moves_s)), first_s)
        # A longer dwell costs more but also settles more, so only part of it counts against it.
        worth = doubt.tile_log_mass - np.log(moves_s + dwells_s / 4)
        if self._last is not None:
            # Near ties go to the nearest, so that a first pass runs in order.
            worth -= _NEARNESS * np.log1p(np.abs(np.arange(len(worth)) - self._last))
            # The very first capture has nothing to be compared with, which another tile gives.
            worth[self._last] -= not doubt.tile_looks.any()
        tile = int(np.argmax(worth))
        # Where leaving is far dearer than staying, finish here: coming back would cost more.
        here = int(np.argmin(moves_s))
        cleared = math.log(pace.error * pace.layout.tile_slots / 2) + LOG_PRIOR_OF_LEAST
        if (
            3 * (moves_s[here] + dwells_s[here]) < moves_s[tile]
            and doubt.tile_log_mass[here] > cleared
        ):
            tile = here
        dwell_s = float(dwells_s[tile])
        # Short visits to tiles that are nearly tied go together, which spares the host.
        most = int(_BATCH_S / (moves_s[tile] + dwell_s))
        tiles = [tile]
        if most > 1 and tile == np.argmax(worth):
            alike = (worth > worth[tile] - 0.3) & (np.abs(dwells_s - dwell_s) < dwell_s / 3)
            tiles = np.flatnonzero(alike)[np.argsort(-worth[alike], kind="stable")[:most]].tolist()
        self._last = tiles[-1]
        spans = np.concatenate([span(doubt.layout.tile(tile)) for tile in sorted(tiles)])
        return Query(spans, dwell_s, doubt=doubt.relative_mass)


class Sweep:
    """Each tuning in turn for the dwell that meets the error rate, before any answer is given."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._swept = False

    def choose(self, doubt: Doubt) -> Query:
        if self._swept:  # what DC and spurs hid from the pass
            return SortPMPlus(self._pace).choose(doubt)
        self._swept = True
        whole_band = span(slice(0, doubt.layout.slots))
        return Query(whole_band, self._pace.sweep_dwell_s, doubt=doubt.relative_mass)


class Singleton:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace

    def choose(self, doubt: Doubt) -> Query:
        slots = doubt.layout.tile(int(np.argmax(doubt.tile_log_mass + np.log(doubt.tile_peak))))
        slot = slots.start + int(np.argmax(doubt.within_tile[slots]))
        return Query(span(doubt.layout.around(slot, 1)), self._pace.fixed_dwell_s())


class SortPM:
    """The textbook rule: the likeliest slots, up to half the mass."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace

    def choose(self, doubt: Doubt) -> Query:
        # Slots under 1 / (2 · slots) cannot add up to half, so only the others need sorting.
        mass, size = doubt.tile_mass(), doubt.layout.tile_slots
        tiles = np.flatnonzero(mass * doubt.tile_peak >= 0.5 / doubt.layout.slots)
        slots = (tiles[:, None] * size + np.arange(size)).ravel()
        slots = slots[slots < doubt.layout.slots]
        each = doubt.within_tile[slots] * mass[slots // size]
        order = np.argsort(-each, kind="stable")
        prefix = order[: half_mass_size(np.ones(len(each)), each[order])]
        return Query.of_slots(slots[prefix], self._pace.fixed_dwell_s())


class OverBins:
    """Any rule that picks a set of bins from their posterior."""

    def __init__(self, pace: Pace, rule: SetRule, rng: np.random.Generator) -> None:
        self._pace, self._rule, self._rng = pace, rule, rng

    def choose(self, doubt: Doubt) -> Query:
        mass = doubt.bin_mass()
        bins = np.asarray(self._rule(mass / mass.sum(), self._rng))
        slots = (2 * bins[:, None] + np.arange(-1, 2)).clip(0, doubt.layout.slots - 1)
        return Query.of_slots(slots.ravel(), self._pace.fixed_dwell_s())


def _random_half(mass: Floats, rng: np.random.Generator) -> Indices:
    return rng.choice(len(mass), max(len(mass) // 2, 1), replace=False)


_ON_TILES: dict[str, Callable[[Pace], Policy]] = {
    "sortpm-plus": SortPMPlus,
    "sortpm": SortPM,
    "singleton": Singleton,
    "sweep": Sweep,
}
_ON_INTERVALS = ("hiepm", "dyapm", "bisection")
POLICY_NAMES = (*_ON_TILES, *_ON_INTERVALS, "random")


def named_policy(name: str, pace: Pace, rng: np.random.Generator) -> Policy:
    if name.lower() in _ON_TILES:
        return _ON_TILES[name.lower()](pace)
    if name.lower() == "random":
        return OverBins(pace, _random_half, rng)
    if name.lower() in _ON_INTERVALS:
        return OverBins(pace, interval_rule(name.lower()), rng)
    if users := load_user_policy(name):
        return OverBins(pace, users.choose, rng)
    names = ", ".join(POLICY_NAMES)
    raise InputError(f"--policy {name} does not run on a receiver; use {names} or FILE.py:Class")


def halve_full_tiles(query: Query, doubt: Doubt, rng: np.random.Generator) -> Query:
    """Leave out the less likely part of each tuning, for a pooled sum to be measured against."""
    layout, chosen = doubt.layout, []
    for tile in layout.tiles_of(query.spans):
        slots = layout.tile(tile)
        members = slots.start + np.flatnonzero(query.members(slots))
        bins = np.unique(members - members % 2)
        if len(bins) > layout.reach // 2:
            mass = np.convolve(doubt.within_tile[slots], [0.5, 1, 0.5], "same")
            mass = mass[(bins - slots.start).clip(0)] * rng.uniform(1, 1.001, len(bins))
            bins = bins[half_mass_prefix(mass)]
        chosen.append(bins)
    return Query.of_slots(np.concatenate(chosen), query.dwell_s)
