"""The hypotheses of a search: a direction at one end of the link, or at each of two."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce

import numpy as np
from numpy.random import Generator

from sdrsearch.beams.beam import Beam, Complex, Indices, Real
from sdrsearch.beams.ends import End, Forms, StoredEnd, WeightsEnd
from sdrsearch.errors import InputError

Probes = tuple[Forms, ...]
"""A batch of beams: one batch of forms for each end, all of one length."""

MAX_HYPOTHESES = 2**18
_MOST_PAIRINGS = 160
_LOBES_KEPT = 16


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
        self.prior: Real = reduce(np.outer, [end.prior for end in ends]).ravel()
        self._lobes: dict[int, Real] = {}
        self.array_gain = math.prod(end.array_gain for end in ends)
        self.pattern_variance = sum(end.pattern_variance for end in ends)
        self.stored = all(isinstance(end, StoredEnd) for end in ends)
        rows = [end for end in ends if isinstance(end, WeightsEnd) and end.array.rows == 1]
        self.rows = rows if len(rows) == len(ends) else []
        """The ends, if each is one row of elements that takes weights."""
        parts = zip(ends, self.split(np.arange(self.size)), strict=True)
        places = np.hstack([(e.directions_deg / e.beamwidth_deg)[which] for e, which in parts])
        spans = np.ptp(places, axis=0)
        varies = (spans > 0) | (np.arange(len(spans)) == 0)
        self.positions: Real = places[:, varies].astype(np.float32)
        """Hypotheses × coordinates, in beamwidths: the angles that vary, at each end."""
        self.beams_across = math.ceil(float(np.prod(spans[varies] + 0.5)))
        """Roughly how many beams that do not overlap would cover every hypothesis."""

    @cached_property
    def best_gain(self) -> Real:
        """The power that each hypothesis's best beam reads from it."""
        gain: Real = reduce(np.outer, [end.best_gain for end in self.ends]).ravel()
        return gain

    def split(self, which: Indices) -> tuple[Indices, ...]:
        return (which,) if len(self.ends) == 1 else np.divmod(which, self.shape[1])

    def marginals(self, mass: Real) -> tuple[Real, ...]:
        if len(self.ends) == 1:
            return (mass,)
        return mass.reshape(self.shape).sum(axis=1), mass.reshape(self.shape).sum(axis=0)

    def respond(self, probes: Probes) -> Complex | Real:
        """Beams × hypotheses."""
        heard = self.ends[0].respond(probes[0])
        if len(self.ends) == 1:
            return heard
        sent = self.ends[1].respond(probes[1]).conj()
        return (heard[:, :, None] * sent[:, None, :]).reshape(len(heard), -1)

    def respond_at(self, probes: Probes, which: Indices) -> Complex | Real:
        """Beams × `which`."""
        if len(self.ends) == 1:
            return self.ends[0].respond(probes[0], which)
        first, second = self.split(which)
        sent = self.ends[1].respond(probes[1], second).conj()
        return self.ends[0].respond(probes[0], first) * sent

    def pointing(self, which: Indices) -> Probes:
        return tuple(e.pointing(w) for e, w in zip(self.ends, self.split(which), strict=True))

    def lobe(self, index: int) -> Real:
        """Under each hypothesis, the gain of the best beam for `index` over that of its own."""
        if index not in self._lobes:
            if len(self._lobes) >= _LOBES_KEPT:
                self._lobes.clear()
            if len(self.ends) == 1:
                self._lobes[index] = self.ends[0].lobe(index)
            else:
                self._lobes[index] = np.outer(*(e.lobe(i) for e, i in self._places(index))).ravel()
        return self._lobes[index]

    def apart(self, index: int) -> Real:
        """Each hypothesis's distance from one, in beamwidths."""
        each = [end.apart(place) for end, place in self._places(index)]
        return reduce(np.maximum.outer, each).ravel()

    def _places(self, index: int) -> Iterator[tuple[End, int]]:
        return zip(self.ends, divmod(index, self.shape[-1])[-len(self.ends) :], strict=True)

    def contenders(self, likeliest: Indices) -> Probes:
        """The few stored beams that may be the best one."""
        parts = zip(self.ends, self.split(likeliest), strict=True)
        return every_pairing([e.contenders(w) for e, w in parts if isinstance(e, StoredEnd)])

    def candidates(self, mass: Real, drawn: Indices, rng: Generator) -> Probes:
        if len(self.ends) == 1:
            return (self.ends[0].candidates(mass, drawn, rng),)
        parts = zip(self.ends, self.marginals(mass), self.split(drawn), strict=True)
        each = [end.candidates(share, which, rng) for end, share, which in parts]
        aimed = self.pointing(drawn[::8])
        return tuple(
            np.concatenate([forms[rng.integers(len(forms), size=_MOST_PAIRINGS)], direct])
            for forms, direct in zip(each, aimed, strict=True)
        )

    def over_likeliest(self, mass: Real, beams: float, rng: Generator) -> Probes:
        """One probe over the likeliest hypotheses, this many beamwidths of them. For `rows`."""
        share = (max(beams, 1) / self.beams_across) ** (1 / len(self.rows))
        first = self.rows[0].over_likeliest(self.marginals(mass)[0], share, rng)
        if len(self.rows) == 1:
            return (first,)
        heard = np.abs(self.rows[0].respond(first)[0]) ** 2 @ mass.reshape(self.shape)
        return first, self.rows[1].over_likeliest(heard, share, rng)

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


def every_pairing(each: Sequence[Forms]) -> Probes:
    if len(each) == 1:
        return (each[0],)
    first, second = np.divmod(np.arange(len(each[0]) * len(each[1])), len(each[1]))
    return each[0][first], each[1][second]


def one_of(probes: Probes, index: int) -> Probes:
    return tuple([forms[index : index + 1] for forms in probes])
