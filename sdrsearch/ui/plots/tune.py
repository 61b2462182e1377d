"""A study: its readings in order, and against each parameter."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from sdrsearch.jobs.tune.result import describe_setting, describe_value, restored
from sdrsearch.runs.journal import Run
from sdrsearch.tuning import Estimate
from sdrsearch.tuning.space import Choices, Floats, Range

_COLUMNS = 4
_MOST_PANELS = 12
_MOST_TICKS = 6
_BEST, _FAILED = "tab:red", "0.35"


def draw(run: Run) -> Figure:
    tuner, steps = restored(run)
    best = tuner.estimate if tuner.successes else None
    values = np.array([step.measurement.value for step in steps], float)
    order = np.arange(1.0, len(steps) + 1)
    shown = list(tuner.space.parameters.items())[:_MOST_PANELS]
    columns = min(len(shown), _COLUMNS)
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(10, 3.4 + 2.6 * rows), layout="constrained")
    grid = figure.add_gridspec(1 + rows, columns)
    title = f"Best: {describe_setting(best.params)}" if best else "No measurement gave a value"
    figure.suptitle(title if len(title) < 115 else f"{title[:112]}…", parse_math=False, size=11)
    unit = run.settings["unit"] or "value"

    history = figure.add_subplot(grid[0, :])
    _readings(history, order, values, order)
    if best:
        history.axhline(best.value, color=_BEST, label="estimate at the best setting")
        if math.isfinite(best.low):
            history.axhspan(best.low, best.high, color=_BEST, alpha=0.15, label="95 % interval")
    history.set_xlabel("measurement")
    history.set_ylabel(unit, parse_math=False)
    history.xaxis.set_major_locator(MaxNLocator(integer=True))
    history.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)

    for panel, (name, kind) in enumerate(shown):
        axes = figure.add_subplot(grid[1 + panel // columns, panel % columns], sharey=history)
        places = np.array([_place(kind, step.query[name]) for step in steps], float)
        _readings(axes, places, values, order)
        _parameter_axis(axes, name, kind, best)
        axes.set_ylabel("" if panel % columns else unit, parse_math=False)
    return figure


def _readings(axes: Axes, places: Floats, values: Floats, order: Floats) -> None:
    """Later readings are darker. Failures are marked along the bottom."""
    many = len(values) > 2000
    axes.scatter(
        places, values, s=14, c=order, cmap="viridis_r", linewidths=0, rasterized=many
    ).set_label("reading")
    if (failed := np.isnan(values)).any():
        bottom = axes.get_xaxis_transform()
        heights = np.full(failed.sum(), 0.03)
        axes.plot(places[failed], heights, "x", color=_FAILED, transform=bottom, label="failed")
    axes.grid(alpha=0.25)


def _place(kind: Range | Choices, value: Any) -> float:
    return kind.encode(value) if isinstance(kind, Choices) else float(value)


def _parameter_axis(axes: Axes, name: str, kind: Range | Choices, best: Estimate | None) -> None:
    axes.set_xlabel(name, parse_math=False)
    if isinstance(kind, Choices):
        every = math.ceil(kind.count / _MOST_TICKS)
        labels = [describe_value(name, value)[:16] for value in kind.values[::every]]
        slant = 30 if sum(map(len, labels)) > 30 else 0
        axes.set_xticks(kind.levels()[::every], labels, parse_math=False, rotation=slant)
        axes.set_xlim(0, 1)
    else:
        axes.set_xscale("log" if kind.log else "linear")
        axes.update_datalim([(kind.low, 0), (kind.high, 0)], updatey=False)
        if name.endswith("_hz"):
            axes.xaxis.set_major_formatter(EngFormatter())
    if best:
        axes.plot(_place(kind, best.params[name]), best.value, "*", color=_BEST, markersize=13)
