from pathlib import Path
from types import SimpleNamespace

import pytest

import sdrsearch
from sdrsearch import InputError
from sdrsearch.jobs.find.options import FindOptions
from sdrsearch.jobs.trials.model import Batch
from sdrsearch.jobs.trials.spectrum import Source, is_right

SCENE = 'band_hz = "400M:404M"\n[[emitters]]\ncenter_hz = {hz}\nwidth_hz = 25e3\nsnr_db = 8\n'
BENCH = f"""
from pathlib import Path
def move(trial, rng, settings):
    hz = 400.5125e6 + 25e3 * int(rng.integers(100))
    Path("scene.toml").write_text({SCENE!r}.format(hz=hz))
    with open("moves", "a") as log:
        log.write(str(trial))
    return hz
"""


def run(model, policies, settings, trials=3, listeners=(), **tables):
    study = {"model": model, "policies": policies, "trials": trials, "settings": settings}
    return sdrsearch.trials(study | tables, workers=1, save=False, listeners=listeners).rows


def test_spectrum_on_random_scenes():
    settings = {"band": "400M:408M", "snr_db": [5, 10], "random_receiver": True}
    rows = run("spectrum", ["sortpm-plus"], settings, grid={"emitters": [0, 1]})
    assert [row["error_rate"] for row in rows] == [0, 0]
    assert all(0 < row["mean_cost"] < 1 for row in rows)


def test_beams_on_random_scenes():
    grid = {"scene": {"array": {"elements": [8]}}}
    ours, sweep = run("beams", ["informative", "exhaustive"], {"snr_db": 10}, grid=grid)
    assert (ours["scene.array.elements"], ours["error_rate"]) == (8, 0)
    assert 0 <= ours["mean_loss_db"] < 1
    assert sweep["mean_cost"] >= 8


def test_tuning_reports_regret():
    settings = {"measure": {"problem": "hartmann3"}, "tolerance": 0.0}
    short, long = run("tuning", ["gp-ucb"], settings, 2, grid={"budget": [3, 20]})
    assert 0 < short["mean_cost"] < long["mean_cost"]
    assert short["mean_simple_regret"] > long["mean_simple_regret"] > 0
    assert short["error_rate"] == 1


def test_on_a_radio_policies_take_turns_after_each_set_up():
    Path("bench.py").write_text(BENCH)
    events = []
    rows = run(
        "spectrum",
        ["sortpm-plus", "sweep"],
        {"radio": "sim:scene.toml"},
        listeners=[events.append],
        truth={"setup": "bench.py:move"},
    )
    order = [(event.trials, event.row) for event in events if isinstance(event, Batch)]
    assert order == [([0], 0), ([0], 1), ([1], 1), ([1], 0), ([2], 0), ([2], 1)]
    assert Path("moves").read_text() == "012"
    assert [row["error_rate"] for row in rows] == [0, 0]


@pytest.mark.parametrize(
    ("truth", "error_rate"),
    [({"emitters": "401.0125M"}, 0), ({"emitters": ["403M"]}, 1), ({"reference": True}, 0)],
)
def test_on_a_radio_the_truth_is_stated_or_swept(truth, error_rate):
    Path("scene.toml").write_text(SCENE.format(hz=401.0125e6))
    (row,) = run("spectrum", ["sortpm-plus"], {"radio": "sim:scene.toml"}, 1, truth=truth)
    assert row["error_rate"] == error_rate


@pytest.mark.parametrize(
    ("truth", "error_rate"),
    [({"angle_deg": 20}, 0), ({"angle_deg": -20}, 1), ({"reference": True}, 0)],
)
def test_on_an_array_the_truth_is_stated_or_swept(truth, error_rate):
    Path("scene.toml").write_text("[[paths]]\nangle_deg = 20\nsnr_db = 15\n")
    (row,) = run("beams", ["informative"], {"array": "sim:scene.toml"}, 1, truth=truth)
    assert row["error_rate"] == error_rate


def test_hardware_needs_a_truth_and_is_never_shared():
    study = {"model": "spectrum", "policies": ["sweep"], "settings": {"radio": "sim"}}
    with pytest.raises(InputError, match=r"need \[truth\]"):
        sdrsearch.trials(study)
    with pytest.raises(InputError, match="one at a time"):
        sdrsearch.trials(study | {"truth": {"reference": True}}, workers=2)


@pytest.mark.parametrize(
    ("spans", "options", "right"),
    [
        ([(100, 110)], {}, True),
        ([(500, 510)], {}, True),
        ([(700, 710)], {}, False),
        ([], {}, False),
        ([], {"ignore": "90:320"}, True),
        ([(100, 110)], {"all": True}, False),
        ([(100, 110), (300, 310)], {"all": True}, True),
        ([(110, 160)], {"vacant": True}, True),
        ([(90, 140)], {"vacant": True}, False),
        ([], {"vacant": True, "width": 400}, False),
        ([], {"vacant": True, "width": 600}, True),
    ],
)
def test_scoring_a_spectrum_answer(spans, options, right):
    sources = [Source(100, 110), Source(300, 310), Source(500, 510, owed=False)]
    found = [SimpleNamespace(low_hz=low, high_hz=high) for low, high in spans]
    channels = found if "vacant" in options else None
    result = SimpleNamespace(emitters=found, channels=channels, bin_hz=10, band_hz=[0, 1000])
    assert is_right(result, sources, FindOptions(seed=0, **options), None) == right


@pytest.mark.parametrize(
    ("model", "policies", "tables", "words"),
    [
        ("spectrum", ["sweep", "sortmp"], {}, "policy is 'sortmp'; use one of sortpm-plus"),
        ("beams", ["hiepm"], {"grid": {"loss": [1, 99]}}, "loss = 99"),
        ("beams", ["hiepm"], {"settings": {"pilot": 3}}, "did you mean pilots"),
        ("beams", ["hiepm"], {"grid": {"scene.array.elements": [8, 10**5]}}, "2 to 4,096"),
        ("tuning", ["gp-ucb", "ucb"], {"settings": {"measure": {"problem": "branin2"}}}, "a step"),
    ],
)
def test_a_mistake_is_refused_before_the_first_trial(model, policies, tables, words):
    with pytest.raises(InputError, match=words):
        sdrsearch.trials({"model": model, "policies": policies} | tables, workers=1)
    assert not Path("runs").exists()
