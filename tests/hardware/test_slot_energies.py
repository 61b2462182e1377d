import numpy as np
import pytest
from scipy import signal

from sdrsearch_hardware.grid import SlotMeter, slot_welch
from sdrsearch_hardware.power import Welch


def noise(samples, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, (samples, 2)).astype("f4").view("c8")[:, 0]


def test_the_spectrum_is_scipys_welch():
    samples = noise(50_000)
    _, density = signal.welch(samples, nperseg=640, detrend=False, return_onesided=False)
    assert Welch(640).spectrum([samples]).power == pytest.approx(
        np.fft.fftshift(density) / 640, 1e-4
    )


@pytest.mark.parametrize(("rate_hz", "frames"), [(4e6, 1), (4e6, 3), (4e6, 30), (2.41e6, 7)])
def test_looks_match_the_spread_of_white_noise(rate_hz, frames):
    welch = slot_welch(rate_hz, 25e3)
    meter = SlotMeter(welch, rate_hz / 25e3, np.arange(-80, 81, 4.0))
    spectra = [welch.spectrum([noise(welch.samples_for(frames), s)]) for s in range(400)]
    energies = np.array([meter.energies(spectrum) for spectrum in spectra])
    assert energies.mean() == pytest.approx(0.02 * 25e3 / rate_hz, rel=0.02)
    assert energies.mean() ** 2 / energies.var() == pytest.approx(meter.looks(frames), rel=0.035)


def test_a_tone_anywhere_is_whole_in_some_slot():
    welch = slot_welch(4e6, 25e3)
    meter = SlotMeter(welch, 160, np.arange(4.0, 14))
    for hz in np.linspace(100e3, 125e3, 17):
        tone = 0.5 * np.exp(2j * np.pi * hz / 4e6 * np.arange(12_800))
        energies = meter.energies(welch.spectrum([tone]))
        assert energies.max() == pytest.approx(0.25, rel=0.01)
