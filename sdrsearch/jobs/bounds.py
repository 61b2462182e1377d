"""What theory says a search must and can cost."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from sdrsearch.engine.checks import number_between, whole_number
from sdrsearch.engine.noise import GaussianNoise
from sdrsearch.engine.search import MAX_BINS
from sdrsearch.files import validate_flags
from sdrsearch.runs.journal import Record
from sdrsearch.theory import bounds as theory
from sdrsearch.theory.laws import LawSettings


@dataclass(frozen=True)
class EjsBound:
    queries: float
    """Without the bound's additive constant."""
    least_ejs_bits: float


@dataclass(frozen=True)
class Gain:
    """The converse less an adaptive cost, in queries."""

    by_bound: float | None
    by_simulation: float | None
    fixed_band_per_bit: float | None
    """Its limit over log M as a band of this total noise is cut ever finer: 1/I(q*) − 1."""
    fixed_resolution: float | None
    """Its leading term as the band widens at this noise per bin: 2 ln 2 · σ² M log M."""


@dataclass(frozen=True)
class BoundsResult:
    bins: int
    error: float
    non_adaptive: theory.Converse
    sortpm: theory.SortPmBound | None
    ejs: EjsBound
    adaptivity_gain: Gain
    status: str = "finished"

    def to_json(self) -> Record:
        return asdict(self)

    def describe(self) -> str:
        blind, sortpm, gain = self.non_adaptive, self.sortpm, self.adaptivity_gain
        lines = [
            f"One target in {self.bins:,} bins, error {self.error:g}. Mean number of queries:",
            f"Non-adaptive   at least {blind.queries:,.1f}, with q* = {blind.q_star:.3g} "
            f"({blind.q_star * self.bins:,.1f} bins) and I(q*) = {blind.information_bits:.3g} bits",
        ]
        if sortpm:
            lines += [
                f"SortPM         at most {sortpm.queries:,.1f}, with α = {sortpm.alpha:.3g}, "
                f"C(α) = {sortpm.capacity_bits:.3g} bits and K(α) = {sortpm.simulated_k:,.1f} "
                "(estimated by simulation)",
                f"               simulated {sortpm.simulated_mean:,.1f} ± "
                f"{2 * sortpm.simulated_standard_error:,.1f} in {sortpm.trials} trials",
            ]
        else:
            lines.append(
                "SortPM         no bound: K(α) is simulated only with --trials above 0 and a "
                f"converse below {theory.MAX_SIMULATED_CONVERSE:,}"
            )
        lines.append(
            f"EJS ≥ C        at most {self.ejs.queries:,.1f} plus a constant over C, "
            f"with C = {self.ejs.least_ejs_bits:.3g} bits"
        )
        gains = [
            ("by SortPM's bound", gain.by_bound, ""),
            ("by simulation", gain.by_simulation, ""),
            ("fixed band, ever finer bins", gain.fixed_band_per_bit, " for each doubling of M"),
            ("fixed bins, ever wider band", gain.fixed_resolution, ", growing as σ² M log M"),
        ]
        known = [f"  {name}: {n:,.1f}{tail}" for name, n, tail in gains if n is not None]
        return "\n".join([*lines, *(["Adaptivity gain", *known] if known else [])])


def bounds(
    *, trials: int = 400, seed: int = 0, ejs: float | None = None, **law: Any
) -> BoundsResult:
    """The keywords are the options of `sdrsearch bounds`."""
    settings = validate_flags(LawSettings, law)
    bins, noise = whole_number("--bins", settings.bins, 2, MAX_BINS), settings.law()
    error = settings.error
    seed = whole_number("--seed", seed, 0, 2**64)
    blind = theory.converse(bins, noise, error)
    if ejs is None:
        ejs = theory.hard_capacity(noise.over(bins), bins // 2)
    else:
        number_between("--ejs", ejs, 1e-15, 64)
    sortpm = None
    if trials and blind.queries <= theory.MAX_SIMULATED_CONVERSE:
        sortpm = theory.sortpm_bound(bins, noise, error, trials, seed)
    regimes: tuple[float | None, float | None] = (None, None)
    if isinstance(noise, GaussianNoise) and noise.exponent == 1 and not callable(noise.variance):
        regimes = (1 / blind.information_bits - 1, 2 * noise.variance * bins * math.log(bins))
    return BoundsResult(
        bins,
        error,
        blind,
        sortpm,
        EjsBound(theory.ejs_bound(bins, error, ejs), ejs),
        Gain(
            blind.queries - sortpm.queries if sortpm else None,
            blind.queries - sortpm.simulated_mean if sortpm else None,
            *regimes,
        ),
    )
