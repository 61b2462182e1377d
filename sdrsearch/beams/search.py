"""`BeamSearch`: ask for a beam, tell what it read, and stop when the best beam is known."""

import cmath
import math
from numbers import Number

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sdrsearch.beams import checks, compiled
from sdrsearch.beams.beam import Beam, Real
from sdrsearch.beams.belief import Belief, Readings
from sdrsearch.beams.codebook import Codebook, FrontEnd
from sdrsearch.beams.coherent import CoherentBelief, KnownGainBelief
from sdrsearch.beams.ends import End, StoredEnd, WeightsEnd
from sdrsearch.beams.evidence import Evidence
from sdrsearch.beams.geometry import PlanarArray
from sdrsearch.beams.levels import Memory
from sdrsearch.beams.policies import DEFAULT_POLICY, Turn, policy_named
from sdrsearch.beams.power import PowerBelief
from sdrsearch.beams.result import BeamResult, Posterior, aim_of
from sdrsearch.beams.space import Space
from sdrsearch.engine.checks import number_between, whole_number
from sdrsearch.errors import InputError

MAX_PILOTS = 10**6
_PILOTS_PER_BEAM = 100  # the default limit, far above what "none" takes
_STRAY_POWER = 0.5  # of a second path that has not been found, over that of the first
_POINTS_PER_BEAM = 5.5  # at 1 dB of loss, while the hypotheses are few
_FEW_HYPOTHESES = 6000


class BeamSearch:
    """Find the best beam of an array or a codebook, or of one at each end of a link.

    Args:
        front_end: A `LinearArray`, a `PlanarArray` or a `Codebook`.
        angles_deg: For an array, the angles to report among, or (azimuth, elevation) pairs.
            Paths between them are allowed for. The default is the array's field of view.
        transmit: The other end, to align both. Its beam is `beam.transmit`.
        snr_db: If known, the mean SNR over fading in one element, or in the best stored beam
            of a codebook whose elements are unknown. On an array, a reading is then
            one sample in noise of unit power, unless `noise_power` or `averages` says otherwise.
        coherent: Whether readings are complex pilots. Otherwise they are linear power.
        noise_power: A reading's mean power with no signal. 1 for complex pilots by default;
            learnt for power readings.
        averages: The samples whose power one reading averages. Learnt by default.
        loss_db, error: Stop when the beam is within `loss_db` of the best with probability
            1 − `error`.
        min_snr_db: Say "none" once a path with this SNR in its best beam is ruled out.
        pilots: Stop after this many in any case.
        path_gain: The path's complex gain in one element, to reproduce textbook results. The
            path is then taken to be the only one, and to lie on `angles_deg`.
    """

    def __init__(
        self,
        front_end: FrontEnd,
        angles_deg: ArrayLike | None = None,
        *,
        transmit: FrontEnd | None = None,
        snr_db: float | None = None,
        coherent: bool = False,
        noise_power: float | None = None,
        averages: float | None = None,
        loss_db: float = 1.0,
        error: float = 0.01,
        min_snr_db: float = 0.0,
        pilots: int | None = None,
        policy: str = DEFAULT_POLICY,
        path_gain: complex | None = None,
        seed: int | Generator | None = None,
    ) -> None:
        self.loss_db = number_between("loss_db", loss_db, 0.05, 10)
        self.error = number_between("error", error, 1e-6, 0.5)
        self.coherent = coherent
        self._given_deg = (
            None if angles_deg is None else checks.directions("angles_deg", angles_deg)
        )
        if isinstance(seed, int):
            whole_number("seed", seed, 0, 2**128)
        self._rng = np.random.default_rng(seed)
        self.space = self._space([front_end, transmit], on_grid=path_gain is not None)
        gain = self.space.array_gain
        if noise_power is not None:
            noise_power = number_between("noise_power", noise_power, 1e-60, 1e60)
        elif coherent or (snr_db is not None and gain > 1):
            noise_power, averages = 1.0, 1.0 if averages is None else averages
        self._readings = Readings(
            self.space.pattern_variance,
            _STRAY_POWER / gain,
            10 ** (number_between("min_snr_db", min_snr_db, -40, 40) / 10),
            None
            if snr_db is None
            else gain * 10 ** (number_between("snr_db", snr_db, -80, 80) / 10),
            noise_power,
            None if averages is None else number_between("averages", averages, 1, 1e12),
            exact=all(end.array_gain > 1 for end in self.space.ends),
        )
        self._limit = None if pilots is None else whole_number("pilots", pilots, 1, MAX_PILOTS)
        self._policy = policy_named(policy)
        self._pass_length = 1
        if str(policy).lower() == "exhaustive":
            self._pass_length = math.prod(len(end.pencils()) for end in self.space.ends)
        if path_gain is not None and not (
            isinstance(path_gain, Number) and 1e-30 < abs(path_gain) < 1e30
        ):
            raise InputError(f"path_gain is {path_gain!r:.60}; give a finite number other than 0")
        self._path_gain = path_gain
        compiled.load("masses")  # now, since a channel may not hold still between two pilots
        if self.space.stored and not coherent:
            compiled.load("stored")
        self.restart(pilots=self._limit)

    def restart(
        self,
        prior: Real | None = None,
        *,
        pilots: int | None = None,
        memory: Memory | None = None,
        following: bool = False,
    ) -> None:
        """Forget the readings. A search that is `following` a known path just spends its pilots."""
        prior = self.space.prior if prior is None else prior
        rivals = not following and self._path_gain is None
        belief = self._belief(prior, memory)
        self.evidence = Evidence(self.space, belief, self.loss_db, self.error, rivals=rivals)
        if following:
            self.evidence.look_first()
        self._limit, self._following = pilots, following
        self._turn = Turn(self.evidence, self._rng)
        self._probes = self._policy(self._turn)

    @property
    def done(self) -> bool:
        told = self.evidence.pilots
        settled = self.evidence.status != "undecided" and not self._following
        surveyed = self.evidence.is_surveying and told > self._pass_length
        if settled and (told % self._pass_length == 0 or surveyed):  # only whole sweeps count
            return True
        if self._limit is None:
            return told >= _PILOTS_PER_BEAM and told >= self._default_limit
        return told >= self._limit

    @property
    def _default_limit(self) -> int:
        return max(_PILOTS_PER_BEAM * self.space.beams_across, 20 * self._pass_length)

    def ask(self) -> Beam:
        return self.space.beam(next(self._probes))

    def tell(self, beam: Beam, reading: complex, /) -> None:
        """Any beam that the front end can form will do, not only the one asked for."""
        probe, value = self.space.probe_of(beam), self._checked(reading)
        self._turn.last_power = abs(value) ** 2 if self.coherent else value.real
        self.evidence.add(probe, value)

    @property
    def result(self) -> BeamResult:
        """The answer so far."""
        evidence, space = self.evidence, self.space
        beam = space.beam(evidence.best_beam)
        masses = space.marginals(evidence.mass)
        aim = aim_of(space.ends[0], masses[0], beam, self.error, self._given_deg)
        other = None
        if beam.transmit:
            other = aim_of(space.ends[1], masses[1], beam.transmit, self.error, None)
        return BeamResult(
            **vars(aim),
            transmit=other,
            status=evidence.status,
            probability=evidence.probability(),
            snr_db=10 * math.log10(max(evidence.snr, 1e-10)),
            pilots=evidence.pilots,
        )

    @property
    def posterior(self) -> Posterior:
        """For designing or plotting your own beams. With two ends, it is the receiver's."""
        mass = self.space.marginals(self.evidence.lead.mass)[0].astype(np.float64)
        azimuths, elevations = self.space.ends[0].directions_deg.T.copy()
        return Posterior(azimuths, elevations, mass / mass.sum())

    def _checked(self, reading: complex) -> complex:
        try:
            value = complex(
                reading if isinstance(reading, float | complex) else np.asarray(reading).item()
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"the reading is {reading!r:.60}; give one number") from error
        if not cmath.isfinite(value):
            raise InputError(f"the reading is {reading}; measure the beam again")
        if self.coherent:
            if abs(value) > 1e9 * math.sqrt(self._readings.noise_power or 1):
                raise InputError(f"the reading {value:g} dwarfs the noise; give noise_power")
        elif value.imag:
            raise InputError("the reading is complex; give its power, or pass coherent=True")
        elif value.real < 0:
            raise InputError(f"the reading is {value.real:g}; give linear power, 10 ** (dB / 10)")
        return value

    def _space(self, sides: list[FrontEnd | None], *, on_grid: bool) -> Space:
        fronts = sides[:1] if sides[1] is None else sides
        points = _points_per_beam(fronts) / math.sqrt(min(self.loss_db, 1))
        ends: list[End] = []
        for front, given in zip(fronts, [self._given_deg, None], strict=False):
            if isinstance(front, PlanarArray):
                ends.append(WeightsEnd(front, 1e-6 if on_grid else points, given, self._rng))
            elif not isinstance(front, Codebook):
                raise InputError(f"{front!r:.60} is not a LinearArray, PlanarArray or Codebook")
            elif given is not None:
                raise InputError("a codebook has its own angles; leave out angles_deg")
            elif self.coherent and front.weights is None:
                raise InputError(
                    "this codebook's patterns have no phase; give power readings, or build it "
                    "with Codebook.from_weights"
                )
            else:
                ends.append(StoredEnd(front))
        return Space(ends)

    def _belief(self, prior: Real, memory: Memory | None) -> Belief:
        if self._path_gain is None:
            if self.coherent:
                return CoherentBelief(self._readings, prior)
            return PowerBelief(self._readings, prior, memory=memory)
        end, *others = self.space.ends
        linear = isinstance(end, WeightsEnd) and end.array.rows == 1 and not others
        if not (
            isinstance(end, WeightsEnd) and linear and self.coherent and end.given_deg is not None
        ):
            raise InputError("path_gain needs one LinearArray, angles_deg and coherent=True")
        first_element = end.grid.vectors(np.arange(len(prior)))[:, 0]
        return KnownGainBelief(self._readings, prior, self._path_gain / first_element)


def _points_per_beam(fronts: list[FrontEnd | None]) -> float:
    """Never so few that falling between directions costs more than half a decibel."""
    beams = [
        2 * count * front.spacing * math.sin(math.radians(front.max_angle_deg))
        for front in fronts
        if isinstance(front, PlanarArray)
        for count in (front.columns, front.rows)
        if count > 1
    ]
    if len(beams) <= 1:
        return _POINTS_PER_BEAM
    affordable = float((_FEW_HYPOTHESES / math.prod(beams)) ** (1 / len(beams)))
    return max(min(affordable, _POINTS_PER_BEAM), 2.7 * math.sqrt(len(beams)))
