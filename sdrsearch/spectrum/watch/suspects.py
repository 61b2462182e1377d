"""From an alarm to an emitter: a second tuning must agree."""

import math

import numpy as np

from sdrsearch.spectrum.contrast import Term
from sdrsearch.spectrum.crosscheck import Verdict
from sdrsearch.spectrum.layout import Layout, Query
from sdrsearch.spectrum.likelihood import log_ratio
from sdrsearch.spectrum.watch.evidence import Evidence
from sdrsearch.spectrum.watch.patrol import Patrol
from sdrsearch.spectrum.watch.swells import swell_at

CONFIRMING_NATS = 7.0
REFUTING_NATS = 4.0
_REPEATS_FOR_A_SPUR = 3
_WITNESSES_IF_DOUBTFUL = 5
"""Stray spurs fall on one slot at two tunings once in a hundred times, but never at six."""
_MOST_CAPTURES = 100
_MOST_AT_A_TUNING = 5
_FALL_SIGMAS = 4.0


class Suspect:
    """Tried from afar, and then, if silent there, from the tuning that raised the alarm."""

    def __init__(
        self, alarm: Evidence, slots: slice, layout: Layout, least_level: float, strays: bool
    ) -> None:
        """`strays` says that the receiver has spurs that only some of its tunings have."""
        snr = alarm.snr[slots.start - alarm.first : slots.stop - alarm.first]
        flat = (
            np.abs(np.arange(slots.start, slots.stop) - alarm.capture.center) <= layout.flat_reach
        )
        peak = int(np.argmax(np.where(flat | ~flat.any(), snr, -np.inf)))
        self.slot, self.snr = slots.start + peak, float(snr[peak])
        self.alarm, self.typical_snr = alarm, float(np.median(snr))
        self.slots = slice(max(slots.start - 2, 0), slots.stop + 2)
        self.center = alarm.capture.center
        self.verdict: Verdict | None = None
        self.heard = [alarm]
        """The captures in which it was on, and those that looked for its edges."""
        self.on_shoulder = not flat.any()
        self._layout = layout
        self._far_query: Query | None = None
        """Repeated until it has told something, which saves retuning."""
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
        if self._retrying:
            return patrol.at(self.center)
        if self._far_query is None or self._asked % _MOST_AT_A_TUNING == 0:
            self._far_query = patrol.beside(self.slot, self.center)
        return self._far_query

    def hear(self, evidence: Evidence) -> None:
        if self.verdict or not evidence.hears(self.slot):
            if self._retrying and evidence.capture.center == self.center:
                self.verdict = self.verdict or Verdict.RECEIVER
            return
        excess, looks = evidence.terms[: Term.LOOKS + 1, self.slot - evidence.first]
        nats = float(log_ratio(excess, looks, self._level))
        if nats > -REFUTING_NATS and len(self.heard) < _MOST_CAPTURES:
            self.heard.append(evidence)
        center, layout = evidence.capture.center, self._layout
        if abs(center - self.center) >= layout.apart:
            if abs(center - self.slot) > layout.flat_reach:
                return  # an alias comes in at any tuning that has it on a shoulder
            self._far_nats += nats
            if self._far_nats >= CONFIRMING_NATS:
                self._far_nats, self._far_query = 0.0, None
                self._witnesses.add(center)
                if not self._doubtful or len(self._witnesses) == _WITNESSES_IF_DOUBTFUL:
                    self.verdict = Verdict.ON_AIR
            elif self._far_nats <= -REFUTING_NATS:
                self._far_nats, self._far_query, self._retrying = 0.0, None, True
        elif center == self.center and self._retrying:
            self._same_nats += nats
            if self._same_nats <= -CONFIRMING_NATS:
                self.verdict = self._on_falling_silent(evidence)
            elif self._same_nats >= REFUTING_NATS:
                self._same_nats, self._retrying = 0.0, False
                self._repeats += 1
                likely_stray = self.swell or (self._doubtful and not self._witnesses)
                if likely_stray or self._repeats == _REPEATS_FOR_A_SPUR:
                    self.verdict = Verdict.RECEIVER

    def _on_falling_silent(self, evidence: Evidence) -> Verdict:
        """It may only seem to have ended, because the passband or its slope is now judged anew."""
        alarm = self.alarm
        error = math.sqrt(1 / alarm.capture.looks + 1 / evidence.capture.looks)
        least_fall = max(1 + self._level / 2, math.exp(_FALL_SIGMAS * error))
        if min(alarm.fall(evidence, self.slot), 1 + self.snr) < least_fall:
            return Verdict.RECEIVER
        del self.heard[1:]  # at a low level, they may hold little but silence
        return Verdict.ON_AIR if self._witnesses else Verdict.BURST
