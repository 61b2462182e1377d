"""The search for one emitter, several or all."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdrsearch.spectrum.contrast import WINDOW_LOSS, Term
from sdrsearch.spectrum.crosscheck import Verdict, cross_check, second_look
from sdrsearch.spectrum.edges import EdgeLooks, Extent, trace
from sdrsearch.spectrum.filled import floor_steps_near
from sdrsearch.spectrum.grouping import (
    Group,
    group_emitters,
    is_a_skirt,
    peak_level,
    strongest_first,
)
from sdrsearch.spectrum.layout import Floats, Query, runs_of, span
from sdrsearch.spectrum.likelihood import LOG_PRIOR_OF_LEAST, energy_quantile, nats_per_look
from sdrsearch.spectrum.search import Answer, BandSearch, merged

_MISS_MARGIN = 0.85
"""The share of the error rate spent on `none`; the rest covers what the model leaves out."""
_LEAST_NATS = 1.0
"""`none` is an average over the band, so this keeps it from skipping any one slot."""
_RULED_OUT_NATS = -3.0
_SECOND_LOOKS = 3
_LAST_LOOKS = 4
_DOUBTFUL_SHARE = 0.75
"""Of the least SNR. What seems weaker is heard until that is sure, or plainly not so."""
_BARELY_HEARD_LOOKS = 3
_TUNINGS_BY_AN_EDGE = 6
_FINDS_FOR_TRUST = 3


@dataclass
class _Find:
    slot: int
    extent: Extent
    log_hit: float
    heard_once: bool


class EmitterSearch(BandSearch):
    """Found when Λ ≥ slots ÷ ε, once a second tuning agrees. None when the mean Λ ≤ ε."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._open = self._searched.copy()
        self._searched_slots = int(self._open.sum())
        self._threshold = math.log(self._searched_slots / self.goal.error)
        self._finds: list[_Find] = []
        self._skirts = np.zeros_like(self._open)
        self._faint: list[int] = []
        self._second_looks: Counter[int] = Counter()
        self._last_looks: Counter[int] = Counter()
        self._edges = EdgeLooks(self.survey, self.goal.listen_s)
        self._least_looks = _LEAST_NATS / nats_per_look(self.survey.min_snr)
        self._wanting_s = np.zeros(len(self._open), np.float32)
        """How much longer each slot must be heard before it may be called empty."""
        self._raw_hit = np.zeros(len(self._open), np.float32)
        self._top_hit, self._miss, self._most_wanting_s = np.zeros((3, self.layout.tiles))
        self._update([slice(0, self.layout.slots)])

    def _log_hit(self, slots: slice) -> Floats:
        """log Λ for the open slots. One with a signal too weak to matter counts as empty."""
        log_hit, log_miss = self._raw_hit[slots], self.survey.sums[Term.LOG_MISS, slots]
        log_hit = np.where(log_miss < _RULED_OUT_NATS, np.minimum(log_hit, log_miss), log_hit)
        return np.where(self._open[slots], log_hit, -np.inf)

    def _update(self, changes: list[slice]) -> None:
        shape = (-1, self.layout.tile_slots)
        for slots in merged(changes):
            self._raw_hit[slots] = self.survey.log_hit(slots)
        for tiles, slots in self._tile_runs(changes):
            sums, is_open = self.survey.sums[:, slots], self._open[slots]
            log_hit = self._log_hit(slots)
            log_miss = np.where(is_open, sums[Term.LOG_MISS], -np.inf)
            self._wanting_s[slots] = wanting_s = is_open * np.maximum(
                self.goal.listen_s - sums[Term.LISTENED_S],
                (self._least_looks - sums[Term.LOOKS]) / self.layout.looks_per_s,
            ).clip(0)
            self._top_hit[tiles] = log_hit.reshape(shape).max(axis=1)
            self._miss[tiles] = np.exp(np.minimum(log_miss, 60)).reshape(shape).sum(axis=1)
            self._most_wanting_s[tiles] = wanting_s.reshape(shape).max(axis=1)
            self._set_doubt(tiles, slots, np.maximum(log_hit, log_miss + LOG_PRIOR_OF_LEAST))

    def _conclude(self) -> Query | None:
        survey, goal = self.survey, self.goal
        while True:
            self._update(survey.take_changes())
            if self._enough() and (query := self._follow_edges()):
                return query
            if self._enough():
                self.status = "found"
                return None
            if self._top_hit.max() < self._threshold:
                query = self._rule_out_the_rest()
                if query or not self._rest_is_empty():
                    return query
                if self._retrace():
                    continue
                if query := self._last_checks():
                    return query
                self.status = "found" if self._groups() else "none"
                return None
            if survey.pooled:
                if self.doubt.slot_mass().max() < 0.2:
                    return None
                survey.pooled = False  # the sums have pointed to a bin; check it bin by bin
                survey.refit()
            elif not survey.refresh():
                slot = self._likeliest()
                if self._too_weak(slot):  # wherever it comes from, so it needs no second opinion
                    self._faint.append(slot)
                    self._close(slice(slot, slot + 1))
                    continue
                if self._seems_too_weak(slot):
                    return second_look(survey, slot)
                verdict = cross_check(
                    survey, slot, goal.listen_s, goal.listen_part_s, self._wary(slot)
                )
                if isinstance(verdict, Query):
                    return verdict
                if verdict is not Verdict.RECEIVER:
                    self._declare(slot, heard_once=verdict is Verdict.BURST)

    def _wary(self, slot: int) -> bool:
        """Several unexplained lines may be stray spurs, until a few prove to be on the air."""
        if len(self._finds) >= _FINDS_FOR_TRUST:
            return False
        near = self.layout.around(slot, 4 * self.layout.width)
        return len(runs_of(self._log_hit(near) >= self._threshold / 2)) > 1

    def _likeliest(self) -> int:
        slots = self.layout.tile(int(np.argmax(self._top_hit)))
        return int(slots.start + np.argmax(self._log_hit(slots)))

    def _declare(self, slot: int, heard_once: bool) -> None:
        log_hit = float(self.survey.log_hit(slice(slot, slot + 1))[0])
        # A short reference caps Λ, so the measured SNR places a strong emitter better.
        near = self.layout.around(slot, 1)
        slot = near.start + int(
            np.argmax(np.where(self._open[near], self.survey.snr(near), -np.inf))
        )
        find = _Find(slot, trace(self.survey, slot, self._searched), log_hit, heard_once)
        slots = self._slots_of(find.extent)
        if is_a_skirt(find.extent.first, find.extent.stop, self.survey.snr, self._searched):
            self._skirts[slots] = True
        else:
            self._finds.append(find)
        self._close(slots)

    def _close(self, slots: slice) -> None:
        self._open[slots] = False
        self._update([slots])

    def _slots_of(self, extent: Extent) -> slice:
        return slice(max(2 * extent.first - 1, 0), min(2 * extent.stop, self.layout.slots))

    def _retrace(self) -> bool:
        """Redraw each emitter from all that is known by now. Returns whether anything changed."""
        self._finds = [find for find in self._finds if self._still_stands(find)]
        was_open, self._open = self._open, self._searched & ~self._skirts
        self._faint = [slot for slot in self._faint if self._too_weak(slot)]
        self._open[self._faint] = False
        for find in self._finds:
            find.extent = trace(self.survey, find.slot, self._searched)
            self._open[self._slots_of(find.extent)] = False
        changes = [slice(*run) for run in runs_of(was_open != self._open).tolist()]
        self._update(changes)
        return bool(changes)

    def _still_stands(self, find: _Find) -> bool:
        """Later captures may show that it was a run of high noise."""
        return bool(self.survey.log_hit(self.layout.around(find.slot, 1)).max() > 3)

    def _enough(self) -> bool:
        count = self.goal.count
        return count is not None and len(self._finds) >= count and len(self._groups()) >= count

    def _follow_edges(self) -> Query | None:
        self._retrace()
        for find in self._finds:
            is_wide = find.extent.bins > self.layout.apart
            # An edge that lies at about one offset in most tunings passes for the passband.
            if (is_wide or floor_steps_near(self.survey, find.slot)) and (
                query := self._learn_passband(_TUNINGS_BY_AN_EDGE)
            ):
                return query
            if query := self._edges.settle(find.extent):
                return query
            if is_wide and (query := self._close_seam()):
                return query
        return self._last_checks()

    def _last_checks(self) -> Query | None:
        for find in self._finds:
            if query := self._edges.wait_for_a_pulse(find.extent, self._open):
                return query
        # A passband that changes with the tuning makes low swells, and lifts the noise on them.
        for group in self._groups()[: self.goal.count] if not self.goal.listen_s else ():
            level = group.snr - (self._swell_beside(group) if group.bins <= 2 else 0.0)
            if level < (1.0 if group.ambiguous else _DOUBTFUL_SHARE * self.survey.least_level):
                self._last_looks[group.peak // self.layout.apart] += 1
                if self._last_looks[group.peak // self.layout.apart] <= _LAST_LOOKS:
                    return second_look(self.survey, 2 * group.peak)
        return None

    def _swell_beside(self, group: Group) -> float:
        snr = self.survey.snr(slice(2 * group.first - 16, 2 * group.stop + 16, 2))
        return max(float(np.median(snr)), 0.0)

    def _rest_is_empty(self) -> bool:
        # Each emitter found was one more chance to miss one.
        allowed = _MISS_MARGIN * self.goal.error / (1 + len(self._finds))
        return bool(self._miss.sum() <= allowed * self._searched_slots)

    def _rule_out_the_rest(self) -> Query | None:
        if self.goal.count != 1 and len(self._finds) >= 4 and (query := self._learn_passband()):
            return query
        if not self._rest_is_empty():
            return None
        tile = int(np.argmax(self._most_wanting_s))
        wanting_s = float(self._most_wanting_s[tile])
        if wanting_s > 1e-7 and not (self.survey.pooled and not self.goal.listen_s):
            part_s = self.goal.listen_part_s or math.inf
            dwell_s = min(1.3 * wanting_s, max(part_s, self.layout.shortest_dwell_s))
            return Query(span(self.layout.tile(tile)), dwell_s, doubt=self._wanting_s.__getitem__)
        return self._learn_passband() or self._close_seam()

    def _groups(self) -> list[Group]:
        if not self._finds:
            return []
        low = min(find.extent.first for find in self._finds)
        high = max(find.extent.stop for find in self._finds)
        snr = self.survey.snr(slice(2 * low, 2 * high, 2))
        # A bin that only DC or a spur has covered is neither a peak nor a valley.
        looks = self.survey.sums[Term.LOOKS, 2 * low : 2 * high : 2]
        heard = np.flatnonzero(looks > min(_BARELY_HEARD_LOOKS, looks.max() / 8))
        snr = np.interp(np.arange(len(snr)), heard, snr[heard])
        occupied, seen_twice = np.zeros((2, high - low), bool)
        log_hit = np.full(high - low, -np.inf, np.float32)
        for find in self._finds:
            bins = slice(find.extent.first - low, find.extent.stop - low)
            own = slice(find.slot // 2 - low, (find.slot + 1) // 2 - low + 1)
            occupied[bins] = True
            seen_twice[bins] |= not find.heard_once
            slots = slice(2 * find.extent.first, 2 * find.extent.stop, 2)
            log_hit[bins] = np.maximum(log_hit[bins], self.survey.log_hit(slots))
            log_hit[own] = np.maximum(log_hit[own], find.log_hit + 1e-3)
        groups = [
            replace(
                group.shifted(low),
                snr=peak_level(snr[group.first : group.stop], looks[group.first : group.stop]),
                probability=self._probability(log_hit[group.first : group.stop].max()),
                ambiguous=not seen_twice[group.peak],
            )
            for group in group_emitters(snr, occupied, log_hit >= self._threshold)
        ]
        return strongest_first([group for group in groups if not self._too_weak(2 * group.peak)])

    def _too_weak(self, slot: int) -> bool:
        """Surely below --min-snr, where a receiver's lesser flaws would pass for emitters."""
        if self.goal.listen_s and self.survey.min_snr <= 1:
            return False  # pulses are wanted, and they average to little
        slots = self.layout.around(slot, 1)
        looks = max(self.survey.sums[Term.LOOKS, slot], 1)
        least = (1 + WINDOW_LOSS * self.survey.min_snr) * energy_quantile(np.array(looks), -3.2)
        return bool(1 + self.survey.snr(slots).max() < least)

    def _seems_too_weak(self, slot: int) -> bool:
        """Not yet surely, but a little more listening may show it."""
        snr = self.survey.snr(self.layout.around(slot, 1)).max()
        if snr >= _DOUBTFUL_SHARE * self.survey.least_level:
            return False
        self._second_looks[slot // 8] += 1
        return self._second_looks[slot // 8] <= _SECOND_LOOKS

    def _probability(self, log_hit: float, log_rivals: float = -math.inf) -> float:
        """With even odds beforehand that the band is empty."""
        log_empty = math.log(self._searched_slots)
        return math.exp(log_hit - np.logaddexp(log_empty, max(log_hit, log_rivals)))

    def answer(self) -> Answer:
        groups, notes = self._groups()[: self.goal.count], []
        if self.status == "undecided" and len(groups) == self.goal.count:
            notes.append("Time ran out before the edges were settled.")
            return Answer("found", groups, self._watched_s(self._open), tuple(notes))
        if self.status == "undecided" and self._open.any() and self.survey.rows:
            groups.append(self._best_guess())
        elif groups and self.goal.count and len(groups) < self.goal.count:
            notes.append(f"The band holds only {len(groups)} of the {self.goal.count} asked for.")
        return Answer(self.status, groups, self._watched_s(self._open), tuple(notes))

    def answer_at_the_end(self) -> Answer:
        """For a source that has run out, and so cannot be listened to for any longer."""
        if self.status == "undecided" and self._out_of_time and self._rest_is_empty():
            self._retrace()
            self.status = "found" if self._groups() else "none"
        return self.answer()

    def _best_guess(self) -> Group:
        slot = self._likeliest()
        tiles = range(self.layout.tiles)
        log_total = np.logaddexp.reduce(
            [np.logaddexp.reduce(self._log_hit(self.layout.tile(tile))) for tile in tiles]
        )
        log_hit = float(self._top_hit.max())
        snr = float(self.survey.snr(slice(slot, slot + 1))[0])
        probability = self._probability(log_hit, float(log_total))
        # No second tuning has agreed yet, so it may still be the receiver's own.
        return Group(slot // 2, (slot + 1) // 2 + 1, slot // 2, snr, probability, ambiguous=True)
