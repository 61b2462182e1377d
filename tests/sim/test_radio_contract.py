import subprocess
import sys

import pytest

from sdrsearch_hardware.contract import RadioContract

SCENE = """
emitters = [{center_hz = "915M", snr_db = 35}]
receiver.preset = "%s"
"""


class TestSimulatedRadio(RadioContract):
    @pytest.fixture(params=["generic", "rtlsdr"])
    def radio_uri(self, request, tmp_path):
        (tmp_path / "scene.toml").write_text(SCENE % request.param)
        return f"sim:{tmp_path / 'scene.toml'}"

    @pytest.fixture
    def radio_signal_hz(self):
        return 915e6


def test_the_radio_option_runs_the_contract_from_any_folder(tmp_path):
    (tmp_path / "scene.toml").write_text(SCENE % "generic")
    command = [sys.executable, "-m", "pytest", "--radio", "sim:scene.toml", "-k", "tuning", "-q"]
    # The scene has no carrier at 500 MHz, so the tests that need one must fail.
    run = subprocess.run([*command, "--radio-signal", "500M"], capture_output=True, text=True)
    assert "3 failed" in run.stdout
