"""False alarms against the stated rate, and memory and storage over a simulated day."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats

import sdrsearch
from sdrsearch.jobs.watch.events import Average
from sdrsearch_hardware.radio import RadioSettings
from sdrsearch_sim.radio import SimulatedRadio
from sdrsearch_sim.scene import Emitter, Scene, random_receiver

DAY_S = 86400
BAND_HZ, WIDE_BAND_HZ = (400e6, 416e6), (400e6, 440e6)


def against_stated(count, stated):
    low, high = stats.chi2.ppf([0.025, 0.975], [max(2 * count, 1e-9), 2 * count + 2]) / 2 / stated
    return f"{count} where {stated:g} are allowed: {count / stated:.2f} ({low:.2f} to {high:.2f})"


def rates(seconds, receivers, seed):
    """An empty band on receivers with random flaws, at rates high enough to count."""
    for min_snr, per_s in ((-7, 1.0), (0, 1.0)):
        count = 0
        for index in range(seed, seed + receivers):
            receiver = random_receiver(np.random.default_rng(index))
            scene = Scene(band_hz=WIDE_BAND_HZ, receiver=receiver)
            radio = SimulatedRadio(scene, RadioSettings(seed=index))
            options = {"min_snr": min_snr, "false_alarms": per_s * DAY_S, "duration": seconds}
            count += sdrsearch.watch(radio, seed=index, save=False, draw=True, **options).appeared
        stated = per_s * seconds * receivers
        print(f"--min-snr {min_snr}, {per_s:g} a second: {against_stated(count, stated)}")


def day(seconds, seed):
    """Captures are 2 s long, so that a day has few enough to simulate."""
    steady = Emitter(center_hz=403.0125e6, width_hz=25e3, snr_db=-7)
    hourly = Emitter(center_hz=411.0125e6, snr_db=5, start_s=300, period_s=3600, on_s=600)
    radio = SimulatedRadio(
        Scene(band_hz=BAND_HZ, emitters=(steady, hourly)), RadioSettings(seed=seed)
    )
    peak_mb = []

    def note_memory(event):
        if isinstance(event, Average):
            peak_mb.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)

    began_s = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        options = {"min_snr": -7, "dwell": 2, "duration": seconds, "max_spectra_mb": 10}
        result = sdrsearch.watch(
            radio, seed=seed, out=folder, draw=True, listeners=[note_memory], **options
        )
        stored_mb = sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6
    centers_hz = [event["center_hz"] for event in result.events if event["event"] == "appeared"]
    true = [sum(abs(hz - e.center_hz) < 50e3 for hz in centers_hz) for e in (steady, hourly)]
    print(f"{seconds / 3600:g} h, {result.queries} captures, {time.process_time() - began_s:.0f} s")
    print(f"false alarms: {against_stated(len(centers_hz) - sum(true), seconds / DAY_S)}")
    print(f"reports of the steady emitter: {true[0]}; of the hourly one: {true[1]}")
    print(
        f"peak memory {peak_mb[len(peak_mb) // 24]:.1f} MB after a 24th of it and "
        f"{peak_mb[-1]:.1f} MB at the end; {stored_mb:.1f} MB stored under a cap of 10"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=1)
    parser.add_argument("--quick", action="store_const", const=1 / 24, dest="days")
    parser.add_argument("--seed", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["day", "rates"])
    arguments = parser.parse_args()
    if arguments.only != "rates":
        day(arguments.days * DAY_S, arguments.seed)
    if arguments.only != "day":
        rates(15, max(round(6 * arguments.days), 1), arguments.seed)


if __name__ == "__main__":
    main()
