"""Host time of SortPM beside a textbook NumPy loop: one decision, and whole trials."""

import argparse
import math
import time

import numpy as np

import sdrsearch
from sdrsearch.jobs.trials.result import error_interval, mean_interval

ERROR = 1e-3
ROUNDS = 5


def textbook(bins, variance, rng, most=math.inf):
    """One search. Gives its number of queries, and whether it ended right."""
    target, posterior, queries = rng.integers(bins), np.full(bins, 1 / bins), 0
    while posterior.max() < 1 - ERROR and queries < most:
        order = np.argsort(-posterior)
        size = int(np.argmin(np.abs(np.cumsum(posterior[order]) - 0.5))) + 1
        query = order[:size]
        answer = (target in query) + math.sqrt(size * variance) * rng.standard_normal()
        posterior[query] *= math.exp(min((answer - 0.5) / (size * variance), 600))
        posterior /= posterior.sum()
        queries += 1
    return queries, posterior.argmax() == target


def new_search(bins, variance):
    return sdrsearch.Search(bins, sdrsearch.GaussianNoise(variance), "sortpm", ERROR)


def ours(bins, variance, rng):
    target = int(rng.integers(bins))
    search = new_search(bins, variance)
    while not search.done:
        query = search.ask()
        noise = math.sqrt(len(query) * variance) * rng.standard_normal()
        search.tell(query, (target in query) + noise)
    return search.result.queries, search.result.targets == [target]


def ask_and_tell_s(bins, variance, rng, searches):
    """Seconds for one ask and tell alone: whole searches, told answers that were drawn before."""
    scripts = []
    for _ in range(searches):
        target, search, answers = int(rng.integers(bins)), new_search(bins, variance), []
        while not search.done:
            query = search.ask()
            answers.append((target in query) + math.sqrt(len(query) * variance) * rng.normal())
            search.tell(query, answers[-1])
        scripts.append((new_search(bins, variance), answers))
    began_s = time.process_time()
    for search, answers in scripts:
        for answer in answers:
            search.tell(search.ask(), answer)
    took_s = time.process_time() - began_s
    assert all(search.done for search, _ in scripts)
    return took_s / sum(len(answers) for _, answers in scripts)


def before_compiling():
    """What a short script gets. It must come first, while the process has not loaded numba."""
    rng, base_s, ours_s = np.random.default_rng(0), [], []
    ours(1024, 10 / 1024, rng)
    for _ in range(ROUNDS):
        base_s.append(timed(lambda: textbook(1024, 10 / 1024, rng), 0.05)[0])
        ours_s.append(timed(lambda: ours(1024, 10 / 1024, rng), 0.05)[0])
    print(
        f"A query at 1,024 bins, before numba is loaded: {np.mean(ours_s) * 1e6:.1f} µs, NumPy "
        f"{np.mean(base_s) * 1e6:.1f} µs: {ratio(base_s, ours_s)}"
    )


def timed(search, least_s):
    """Seconds a query, and whether each search ended right."""
    began_s, runs = time.process_time(), []
    while time.process_time() - began_s < least_s:
        runs.append(search())
    return (time.process_time() - began_s) / sum(n for n, _ in runs), [ok for _, ok in runs]


def ratio(baseline_s, ours_s):
    mean, low, high = mean_interval(np.array(baseline_s) / np.array(ours_s))
    return f"{mean:,.2f}× ({low:,.2f} to {high:,.2f})"


def errors(right):
    low, high = error_interval(right.count(False), len(right))
    return f"errors {right.count(False)}/{len(right)} ({low:.4f} to {high:.4f})"


def decisions(bins, least_s):
    rng, variance = np.random.default_rng(0), 10 / bins
    ours(2**20, 1e-5, rng)  # so large a search loads the compiled code
    # A whole textbook search of a million bins takes many seconds, so it is cut short.
    most = math.inf if bins < 10**5 else 50 * least_s
    base_s, ours_s, alone_s, right = [], [], [], []
    for _ in range(ROUNDS):
        base_s.append(timed(lambda: textbook(bins, variance, rng, most), least_s)[0])
        query_s, outcomes = timed(lambda: ours(bins, variance, rng), least_s)
        ours_s.append(query_s)
        right += outcomes
        alone_s.append(ask_and_tell_s(bins, variance, rng, round(1000 * least_s)))
    print(
        f"A query at {bins:,} bins: {np.mean(ours_s) * 1e6:.1f} µs, NumPy "
        f"{np.mean(base_s) * 1e6:,.1f} µs: {ratio(base_s, ours_s)}; {errors(right)}\n"
        f"  its ask and tell alone: {np.mean(alone_s) * 1e6:.2f} µs: {ratio(base_s, alone_s)}"
    )


def study(trials):
    settings = {"bins": 1024, "variance": 10 / 1024, "error": ERROR}
    return {"policies": ["sortpm"], "trials": trials, "bounds": False, "settings": settings}


def whole_trials(trials):
    rng, base_s, ours_s, wrong = np.random.default_rng(0), [], [], 0
    sdrsearch.trials(study(2), workers=1, save=False)
    for seed in range(ROUNDS):
        began_s = time.process_time()
        for _ in range(trials):
            textbook(1024, 10 / 1024, rng)
        middle_s = time.process_time()
        result = sdrsearch.trials(study(trials), seed=seed, workers=1, save=False)
        base_s.append((middle_s - began_s) / trials)
        ours_s.append((time.process_time() - middle_s) / trials)
        wrong += round(result.rows[0]["error_rate"] * trials)
    print(
        f"One trial at 1,024 bins: {np.mean(ours_s) * 1e6:.0f} µs, NumPy "
        f"{np.mean(base_s) * 1e6:.0f} µs: {ratio(base_s, ours_s)}; "
        + errors([False] * wrong + [True] * (trials * ROUNDS - wrong))
    )


def two_workers(trials):
    wall_s = [sdrsearch.trials(study(trials), workers=n, save=False).wall_time_s for n in (1, 2)]
    print(
        f"{trials:,} trials on the clock, start-up included: one worker {wall_s[0]:.1f} s, "
        f"two {wall_s[1]:.1f} s: {wall_s[0] / wall_s[1]:.2f}× (needs two idle cores)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, help="scales every part's length")
    parser.add_argument("--quick", action="store_const", const=0.1, dest="size")
    parser.add_argument("--one-core", action="store_true", help="leave out the two-worker part")
    given = parser.parse_args()
    before_compiling()
    for bins in (1024, 2**20):
        decisions(bins, given.size)
    whole_trials(round(1000 * given.size))
    if not given.one_core:
        two_workers(round(50_000 * given.size**1.5))


if __name__ == "__main__":
    main()
