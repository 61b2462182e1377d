"""Spectra drawn directly have the statistics of spectra made from IQ."""

import numpy as np
import pytest

from sdrsearch_hardware.power import Welch, Window
from sdrsearch_hardware.radio import RadioSettings
from sdrsearch_sim.radio import SimulatedRadio
from sdrsearch_sim.scene import Emitter, Receiver, Scene

LO_HZ = 450e6
FFT_SIZE = 1280
LINE_HZ = 4e6 / FFT_SIZE
EMITTERS = (
    Emitter(center_hz=LO_HZ + 310.9e3, snr_db=40),
    Emitter(center_hz=LO_HZ + 1010.1e3, snr_db=0),
    Emitter(center_hz=LO_HZ - 489.06e3, width_hz=25e3, snr_db=25),
    Emitter(center_hz=LO_HZ - 812e3, width_hz=25e3, snr_db=0),
    Emitter(center_hz=LO_HZ - 2e6, width_hz=1.5e6, snr_db=6),
    Emitter(center_hz=LO_HZ + 2.1e6, snr_db=30),
    Emitter(center_hz=LO_HZ - 2.2e6, width_hz=100e3, snr_db=25),
)


def spectra(scene, frames, count, draw, window=Window.FLAT):
    radio, welch = SimulatedRadio(scene, RadioSettings(seed=1)), Welch(FFT_SIZE, window)
    radio.tune(LO_HZ)
    heard = [welch.listen(radio, welch.samples_for(frames), draw=draw) for _ in range(count)]
    assert {spectrum.frames for spectrum in heard} == {frames}
    return np.array([spectrum.power for spectrum in heard]), radio.elapsed_s


@pytest.mark.parametrize(
    ("frames", "count", "window"),
    [(3, 2500, Window.HANN), (2, 2500, Window.FLAT), (16, 1000, Window.FLAT)],
)
def test_mean_and_variance(frames, count, window):
    scene = Scene(emitters=EMITTERS, receiver=Receiver(hump_db=3, excess_variance=0.4))
    from_iq, iq_time_s = spectra(scene, frames, count, False, window)
    drawn, drawn_time_s = spectra(scene, frames, count, True, window)
    assert drawn_time_s == pytest.approx(iq_time_s)

    # The outermost lines are left out, since the floor wraps round there.
    mean_ratio = (drawn.mean(0) / from_iq.mean(0))[4:-4]
    # The IQ places a band's edge to a third of a line, which shows in a strong band's skirts.
    assert np.abs(mean_ratio - 1).max() < 0.25
    assert np.mean(np.abs(mean_ratio - 1) > 5 / np.sqrt(frames * count)) < 0.015
    assert mean_ratio.mean() == pytest.approx(1, abs=0.003)

    drawn_bins, iq_bins = (x.reshape(count, -1, 8).sum(2)[:, 1:-1] for x in (drawn, from_iq))
    variance_ratio = drawn_bins.var(0) / iq_bins.var(0)
    assert np.median(variance_ratio) == pytest.approx(1, abs=0.04)
    for emitter in EMITTERS[:4]:
        line = FFT_SIZE // 2 + round((emitter.center_hz - LO_HZ) / LINE_HZ)
        variances = [x[:, line - 4 : line + 4].sum(1).var() for x in (drawn, from_iq)]
        assert variances[0] / variances[1] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("draw", [False, True])
@pytest.mark.parametrize("window", Window)
def test_white_noise_spreads_as_welch_predicts(draw, window):
    power, _ = spectra(Scene(receiver=Receiver(preset="ideal")), 3, 400, draw, window)
    bins = power.reshape(-1, 8).sum(1)
    expected = Welch(FFT_SIZE, window).independent_samples(3, 8)
    assert bins.mean() ** 2 / bins.var() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("width_hz", [0, 25e3])
def test_pulses_have_the_same_mean(width_hz):
    pulsed = Emitter(
        center_hz=LO_HZ + 5e5, width_hz=width_hz, snr_db=20, period_s=0.0071, on_s=2e-3
    )
    scene = Scene(emitters=[pulsed], receiver=Receiver(preset="ideal"))
    near = slice(FFT_SIZE // 2 + 150, FFT_SIZE // 2 + 170)
    from_iq, drawn = (spectra(scene, 60, 150, draw)[0][:, near].sum() for draw in (False, True))
    assert drawn / from_iq == pytest.approx(1, abs=0.04)


def test_clipping_shows_on_both_routes():
    scene = Scene(emitters=[Emitter(center_hz=LO_HZ + 5e5, snr_db=70)])
    for draw in (False, True):
        radio = SimulatedRadio(scene)
        radio.tune(LO_HZ)
        assert Welch(256).listen(radio, 4096, draw=draw).clipped > 0.3
        radio.set_gain(20)
        assert Welch(256).listen(radio, 4096, draw=draw).clipped == 0
