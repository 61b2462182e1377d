"""Follow a moving path with a few probes a step, and search afresh when it is lost."""

from dataclasses import dataclass

import numpy as np

from sdrsearch.beams.beam import Beam, Real
from sdrsearch.beams.power import PowerBelief
from sdrsearch.beams.result import BeamResult
from sdrsearch.beams.search import MAX_PILOTS, BeamSearch
from sdrsearch.engine.checks import whole_number

_CARRIED = 24  # the hypotheses that are moved on to the next step
_FIRST_SPREAD, _LEAST_SPREAD = 0.3, 0.06  # of the next position, in beamwidths
_SPEED_GAIN, _SPREAD_GAIN, _POWER_GAIN = 0.3, 0.25, 0.3
_JUMP = 0.005  # the chance each step that the best path is a new one, anywhere
_BLOCKED = 10 ** (-10 / 10)  # a sudden fall of the path's power to this is a blockage
_RECOVERED = 10 ** (-5 / 10)
_LOOK_BACK_STEPS = 5  # between searches for the lost path, while a weaker one stands in
_FORGET = 10 ** (-0.1 / 10)  # the lost path's power, at each such search


@dataclass(frozen=True, eq=False)
class TrackStep:
    state: str
    """One of "acquired" (by a full search), "tracking" and "blocked"."""
    result: BeamResult
    """While blocked, the last good one."""
    pilots: int


class BeamTracker:
    """Ask and tell until `done`, then call `advance` for the step's answer, and go on.

    The first step is a full search, and so is each step after the path is lost.
    """

    def __init__(self, search: BeamSearch, probes: int = 4) -> None:
        self.search = search
        self._probes = whole_number("probes", probes, 2, 10_000)
        self._searching = True
        self._search_pilots: int | None = None
        self._last_good: BeamResult | None = None
        self._position = self._velocity = np.zeros(search.space.positions.shape[1], np.float32)
        self._spread = _FIRST_SPREAD
        self._power = self._lost_power = 0.0
        self._steps_followed = 0
        self._prior = search.space.prior

    @property
    def done(self) -> bool:
        return self.search.done

    def ask(self) -> Beam:
        return self.search.ask()

    def tell(self, beam: Beam, reading: complex, /) -> None:
        self.search.tell(beam, reading)

    def advance(self) -> TrackStep:
        search = self.search
        result, lead = search.result, search.evidence.lead
        power = abs(lead.path().gain) ** 2
        if self._searching:
            heard = result.probability > 0.5
            state = "acquired" if heard else "blocked"
        else:
            heard = (
                lead.absent < 0.9
                and search.evidence.is_placed(lead, 0.5)
                and power > _BLOCKED * self._power
            )
            state = "tracking" if heard else "blocked"
        if self._search_pilots is None:
            usual = 3 * result.pilots if heard else result.pilots
            self._search_pilots = min(max(usual, 4 * search.space.beams_across), MAX_PILOTS)
        if heard:
            self._last_good = result
            self._follow(search.evidence.mass, power)
        else:
            self._lost_power = max(self._lost_power, self._power)
        if heard and power > _RECOVERED * self._lost_power:
            self._lost_power = 0.0
        look_back = self._lost_power > 0 and self._steps_followed >= _LOOK_BACK_STEPS
        if heard and look_back:
            self._lost_power *= _FORGET
        self._searching = not heard or look_back
        memory = lead.memory() if isinstance(lead, PowerBelief) and not self._searching else None
        if self._searching:
            prior = (self._prior + search.space.prior) / 2 if not heard else None
            search.restart(prior, pilots=self._search_pilots)
        else:
            search.restart(self._prior, pilots=self._probes, memory=memory, following=True)
        return TrackStep(state, self._last_good or result, result.pilots)

    def _follow(self, mass: Real, power: float) -> None:
        """Update the path's speed and how well it predicts, and move the posterior on by it."""
        space = self.search.space
        carried = np.argsort(-mass, kind="stable")[:_CARRIED]
        places, weights = space.positions[carried], mass[carried]
        near = weights * (np.abs(places - places[0]).max(axis=1) < 0.7)
        position = near @ places / near.sum()
        surprise = position - self._position - self._velocity
        size = float(np.linalg.norm(surprise))
        if self._searching or size > 1.5:
            self._velocity, self._spread = 0 * self._velocity, _FIRST_SPREAD
        else:
            self._velocity = self._velocity + _SPEED_GAIN * surprise
            self._spread += _SPREAD_GAIN * (max(size, _LEAST_SPREAD) - self._spread)
        self._power = (
            power if self._searching else self._power * (power / self._power) ** _POWER_GAIN
        )
        self._steps_followed = 0 if self._searching else self._steps_followed + 1
        self._position = position

        apart = np.sum((space.positions - (places + self._velocity)[:, None]) ** 2, axis=2)
        moved = weights @ (1 + apart / (3 * self._spread**2)) ** (-1.5 - len(position) / 2)
        anywhere = _JUMP + max(0.0, 1 - float(weights.sum())) / 2
        self._prior = (1 - anywhere) * moved / moved.sum() + anywhere * space.prior
