"""One end of a link, as a search sees it: its directions, and the beams that it can form.

A *form* is what sets a beam: a row of weights, or a stored beam's index. Forms come in batches.
Responses are scaled so that an ideal beam reads 1 from the direction at which it points.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sdrsearch.beams import compiled
from sdrsearch.beams.beam import Beam, Complex, Indices, Real
from sdrsearch.beams.codebook import Codebook
from sdrsearch.beams.geometry import PlanarArray
from sdrsearch.beams.grid import Grid, grid_of, phasors, sector_designer
from sdrsearch.engine.checks import whole_number
from sdrsearch.errors import InputError

Forms = NDArray[Any]

_ELEMENT_ERROR = 0.05  # variance of an element's complex gain: about 1 dB and 11°
_GRID_ERROR = 0.0005
_HALF_POWER_DEG = 50.8  # of an aperture one wavelength wide
_MOST_UNEVEN = 256  # with more elements, coarse phases cost all directions about the same
_CONTENDERS = 8
_PENCIL_CANDIDATES = 4
_PREFIX_SHARES = np.geomspace(0.15, 0.8, 3)
_WHOLE = np.ones(1)
_NUDGES = 32
_FEW_FORMS = 8
_SLIGHT_TURNS = np.linspace(-0.075, 0.075, 5)[:, None]  # in beamwidths
_MOST_STORED_CANDIDATES = 96


class End(ABC):
    prior: Real
    directions_deg: Real
    array_gain: float
    """An ideal beam's power over one element's; 1 where elements are unknown."""
    pattern_variance: float
    """The mean square error of a response."""
    beamwidth_deg: Real
    """A typical half-power width in azimuth and in elevation."""
    best_gain: Real
    """The power that each direction's best beam reads from it."""

    def apart(self, index: int) -> Real:
        """Each direction's distance from one, in beamwidths."""
        offsets = np.abs(self.directions_deg - self.directions_deg[index]) / self.beamwidth_deg
        return np.asarray(np.maximum(offsets[:, 0], offsets[:, 1]))

    def lobe(self, index: int) -> Real:
        """Under each direction, the gain of the best beam for `index` over that of its own."""
        lobe: Real = np.abs(self.respond(self.pointing(np.array([index])))[0]) ** 2 / self.best_gain
        return lobe

    @abstractmethod
    def respond(self, forms: Forms, which: Indices | None = None) -> Complex | Real:
        """Forms × directions: all of them, or just `which`."""

    @abstractmethod
    def pointing(self, which: Indices) -> Forms:
        """The best beam for each direction."""

    @abstractmethod
    def candidates(self, mass: Real, drawn: Indices, rng: Generator) -> Forms:
        """Beams worth scoring, given the posterior and some directions drawn from it."""

    @abstractmethod
    def cover(self, members: Indices, rng: Generator) -> Forms:
        """The beam, or the sweep of beams, that hears a set of directions."""

    @abstractmethod
    def pencils(self) -> Forms:
        """The beams of a full sweep."""

    @abstractmethod
    def at_random(self, rng: Generator) -> Forms: ...

    @abstractmethod
    def beam(self, form: Any, transmit: Beam | None = None) -> Beam: ...

    @abstractmethod
    def forms_of(self, beam: Beam) -> Forms:
        """A batch of one, checked."""


class WeightsEnd(End):
    def __init__(
        self, array: PlanarArray, points_per_beam: float, angles_deg: Real | None, rng: Generator
    ) -> None:
        self.array = array
        self.grid = grid_of(array, points_per_beam, angles_deg)
        self.given_deg = angles_deg
        self.prior, self.directions_deg = self.grid.prior, self.grid.directions_deg
        self.array_gain = array.elements
        self.pattern_variance = _ELEMENT_ERROR / array.elements + _GRID_ERROR
        self.best_gain = self._pencil_gains()
        self.beamwidth_deg = _HALF_POWER_DEG / (
            array.spacing * np.array([array.columns, array.rows])
        )
        self._phases: Complex = compiled.weights.unit_phase(
            self.grid.respond(self.at_random(rng, 4)).ravel()
        )
        self._nudges = phasors(rng.normal(0, 0.4, (_NUDGES, 2)) @ self._beam_ramps)
        radians = np.pi * np.outer([1, array.columns], self.grid.turns[0].astype(float))
        self._half_phases = np.exp(1j * radians).astype(np.complex64)

    def respond(self, forms: Forms, which: Indices | None = None) -> Complex:
        forms = np.ascontiguousarray(forms, np.complex64)
        if self.array.rows == 1 and len(forms) <= _FEW_FORMS:
            across, _, every = self.grid.tables
            heard: Complex = compiled.weights.row_responses(
                forms, across, every if which is None else which
            )
            return heard
        return (
            self.grid.respond(forms) if which is None else forms.conj() @ self.grid.vectors(which).T
        )

    def pointing(self, which: Indices) -> Forms:
        vectors = self.grid.vectors(which)
        return self.array.match(vectors) if self.array.is_limited else vectors

    def lobe(self, index: int) -> Real:
        if self.array.rows > 1 or self.array.has_coarse_phases:
            return super().lobe(index)
        steps, spans = self._half_phases[0], self._half_phases[1]
        lobe: Real = compiled.weights.uniform_lobe(steps, spans, self.array.columns, index)
        return lobe

    def pencils_near(self, which: Indices) -> tuple[Indices, Forms]:
        """Pencil beams, and the direction of each. Coarse phases round anew at a slight turn."""
        if not self.array.has_coarse_phases or self.array.rows > 1:
            return which, self.pointing(which)
        turned = self.grid.vectors(which)[:, None] * phasors(_SLIGHT_TURNS * self._beam_ramps[0])
        pencils = self.array.match(turned.reshape(-1, self.array.elements))
        return which.repeat(len(_SLIGHT_TURNS)), pencils

    def apart(self, index: int) -> Real:
        """As the array hears it: beams widen off broadside, and the two edges may lie close."""
        turns = self.grid.turns - self.grid.turns[:, index, None]
        turns = np.abs(turns - np.rint(turns)) / math.radians(_HALF_POWER_DEG)
        return np.asarray(np.maximum(turns[0] * self.array.columns, turns[1] * self.array.rows))

    def _pencil_gains(self) -> Real:
        gains = np.ones(len(self.prior), np.float32)
        if self.array.has_coarse_phases and self.array.elements > _MOST_UNEVEN:
            gains *= np.sinc(0.5 ** (self.array.phase_bits or 0)) ** 2
        elif self.array.has_coarse_phases:
            for which in np.array_split(np.arange(len(gains)), 1 + len(gains) // 256):
                heard = np.vecdot(self.pointing(which), self.grid.vectors(which))
                gains[which] = np.abs(heard) ** 2
        return gains

    def candidates(self, mass: Real, drawn: Indices, rng: Generator) -> Forms:
        """Sorted prefixes of several lengths as shaped beams, and pencil beams aimed off a little.

        A pencil beam's flank, not its peak, is what tells close directions apart.
        """
        members = compiled.weights.heavier_half(mass)
        aims = drawn[:: max(1, len(drawn) // _PENCIL_CANDIDATES)]
        return self._formed(members, _PREFIX_SHARES, 2, aims, rng)

    def over_likeliest(self, mass: Real, share: float, rng: Generator) -> Forms:
        """One beam over the likeliest directions: this share of them, or up to half the mass."""
        members = compiled.weights.heavier_half(mass)[: math.ceil(share * len(mass))]
        return self._formed(members, _WHOLE, 2, members[:0], rng)

    def cover(self, members: Indices, rng: Generator) -> Forms:
        return self._formed(members, _WHOLE, 4, members[:0], rng)

    def _formed(
        self, members: Indices, shares: Real, rounds: int, aims: Indices, rng: Generator
    ) -> Forms:
        shaped = members, shares, self._phases, rounds, self.array.phase_only
        across, up, kept = self.grid.tables
        beams: Forms = compiled.weights.formed_beams(
            across, up, kept, *shaped, aims, self._nudges, self._random_start(rng)
        )
        return self.array.realise(beams) if self.array.is_limited else beams

    def random_phases(self, rng: Generator) -> Complex:
        """Like those of a random beam's response: a random stretch of a few such, end to end."""
        start = self._random_start(rng)
        return self._phases[start : start + len(self.prior)]

    def _random_start(self, rng: Generator) -> int:
        return int(rng.random() * (len(self._phases) - len(self.prior)))

    def sector(self, given: Indices) -> Forms:
        """The textbook beam for some of the angles that the user gave."""
        return self.array.realise(self._designer[given].sum(axis=0, keepdims=True))

    @property
    def designs_sectors(self) -> bool:
        """Least squares needs free amplitudes, and a matrix of every element and angle."""
        given, array = self.given_deg, self.array
        small = given is not None and array.elements * max(len(given), array.elements) <= 2**20
        return small and not array.phase_only

    def pencils(self) -> Forms:
        angles = self.given_deg
        if angles is None:
            angles = Grid(self.array, 2).directions_deg
        return self.array.steer(*angles.T).astype(np.complex64)

    def at_random(self, rng: Generator, count: int = 1) -> Forms:
        parts = rng.standard_normal((count, 2 * self.array.elements), np.float32)
        return parts.view(np.complex64)

    def beam(self, form: Any, transmit: Beam | None = None) -> Beam:
        weights = compiled.weights.unit_norm(form.astype(np.complex64, copy=False))
        return Beam(
            self.array.realise(weights) if self.array.is_limited else weights, None, transmit
        )

    def forms_of(self, beam: Beam) -> Forms:
        weights, count = np.asarray(beam.weights), self.array.elements
        if weights.shape != (count,) or not abs(np.vdot(weights, weights).real - 1) < 0.01:
            raise InputError(f"a beam on this array needs {count} weights with unit norm")
        return weights.astype(np.complex64)[None]

    @cached_property
    def _designer(self) -> Complex:
        assert self.given_deg is not None
        return sector_designer(self.array.response(*self.given_deg.T))

    @cached_property
    def _beam_ramps(self) -> Real:
        """The phase at each element that moves a beam by its own width, across and up."""
        row, column = np.divmod(np.arange(self.array.elements), self.array.columns)
        return 2 * np.pi * np.array([column / self.array.columns, row / self.array.rows])


class StoredEnd(End):
    def __init__(self, codebook: Codebook) -> None:
        self.codebook = codebook
        peak = np.abs(codebook.amplitude).max(axis=0)
        # A path that no beam hears well is not one to align with.
        served = peak >= 0.45 * np.percentile(peak, 95)
        served &= peak > 0
        self._amplitude = np.ascontiguousarray(codebook.amplitude[:, served] / peak[served])
        self._gain = np.abs(self._amplitude) ** 2
        self._best = self._gain.argmax(axis=0)
        self.best_gain = self._gain.max(axis=0)
        self.directions_deg = codebook.directions_deg[served]
        self.prior = peak[served] ** 2 / np.sum(peak[served] ** 2)
        self.array_gain = 1.0 if codebook.weights is None else codebook.weights.shape[1]
        self.pattern_variance = codebook.pattern_error**2
        sample = self._best[np.linspace(0.3, 0.7, 5).dot(len(self._best)).astype(np.intp)]
        widths = np.median([np.ptp(self.directions_deg[self._lobes[b] > 0], 0) for b in sample], 0)
        # A lobe is at least as wide as the step between the angles that it is known at.
        steps = np.ptp(self.directions_deg, axis=0) / len(self._best)
        self.beamwidth_deg = np.maximum(widths + steps, 1e-3)

    def respond(self, forms: Forms, which: Indices | None = None) -> Complex | Real:
        rows = self._amplitude.take(forms, axis=0)
        return rows if which is None else rows.take(which, axis=1)

    def pointing(self, which: Indices) -> Forms:
        best: Indices = self._best[which]
        return best

    def contenders(self, likeliest: Indices) -> Forms:
        """The few beams that may be the best one."""
        nearest = np.argsort(-self._gain[:, likeliest[0]], kind="stable")[:_CONTENDERS]
        ranked = dict.fromkeys([*nearest.tolist(), *self._best[likeliest].tolist()])
        return np.array(list(ranked)[: 2 * _CONTENDERS])

    def candidates(self, mass: Real, drawn: Indices, rng: Generator) -> Forms:
        beams = len(self.codebook)
        if beams <= _MOST_STORED_CANDIDATES:
            return np.arange(beams)
        hearing = np.argsort(-self._gain[:, drawn].sum(axis=1))[: _MOST_STORED_CANDIDATES // 2]
        return np.unique([*hearing, *self._best[drawn[::8]], *rng.integers(beams, size=8)])

    def cover(self, members: Indices, rng: Generator) -> Forms:
        """Greedily, the beams whose main lobes take in most of the set and least beside it."""
        worth = np.full(len(self.prior), -0.5, np.float32)
        worth[members] = 1
        sweep = [int((self._lobes @ worth).argmax())]
        if not self._lobes[sweep[0], members].any():
            return self.pointing(members[:1])
        while True:
            worth[(self._lobes[sweep[-1]] > 0) & (worth > 0)] = 0
            adds = self._lobes @ worth
            if adds.max() <= 0:
                return np.array(sweep)
            sweep.append(int(adds.argmax()))

    def pencils(self) -> Forms:
        return np.arange(len(self.codebook))

    def at_random(self, rng: Generator) -> Forms:
        return rng.integers(len(self.codebook), size=1)

    def beam(self, form: Any, transmit: Beam | None = None) -> Beam:
        weights = self.codebook.weights
        return Beam(None if weights is None else weights[form].copy(), int(form), transmit)

    def forms_of(self, beam: Beam) -> Forms:
        return np.array([whole_number("the beam's index", beam.index, 0, len(self.codebook) - 1)])

    @cached_property
    def _lobes(self) -> Real:
        lobes: Real = (self._gain >= self._gain.max(axis=1, keepdims=True) / 2).astype(np.float32)
        return lobes
