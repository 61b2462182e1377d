"""Whole jobs, each behind one command and one Python function.

A job that stores runs of kind K is the module `sdrsearch.jobs.K`. It offers `replay(run)`,
and `sdrsearch.ui.plots.K` offers `draw(run)`.
"""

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
    result: Result = import_module(f"sdrsearch.jobs.{known_kind(run)}").replay(run)
    return result
