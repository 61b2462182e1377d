"""Low, wide swells that a receiver adds when its passband changes with the tuning."""

import math

import numpy as np

from sdrsearch.spectrum.layout import Floats

HIGHEST = 1.0
"""An SNR above this is not put down to the passband."""
_BLOCKS = 16
_SIGMAS = 3.0
_REFUTED = 3
_MARGIN = 1.5


def swell(snr: Floats) -> Floats:
    """By offset: the SNR without the narrow signals."""
    size = max(len(snr) // _BLOCKS, 1)
    medians = np.median(snr[: len(snr) // size * size].reshape(-1, size), axis=1)
    return np.interp(np.arange(len(snr)), (np.arange(len(medians)) + 0.5) * size - 0.5, medians)


def swell_at(snr: Floats, offset: int, looks: float) -> float:
    """The height of the swell at an offset, or 0 if there is none."""
    height = float(swell(snr)[offset])
    noise = 1.25 * math.sqrt(2 * _BLOCKS / (len(snr) * looks))
    return height if _SIGMAS * noise < height < HIGHEST else 0.0


class Swells:
    """Nothing is taken out until other tunings have refuted several."""

    def __init__(self) -> None:
        self._highest = [0.0] * _REFUTED

    def refute(self, height: float) -> None:
        self._highest = sorted([*self._highest, height])[1:]

    def flattened(self, ratio: Floats) -> Floats:
        """What is twice as high as a swell can be stays whole, as do narrow signals."""
        if not self._highest[0]:
            return ratio
        most = min(_MARGIN * self._highest[-1], HIGHEST)
        height = swell(ratio - 1)
        return np.asarray(ratio / (1 + np.minimum(height, 2 * most - height).clip(0)))
