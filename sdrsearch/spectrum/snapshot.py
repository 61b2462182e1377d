"""Emitters in a recording: one tuning, so the floor must come from the spectrum's own shape."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np
from scipy import ndimage

from sdrsearch.spectrum.contrast import WINDOW_LOSS
from sdrsearch.spectrum.floors import floor_under, pedestal
from sdrsearch.spectrum.grouping import Group, group_emitters, is_a_skirt, strongest_first
from sdrsearch.spectrum.layout import Floats, Mask, Stretch
from sdrsearch.spectrum.likelihood import energy_quantile, log_mixture_ratio, log_ratio

_WIDE_SIGNAL = 10 ** (2 / 10)
_HIGHEST_DROOP = 10 ** (8 / 10)
_STOPBAND = 10 ** (-10 / 10)
_WORST_IMAGE = 10 ** (-25 / 10)
_DEEPEST_FLOOR = 10 ** (-90 / 10)
_LINE_BINS = 3
_SHELF_SLOTS = 16
_BURSTS = 32
"""How many of the strongest emitters get their edges from the time they are on."""
_REPORTED_SHARE = 0.6
"""Of the least SNR. Below it, a long recording would report the floor's own bumps."""


class Snapshot:
    """All stretches of one tuning. Arrays are by slot, from `first_slot`."""

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.first_slot = stretches[0].first_slot
        self._dc = stretches[0].dc_slot - self.first_slot
        self._by_time = np.array([stretch.energies for stretch in stretches])
        self._looks_by_time = np.array([stretch.looks for stretch in stretches])
        self.dwell_s = sum(stretch.dwell_s for stretch in stretches)
        self.energies = self._looks_by_time @ self._by_time / self._looks_by_time.sum()
        self._clipped = any(stretch.clipped for stretch in stretches)
        self._levels = np.median(self._by_time, axis=1).astype(float)
        # Where the level moves, the loud stretches outweigh the rest.
        weights = self._looks_by_time * self._levels
        self._white_looks = float(weights.sum() ** 2 / (weights * self._levels).sum())
        self._swell = self._levels / np.average(self._levels, weights=self._looks_by_time)
        # A made-up signal with no noise has only rounding errors and window leakage for a floor.
        self._least_floor = float(self.energies.max()) * _DEEPEST_FLOOR
        self._smooth = ndimage.median_filter(self.energies, 13, mode="mirror").clip(
            self._least_floor
        )
        self._low = self._smooth < np.quantile(self._smooth, 0.55) / _WIDE_SIGNAL
        passband = pedestal(self._low)
        if not (passband.all() and self.take_plateau_for_a_signal()):
            self._set_floor(passband, _HIGHEST_DROOP)
        self.dropped: list[Group] = []
        """What `emitters` last put down to the receiver."""

    def _set_floor(self, passband: Mask, surely_signal: float) -> None:
        smooth = self._smooth
        floor, typical = floor_under(smooth, passband, surely_signal)
        self.heard: Mask = smooth > _STOPBAND * typical
        """False in a filter's stopband, where nothing on the air can be heard."""
        # That runs along the noise's troughs, so lift it to the noise's middle.
        ratio = self.energies / floor
        quiet = self.heard & (ratio < max(1.5, energy_quantile(np.array(self._white_looks), 5)))
        lift = np.median(ratio[quiet]) if quiet.any() else 1.0
        self.floor: Floats = np.maximum(floor * lift, max(_STOPBAND * typical, self._least_floor))
        self.snr: Floats = self.energies / self.floor - 1
        troughs = self.snr[self.heard & (self.snr < 0) & (smooth > self._least_floor)]
        spread = 1.4826 * np.median(-troughs) if len(troughs) else 0.0
        self.looks = 1 / max(1 / self._white_looks, float(spread) ** 2)
        """As many as the floor's own spread allows."""
        self._take_out_dc_line()

    def _take_out_dc_line(self) -> None:
        """It goes before signals are grouped, or it would take along those that it touches."""
        away = np.abs(np.arange(len(self.snr)) - self._dc)
        beside = max(float(self.snr[(away > 1.5) & (away <= 2.5)].min()), 0.0)
        height, noise = (1 + self.snr[np.argmin(away)]) / (1 + beside), 3 / math.sqrt(self.looks)
        is_a_line = height > 1 + noise and self._is_steady(int(np.argmin(away)))
        self.dc_line: Mask = (away <= 1.5) & is_a_line
        """The slots that a steady line at DC hides."""
        self.snr[self.dc_line] = 0.99 * beside

    def take_plateau_for_a_signal(self) -> bool:
        """If most of the band stands above a flat remainder, use that remainder as the floor."""
        smooth, slack = self._smooth, max(1.2, 1 + 3 / math.sqrt(self._white_looks))
        # That is the low part as a whole, or a shelf between a sharp edge and the roll-off.
        beside = ndimage.binary_dilation(~self._low, iterations=_SHELF_SLOTS) & self._low
        for outside in (smooth[self._low], smooth[beside]):
            if len(outside) < _SHELF_SLOTS or self._low.sum() < len(smooth) // 12:
                continue
            low, high = np.quantile(outside, [0.4, 0.8])
            # A droop passes through every level on its way down; a signal's edge does not.
            between = (smooth > 1.1 * high) & (smooth < 1.5 * high)
            if high <= low * slack and between.sum() <= len(outside) / 3:
                self._set_floor((smooth >= low) & (smooth <= high), _WIDE_SIGNAL)
                return True
        return False

    def floor_everywhere(self) -> Floats:
        """The floor, following the spectrum down into the stopband."""
        return np.asarray(np.minimum(self.floor, 1.2 * self._smooth))

    def log_miss(self, min_snr: float) -> Floats:
        snr = self.energies / self.floor - 1  # a line at DC may yet be a carrier
        return log_ratio(self.looks * snr, np.array(self.looks), min_snr)

    def could_hide(self, min_snr: float, error: float, searched: Mask) -> bool:
        """Whether the recording is too short or rough to rule out an emitter at `min_snr`."""
        snr = self.snr[searched & self.heard]
        least = energy_quantile(np.array(self.looks), NormalDist().inv_cdf(error))
        return not len(snr) or bool(1 + snr.max() >= (1 + WINDOW_LOSS * min_snr) * least)

    def best_guess(self, min_snr: float, searched: Mask) -> Group:
        log_hit = np.where(searched, self._log_hit(min_snr), -np.inf)
        slot = int(np.argmax(log_hit))
        log_total = np.logaddexp(np.logaddexp.reduce(log_hit), math.log(searched.sum()))
        probability = math.exp(log_hit[slot] - log_total)
        return Group(slot // 2, (slot + 1) // 2 + 1, slot // 2, self.snr[slot], probability, True)

    def _log_hit(self, min_snr: float) -> Floats:
        return log_mixture_ratio(self.looks * self.snr, np.array(self.looks), min(min_snr, 1.0))

    def emitters(self, min_snr: float, error: float, searched: Mask) -> list[Group]:
        """In bins from `first_slot`."""
        least = min(min_snr, 1.0)
        log_odds = self._log_hit(min_snr) - math.log(max(int(searched.sum()), 1))
        sure = searched & (log_odds >= -math.log(error)) & (self.snr >= _REPORTED_SHARE * min_snr)
        raised = self.snr >= max(_REPORTED_SHARE * least, 2.5 / math.sqrt(self.looks))
        sure_bins = _in_bins(sure)
        occupied = sure_bins | (raised & searched)[::2]
        for group in strongest_first(group_emitters(self.snr[::2], occupied, sure_bins))[:_BURSTS]:
            occupied |= self._while_on(group) & searched[::2]
        groups, self.dropped = [], []
        for group in group_emitters(self.snr[::2], occupied, sure_bins):
            slots = slice(2 * group.first, 2 * group.stop - 1)
            if self._is_artefact(group, searched):
                self.dropped.append(group)
                continue
            odds = log_odds[max(slots.start - 1, 0) : slots.stop + 1].max()
            probability = math.exp(-np.logaddexp(0, -odds))
            groups.append(replace(group, probability=probability, ambiguous=self._doubtful(group)))
        return groups

    def _while_on(self, group: Group) -> Mask:
        """The bins that this emitter fills while it is on, though they may average to little."""
        history = self._history(2 * group.peak)
        on = history > history.max() / 30
        on |= np.convolve(on, [1, 1, 1])[1:-1] > 0
        filled = np.zeros(len(self.snr[::2]), bool)
        if 0 < on.mean() < 0.5:
            snr = (
                self._by_time[on, ::2].mean(axis=0) / (self.floor[::2] * self._swell[on].mean()) - 1
            )
            least = max(3 / math.sqrt(self._looks_by_time[on].sum()), snr[group.peak] / 300)
            loud = snr > least
            runs, _ = ndimage.label(loud | ndimage.binary_closing(loud, np.ones(9)))
            filled = (runs == runs[group.peak]) & (runs > 0)
        return filled

    def _history(self, slot: int) -> Floats:
        return np.asarray(self._by_time[:, slot] - self.floor[slot] * self._swell, float)

    def _is_steady_line(self, group: Group) -> bool:
        width = np.count_nonzero(self.snr[2 * group.first : 2 * group.stop : 2] > group.snr / 10)
        return bool(width <= _LINE_BINS and self._is_steady(2 * group.peak))

    def _is_steady(self, slot: int) -> bool:
        history = self._history(slot)
        noise = 1.3 * math.sqrt((1 + 2 * max(self.snr[slot], 0)) / np.median(self._looks_by_time))
        return bool(np.quantile(history, 0.1) > 0.3 * history.mean() - noise * self.floor[slot])

    def _is_skirt_of_dc(self, group: Group) -> bool:
        """Far below the DC line, and falling away from it on both sides."""
        away = np.abs(2 * np.arange(group.first, group.stop) - self._dc)
        snr, outer = self.snr[2 * group.first : 2 * group.stop : 2], away > away.max() / 2
        line = (self.energies / self.floor)[self.dc_line].max(initial=0)
        if line < 2 * group.snr or away[group.peak - group.first] > 4.5:
            return False
        return bool(away.max() <= 3.5 or (self._on_dc(group) and snr[outer].mean() < group.snr / 2))

    def _is_an_image(self, group: Group) -> bool:
        mirror = round(2 * self._dc - 2 * group.peak)
        across = self.snr[max(mirror - 1, 0) : max(mirror + 2, 0)]
        return bool(_WORST_IMAGE * across.max(initial=0) > group.snr)

    def _is_artefact(self, group: Group, searched: Mask) -> bool:
        return (
            self._is_skirt_of_dc(group)
            or is_a_skirt(group.first, group.stop, self.snr.__getitem__, searched)
            or self._is_an_image(group)
        )

    def _on_dc(self, group: Group) -> bool:
        weights = self.snr[2 * group.first : 2 * group.stop : 2].clip(1e-9)
        middle = 2 * np.average(np.arange(group.first, group.stop), weights=weights)
        width = np.count_nonzero(weights > group.snr / 30)
        return bool(abs(middle - self._dc) <= max(2, 0.2 * width))

    def _doubtful(self, group: Group) -> bool:
        splatter = self._clipped and group.snr < self.snr.max() / 8
        return bool(self._on_dc(group) or splatter or self._is_steady_line(group))


def _in_bins(by_slot: Mask) -> Mask:
    """Bins that are marked, or that share a marked slot with no marked bin beside it."""
    bins = by_slot[::2].copy()
    between = by_slot[1 : 2 * len(bins) - 1 : 2] & ~bins[:-1] & ~bins[1:]
    bins[:-1] |= between
    bins[1:] |= between
    return bins
