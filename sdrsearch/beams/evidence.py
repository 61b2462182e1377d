"""All the paths that the readings show, and what is still in doubt.

A search first settles one path. That may be a reflection, so it then looks for a *rival*: one
more path, stronger than any known. A rival that turns up joins the known paths, and the search
ends when the strongest is settled and no rival can be hiding. Where an array hears several
paths, an `Audit` of the whole channel has the last word. With two ends, a `Survey` has.
"""

import itertools
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sdrsearch.beams import compiled
from sdrsearch.beams.audit import MOST_DIRECTIONS, Audit
from sdrsearch.beams.beam import Real
from sdrsearch.beams.belief import Belief, Path
from sdrsearch.beams.ends import WeightsEnd
from sdrsearch.beams.power import PowerBelief
from sdrsearch.beams.space import Probes, Space
from sdrsearch.beams.survey import Survey
from sdrsearch.beams.verdict import Verdict, by_readings_alone, verdict

MAX_PATHS = 4
_DIRECT_LOOK = 0.3  # Σ gain³: one beam within 1.7 dB of the best is enough, and wide ones are not
_CLUSTER_BEAMS = 3
_NEIGHBOUR_BEAMS = {1: 1.8, 2: 0.9}  # by the number of angles searched
_FEW_BEAMS = 10  # on so small an array, any two paths are close
_LEAST_LIGHT, _SMALL_ELEMENTS = 0.23, 16  # some beam's gain in every direction, up to this size
_SWEEPS_BEFORE_AUDIT = 4
_SAME_PATH = 0.7  # the gain of one's best beam at the other
_WORTH_A_LOOK = 0.1  # the chance of a stronger path, while the first is not yet settled
_CLEAR_SNR = 100
_STALLED_SNR = 400  # with two ends, a path this strong should be settled in two sweeps
_BATCH_VALUES = 2**18
_RIVAL_CAUTION = 10  # a rival is weighed against a fit of the first path that it has itself bent


class Doubt(NamedTuple):
    """What the next beam should settle."""

    belief: Belief
    mass: Real
    check: Probes | None = None
    """The beam to read, where there is no choice to make."""


class Evidence:
    def __init__(
        self, space: Space, belief: Belief, loss_db: float, error: float, *, rivals: bool = True
    ) -> None:
        self.space, self.loss_db, self._error = space, loss_db, error
        self.lead = belief
        self._weaker: list[Belief] = []
        self._rival: Belief | None = None
        self._read_out: Verdict | None = None
        self._audit: Audit | Survey | None = None
        self._seeks_rivals = rivals
        self._takes_weights = len(space.ends) == 1 and isinstance(space.ends[0], WeightsEnd)
        self._surveys = rivals and len(space.ends) == 2
        self._compares_readings = space.stored and isinstance(belief, PowerBelief)
        self._overdue_pilots = _SWEEPS_BEFORE_AUDIT * space.beams_across
        self._next_look_around = space.beams_across if rivals and space.stored else math.inf
        self._next_admission = 0.0
        self._cleared_after = math.inf  # the pilots after which no rival first seemed likely
        # Below this, the likeliest hypothesis and its neighbours cannot hold most of the mass.
        within = np.count_nonzero(space.lobe(space.size // 2) >= 10 ** (-loss_db / 10))
        self._least_settled_mass = 0.5 / max(int(within), 1)
        self._history: list[tuple[Probes, complex]] = []
        self._exposure = np.zeros(space.size, np.float32)
        self.status = "undecided"
        self.doubt = Doubt(belief, belief.mass)

    def look_first(self) -> None:
        """Start with the beam that points where the path is expected, to see if it is there."""
        self.doubt = Doubt(self.lead, self.lead.mass, self.best_beam)

    @property
    def pilots(self) -> int:
        return len(self._history)

    @property
    def is_surveying(self) -> bool:
        """Whether only the beams in `doubt.check` can now end the search."""
        return isinstance(self._audit, Survey)

    @property
    def snr(self) -> float:
        """In the best beam."""
        return self._audit.snr if isinstance(self._audit, Survey) else self.lead.path().snr

    @cached_property
    def verdict(self) -> Verdict:
        return self._read_out or verdict(self.space, self.lead, self.loss_db)

    @property
    def mass(self) -> Real:
        """Where the best beam points."""
        mass = self._read_out.mass if self._read_out else None
        return self.lead.mass if mass is None else mass

    @property
    def best_beam(self) -> Probes:
        return self.verdict.probe or self.space.pointing(np.array([self.lead.mass.argmax()]))

    def add(self, probe: Probes, reading: complex) -> None:
        self._history.append((probe, reading))
        response, keys = self.space.respond(probe)[0], self.space.keys(probe)
        gain = compiled.masses.expose(response, self._exposure)
        for belief in (self.lead, *self._weaker, self._rival):
            if belief is not None:
                belief.add(response, gain, reading, keys[0] if keys else None)
                belief.refresh()
        self._judge()

    def probability(self) -> float:
        """That the verdict's beam is within the allowed loss of the best."""
        sure = (1 - self.lead.absent) * (1 - min(self.verdict.risk, 1))
        if self._seeks_rivals and self._history and sure > 0.01 and not self._read_out:
            rival = self._rival or self._replayed(self._paths(), is_rival=True)
            sure *= (1 - _threat(rival)[0]) * (1 - self._runner_up()[0])
        return sure

    def _replayed(self, others: list[Path], *, is_rival: bool = False) -> Belief:
        # Paths come in clusters, and a close one is the likeliest to have misled the search.
        near = self.space.prior * (self.space.apart(others[0].hypothesis) < _CLUSTER_BEAMS)
        belief = self.lead.beside(others, 0.7 * self.space.prior + (0.3 / near.sum()) * near)
        belief.is_rival = is_rival
        batch = max(1, _BATCH_VALUES // self.space.size)
        for first in range(0, len(self._history), batch):
            each, readings = zip(*self._history[first : first + batch], strict=True)
            probes = tuple(np.concatenate(forms) for forms in zip(*each, strict=True))
            belief.add_all(self.space.respond(probes), readings, self.space.keys(probes))
        belief.refresh()
        return belief

    def _paths(self) -> list[Path]:
        return [belief.path() for belief in (self.lead, *self._weaker)]

    def _judge(self) -> None:
        self.__dict__.pop("verdict", None)
        self._promote_strongest()
        lead, error = self.lead, self._error
        self.status, self.doubt = "undecided", Doubt(lead, lead.mass)
        if self._compares_readings and not self._audit:
            self._read_out = by_readings_alone(self.space, lead, self.pilots, self.loss_db)
        elif self._audit or self._is_tangled():
            self._audit = self._audit or self._last_check(self._paths(), None)
            self._read_out = self._audit.verdict(self._history, lead)
        if lead.absent > 0.5 and not self._weaker:
            self._rival = None
            if lead.rules_out_weakest(error):
                self._judge_silence()
            return
        if self._read_out:
            sure = self._read_out.risk <= error
            unlit = self._unlit() if sure else None
            self.doubt = Doubt(lead, lead.mass, unlit or self._read_out.check)
            self.status = "found" if sure and not unlit else "undecided"
            return
        if self.pilots >= self._next_look_around and self._looks_around():
            return
        best = int(lead.mass.argmax())
        if lead.mass[best] < self._least_settled_mass:
            self._rival = None
            return
        risk = self.verdict.risk + lead.absent
        if risk > error / 2:
            if risk > 0.2:  # the rival was weighed against a path that has since moved
                self._rival = None
            # A flank's own error limits what it can tell, so in the end the contenders are read.
            overdue = self.pilots >= self._overdue_pilots and self.pilots % 2
            if (self.verdict.direction_settled or overdue) and lead.absent < risk / 2:
                self.doubt = Doubt(lead, lead.mass, self.verdict.check)
        elif self._exposure[best] < _DIRECT_LOOK and self._seeks_rivals:
            self.doubt = Doubt(lead, lead.mass, self.best_beam)
        elif self._seeks_rivals:
            self._judge_rivals(error - risk)
        else:
            self.status = "found"

    def _looks_around(self) -> bool:
        """A weak path is slow to settle, and it would be for nothing if there is a stronger one."""
        if self.lead.absent > 0.01 or not self.is_placed(self.lead, 0.9):
            return False
        rival = self._rival = self._rival or self._replayed(self._paths(), is_rival=True)
        threat, where = _threat(rival)
        if threat > _WORTH_A_LOOK and not self._admits(rival):
            self.doubt = Doubt(rival, where)
            return True
        self._next_look_around, self._rival = 2 * self.pilots, None
        self._judge()
        return True

    def _is_tangled(self) -> bool:
        """Whether clear readings have failed to fit paths taken one at a time."""
        space, lead = self.space, self.lead
        if self._surveys:
            sweeps = self.pilots / space.beams_across - 1  # a faint path is given longer
            return sweeps > 0 and lead.absent < 1e-3 and lead.path().snr * sweeps**2 > _STALLED_SNR
        if not (self.pilots >= self._overdue_pilots and self._seeks_rivals and self._takes_weights):
            return False
        clear = lead.absent < 1e-3 and lead.path().snr > _CLEAR_SNR
        return clear and space.size <= MOST_DIRECTIONS

    def _last_check(self, paths: list[Path], settled: Probes | None) -> Audit | Survey:
        if self._surveys:
            self._rival = None
            return Survey(self.space, paths, self.loss_db, self._error, settled)
        return Audit(self.space, paths, self.loss_db)

    def _judge_silence(self) -> None:
        """Unknown scatter could be a signal that fits no pattern, if the highest reading recurs."""
        if self.space.stored and self.lead.readings.averages is None:
            highest = max(self._history, key=lambda entry: abs(entry[1]))[0]
            keys = [self.space.keys(probe) for probe, _ in self._history]
            if keys.count(self.space.keys(highest)) < 3:
                self.doubt = Doubt(self.lead, self.lead.mass, highest)
                return
        self.status = "none"

    def _judge_rivals(self, allowed_risk: float) -> None:
        overtaken, vaguer = self._runner_up()
        if overtaken > allowed_risk / 2:
            check = self.space.pointing(np.array([vaguer]))
            self.doubt = Doubt(self.lead, self.lead.mass, check)
            return
        rival = self._rival = self._rival or self._replayed(self._paths(), is_rival=True)
        threat, where = _threat(rival)
        if threat + overtaken <= allowed_risk:
            self._cleared_after = min(self._cleared_after, self.pilots)
        room = 1 + len(self._weaker) < MAX_PATHS
        if self._admits(rival):
            self._judge()
        elif threat + overtaken > allowed_risk:
            self.doubt = Doubt(rival, where)
        elif room and rival.absent < 0.1 and self.pilots < 2 * self._cleared_after:
            # A weaker path draws the belief to itself, and would hide a stronger one.
            self.doubt = Doubt(rival, rival.mass)
        elif unseen := self._unseen_neighbour() or self._unlit():
            self.doubt = Doubt(self.lead, self.lead.mass, unseen)
        elif self._surveys or (self._takes_weights and (self._weaker or rival.absent < 0.1)):
            paths = self._paths() + [rival.path()] * (rival.absent < 0.1)
            self._audit = self._last_check(paths, self.best_beam)
            self._judge()
        else:
            self.status = "found"

    def _unlit(self) -> Probes | None:
        """On a small array, a stronger path in the dips of every beam passes for pattern errors."""
        if not self._takes_weights:
            return None
        space = self.space
        least = _LEAST_LIGHT * min(_SMALL_ELEMENTS / space.array_gain, 1) ** 2
        dark = np.flatnonzero(self._exposure < least**3)
        if not len(dark):
            return None
        # As many as one beam can light, around the darkest.
        apart = space.apart(int(self._exposure.argmin()))[dark]
        most = math.ceil(0.5 * space.size / (least * space.array_gain))
        return space.cover(dark[apart.argsort()[:most]], np.random.default_rng(self.pilots))

    def _unseen_neighbour(self) -> Probes | None:
        """Close paths can cancel in a wide beam's power, so pencil beams look to either side."""
        radius = _NEIGHBOUR_BEAMS.get(self.space.positions.shape[1])
        if radius is None or self.space.stored or not isinstance(self.lead, PowerBelief):
            return None
        if self.space.beams_across <= _FEW_BEAMS:
            radius = math.inf
        apart = self.space.apart(int(self.lead.mass.argmax()))
        unseen = np.flatnonzero((apart < radius) & (self._exposure < _DIRECT_LOOK))
        if not len(unseen):
            return None
        aim = np.abs(apart[unseen] - apart[unseen].min() - 0.35).argmin()
        return self.space.pointing(unseen[[aim]])

    def is_placed(self, belief: Belief, probability: float) -> bool:
        """Whether a beam has looked at the likeliest direction, and holds this much of the mass."""
        best = int(belief.mass.argmax())
        heard = self._exposure[best] >= _DIRECT_LOOK
        return bool(heard and belief.mass @ (self.space.lobe(best) > 0.5) > probability)

    def _admits(self, rival: Belief) -> bool:
        """If it is a clear path, fit each path again in turn, with the new one among the others."""
        room = 1 + len(self._weaker) < MAX_PATHS
        if self.pilots < self._next_admission:
            return False
        if not (room and rival.absent < 0.01 and self.is_placed(rival, 0.9)):
            return False
        paths, beliefs = [*self._paths(), rival.path()], []
        coincided = self._coincide(paths)
        for row in range(len(paths)):
            beliefs.append(self._replayed(paths[:row] + paths[row + 1 :]))
            paths[row] = beliefs[-1].path()
        self._rival = None
        if not (self._takes_weights or self.space.stored) and (coincided or self._coincide(paths)):
            # A known path's strength was misjudged. If it were split, no part would settle.
            self._next_admission = 1.25 * self.pilots
            return False
        self.lead, *self._weaker = beliefs
        return True

    def _coincide(self, paths: list[Path]) -> bool:
        return any(
            self.space.lobe(one.hypothesis)[other.hypothesis] > _SAME_PATH
            for one, other in itertools.combinations(paths, 2)
        )

    def _promote_strongest(self) -> None:
        if self._weaker:
            beliefs = [self.lead, *self._weaker]
            self.lead, *self._weaker = sorted(beliefs, key=lambda b: -abs(b.path().gain))

    def _runner_up(self) -> tuple[float, int]:
        """The chance that the next known path is really far stronger, and which to read again."""
        if not self._weaker or self.verdict.check:  # stored beams are compared by their readings
            return 0.0, 0
        first, second = self._paths()[:2]
        # Part of the allowed loss is kept for pointing.
        margin = abs(first.gain) * 10 ** (0.6 * self.loss_db / 20) - abs(second.gain)
        chance = math.erfc(margin / math.sqrt(2 * (first.variance + second.variance) + 1e-300)) / 2
        return chance, (first if first.variance >= second.variance else second).hypothesis


def _threat(rival: Belief) -> tuple[float, Real]:
    """The probability of a stronger path, and where it would be."""
    where = rival.stronger() + 1e-30
    total = float(where.sum())
    chance = min(total, 1.0) * (1 - rival.absent)
    return _RIVAL_CAUTION * chance / (1 + (_RIVAL_CAUTION - 1) * chance), where / total
