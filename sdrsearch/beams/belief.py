"""What the readings say about one path, with the other known paths taken as given."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from sdrsearch.beams.beam import Complex, Indices, Real

Key = tuple[int, ...]


@dataclass(frozen=True)
class Path:
    hypothesis: int
    gain: complex
    """The amplitude that its best beam would read, in the belief's own unit."""
    variance: float
    """Of that amplitude."""
    snr: float
    """In its best beam."""


@dataclass(frozen=True)
class Readings:
    """What is known about the readings beforehand. Ratios are linear, and for the best beam."""

    pattern_variance: float
    stray_variance: float
    """The share of a path's power that a typical beam would take from a second, weaker path."""
    min_snr: float
    mean_snr: float | None
    noise_power: float | None
    averages: float | None
    exact: bool
    """Whether the patterns are computed from weights, rather than measured or nominal."""
    contrast: float = 1.0
    floor_guessed: bool = False
    """True if `noise_power` is only another belief's estimate."""


class Belief(ABC):
    mass: Real
    """The posterior over hypotheses, given that the path exists."""
    absent: float
    """The probability that it does not."""

    def __init__(self, readings: Readings, prior: Real, others: Sequence[Path]) -> None:
        self.readings, self.prior, self.others = readings, prior, tuple(others)
        self.other_hypotheses = np.array([path.hypothesis for path in others], np.intp)
        self.absent = 0.5

    @abstractmethod
    def add(self, response: Complex | Real, gain: Real, reading: complex, key: Key | None) -> None:
        """Take in one reading. `gain` is |response|². Call `refresh` before reading the belief."""

    def add_all(
        self, responses: Complex | Real, readings: Sequence[complex], keys: list[Key] | None
    ) -> None:
        for row, gain in enumerate(np.abs(responses) ** 2):
            self.add(responses[row], gain, readings[row], keys[row] if keys else None)

    @abstractmethod
    def refresh(self) -> None: ...

    @abstractmethod
    def path(self) -> Path:
        """The best estimate."""

    @abstractmethod
    def beside(self, others: Sequence[Path], prior: Real) -> Self:
        """An empty belief about a path beside `others`, about as strong as the strongest."""

    @abstractmethod
    def stronger(self) -> Real:
        """The part of `mass` in which the path is stronger than all the others."""

    @abstractmethod
    def rules_out_weakest(self, error: float) -> bool:
        """Whether a path at exactly the least SNR sought is `error` times as likely as none."""

    @abstractmethod
    def most_telling(
        self, responses: Complex | Real, which: Indices, keys: list[Key] | None, rng: Generator
    ) -> int:
        """Draw a path's gain for each of `which`, and give the beam that best parts the halves.

        `responses` is beams × (`which`, then the other paths). The first half of `which` is drawn
        as the posterior has it, the path's absence included. In the second half the path is there,
        and stronger than the others if this belief is about a rival.
        """

    noise_share = 1.0
    """1 / the samples that a reading averages."""

    gain_unit = 1.0
    """What a path's gain is measured in, as a reading's amplitude."""

    is_rival = False
    """True if only a path stronger than the others matters."""


def draw_rows(weights: Real, rng: Generator) -> Indices:
    """For each column, a row drawn in proportion to its weight."""
    cumulative = weights.cumsum(axis=0)
    return np.asarray(
        (cumulative < rng.random(weights.shape[1], np.float32) * cumulative[-1]).sum(0)
    )


def against(log_ratio: float) -> float:
    """The probability of the second of two equally likely hypotheses."""
    return 1 / (1 + math.exp(min(log_ratio, 700)))
