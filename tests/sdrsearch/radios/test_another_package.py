"""The guide in docs/radios.md, followed to the letter."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

from sdrsearch_hardware.contract import RadioContract

GUIDE = (
    (Path(__file__).parents[3] / "docs/radios.md").read_text().partition("## Adding a driver")[2]
)


@pytest.fixture
def radio_uri(tmp_path, monkeypatch):
    """Lay out what pip would install."""
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", GUIDE, re.DOTALL))
    ((group, points),) = tomllib.loads(blocks["toml"])["project"]["entry-points"].items()
    metadata = tmp_path / "site/hiss_radio-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: hiss-radio\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\nhiss = {points['hiss']}\n")
    (metadata.parent / "hiss_radio.py").write_text(blocks["python"])
    monkeypatch.syspath_prepend(metadata.parent)
    yield "hiss:0"
    sys.modules.pop("hiss_radio", None)


class TestTheGuidesDriver(RadioContract):
    # It hears no signal.
    test_hears_a_signal_on_the_right_side_of_the_tuning = None
    test_no_sample_comes_from_the_tuning_before = None


def test_commands_open_it(cli, radio_uri):
    outcome = cli("doctor", "--radio", radio_uri)
    assert outcome.code == 0 and "Hiss (hiss:0)" in outcome.out
    assert cli("sweep", "--radio", radio_uri, "-f", "88M:90M:1M", "-i", "0.01").code == 0
