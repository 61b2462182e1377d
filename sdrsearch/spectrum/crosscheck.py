"""Is a promising slot on the air, or made by the receiver? Only another tuning can tell."""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from sdrsearch.spectrum.contrast import Term
from sdrsearch.spectrum.layout import Floats, Mask, Query, runs_of, span
from sdrsearch.spectrum.likelihood import log_mixture_ratio, log_ratio, nats_per_look
from sdrsearch.spectrum.survey import Survey

_CONFIRMING_NATS = 4.0
_REPEATS_FOR_A_SPUR = 3
_MOST_OPINIONS = 12
_END_SLOTS = 8


class Verdict(Enum):
    ON_AIR = auto()
    """Heard from tunings well apart."""
    BURST = auto()
    """Heard from one tuning, and gone when that tuning was tried again."""
    RECEIVER = auto()
    """Heard from one tuning every time, and from no other. The survey now disregards it."""


@dataclass(frozen=True)
class _Sightings:
    """The captures that heard one slot, one entry each."""

    rows: np.ndarray
    centers: np.ndarray
    excess: np.ndarray
    looks: np.ndarray
    listened_s: np.ndarray


def _sightings(survey: Survey, slot: int) -> _Sightings:
    rows = np.flatnonzero(np.abs(survey.centers - slot) <= survey.layout.reach)
    terms = survey.terms_at(rows, np.array([slot]))[:, :, 0].T
    return _Sightings(
        rows, survey.centers[rows], terms[Term.EXCESS], terms[Term.LOOKS], terms[Term.LISTENED_S]
    )


def second_look(survey: Survey, slot: int) -> Query:
    """As much listening again as the slot has had, from elsewhere."""
    seen = _sightings(survey, slot)
    dwell_s = float(seen.looks.sum()) / survey.layout.looks_per_s
    center = int(seen.centers[np.argmax(seen.excess)])
    return Query(span(survey.layout.around(slot, 0)), dwell_s, away_from=center)


def cross_check(
    survey: Survey, slot: int, listen_s: float = 0.0, part_s: float = 0.0, wary: bool = False
) -> Verdict | Query:
    """The verdict, or the query that brings it nearer.

    Two tunings' own spurs can meet by chance. So a third must agree once the receiver has shown
    such spurs, or if the caller is `wary` of them.
    """
    layout, seen = survey.layout, _sightings(survey, slot)
    log_hits = log_mixture_ratio(seen.excess, seen.looks, survey.least_level)
    best = int(np.argmax(log_hits))
    center = int(seen.centers[best])
    level = max(seen.excess[best] / max(seen.looks[best], 1e-9), survey.least_level)
    level = min(level, max(level / 8, 2))  # a strong signal that fades has not gone
    # An alias comes in at the same frequency from any tuning that has it on a shoulder.
    flat = np.abs(seen.centers - slot) <= layout.flat_reach
    ever_far = flat & (np.abs(seen.centers - center) >= layout.apart)
    # It may have come on late, so silence before it was first heard says nothing against it.
    since = np.arange(len(log_hits)) >= np.argmax(log_hits >= min(log_hits[best], _CONFIRMING_NATS))
    far, same = ever_far & since, (seen.centers == center) & since

    def sums(captures: Mask) -> tuple[Floats, Floats]:
        return seen.excess[captures].sum(keepdims=True), seen.looks[captures].sum(keepdims=True)

    confirmed = any(
        log_mixture_ratio(*sums(captures), survey.least_level)[0] >= _CONFIRMING_NATS
        for captures in (far, ever_far)
    )
    each, others = log_ratio(seen.excess, seen.looks, min(level, 2)), seen.centers != center
    hits, clear_hits, misses = (
        len(set(seen.centers[others & which].tolist()))
        for which in (each > 0, each > _CONFIRMING_NATS / 2, since & (each < -_CONFIRMING_NATS))
    )
    telling_s = 2.5 * _CONFIRMING_NATS / nats_per_look(level) / layout.looks_per_s
    slots = span(layout.around(slot, 0))
    if confirmed and hits > misses:
        trusting = not (wary or survey.has_stray_spurs)
        if trusting or clear_hits > misses + 1 or far.sum() >= _MOST_OPINIONS:
            return Verdict.ON_AIR
        return Query(slots, telling_s, away_from=center)

    refuted = confirmed or log_ratio(*sums(far), level)[0] <= -_CONFIRMING_NATS
    unlistened_s = 0 if confirmed else listen_s - seen.listened_s[far].sum()
    if not refuted or unlistened_s > 0 or far.sum() < same.sum():
        # Captures that taught nothing must not be repeated at the same length for ever.
        dwell_s = max(telling_s * math.sqrt(1 + far.sum()), min(unlistened_s, part_s))
        known = ever_far & (seen.listened_s > 0)
        if survey.has_stray_spurs and known.any():  # a new tuning might bring a new spur to check
            return Query(slots, dwell_s, center=int(seen.centers[known][-1]))
        return Query(slots, dwell_s, away_from=center)

    heard = survey.over_floor(int(seen.rows[best]))
    offsets = _raised_around(heard, slot - center + layout.reach, level)
    if log_ratio(seen.excess[same], seen.looks[same], level).min() <= -_CONFIRMING_NATS:
        if confirmed:
            return Verdict.ON_AIR
        other_end = heard[:_END_SLOTS] if slot > center else heard[-_END_SLOTS:]
        if flat[best] or np.median(other_end) < heard[offsets].max():
            return Verdict.BURST
        survey.put_down_to_receiver(center, offsets, at_every_tuning=False)  # a burst's alias
        return Verdict.RECEIVER
    # Pulses can be on at each of a few tries, above all if those keep in step with them.
    if same.sum() < _REPEATS_FOR_A_SPUR * (1 + 2 * (offsets.sum() > layout.apart // 2)):
        return Query(slots, telling_s * (1 + same.sum() % 3), center=center)
    survey.put_down_to_receiver(center, offsets, at_every_tuning=True)
    return Verdict.RECEIVER


def _raised_around(over_floor: Floats, offset: int, level: float) -> Mask:
    raised = over_floor > 1 + level / 4
    raised[max(offset - 1, 0) : offset + 2] = True
    first, stop = next(run for run in runs_of(raised) if run[0] <= offset < run[1])
    raised[:first] = raised[stop:] = False
    return raised
