"""All captures so far, and what they say about each slot of the band."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sdrsearch.spectrum.contrast import Term, contrast, pool
from sdrsearch.spectrum.layout import Capture, Floats, Indices, Layout, Mask, Query
from sdrsearch.spectrum.likelihood import log_mixture_ratio
from sdrsearch.spectrum.passband import Calibration, Passband, noise_level

_MAX_FIT_ENERGIES = 2**19
_CHUNK_ENERGIES = 2**15
_STEP = math.sqrt(2)
"""Floors that differ by more than this may differ by a signal. Half way to 3 dB."""
_STEP_DB = 10 * math.log10(_STEP)
_SEAM_DB = 1.0
"""Less than a step, since a tuning that hears only a sliver of floor lands half way."""


def _growth_before_refit(fitted_rows: int, looks: float) -> float:
    """Doubling, unless the fit is good already and would take longer than such short captures."""
    return max(min(fitted_rows / 4, 256 / looks), 2)


@dataclass
class Row:
    capture: Capture
    members: Mask | None
    """The query's slots, kept where only their sum is to be used."""
    floor: float = math.nan
    under: "Row | None" = None
    """If a signal fills this row, one beyond its edge that hears the true floor."""
    terms: NDArray[np.float32] | None = None
    busy: Mask = field(init=False)
    """The offsets that other captures show to be raised."""

    @cached_property
    def lowest_db(self) -> float:
        """Its quietest energies, referred to the antenna. No passband enters into this."""
        energies, looks = self.capture.energies, np.array(self.capture.looks)
        edge = len(energies) // 16
        level = noise_level(energies[edge : len(energies) - edge], looks, axis=0)[0]
        return 10 * math.log10(level) - self.capture.gain_db


class Survey:
    """Sums each slot's evidence. All of it is recomputed as the passband becomes better known."""

    def __init__(
        self,
        layout: Layout,
        min_snr: float,
        *,
        pooled: bool = False,
        calibrations: dict[float, Calibration] | None = None,
    ) -> None:
        self.layout = layout
        self.min_snr = min_snr
        self.least_level = min(min_snr, 1.0)
        """The lowest level tested for. A short reference cannot vouch for a higher one."""
        self.pooled = pooled
        self.calibrations = calibrations or {}
        self.passbands: dict[float, Passband] = {}
        """By gain, since the converter's own noise changes the shape."""
        self.rows: list[Row] = []
        self.centers = np.empty(0, int)
        self.margin = layout.width + layout.reach
        """Slots outside the band are heard too, and kept."""
        self._sums = np.zeros((len(Term), layout.slots + 2 * self.margin), np.float32)
        self.sums = self._sums[:, self.margin :][:, : layout.tiles * layout.tile_slots]
        """Terms × slots, padded to whole tiles."""
        self._floors_db = np.empty(0)
        """Each row's floor, referred to the antenna."""
        self._receiver_made = np.zeros(layout.width, bool)
        self._own_signals: list[tuple[int, Mask]] = []
        self._tuning_looks: defaultdict[tuple[float, int], float] = defaultdict(float)
        self._rows_at: Counter[float] = Counter()
        self._fitted_rows_at: Counter[float] = Counter()
        self._looks = self._fitted_looks = 0.0
        self._worth: dict[float, Floats] = {}
        self._changed: list[slice] = []

    def log_hit(self, slots: slice) -> Floats:
        """log Λ for an emitter of any level from the least up."""
        excess, looks = self.sums[: Term.LOOKS + 1, slots]
        return log_mixture_ratio(excess, looks, self.least_level)

    def snr(self, slots: slice) -> Floats:
        """The measured SNR. The slots may reach a little outside the band."""
        sums = self._sums[:, slots.start + self.margin : slots.stop + self.margin : slots.step]
        return np.asarray(sums[Term.SNR_SUM] / np.maximum(sums[Term.LOOKS], 1e-9))

    def sensitivity(self, gain_db: float) -> Floats:
        """The share of a capture's worth that each offset delivers."""
        if gain_db not in self._worth:
            spurs = self.passbands[gain_db].spurs if gain_db in self.passbands else 0.0
            worth = self.layout.shoulders**2 / (1 + (2 * spurs / self.least_level) ** 2)
            worth[self.layout.reach - 1 : self.layout.reach + 2] = worth[self._receiver_made] = 0
            self._worth[gain_db] = worth
        return self._worth[gain_db]

    def take_changes(self) -> list[slice]:
        """The slots whose sums have changed since this was last called."""
        changed, self._changed = self._changed, []
        return changed

    def add(self, captures: Sequence[Capture], query: Query) -> None:
        if not captures:
            return
        new = range(len(self.rows), len(self.rows) + len(captures))
        for capture in captures:
            heard = slice(
                capture.center - self.layout.reach, capture.center + self.layout.reach + 1
            )
            self.rows.append(Row(capture, query.members(heard) if self.pooled else None))
            self._tuning_looks[capture.gain_db, capture.center] += capture.looks
            self._rows_at[capture.gain_db] += 1
            self._looks += capture.looks
        self.centers = np.append(self.centers, np.array([c.center for c in captures], int))
        self._floors_db = np.append(self._floors_db, np.full(len(captures), np.nan))
        growth = _growth_before_refit(
            self._fitted_rows_at[captures[-1].gain_db], captures[-1].looks
        )
        if self._looks > growth * self._fitted_looks or any(
            rows >= growth * self._fitted_rows_at[gain] for gain, rows in self._rows_at.items()
        ):
            self.refit()
            return
        for index in new:
            self._note_busy(self.rows[index])
        self._weigh_all(new)
        near_new = np.abs(self.centers[:, None] - self.centers[new.start :]).min(axis=1)
        self._find_filled(np.flatnonzero(near_new < self.layout.width))

    def refresh(self) -> bool:
        """Refit, if enough is new to be worth the time. Returns whether it did."""
        stale = len(self.rows) - self._fitted_rows_at.total() > len(self.rows) // 4
        if stale:
            self.refit()
        return stale

    def refit(self) -> None:
        for row in self.rows:
            self._note_busy(row)
            row.terms = None
        everything = range(len(self.rows))
        self.passbands = {
            gain: self._fit(gain, indices) for gain, indices in self._by_gain(everything).items()
        }
        self._worth.clear()
        self._fitted_looks, self._fitted_rows_at = self._looks, self._rows_at.copy()
        for center in set(self.centers.tolist()):
            self._sums[:, self._heard_from(center)] = 0
        self._weigh_all(everything)
        self._find_filled(np.arange(len(self.rows)))

    def _by_gain(self, indices: range) -> dict[float, list[int]]:
        by_gain: dict[float, list[int]] = {}
        for index in indices:
            by_gain.setdefault(self.rows[index].capture.gain_db, []).append(index)
        return by_gain

    def _weigh_all(self, indices: range) -> None:
        chunk = max(1, _CHUNK_ENERGIES // self.layout.width)
        for same_gain in self._by_gain(indices).values():
            for first in range(0, len(same_gain), chunk):
                self._weigh(same_gain[first : first + chunk])

    def _find_filled(self, indices: Indices) -> None:
        """Follow up the steps in the floor among these rows."""
        order = indices[np.argsort(self.centers[indices], kind="stable")]
        steps = np.flatnonzero(np.abs(np.diff(self._floors_db[order])) > _STEP_DB)
        beside_steps = {*order[steps], *order[steps + 1]}
        self._spread_floors(
            sorted({low for at in beside_steps for low in self._steps_from(at, -1)})
        )

    def _heard_from(self, center: int) -> slice:
        first = center - self.layout.reach + self.margin
        return slice(first, first + self.layout.width)

    def _note_busy(self, row: Row) -> None:
        """A row's own evidence is left out, or its floor would come from its lowest noise."""
        others = self._sums[: Term.LOOKS + 1, self._heard_from(row.capture.center)]
        excess, looks = others if row.terms is None else others - row.terms[: Term.LOOKS + 1]
        least = np.maximum(3 * np.sqrt(np.maximum(looks, 1)), looks * (self.least_level / 4))
        row.busy = (excess > least) & (not self.pooled)

    def _fit(self, gain_db: float, indices: list[int]) -> Passband:
        rows = [self.rows[index] for index in indices]
        most = max(16, _MAX_FIT_ENERGIES // self.layout.width)
        if len(rows) > most:
            rows = sorted(rows, key=lambda row: -row.capture.looks)[:most]
        captures = [row.capture for row in rows]
        return Passband(
            np.array([capture.energies for capture in captures]),
            np.array([capture.looks for capture in captures]),
            np.array([capture.center for capture in captures]),
            # A filled tuning still shows the passband's shape.
            np.array([row.busy & (not row.under) for row in rows]),
            tolerance=self.least_level / 4,
            calibration=self.calibrations.get(gain_db),
        )

    def _weigh(self, indices: list[int], floors: Floats | None = None) -> None:
        """Put these rows, all at one gain, into the sums, in place of what they gave before."""
        captures = [self.rows[index].capture for index in indices]
        gain_db = captures[0].gain_db
        passband = self.passbands[gain_db]
        energies = np.array([capture.energies for capture in captures])
        looks = np.array([capture.looks for capture in captures], np.float32)
        energies = passband.untilted(energies, looks)
        busy = np.array([self.rows[index].busy for index in indices])
        floors = passband.floors(energies, looks, busy) if floors is None else floors
        reference, reference_looks = passband.reference(self.centers[indices])
        all_terms = contrast(
            passband,
            energies / (floors[:, None] * reference),
            reference_looks * ~self._receiver_made,
            looks,
            np.array([self._tuning_looks[gain_db, capture.center] for capture in captures], "f4"),
            np.array([capture.dwell_s for capture in captures], np.float32),
            np.array([capture.clipped for capture in captures]),
            self.min_snr,
            self.layout.shoulders,
            busy,
        )
        self._floors_db[indices] = 10 * np.log10(floors * passband.typical) - gain_db
        for index, floor, terms in zip(indices, floors, all_terms, strict=True):
            row = self.rows[index]
            center = row.capture.center
            for own_center, offsets in self._own_signals:
                if own_center == center:
                    terms[:, offsets] = 0
            if self.pooled and row.members is not None:
                terms = pool(terms, row.members, self.min_snr)
            self._sums[:, self._heard_from(center)] += (
                terms if row.terms is None else terms - row.terms
            )
            row.floor, row.under, row.terms = floor, None, terms
            self._changed.append(self.layout.around(center, self.layout.reach))

    @property
    def has_stray_spurs(self) -> bool:
        """Whether the receiver has shown spurs that only some of its tunings have."""
        return bool(self._receiver_made.any() or self._own_signals)

    def put_down_to_receiver(self, center: int, offsets: Mask) -> None:
        """Stop believing offsets that one tuning hears a signal at and other tunings do not."""
        if (self._receiver_made | offsets).mean() < 0.25:
            self._receiver_made |= offsets
        else:
            self._own_signals.append((center, offsets))
        self.refit()

    def _steps_from(self, index: int, direction: int) -> list[int]:
        """The overlapping rows whose floor is a step above (+1) or below (−1) this row's."""
        step_db = direction * (self._floors_db - self._floors_db[index])
        overlapping = np.abs(self.centers - self.centers[index]) < self.layout.width
        return list(np.flatnonzero(overlapping & (step_db > _STEP_DB)))

    def _spread_floors(self, sources: list[int]) -> None:
        """Carry the true floor into tunings that a signal fills, from those that hear its edge.

        A higher floor alone proves nothing, as gain changes with time and frequency. The lower
        tuning must also hear the slots that both share as raised.
        """
        while sources:
            sources.sort(key=lambda index: -self._floors_db[index])  # the lowest floor goes first
            low = sources.pop()
            edge = self.rows[low].under or self._quietest_beside(low)
            for high in self._steps_from(low, +1):
                # At a lower gain the converter's noise alone may raise the floor by the difference.
                backed_off_db = max(edge.capture.gain_db - self.rows[high].capture.gain_db, 0)
                if self.rows[high].lowest_db - edge.lowest_db < _STEP_DB + backed_off_db:
                    continue  # it hears the floor for itself somewhere
                step_db = self._floors_db[high] - self._floors_db[low]
                error = self._overlap_error(low, high)
                raised = self._raised(low, high) if error < 1 else 1.0
                if raised > max(_STEP, math.exp(5 * error)):
                    # Where both agree, take the floors' own ratio: it adds no error along a chain.
                    step = 10 ** (step_db / 10)
                    floor = self.rows[high].floor / (step if step < 1.25 * raised else raised)
                    self._weigh([high], np.array([floor], np.float32))
                    self.rows[high].under = edge
                    sources.append(high)

    def _quietest_beside(self, index: int) -> Row:
        """This row, or an empty overlapping one with the same floor that hears more of it."""
        alike = np.abs(self._floors_db - self._floors_db[index]) < _STEP_DB
        alike &= np.abs(self.centers - self.centers[index]) < self.layout.width
        beside: list[int] = np.flatnonzero(alike).tolist()
        empty = [at for at in beside if np.median(self.over_floor(at)) < 1.2]
        return min((self.rows[at] for at in (index, *empty)), key=lambda row: row.lowest_db)

    def _overlap_error(self, first: int, second: int) -> float:
        """The relative error in comparing two rows over the slots they share."""
        shared_bins = (self.layout.width - abs(self.centers[first] - self.centers[second])) / 2
        if shared_bins < 3:
            return math.inf
        variance = sum(
            self.passbands[capture.gain_db].dispersion / capture.looks
            for capture in (self.rows[first].capture, self.rows[second].capture)
        )
        return 1.25 * math.sqrt(variance / shared_bins)

    def over_floor(self, index: int) -> Floats:
        """A row's energies over the noise that it would hear alone."""
        row = self.rows[index]
        capture, passband = row.capture, self.passbands[row.capture.gain_db]
        energies = passband.untilted(capture.energies[None], np.array([capture.looks]))[0]
        return np.asarray(energies / (row.floor * passband.shape))

    def _raised(self, low: int, high: int) -> float:
        shift, width = self.centers[high] - self.centers[low], self.layout.width
        in_low = self.over_floor(low)[max(shift, 0) : width + min(shift, 0)]
        in_high = self.over_floor(high)[max(-shift, 0) : width + min(-shift, 0)]
        return float(np.median(in_low / in_high))

    def open_seam(self) -> int | None:
        """A tuning between two whose floors differ and that share too little to show why."""
        order = np.argsort(self.centers, kind="stable")
        steps = np.abs(np.diff(self._floors_db[order])) > _SEAM_DB
        gaps = np.diff(self.centers[order]) > 0.22 * self.layout.width
        for index in np.flatnonzero(steps & gaps):
            return int(self.centers[order[index : index + 2]].sum()) // 4 * 2
        return None
