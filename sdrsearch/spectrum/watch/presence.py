"""Is a known emitter still there? A pause is not the end of one that is known to pause."""

import math
from dataclasses import dataclass

import numpy as np

from sdrsearch.spectrum.grouping import Group
from sdrsearch.spectrum.layout import Indices
from sdrsearch.spectrum.likelihood import log_ratio
from sdrsearch.spectrum.watch.evidence import Evidence

LONGEST_PAUSE_S = 30.0
_PAUSES_TO_WAIT = 5
_BRIEF_HOLDS = 4
"""A transmission shorter than this many holds is a pulse."""
_HEARD_NATS = 9.0
_LIKELY_NATS = 2.5
_SILENT_NATS = 5.0
_GONE_NATS = 7.0


@dataclass(frozen=True)
class Rules:
    hold_s: float
    least_level: float
    squelch: float


class Presence:
    """One emitter, from when it is confirmed until it is gone."""

    def __init__(
        self, group: Group, slots: slice, core: Indices, snr: float, now_s: float, rules: Rules
    ) -> None:
        self.group, self.slots = group, slots
        self.core = core
        """The slots that it is judged by, which share no noise."""
        self.top_bins = 1
        """How many bins' worth of it lies near `group.snr`."""
        self.number: int | None = None
        """None for one that is followed but not reported."""
        self.snr = snr
        self.appeared_s = self.heard_s = self._run_began_s = self._tuned_s = now_s
        self.silent_since_s: float | None = None
        self.pause_s = 0.0
        """The longest silence that it has come back from."""
        self._rules = rules
        self._on_nats = self._off_nats = self._gone_nats = 0.0
        self.duty_cycle = 1.0
        """Up to when it was last heard."""
        self._visits = self._visits_on = 1

    @property
    def is_brief(self) -> bool:
        return self.heard_s - self._run_began_s < _BRIEF_HOLDS * self._rules.hold_s

    @property
    def patience_s(self) -> float:
        hold_s = self._rules.hold_s
        barely_heard = self.heard_s - self._run_began_s < hold_s / 2
        return max(hold_s * (_BRIEF_HOLDS if barely_heard else 1), _PAUSES_TO_WAIT * self.pause_s)

    @property
    def due_s(self) -> float:
        """When a silent emitter should next be listened for."""
        assert self.silent_since_s is not None
        spacing_s = max(self.patience_s / 32, self._rules.hold_s / 4)
        return min(self._tuned_s + spacing_s, max(self._deadline_s, self._tuned_s))

    @property
    def _deadline_s(self) -> float:
        return math.inf if self.silent_since_s is None else self.silent_since_s + self.patience_s

    @property
    def is_gone(self) -> bool:
        return self._gone_nats >= _GONE_NATS and self._tuned_s >= self._deadline_s

    def hear(self, evidence: Evidence, now_s: float, routine: bool) -> None:
        """Only routine visits count towards the duty cycle, since the others follow silences."""
        offsets = self.core - evidence.first
        offsets = offsets[(offsets >= 0) & (offsets < len(evidence.snr))]
        each, each_looks = (values[offsets] for values in evidence.above(self._rules.squelch))
        if (looks := each_looks.sum()) <= 0:
            return
        self._tuned_s = now_s
        if len(offsets) >= 8:  # a narrow signal must not keep a wide one alive
            each = np.minimum(each, np.sort(each)[3 * len(each) // 4])
        excess, snr = each.sum(), float(evidence.snr[offsets] @ each_looks / looks)
        # Half the least level, so that one on the verge of being noticed does not come and go.
        faint = self._rules.least_level / 2
        level = min(max(self.snr / 4, faint), 1.0)
        faint_nats, nats = log_ratio(excess, looks, np.array([faint, level])).tolist()
        self._on_nats = max(self._on_nats + faint_nats, 0.0)
        self._off_nats = max(self._off_nats - nats, 0.0)
        self._gone_nats = min(max(self._gone_nats - faint_nats, 0.0), 2 * _GONE_NATS)
        is_off = snr < self.snr / 2 and (self.snr - snr) * math.sqrt(looks) > 4 * (1 + self.snr)
        is_heard = self._on_nats >= _HEARD_NATS
        if routine:
            self._visits += 1
            self._visits_on += not is_off and (is_heard or self.silent_since_s is None)
        if is_heard:
            self._heard(now_s, snr)
        elif self._off_nats >= _SILENT_NATS and self.silent_since_s is None:
            self.silent_since_s = now_s
        elif self._on_nats > _LIKELY_NATS and not self._off_nats and self.silent_since_s is None:
            self.heard_s = now_s

    def _heard(self, now_s: float, snr: float) -> None:
        if self.silent_since_s is not None:
            self.pause_s = min(max(self.pause_s, now_s - self.heard_s), LONGEST_PAUSE_S)
            self.silent_since_s, self._run_began_s = None, now_s
        elif now_s - self._run_began_s > max(_PAUSES_TO_WAIT * self.pause_s, self.patience_s):
            self.pause_s = 0.0
        self.heard_s, self.duty_cycle = now_s, self._visits_on / self._visits
        self._on_nats = self._off_nats = self._gone_nats = 0.0
        # A pulse that fills part of a capture reads low, so the level falls only slowly.
        self.snr += (0.05 if snr < self.snr / 2 else 0.2) * (snr - self.snr)
