"""What the searches for emitters and for free channels have in common."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sdrsearch.spectrum.contrast import Term
from sdrsearch.spectrum.filled import open_seam
from sdrsearch.spectrum.grouping import Group
from sdrsearch.spectrum.layout import Floats, Heard, Mask, Query
from sdrsearch.spectrum.policies import Doubt, Policy, halve_full_tiles
from sdrsearch.spectrum.survey import Survey

_CHUNK_SLOTS = 2**14
_MOST_SCATTERED = 36


@dataclass(frozen=True)
class Goal:
    error: float
    count: int | None
    """How many to find. None is all of them."""
    searched: Mask
    """By slot: false where the user wants nothing reported."""
    listen_s: float = 0.0
    log_prior: Floats | None = None
    """By slot. It steers the queries and has no say in the answer."""
    listen_parts: int = 4

    @property
    def listen_part_s(self) -> float:
        """Listening comes in parts, so that what DC hides from a tuning needs only a part again."""
        return min(self.listen_s / self.listen_parts, 0.05)


@dataclass(frozen=True)
class Answer:
    status: str
    groups: list[Group]
    watched_s: float
    """The least time that any searched bin was heard for."""
    notes: tuple[str, ...] = ()


def merged(spans: list[slice], most: int = _CHUNK_SLOTS) -> Iterator[slice]:
    """What the spans cover, once, in pieces no longer than `most`."""
    ordered = sorted((span.start, span.stop) for span in spans)
    start = stop = 0
    for first, last in [*ordered, (sys.maxsize, 0)]:
        if first > stop:
            yield from (slice(at, min(at + most, stop)) for at in range(start, stop, most))
            start = first
        stop = max(stop, last)


class BandSearch(ABC):
    """Ask and tell over a band. With no policy it can only be told, as in a replay."""

    def __init__(
        self,
        survey: Survey,
        goal: Goal,
        policy: Policy | None = None,
        rng: np.random.Generator | None = None,
    ) -> None:
        self.survey, self.goal, self.layout = survey, goal, survey.layout
        self.doubt = Doubt(self.layout)
        self.status = "undecided"
        self._policy, self._rng = policy, rng or np.random.default_rng(0)
        self._focus: Query | None = None
        """A query that the evidence itself calls for, whatever the policy."""
        self._out_of_time = False
        self._scattered = self._seams = 0
        self._refit_due = False
        padding = (0, self.layout.tiles * self.layout.tile_slots - self.layout.slots)
        self._searched = np.pad(goal.searched, padding)
        self._log_prior = None if goal.log_prior is None else np.pad(goal.log_prior, padding)

    @property
    def done(self) -> bool:
        return self.status != "undecided" or self._out_of_time

    def ask(self) -> Query:
        if self._focus:
            return self._focus
        assert self._policy
        query = self._policy.choose(self.doubt)
        return halve_full_tiles(query, self.doubt, self._rng) if self.survey.pooled else query

    def tell(self, query: Query, heard: Heard) -> None:
        self._out_of_time = not heard.captures
        self.survey.add(heard.captures, query)
        if self._refit_due:
            self._refit_due = False
            self.survey.refit()
        self._focus = self._conclude()

    @abstractmethod
    def _conclude(self) -> Query | None:
        """Set `status` if the search is over. Otherwise, say if something must be heard next."""

    @abstractmethod
    def answer(self) -> Answer: ...

    def _tile_runs(self, changes: list[slice]) -> Iterator[tuple[slice, slice]]:
        """The changed tiles in runs of bounded size, as (tiles, their slots)."""
        size = self.layout.tile_slots
        touched = [slice(slots.start // size, -(-slots.stop // size)) for slots in changes]
        for tiles in merged(touched, max(1, _CHUNK_SLOTS // size)):
            yield tiles, slice(tiles.start * size, tiles.stop * size)

    def _set_doubt(self, tiles: slice, slots: slice, log_weight: Floats) -> None:
        if self._log_prior is not None:
            log_weight = log_weight + self._log_prior[slots]
        shape = (-1, self.layout.tile_slots)
        looks = self.survey.sums[Term.LOOKS, slots]
        self.doubt.update(tiles, log_weight.reshape(shape), looks.reshape(shape))

    def _learn_passband(self, least_tunings: int = 0) -> Query | None:
        """In a crowded band, only many scattered tunings find every offset empty at some time."""
        survey = self.survey
        is_clean = all(passband.clean.mean() > 0.9 for passband in survey.passbands.values())
        enough = self._scattered >= least_tunings or len(survey.rows) > 3 * least_tunings
        if self._scattered >= _MOST_SCATTERED or (is_clean and enough):
            return None
        self._scattered += 1
        self._refit_due = self._scattered % 6 == 0
        reach = self.layout.reach
        return Query.glance(
            self.layout, int(self._rng.integers(-reach, self.layout.slots + reach)), looks=48
        )

    def _close_seam(self) -> Query | None:
        center = open_seam(self.survey)
        if center is None:
            return None
        self._seams += 1
        # Each new edge may correct a whole chain of floors. On a long band, refit ever more rarely.
        self._refit_due = self._seams % (1 + len(self.survey.rows) // 100) == 0
        return Query.glance(self.layout, center, looks=48)

    def _watched_s(self, slots: Mask) -> float:
        listened_s = self.survey.sums[Term.LISTENED_S][slots]
        return max(float(listened_s.min()), 0.0) if len(listened_s) else 0.0
