"""A watch, row by row of its waterfall: glimpses while it runs, and averages once it is stored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sdrsearch.errors import InputError
from sdrsearch.runs.journal import Record, Run
from sdrsearch.spectrum.layout import Floats, Layout
from sdrsearch.ui.band import BandState, Mark, Span, Strip, over_floor_db, summed_over
from sdrsearch.ui.histories.base import Happening, Recent
from sdrsearch.ui.histories.spectrum import BandHistory
from sdrsearch.units import format_hz, format_seconds
from sdrsearch_hardware.grid import Grid

_MOST_LIVE_CELLS = 16 * 10**6
_MOST_LIVE_ROWS = 1500
_MOST_HAPPENINGS = 50_000


@dataclass(frozen=True)
class _Row:
    strip: Strip
    level_db: Floats
    floor_db: Floats
    posterior: Floats
    listened_s: Floats
    looking_hz: list[Span]
    marks: list[Mark]
    appearances: int


class WatchHistory(BandHistory):
    step_name, time_title, detail_title = "row", "Time", "Duty cycle"
    waterfall_rows = 120
    vacant = False

    def __init__(self) -> None:
        super().__init__()
        self._rows = Recent[_Row](10**6)
        self._rows_shown = 10**6
        self._on_air: dict[int, Mark] = {}
        self._free: list[Mark] = []
        self._appearances = 0
        self._time_s = self._unobserved_s = 0.0
        self._is_live = False

    @property
    def steps(self) -> range:
        return self._rows.numbers

    def read(self, run: Run) -> Iterator[None]:
        for record in run.events():
            match record["event"]:
                case "watch_setup":
                    self._set_up(record)
                case "watching":
                    self._go_live()
                case "glimpse":
                    self._add_glimpse(record)
                case "average":
                    self._on_air = {one["id"]: _mark(one) for one in record["status"]["on_air"]}
                    if not self._is_live and len(record["power_db"]):
                        self._add_average(record)
                case "appeared" | "gone" | "vacant" | "lost" | "gap" | "notice":
                    self._note(record)
            yield
        if not self.steps:
            raise InputError(f"{run.folder} stopped before it stored a spectrum")

    def _set_up(self, setup: Record) -> None:
        self.source, self.ignored_hz = setup["source"], setup["ignored_hz"]
        self.dbm_offset_db, self._alarms = setup["dbm_offset_db"], setup["false_alarms_per_day"]
        self._watched, self._layout = Grid(**setup["grid"]), Layout(**setup["layout"])
        size, grid = setup["bins_per_column"], self._watched
        self.grid = Grid(grid.low_hz, size * grid.bin_hz, math.ceil(grid.bins / size))
        self._occupied_s = np.zeros(self.grid.steps, np.float32)
        """By the emitters that have gone."""
        self._last_heard_db = np.full((2, self.grid.steps), np.nan, np.float32)
        # No posterior is stored, so its panel shows this.
        self.posterior_name = "Occupancy"
        self.posterior_title = (
            "the share of the time observed so far for which the bin held an emitter"
        )

    def _go_live(self) -> None:
        self._is_live, self.grid = True, self._watched
        kept = min(_MOST_LIVE_CELLS // self.grid.steps, _MOST_LIVE_ROWS)
        self._rows, self._rows_shown = Recent[_Row](kept), min(kept, self.waterfall_rows)
        self.posterior_name = "Posterior"
        self.posterior_title = "that the next new emitter is in the bin"
        self.least_probability = 0.03 / self.grid.steps

    def _add_glimpse(self, glimpse: Record) -> None:
        grid, half = self.grid, self._layout.reach // 2

        def cells_heard(centers: Floats) -> Floats:
            return np.clip(np.add.outer([-half, half + 1], centers // 2), 0, grid.steps)

        firsts, stops = cells_heard(glimpse["centers"]).astype(int)
        low_hz, high_hz = grid.low_hz + cells_heard(glimpse["latest_center"]) * grid.step_hz
        self._add(
            glimpse["observed_s"] + self._unobserved_s,
            over_floor_db(glimpse["peak_snr"]),
            glimpse["floor_db"] + over_floor_db(glimpse["snr"]),
            glimpse["floor_db"],
            glimpse["posterior"],
            summed_over(grid.steps, firsts, stops, glimpse["dwells_s"]).clip(0),
            [(low_hz, high_hz)],
        )

    def _add_average(self, average: Record) -> None:
        floor_db = average["floor_db"].astype(np.float32)
        over_db = over_floor_db(10 ** ((average["power_db"] - floor_db) / 10) - 1)
        length_s = average["time_s"] - average["from_s"]
        levels_db = self._last_heard_db
        np.copyto(levels_db, [floor_db + over_db, floor_db], where=np.isfinite(over_db))
        occupied_s = self._occupied_s.copy()
        for signal in average["status"]["on_air"]:
            occupied_s[self._cells_of(signal)] += signal["present_s"]
        self._time_s = average["from_s"]
        self._add(
            average["time_s"],
            over_db,
            levels_db[0],
            levels_db[1],
            np.minimum(occupied_s / max(average["time_s"] - self._unobserved_s, 1e-9), 1),
            length_s * np.nan_to_num(average["listened_share"]).astype(np.float32),
            [],
        )

    def _cells_of(self, signal: Record) -> slice:
        low, high = (self.grid.slot_at(signal[end]) / 2 + 0.5 for end in ("low_hz", "high_hz"))
        return slice(math.floor(low + 1e-6), math.ceil(high - 1e-6))

    def _add(
        self,
        time_s: float,
        over_db: Floats,
        level_db: Floats,
        floor_db: Floats,
        posterior: Floats,
        listened_s: Floats,
        looking_hz: list[Span],
    ) -> None:
        strip, self._time_s = Strip(self._time_s, time_s, 0, over_db), time_s
        level_db, floor_db = level_db.astype(np.float16), floor_db.astype(np.float16)
        marks = self._free + sorted(self._on_air.values(), key=lambda mark: -(mark.snr_db or 0))
        by_cell = (level_db, floor_db, posterior, listened_s.astype(np.float32))
        self._rows.append(_Row(strip, *by_cell, looking_hz, marks, self._appearances))

    def _note(self, event: Record) -> None:
        kind, text = event["event"], event.get("reason") or event.get("text", "")
        if kind == "appeared":
            self._appearances += 1
            self._on_air[event["id"]] = _mark(event)
            text = f"{format_hz(event['center_hz'])}, SNR {event['snr_db']:.1f} dB"
        elif kind == "gone":
            self._on_air.pop(event["id"], None)
            if not self._is_live:
                self._occupied_s[self._cells_of(event)] += event["present_s"]
            text = format_hz(event["center_hz"])
            text += f", after {format_seconds(event['present_s'])}" * bool(event["present_s"])
        elif kind == "vacant" and event["center_hz"] is None:
            self._free, text = [], "no channel is known to be free"
        elif kind == "vacant":
            self._free = [Mark(event["low_hz"], event["high_hz"], event["center_hz"], free=True)]
            text = format_hz(event["center_hz"])
        elif kind == "gap":
            lost_s = event["time_s"] - event["from_s"]
            self._unobserved_s += lost_s
            self.gaps_s.append((event["from_s"], event["time_s"]))
            text = f"{format_seconds(lost_s)} unobserved: {text}"
        happening = Happening(self.steps.stop, event["time_s"], kind, text, event.get("at"))
        self.happenings.append(happening)
        if self._is_live and len(self.happenings) > _MOST_HAPPENINGS:
            self.happenings = self.happenings[_MOST_HAPPENINGS // 2 :]
            self.gaps_s = self.gaps_s[-_MOST_HAPPENINGS // 2 :]

    def state(self, step: int) -> BandState:
        rows = self._rows.until(step, self._rows_shown)
        now, offset_db = rows[-1], self.dbm_offset_db or 0.0
        return BandState(
            now.strip.end_s,
            now.level_db.astype(np.float32) + offset_db,
            now.floor_db.astype(np.float32) + offset_db,
            now.posterior,
            sum((row.listened_s for row in rows[:-1]), now.listened_s),
            [row.strip for row in rows],
            now.looking_hz,
            now.marks,
        )

    def times_s(self, state: BandState) -> Span:
        return state.strips[0].start_s, max(state.time_s, state.strips[0].start_s + 1e-6)

    def figures(self, step: int, state: BandState) -> dict[str, str]:
        return {
            "Watched for": format_seconds(state.time_s),
            "Appeared": f"{self._rows.until(step, 1)[0].appearances:,}",
            "False alarms": f"≤ {self._alarms:g} a day",
            "Bins": f"{self._watched.bins:,} × {format_hz(self._watched.bin_hz)}",
        }


def _mark(signal: Record) -> Mark:
    return Mark(
        signal["low_hz"],
        signal["high_hz"],
        signal["center_hz"],
        f"{signal['duty_cycle']:.0%}" if "duty_cycle" in signal else "",
        signal["snr_db"],
        remark="heard once" * signal.get("ambiguous", False),
    )
