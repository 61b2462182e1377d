"""Posteriors over K targets, through the sum or the OR channel."""

import itertools
import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sdrsearch.engine.beliefs import Belief, Vector, log_prior, require_listable
from sdrsearch.engine.checks import normalised
from sdrsearch.engine.noise import Noise, evidence, evidence_by_count
from sdrsearch.engine.query import Query


def is_small(bins: int, targets: int) -> bool:
    """Whether the posterior is exact by default: a query then takes a few milliseconds at most."""
    return math.comb(bins, targets) * targets <= 400_000


def heard_counts(targets: int, channel: str) -> list[int]:
    """What the channel makes of 0, 1, … `targets` targets in a set."""
    return [min(count, 1) if channel == "or" else count for count in range(targets + 1)]


@lru_cache(maxsize=4)
def _all_sets(bins: int, targets: int) -> NDArray[np.intp]:
    sets = itertools.chain.from_iterable(itertools.combinations(range(bins), targets))
    return np.fromiter(sets, np.intp).reshape(-1, targets).T.copy()


class AllSets(Belief):
    """Exact: one hypothesis for each set of K bins."""

    def __init__(
        self, bins: int, noise: Noise, prior: Vector | None, counts: list[int], error: float
    ) -> None:
        targets = len(counts) - 1
        require_listable(
            math.comb(bins, targets) * targets, "the exact posterior", "leave `exact` unset"
        )
        self._bins, self._noise, self._counts = bins, noise, counts
        self._settled = 1 - error / targets
        self._sets = _all_sets(bins, targets)
        self._logs = log_prior(bins, prior)[self._sets].sum(axis=0)
        self._weights: Vector | None = None

    def _probabilities(self) -> Vector:
        if self._weights is None:
            self._weights = normalised(self._logs)
        return self._weights

    def update(self, query: Query, measurement: float) -> None:
        inside = np.zeros(self._bins, dtype=np.int16)
        inside[query.bins] = 1
        by_count = evidence_by_count(self._noise, measurement, query.size, self._counts)
        self._logs += by_count.take(inside.take(self._sets).sum(axis=0, dtype=np.int16))
        self._weights = None

    def posterior(self) -> Vector:
        weights = self._probabilities()
        by_place = [np.bincount(row, weights, self._bins) for row in self._sets]
        return np.asarray(np.sum(by_place, axis=0))

    def steering(self) -> Vector:
        marginals = self.posterior()
        settled = marginals >= self._settled
        if settled.sum() < len(self._sets):
            marginals[settled] = 0
        return marginals

    def best(self) -> list[int]:
        return [int(index) for index in self._sets[:, self._logs.argmax()]]

    def probability(self) -> float:
        return float(self._probabilities().max())


class OneByOne(Belief):
    """Approximate: the targets still sought are taken as independent draws from one posterior.

    That only steers. A bin counts as found once the queries of it alone, which no other target
    affects, give a likelihood ratio of bins/ε. By Ville's inequality each empty bin ever gets
    there with probability at most ε/bins, so the error is at most ε whatever the steering does.
    """

    def __init__(
        self, bins: int, noise: Noise, prior: Vector | None, counts: list[int], error: float
    ) -> None:
        self._bins, self._noise, self._counts = bins, noise, counts
        self._targets = len(counts) - 1
        self._logs = log_prior(bins, prior)
        self._alone = np.zeros(bins)
        self._enough = math.log(bins / error)
        self._steering: Vector | None = None

    def _found(self) -> NDArray[np.bool_]:
        return self._alone >= self._enough

    def update(self, query: Query, measurement: float) -> None:
        bins = query.bins
        if query.size == 1:
            ratio = evidence(self._noise, measurement, 1)
            self._alone[bins] += ratio
            self._logs[bins] += ratio
            self._steering = None
            return
        found = self._found()
        others = self._targets - int(found.sum()) - 1
        if others < 0:
            return
        share = float(np.clip(self.steering()[bins].sum() / (others + 1), 1e-300, 1 - 1e-16))
        inside = np.arange(others + 1)
        ways = np.array([math.log(math.comb(others, count)) for count in range(others + 1)])
        binomial = ways + inside * math.log(share) + (others - inside) * math.log1p(-share)
        by_count = evidence_by_count(self._noise, measurement, query.size, self._counts)
        count = inside + found[bins].sum()
        with_it, without = (np.logaddexp.reduce(binomial + by_count[count + n]) for n in (1, 0))
        self._logs[bins] += with_it - without
        self._steering = None

    def steering(self) -> Vector:
        if self._steering is None:
            self._steering = self._still_sought()
        return self._steering

    def _still_sought(self) -> Vector:
        found = self._found()
        sought = self._targets - int(found.sum())
        if sought <= 0:
            return found.astype(np.float64)
        return sought * normalised(np.where(found, -np.inf, self._logs))

    def posterior(self) -> Vector:
        return np.where(self._found(), 1.0, np.minimum(self.steering(), 1))

    def best(self) -> list[int]:
        order = np.lexsort((self._logs, np.where(self._found(), self._alone, 0)))
        return sorted(order[-self._targets :].tolist())

    def probability(self) -> float:
        weakest = np.partition(self._alone, -self._targets)[-self._targets]
        return -math.expm1(min(0.0, math.log(self._bins) - weakest)) + 0.0
