from typing import Annotated

from typer import Option

from sdrsearch.cli import options, output

_DEFAULT_VARIANCE = 0.05


def command(
    bins: Annotated[int, Option(metavar="M", help="Number of bins.")] = 1024,
    variance: Annotated[
        float | None, Option(help="Noise variance of one bin; 0.05 if no law is given.")
    ] = None,
    total_variance: Annotated[
        float | None, Option(help="Noise variance of all the bins together.")
    ] = None,
    exponent: Annotated[float, Option(help="Variance grows as the set's size to this power.")] = 1,
    hard: Annotated[bool, Option("--hard", help="Cut each answer at ½.")] = False,
    flip: Annotated[
        float | None, Option(help="Yes-or-no answers, flipped with this probability.")
    ] = None,
    flip_slope: Annotated[float, Option(help="Add this × size/bins to the flip.")] = 0,
    noise: Annotated[str | None, Option(metavar="FILE.py:CLASS", help="Your own law.")] = None,
    error: options.Error = 0.01,
    ejs: Annotated[
        float | None,
        Option(metavar="BITS", help="A policy's least EJS; by default, C at half the bins."),
    ] = None,
    trials: Annotated[int, Option(help="Searches simulated to estimate K(α); 0 for none.")] = 400,
    seed: Annotated[int, Option(help="Seed of that simulation.")] = 0,
    as_json: options.Json = False,
) -> None:
    """Say what theory says a search must and can cost."""
    from sdrsearch.jobs.bounds import bounds

    if (variance, total_variance, flip, noise) == (None,) * 4:
        variance = _DEFAULT_VARIANCE
        output.tell_user(f"No noise law given, so using --variance {variance}.")
    result = bounds(
        bins=bins,
        variance=variance,
        total_variance=total_variance,
        exponent=exponent,
        hard=hard,
        flip=flip,
        flip_slope=flip_slope,
        noise=noise,
        error=error,
        ejs=ejs,
        trials=trials,
        seed=seed,
    )
    output.print_result(result, as_json)
