"""A query set to the fewest tunings that cover it, in a cheap order."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sdrsearch.spectrum.layout import Floats, Indices, Layout, Query

_COVERING_CENTERS, _OTHER_CENTERS = 8, 20
_MOST_OF_IT = 0.85
_NEIGHBOURS = 0.7
"""What doubt beside the query set counts for. Below 1, so that a first pass leaves no gaps."""


class MoveCosts:
    """What a retune costs on this radio, measured by how far it goes."""

    def __init__(self, guess_s: float) -> None:
        self._total_s, self._count = np.zeros(64), np.zeros(64)
        self._guess_s, self._cost_s = guess_s, np.full(64, guess_s)

    def record(self, tiles_apart: int, seconds: float) -> None:
        octave = tiles_apart.bit_length()
        self._total_s[octave] += seconds
        self._count[octave] += 1
        # An untried distance costs what a shorter one did, and no longer one costs less.
        means_s = self._total_s / np.maximum(self._count, 1)
        shortest = int(np.argmax(self._count > 0))
        means_s[:shortest] = min(self._guess_s, means_s[shortest])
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
        flat = self._layout.flat_reach - 2
        if abs(tiles[-1] - here) < abs(tiles[0] - here):
            tiles.reverse()
        for tile in tiles:
            own = self._layout.tile(tile)
            middle = (own.start + own.stop) // 2
            near = self._layout.around(middle, self._layout.width)
            inside = slice(own.start - near.start, own.stop - near.start)
            need = np.zeros(near.stop - near.start, np.float32)
            need[inside] = query.members(own)
            needed = near.start + np.flatnonzero(need)
            if query.doubt:
                need = np.maximum(need, _NEIGHBOURS * (len(tiles) == 1)) * query.doubt(near)
            worth, first, last = sensitivity(middle), int(needed[0]), int(needed[-1])
            slack = self._layout.reach if last - first > flat else flat
            centers = self._drawn(last - slack + 1, first + slack + 1, _COVERING_CENTERS)
            score = _heard(need, centers - near.start, worth)
            if len(tiles) == 1 or score.max() < _MOST_OF_IT * need.sum():
                neediest = own.start + int(np.argmax(need[inside]))
                others = self._drawn(neediest - flat + 2, neediest + flat, _OTHER_CENTERS)
                centers = np.concatenate((centers, others))
                score = np.concatenate((score, _heard(need, others - near.start, worth)))
            yield self._best(centers, score, query.away_from)

    def _drawn(self, low: int, high: int, count: int) -> Indices:
        """Centres at random in this range, as far as the radio can tune there."""
        centers = ((low + (high - low) * self._rng.random(count)) // 2 * 2).astype(int)
        lowest, highest = self._center_range
        return np.asarray(np.minimum(np.maximum(centers, lowest), highest))

    def _best(self, centers: Indices, score: Floats, away_from: int | None) -> int:
        # A centre used before shares its reference with that visit.
        repeats = np.array([self._visits[center] for center in centers.tolist()])
        score = (score / max(score.max(), 1e-300) + 1e-6) / (1 + repeats / self._layout.tiles)
        score *= 1 + 0.002 * self._rng.random(len(centers))
        if away_from is not None:
            score *= (np.abs(centers - away_from) >= self._layout.apart) + 1e-9
        return int(centers[np.argmax(score)])


def _heard(need: Floats, centers: Indices, worth: Floats) -> Floats:
    """How much of the need a tuning at each centre meets."""
    width = len(worth)
    padded = np.zeros(len(need) + 2 * width, np.float32)
    padded[width:-width] = need
    firsts = np.minimum(np.maximum(centers + width - width // 2, 0), len(padded) - width)
    windows = as_strided(padded, (len(padded) - width + 1, width), padded.strides * 2)
    return np.asarray(windows[firsts] @ worth.astype(np.float32), float)
