"""The power of a free-running carrier, followed as it drifts."""

import numpy as np
from numpy.typing import NDArray

from sdrsearch.errors import InputError, RadioError
from sdrsearch_hardware.arrays.phaser_receiver import PhaserReceiver
from sdrsearch_hardware.power import Welch

FFT_SIZE = 1024
MAX_SAMPLES = 2**26
_SIDE_LINES = 2  # a reading sums the carrier's line and this many on each side
_HOME_LINE = FFT_SIZE // 2 + FFT_SIZE // 8  # clear of DC, of the image and of the passband's edge
_SEARCH_LINES = FFT_SIZE // 16
_CLEAR_OF_NOISE = 30
_BACK_OFF_DB = 6
_FIRST_FRAMES = 64


class PilotMeter:
    """Readings are in full scale squared at the first gain, whatever the gain is backed off to."""

    def __init__(self, receiver: PhaserReceiver, frequency_hz: float, samples: int | None) -> None:
        samples = FFT_SIZE if samples is None else samples
        if not FFT_SIZE <= samples <= MAX_SAMPLES:
            raise InputError(f"--pilot-samples {samples}: use {FFT_SIZE} to {MAX_SAMPLES}")
        self._receiver, self._welch = receiver, Welch(FFT_SIZE)
        self._line_hz = receiver.info.sample_rate_hz / FFT_SIZE
        self._first_gain_db = receiver.gain_db
        self.frames = self._welch.frames_in(samples)
        self.averages = self._welch.independent_samples(self.frames, 2 * _SIDE_LINES + 1)
        self._center_on(frequency_hz)
        first = self._spectrum(_FIRST_FRAMES)
        near = first[_HOME_LINE - 3 : _HOME_LINE + 4]
        if near.max() > 1.5 * np.median(first[_HOME_LINE - 24 : _HOME_LINE + 25]):
            self._line += int(near.argmax()) - 3
        self._strongest = float(first[self._line])
        # The Pluto's LO never moves, so its spurs stay where they are seen now.
        self._spurs = first
        self._spurs[self._line - 8 : self._line + 9] = 0

    @property
    def frequency_hz(self) -> float:
        return self._center_hz + (self._line - FFT_SIZE // 2) * self._line_hz

    def _center_on(self, frequency_hz: float) -> None:
        self._line = _HOME_LINE
        self._center_hz = frequency_hz - (_HOME_LINE - FFT_SIZE // 2) * self._line_hz
        self._receiver.tune(self._center_hz)

    def read(self, frames: int | None = None) -> float:
        """The power around the carrier, noise included."""
        power = self._spectrum(frames or self.frames)
        self._follow(power)
        reading = float(power[self._line - _SIDE_LINES : self._line + _SIDE_LINES + 1].sum())
        if abs(self._line - _HOME_LINE) > _SEARCH_LINES // 2:
            self._center_on(self.frequency_hz)
        return reading

    def noise_power(self, frames: int) -> float:
        """What a reading would be with no carrier, from the lines beside it."""
        beside = self._spectrum(frames)[self._line - 24 : self._line + 25]
        return float(np.median(beside)) * (2 * _SIDE_LINES + 1)

    def _follow(self, power: NDArray[np.float64]) -> None:
        first = self._line - _SEARCH_LINES
        lines = slice(first, first + 2 * _SEARCH_LINES + 1)
        near = power[lines] - 2 * self._spurs[lines]
        if near.max() > max(_CLEAR_OF_NOISE * np.median(power[lines]), self._strongest / 100):
            self._line = first + int(near.argmax())
        self._strongest = max(self._strongest, float(power[self._line]))

    def _spectrum(self, frames: int) -> NDArray[np.float64]:
        receiver = self._receiver
        while True:
            heard = self._welch.listen(receiver, self._welch.samples_for(frames))
            if not heard.clipped:
                return np.asarray(
                    heard.power * 10 ** ((self._first_gain_db - receiver.gain_db) / 10)
                )
            least_db = receiver.info.gain_range_db[0]
            if receiver.gain_db <= least_db:
                raise RadioError("the source overloads the Phaser at its least gain; move it away")
            receiver.set_gain(max(receiver.gain_db - _BACK_OFF_DB, least_db))
