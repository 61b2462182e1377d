from pathlib import Path
from typing import Annotated

import typer

from sdrsearch.cli import options, output


def command(
    run: Annotated[Path, typer.Argument(help="The folder of a stored run.")],
    as_json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Recompute a stored run's answer from its measurements."""
    from sdrsearch.jobs import replay
    from sdrsearch.runs.journal import load_run

    stored = load_run(run)
    result = replay(stored)
    if stored.result is None:
        output.tell_user("This run did not finish; the answer is from what it had measured.")
    elif stored.result["status"] != result.status:
        output.tell_user(f"When it ran, this run's status was {stored.result['status']!r}.")
    output.print_result(result, as_json)
    if plot:
        from sdrsearch.ui import plots

        plots.check_picture_path(plot)
        plots.save(plots.draw(stored), plot)
    raise typer.Exit(output.EXIT_CODES[result.status])
