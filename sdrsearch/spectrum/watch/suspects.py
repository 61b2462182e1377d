"""From an alarm to an emitter: a second tuning must agree, and its edges must be found."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from sdrsearch.spectrum.contrast import Term
from sdrsearch.spectrum.crosscheck import Verdict
from sdrsearch.spectrum.edges import trace
from sdrsearch.spectrum.grouping import Group, group_emitters
from sdrsearch.spectrum.layout import Floats, Layout, Mask, Query
from sdrsearch.spectrum.likelihood import log_ratio
from sdrsearch.spectrum.survey import Survey
from sdrsearch.spectrum.watch.evidence import Evidence
from sdrsearch.spectrum.watch.patrol import Patrol
from sdrsearch.spectrum.watch.swells import swell_at

_CONFIRMING_NATS = 7.0
_REFUTING_NATS = 4.0
_REPEATS_FOR_A_SPUR = 3
_WITNESSES_IF_DOUBTFUL = 5
"""Stray spurs fall on one slot at two tunings once in a hundred times, but never at six."""
_MOST_CAPTURES = 100
_FALL_SIGMAS = 4.0
_LOOKS_AT_AN_EDGE = 2
_SKIRT = 12.0


class Suspect:
    """Tried from afar, and then, if silent there, from the tuning that raised the alarm."""

    def __init__(
        self, alarm: Evidence, slots: slice, layout: Layout, least_level: float, strays: bool
    ) -> None:
        """`strays` says that the receiver has spurs that only some of its tunings have."""
        snr = alarm.snr[slots.start - alarm.first : slots.stop - alarm.first]
        self.slot, self.snr = slots.start + int(np.argmax(snr)), float(snr.max())
        self.slots = slice(max(slots.start - 2, 0), slots.stop + 2)
        self.center = alarm.capture.center
        self.verdict: Verdict | None = None
        self.heard = [alarm]
        """The captures in which it was on, and those that looked for its edges."""
        self.edge_looks: Counter[int] = Counter()
        self._apart = layout.apart
        self._level = min(max(self.snr / 3, least_level), 1.0)
        self._far_nats = self._same_nats = 0.0
        self._retrying = False
        self._repeats = self._asked = 0
        self.swell = swell_at(alarm.snr, self.slot - alarm.first, alarm.capture.looks)
        self._doubtful = strays or self.swell > 0
        self._witnesses: set[int] = set()
        """The far tunings that confirmed it."""

    def query(self, patrol: Patrol) -> Query:
        self._asked += 1
        if self._asked >= _MOST_CAPTURES:
            self.verdict = Verdict.RECEIVER
        return patrol.at(self.center) if self._retrying else patrol.beside(self.slot, self.center)

    def hear(self, evidence: Evidence) -> None:
        if self.verdict or not evidence.hears(self.slot):
            if self._retrying and evidence.capture.center == self.center:
                self.verdict = self.verdict or Verdict.RECEIVER
            return
        excess, looks = evidence.terms[: Term.LOOKS + 1, self.slot - evidence.first]
        nats = float(log_ratio(excess, looks, self._level))
        if nats > -_REFUTING_NATS and len(self.heard) < _MOST_CAPTURES:
            self.heard.append(evidence)
        if abs(evidence.capture.center - self.center) >= self._apart:
            self._far_nats += nats
            if self._far_nats >= _CONFIRMING_NATS:
                self._far_nats = 0.0
                self._witnesses.add(evidence.capture.center)
                if not self._doubtful or len(self._witnesses) == _WITNESSES_IF_DOUBTFUL:
                    self.verdict = Verdict.ON_AIR
            elif self._far_nats <= -_REFUTING_NATS:
                self._far_nats, self._retrying = 0.0, True
        elif evidence.capture.center == self.center and self._retrying:
            self._same_nats += nats
            if self._same_nats <= -_CONFIRMING_NATS:
                self.verdict = self._on_falling_silent(evidence)
            elif self._same_nats >= _REFUTING_NATS:
                self._same_nats, self._retrying = 0.0, False
                self._repeats += 1
                likely_stray = self.swell or (self._doubtful and not self._witnesses)
                if likely_stray or self._repeats == _REPEATS_FOR_A_SPUR:
                    self.verdict = Verdict.RECEIVER

    def _on_falling_silent(self, evidence: Evidence) -> Verdict:
        """It may only seem to have ended, because the passband or its slope is now judged anew."""
        alarm = self.heard[0]
        error = math.sqrt(1 / alarm.capture.looks + 1 / evidence.capture.looks)
        least_fall = max(1 + self._level / 2, math.exp(_FALL_SIGMAS * error))
        if alarm.fall(evidence, self.slot) < least_fall:
            return Verdict.RECEIVER
        return Verdict.ON_AIR if self._witnesses else Verdict.BURST


@dataclass(frozen=True)
class Outline:
    group: Group
    slots: slice
    """All that it raises, its skirts included."""
    snr: Floats
    """By slot, over `slots`."""
    spills_in: bool
    """It is only the skirt of a far stronger signal that is not being watched."""


class Tracer:
    def __init__(self, layout: Layout, searched: Mask, min_snr: float) -> None:
        self._layout, self._searched = layout, searched
        self._sheet = Survey(layout, min_snr)
        """Holds one suspect's sums at a time."""

    def outline(self, suspect: Suspect, patrol: Patrol) -> Outline | Query:
        """The outline, or the query that would settle an edge."""
        sums = self._sheet.sums
        for evidence in suspect.heard:
            sums[:, evidence.slots] += evidence.terms[:, evidence.offsets]
        sums[Term.LOOKS, suspect.slot] += 1e-6
        try:
            return self._outline(suspect, patrol)
        finally:
            for evidence in suspect.heard:
                sums[:, evidence.slots] = 0

    def _outline(self, suspect: Suspect, patrol: Patrol) -> Outline | Query:
        layout = self._layout
        extent = trace(self._sheet, suspect.slot, self._searched)
        for edge in extent.unsettled if suspect.verdict is Verdict.ON_AIR else ():
            suspect.edge_looks[edge // 8] += 1
            if suspect.edge_looks[edge // 8] <= _LOOKS_AT_AN_EDGE:
                outward = 1 if edge >= extent.stop else -1
                shift = layout.reach // 2 - 4 * suspect.edge_looks[edge // 8]
                return patrol.at(2 * edge + outward * shift)
        snr = self._sheet.snr(slice(2 * extent.first, 2 * extent.stop, 2))
        whole = np.ones(len(snr), bool)
        groups = [group.shifted(extent.first) for group in group_emitters(snr, whole, whole)]
        own = suspect.slot // 2
        group = min(groups, key=lambda each: max(each.first - own, own + 1 - each.stop))
        first, stop = (extent.first, extent.stop) if len(groups) == 1 else (group.first, group.stop)
        slots = slice(max(2 * first - 1, 0), min(2 * stop, layout.slots))
        return Outline(group, slots, self._sheet.snr(slots), self._spills_in(suspect, group))

    def _spills_in(self, suspect: Suspect, group: Group) -> bool:
        alarm = suspect.heard[0]
        near = np.r_[2 * group.first - 6 : 2 * group.first, 2 * group.stop - 1 : 2 * group.stop + 5]
        watched = self._searched.take(near, mode="clip") & (near % self._layout.slots == near)
        offsets = near[~watched] - alarm.first
        offsets = offsets[(offsets >= 0) & (offsets < self._layout.width)]
        return bool(alarm.snr[offsets].max(initial=0) > _SKIRT * max(group.snr, suspect.snr))
