"""Hertz to the engine's bins and slots, and back."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray
from scipy.fft import next_fast_len

from sdrsearch.errors import InputError
from sdrsearch.units import format_hz
from sdrsearch_hardware.power import Spectrum, SubBands, Welch, Window

MAX_BINS = 2**24
MAX_BINS_IN_RATE = 2**17
_LINES_PER_BIN = 12  # keeps what the window spills out of a bin to about 4 %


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


def slot_welch(sample_rate_hz: float, step_hz: float) -> Welch:
    steps = sample_rate_hz / step_hz
    if steps > MAX_BINS_IN_RATE:
        finest_hz = math.ceil(sample_rate_hz / MAX_BINS_IN_RATE)
        raise InputError(
            f"--bin {format_hz(step_hz)} is too fine for a sample rate of "
            f"{format_hz(sample_rate_hz)}; use {format_hz(finest_hz)}"
            " or more, or a lower --sample-rate"
        )
    quarter = next_fast_len(math.ceil(_LINES_PER_BIN * steps / 4 - 1e-6), real=True)
    return Welch(4 * quarter, Window.FLAT)


class SlotMeter:
    """Turns spectra into the energies of the slots at `offsets` from the tuning's centre."""

    def __init__(self, welch: Welch, steps_in_rate: float, offsets: NDArray[np.floating]) -> None:
        lines = welch.fft_size / steps_in_rate
        low_lines = (offsets - 1) * lines / 2
        self._slots = SubBands(welch.fft_size, low_lines, low_lines + lines)
        # Slots that cut lines in two are steadier, which counts only if all cut them alike.
        left_out = (low_lines[0] + 0.5) % 1 if lines % 2 == 0 else 0.0
        self.looks = cache(partial(welch.independent_samples, lines=lines, left_out=left_out))
        """The independent samples behind each energy, from this many frames."""

    def energies(self, spectrum: Spectrum) -> NDArray[np.float32]:
        return np.maximum(self._slots.energies(spectrum.power), 1e-30).astype(np.float32)
