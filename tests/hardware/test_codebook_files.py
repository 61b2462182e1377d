from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from sdrsearch import InputError
from sdrsearch.jobs.calibrate_patterns import calibrate_patterns
from sdrsearch_hardware.arrays.codebook_files import load_codebook, read_patterns
from sdrsearch_hardware.arrays.contract import ArrayContract
from sdrsearch_hardware.arrays.recorded import RecordedArray, assumed_codebook, read_sweeps

ANGLES = np.linspace(-50, 50, 41)
POWER = 0.01 + np.sinc((ANGLES - np.linspace(-44, 44, 12)[:, None]) / 12) ** 2
DB = 10 * np.log10(POWER)
NAMES = [f"beam_{index}" for index in range(12)]


def write(name, header, *columns, separator=","):
    rows = [header, *([f"{value:.9g}" for value in row] for row in np.column_stack(columns))]
    text = "\n".join(separator.join(map(str, row)) for row in rows)
    Path(name).write_text(text.replace(".", ",") if separator == ";" else text)


def write_folder(name):
    Path(name).mkdir()
    for index, pattern in enumerate(POWER):
        savemat(f"{name}/v2_pattern_{index}.mat", {"pattern": pattern})


@pytest.mark.parametrize(
    ("name", "save", "span"),
    [
        ("a.csv", lambda f: write(f, ["angle_deg", *NAMES], ANGLES, POWER.T), None),
        ("b.csv", lambda f: write(f, ["Angle", *range(12)], ANGLES, DB.T, separator=";"), None),
        (
            "r.csv",
            lambda f: write(f, [*NAMES[::-1], "az", "note"], POWER[::-1].T, ANGLES, ANGLES),
            None,
        ),
        ("c.csv", lambda f: write(f, ["Lab patterns"], ANGLES, POWER.T), None),
        ("d.csv", lambda f: write(f, ["beam", *ANGLES], np.arange(12), POWER), None),
        ("e.csv", lambda f: write(f, [], POWER), (-50, 50)),
        ("a.npz", lambda f: np.savez(f, power=POWER, angles_deg=ANGLES), None),
        ("a.mat", lambda f: savemat(f, {"Gain_dB": DB.T, "theta": ANGLES}), None),
        ("folder", write_folder, (-50, 50)),
    ],
)
def test_each_layout_gives_the_same_patterns(name, save, span):
    save(name)
    power, angles = read_patterns(Path(name), span)
    assert power == pytest.approx(POWER, rel=1e-6) and angles == pytest.approx(ANGLES)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.csv", lambda f: Path(f).write_text("angle,a1,a2\n0,1,2\n5,x,2"), "line 3, column 2"),
        ("b.csv", lambda f: Path(f).write_text("angle,b1,b2\n0,1,2\n5,1,2,3"), "line 3 has 4"),
        ("a.npy", lambda f: np.save(f, POWER), "--angles"),
        ("a.npz", lambda f: np.savez(f, power=np.array([{}, {}])), "not plain numbers"),
        ("b.npz", lambda f: np.savez(f, power=POWER, angles=np.radians(ANGLES)), "radians"),
        ("a.mat", lambda f: Path(f).write_text("not MATLAB"), "cannot read"),
    ],
)
def test_a_bad_codebook_is_explained(name, save, message):
    save(name)
    with pytest.raises(InputError, match=message):
        load_codebook(name)


@pytest.mark.parametrize(
    "save",
    [
        lambda f: write(f, [], POWER.T),
        lambda f: write(f, range(12), POWER.T),
        lambda f: write(f, ["", *range(12)], np.arange(41), POWER.T),
        lambda f: write(f, ["time_s", *NAMES], ANGLES, DB.T, separator="\t"),
    ],
)
def test_sweeps_leave_out_headers_and_columns_that_are_not_beams(save):
    save("sweeps.csv")
    assert read_sweeps(Path("sweeps.csv")) == pytest.approx(POWER.T, rel=1e-6)


@pytest.mark.parametrize("out", ["patterns.csv", "patterns.npz"])
def test_calibration_outvotes_a_spoilt_sweep_and_aligns(cli, out):
    sweeps = np.tile(POWER.T, (3, 1))
    sweeps[20] = 9
    write("turntable.csv", ["angle_deg", *NAMES], np.tile(ANGLES, 3), sweeps)
    assert calibrate_patterns("turntable.csv", out).angles == 41
    assert read_patterns(Path(out), None)[0] == pytest.approx(POWER, rel=1e-6)
    with pytest.raises(InputError, match="already exists"):
        calibrate_patterns("turntable.csv", out)
    answer = cli("align", "--array", "turntable.csv", "--row", 28, "--codebook", out, "--json").json
    assert answer["beam"] == 8 and answer["angle_deg"] == pytest.approx(20, abs=2)


class TestRecordedArray(ArrayContract):
    @pytest.fixture
    def array(self):
        return RecordedArray(POWER.T, assumed_codebook(12), row=10)


def test_a_spreadsheets_summary_rows_are_not_sweeps(tmp_path):
    (path := tmp_path / "a.csv").write_text("time,b0,b1\n10:00,1,2\n10:01,3,4\nTotal,4,6\nMean,2,3")
    assert read_sweeps(path).tolist() == [[1, 2], [3, 4]]
