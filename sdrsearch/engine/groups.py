"""A posterior as a table of groups: runs of adjacent bins that are equally likely.

A table has one column a group, and the rows named below. A prefix query splits at most one
group, so the work of a step follows the number of queries made, not the number of bins.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from sdrsearch.engine import prefix

Table = NDArray[np.float64]
START, SIZE, EACH, LOG = range(4)
"""A group's first bin, its number of bins, the probability of each, and ln(each / greatest)."""

LOGIT_REACH = 28.0
LOGIT_STEP = 0.25

AS_GOOD = 1 - 1e-9
"""Sets whose worths differ by rounding alone are tied, and the smallest is taken."""

Function = TypeVar("Function", bound=Callable[..., object])

_LOADING_US = 1e6  # about what loading numba costs
_LARGE_QUERY = 2**17


def half_mass_size(table: Table) -> int:
    return prefix.half_mass_size(table[SIZE], table[EACH])


def prefix_holds(table: Table, size: int, index: float) -> bool:
    """Whether bin `index` is among the table's first `size` bins."""
    left, cells = float(size), table.data
    for group in range(table.shape[1]):
        if 0 <= index - cells[START, group] < cells[SIZE, group]:
            return bool(index - cells[START, group] < left)
        left -= cells[SIZE, group]
        if left <= 0:
            break
    return False


def after_prefix(table: Table, size: int, log_ratio: float) -> tuple[Table, float, int]:
    """Bayes' rule, for evidence about a sorted table's first `size` bins.

    Gives the next sorted table, its greatest probability and its `half_mass_size`.
    """
    ends = np.add.accumulate(table[SIZE])
    last = int(ends.searchsorted(size))
    if spare := ends.item(last) - size:
        table = np.concatenate((table[:, : last + 1], table[:, last:]), axis=1)
        taken = table.item(SIZE, last) - spare
        table[SIZE, last], table[SIZE, last + 1] = taken, spare
        table[START, last + 1] += taken
    # Only the losing side moves, so the likely bins keep all their digits.
    logs = -table[LOG]
    losers = logs[: last + 1] if log_ratio < 0 else logs[last + 1 :]
    losers += abs(log_ratio)
    order = logs.argsort(kind="stable")
    table, logs = table.take(order, axis=1), logs[order]
    table[LOG] = logs = logs.item(0) - logs
    weights = np.fromiter(map(math.exp, logs.tolist()), float)  # np.exp rounds otherwise
    table[EACH] = weights / np.add.accumulate(weights * table[SIZE]).item(-1)
    return table, table.item(EACH, 0), half_mass_size(table)


def worths(
    rates: NDArray[np.float64], rows: NDArray[np.intp], masses: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Look up sets' worths. `rates` holds worth / (q(1−q)) by size and by the logit of mass q."""
    masses = masses.clip(0, 1)
    logits = np.log(np.maximum(masses, 1e-300) / np.maximum(1 - masses, 1e-300))
    places = ((logits + LOGIT_REACH) / LOGIT_STEP).clip(0, rates.shape[1] - 1.000001)
    columns = places.astype(np.intp)
    flat = rows * rates.shape[1] + columns
    low, high = rates.take(flat), rates.take(flat + 1)
    return np.asarray((low + (high - low) * (places - columns)) * masses * (1 - masses))


def best_prefix_size(table: Table, sizes: NDArray[np.int64], rates: NDArray[np.float64]) -> int:
    """The one of the ascending `sizes` whose prefix is worth most."""
    bins_before, mass_before = cumulative(table)
    last = bins_before.searchsorted(sizes) - 1
    masses = mass_before[last] + (sizes - bins_before[last]) * table[EACH, last]
    values = worths(rates, np.arange(len(sizes)), masses)
    return int(sizes[(values >= values.max() * AS_GOOD).argmax()])


class _Steps:
    """The steps of every query: in NumPy, until compiled ones are worth the time to load them."""

    def __init__(self) -> None:
        self.prefix_holds = prefix_holds
        self.after_prefix = self._metered(after_prefix)
        self.best_prefix_size = self._metered(best_prefix_size)
        self._spent_us = 0.0

    def _metered(self, step: Function) -> Function:
        def call(table: Table, size: Any, other: Any) -> object:
            self._spent_us += 25 + table.shape[1] / 10
            if self._spent_us > _LOADING_US or (step is after_prefix and size >= _LARGE_QUERY):
                self.compile()
            return step(table, size, other)

        return cast(Function, call)

    def compile(self) -> None:
        from sdrsearch.engine import compiled

        self.prefix_holds = compiled.prefix_holds
        self.after_prefix = compiled.after_prefix
        self.best_prefix_size = compiled.best_prefix_size


steps = _Steps()


def after_ranges(along: Table, ranges: NDArray[np.int64], log_ratio: float) -> Table:
    """Bayes' rule for a table in order of position, and evidence about ascending ranges."""
    edges = np.concatenate((along[START], ranges.ravel(), [along[START, -1] + along[SIZE, -1]]))
    edges.sort(kind="stable")  # which merges what is sorted already
    sizes = edges[1:] - edges[:-1]
    starts = edges[:-1][sizes > 0]
    logs = along[LOG].take(along[START].searchsorted(starts, side="right") - 1)
    inside = ranges.ravel().searchsorted(starts, side="right") % 2
    logs -= abs(log_ratio) * (inside if log_ratio < 0 else 1 - inside)
    return weighed(starts, sizes[sizes > 0], logs)


def weighed(
    starts: NDArray[np.number], sizes: NDArray[np.number], logs: NDArray[np.float64]
) -> Table:
    """A table, from logarithms of weights."""
    logs = logs - logs.max()
    weights = np.exp(logs)
    each = weights / (weights * sizes).sum()
    return np.array([starts, sizes, each, logs], dtype=np.float64)


def runs_of(values: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The start and the length of each run of equal values."""
    edges = np.flatnonzero(np.concatenate(([True], values[1:] != values[:-1], [True])))
    return edges[:-1], edges[1:] - edges[:-1]


def table_of(mass: NDArray[np.float64]) -> Table:
    """One group a bin, in order of position. Policies read no logarithms, so there are none."""
    return np.array([np.arange(len(mass)), np.ones(len(mass)), mass])


def by_weight(table: Table, row: int = EACH) -> Table:
    order: NDArray[np.intp] = (-table[row]).argsort(kind="stable")
    return table.take(order, axis=1)


def by_position(table: Table) -> Table:
    return table.take(np.argsort(table[START]), axis=1)


def cumulative(table: Table) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The number of bins, and their mass, before each group and after the last."""
    sums = np.zeros((2, table.shape[1] + 1))
    table[SIZE].cumsum(out=sums[0, 1:])
    (table[SIZE] * table[EACH]).cumsum(out=sums[1, 1:])
    return sums[0], sums[1]
