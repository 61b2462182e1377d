"""The default policy: the most informative beam that the front end can really form."""

import math

import numpy as np
from numpy.random import Generator

from sdrsearch.beams.belief import draw_evenly
from sdrsearch.beams.coherent import CoherentBelief
from sdrsearch.beams.ends import WeightsEnd, unit_phase
from sdrsearch.beams.evidence import Doubt, Evidence
from sdrsearch.beams.space import Probes, one_of

_PAIRS = 96
_ROUNDS = 2
_GAIN_DOUBT = 0.2  # learning α is worth less than learning the direction


def most_informative(evidence: Evidence, rng: Generator) -> Probes:
    doubt, ends = evidence.doubt, evidence.space.ends
    if doubt.check is not None:
        return doubt.check
    end, belief = ends[0], doubt.belief
    if len(ends) == 1 and isinstance(end, WeightsEnd) and isinstance(belief, CoherentBelief):
        return _spread_over_doubt(end, belief, doubt, rng)
    return _best_at_telling_apart(evidence, rng)


def _spread_over_doubt(
    end: WeightsEnd, belief: CoherentBelief, doubt: Doubt, rng: Generator
) -> Probes:
    """Multiply a random beam by the channel's posterior covariance, flattening it each time.

    The covariance's first eigenvector would stake everything on one direction. Keeping only the
    phases of the response spreads the gain over all the directions in doubt.
    """
    spread, expected = doubt.mass, None
    if not belief.is_rival:  # the alternative to a rival is no path, so nothing is expected
        mean, variance = belief.gains()
        size = np.abs(mean) ** 2 + _GAIN_DOUBT * variance
        unit = 1 / float(spread @ size)
        expected, spread = spread * math.sqrt(unit) * mean, spread * size * unit
    phases = end.random_phases(rng)
    for rounds_left in reversed(range(_ROUNDS)):
        amounts = spread * phases
        if expected is not None:  # not quite all of it, so that a settled belief gives a beam
            amounts -= expected * (0.999 * complex(np.vdot(expected, phases)))
        weights = end.grid.combine(amounts)
        if end.array.is_limited:
            weights = end.array.realise(weights)
        if rounds_left:
            phases = unit_phase(end.grid.respond(weights))
    return (weights[None],)


def _best_at_telling_apart(evidence: Evidence, rng: Generator) -> Probes:
    """Draw pairs of channels that call for different beams; take the beam that best parts them.

    The score is the Bhattacharyya coefficient, which bounds the chance of confusing the two.
    """
    space, doubt = evidence.space, evidence.doubt
    belief, costly = doubt.belief, doubt.mass
    if not belief.is_rival:
        allowed = 1 - 10 ** (-evidence.loss_db / 10)
        lost = np.clip((1 - space.lobe(int(costly.argmax()))) / (2 * allowed), 0, 1)
        costly = costly * (lost**1.5 + 1e-4)
    likely, others = draw_evenly(belief.mass, _PAIRS, rng), draw_evenly(costly, _PAIRS, rng)
    which = np.concatenate([rng.permutation(likely), others])
    probes = space.candidates(costly / costly.sum() + doubt.mass, which, rng)
    responses = space.respond_at(probes, np.append(which, belief.other_hypotheses))
    mean, variance = belief.predict(responses, which, space.keys(probes), rng)
    first, second = variance[:, :_PAIRS], variance[:, _PAIRS:]
    apart = np.abs(mean[:, :_PAIRS] - mean[:, _PAIRS:]) ** 2 / (4 * (first + second))
    alike = np.sqrt(2 * np.sqrt(first) * np.sqrt(second) / (first + second))
    return one_of(probes, int((alike * np.exp(-np.minimum(apart, 50))).sum(axis=1).argmin()))
