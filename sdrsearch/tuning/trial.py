"""One seeded tuning run on a problem whose truth is known."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdrsearch.tuning.problems import Problem, named_problem
from sdrsearch.tuning.tuner import Tuner


@dataclass(frozen=True)
class Trial:
    simple_regret: float
    """How far the recommended setting's true value is from the best."""
    cumulative_regret: float
    """The same distance, summed over the settings that were measured."""
    covered: bool
    """True if the stated interval holds the recommended setting's true value."""
    host_time_s: float
    """Processor time spent in the tuner."""


def run_trial(problem: str | Problem, *, budget: int = 100, seed: int = 0, **options: Any) -> Trial:
    """Tune a problem. `options` go to `Tuner`. A seed gives every policy the same noise."""
    task = named_problem(problem) if isinstance(problem, str) else problem
    tuner = Tuner(
        task.parameters, budget=budget, seed=seed, only=task.only, minimize=task.minimize, **options
    )
    rng = np.random.default_rng([seed, 1])
    lost = host_time_s = 0.0
    while not tuner.done:
        began_s = time.process_time()
        params = tuner.ask()
        asked_s = time.process_time()
        value = task.measure(params, rng)
        lost += task.regret(params)
        measured_s = time.process_time()
        tuner.tell(params, value)
        host_time_s += asked_s - began_s + time.process_time() - measured_s
    began_s = time.process_time()
    best = tuner.estimate
    host_time_s += time.process_time() - began_s
    covered = best.low <= task.mean(best.params) <= best.high
    return Trial(task.regret(best.params), lost, covered, host_time_s)
