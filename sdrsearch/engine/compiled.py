"""The steps of `groups.py` that every query takes, as loops for numba.

Each gives exactly what its namesake gives, so a seeded search does not depend on when
they were loaded. numba's cache does not notice a change to the constants in `groups.py`.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sdrsearch.engine.groups import AS_GOOD, EACH, LOG, LOGIT_REACH, LOGIT_STEP, SIZE, START, Table


@njit(cache=True)
def prefix_holds(table: Table, size: int, index: float) -> bool:
    left = float(size)
    for group in range(table.shape[1]):
        if 0 <= index - table[START, group] < min(left, table[SIZE, group]):
            return True
        left -= table[SIZE, group]
        if left <= 0:
            break
    return False


@njit(cache=True, error_model="numpy")
def after_prefix(table: Table, size: int, log_ratio: float) -> tuple[Table, float, int]:
    groups = table.shape[1]
    last, taken = 0, float(size)  # the prefix ends with `taken` bins of group `last`
    while taken > table[SIZE, last]:
        taken -= table[SIZE, last]
        last += 1
    inside, outside = 0, last if taken < table[SIZE, last] else last + 1
    merged = np.empty((4, last + 1 + groups - outside))
    inside_shift, outside_shift = min(log_ratio, 0.0), min(-log_ratio, 0.0)
    greatest = total = 0.0
    for column in range(merged.shape[1]):
        if outside == groups or (
            inside <= last
            and table[LOG, inside] + inside_shift >= table[LOG, outside] + outside_shift
        ):
            start, log = table[START, inside], table[LOG, inside] + inside_shift
            bins = taken if inside == last else table[SIZE, inside]
            inside += 1
        else:
            skipped = taken if outside == last else 0.0
            start, log = table[START, outside] + skipped, table[LOG, outside] + outside_shift
            bins = table[SIZE, outside] - skipped
            outside += 1
        if not column:
            greatest = log
        weight = math.exp(log - greatest)
        merged[START, column], merged[SIZE, column] = start, bins
        merged[EACH, column], merged[LOG, column] = weight, log - greatest
        total += weight * bins
    for column in range(merged.shape[1]):
        merged[EACH, column] /= total

    mass = bins = each = 0.0
    for column in range(merged.shape[1]):
        each = merged[EACH, column]
        mass += merged[SIZE, column] * each
        bins += merged[SIZE, column]
        if mass >= 0.5:
            break
    return merged, merged[EACH, 0], max(1, int(bins) - math.floor((mass - 0.5) / each + 0.5))


@njit(cache=True)
def best_prefix_size(table: Table, sizes: NDArray[np.int64], rates: NDArray[np.float64]) -> int:
    worths = np.zeros(len(sizes))
    group, bins_before, mass_before = 0, 0.0, 0.0
    for row in range(len(sizes)):
        while bins_before + table[SIZE, group] < sizes[row]:
            bins_before += table[SIZE, group]
            mass_before += table[SIZE, group] * table[EACH, group]
            group += 1
        mass = mass_before + (sizes[row] - bins_before) * table[EACH, group]
        if not 0 < mass < 1:
            continue
        place = (math.log(mass / (1 - mass)) + LOGIT_REACH) / LOGIT_STEP
        place = min(max(place, 0.0), rates.shape[1] - 1.000001)
        column = int(place)
        low, high = rates[row, column], rates[row, column + 1]
        worths[row] = (low + (high - low) * (place - column)) * mass * (1 - mass)
    row, enough = 0, worths.max() * AS_GOOD
    while worths[row] < enough:
        row += 1
    return int(sizes[row])
