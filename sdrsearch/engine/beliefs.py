"""Posteriors over one target. All work in logarithms, so no evidence is lost to underflow."""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from sdrsearch.engine import groups
from sdrsearch.engine.checks import log_of, normalised
from sdrsearch.engine.groups import EACH, LOG, SIZE, START, Table, steps
from sdrsearch.engine.motion import ConstantSpeed, RandomWalk
from sdrsearch.engine.noise import Noise, evidence
from sdrsearch.engine.query import Interval, Prefix, Query
from sdrsearch.errors import InputError

MAX_LISTED = 2**24
"""The most bins or hypotheses that are held one by one."""

Vector = NDArray[np.float64]


class Belief(ABC):
    @abstractmethod
    def update(self, query: Query, measurement: float) -> None: ...

    @abstractmethod
    def posterior(self) -> Vector:
        """Each bin's probability of holding a target at the last query."""

    def steering(self) -> Vector:
        """Each bin's probability of holding, at the next query, a target that is still sought."""
        return self.posterior()

    def best(self) -> list[int]:
        return [int(self.posterior().argmax())]

    def probability(self) -> float:
        """That of `best` being right."""
        return float(self.posterior().max())

    def by_position(self) -> Table:
        mass = self.steering()
        starts, sizes = groups.runs_of(mass)
        return np.array([starts, sizes, mass[starts]])

    def by_weight(self) -> Table:
        return groups.by_weight(self.by_position())

    def half_mass_prefix(self) -> Prefix:
        table = self.by_weight()
        return Prefix(table, groups.half_mass_size(table))

    def likeliest_bin(self) -> Query:
        return Prefix(self.by_weight(), 1)


def require_listable(count: int, what: str, remedy: str) -> None:
    if count > MAX_LISTED:
        needed = f"{count:,}" if count < 10**18 else "countless"
        raise InputError(f"{what} needs {needed} entries, the limit is {MAX_LISTED:,}; {remedy}")


def log_prior(bins: int, prior: Vector | None) -> Vector:
    require_listable(bins, "this search", "use fewer bins, or sortpm on one still target")
    return np.zeros(bins) if prior is None else log_of(prior)


class Grouped(Belief):
    """One still target, as groups of equally likely bins.

    They stay in the order last asked for, since a policy always asks for the same one.
    """

    def __init__(self, bins: int, noise: Noise, prior: Vector | None) -> None:
        self._bins, self._noise = bins, noise
        if prior is None:
            self._table = np.array([[0.0], [bins], [1 / bins], [0.0]])
        else:
            starts, sizes = groups.runs_of(prior)
            self._table = groups.weighed(starts, sizes, log_of(prior[starts]))
        self._greatest = 1 / bins if prior is None else float(self._table[EACH].max())
        self._half_mass_size = 0  # not 0 if, and only if, the table is in order of weight

    def update(self, query: Query, measurement: float) -> None:
        ratio = evidence(self._noise, measurement, query.size)
        if type(query) is Prefix and query.table is self._table:
            self._table, self._greatest, self._half_mass_size = steps.after_prefix(
                self._table, query.size, ratio
            )
        else:
            self._table = groups.after_ranges(self.by_position(), query.ranges, ratio)
            self._greatest, self._half_mass_size = float(self._table[EACH].max()), 0

    def posterior(self) -> Vector:
        require_listable(self._bins, "the posterior as an array", "read result instead")
        table = self.by_position()
        return np.repeat(table[EACH], table[SIZE].astype(np.intp))

    def best(self) -> list[int]:
        return [int(self._table[START, self._table[LOG].argmax()])]

    def probability(self) -> float:
        return self._greatest

    def by_position(self) -> Table:
        return groups.by_position(self._table) if self._half_mass_size else self._table

    def by_weight(self) -> Table:
        if not self._half_mass_size:
            self._table = groups.by_weight(self._table, LOG)
            self._half_mass_size = groups.half_mass_size(self._table)
        return self._table

    def half_mass_prefix(self) -> Prefix:
        return Prefix(
            self._table if self._half_mass_size else self.by_weight(), self._half_mass_size
        )


class Listed(Belief):
    """One still target, bin by bin. An update costs only as much as its query is large."""

    def __init__(self, bins: int, noise: Noise, prior: Vector | None) -> None:
        self._noise = noise
        self._logs = log_prior(bins, prior)

    def update(self, query: Query, measurement: float) -> None:
        self._logs[query.bins] += evidence(self._noise, measurement, query.size)

    def posterior(self) -> Vector:
        return normalised(self._logs)


class Blocked(Listed):
    """For queries of single bins. It sums blocks of √M bins, so a step need not visit them all."""

    def __init__(self, bins: int, noise: Noise, prior: Vector | None) -> None:
        super().__init__(bins, noise, prior)
        self._width = math.isqrt(bins)
        self._greatest_logs, self._sums = np.zeros((2, math.ceil(bins / self._width)))
        for block in range(len(self._sums)):
            self._sum_up(block)

    def _block(self, block: int) -> Vector:
        return self._logs[block * self._width : (block + 1) * self._width]

    def _sum_up(self, block: int) -> None:
        logs = self._block(block)
        self._greatest_logs[block] = greatest = logs.max()
        self._sums[block] = np.exp(logs - greatest).sum() if greatest > -math.inf else 0

    def update(self, query: Query, measurement: float) -> None:
        super().update(query, measurement)
        for block in set((query.bins // self._width).tolist()):
            self._sum_up(block)

    def best(self) -> list[int]:
        block = int(self._greatest_logs.argmax())
        return [block * self._width + int(self._block(block).argmax())]

    def probability(self) -> float:
        return 1 / float(np.exp(self._greatest_logs - self._greatest_logs.max()) @ self._sums)

    def likeliest_bin(self) -> Query:
        (index,) = self.best()
        return Interval(index, index + 1)


class Wandering(Listed):
    """A target on a random walk: the posterior is predicted forward between queries."""

    def __init__(self, bins: int, noise: Noise, prior: Vector | None, walk: RandomWalk) -> None:
        super().__init__(bins, noise, prior)
        self._walk = walk
        self._now = self._next = normalised(self._logs)

    def update(self, query: Query, measurement: float) -> None:
        super().update(query, measurement)
        self._now = normalised(self._logs)
        self._next = self._walk.predict(self._now)
        if self._walk.move_probability > 0:
            self._logs = log_of(self._next)

    def posterior(self) -> Vector:
        return self._now.copy()

    def steering(self) -> Vector:
        return self._next


class Travelling(Belief):
    """A target at an unknown constant speed: the hypotheses are pairs of speed and start."""

    def __init__(self, bins: int, noise: Noise, prior: Vector | None, motion: ConstantSpeed):
        self._bins, self._noise = bins, noise
        self._speeds = motion.speeds(bins)
        require_listable(bins * len(self._speeds), "this search", "use fewer bins or speeds")
        self._logs = np.tile(log_prior(bins, prior), len(self._speeds))
        self._pairs = normalised(self._logs)
        self._queries = 0
        self._last = self._next = self._positions()

    def _positions(self) -> NDArray[np.int64]:
        moved = ConstantSpeed.travelled(self._speeds, self._queries)
        return ((moved[:, None] + np.arange(self._bins)) % self._bins).ravel()

    def update(self, query: Query, measurement: float) -> None:
        gain = np.zeros(self._bins)
        gain[query.bins] = evidence(self._noise, measurement, query.size)
        self._logs += gain[self._next]
        self._pairs = normalised(self._logs)
        self._queries += 1
        self._last, self._next = self._next, self._positions()

    def posterior(self) -> Vector:
        return np.bincount(self._last, self._pairs, self._bins).astype(np.float64, copy=False)

    def steering(self) -> Vector:
        return np.bincount(self._next, self._pairs, self._bins).astype(np.float64, copy=False)

    def best(self) -> list[int]:
        return [int(self._last[self._pairs.argmax()])]

    def probability(self) -> float:
        return float(self._pairs.max())

    def start_and_speed(self) -> tuple[int, float]:
        speed, start = divmod(int(self._pairs.argmax()), self._bins)
        return start, float(self._speeds[speed])
