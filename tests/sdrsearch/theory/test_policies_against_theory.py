import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import entropy, norm

import sdrsearch
from sdrsearch import GaussianNoise, Search
from sdrsearch.engine import BinaryNoise, HardDecisions
from sdrsearch.engine.information import blind_information
from sdrsearch.engine.policies import POLICIES
from sdrsearch.theory.bounds import converse, hard_capacity
from sdrsearch.theory.simulation import simulate_search


def rows(policies, trials, **settings):
    study = {"policies": policies, "trials": trials, "settings": settings, "bounds": False}
    return {row["policy"]: row for row in sdrsearch.trials(study, workers=1, save=False).rows}


def length(*settings):
    return simulate_search(Search(*settings), np.random.default_rng(0)).queries


@pytest.mark.parametrize(
    ("bins", "variance", "error", "sweep", "bound"),
    [
        (128, 0.05, 0.01, 256, 72.1),
        (128, 0.5, 0.01, 1792, 621.7),
        (1024, 0.01, 0.001, 1024, 159.2),
        (1024, 0.05, 0.001, 3072, 728.4),
    ],
)
def test_no_fixed_search_beats_the_converse(bins, variance, error, sweep, bound):
    noise = GaussianNoise(variance)
    assert converse(bins, noise, error).queries == pytest.approx(bound, rel=0.002)
    assert length(bins, noise, "sweep", error) == sweep > bound
    assert length(bins, noise, "random", error) > bound


@pytest.mark.parametrize("variance", [0.2, 1, 5])
def test_a_sweep_is_as_short_as_its_error_allows(variance):
    def wrong(rounds):
        lead = math.sqrt(rounds / variance)
        return 1 - quad(lambda x: norm.pdf(x) * norm.cdf(x + lead) ** 19, -9, 9)[0]

    rounds = length(20, GaussianNoise(variance), "sweep", 0.01) // 20
    assert wrong(rounds) <= 0.01 < wrong(rounds - 1)


def test_the_converse_of_a_binary_channel_is_its_capacity():
    blind = converse(64, BinaryNoise(0.1), 0.01)
    assert blind.q_star == 0.5
    assert blind.information_bits == pytest.approx(1 - entropy([0.1, 0.9], base=2))


def test_the_capacity_of_the_cut_channel():
    flip = norm.sf(1 / (2 * math.sqrt(0.05 * 6)))
    expected = 1 - entropy([flip, 1 - flip], base=2)
    assert hard_capacity(GaussianNoise(0.05), 6) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("size", [1, 5, 30])
def test_blackwell_cutting_or_adding_noise_loses_information(size):
    soft = GaussianNoise(0.05)
    for worse in (HardDecisions(soft), GaussianNoise(0.06)):
        assert blind_information(worse, 64, size) < blind_information(soft, 64, size)


def test_mean_queries_agree_with_an_independent_implementation():
    found = rows(["sortpm", "singleton", "sortpm-plus"], 2000, bins=128, variance=0.05)
    assert found["sortpm"]["mean_cost"] == pytest.approx(30.4, rel=0.04)
    assert found["singleton"]["mean_cost"] == pytest.approx(66.4, rel=0.04)
    assert found["sortpm-plus"]["mean_cost"] < 24.7


def test_every_policy_keeps_the_error_and_none_beats_the_optimum():
    found = rows(list(POLICIES), 300, bins=3, variance=0.5, error=0.05)
    for row in found.values():
        assert row["error_rate_low"] <= 0.05, row
        assert row["gap_to_optimal"] >= 0, row


def test_an_unknown_speed_halves_the_rate():
    def mean(**motion):
        return rows(["sortpm"], 200, bins=64, flip=0.1, **motion)["sortpm"]["mean_cost"]

    capacity = 1 - entropy([0.1, 0.9], base=2)
    assert mean(max_speed=32) - mean() == pytest.approx(math.log2(64) / capacity, rel=0.2)


def test_bounds_command(cli):
    answer = cli("bounds", "--bins", 128, "--variance", 0.05, "--json").json
    blind, sortpm, gain = answer["non_adaptive"], answer["sortpm"], answer["adaptivity_gain"]
    bits = math.log2(128 / 0.01) + math.log2(7)
    assert sortpm["queries"] == pytest.approx(
        bits / sortpm["capacity_bits"] + sortpm["simulated_k"]
    )
    assert 30.4 < sortpm["queries"] < blind["queries"]
    assert gain["by_simulation"] == pytest.approx(72.1 - 30.4, abs=3)
    assert answer["ejs"]["queries"] * answer["ejs"]["least_ejs_bits"] == pytest.approx(
        7 + 6.6439, 1e-4
    )
    assert "estimated by simulation" in cli("bounds", "--bins", 16).out


def test_a_wide_band_costs_its_leading_term(cli):
    answer = cli("bounds", "--bins", 2**24, "--variance", 0.05, "--error", 1e-6, "--json").json
    leading = answer["adaptivity_gain"]["fixed_resolution"]
    assert answer["non_adaptive"]["queries"] == pytest.approx(leading, rel=0.01)
    assert answer["sortpm"] is None


@pytest.mark.parametrize(
    "flags", [("--bins", 1), ("--variance", -1), ("--variance", 1, "--flip", 0.1), ("--error", 2)]
)
def test_bounds_refuses_bad_flags(cli, flags):
    outcome = cli("bounds", *flags)
    assert outcome.code == 2
    assert flags[-2].removeprefix("--") in outcome.err
