import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from sdrsearch import InputError
from sdrsearch.engine import Experiment, ExperimentSearch
from sdrsearch.engine.optimum import simulate
from sdrsearch.theory.simulation import simulate_experiment

SEEDS = st.integers(0, 10**6)
LOPSIDED = [[[0.7, 0.3], [0.99, 0.01]], [[0.99, 0.01], [0.7, 0.3]]]


def gini(posterior):
    return 1 - posterior @ posterior


@given(SEEDS)
def test_utilities_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    laws, rho = rng.dirichlet(np.ones(5), 4), rng.dirichlet(np.ones(4))
    information = sum(rho[i] * entropy(laws[i], rho @ laws) for i in range(4))
    ejs = sum(rho[i] * entropy(laws[i], rho @ laws - rho[i] * laws[i]) for i in range(4))
    assert Experiment([laws]).utilities(rho, "max-mi") == pytest.approx([information])
    assert Experiment([laws]).utilities(rho, "max-ejs") == pytest.approx([ejs])


@pytest.mark.parametrize("measure", ["max-mi", "max-ejs", gini, lambda rho: 1 - rho.max()])
@given(SEEDS)
def test_blackwell_a_noisier_copy_is_no_better(measure, seed):
    rng = np.random.default_rng(seed)
    laws, garbling = rng.dirichlet(np.ones(5), 4), rng.dirichlet(np.full(5, 0.3), 5)
    clean, noisy = Experiment([laws, laws @ garbling]).utilities(rng.dirichlet(np.ones(4)), measure)
    assert -1e-12 <= noisy <= clean + 1e-12


def test_near_certainty_only_ejs_confirms():
    experiment, sure = Experiment(LOPSIDED), [1 - 1e-9, 1e-9]
    assert experiment.utilities(sure, "max-mi").max() < 1e-8
    assert experiment.utilities(sure, "max-ejs")[0] == pytest.approx(entropy(*LOPSIDED[0]))


def test_the_optimum_of_one_test_is_walds():
    # Stopping at a lead of 3 errs 1/65 of the time and takes 5·63/65 queries; a lead of 2, 1/17.
    experiment, prior = Experiment([[[0.8, 0.2], [0.2, 0.8]]]), np.array([0.5, 0.5])
    decide = experiment.optimum(prior, 0.02).decide
    queries, wrong = simulate(experiment.likelihood(), prior, decide, 20_000, 1)
    assert wrong.mean() == pytest.approx(1 / 65)
    assert queries.mean() == pytest.approx(5 * 63 / 65, rel=0.02)


@pytest.mark.parametrize("policy", ["max-ejs", "max-mi", "random", "optimal"])
def test_a_gaussian_experiment_keeps_the_error(policy):
    experiment = Experiment.gaussian([[0, 1, 2], [2, 0, 0]], [1, 1.5])
    runs = [
        simulate_experiment(
            ExperimentSearch(experiment, policy, 0.1, i + 999), np.random.default_rng(i)
        )
        for i in range(200)
    ]
    assert sum(not run.right for run in runs) <= 30


def test_a_users_measure_picks_the_action():
    experiment = Experiment([[[0.6, 0.4], [0.4, 0.6]], [[0.9, 0.1], [0.1, 0.9]]])
    search = ExperimentSearch(experiment, gini)
    assert search.ask() == 1
    search.tell(1, 1)
    assert (search.result.hypothesis, search.result.probability) == (1, pytest.approx(0.9))


@pytest.mark.parametrize(
    ("likelihood", "words"),
    [([[0.5, 0.5]], "shape"), ([[[0.5, 0.6], [1, 0]]], "sum to 1"), ([[[1, 0], [1, 0]]], "apart")],
)
def test_a_bad_experiment_is_explained(likelihood, words):
    with pytest.raises(InputError, match=words):
        ExperimentSearch(Experiment(likelihood))
