import itertools

import numpy as np
import pytest

import sdrsearch
from sdrsearch import Tuner

SQUARE = {"x": (0.0, 1.0), "y": (0.0, 1.0)}
NOISE_SD = 0.1


def hill(x, y):
    return 10 - 8 * (x - 0.6) ** 2 - 8 * (y - 0.4) ** 2


def tuned(read, budget=50, parameters=SQUARE, **options):
    """`read(step, rng, **params)` gives a measurement."""
    tuner, rng = Tuner(parameters, budget, seed=0, **options), np.random.default_rng(1)
    for step in range(budget):
        params = tuner.ask()
        tuner.tell(params, read(step, rng, **params))
    return tuner.estimate


def told(read, count, parameters=SQUARE):
    tuner, rng = Tuner(parameters), np.random.default_rng(2)
    for step, point in enumerate(tuner.space.sample(count, rng)):
        params = tuner.space.decode(point)
        tuner.tell(params, read(step, rng, **params))
    return tuner.estimate


@pytest.mark.parametrize(("when", "size"), list(itertools.product([0, 20, 49], [1e9, 30, -30])))
def test_one_glitch_changes_neither_the_answer_nor_its_estimate(when, size):
    best = tuned(lambda step, rng, x, y: rng.normal(hill(x, y), NOISE_SD) + size * (step == when))
    assert hill(**best.params) > 10 - NOISE_SD
    assert 9.7 < best.low <= best.value <= best.high < 10.4
    assert best.set_aside in (1, 2)  # after a glitch, a far corner may be doubted too


@pytest.mark.parametrize(
    "extra",
    [
        lambda rng: NOISE_SD * rng.standard_cauchy(),
        lambda rng: (rng.random() < 0.06) * rng.choice([-50, 50]),
        lambda rng: (rng.random() < 0.06) * 1e3,
    ],
)
def test_heavy_tails_do_not_mislead(extra):
    best = tuned(lambda step, rng, x, y: rng.normal(hill(x, y), NOISE_SD) + extra(rng), 80)
    assert hill(**best.params) > 10 - 2 * NOISE_SD


def test_a_glitch_that_its_own_repeat_denies_is_set_aside_however_steep_the_response():
    tuner = Tuner({"x": (0.0, 1.0)})
    for x in [*np.linspace(0, 0.7, 5), *np.linspace(0.9, 1, 30)]:
        tuner.tell({"x": x}, 10 * x)
    tuner.tell({"x": 0.35}, 15)
    assert (tuner.best["x"] > 0.9, tuner.estimate.set_aside) == (True, 1)


def test_glitches_in_a_long_history_are_set_aside():
    best = told(
        lambda step, rng, x, y: rng.normal(hill(x, y), NOISE_SD) + 99 * (step % 200 == 7), 600
    )
    assert (best.set_aside, best.value) == (3, pytest.approx(10, abs=NOISE_SD))


def test_packets_lost_anywhere_alike_lower_the_estimate_and_leave_the_answer():
    best = told(lambda step, rng, x, y: rng.normal(hill(x, y), NOISE_SD) * (step % 10 != 3), 200)
    assert hill(**best.params) > 10 - NOISE_SD
    assert best.low < 9 < best.high
    assert best.value == pytest.approx(9, abs=0.3)


@pytest.mark.parametrize("floor_sd", [0, NOISE_SD])
def test_rare_losses_at_the_faster_rate_count_against_it(floor_sd):
    def read(step, rng, rate):
        lost = rate == "fast" and rng.random() < 0.15
        return rng.normal(0, floor_sd) if lost else rng.normal(10 + (rate == "fast") / 2, NOISE_SD)

    assert told(read, 240, {"rate": ["slow", "fast"]}).params == {"rate": "slow"}


def test_rare_successes_are_not_glitches():
    best = told(lambda step, rng, x, y: float(rng.random() < 0.2 * (x > 0.7)), 200)
    assert (best.params["x"] > 0.7, best.set_aside) == (True, 0)


@pytest.mark.parametrize("bottom", [0.0, -1e6])
def test_the_answer_is_near_a_cliff_and_not_over_it(bottom):
    best = tuned(lambda step, rng, x, y: rng.normal(5 + 5 * x if x < 0.7 else bottom, NOISE_SD), 70)
    assert 0.66 < best.params["x"] < 0.7
    assert best.value == pytest.approx(5 + 5 * best.params["x"], abs=2 * NOISE_SD)


def test_a_window_between_two_cliffs_is_used_to_its_edge():
    best = told(lambda step, rng, x, y: rng.normal(5 + 5 * x, NOISE_SD) * (0.2 < x < 0.8), 200)
    assert 0.76 < best.params["x"] < 0.8


def test_a_real_spike_is_measured_again_and_believed():
    best = tuned(
        lambda step, rng, channel: rng.normal(50 * (channel == "k"), 1),
        40,
        {"channel": list("abcdefghijkl")},
    )
    assert (best.params, best.value) == ({"channel": "k"}, pytest.approx(50, abs=2))


@pytest.mark.parametrize("policy", ["gp-tree", "ucb", "thompson", "etc"])
def test_other_policies_do_not_recommend_a_glitch(policy):
    reads = itertools.count()
    best = tuned(
        lambda step, rng, arm: rng.normal(arm, NOISE_SD) + 1e3 * (arm == 0 and not next(reads)),
        60,
        {"arm": [0, 1, 2, 3]},
        policy=policy,
    )
    assert best.params == {"arm": 3}


def test_a_study_says_what_it_set_aside():
    steps = itertools.count()
    result = sdrsearch.tune(
        measure=lambda x, y: hill(x, y) + 1e3 * (next(steps) == 9),
        parameters=SQUARE,
        budget=25,
        seed=0,
        save=False,
    )
    assert "1 set aside as wild" in result.describe()
    assert result.value == pytest.approx(10, abs=0.05)


def test_readings_far_out_on_a_tail_do_not_underflow():
    tuner = Tuner({"x": (0.0, 1.0)}, seed=0)
    for _ in range(8):
        params = tuner.ask()
        tuner.tell(params, 1e-200 * params["x"])
    assert tuner.estimate.value == pytest.approx(0, abs=1e-140)
