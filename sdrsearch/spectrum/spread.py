"""How much more real energies scatter than white noise would. Arrays are captures × offsets."""

import math

import numpy as np

from sdrsearch.spectrum.layout import Floats, Indices, Mask

_LAG = 4  # slots this far apart share no noise
_MEDIAN_OF_CHI2 = 0.4549


def low_quantile(values: Floats, share: float, axis: int) -> Floats:
    rank = int(share * (values.shape[axis] - 1))
    short = values.shape[axis] < 128  # where sorting is the quicker
    ordered = np.sort(values, axis) if short else np.partition(values, rank, axis)
    return np.maximum(ordered.take([rank], axis=axis), 1e-30)


def roughness(log_ratio: Floats, variance: Floats, valid: Mask) -> tuple[Floats, Floats]:
    """Per row: the variance between nearby slots over the expected, and its relative error.

    Differences ignore smooth shapes and wide signals; the median ignores narrow ones.
    """
    steps = (log_ratio[:, _LAG:] - log_ratio[:, :-_LAG]) ** 2 / (2 * variance)
    valid = valid[:, _LAG:] & valid[:, :-_LAG]
    counts = valid.sum(axis=1)
    ordered = np.sort(np.where(valid, steps, np.inf), axis=1)
    medians = ordered[np.arange(len(ordered)), counts // 2] / _MEDIAN_OF_CHI2
    return np.where(counts >= 12, medians, 1), 2.6 / np.sqrt(np.maximum(counts, 12), dtype="f4")


def dispersion(energies: Floats, looks: Floats, centers: Indices) -> float:
    """From the ratios of pairs of captures.

    Lined up by offset, a pair shares the passband; lined up by frequency, it shares the signals.
    The second serves where a crowded band spoils the first.
    """
    if len(energies) < 2:
        return 1.0
    energies, looks, centers = energies[-64:], looks[-64:, None], centers[-64:]
    quiet = energies < low_quantile(energies, 0.2, axis=1) * (2.5 + 25 / np.sqrt(looks))
    logs, variance = np.log(energies), 1 / (looks - 0.5)
    by_offset = _typical_roughness(
        logs[1:] - logs[:-1], variance[1:] + variance[:-1], quiet[1:] & quiet[:-1]
    )
    if by_offset < 1.3:
        return by_offset
    order, width = np.argsort(centers), energies.shape[1]
    near = np.diff(centers[order]) < 0.7 * width
    low, high = order[:-1][near], order[1:][near]
    if not len(low):
        return by_offset
    shifted = np.arange(width) + (centers[high] - centers[low])[:, None]
    in_low = low[:, None], np.minimum(shifted, width - 1)
    shared = (shifted < width) & quiet[in_low] & quiet[high]
    by_frequency = _typical_roughness(
        logs[in_low] - logs[high], variance[low] + variance[high], shared
    )
    return min(by_offset, 1.2 * by_frequency)


def _typical_roughness(log_ratio: Floats, variance: Floats, valid: Mask) -> float:
    ratios, errors = roughness(log_ratio, variance, valid)
    doubt = 2 * float(errors.mean()) ** 2 / len(ratios)
    # Too low a figure adds more false alarms than too high a one removes; this evens that out.
    return max(1.0, float(np.median(ratios)) * (1 + min(math.sqrt(doubt), 10 * doubt)))
