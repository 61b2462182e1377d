"""The noise floor under one tuning's spectrum, from that spectrum's own shape.

A filter's droop and tilt bend gently, and its roll-off keeps falling. A wide signal has an edge
with floor at its foot.
"""

import numpy as np
from scipy import ndimage

from sdrsearch.spectrum.layout import Floats, Indices, Mask, runs_of

_EDGE = 10 ** (1.5 / 10)
_DROOP_UNDER_A_SIGNAL = 10 ** (3.5 / 10)


def floor_under(smooth: Floats, passband: Mask, surely_signal: float) -> tuple[Floats, float]:
    """The floor along the troughs of the noise, and its typical level in the passband.

    What stands `surely_signal` times above that level is a signal even with no edge.
    """
    run, last = max(len(smooth) // 32, 6), len(smooth) - 1
    levels, floor = (ndimage.grey_opening(smooth, max(len(smooth) // n, 3)) for n in (8, 5))
    typical = float(np.quantile(floor[passband], 0.3))
    up, down = (_feet_of_edges(ordered, run, typical / 2) for ordered in (levels, levels[::-1]))
    covered = _beyond_edges(levels, up, last - down[::-1], run)
    covered |= _beyond_edges(levels[::-1], down, last - up[::-1], run)[::-1]
    bare = np.flatnonzero(~covered)
    floor = np.minimum(floor, np.interp(np.arange(len(floor)), bare, floor[bare]))
    raised, _ = ndimage.label(floor > 1.15 * typical)
    high = np.isin(raised, raised[floor > surely_signal * typical])
    return np.where(high, typical, floor), typical


def _feet_of_edges(levels: Floats, run: int, lowest: float) -> Indices:
    """Where the level is about to climb far more, within `run` slots, than it just has."""
    before, foot, top = levels[: -2 * run], levels[run:-run], levels[2 * run :]
    climbs = (top > _EDGE * foot * np.maximum(foot / before, 1)) & (foot > lowest)
    return runs_of(climbs)[:, 0] + run


def _beyond_edges(levels: Floats, rises: Indices, falls: Indices, run: int) -> Mask:
    """From each rise to the next fall or, if that is hidden, to where the level is back down."""
    covered = np.zeros(len(levels), bool)
    for foot in rises.tolist():
        top = foot + run
        low_enough = levels[falls] < _DROOP_UNDER_A_SIGNAL * levels[foot]
        fall = int(falls[(falls > top) & low_enough].min(initial=len(levels)))
        lowest_so_far = np.minimum.accumulate(levels[top:])
        back_down = top + np.count_nonzero(lowest_so_far > 1.1 * levels[foot])
        paired = fall < len(levels) and lowest_so_far[max(fall - run - top, 0)] > levels[foot] / 1.3
        covered[foot + 1 : fall if paired else back_down] = True
    return covered


def pedestal(low: Mask) -> Mask:
    """The band without ends that a filter has taken down on both sides alike."""
    left, right = int(np.argmin(low)), int(np.argmin(low[::-1]))
    passband = np.ones(len(low), bool)
    if abs(left - right) <= len(low) // 20:
        passband[:left] = passband[len(low) - right :] = False
    return passband
