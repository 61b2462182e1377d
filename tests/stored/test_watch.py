"""What version 1 stored for `watch` still opens. Never remake it."""

import json
import shutil
from pathlib import Path

from sdrsearch import load_run
from sdrsearch.ui.histories.base import Viewport
from sdrsearch.ui.session import Session

STORED = Path(__file__).parent / "v1" / "watch"


def test_it_replays(cli):
    printed = cli("replay", STORED, "--json", "--summary").out
    *events, summary = map(json.loads, printed.splitlines())
    assert [event["event"] for event in events] == ["appeared", "vacant", "appeared", "gone"]
    assert events[0]["peak_hz"] == 433_912_500
    stored = load_run(STORED).result
    assert {key: summary[key] for key in stored} == stored


def test_it_is_drawn(cli):
    shutil.copytree(STORED, "watch")
    assert cli("report", "watch").code == 0
    assert "data:image/png" in Path("watch/report.html").read_text(encoding="utf-8")


def test_the_dashboard_steps_through_it():
    run = load_run(STORED)
    session = Session(run, run.events(), live=False)
    session.read()
    assert session.state()["status"] == "finished"
    frame = session.frame(session.state()["last"], Viewport((433e6, 435e6), 400))
    assert 433_912_500 in [mark["peak_hz"] for mark in frame["marks"]]
