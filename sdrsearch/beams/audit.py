"""A last check of the chosen beam, against whole channels that would explain the readings.

Paths that are fitted one at a time bend each other, most of all in power readings, where they
add with phases that no reading shows. Here the channel is instead any mixture of directions,
with most of its power near the known paths. Drawing such channels gives the best pencil beam,
the chance that it loses too much, and the beam to read next.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from sdrsearch.beams.beam import Complex, Real
from sdrsearch.beams.belief import Belief, Path
from sdrsearch.beams.ends import WeightsEnd
from sdrsearch.beams.power import PowerBelief
from sdrsearch.beams.space import Probes, Space, one_of
from sdrsearch.beams.verdict import Verdict

_REACH_BEAMS = 1.5
_SPREAD_BEAMS = 0.4  # how far a fitted path may be from the real one
_DIFFUSE = 0.2  # the power that may arrive from elsewhere, over the known paths'
MOST_DIRECTIONS = 800
_STARTS, _DRAWS = 24, 128
_MOST_READINGS = 2048
_GAIN_DOUBT = 0.03  # of a reading's amplitude
_MARGIN = 0.85  # of the allowed loss; the rest is for the steps between pencil beams


class Audit:
    """For one array that takes weights. Amplitudes are in units of the floor's root."""

    def __init__(self, space: Space, paths: Sequence[Path], loss_db: float) -> None:
        [end] = space.ends
        assert isinstance(end, WeightsEnd)
        self._space, self._allowed = space, 10 ** (_MARGIN * loss_db / 20)
        self._floor_root = abs(paths[0].gain) / math.sqrt(paths[0].snr)
        apart = np.array([space.apart(path.hypothesis) for path in paths])
        nearest = apart.min(axis=0)
        reach = math.inf if space.size <= MOST_DIRECTIONS else _REACH_BEAMS
        kept = np.argsort(nearest, kind="stable")[:MOST_DIRECTIONS]
        self._which = kept[nearest[kept] <= reach]
        lobes = np.exp(-0.5 * np.minimum(apart[:, self._which] / _SPREAD_BEAMS, 8) ** 2)
        snrs = np.array([path.snr for path in paths])
        power = snrs / lobes.sum(axis=1) @ lobes + _DIFFUSE * snrs.sum() / space.size
        unmodelled = _DIFFUSE * (1 - len(self._which) / space.size) / space.array_gain
        self._leak = snrs.sum() * (space.pattern_variance + unmodelled / 4)
        self._aims, pencils = end.pencils_near(self._which)
        self._pencils = (pencils,)
        self._starts = self._which[apart[:, self._which].argmin(axis=1)], np.sqrt(snrs)
        # Directions lie several to a beam, so few mixtures of them differ: the channel's modes.
        vectors = end.grid.vectors(self._which) * np.sqrt(power)[:, None]
        left, sizes, _ = np.linalg.svd(vectors.astype(np.complex64), full_matrices=False)
        modes = left[:, sizes > 0.01 * sizes[0]].conj() * np.sqrt(power)[:, None]
        self._modes = modes.astype(np.complex64)
        self._patterns = space.respond_at(self._pencils, self._which) @ self._modes

    def verdict(self, history: Sequence[tuple[Probes, complex]], lead: Belief) -> Verdict:
        coherent, noise_share = not isinstance(lead, PowerBelief), lead.noise_share
        rng = np.random.default_rng(len(history))  # a replay must come to the same answer
        each, told = zip(*history[-_MOST_READINGS:], strict=True)
        probes = (np.concatenate([probe[0] for probe in each]),)
        readings = np.array(told) / (self._floor_root * lead.gain_unit) ** (1 if coherent else 2)
        if not coherent:
            readings = np.sqrt(np.maximum(readings.real - 1 + noise_share / 2, 0))
        noise = noise_share + self._leak
        weights = (noise + (_GAIN_DOUBT * np.abs(readings)) ** 2)[:, None] ** -0.5
        heard = self._space.respond_at(probes, self._which) @ self._modes * weights
        fit = _Fit(heard, readings[:, None] * weights, coherent)
        start: Complex = np.zeros((len(each), _DRAWS), np.complex64)
        if not coherent:
            places, sizes = self._starts
            gains = sizes[:, None] * np.exp(2j * np.pi * rng.random((len(sizes), _STARTS)))
            start = fit.likely_fits(self._space.respond_at(probes, places) @ gains, rng)
        return self._judged(np.abs(self._patterns @ fit.drawn(start, rng)), noise)

    def _judged(self, roots: Real, noise: float) -> Verdict:
        """`roots` is pencil beams × channels."""
        best = roots.max(axis=0)
        lost = np.maximum(best / (roots + 1e-6 * best) - 1, 0)
        chosen = int((np.minimum(lost / (self._allowed - 1), 3) ** 2).mean(axis=1).argmin())
        gaps = roots - self._allowed * roots[chosen]
        deviations = gaps.mean(axis=1) / (gaps.std(axis=1) + 1e-9 * best.mean())
        beaten = gaps > 0
        risk = max(float(beaten.any(axis=0).mean()), math.erfc(-deviations.max() / 2**0.5) / 2)
        rival = int((beaten.mean(axis=1) if beaten.sum(axis=1).max() > 1 else deviations).argmax())
        spread = roots - roots.mean(axis=1, keepdims=True)
        tells = (spread @ gaps[rival]) ** 2 / (roots.var(axis=1) + noise / 2)
        mass = np.bincount(self._aims[roots.argmax(axis=0)], minlength=self._space.size)
        mass[self._aims[chosen]] += mass.max()
        probe, check = one_of(self._pencils, chosen), one_of(self._pencils, int(tells.argmax()))
        return Verdict(probe, risk, check, True, mass / mass.sum())


class _Fit:
    """Readings = heard × modes + noise, where each mode and each noise is CN(0, 1).

    A power reading has no phase, so it takes that of the fit so far, and the fit is made again.
    """

    def __init__(self, heard: Complex | Real, readings: Complex | Real, coherent: bool) -> None:
        adjoint = heard.conj().T
        solver = np.linalg.solve(adjoint @ heard + np.eye(len(adjoint)), adjoint)
        self._heard, self._solver = heard.astype(np.complex64), solver.astype(np.complex64)
        self._readings, self._coherent = readings.astype(np.complex64), coherent

    def likely_fits(self, starts: Complex | Real, rng: Generator) -> Complex:
        """The fits nearest to `starts`, drawn by how well they explain the readings."""
        modes = self._settled(starts, 0, rounds=30)
        fits = self._heard @ modes
        misfit = np.sum((np.abs(fits) - self._readings.real) ** 2, axis=0)
        misfit += np.sum(np.abs(modes) ** 2, axis=0)
        chances = np.exp((misfit.min() - misfit.astype(float)) / 2)
        drawn: Complex = fits[:, rng.choice(len(chances), _DRAWS, p=chances / chances.sum())]
        return drawn

    def drawn(self, starts: Complex | Real, rng: Generator) -> Complex:
        """Fitting noisier readings from a random channel gives a draw from the posterior."""
        channels, noise = (
            rng.standard_normal((rows, 2 * _DRAWS), np.float32).view(np.complex64) * 0.5**0.5
            for rows in self._solver.shape
        )
        offset = channels + self._solver @ (noise - self._heard @ channels)
        return self._settled(starts, offset, rounds=1 if self._coherent else 12)

    def _settled(self, fits: Complex | Real, offset: Complex | int, rounds: int) -> Complex:
        for _ in range(rounds):
            phases = 1 if self._coherent else fits / (np.abs(fits) + 1e-12)
            modes: Complex = self._solver @ (self._readings * phases).astype(np.complex64) + offset
            fits = self._heard @ modes
        return modes
