"""radio_time.py's searches through pyadi-iio, with radio time counted by the emulated Pluto.

Then the host's cost of a retune and a capture, beside a plain pyadi-iio script's. Needs the
`pluto` extra.
"""

import argparse
import time
from contextlib import closing, nullcontext
from unittest import mock

import adi
import numpy as np
from radio_time import BIN_HZ, CASES, MIN_SNR_DB, ideal_sweep_s, report, scenes
from spectrum_runs import is_wrong

import sdrsearch
from sdrsearch_hardware.pluto import open_radio
from sdrsearch_hardware.pluto.stream import PlutoStream
from sdrsearch_hardware.radio import RadioSettings
from sdrsearch_sim.emulators.pluto import emulate_pluto

HOPS = 40


def timed_by(pluto):
    """The driver times its retunes, and a busy host makes them look dearer than they count."""
    return mock.patch.object(PlutoStream, "clock", lambda _: pluto.radio_time_s)


def searches(case, runs, emulator_clock):
    times_s, wrong, began_s = [], [], time.process_time()
    for seed, scene in scenes(case, runs, 0):
        with emulate_pluto(scene, seed=seed) as pluto:
            options = {"band": scene.band_hz, "bin": BIN_HZ, "min_snr": MIN_SNR_DB}
            with timed_by(pluto) if emulator_clock else nullcontext():
                result = sdrsearch.find(f"pluto:{pluto.uri}", seed=seed, save=False, **options)
            times_s.append(pluto.radio_time_s)
        wrong.append(is_wrong(result, scene))
    report(case, times_s, wrong, time.process_time() - began_s)


def hop_costs(pluto, tune, capture):
    """This thread's CPU ms, which leaves the emulator's out, radio ms and requests, for one hop."""

    def spent():
        return np.array([1000 * time.thread_time(), 1000 * pluto.radio_time_s, pluto.requests])

    for hop in range(-2, HOPS):
        if hop == 0:
            began = spent()
        tune(400e6 + hop * 3.2e6)
        capture()
    return (spent() - began) / HOPS


def hops(samples):
    with emulate_pluto() as pluto:
        with closing(open_radio(pluto.uri, RadioSettings())) as radio:
            ours = hop_costs(pluto, radio.tune, lambda: list(radio.capture(samples)))
        sdr = adi.Pluto(pluto.uri)
        sdr.sample_rate, sdr.rx_buffer_size = 4_000_000, samples
        sdr.gain_control_mode_chan0 = "manual"
        sdr._rxadc.set_kernel_buffers_count(1)
        plain = hop_costs(pluto, lambda hz: setattr(sdr, "rx_lo", int(hz)), sdr.rx)
        sdr.rx_destroy_buffer()
    print(
        f"{samples:7} samples a hop: host {ours[0]:.2f} ms against {plain[0]:.2f} ms "
        f"({plain[0] / ours[0]:.1f}x), radio time {ours[1]:.2f} ms against {plain[1]:.2f} ms, "
        f"{ours[2]:.1f} requests against {plain[2]:.1f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="for mixed; fewer for the others")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument(
        "--emulator-clock", action="store_true", help="time retunes by the emulator, on a busy host"
    )
    options = parser.parse_args()
    runs = 4 if options.quick else options.runs
    print(f"The ideal sweep takes {ideal_sweep_s():.2f} s.")
    for case, share in zip(CASES, (1, 2, 8), strict=True):
        searches(case, max(runs // share, 2), options.emulator_clock)
    for samples in (4096, 262_144):
        hops(samples)


if __name__ == "__main__":
    main()
