"""Every command on a small and a large input: CPU time and peak memory of the whole process.

Radios are simulated, and CPU time includes making their IQ. The largest recording needs 4 GB of
temporary space.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

import numpy as np

WHOLE_BAND = "--band 70M:6G --sample-rate 20M"
IMPORT_EVERYTHING = """
import contextlib, importlib, pkgutil, sdrsearch, scipy.stats, matplotlib.backends.backend_svg
for module in pkgutil.walk_packages(sdrsearch.__path__, "sdrsearch."):
    if not module.name.endswith("__main__"):
        with contextlib.suppress(ImportError):
            importlib.import_module(module.name)
print()
"""
failed = []


def measured(*arguments):
    """Python's output, CPU seconds and peak memory in MB."""
    with tempfile.TemporaryFile() as errors:
        command = [sys.executable, *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1, 3) or not output:
            errors.seek(0)
            failed.append(f"{' '.join(arguments)}: {errors.read().decode()[-300:]}")
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def run(what, line):
    command = line.split()[0]
    output, cpu_s, peak_mb = measured("-m", "sdrsearch", *line.split(), "--json")
    answer = json.loads(output.splitlines()[-1]) if output else {"status": "FAILED"}
    notes = [answer.get("status", "")]
    if "radio_time_s" in answer:
        notes.append(f"{answer['radio_time_s']:.2f} s of radio time")
    if isinstance(answer.get("emitters"), list):
        notes.append(f"{len(answer['emitters'])} emitters")
    notes = ", ".join(filter(None, notes))
    print(f"{command:10}{what:46}{cpu_s:6.2f} s {peak_mb:5.0f} MB  {notes}", flush=True)


def stored(what, line):
    """The command, and then `replay` and `report` on its run."""
    folder = tempfile.mkdtemp(dir=".")
    run(what, f"{line} --seed 1 --out {folder}")
    for command in ("replay --summary", "report"):
        run(f"  that {line.split()[0]}", f"{command} {folder}")


def crowded_scene(timing=lambda number: ""):
    levels_db = np.random.default_rng(0).uniform(2, 25, 1000)
    Path("crowded.toml").write_text(
        "".join(
            f"[[emitters]]\ncenter_hz = {400.1e6 + 128e3 * number}\nwidth_hz = 50e3\n"
            f"snr_db = {level_db:.1f}\n{timing(number)}\n"
            for number, level_db in enumerate(levels_db)
        )
    )
    return "--radio sim:crowded.toml"


def start_up(quick):
    def best_s(*arguments):
        return min(measured(*arguments)[1] for _ in range(1 if quick else 5))

    for ours, baseline in (
        ("--help", "import typer"),
        ("find", "import numpy, scipy.fft, scipy.stats"),
    ):
        ours_s, baseline_s = best_s("-m", "sdrsearch", ours), best_s("-c", f"{baseline}; print()")
        print(f"sdrsearch {ours}: {ours_s:.3f} s, {ours_s / baseline_s:.2f}x `{baseline}`")


def find(quick):
    small = run if quick else stored
    small("100 bins", "find --band 432.5M:435M --all")
    if not quick:
        run("5,120 bins", "find --all --seed 1")
        run("5,120 bins, 1,000 emitters", f"find {crowded_scene()} --all --seed 1")
        stored("70 MHz to 6 GHz, 237,200 bins", f"find {WHOLE_BAND} --bin 25k --all")


def finest(quick):
    if not quick:
        line = f"find {WHOLE_BAND} --bin 593 --min-snr 10 --all --seed 1"
        run("70 MHz to 6 GHz, 10 million bins", line)


def write_recording(container, megabytes):
    """Noise and a tone, at 2.4 MS/s."""
    rng, samples = np.random.default_rng(0), 2**17
    iq = rng.normal(0, 0.05, (samples, 2)).view(complex)[:, 0]
    parts = (iq + 0.1 * np.exp(2j * np.pi * np.arange(samples) / 8)).view(float)
    block = {
        "cu8": (parts * 128 + 128).astype("u1"),
        "cs8": (parts * 128).astype("i1"),
        "cf32": parts.astype("<f4"),
    }.get(container, (parts * 32768).astype("<i2"))
    blocks = [block.tobytes()] * (megabytes * 2**20 // block.nbytes)
    path = Path(f"made_2400k.{container}")
    if container == "wav":
        with wave.open(str(path), "wb") as file:
            file.setparams((2, 2, 2_400_000, 0, "NONE", ""))
            for content in blocks:
                file.writeframesraw(content)
        return path
    if container == "sigmf-data":
        meta = {"global": {"core:datatype": "ci16_le", "core:sample_rate": 2.4e6}}
        path.with_suffix(".sigmf-meta").write_text(json.dumps(meta))
    with path.open("wb") as file:
        file.writelines(blocks)
    return path


def recordings(quick):
    for container in ("cu8",) if quick else ("cu8", "cs8", "cs16", "cf32", "sigmf-data", "wav"):
        largest = (4000,) if container in ("cu8", "cf32") else ()
        for megabytes in (1,) if quick else (1, 400, *largest):
            path = write_recording(container, megabytes)
            run(f"{megabytes} MB of {container.removesuffix('-data')}", f"find --radio {path}")
            path.unlink()


def align(quick):
    if not quick:
        measured("-m", "sdrsearch", "align", "--no-save")  # fills numba's cache
        stored("32 elements", "align")
        Path("panel.toml").write_text(
            "array = {elements = 32, rows = 32}\npaths = [{angle_deg = 23, elevation_deg = -9}]"
        )
        stored("32 × 32 elements", "align --array sim:panel.toml")
        run("32 elements, 1,000 steps of tracking", "align --track --duration 100 --seed 1")


def watch(quick):
    line = "watch --summary"
    (run if quick else stored)("400 bins for 1 s", f"{line} --band 430M:440M --duration 1")
    if not quick:
        scene = crowded_scene(
            lambda number: f"start_s = {number / 100}\nstop_s = {number / 50 + 3}"
        )
        stored("5,120 bins, 1,000 come and go, for 20 s", f"{line} {scene} --duration 20")
        run("237,200 bins for 6 s", f"{line} {WHOLE_BAND} --bin 25k --duration 6 --seed 1")


def sweep(quick):
    run("100 bins", "sweep small.csv -f 432.5M:435M:25k -i 0.1 --seed 1")
    if not quick:
        run("70 MHz to 6 GHz, 10 million bins", f"sweep all.csv {WHOLE_BAND} --bin 593 --seed 1")
        run("that sweep as --prior", f"find {WHOLE_BAND} --bin 25k --prior all.csv --seed 1")


def record(quick):
    run("1 MB", "record small -f 434M --duration 31ms --seed 1")
    if not quick:
        run("400 MB", "record large -f 434M --sample-rate 20M --duration 2.5 --seed 1")
        Path("large.sigmf-data").unlink(missing_ok=True)


def tune(quick):
    if not quick:
        stored("a receiver, 60 measurements", "tune")
        Path("bowl.py").write_text(
            "import random\nchance = random.Random(0)\n"
            "def value(**at):\n"
            "    return chance.gauss(0, 0.05) - sum((x - 0.3) ** 2 for x in at.values())\n"
        )
        ranges = "".join(f"x{n} = {{low = 0.0, high = 1.0}}\n" for n in range(8))
        Path("bowl.toml").write_text(
            f'[measure]\nfunction = "bowl.py:value"\n[parameters]\n{ranges}'
        )
        stored("8 parameters, 1,000 measurements", "tune bowl.toml --budget 1000")


def trials(quick):
    Path("study.toml").write_text(
        'policies = ["sortpm"]\nsettings = {bins = 1024, variance = 0.01}'
    )
    line = "trials study.toml --workers 1"
    (run if quick else stored)("100 trials of 1,024 bins", f"{line} --trials 100")
    if not quick:
        stored("20,000 trials of 1,024 bins", f"{line} --trials 20000")


def bounds(quick):
    run("128 bins", "bounds --bins 128")
    if not quick:
        run("2^20 bins", "bounds --bins 1048576 --total-variance 10")


def checks(quick):
    run("no bench file", "devices")
    run("the installation", "doctor")
    if not quick:
        radios = (f'[radios.r{number}]\nradio = "sim"\ngain = 30\n' for number in range(1000))
        Path("bench.toml").write_text("".join(radios))
        run("1,000 named radios", "devices --bench bench.toml")
        run("a radio, 70 MHz to 6 GHz", f"doctor --radio sim {WHOLE_BAND} --seed 1")


def calibrate(quick):
    run("25 kHz bins at 4 MS/s", "calibrate --band 400M:528M --bin 25k --seed 1")
    if not quick:
        run("1 kHz bins at 20 MS/s", f"calibrate {WHOLE_BAND} --bin 1k --seed 1")


# A stored calibration would speed up later searches, so `calibrate` comes last.
PARTS = (start_up, find, finest, recordings, align, watch, sweep, record, tune, trials, bounds)
PARTS = {part.__name__: part for part in (*PARTS, checks, calibrate)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ.update({f"XDG_{kind}_HOME": folder for kind in ("CONFIG", "DATA", "STATE")})
        # pip leaves compiled bytecode. Without it, compiling would be most of a short command.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", f"{folder}/bytecode")
        if not options.quick:
            measured("-c", IMPORT_EVERYTHING)
        for name, part in PARTS.items():
            if name in options.only:
                part(options.quick)
    sys.exit("\n".join(failed) or 0)


if __name__ == "__main__":
    main()
