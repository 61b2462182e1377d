from typing import Annotated, Any

import typer

from sdrsearch.cli import options, output
from sdrsearch.cli.radio_options import with_radio_options
from sdrsearch.errors import RadioError


@with_radio_options
def command(
    radio_options: dict[str, Any],
    band: Annotated[
        str | None, typer.Option(metavar="LOW:HIGH", help="Where to listen, like 400M:480M.")
    ] = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Check the installation and, with --radio, measure that radio."""
    from sdrsearch.jobs.doctor import doctor

    diagnosis = doctor(band=band, seed=seed, **radio_options)
    output.print_result(diagnosis, as_json)
    raise typer.Exit(RadioError.exit_code if diagnosis.status == "failed" else 0)
