"""Emitters in a recording: one tuning, so the floor must come from the spectrum's own shape."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np
from scipy import ndimage

from sdrsearch.spectrum.contrast import WINDOW_LOSS
from sdrsearch.spectrum.floors import floors_db
from sdrsearch.spectrum.grouping import Group, group_emitters, is_a_skirt, strongest_first
from sdrsearch.spectrum.layout import Floats, Mask, Stretch
from sdrsearch.spectrum.likelihood import energy_quantile, log_mixture_ratio, log_ratio

_STOPBAND = 10 ** (-10 / 10)
_WORST_IMAGE = 10 ** (-25 / 10)
_DEEPEST_FLOOR = 10 ** (-90 / 10)
_RIPPLE = 10 ** (0.55 / 10) - 1
_LINE_BINS = 3
_DC_HUMP = 0.025
"""How far a receiver's own hump reaches from DC, as a share of the sample rate."""
_HIGHEST_HUMP = 5.0
_DC_DRIFT = 3.0
"""How many times over a DC line's power may change by itself."""
_SOFT_PASSBAND, _SHARP_PASSBAND, _SHARP_EDGES = 0.66, 0.82, 0.01
"""Shares of the sample rate."""
_BURSTS = 32
"""How many of the strongest emitters get their edges from the time they are on."""
_REPORTED_SHARE = 0.6
"""Of the least SNR. Below it, a long recording would report the floor's own bumps."""


class Snapshot:
    """All stretches of one tuning. Arrays are by slot, from `first_slot`."""

    def __init__(self, stretches: Sequence[Stretch], *, floor_only: bool = False) -> None:
        """`floor_only` is for a file's quietest stretches, where a plateau is the passband."""
        self.first_slot = stretches[0].first_slot
        self._dc = stretches[0].dc_slot - self.first_slot
        self._by_time = np.array([stretch.energies for stretch in stretches])
        self._looks_by_time = np.array([stretch.looks for stretch in stretches])
        self.dwell_s = sum(stretch.dwell_s for stretch in stretches)
        self.energies = self._looks_by_time @ self._by_time / self._looks_by_time.sum()
        self._clipped = any(stretch.clipped for stretch in stretches)
        # Where the level moves, the loud stretches outweigh the rest.
        levels = np.median(self._by_time, axis=1).astype(float)
        weights = self._looks_by_time * levels
        self._white_looks = float(weights.sum() ** 2 / (weights * levels).sum())
        # A made-up signal with no noise has only rounding errors and window leakage for a floor.
        self._least_floor = float(self.energies.max()) * _DEEPEST_FLOOR
        # Smooth no more than the noise needs, so that narrow gaps still show the floor.
        size = int(np.clip(4000 / self._white_looks, 5, len(self.energies) / 32)) | 1
        smooth = ndimage.median_filter(self.energies, size, mode="mirror")
        self._smooth = smooth.clip(self._least_floor)
        self._smooth_noise = 1.25 / math.sqrt(size / 2 * self._white_looks)
        noise_db = 10 * math.log10(math.e) * self._smooth_noise
        floor_db, beside_plateau_db = floors_db(10 * np.log10(self._smooth), noise_db)
        self._set_floor(floor_db)
        self.dropped: list[Group] = []
        """What `emitters` last put down to the receiver."""
        self.lone_plateau = False
        """The one thing to see is a plateau on DC, which may be a signal or the passband."""
        if floor_only or beside_plateau_db is None or self._is_a_usual_passband():
            return
        if not self.emitters(1, 0.01, self.heard):
            self.lone_plateau = True
            self._set_floor(beside_plateau_db)

    def _is_a_usual_passband(self) -> bool:
        """The plateau is as wide as filters leave, no sharper, and there throughout."""
        top = np.median(np.array_split(self._smooth, 3)[1])
        inside = self._smooth > top / 2
        foot = np.median(self._smooth[~inside]) if not inside.all() else 0.0
        edges = (self._smooth < top / 1.4) & (self._smooth > 1.4 * foot)
        least_share = _SHARP_PASSBAND if edges.mean() < _SHARP_EDGES else _SOFT_PASSBAND
        stays = np.median(self._by_time[:, inside], axis=1).min() > 2 * foot
        return bool(inside.mean() > least_share and stays)

    def _set_floor(self, floor_db: Floats) -> None:
        smooth, floor = self._smooth, 10 ** (floor_db / 10)
        stopband = _STOPBAND * float(floor[len(floor) // 2])
        self.heard: Mask = smooth > stopband
        """False in a filter's stopband, where nothing on the air can be heard."""
        # That runs along the noise's troughs, so lift it to the noise's middle.
        above = np.where(self.heard, smooth / floor, np.inf)
        quiet = above <= max(1 + _RIPPLE + 6 * self._smooth_noise, above.min())
        floor *= np.median((self.energies / floor)[quiet])
        self.floor: Floats = floor.clip(max(stopband, self._least_floor))
        levels = np.median(self._by_time[:, quiet] / floor[quiet], axis=1)
        self._swell = levels / np.average(levels, weights=self._looks_by_time)
        self.snr: Floats = self.energies / self.floor - 1
        self._smooth_snr = smooth / self.floor - 1
        troughs = self.snr[self.heard & (self.snr < 0) & (smooth > self._least_floor)]
        spread = 1.4826 * np.median(-troughs) if len(troughs) else 0.0
        self.looks = 1 / max(1 / self._white_looks, float(spread) ** 2)
        """As many as the floor's own spread allows."""
        self._mend_dc()

    def _mend_dc(self) -> None:
        """Take out the receiver's own line, hump or notch, which would join or part signals."""
        snr, slots, dc = self.snr, np.arange(len(self.snr)), round(self._dc)
        away, reach = np.abs(slots - self._dc), max(_DC_HUMP * len(slots), 6)
        beside, near, halfway, foot = map(self._beside_dc, (2, max(reach / 5, 2), reach / 2, reach))
        noise = 3 / math.sqrt(self.looks)
        is_a_line = 1 + snr[dc] > (1 + noise) * (1 + beside) and self._is_steady(dc)
        self.dc_line: Mask = (away <= 1.5) & (
            is_a_line and not self._is_keyed(away <= 1.5, _DC_DRIFT)
        )
        """The slots that a steady line at DC hides."""
        self._dc_skirt = self.dc_line.copy()
        if self.dc_line.any():
            self._dc_skirt |= (away <= 3.5) & (snr < snr[dc] / 2)
            snr[self.dc_line] = 0.99 * beside
            # 1/f noise comes to a point, where a signal's top is round.
            pointed = max(1.3 * halfway - noise, foot) < near < _HIGHEST_HUMP + 1.3 * foot
            if pointed and not self._is_keyed((away > 1.5) & (away < reach), 1.4):
                own = (away < reach) & (snr < 1 + 2 * np.interp(2 * self._dc - slots, slots, snr))
                snr[own] = snr[own].clip(max=foot)
                self._dc_skirt |= (away < 4 * reach) & (snr < 1.2 * min(foot, 1) + noise)
        elif snr[dc] < halfway / 2:
            snr[away < reach / 2] = snr[away < reach / 2].clip(0.99 * halfway)

    def _beside_dc(self, slots: float) -> float:
        """The SNR this far from DC, on the lower side."""
        snr = self.snr if slots < 6 else self._smooth_snr
        sides = np.interp((self._dc - slots, self._dc + slots), np.arange(len(snr)), snr)
        return max(float(sides.min()), 0.0)

    def floor_everywhere(self) -> Floats:
        """The floor, following the spectrum down into the stopband."""
        return np.asarray(np.minimum(self.floor, 1.2 * self._smooth))

    def log_miss(self, min_snr: float) -> Floats:
        snr = np.maximum(self.snr, self.energies / self.floor - 1)  # DC may yet hold a carrier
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
        # A wide signal's fades and skirts may be too faint to show slot by slot.
        raised |= self._smooth_snr >= max(_REPORTED_SHARE**2 * least, 3 * self._smooth_noise)
        sure_bins = _in_bins(sure)
        occupied = sure_bins | (raised & searched)[::2]
        for group in strongest_first(group_emitters(self.snr[::2], occupied, sure_bins))[:_BURSTS]:
            occupied |= self._while_on(group) & searched[::2]
        groups, self.dropped = [], []
        for group in group_emitters(self.snr[::2], occupied, sure_bins):
            if self._is_artefact(group, searched):
                self.dropped.append(group)
                continue
            odds = log_odds[max(2 * group.first - 1, 0) : 2 * group.stop].max()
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
            # Less what is there at other times, or it would take in its neighbours.
            while_on, while_off = (
                self._by_time[when, ::2].sum(axis=0) / (self.floor[::2] * self._swell[when].sum())
                for when in (on, ~on)
            )
            snr = (while_on - while_off) / while_off.clip(1)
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
        return any(  # a spur may come in before the gain that moves the floor, or after it
            np.quantile(level, 0.1) > 0.3 * level.mean() - noise * self.floor[slot]
            for level in (history, history / self._swell)
        )

    def _is_keyed(self, slots: Mask, drift: float) -> bool:
        """Far louder at times than the floor's moves explain."""
        power = self._by_time[:, slots].mean(axis=1)
        noise = 4 / math.sqrt(np.median(self._looks_by_time) * slots.sum() / 2)
        return all(
            np.quantile(level, 0.98) > (drift + noise) * np.quantile(level, 0.3)
            for level in (power, power / self._swell)
        )

    def _is_skirt_of_dc(self, group: Group) -> bool:
        off_dc = abs(group.first + group.stop - self._dc) - group.bins
        return bool(self._dc_skirt[_slots(group)].all() and off_dc < _DC_HUMP * len(self.snr))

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
        ripple = group.bins > len(self.snr) / 128 and self.snr[_slots(group)].mean() < _RIPPLE
        # A skirt that leaves by one end of the spectrum comes back in at the other.
        ends = self._smooth[[0, -1]]
        alias = (group.first == 0 and ends[1] > ends[0]) or (
            2 * group.stop >= len(self.snr) and ends[0] > ends[1]
        )
        alias = alias and min(group.peak, len(self.snr) // 2 - group.peak) <= 1
        return bool(
            splatter or ripple or alias or self._on_dc(group) or self._is_steady_line(group)
        )


def _slots(group: Group) -> slice:
    return slice(2 * group.first, 2 * group.stop - 1)


def _in_bins(by_slot: Mask) -> Mask:
    """Bins that are marked, or that share a marked slot with no marked bin beside it."""
    bins = by_slot[::2].copy()
    between = by_slot[1 : 2 * len(bins) - 1 : 2] & ~bins[:-1] & ~bins[1:]
    bins[:-1] |= between
    bins[1:] |= between
    return bins
