"""A posterior as a table of groups: runs of adjacent bins that are equally likely.

A table has one column a group, and the rows named below. A prefix query splits at most one
group, so the work of a step follows the number of queries made, not the number of bins.
"""

import math
from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from sdrsearch.engine import prefix

Table = NDArray[np.float64]
START, SIZE, EACH, LOG = range(4)
"""A group's first bin, its number of bins, the probability of each, and ln(each / greatest)."""

LOGIT_REACH = 28.0
LOGIT_STEP = 0.25

Function = TypeVar("Function", bound=Callable[..., object])


def _compiled(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True)(function))


_half_mass_size = _compiled(prefix.half_mass_size)


@_compiled
def half_mass_size(table: Table) -> int:
    return _half_mass_size(table[SIZE], table[EACH])


@_compiled
def prefix_holds(table: Table, size: int, index: float) -> bool:
    """Whether bin `index` is among the table's first `size` bins."""
    left = float(size)
    for group in range(table.shape[1]):
        if 0 <= index - table[START, group] < min(left, table[SIZE, group]):
            return True
        left -= table[SIZE, group]
        if left <= 0:
            break
    return False


@_compiled
def normalise(table: Table) -> None:
    """Fill in the probabilities of a table that is sorted, likeliest first."""
    greatest, total = table[LOG, 0], 0.0
    for group in range(table.shape[1]):
        table[LOG, group] -= greatest
        table[EACH, group] = math.exp(table[LOG, group])
        total += table[EACH, group] * table[SIZE, group]
    for group in range(table.shape[1]):
        table[EACH, group] /= total


@_compiled
def after_prefix(table: Table, size: int, log_ratio: float) -> Table:
    """The sorted table after Bayes' rule, for evidence about its first `size` bins."""
    groups = table.shape[1]
    last, taken = 0, float(size)  # the prefix ends with `taken` bins of group `last`
    while taken > table[SIZE, last]:
        taken -= table[SIZE, last]
        last += 1
    inside, outside = 0, last if taken < table[SIZE, last] else last + 1
    merged = np.empty((4, last + 1 + groups - outside))
    # Only the losing side moves, so the likely bins keep all their digits.
    inside_shift, outside_shift = min(log_ratio, 0.0), min(-log_ratio, 0.0)
    for column in range(merged.shape[1]):
        if outside == groups or (
            inside <= last
            and table[LOG, inside] + inside_shift >= table[LOG, outside] + outside_shift
        ):
            merged[START, column] = table[START, inside]
            merged[SIZE, column] = taken if inside == last else table[SIZE, inside]
            merged[LOG, column] = table[LOG, inside] + inside_shift
            inside += 1
        else:
            skipped = taken if outside == last else 0.0
            merged[START, column] = table[START, outside] + skipped
            merged[SIZE, column] = table[SIZE, outside] - skipped
            merged[LOG, column] = table[LOG, outside] + outside_shift
            outside += 1
    normalise(merged)
    return merged


@_compiled
def worth(rates: NDArray[np.float64], row: int, mass: float) -> float:
    """Look up a set's worth. `rates` holds worth / (q(1−q)) by size and by the logit of mass q."""
    if not 0 < mass < 1:
        return 0.0
    place = (math.log(mass / (1 - mass)) + LOGIT_REACH) / LOGIT_STEP
    place = min(max(place, 0.0), rates.shape[1] - 1.000001)
    column = int(place)
    low, high = rates[row, column], rates[row, column + 1]
    return float((low + (high - low) * (place - column)) * mass * (1 - mass))


@_compiled
def worths(
    rates: NDArray[np.float64], rows: NDArray[np.intp], masses: NDArray[np.float64]
) -> NDArray[np.float64]:
    return np.array([worth(rates, rows[i], masses[i]) for i in range(len(rows))])


@_compiled
def best_prefix_size(table: Table, sizes: NDArray[np.int64], rates: NDArray[np.float64]) -> int:
    """The one of the ascending `sizes` whose prefix is worth most."""
    best, best_worth = 1, 0.0
    group, bins_before, mass_before = 0, 0.0, 0.0
    for row in range(len(sizes)):
        while bins_before + table[SIZE, group] < sizes[row]:
            bins_before += table[SIZE, group]
            mass_before += table[SIZE, group] * table[EACH, group]
            group += 1
        value = worth(rates, row, mass_before + (sizes[row] - bins_before) * table[EACH, group])
        if value > best_worth:
            best, best_worth = sizes[row], value
    return best


def after_ranges(table: Table, ranges: NDArray[np.int64], log_ratio: float) -> Table:
    """The sorted table after Bayes' rule, for evidence about any set, as ascending ranges."""
    along = by_position(table)
    bins = along[START, -1] + along[SIZE, -1]
    edges = np.union1d(np.append(along[START], bins), ranges)
    starts = edges[:-1]
    logs = along[LOG, np.searchsorted(along[START], starts, side="right") - 1]
    inside = np.searchsorted(ranges.ravel(), starts, side="right") % 2 == 1
    logs[inside if log_ratio < 0 else ~inside] -= abs(log_ratio)
    return sorted_table(starts, np.diff(edges), logs)


def sorted_table(
    starts: NDArray[np.number], sizes: NDArray[np.number], logs: NDArray[np.float64]
) -> Table:
    table = by_weight(np.array([starts, sizes, logs, logs], dtype=np.float64), LOG)
    normalise(table)
    return table


def table_of(mass: NDArray[np.float64]) -> Table:
    """One group a bin, in order of position. Policies read no logarithms, so there are none."""
    return np.array([np.arange(len(mass)), np.ones(len(mass)), mass])


def by_weight(table: Table, row: int = EACH) -> Table:
    return table.take(np.argsort(-table[row], kind="stable"), axis=1)


def by_position(table: Table) -> Table:
    return table.take(np.argsort(table[START]), axis=1)


def cumulative(table: Table) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The number of bins, and their mass, before each group and after the last."""
    sums = np.zeros((2, table.shape[1] + 1))
    np.cumsum([table[SIZE], table[SIZE] * table[EACH]], axis=1, out=sums[:, 1:])
    return sums[0], sums[1]
