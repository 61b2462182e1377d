"""Recordings made here with plain numpy, so the truth does not come from the simulator."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import firwin, lfilter

import sdrsearch

RATE_HZ, SAMPLES = 256e3, 2**18  # bins of 1 kHz


def noise(seed=0, samples=SAMPLES):
    return np.random.default_rng(seed).normal(size=(samples, 2)) @ [1, 1j] / np.sqrt(2)


def tone(hz, snr_db, on=slice(None)):
    signal = np.zeros(SAMPLES, complex)
    signal[on] = np.exp(2j * np.pi * hz / RATE_HZ * np.arange(SAMPLES))[on]
    return signal * np.sqrt(10 ** (snr_db / 10) / 256)


def band(low_hz, high_hz, snr_db, seed=1):
    hz = np.fft.fftfreq(SAMPLES, 1 / RATE_HZ)
    return np.fft.ifft(np.fft.fft(noise(seed)) * ((hz >= low_hz) & (hz < high_hz))) * 10 ** (
        snr_db / 20
    )


def find(samples, **options):
    samples.astype(np.complex64).tofile("made.cf32")
    return sdrsearch.find("made.cf32", sample_rate=RATE_HZ, **{"save": False} | options)


@pytest.mark.parametrize("seed", range(5))
def test_noise_with_droop_and_dc_is_none(seed):
    drooped = np.convolve(noise(seed), [0.1, 1, 0.1], "same") + 3
    result = find(drooped)
    assert (result.status, result.watched_s) == ("none", pytest.approx(SAMPLES / RATE_HZ))


def through_a_filter(samples, rng, most_droop_db, most_tilt_db):
    """Droop, tilt, ripple and roll-off drawn at random, and a DC spike up to 34 dB high."""
    share = np.fft.fftfreq(SAMPLES)
    gain_db = (
        rng.uniform(-most_tilt_db, most_tilt_db) * share
        - rng.uniform(0, most_droop_db) * (share / 0.4) ** 2
        - rng.choice([0, 3, 12, 40]) * (10 * (np.abs(share) - 0.4).clip(0)) ** 2
        + rng.uniform(0, 0.4) * np.sin(2 * np.pi * (rng.uniform(2, 10) * share + rng.random()))
    )
    return np.fft.ifft(np.fft.fft(samples) * 10 ** (gain_db / 20)) + rng.uniform(0, 3)


@pytest.mark.parametrize("seed", range(12))
def test_a_lopsided_passband_is_no_signal_and_hides_none(seed):
    rng = np.random.default_rng(seed)
    hz = rng.choice([-1, 1]) * rng.uniform(3e3, 100e3)
    (emitter,) = find(through_a_filter(noise(seed) + tone(hz, 1), rng, 5, 4), all=True).emitters
    assert hz - 2e3 < emitter.low_hz <= hz <= emitter.high_hz < hz + 2e3


@pytest.mark.parametrize("seed", range(12))
def test_a_wide_signal_across_the_dc_spike_has_its_edges(seed):
    rng = np.random.default_rng(seed)
    edges_hz = rng.uniform(-80e3, -5e3), rng.uniform(20e3, 80e3)
    samples = noise(seed) + band(*edges_hz, rng.choice([1, 10, 25]), seed=99)
    (emitter,) = find(through_a_filter(samples, rng, 3, 3), all=True).emitters
    assert (emitter.low_hz, emitter.high_hz) == pytest.approx(edges_hz, abs=2500)


@pytest.mark.parametrize(("taps", "width"), [(31, 0.7), (63, 0.8), (255, 0.8)])
@pytest.mark.parametrize("stopband_db", [-20, -40])
def test_noise_through_a_decimating_filter_is_none(taps, width, stopband_db):
    samples = lfilter(firwin(taps, width), 1, noise()) + noise(1) * 10 ** (stopband_db / 20)
    assert find(samples).status == "none"
    (channel,) = find(samples, vacant=True, width="20k").channels
    assert abs(channel.center_hz) < width * RATE_HZ / 2


@pytest.mark.parametrize("seed", range(6))
def test_as_live_finds_a_carrier_that_starts_half_way(seed):
    samples = noise(seed) + tone(51.7e3, 27, on=slice(SAMPLES // 2, None))
    result = find(samples[SAMPLES // 4 : -SAMPLES // 4], as_live=True, span="60k", seed=seed)
    assert result.emitters[0].peak_hz == 51_500


def test_a_carrier_right_beside_the_dc_spike_is_found():
    (emitter,) = find(noise() + tone(2.5e3, 6) + 3, all=True).emitters
    assert emitter.peak_hz == 2500


@pytest.mark.parametrize("hz", [-127.2e3, -90e3, -2.5e3, 30.5e3, 120e3])
@pytest.mark.parametrize("min_snr", [-5, 0, 10])
def test_a_carrier_at_min_snr_is_found_and_ambiguous(hz, min_snr):
    (emitter,) = find(noise() + tone(hz, min_snr), min_snr=min_snr, all=True).emitters
    assert emitter.low_hz <= hz <= emitter.high_hz
    assert emitter.ambiguous


def test_the_strongest_over_the_whole_file_wins_over_an_early_spur():
    late = tone(40.5e3, 30, on=slice(-SAMPLES // 10, None))
    keyed, spur = find(noise() + tone(-60.5e3, 15) + late, all=True).emitters
    assert (keyed.peak_hz, keyed.ambiguous, spur.peak_hz) == (40_500, False, -60_500)
    assert keyed.snr_db == pytest.approx(20, abs=0.5)


@pytest.mark.parametrize(
    ("low_hz", "high_hz"),
    [(20e3, 30e3), (-100e3, -10e3), (-128e3, 20e3), (-70e3, 124e3), (-90e3, 90e3)],
)
@pytest.mark.parametrize("snr_db", [0, 20])
def test_wide_signals_have_their_edges(low_hz, high_hz, snr_db):
    (emitter,) = find(noise() + band(low_hz, high_hz, snr_db), all=True).emitters
    assert (emitter.low_hz, emitter.high_hz) == pytest.approx((low_hz, high_hz), abs=1100)
    assert emitter.ambiguous == (low_hz == -high_hz)


@pytest.mark.parametrize("at", [4096, 2**17, 2**17 + 300])
def test_a_short_pulse_counts_wherever_it_falls(at):
    (emitter,) = find(noise() + tone(50.5e3, 45, on=slice(at - 256, at + 256))).emitters
    assert emitter.snr_db == pytest.approx(45 + 10 * np.log10(512 / SAMPLES), abs=2)


def test_a_wide_signal_that_leaves_only_a_shelf_of_floor():
    share = np.abs(np.fft.fftfreq(SAMPLES))
    roll_off = 10 ** (-100 * (share - 0.4).clip(0) ** 2)
    samples = np.fft.ifft(np.fft.fft(noise() + band(-85e3, 95e3, 3.5)) * roll_off)
    (emitter,) = find(samples).emitters
    assert (emitter.low_hz, emitter.high_hz) == pytest.approx((-85e3, 95e3), abs=1100)


def test_a_tone_with_no_noise_is_one_narrow_entry():
    (emitter,) = find(tone(25.3e3, 20), all=True).emitters
    assert 20e3 < emitter.low_hz < 25.3e3 < emitter.high_hz < 30e3


@pytest.mark.parametrize("start", [0, SAMPLES // 2])
def test_an_image_is_dropped(start):
    signal = tone(50.5e3, 50, on=slice(start, None))
    found = find(noise() + signal + 0.02 * signal.conj(), all=True).emitters
    assert [emitter.peak_hz for emitter in found] == [50_500]


def test_band_bin_ignore_and_swap():
    samples = noise() + tone(50.5e3, 20) + tone(-20.5e3, 10)
    assert find(samples, band="-50k:0").emitters[0].peak_hz == -20_500
    assert find(samples, ignore="50k:51k").emitters[0].peak_hz == -20_500
    assert find(samples, swap_iq=True, center="100M").emitters[0].peak_hz == 100e6 - 50_500
    (coarse,) = find(samples, bin="32k").emitters
    assert (coarse.low_hz, coarse.high_hz) == (32_000, 64_000)
    assert coarse.snr_db == pytest.approx(20 - 10 * np.log10(32), abs=0.3)


def test_vacant_avoids_signals():
    samples = noise() + band(-128e3, -20e3, 5) + band(10e3, 60e3, 10, seed=2)
    channels = find(samples, vacant=True, width="20k", all=True).channels
    edges = [hz for channel in channels for hz in (channel.low_hz, channel.high_hz)]
    assert edges == pytest.approx([-20e3, 10e3, 60e3, 128e3], abs=1100)


def test_none_needs_the_whole_file_and_enough_of_it():
    assert find(noise(), max_time=0.5).status == "undecided"
    assert find(noise(samples=8192), min_snr=-10).status == "undecided"


def test_too_short_or_constant_is_an_error():
    with pytest.raises(sdrsearch.InputError, match="too short"):
        find(noise(samples=100))
    with pytest.raises(sdrsearch.InputError, match="constant samples"):
        find(np.full(SAMPLES, 0.5 + 0j))


def test_several_captures_and_their_replay(cli):
    parts = [noise(0) + tone(100.5e3, 10), noise(1) + tone(-99.5e3, 10) + tone(50.5e3, 20)]
    np.concatenate(parts).astype("c8").tofile("two.sigmf-data")
    meta = {
        "global": {
            "core:datatype": "cf32_le",
            "core:sample_rate": RATE_HZ,
            "core:version": "1.2.0",
        },
        "captures": [
            {"core:sample_start": i * SAMPLES, "core:frequency": 1e8 + i * 200e3} for i in (0, 1)
        ],
        "annotations": [],
    }
    Path("two.sigmf-meta").write_text(json.dumps(meta))
    first = cli("find", "--radio", "two.sigmf-meta", "--all", "--json")
    found = [(e["peak_hz"], e["ambiguous"]) for e in first.json["emitters"]]
    assert found == [(100_250_500, True), (100_100_500, False)]
    assert cli("replay", first.json["run"], "--json").out == first.out


def test_as_live_says_none_only_at_the_end_and_replays(cli):
    noise().astype("c8").tofile("made.cf32")
    flags = ("--radio", "made.cf32", "--sample-rate", "256k", "--as-live", "--span", "100k")
    first = cli("find", *flags, "--json", "--seed", 0)
    assert (first.json["status"], first.json["radio_time_s"]) == (
        "none",
        pytest.approx(1, abs=0.03),
    )
    assert cli("replay", first.json["run"], "--json").out == first.out


SHARE = np.fft.fftfreq(SAMPLES)


def shaped(samples, gain_db):
    return np.fft.ifft(np.fft.fft(samples) * 10 ** (gain_db / 20))


def with_a_stopband(samples, edge=0.33, width=0.08):
    """A half-band filter, a notch on DC, and the converter's noise 15 dB below the antenna's."""
    notch_db = 10 * np.log10((SHARE**2 + 1e-12) / (SHARE**2 + 0.003**2))
    gain_db = notch_db - 60 * ((np.abs(SHARE) - edge).clip(0) / width) ** 2
    return shaped(samples, gain_db) + 0.18 * noise(77)


def hump(height=0.012):
    """1/f noise around a DC spike."""
    return shaped(noise(55), 10 * np.log10(height / (np.abs(SHARE) + 0.001))) + 2


def edges_khz(entries):
    entries = sorted(entries, key=lambda entry: entry.low_hz)
    return [hz / 1e3 for entry in entries for hz in (entry.low_hz, entry.high_hz)]


def channels(edges, snr_db):
    pairs = enumerate(np.reshape(edges, (-1, 2)) * 1e3, 10)
    return sum(band(low_hz, high_hz, snr_db, seed) for seed, (low_hz, high_hz) in pairs)


@pytest.mark.parametrize("snr_db", [4, 22])
def test_narrow_gaps_show_the_floor_between_stopbands(snr_db):
    edges = [-68, -24, -16, 28, 36, 80]
    found = find(with_a_stopband(noise() + channels(edges, snr_db)), all=True).emitters
    assert edges_khz(found) == pytest.approx(edges, abs=2)
    assert [emitter.snr_db for emitter in found] == pytest.approx([snr_db] * 3, abs=1)


def test_a_crowded_band_under_droop_and_a_hump():
    edges = [-100, -72, -64, -40, -32, -12, 14, 44, 52, 70, 78, 100]
    samples = shaped(noise() + channels(edges, 6), 2 * SHARE - 25 * SHARE**2) + hump()
    assert edges_khz(find(samples, all=True).emitters) == pytest.approx(edges, abs=2)
    free = find(samples, vacant=True, width="4k", band="-100k:100k", all=True).channels
    assert all(np.searchsorted(edges, channel.center_hz / 1e3) % 2 == 0 for channel in free)
    assert len(free) >= 5


def test_a_notch_on_dc_neither_parts_a_signal_nor_is_free():
    samples = with_a_stopband(noise() + band(-25e3, 12e3, 2))
    assert edges_khz(find(samples, all=True).emitters) == pytest.approx([-25, 12], abs=1.1)
    free = find(samples, vacant=True, all=True).channels
    assert edges_khz(free)[1:-1] == pytest.approx([-25, 12], abs=1.1)


def test_the_sides_of_a_lone_plateau_are_not_offered_as_free():
    result = find(with_a_stopband(noise(), edge=0.28), vacant=True, all=True)
    assert (result.status, result.channels) == ("undecided", [])
    assert "passband" in result.notes[-1]


@pytest.mark.parametrize("bin_hz", [125, 1000, 8000])
def test_a_hump_on_dc_is_no_emitter_and_no_signals_peak(bin_hz):
    assert find(noise() + hump(), bin=bin_hz).status == "none"
    (emitter,) = find(noise() + hump() + band(-8e3, 40e3, 2), bin=bin_hz, all=True).emitters
    assert emitter.snr_db < 5


def test_a_dc_spike_does_not_take_a_signal_on_dc_with_it():
    (emitter,) = find(noise() + hump() + band(-15e3, 15e3, 8), all=True).emitters
    assert (emitter.ambiguous, edges_khz([emitter])) == (True, pytest.approx([-15, 15], abs=2))
    (keyed,) = find(noise() + 0.5 + tone(100, 32, on=slice(90_000, 110_000)), all=True).emitters
    assert (keyed.ambiguous, abs(keyed.peak_hz)) == (True, 500)


@pytest.mark.parametrize("bin_hz", [125, 250])
def test_a_faint_fading_signal_is_one_entry_in_fine_bins(bin_hz):
    faded = shaped(band(20e3, 90e3, 0), 2.5 * np.sin(2 * np.pi * 15 * SHARE))
    found = find(noise() + faded, bin=bin_hz, all=True).emitters
    assert edges_khz(found) == pytest.approx([20, 90], abs=1.5)


def test_a_burst_does_not_take_in_steady_neighbours():
    burst = band(20e3, 40e3, 20) * (np.arange(SAMPLES) < SAMPLES // 8)
    found = find(noise() + burst + channels([-6, 14, 46, 66], 8), all=True).emitters
    assert edges_khz(found) == pytest.approx([-6, 14, 20, 40, 46, 66], abs=1.1)


@pytest.mark.parametrize("seed", range(4))
def test_ripple_is_at_most_ambiguous_at_a_low_min_snr(seed):
    ripple_db = 0.25 * np.sin(2 * np.pi * (5 + seed) * SHARE + seed)
    result = find(shaped(noise(seed), ripple_db - 20 * SHARE**2), min_snr=-12, all=True)
    assert all(emitter.ambiguous for emitter in result.emitters)


def test_a_skirt_that_wraps_round_is_ambiguous():
    skirt = shaped(noise(1), 20 - 300 * np.abs((SHARE - 0.46 + 0.5) % 1 - 0.5))
    signal, alias = find(noise() + skirt, all=True).emitters
    assert (signal.ambiguous, alias.ambiguous, alias.low_hz) == (False, True, -128e3)


def test_as_live_waits_for_a_burst_between_stopbands():
    late = tone(40.5e3, 25, on=slice(SAMPLES // 2, None))
    result = find(with_a_stopband(noise() + late), as_live=True, span="100k", seed=0)
    assert (result.emitters[0].peak_hz, result.radio_time_s > 0.5) == (40_500, True)


@pytest.mark.parametrize("corner", [0.2, 0.25, 0.32])
def test_a_filter_narrower_than_the_rate_hides_nothing(corner):
    butterworth_db = -10 * np.log10(1 + (SHARE / corner) ** 16)
    samples = shaped(noise() + tone(20.5e3, 8) + band(-30e3, -20e3, 4), butterworth_db)
    found = find(samples + 0.03 * noise(3), all=True).emitters
    assert edges_khz(found) == pytest.approx([-30, -20, 20, 21], abs=1.1)


@pytest.mark.parametrize("half_khz", [50, 64, 80, 100])
@pytest.mark.parametrize("fades_db", [0, 3])
def test_a_wide_signal_tuned_to_dc_is_one_entry_and_not_free(half_khz, fades_db):
    signal = shaped(band(-half_khz * 1e3, half_khz * 1e3, 18), fades_db * np.sin(50 * SHARE))
    found = find(noise() + signal, all=True).emitters
    assert edges_khz(found) == pytest.approx([-half_khz, half_khz], abs=1.1)
    free = find(noise() + signal, vacant=True, all=True).channels
    assert all(abs(channel.center_hz) > half_khz * 1e3 for channel in free)


@pytest.mark.parametrize("width", [0.5, 0.65, 0.75])
def test_a_signal_with_soft_skirts_tuned_to_dc_is_not_taken_for_the_filter(width):
    into_skirt = ((np.abs(SHARE) - 0.24 * width) / (0.26 * width)).clip(0, 1)
    signal = shaped(noise(1), 15 + 20 * np.log10(np.cos(np.pi / 2 * into_skirt)))
    (emitter,) = find(noise() + signal, all=True).emitters
    assert emitter.ambiguous
    assert emitter.high_hz - emitter.low_hz > 0.7 * width * RATE_HZ
