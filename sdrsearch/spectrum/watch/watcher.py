"""Ask and tell for as long as a band is watched, in memory that does not grow."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from sdrsearch.spectrum.contrast import Term
from sdrsearch.spectrum.crosscheck import Verdict
from sdrsearch.spectrum.layout import Capture, Floats, Layout, Mask, Query, runs_of
from sdrsearch.spectrum.watch.aliases import Aliases
from sdrsearch.spectrum.watch.evidence import Evidence, Scales
from sdrsearch.spectrum.watch.onsets import Onsets
from sdrsearch.spectrum.watch.outlines import Tracer
from sdrsearch.spectrum.watch.patrol import Patrol
from sdrsearch.spectrum.watch.presence import Presence, Rules
from sdrsearch.spectrum.watch.roster import Roster
from sdrsearch.spectrum.watch.suspects import Suspect

if TYPE_CHECKING:
    from sdrsearch.spectrum.watch.haven import Haven

_SPUR_SLOTS = 12
_STRAYS, _STRAY_CAPTURES = 3, 1000
"""So many alarms of the receiver's own making, in so many captures, show stray spurs."""


@dataclass(frozen=True)
class Brief:
    searched: Mask
    """By slot: false where the user wants nothing reported."""
    min_snr: float
    gain_db: float
    rate_slots: float
    """The sample rate, in slots."""
    alarms_per_s: float
    dwell_s: float
    hold_s: float
    revisit_s: float | None = None
    channel_bins: int | None = None
    """The width of the free channel to keep, if one is wanted."""


@dataclass
class News:
    """What one capture brought."""

    evidence: list[Evidence]
    appeared: list[tuple[Presence, bool]] = field(default_factory=list)
    """Each with whether only one tuning heard it."""
    gone: list[Presence] = field(default_factory=list)


class Watcher:
    def __init__(
        self,
        layout: Layout,
        brief: Brief,
        move_costs_s: Callable[[], Floats],
        rng: np.random.Generator,
    ) -> None:
        self.layout, self._least_level = layout, min(brief.min_snr, 1.0)
        squelch = max(brief.min_snr - 1, 0) / 4
        self.roster = Roster(layout, Rules(brief.hold_s, self._least_level, squelch / 2))
        aliases = Aliases(layout, brief.rate_slots, brief.searched, self.roster.taken)
        self._scales = Scales(layout, brief.min_snr, brief.gain_db, self.roster.taken, aliases)
        self._onsets = Onsets(layout, brief.searched, brief.min_snr, brief.alarms_per_s, squelch)
        self.patrol = Patrol(
            layout, self._onsets, self._scales, brief.dwell_s, brief.revisit_s, move_costs_s, rng
        )
        self._tracer = Tracer(layout, brief.searched, brief.min_snr, self.roster.taken)
        self.haven: Haven | None = None
        if brief.channel_bins:
            from sdrsearch.spectrum.watch import haven  # scipy.ndimage is slow to load

            self.haven = haven.Haven(brief.searched, brief.channel_bins, self.roster)
        self.now_s = 0.0
        self.snr, self.floor_db = np.full((2, layout.slots), np.nan, np.float32)
        """By slot, as last heard. The floor is in dBFS at the starting gain."""
        self.lesson_db: float | None = None
        """The gain that the last query must be heard at, if it is only to learn the passband."""
        self._full_gain_db = brief.gain_db
        self._suspects: list[Suspect] = []
        self._suspected = np.zeros(layout.slots, np.int16)
        self._bursts: deque[tuple[int, int]] = deque(maxlen=3)
        self._captures = 0
        self._strays_at = deque([-_STRAY_CAPTURES] * _STRAYS, maxlen=_STRAYS)
        self._routine = self._looking_for_edge = False

    @property
    def longest_unheard_s(self) -> float:
        return self._onsets.longest_unheard_s(self.now_s)

    @property
    def _is_sample(self) -> bool:
        """Whether the last capture was made whatever had just been heard there."""
        return self._routine and not self.patrol.stays

    def posterior(self) -> Floats:
        """By slot: where the next new emitter is."""
        odds = self._onsets.odds(slice(0, self.layout.slots), self.now_s + 1e-9)
        return np.asarray(odds / odds.sum())

    def start_afresh(self) -> None:
        """After a lost link, the receiver is learnt again and no channel is known to be free."""
        self._scales.forget()
        for suspect in self._suspects[:]:
            self._dismiss(suspect)
        if self.haven:
            self.haven.drop()

    def ask(self) -> Query:
        """Doubts come first, but they never take two turns running from an overdue tile."""
        self.lesson_db = self._scales.lesson_db()
        self._looking_for_edge = False
        if self.lesson_db is not None:
            return self.patrol.anywhere()
        overdue = None if self._routine else self.patrol.overdue(self.now_s)
        doubt = None if overdue or not self._scales.ready else self._doubt()
        if not (overdue or doubt) and self._routine:
            overdue = self.patrol.overdue(self.now_s)
        self._routine = doubt is None
        return doubt or overdue or self.patrol.routine(self.now_s)

    def _doubt(self) -> Query | None:
        patrol = self.patrol
        if self._tracer.wanted:
            self._looking_for_edge = True
            return patrol.at(self._tracer.wanted.center)
        if self._suspects:
            return self._suspects[0].query(patrol)
        if not self._routine:  # the rest may wait, and leave half the time to new emitters
            return None
        if seams := self._scales.plateaus.seams:
            return patrol.at(seams.pop(next(iter(seams))))
        silent = min(self.roster.silent, key=lambda emitter: emitter.due_s, default=None)
        if silent and silent.due_s <= self.now_s:
            return patrol.beside(int(silent.core[0]))
        if not self.haven:
            return None
        slot = self.haven.wanted(self.now_s, patrol.pass_s, self.layout.width)
        return None if slot is None else patrol.beside(slot)

    def tell(self, capture: Capture, now_s: float) -> News:
        self.patrol.note(capture.center, now_s - self.now_s)
        self.now_s = now_s
        self._captures += 1
        if self.lesson_db is None:
            news = News(self._scales.weigh(capture, self._is_sample, self._looking_for_edge))
        else:
            news = News(self._scales.learn(capture, self.lesson_db))
        for evidence in news.evidence:
            self._weigh(evidence, news)
        if self._looking_for_edge and news.evidence:
            self._tracer.hear(self._suspects[0], news.evidence[-1])
        self._conclude(news)
        if self.haven:
            idle = self._scales.ready and not self._suspects
            self.haven.review(now_s, self.patrol.pass_s, not self._tracer.wanted, idle)
        return news

    def _weigh(self, evidence: Evidence, news: News) -> None:
        slots, offsets = evidence.slots, evidence.offsets
        heard = evidence.terms[Term.LISTENED_S, offsets] > 0
        np.copyto(self.snr[slots], evidence.snr[offsets], where=heard)
        self.floor_db[slots] = evidence.floor_db + self._full_gain_db
        for suspect in self._suspects:
            suspect.hear(evidence)
        held = (self.roster.taken[slots] | self._suspected[slots]) > 0
        alarms = self._onsets.update(evidence, held, self.now_s)
        if alarms.any():
            runs = (slots.start + runs_of(alarms)).tolist()
            strays = self._captures - self._strays_at[0] < _STRAY_CAPTURES
            new = [
                Suspect(evidence, slice(*run), self.layout, self._least_level, strays)
                for run in runs
            ]
            for suspect in sorted(new, key=lambda suspect: -suspect.snr):
                self._suspected[suspect.slots] += 1
                self._suspects.append(suspect)
        news.gone += self.roster.hear(evidence, self.now_s, self._is_sample)
        if self.haven:
            self.haven.hear(evidence)

    def _dismiss(self, suspect: Suspect) -> None:
        self._suspects.remove(suspect)
        self._suspected[suspect.slots] -= 1
        self._tracer.start_afresh()

    def _is_receivers_own(self, suspect: Suspect) -> bool:
        """A lone burst is, if it lies on a spur, or where one at another frequency just did."""
        if suspect.verdict is not Verdict.BURST:
            return suspect.verdict is Verdict.RECEIVER
        offset = suspect.slot - suspect.center + self.layout.reach
        repeated = any(
            abs(offset - earlier) <= 1 < abs(suspect.slot - slot) for slot, earlier in self._bursts
        )
        if (suspect.slot, offset) not in self._bursts:
            self._bursts.append((suspect.slot, offset))
        return repeated or bool(self._scales.worth[offset] < 0.5)

    def _learn_from(self, refuted: Suspect) -> None:
        """What is neither low nor narrow is more likely a pulse that no second tuning caught."""
        first = refuted.center - self.layout.reach
        start, stop = refuted.slots.start - first, refuted.slots.stop - first
        if refuted.swell:
            self._scales.swells.refute(refuted.swell)
        elif stop - start <= max(self.layout.apart, _SPUR_SLOTS):
            self._strays_at.append(self._captures)
            self._scales.distrust(slice(max(start, 0), stop))

    def _conclude(self, news: News) -> None:
        while self._suspects and not self._tracer.wanted:
            suspect = self._suspects[0]
            if self.roster.taken[suspect.slot]:
                pass
            elif suspect.verdict is None:
                return
            elif self._is_receivers_own(suspect):
                self._learn_from(suspect)
            else:
                if not (outline := self._tracer.outline(suspect)):
                    return
                if suspect.verdict is Verdict.BURST and suspect.on_shoulder:
                    pass  # it may have been an alias
                elif emitter := self.roster.admit(outline, self.now_s, 2 * self.patrol.pass_s):
                    news.appeared.append((emitter, suspect.verdict is Verdict.BURST))
                elif outline.is_swell and not self.roster.taken[suspect.slot]:
                    self._scales.swells.refute(outline.group.snr)
            self._dismiss(suspect)
