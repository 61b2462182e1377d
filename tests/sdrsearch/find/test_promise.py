"""A quick version of benchmarks/promise.py."""

import importlib
from pathlib import Path

from scipy import stats

RUNS = 30


def test_wrong_answers_stay_within_the_promise(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    promise = importlib.import_module("promise")
    wrong = {case: sum(promise.trial(case, s)[0] for s in range(RUNS)) for case in promise.CASES}
    assert max(wrong.values()) <= stats.binom.isf(0.001, RUNS, 0.01), wrong
    assert sum(wrong.values()) <= stats.binom.isf(0.05, RUNS * len(wrong), 0.01), wrong
