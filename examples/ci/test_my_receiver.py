"""Tests of your own receiver code that need no radio. Run them with `pytest`."""

import numpy as np

import sdrsearch
from sdrsearch_sim.scene import Emitter, Scene

BEACON = Scene(band_hz="430M:440M", emitters=[Emitter(center_hz="433.92M", snr_db=30)])


def strongest_offset_hz(iq, sample_rate_hz):
    """The code under test."""
    spectrum = np.abs(np.fft.fft(iq))
    return np.fft.fftfreq(len(iq), 1 / sample_rate_hz)[spectrum.argmax()]


def test_on_simulated_iq(simulated_radio):
    radio = simulated_radio(BEACON, sample_rate_hz=2e6)
    radio.tune(433.5e6)
    iq = next(radio.capture(8192))
    assert abs(strongest_offset_hz(iq, 2e6) - 420e3) < 1e3


def test_through_pyadi_iio(emulated_pluto, pyadi_iio):
    sdr = pyadi_iio.Pluto(emulated_pluto(BEACON).uri)
    sdr.sample_rate, sdr.rx_lo, sdr.rx_buffer_size = 2_000_000, 433_500_000, 8192
    iq = sdr.rx()
    sdr.rx_destroy_buffer()
    assert abs(strongest_offset_hz(iq, 2e6) - 420e3) < 1e3


def test_a_search_on_a_flaky_link(emulated_pluto):
    pluto = emulated_pluto(BEACON, faults=["timeout:3"])
    result = sdrsearch.find(radio=f"pluto:{pluto.uri}", band="430M:440M", seed=0, save=False)
    assert abs(result.emitters[0].peak_hz - 433.92e6) < 25e3
