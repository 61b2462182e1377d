"""Query sets. Their size and their members are known without building the list of bins."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdrsearch.engine.groups import SIZE, START, Table, steps


class Query(ABC):
    """A set of bins. It stays valid after it has been told."""

    __slots__ = ("size",)
    size: int

    @property
    @abstractmethod
    def ranges(self) -> NDArray[np.int64]:
        """Ascending rows of (first bin, one past the last) that do not overlap."""

    @abstractmethod
    def __contains__(self, index: int) -> bool: ...

    @property
    def bins(self) -> NDArray[np.int64]:
        """The bins, ascending."""
        starts, stops = self.ranges.T
        lengths = stops - starts
        return np.asarray(np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(self.size))

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[int]:
        return map(int, self.bins)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.bins, dtype=dtype)

    def __repr__(self) -> str:
        return f"<Query of {self.size} bins from {self.ranges[0, 0]} to {self.ranges[-1, 1] - 1}>"


class Prefix(Query):
    """The first `size` bins of a table."""

    __slots__ = ("table",)

    def __init__(self, table: Table, size: int) -> None:
        self.table = table
        self.size = size

    def __contains__(self, index: int) -> bool:
        return steps.prefix_holds(self.table, self.size, float(index))

    @property
    def ranges(self) -> NDArray[np.int64]:
        ends = np.cumsum(self.table[SIZE])
        count = int(np.searchsorted(ends, self.size)) + 1
        ranges = np.empty((count, 2), dtype=np.int64)
        ranges[:, 0] = self.table[START, :count]
        ranges[:, 1] = ranges[:, 0] + self.table[SIZE, :count]
        ranges[-1, 1] -= int(ends[count - 1]) - self.size
        ranges.sort(axis=0)
        return ranges


class Interval(Query):
    __slots__ = ("start",)

    def __init__(self, start: int, stop: int) -> None:
        self.start = start
        self.size = stop - start

    def __contains__(self, index: int) -> bool:
        return bool(0 <= index - self.start < self.size)

    @property
    def ranges(self) -> NDArray[np.int64]:
        return np.array([[self.start, self.start + self.size]])

    @property
    def bins(self) -> NDArray[np.int64]:
        return np.arange(self.start, self.start + self.size)


class BinSet(Query):
    """Any set, from ascending distinct indices."""

    __slots__ = ("_bins",)

    def __init__(self, bins: NDArray[np.integer]) -> None:
        self._bins = bins.astype(np.int64)
        self._bins.flags.writeable = False
        self.size = len(bins)

    def __contains__(self, index: int) -> bool:
        place = self._bins.searchsorted(index)
        return bool(place < self.size and self._bins[place] == index)

    @property
    def ranges(self) -> NDArray[np.int64]:
        return np.column_stack([self._bins, self._bins + 1])

    @property
    def bins(self) -> NDArray[np.int64]:
        return self._bins
