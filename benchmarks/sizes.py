"""`find` from the command line on small and large inputs: CPU time and peak memory."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

FIND = [sys.executable, "-m", "sdrsearch", "find", "--json", "--seed", "1"]


def measured(command, folder):
    """Its output, CPU seconds and peak memory in MB."""
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def start_up(folder):
    def best_s(*arguments):
        return min(measured([sys.executable, *arguments], folder)[1] for _ in range(5))

    for ours, baseline in (
        (("-m", "sdrsearch", "--help"), "import typer"),
        (("-m", "sdrsearch", "find"), "import numpy, scipy.fft, scipy.stats"),
    ):
        ours_s, baseline_s = best_s(*ours), best_s("-c", baseline)
        print(f"sdrsearch {ours[2]}: {ours_s:.3f} s, {ours_s / baseline_s:.2f}x `{baseline}`")


def report(name, flags, folder):
    output, cpu_s, peak_mb = measured([*FIND, *map(str, flags)], folder)
    answer = json.loads(output)
    print(
        f"{name:36} {answer['status']:6} {len(answer['emitters']):5} emitters  radio "
        f"{answer['radio_time_s']:8.2f} s  CPU {cpu_s:6.2f} s  {peak_mb:5.0f} MB",
        flush=True,
    )


def bands(folder, quick):
    """CPU time includes making the IQ."""
    report("100 bins", ["--band", "432.5M:435M", "--all"], folder)
    report("5,120 bins", ["--all"], folder)
    rng = np.random.default_rng(0)
    emitters = (
        f"[[emitters]]\ncenter_hz = {400.1e6 + 128e3 * n}\nwidth_hz = 50e3\nsnr_db = {level:.1f}\n"
        for n, level in enumerate(rng.uniform(2, 25, 1000))
    )
    Path(folder, "crowded.toml").write_text("".join(emitters))
    report("5,120 bins, 1,000 emitters", ["--radio", "sim:crowded.toml", "--all"], folder)
    if not quick:
        whole = ["--band", "70M:6G", "--sample-rate", "20M", "--all"]
        report("70 MHz to 6 GHz, 237,200 bins", [*whole, "--bin", "25k"], folder)
        report(
            "70 MHz to 6 GHz, 10 million bins", [*whole, "--bin", "593", "--min-snr", 10], folder
        )


def recordings(folder, quick):
    rng, samples = np.random.default_rng(0), 2**19
    iq = rng.normal(0, 0.05, (samples, 2)).view(complex)[:, 0]
    parts = (iq + 0.1 * np.exp(2j * np.pi * np.arange(samples) / 8)).view(float)
    blocks = {
        "cu8": (parts * 128 + 128).astype("u1"),
        "cs8": (parts * 128).astype("i1"),
        "cs16": (parts * 32768).astype("<i2"),
        "cf32": parts.astype("<f4"),
    }
    for name, block in blocks.items():
        path = Path(folder, f"made.{name}")
        for megabytes in (
            (4, 40) if quick else (4, 400, 4000) if name in ("cu8", "cf32") else (400,)
        ):
            with path.open("wb") as file:
                for _ in range(max(megabytes * 2**20 // block.nbytes, 1)):
                    block.tofile(file)
            report(f"{megabytes} MB of {name}", ["--radio", path, "--sample-rate", "2.4M"], folder)
        path.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as folder:
        start_up(folder)
        bands(folder, quick)
        recordings(folder, quick)


if __name__ == "__main__":
    main()
