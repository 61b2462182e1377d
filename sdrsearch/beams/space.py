"""The hypotheses of a search: a direction at one end of the link, or at each of two."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.random import Generator

from sdrsearch.beams.beam import Beam, Complex, Indices, Real
from sdrsearch.beams.ends import End, Forms, StoredEnd
from sdrsearch.errors import InputError

Probes = tuple[Forms, ...]
"""A batch of beams: one batch of forms for each end, all of one length."""

MAX_HYPOTHESES = 2**18
_MOST_PAIRINGS = 160


class Space:
    """With two ends, hypothesis r·T + t is direction r at the receiver and t at the transmitter."""

    def __init__(self, ends: Sequence[End]) -> None:
        self.ends = tuple(ends)
        self.shape = tuple(len(end.prior) for end in ends)
        self.size = math.prod(self.shape)
        if self.size > MAX_HYPOTHESES:
            raise InputError(
                f"the search needs {self.size} pairs of directions, over the limit of "
                f"{MAX_HYPOTHESES}; narrow the angles, or align one end at a time"
            )
        prior = ends[0].prior if len(ends) == 1 else np.outer(ends[0].prior, ends[1].prior)
        self.prior: Real = prior.ravel()
        self.array_gain = math.prod(end.array_gain for end in ends)
        self.pattern_variance = sum(end.pattern_variance for end in ends)
        self.stored = all(isinstance(end, StoredEnd) for end in ends)

    def split(self, which: Indices) -> tuple[Indices, ...]:
        return (which,) if len(self.ends) == 1 else np.divmod(which, self.shape[1])

    def marginals(self, mass: Real) -> tuple[Real, ...]:
        if len(self.ends) == 1:
            return (mass,)
        return mass.reshape(self.shape).sum(axis=1), mass.reshape(self.shape).sum(axis=0)

    def respond(self, probe: Probes) -> Complex | Real:
        """One beam's response under every hypothesis."""
        heard = self.ends[0].respond(probe[0])[0]
        if len(self.ends) == 2:
            heard = np.outer(heard, self.ends[1].respond(probe[1])[0].conj()).ravel()
        return np.asarray(heard)

    def respond_at(self, probes: Probes, which: Indices) -> Complex | Real:
        """Beams × hypotheses."""
        parts = self.split(which)
        heard = self.ends[0].respond(probes[0], parts[0])
        if len(self.ends) == 2:
            heard = heard * self.ends[1].respond(probes[1], parts[1]).conj()
        return heard

    def pointing(self, which: Indices) -> Probes:
        return tuple(e.pointing(w) for e, w in zip(self.ends, self.split(which), strict=True))

    def best_gain(self, which: Indices) -> Real | float:
        return math.prod(e.best_gain(w) for e, w in zip(self.ends, self.split(which), strict=True))

    def lobe(self, index: int) -> Real:
        """Under each hypothesis, the power read by the best beam for hypothesis `index`."""
        power: Real = np.abs(self.respond(self.pointing(np.array([index])))) ** 2
        return power / float(power[index])

    def contenders(self, likeliest: Indices) -> Probes:
        parts = zip(self.ends, self.split(likeliest), strict=True)
        return every_pairing([end.contenders(which) for end, which in parts])

    def candidates(self, mass: Real, drawn: Indices, rng: Generator) -> Probes:
        parts = zip(self.ends, self.marginals(mass), self.split(drawn), strict=True)
        each = [end.candidates(share, which, rng) for end, share, which in parts]
        if len(each) == 1:
            return (each[0],)
        aimed = self.pointing(drawn[::8])
        return tuple(
            np.concatenate([forms[rng.integers(len(forms), size=_MOST_PAIRINGS)], direct])
            for forms, direct in zip(each, aimed, strict=True)
        )

    def cover(self, members: Indices, rng: Generator) -> Probes:
        parts = zip(self.ends, self.split(members), strict=True)
        return every_pairing([end.cover(np.unique(which), rng) for end, which in parts])

    def beam(self, probe: Probes) -> Beam:
        transmit = self.ends[1].beam(probe[1][0]) if len(self.ends) == 2 else None
        return self.ends[0].beam(probe[0][0], transmit)

    def probe_of(self, beam: Beam) -> Probes:
        if not isinstance(beam, Beam):
            raise InputError(f"the beam is {beam!r:.60}; give what `ask` returned, or a Beam")
        if len(self.ends) == 1:
            return (self.ends[0].forms_of(beam),)
        if beam.transmit is None:
            raise InputError("both ends are being aligned; give the beam a transmit beam too")
        return self.ends[0].forms_of(beam), self.ends[1].forms_of(beam.transmit)

    def keys(self, probes: Probes) -> list[tuple[int, ...]] | None:
        """What tells that a beam has been used before. Beams made of weights seldom are."""
        return list(zip(*(f.tolist() for f in probes), strict=True)) if self.stored else None

    @cached_property
    def positions(self) -> Real:
        """Hypotheses × coordinates, in beamwidths: the angles that vary, at each end."""
        parts = zip(self.ends, self.split(np.arange(self.size)), strict=True)
        places = np.hstack(
            [(end.directions_deg / end.beamwidth_deg)[which] for end, which in parts]
        )
        varies = np.ptp(places, axis=0) > 0
        varies[0] = True
        return np.asarray(places[:, varies], np.float32)

    @cached_property
    def beams_across(self) -> int:
        """Roughly how many beams that do not overlap would cover every hypothesis."""
        return math.ceil(float(np.prod(np.ptp(self.positions, axis=0) + 0.5)))


def every_pairing(each: Sequence[Forms]) -> Probes:
    if len(each) == 1:
        return (each[0],)
    first, second = np.divmod(np.arange(len(each[0]) * len(each[1])), len(each[1]))
    return each[0][first], each[1][second]


def one_of(probes: Probes, index: int) -> Probes:
    return tuple(forms[index : index + 1] for forms in probes)
