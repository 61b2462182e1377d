"""Host time of `watch` over radio time, and of `replay`, `report` and `ui` on what it stores."""

import argparse
import json
import math
import tempfile
import time
from pathlib import Path

import numpy as np

import sdrsearch
from sdrsearch.jobs import replay
from sdrsearch.ui.histories.base import Viewport
from sdrsearch.ui.report import render
from sdrsearch.ui.session import Session
from sdrsearch_hardware.radio import RadioSettings
from sdrsearch_sim.radio import SimulatedRadio
from sdrsearch_sim.scene import Scene

LIVE = (
    ("400M:528M", 4e6, 25e3, -7),
    ("400M:528M", 4e6, 25e3, 0),
    ("400M:1000M", 20e6, 125e3, -7),
    ("400M:1000M", 20e6, 125e3, 0),
    ("70M:6G", 20e6, 25e3, -7),
    ("70M:6G", 20e6, 25e3, 0),
)


class NoiseFromMemory:
    """The simulator's timing, with IQ that takes no time to make."""

    def __init__(self, rate_hz):
        simulated = SimulatedRadio(Scene(), RadioSettings(sample_rate_hz=rate_hz))
        self.info, self.gain_db, self.elapsed_s = simulated.info, simulated.gain_db, 0.0
        self._rng = np.random.default_rng(0)
        self._noise = (0.01 * self._rng.standard_normal(2**24, np.float32)).view(np.complex64)

    def tune(self, center_hz):
        self.elapsed_s += self.info.retune_s

    def capture(self, samples, multiple_of=1):
        self.elapsed_s += samples / self.info.sample_rate_hz
        first = self._rng.integers(len(self._noise) - samples)
        yield self._noise[first : first + samples]


def timed(action, *arguments, **options):
    began_s = time.process_time()
    result = action(*arguments, **options)
    return result, time.process_time() - began_s


def live(folder, seconds):
    for number, (band, rate_hz, bin_hz, min_snr) in enumerate(LIVE):
        options = {"band": band, "bin": bin_hz, "min_snr": min_snr, "seed": 0}
        radio, out = NoiseFromMemory(rate_hz), folder / f"live-{number}"
        sdrsearch.watch(radio, duration=0.1, save=False, **options)  # imports and FFT plans
        result, host_s = timed(sdrsearch.watch, radio, duration=seconds, out=out, **options)
        print(
            f"{band:10} {rate_hz / 1e6:2.0f} MS/s, {bin_hz / 1e3:3.0f} kHz bins, --min-snr "
            f"{min_snr:2}: {host_s / result.radio_time_s:4.0%} of radio time, "
            f"{1e3 * host_s / result.queries:.2f} ms a capture"
        )


def repeated(run, times, folder):
    """The run over and over, as one long run."""
    header, setup, *rest, _ = (run.folder / "journal.jsonl").read_text().splitlines()
    length_s = run.result["time_s"]
    folder.mkdir()
    with (folder / "journal.jsonl").open("w") as journal:
        print(header, setup, sep="\n", file=journal)
        for turn in range(times):
            for record in map(json.loads, rest):
                for key in record.keys() & {"time_s", "from_s"}:
                    record[key] += turn * length_s
                print(json.dumps(record, separators=(",", ":")), file=journal)
    return sdrsearch.load_run(folder)


def opened(run):
    session = Session(run, run.events(), live=False)
    session.read()
    return session


def stored(folder, megabytes):
    centers_hz = np.linspace(401e6, 599e6, 100)
    emitters = [{"center_hz": hz, "snr_db": 20, "stop_s": 1.5} for hz in centers_hz]
    radio = SimulatedRadio(Scene(band_hz="400M:600M", emitters=emitters), RadioSettings(seed=0))
    sdrsearch.watch(radio, duration=6, seed=0, draw=True, out=folder / "small")
    small = sdrsearch.load_run(folder / "small")
    render(small)  # imports
    times = math.ceil(1e6 * megabytes / (small.folder / "journal.jsonl").stat().st_size)
    for run in (small, repeated(small, times, folder / "large")):
        result, replay_s = timed(replay, run)
        session, open_s = timed(opened, run)
        frame_s = timed(session.frame, 10**9, Viewport((-math.inf, math.inf), 1280))[1]
        print(
            f"{(run.folder / 'journal.jsonl').stat().st_size / 1e6:5.1f} MB, "
            f"{result.appeared + result.gone:6,} events: replay {replay_s:.2f} s, report "
            f"{timed(render, run)[1]:.2f} s, ui {open_s:.2f} s and {1e3 * frame_s:.0f} ms a frame"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="of radio time in each case")
    parser.add_argument("--megabytes", type=float, default=100, help="of the large run")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        live(Path(folder), 0.5 if arguments.quick else arguments.seconds)
        stored(Path(folder), 5 if arguments.quick else arguments.megabytes)


if __name__ == "__main__":
    main()
