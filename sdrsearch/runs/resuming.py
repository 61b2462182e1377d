"""Going on with a stored run, which one process at a time may do."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sdrsearch.errors import InputError
from sdrsearch.files import writing
from sdrsearch.runs.journal import JOURNAL_NAME, Run, load_run

_LOCK_WAIT_S = 2  # the workers of a killed run hold its lock for a moment longer


@contextmanager
def sole_writer(folder: Path | None) -> Iterator[None]:
    """Keep other processes from going on with the run in `folder`."""
    with ExitStack() as stack:
        if folder is not None:
            with writing(folder):
                try:
                    stack.enter_context(FileLock(folder / ".lock", timeout=_LOCK_WAIT_S))
                except Timeout:
                    raise InputError(
                        f"{folder} is being written by a study that still runs; wait for it, or "
                        "choose another --out"
                    ) from None
        yield


def stored_run(out: str | Path | None, kind: str) -> Run | None:
    """The run in `out`, if there is one. Hold `sole_writer` before reading its events."""
    if out is None or not (journal := Path(out) / JOURNAL_NAME).exists():
        return None
    if not journal.stat().st_size:  # killed before it wrote its header
        with writing(journal):
            journal.unlink()
        return None
    run = load_run(out)
    if run.kind != kind:
        raise InputError(f"{out} holds a run of `{run.kind}`, which is kept; choose another --out")
    return run
