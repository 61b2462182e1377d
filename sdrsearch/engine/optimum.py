"""The best sequential test for a handful of hypotheses, by value iteration on the simplex.

    V(ρ) = min(L·(1 − max ρ), 1 + min_a E V(next ρ)),   with L set so that the error is ε.

A likelihood here is an array of actions × hypotheses × outcomes.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sdrsearch.errors import InputError

Array = NDArray[np.float64]
Decide = Callable[[Array], NDArray[np.intp]]
"""From posteriors (runs × hypotheses) to each one's action, or STOP."""

STOP = -1
MAX_HYPOTHESES = 6
FINE_POINTS = 256
MAX_STEPS = 5000

_COARSE_POINTS = 24
_WARP = 3
"""Nodes lie at ρ ∝ k³, which crowds them near the faces, where a search ends."""
_MAX_TRANSITIONS = 600_000
_MAX_NODES = 150_000
_CALIBRATION_RUNS = 6000


class _Grid:
    """Nodes on the simplex, with interpolation in Freudenthal's triangulation.

    With `by_rank`, hypotheses are interchangeable, and only the sorted corner is held.
    """

    def __init__(self, hypotheses: int, most_nodes: int, by_rank: bool) -> None:
        self.by_rank = by_rank
        # The sorted corner has a rim of unsorted nodes, about as large as itself.
        copies = max(1, math.factorial(hypotheses) // hypotheses) if by_rank else 1
        self._steps = hypotheses
        while self._steps < 400 and math.comb(self._steps + hypotheses, hypotheses - 1) <= min(
            most_nodes * copies, _MAX_NODES
        ):
            self._steps += 1
        cuts = np.array(
            list(itertools.combinations_with_replacement(range(self._steps + 1), hypotheses - 1))
        )
        counts = np.diff(cuts, axis=1, prepend=0, append=self._steps)
        if by_rank:
            keep = (counts - np.minimum.accumulate(counts, axis=1)).max(axis=1) <= 1
            cuts, counts = cuts[keep], counts[keep]
        self._radix = (self._steps + 2) ** np.arange(hypotheses - 2, -1, -1)
        self._keys = cuts @ self._radix
        self.nodes = counts**_WARP / (counts**_WARP).sum(axis=1, keepdims=True)

    def locate(self, posteriors: Array) -> tuple[NDArray[np.intp], Array]:
        """The corners of each posterior's cell, and their weights."""
        if self.by_rank:
            posteriors = -np.sort(-posteriors, axis=1)
        sums = np.cumsum(posteriors ** (1 / _WARP), axis=1)
        floor, fraction = np.divmod((sums[:, :-1] / sums[:, -1:] * self._steps).round(9), 1)
        order = np.argsort(-fraction, axis=1)
        weights = -np.diff(np.take_along_axis(fraction, order, 1), axis=1, prepend=1, append=0)
        moves = np.column_stack([floor.astype(np.int64) @ self._radix, self._radix[order]])
        # A corner that is not a node has weight zero, so any index will do for it.
        corners = np.searchsorted(self._keys, np.cumsum(moves, axis=1))
        return np.minimum(corners, len(self._keys) - 1), weights


@dataclass(frozen=True)
class Optimum:
    penalty: float
    """L: the price of a wrong answer, in queries."""
    _grid: _Grid
    _costs: Array

    def action_costs(self, posteriors: Array) -> Array:
        """1 + E V(next ρ), as runs × actions."""
        corners, weights = self._grid.locate(posteriors)
        return np.asarray(np.einsum("rc,rca->ra", weights, self._costs[corners]))

    def decide(self, posteriors: Array) -> NDArray[np.intp]:
        costs = self.action_costs(posteriors)
        stop = self.penalty * (1 - posteriors.max(axis=1)) <= costs.min(axis=1)
        return np.where(stop, STOP, costs.argmin(axis=1))


def next_posteriors(likelihood: Array, posteriors: Array) -> tuple[Array, Array]:
    """Each outcome's chance (runs × actions × outcomes), and the posterior after it."""
    joint = posteriors[:, None, None, :] * likelihood.transpose(0, 2, 1)
    chances = joint.sum(axis=-1, keepdims=True)
    after = np.broadcast_to(posteriors[:, None, None, :], joint.shape).copy()
    np.divide(joint, chances, out=after, where=chances > 0)
    return chances[..., 0], after


def simulate(
    likelihood: Array, prior: Array, decide: Decide, runs: int, seed: int, by_rank: bool = False
) -> tuple[Array, Array]:
    """Each run's number of queries, and its chance of being wrong when it stopped."""
    rng = np.random.default_rng(seed)
    below = np.cumsum(likelihood, axis=2)[..., :-1]
    truth = rng.choice(len(prior), runs, p=prior)
    posteriors, queries, live = np.tile(prior, (runs, 1)), np.zeros(runs), np.arange(runs)
    for _ in range(MAX_STEPS):
        actions = decide(posteriors[live])
        live, actions = live[actions != STOP], actions[actions != STOP]
        if not live.size:
            return queries, 1 - posteriors.max(axis=1)
        now = posteriors[live]
        if by_rank:
            order = np.argsort(-now, axis=1, kind="stable")
            now = np.take_along_axis(now, order, 1)
            truth[live] = (order == truth[live, None]).argmax(axis=1)
        outcomes = (below[actions, truth[live]] < rng.random(runs)[live, None]).sum(axis=1)
        now *= likelihood[actions, :, outcomes]
        posteriors[live] = now / now.sum(axis=1, keepdims=True)
        queries[live] += 1
    raise InputError(
        f"a run took more than {MAX_STEPS:,} queries; lower the noise or raise the error"
    )


def solve(
    likelihood: Callable[[int], Array], prior: Array, error: float, by_rank: bool = False
) -> Optimum:
    """`likelihood(n)` gives the law on about n outcomes."""
    from scipy.sparse import csr_array

    coarse, fine = likelihood(_COARSE_POINTS), likelihood(FINE_POINTS)
    actions, hypotheses, outcomes = coarse.shape
    if hypotheses > MAX_HYPOTHESES or actions * outcomes > 4096:
        raise InputError(
            f"policy optimal takes at most {MAX_HYPOTHESES} hypotheses and 4,096 pairs of action "
            f"and outcome, not {hypotheses} and {actions * outcomes:,}; use max-ejs"
        )
    grid = _Grid(hypotheses, min(_MAX_TRANSITIONS // (actions * outcomes), 12_000), by_rank)
    chances, after = next_posteriors(coarse, grid.nodes)
    corners, weights = grid.locate(after.reshape(-1, hypotheses))
    rows = np.arange(0, weights.size + 1, hypotheses)
    interpolate = csr_array((weights.ravel(), corners.ravel(), rows), (len(corners), len(chances)))
    doubt = 1 - after.max(axis=-1).ravel()
    going_on = np.zeros(len(chances))

    def optimum_at(penalty: float) -> Optimum:
        stopping = penalty * doubt
        for _ in range(MAX_STEPS):
            value = np.minimum(stopping, interpolate @ going_on).reshape(chances.shape)
            costs = 1 + np.einsum("nao,nao->na", chances, value)
            change = np.abs(costs.min(axis=1) - going_on).max()
            going_on[:] = costs.min(axis=1)
            if change < 2e-3:
                break
        return Optimum(penalty, grid, costs)

    def error_of(optimum: Optimum) -> float:
        _, wrong = simulate(fine, prior, optimum.decide, _CALIBRATION_RUNS, 0, by_rank)
        return float(wrong.mean() + 2 * wrong.std() / math.sqrt(len(wrong)))

    return _cheapest(optimum_at, error_of, error)


def _cheapest(
    optimum_at: Callable[[float], Optimum], error_of: Callable[[Optimum], float], error: float
) -> Optimum:
    """The optimum at the least L that meets the error. The error falls about as 1/L."""
    low, high, penalty = 1.0, math.inf, 1 / error
    best = None
    for _ in range(30):
        optimum = optimum_at(penalty)
        ratio = error_of(optimum) / error
        if ratio <= 1:
            best, high = optimum, penalty
        else:
            low = penalty
        if 0.97 <= ratio <= 1 or high < 1.02 * low:
            break
        guess = penalty * min(max(ratio * 1.015, 0.1), 10)
        penalty = guess if low < guess < high else math.sqrt(low * high)
    if best is None:
        raise InputError(f"no policy reaches an error of {error:g}; lower the noise or raise it")
    return best
