"""Likelihood ratios, occupied against empty, for Gamma-distributed energies.

All take two sums over a slot's captures: `looks` V, and
`excess` S = Σ looks · (energy ÷ floor − 1).
At a known SNR s, log Λ = (V + S) · s / (1 + s) − V · ln(1 + s).
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from sdrsearch.spectrum.layout import Floats

# The unknown level, in dB above the least SNR of interest, and its prior.
# The one below it ends the search for an emitter that is too weak to find or to rule out.
_LEVELS = 10 ** (np.array([-3, 0, 2, 4, 6.5, 9.5, 14, 22]) / 10)
_LEVEL_PRIOR = np.array([0.01, 0.17, 0.1, 0.11, 0.13, 0.17, 0.21, 0.1])
LOG_PRIOR_OF_LEAST = math.log(_LEVEL_PRIOR[1])


def log_ratio(excess: Floats, looks: Floats, snr: float | Floats) -> Floats:
    level = 1 + snr  # log1p is five times slower, and both terms round alike this way
    return np.asarray((looks + excess) * ((level - 1) / level) - looks * np.log(level))


def log_mixture_ratio(excess: Floats, looks: Floats, least_snr: float) -> Floats:
    """log Λ averaged over the levels from `least_snr` up."""
    sums = np.ones((3, len(excess)), np.float32)
    sums[0], sums[1] = excess, looks
    terms = _level_weights(least_snr) @ sums
    top = terms.max(axis=0)
    terms -= top
    np.exp(terms.clip(-40, 0, out=terms), out=terms)
    return np.asarray(top + np.log(terms.sum(axis=0)))


@lru_cache
def _level_weights(least_snr: float) -> Floats:
    """Each level's log Λ and log prior, as weights on S, V and 1."""
    snr = least_snr * _LEVELS
    share = snr / (1 + snr)
    return np.column_stack((share, share - np.log1p(snr), np.log(_LEVEL_PRIOR))).astype(np.float32)


def nats_per_look(snr: float) -> float:
    """How fast an empty slot rules out an emitter of this SNR."""
    return math.log1p(snr) - snr / (1 + snr)


def energy_quantile(looks: Floats, sigmas: float) -> Floats:
    """Noise energy over its mean, `sigmas` normal deviations up (Wilson and Hilferty)."""
    ninth = 1 / (9 * looks)
    return np.asarray(np.maximum(1 - ninth + sigmas * np.sqrt(ninth), 0.1) ** 3)


def sweep_looks(bins: int, snr: float, error: float) -> float:
    """Looks a bin for an ideal sweep with a known floor: false alarms and misses both `error`."""
    alarm, miss = (NormalDist().inv_cdf(p) for p in (error / bins, error))
    # In cube roots the two thresholds meet where gap·(1 − u²) = (root·|miss| + |alarm|)·u.
    root = (1 + snr) ** (1 / 3)
    gap, spread = root - 1, -(root * miss + alarm)
    deviation = (math.sqrt(spread**2 + 4 * gap**2) - spread) / (2 * gap)
    return float(1 / (9 * deviation**2))
