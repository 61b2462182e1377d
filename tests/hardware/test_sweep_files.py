from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdrsearch.errors import InputError
from sdrsearch_hardware.sweep_files import format_row, read_sweeps

HEAD = "2024-01-01, 12:00:00, 100, 400, 100.00, 8"


def read(*lines):
    Path("sweep.csv").write_text("\n".join(lines))
    return read_sweeps("sweep.csv")


@pytest.mark.parametrize(
    ("name", "cells", "low_hz", "high_hz"),
    [
        ("fm802-3", 128, 80.15e6, 80.25e6),
        ("sweep2", 96, 2350e6, 2510e6),
        ("test_validation", 920, 80e6, 1000e6),
    ],
)
def test_real_files_tile_their_band(shared, name, cells, low_hz, high_hz):
    found = read_sweeps(shared / f"data/sweeps/{name}.csv")
    assert (len(found.power), found.low_hz[0], found.high_hz[-1]) == (cells, low_hz, high_hz)
    np.testing.assert_allclose(found.low_hz[1:], found.high_hz[:-1])


@pytest.mark.parametrize(
    "lines",
    [
        [f"{HEAD}, 0, 10, 20, 20"],
        [f"{HEAD}, 0, 10, 20"],
        ["Roof scan", "date,time,low,high,step,samples,db", "", f"{HEAD}, 0, 10, 20", "End"],
        ["01.01.2024;12:00:00;100;400;100,00;8;0,0;10,0;20,0"],
        [f"{HEAD}, 0, nan, 20", f"{HEAD}, -inf, 10, -1.#J, -1.#J"],
        [f"{HEAD}, 0, 10, 20", f"{HEAD}, 5"],
        [f"{HEAD}, 0, 10, 20", "2024-01-01, 12:00:01, 10"],
        ["d, t, 300, 400, 100, 8, 20", "d, t, 100, 300, 100, 8, 0, 10"],
    ],
)
def test_every_dialect_gives_the_same_cells(lines):
    found = read(*lines)
    assert (found.low_hz.tolist(), found.high_hz.tolist()) == ([100, 200, 300], [200, 300, 400])
    assert found.power == pytest.approx([1, 10, 100])


def test_sweeps_are_averaged_as_power_and_an_equal_last_pair_is_kept():
    assert read(f"{HEAD}, 0, 0, 0", f"{HEAD}, 20, 10, 10").power == pytest.approx([50.5, 5.5, 5.5])


def test_a_cropped_rtl_power_row_keeps_its_step():
    found = read(f"{HEAD}, 1, 2, 3, 4, 4")
    assert found.low_hz.tolist() == [50, 150, 250, 350]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "no measured rows"),
        (["frequency,power", "1e6,-30"], "no measured rows"),
        ([f"{HEAD}, nan, nan, nan"], "no measured rows"),
        ([f"{HEAD}, 0", f"{HEAD}, 0, 1, 2"], "line 1 has 1 values"),
        ([f"{HEAD}, 0,5, 1,5, 2,5, 2,6"], "line 1 has 8 values"),
        ([f"{HEAD}, 0, loud, 2"], "line 1: 'loud' is not a number"),
        (["d, t, 400, 100, 100, 8, 0, 1, 2"], "not hz_low, hz_high"),
    ],
)
def test_what_is_not_a_sweep_says_why(lines, message):
    with pytest.raises(InputError, match=message):
        read(*lines)


@given(
    st.floats(0, 6e9), st.floats(10, 1e7), st.lists(st.floats(-150, 30), min_size=1, max_size=99)
)
def test_a_written_row_reads_back(low_hz, step_hz, levels_db):
    found = read(format_row(datetime(2024, 1, 1), low_hz, step_hz, 1, np.array(levels_db)))
    assert 10 * np.log10(found.power) == pytest.approx(levels_db, abs=0.006)
    assert found.low_hz == pytest.approx(low_hz + step_hz * np.arange(len(levels_db)), abs=1)
