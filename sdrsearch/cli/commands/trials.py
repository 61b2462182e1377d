import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sdrsearch.cli import options, output
from sdrsearch.errors import InputError
from sdrsearch.units import format_seconds

if TYPE_CHECKING:
    from sdrsearch.engine.loop import Listener
    from sdrsearch.jobs.trials import TrialsResult

_LOG_EVERY_S = 10


def command(
    file: Annotated[Path, Argument(help="A study in TOML.")],
    trials: Annotated[
        int | None, Option(metavar="N", help="Trials in each row, in place of the file's.")
    ] = None,
    seed: options.Seed = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Processes to use; all cores if not given.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Start anew, even if runs/ holds this study unfinished.")
    ] = False,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Also write the table here.")] = None,
    as_json: options.Json = False,
    out: options.OutOrResume = None,
    no_save: options.NoSave = False,
    plot: options.Plot = None,
) -> None:
    """Compare policies over many trials, simulated or on hardware."""
    from sdrsearch.jobs.trials import job
    from sdrsearch.jobs.trials.model import Batch

    if csv and csv.exists():
        raise InputError(f"--csv {csv} already exists and is kept; choose another name")
    logged_s = time.monotonic()

    def progress(event: object) -> str | None:
        if not isinstance(event, Batch):
            return None
        line = f"{event.done:,} of {event.total:,} trials"
        if event.remaining_s is None:
            return line
        return f"{line}, about {format_seconds(max(1, round(event.remaining_s)))} left"

    def follow(event: object) -> None:
        nonlocal logged_s
        if isinstance(event, job.Resumed):
            output.tell_user(f"Going on from {event.trials:,} finished trials in {event.run}.")
        due = not sys.stderr.isatty() and time.monotonic() - logged_s >= _LOG_EVERY_S
        if due and (line := progress(event)):
            output.tell_user(line)
            logged_s = time.monotonic()

    def run(out: Path | None, save: bool, listeners: "Iterable[Listener]") -> "TrialsResult":
        result = job.trials(
            file,
            trials=trials,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            fresh=fresh,
            out=out,
            save=save,
            listeners=[follow, *listeners],
        )
        if csv:
            result.write_csv(csv)
        if result.run and not no_save:
            _draw_into(Path(result.run))
        return result

    output.run_job(run, progress, as_json=as_json, out=out, no_save=no_save, plot=plot)


def _draw_into(folder: Path) -> None:
    from sdrsearch.runs.journal import load_run
    from sdrsearch.ui import plots

    if not (folder / "results.png").exists():
        plots.save(plots.draw(load_run(folder)), folder / "results.png")
