"""The gain across a tuning, so that levels can be corrected for it.

Overlapping tunings hear each frequency at several offsets, and the differences are the receiver's,
whatever is on the air. The floor alone would not show the shape in a band as full as FM broadcast.
"""

from dataclasses import dataclass

import numpy as np

from sdrsearch.spectrum.layout import Floats, Indices, Mask
from sdrsearch_hardware.grid import SlotMeter, slot_welch
from sdrsearch_hardware.headroom import MOST_CLIPPED
from sdrsearch_hardware.radio import Radio

_TUNINGS, _LEAST_TUNINGS = 20, 10
_SAMPLES = 2**13
_CELLS = 65
_AWAY = np.linspace(-1, 1, _CELLS)
# In cells, and uneven, or a ripple with the period of the steps would go unseen. Out of order,
# or a level that changes meanwhile would pass for a slope.
_SHIFTS = np.rint((np.arange(_TUNINGS) ** 2 * 0.618034 % 1 - 0.5) * 1.3 * _CELLS)
_OFF_DC = np.abs(_AWAY) > 0.15  # nearer in, the receiver's own noise would pass for gain
_OUTLIERS_DB = (6, 4, 3, 2, 2)  # a burst or a spur; each round of the fit is stricter
_USUAL_LIFT = 0.15
_SMOOTHING = np.hanning(7)
_LEAST_AGREEING = 0.1
_PLACES = (0, 10, -10)  # in tunings from the first choice, where that clips or is too restless


@dataclass(frozen=True)
class Droop:
    offsets_hz: Floats
    gain_db: Floats
    """Against the middle of the tuning."""

    def gain_at(self, offsets_hz: Floats) -> Floats:
        return np.asarray(10 ** (np.interp(offsets_hz, self.offsets_hz, self.gain_db) / 10))


def measure_droop(radio: Radio, near_hz: float) -> Droop | None:
    """Listen briefly at tunings near that frequency. None if too few of them agree."""
    tries = (_measure(radio, near_hz + place * radio.info.usable_hz) for place in _PLACES)
    return next(filter(None, tries), None)


def _measure(radio: Radio, near_hz: float) -> Droop | None:
    info = radio.info
    cell_hz, (lowest_hz, highest_hz) = info.usable_hz / _CELLS, info.tuning_range_hz
    near_hz = min(max(near_hz, lowest_hz + info.usable_hz), highest_hz - info.usable_hz)
    welch, cells = slot_welch(info.sample_rate_hz, cell_hz), np.arange(_CELLS) - _CELLS // 2
    meter = SlotMeter(welch, info.sample_rate_hz / cell_hz, 2.0 * cells)
    heard = []
    for shift in _SHIFTS:
        if lowest_hz <= (center_hz := near_hz + shift * cell_hz) <= highest_hz:
            radio.tune(center_hz)
            spectrum = welch.listen(radio, max(_SAMPLES, welch.samples_for(8)))
            if spectrum.clipped <= MOST_CLIPPED and np.median(spectrum.power) > 1e-16:
                heard.append((10 * np.log10(meter.energies(spectrum)), shift + cells))
    if len(heard) < _LEAST_TUNINGS:
        return None
    gain_db = _fit(*map(np.array, zip(*heard, strict=True)))
    return None if gain_db is None else Droop(cells * cell_hz, gain_db)


def _fit(levels_db: Floats, frequencies: Floats) -> Floats | None:
    """Both are tunings × cells."""
    tuning, cell = np.nonzero(np.broadcast_to(_OFF_DC, levels_db.shape))
    levels_db, frequencies = levels_db[tuning, cell], frequencies[tuning, cell]
    one, other = np.nonzero((frequencies[:, None] == frequencies) & (cell[:, None] != cell))
    pair = np.unique(tuning[one] * _TUNINGS + tuning[other], return_inverse=True)[1]
    steps_db, one, other = levels_db[one] - levels_db[other], cell[one], cell[other]
    gain_db: Floats = np.zeros(_CELLS)
    for outlier_db in _OUTLIERS_DB:
        misfit = (steps_db - gain_db[one] + gain_db[other]) / outlier_db
        weights = np.maximum(1 - misfit**2, 0) ** 2
        # A wide burst lifts a whole tuning, which would pass for a slope.
        lift = np.bincount(pair, misfit.clip(-1, 1)) / np.bincount(pair)
        weights /= 1 + (lift[pair] / _USUAL_LIFT) ** 2
        totals = np.bincount(one, weights, _CELLS)
        agreeing = totals / np.maximum(np.bincount(one, minlength=_CELLS), 1)
        clean = agreeing > max(_LEAST_AGREEING, 0.6 * float(np.median(agreeing[_OFF_DC])))
        if clean.sum() < _CELLS / 2:
            return None
        gain_db = _smoothed(_from_steps(one, other, steps_db, weights), clean)
    return gain_db


def _from_steps(one: Indices, other: Indices, steps_db: Floats, weights: Floats) -> Floats:
    """The values whose differences fit the steps best, by least squares."""
    links = np.bincount(one * _CELLS + other, weights, _CELLS**2).reshape(_CELLS, _CELLS)
    laplacian = np.diag(links.sum(axis=1) + 1e-3) - links
    return np.asarray(np.linalg.solve(laplacian, np.bincount(one, weights * steps_db, _CELLS)))


def _smoothed(shape_db: Floats, clean: Mask) -> Floats:
    """A curve that bridges DC and the spurs, with what ripple there is around it."""
    powers = _AWAY[:, None] ** [0, 1, 2, 4]
    terms = np.linalg.lstsq(powers[clean], shape_db[clean])[0]
    ripple_db = np.where(clean, shape_db - powers @ terms, 0)
    total, weight = (np.convolve(values, _SMOOTHING, "same") for values in (ripple_db, clean))
    return np.asarray(powers @ terms - terms[0] + total / np.maximum(weight, _SMOOTHING.sum() / 2))
