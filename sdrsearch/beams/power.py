"""The belief for power-only readings, whose unit, floor and scatter may all be unknown.

In units of the floor, a beam that takes power p from the path reads M = 1 + p + q on average,
q being the power that errors in its pattern let in. The reading's square root is close to
normal, even for a single sample. The path's SNR, the number of samples averaged and the size of
the pattern errors lie on a grid of *levels*; the floor is integrated out by Laplace's method.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.random import Generator

from sdrsearch.beams import compiled
from sdrsearch.beams.beam import Complex, Indices, Real
from sdrsearch.beams.belief import Belief, Key, Path, Readings, against
from sdrsearch.beams.levels import (
    CONTRAST,
    FLOOR,
    LEAK,
    NOISE_SHARE,
    SNR,
    Memory,
    drifted,
    level_table,
    merged,
)

_DYNAMIC_RANGE = 10 ** (-32 / 20)  # a floor further below the readings is lost in pattern errors
_ABOVE_MIN_DB = np.array([-10, -7.5, -5, -2.5, 0, 2.5, 5, 7.5, 10, 12.5, 15])
_STRONG_DB = {True: np.arange(17.5, 46, 2.5), False: np.array([18, 22, 27, 33, 40])}
_BESIDE_SNRS = 10 ** (np.array([-12, -9, -6, -3, -1, 1, 3, 6, 10, 15]) / 10)
_BESIDE_PRIOR = np.array([3, 3, 3, 3, 2, 2, 1.5, 1, 0.5, 0.25])
_AVERAGES = [1.0, 5.0, 30.0, 1000.0]
# With no path, a coarse grid of averages would lose to any level that fits the scatter.
_QUIET_AVERAGES = np.geomspace(1, 30_000, 24).tolist()
# How patterns may be wrong: (times the stated error variance, contrast). A pattern that was
# measured among reflections, or guessed, may be blunter or sharper than the real one.
_FLAWS: dict[bool, list[tuple[float, float]]] = {
    True: [(1, 1), (5, 1)],
    False: [(1, 1), (0.5, 2), (0.5, 3), (8, 1)],
}
_GUESSED_FLOORS = (0.5, 1, 2, 4, 10)
# A path may leak next to nothing: on a true array, or where the beams at both ends miss it. Unless
# that is allowed for, any few low readings rule out a rival, even where no beam has looked.
_BESIDE_FLAWS = (3.0, 0.05)
_MOST_AT_STAKE = 2  # times the allowed loss; a worse beam is wrong all the same
_AUDIBLE = 1.5  # the signal that a wide beam should take, over a reading's scatter
_LEAST_SCATTER = 0.2  # however long the averaging, beams differ in their floors and leaks
_LEAK_THAT_SHOWS = 0.1  # of the floor


@lru_cache(maxsize=16)
def _zeros(*shape: int) -> Real:
    return np.zeros(shape, np.float32)


class _Fit:
    """The posterior over levels and hypotheses, with the readings' scale integrated out."""

    def __init__(self, levels: Real, chances: Real, prior: Real) -> None:
        self.levels, self.chances = levels, (chances / chances.sum()).astype(np.float32)
        self._log_prior = np.log(prior, dtype=np.float32)
        self.sums = np.zeros((3, len(chances), len(prior)), np.float32)
        self.joint = np.empty((len(chances), len(prior)), np.float32)

    def refresh(self, freedom: int, floor_root: float) -> Real:
        self.state = self.sums, float(freedom), floor_root
        mass = np.empty(len(self._log_prior), np.float32)
        self.log_evidence, self.level, self.hypothesis = compiled.power.power_posterior(
            *self.state, self.chances, self._log_prior, self.joint, mass
        )
        return mass

    @property
    def scale(self) -> float:
        """At the likeliest level and hypothesis."""
        return float(compiled.power.scale_of(*self.state, self.level, self.hypothesis)[0])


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
        self._other_snrs = [path.snr for path in others]
        self._snr_to_beat = max(self._other_snrs, default=0.0)
        leak = readings.pattern_variance * sum(self._other_snrs)
        if memory:
            self._floor_power = self._floor_power or memory.floor_power
        snrs, weights = self._snr_levels()
        beside = [(flaw, readings.contrast) for flaw in _BESIDE_FLAWS]
        kinds = beside if others else _FLAWS[readings.exact]
        floors = _GUESSED_FLOORS if readings.floor_guessed else (1,)
        variance = readings.pattern_variance
        flaws = [(e * variance, power, f) for e, power in kinds for f in floors]
        given = [readings.averages] if readings.averages else None
        levels = level_table(snrs, given or _AVERAGES, flaws, leak)
        chances = np.concatenate([weights] * (levels.shape[1] // len(snrs)))
        if readings.exact and not others and readings.noise_power:
            levels, chances = merged(levels, chances, snrs * variance < _LEAK_THAT_SHOWS)
        if memory:
            chances = 0.97 * drifted(memory, levels) + 0.03 * chances / chances.sum()
        self._fit = _Fit(levels, chances, prior)
        quiet = level_table(np.zeros(1), given or _QUIET_AVERAGES, flaws[: len(floors)], leak)
        self._quiet = _Fit(quiet, np.ones(quiet.shape[1]), np.ones(1))
        self._count = 0
        self._heard: dict[Key, tuple[int, float]] = {}
        self._unit = math.sqrt(self._floor_power or 0)
        self._largest_root = 0.0
        if not others:  # a belief beside others is given the readings so far first
            self.refresh()

    def _snr_levels(self) -> tuple[Real, Real]:
        readings = self.readings
        if self.others:
            return self._snr_to_beat * _BESIDE_SNRS, _BESIDE_PRIOR
        least_db = 10 * math.log10(readings.min_snr)
        usual_db = np.append(_ABOVE_MIN_DB, _STRONG_DB[self._floor_power is not None])
        snr_db = np.append(usual_db, np.arange(-12.5, least_db - 10, -2.5))
        snr_db += (least_db - snr_db)[np.abs(least_db - snr_db).argmin()]
        snr_db.sort()
        if readings.averages == 1:  # fainter paths would take thousands of single samples to show
            snr_db = snr_db[snr_db > least_db - 6]
        snr, weights = 10 ** (snr_db / 10), np.gradient(snr_db)
        weights *= np.minimum(snr / readings.min_snr, 1) ** 2
        if readings.mean_snr is not None:  # Rayleigh fading, and some doubt of the stated mean
            share = snr / min(readings.mean_snr, snr[-3])
            weights *= share * np.exp(-np.minimum(share, 50)) + 0.005
        return snr, weights

    def memory(self) -> Memory:
        fit = self._fit
        return Memory(fit.levels, fit.joint.sum(axis=1), (fit.scale * self._unit) ** 2)

    def add(self, response: Complex | Real, gain: Real, reading: complex, key: Key | None) -> None:
        root = math.sqrt(reading.real)
        self._unit = self._unit or root
        root = min(max(root / (self._unit or 1), 1e-5), 1e7)
        self._largest_root = max(self._largest_root, root)
        known = 0.0
        for path in self.others:
            known += path.snr * gain.item(path.hypothesis) ** self.readings.contrast
        repeats, past_root = self._heard.get(key, (0, 0.0)) if key else (0, 0.0)
        for fit in (self._fit, self._quiet):
            compiled.power.add_root(
                fit.sums, fit.levels, gain, known, root, float(repeats), past_root
            )
        self._count += 1
        if key:
            self._heard[key] = repeats + 1, past_root + (root - past_root) / (repeats + 1)

    def refresh(self) -> None:
        freedom, floor_root = self._count - 1, 0.0
        if self._floor_power is not None:  # it acts as one more reading
            freedom += 1
            floor_root = max(1.0, self._largest_root * _DYNAMIC_RANGE * (not self.others))
        self.mass = self._fit.refresh(freedom, floor_root)
        self._quiet.refresh(freedom, floor_root)
        self._log_ratio: float = self._fit.log_evidence - self._quiet.log_evidence
        self.absent = against(self._log_ratio)
        self.noise_share = self._fit.levels.item(NOISE_SHARE, self._fit.level)

    def path(self) -> Path:
        best, fit = int(self.mass.argmax()), self._fit
        mean, variance, level = compiled.power.path_amplitude(
            *fit.state, fit.levels, fit.joint, best
        )
        floor_root = 1.0 if self.others else compiled.power.scale_of(*fit.state, level, best)[0]
        if self._floor_power is None:  # what the fit puts down to pattern errors may be noise
            floor_root *= math.sqrt(1 + fit.levels[LEAK, level] / 2)
        return Path(best, mean * self._unit, variance * self._unit**2, (mean / floor_root) ** 2)

    def beside(self, others: Sequence[Path], prior: Real) -> Self:
        floor_power = abs(others[0].gain) ** 2 / others[0].snr
        guessed = self.readings.floor_guessed or self.readings.noise_power is None
        if self._heard and not guessed:
            # A fit that lacked a path puts its power down to the floor, which here is known.
            lost_power = (self._unit * self._largest_root * _DYNAMIC_RANGE) ** 2
            floor_power = max(self._unit**2, lost_power)
            others = [replace(path, snr=abs(path.gain) ** 2 / floor_power) for path in others]
        readings = replace(
            self.readings,
            noise_power=floor_power,
            floor_guessed=guessed,
            contrast=float(self._fit.levels[CONTRAST, self._fit.level]),
        )
        return type(self)(readings, prior, others)

    def stronger(self) -> Real:
        fit = self._fit
        part: Real = (fit.levels[SNR] > self._snr_to_beat).astype(np.float32) @ fit.joint
        return part

    def rules_out_weakest(self, error: float) -> bool:
        share = float(self._weakest.dot(self._fit.joint).sum())
        return share * math.exp(min(self._log_ratio, 100)) <= error

    @cached_property
    def _weakest(self) -> Real:
        """1 / their prior chance at the levels of the weakest path sought, and 0 at the others."""
        levels = self._fit.levels
        # Averaged readings show a weaker path at little cost, and "none" should not hide it.
        sought = self.readings.min_snr * np.maximum(np.sqrt(levels[NOISE_SHARE]), 0.33)
        rows = np.abs(10 * np.log10(levels[SNR] / sought)) <= 1.25
        weights: Real = rows.astype(np.float32) / self._fit.chances[rows].sum()
        return weights

    def audible(self, most_beams: float) -> tuple[Real, float]:
        """Where a path that a wide beam could hear would be, and how many beamwidths wide.

        Faint paths soon hold most of the mass, evenly, and would hide where nobody has listened.
        """
        fit, mass = self._fit, np.empty(len(self.prior), np.float32)
        needed = _AUDIBLE * max(math.sqrt(self.noise_share), _LEAST_SCATTER)
        snr = compiled.power.loud_mass(fit.levels, fit.joint, needed * most_beams, mass)
        return mass, (self._snr_to_beat if self.is_rival else snr) / needed

    def most_telling(
        self, responses: Complex | Real, which: Indices, keys: list[Key] | None, rng: Generator
    ) -> int:
        none = round(len(which) // 2 * self.absent)  # the first half is in random order
        roots = self._predicted_roots(responses, which, keys, rng, none)
        return compiled.masses.least_confusing(roots[0], roots[1])

    def most_saving(
        self,
        responses: Complex | Real,
        which: Indices,
        keys: list[Key] | None,
        rng: Generator,
        loss_db: float,
    ) -> int:
        """As `most_telling`, but by the decibels at stake, and taking the path to be there."""
        roots = self._predicted_roots(responses, which, keys, rng, none=0)
        return compiled.stored.most_saving(roots, _MOST_AT_STAKE * loss_db)

    def _predicted_roots(
        self,
        responses: Complex | Real,
        which: Indices,
        keys: list[Key] | None,
        rng: Generator,
        none: int,
    ) -> Real:
        """There is no path in the first `none` draws."""
        fit, quiet, least = self._fit, self._quiet, self._snr_to_beat * self.is_rival
        drawn = compiled.power.draw_levels(
            *fit.state, fit.levels, fit.joint, which, least, rng.random(len(which))
        )
        if none:
            compiled.power.set_level(*quiet.state, quiet.levels, quiet.level, drawn, none)
        known, heard = self._known(responses, len(which)), self._past(keys, len(responses))
        roots: Real = compiled.power.predicted_roots(drawn, responses, known, heard)
        return roots

    def beam_powers(self, gain: Real, which: Indices, keys: list[Key]) -> Real:
        """Stored beams' true power above the floor, under each hypothesis and given their readings.

        `gain` is laid out as in `most_telling`. Gives the mean, the variance and the model alone.
        """
        fit = self._fit
        rows = fit.joint[:, which].argmax(axis=0)
        known, heard = self._known(np.sqrt(gain), len(which)), self._past(keys, len(gain))
        powers: Real = compiled.stored.stored_powers(
            *fit.state, fit.levels, rows, which, gain, known, heard
        )
        return powers

    def read_roots(self, keys: list[Key]) -> tuple[Real, Real, float]:
        """How often each stored beam was read, its mean root, and one reading's scatter there."""
        level = self._fit.levels[:, self._fit.level]
        repeats, roots = self._past(keys, len(keys)).T
        return repeats, roots, self._fit.scale * math.sqrt(level[NOISE_SHARE] * level[FLOOR] / 2)

    def _known(self, responses: Complex | Real, first: int) -> Real:
        """The power that each beam takes from the other paths, whose columns start at `first`."""
        if not self.others:
            return _zeros(len(responses))
        gains = np.abs(responses[:, first:]) ** (2 * self.readings.contrast)
        known: Real = gains @ np.array(self._other_snrs, np.float32)
        return known

    def _past(self, keys: list[Key] | None, beams: int) -> Real:
        if not keys:
            return _zeros(beams, 2)
        return np.array([self._heard.get(key, (0, 0.0)) for key in keys], np.float32)
