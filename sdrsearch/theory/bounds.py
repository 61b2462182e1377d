"""What a search for one of M equally likely bins must and can cost. Logarithms are base 2."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from sdrsearch.engine.checks import checked_error, whole_number
from sdrsearch.engine.groups import steps
from sdrsearch.engine.information import (
    best_blind_size,
    blind_information,
    mutual_information,
    size_grid,
)
from sdrsearch.engine.loop import Step
from sdrsearch.engine.noise import GaussianNoise, Noise
from sdrsearch.engine.search import MAX_BINS, Search
from sdrsearch.errors import InputError
from sdrsearch.theory.simulation import simulate_search

MAX_SIMULATED_CONVERSE = 20_000
"""SortPM is simulated only where the converse is below this many queries."""

_QUERIES_A_TRIAL = 1000
_DOUBLING_QUERIES = 2000  # a search of this length has so many groups that a query costs double
_WORTH_COMPILING = 40_000  # queries in all
_FINE_POINTS = 4096


def binary_entropy(p: float) -> float:
    return float(entr(p) + entr(1 - p)) / math.log(2)


@dataclass(frozen=True)
class Converse:
    queries: float
    """No search that fixes its queries beforehand takes fewer on average."""
    q_star: float
    """The share of the bins in the best set."""
    information_bits: float


def converse(bins: int, noise: Noise, error: float) -> Converse:
    """E τ ≥ ((1−ε) log M − h(ε)) / I(q*), with q* the share that maximises I."""
    bins, error = whole_number("bins", bins, 2, MAX_BINS), checked_error(error)
    noise = noise.over(bins)
    size = best_blind_size(noise, bins, bins)
    if isinstance(noise, GaussianNoise) and not callable(noise.variance):
        # The published bound lets q vary freely, not only by whole bins.
        sizes = np.geomspace(max(1, size / 2), min(bins, size * 2), 281)
        laws = (GaussianNoise(noise.variance * s**noise.exponent).outcomes(1, 64) for s in sizes)
        nats = [
            mutual_information(law, np.array([s / bins]))[0]
            for law, s in zip(laws, sizes, strict=True)
        ]
    else:
        sizes = np.unique(np.linspace(size / 1.05, size * 1.05, 21).round().clip(1, bins - 1))
        nats = [blind_information(noise, bins, int(s)) for s in sizes]
    bits = float(max(nats)) / math.log(2)
    if bits < 1e-15:
        raise InputError("the answers carry too little information to bound; lower the noise")
    needed = max(0.0, (1 - error) * math.log2(bins) - binary_entropy(error))
    return Converse(needed / bits, float(sizes[np.argmax(nats)] / bins), bits)


def hard_capacity(noise: Noise, size: int) -> float:
    """C = 1 − h(p) in bits, with p the chance that an answer cut to yes or no is wrong."""
    flip = float(np.exp(noise.outcomes(size, _FINE_POINTS).min(axis=0)).sum() / 2)
    return max(1 - binary_entropy(min(flip, 0.5)), 1e-300)


@dataclass(frozen=True)
class SortPmBound:
    queries: float
    alpha: float
    capacity_bits: float
    """C(α)"""
    simulated_k: float
    """K(α): the simulated mean number of queries of over αM bins, plus two standard errors."""
    simulated_mean: float
    simulated_standard_error: float
    trials: int


def sortpm_bound(
    bins: int, noise: Noise, error: float, trials: int = 400, seed: int = 0
) -> SortPmBound:
    """E τ ≤ min over α of (log(M/ε) + max(log log M, log log 1/ε)) / C(α) + K(α).

    Where searches are long, fewer than `trials` are simulated.
    """
    bins, trials = whole_number("bins", bins, 2, MAX_BINS), whole_number("trials", trials, 2, 10**5)
    sizes = size_grid((bins + 1) // 2)
    rng = np.random.default_rng(seed)
    counts: list[np.ndarray] = []
    spent = 0.0
    while len(counts) < trials and (spent < trials * _QUERIES_A_TRIAL or len(counts) < 10):
        asked = _sizes_asked(Search(bins, noise, "sortpm", error), rng)
        counts.append(len(asked) - np.searchsorted(np.sort(asked), [0, *sizes], side="right"))
        spent += len(asked) * (1 + min(len(asked), bins) / _DOUBLING_QUERIES)
        if spent * trials > _WORTH_COMPILING * len(counts):
            steps.compile()
    means, errors = np.mean(counts, axis=0), np.std(counts, axis=0, ddof=1) / len(counts) ** 0.5
    larger = (means + 2 * errors)[1:]
    noise = noise.over(bins)
    capacities = np.minimum.accumulate([hard_capacity(noise, size) for size in sizes.tolist()])
    bits = math.log2(bins / error) + math.log2(math.log2(max(bins, 1 / error)))
    best = int(np.argmin(bits / capacities + larger))
    return SortPmBound(
        float(bits / capacities[best] + larger[best]),
        float(sizes[best] / bins),
        float(capacities[best]),
        float(larger[best]),
        float(means[0]),
        float(errors[0]),
        len(counts),
    )


def _sizes_asked(search: Search, rng: np.random.Generator) -> list[int]:
    sizes: list[int] = []

    def note(step: object) -> None:
        assert isinstance(step, Step)
        sizes.append(step.query.size)

    if not simulate_search(search, rng, 10 * MAX_SIMULATED_CONVERSE, note).done:
        raise InputError("sortpm does not finish under this noise; give --trials 0")
    return sizes


def ejs_bound(bins: int, error: float, least_ejs_bits: float) -> float:
    """E τ ≤ (log M + max(log log M, log 1/ε) + a constant) / C, with the constant left out."""
    length = math.log2(bins)
    return (length + max(math.log2(length), -math.log2(error))) / least_ejs_bits
