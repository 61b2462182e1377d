"""The sensor for spectrum searches: query set → tunings → IQ → energy in each slot."""

import math
from collections.abc import Callable

import numpy as np

from sdrsearch.engine.loop import Listener
from sdrsearch.errors import InputError, RadioError
from sdrsearch.spectrum.layout import Capture, Floats, Heard, Layout, Query
from sdrsearch.units import format_hz
from sdrsearch_hardware.grid import Grid, SlotMeter, default_bin_hz, slot_welch
from sdrsearch_hardware.headroom import MOST_CLIPPED, lower_gain_db
from sdrsearch_hardware.planner import Planner
from sdrsearch_hardware.power import Spectrum
from sdrsearch_hardware.radio import Radio, RadioInfo

_LEAST_STEPS_A_TUNING = 32
_SHOULDERS = 1.14
_DEAD_TRIES = 3


def live_grid(info: RadioInfo, band_hz: tuple[float, float] | None, bin_hz: float | None) -> Grid:
    """The grid for this radio, with what the user left out filled in."""
    band_hz = band_hz or info.default_band_hz
    lowest_hz, highest_hz = info.tuning_range_hz
    reachable = f"{info.name} tunes from {format_hz(lowest_hz)} to {format_hz(highest_hz)}"
    if band_hz is None:
        raise InputError(f"say where to search, like --band 430M:440M; {reachable}")
    if band_hz[0] < lowest_hz or band_hz[1] > highest_hz:
        low, high = map(format_hz, band_hz)
        raise InputError(f"--band {low} to {high} is out of range; {reachable}")
    if bin_hz is None:
        width_hz = band_hz[1] - band_hz[0]
        bin_hz = min(info.default_bin_hz or default_bin_hz(info.sample_rate_hz, width_hz), width_hz)
    return Grid.covering(band_hz, bin_hz, info.usable_hz / _LEAST_STEPS_A_TUNING)


class Receiver:
    """Each capture goes to `emit` as it is made.

    `draw` lets a simulated radio skip the IQ. `shoulders` also keeps where the filter starts to
    roll off, for a search that confirms what it hears there.
    """

    def __init__(
        self,
        radio: Radio,
        grid: Grid,
        rng: np.random.Generator,
        *,
        draw: bool = False,
        shoulders: bool = False,
    ) -> None:
        self._radio, self._grid, self._draw = radio, grid, draw
        info = radio.info
        self._welch = slot_welch(info.sample_rate_hz, grid.step_hz)
        heard_hz = max(min(_SHOULDERS * info.usable_hz, 0.91 * info.sample_rate_hz), info.usable_hz)
        flat_reach, reach = (
            int((hz / grid.step_hz - 1) / 2 + 1e-9) * 2
            for hz in (info.usable_hz, heard_hz if shoulders else info.usable_hz)
        )
        shortest_s = self._welch.fft_size / info.sample_rate_hz
        self.layout = Layout(grid.steps, reach, grid.step_hz, shortest_s, flat_reach)
        low, high = (grid.slot_at(hz) for hz in info.tuning_range_hz)
        low, high = max(low, -reach), min(high, grid.slots - 1 + reach)
        center_range = (math.ceil(low / 2) * 2, math.floor(high / 2) * 2)
        self.planner = Planner(self.layout, center_range, info.retune_s, rng)
        self.emit: Listener = lambda event: None
        self.max_time_s = math.inf
        self.sensitivity: Callable[[float], Floats] = lambda gain_db: np.ones(self.layout.width)
        """The worth of each offset at a gain, from whatever learns the passband."""
        offsets = np.arange(-reach, reach + 1.0)
        self._meter = SlotMeter(self._welch, info.sample_rate_hz / grid.step_hz, offsets)
        self._began_s = radio.elapsed_s
        self._center: int | None = None
        self._full_gain_db = self._gain_db = radio.gain_db
        self._backed_off_db: dict[int, float] = {}
        """The gain that stopped the clipping, by eighth of a tuning."""

    @property
    def elapsed_s(self) -> float:
        return self._radio.elapsed_s - self._began_s

    def measure(self, query: Query) -> Heard:
        """Fewer tunings than the query needs, or none, once `max_time_s` is reached."""
        captures = []
        for center in self.planner.centers(
            query, lambda slot: self.sensitivity(self._gain_at(slot))
        ):
            capture = self._capture(center, query.dwell_s)
            if capture is None:
                break
            self.emit(capture)
            captures.append(capture)
        return Heard(len(captures), tuple(captures))

    def _zone(self, center: int) -> int:
        return 8 * center // self.layout.width

    def _gain_at(self, center: int) -> float:
        return self._backed_off_db.get(self._zone(center), self._full_gain_db)

    def _capture(self, center: int, dwell_s: float) -> Capture | None:
        """A clipped capture is thrown away and taken again at a lower gain, while there is one."""
        dead = 0
        while spectrum := self._listen(center, dwell_s):
            if (gain_db := lower_gain_db(self._radio, self._gain_db, spectrum)) is not None:
                for zone in range(self._zone(center) - 1, self._zone(center) + 2):
                    self._backed_off_db[zone] = min(gain_db, self._backed_off_db.get(zone, gain_db))
            elif spectrum.is_constant:
                dead, self._center = dead + 1, None
                if dead == _DEAD_TRIES:
                    raise RadioError(
                        f"{self._radio.info.name} gives constant samples at "
                        f"{format_hz(self._grid.slot_hz(center))}; raise --gain, or check that "
                        "it can tune there (`sdrsearch doctor` tests it)"
                    )
            else:
                return Capture(
                    center,
                    self._meter.energies(spectrum),
                    self._meter.looks(spectrum.frames),
                    self._welch.samples_for(spectrum.frames) / self._radio.info.sample_rate_hz,
                    self._gain_db,
                    spectrum.clipped > MOST_CLIPPED,
                    self.elapsed_s,
                )
        return None

    def _listen(self, center: int, dwell_s: float) -> Spectrum | None:
        radio, welch, began_s = self._radio, self._welch, self.elapsed_s
        rate_hz, gain_db = radio.info.sample_rate_hz, self._gain_at(center)
        left_s = self.max_time_s - began_s - self.planner.move_cost_s(center)
        nearest = max(dwell_s * rate_hz + welch.hop / 2, welch.fft_size)
        frames = welch.frames_in(min(nearest, left_s * rate_hz))
        if not frames:
            return None
        retuned = center != self._center
        if retuned:
            radio.tune(self._grid.slot_hz(center))
        if gain_db != self._gain_db:
            radio.set_gain(gain_db)
        self._center, self._gain_db = center, gain_db
        samples = welch.samples_for(frames)
        spectrum = welch.listen(radio, samples, draw=self._draw)
        lost_s = max(self.elapsed_s - began_s - samples / rate_hz, 0.0)
        self.planner.moved(center, lost_s if retuned else None)
        return spectrum
