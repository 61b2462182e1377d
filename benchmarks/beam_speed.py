"""Host time of one beam decision beside a textbook NumPy hiePM step, and a large array's memory."""

import argparse
import resource
import time

import numpy as np
from scipy import stats

from sdrsearch import BeamSearch, LinearArray, align
from sdrsearch_sim.array_scene import ArrayScene

ARRAY = LinearArray(64)
ANGLES_DEG = np.linspace(-60, 60, 128)
RESPONSES = ARRAY.response(ANGLES_DEG).T
DESIGN = np.linalg.solve(RESPONSES @ RESPONSES.conj().T + 10 * np.eye(64), RESPONSES)
PILOTS = 14


def textbook_trial(gain, channel, noise):
    """Known gain: descend the tree, form the sector's beam, and apply Bayes' rule."""
    posterior = np.full(128, 1 / 128)
    began = time.process_time()
    for sample in noise:
        low, high = 0, 128
        while high - low > 1:
            middle = (low + high) // 2
            left, right = posterior[low:middle].sum(), posterior[middle:high].sum()
            child, held = ((low, middle), left) if left >= right else ((middle, high), right)
            if held >= 0.5 or 0.5 - held <= left + right - 0.5:
                low, high = child
            if held < 0.5:
                break
        weights = DESIGN[:, low:high].sum(axis=1)
        weights /= np.linalg.norm(weights)
        reading = np.vdot(weights, channel) + sample
        misfit = np.abs(reading - gain * (weights.conj() @ RESPONSES)) ** 2
        posterior *= np.exp(misfit.min() - misfit)
        posterior /= posterior.sum()
    return time.process_time() - began


def our_trial(seed, channel, noise, coherent):
    search = BeamSearch(ARRAY, ANGLES_DEG, snr_db=0, coherent=coherent, seed=seed)
    began = time.process_time()
    for sample in noise:
        beam = search.ask()
        reading = np.vdot(beam.weights, channel) + sample
        search.tell(beam, reading if coherent else abs(reading) ** 2)
    return time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--trials", type=int, default=600)
    options = parser.parse_args()
    rng, times = np.random.default_rng(0), []
    for seed in range(100 if options.quick else options.trials):
        gain, *noise = rng.normal(size=2 * PILOTS + 2).view(complex) / np.sqrt(2)
        channel = gain * RESPONSES[:, rng.integers(128)]
        ours = [our_trial(seed, channel, noise, coherent) for coherent in (True, False)]
        textbook_trial(gain, channel, noise)  # so that it is timed with a warm cache
        times.append([textbook_trial(gain, channel, noise), *ours])
    textbook, *ours = np.array(times).T / PILOTS * 1e6
    print(f"Textbook hiePM, known gain  {textbook.mean():7.0f} µs a step")
    for name, each in zip(("coherent", "power-only"), ours, strict=True):
        ratio, margin = each.mean() / textbook.mean(), 1.96 * stats.sem(each) / textbook.mean()
        print(f"Default, {name:18} {each.mean():7.0f} µs a step  {ratio:.1f} ± {margin:.1f} times")

    for coherent in (True, False):
        scene = {"array": {"elements": 32, "rows": 32}, "pilot": {"coherent": coherent}}
        began = time.process_time()
        result = align(ArrayScene(**scene, paths=[{"snr_db": -5}]), seed=0, save=False)
        each_ms = (time.process_time() - began) / result.pilots * 1e3
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"32 × 32, {'coherent' if coherent else 'power-only':10} {result.status} in "
            f"{result.pilots} pilots, {each_ms:.1f} ms each; peak memory {peak_mb:.0f} MB"
        )


if __name__ == "__main__":
    main()
