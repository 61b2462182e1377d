from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sdrsearch.cli import options, output
from sdrsearch.cli.radio_options import with_radio_options
from sdrsearch.errors import InputError


@with_radio_options
def command(
    radio_options: dict[str, Any],
    center: Annotated[str, Option("--center", "-f", metavar="HZ", help="Where to tune.")],
    name: Annotated[
        Path | None,
        Argument(help="Write NAME.sigmf-meta and NAME.sigmf-data; by default in runs/."),
    ] = None,
    duration: Annotated[str, Option(metavar="T", help="How long to record.")] = "1s",
    format: Annotated[str, Option(metavar="TYPE", help="cf32, or cs16 at half the size.")] = "cf32",
    out: Annotated[Path | None, Option(metavar="NAME", help="The same as NAME.")] = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Record IQ as SigMF."""
    from sdrsearch.jobs.record import Recorded, Written, record

    def job(out: Path | None, save: bool, listeners: Any) -> Recorded:
        settings: dict[str, Any] = {
            "center": center,
            "duration": duration,
            "format": format,
            "seed": seed,
        }
        return record(out=out, listeners=listeners, **settings | radio_options)

    def progress(event: object) -> str | None:
        if isinstance(event, Written):
            return f"Recorded {event.seconds:.1f} of {event.of_seconds:g} s"
        return None

    if name and out:
        raise InputError(f"both {name} and --out {out} name the recording; give one of them")
    if "radio" not in radio_options:
        output.tell_user("No --radio was given, so this is the built-in simulated scene.")
    output.run_job(job, progress, as_json=as_json, out=name or out, no_save=False)
