"""A watch: its waterfall with what was reported, and the use of each channel."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sdrsearch.jobs.watch.result import WatchResult, replay, reports, stored_setup
from sdrsearch.runs.journal import Record, Run
from sdrsearch.spectrum.layout import Floats
from sdrsearch.units import format_hz, format_seconds

_COLUMNS = 400  # each is at least two pixels wide, so a one-bin peak shows
_REPORTED = "tab:red"


def draw(run: Run) -> Figure:
    setup, result = stored_setup(run), replay(run)
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    waterfall, use = figure.subplots(2, 1, sharex=True, height_ratios=(3, 1))
    figure.suptitle(
        f"{setup['source']}, {format_hz(result.band_hz[0])} to {format_hz(result.band_hz[1])} for "
        f"{format_seconds(result.time_s)}: {result.appeared} appeared, {result.gone} gone",
        parse_math=False,
        size=11,
    )
    unit_s, unit = next(
        (seconds, name)
        for seconds, name in ((3600, "h"), (60, "min"), (1, "s"))
        if result.time_s >= 3 * seconds or seconds == 1
    )
    _waterfall(figure, waterfall, run, setup, unit_s)
    _reports(waterfall, run, result, unit_s)
    waterfall.set(ylabel=f"time ({unit})", ylim=(max(result.time_s, 1e-3) / unit_s, 0))
    _use(use, result)
    use.set(xlabel="frequency (MHz)", xlim=np.array(result.band_hz) / 1e6)
    use.ticklabel_format(axis="x", useOffset=False)
    return figure


def _waterfall(figure: Figure, axes: Axes, run: Run, setup: Record, unit_s: float) -> None:
    grid, times_s, rows = setup["grid"], [0.0], []
    columns = math.ceil(grid["bins"] / setup["bins_per_column"])
    starts = np.arange(0, columns, math.ceil(columns / _COLUMNS))
    for average in run.events("average"):
        if len(average["power_db"]):
            over_db = average["power_db"].astype(np.float32) - average["floor_db"]
            rows.append(np.fmax.reduceat(over_db, starts))
            times_s.append(average["time_s"])
    levels_db: Floats = np.array(rows)
    if not np.isfinite(levels_db).any():
        return
    bins = np.append(starts * setup["bins_per_column"], grid["bins"])
    mesh = axes.pcolormesh(
        (grid["low_hz"] + bins * grid["bin_hz"]) / 1e6,
        np.array(times_s) / unit_s,
        levels_db,
        cmap=colormaps["viridis"].with_extremes(bad="0.3"),
        vmin=0,
        vmax=float(np.clip(np.nanmax(levels_db), 3, 20)),
        rasterized=True,
    )
    figure.colorbar(mesh, ax=axes, label="power over the floor (dB); grey: not heard", pad=0.01)


def _reports(axes: Axes, run: Run, result: WatchResult, unit_s: float) -> None:
    margin_hz = (result.band_hz[1] - result.band_hz[0]) / 200
    began_s, boxes, gaps = {}, [], []

    def box(signal: Record, from_s: float, to_s: float) -> list[tuple[float, float]]:
        low, high = (signal["low_hz"] - margin_hz) / 1e6, (signal["high_hz"] + margin_hz) / 1e6
        top, bottom = from_s / unit_s, to_s / unit_s
        return [(low, top), (high, top), (high, bottom), (low, bottom)]

    band = {"low_hz": result.band_hz[0], "high_hz": result.band_hz[1]}
    for report in reports(run):
        if report["event"] == "appeared":
            began_s[report["id"]] = report["time_s"]
        elif report["event"] == "gone":
            heard_s = report["time_s"] - report["silent_s"]
            boxes.append(box(report, began_s.pop(report["id"]), heard_s))
        elif report["event"] == "gap":
            gaps.append(box(band, report["from_s"], report["time_s"]))
    boxes += [box(signal, began_s[signal["id"]], result.time_s) for signal in result.on_air]
    axes.add_collection(PolyCollection(boxes, facecolor="none", edgecolor=_REPORTED))
    axes.add_collection(PolyCollection(gaps, facecolor="0.85", edgecolor="0.5", hatch="//"))
    keys = [Patch(facecolor="none", edgecolor=_REPORTED, label="reported")]
    keys += [Patch(facecolor="0.85", edgecolor="0.5", hatch="//", label="unobserved")] * bool(gaps)
    axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)


def _use(axes: Axes, result: WatchResult) -> None:
    centers = [channel.center_hz / 1e6 for channel in result.channels]
    for name, color, width in (("occupancy", "0.7", 4), ("duty_cycle", "tab:blue", 2)):
        shares = [100 * getattr(channel, name) for channel in result.channels]
        axes.vlines(centers, 0, shares, color=color, linewidth=width, label=name.replace("_", " "))
    axes.set(ylabel="share of the time (%)", ylim=(0, 100))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    axes.grid(alpha=0.25)
