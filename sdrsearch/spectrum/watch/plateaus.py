"""Signals that fill whole tunings.

The true floor is carried in from tunings that hear an edge, or from the pauses between pulses.
"""

import math
from dataclasses import dataclass

import numpy as np

from sdrsearch.spectrum.layout import Capture, Floats, Layout

_STEP = math.sqrt(2)
"""Floors that differ by more than this may differ by a signal. Half way to 3 dB."""
_STEP_PAST_AN_EDGE = 4.0
"""A tuning that hears the far edge has its own floor, which a slope may have raised meanwhile."""
_PULSE = 2.0
"""A floor this far above its own recent lowest may be a pulse."""
_SIDES = (-1, 1)


@dataclass(frozen=True)
class _Visit:
    number: int
    center: int
    floor: float
    ratio: Floats
    looks: float
    lifts: dict[int, float]
    """Its own floor over the true one, as known from each side. Two cannot prop each other up."""

    @property
    def true_floor(self) -> float:
        return self.floor / max(self.lifts.values())


class Plateaus:
    """Keeps the last capture near the middle of each tile (even cells) and each seam (odd)."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._visits: dict[int, _Visit] = {}
        self._quietest: dict[tuple[int, float], tuple[int, float]] = {}
        """By cell and gain: the number and the floor of a recent capture with the lowest."""
        self._count = 0
        self._oldest = 12 * layout.tiles + 50
        self.seams: dict[int, int] = {}
        """By cell, the tunings between two whose floors differ, which would show why."""

    def lift(
        self, capture: Capture, floor: float, ratio: Floats, looks: float, in_a_signal: bool
    ) -> float:
        """A capture's own floor over the true one: 1, unless a signal fills it.

        Only `in_a_signal` is a sudden rise taken for a pulse, and not for a step of the floor.
        """
        self._count += 1
        cell = round(2 * capture.center / self._layout.tile_slots - 1)
        visit = _Visit(self._count, capture.center, floor, ratio, looks, dict.fromkeys(_SIDES, 1.0))
        for near in range(cell - 2, cell + 3):
            other = self._visits.get(near)
            if other and other.center != visit.center and self._is_recent(other.number):
                side = 1 if other.center > visit.center else -1
                visit.lifts[side] = max(visit.lifts[side], self._lift_by(other, visit, side))
        self._visits[cell] = visit
        self.seams.pop(cell, None)
        if cell % 2 == 0:
            for side in _SIDES:
                self._note_seam(visit, cell, side)
        lift, rise = max(visit.lifts.values()), self._rise((cell, capture.gain_db), floor)
        is_pulse = in_a_signal and rise > _PULSE * lift and np.quantile(ratio, 0.85) < _PULSE
        return rise if is_pulse else lift

    def _is_recent(self, number: int) -> bool:
        return self._count - number <= self._oldest

    def _rise(self, place: tuple[int, float], floor: float) -> float:
        number, lowest = self._quietest.get(place, (0, math.inf))
        if floor < lowest * 1.1 or not self._is_recent(number):
            self._quietest[place] = self._count, floor
            return 1.0
        return floor / lowest

    def _lift_by(self, low: _Visit, high: _Visit, side: int) -> float:
        """A higher floor alone proves nothing: the lower tuning must hear the overlap raised."""
        step = high.floor * low.lifts[side] / low.floor
        shift, width = high.center - low.center, self._layout.width
        shared_bins = (width - abs(shift)) / 2
        if step < _STEP or shared_bins < width / 16:
            return 1.0
        in_low = low.ratio[max(shift, 0) : width + min(shift, 0)] * low.lifts[side]
        in_high = high.ratio[max(-shift, 0) : width + min(-shift, 0)]
        if np.median(in_high) > _STEP and step < _STEP_PAST_AN_EDGE:
            return 1.0
        raised = float(np.median(in_low / in_high))
        error = 1.25 * math.sqrt((1 / low.looks + 1 / high.looks) / shared_bins)
        agreed = raised > max(_STEP, math.exp(4 * error)) and 0.5 < raised / step < 2
        return step if agreed else 1.0

    def _note_seam(self, visit: _Visit, cell: int, side: int) -> None:
        beside, seam = self._visits.get(cell + 2 * side), self._visits.get(cell + side)
        if beside and not (seam and seam.number > beside.number):
            step = max(visit.floor / beside.true_floor, beside.floor / visit.true_floor)
            if step > _STEP:
                self.seams[cell + side] = (cell + side + 1) * self._layout.tile_slots // 2
