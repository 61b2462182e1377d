"""The belief for power-only readings, whose unit, floor and scatter may all be unknown.

In units of the floor, a beam that takes power p from the path reads M = 1 + p + q on average,
q being the power that errors in its pattern let in. The reading's square root is close to
normal, even for a single sample. The path's SNR, the number of samples averaged and the size of
the pattern errors lie on a grid of *levels*; the floor is integrated out by Laplace's method.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from sdrsearch.beams.beam import Complex, Indices, Real
from sdrsearch.beams.belief import Belief, Key, Path, Readings, against, draw_rows

_FLOOR_RIPPLE = 0.04  # between beams, as a share of the floor
_GAIN_RIPPLE = 0.15  # between beams, as a share of the power taken from the path
_FLICKER = 0.02  # of the gain, from pilot to pilot; without it, equal readings suggest a high SNR
_CANCELLING = 3  # two paths cancel far more often than a normal law of their variance allows
_OTHER_PATH_RIPPLE = 0.3
_FLOOR_SLACK = 0.08  # in a known floor's amplitude; it also bridges the steps between levels
_DYNAMIC_RANGE = 10 ** (-32 / 20)  # a floor further below the readings is lost in pattern errors
_ABOVE_MIN_DB = np.array([-10, -7.5, -5, -2.5, 0, 2.5, 5, 7.5, 10, 12.5, 15])
_STRONG_DB = {True: np.arange(17.5, 46, 2.5), False: np.array([18, 22, 27, 33, 40])}
_BESIDE_DB = np.array([-12, -9, -6, -3, -1, 1, 3, 6, 10, 15])
_BESIDE_PRIOR = np.array([3, 3, 3, 3, 2, 2, 1.5, 1, 0.5, 0.25])
_AVERAGES = np.array([1, 5, 30, 1000])
# How patterns may be wrong: (times the stated error variance, contrast). A pattern that was
# measured among reflections, or guessed, may be blunter or sharper than the real one.
_FLAWS: dict[bool, list[tuple[float, float]]] = {
    True: [(1, 1), (5, 1)],
    False: [(1, 1), (0.5, 2), (0.5, 3), (8, 1)],
}
_GUESSED_FLOORS = (0.5, 1, 2, 4, 10)
_BESIDE_FLAW = 3.0


@dataclass(frozen=True)
class Levels:
    """Columns, one row for each level."""

    snr: Real
    noise_share: Real
    """1 / the samples averaged."""
    leak: Real
    contrast: Real
    """The power to which the patterns are raised."""
    floor: Real
    """1, unless the unit is a floor that was only guessed."""
    prior: Real

    @classmethod
    def product(cls, snr: Real, prior: Real, averages: Real, flaws: Real, leak: float) -> "Levels":
        """Every combination. `flaws` has rows of (pattern variance, contrast, floor)."""
        index, count, flaw = np.indices((len(snr), len(averages), len(flaws))).reshape(3, -1, 1)
        variance, contrast, floor = flaws.T[:, flaw]
        chance = prior[index] / prior[index].sum()
        parts = (
            snr[index],
            1 / averages[count],
            snr[index] * variance + leak,
            contrast,
            floor,
            chance,
        )
        return cls(*(part.astype(np.float32) for part in parts))

    def pick(self, rows: Indices) -> "Levels":
        """One level for each column of a beams × hypotheses table."""
        return Levels(*(column[rows, 0] for column in vars(self).values()))

    def moments(self, gain: Real, known: Real | float) -> tuple[Real, Real, Real]:
        """A reading's mean, its variance from pilot to pilot, and its variance from beam to beam.

        `known` is the power taken from the other paths.
        """
        own, leak = self.snr * sharpened(gain, self.contrast), self.leak
        steady = own + (known + leak)
        share = self.noise_share * self.floor
        power = steady + self.floor
        passing = (2 * share) * steady + share * self.floor + (_FLICKER * power) ** 2
        lasting = own * (_GAIN_RIPPLE**2 * own + 2 * (leak + _CANCELLING * known))
        lasting += leak * (leak + 2 * known) + (_OTHER_PATH_RIPPLE * known) ** 2 + _FLOOR_RIPPLE**2
        return power, passing, lasting

    def amplitudes(
        self, gain: Real, known: Real | float, repeats: Real | int
    ) -> tuple[Real, Real, Real | float]:
        """The mean and variance of a reading's root, and the weight on that beam's past readings.

        A beam's pattern error is the same each time, so a repeat is expected to lie between the
        model and what the beam read before. The mean leaves out that second part.
        """
        power, passing, lasting = self.moments(gain, known)
        quarter = 0.25 / power
        mean = np.sqrt(power - (passing + lasting) * quarter)
        if isinstance(repeats, int) and not repeats:
            return mean, (passing + lasting) * quarter, 0.0
        past = repeats * lasting / (repeats * lasting + passing)
        return mean * (1 - past), (passing + lasting * (1 - past)) * quarter, past


def sharpened(gain: Real, contrast: Real | float) -> Real:
    return np.exp(contrast * np.log(gain + 1e-12)) if np.count_nonzero(contrast - 1) else gain


class _Fit:
    """For each level and hypothesis, the sums that fit roots z to scale × mean."""

    def __init__(self, levels: Levels, hypotheses: int) -> None:
        self.levels = levels
        shape = (len(levels.snr), hypotheses)
        self._zz, self._zm, self._rest = (np.zeros(shape, np.float32) for _ in range(3))
        self._count = 0
        self.scale: Real = np.ones(shape, np.float32)
        self.scale_variance: Real = self.scale
        """Relative to the scale squared."""

    def add(self, gain: Real, known: float, root: float, repeats: int, past_root: float) -> None:
        mean, variance, past = self.levels.amplitudes(gain, known, repeats)
        fresh = root - past * past_root
        weighted = fresh / variance
        self._zz += weighted * fresh
        self._zm += weighted * mean
        self._rest += mean * mean / variance + np.log(variance)
        self._count += 1

    def log_likelihood(self, floor_root: float | None) -> Real:
        """With the scale integrated out. A known floor acts as one more reading."""
        zz, zm, rest, count = self._zz + 1e-12, self._zm, self._rest, self._count - 1
        if floor_root is not None:
            precision = _FLOOR_SLACK**-2
            zz += precision * floor_root**2
            zm, rest, count = zm + precision * floor_root, rest + precision, count + 1
        if count < 0:
            return np.zeros_like(zz)
        inverse = (zm + np.sqrt(zm * zm + (4 * count + 1e-6) * zz)) / (2 * zz)
        curvature = zz * inverse * inverse + count
        self.scale, self.scale_variance = 1 / inverse, 1 / curvature
        misfit = rest - zm * inverse + np.log(curvature)
        score: Real = (count + 1) * np.log(inverse) - 0.5 * misfit
        return score


@dataclass(frozen=True)
class Memory:
    """What one step of tracking hands to the next."""

    levels: Levels
    level_mass: Real
    floor_power: float


class PowerBelief(Belief):
    """Amplitudes are roots of readings."""

    def __init__(
        self,
        readings: Readings,
        prior: Real,
        others: Sequence[Path] = (),
        memory: Memory | None = None,
    ) -> None:
        super().__init__(readings, prior, others)
        self._floor_power = readings.noise_power
        self._other_snrs = np.array([path.snr for path in others], np.float32)
        leak = readings.pattern_variance * float(self._other_snrs.sum())
        if memory:
            self._floor_power = self._floor_power or memory.floor_power
        snr, weights = self._snr_levels()
        averages = np.array([readings.averages]) if readings.averages else _AVERAGES
        kinds = [(_BESIDE_FLAW, readings.contrast)] if others else _FLAWS[readings.exact]
        floors = _GUESSED_FLOORS if readings.floor_guessed else (1,)
        variance = readings.pattern_variance
        flaws = np.array([(e * variance, power, f) for e, power in kinds for f in floors])
        self._levels = Levels.product(snr, weights, averages, flaws, leak)
        if memory:
            self._levels = replace(self._levels, prior=self._drifted(memory))
        self._fit = _Fit(self._levels, len(prior))
        # With no path, a coarse grid of averages would lose to any level that fits the scatter.
        quiet = averages if readings.averages else np.geomspace(1, 30_000, 24)
        self._quiet = _Fit(
            Levels.product(np.zeros(1), np.ones(1), quiet, flaws[: len(floors)], leak), 1
        )
        self._log_prior = (np.log(self._levels.prior) + np.log(prior)).astype(np.float32)
        self._heard: dict[Key, tuple[int, float]] = {}
        self._unit = math.sqrt(self._floor_power or 0)
        self._largest_root = 0.0
        if not others:  # a belief beside others is given the readings so far first
            self.refresh()

    def _snr_levels(self) -> tuple[Real, Real]:
        readings = self.readings
        if self.others:
            return self._other_snrs.max() * 10 ** (_BESIDE_DB / 10), _BESIDE_PRIOR
        least_db = 10 * math.log10(readings.min_snr)
        usual_db = np.append(_ABOVE_MIN_DB, _STRONG_DB[self._floor_power is not None])
        snr_db = np.append(usual_db, np.arange(-12.5, least_db - 10, -2.5))
        snr_db += (least_db - snr_db)[np.abs(least_db - snr_db).argmin()]
        snr_db.sort()
        snr, weights = 10 ** (snr_db / 10), np.gradient(snr_db)
        weights *= np.minimum(snr / readings.min_snr, 1) ** 2
        if readings.mean_snr is not None:  # Rayleigh fading, and some doubt of the stated mean
            share = snr / min(readings.mean_snr, snr[-3])
            weights *= share * np.exp(-np.minimum(share, 50)) + 0.005
        return snr, weights

    def _drifted(self, memory: Memory) -> Real:
        """The last step's levels, moved by a few dB, with some chance of anything else."""
        levels, before = self._levels, memory.levels
        moved_db = np.abs(10 * np.log10(levels.snr / before.snr.T))
        alike = np.isclose(levels.noise_share, before.noise_share.T)
        alike &= levels.contrast == before.contrast.T
        moves = np.exp(-np.minimum(moved_db / 2, 40)) * (alike + 0.02)
        drifted: Real = moves / moves.sum(axis=0) @ memory.level_mass[:, None]
        return 0.97 * drifted + 0.03 * levels.prior

    def memory(self) -> Memory:
        level, best = self._likeliest
        floor_root = float(self._fit.scale[level, best]) * self._unit
        return Memory(self._levels, self._joint.sum(axis=1), floor_root**2)

    def add(self, response: Complex | Real, gain: Real, reading: complex, key: Key | None) -> None:
        root = math.sqrt(reading.real)
        self._unit = self._unit or root
        root = min(max(root / (self._unit or 1), 1e-5), 1e7)
        self._largest_root = max(self._largest_root, root)
        known = float(self._known(gain[self.other_hypotheses]))
        repeats, past_root = self._heard.get(key, (0, 0.0)) if key else (0, 0.0)
        self._fit.add(gain, known, root, repeats, past_root)
        self._quiet.add(gain[:1], known, root, repeats, past_root)
        if key:
            self._heard[key] = repeats + 1, past_root + (root - past_root) / (repeats + 1)

    def refresh(self) -> None:
        floor_root = None
        if self._floor_power is not None:
            floor_root = max(1.0, self._largest_root * _DYNAMIC_RANGE * (not self.others))
        scores = self._fit.log_likelihood(floor_root) + self._log_prior
        self._likeliest = divmod(int(scores.argmax()), len(self.prior))
        top = float(scores[self._likeliest])
        scores -= top
        joint = np.exp(np.maximum(scores, -60, out=scores), out=scores)
        mass = joint.sum(axis=0)
        total = float(mass.sum())
        self._joint, self.mass = joint / total, mass / total
        quiet = self._quiet.log_likelihood(floor_root)[:, 0].astype(float)
        self._quietest = int(quiet.argmax())
        log_quiet = float(np.logaddexp.reduce(quiet)) - math.log(len(quiet))
        self._log_ratio = top + math.log(total) - log_quiet
        self.absent = against(self._log_ratio)

    def path(self) -> Path:
        best = int(self.mass.argmax())
        weights = self._joint[:, best] / self.mass[best]
        amplitudes = np.sqrt(self._levels.snr[:, 0]) * self._fit.scale[:, best]
        mean = float(weights @ amplitudes)
        spread = (amplitudes - mean) ** 2 + amplitudes**2 * self._fit.scale_variance[:, best]
        level = weights.argmax()
        floor_root = 1.0 if self.others else float(self._fit.scale[level, best])
        if self._floor_power is None:  # what the fit puts down to pattern errors may be noise
            floor_root *= math.sqrt(1 + self._levels.leak[level, 0] / 2)
        variance = float(weights @ spread) * self._unit**2
        return Path(best, mean * self._unit, variance, (mean / floor_root) ** 2)

    def beside(self, others: Sequence[Path], prior: Real) -> Self:
        level = self._likeliest[0]
        readings = replace(
            self.readings,
            noise_power=abs(others[0].gain) ** 2 / others[0].snr,
            floor_guessed=self.readings.floor_guessed or self.readings.noise_power is None,
            contrast=float(self._levels.contrast[level, 0]),
        )
        return type(self)(readings, prior, others)

    def stronger(self) -> Real:
        part: Real = self._is_stronger() @ self._joint
        return part

    def _is_stronger(self) -> Real:
        return np.asarray(self._levels.snr[:, 0] > self._other_snrs.max(), np.float32)

    def rules_out_weakest(self, error: float) -> bool:
        # Averaged readings show a weaker path at little cost, and "none" should not hide it.
        sought = self.readings.min_snr * np.maximum(np.sqrt(self._levels.noise_share), 0.33)
        rows = np.abs(10 * np.log10(self._levels.snr / sought))[:, 0] <= 1.25
        share = float(self._joint[rows].sum() / self._levels.prior[rows].sum())
        return share * math.exp(min(self._log_ratio, 100)) <= error

    def predict(
        self, responses: Complex | Real, which: Indices, keys: list[Key] | None, rng: Generator
    ) -> tuple[Real, Real]:
        gain, half = np.abs(responses) ** 2, len(which) // 2
        known = self._known(gain[:, len(which) :])[:, None]
        weights = self._joint[:, which]
        if self.is_rival:
            weights[:, half:] *= self._is_stronger()[:, None]
        rows = draw_rows(weights, rng)
        levels, scale = self._levels.pick(rows), self._fit.scale[rows, which]
        none = np.flatnonzero(rng.random(half) < self.absent)
        quiet = self._quiet.levels.pick(np.array([self._quietest]))
        levels.snr[none], levels.leak[none] = 0, quiet.leak
        levels.noise_share[none], levels.floor[none] = quiet.noise_share, quiet.floor
        scale[none] = self._quiet.scale[self._quietest, 0]
        repeats, past_root = self._past(keys)
        mean, variance, past = levels.amplitudes(gain[:, : len(which)], known, repeats)
        return mean * scale + past * past_root, variance * scale**2

    def beam_powers(self, gain: Real, which: Indices, keys: list[Key]) -> tuple[Real, Real, Real]:
        """Stored beams' true power above the floor, under each hypothesis and given their readings.

        `gain` is as `responses` in `predict`. Gives the mean, the variance and the model alone.
        """
        rows = self._joint[:, which].argmax(axis=0)
        known = self._known(gain[:, len(which) :])[:, None]
        levels = self._levels.pick(rows)
        power, passing, lasting = levels.moments(gain[:, : len(which)], known)
        repeats, past_root = self._past(keys)
        unread = passing / (repeats * lasting + passing)
        read = (past_root / self._fit.scale[rows, which]) ** 2 + passing / (4 * power)
        mean = read + unread * (power - read)
        return mean - levels.floor, lasting * unread, power - levels.floor

    def read_roots(self, keys: list[Key]) -> tuple[Real, Real, float]:
        """How often each stored beam was read, its mean root, and one reading's scatter there."""
        level, best = self._likeliest
        share = self._levels.noise_share[level, 0] * self._levels.floor[level, 0]
        scatter = self._fit.scale[level, best] * math.sqrt(share / 2)
        repeats, roots = self._past(keys)
        return repeats[:, 0], roots[:, 0], float(scatter)

    def _known(self, gain: Real) -> Real:
        """The power taken from the other paths."""
        return sharpened(gain, self.readings.contrast) @ self._other_snrs

    def _past(self, keys: list[Key] | None) -> tuple[Any, Any]:
        if not keys:
            return 0, 0.0
        heard = np.array([self._heard.get(key, (0, 0.0)) for key in keys], np.float32)
        return heard[:, :1], heard[:, 1:]
