"""The odds that an emitter has come on in each slot: the Shiryaev-Roberts statistic.

For each slot and level, R ← (R + the time since the slot was last tuned to) × Λ. On noise, ΣR grows
by at most one second a slot each second, wherever the radio looks. So alarms at
R ≥ slots ÷ rate come at that rate at most.
"""

import numpy as np

from sdrsearch.spectrum.contrast import WINDOW_LOSS, Term
from sdrsearch.spectrum.layout import Floats, Layout, Mask
from sdrsearch.spectrum.likelihood import log_ratio
from sdrsearch.spectrum.watch.evidence import Evidence

_LEVELS = 10 ** (np.array([[0], [3], [7], [14]]) / 10)
_LEVEL_PRIOR = np.array([[0.7], [0.12], [0.1], [0.08]])
_KEPT = 0.97
"""The share of its odds that a slot keeps at a visit, so that a deaf one cannot hog the radio."""
_MOST_NATS = 80.0


class Onsets:
    def __init__(
        self, layout: Layout, searched: Mask, min_snr: float, alarms_per_s: float, squelch: float
    ) -> None:
        self._layout, self._squelch = layout, squelch
        self._levels = WINDOW_LOSS * min(min_snr, 1) * _LEVELS
        self._threshold = searched.sum() / alarms_per_s
        self._searched = np.pad(searched, (0, layout.tiles * layout.tile_slots - layout.slots))
        self._odds = np.zeros((len(_LEVELS), layout.slots))
        self._offset_s = np.zeros(len(self._searched))
        """A slot's odds, less the time at which they stood so."""
        self._tuned_s = np.zeros(layout.slots)
        self._heard_s = np.where(self._searched, 0.0, np.inf)
        self._due_s = self._heard_s.copy()
        """As `_heard_s`, but later for a slot that was tried in vain."""
        self._tile_slots = self._by_tile(self._searched).sum(axis=1)
        self._tile_offset_s = np.zeros(layout.tiles)
        self.tile_heard_s = self._by_tile(self._due_s).min(axis=1)
        self._longest_unheard_s = 0.0

    def _by_tile(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, self._layout.tile_slots)

    def update(self, evidence: Evidence, held: Mask, now_s: float) -> Mask:
        """Returns the alarms among the slots heard. `held` ones are known of, and raise none."""
        slots, offsets = evidence.slots, evidence.offsets
        excess, looks = (values[offsets] for values in evidence.above(self._squelch))
        nats = log_ratio(excess, looks, self._levels).clip(-_MOST_NATS, _MOST_NATS)
        odds = _KEPT * self._odds[:, slots] + _LEVEL_PRIOR * (now_s - self._tuned_s[slots])
        odds *= np.exp(nats) * (self._searched[slots] & ~held)
        total = odds.sum(axis=0)
        alarms: Mask = total >= self._threshold
        self._odds[:, slots] = odds * ~alarms
        self._tuned_s[slots] = now_s
        self._offset_s[slots] = (total * ~alarms - now_s) * self._searched[slots]

        heard = (evidence.terms[Term.LOOKS, offsets] > 0) & self._searched[slots]
        earliest_s = self._heard_s[slots].min(where=heard, initial=now_s)
        self._longest_unheard_s = max(self._longest_unheard_s, now_s - earliest_s)
        self._heard_s[slots][heard] = self._due_s[slots][heard] = now_s
        self._total(slots)
        return alarms

    def _total(self, slots: slice) -> None:
        size = self._layout.tile_slots
        tiles = slice(slots.start // size, -(-slots.stop // size))
        self._tile_offset_s[tiles] = self._by_tile(self._offset_s)[tiles].sum(axis=1)
        self.tile_heard_s[tiles] = self._by_tile(self._due_s)[tiles].min(axis=1)

    def tile_odds(self, now_s: float) -> Floats:
        return np.asarray(self._tile_offset_s + now_s * self._tile_slots)

    def odds(self, slots: slice, now_s: float) -> Floats:
        return np.asarray((self._offset_s[slots] + now_s) * self._searched[slots]).clip(0)

    def take_unheard(self, tile: int, before_s: float, retry_as_s: float) -> Mask:
        """A tile's slots not heard since `before_s`. They now count as of `retry_as_s`."""
        slots = self._layout.tile(tile)
        unheard: Mask = self._due_s[slots] <= before_s
        self._due_s[slots] = np.maximum(self._due_s[slots], retry_as_s)
        self._total(slots)
        return unheard

    def longest_unheard_s(self, now_s: float) -> float:
        return float(max(self._longest_unheard_s, now_s - self._heard_s.min()))
