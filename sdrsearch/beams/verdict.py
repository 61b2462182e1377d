"""The best beam under a belief, and the chance that it loses more than is allowed."""

from dataclasses import dataclass

import numpy as np

from sdrsearch.beams.beam import Indices, Real
from sdrsearch.beams.belief import Belief
from sdrsearch.beams.power import PowerBelief
from sdrsearch.beams.space import Probes, Space, one_of

_LIKELIEST = 48  # for each coordinate
_LOSS_DOUBT = 0.2  # of the allowed loss: grid steps and element errors blur where it is reached


@dataclass(frozen=True)
class Verdict:
    probe: Probes
    risk: float
    check: Probes | None = None
    """A stored beam to read, where its own gain is more in doubt than the direction is."""


def verdict(space: Space, belief: Belief, loss_db: float) -> Verdict:
    mass = belief.mass
    count = min(len(mass), _LIKELIEST * space.positions.shape[1] ** 2)
    which = np.argpartition(mass, -count)[-count:]
    which = which[np.argsort(-mass[which], kind="stable")]
    weights = mass[which]
    elsewhere = max(0.0, 1 - float(weights.sum()))
    probes = space.contenders(which)
    if space.stored and isinstance(belief, PowerBelief):
        return _among_read_beams(space, belief, probes, which, elsewhere, loss_db)
    gain = np.abs(space.respond_at(probes, which)) ** 2
    chosen = int((gain @ weights).argmax())
    best = np.maximum(gain.max(axis=0), space.best_gain(which))
    lost_db = 10 * np.log10(best / (gain[chosen] + 1e-9))
    beyond = _normal_below((lost_db - loss_db) / (_LOSS_DOUBT * loss_db))
    return Verdict(one_of(probes, chosen), elsewhere + float(weights @ beyond))


def _among_read_beams(
    space: Space,
    belief: PowerBelief,
    probes: Probes,
    which: Indices,
    elsewhere: float,
    loss_db: float,
) -> Verdict:
    """A stored beam's gain may differ from its pattern's, so what it read counts too."""
    weights, allowed = belief.mass[which], 10 ** (loss_db / 10)
    gain = np.abs(space.respond_at(probes, np.append(which, belief.other_hypotheses))) ** 2
    power, variance, modelled = belief.beam_powers(gain, which, space.keys(probes) or [])
    chosen = int((np.log(np.maximum(power, 0) + 1) @ weights).argmax())
    spread = np.sqrt(variance + allowed**2 * variance[chosen])
    beats = _normal_below((power - allowed * power[chosen]) / spread)
    beats[chosen] = 0
    off_course = gain[chosen, : len(which)] * allowed < 1
    off_course &= gain[:, : len(which)].max(axis=0) < 0.99  # its best beam is not a contender
    risk = elsewhere + float(weights @ np.minimum(beats.sum(axis=0) + off_course, 1))
    misdirected = elsewhere + float(weights @ (modelled.max(axis=0) > allowed * modelled[chosen]))
    if misdirected > risk / 3:
        return Verdict(one_of(probes, chosen), risk)
    rival = int((beats @ weights).argmax())
    vaguer = max(chosen, rival, key=lambda row: float(variance[row] @ weights))
    return Verdict(one_of(probes, chosen), risk, one_of(probes, vaguer))


def _normal_below(deviations: Real) -> Real:
    """Page's approximation of the normal distribution, which spares importing scipy."""
    x = np.minimum(np.maximum(deviations, -8), 8)
    below: Real = 1 / (1 + np.exp(x * (-1.5976 - 0.070566 * x * x)))
    return below
