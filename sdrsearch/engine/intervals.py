"""The rules that query an interval. Each gives (first bin, one past the last)."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray


class Line:
    """A posterior along the bins, as the mass before each of some edges. It is even between."""

    def __init__(self, edges: NDArray[np.float64], mass_before: NDArray[np.float64]) -> None:
        self._edges, self._mass_before = edges, mass_before
        self.bins = int(self._edges[-1])

    def hiepm(self, largest: int | None = None) -> tuple[int, int]:
        """The deepest node that holds ½, or its heavier child, whichever is nearer ½."""
        nodes = self._descend(largest or self.bins)
        start, stop, _ = min(reversed(nodes), key=lambda node: abs(node[2] - 0.5))
        return start, stop

    def dyapm(self) -> tuple[int, int]:
        """From the left edge of that deepest node, the interval whose mass is nearest ½."""
        start, stop, _ = self._descend(self.bins)[0]
        return start, self._cut_nearest(self._below(start) + 0.5, start + 1, stop)

    def bisection(self) -> tuple[int, int]:
        """One side of the median: the shorter, since it is the quieter."""
        cut = self._cut_nearest(0.5, 1, self.bins - 1)
        return (0, cut) if 0 < cut <= self.bins / 2 else (cut, self.bins)

    def _below(self, edge: int) -> float:
        return float(np.interp(edge, self._edges, self._mass_before))

    def _cut_nearest(self, mass: float, least: int, most: int) -> int:
        """The edge from `least` to `most` with the mass below it nearest `mass`."""
        group = max(1, np.searchsorted(self._mass_before, min(mass, self._mass_before[-1])))
        around = slice(group - 1, group + 1)
        edge = np.interp(mass, self._mass_before[around], self._edges[around])
        return min(max(round(float(edge)), least), most)

    def _descend(self, largest: int) -> list[tuple[int, int, float]]:
        """The deepest node that holds ½, and its heavier child, as (start, stop, mass)."""
        low, high = 0, self.bins
        below_low, below_high = 0.0, float(self._mass_before[-1])
        while high - low > 1:
            node = (low, high, below_high - below_low)
            middle = (low + high) // 2
            below_middle = self._below(middle)
            if below_middle - below_low >= below_high - below_middle:
                high, below_high = middle, below_middle
            else:
                low, below_low = middle, below_middle
            child = (low, high, below_high - below_low)
            if child[2] < 0.5 - 1e-12 and high - low <= largest:
                return [node, child] if node[1] - node[0] <= largest else [child]
        return [(low, high, below_high - below_low)]


def interval_rule(name: str) -> Callable[[NDArray[np.floating], Generator], NDArray[np.intp]]:
    """The rule "hiepm", "dyapm" or "bisection", from a mass for each bin to a query's bins."""
    rule = getattr(Line, name)

    def choose(mass: NDArray[np.floating], rng: Generator) -> NDArray[np.intp]:
        before = np.append(0.0, np.cumsum(mass, dtype=np.float64))
        start, stop = rule(Line(np.arange(len(before), dtype=np.float64), before / before[-1]))
        return np.arange(start, stop, dtype=np.intp)

    return choose
