"""Which channels the evidence shows to be free. A channel may start at any bin."""

import math

import numpy as np
from scipy.ndimage import maximum_filter1d

from sdrsearch.spectrum.grouping import Group
from sdrsearch.spectrum.layout import Floats, Mask, runs_of


def worst_in_channels(by_slot: Floats, channel_bins: int) -> Floats:
    """The largest value in the channel that starts at each bin. `by_slot` starts at a bin."""
    size = 2 * channel_bins - 1
    return np.asarray(maximum_filter1d(by_slot, size)[size // 2 : len(by_slot) - size // 2 : 2])


def free_nats(channels: int, error: float) -> float:
    """A channel is free once each of its slots has log Λ below minus this."""
    return math.log(channels / error)


def taken_nats(channel_bins: int, error: float) -> float:
    """A channel is taken once one of its slots has log Λ above this."""
    return math.log((2 * channel_bins - 1) / error)


def pick_channels(worst: Floats, free: Mask, channel_bins: int, count: int | None) -> list[Group]:
    """Up to `count` free channels that do not overlap, surest first; or every free stretch."""
    if count is None:
        covered = np.zeros(len(free) + channel_bins - 1, bool)
        for first, stop in runs_of(free):
            covered[first : stop + channel_bins - 1] = True
        return [
            as_channel(worst, first, stop - first, float(worst[first:stop][free[first:stop]].max()))
            for first, stop in runs_of(covered).tolist()
        ]
    starts = np.flatnonzero(free)
    # The surest channels may straddle the gaps that packing from the left would fill.
    for order in (starts[np.argsort(worst[starts], kind="stable")], starts):
        blocked, chosen = np.zeros(len(free), bool), []
        for start in order.tolist():
            if not blocked[start]:
                chosen.append(as_channel(worst, start, channel_bins, float(worst[start])))
                blocked[max(start - channel_bins + 1, 0) : start + channel_bins] = True
                if len(chosen) == count:
                    return chosen
    return chosen


def as_channel(worst: Floats, first: int, bins: int, log_miss: float) -> Group:
    """Its probability allows for its being the best of all the channels."""
    probability = math.exp(-np.logaddexp(0, log_miss + math.log(len(worst))))
    return Group(first, first + bins, first + bins // 2, math.nan, probability)
