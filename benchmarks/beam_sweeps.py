"""Loss against the best of 64 beams on real 60 GHz sweeps (DeepSense 6G), searching and tracking.

The sweeps are read from SDRSEARCH_TEST_DATA.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np

from sdrsearch import BeamSearch, Codebook, align
from sdrsearch_hardware.arrays.codebook_files import load_codebook
from sdrsearch_hardware.arrays.recorded import RecordedArray

SHARED = Path(os.environ.get("SDRSEARCH_TEST_DATA", Path(__file__).parents[2] / "shared"))
FOLDER = SHARED / "data/beams"


def loss_db(sweep, beam):
    return 10 * np.log10(sweep.max() / sweep[beam])


def two_level(sweep, seed):
    winner = 4 + 8 * sweep[4::8].argmax()
    near = np.arange(winner - 4, min(winner + 5, 64))
    return [loss_db(sweep, near[sweep[near].argmax()])]


def with_few_probes(codebook):
    def losses(sweep, seed):
        search, lost = BeamSearch(codebook, seed=seed), []
        for probes in range(1, 11):
            beam = search.ask()
            search.tell(beam, sweep[beam.index])
            if probes in (8, 10):
                lost.append(loss_db(sweep, search.result.beam))
        return lost

    return losses


def until_sure(codebook):
    def outcome(sweep, seed):
        result = align(RecordedArray(sweep[None], codebook), seed=seed, save=False)
        found = result.status == "found"
        return [result.pilots, found, found and result.true_loss_db > 1]

    return outcome


def neighbours(sweeps, seed):
    beam, lost = sweeps[0].argmax(), []
    for sweep in sweeps:
        near = np.clip([beam - 1, beam, beam + 1], 0, 63)
        beam = near[sweep[near].argmax()]
        lost.append(loss_db(sweep, beam))
    return [np.mean(lost)]


def tracked(codebook, probes):
    def outcome(sweeps, seed):
        array = RecordedArray(sweeps, codebook)
        result = align(array, track=True, probes=probes, seed=seed, save=False)
        # A step that is called blocked is charged for the beam that was kept.
        lost = [loss_db(sweep, s.beam) for sweep, s in zip(sweeps, result.track, strict=True)]
        return [np.mean(lost), result.pilots / len(sweeps)]

    return outcome


def report(title, names, method, scenarios):
    """The mean over scenarios, with a 95 % margin, and each scenario's own."""
    results = [np.array([method(x, seed) for seed, x in enumerate(xs)], float) for xs in scenarios]
    means = np.array([each.mean(axis=0) for each in results])
    errors = np.sqrt(sum(each.var(axis=0, ddof=1) / len(each) for each in results)) / len(results)
    for name, each, error in zip(names, means.T, errors, strict=True):
        parts = " ".join(f"{value:7.3f}" for value in each)
        print(f"{title:28}{name:22}{each.mean():7.3f} ± {1.96 * error:.3f}  {parts}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--sweeps", type=int, default=400, help="from each scenario")
    options = parser.parse_args()
    if not FOLDER.is_dir():
        sys.exit(f"no sweeps in {FOLDER}; set SDRSEARCH_TEST_DATA")
    count = 20 if options.quick else options.sweeps
    rows, passes = [], []
    for path in sorted(FOLDER.glob("deepsense/*pwr*.npy")):
        sweeps = np.load(path)
        numbers = np.load(next(path.parent.glob(f"{path.name.split('_')[0]}_seq*.npy")))
        rows.append(sweeps[np.linspace(0, len(sweeps) - 1, min(count, len(sweeps))).astype(int)])
        whole = np.split(sweeps, np.flatnonzero(np.diff(numbers)) + 1)
        passes.append(whole[: max(2, len(whole) * count // len(sweeps))])
    measured = load_codebook(FOLDER / "deepsense_codebook", (180, 0))
    nominal = Codebook.from_angles(np.linspace(-45, 45, 64), 10)
    fewer = [each[::4] for each in rows]
    budgets = ["8 probes, dB", "10 probes, dB"]
    report("Two-level sweep", ["16 probes, dB"], two_level, rows)
    report("Default, measured patterns", budgets, with_few_probes(measured), rows)
    report("Default, nominal angles", budgets, with_few_probes(nominal), fewer)
    report("Default, until sure", ["probes", "found", "over 1 dB"], until_sure(measured), fewer)
    report("Last beam and neighbours", ["3 probes a step, dB"], neighbours, passes)
    report("Tracking, measured patterns", ["dB", "probes a step"], tracked(measured, 4), passes)
    if not options.quick:
        report("Tracking, --probes 3", ["dB", "probes a step"], tracked(measured, 3), passes)


if __name__ == "__main__":
    main()
