"""From a run's events to its answer. A live run and its replay share this."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sdrsearch.errors import InputError
from sdrsearch.jobs.find.result import FindResult, to_channel, to_emitters
from sdrsearch.jobs.find.setup import Setup
from sdrsearch.runs.journal import Record, Run
from sdrsearch.spectrum.emitters import EmitterSearch
from sdrsearch.spectrum.layout import Capture, Heard, Query, Stretch
from sdrsearch.spectrum.search import Answer, BandSearch


@dataclass(frozen=True)
class EndOfRecording:
    whole: bool
    notes: list[str]


def _fields(record: Record) -> Record:
    return {key: value for key, value in record.items() if key != "event"}


def stored_setup(run: Run) -> Setup:
    record = next(run.events("setup"), None)
    if record is None:
        raise InputError(f"{run.folder} stopped before it measured anything")
    return Setup.restored(record)


def retold(run: Run, search: BandSearch) -> Iterator[tuple[Query, Heard]]:
    """Tell the search each stored query in turn, and yield it once told."""
    captures: list[Capture] = []
    for record in run.events():
        if record["event"] == "capture":
            captures.append(Capture(**_fields(record)))
        elif record["event"] == "step":
            step = Query(**record["query"]), Heard(len(captures), tuple(captures))
            search.tell(*step)
            captures = []
            yield step
    if captures:  # the run was stopped in the middle of a query
        step = (
            Query(np.zeros((0, 2), int), captures[0].dwell_s),
            Heard(len(captures), tuple(captures)),
        )
        search.tell(*step)
        yield step


def stored_stretches(run: Run) -> list[Stretch]:
    return [Stretch(**_fields(record)) for record in run.events("stretch")]


def live_result(setup: Setup, search: BandSearch, queries: int) -> FindResult:
    survey, notes = search.survey, []
    captures = [row.capture for row in survey.rows]
    answer = search.answer()
    if setup.played and isinstance(search, EmitterSearch):
        answer = search.answer_at_the_end()
    if (answer.status == "none" and setup.channel_steps is None) or (
        setup.channel_steps and answer.groups
    ):
        notes.append("A signal that evenly fills the whole band cannot be told from the floor.")
    calls_empty = bool(answer.groups) if setup.channel_steps else len(answer.groups) != setup.count
    if calls_empty and answer.status != "undecided" and not setup.listen_s:
        notes.append("A signal that comes in pulses may have been off; --listen waits for them.")
    if answer.status == "undecided" and not setup.played:
        notes.append("A longer --max-time or a higher --min-snr would settle it.")
    lowest_db = min((capture.gain_db for capture in captures), default=math.inf)
    if setup.gain_db is not None and lowest_db < setup.gain_db:
        notes.append(
            f"Near strong signals the gain was lowered to {lowest_db:g} dB, to stop clipping."
        )
    if any(capture.clipped for capture in captures):
        notes.append("Some captures clip at the lowest gain, which hides weak signals near them.")
    passband = survey.passbands.get(setup.gain_db or 0.0)
    if setup.calibration and passband and not passband.calibrated:
        notes.append(
            "The stored calibration did not fit and was left out; run `sdrsearch calibrate`."
        )

    def snr_of_bin(index: int) -> float:
        steps = 2 * setup.grid.split
        return float(survey.snr(slice(index * steps, (index + 1) * steps, 2)).mean())

    return replace(
        _result(setup, answer, snr_of_bin, notes),
        radio_time_s=captures[-1].radio_time_s if captures else 0.0,
        queries=queries,
        retunes=int(np.count_nonzero(np.diff(survey.centers))) + bool(captures),
    )


def recorded_result(setup: Setup, stretches: list[Stretch], end: EndOfRecording) -> FindResult:
    from sdrsearch.spectrum import recorded  # scipy.ndimage is slow to load

    tunings = recorded.snapshots(stretches)
    arguments = (tunings, setup.goal(), setup.min_snr, end.whole)
    if setup.channel_steps is None:
        answer = recorded.find_emitters(*arguments)
    else:
        answer = recorded.find_channels(*arguments, setup.channel_steps)
    notes = list(end.notes)
    if not end.whole:
        notes.append("Only the start of the recording was read.")
    if any(stretch.clipped for stretch in stretches):
        notes.append("The recording clips, so weaker entries may be splatter from the strongest.")
    if answer.status == "none" and setup.channel_steps is None:
        notes.append("A signal that evenly fills the recording cannot be told from the floor.")

    def snr_of_bin(index: int) -> float:
        steps = 2 * setup.grid.split
        heard = (
            t.snr[
                max(index * steps - t.first_slot, 0) : max(
                    (index + 1) * steps - t.first_slot, 0
                ) : 2
            ]
            for t in tunings
        )
        return max(float(snr.mean()) for snr in heard if len(snr))

    return replace(
        _result(setup, answer, snr_of_bin, notes),
        radio_time_s=stretches[-1].radio_time_s if stretches else 0.0,
        queries=len(stretches),
    )


def _result(
    setup: Setup, answer: Answer, snr_of_bin: Callable[[int], float], notes: list[str]
) -> FindResult:
    grid, vacant = setup.grid, setup.channel_steps is not None
    return FindResult(
        status=answer.status,
        emitters=[] if vacant else to_emitters(answer.groups, grid, snr_of_bin),
        channels=[to_channel(group, grid) for group in answer.groups] if vacant else None,
        radio_time_s=0.0,
        wall_time_s=0.0,
        queries=0,
        retunes=0,
        watched_s=answer.watched_s,
        sweep_time_s=setup.sweep_time_s,
        band_hz=[grid.low_hz, grid.high_hz],
        bin_hz=grid.bin_hz,
        min_snr_db=round(10 * math.log10(setup.min_snr), 6),
        notes=[*setup.notes, *answer.notes, *notes],
        recording=None,
        run=None,
    )


def replay(run: Run) -> FindResult:
    setup = stored_setup(run)
    if setup.layout:
        search = setup.search()
        result = live_result(setup, search, sum(1 for _ in retold(run, search)))
    else:
        end = _fields(run.last("end_of_recording") or {"whole": False, "notes": []})
        result = recorded_result(setup, stored_stretches(run), EndOfRecording(**end))
    printed = run.result or {"wall_time_s": 0.0, "recording": None, "run": str(run.folder)}
    return replace(result, **{key: printed[key] for key in ("wall_time_s", "recording", "run")})
