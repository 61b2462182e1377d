"""Regret against theory: Lattimore and Szepesvári, Bandit Algorithms, chapters 6 and 7."""

import math

import numpy as np
import pytest
from scipy.special import ndtr

from sdrsearch.tuning import arms, catalogue
from sdrsearch.tuning.policy import Doubling
from sdrsearch.tuning.space import Space
from sdrsearch.tuning.trial import run_trial


def regret_curves(start, gap, steps, runs):
    """Runs × steps of cumulative regret on two arms with unit Gaussian noise."""
    lost = np.zeros((runs, steps))
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        policy = start(rng)
        for step, noise in enumerate(rng.standard_normal(steps).tolist()):
            arm = policy.ask()
            policy.tell(arm, noise - gap * arm)
            lost[seed, step] = gap * arm
    return lost.cumsum(axis=1)


def named(name, budget=None, **options):
    """A policy as `Tuner` builds it, on arms 0 and 1."""

    def start(rng):
        space = Space({"arm": [0, 1]})
        return catalogue.build(name, options, space, "balanced", budget, rng)[0]._policy

    return start


def exact_commit_regret(gap, pulls, steps):
    return pulls * gap + (steps - 2 * pulls) * gap * ndtr(-gap * math.sqrt(pulls / 2))


def close_to(regrets, expected):
    return abs(regrets.mean() - expected) < 3.5 * regrets.std() / math.sqrt(len(regrets))


@pytest.mark.parametrize(("gap", "pulls"), [(0.5, 4), (0.3, 15)])
def test_explore_then_commit_has_its_exact_regret(gap, pulls):
    regrets = regret_curves(named("etc", 100, pulls=pulls), gap, 100, 500)[:, -1]
    assert close_to(regrets, exact_commit_regret(gap, pulls, 100))


def test_explore_then_commit_grows_as_n_to_the_two_thirds():
    short, long = (regret_curves(named("etc", n), 2.0, n, 10)[:, -1].mean() for n in (128, 4096))
    assert math.log(long / short, 32) == pytest.approx(2 / 3, abs=0.03)


def test_adaptive_commit_meets_the_logarithmic_bound_without_knowing_the_gap():
    for gap in (0.3, 1.0):
        regret = regret_curves(named("etc-adaptive", 2000), gap, 2000, 30)[:, -1].mean()
        # The bound of fixed exploration with the best length for a known gap.
        assert regret < gap + 4 / gap * (1 + math.log(2000 * gap**2 / 4))


def test_constant_epsilon_loses_epsilon_times_the_mean_gap_a_step():
    curves = regret_curves(named("epsilon-greedy", epsilon=0.2, decay=0), 1.0, 2000, 20)
    assert close_to((curves[:, -1] - curves[:, 999]) / 1000, 0.2 / 2)


def test_epsilon_falling_as_one_over_t_loses_logarithmically():
    curves = regret_curves(named("epsilon-greedy", epsilon=20, decay=1), 1.0, 3200, 20)
    for early, late in ((200, 800), (800, 3200)):
        assert close_to(curves[:, late - 1] - curves[:, early - 1], 20 * math.log(4))


def test_the_default_epsilon_loses_as_n_to_the_two_thirds():
    curves = regret_curves(named("epsilon-greedy"), 2.0, 3200, 20).mean(axis=0)
    assert math.log(curves[3199] / curves[399], 8) == pytest.approx(2 / 3, abs=0.08)


def test_a_schedule_of_the_users_own_is_followed():
    start = named("epsilon-greedy", epsilon=lambda step: float(step <= 100))
    curves = regret_curves(start, 3.0, 300, 10)
    assert close_to(curves[:, 99], 150)
    assert np.array_equal(curves[:, 99], curves[:, -1])


@pytest.mark.parametrize("name", ["ucb", "thompson"])
def test_index_policies_lose_logarithmically(name):
    gap, steps = 0.5, 2000
    curves = regret_curves(named(name), gap, steps, 20).mean(axis=0)
    assert curves[-1] < 1.5 * 2 * math.log(steps) / gap  # Lai and Robbins' rate, with slack
    assert curves[-1] - curves[999] < curves[999] / 2


def test_doubling_stays_within_its_constant():
    gap, steps = 0.5, 8 * (2**7 - 1)
    doubled = regret_curves(named("etc"), gap, steps, 60)[:, -1]
    horizons = 8 * 2 ** np.arange(7)
    each = [exact_commit_regret(gap, math.ceil((n / 2) ** (2 / 3)), n) for n in horizons]
    assert close_to(doubled, sum(each))
    knowing = exact_commit_regret(gap, math.ceil((steps / 2) ** (2 / 3)), steps)
    assert knowing < doubled.mean() < knowing * 2 ** (2 / 3) / (2 ** (2 / 3) - 1)


def test_doubling_keeps_root_n_regret_at_every_step():
    def start(rng):
        return Doubling(lambda n: arms.ExploreThenCommit(2, rng, math.isqrt(n)), 4, "double")

    # So wide a gap is never misjudged, and a known horizon n then costs gap·√n.
    curve = regret_curves(start, 20.0, 5000, 1)[0]
    ratios = curve / (20 * np.sqrt(np.arange(1, 5001)))
    assert 3 < ratios.max() < math.sqrt(2) / (math.sqrt(2) - 1)


def test_squaring_keeps_logarithmic_regret_and_doubling_does_not():
    def worst_ratio(growth):
        def start(rng):
            return Doubling(lambda n: arms.ExploreThenCommit(2, rng, int(math.log2(n))), 4, growth)

        curve = regret_curves(start, 20.0, 20_000, 1)[0]
        return (curve[3:] / (20 * np.log2(np.arange(4, 20_001)))).max()

    assert worst_ratio("square") <= 4 < worst_ratio("double")


def test_a_trial_repeats_with_its_seed():
    first, again, other = (run_trial("branin2", budget=15, seed=seed) for seed in (3, 3, 4))
    assert first.cumulative_regret == again.cumulative_regret != other.cumulative_regret
    assert first.simple_regret == again.simple_regret
