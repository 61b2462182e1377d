"""Hertz to the engine's bins and slots, and back."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.fft import next_fast_len

from sdrsearch.errors import InputError
from sdrsearch.units import format_hz
from sdrsearch_hardware.power import Spectrum, Welch, band_energies

MAX_BINS = 2**24
MAX_BINS_IN_RATE = 2**17
_LINES_PER_BIN = 8  # keeps what the window spills out of a bin to about 6 %


@dataclass(frozen=True)
class Grid:
    """Bin i covers low + i·bin to low + (i + 1)·bin.

    Where a tuning holds too few bins to show its floor, the search runs on `split` steps a bin.
    """

    low_hz: float
    bin_hz: float
    bins: int
    split: int = 1

    @classmethod
    def covering(cls, band_hz: tuple[float, float], bin_hz: float, widest_step_hz: float) -> "Grid":
        low_hz, high_hz = band_hz
        if not 0 < bin_hz <= (high_hz - low_hz) * (1 + 1e-9):
            raise InputError(
                f"--bin {format_hz(bin_hz)} must be above 0 and at most the band's "
                f"{format_hz(high_hz - low_hz)}"
            )
        bins, split = (high_hz - low_hz) / bin_hz, math.ceil(bin_hz / widest_step_hz - 1e-9)
        if bins * split > MAX_BINS:
            raise InputError(
                f"this band needs {bins * split:,.0f} bins, and the limit is {MAX_BINS:,}; "
                f"narrow --band, or raise {'--bin' if split == 1 else '--sample-rate'}"
            )
        return cls(low_hz, bin_hz, math.ceil(bins - 1e-6), split)

    @property
    def high_hz(self) -> float:
        return self.low_hz + self.bins * self.bin_hz

    @property
    def step_hz(self) -> float:
        return self.bin_hz / self.split

    @property
    def steps(self) -> int:
        return self.bins * self.split

    @property
    def slots(self) -> int:
        return 2 * self.steps - 1

    def slot_hz(self, slot: float) -> float:
        return self.low_hz + (slot + 1) * self.step_hz / 2

    def slot_at(self, hz: float) -> float:
        return 2 * (hz - self.low_hz) / self.step_hz - 1

    def outside(self, ranges_hz: Iterable[tuple[float, float]]) -> NDArray[np.bool_]:
        """By slot: true for those that touch no bin that one of the ranges touches."""
        clear = np.ones(self.slots, bool)
        for low_hz, high_hz in ranges_hz:
            first = math.floor((low_hz - self.low_hz) / self.bin_hz + 1e-6) * self.split
            stop = math.ceil((high_hz - self.low_hz) / self.bin_hz - 1e-6) * self.split
            clear[max(2 * first - 1, 0) : max(2 * stop, 0)] = False
        return clear


def default_bin_hz(sample_rate_hz: float, band_width_hz: float) -> float:
    """A round width that gives a tuning over a hundred bins and the band at least sixteen."""
    most_hz = min(
        sample_rate_hz / 160, max(band_width_hz / 16, sample_rate_hz / 8192), band_width_hz
    )
    decade = 10.0 ** math.floor(math.log10(most_hz))
    return max(m * decade for m in (1, 1.25, 2, 2.5, 5) if m * decade <= most_hz * (1 + 1e-9))


class SlotMeter:
    """Turns spectra into the energies of slots."""

    def __init__(self, sample_rate_hz: float, step_hz: float) -> None:
        steps = sample_rate_hz / step_hz
        if steps > MAX_BINS_IN_RATE:
            finest_hz = math.ceil(sample_rate_hz / MAX_BINS_IN_RATE)
            raise InputError(
                f"--bin {format_hz(step_hz)} is too fine for a sample rate of "
                f"{format_hz(sample_rate_hz)}; use {format_hz(finest_hz)}"
                " or more, or a lower --sample-rate"
            )
        self.welch = Welch(
            2 * next_fast_len(math.ceil(_LINES_PER_BIN * steps / 2 - 1e-6), real=True)
        )
        self._lines = self.welch.fft_size / steps

    def energies(self, spectrum: Spectrum, offsets: NDArray[np.floating]) -> NDArray[np.float32]:
        """For the slots this many slots from the tuning's centre."""
        middles = np.asarray(offsets * self._lines / 2, float)
        energies = band_energies(
            spectrum.power, middles - self._lines / 2, middles + self._lines / 2
        )
        return np.maximum(energies, 1e-30).astype(np.float32)

    def looks(self, spectrum: Spectrum) -> float:
        return self.welch.independent_samples(spectrum.frames, self._lines)
