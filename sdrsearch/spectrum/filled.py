"""Carries the true floor into tunings that a signal fills, from those that hear its edge.

A higher floor alone proves nothing, as gain changes with time and frequency. The lower tuning
must also hear the slots that both share as raised. Levels are in dB, referred to the antenna.
"""

import heapq
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sdrsearch.spectrum.layout import Floats

if TYPE_CHECKING:
    from sdrsearch.spectrum.survey import Row, Survey

_STEP_DB = 1.5
"""Floors that differ by more than this may differ by a signal. Half way to 3 dB."""
_SEAM_DB = 1.0
"""Less than a step, since a tuning that hears only a sliver of floor lands half way."""
_DRIFT_DB = 1.2
"""How far the floor under a signal may move from one tuning to the next."""
_JITTER_DB = 0.3
_FALL_DB = 1.3


@dataclass(frozen=True)
class Carried:
    """What the way from a signal's edge says of one tuning."""

    edge: "Row"
    """A tuning there that hears the true floor."""
    tunings: float = 0.0
    """How far away that is."""
    drift_db: float = 0.0
    """How much the floor has risen since."""
    lift_db: float = 0.0
    """This tuning's own floor over the true one."""
    highest_lift_db: float = 0.0


def carry_floors(survey: "Survey", weighed: range) -> None:
    """Follow up the steps in the floor beside these newly weighed rows, nearest an edge first."""
    centers, width = survey.centers, survey.layout.width
    near = np.arange(len(centers))
    if weighed.start:
        near = near[np.abs(centers[:, None] - centers[weighed.start :]).min(axis=1) < width]
    order = near[np.argsort(centers[near], kind="stable")]
    steps = np.flatnonzero(np.abs(np.diff(survey.floors_db[order])) > _STEP_DB)
    lows = {low for at in {*order[steps], *order[steps + 1]} for low in _steps_from(survey, at, -1)}
    queue, changed = sorted(_place_in_queue(survey, low) for low in lows), set(weighed)
    while queue:
        low = heapq.heappop(queue)[-1]
        highs = [high for high in _steps_from(survey, low, +1) if {low, high} & changed]
        if not highs:
            continue
        source = survey.rows[low].carried or _at_an_edge(survey, low)
        for high in highs:
            if carried := _carried(survey, source, low, high):
                survey.lower_floor(high, carried)
                changed.add(high)
                heapq.heappush(queue, _place_in_queue(survey, high))


def open_seam(survey: "Survey") -> int | None:
    """A tuning between two whose floors differ and that share too little to show why."""
    order = np.argsort(survey.centers, kind="stable")
    steps = np.abs(np.diff(survey.floors_db[order])) > _SEAM_DB
    gaps = np.diff(survey.centers[order]) > 0.22 * survey.layout.width
    for index in np.flatnonzero(steps & gaps):
        return int(survey.centers[order[index : index + 2]].sum()) // 4 * 2
    return None


def floor_steps_near(survey: "Survey", slot: int) -> bool:
    near = np.abs(survey.centers - slot) < 1.5 * survey.layout.width
    return bool(np.ptp(survey.floors_db[near]) > _SEAM_DB)


def _place_in_queue(survey: "Survey", index: int) -> tuple[float, float, int]:
    carried = survey.rows[index].carried
    return carried.tunings if carried else 0.0, survey.floors_db[index], index


def _steps_from(survey: "Survey", index: int, direction: int) -> list[int]:
    """The overlapping rows whose floor is a step above (+1) or below (−1) this row's."""
    step_db = direction * (survey.floors_db - survey.floors_db[index])
    overlapping = np.abs(survey.centers - survey.centers[index]) < survey.layout.width
    return list(np.flatnonzero(overlapping & (step_db > _STEP_DB)))


def _at_an_edge(survey: "Survey", index: int) -> Carried:
    """From this row, or an empty overlapping one with the same floor that hears more of it."""
    alike = np.abs(survey.floors_db - survey.floors_db[index]) < _STEP_DB
    alike &= np.abs(survey.centers - survey.centers[index]) < survey.layout.width
    beside: list[int] = sorted(np.flatnonzero(alike), key=lambda at: survey.rows[at].lowest_db)
    quietest = next(at for at in beside if at == index or _median_db(survey.over_floor(at)) < 0.8)
    return Carried(survey.rows[quietest])


def _carried(survey: "Survey", source: Carried, low: int, high: int) -> Carried | None:
    """None if the high row's floor is a true one, or cannot be shown not to be."""
    row, edge, width = survey.rows[high], source.edge, survey.layout.width
    # At a lower gain the converter's noise alone may raise the floor by the difference.
    backed_off_db = max(edge.capture.gain_db - row.capture.gain_db, 0)
    if row.lowest_db - edge.lowest_db - source.drift_db < _STEP_DB + backed_off_db:
        return None  # it hears the floor for itself somewhere
    in_low, in_high = _shared_slots(survey, low, high)
    raised_db = _median_db(in_low / in_high)
    if raised_db < max(_STEP_DB, 5 * _error_db(survey, (low, high), len(in_low) / 2)):
        return None
    had_db = row.carried.lift_db if row.carried else 0.0
    step_db = float(survey.floors_db[high] - survey.floors_db[low])
    change_db = step_db + had_db - source.lift_db
    tunings = abs(row.capture.center - edge.capture.center) / width
    drift_db = source.drift_db
    if source.lift_db:  # a slow change under a signal is the floor's
        apart = abs(survey.centers[high] - survey.centers[low]) / width
        drift_db += _within(change_db, _DRIFT_DB * apart + _JITTER_DB)
        drift_db = _within(drift_db, _DRIFT_DB * tunings)
    step_db -= drift_db - source.drift_db
    # Where both agree, take the floors' own ratio: it adds no error along a chain.
    more_db = step_db if step_db < raised_db + 1 else raised_db
    # Past the far edge, what is left may be no more than the way there got wrong.
    fall_db = max(source.highest_lift_db - more_db, -change_db, _median_db(in_high))
    in_doubt = had_db > 0 or (source.lift_db > 0 and fall_db > _FALL_DB)
    if more_db < _STEP_DB + in_doubt * min(_DRIFT_DB * tunings, 3 * _STEP_DB):
        return None
    lift_db = had_db + more_db
    return Carried(edge, tunings, drift_db, lift_db, max(source.highest_lift_db, lift_db))


def _within(value: float, most: float) -> float:
    return min(max(value, -most), most)


def _shared_slots(survey: "Survey", low: int, high: int) -> tuple[Floats, Floats]:
    """As each of the two rows hears them, over its floor."""
    shift, width = survey.centers[high] - survey.centers[low], survey.layout.width
    return (
        survey.over_floor(low)[max(shift, 0) : width + min(shift, 0)],
        survey.over_floor(high)[max(-shift, 0) : width + min(-shift, 0)],
    )


def _median_db(ratios: Floats) -> float:
    return 10 * math.log10(np.sort(ratios)[len(ratios) // 2])


def _error_db(survey: "Survey", rows: tuple[int, int], bins: float) -> float:
    """In the median ratio of two rows over this many bins."""
    captures = (survey.rows[index].capture for index in rows)
    variance = sum(survey.passbands[each.gain_db].dispersion / each.looks for each in captures)
    return 10 / math.log(10) * 1.25 * math.sqrt(variance / bins) if bins >= 3 else math.inf
