from pathlib import Path
from typing import Annotated

import typer

from sdrsearch.cli import options, output


def command(
    run: Annotated[Path, typer.Argument(help="The folder of a stored run.")],
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="FILE", help="Write here, not in the run's folder."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Draw a stored run as one HTML file that needs nothing else."""
    from sdrsearch.runs.journal import load_run
    from sdrsearch.ui.report import write_report

    stored = load_run(run)
    if out is None or out.is_dir():
        out = _free_name(out or stored.folder)
    write_report(stored, out)
    if as_json:
        output.print_json({"report": str(out), "run": str(stored.folder)})
    else:
        print(f"Wrote {out}")


def _free_name(folder: Path) -> Path:
    path, number = folder / "report.html", 1
    while path.exists():
        number += 1
        path = folder / f"report-{number}.html"
    return path
