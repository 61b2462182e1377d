import numpy as np
import pytest
from scipy import signal

from sdrsearch_hardware import power
from sdrsearch_hardware.power import Welch, Window


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("size", [4, 6, 14, 32, 250, 256, 640, 720, 4096])
@pytest.mark.parametrize("frames", [1, 4, 43])
@pytest.mark.parametrize("window", Window)
def test_both_routes_give_scipys_welch(compiled, size, frames, window):
    welch = Welch(size, window)
    if compiled:
        welch.compile()
    samples = welch.samples_for(frames)
    iq = np.random.default_rng(size).normal(0, 0.1, 2 * samples).astype("f4").view("c8")
    iq.flags.writeable = frames == 4
    taper = "hann" if window is Window.HANN else window.weights(size)
    _, expected = signal.welch(
        iq, size, taper, size, welch.overlap, detrend=False, return_onesided=False
    )
    for _ in range(2):
        spectrum = welch.spectrum([iq])
        assert spectrum.frames == frames
        assert spectrum.power == pytest.approx(np.fft.fftshift(expected), rel=2e-3)


def test_a_long_job_compiles_and_a_short_one_does_not(simulated_radio, monkeypatch):
    monkeypatch.setattr(power, "_SAMPLES_WORTH_COMPILING", 3000)
    welch, radio, routes = Welch(256), simulated_radio(), []
    for _ in range(3):
        welch.listen(radio, 2048)
        routes.append(welch._compiled is not None)
    assert routes == [False, False, True]
