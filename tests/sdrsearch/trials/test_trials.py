import csv
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from scipy.stats import binomtest, bootstrap

import sdrsearch
from sdrsearch import InputError, load_run
from sdrsearch.jobs.trials.model import Batch
from sdrsearch.jobs.trials.result import error_interval, replay
from sdrsearch.jobs.trials.study import located, read_study
from sdrsearch.ui.plots import draw

EXAMPLES = Path(__file__).parents[3] / "examples"
STUDY = """
policies = ["sortpm", "singleton"]
trials = 30
bounds = false
[settings]
variance = 0.05
[grid]
bins = [8, 32]
"""
SLOW = """
import time
class Slow:
    def __init__(self):
        time.sleep(0.02)
    def choose(self, posterior, rng):
        return [posterior.argmax()]
"""


def study(text=STUDY):
    Path("study.toml").write_text(text)
    return "study.toml"


def slow_study():
    Path("slow.py").write_text(SLOW)
    return study(STUDY.replace('"singleton"', '"slow.py:Slow"'))


def table(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def stored_trials(folder):
    batches = load_run(folder).events("batch")
    return [(batch["row"], trial) for batch in batches for trial in batch["trials"]]


def reference_rows():
    """`Slow` chooses as `singleton` does."""
    rows = sdrsearch.trials(study(), workers=1, save=False).rows
    return [row | {"policy": row["policy"].replace("singleton", "slow.py:Slow")} for row in rows]


def interrupt_after(count):
    def listener(event):
        if isinstance(event, Batch) and event.done >= count:
            raise KeyboardInterrupt

    return listener


def test_a_study_gives_tables_a_picture_and_a_replay(cli):
    text = STUDY.replace("bounds = false", 'title = "$x_{"')
    outcome = cli("trials", study(text), "--workers", 1, "--out", "run", "--json", "--csv", "t.csv")
    assert outcome.code == 0
    rows, trials = table("run/results.csv"), table("run/trials.csv")
    assert table("t.csv") == rows
    assert [(row["bins"], row["policy"]) for row in rows[:2]] == [
        ("8", "sortpm"),
        ("8", "singleton"),
    ]
    assert float(rows[3]["mean_cost"]) == sum(int(one["cost"]) for one in trials[90:]) / 30
    assert float(rows[3]["converse"]) > float(rows[0]["converse"]) > 0
    assert Path("run/results.png").read_bytes().startswith(b"\x89PNG")
    assert cli("replay", "run", "--json").json == outcome.json


def test_error_intervals_are_exact():
    for errors in (0, 3, 50):
        assert error_interval(errors, 50) == pytest.approx(binomtest(errors, 50).proportion_ci())


def test_every_policy_meets_the_same_scenes():
    settings = {"bins": 20, "variance": 0.2, "queries": "single"}
    twins = {"policies": ["sortpm", "singleton"], "trials": 20, "settings": settings}
    sdrsearch.trials(twins | {"bounds": False}, workers=1, out="run")
    costs = [one["cost"] for one in table("run/trials.csv")]
    assert costs[:20] == costs[20:]
    assert len(set(costs)) > 5


def test_it_goes_on_after_a_kill_on_other_workers(cli):
    expected = reference_rows()
    command = [sys.executable, "-m", "sdrsearch", "trials", slow_study(), "--workers", "2"]
    journal = Path("run/journal.jsonl")
    with subprocess.Popen([*command, "--out", "run"], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and (not journal.exists() or len(stored_lines(journal)) < 10):
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    assert 0 < len(stored_trials("run")) < 120
    assert replay(load_run("run")).status == "undecided"
    assert draw(load_run("run")).axes

    outcome = cli("trials", "study.toml", "--workers", 1, "--out", "run", "--json")
    assert outcome.json["rows"] == expected
    assert len(stored_trials("run")) == len(set(stored_trials("run"))) == 120


def stored_lines(journal):
    return journal.read_bytes().splitlines()


def test_the_same_command_finds_its_unfinished_run():
    with pytest.raises(KeyboardInterrupt):
        sdrsearch.trials(study(), workers=1, listeners=[interrupt_after(10)])
    (folder,) = Path("runs").iterdir()
    assert sdrsearch.trials(study(), workers=1, fresh=True).run != str(folder)
    assert sdrsearch.trials(study(), workers=1).run == str(folder)
    assert len(stored_trials(folder)) == 120


def test_a_changed_policy_is_not_mixed_with_its_old_trials():
    with pytest.raises(KeyboardInterrupt):
        sdrsearch.trials(slow_study(), workers=1, out="run", listeners=[interrupt_after(3)])
    Path("slow.py").write_text(SLOW.replace("argmax", "argmin"))
    with pytest.raises(InputError, match="before a file changed"):
        sdrsearch.trials("study.toml", workers=1, out="run")


def test_a_cluster_that_loses_a_worker():
    distributed = pytest.importorskip("distributed")
    expected = reference_rows()
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    quiet = {"n_workers": 0, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(**loopback, **quiet) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        command += ["--nthreads=1", "--host=127.0.0.1", "--no-dashboard", "--local-directory=."]
        command += ["--dashboard-address=127.0.0.1:0"]
        victim, survivor = (subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2))

        def kill_midway(event):
            if isinstance(event, Batch) and event.done >= 20:
                victim.kill()

        try:
            cluster.wait_for_workers(2, timeout=60)
            result = sdrsearch.trials(slow_study(), scheduler=address, listeners=[kill_midway])
            assert victim.wait(5) == -signal.SIGKILL
        finally:
            for worker in (victim, survivor):
                worker.kill()
                worker.wait()
    assert result.rows == expected
    assert len(stored_trials(result.run)) == 120


@pytest.mark.parametrize(
    ("expect", "code"),
    [
        ("[expect]\nerror_rate = 0.1\nmean_cost = 30", 0),
        ("[expect]\nmean_cost = 12", 1),
        ('[[expect]]\npolicy = "sortpm"\nmean_cost = 12', 0),
        ("[[expect]]\nwhere = { bins = 8 }\nmean_cost = 12", 0),
        ("max_queries = [1]\n[expect]\nerror_rate = 0.5", 1),
    ],
)
def test_expected_limits_set_the_exit_code(cli, expect, code):
    outcome = cli("trials", study(STUDY + expect), "--workers", 1, "--no-save")
    assert outcome.code == code
    assert ("Limit broken" in outcome.out) == bool(code)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("variance", "varaince", "did you mean variance"),
        ("singleton", "optimal", "2 to 6 bins"),
        ("singleton", "nowhere.py:P", "no file"),
        ("trials = 30", "trials = 1000000000", "split the study"),
        ("variance = 0.05", "variance = 0.05\nbins = 4", "both"),
        ("variance = 0.05", "variance = 2020-01-01", "only text"),
        ("[8, 32]", "[]", "grid.bins"),
        ("[8, 32]", '[8]\n[expect]\npolicy = "sweep"\nmean_cost = 1', "matches no row"),
        ("[8, 32]", "[8]\n[truth]\nreference = true", "radio or an array"),
    ],
)
def test_a_bad_study_is_refused_before_it_starts(cli, old, new, words):
    outcome = cli("trials", study(STUDY.replace(old, new)))
    assert (outcome.code, Path("runs").exists()) == (2, False)
    assert words in outcome.err


def test_text_stays_text_in_a_spreadsheet():
    Path("=slow.py").write_text(SLOW)
    sdrsearch.trials(
        study(STUDY.replace("singleton", "=slow.py:Slow")), trials=1, workers=1, out="r"
    )
    assert table("r/results.csv")[1]["policy"] == "'=slow.py:Slow"


@pytest.mark.parametrize(
    "path", [*EXAMPLES.glob("theory/*.toml"), *EXAMPLES.glob("trials/*.toml")], ids=lambda p: p.stem
)
def test_each_example_runs(path):
    stated, folder = read_study(path)
    first = {key: values[:1] for key, values in stated.grid.items()}
    small = located(stated.model_dump(), folder) | {"grid": first, "bounds": False, "expect": []}
    result = sdrsearch.trials(small, trials=1, workers=1, save=False)
    assert [row["trials"] for row in result.rows if row["mean_cost"] > 0] == [1] * len(
        stated.policies
    )


def test_deeply_nested_keys_are_refused(cli):
    outcome = cli("trials", study(STUDY + "a." * 1500 + "a = [1]"))
    assert (outcome.code, "nest" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    "words",
    ["trials study.toml --trials 0", "tune --budget 0", "tune --width 1", "bounds --error 2"],
)
def test_a_bad_flag_is_named(cli, words):
    study()
    outcome = cli(*words.split())
    assert (outcome.code, f"Error: {words.split()[-2]} = " in outcome.err) == (2, True)


def test_policies_are_compared_trial_by_trial_with_the_first():
    result = sdrsearch.trials(study(), trials=300, workers=1, out="run")
    first, other = result.rows[2:]
    costs = [float(row["cost"]) for row in table("run/trials.csv")[600:]]
    drawn = bootstrap(
        (costs[300:], costs[:300]),
        lambda own, base, axis: own.mean(axis) / base.mean(axis),
        paired=True,
        method="percentile",
        n_resamples=2000,
        random_state=0,
    )
    assert other["ratio_to_first"] == pytest.approx(other["mean_cost"] / first["mean_cost"])
    ends = other["ratio_to_first_low"], other["ratio_to_first_high"]
    assert ends == pytest.approx(tuple(drawn.confidence_interval), rel=0.02)
    assert first["ratio_to_first_low"] == first["ratio_to_first_high"] == 1
