"""Noise laws of the one-number model: how an answer depends on a set's size and its targets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sdrsearch.engine.checks import log_of, number_between
from sdrsearch.errors import InputError

MAX_LOG_RATIO = 1e6
"""Stands for certainty, so that two certain answers that contradict each other cancel."""

_DRAWS_PER_POINT = 8


class Noise(ABC):
    """A noise law. Your own needs `log_likelihood`, and `sample` to plan ahead or to simulate."""

    @abstractmethod
    def log_likelihood(self, measurement: float, count: int, size: int) -> float:
        """ln p(measurement) for a set of `size` bins that holds `count` targets."""

    def sample(self, count: int, size: int, rng: Generator) -> float:
        """Draw one measurement."""
        raise InputError(
            f"{type(self).__name__} has no method sample(self, count, size, rng); "
            "add it, or use a policy that does not plan ahead, like sortpm"
        )

    def log_ratio(self, measurement: float, size: int) -> float:
        """The evidence for one target in the set against none, in nats."""
        return self.log_likelihood(measurement, 1, size) - self.log_likelihood(measurement, 0, size)

    def outcomes(self, size: int, points: int) -> NDArray[np.float64]:
        """The law on about `points` outcomes: ln p, in one row for no target and one for one.

        Here it is estimated from draws with a fixed seed.
        """
        rng = np.random.default_rng(0)
        draws = [self.sample(count, size, rng) for count in (0, 1) * points * _DRAWS_PER_POINT]
        ratios = np.sort(np.clip([self.log_ratio(draw, size) for draw in draws], -600, 600))
        # The draws come from an even mixture of the two laws, so these are their weights in each.
        weights = 1 / (1 + np.exp([ratios, -ratios]))
        merged = weights.reshape(2, points, -1).sum(axis=2)
        return log_of(merged / merged.sum(axis=1, keepdims=True))

    def over(self, bins: int) -> "Noise":
        """This law in a search of `bins` bins."""
        return self


@dataclass(frozen=True)
class GaussianNoise(Noise):
    """Y = targets in the set + N(0, variance · size^exponent).

    `variance` is that of one bin, or any function from a set's size to its variance.
    """

    variance: float | Callable[[int], float]
    exponent: float = 1.0

    def __post_init__(self) -> None:
        number_between("exponent", self.exponent, -8, 8)
        if not callable(self.variance):
            number_between("variance", self.variance, 1e-100, 1e100)
        elif self.exponent != 1:
            raise InputError("exponent goes with a variance that is a number; give one of them")

    def variance_of(self, size: int) -> float:
        if callable(self.variance):
            name = f"the variance at size {size}"
            return number_between(name, self.variance(size), 1e-100, 1e100)
        variance: float = self.variance * float(size) ** self.exponent
        return variance

    def log_likelihood(self, measurement: float, count: int, size: int) -> float:
        variance, miss = self.variance_of(size), measurement - count
        return -0.5 * (miss * miss / variance + math.log(2 * math.pi * variance))

    def log_ratio(self, measurement: float, size: int) -> float:
        if self.exponent == 1 and type(self.variance) is float:  # spares every query a call
            return (measurement - 0.5) / (self.variance * size)
        return (measurement - 0.5) / self.variance_of(size)

    def sample(self, count: int, size: int, rng: Generator) -> float:
        return count + math.sqrt(self.variance_of(size)) * rng.standard_normal()

    def outcomes(self, size: int, points: int) -> NDArray[np.float64]:
        # Past 1,000 standard deviations every answer is certain.
        apart = min(self.variance_of(size) ** -0.5, 1e3)
        return gaussian_outcomes(np.array([0.0, apart]), np.ones(2), points)


def gaussian_outcomes(
    means: NDArray[np.float64], deviations: NDArray[np.float64], points: int
) -> NDArray[np.float64]:
    """Gaussian laws on a common grid that skips the gaps between them: ln p, laws × points."""
    reach = min(8.5, 0.9 * math.sqrt(points)) * deviations
    order = np.argsort(means - reach)
    low, high = (means - reach)[order], np.maximum.accumulate((means + reach)[order])
    gaps = np.cumsum(np.maximum(0, low - np.append(low[0], high[:-1])))
    along = np.linspace(low[0], high[-1] - gaps[-1], points)
    grid = along + gaps[np.searchsorted(low - gaps, along, side="right") - 1]
    logs = -0.5 * ((grid - means[:, None]) / deviations[:, None]) ** 2
    return np.asarray(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))


class YesOrNo(Noise):
    """A law with two answers. A measurement above ½ is a yes."""

    @abstractmethod
    def chance(self, yes: bool, count: int, size: int) -> float: ...

    def log_likelihood(self, measurement: float, count: int, size: int) -> float:
        chance = self.chance(measurement > 0.5, count, size)
        return math.log(chance) if chance > 0 else -MAX_LOG_RATIO

    def sample(self, count: int, size: int, rng: Generator) -> float:
        return float(rng.random() < self.chance(True, count, size))

    def outcomes(self, size: int, points: int) -> NDArray[np.float64]:
        return np.array([[self.log_likelihood(y, count, size) for y in (0, 1)] for count in (0, 1)])


@dataclass(frozen=True)
class BinaryNoise(YesOrNo):
    """Whether the set holds a target, flipped with probability `flip` + `slope` · size/bins.

    `flip` may also be any function of size/bins.
    """

    flip: float | Callable[[float], float]
    slope: float = 0.0
    bins: int = 1

    def __post_init__(self) -> None:
        number_between("slope", self.slope, 0, 1e12)
        if not callable(self.flip):
            number_between("flip", self.flip, 0, 0.499)

    def over(self, bins: int) -> "BinaryNoise":
        return replace(self, bins=bins)

    def chance(self, yes: bool, count: int, size: int) -> float:
        share = size / self.bins
        if callable(self.flip):
            base = number_between(f"flip({share:g})", self.flip(share), 0, 1)
        else:
            base = self.flip
        flip = min(base + self.slope * share, max(base, 0.5))
        return 1 - flip if yes == (count > 0) else flip


@dataclass(frozen=True)
class HardDecisions(YesOrNo):
    """A Gaussian answer cut at ½: flipped with probability Q(1 / (2·deviation))."""

    soft: GaussianNoise

    def __post_init__(self) -> None:
        if not isinstance(self.soft, GaussianNoise):
            raise InputError("HardDecisions cuts a Gaussian law: HardDecisions(GaussianNoise(…))")

    def chance(self, yes: bool, count: int, size: int) -> float:
        margin = (count - 0.5) / math.sqrt(2 * self.soft.variance_of(size))
        return math.erfc(-margin if yes else margin) / 2


def evidence(noise: Noise, measurement: float, size: int) -> float:
    """`log_ratio`, kept finite."""
    ratio = noise.log_ratio(measurement, size)
    if -MAX_LOG_RATIO < ratio < MAX_LOG_RATIO:
        return float(ratio)
    if math.isnan(ratio):
        raise impossible(measurement)
    return math.copysign(MAX_LOG_RATIO, ratio)


def evidence_by_count(
    noise: Noise, measurement: float, size: int, counts: list[int]
) -> NDArray[np.float64]:
    """ln p(measurement) for each count, less the greatest, and kept finite."""
    logs = np.array([noise.log_likelihood(measurement, count, size) for count in counts])
    if not np.isfinite(logs.max()):
        raise impossible(measurement)
    return np.asarray(np.maximum(logs - logs.max(), -MAX_LOG_RATIO))


def impossible(measurement: object) -> InputError:
    return InputError(
        f"the noise law cannot give the measurement {measurement!r}; check the value and the law"
    )
