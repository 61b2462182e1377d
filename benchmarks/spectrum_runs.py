"""What the spectrum benchmarks share."""

import numpy as np
from scipy import stats

import sdrsearch
from sdrsearch_hardware.radio import RadioSettings
from sdrsearch_sim.radio import SimulatedRadio


def search(scene, seed, **options):
    """One `find` with default settings, on energies drawn without IQ unless `draw` is false."""
    radio = SimulatedRadio(scene, RadioSettings(seed=seed))
    defaults = {"bin": scene.bin_hz, "draw": True, "calibration": False}
    return sdrsearch.find(radio, seed=seed, save=False, **defaults | options)


def touches(found, emitter, slack_hz):
    half_hz = emitter.width_hz / 2 + slack_hz
    return (
        found.low_hz <= emitter.center_hz + half_hz and found.high_hz >= emitter.center_hz - half_hz
    )


def is_wrong(result, scene, find_all=False):
    """Undecided, a report of what is not there, or a miss of what is."""
    slack_hz = scene.bin_hz / 2
    hits = np.array([[touches(f, e, slack_hz) for e in scene.emitters] for f in result.emitters])
    hits = hits.reshape(len(result.emitters), len(scene.emitters)).astype(bool)
    missed = not hits.any(axis=0).all() if find_all else bool(scene.emitters) and not hits.any()
    return result.status == "undecided" or missed or not hits.any(axis=1).all()


def error_rate(wrong):
    """With its 95 % confidence interval."""
    low, high = stats.binomtest(int(sum(wrong)), len(wrong)).proportion_ci()
    return f"{np.mean(wrong):.2%} ({low:.2%} to {high:.2%})"
