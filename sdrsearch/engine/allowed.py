"""Which sets a search may query, and the candidates among them at a given posterior."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdrsearch.engine import groups
from sdrsearch.engine.beliefs import Belief, require_listable
from sdrsearch.engine.checks import whole_number
from sdrsearch.engine.groups import EACH, SIZE, START, Table
from sdrsearch.engine.information import size_grid
from sdrsearch.engine.query import BinSet, Interval, Prefix, Query
from sdrsearch.engine.user_policy import checked_indices
from sdrsearch.errors import InputError

FAMILIES = ("any", "single", "intervals", "hierarchy")
_EXHAUSTIVE_BINS = 64
_ANCHOR_GROUPS = 24

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Candidates:
    table: Table
    sizes: Integers
    masses: NDArray[np.float64]
    overlap: Callable[[NDArray[np.intp]], NDArray[np.float64]]
    """For some of the candidates: how many bins of each of the table's groups they hold."""
    query: Callable[[int], Query]


@dataclass(frozen=True)
class Allowed:
    bins: int
    family: str
    """One of any, intervals, hierarchy and listed. Single bins are any set of size 1."""
    largest: int
    listed: tuple[tuple[int, ...], ...] = ()

    def holds(self, query: Query) -> bool:
        if query.size > self.largest:
            return False
        if self.family == "any":
            return True
        if self.family == "listed":
            return tuple(query) in self.listed
        start, stop = int(query.ranges[0, 0]), int(query.ranges[-1, 1])
        if stop - start != query.size or self.family == "intervals":
            return stop - start == query.size
        starts, stops = _ancestors(np.array([start]), self.bins)
        return bool(((starts == start) & (stops == stop)).any()) or query.size == self.bins

    def candidates(self, belief: Belief) -> Candidates:
        """Sorted prefixes where any set is allowed; else the allowed sets.

        Beyond 64 bins, intervals and nodes are those at the edges of the 24 heaviest groups.
        """
        if self.family == "listed":
            return self._listed_candidates(belief)
        if self.family == "any":
            table, sizes = belief.by_weight(), size_grid(self.largest)
            return _spans(table, 0 * sizes, sizes, lambda i: Prefix(table, int(sizes[i])))
        table = belief.by_position()
        starts, stops = self._intervals(table) if self.family == "intervals" else self._nodes(table)
        lengths = stops - starts
        keep = (starts >= 0) & (stops <= self.bins) & (lengths > 0) & (lengths <= self.largest)
        starts, stops = starts[keep], stops[keep]
        return _spans(table, starts, stops, lambda i: Interval(int(starts[i]), int(stops[i])))

    def _anchors(self, table: Table) -> Integers:
        if self.bins <= _EXHAUSTIVE_BINS:
            return np.arange(self.bins + 1)
        heaviest = np.argsort(-table[SIZE] * table[EACH], kind="stable")[:_ANCHOR_GROUPS]
        chosen = table[:, np.append(heaviest, table[EACH].argmax())]
        return np.union1d(chosen[START], chosen[START] + chosen[SIZE]).astype(np.int64)

    def _intervals(self, table: Table) -> tuple[Integers, Integers]:
        anchors = self._anchors(table)[:, None]
        ends = np.broadcast_to(anchors.T, (len(anchors), len(anchors)))
        if self.bins > _EXHAUSTIVE_BINS:
            sizes = size_grid(self.largest)
            ends = np.hstack([ends, anchors + sizes, anchors - sizes])
        return np.minimum(anchors, ends).ravel(), np.maximum(anchors, ends).ravel()

    def _nodes(self, table: Table) -> tuple[Integers, Integers]:
        anchors = self._anchors(table)
        return _ancestors(np.union1d(anchors[1:] - 1, anchors[:-1]), self.bins)

    def _listed_candidates(self, belief: Belief) -> Candidates:
        mass, members = belief.steering(), self.members(self.listed)
        return Candidates(
            groups.table_of(mass),
            members.sum(axis=1),
            members @ mass,
            lambda rows: members[rows].astype(np.float64),
            lambda i: BinSet(np.array(self.listed[i])),
        )

    def members(self, sets: tuple[tuple[int, ...], ...]) -> NDArray[np.bool_]:
        members = np.zeros((len(sets), self.bins), dtype=bool)
        for row, bins in zip(members, sets, strict=True):
            row[list(bins)] = True
        return members


def _ancestors(leaves: Integers, bins: int) -> tuple[Integers, Integers]:
    """Both children of every node above these bins, in the tree that halves each interval."""
    low, high = np.zeros_like(leaves), np.full_like(leaves, bins)
    starts, stops = [], []
    for _ in range(max(1, (bins - 1).bit_length())):
        middle = (low + high) // 2
        starts += [low, middle]
        stops += [middle, high]
        low, high = np.where(leaves < middle, low, middle), np.where(leaves < middle, middle, high)
    return np.concatenate(starts), np.concatenate(stops)


def _spans(
    table: Table, starts: Integers, stops: Integers, query: Callable[[int], Query]
) -> Candidates:
    """Candidates that are stretches along a table's order."""
    edges, mass_before = groups.cumulative(table)

    def overlap(rows: NDArray[np.intp]) -> NDArray[np.float64]:
        return np.diff(np.clip(edges, starts[rows, None], stops[rows, None]), axis=1)

    masses = np.interp(stops, edges, mass_before) - np.interp(starts, edges, mass_before)
    return Candidates(table, stops - starts, masses, overlap, query)


def allowed_sets(bins: int, queries: str | Iterable[ArrayLike], max_size: int | None) -> Allowed:
    largest = bins if max_size is None else min(bins, whole_number("max_size", max_size, 1, 2**53))
    if isinstance(queries, str) or not isinstance(queries, Iterable):
        if queries not in FAMILIES:
            raise InputError(
                f"queries is {queries!r}; use one of {', '.join(FAMILIES)}, or a list of sets"
            )
        if queries == "single" or largest == 1:
            return Allowed(bins, "any", 1)
        return Allowed(bins, str(queries), largest)
    sets = [checked_indices(one, bins, "a set in queries") for one in queries]
    require_listable(bins * len(sets), "this list of sets", "use fewer sets or bins")
    listed = tuple(tuple(one.tolist()) for one in sets if len(one) <= largest)
    allowed = Allowed(bins, "listed", largest, listed)
    if not listed or len(np.unique(allowed.members(listed).T, axis=0)) < bins:
        raise InputError("the sets in queries cannot tell all bins apart; add sets that do")
    return allowed
