import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdrsearch import InputError
from sdrsearch.units import format_hz, parse_hz, parse_range_hz, parse_ranges_hz, parse_seconds


@pytest.mark.parametrize(
    "text", ["433920000", "433.92e6", "433.92M", "433.92 MHz", "433.92mhz", "0.43392G", "433920k"]
)
def test_frequencies(text):
    assert parse_hz(text) == 433_920_000


@pytest.mark.parametrize("text", ["", "M", "433,92M", "1e999", "nan", "12 furlongs", True, None])
def test_what_is_not_a_frequency(text):
    with pytest.raises(InputError, match="write it like"):
        parse_hz(text)


def test_times_and_ranges():
    assert [parse_seconds(text) for text in ("20ms", "2", "1.5min", "5 µs")] == [0.02, 2, 90, 5e-6]
    assert parse_ranges_hz(["1M:2M, -3k:4k", (5, 6)], "x") == [(1e6, 2e6), (-3e3, 4e3), (5, 6)]


@given(st.integers(-(10**11) + 1, 10**11 - 1))
def test_printed_frequencies_read_back(hz):
    assert parse_hz(format_hz(hz)) == hz


@given(st.text("0123456789.eE+-:, kMGhz", max_size=20))
def test_any_text_gives_ordered_ranges_or_an_input_error(text):
    with contextlib.suppress(InputError):
        assert all(low < high for low, high in parse_ranges_hz(text, "x"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("400M-528M", (400e6, 528e6)),
        ("400 MHz – 528 MHz", (400e6, 528e6)),
        ("-50k:-1e-3k", (-50e3, -1)),
        ("0:6G", (0, 6e9)),
        ("1000:2M", (1e3, 2e6)),
    ],
)
def test_ranges_as_people_type_them(text, expected):
    assert parse_range_hz(text) == expected


@pytest.mark.parametrize("text", ["400:528M", "2.4-2.5 GHz"])
def test_a_range_with_one_unit_is_not_guessed_at(text):
    with pytest.raises(InputError, match="both ends a unit"):
        parse_range_hz(text)
