"""Whole jobs, each behind one command and one Python function.

A job that stores runs of kind K is the module `sdrsearch.jobs.K`. It offers `replay(run)`,
and `sdrsearch.ui.plots.K` offers `draw(run)`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from sdrsearch.errors import InputError
from sdrsearch.runs.journal import Run
from sdrsearch.runs.recorder import Result

RUN_KINDS = ("find", "align", "watch", "tune", "trials")


def known_kind(run: Run) -> str:
    if run.kind not in RUN_KINDS:
        raise InputError(f"{run.folder} is a run of unknown kind {run.kind!r}; upgrade sdrsearch")
    return run.kind


def replay(run: Run) -> Result:
    """Recompute a run's answer from its stored measurements."""
    with understood(run):
        result: Result = import_module(f"sdrsearch.jobs.{known_kind(run)}").replay(run)
    return result


@contextmanager
def understood(run: Run) -> Iterator[None]:
    """Events that are valid JSON but not what a run stores are bad input, like any other."""
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{run.folder} is damaged or was edited: {error!r}") from error
