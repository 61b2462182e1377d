"""What every radio offers, real or simulated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.complex64]
"""IQ, scaled so that I and Q each clip at ±1."""

MAX_BLOCK_SAMPLES = 2**20
_CACHED_BLOCK_SAMPLES = 2**17


def longest_block(multiple_of: int) -> int:
    return max(MAX_BLOCK_SAMPLES // multiple_of, 4) * multiple_of


def quick_block(multiple_of: int) -> int:
    """A length that stays in the cache on its way to the FFT, and takes under a millisecond."""
    samples = min(max(_CACHED_BLOCK_SAMPLES, 128 * multiple_of), MAX_BLOCK_SAMPLES)
    return max(samples // multiple_of, 4) * multiple_of


@dataclass(frozen=True)
class RadioSettings:
    """What the user asked for. None leaves the choice to the driver."""

    sample_rate_hz: float | None = None
    bandwidth_hz: float | None = None
    gain_db: float | None = None
    gain_stages_db: Mapping[str, float] = field(default_factory=dict)
    channel: int = 0
    antenna: str | None = None
    clock_source: str | None = None
    ppm: float = 0.0
    lo_offset_hz: float = 0.0
    """A converter's shift: the device is tuned to the wanted frequency plus this."""
    seed: int = 0
    """Fixes a simulated radio's chance."""

    def lo_hz(self, center_hz: float) -> float:
        """What to tune the device to, so that it hears that frequency."""
        return (center_hz + self.lo_offset_hz) / (1 + self.ppm * 1e-6)

    def heard_range_hz(self, lo_range_hz: tuple[float, float]) -> tuple[float, float]:
        """The frequencies whose `lo_hz` lies in that range."""
        low_hz, high_hz = (hz * (1 + self.ppm * 1e-6) - self.lo_offset_hz for hz in lo_range_hz)
        return low_hz, high_hz


@dataclass(frozen=True)
class RadioInfo:
    """What an open radio is set to and can do, as read back from it."""

    name: str
    identity: str
    """Tells this unit from others of its kind, for locks and calibrations."""
    sample_rate_hz: float
    usable_hz: float
    """The width around the centre that is free of aliases and not filtered away."""
    tuning_range_hz: tuple[float, float]
    gain_range_db: tuple[float, float]
    retune_s: float
    """A first guess at a retune's cost, until one has been measured."""
    default_band_hz: tuple[float, float] | None = None
    """The band to search if the user names none. Only a scene has one."""
    virtual_clock: bool = False
    """True if radio time passes only as the radio is used."""
    default_bin_hz: float | None = None
    """The bin width in which a scene states its SNRs."""


@dataclass(frozen=True)
class FoundDevice:
    uri: str
    description: str


class Radio(Protocol):
    """A receiver. It raises RadioError when it fails and InputError for a refused setting."""

    @property
    def info(self) -> RadioInfo: ...

    @property
    def gain_db(self) -> float: ...

    @property
    def elapsed_s(self) -> float:
        """Radio time so far: all samples taken, discarded ones too, plus the retunes."""

    def tune(self, center_hz: float) -> None:
        """Tune. No sample taken before this call, or while settling, is ever returned after it."""

    def set_gain(self, gain_db: float) -> None:
        """Set a fixed gain. As with `tune`, no older sample is returned after it."""

    def capture(self, samples: int, multiple_of: int = 1) -> Iterator[Samples]:
        """Exactly `samples` fresh samples, in blocks of about MAX_BLOCK_SAMPLES or fewer.

        Each block is contiguous, and there may be gaps between blocks. All but the last have a
        length that is a multiple of `multiple_of`. A block is valid until the next is asked for.
        """

    def close(self) -> None:
        """Put the device back as it was found, and release it."""
