from pathlib import Path

import pytest

from sdrsearch.errors import InputError
from sdrsearch.jobs.radios import RadioOptions, bench_path, is_live, opened, resolved


@pytest.fixture
def bench():
    path = bench_path(RadioOptions())
    path.parent.mkdir(parents=True)
    (path.parent / "lab.toml").write_text('band_hz = "88M:108M"')
    path.write_text("""
        radios.roof = {radio = "sim:lab.toml", sample_rate = "2M", gain = 20}
        radios.desk = {radio = "soapy:driver=hackrf", gain_stages = {LNA = 16}}
    """)
    return path


def test_a_name_brings_its_settings_and_a_flag_wins(bench):
    with opened(RadioOptions(radio="Roof", gain=0)) as radio:
        assert (radio.info.sample_rate_hz, radio.gain_db) == (2e6, 0)
        assert radio.info.default_band_hz == (88e6, 108e6)
    assert resolved(RadioOptions(radio="desk", gain=30)).gain_stages is None


def test_an_unknown_name_lists_the_known_ones(bench):
    with pytest.raises(InputError, match="roof, desk"):
        resolved(RadioOptions(radio="attic"))


def test_the_environment_may_name_the_file(bench, monkeypatch):
    monkeypatch.setenv("SDRSEARCH_BENCH", "missing.toml")
    with pytest.raises(InputError, match=r"cannot read missing\.toml"):
        resolved(RadioOptions(radio="roof"))
    assert resolved(RadioOptions(radio="roof", bench=bench)).gain == 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("radios.roof.gain = 3", "roof needs a line like"),
        ('radios.roof = {radio = "sim", gian = 3}', "did you mean gain"),
        ('radios.pluto.radio = "sim"', "rename"),
        ('radios.roof.radio = "roof"', "roof needs a line like"),
    ],
)
def test_a_bad_bench_file_says_why(bench, text, message):
    bench.write_text(text)
    with pytest.raises(InputError, match=message):
        resolved(RadioOptions(radio="roof"))


def test_paths_are_not_live(bench):
    for name in ("capture", "at 12:30.cu8", "rec:1.cu8", "pair.sigmf-meta", "roof"):
        Path(name).touch()
    for radio in ("capture", "at 12:30.cu8", "rec:1.cu8", "pair", "./roof", Path("gone.cu8")):
        assert not is_live(RadioOptions(radio=radio))
    for radio in ("sim", "usrp:serial=1", "roof", "attic", "hackrf:0"):
        assert is_live(RadioOptions(radio=radio))
