import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from sdrsearch.cli.main import main

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED = Path(os.environ.get("SDRSEARCH_TEST_DATA", Path(__file__).parents[2] / "shared"))


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Keep each test's runs, calibrations and settings out of the checkout and the user's home."""
    monkeypatch.chdir(tmp_path)
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / f".{kind.lower()}"))


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's measurements, which the project may not contain."""
    if not (SHARED / "data").is_dir():
        pytest.skip(f"no public measurements in {SHARED}; set SDRSEARCH_TEST_DATA")
    return SHARED


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        signal.signal(signal.SIGTERM, handler)
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Count a skipped test as failed.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        reason = report.longrepr[-1]
        # The public measurements are not part of the project, so a checkout may lack them.
        if "SDRSEARCH_TEST_DATA" not in reason:
            report.outcome, report.longrepr = "failed", reason
    return report
