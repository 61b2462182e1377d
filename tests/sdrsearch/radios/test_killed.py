"""What `sweep` and `record` leave behind opens, however they end."""

import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sdrsearch_hardware.recordings import open_recording
from sdrsearch_hardware.sweep_files import read_sweeps


def end_once_writing(arguments, path, number):
    command = [sys.executable, "-m", "sdrsearch", *arguments.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and not (path.exists() and path.stat().st_size):
                time.sleep(0.005)
            time.sleep(random.Random(int(number)).uniform(0, 0.1))
            process.send_signal(number)
            assert "Traceback" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == (130 if number == signal.SIGTERM else -number)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_sweep(number):
    end_once_writing("sweep x.csv -f 430M:440M:25k -i 0 --continuous", Path("x.csv"), number)
    assert read_sweeps("x.csv").low_hz[0] == 430e6


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_record(number):
    end_once_writing("record x -f 434M --duration 10 --format cs16", Path("x.sigmf-data"), number)
    recording = open_recording("x")
    assert recording.samples == Path("x.sigmf-data").stat().st_size // 4
    assert recording.segments[0].center_hz == 434e6


def test_record_keeps_every_gap_mark_when_killed():
    script = """
import os, pathlib, signal
from sdrsearch.jobs.record import write_sigmf
from sdrsearch_sim.radio import SimulatedRadio
from sdrsearch_sim.scene import Scene

class Lossy(SimulatedRadio):
    def capture(self, samples, multiple_of=1):
        for block in range(200):
            self.gaps = block // 2
            yield from super().capture(100)
        os.kill(os.getpid(), signal.SIGKILL)

write_sigmf(Lossy(Scene()), pathlib.Path("x"), 1, 434e6, fixed_gain=True)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    recording = open_recording("x")
    assert [(s.start, s.samples) for s in recording.segments] == [
        (200 * n, 200) for n in range(100)
    ]
    assert not recording.notes
