"""Run an alignment on an array, or again from its stored measurements."""

import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import fmean
from typing import Any

from sdrsearch.beams import Beam, BeamResult, BeamSearch, BeamTracker, TrackStep
from sdrsearch.beams.policies import DEFAULT_POLICY, POLICIES, policy_named
from sdrsearch.engine.loop import Listener, drive
from sdrsearch.errors import InputError
from sdrsearch.files import validate, validate_flags
from sdrsearch.jobs.align import events
from sdrsearch.jobs.align.arrays import as_searched, open_array
from sdrsearch.jobs.align.options import AlignOptions
from sdrsearch.jobs.align.result import AlignResult
from sdrsearch.jobs.radios import RadioOptions
from sdrsearch.runs.journal import Run
from sdrsearch.runs.recorder import choose_seed, recording
from sdrsearch_hardware.arrays.array import Advances, Array, ArrayInfo, Holds, KnowsBest
from sdrsearch_hardware.arrays.recorded import RecordedArray
from sdrsearch_sim.array import SimulatedArray
from sdrsearch_sim.array_scene import ArrayScene

_TRACK_S = 10.0
_SWEEPS_OF_A_RECORDING = 2  # a recorded beam reads the same each time, so more cannot help


class _ShownSearch(BeamSearch):
    """It hands each beam to `show`, once its reading is weighed."""

    show: Callable[[Beam], None] | None = None

    def tell(self, beam: Beam, reading: complex, /) -> None:
        super().tell(beam, reading)
        if self.show:
            self.show(beam)


class _Alignment:
    """A search or a track. A run and its replay take it through the same calls."""

    def __init__(self, info: ArrayInfo, options: AlignOptions, emit: Listener | None) -> None:
        self.search = search = _ShownSearch(
            info.front_end,
            transmit=info.transmit,
            snr_db=options.snr,
            coherent=info.coherent,
            noise_power=info.noise_power,
            averages=info.averages,
            loss_db=options.loss,
            error=options.error,
            min_snr_db=options.min_snr,
            pilots=options.pilots,
            policy=options.policy,
            seed=options.seed,
        )
        self._tracker = BeamTracker(self.search, options.probes) if options.track else None
        if emit:
            cuts = events.cuts_of(search)
            emit(events.Opened(info, cuts))
            search.show = lambda beam: emit(events.view_of(search, cuts, beam))
        self._latest: BeamResult | None = None
        self.track: list[events.Tracked] = []

    def advance(self) -> TrackStep:
        assert self._tracker
        step = self._tracker.advance()
        if step.state != "blocked":
            self._latest = step.result
        return step

    def answer(self) -> BeamResult:
        return self._latest or self.search.result

    def result(
        self, radio_time_s: float, wall_time_s: float, loss_db: float | None, run: Path | None
    ) -> AlignResult:
        pilots = self.search.evidence.pilots + sum(step.pilots for step in self.track)
        answer: dict[str, Any] = vars(self.answer()) | {"pilots": pilots}
        if self.track:
            answer["status"] = "finished" if self._latest else "none"
            losses = [step.true_loss_db for step in self.track if step.true_loss_db is not None]
            loss_db = round(fmean(losses), 3) if losses else None
        return AlignResult(
            **answer,
            loss_db=self.search.loss_db,
            radio_time_s=radio_time_s,
            wall_time_s=wall_time_s,
            true_loss_db=loss_db,
            track=tuple(self.track) if self._tracker else None,
            run=None if run is None else str(run),
        )


def align(
    array: str | Path | Array | ArrayScene = "sim",
    *,
    out: str | Path | None = None,
    save: bool = True,
    listeners: Iterable[Listener] = (),
    **options: Any,
) -> AlignResult:
    """Find the best beam. The keywords are the options of `sdrsearch align`.

    `array` may also be a simulated scene, or an open `Array`, which is left open.
    """
    given = {name: value for name, value in options.items() if value is not None}
    radio_flags = {name: given.pop(name) for name in RadioOptions.model_fields if name in given}
    named = isinstance(array, str | os.PathLike)
    given["array"] = array if named else type(array).__name__
    given["seed"] = seed = choose_seed(validate_flags(AlignOptions, given).seed)
    checked = validate_flags(AlignOptions, given)
    policy_named(checked.policy)
    listeners = list(listeners)
    with ExitStack() as resources:
        if isinstance(array, str | os.PathLike):
            opened = resources.enter_context(closing(open_array(checked, radio_flags, seed)))
        elif isinstance(array, ArrayScene):
            opened = SimulatedArray(array, seed)
        elif hasattr(array, "measure"):
            opened = array
        else:
            raise InputError(f"array is {array!r:.60}; give a URI, a path, a scene or an Array")
        info = as_searched(opened.info, checked)
        if isinstance(opened, RecordedArray) and checked.pilots is None:
            checked = checked.model_copy(update={"pilots": _SWEEPS_OF_A_RECORDING * opened.beams})
        settings = checked.model_dump(exclude_unset=True) | {"radio_options": radio_flags}
        recorder = resources.enter_context(
            recording("align", settings, out=out, save=save, listeners=listeners)
        )
        emit = recorder.emit if save or listeners else None
        alignment = _Alignment(info, checked, emit)
        # An array that was handed over open has spent time that is not this run's.
        sensor = _Since(opened, 0.0 if named else opened.elapsed_s)
        loss_db = None
        if checked.track:
            _track(alignment, sensor, checked, emit)
        else:
            drive(alignment.search, sensor, emit, checked.max_time or math.inf)
            loss_db = _settle_on(opened, alignment.answer())
            if loss_db is not None:
                recorder.emit(events.Scored(loss_db))
        result = alignment.result(sensor.spent_s, recorder.wall_time_s, loss_db, recorder.folder)
        recorder.finish(result)
    return result


class _Since:
    """An array's radio time from some moment on."""

    def __init__(self, array: Array, start_s: float) -> None:
        self.array, self._start_s = array, start_s
        self.spent_s = 0.0
        """Up to the last pilot."""

    @property
    def elapsed_s(self) -> float:
        return self.spent_s

    def measure(self, beam: Beam, /) -> complex:
        reading = self.array.measure(beam)
        self.spent_s = round(self.array.elapsed_s - self._start_s, 9)
        return reading


def _settle_on(array: Array, answer: BeamResult) -> float | None:
    """Leave a kit on the chosen beam. Gives what that beam loses, if the array knows."""
    if answer.status == "none":
        return None
    if isinstance(array, Holds):
        array.steer(answer.chosen)
    return round(array.loss_db(answer.chosen), 3) + 0.0 if isinstance(array, KnowsBest) else None


def _track(
    alignment: _Alignment, sensor: _Since, options: AlignOptions, emit: Listener | None
) -> None:
    array, began_s = sensor.array, time.monotonic()
    duration_s = options.duration or (math.inf if isinstance(array, RecordedArray) else _TRACK_S)
    max_time_s, time_s = options.max_time or math.inf, 0.0
    while time_s < duration_s - 1e-9 and sensor.elapsed_s < max_time_s:
        before_s = sensor.elapsed_s
        drive(alignment.search, sensor, emit, max_time_s)
        step = alignment.advance()
        tracked = _tracked(step, round(time_s, 6), _settle_on(array, step.result))
        alignment.track.append(tracked)
        if emit:
            emit(tracked)
        if isinstance(array, Advances):
            busy_s = 0.0 if isinstance(array, RecordedArray) else sensor.elapsed_s - before_s
            if not array.advance(max(options.interval - busy_s, 0)):
                return
            time_s += max(options.interval, busy_s)
        else:
            due_s = min(time_s + options.interval, duration_s)
            time.sleep(max(due_s - (time.monotonic() - began_s), 0))
            time_s = time.monotonic() - began_s


def _tracked(step: TrackStep, time_s: float, loss_db: float | None) -> events.Tracked:
    result, other = step.result, step.result.transmit
    heard = step.state != "blocked"
    return events.Tracked(
        time_s,
        step.state,
        result.beam,
        round(result.angle_deg, 2) if heard else None,
        result.elevation_deg and round(result.elevation_deg, 2) if heard else None,
        other.beam if other else None,
        round(other.angle_deg, 2) if other and heard else None,
        round(result.snr_db, 1) if heard else None,
        step.pilots,
        loss_db if heard else None,
    )


def replay(run: Run) -> AlignResult:
    try:
        return _replayed(run)
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{run.folder} is not a whole align run: {error!r}") from error


def _replayed(run: Run) -> AlignResult:
    settings, opened = run.settings, run.last("opened")
    if opened is None:
        raise InputError(f"{run.folder} stopped before it measured anything")
    del settings["radio_options"]
    if settings.get("policy") not in POLICIES:  # a user's code is never run from a stored name
        settings["policy"] = DEFAULT_POLICY
    options = validate(AlignOptions, settings, str(run.folder))
    alignment = _Alignment(events.stored_info(opened["array"]), options, None)
    radio_time_s, wall_time_s, loss_db = 0.0, 0.0, None
    for event in run.events():
        name = event.pop("event")
        if name == "step":
            alignment.search.tell(events.stored_beam(event["query"]), event["measurement"])
            radio_time_s = event["radio_time_s"]
        elif name == "tracked":
            step = alignment.advance()
            alignment.track.append(_tracked(step, event["time_s"], event["true_loss_db"]))
        elif name == "scored":
            loss_db = event["loss_db"]
        elif name == "finished":
            wall_time_s = event["result"]["wall_time_s"]
    return alignment.result(radio_time_s, wall_time_s, loss_db, run.folder)
