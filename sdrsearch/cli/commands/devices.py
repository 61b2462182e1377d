from typing import Annotated

from typer import Option

from sdrsearch.cli import options, output


def command(
    network: Annotated[
        bool, Option("--network", help="Also search the local network, by broadcast.")
    ] = False,
    bench: Annotated[str | None, Option(metavar="FILE", help="The file of named radios.")] = None,
    as_json: options.Json = False,
) -> None:
    """List radios, each with what to give as --radio."""
    from sdrsearch.jobs.devices import devices

    output.print_result(devices(network=network, bench=bench), as_json)
