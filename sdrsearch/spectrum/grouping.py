"""Occupied bins to the list of emitters that a person would recognise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sdrsearch.spectrum.layout import Floats, Mask, runs_of

_VALLEY = 100.0
"""A dip this far below the peaks on both sides parts two emitters, unless it is a mere notch."""
_VALLEY_AT_THE_FLOOR = 6.0
_SIDE_LOBE = 30.0
"""What is this much weaker than a wide neighbour, and within half its width, belongs to it."""
_BINS_OF_A_TOP = 3
_LEAKAGE = 0.06
"""The most that the FFT's window spills into the next bin."""


@dataclass(frozen=True)
class Group:
    """Bins `first` to `stop − 1`."""

    first: int
    stop: int
    peak: int
    snr: float
    probability: float = 1.0
    ambiguous: bool = False

    @property
    def bins(self) -> int:
        return self.stop - self.first

    def shifted(self, bins: int) -> "Group":
        return replace(self, first=self.first + bins, stop=self.stop + bins, peak=self.peak + bins)


def group_emitters(snr: Floats, occupied: Mask, sure: Mask) -> list[Group]:
    """Emitters in order of frequency. Each holds a `sure` bin; `occupied` ones only widen it."""
    groups = [
        part
        for first, stop in runs_of(occupied).tolist()
        for part in _split_at_valleys(snr, first, stop)
        if sure[part.first : part.stop].any()
    ]
    # Short gaps first, so that a side lobe joins the nearer of two emitters.
    for most_gap in (1, 4, 16, len(snr)):
        parts, groups = groups, []
        for part in parts:
            while (
                groups
                and part.first - groups[-1].stop <= most_gap
                and _belong_together(groups[-1], part, snr)
            ):
                part = _joined(groups.pop(), part)
            groups.append(part)
    return [_without_leakage(group, snr) for group in groups]


def _height_over(valley: float) -> float:
    """How high the peaks beside a dip must be. One that comes near the floor needs less."""
    return float(min(_VALLEY * valley, _VALLEY_AT_THE_FLOOR * valley**1.3))


def _split_at_valleys(snr: Floats, first: int, stop: int) -> Iterator[Group]:
    levels = 1 + np.maximum(snr[first:stop], 0)
    cuts = [first]
    if levels.max() >= _height_over(levels.min()):
        peak, valley, valley_at = 0.0, np.inf, first
        for index, level in enumerate(levels.tolist(), first):
            if min(peak, level) >= _height_over(valley):
                cuts.append(valley_at)
                peak, valley = level, np.inf
            elif level > peak:
                peak, valley = level, np.inf
            elif level < valley:
                valley, valley_at = level, index
    for low, high in zip(cuts, [*cuts[1:], stop], strict=True):
        top = low + int(np.argmax(snr[low:high]))
        yield Group(low, high, top, float(snr[top]))


def _core(group: Group, snr: Floats) -> tuple[int, int]:
    """The stretch within 20 dB of the peak."""
    strong = np.flatnonzero(snr[group.first : group.stop] >= min(group.snr / 100, group.snr))
    return group.first + int(strong[0]), group.first + int(strong[-1]) + 1


def _belong_together(left: Group, right: Group, snr: Floats) -> bool:
    (left_first, left_stop), (right_first, right_stop) = _core(left, snr), _core(right, snr)
    cores = (left_stop - left_first, right_stop - right_first)
    if right_first - left_stop <= (min(cores) + 6) // 10:
        return True
    weak, strong = sorted((left, right), key=lambda group: group.snr)
    gap, strong_core = right.first - left.stop, cores[strong is right]
    if weak.bins > strong_core / 2:
        return False  # a neighbour, since a side lobe is narrower
    if gap <= strong.bins // 12 and strong.snr >= 10 * weak.snr:
        return gap > 0 or weak.snr < _VALLEY
    return gap < strong_core // 2 and strong.snr >= _SIDE_LOBE * weak.snr and weak.snr < _VALLEY


def _joined(left: Group, right: Group) -> Group:
    return replace(left if left.snr >= right.snr else right, first=left.first, stop=right.stop)


def _without_leakage(group: Group, snr: Floats) -> Group:
    first, stop = group.first, group.stop
    if first < group.peak and snr[first] < _LEAKAGE * snr[first + 1]:
        first += 1
    if stop - 1 > group.peak and snr[stop - 1] < _LEAKAGE * snr[stop - 2]:
        stop -= 1
    return replace(group, first=first, stop=stop)


def is_a_skirt(first: int, stop: int, snr: Callable[[slice], Floats], searched: Mask) -> bool:
    """Whether these bins only border a far stronger signal that is not searched for.

    `snr` and `searched` are by slot.
    """
    peak = snr(slice(2 * first, 2 * stop, 2)).max()
    for last, outward in ((2 * first, -1), (2 * stop - 2, 1)):
        if 0 <= last + 2 * outward < len(searched) and searched[last + 2 * outward]:
            continue
        low = min(last, last + 6 * outward)
        beyond = snr(slice(low, low + 7))[::outward]
        stronger = np.flatnonzero(beyond > 12 * peak)
        if len(stronger) and beyond[: stronger[0] + 1].min() > peak / 3:  # no gap between
            return True
    return False


def peak_level(snr: Floats, looks: Floats) -> float:
    """The mean of the bins that noise alone may set apart from the highest, which reads high."""
    looks = np.maximum(looks, 1e-3)
    level = float(snr[np.argmax(snr - (1 + np.abs(snr)) / np.sqrt(looks))])
    for _ in range(3):
        alike = snr + 2.5 * (1 + abs(level)) / np.sqrt(looks) >= level
        alike &= snr >= min(level / 3, level)
        if alike.sum() < _BINS_OF_A_TOP:  # a carrier across two bins has no noise to average out
            break
        level = float(np.average(snr[alike], weights=looks[alike]))
    return level


def strongest_first(groups: list[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: -group.snr)
