"""The answer of `find`, in hertz and in words."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass

from sdrsearch.runs.journal import Record
from sdrsearch.spectrum.grouping import Group
from sdrsearch.units import format_hz, format_seconds
from sdrsearch_hardware.grid import Grid

_MOST_LISTED = 40


@dataclass(frozen=True)
class Channel:
    center_hz: float
    low_hz: float
    high_hz: float
    peak_hz: float
    probability: float


@dataclass(frozen=True)
class Emitter(Channel):
    snr_db: float
    ambiguous: bool


def _hertz(value: float) -> float:
    return round(value) if abs(value) >= 1 and abs(value - round(value)) < 1e-4 else value


def _frequencies(grid: Grid, first: float, stop: float, peak: float) -> list[float]:
    """Centre, low, high and peak, from positions in bins."""
    return [
        _hertz(grid.low_hz + at * grid.bin_hz) for at in ((first + stop) / 2, first, stop, peak)
    ]


def to_channel(group: Group, grid: Grid) -> Channel:
    first, stop = group.first / grid.split, group.stop / grid.split
    center, low, high, peak = _frequencies(grid, first, stop, (first + stop) / 2)
    return Channel(center, low, high, peak, round(group.probability, 9))


def to_emitters(
    groups: list[Group], grid: Grid, snr_of_bin: Callable[[int], float]
) -> list[Emitter]:
    """One entry for the groups that share a bin, as they may where bins were split."""
    emitters: list[Emitter] = []
    taken: set[int] = set()
    for group in groups:
        first, stop = group.first // grid.split, -(-group.stop // grid.split)
        peak, snr = group.peak // grid.split, group.snr
        if grid.split > 1:
            if taken.issuperset(range(first, stop)):
                continue
            taken.update(range(first, stop))
            snr = max(snr_of_bin(peak), snr / grid.split)
        center, low, high, top = _frequencies(grid, first, stop, peak + 0.5)
        snr_db = round(10 * math.log10(max(snr, 1e-4)), 2)
        probability = round(group.probability, 9)
        emitters.append(Emitter(center, low, high, top, probability, snr_db, group.ambiguous))
    return sorted(emitters, key=lambda emitter: -emitter.snr_db) if grid.split > 1 else emitters


@dataclass(frozen=True)
class FindResult:
    status: str
    emitters: list[Emitter]
    """Strongest first. If the status is "undecided", the last may be a mere best guess."""
    channels: list[Channel] | None
    """The free channels, if those were searched for."""
    radio_time_s: float
    wall_time_s: float
    queries: int
    retunes: int
    watched_s: float
    """The least time that any bin called empty was heard for."""
    sweep_time_s: float | None
    """What an ideal fixed-dwell sweep would take on this radio for the same error rates."""
    band_hz: list[float]
    bin_hz: float
    min_snr_db: float
    notes: list[str]
    recording: str | None
    run: str | None

    def to_json(self) -> Record:
        record = asdict(self)
        if self.channels is None:
            del record["channels"]
        return record

    def describe(self) -> str:
        entries = self.emitters if self.channels is None else self.channels
        lines = [self._headline(len(entries)), *map(_entry, entries[:_MOST_LISTED])]
        if len(entries) > _MOST_LISTED:
            lines.append(f"  and {len(entries) - _MOST_LISTED} more; --json lists them all")
        cost = f"{format_seconds(self.radio_time_s)} of radio time"
        if self.sweep_time_s:
            cost += (
                f", {self.queries} queries and {self.retunes} retunes. "
                f"An ideal sweep takes {format_seconds(self.sweep_time_s)}"
            )
        lines += [f"Took {cost}.", *self.notes]
        if self.recording:
            lines.append(f"Recorded to {self.recording}")
        if self.run:
            lines.append(f"Stored in {self.run}")
        return "\n".join(lines)

    def _headline(self, count: int) -> str:
        band = f"between {format_hz(self.band_hz[0])} and {format_hz(self.band_hz[1])}"
        thing = "emitter" if self.channels is None else "free channel"
        if self.status == "found":
            return f"Found {count} {thing}{'s' * (count > 1)} {band}:"
        if self.status == "undecided":
            return f"Undecided {band}." + " The best so far:" * bool(count)
        if self.channels is not None:
            return f"No free channel {band}."
        return (
            f"No emitter of {self.min_snr_db:g} dB or more in a {format_hz(self.bin_hz)} bin "
            f"{band}.\nEach bin was watched for at least {format_seconds(self.watched_s)}."
        )


def _entry(entry: Channel) -> str:
    sure = "> 0.9999" if entry.probability > 0.9999 else f"{entry.probability:.4g}"
    edges = f"{format_hz(entry.low_hz)} to {format_hz(entry.high_hz)}"
    if not isinstance(entry, Emitter):
        return f"  {format_hz(entry.center_hz)}  ({edges})  probability {sure}"
    doubt = "  ambiguous: may be the receiver's own" * entry.ambiguous
    return (
        f"  {format_hz(entry.peak_hz)}  ({edges})  SNR {entry.snr_db:.1f} dB  "
        f"probability {sure}{doubt}"
    )
