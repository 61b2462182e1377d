"""What version 1 stored for `find` and `calibrate` still opens. Never remake it."""

import shutil
from pathlib import Path

import pytest

from sdrsearch import load_run
from sdrsearch_hardware.calibrations import read_calibration

V1 = Path(__file__).parent / "v1"


@pytest.mark.parametrize("name", ["find", "find-recording"])
def test_a_run_replays_and_is_reported(cli, name):
    shutil.copytree(V1 / name, name)
    printed, replayed = load_run(name).result, cli("replay", name, "--json").json
    for key in ("status", "radio_time_s", "queries", "band_hz"):
        assert replayed[key] == printed[key]
    assert replayed["emitters"][0]["peak_hz"] == printed["emitters"][0]["peak_hz"]
    assert cli("report", name).code == 0


def test_a_receiver_calibration_opens():
    calibration = read_calibration(V1 / "receiver-calibration.json")
    assert len(calibration.shape) == len(calibration.looks) == 69
    assert calibration.shape.argmax() == 34  # the DC spike
