"""Policies by name: the default, the usual sweeps, and those that choose a set of directions."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sdrsearch.beams.beam import Indices, Real
from sdrsearch.beams.coherent import KnownGainBelief
from sdrsearch.beams.ends import End, Forms, StoredEnd, WeightsEnd
from sdrsearch.beams.evidence import Evidence
from sdrsearch.beams.informative import most_informative
from sdrsearch.beams.space import Probes, Space, one_of
from sdrsearch.engine.intervals import interval_rule
from sdrsearch.engine.prefix import half_mass_prefix
from sdrsearch.engine.user_policy import installed_policies, load_user_policy
from sdrsearch.errors import InputError

DEFAULT_POLICY = "informative"

SetRule = Callable[[Real, Generator], Indices]
Policy = Callable[["Turn"], Iterator[Probes]]


@dataclass
class Turn:
    """What a policy sees. The search keeps it up to date."""

    evidence: Evidence
    rng: Generator
    last_power: float = 0.0

    @property
    def space(self) -> Space:
        return self.evidence.space


def _informative(turn: Turn) -> Iterator[Probes]:
    while True:
        yield most_informative(turn.evidence, turn.rng)


def _random(turn: Turn) -> Iterator[Probes]:
    while True:
        yield turn.evidence.doubt.check or tuple(e.at_random(turn.rng) for e in turn.space.ends)


def _each(batches: list[Forms]) -> Iterator[Probes]:
    """Every beam at one end with every beam at the other."""
    for rows in itertools.product(*(range(len(forms)) for forms in batches)):
        yield tuple(forms[row : row + 1] for forms, row in zip(batches, rows, strict=True))


def _exhaustive(turn: Turn) -> Iterator[Probes]:
    pencils = [end.pencils() for end in turn.space.ends]
    while True:
        yield from _each(pencils)
        while turn.evidence.is_surveying and (check := turn.evidence.doubt.check):
            yield check


def _two_level(turn: Turn) -> Iterator[Probes]:
    """Of B beams, sweep √B sectors, then the beams of the sector that read highest."""
    ends = turn.space.ends
    sectors = [_sectors(end) for end in ends]
    totals = np.zeros([len(each) for each in sectors])
    for sweep in itertools.count():
        pairs = zip(ends, sectors, strict=True)
        coarse = [np.concatenate([_over(e, s, sweep, turn.rng) for s in each]) for e, each in pairs]
        for number, probe in enumerate(_each(coarse)):
            yield probe
            totals.flat[number] += turn.last_power
        winners = np.unravel_index(totals.argmax(), totals.shape)
        yield from _each([each[won] for each, won in zip(sectors, winners, strict=True)])
        while check := turn.evidence.doubt.check:
            yield check


def _sectors(end: End) -> list[Forms]:
    """The pencil beams, in groups of neighbours."""
    pencils = end.pencils()
    order = _halving_order(end.directions_deg[_aims(end, pencils)] / end.beamwidth_deg)
    return np.array_split(pencils[order], round(math.sqrt(len(pencils))))


def _aims(end: End, pencils: Forms) -> Indices:
    return np.array([np.abs(end.respond(form[None])).argmax() for form in pencils])


def _over(end: End, sector: Forms, sweep: int, rng: Generator) -> Forms:
    """A beam as wide as the sector. A codebook has none, so its beams stand in by turns."""
    if isinstance(end, StoredEnd):
        return sector[[(len(sector) // 2 + sweep) % len(sector)]]
    return end.cover(_aims(end, sector), rng)


def _halving_order(positions: Real) -> Indices:
    """An order in which each half, each quarter and so on is a compact region."""
    if len(positions) <= 2 or np.count_nonzero(np.ptp(positions, axis=0)) <= 1:
        return np.argsort(positions.sum(axis=1), kind="stable")
    order = np.argsort(positions[:, np.ptp(positions, axis=0).argmax()], kind="stable")
    halves = np.split(order, [len(order) // 2])
    return np.concatenate([half[_halving_order(positions[half])] for half in halves])


def _by_sets(rule: SetRule) -> Policy:
    """Form each set as one shaped beam, or as a sweep of stored beams."""

    def policy(turn: Turn) -> Iterator[Probes]:
        space, end = turn.space, turn.space.ends[0]
        textbook = len(space.ends) == 1 and isinstance(end, WeightsEnd) and end.designs_sectors
        cell_of, given = _cells(space, textbook)
        before: Indices | None = None
        while True:
            doubt = turn.evidence.doubt
            if doubt.check is not None:
                yield doubt.check
                continue
            mass = np.bincount(cell_of, doubt.mass, len(given)).astype(np.float64)
            cells = rule(mass / mass.sum(), turn.rng)
            # With the gain unknown, one beam read twice cannot tell directions apart.
            stuck = before is not None and np.array_equal(cells, before)
            if stuck and not isinstance(doubt.belief, KnownGainBelief):
                mass[cells] *= 1e-300
                cells = np.array([mass.argmax()])
            before = cells
            if textbook and isinstance(end, WeightsEnd):
                yield (end.sector(given[cells]),)
            else:
                sweep = space.cover(np.flatnonzero(np.isin(cell_of, cells)), turn.rng)
                yield from (one_of(sweep, row) for row in range(len(sweep[0])))

    return policy


def _cells(space: Space, textbook: bool) -> tuple[Indices, Indices]:
    """Each hypothesis's cell, and each cell's number: among the user's angles, if they are used."""
    end = space.ends[0]
    if textbook and isinstance(end, WeightsEnd) and end.given_deg is not None:
        given = _halving_order(end.given_deg)
        apart = end.directions_deg[:, None] - end.given_deg[given]
        return np.sum(apart**2, axis=2).argmin(axis=1), given
    wanted = 2 ** math.ceil(math.log2(space.beams_across) + space.positions.shape[1] / 2)
    count = min(space.size, max(wanted, 2))
    cell_of = np.empty(space.size, np.intp)
    cell_of[_halving_order(space.positions)] = np.arange(space.size) * count // space.size
    return cell_of, np.arange(count)


POLICIES: dict[str, Policy] = {
    DEFAULT_POLICY: _informative,
    "exhaustive": _exhaustive,
    "two-level": _two_level,
    "bisection": _by_sets(interval_rule("bisection")),
    "random": _random,
    "hiepm": _by_sets(interval_rule("hiepm")),
    "sortpm": _by_sets(lambda mass, rng: half_mass_prefix(mass)),
}


def policy_named(name: str) -> Policy:
    known = str(name).lower()
    if known in ("default", "sortpm-plus"):  # the default's name in the other commands
        known = DEFAULT_POLICY
    if known in POLICIES:
        return POLICIES[known]
    users = load_user_policy(str(name))
    if users is None:
        names = ", ".join([*POLICIES, *installed_policies()])
        raise InputError(f"policy is {name!r}; use one of {names}, or file.py:Class")
    return _by_sets(users.choose)
