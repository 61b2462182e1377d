import json
from pathlib import Path

import numpy as np
import pytest

from sdrsearch import InputError, tune
from sdrsearch.tuning.table import table_problem
from sdrsearch.tuning.trial import run_trial

CLEAN = "gain,mode,rate\n1.5,a,2\n1.5,a,4\n2.5,a,5.5\n2.5,b,\n"


def read(text, parameters=("gain", "mode"), value="rate", name="t.csv", **options):
    Path(name).write_text(text)
    return table_problem(name, parameters, value, **options)


def means(problem):
    return {tuple(params.values()): problem.mean(params) for params in problem.only}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "Trial of 2 May\n\n" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", ";").replace(".", ",").replace("gain", " GAIN"),
        CLEAN.replace("2.5,a", "gain,mode,rate\n2.50,a"),
        CLEAN.replace("b,", "b,NaN"),
        CLEAN.replace("2.5,a", "2.5,A"),
    ],
)
def test_a_table_as_people_save_it(text):
    assert means(read(text, missing=0)) == {(1.5, "a"): 3, (2.5, "a"): 5.5, (2.5, "b"): 0}


def test_a_measurement_is_one_of_the_settings_rows():
    problem, rng = read(CLEAN), np.random.default_rng(0)
    assert {problem.measure({"gain": 1.5, "mode": "a"}, rng) for _ in range(30)} == {2, 4}
    assert np.isnan(problem.measure({"gain": 2.5, "mode": "b"}, rng))
    assert (problem.optimum, read(CLEAN, minimize=True).optimum) == (5.5, 3)


def test_ranges_and_choices_select_rows_and_weights_sum_columns():
    problem = read(CLEAN, {"gain": (1.0, 2.0), "mode": ["a"]}, {"rate": 2, "gain": -1})
    assert means(problem) == {(1.5, "a"): 4.5}


def test_listed_choices_may_mix_text_and_numbers():
    problem = read("gain,rate\nAuto,1\n10,2\n20,3\n", {"gain": ["auto", 10]})
    assert means(problem) == {("auto",): 1, ("10",): 2}


def test_json_records_with_nested_keys_and_scattered_settings():
    records = [{"tx": {"gain": n / 10}, "rx": {"snr": str(n)}} for n in range(200)]
    records[-1].pop("rx")
    problem = read(json.dumps(records), ["tx.gain"], "rx.snr", "t.json", missing=-1)
    assert means(problem) == {(2.5,): 24.5, (7.5,): 74.5, (12.5,): 124.5, (17.5,): 170.5}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no column gain"),
        (CLEAN.replace("rate", "rates"), "did you mean rates"),
        (CLEAN.replace("5.5", "5.5 Mb/s"), "line 4: rate is '5.5 Mb/s'"),
        (CLEAN.replace("2.5,b", "about 2,b"), "line 5: gain is 'about 2'"),
        (CLEAN.replace("5.5", "5,5"), "line 4 has 4 cells"),
        ("gain,mode,rate,rate\n1,a,2,3", "two columns"),
        ("gain,mode,rate\n1,a,\n", "no row has a value"),
    ],
)
def test_a_bad_table_is_explained(text, words):
    with pytest.raises(InputError, match=words):
        read(text)


def test_the_real_tables(shared):
    folder = shared / "data/tuning"
    columns = ["img_resolution", "airtime_ratio", "gpu_power"]
    lte = table_problem(folder / "ai_edge_dataset.csv", columns, "av_end2end_delay", minimize=True)
    assert (len(lte.only), round(lte.optimum, 2)) == (1000, 0.21)
    assert run_trial(lte, budget=50).simple_regret < 0.03
    (packets,) = folder.glob("sfxlib*.json")
    sigfox = table_problem(packets, ["tx.gain", "tx.frequency"], "rx.snr", missing=0)
    assert len(sigfox.only) == 100
    assert run_trial(sigfox, budget=60).simple_regret < 1.4  # the mean setting's is 1.45


def test_two_encodings_of_an_accent_are_one_choice():
    Path("t.csv").write_text("site,rate\ncaf\u00e9,1\ncafe\u0301,3\nlab,0\n", encoding="utf-8")
    assert table_problem("t.csv", ["site"], "rate").optimum == 2


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr("sdrsearch.tuning.table.MAX_ROWS", 3)
    Path("t.csv").write_text("gain,rate\n" + "1,2\n" * 4)
    with pytest.raises(InputError, match="over 3 rows"):
        table_problem("t.csv", ["gain"], "rate")


def test_a_table_that_has_changed_is_read_again():
    for best in (1, 20):
        Path("t.csv").write_text(f"gain,rate\n0,1\n{best},5\n")
        measure = {"table": "t.csv", "value": "rate"}
        assert tune(measure=measure, parameters=["gain"], budget=6, save=False).best == {
            "gain": best
        }
