"""Where to listen for new emitters: most odds per second, and no slot left for too long."""

import math
from collections.abc import Callable

import numpy as np

from sdrsearch.spectrum.layout import Floats, Layout, Query, span
from sdrsearch.spectrum.likelihood import nats_per_look
from sdrsearch.spectrum.watch.evidence import Scales
from sdrsearch.spectrum.watch.onsets import Onsets

LEAST_REVISIT_PASSES = 4
_REVISIT_PASSES = 12
_WARNING_PASSES = 3
"""Overdue tiles get every other capture, and DC may cost one a second try."""
_CENTERS_TRIED = 4
_RETUNES_A_MOVE = 1.5
"""A move costs one retune, and often another to come back to what was left in doubt."""
_MOST_STAYS = 10
"""So that the passband is still learnt, and DC still moves, in a band of one tuning."""


def patrol_dwell_s(layout: Layout, min_snr: float, retune_s: float) -> float:
    """Short, to come round soon to a strong emitter. Where that leaves doubt, the radio stays."""
    nat_s = 1 / (nats_per_look(min(min_snr, 1)) * layout.looks_per_s)
    dwell_s = nat_s + min(2.6 * math.sqrt(nat_s * retune_s), 1.2 * retune_s)
    return max(dwell_s, retune_s / 2, 32 / layout.looks_per_s, layout.shortest_dwell_s, 1e-3)


class Patrol:
    def __init__(
        self,
        layout: Layout,
        onsets: Onsets,
        scales: Scales,
        dwell_s: float,
        revisit_s: float | None,
        move_costs_s: Callable[[], Floats],
        rng: np.random.Generator,
    ) -> None:
        self._layout, self._onsets, self._scales, self._rng = layout, onsets, scales, rng
        self._revisit_s, self._move_costs_s = revisit_s, move_costs_s
        self.dwell_s = dwell_s
        self._tiles = np.flatnonzero(np.isfinite(onsets.tile_heard_s))
        self._visit_s = dwell_s + float(move_costs_s().min())
        self._center: int | None = None
        self.stays = 0
        """The captures since the radio was last retuned, less the first."""

    @property
    def pass_s(self) -> float:
        """The time that one capture at each tile takes, as measured."""
        return len(self._tiles) * self._visit_s

    @property
    def revisit_s(self) -> float:
        return self._revisit_s or _REVISIT_PASSES * max(self.pass_s, 2 * self._visit_s)

    def note(self, center: int, took_s: float) -> None:
        self.stays = self.stays + 1 if center == self._center else 0
        self._center = center
        if not self.stays:
            self._visit_s += 0.01 * (took_s - self._visit_s)

    def overdue(self, now_s: float) -> Query | None:
        limit_s = max(self.revisit_s - _WARNING_PASSES * self.pass_s - self._visit_s, self.pass_s)
        tile = int(np.argmin(self._onsets.tile_heard_s))
        heard_s = float(self._onsets.tile_heard_s[tile])
        if now_s - heard_s < limit_s or not self._scales.ready:
            return None
        unheard = self._onsets.take_unheard(
            tile, now_s - limit_s + 1e-9, min(heard_s + self.pass_s / 4, now_s)
        )
        return self._hear(tile, unheard + 1e-3)

    def anywhere(self) -> Query:
        tile = self._layout.tile(int(self._rng.choice(self._tiles)))
        return self.at(int(self._rng.integers(tile.start, tile.stop)) + self._aside())

    def routine(self, now_s: float) -> Query:
        if not self._scales.ready:
            return self.anywhere()
        costs_s = _RETUNES_A_MOVE * self._move_costs_s() + self.dwell_s
        odds_per_s = self._onsets.tile_odds(now_s) / costs_s
        tile = int(odds_per_s.argmax())
        if self._center is not None and self.stays < _MOST_STAYS:
            here = self._layout.around(self._center, self._layout.tile_slots // 2)
            worth = self._scales.worth_at(self._center)
            odds = self._met(self._center, worth, here, self._onsets.odds(here, now_s))
            if odds / self.dwell_s > odds_per_s[tile]:
                return self.at(self._center)
        return self._hear(tile, self._onsets.odds(self._layout.tile(tile), now_s))

    def _met(self, center: int, worth: Floats, slots: slice, need: Floats) -> float:
        """How much of these slots' need a tuning meets."""
        first = slots.start - center + self._layout.reach
        worth = worth[max(first, 0) : first + len(need)]
        return float(worth @ need[max(-first, 0) :][: len(worth)])

    def _hear(self, tile: int, need: Floats) -> Query:
        """The best of a few random centres, so that DC and spurs hide no slot for long."""
        slots, reach = self._layout.tile(tile), self._layout.reach
        neediest = int(np.argmax(need))
        if need[neediest] > 0.8 * need.sum():
            return self.beside(slots.start + neediest)
        lowest, highest = (slots.stop - reach) // 2, (slots.start + reach) // 2
        centers = (2 * self._rng.integers(lowest, highest + 1, _CENTERS_TRIED)).tolist()
        worth = self._scales.worth_at(centers[0])
        if worth is not self._scales.worth:  # aliases keep a shoulder from being heard
            shoulder = reach - self._layout.flat_reach
            centers += [centers[0] - shoulder, centers[0] + shoulder]
        met, center = max((self._met(center, worth, slots, need), center) for center in centers)
        if met < need.sum() / 2:  # a spur that is wider than the room to move
            return self.beside(slots.start + neediest)
        return self.at(center)

    def _aside(self) -> int:
        share = self._rng.uniform(-0.6, 0.6)
        return int((share + math.copysign(0.15, share)) * self._layout.flat_reach)

    def beside(self, slot: int, away_from: int | None = None) -> Query:
        """A tuning that hears this slot well."""
        layout = self._layout

        def merit(center: int) -> float:
            near = away_from is not None and abs(center - away_from) < layout.apart
            return -1.0 if near else float(self._scales.worth[slot - center + layout.reach])

        return self.at(max(((slot + self._aside()) // 2 * 2 for _ in range(4)), key=merit))

    def at(self, center: int) -> Query:
        slots = self._layout.around(center, self._layout.reach)
        return Query(span(slots), self.dwell_s, center=center - center % 2)
