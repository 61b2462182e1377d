"""IQ synthesis: noise shaped in frequency, and tones that keep their phase."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from sdrsearch_hardware.radio import Samples
from sdrsearch_sim.air import Floats
from sdrsearch_sim.frontend import FrontEnd, Tuning

_SEGMENTS = (4096, 6144, 8192, 12288, 16384, 24576, 32768)
_OVERLAP_SHARE = 16
_TONE_ROW = 256


class Stream:
    """The samples of one tuning. Reads that follow each other in time join up smoothly."""

    def __init__(self, front_end: FrontEnd, tuning: Tuning) -> None:
        self.tuning = tuning
        self._front_end = front_end
        self._baseband = front_end.baseband(tuning)
        self._tail: Samples = np.empty(0, np.complex64)

    def read(self, from_s: float, samples: int) -> Samples:
        """Samples as the converter gives them: rounded to its steps, and clipped."""
        out = np.empty(samples, np.complex64)
        longest = _SEGMENTS[-1] - _SEGMENTS[-1] // _OVERLAP_SHARE
        for first in range(0, samples, longest):
            self._fill(out[first : first + longest], from_s + first / self.tuning.sample_rate_hz)
        return out

    def _fill(self, out: Samples, from_s: float) -> None:
        front_end, step = self._front_end, self._front_end.step
        to_s = from_s + len(out) / self.tuning.sample_rate_hz
        signal = self._signal(len(out), from_s, to_s).view(np.float32)
        # A gain error between I and Q makes the image.
        imbalance = np.sqrt(front_end.image)
        scale = np.sqrt(front_end.flicker(from_s, to_s)) / step
        for part, sign, dc in ((0, 1, self._baseband.dc.real), (1, -1, self._baseband.dc.imag)):
            signal[part::2] *= np.float32(scale * (1 + sign * imbalance))
            signal[part::2] += np.float32(scale * dc)
        np.rint(signal, out=signal)
        np.clip(signal, -1 / step, 1 / step - 1, out=signal)
        np.multiply(signal, np.float32(step), out=out.view(np.float32))

    def _signal(self, samples: int, from_s: float, to_s: float) -> Samples:
        front_end, signals = self._front_end, self._baseband.signals
        rate_hz = self.tuning.sample_rate_hz
        size = next(size for size in _SEGMENTS if size - size // _OVERLAP_SHARE >= samples)
        share_on = signals.share_on(from_s, to_s)
        tone = signals.width_hz == 0

        def bands(which: NDArray[np.bool_] | list[int]) -> Floats:
            chosen = signals.center_hz[which], signals.width_hz[which], signals.power[which]
            lines, aliases = front_end.band_lines(*chosen, size, self.tuning)
            lines += aliases
            return lines

        def tones(which: NDArray[np.bool_] | list[int]) -> Samples:
            offsets = signals.center_hz[which] / rate_hz
            amplitudes = np.sqrt(signals.power[which] * front_end.passband(offsets, self.tuning))
            # Each tone has a phase of its own, or a comb of them would add up to pulses.
            turns = signals.center_hz[which] * from_s + np.arange(len(tone))[which] ** 2 * 0.618
            return sum_of_tones(offsets, amplitudes * np.exp(2j * np.pi * turns), samples)

        lines = front_end.floor_lines(self._baseband, size, self.tuning)
        lines *= front_end.noise_swell(samples, size)
        if np.any(steady_bands := ~tone & (share_on == 1)):
            lines += bands(steady_bands)
        lines += front_end.thermal_power / size
        signal = self._join(self._noise(lines), samples)
        if np.any(steady_tones := tone & (share_on == 1)):
            signal += tones(steady_tones)
        if switching := np.flatnonzero((share_on > 0) & (share_on < 1)).tolist():
            times_s = from_s + np.arange(samples) / rate_hz
            for n in switching:
                whole = tones([n]) if tone[n] else self._noise(bands([n]))
                signal += whole[:samples] * signals.gate(n, times_s)
        return signal

    def _noise(self, lines: Floats) -> Samples:
        # Looking 16 random bits up in a table is several times quicker than drawing a Gaussian.
        picks = self._front_end.rng.bit_generator.random_raw(len(lines) // 2).view(np.uint16)
        spectrum = _gaussians().take(picks).view(np.complex64)
        spectrum *= fft.ifftshift(np.sqrt(np.abs(lines.astype(np.float32))))
        noise: Samples = fft.ifft(spectrum, norm="forward", overwrite_x=True)
        return noise

    def _join(self, segment: Samples, samples: int) -> Samples:
        """Fade from the last segment into this one, since a jump would splatter strong signals."""
        overlap = min(len(self._tail), len(segment) // _OVERLAP_SHARE)
        if overlap:
            rise = _fade_in(overlap)
            segment[:overlap] = segment[:overlap] * rise + self._tail[:overlap] * rise[::-1]
        self._tail = segment[samples:]
        return segment[:samples]


@cache
def _gaussians() -> NDArray[np.float32]:
    """Equally likely values of a Gaussian, for I or Q of unit power."""
    return np.asarray(special.ndtri((np.arange(2**16) + 0.5) / 2**16) / np.sqrt(2), np.float32)


@cache
def _fade_in(samples: int) -> NDArray[np.float32]:
    """A smooth rise whose square and its mirror image's add up to one."""
    rise = np.sin(np.pi / 2 * (np.arange(samples) + 0.5) / samples) ** 2
    return np.asarray(np.sin(np.pi / 2 * rise), np.float32)


def sum_of_tones(offsets: Floats, phasors: NDArray[np.complex128], samples: int) -> Samples:
    """A sum of tones as one matrix product, which needs few exponentials."""
    row_starts = np.exp(2j * np.pi * np.outer(np.arange(0, samples, _TONE_ROW), offsets)) * phasors
    within_row = np.exp(2j * np.pi * np.outer(offsets, np.arange(_TONE_ROW)))
    rows: Samples = np.dot(row_starts.astype(np.complex64), within_row.astype(np.complex64))
    return rows.ravel()[:samples]
