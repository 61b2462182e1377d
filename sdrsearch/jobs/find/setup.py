"""What a search was set to once the radio was open: all that a replay needs to rebuild it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sdrsearch.errors import InputError
from sdrsearch.jobs.find.options import FindOptions
from sdrsearch.runs.journal import Record
from sdrsearch.spectrum.emitters import EmitterSearch
from sdrsearch.spectrum.layout import Floats, Layout
from sdrsearch.spectrum.passband import Calibration
from sdrsearch.spectrum.policies import Policy
from sdrsearch.spectrum.search import BandSearch, Goal
from sdrsearch.spectrum.survey import Survey
from sdrsearch.units import format_hz
from sdrsearch_hardware.grid import Grid


@dataclass(frozen=True)
class Setup:
    source: str
    grid: Grid
    sample_rate_hz: float
    min_snr: float
    error: float
    count: int | None
    channel_steps: int | None
    """The width of a free channel, or None in a search for emitters."""
    ignored_hz: list[tuple[float, float]]
    listen_s: float
    pooled: bool
    dbm_offset_db: float | None
    layout: Layout | None = None
    """None for a recording that is heard whole."""
    gain_db: float | None = None
    sweep_time_s: float | None = None
    calibration: Calibration | None = None
    played: bool = False
    """A recording that is heard as if live."""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, options: FindOptions, source: str, grid: Grid, rate_hz: float, **more: Any
    ) -> "Setup":
        channel_steps = None
        if options.vacant:
            channel_bins = math.ceil((options.width or grid.bin_hz) / grid.bin_hz - 1e-6)
            if channel_bins > grid.bins:
                raise InputError(
                    f"--width {format_hz(options.width or 0)} is more than the band's "
                    f"{format_hz(grid.high_hz - grid.low_hz)}"
                )
            channel_steps = channel_bins * grid.split
        if not grid.outside(options.ignore).any():
            raise InputError("--ignore covers the whole band; leave something to search")
        return cls(
            **{
                "source": source,
                "grid": grid,
                "sample_rate_hz": rate_hz,
                "min_snr": options.min_snr_ratio,
                "error": options.error,
                "count": options.wanted,
                "channel_steps": channel_steps,
                "ignored_hz": options.ignore,
                "listen_s": options.listen or 0.0,
                "pooled": options.pooled,
                "dbm_offset_db": options.dbm_offset,
                **more,
            }
        )

    @classmethod
    def restored(cls, record: Record) -> "Setup":
        fields = {key: value for key, value in record.items() if key != "event"}
        for key, kind in (("grid", Grid), ("layout", Layout), ("calibration", Calibration)):
            fields[key] = fields[key] and kind(**fields[key])
        return cls(**fields)

    def goal(self, log_prior: Floats | None = None) -> Goal:
        searched = self.grid.outside(self.ignored_hz)
        goal = Goal(self.error, self.count, searched, self.listen_s, log_prior)
        # A played file retunes for free, and must be gone round often for what starts late.
        return replace(goal, listen_parts=64) if self.played else goal

    def search(
        self,
        policy: Policy | None = None,
        rng: np.random.Generator | None = None,
        log_prior: Floats | None = None,
    ) -> BandSearch:
        assert self.layout and self.gain_db is not None
        calibrations = {self.gain_db: self.calibration} if self.calibration else {}
        survey = Survey(self.layout, self.min_snr, pooled=self.pooled, calibrations=calibrations)
        if self.channel_steps is None:
            return EmitterSearch(survey, self.goal(log_prior), policy, rng)
        from sdrsearch.spectrum.vacancy import VacancySearch  # scipy.ndimage is slow to load

        goal = self.goal(log_prior)
        return VacancySearch(survey, goal, policy, rng, channel_bins=self.channel_steps)
