"""A `find` run, query by query. Each step keeps only the tiles that it changed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sdrsearch.errors import InputError
from sdrsearch.jobs.find import tally
from sdrsearch.jobs.find.result import Channel, Emitter, FindResult
from sdrsearch.jobs.find.setup import Setup
from sdrsearch.runs.journal import Run
from sdrsearch.spectrum import recorded
from sdrsearch.spectrum.contrast import Term
from sdrsearch.spectrum.layout import Capture, Floats, Stretch, runs_of
from sdrsearch.spectrum.likelihood import log_mixture_ratio
from sdrsearch.spectrum.search import BandSearch
from sdrsearch.ui.band import BandState, Mark, Span, Strip, decibels, over_floor_db, summed_over
from sdrsearch.ui.histories.base import Happening
from sdrsearch.ui.histories.spectrum import BandHistory
from sdrsearch.units import format_hz, format_seconds

_LEAST_LOOKS = 2.0
"""A cell with fewer, as under a spur, has no level worth drawing."""
_GROWTH = 1.25


class FindHistory(BandHistory):
    setup: Setup
    result: FindResult
    """Set once the whole run is read."""

    def __init__(self) -> None:
        super().__init__()
        self._states: list[Callable[[], BandState]] = []
        self._seen_hz: list[Span] = []
        self.times_of_steps_s: list[float] = []

    @property
    def steps(self) -> range:
        return range(1, len(self._states) + 1)

    def state(self, step: int) -> BandState:
        return self._states[step - 1]()

    def read(self, run: Run) -> Iterator[None]:
        self.setup = setup = tally.stored_setup(run)
        self.grid, self.source, self.ignored_hz = setup.grid, setup.source, setup.ignored_hz
        self.dbm_offset_db, self.vacant = setup.dbm_offset_db, setup.channel_steps is not None
        if self.vacant:
            self.posterior_title = "that the bin is free"
        elif setup.layout:
            self.posterior_title = "that the next emitter is in the bin; 1 where one is found"
            self.least_probability = 0.03 / setup.grid.steps
        else:
            self.posterior_title = "that the bin holds a signal, even one below --min-snr"
        yield from self._read_search(run) if setup.layout else self._read_recording(run)
        if not self._states:
            raise InputError(f"{run.folder} stopped before it measured anything")

    def _read_search(self, run: Run) -> Iterator[None]:
        search = self.setup.search()
        tape, marks, listed = _Tape(self.setup, search), list[Mark](), 0
        for _, heard in tally.retold(run, search):
            tape.add(heard.captures)
            # Listing them costs time that grows with their number.
            if tape.finds > listed and (listed < 30 or tape.finds > _GROWTH * listed):
                listed, result = tape.finds, tally.live_result(self.setup, search, 0)
                marks = [mark for mark in _marks(result) if tape.is_found(mark)]
                self._note(marks, len(self._states) + 1, result.radio_time_s)
            if heard.captures:
                self.times_of_steps_s.append(heard.captures[-1].radio_time_s)
                self._states.append(tape.moment(heard.captures, marks))
                yield
        self.result = tally.live_result(self.setup, search, len(self._states))
        if self._states:
            tape.redo()
            self._states[-1] = tape.moment(tape.latest, marks := _marks(self.result))
            if self.result.status == "found":
                self._note(marks, len(self._states), self.result.radio_time_s)

    def _read_recording(self, run: Run) -> Iterator[None]:
        self.step_name, self.time_title = "stretch", "Time"
        stretches: list[Stretch] = []
        end = tally.EndOfRecording(False, [])
        for record in run.events():
            if (name := record.pop("event")) == "stretch":
                stretches.append(Stretch(**record))
                self.times_of_steps_s.append(record["radio_time_s"])
                self._states.append(partial(_recorded_state, self.setup, stretches[:], end))
                yield
            elif name == "end_of_recording" and stretches:
                end = tally.EndOfRecording(**record)
                self._states[-1] = partial(_recorded_state, self.setup, stretches, end)
        self.result = tally.recorded_result(self.setup, stretches, end)
        self._note(_marks(self.result), len(self._states), self.result.radio_time_s)

    def _note(self, marks: list[Mark], step: int, time_s: float) -> None:
        """An event for each that overlaps none seen before."""
        seen = np.array(self._seen_hz).reshape(-1, 2)
        for mark in marks:
            if not ((seen[:, 0] < mark.high_hz) & (mark.low_hz < seen[:, 1])).any():
                self._seen_hz.append((mark.low_hz, mark.high_hz))
                text = format_hz(mark.peak_hz)
                text += "" if mark.snr_db is None else f", SNR {mark.snr_db:.1f} dB"
                kind = "free" if mark.free else "found"
                self.happenings.append(Happening(step, time_s, kind, text))

    def figures(self, step: int, state: BandState) -> dict[str, str]:
        figures = {self.time_title: format_seconds(state.time_s)}
        if self.setup.sweep_time_s:
            figures["An ideal sweep"] = format_seconds(self.setup.sweep_time_s)
            figures["Captures"] = f"{len(state.strips):,}"
        return figures | {"Bins": f"{self.grid.bins:,} × {format_hz(self.grid.bin_hz)}"}


def _marks(result: FindResult) -> list[Mark]:
    marks = [_mark(entry) for entry in result.channels or result.emitters]
    if marks and result.status == "undecided":
        marks[-1] = replace(marks[-1], remark="best guess")
    return marks


def _mark(entry: Channel) -> Mark:
    sure = "> 0.9999" if entry.probability > 0.9999 else f"{entry.probability:.4g}"
    mark = Mark(entry.low_hz, entry.high_hz, entry.peak_hz, sure, free=True)
    if isinstance(entry, Emitter):
        return replace(mark, snr_db=entry.snr_db, free=False, remark="ambiguous" * entry.ambiguous)
    return mark


@dataclass(frozen=True)
class _Patch:
    cells: slice
    snr: Floats
    slots: slice
    belief: Floats
    """By slot: log Λ in a search for free channels, and otherwise the posterior's log weight."""


class _Tape:
    """Follows a search, and can give its state at any earlier moment."""

    def __init__(self, setup: Setup, search: BandSearch) -> None:
        self._setup, self._search = setup, search
        self._searched = search.goal.searched
        self._patches: list[_Patch] = []
        self._heard: list[tuple[Strip, float]] = []
        """Each capture with its floor."""
        self._redone = 0
        self._tile_marks = np.full((2, search.layout.tiles), np.nan)
        self._found = np.zeros(search.layout.slots, bool)
        self.finds = 0
        """The steps at which something was found."""
        self.latest: tuple[Capture, ...] = ()

    def add(self, captures: tuple[Capture, ...]) -> None:
        doubt, layout, rows = self._search.doubt, self._search.layout, self._search.survey.rows
        self.latest = captures or self.latest
        marks = np.array([doubt.tile_log_mass, doubt.tile_looks])
        changed, self._tile_marks = (marks != self._tile_marks).any(axis=0), marks
        for capture in captures:
            slots = layout.around(capture.center, layout.reach)
            changed[slots.start // layout.tile_slots : -(-slots.stop // layout.tile_slots)] = True
        for first, stop in runs_of(changed).tolist():
            self._patch(slice(layout.tile(first).start, layout.tile(stop - 1).stop))
        if len(rows) > _GROWTH * self._redone:  # the passband is better known by now
            self._heard, self._redone = [self._strip(row) for row in range(len(rows))], len(rows)
        self._heard += [self._strip(row) for row in range(len(self._heard), len(rows))]

    def redo(self) -> None:
        self._redone = 0
        self._tile_marks[:] = np.nan
        self.add(())

    def _patch(self, slots: slice) -> None:
        survey, doubt = self._search.survey, self._search.doubt
        cells = slice(-(-slots.start // 2), -(-slots.stop // 2))
        even = slice(2 * cells.start, 2 * cells.stop - 1, 2)
        snr = np.where(survey.sums[Term.LOOKS, even] >= _LEAST_LOOKS, survey.snr(even), np.nan)
        if self._setup.channel_steps:
            belief = survey.sums[Term.LOG_MISS, slots].copy()
        else:
            tiles = np.arange(slots.start, slots.stop) // self._search.layout.tile_slots
            with np.errstate(divide="ignore"):
                belief = np.log(doubt.within_tile[slots]) + doubt.tile_log_mass[tiles]
            found = np.isinf(belief) & self._searched[slots]
            self.finds += bool((found & ~self._found[slots]).any())
            self._found[slots] = found
        self._patches.append(_Patch(cells, snr, slots, belief.astype(np.float32)))

    def _strip(self, index: int) -> tuple[Strip, float]:
        survey, layout = self._search.survey, self._search.layout
        row = survey.rows[index]
        capture, passband = row.capture, survey.passbands[row.capture.gain_db]
        slots = layout.around(capture.center, layout.reach)
        skipped = slots.start - (capture.center - layout.reach)
        on_air = np.where(passband.clean, survey.over_floor(index), np.nan)
        heard = on_air[skipped : skipped + slots.stop - slots.start : 2]
        floor_db = 10 * math.log10(row.floor * passband.shape.mean())
        floor_db += (self._setup.gain_db or 0.0) - capture.gain_db
        start_s = capture.radio_time_s - capture.dwell_s
        return Strip(start_s, capture.radio_time_s, slots.start // 2, decibels(heard)), floor_db

    def is_found(self, mark: Mark) -> bool:
        first, last = (round(self._setup.grid.slot_at(hz)) for hz in (mark.low_hz, mark.high_hz))
        return bool(self._found[first + 1 : last].any())

    def moment(self, captures: tuple[Capture, ...], marks: list[Mark]) -> Callable[[], BandState]:
        return partial(self._state, len(self._patches), len(self._heard), len(captures), marks)

    def _state(self, patches: int, captures: int, new: int, marks: list[Mark]) -> BandState:
        grid = self._setup.grid
        snr, belief = np.empty(grid.steps, np.float32), np.empty(grid.slots, np.float32)
        for patch in self._patches[:patches]:
            snr[patch.cells], belief[patch.slots] = patch.snr, patch.belief
        strips, floors_db = zip(*self._heard[:captures], strict=True)
        firsts = np.array([strip.first for strip in strips])
        stops = firsts + [len(strip.over_floor_db) for strip in strips]
        dwells_s = np.array([strip.end_s - strip.start_s for strip in strips])
        listened_s = summed_over(grid.steps, firsts, stops, dwells_s)
        listened_s[listened_s < dwells_s.min() / 2] = 0  # what rounding left
        floor_db = summed_over(grid.steps, firsts, stops, dwells_s * floors_db)
        floor_db /= np.where(listened_s, listened_s, np.nan)
        floor_db += self._setup.dbm_offset_db or 0.0
        edges_hz = grid.low_hz + np.column_stack((firsts, stops))[-new:] * grid.step_hz
        posterior = _logistic(-belief[::2]) if self._setup.channel_steps else _where_next(belief)
        return BandState(
            strips[-1].end_s,
            floor_db + over_floor_db(snr),
            floor_db,
            np.where(self._searched[::2], posterior, np.nan),
            listened_s,
            strips,
            edges_hz.tolist(),
            marks,
        )


def _logistic(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-60, 60))))


def _where_next(log_weight: Floats) -> Floats:
    """By cell. A slot with no weight at all has been found."""
    weight = np.exp(np.maximum(log_weight - max(log_weight.max(), -1e29), -60))
    by_cell = np.convolve(weight / weight.sum(), np.array([0.5, 1, 0.5], np.float32))[1:-1:2]
    return np.where(np.isinf(log_weight[::2]), 1, by_cell)


def _recorded_state(setup: Setup, stretches: list[Stretch], end: tally.EndOfRecording) -> BandState:
    grid, tunings = setup.grid, recorded.snapshots(stretches)
    arguments = (tunings, goal := setup.goal(), setup.min_snr, end.whole)
    # Searching them settles each tuning's floor.
    if setup.channel_steps:
        recorded.find_channels(*arguments, setup.channel_steps)
    else:
        recorded.find_emitters(*arguments)
    level_db, floor_db, posterior = np.full((3, grid.steps), np.nan)
    listened_s, strips = np.zeros(grid.steps), []
    for tuning in tunings:
        first = max(tuning.first_slot // 2, 0)
        stop = max(min((tuning.first_slot + len(tuning.snr) + 1) // 2, grid.steps), first)
        cells, own = slice(first, stop), 2 * np.arange(first, stop) - tuning.first_slot
        if setup.channel_steps:
            log_odds = np.where(tuning.heard, -tuning.log_miss(setup.min_snr), np.nan)
        else:
            looks, least = np.array(tuning.looks), min(setup.min_snr, 1)
            log_odds = log_mixture_ratio(looks * tuning.snr, looks, least) - math.log(grid.slots)
            for group in tuning.dropped:
                log_odds[2 * group.first : 2 * group.stop] = -np.inf
        level_db[cells] = np.fmax(level_db[cells], decibels(tuning.energies[own]))
        floor_db[cells] = decibels(tuning.floor[own])
        posterior[cells] = np.fmax(posterior[cells], _logistic(log_odds[own]))
        listened_s[cells] += tuning.dwell_s
        for stretch in stretches:
            if stretch.first_slot == tuning.first_slot:
                heard = decibels(stretch.energies[own] / tuning.floor[own])
                end_s = stretch.radio_time_s
                strips.append(Strip(end_s - stretch.dwell_s, end_s, first, heard))
    offset_db = setup.dbm_offset_db or 0.0
    return BandState(
        stretches[-1].radio_time_s,
        level_db + offset_db,
        floor_db + offset_db,
        np.where(goal.searched[::2], posterior, np.nan),
        listened_s,
        strips,
        [],
        _marks(tally.recorded_result(setup, stretches, end)),
    )
