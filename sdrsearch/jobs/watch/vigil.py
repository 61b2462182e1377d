"""A watch in progress: the radio, the watcher, and all that follows from an event."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sdrsearch.engine.loop import Listener
from sdrsearch.errors import InputError, RadioError, StorageError
from sdrsearch.jobs.watch import events
from sdrsearch.jobs.watch.averages import Averages
from sdrsearch.jobs.watch.hook import Hook
from sdrsearch.jobs.watch.link import Link
from sdrsearch.jobs.watch.options import DAY_S, WatchOptions
from sdrsearch.jobs.watch.result import Tally
from sdrsearch.runs.recorder import Recorder
from sdrsearch.spectrum.layout import Layout, Mask, Query
from sdrsearch.spectrum.watch.patrol import LEAST_REVISIT_PASSES, patrol_dwell_s
from sdrsearch.spectrum.watch.presence import Presence
from sdrsearch.spectrum.watch.watcher import Brief, Watcher
from sdrsearch.units import format_hz, format_seconds
from sdrsearch_hardware.receiver import live_grid

MAX_STEPS = 2**21
_STALL_S = 1.0
"""A capture that is this much later than it should be leaves a gap."""
_BYTES_A_SAMPLE = 8


def _dwell_s(options: WatchOptions, layout: Layout, searched: Mask, retune_s: float) -> float:
    dwell_s = options.dwell or patrol_dwell_s(layout, options.min_snr_ratio, retune_s)
    if not options.revisit:
        return dwell_s
    tiles = len(np.unique(np.flatnonzero(searched) // layout.tile_slots))
    visits = LEAST_REVISIT_PASSES * max(tiles, 2) + 2
    least_s = visits * (retune_s + (options.dwell or 2 * layout.shortest_dwell_s))
    if options.revisit < least_s:
        raise InputError(
            f"--revisit {format_seconds(options.revisit)} is too short for {tiles} tunings; "
            f"give {format_seconds(1.01 * least_s)} or more, or narrow --band"
        )
    return min(dwell_s, options.revisit / visits - retune_s)


class Vigil:
    """Making one checks every setting; `run` spends the time."""

    def __init__(self, link: Link, options: WatchOptions) -> None:
        self._link, self._options, info = link, options, link.radio.info
        self._grid = grid = live_grid(info, options.band, options.bin)
        searched = grid.outside(options.ignore)
        channel_bins = math.ceil((options.width or grid.bin_hz) / grid.bin_hz - 1e-6)
        self._recording_bytes = (options.record or 0) * info.sample_rate_hz * _BYTES_A_SAMPLE
        self._room_bytes = options.max_recordings_mb * 1e6
        for wrong, message in (
            (
                grid.steps > MAX_STEPS,
                f"this band needs {grid.steps:,} bins, and `watch` takes {MAX_STEPS:,}; "
                "narrow --band, or raise --bin",
            ),
            (not searched.any(), "--ignore covers the whole band; leave something to watch"),
            (
                channel_bins > grid.bins,
                f"--width {format_hz(options.width or 0)} is more than the band's "
                f"{format_hz(grid.high_hz - grid.low_hz)}",
            ),
            (
                self._recording_bytes > self._room_bytes,
                f"one --record takes {self._recording_bytes / 1e6:,.0f} MB, and "
                f"--max-recordings-mb is {options.max_recordings_mb:g}; raise it",
            ),
        ):
            if wrong:
                raise InputError(message)
        rng = np.random.default_rng([options.seed, 1])
        layout = link.prepare(grid, rng, options.draw).layout
        brief = Brief(
            searched,
            options.min_snr_ratio,
            link.radio.gain_db,
            2 * info.sample_rate_hz / grid.step_hz,
            options.false_alarms / DAY_S,
            _dwell_s(options, layout, searched, info.retune_s),
            options.hold,
            options.revisit,
            channel_bins * grid.split if options.vacant else None,
        )
        self._watcher = Watcher(layout, brief, link.move_costs_s, rng)
        self._until_s = options.duration or math.inf
        max_bytes = options.max_spectra_mb * 1e6
        self._averages = Averages(grid, link.radio.gain_db, max_bytes, self._until_s)
        notes = ["This watched a built-in simulated scene; --radio picks a real source."]
        self._setup = events.WatchSetup(
            source=info.name,
            grid=grid,
            layout=layout,
            sample_rate_hz=info.sample_rate_hz,
            min_snr_db=options.min_snr,
            false_alarms_per_day=options.false_alarms,
            channel_bins=channel_bins,
            vacant=options.vacant,
            ignored_hz=options.ignore,
            dbm_offset_db=options.dbm_offset,
            dwell_s=brief.dwell_s,
            revisit_s=options.revisit,
            bins_per_column=self._averages.bins_per_column,
            notes=notes * (options.radio == "sim"),
        )
        self.tally = Tally(asdict(self._setup))
        self._queries = 0
        self._time_s = self._unobserved_s = 0.0
        """The first is that of the last capture or gap."""
        self._vacant: int | None = None

    def run(self, recorder: Recorder, displays: Sequence[Listener], hook: Hook | None) -> None:
        """`displays` also get what is not stored. However it ends, the last spectrum is stored."""
        self._recorder, self._displays, self._hook = recorder, displays, hook
        recorder.emit(self._setup)
        self._show(events.Watching(self._watcher))
        self._link.start_clock()
        try:
            while self._time_s < self._until_s:
                query = self._watcher.ask()
                try:
                    self._step(query)
                except RadioError as error:
                    self._recover(error, query)
                self.pass_on_problems()
        finally:
            if round(self._time_s, 6) > self._averages.from_s:
                self._store_average()

    def _show(self, event: object) -> None:
        for display in self._displays:
            display(event)

    def _step(self, query: Query) -> None:
        watcher, capture = self._watcher, self._link.measure(query, self._watcher.lesson_db)
        time_s, took_s = self._link.time_s, query.dwell_s + float(self._link.move_costs_s().min())
        if time_s - self._time_s > _STALL_S + 4 * took_s:
            self._mark_gap("the radio or this computer stalled", time_s - capture.dwell_s)
        self._time_s = time_s
        self._queries += 1
        news = watcher.tell(capture, time_s - self._unobserved_s)
        self._show(capture)
        for evidence in news.evidence:
            self._averages.add(evidence)
        for emitter in news.gone:
            self._report(events.Gone(**self._now(), **asdict(self._on_air(emitter))))
        if news.appeared:
            self._announce(news.appeared)
        self._report_vacant()
        if self._averages.is_due(self._time_s, watcher.patrol.pass_s, len(watcher.roster.on_air)):
            self._store_average()

    def _now(self) -> dict[str, Any]:
        return {"time_s": round(self._time_s, 6), "at": self._link.date}

    def _report(self, report: events.Report, run_hook: bool = True) -> None:
        self.tally.add(report.to_json())
        self._recorder.emit(report)
        if self._hook and run_hook:
            self._hook.send(report.to_json())

    def _notice(self, text: str) -> None:
        self._recorder.emit(events.Notice(round(self._time_s, 6), text))

    def pass_on_problems(self) -> None:
        while self._hook and self._hook.problems:
            self._notice(self._hook.problems.popleft())

    def _hz(self, bins: float) -> float:
        return round(self._grid.low_hz + bins * self._grid.bin_hz, 3)

    def _signal(self, emitter: Presence) -> events.Signal:
        group, split = emitter.group, self._grid.split
        first, stop = group.first // split, -(-group.stop // split)
        snr = group.snr * min(emitter.top_bins / split, 1)
        return events.Signal(
            center_hz=self._hz((first + stop) / 2),
            low_hz=self._hz(first),
            high_hz=self._hz(stop),
            peak_hz=self._hz(group.peak // split + 0.5),
            snr_db=round(10 * math.log10(max(snr, 1e-4)), 2),
            id=emitter.number or 0,
        )

    def _on_air(self, emitter: Presence) -> events.OnAir:
        silent = emitter.silent_since_s is not None
        return events.OnAir(
            **asdict(self._signal(emitter)),
            present_s=round(emitter.heard_s - emitter.appeared_s, 6),
            silent_s=round(self._watcher.now_s - emitter.heard_s, 6) * silent,
            duty_cycle=round(emitter.duty_cycle, 4),
        )

    def _announce(self, appeared: list[tuple[Presence, bool]]) -> None:
        """Report at once, then record, and then run the user's command, which may read that."""
        folder, reports = self._recorder.folder, []
        for emitter, heard_once in appeared:
            path = None
            if folder and self._options.record and self._room_bytes >= self._recording_bytes:
                path = str(folder / f"emitter-{emitter.number}.sigmf-meta")
                self._room_bytes -= self._recording_bytes
                if self._room_bytes < self._recording_bytes:
                    self._notice("--max-recordings-mb is reached; this is the last recording")
            signal = asdict(self._signal(emitter))
            reports.append(
                events.Appeared(**self._now(), **signal, ambiguous=heard_once, recording=path)
            )
            self._report(reports[-1], run_hook=False)
        try:
            self._record([report for report in reports if report.recording])
        finally:
            for report in reports:
                if self._hook:
                    self._hook.send(report.to_json())

    def _record(self, reports: list[events.Appeared]) -> None:
        if not reports:
            return
        from sdrsearch.jobs.record import Annotation, write_sigmf

        for report in reports:
            note = Annotation(report.low_hz, report.high_hz, comment=f"SNR {report.snr_db:.1f} dB")
            path, seconds = Path(str(report.recording)), self._options.record or 0
            try:
                # The watch has just found the gain, and a burst would not wait for another try.
                write_sigmf(self._link.borrow(), path, seconds, annotations=[note], fixed_gain=True)
            except (StorageError, InputError) as error:
                self._notice(f"{path} was not recorded: {error}")
        self._mark_gap("recording", self._link.time_s, tell=False)

    def _report_vacant(self) -> None:
        haven, split = self._watcher.haven, self._grid.split
        if haven is None or haven.first == self._vacant:
            return
        self._vacant, edges_hz = haven.first, []
        if haven.first is not None:
            bins = self._setup.channel_bins
            edges_hz = [self._hz(haven.first / split + at) for at in (bins / 2, 0, bins)]
        self._report(events.Vacant(*self._now().values(), *edges_hz))

    def _mark_gap(self, reason: str, until_s: float, tell: bool = True) -> None:
        from_s, self._time_s = round(self._time_s, 6), until_s
        self._unobserved_s += until_s - from_s
        self._report(events.Gap(**self._now(), from_s=from_s, reason=reason), run_hook=tell)

    def _recover(self, error: RadioError, query: Query) -> None:
        if not self._link.can_reopen:
            raise error
        self._report(events.Lost(**self._now(), reason=str(error)))
        self._watcher.start_afresh()
        self._report_vacant()
        try:
            if not self._link.reopen(query, self._until_s):
                raise RadioError(f"the radio was lost and did not come back: {error}") from error
        finally:
            self._mark_gap("the link was lost", self._link.time_s)

    def _store_average(self) -> None:
        on_air = [self._on_air(each) for each in self._watcher.roster.on_air if each.number]
        radio_time_s, unheard_s = self._link.radio_time_s, self._watcher.longest_unheard_s
        status = events.Status(round(radio_time_s, 6), self._queries, round(unheard_s, 6), on_air)
        average = self._averages.take(round(self._time_s, 6), status)
        self.tally.add({"event": "average", "time_s": average.time_s, "status": asdict(status)})
        self._recorder.emit(average)
