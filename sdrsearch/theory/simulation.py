"""The abstract models as sensors. Only they know the truth; the policy sees their answers."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sdrsearch.engine.experiment import Experiment, ExperimentSearch
from sdrsearch.engine.loop import Listener, drive
from sdrsearch.engine.motion import ConstantSpeed, RandomWalk
from sdrsearch.engine.query import Query
from sdrsearch.engine.search import Search
from sdrsearch.engine.several import heard_counts


@dataclass(frozen=True)
class Simulated:
    queries: int
    right: bool
    done: bool


class HiddenTargets:
    """Targets drawn from a search's prior, which answer by its noise law. A query costs 1."""

    def __init__(self, search: Search, rng: Generator) -> None:
        problem = search.problem
        self.elapsed_s = 0.0
        self._rng, self._noise, self._bins = rng, problem.noise, problem.bins
        self._heard = heard_counts(problem.targets, search.channel)
        self._motion = search.motion
        self.targets = _draw_targets(problem.bins, problem.targets, problem.prior, rng)
        self.start: int | None = None
        self.speed: float | None = None
        if isinstance(self._motion, ConstantSpeed):
            self.start = self.targets[0]
            self.speed = float(rng.choice(self._motion.speeds(problem.bins)))

    def measure(self, query: Query) -> float:
        if self._motion and self.elapsed_s:
            self._move()
        self.elapsed_s += 1
        count = 0
        for target in self.targets:
            count += target in query
        return self._noise.sample(self._heard[count], query.size, self._rng)

    def _move(self) -> None:
        if isinstance(self._motion, RandomWalk):
            chance, half = self._rng.random(), self._motion.move_probability / 2
            position = self.targets[0] + (chance < half) - (chance >= 1 - half)
        else:
            moved = ConstantSpeed.travelled(np.array(self.speed), int(self.elapsed_s))
            position = (self.start or 0) + int(moved)
        self.targets = [position % self._bins]


def _draw_targets(bins: int, count: int, prior: np.ndarray | None, rng: Generator) -> list[int]:
    if prior is None or count == 1:
        return sorted(rng.choice(bins, count, replace=False, p=prior).tolist())
    # A set's chance is in proportion to the product of its bins' weights. ways[k, i] is the
    # total over the sets of k bins below bin i, up to a factor in each row.
    ways = np.ones((count + 1, bins + 1))
    for k in range(1, count + 1):
        ways[k] = np.append(0, np.cumsum(prior * ways[k - 1, :-1]))
        ways[k] /= ways[k, -1]
    targets = [bins]
    for row in ways[:0:-1]:
        targets.append(int(np.searchsorted(row, rng.random() * row[targets[-1]], "right")) - 1)
    return targets[:0:-1]


def simulate_search(
    search: Search, rng: Generator, max_queries: float = math.inf, emit: Listener | None = None
) -> Simulated:
    """Run a fresh search against random targets."""
    truth = HiddenTargets(search, rng)
    queries = drive(search, truth, emit, max_queries)
    result = search.result
    answer = (result.targets, result.start, result.speed)
    return Simulated(queries, answer == (truth.targets, truth.start, truth.speed), search.done)


@dataclass
class _HiddenHypothesis:
    experiment: Experiment
    hypothesis: int
    rng: Generator
    elapsed_s: float = 0.0

    def measure(self, action: int) -> float:
        self.elapsed_s += 1
        return self.experiment.sample(action, self.hypothesis, self.rng)


def simulate_experiment(
    search: ExperimentSearch, rng: Generator, max_queries: float = math.inf
) -> Simulated:
    """Run a fresh search against a hypothesis drawn from its prior."""
    truth = int(rng.choice(len(search.prior), p=search.prior))
    queries = drive(search, _HiddenHypothesis(search.experiment, truth, rng), None, max_queries)
    return Simulated(queries, search.result.hypothesis == truth, search.done)
