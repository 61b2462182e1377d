"""How far a confirmed suspect reaches and how strong it is, from the captures that heard it."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sdrsearch.spectrum.contrast import Term
from sdrsearch.spectrum.crosscheck import Verdict
from sdrsearch.spectrum.edges import PULSE_WAIT_S, Extent, trace
from sdrsearch.spectrum.grouping import Group, group_emitters, is_a_skirt, peak_level
from sdrsearch.spectrum.layout import Floats, Indices, Layout, Mask, runs_of
from sdrsearch.spectrum.likelihood import log_ratio
from sdrsearch.spectrum.survey import Survey
from sdrsearch.spectrum.watch import swells
from sdrsearch.spectrum.watch.evidence import Evidence
from sdrsearch.spectrum.watch.suspects import CONFIRMING_NATS, REFUTING_NATS, Suspect

_LOOKS_AT_AN_EDGE = 2
_SKIRT = 12.0
_EDGE_BINS = 5
_NOTCH_BINS = 3
_SHARP = 0.55
"""The share of its level that a signal loses across an edge, and a swell of the passband not."""
_SHARP_SIGMAS, _SMOOTH_SIGMAS = 3.0, -2.0
_LOOKS_AT_A_SWELL = 30


@dataclass(frozen=True)
class Outline:
    group: Group
    slots: slice
    """All that it raises, its skirts included."""
    snr: Floats
    """By slot, over `slots`."""
    spills_in: bool
    """It is only the skirt of a far stronger signal that is not being watched."""
    is_swell: bool
    """It is low and has no edge, so the passband may have made it."""


@dataclass
class EdgeLook:
    """A tuning that would settle an edge, if the signal is on meanwhile."""

    center: int
    known: slice
    wait_s: float = 0.0
    least_snr: float = 0.0
    """With less in the known slots, a capture caught only the end of a pulse."""


class Tracer:
    def __init__(
        self, layout: Layout, searched: Mask, min_snr: float, taken: NDArray[np.int16]
    ) -> None:
        self._layout, self._searched, self._taken = layout, searched, taken
        self._sheet = Survey(layout, min_snr)
        """Holds one suspect's sums at a time."""
        self._edge_looks: Counter[int] = Counter()
        self._swell_looks = 0
        self.wanted: EdgeLook | None = None

    def start_afresh(self) -> None:
        self._edge_looks.clear()
        self._swell_looks = 0
        self.wanted = None

    def hear(self, suspect: Suspect, evidence: Evidence) -> None:
        """Take the capture that was wanted. One between two pulses says nothing of the edge."""
        look = self.wanted
        assert look
        sums = evidence.summed(look.known)
        nats = float(log_ratio(sums[Term.EXCESS], sums[Term.LOOKS], self._sheet.least_level))
        if look.wait_s and sums[Term.SNR_SUM] < look.least_snr * sums[Term.LOOKS]:
            nats = -math.inf
        is_on = nats > (1 if look.wait_s else -REFUTING_NATS)
        look.wait_s -= evidence.capture.dwell_s
        if is_on:
            suspect.heard.append(evidence)
        if nats > CONFIRMING_NATS:
            suspect.verdict = Verdict.ON_AIR
        if is_on or look.wait_s <= 0:
            self.wanted = None

    def outline(self, suspect: Suspect) -> Outline | None:
        """None while a capture is `wanted`."""
        sums, heard = self._sheet.sums, suspect.heard
        for evidence in heard:
            sums[:, evidence.slots] += evidence.terms[:, evidence.offsets]
        sums[Term.LOOKS, suspect.slot] += 1e-6
        try:
            extent = trace(self._sheet, suspect.slot, self._searched)
            suspect.heard = [each for each in heard if not self._misses(each, extent)] or heard
            if len(suspect.heard) == len(heard):
                self.wanted = self._next_look(suspect, extent)
                return None if self.wanted else self._outline(suspect, extent)
        finally:
            for evidence in heard:
                sums[:, evidence.slots] = 0
        return self.outline(suspect)

    def _misses(self, evidence: Evidence, extent: Extent) -> bool:
        """It fell in a pause, or the signal filled it unnoticed, and would make a false edge."""
        first = max(2 * extent.first, evidence.slots.start)
        shared = slice(first, min(2 * extent.stop, evidence.slots.stop))
        own, whole = evidence.summed(shared), self._sheet.sums[:, shared][:, ::2].sum(axis=1)
        snr = whole[Term.SNR_SUM] / max(whole[Term.LOOKS], 1e-9)
        is_wide = shared.stop - shared.start > 2 * _EDGE_BINS
        return bool(is_wide and snr > 1 and 6 * own[Term.SNR_SUM] < snr * own[Term.LOOKS])

    def _next_look(self, suspect: Suspect, extent: Extent) -> EdgeLook | None:
        known, aside = slice(2 * extent.first, 2 * extent.stop), self._layout.reach // 2
        snr = self._sheet.snr(slice(known.start, known.stop, 2))
        is_confirmed = suspect.verdict is Verdict.ON_AIR
        # A gap that an image or a spur kept from being heard well may part two signals.
        if is_confirmed and np.median(snr) > 4 * extent.level:
            for first, stop in runs_of(snr < extent.level).tolist():
                middle = known.start + first + stop
                if stop - first > _NOTCH_BINS and (tries := self._try_at(-middle)):
                    below, above = snr[:first][-aside:].sum(), snr[stop:][:aside].sum()
                    weaker = 1 if above < below else -1
                    return EdgeLook(middle + weaker * (aside - 4 * tries), known)
        for edge in extent.unsettled:
            outward = 1 if edge >= extent.stop else -1
            runs_on = not self._heard(edge + outward * np.arange(2, 2 + _EDGE_BINS)).size
            if self._taken.take(2 * edge, mode="clip") or not (runs_on or is_confirmed):
                continue
            if tries := self._try_at(edge):
                look = EdgeLook(2 * edge + outward * (aside - 4 * tries), known)
                if runs_on:
                    # What is too low to fill a tuning may be a filled one that was misjudged.
                    near = float(np.median(snr[::-outward][: aside // 2]))
                    look.least_snr = (near if near > 2 else suspect.typical_snr) / _SKIRT
                    look.wait_s = PULSE_WAIT_S
                return look
        return None

    def _try_at(self, edge: int) -> int:
        """The number of this look near an edge (or, if negative, a gap); 0 after its share."""
        self._edge_looks[edge // 8] = tries = self._edge_looks[edge // 8] + 1
        return tries if tries <= _LOOKS_AT_AN_EDGE else 0

    def _heard(self, bins: Indices) -> Indices:
        """The slots of those of these bins that the sheet has heard."""
        slots = 2 * bins[(bins >= 0) & (bins < self._layout.bins)]
        return np.asarray(slots[self._sheet.sums[Term.LOOKS, slots] > 0])

    def _outline(self, suspect: Suspect, extent: Extent) -> Outline | None:
        snr = self._sheet.snr(slice(2 * extent.first, 2 * extent.stop, 2))
        if (heard := self._heard(np.arange(extent.first, extent.stop)) // 2 - extent.first).size:
            snr = np.interp(np.arange(len(snr)), heard, snr[heard])  # DC or a spur is no valley
        whole = np.ones(len(snr), bool)
        groups = [group.shifted(extent.first) for group in group_emitters(snr, whole, whole)]
        own = suspect.slot // 2
        group = min(groups, key=lambda each: max(each.first - own, own + 1 - each.stop))
        first, stop = (extent.first, extent.stop) if len(groups) == 1 else (group.first, group.stop)
        slots = slice(max(2 * first - 1, 0), min(2 * stop, self._layout.slots))
        spills_in = self._spills_in(suspect, group)
        group = replace(group, snr=self._level(suspect.heard[0], slots))
        # A swell can also pass for the edge of a signal that fills the next tuning.
        lifted = any(evidence.lift > 1 for evidence in suspect.heard)
        sigmas, edge = math.inf, 0
        upper_half = snr[snr >= min(group.snr / 2, snr.max())]
        if min(group.snr, upper_half.mean()) < swells.HIGHEST * (1 + lifted):
            sigmas, edge = self._sharpest_edge(suspect.slot, first, stop)
        in_doubt = _SMOOTH_SIGMAS < sigmas < _SHARP_SIGMAS and suspect.verdict is Verdict.ON_AIR
        if in_doubt and self._swell_looks < _LOOKS_AT_A_SWELL:
            self._swell_looks += 1
            aside = (-1) ** self._swell_looks * (self._layout.reach // 4 + self._swell_looks % 8)
            self.wanted = EdgeLook(edge + aside, slots)
            return None
        return Outline(group, slots, self._sheet.snr(slots), spills_in, sigmas < _SHARP_SIGMAS)

    def _level(self, earliest: Evidence, slots: slice) -> float:
        total, looks = self._sheet.sums[[Term.SNR_SUM, Term.LOOKS], slots]
        # The first capture was chosen for being high, and may have begun before the signal did.
        offsets = np.arange(slots.start, slots.stop) - earliest.first
        first = earliest.terms[[Term.SNR_SUM, Term.LOOKS]].take(offsets, axis=1, mode="clip")
        first *= 0.9 * (offsets % self._layout.width == offsets)
        total, looks = total - first[0], np.maximum(looks - first[1], 1e-9)
        snr, free = total / looks, self._taken[slots] == 0
        least = np.where(free, snr - 2 * (1 + np.abs(snr)) / np.sqrt(looks + first[1]), -np.inf)
        peak = int(np.argmax(least))
        free &= np.arange(len(snr)) % 2 == peak % 2
        free[peak] = True
        return peak_level(snr[free], looks[free])

    def _sharpest_edge(self, slot: int, first: int, stop: int) -> tuple[float, int]:
        """By how many deviations the level falls across it as no swell does, and its slot."""
        steps, inside = 1 + np.arange(_EDGE_BINS), self._heard(np.arange(first, stop))
        ends = [self._heard(first - steps), self._heard(stop - 1 + steps)]
        if stop - first <= 2 or len(inside) < 2:  # a carrier is whole only in its own slot
            inside, ends = np.array([slot]), [np.concatenate(ends)] * 2
        top = max(self._mean(inside[at:][:_EDGE_BINS])[0] for at in range(max(len(inside) - 4, 1)))
        own_share = 1 - _SHARP * (len(inside) <= _EDGE_BINS)
        edges = [(-math.inf, slot)]
        for within, beyond in zip((inside[:_EDGE_BINS], inside[-_EDGE_BINS:]), ends, strict=True):
            if beyond.size:
                high, variance = self._mean(within)
                free = beyond[self._taken[beyond] == 0]
                low, low_variance = self._mean(free) if free.size else (0.0, 0.0)
                deviation = math.sqrt(own_share**2 * variance + low_variance)
                edges.append(((high - low - _SHARP * top) / deviation, int(within[0])))
        return max(edges)

    def _mean(self, slots: Indices) -> tuple[float, float]:
        """The SNR over these slots, and its variance."""
        total, looks = self._sheet.sums[:, slots][[Term.SNR_SUM, Term.LOOKS]].sum(axis=1).tolist()
        return total / looks, (1 + total / looks) ** 2 / looks

    def _spills_in(self, suspect: Suspect, group: Group) -> bool:
        alarm = suspect.alarm

        def snr(slots: slice) -> Floats:
            """As the alarm heard it, since the sheet holds nothing outside the band."""
            offsets = np.arange(slots.start, slots.stop, slots.step) - alarm.first
            heard = offsets % self._layout.width == offsets
            return np.where(heard, alarm.snr.take(offsets, mode="clip"), group.snr)

        return is_a_skirt(group.first, group.stop, snr, self._searched)
