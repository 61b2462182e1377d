"""A query set to the fewest tunings that cover it, in a cheap order."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from sdrsearch.spectrum.layout import Floats, Layout, Query

_CANDIDATES = 12


class MoveCosts:
    """What a retune costs on this radio, measured by how far it goes."""

    def __init__(self, guess_s: float) -> None:
        self._total_s, self._count = np.zeros(64), np.zeros(64)
        self._cost_s = np.full(64, guess_s)

    def record(self, tiles_apart: int, seconds: float) -> None:
        octave = tiles_apart.bit_length()
        self._total_s[octave] += seconds
        self._count[octave] += 1
        # An untried distance costs what a shorter one did, and no longer one costs less.
        tried = self._count > 0
        means_s = self._total_s / np.maximum(self._count, 1)
        nearest_s = (
            self._total_s[: max(np.argmax(tried) + 1, 3)].sum()
            / self._count[: max(np.argmax(tried) + 1, 3)].sum()
        )
        means_s[:3] = nearest_s
        self._cost_s = np.maximum.accumulate(means_s)

    def of(self, tiles_apart: np.ndarray) -> Floats:
        return np.asarray(self._cost_s[np.frexp(tiles_apart)[1]])


class Planner:
    """Chooses centres. They vary from visit to visit, so DC and spurs hide no slot for long."""

    def __init__(
        self,
        layout: Layout,
        center_range: tuple[int, int],
        retune_s: float,
        rng: np.random.Generator,
    ) -> None:
        self._layout, self._center_range, self._rng = layout, center_range, rng
        self._costs = MoveCosts(retune_s)
        self._visits: Counter[int] = Counter()
        self._tile: int | None = None

    def move_costs_s(self) -> Floats:
        """The radio time lost in moving to each tile."""
        return self._costs.of(np.abs(np.arange(self._layout.tiles) - (self._tile or 0)))

    def move_cost_s(self, center: int) -> float:
        return float(self._costs.of(np.array(abs(self._tile_at(center) - (self._tile or 0)))))

    def moved(self, center: int, lost_s: float | None) -> None:
        """Note a visit. `lost_s` is None where the time says nothing about retuning."""
        tile = self._tile_at(center)
        if self._tile is not None and lost_s is not None:
            self._costs.record(abs(tile - self._tile), lost_s)
        self._tile = tile
        self._visits[center] += 1

    def _tile_at(self, center: int) -> int:
        return min(max(center // self._layout.tile_slots, 0), self._layout.tiles - 1)

    def centers(self, query: Query, sensitivity: Callable[[int], Floats]) -> Iterator[int]:
        """`sensitivity(slot)` is the worth of each offset of a tuning near that slot."""
        if query.center is not None:
            yield int(np.clip(query.center, *self._center_range))
            return
        tiles, here = self._layout.tiles_of(query.spans), self._tile or 0
        if abs(tiles[-1] - here) < abs(tiles[0] - here):
            tiles.reverse()
        for tile in tiles:
            slots = self._layout.tile(tile)
            need = query.members(slots) * (1.0 if query.doubt is None else query.doubt[slots])
            if need.any():
                worth = sensitivity((slots.start + slots.stop) // 2)
                yield self._best_center(slots.start, need, worth, query.away_from)

    def _best_center(self, first: int, need: Floats, worth: Floats, away_from: int | None) -> int:
        layout, reach = self._layout, self._layout.reach
        needed = first + np.flatnonzero(need)
        neediest = first + int(np.argmax(need))
        # Half the candidates hear all that is needed; half only the neediest slot, from afar.
        low = np.repeat([needed[-1] - reach + 1, neediest - 0.8 * reach], _CANDIDATES)
        high = np.repeat([needed[0] + reach + 1, neediest + 0.8 * reach], _CANDIDATES)
        chance = self._rng.random((2, 2 * _CANDIDATES))
        centers = ((low + (high - low) * chance[0]) // 2 * 2).astype(int).clip(*self._center_range)
        offsets = (needed - centers[:, None] + reach + 1).clip(0, layout.width + 1)
        score = np.concatenate(([0], worth, [0]))[offsets] @ need[needed - first]
        # A centre used before shares its reference with that visit.
        repeats = np.array([self._visits[center] for center in centers.tolist()])
        score = (score + 1e-9) * (1 + 0.002 * chance[1]) / (1 + repeats / layout.tiles)
        if away_from is not None:
            score *= np.minimum(np.abs(centers - away_from) // layout.apart, 1) + 1e-6
        return int(centers[np.argmax(score)])
