"""How long a search must be that fixes its queries beforehand and errs at most ε."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from sdrsearch.engine.information import Array, remembered
from sdrsearch.engine.noise import Noise
from sdrsearch.errors import InputError

_POINTS = 2048
_LATTICE = 2**15
_FINEST_TAIL = 1e-11
"""Below this, rounding in the transforms hides the tails, and the Bhattacharyya bound is used."""


@remembered
def sweep_rounds(noise: Noise, bins: int, targets: int, error: float) -> int:
    """The fewest visits to each bin after which the K highest scores are the targets."""
    laws = noise.outcomes(1, _POINTS)
    scores = np.clip(laws[1] - laws[0], -60, 60)

    def error_after(rounds: int) -> float:
        _, (empty, held) = _sums(scores, np.exp(laws), rounds)
        empty_above = np.minimum(np.cumsum(empty[::-1])[::-1], 1 - 1e-16)
        beaten = -np.expm1((bins - targets) * np.log1p(-empty_above))
        none_below = np.maximum(1 - np.append(0, np.cumsum(held)), 0) ** targets
        return float(-np.diff(none_below) @ beaten)

    return _least(error_after, error, targets * (bins - targets), _overlap(laws) ** 2)


@remembered
def random_length(noise: Noise, bins: int, size: int, error: float) -> int:
    """Enough random sets of `size` bins, by the random-coding union bound.

    The error is at most E min(1, (bins − 1)·exp(−i)), with i the summed information density.
    """
    if bins == 1:
        return 0
    laws = noise.outcomes(size, _POINTS)
    share = size / bins
    # The chance that a rival bin is on the other side: of a target outside, and of one inside.
    differs = np.array([[size], [bins - size]]) / (bins - 1)
    rival = 1 - differs + differs * np.exp(np.clip(laws[::-1] - laws, -60, 60))
    densities = -np.log(rival).ravel()
    chances = (np.exp(laws) * [[1 - share], [share]]).reshape(1, -1)

    def error_after(length: int) -> float:
        totals, (chance,) = _sums(densities, chances, length)
        return float(chance @ np.exp(np.minimum(0, math.log(bins - 1) - totals)))

    apart = 2 * share * (bins - size) / (bins - 1)
    return _least(error_after, error, bins - 1, 1 - apart * (1 - _overlap(laws)))


def _overlap(laws: Array) -> float:
    """The Bhattacharyya coefficient."""
    return float(np.exp(laws.mean(axis=0)).sum())


def _least(error_after: Callable[[int], float], error: float, rivals: int, decay: float) -> int:
    """The least n with error_after(n) ≤ error, given that rivals · decay^n bounds the error too."""
    if decay > 1 - 1e-13:
        raise InputError("the answers carry too little information to plan for; lower the noise")
    enough = max(1, math.ceil(math.log(error / max(rivals, 1)) / math.log(max(decay, 1e-300))))
    if error / max(rivals, 1) < _FINEST_TAIL:
        return enough
    return 1 + bisect_left(range(1, enough), True, key=lambda n: error_after(n) <= error)


def _sums(values: Array, chances: Array, count: int) -> tuple[Array, Array]:
    """The law of a sum of `count` draws, on a lattice, for each row of `chances`."""
    likely = chances.max(axis=0) > 1e-20
    values, chances = values[likely], chances[:, likely]
    means = chances @ values
    spread = math.sqrt(count * (chances * (values - means[:, None]) ** 2).sum(axis=1).max())
    margin = 10 * spread + 2 * np.ptp(values) + 1e-9
    step = (count * np.ptp(means) + 2 * margin) / _LATTICE
    below, share = np.divmod(values / step, 1)
    cells = below.astype(np.int64)
    lattice = [
        np.bincount(cells % _LATTICE, row * (1 - share), _LATTICE)
        + np.bincount((cells + 1) % _LATTICE, row * share, _LATTICE)
        for row in chances
    ]
    # The convolution wraps around, and the window is placed where the sum lies.
    wrapped = np.fft.irfft(np.fft.rfft(lattice) ** count)
    first = math.floor((count * means.min() - margin) / step)
    return (first + np.arange(_LATTICE)) * step, np.maximum(np.roll(wrapped, -first, axis=1), 0)
