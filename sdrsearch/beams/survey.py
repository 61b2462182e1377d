"""A last check of a link with two ends, which does not rest on the fit of its paths.

There are far more pairs of directions than pilots, so a fit can settle on a reflection, on a side
lobe or between two close paths, and still explain the readings. Here the chosen beam counts only
for what it has read itself. Every pair of directions is a *suspect*, until the beams that lit it
have read too little for it to beat that by the allowed loss.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from sdrsearch.beams.beam import Indices, Real
from sdrsearch.beams.belief import Belief, Path
from sdrsearch.beams.ends import Forms, WeightsEnd
from sdrsearch.beams.power import PowerBelief
from sdrsearch.beams.space import Probes, Space, one_of
from sdrsearch.beams.verdict import Verdict

_MARGIN = 0.7  # of the allowed loss; the rest is for the steps between directions
_AS_GOOD = 0.3  # of the allowed loss: the chosen beam's own surroundings
_MAIN_LOBE = 0.25
_FAINT = 400  # the SNR, over a root's variance
_CAUTION, _BEYOND_NOISE, _LEAST_TO_MISLEAD = 2, 3, 8  # standard deviations
_UNKNOWN_PATHS = 0.3  # how far they move a wide beam's amplitude, over a suspect's part of it
_OWN_LOBE_BEAMS = 1.2
_HEAD_ON = {False: 0.995, True: 0.7}  # of a direction's best gain, by whether phases are coarse
_ROUNDING_BEAMS = 0.45
_RESCALE = 1.15  # a change in the amplitude to beat, after which the readings are weighed anew
_SAMPLED, _PENCILS = 96, 24
_COVER_BEAMS = (0.8, 1.5, 3, 6, 12) * 2
_DIRECT_EVERY = 4  # pilots; a wide beam that an unknown path spoils could be chosen for ever


@dataclass
class _Pencil:
    probe: Probes
    aim: int
    count: int = 0
    root: float = 0.0
    """The mean of its readings."""


def _alike(one: Forms, other: Forms) -> bool:
    return bool(np.abs(one - other).max() < 1e-4)


class Survey:
    """Amplitudes are roots of readings, in units of the floor's root.

    A suspect's *clearance* is by how many standard deviations it falls short of winning.
    """

    def __init__(
        self,
        space: Space,
        paths: Sequence[Path],
        loss_db: float,
        error: float,
        settled: Probes | None,
    ) -> None:
        """`settled` is the beam that the fit has chosen, unless the fit has stalled."""
        self._space, self._allowed = space, 10 ** (_MARGIN * loss_db / 20)
        self._coarse = {
            side: end
            for side, end in enumerate(space.ends)
            if isinstance(end, WeightsEnd) and end.array.has_coarse_phases
        }
        self._as_good = 10 ** (-_AS_GOOD * loss_db / 10)
        self._needed = -NormalDist().inv_cdf(error)
        self._first, self._settled = paths[0], settled
        self._floor_root = abs(paths[0].gain) / math.sqrt(paths[0].snr)
        self._places = np.array([path.hypothesis for path in paths])
        self._gains = np.array([abs(path.gain) for path in paths], np.float32)
        self._away = np.array([space.apart(place) > _OWN_LOBE_BEAMS for place in self._places])
        self._pencils: list[_Pencil] = []
        self._read: list[tuple[Probes, float]] = []
        self._reference, self._summed = 0.0, 0
        self._sums = np.zeros((2, space.size), np.float32)
        self.snr = paths[0].snr
        """In the chosen beam."""

    def verdict(self, history: Sequence[tuple[Probes, complex]], lead: Belief) -> Verdict:
        space, fresh = self._space, history[len(self._read) :]
        roots = np.abs([told for _, told in fresh]) ** (0.5 if isinstance(lead, PowerBelief) else 1)
        roots /= lead.gain_unit
        if not self._read:
            self._learn_noise(roots, lead)
        for (probe, _), root in zip(fresh, roots.tolist(), strict=True):
            self._note(probe, root / self._floor_root)
        pencils, lobe = self._pencils, space.lobe(self._first.hypothesis)
        if not any(lobe[pencil.aim] > _MAIN_LOBE for pencil in pencils):
            return Verdict(None, 1.0, space.pointing(self._places[:1]), True)
        chosen = max(pencils, key=lambda pencil: pencil.root - _CAUTION * self._scatter(pencil))
        self.snr = max(chosen.root**2 - self._quiet**2, self._noise)
        probe, to_beat = chosen.probe, self._allowed * math.sqrt(self.snr)
        trusted = self._trusts_fit(chosen)
        if trusted and self._settled:
            probe, exempt = self._settled, lobe > _MAIN_LOBE
            scatter = math.sqrt(self._noise)
            to_beat = max(to_beat + _CAUTION * scatter, _LEAST_TO_MISLEAD * scatter)
        else:
            lobe = space.lobe(chosen.aim)
            exempt = lobe > self._as_good
        self._weigh(to_beat)
        self._bar_variance = self._scatter(chosen) ** 2 / self._reference**2
        clearance = np.where(exempt, np.inf, self._clearance(self._sums))
        risk = math.erfc(clearance.min() / math.sqrt(2)) / 2
        # A replay must come to the same answer.
        check = self._next(clearance, chosen.probe, np.random.default_rng(len(history)))
        if clearance.min() >= self._needed and not trusted and (other := self._unread(chosen)):
            risk, check = 0.5, other
        mass = (lead.mass + 1e-3 * space.prior) * np.maximum(lobe, 0.01) ** 8
        return Verdict(probe, risk, check, True, mass / mass.sum())

    def _learn_noise(self, roots: Real, lead: Belief) -> None:
        share = lead.noise_share
        if lead.readings.noise_power is None or lead.readings.floor_guessed:
            # A fit takes the paths that it lacks for noise, but the quietest readings bound that.
            most = max(float(np.quantile(roots, 0.25)) / (1 - 0.46 * share**0.5), roots.max() / 1e3)
            lowered = max(self._floor_root / float(most), 1)
            self._floor_root /= lowered
            share = share if lead.readings.averages else min(share * lowered**2, 1)
        else:
            stated = math.sqrt(lead.readings.noise_power) / lead.gain_unit
            self._floor_root = max(self._floor_root, stated)
        self._noise = share / 2  # the variance of a root
        self._quiet = math.sqrt(1 - share / 4)  # its mean with no signal
        self._snrs = (self._gains / self._floor_root) ** 2
        self._beside = self._snrs[:, None] * self._away

    def _trusts_fit(self, chosen: _Pencil) -> bool:
        """On a faint path, single beams would take hundreds of readings to aim as well as a fit.

        There the fit stands while the readings agree with it, and only far louder paths are sought.
        """
        fitted = self._allowed * math.sqrt(self._snrs[0] + self._quiet**2)
        agrees = chosen.root - _BEYOND_NOISE * self._scatter(chosen) <= fitted
        near = self._space.lobe(self._first.hypothesis)[chosen.aim] > _MAIN_LOBE
        return bool(self._settled and self._snrs[0] < _FAINT * self._noise and agrees and near)

    def _unread(self, chosen: _Pencil) -> Probes | None:
        """A beam beside the chosen one whose coarse phases round otherwise, and may be better."""
        for side, end in self._coarse.items():
            aim = self._space.split(np.array([chosen.aim]))[side].item()
            _, forms = end.pencils_near(np.flatnonzero(end.apart(aim) < _ROUNDING_BEAMS))
            far_end = chosen.probe[1 - side]
            read = [probe[side][0] for probe, _ in self._read if _alike(probe[1 - side], far_end)]
            unread = forms[np.abs(forms.conj() @ np.transpose(read)).max(axis=1) < 0.999]
            if len(unread):
                return (far_end, unread[:1]) if side else (unread[:1], far_end)
        return None

    def _note(self, probe: Probes, root: float) -> None:
        self._read.append((probe, root))
        gain = np.abs(self._space.respond(probe)[0]) ** 2 / self._space.best_gain
        aim = int(gain.argmax())
        if gain[aim] > _HEAD_ON[bool(self._coarse)]:
            same = [p for p in self._pencils if p.aim == aim and all(map(_alike, p.probe, probe))]
            pencil = same[0] if same else _Pencil(probe, aim)
            if not same:
                self._pencils.append(pencil)
            pencil.count += 1
            pencil.root += (root - pencil.root) / pencil.count

    def _scatter(self, pencil: _Pencil) -> float:
        return math.sqrt(self._noise / pencil.count)

    def _weigh(self, to_beat: float) -> None:
        if not 1 / _RESCALE < self._reference / to_beat < _RESCALE:
            self._reference, self._summed = to_beat, 0
            self._sums[:] = 0
        for probe, root in self._read[self._summed :]:
            gain = np.abs(self._space.respond(probe)[0]) ** 2
            self._sums += self._terms(gain, gain[self._places], root, slice(None))
        self._summed, self._bar = len(self._read), to_beat / self._reference

    def _terms(self, gain: Real, known: Real, root: Real | float, which: Indices | slice) -> Real:
        """A reading's part in the two sums that fit each suspect's amplitude, over the reference.

        `gain` is towards the suspects, and `known` towards the fitted paths. Other paths add or
        cancel in a beam, unless it is the suspect's own: that reads just what is asked.
        """
        gain = np.minimum(gain / self._space.best_gain[which], 1)
        power = self._reference**2 * gain
        rise = np.sqrt(power + self._quiet**2) - self._quiet
        usual = self._quiet + rise + _BEYOND_NOISE * math.sqrt(self._noise)
        excess = np.maximum(root - usual, 0) ** 2
        others = _UNKNOWN_PATHS**2 * power + known @ self._beside[:, which] / 2 + excess
        leak = self._space.pattern_variance * self._reference**2 / 2
        weight = rise / (self._noise + (1 - gain) * ((1 - gain) * others + leak))
        return np.array([weight * (root - self._quiet), weight * rise])

    def _clearance(self, sums: Real) -> Real:
        precision = sums[1] + 1e-6
        spread: Real = np.sqrt(1 / precision + self._bar_variance)
        return np.asarray((self._bar - sums[0] / precision) / spread)

    def _next(self, clearance: Real, chosen: Probes, rng: Generator) -> Probes:
        worst, suspects = int(clearance.argmin()), np.flatnonzero(clearance < self._needed)
        if not len(suspects) or self._bar_variance * self._sums[1, worst] > 1:
            return chosen
        if clearance[worst] < -1 or len(self._read) % _DIRECT_EVERY == 0:
            return self._space.pointing(np.array([worst]))
        return self._most_clearing(suspects, rng)

    def _most_clearing(self, suspects: Indices, rng: Generator) -> Probes:
        """Of some pencil and wide beams, the best if it hears only what has been heard so far."""
        space, which = self._space, rng.choice(suspects, _SAMPLED)
        batches = [space.pointing(which[:_PENCILS])] + [
            space.cover(suspects[space.apart(centre)[suspects] < reach], rng)
            for centre, reach in zip(which, _COVER_BEAMS, strict=False)
            if reach**2 < space.beams_across
        ]
        probes = tuple(np.concatenate(forms) for forms in zip(*batches, strict=True))
        places = np.append(self._places, [pencil.aim for pencil in self._pencils])
        snrs = np.append(self._snrs, [pencil.root**2 - 1 for pencil in self._pencils])
        known, gain = (np.abs(space.respond_at(probes, at)) ** 2 for at in (places, which))
        roots = np.sqrt(1 + (known * snrs).max(axis=1, keepdims=True))
        terms = self._terms(gain, known[:, : len(self._places)], roots, which)
        after = np.clip(self._clearance(self._sums[:, None, which] + terms), 0, 1.1 * self._needed)
        return one_of(probes, int((after**2).sum(axis=1).argmax()))
