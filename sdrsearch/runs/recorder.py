"""A run in progress: one stream of events, fed to the journal and to every display."""

import itertools
import platform
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

import numpy
import scipy

from sdrsearch.engine.loop import Listener
from sdrsearch.errors import InputError, SdrsearchError, StorageError
from sdrsearch.files import writing
from sdrsearch.runs.journal import FORMAT_VERSION, JOURNAL_NAME, JournalWriter, Record

RUNS_FOLDER = Path("runs")


class Result(Protocol):
    """What every job returns."""

    @property
    def status(self) -> str:
        """One of "found", "finished", "none", "failed" and "undecided"."""

    def to_json(self) -> Record: ...

    def describe(self) -> str:
        """A few lines for a person to read."""


@dataclass(frozen=True)
class Started:
    format_version: int
    kind: str
    started_at: str
    settings: Record
    versions: dict[str, str]


@dataclass(frozen=True)
class Finished:
    result: Record


@dataclass(frozen=True)
class Stopped:
    """The run ended early."""

    reason: str


class Recorder:
    def __init__(self, folder: Path | None, listeners: list[Listener]) -> None:
        self.folder = folder
        self._listeners = listeners
        self._began_s = time.perf_counter()

    @property
    def wall_time_s(self) -> float:
        return time.perf_counter() - self._began_s

    def emit(self, event: object) -> None:
        for listener in self._listeners:
            listener(event)

    def finish(self, result: Result) -> None:
        self.emit(Finished(result.to_json()))


def choose_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one to store with the run."""
    if seed is not None and seed < 0:
        raise InputError(f"--seed is {seed}; it must be 0 or more")
    return secrets.randbits(32) if seed is None else seed


def check_free(out: str | Path | None) -> None:
    """Refuse a folder that holds a run, before a radio is opened for nothing."""
    if out is not None and (Path(out) / JOURNAL_NAME).exists():
        raise InputError(f"--out {out} already holds a run, which is kept; choose another folder")


@contextmanager
def recording(
    kind: str,
    settings: Record,
    *,
    out: str | Path | None = None,
    save: bool = True,
    listeners: Iterable[Listener] = (),
    resume: bool = False,
) -> Iterator[Recorder]:
    """Store a run in `out`, or in a new folder under runs/. `resume` appends to one in `out`."""
    if out is not None and not save:
        raise InputError("--out and --no-save contradict each other; give one of them")
    folder = (Path(out) if out is not None else _new_folder(kind)) if save else None
    resume = resume and folder is not None and (folder / JOURNAL_NAME).exists()
    versions = _versions() if save or listeners else {}  # first, so that the header follows at once
    journal = JournalWriter(folder, resume=resume) if folder else None
    recorder = Recorder(folder, [*([journal] if journal else []), *listeners])
    try:
        if not resume and (journal or listeners):
            now = datetime.now().astimezone().isoformat(timespec="milliseconds")
            recorder.emit(Started(FORMAT_VERSION, kind, now, settings, versions))
        yield recorder
    except (KeyboardInterrupt, SdrsearchError) as error:
        with suppress(StorageError):
            recorder.emit(Stopped(str(error) or "interrupted"))
        if folder:
            error.add_note(f"What was measured is stored in {folder}")
        raise
    finally:
        if journal:
            journal.close()


@cache
def _versions() -> dict[str, str]:
    return {
        "python": platform.python_version(),
        "sdrsearch": version("sdrsearch"),
        "numpy": numpy.__version__,
        "scipy": scipy.__version__,
    }


def _new_folder(kind: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{kind}"
    with writing(RUNS_FOLDER):
        for number in itertools.count(1):
            folder = RUNS_FOLDER / (stem if number == 1 else f"{stem}-{number}")
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                break
    return folder
