"""Pilots to align an emulated Phaser with element errors, beside its usual 128-step sweep.

Both run through the driver and libiio, uncalibrated, on the same units and angles. An answer is
wrong if its beam is more than 1 dB below the best steered beam. Needs the `pluto` extra.
"""

import argparse
import logging
from contextlib import closing

import numpy as np
from scipy.stats import binomtest

import sdrsearch
from sdrsearch.beams import Beam
from sdrsearch_hardware.arrays.array import ArraySettings
from sdrsearch_hardware.arrays.phaser import open_array
from sdrsearch_sim.emulators.phaser import PhaserScene, emulate_phaser

STEPS = 128
SWEEP = [Beam(np.exp(2j * np.pi * np.arange(8) * step / STEPS)) for step in range(STEPS)]
CASES = [(20, 1.0, 10), (10, 1.0, 10), (3, 1.0, 10), (20, 1.5, 25)]  # SNR, gain and phase errors


def trial(snr_db, gain_error_db, phase_error_deg, seed):
    """(pilots, radio time, dB lost) for the default policy and then for the sweep."""
    scene = PhaserScene(
        array={"gain_error_db": gain_error_db, "phase_error_deg": phase_error_deg},
        paths=[{"snr_db": snr_db}],
    )
    settings = ArraySettings(frequency_hz=scene.source_hz)
    with (
        emulate_phaser(scene, seed=seed) as emulator,
        closing(open_array(emulator.uri, settings)) as phaser,
    ):
        opened_s = emulator.radio_time_s
        ours = sdrsearch.align(phaser, seed=seed, save=False)
        aligned_s = emulator.radio_time_s
        best = max(SWEEP, key=phaser.measure)
        loss_db = emulator.array.loss_db
        lost_db = loss_db(Beam(ours.weights)) if ours.status == "found" else np.inf
        return (
            (ours.pilots, aligned_s - opened_s, lost_db),
            (STEPS, emulator.radio_time_s - aligned_s, loss_db(best)),
        )


def wrong(losses_db):
    test = binomtest(int((losses_db > 1).sum()), len(losses_db))
    low, high = test.proportion_ci()
    return f"{test.statistic:5.1%} wrong ({low:.1%} to {high:.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=30, help="for each case")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    trials = 3 if options.quick else options.trials
    logging.getLogger("sdrsearch").setLevel(logging.ERROR)
    print(f"{trials} trials a case; intervals are 95 %.")
    for number, case in enumerate(CASES):
        results = np.array([trial(*case, seed=number * 10**6 + n) for n in range(trials)])
        ours, sweep = results[:, 0], results[:, 1]
        pilots, spread = ours[:, 0].mean(), 1.96 * ours[:, 0].std(ddof=1) / np.sqrt(trials)
        print("{} dB an element, errors of {} dB and {}°".format(*case))
        print(f"  sweep  {STEPS:5.1f} pilots        {wrong(sweep[:, 2])}")
        print(f"  ours   {pilots:5.1f} ± {spread:4.1f} pilots {wrong(ours[:, 2])}")
        print(
            f"  {STEPS / pilots:.1f}× fewer pilots, "
            f"{sweep[:, 1].mean() / ours[:, 1].mean():.1f}× less radio time",
            flush=True,
        )


if __name__ == "__main__":
    main()
