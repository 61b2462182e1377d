"""The policies by name, with their options."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field

from sdrsearch.errors import InputError
from sdrsearch.files import Strict, validate
from sdrsearch.tuning import arms
from sdrsearch.tuning.model import Model
from sdrsearch.tuning.policy import Doubling, Policy
from sdrsearch.tuning.space import Floats, Space
from sdrsearch.tuning.ucb import APPETITES, GpTree, GpUcb

_EXPLORATION = {"balanced": 1.0, "final": 2.0, "cumulative": 0.5}
_FIRST_GP_HORIZON = 32


class _Options(Strict):
    pass


class _Restarted(_Options):
    doubling: Literal["double", "square"] | None = None


class _KnownNoise(_Options):
    noise_sd: float | None = Field(None, gt=0)


class _FixedCommit(_Restarted):
    pulls: int | None = Field(None, ge=1)


class _AdaptiveCommit(_Restarted, _KnownNoise):
    pass


class _Epsilon(_Options):
    epsilon: float | Callable[[int], float] | None = None
    decay: float = Field(1 / 3, ge=0, le=2)


POLICIES: dict[str, type[_Options]] = {
    "gp-ucb": _Restarted,
    "gp-tree": _Options,
    "etc": _FixedCommit,
    "etc-adaptive": _AdaptiveCommit,
    "epsilon-greedy": _Epsilon,
    "ucb": _KnownNoise,
    "thompson": _KnownNoise,
}


def build(
    name: str,
    given: Mapping[str, Any],
    space: Space,
    goal: str,
    budget: int | None,
    rng: np.random.Generator,
) -> tuple[Policy[Floats], Model | arms.ArmEstimator]:
    """A policy, and the estimator that shares its assumptions, which may be its own `model`."""
    name, goal = str(name).lower().replace("_", "-"), str(goal).lower()
    if name not in POLICIES:
        raise InputError(f"there is no tuning policy {name!r}; use one of {', '.join(POLICIES)}")
    if goal not in APPETITES:
        raise InputError(f"there is no goal {goal!r}; use one of {', '.join(APPETITES)}")
    options: Any = validate(POLICIES[name], given, f"policy {name}")
    if name == "gp-tree":
        tree = GpTree(space, rng, goal)
        return tree, tree.model
    if name == "gp-ucb":

        def start(horizon: int | None) -> GpUcb:
            return GpUcb(space, rng, goal, horizon)

        if options.doubling:
            return Doubling(start, _FIRST_GP_HORIZON, options.doubling), Model(space)
        whole = start(budget)
        return whole, whole.model
    if space.size > arms.MAX_ARMS:
        count = "infinitely many" if space.size == math.inf else f"{space.size:,.0f}"
        raise InputError(
            f"policy {name} takes at most {arms.MAX_ARMS:,} settings, and there are "
            f"{count}; give every range a step, or use gp-ucb"
        )
    grid = arms.Grid(space)
    policy = _arm_policy(name, options, len(grid.points), _EXPLORATION[goal], budget, rng)
    return arms.OnGrid(grid, policy), arms.ArmEstimator(grid)


def _arm_policy(
    name: str,
    options: Any,
    count: int,
    exploration: float,
    budget: int | None,
    rng: np.random.Generator,
) -> Policy[int]:
    if name == "ucb":
        return arms.UpperBound(count, rng, options.noise_sd, exploration)
    if name == "thompson":
        return arms.Thompson(count, rng, options.noise_sd, exploration)
    if name == "epsilon-greedy":
        return arms.EpsilonGreedy(count, rng, _schedule(options, count, exploration))

    def start(horizon: int) -> Policy[int]:
        if name == "etc-adaptive":
            return arms.AdaptiveCommit(count, rng, options.noise_sd, exploration, horizon)
        pulls = options.pulls or math.ceil(exploration * (horizon / count) ** (2 / 3))
        return arms.ExploreThenCommit(count, rng, pulls)

    if budget and not options.doubling:
        return start(budget)
    growth = options.doubling or ("square" if name == "etc-adaptive" else "double")
    return Doubling(start, 4 * count, growth)


def _schedule(options: _Epsilon, count: int, exploration: float) -> Callable[[int], float]:
    if callable(options.epsilon):
        return options.epsilon
    epsilon = exploration / 2 if options.epsilon is None else options.epsilon
    if epsilon < 0:
        raise InputError(f"epsilon is {epsilon}; it must be 0 or more")
    return lambda step: epsilon * (count / step) ** options.decay
