"""Host time in a live search at 20 MS/s, as a share of radio time. The run is stored as usual."""

import argparse
import tempfile
import time
from pathlib import Path

import sdrsearch
from sdrsearch_hardware.radio import RadioSettings
from sdrsearch_sim.radio import SimulatedRadio
from sdrsearch_sim.scene import Scene


class Noted(SimulatedRadio):
    """Notes each capture, and the clock after it."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.captures = []

    def capture(self, samples, multiple_of=1):
        blocks = [block.copy() for block in super().capture(samples, multiple_of)]
        self.captures.append((blocks, self.elapsed_s))
        return iter(blocks)


class Repeated:
    """Gives the same search the same IQ again from memory, so that making it is not timed."""

    def __init__(self, noted):
        self.info, self.gain_db, self.elapsed_s = noted.info, noted.gain_db, 0.0
        self._captures = iter(noted.captures)

    def tune(self, center_hz):
        pass

    def capture(self, samples, multiple_of=1):
        blocks, self.elapsed_s = next(self._captures)
        return iter(blocks)


def share(bin_hz, min_snr_db, seed):
    scene = Scene(band_hz=(400e6, 1000e6), bin_hz=bin_hz)
    noted = Noted(scene, RadioSettings(sample_rate_hz=20e6, seed=seed))
    options = {"min_snr": min_snr_db, "seed": seed, "calibration": False}
    first = sdrsearch.find(noted, save=False, **options)
    with tempfile.TemporaryDirectory() as folder:
        began_s = time.process_time()
        second = sdrsearch.find(Repeated(noted), out=Path(folder), **options)
        host_s = time.process_time() - began_s
    assert (second.radio_time_s, second.queries) == (first.radio_time_s, first.queries)
    return host_s, second.radio_time_s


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
