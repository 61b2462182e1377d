"""The belief for complex pilots y = α·r(θ) + n, with the gain α integrated out.

With α ~ CN(0, S) and noise of variance v, the sums s = Σ|r|² and u = Σ r*·y are sufficient:

    log Λ(θ) = |u|² / (v·(s + v/S)) − log(1 + s·S/v).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from sdrsearch.beams import compiled
from sdrsearch.beams.beam import Complex, Indices, Real
from sdrsearch.beams.belief import Belief, Key, Path, Readings, against, draw_rows

_OTHER_PATH_VARIANCE = 0.02  # how badly a known path's part of a reading is predicted
_GAIN_DOUBT = 0.2  # learning α is worth less than learning the direction
_PRIOR_READINGS = 2  # the weight of the belief that an unknown path disturbs the readings


class CoherentBelief(Belief):
    """Amplitudes are in units of the noise's rms."""

    def __init__(self, readings: Readings, prior: Real, others: Sequence[Path] = ()) -> None:
        super().__init__(readings, prior, others)
        snrs = [readings.mean_snr or 0.0]
        if readings.mean_snr is None:
            snrs = [readings.min_snr * 10 ** (1.2 * step) for step in range(6)]
        self._levels = np.array(snrs, np.float32)
        self._joint = np.empty((len(snrs), len(prior)), np.float32)
        self.gain_unit = math.sqrt(readings.noise_power or 1)
        self._unit = 1 / self.gain_unit
        self._log_prior = np.log(prior, dtype=np.float32)
        self._other_gains = np.array([path.gain for path in others], complex)
        other_power = sum(abs(path.gain) ** 2 for path in others)
        self._to_beat = max((abs(path.gain) for path in others), default=0.0)
        self._floor = 1 + readings.pattern_variance * other_power
        self._exposure = np.zeros(len(prior), np.float32)
        self._match = np.zeros(len(prior), np.complex64)
        self._energy, self._count, self._noise = 0.0, 0, 1.0
        if not others:  # a belief beside others is given the readings so far first
            self.refresh()

    def add(self, response: Complex | Real, gain: Real, reading: complex, key: Key | None) -> None:
        reading, weight = reading * self._unit, 1.0
        if self.others:
            known = sum(response.item(path.hypothesis) * path.gain for path in self.others)
            reading, weight = reading - known, self._trust(known)
            gain = weight * gain
        self._exposure += gain
        self._match += response.conj() * complex(weight * reading)
        self._energy += weight * abs(reading) ** 2
        self._count += 1

    def add_all(
        self, responses: Complex | Real, readings: Sequence[complex], keys: list[Key] | None
    ) -> None:
        known = responses[:, self.other_hypotheses] @ self._other_gains
        left, weights = np.array(readings) * self._unit - known, self._trust(known)
        self._exposure += weights.astype(np.float32) @ np.abs(responses) ** 2
        self._match += (weights * left).astype(np.complex64) @ responses.conj()
        self._energy += float(weights @ np.abs(left) ** 2)
        self._count += len(readings)

    def _trust(self, known: Any) -> Any:
        """The weight of a reading, given the other paths' part of it."""
        return 1 / (self._floor + _OTHER_PATH_VARIANCE * abs(known) ** 2)

    def refresh(self) -> None:
        self._weigh()
        noise = self._noise_with_misfit(abs(self._match.item(self._likeliest)) ** 2)
        if not 0.9 < noise / self._noise < 1.2:
            self._noise = noise
            self._weigh()

    def _weigh(self) -> None:
        self.mass = np.empty(len(self.prior), np.float32)
        sums = self._match, self._exposure, self._noise
        log_ratio, level, self._likeliest = compiled.coherent.coherent_posterior(
            *sums, self._levels, self._log_prior, self._joint, self.mass
        )
        self._precision: Real = self._exposure + self._noise / self._levels.item(level)
        self.absent = against(log_ratio)

    def _noise_with_misfit(self, matched: float) -> float:
        """Pattern errors and paths not yet known act as noise that grows with the signal."""
        exposure, precision = self._exposure[self._likeliest], self._precision[self._likeliest]
        power = matched / float(precision) ** 2
        expected = 1 + self.readings.pattern_variance * power / self._floor
        feared = expected + self.readings.stray_variance * power * (not self.others)
        left = self._energy - matched / (float(exposure) + 1e-9)
        seen = (_PRIOR_READINGS * feared + left) / (_PRIOR_READINGS + max(self._count - 1, 0))
        return max(expected, seen)

    def times_covariance(self, amounts: Complex) -> Complex:
        """Multiply amounts of each direction by the channel's covariance, up to a factor."""
        product: Complex = compiled.coherent.times_covariance(
            self.mass, self._match, self._precision, _GAIN_DOUBT * self._noise, amounts
        )
        return product

    def path(self) -> Path:
        best = self._likeliest
        gain = complex(self._match[best] / self._precision[best])
        return Path(best, gain, self._noise / float(self._precision[best]) / 2, abs(gain) ** 2)

    def beside(self, others: Sequence[Path], prior: Real) -> Self:
        power = max(path.snr for path in others)
        return type(self)(replace(self.readings, mean_snr=max(power, 1e-9)), prior, others)

    def stronger(self) -> Real:
        short = np.maximum(self._to_beat - np.abs(self._match) / self._precision, 0)
        part: Real = self.mass * np.exp(np.maximum(short**2 * self._precision / -self._noise, -30))
        return part

    def rules_out_weakest(self, error: float) -> bool:
        snr = self.readings.min_snr
        if snr * float(self.prior @ self._exposure) < -math.log(error):  # by Jensen's inequality
            return False
        from scipy.special import i0e

        swing = 2 * math.sqrt(snr) * np.abs(self._match)
        exponent = np.minimum(swing - snr * self._exposure, 60)
        return float(self.prior @ (np.exp(exponent) * i0e(swing))) <= error

    def most_telling(
        self, responses: Complex | Real, which: Indices, keys: list[Key] | None, rng: Generator
    ) -> int:
        levels = self._levels[draw_rows(self._joint[:, which], rng)]
        variance = self._noise / (self._exposure[which] + self._noise / levels)
        mean = self._match[which] * variance / self._noise
        drawn = mean + np.sqrt(variance / 2) * rng.standard_normal(2 * len(which)).view(complex)
        half = len(which) // 2
        drawn[:half] *= rng.random(half) >= self.absent
        if self.is_rival:
            drawn[half:] *= np.maximum(self._to_beat / np.abs(drawn[half:]), 1)
        known = np.abs(responses[:, len(which) :] * self._other_gains) ** 2
        noise = self._noise * (self._floor + _OTHER_PATH_VARIANCE * known.sum(axis=1))
        expected = np.multiply(responses[:, : len(which)], drawn, dtype=np.complex64, order="C")
        variances = np.repeat(noise[:, None] / 2, len(which), axis=1).astype(np.float32)
        return compiled.masses.least_confusing(expected, variances)


class KnownGainBelief(CoherentBelief):
    """The textbook case: α is known, and the model is exact."""

    def __init__(self, readings: Readings, prior: Real, gains: Complex) -> None:
        self._known = gains / math.sqrt(readings.noise_power or 1)
        super().__init__(readings, prior)

    def refresh(self) -> None:
        known = self._known
        scores = 2 * (known.conj() * self._match).real - np.abs(known) ** 2 * self._exposure
        self._likeliest = int(scores.argmax())
        mass = np.exp(np.maximum(scores - scores[self._likeliest], -60))
        self.mass, self.absent = (mass / mass.sum()).astype(np.float32), 0.0

    def times_covariance(self, amounts: Complex) -> Complex:
        known, precision = self._known.astype(np.complex64), np.ones_like(self.mass)
        product: Complex = compiled.coherent.times_covariance(
            self.mass, known, precision, 0.0, amounts
        )
        return product

    def path(self) -> Path:
        gain = complex(self._known[self._likeliest])
        return Path(self._likeliest, gain, 0.0, abs(gain) ** 2)
