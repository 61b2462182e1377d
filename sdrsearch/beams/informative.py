"""The default policy: the most informative beam that the front end can really form."""

import numpy as np
from numpy.random import Generator

from sdrsearch.beams import compiled
from sdrsearch.beams.beam import Real
from sdrsearch.beams.coherent import CoherentBelief
from sdrsearch.beams.ends import WeightsEnd
from sdrsearch.beams.evidence import Doubt, Evidence
from sdrsearch.beams.power import PowerBelief
from sdrsearch.beams.space import Probes, one_of

_PAIRS = {True: 96, False: 24}  # by whether the beams are stored, and so cheap to try
_ROUNDS = 2
_DIFFUSE = 0.15  # the most mass in any one beam
_SWEEPS_BEFORE_SILENCE = 2


def most_informative(evidence: Evidence, rng: Generator) -> Probes:
    doubt, ends = evidence.doubt, evidence.space.ends
    if doubt.check is not None:
        return doubt.check
    space, end, belief = evidence.space, ends[0], doubt.belief
    if len(ends) == 1 and isinstance(end, WeightsEnd) and isinstance(belief, CoherentBelief):
        return _spread_over_doubt(end, belief, doubt, rng)
    where, per_beam = doubt.mass, space.size / space.beams_across
    diffuse = where.item(where.argmax()) * per_beam < _DIFFUSE and not space.stored
    if diffuse and isinstance(belief, PowerBelief) and belief.readings.noise_power:
        loud, beams = belief.audible(space.beams_across / 2)
        where = where if belief.is_rival else loud
        if space.rows:
            # With no direction standing out, the best beam is the widest that hears the path.
            return space.over_likeliest(where, beams, rng)
    return _best_at_telling_apart(evidence, where, rng)


def _spread_over_doubt(
    end: WeightsEnd, belief: CoherentBelief, doubt: Doubt, rng: Generator
) -> Probes:
    """Multiply a random beam by the channel's posterior covariance, flattening it each time.

    The covariance's first eigenvector would stake everything on one direction. Keeping only the
    phases of the response spreads the gain over all the directions in doubt.
    """
    phases = end.random_phases(rng)
    for rounds_left in reversed(range(_ROUNDS)):
        # The alternative to a rival is no path, so nothing is expected of it.
        amounts = doubt.mass * phases if belief.is_rival else belief.times_covariance(phases)
        weights = end.grid.combine(amounts)
        if end.array.is_limited:
            weights = end.array.realise(weights)
        if rounds_left:
            phases = compiled.weights.unit_phase(end.respond(weights[None])[0])
    return (weights[None],)


def _best_at_telling_apart(evidence: Evidence, where: Real, rng: Generator) -> Probes:
    """Draw pairs of channels that call for different beams; take the beam that best parts them.

    The score is the Bhattacharyya coefficient, which bounds the chance of confusing the two.
    Among stored beams it is weighed by what the confusion would lose.
    """
    space, belief = evidence.space, evidence.doubt.belief
    costly, pairs = where, _PAIRS[space.stored]
    if not belief.is_rival:
        allowed = 1 - 10 ** (-evidence.loss_db / 10)
        costly = compiled.masses.costly_mass(costly, space.lobe(int(costly.argmax())), allowed)
    by_loss = space.stored and not belief.others and not _seems_silent(evidence)
    second = costly + belief.mass if by_loss else costly
    which = compiled.masses.draw_pairs(belief.mass, second, pairs, rng.random(pairs + 2))
    probes = space.candidates(costly + where, which, rng)
    heard = np.concatenate([which, belief.other_hypotheses]) if belief.others else which
    responses, keys = space.respond_at(probes, heard), space.keys(probes)
    if by_loss and isinstance(belief, PowerBelief):
        return one_of(probes, belief.most_saving(responses, which, keys, rng, evidence.loss_db))
    return one_of(probes, belief.most_telling(responses, which, keys, rng))


def _seems_silent(evidence: Evidence) -> bool:
    """Whether the question has become if there is a path at all, rather than which beam."""
    looked = evidence.pilots >= _SWEEPS_BEFORE_SILENCE * evidence.space.beams_across
    return looked and evidence.lead.absent > 0.5
