"""Experiment design on a user's own hypotheses and actions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from sdrsearch.engine.checks import checked_error, checked_prior, log_of, normalised, whole_number
from sdrsearch.engine.noise import MAX_LOG_RATIO, gaussian_outcomes, impossible
from sdrsearch.engine.optimum import STOP, Array, Decide, Optimum, next_posteriors, solve
from sdrsearch.engine.user_code import load_named, users_code
from sdrsearch.errors import InputError

Uncertainty = Callable[[Array], float]
"""A concave function of one posterior."""

EXPERIMENT_POLICIES = ("max-ejs", "max-mi", "random", "optimal")
MAX_ENTRIES = 2**24
_POINTS = 64
_TINY = 1e-300


def entropy(posteriors: Array) -> Array:
    """In nats, along the last axis. Its expected fall is the mutual information."""
    return np.asarray(-(posteriors * np.log(np.maximum(posteriors, _TINY))).sum(axis=-1))


def log_odds(posteriors: Array) -> Array:
    """Σ ρ ln((1−ρ)/ρ), along the last axis. Its expected fall is the EJS divergence."""
    likely = posteriors > 0.75
    # 1 − ρ has no digits left near 1, so there the other hypotheses are added up.
    rest = np.where(likely, (posteriors * ~likely).sum(axis=-1, keepdims=True), 1 - posteriors)
    return np.asarray((posteriors * np.log(np.maximum(rest, _TINY))).sum(-1) + entropy(posteriors))


def _numbers(name: str, values: ArrayLike, axes: str) -> Array:
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a full array of numbers, {axes}") from error
    if array.ndim != axes.count("×") + 1 or not array.size or not np.isfinite(array).all():
        raise InputError(f"{name} has shape {array.shape}; give finite numbers, {axes}")
    if array.size > MAX_ENTRIES:
        raise InputError(f"{name} has {array.size:,} entries; the limit is {MAX_ENTRIES:,}")
    return array


class Experiment:
    """`likelihood[a, h, y]` is the chance of outcome y from action a under hypothesis h."""

    def __init__(self, likelihood: ArrayLike) -> None:
        table = _numbers("likelihood", likelihood, "actions × hypotheses × outcomes")
        if table.min() < 0 or not np.allclose(table.sum(axis=2), 1, atol=1e-3):
            raise InputError(
                "likelihood: the chances of each action's outcomes under each hypothesis must "
                "sum to 1, with none negative; the axes are actions × hypotheses × outcomes"
            )
        self._table: Array = table / table.sum(axis=2, keepdims=True)
        self.actions, self.hypotheses = table.shape[:2]
        self._optima: dict[tuple[float, ...], Optimum] = {}

    @staticmethod
    def gaussian(means: ArrayLike, deviation: ArrayLike = 1.0) -> "Experiment":
        """Action a gives N(means[a, h], deviation²). Give one deviation, or one an action."""
        return _GaussianExperiment(means, deviation)

    def likelihood(self, points: int = _POINTS) -> Array:
        """The law as a table. A continuous outcome is put on `points` points."""
        return self._table

    def log_likelihoods(self, action: int, outcome: float) -> Array:
        """ln p(outcome) under each hypothesis."""
        column = whole_number("the outcome", outcome, 0, self._table.shape[2] - 1)
        return log_of(self._table[action, :, column])

    def sample(self, action: int, hypothesis: int, rng: Generator) -> float:
        below = np.cumsum(self._table[action, hypothesis])[:-1]
        return int(np.searchsorted(below, rng.random(), side="right"))

    def utilities(self, posterior: ArrayLike, measure: str | Uncertainty = "max-mi") -> Array:
        """V(ρ) − E V(next ρ) for each action, with V that of "max-mi", "max-ejs" or your own."""
        posteriors = checked_prior(posterior, self.hypotheses)[None]
        return np.asarray(self._utilities(posteriors, _measure(measure))[0])

    def _utilities(self, posteriors: Array, measure: Callable[[Array], Array]) -> Array:
        chances, after = next_posteriors(self._table, posteriors)
        return np.asarray(measure(posteriors)[:, None] - (chances * measure(after)).sum(axis=-1))

    def optimum(self, prior: Array, error: float) -> Optimum:
        key = (error, *prior)
        if key not in self._optima:
            self._optima[key] = solve(self.likelihood, prior, error)
        return self._optima[key]

    def chooser(
        self, policy: str | Uncertainty, prior: Array, error: float, rng: Generator
    ) -> Decide:
        """The policy as a function from posteriors to actions."""
        laws = self._table.transpose(1, 0, 2)[prior > 0]
        if len({law.tobytes() for law in laws}) < len(laws):
            raise InputError("no action tells two of the hypotheses apart; merge them or add one")
        if policy == "optimal":
            optimum = self.optimum(prior, error)
            return lambda rows: optimum.action_costs(rows).argmin(axis=1)
        if policy == "random":
            return lambda rows: rng.integers(self.actions, size=len(rows))
        measure = _measure(policy)

        def best(rows: Array) -> NDArray[np.intp]:
            pieces = np.array_split(rows, min(len(rows), 1 + len(rows) * self._table.size // 2**20))
            return np.concatenate([self._utilities(p, measure).argmax(axis=1) for p in pieces])

        return best


class _GaussianExperiment(Experiment):
    def __init__(self, means: ArrayLike, deviation: ArrayLike) -> None:
        self._means = _numbers("means", means, "actions × hypotheses")
        deviations = _numbers("deviation", np.atleast_1d(deviation), "one an action")
        if deviations.min() <= 0 or len(deviations) not in (1, len(self._means)):
            raise InputError("deviation must be one positive number, or one for each action")
        if self._means.size * _POINTS > MAX_ENTRIES:
            raise InputError(
                f"means has {self._means.size:,} entries; the limit is {MAX_ENTRIES // _POINTS:,}"
            )
        self._deviations = np.broadcast_to(deviations, len(self._means))
        super().__init__(self.likelihood())

    def likelihood(self, points: int = _POINTS) -> Array:
        scaled = self._means / self._deviations[:, None]
        # Means that lie far apart each need points of their own.
        width = max(np.minimum(np.diff(np.sort(row)), 12).sum() for row in scaled)
        points = max(points, int(width) + 16)
        return np.exp([gaussian_outcomes(row, np.ones(len(row)), points) for row in scaled])

    def log_likelihoods(self, action: int, outcome: float) -> Array:
        return np.asarray(-0.5 * ((outcome - self._means[action]) / self._deviations[action]) ** 2)

    def sample(self, action: int, hypothesis: int, rng: Generator) -> float:
        return float(rng.normal(self._means[action, hypothesis], self._deviations[action]))


def _measure(policy: str | Uncertainty) -> Callable[[Array], Array]:
    if policy in ("max-mi", "max-ejs"):
        return entropy if policy == "max-mi" else log_odds
    function = load_named(policy) if isinstance(policy, str) and ":" in policy else policy
    if not callable(function):
        raise InputError(
            f"policy is {policy!r}; use one of {', '.join(EXPERIMENT_POLICIES)}, "
            "or an uncertainty measure: a function of the posterior"
        )
    each = np.vectorize(function, signature="(n)->()", otypes=[float])

    def measure(posteriors: Array) -> Array:
        with users_code("the uncertainty measure"):
            values = np.asarray(each(posteriors))
        if not np.isfinite(values).all():
            raise InputError("the uncertainty measure is not finite; define it where ρ has zeros")
        return values

    return measure


@dataclass(frozen=True)
class ExperimentResult:
    hypothesis: int
    probability: float
    queries: int


class ExperimentSearch:
    """Ask for an action, do it, and tell its outcome, until `done`.

    `policy` is "max-ejs", "max-mi", "random", "optimal", or an uncertainty measure: then the
    action is the one that is expected to lower it most.
    """

    def __init__(
        self,
        experiment: Experiment,
        policy: str | Uncertainty = "max-ejs",
        error: float = 0.01,
        seed: int | Generator | None = None,
        *,
        prior: ArrayLike | None = None,
    ) -> None:
        self.experiment = experiment
        count, error = experiment.hypotheses, checked_error(error)
        self.prior = checked_prior(np.ones(count) if prior is None else prior, count)
        self._choose = experiment.chooser(policy, self.prior, error, np.random.default_rng(seed))
        self._optimum = experiment.optimum(self.prior, error) if policy == "optimal" else None
        self._sure = 1 - error
        self._logs = log_of(self.prior)
        self._told = 0

    @property
    def posterior(self) -> Array:
        return normalised(self._logs)

    @property
    def done(self) -> bool:
        if self._optimum:
            return bool(self._optimum.decide(self.posterior[None])[0] == STOP)
        return bool(self.posterior.max() >= self._sure)

    def ask(self) -> int:
        return int(self._choose(self.posterior[None])[0])

    def tell(self, action: int, outcome: float) -> None:
        action = whole_number("the action", action, 0, self.experiment.actions - 1)
        logs = self.experiment.log_likelihoods(action, outcome)
        if not np.isfinite(logs.max()):
            raise impossible(outcome)
        self._logs += np.maximum(logs - logs.max(), -MAX_LOG_RATIO)
        self._told += 1

    @property
    def result(self) -> ExperimentResult:
        posterior = self.posterior
        return ExperimentResult(int(posterior.argmax()), float(posterior.max()), self._told)
