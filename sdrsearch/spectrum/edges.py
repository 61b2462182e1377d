"""How far an emitter reaches from a slot known to be in it."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from sdrsearch.spectrum.contrast import Term
from sdrsearch.spectrum.layout import Mask, Query
from sdrsearch.spectrum.likelihood import log_ratio, nats_per_look
from sdrsearch.spectrum.survey import Survey

PULSE_WAIT_S = 0.22
"""How long to listen across an edge for the next pulse. Two Wi-Fi beacons come in it."""
_ENDING_NATS = 10.0
_MOST_NATS_A_BIN = 6.0
"""Keeps one strong neighbour from bridging the empty bins before it."""
_LOOK_AHEAD_BINS = 8
_BINS_BEYOND = 4
_BINS_PER_DOUBT = 16
_PART_OF_A_PULSE = 30.0
_LOOKS_AT_AN_EDGE = 3
_PULSE_BINS = 4
_PULSE_LOOK_S = 0.005
_GLANCE_LOOKS = 32


@dataclass(frozen=True)
class Extent:
    first: int
    stop: int
    level: float
    """The SNR at which bins were told from empty ones."""
    unsettled: tuple[int, ...]
    """The bins just past an edge that is still in doubt."""

    @property
    def bins(self) -> int:
        return self.stop - self.first


def trace(survey: Survey, slot: int, searched: Mask) -> Extent:
    """Grow outwards for as long as that adds to the likelihood. `searched` is by slot."""
    excess, looks = survey.sums[: Term.LOOKS + 1, slot]
    looks = max(looks, 1.0)
    resolvable = 4 / math.sqrt(looks) + 10 / looks
    level = max(min(resolvable, float(excess / looks)), survey.least_level)
    low, low_settled = _edge(survey, slot // 2, -1, level, searched)
    high, high_settled = _edge(survey, (slot + 1) // 2, +1, level, searched)
    unsettled = [low - 1] * (not low_settled) + [high + 1] * (not high_settled)
    return Extent(low, high + 1, level, tuple(unsettled))


class EdgeLooks:
    """The captures that would show where emitters end. Each edge gets only so many."""

    def __init__(self, survey: Survey, listen_s: float) -> None:
        self._survey, self._layout = survey, survey.layout
        self._most_waits = max(PULSE_WAIT_S, listen_s) / _PULSE_LOOK_S
        self._looks: Counter[int] = Counter()
        self._waits: Counter[int] = Counter()
        self._whole: set[int] = set()

    def settle(self, extent: Extent) -> Query | None:
        for edge in extent.unsettled:
            self._looks[edge // 8] += 1
            if (tries := self._looks[edge // 8]) <= _LOOKS_AT_AN_EDGE:
                outward = 1 if edge >= extent.stop else -1
                center = 2 * edge + outward * (self._layout.reach // 2 - 2 * tries)
                looks = max(6 / nats_per_look(extent.level), _GLANCE_LOOKS)
                return Query.glance(self._layout, center, looks)
        return None

    def wait_for_a_pulse(self, extent: Extent, open_slots: Mask) -> Query | None:
        """Listen across an edge that may be only where a tuning ended."""
        layout = self._layout
        for outward, beside in ((-1, extent.first - 1), (1, extent.stop)):
            waits = self._waits[beside // 8]
            if extent.bins < _PULSE_BINS or beside in self._whole or waits >= self._most_waits:
                continue
            is_open = 0 <= beside < layout.bins and open_slots[2 * beside]
            if is_open and _is_cut_off(self._survey, extent, outward):
                self._waits[beside // 8] += 1
                center = 2 * beside + outward * (8 + 2 * (waits % (layout.reach // 4)))
                looks = max(_PULSE_LOOK_S * layout.looks_per_s, _GLANCE_LOOKS)
                return Query.glance(layout, center, looks)
            self._whole.add(beside)
        return None


def _is_cut_off(survey: Survey, extent: Extent, outward: int) -> bool:
    """Whether the captures that heard the signal at this edge did not hear it end.

    The others may then have fallen between its pulses.
    """
    edge = 2 * (extent.first if outward < 0 else extent.stop - 1)
    rows = np.flatnonzero(np.abs(survey.centers - edge) <= survey.layout.reach + _LOOK_AHEAD_BINS)
    slots = edge + 2 * outward * np.arange(1 - _LOOK_AHEAD_BINS, _BINS_BEYOND + 1)
    inside, beyond = np.split(survey.terms_at(rows, slots), [_LOOK_AHEAD_BINS], axis=2)
    levels = inside[:, Term.SNR_SUM].sum(axis=1) / np.maximum(inside[:, Term.LOOKS].sum(axis=1), 1)
    is_on = levels > max(extent.level / 2, levels.max(initial=0) / _PART_OF_A_PULSE)
    beyond = beyond[is_on].sum(axis=0)
    runs_on = (beyond[Term.SNR_SUM] > 2 * extent.level * beyond[Term.LOOKS]).all()
    return bool(is_on.any() and (runs_on or not beyond[Term.LISTENED_S].all()))


def _edge(
    survey: Survey, start: int, direction: int, level: float, searched: Mask
) -> tuple[int, bool]:
    count = 2 * _LOOK_AHEAD_BINS
    while True:
        bins = start + direction * np.arange(1, count + 1)
        inside = (bins >= 0) & (bins < survey.layout.bins)
        slots = 2 * bins * inside
        excess, looks = survey.sums[: Term.LOOKS + 1, slots]
        nats = log_ratio(excess, looks, level).clip(max=_MOST_NATS_A_BIN)
        outside = np.concatenate(([False], ~(inside & searched[slots])))
        nats[outside[1:]] = -_ENDING_NATS
        total = np.concatenate(([0.0], np.cumsum(nats)))
        best = np.maximum.accumulate(total)
        best_at = np.searchsorted(best, best)
        # The wider a weak signal, the more chances its noise has to pass for an edge.
        beyond = np.arange(count + 1) - best_at - best_at // _BINS_PER_DOUBT
        ended = outside | ((best - total >= _ENDING_NATS) & (beyond > 0))
        stalled = beyond >= _LOOK_AHEAD_BINS
        if (ended | stalled).any():
            stop = int(np.argmax(ended | stalled))
            return start + direction * int(best_at[stop]), bool(ended[stop])
        count *= 4
