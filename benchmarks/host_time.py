"""Host time in a live search at 20 MS/s, as a share of radio time. The run is stored as usual."""

import argparse
import tempfile
import time
from pathlib import Path

import sdrsearch
from sdrsearch_hardware.radio import RadioSettings
from sdrsearch_sim.radio import SimulatedRadio
from sdrsearch_sim.scene import Scene


class Untimed(SimulatedRadio):
    """Keeps account of the simulator's own work, which a real radio would not cost."""

    own_s = 0.0

    def capture(self, samples, multiple_of=1):
        began_s = time.process_time()
        blocks = [block.copy() for block in super().capture(samples, multiple_of)]
        self.own_s += time.process_time() - began_s
        return iter(blocks)


def share(bin_hz, min_snr_db, seed):
    scene = Scene(band_hz=(400e6, 1000e6), bin_hz=bin_hz)
    radio = Untimed(scene, RadioSettings(sample_rate_hz=20e6, seed=seed))
    with tempfile.TemporaryDirectory() as folder:
        began_s = time.process_time()
        result = sdrsearch.find(radio, bin=bin_hz, min_snr=min_snr_db, seed=seed, out=Path(folder))
        return time.process_time() - began_s - radio.own_s, result.radio_time_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_const", const=1, default=5, dest="runs")
    runs = parser.parse_args().runs
    share(125e3, 10, 0)  # imports and FFT plans
    for bin_hz in (125e3, 25e3):
        for min_snr_db in (-7, 0):
            host_s, radio_s = map(
                sum, zip(*(share(bin_hz, min_snr_db, s) for s in range(runs)), strict=True)
            )
            print(
                f"600 MHz, empty, {bin_hz / 1e3:3.0f} kHz bins, --min-snr {min_snr_db:2}: host "
                f"{host_s / runs:.3f} s, radio {radio_s / runs:.3f} s, {host_s / radio_s:.0%}"
            )


if __name__ == "__main__":
    main()
