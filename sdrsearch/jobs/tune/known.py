"""Measuring where the truth is known: a table of past measurements, or a test problem."""

import math

import numpy as np
from pydantic import Field

from sdrsearch.files import Strict
from sdrsearch.jobs.tune.meter import MeasurementFailed, Meter
from sdrsearch.tuning.problems import Problem
from sdrsearch.tuning.space import Params


class TableSettings(Strict):
    table: str
    value: str | dict[str, float] = Field(min_length=1)
    missing: float | None = None
    noise_sd: float = Field(0.0, ge=0)


class ProblemSettings(Strict):
    problem: str
    noise_sd: float | None = Field(None, ge=0)


class ProblemMeter(Meter):
    def __init__(self, problem: Problem, seed: int) -> None:
        self._problem, self._seed = problem, seed

    def read(self, params: Params) -> float:
        # A generator for each step lets a resumed study draw what an unbroken one would.
        value = self._problem.measure(params, np.random.default_rng([self._seed, 1, self.steps]))
        if math.isnan(value):
            raise MeasurementFailed("the row has no value; set `missing` to give such rows one")
        return value

    def regret(self, params: Params) -> float:
        return self._problem.regret(params)
