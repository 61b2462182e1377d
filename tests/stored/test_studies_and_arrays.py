"""What version 1 stored for `align`, `tune`, `trials` and arrays still opens. Never remake it."""

import csv
import shutil
from pathlib import Path

import pytest

from sdrsearch import load_run
from sdrsearch_hardware.arrays import phaser_calibration
from sdrsearch_hardware.arrays.codebook_files import load_codebook

V1 = Path(__file__).parent / "v1"


@pytest.mark.parametrize(
    ("kind", "exact", "close"),
    [
        ("align", ["status", "pilots", "radio_time_s", "true_loss_db"], ["angle_deg", "snr_db"]),
        ("tune", ["status", "measurements", "failures", "radio_time_s", "unit"], ["value"]),
        ("trials", ["status", "cost", "grid"], []),
    ],
)
def test_a_run_replays_and_is_reported(cli, kind, exact, close):
    shutil.copytree(V1 / kind, kind)
    printed, replayed = load_run(kind).result, cli("replay", kind, "--json").json
    assert [replayed[key] for key in exact] == [printed[key] for key in exact]
    assert [replayed[key] for key in close] == pytest.approx([printed[k] for k in close], abs=0.5)
    assert cli("report", kind).code == 0


def test_a_finished_study_gives_its_table_and_is_not_run_again(cli):
    shutil.copytree(V1 / "trials", "trials")
    rows = cli("trials", "trials/study.toml", "--out", "trials", "--json").json["rows"]
    with Path("trials/results.csv").open(newline="") as file:
        stored = [float(row["mean_cost"]) for row in csv.DictReader(file)]
    assert [row["mean_cost"] for row in rows] == stored
    assert Path("trials/journal.jsonl").read_bytes() == (V1 / "trials/journal.jsonl").read_bytes()


def test_a_tuning_study_goes_on(cli):
    shutil.copytree(V1 / "tune", "tune")
    outcome = cli("tune", "--out", "tune", "--budget", 12, "--json")
    assert ("Going on from 10" in outcome.err, outcome.json["measurements"]) == (True, 12)


@pytest.mark.parametrize("name", ["patterns.csv", "patterns.npz"])
def test_calibrated_patterns_open(name):
    assert load_codebook(V1 / name).pointing_deg[:, 0] == pytest.approx([-30, -10, 10, 30], abs=1)


def test_a_phaser_calibration_opens():
    calibration = phaser_calibration.load(V1 / "phaser-calibration.json")
    assert calibration.frequency_hz == pytest.approx(10.4937e9, abs=50e3)
    assert (len(calibration.phases_deg), max(calibration.gain_codes)) == (8, 125)
