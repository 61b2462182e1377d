"""The sorted-prefix rule of SortPM."""

import math

import numpy as np
from numpy.typing import NDArray


def half_mass_size(sizes: NDArray[np.float64], each: NDArray[np.float64]) -> int:
    """How many bins from the front hold the mass nearest ½. At least one.

    The bins come in groups, likeliest first: `sizes[g]` bins of probability `each[g]`.
    """
    cumulative = np.add.accumulate(sizes * each)
    group = int(cumulative.searchsorted(min(0.5, cumulative.item(-1))))
    spare = math.floor((cumulative.item(group) - 0.5) / each.item(group) + 0.5)
    return max(1, int(np.add.accumulate(sizes).item(group)) - max(0, spare))


def half_mass_prefix(mass: NDArray[np.floating]) -> NDArray[np.intp]:
    """The likeliest indices, in order, whose mass is nearest half the total. At least one."""
    order = np.argsort(-mass, kind="stable")
    total = mass.sum(dtype=np.float64)
    return order[: half_mass_size(np.ones(len(mass)), mass[order] / total) if total > 0 else 1]
