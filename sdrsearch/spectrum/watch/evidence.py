"""Each capture's evidence, against a passband learnt from a bounded ring of recent captures."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sdrsearch.spectrum.contrast import Term, contrast
from sdrsearch.spectrum.layout import Capture, Floats, Indices, Layout, Mask
from sdrsearch.spectrum.passband import Passband
from sdrsearch.spectrum.watch.aliases import Aliases
from sdrsearch.spectrum.watch.plateaus import Plateaus
from sdrsearch.spectrum.watch.swells import Swells

_FIRST_FIT = 12
_MOST_FIRST_LESSONS = 48
_USES_A_LESSON = 4
_FILLED = 10.0
"""A floor this far above the others, where the gain had to be lowered, is what clipped."""
_RING = 192
_RING_ENERGIES = 2**21


@dataclass(frozen=True)
class Evidence:
    capture: Capture
    first: int
    """The slot at offset 0, which may lie outside the band."""
    slots: slice
    """The band's slots that were heard."""
    terms: NDArray[np.float32]
    """Terms × offsets."""
    snr: Floats
    """By offset."""
    floor_db: float
    """The noise in a slot, in dBFS less the gain."""
    lift: float
    """The capture's own floor over that: 1, unless a signal fills it."""

    @property
    def offsets(self) -> slice:
        return slice(self.slots.start - self.first, self.slots.stop - self.first)

    def hears(self, slot: int) -> bool:
        offset = slot - self.first
        return 0 <= offset < len(self.snr) and bool(self.terms[Term.LOOKS, offset] > 0)

    def summed(self, slots: slice) -> Floats:
        """Each term's sum over those of these slots that it has and that share no noise."""
        start, stop = slots.start - self.first, slots.stop - self.first
        return np.asarray(self.terms[:, max(start, start % 2) : max(stop, 0) : 2].sum(axis=1))

    def fall(self, later: "Evidence", slot: int) -> float:
        """A slot's level over that in a later capture at the same tuning, using no passband."""
        falls = self.capture.energies / np.maximum(later.capture.energies, 1e-30)
        heard = self.terms[Term.LOOKS] > 0
        quiet = heard & (self.snr <= min(np.median(self.snr), self.snr[slot - self.first] / 4))
        quiet = quiet if self.lift == 1 and quiet.any() else heard
        return float(falls[slot - self.first] / np.median(falls[quiet]) * self.lift / later.lift)

    def above(self, squelch: float) -> tuple[Floats, Floats]:
        """Excess and looks by offset, with signals of an SNR under `squelch` taken for noise."""
        excess, looks = self.terms[Term.EXCESS], self.terms[Term.LOOKS]
        if squelch:
            excess = np.minimum(excess, (self.terms[Term.SNR_SUM] - squelch * looks).clip(0))
        return excess, looks


@dataclass
class _Ring:
    """The recent captures at one gain."""

    captures: deque[Capture]
    passband: Passband | None = None
    waiting: list[Capture] = field(default_factory=list)
    floor: float = math.nan
    unfitted: int = 0
    is_grown: bool = False
    lessons: int = 0
    uses: int = 0
    visits: Counter[int] = field(default_factory=Counter)


class Scales:
    """Weighs captures. Each gives its own floor, so drift and steps of the floor show nothing."""

    def __init__(
        self,
        layout: Layout,
        min_snr: float,
        full_gain_db: float,
        busy: NDArray[np.int16],
        aliases: Aliases,
    ) -> None:
        """`busy` is by slot, and above 0 where an emitter must be kept out of the passband."""
        self._layout, self._min_snr, self._busy = layout, min_snr, busy
        self._full_gain_db, self._aliases = full_gain_db, aliases
        self._size = min(max(_RING_ENERGIES // layout.width, 2 * _FIRST_FIT), _RING)
        self._rings: dict[float, _Ring] = {}
        self._count = self._stays = self._center = 0
        self._distrusted_until = np.zeros(layout.width, int)
        self.plateaus = Plateaus(layout)
        self.swells = Swells()
        self.worth: Floats = np.ones(layout.width)
        """The share of a capture's worth that each offset delivered last."""

    @property
    def ready(self) -> bool:
        return any(ring.passband for ring in self._rings.values())

    def worth_at(self, center: int) -> Floats:
        """`worth` itself, unless aliases may come in at this tuning."""
        return self._aliases.deafened(self.worth, center)

    def forget(self) -> None:
        """The receiver may have changed."""
        self._rings.clear()
        self.plateaus, self.swells = Plateaus(self._layout), Swells()

    def distrust(self, offsets: slice) -> None:
        """Leave out a new spur until the passband has had time to learn it."""
        if (self._distrusted_until > self._count).mean() < 0.25:
            self._distrusted_until[offsets] = self._count + 3 * self._size

    def lesson_db(self) -> float | None:
        """A lowered gain at which a capture from anywhere in the band is wanted now.

        Gain is lowered only beside a strong emitter, which would be mistaken for the passband.
        """
        for gain_db, ring in self._rings.items():
            starting = ring.waiting and ring.lessons < _MOST_FIRST_LESSONS
            if gain_db < self._full_gain_db and (starting or ring.uses >= _USES_A_LESSON):
                return gain_db
        return None

    def learn(self, capture: Capture, lesson_db: float) -> list[Evidence]:
        """Take a lesson. One that clipped and came at a still lower gain is of no use."""
        ring = self._rings[lesson_db]
        ring.lessons, ring.uses = ring.lessons + 1, 0
        if capture.gain_db == lesson_db:
            self._teach(ring, capture)
        return self._release(ring)

    def weigh(self, capture: Capture, routine: bool, tracing: bool) -> list[Evidence]:
        """The first captures at a gain are held back until there are enough for a passband.

        `tracing` says that the capture follows a signal to its edge, and so may be filled by it.
        """
        self._stays = self._stays + 1 if capture.center == self._center else 0
        self._center = capture.center
        if capture.gain_db not in self._rings:
            self._rings[capture.gain_db] = _Ring(deque(maxlen=self._size))
        ring = self._rings[capture.gain_db]
        ring.waiting.append(capture)
        ring.uses += 1
        self._count += 1
        if capture.gain_db == self._full_gain_db:
            if routine or not ring.passband:
                self._teach(ring, capture)
        elif not ring.passband and ring.lessons >= _MOST_FIRST_LESSONS:
            self._teach(ring, capture)
        return self._release(ring, tracing)

    def _release(self, ring: _Ring, tracing: bool = False) -> list[Evidence]:
        if not ring.passband:
            return []
        waiting, ring.waiting = ring.waiting, []
        return [self._evidence(capture, ring, tracing) for capture in waiting]

    def _teach(self, ring: _Ring, capture: Capture) -> None:
        ring.captures.append(capture)
        ring.unfitted += 1
        # Often while it is young, and then once for each ring of captures.
        is_due = ring.unfitted >= (self._size if ring.is_grown else len(ring.captures) / 3)
        if len(ring.captures) >= _FIRST_FIT and is_due:
            ring.is_grown = len(ring.captures) == self._size
            self._fit(ring)

    def _busy_around(self, centers: Indices) -> Mask:
        layout = self._layout
        slots = centers[:, None] + np.arange(-layout.reach, layout.reach + 1)
        busy: Mask = (self._busy.take(slots, mode="clip") > 0) & (slots % layout.slots == slots)
        return busy

    def _fit(self, ring: _Ring) -> None:
        energies = np.array([capture.energies for capture in ring.captures], float)
        centers = np.array([capture.center for capture in ring.captures])
        busy = self._busy_around(centers)
        # A signal that nearly fills a tuning makes the rest look like a hole in the passband,
        # and one that fills it drowns the spurs.
        lowest, low = np.quantile(energies, [0.02, 0.3], axis=1)
        kept = low / lowest <= 2 * np.quantile(low / lowest, 0.4)
        unfilled = kept & (busy.mean(axis=1) < 0.75)
        kept = unfilled if unfilled.sum() >= _FIRST_FIT / 2 else kept
        ring.passband = Passband(
            energies[kept],
            np.array([capture.looks for capture in ring.captures])[kept],
            centers[kept],
            busy[kept] & (busy[kept].mean(axis=0) < 0.9),
            tolerance=min(self._min_snr, 1) / 4,
        )
        ring.floor = float(np.quantile(np.median(energies / ring.passband.shape, axis=1), 0.25))
        ring.unfitted, ring.visits = 0, Counter(centers.tolist())

    def _evidence(self, capture: Capture, ring: _Ring, tracing: bool) -> Evidence:
        passband, layout = ring.passband, self._layout
        assert passband
        energies, looks = capture.energies[None], np.array([capture.looks], np.float32)
        energies = passband.untilted(energies, looks)
        busy = self._busy_around(np.array([capture.center]))
        floor = float(passband.floors(energies, looks, busy)[0])
        reference, reference_looks = passband.reference(np.array([capture.center]))
        ratio = energies / (floor * reference)
        over_others = floor / ring.floor
        floor *= float(passband.shape[layout.reach // 2]) / 10 ** (capture.gain_db / 10)
        own_looks, may_be_filled = (
            capture.looks / passband.dispersion,
            tracing or busy.mean() > 0.95,
        )
        lift = self.plateaus.lift(capture, floor, ratio[0], own_looks, bool(may_be_filled))
        if capture.gain_db < self._full_gain_db and lift == 1 and over_others > _FILLED:
            lift = over_others
        reference_looks = reference_looks[0] * (self._distrusted_until <= self._count)
        terms = contrast(
            passband,
            self.swells.flattened(ratio[0] * lift)[None],
            self._aliases.deafened(reference_looks, capture.center)[None],
            looks,
            looks * (max(ring.visits[capture.center], 1) + self._stays),
            np.array([capture.dwell_s]),
            np.array([capture.clipped]),
            self._min_snr,
            layout.shoulders,
            busy,
        )[0]
        self.worth = (reference_looks > 0) / (1 + 2 * passband.spurs / min(self._min_snr, 1))
        return Evidence(
            capture,
            capture.center - layout.reach,
            layout.around(capture.center, layout.reach),
            terms,
            terms[Term.SNR_SUM] / np.maximum(terms[Term.LOOKS], 1e-20),
            10 * math.log10(floor / lift),
            lift,
        )
