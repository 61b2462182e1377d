"""All captures so far, and what they say about each slot of the band."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sdrsearch.spectrum.contrast import Term, contrast, pool
from sdrsearch.spectrum.filled import Carried, carry_floors
from sdrsearch.spectrum.layout import Capture, Floats, Indices, Layout, Mask, Query
from sdrsearch.spectrum.likelihood import log_mixture_ratio
from sdrsearch.spectrum.passband import Calibration, Passband, noise_level

_MAX_FIT_ENERGIES = 2**19
_CHUNK_ENERGIES = 2**15


def _growth_before_refit(fitted_rows: int, looks: float) -> float:
    """Doubling, unless the fit is good already and would take longer than such short captures."""
    return max(min(fitted_rows / 4, 256 / looks), 2)


@dataclass
class Row:
    capture: Capture
    members: Mask | None
    """The query's slots, kept where only their sum is to be used."""
    floor: float = math.nan
    carried: Carried | None = None
    """Set if a signal fills this row, so that its floor came from the signal's edge."""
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
        self.floors_db = np.empty(0)
        """Each row's floor, referred to the antenna."""
        self._receiver_made = np.zeros(layout.width, bool)
        self._own_signals: list[tuple[int, Mask]] = []
        self._tuning_looks: defaultdict[tuple[float, int], float] = defaultdict(float)
        self._rows_at: Counter[float] = Counter()
        self._fitted_rows_at: Counter[float] = Counter()
        self._looks = self._fitted_looks = 0.0
        self._worth: dict[float, Floats] = {}
        self._flattened: dict[int, Floats] = {}
        self._changed: list[slice] = []

    def log_hit(self, slots: slice) -> Floats:
        """log Λ for an emitter of any level from the least up."""
        excess, looks = self.sums[: Term.LOOKS + 1, slots]
        return log_mixture_ratio(excess, looks, self.least_level)

    def snr(self, slots: slice) -> Floats:
        """The measured SNR. The slots may reach a little outside the band."""
        sums = self._sums[:, slots.start + self.margin : slots.stop + self.margin : slots.step]
        return np.asarray(sums[Term.SNR_SUM] / np.maximum(sums[Term.LOOKS], 1e-9))

    def terms_at(self, rows: Indices, slots: Indices) -> Floats:
        """Rows × terms × slots. Zero where a row does not hear the slot."""
        terms = np.zeros((len(rows), len(Term), len(slots)))
        for own, index in zip(terms, rows, strict=True):
            offsets = slots - self.centers[index] + self.layout.reach
            heard = (offsets >= 0) & (offsets < self.layout.width)
            if (weighed := self.rows[index].terms) is not None:
                own[:, heard] = weighed[:, offsets[heard]]
        return terms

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
        self.floors_db = np.append(self.floors_db, np.full(len(captures), np.nan))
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
        carry_floors(self, new)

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
        self._flattened.clear()
        self._fitted_looks, self._fitted_rows_at = self._looks, self._rows_at.copy()
        for center in set(self.centers.tolist()):
            self._sums[:, self._heard_from(center)] = 0
        self._weigh_all(everything)
        carry_floors(self, everything)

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

    def _heard_from(self, center: int) -> slice:
        first = center - self.layout.reach + self.margin
        return slice(first, first + self.layout.width)

    def _note_busy(self, row: Row) -> None:
        """A row's own evidence is left out, or its floor would come from its lowest noise."""
        others = self._sums[:, self._heard_from(row.capture.center)]
        others = others if row.terms is None else others - row.terms
        excess, looks, level = others[Term.EXCESS], others[Term.LOOKS], self.least_level
        if row.carried:  # where it is evenly filled, it still shows the passband's shape
            excess = (others[Term.SNR_SUM] + looks) / 10 ** (row.carried.lift_db / 10) - looks
            level = 1.0
        least = np.maximum(3 * np.sqrt(np.maximum(looks, 1)), looks * (level / 4))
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
            np.array([row.busy for row in rows]),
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
        self.floors_db[indices] = 10 * np.log10(floors * passband.typical) - gain_db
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
            row.floor, row.carried, row.terms = floor, None, terms
            self._changed.append(self.layout.around(center, self.layout.reach))

    @property
    def has_stray_spurs(self) -> bool:
        """Whether the receiver has shown spurs that only some of its tunings have."""
        return bool(self._receiver_made.any() or self._own_signals)

    def put_down_to_receiver(self, center: int, offsets: Mask, *, at_every_tuning: bool) -> None:
        """Stop believing offsets that one tuning hears a signal at and other tunings do not."""
        if at_every_tuning and (self._receiver_made | offsets).mean() < 0.25:
            self._receiver_made |= offsets
        else:
            self._own_signals.append((center, offsets))
        self.refit()

    def lower_floor(self, index: int, carried: Carried) -> None:
        row = self.rows[index]
        by_db = carried.lift_db - (row.carried.lift_db if row.carried else 0.0)
        self._weigh([index], np.array([row.floor / 10 ** (by_db / 10)], np.float32))
        row.carried = carried

    def over_floor(self, index: int) -> Floats:
        """A row's energies over the noise that it would hear alone."""
        row = self.rows[index]
        capture, passband = row.capture, self.passbands[row.capture.gain_db]
        if index not in self._flattened:
            energies = passband.untilted(capture.energies[None], np.array([capture.looks]))[0]
            self._flattened[index] = energies / passband.shape
        return np.asarray(self._flattened[index] / row.floor)
