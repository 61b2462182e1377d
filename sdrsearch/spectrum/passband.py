"""What the receiver adds to every tuning, learnt from the captures themselves.

Energy = the capture's floor × the passband at that offset × (1 + the slot's SNR). Whatever
stays at one offset while the tuning moves is the receiver's; whatever stays at one frequency
is on the air. Arrays are captures × offsets.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sdrsearch.spectrum.layout import Floats, Indices, Mask
from sdrsearch.spectrum.likelihood import energy_quantile
from sdrsearch.spectrum.spread import dispersion, low_quantile

_FLOOR_BLOCKS = 12
_OUTLIER_SIGMAS = 3.5
_EMPTY = 0.05
"""The share of the band that must be empty for its floor to show."""
_EMPTY_SIGMAS = NormalDist().inv_cdf(_EMPTY)
_STEEPEST = 1.4 / _FLOOR_BLOCKS  # nats a block: about 6 dB across a tuning
_RAMP = np.arange(_FLOOR_BLOCKS) - (_FLOOR_BLOCKS - 1) / 2
_STEP_WEIGHTS = np.array([1 / k + 1 / (_FLOOR_BLOCKS - k) for k in range(1, _FLOOR_BLOCKS)])
_TINY = 1e-30


@dataclass(frozen=True)
class Calibration:
    """A passband measured earlier."""

    shape: Floats
    looks: Floats


class Passband:
    """A fit to captures at one gain. `busy` marks energies that an emitter is thought to raise."""

    def __init__(
        self,
        energies: Floats,
        looks: Floats,
        centers: Indices,
        busy: Mask,
        tolerance: float,
        calibration: Calibration | None = None,
    ) -> None:
        self.tolerance = tolerance
        """A floor may vary by this share across a tuning without being taken for a signal."""
        energies, looks = energies.astype(np.float32), looks.astype(np.float32)
        self.dispersion = dispersion(energies, looks, centers)
        """The variance of real energies over that of white noise."""
        looks = looks[:, None] / self.dispersion
        # Slopes come out first, or the lowest energies at each offset would form a tent.
        self.shape = low_quantile(energies / low_quantile(energies, 0.5, axis=1), 0.5, axis=0)[0]
        self._error = 1 / float(looks.sum())
        energies = self.untilted(energies, looks[:, 0] * self.dispersion)
        # To begin with, a capture far above the others is taken to be full of signal.
        floors = noise_level(_middle(energies), looks, axis=1)
        floors = np.minimum(floors, 1.5 * low_quantile(floors, 0.2, axis=0))
        for slack in (1.15, 1.0):
            levelled = energies / floors
            weights = looks * _noise_only(levelled, looks, busy, slack)
            own_sums = (weights * levelled, weights)
            total, total_looks = (values.sum(axis=0, dtype=float) for values in own_sums)
            self._adopt(total, total_looks, levelled)
            if slack > 1:
                floors = self.floors(energies, looks[:, 0] * self.dispersion, busy)[:, None]
        self._centers, group = np.unique(centers, return_inverse=True)
        self._own = np.zeros((2, len(self._centers) + 1, energies.shape[1]))
        for own, values in zip(self._own, own_sums, strict=True):
            for row, index in enumerate(group):
                own[index] += values[row]
        self.calibrated = calibration is not None and self._join(calibration, levelled)

    def _adopt(self, total: Floats, looks: Floats, levelled: Floats) -> None:
        self._total, self.looks = total, looks
        shape = np.where(looks > 0, total / np.maximum(looks, _TINY), levelled.min(axis=0))
        self.shape = shape.astype(np.float32)
        self._error = 1 / max(float(looks.mean()), 1)
        """The shape's relative variance."""
        self.typical = float(low_quantile(_middle(shape), 0.25, axis=0)[0])
        self.spurs = _spur_strength(self.shape, looks, self.typical)
        """The receiver's own signal at each offset, over the floor. Infinite where it is deaf."""
        self.clean = self.spurs < 0.1

    def _join(self, calibration: Calibration, levelled: Floats) -> bool:
        """Add a calibration's weight, unless the captures contradict it."""
        ratio = np.log(self.shape / calibration.shape)
        offset = np.median(ratio)
        variance = 1 / np.maximum(self.looks, 1) + 1 / np.maximum(calibration.looks, 1)
        steady = np.isfinite(self.spurs) & (calibration.shape < 1.5 * np.median(calibration.shape))
        sigmas = np.where(steady, (ratio - offset) / np.sqrt(variance), 0)
        blocks = [abs(b.sum()) / np.sqrt(2 * len(b)) for b in np.array_split(sigmas, _FLOOR_BLOCKS)]
        if np.abs(sigmas).max() > 5.5 or max(blocks) > 4:
            return False
        # A change too small for the captures to show must not outweigh them without limit.
        looks = np.minimum(calibration.looks, 8 * np.median(self.looks))
        total = looks * calibration.shape * np.exp(offset)
        self._adopt(self._total + total, self.looks + looks, levelled)
        return True

    def reference(self, centers: Indices) -> tuple[Floats, Floats]:
        """The passband and its looks as learnt from all *other* tunings than each of these.

        If all are new, one row serves them all.
        """
        index = np.searchsorted(self._centers, centers)
        known = self._centers[np.minimum(index, len(self._centers) - 1)] == centers
        if not known.any():
            return self.shape[None], self.looks[None].astype(np.float32)
        own_total, own_looks = self._own[:, np.where(known, index, -1)]
        looks = self.looks - own_looks
        usable = looks > 1e-3
        shape = np.where(usable, (self._total - own_total) / np.maximum(looks, 1e-3), self.shape)
        return shape.astype(np.float32), (looks * usable).astype(np.float32)

    def untilted(self, energies: Floats, looks: Floats) -> Floats:
        """Take out the slope that an antenna or a filter gives the floor within one tuning.

        Only a steady climb counts. A signal's edge is a step, and stays.
        """
        width, size = energies.shape[1], energies.shape[1] // _FLOOR_BLOCKS
        blocks = (energies / self.shape)[:, : size * _FLOOR_BLOCKS].reshape(len(looks), -1, size)
        logs = np.log(np.sort(blocks)[:, :, size // 2])
        logs -= logs.mean(axis=1, keepdims=True)
        variance = 2.5 * (self.dispersion / looks + self._error) / size
        slope = logs @ _RAMP / (_RAMP @ _RAMP)
        by_ramp = slope**2 * (_RAMP @ _RAMP)
        by_step = (np.cumsum(logs, axis=1)[:, :-1] ** 2 * _STEP_WEIGHTS).max(axis=1)
        real = (by_ramp > np.maximum(16 * variance, by_step)) & (np.abs(slope) < _STEEPEST)
        real &= (logs**2).sum(axis=1) - by_ramp < 30 * variance + by_ramp / 20
        if not real.any():
            return energies
        blocks_from_middle = (np.arange(width) - width // 2) / size
        return np.asarray(energies * np.exp(-np.outer(real * slope, blocks_from_middle)), "f4")

    def floors(self, energies: Floats, looks: Floats, busy: Mask | None = None) -> Floats:
        """Each capture's floor: the mean of its lowest stretches, without the narrow signals."""
        clean = self.clean if self.clean.sum() >= _FLOOR_BLOCKS else np.ones_like(self.clean)
        ratio = (energies / self.shape).compress(clean, axis=1)
        looks = 1 / (self.dispersion / looks[:, None] + self._error)
        starts = np.arange(_FLOOR_BLOCKS) * ratio.shape[1] // _FLOOR_BLOCKS
        block_slots = ratio.shape[1] / _FLOOR_BLOCKS
        limit = energy_quantile(looks, _OUTLIER_SIGMAS) * (1 + self.tolerance / 2)
        floor = noise_level(ratio, looks, axis=1)
        if busy is not None and busy.any():
            # Weak signals hide in one capture's noise, but not in the sum of many.
            busy, low = busy.compress(clean, axis=1), ratio <= floor * limit
            enough_left = 5 * (low & ~busy).sum(axis=1) > low.sum(axis=1)
            ratio = np.where(busy & enough_left[:, None], 2 * floor * limit, ratio)
        for _ in range(2):
            noise = ratio <= floor * limit
            sums = np.add.reduceat(ratio * noise, starts, axis=1)
            counts = np.add.reduceat(noise, starts, axis=1, dtype=np.float32)
            means = sums / np.maximum(counts, 1)
            logs = np.log(np.where(counts > block_slots / 8, means, np.inf))
            sigma = np.sqrt(2 / (looks * np.maximum(counts, 2)))
            # The least of the blocks' upper bounds, so that a block with few slots cannot set it.
            lowest = (logs + 2 * sigma).min(axis=1, keepdims=True)
            low = logs <= lowest + np.maximum(3 * sigma, self.tolerance)
            floor = (sums * low).sum(axis=1, keepdims=True) / np.maximum(
                (counts * low).sum(axis=1, keepdims=True), 1
            )
        return np.maximum(floor[:, 0], _TINY)


def noise_level(energies: Floats, looks: Floats, axis: int) -> Floats:
    return low_quantile(energies, _EMPTY, axis) / energy_quantile(looks, _EMPTY_SIGMAS)


def _middle(values: Floats) -> Floats:
    """Without the offsets where the passband droops most."""
    edge = values.shape[-1] // 8
    return values[..., edge : values.shape[-1] - edge]


def _noise_only(levelled: Floats, looks: Floats, busy: Mask, slack: float) -> Mask:
    """Which energies hold no signal: those near the lowest ones at their offset."""
    # A low quantile of few captures lies less far down than one of many.
    share = _EMPTY / 2
    sigmas = NormalDist().inv_cdf((int(share * (len(looks) - 1)) + 0.63) / (len(looks) + 0.26))
    shape = low_quantile(levelled / energy_quantile(looks, sigmas), share, axis=0)
    # A tuning that hears the floor at just one end would pass for a filter that falls away there.
    mirrored = np.minimum(shape[:, ::-1], 1)
    shape = np.where(shape < mirrored / 2, mirrored, shape)
    shape_looks = 2 * float(np.median(looks))
    for _ in range(2):
        both = 1 / (1 / looks + 1 / shape_looks)
        limits = [slack * energy_quantile(both, sigmas) for sigmas in (1.5, _OUTLIER_SIGMAS + 0.5)]
        noise = levelled <= shape * np.where(busy, *limits)
        weights = looks * noise
        total = weights.sum(axis=0)
        shape = np.where(total > 0, (weights * levelled).sum(0) / np.maximum(total, _TINY), shape)
        shape_looks = float(np.median(total))
    return noise


def _spur_strength(shape: Floats, looks: Floats, typical: float) -> Floats:
    # Spurs stand out from a running median, taken every few offsets.
    windows = sliding_window_view(np.concatenate((shape[10:0:-1], shape, shape[-2:-12:-1])), 21)
    medians = np.sort(windows[::3], axis=1)[:, 10]
    smooth = np.interp(np.arange(len(shape)) / 3, np.arange(len(medians)), medians)
    # A passband falls towards its ends. Where it rises far instead, every tuning heard a signal.
    noise = 1 + 4 / np.sqrt(max(float(np.median(looks)), 1))
    valleys = np.minimum(_valleys(shape), 1.15 * typical)
    smooth = np.where(shape > 1.5 * noise * valleys, np.minimum(valleys, smooth), smooth)
    excess = shape / smooth - 1
    spurs = np.where(excess > 0.03 + 3.5 / np.sqrt(np.maximum(looks, 1)), excess, 0.0)
    # DC changes with every tuning, and may be notched out along with a signal on it.
    middle = len(shape) // 2
    spurs[middle - 1 : middle + 2] = np.inf
    spurs[shape < typical / 8] = np.inf
    return spurs.astype(np.float32)


def _valleys(shape: Floats) -> Floats:
    """At each offset, the lowest point between it and the middle, or near the middle."""
    middle, near = len(shape) // 2, len(shape) // 8
    shape = shape.copy()
    shape[middle - 2 : middle + 3] = np.inf  # DC may be notched out
    shape[middle] = shape[middle - near : middle + near + 1].min()
    left, right = np.minimum.accumulate(shape[middle::-1]), np.minimum.accumulate(shape[middle:])
    return np.concatenate((left[:0:-1], right))
