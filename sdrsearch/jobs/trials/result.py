"""A study's table, computed the same way as it runs and from its journal."""

import csv
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

from sdrsearch.files import writing
from sdrsearch.jobs.trials.tally import Tally, stored_tally
from sdrsearch.runs.journal import Record, Run

_BOUNDS = ("converse", "sortpm_bound")


@dataclass(frozen=True)
class TrialsResult:
    status: str
    """Either "finished", "failed" if a limit is broken, or "undecided" if trials are missing."""
    title: str
    cost: str
    grid: list[str]
    rows: list[Record]
    """One for each policy at each point of the grid, keyed like the CSV table."""
    broken: list[str]
    """The limits of [expect] that were not met."""
    wall_time_s: float | None
    run: str | None

    def to_json(self) -> Record:
        return dict(vars(self))

    def write_csv(self, path: Path) -> None:
        write_table(path, list(self.rows[0]), (row.values() for row in self.rows))

    def describe(self) -> str:
        first = self.rows[0]
        means = [key.removesuffix("_high") for key in first if key.endswith("_high")]
        means = [key for key in means if key not in ("mean_cost", "error_rate") and key in first]
        more = [key for key in ("gap_to_optimal", *_BOUNDS) if key in first]
        more += ["undecided"] * any(row["undecided"] for row in self.rows)
        named = [*self.grid, "policy", "trials"]
        lines = [[*named, f"mean {self.cost}", "p95", "error rate", *means, *more]]
        for row in self.rows:
            errors = (_short(row[f"error_rate{end}"], 2) for end in ("", "_low", "_high"))
            lines.append(
                [
                    *(str(row[key]) for key in named),
                    _with_margin(row, "mean_cost"),
                    _short(row["p95_cost"]),
                    "{} ({} to {})".format(*errors),
                    *(_with_margin(row, key) for key in means),
                    *(_short(row[key]) for key in more),
                ]
            )
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        notes = ["Intervals are 95 %.", *(f"Limit broken: {limit}" for limit in self.broken)]
        notes += ["The study is not finished."] * (self.status == "undecided")
        notes += [f"Stored in {self.run}"] * bool(self.run)
        return "\n".join([self.title] * bool(self.title) + table + notes)


def _short(value: float | None, digits: int = 4) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if abs(value) >= 10**digits - 1 else f"{value:.{digits}g}"


def _with_margin(row: Record, key: str) -> str:
    if (high := row[f"{key}_high"]) is None or math.isclose(high, row[key]):
        return _short(row[key])
    return f"{_short(row[key])} ± {_short(high - row[key], 2)}"


def error_interval(errors: int, trials: int) -> tuple[float, float]:
    """Clopper and Pearson's exact 95 % interval."""
    low = betaincinv(errors, trials - errors + 1, 0.025) if errors else 0
    high = betaincinv(errors + 1, trials - errors, 0.975) if errors < trials else 1
    return float(low), float(high)


def mean_interval(values: NDArray[np.float64]) -> tuple[float | None, float | None, float | None]:
    """The mean, and the ends of Student's 95 % interval."""
    count = len(values)
    if count < 2:
        return (float(values[0]) if count else None), None, None
    mean = float(values.mean())
    half = float(stdtrit(count - 1, 0.975) * values.std(ddof=1)) / math.sqrt(count)
    return mean, mean - half, mean + half


def ratio_interval(
    values: NDArray[np.float64], others: NDArray[np.float64]
) -> tuple[float | None, float | None, float | None]:
    """The ratio of two means over the trials that both have, and its 95 % interval.

    The interval is by the delta method. What a trial's scene does to both cancels in it.
    """
    both = ~np.isnan(values + others)
    values, others = values[both], others[both]
    if not others.sum():
        return None, None, None
    ratio = values.mean() / others.mean()
    return mean_interval(ratio + (values - ratio * others) / others.mean())


def _ends(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def _row(tally: Tally, index: int) -> Record:
    cell, policies = tally.cells[index], tally.study.policies
    point = index // len(policies)
    costs, errors = tally.of(index, "cost"), int(tally.of(index, "error").sum())
    row: Record = {**cell.values, "policy": cell.policy, "trials": len(costs)}
    row |= zip(_ends("mean_cost"), mean_interval(costs), strict=True)
    for name, share in (("median", 0.5), ("p95", 0.95), ("p99", 0.99), ("max", 1)):
        row[f"{name}_cost"] = float(np.quantile(costs, share)) if len(costs) else None
    row["error_rate"] = errors / len(costs) if len(costs) else None
    row["error_rate_low"], row["error_rate_high"] = error_interval(errors, len(costs))
    row["undecided"] = int(tally.of(index, "undecided").sum())
    if len(policies) > 1:
        own, first = (tally.outcomes["cost"][i] for i in (index, point * len(policies)))
        row |= zip(_ends("ratio_to_first"), ratio_interval(own, first), strict=True)
    for name in tally.extras:
        row |= zip(_ends(f"mean_{name}"), mean_interval(tally.of(index, name)), strict=True)
    if "optimal" in policies:
        best = point * len(policies) + policies.index("optimal")
        gaps = tally.outcomes["cost"][index] - tally.outcomes["cost"][best]
        row["gap_to_optimal"] = mean_interval(gaps[~np.isnan(gaps)])[0]
    return row


def summarise(tally: Tally, wall_time_s: float | None, run: str | None) -> TrialsResult:
    study = tally.study
    rows = [_row(tally, index) for index in range(len(tally.cells))]
    for name in _BOUNDS:
        if any(name in bounds for bounds in tally.bounds.values()):
            for index, row in enumerate(rows):
                row[name] = tally.bounds.get(index // len(study.policies), {}).get(name)
    broken = [
        f"{name} is {row[name]:.6g}, above {limit:g}, for {cell.label}"
        for expect in study.expect
        for cell, row in zip(tally.cells, rows, strict=True)
        for name, limit in expect.limits.items()
        if expect.covers(cell) and row["trials"] and row[name] > limit
    ]
    status = "undecided" if not tally.finished.all() else "failed" if broken else "finished"
    grid = list(study.grid)
    return TrialsResult(status, study.title, tally.cost, grid, rows, broken, wall_time_s, run)


def replay(run: Run) -> TrialsResult:
    """The table from the stored trials. Nothing is run again, and no user's code is loaded."""
    printed = run.result or {}
    folder = printed.get("run", str(run.folder))
    return summarise(stored_tally(run), printed.get("wall_time_s"), folder)


def write_trials(tally: Tally, path: Path) -> None:
    names = ["cost", "error", "undecided", *tally.extras]

    def lines() -> Iterator[list[Any]]:
        for index, cell in enumerate(tally.cells):
            columns = np.array([tally.outcomes[name][index] for name in names])
            for trial, values in enumerate(columns.T.tolist()):
                numbers = (int(v) if v.is_integer() else v if v == v else None for v in values)
                yield [*cell.values.values(), cell.policy, trial, *numbers]

    header = [*tally.study.grid, "policy", "trial", *names]
    # `error` is also a setting, which the grid may hold.
    header[len(header) - len(names) + 1] = "wrong"
    write_table(path, header, lines())


def write_table(path: Path, header: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a new file whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        if path.exists():
            raise FileExistsError
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(map(_inert, header))
            writer.writerows(map(_inert, row) for row in rows)
        partial.rename(path)


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from reading text as a formula."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value
