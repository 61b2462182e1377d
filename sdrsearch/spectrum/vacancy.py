"""The search for free channels: the same evidence, with the two hypotheses exchanged."""

from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from sdrsearch.spectrum import channels
from sdrsearch.spectrum.contrast import Term
from sdrsearch.spectrum.crosscheck import Verdict, cross_check
from sdrsearch.spectrum.grouping import Group
from sdrsearch.spectrum.layout import Query, runs_of
from sdrsearch.spectrum.search import Answer, BandSearch

_NOT_SEARCHED = np.float32(1e30)
_TUNINGS_BEFORE_NONE = 18
_NEAR_TILES, _FARTHEST_TILES = 12, 64
"""How far to look for a lower floor, in case a signal fills every tuning near the channel."""


class VacancySearch(BandSearch):
    def __init__(self, *arguments: Any, channel_bins: int) -> None:
        super().__init__(*arguments)
        self._bins = channel_bins
        count = self.layout.bins - channel_bins + 1
        self._free_nats = channels.free_nats(count, self.goal.error)
        self._taken_nats = channels.taken_nats(channel_bins, self.goal.error)
        self._worst = np.zeros(count, np.float32)
        self._free = np.zeros(count, bool)
        self._free_count = 0
        self._tried: set[int] = set()
        self._on_air: set[int] = set()
        self._open_tiles = np.ones(self.layout.tiles, bool)
        self._update([slice(0, self.layout.slots)])

    def _update(self, changes: list[slice]) -> None:
        size, layout = 2 * self._bins - 1, self.layout
        affected = [
            layout.around((c.start + c.stop) // 2, c.stop - c.start + size) for c in changes
        ]
        for tiles, slots in self._tile_runs(affected):
            # Every channel that holds one of these slots lies within `near`.
            near = slice(max(slots.start - size, 0) // 2 * 2, min(slots.stop + size, layout.slots))
            sums = self.survey.sums[:, near]
            log_miss = np.where(self._searched[near], sums[Term.LOG_MISS], _NOT_SEARCHED)
            pending = (log_miss > -self._free_nats) | (sums[Term.LISTENED_S] < self.goal.listen_s)
            worst = channels.worst_in_channels(log_miss, self._bins)
            free = channels.worst_in_channels(pending.astype(np.float32), self._bins) == 0
            starts = slice(near.start // 2, near.start // 2 + len(worst))
            self._free_count += int(free.sum()) - int(self._free[starts].sum())
            self._worst[starts], self._free[starts] = worst, free

            # Stay with the channel that is furthest along, unless one of its slots looks taken.
            progress = uniform_filter1d(-log_miss.clip(-self._free_nats, 0), size)
            middles = slice(size // 2, size // 2 + 2 * len(worst), 2)
            by_middle = np.full(len(log_miss), -np.inf, np.float32)
            undecided = ~free & (worst < self._taken_nats)
            by_middle[middles] = np.where(undecided, 3 * progress[middles] - worst.clip(0), -np.inf)
            weight = np.where(pending, maximum_filter1d(by_middle, size), -np.inf)
            padded = np.full(slots.stop - slots.start, -np.inf, np.float32)
            inside = weight[slots.start - near.start : slots.stop - near.start]
            padded[: len(inside)] = inside
            self._open_tiles[tiles] = np.isfinite(padded).reshape(-1, layout.tile_slots).any(axis=1)
            self._set_doubt(tiles, slots, padded)

    def _chosen(self) -> list[Group]:
        if not self._free_count:
            return []
        return channels.pick_channels(self._worst, self._free, self._bins, self.goal.count)

    def _conclude(self) -> Query | None:
        self._update(self.survey.take_changes())
        exhausted = not self._open_tiles.any()
        chosen = self._chosen() if exhausted or self.goal.count else []
        if not exhausted and len(chosen) != self.goal.count:
            return None
        # Channels that have passed for the passband can make every gap look taken.
        if query := self._learn_passband(least_tunings=0 if chosen else _TUNINGS_BEFORE_NONE):
            return query
        if exhausted and (check := self._check_what_blocks()):
            return check if isinstance(check, Query) else self._conclude()
        if chosen and (query := self._look_further_afield(chosen) or self._close_seam()):
            return query
        self.status = "found" if chosen else "none"
        return None

    def _check_what_blocks(self) -> Query | Verdict | None:
        """A spur must not cost a channel, so each taken one needs a slot that is on the air."""
        log_miss, start = self.survey.sums[Term.LOG_MISS], 0
        taken = np.flatnonzero((self._worst >= self._taken_nats) & (self._worst < _NOT_SEARCHED))
        while (index := np.searchsorted(taken, start)) < len(taken):
            first = 2 * int(taken[index])
            channel = log_miss[first : first + 2 * self._bins - 1]
            slot = first + int(np.flatnonzero(channel >= self._taken_nats)[-1])
            if slot not in self._on_air:
                verdict = cross_check(self.survey, slot)
                if isinstance(verdict, Query) or verdict is Verdict.RECEIVER:
                    return verdict
                self._on_air.add(slot)
            start = slot // 2 + 1
        return None

    def _look_further_afield(self, chosen: list[Group]) -> Query | None:
        """Hear all of the band near each channel, and ever more thinly beyond."""
        layout, size = self.layout, self.layout.tile_slots
        steps = size * 2 ** np.arange(_NEAR_TILES.bit_length(), _FARTHEST_TILES.bit_length())
        for channel in chosen if self.goal.count else ():
            near = layout.around(2 * channel.peak, _NEAR_TILES * size)
            unheard = runs_of(self.survey.sums[Term.LOOKS, near] <= 0)
            for first, stop in unheard[np.diff(unheard)[:, 0] > layout.apart].tolist():
                if (center := near.start + first + min(stop - first, size) // 2) not in self._tried:
                    return self._glance_near(center)
            far = (2 * channel.peak + np.concatenate((steps, -steps))).clip(0, layout.slots - 1)
            for center in far.tolist():
                if np.abs(self.survey.centers - center).min() > size:
                    return self._glance_near(center)
        return None

    def _glance_near(self, center: int) -> Query:
        self._tried.add(center)
        # Off the beat of evenly spaced channels, which would pass for the passband.
        jitter = self._rng.integers(-self.layout.apart // 2, 1)
        return Query.glance(self.layout, center + int(jitter), looks=16)

    def answer(self) -> Answer:
        chosen, notes = self._chosen(), []
        if self.status == "undecided":
            best = int(np.argmin(self._worst))
            guess = channels.as_channel(self._worst, best, self._bins, float(self._worst[best]))
            chosen = chosen or [guess] * bool(self._worst[best] < self._taken_nats)
        elif chosen and self.goal.count and len(chosen) < self.goal.count:
            notes.append(f"The band holds only {len(chosen)} of the {self.goal.count} asked for.")
        reported = np.zeros(len(self._searched), bool)
        for channel in chosen:
            reported[2 * channel.first : 2 * channel.stop - 1] = True
        watched_s = self._watched_s(reported if chosen else self._searched)
        return Answer(self.status, chosen, watched_s, tuple(notes))
