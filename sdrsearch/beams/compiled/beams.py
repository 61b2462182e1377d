"""Forming beams, and scoring them against a posterior."""

import math
from typing import Any

import numpy as np

from sdrsearch.beams.compiled.maths import F4, compiled, exp, largest

_RANKS = 96


@compiled("i8[::1](f4[::1], f4[::1], i8, f8[::1])")
def draw_pairs(first: Any, second: Any, pairs: int, chances: Any) -> Any:
    """Hypotheses from one mass, shuffled, and then as many from another.

    Systematic sampling covers a posterior better than independent draws do.
    """
    drawn = np.empty(2 * pairs, np.int64)
    for half, mass in enumerate((first, second)):
        total = 0.0
        for index in range(len(mass)):
            total += mass[index]
        index, below = 0, float(mass[0])
        for count in range(pairs):
            while below < (count + chances[pairs + half]) * total / pairs and index < len(mass) - 1:
                index += 1
                below += mass[index]
            drawn[half * pairs + count] = index
    for count in range(pairs):
        other = int(chances[count] * (count + 1))
        drawn[count], drawn[other] = drawn[other], drawn[count]
    return drawn


@compiled("i8(f4[:,::1], f4[:,::1])", "i8(c8[:,::1], f4[:,::1])")
def least_confusing(mean: Any, variance: Any) -> int:
    """The row with the least sum of Bhattacharyya coefficients between its halves."""
    pairs, best, least = mean.shape[1] // 2, 0, F4(1e30)
    for beam in range(len(mean)):
        total = F4(0)
        means, variances = mean[beam, pairs:], variance[beam, pairs:]
        for pair in range(pairs):
            gap, first, second = (
                mean[beam, pair] - means[pair],
                variance[beam, pair],
                variances[pair],
            )
            weight = F4(1) / (first + second)
            apart = F4(0.25) * weight * (gap.real * gap.real + gap.imag * gap.imag)
            alike = np.sqrt(F4(2) * np.sqrt(first) * np.sqrt(second) * weight)
            total += alike * exp(-min(apart, F4(50)))
        if total < least:
            best, least = beam, total
    return best


@compiled("c8[::1](c8[::1])")
def unit_phase(responses: Any) -> Any:
    """The amounts of each direction that keep the phases of a beam's `responses`."""
    amounts = np.empty_like(responses)
    for index in range(len(responses)):
        real, imag = responses[index].real, responses[index].imag
        inverse = F4(1) / np.sqrt(real * real + imag * imag + F4(1e-24))
        amounts[index] = complex(real * inverse, -imag * inverse)
    return amounts


@compiled("f4[::1](f4[::1], f4[::1], f4)")
def costly_mass(mass: Any, lobe: Any, allowed: Any) -> Any:
    """The mass weighted by what a beam with this `lobe` would lose, up to twice the `allowed`."""
    costly, total = np.empty_like(mass), F4(0)
    for index in range(len(mass)):
        lost = min(max((F4(1) - lobe[index]) / (F4(2) * allowed), F4(0)), F4(1))
        costly[index] = mass[index] * (lost * np.sqrt(lost) + F4(1e-4))
        total += costly[index]
    return costly / total


@compiled("f4[::1](c8[::1], f4[::1])", "f4[::1](f4[::1], f4[::1])")
def expose(response: Any, exposure: Any) -> Any:
    """Gives the gain |response|², and adds its cube to `exposure`."""
    gain = np.empty_like(exposure)
    for index in range(len(gain)):
        gain[index] = response[index].real ** 2 + response[index].imag ** 2
        exposure[index] += (gain[index] + F4(1e-9)) ** 3
    return gain


@compiled("f4(f4[::1], f4[::1], f4, f4)")
def mass_beyond(mass: Any, lobe: Any, fine: Any, poor: Any) -> Any:
    """The mass where `lobe` is below `poor`, and part of that where it is below `fine`."""
    total = F4(0)
    for index in range(len(mass)):
        total += mass[index] * min(max(fine - lobe[index], F4(0)), fine - poor)
    return total / (fine - poor)


@compiled("c8[:,::1](c8[:,::1], f8[::1], c8[::1], i8, b1)")
def shaped_beams(vectors: Any, shares: Any, phases: Any, rounds: int, phase_only: bool) -> Any:
    """For each share, weights that spread their gain evenly over that share of the `vectors`.

    Each round keeps only the phases of the beam's responses, and sums the vectors again.
    """
    parts = vectors.view(np.float32)
    beams = np.zeros((len(shares), vectors.shape[1]), np.complex64)
    turned = np.empty(parts.shape[1], np.float32)
    by_real, by_imag = np.empty_like(turned), np.empty_like(turned)
    for beam, share in enumerate(shares):
        weights = beams[beam].view(np.float32)
        for done in range(rounds):
            for at in range(0, len(weights), 2):
                if phase_only:
                    size = np.sqrt(weights[at] ** 2 + weights[at + 1] ** 2 + F4(1e-24))
                    weights[at], weights[at + 1] = weights[at] / size, weights[at + 1] / size
                turned[at], turned[at + 1] = weights[at + 1], -weights[at]
            by_real[:], by_imag[:] = 0, 0
            for member in range(math.ceil(share * len(parts))):
                vector, real, imag = parts[member], phases[member].real, phases[member].imag
                if done:
                    real, imag = F4(1e-9), F4(0)
                    for at in range(len(vector)):
                        real += weights[at] * vector[at]
                        imag += turned[at] * vector[at]
                    inverse = F4(1) / np.sqrt(real * real + imag * imag)
                    real, imag = real * inverse, imag * inverse
                for at in range(len(vector)):
                    by_real[at] += real * vector[at]
                    by_imag[at] += imag * vector[at]
            for at in range(0, len(weights), 2):
                weights[at] = by_real[at] - by_imag[at + 1]
                weights[at + 1] = by_real[at + 1] + by_imag[at]
    return beams


@compiled("i8[::1](f4[::1])")
def heavier_half(mass: Any) -> Any:
    """The likeliest indices that hold half the mass, in order to within a quarter of an octave."""
    bits, top = mass.view(np.int32), F4(largest(mass)).view(np.int32)
    starts = np.zeros(_RANKS + 1, np.int64)
    for index in range(len(mass)):
        starts[min((top - bits[index]) >> 21, _RANKS - 1) + 1] += 1
    for rank in range(_RANKS):
        starts[rank + 1] += starts[rank]
    order = np.empty(len(mass), np.int64)
    for index in range(len(mass)):
        rank = min((top - bits[index]) >> 21, _RANKS - 1)
        order[starts[rank]] = index
        starts[rank] += 1
    left, count = mass.sum() / 2, 0
    while left >= 0 and count < len(mass):
        left -= mass[order[count]]
        count += 1
    return order[:count]


@compiled("f4[::1](c8[::1], c8[::1], i8, i8)")
def uniform_lobe(half_steps: Any, half_spans: Any, elements: int, aim: int) -> Any:
    """A pencil beam's gain on a row of elements: (sin Nx / N sin x)².

    For each direction, `half_steps` has exp(jx) and `half_spans` exp(jNx).
    """
    gain = np.empty(len(half_steps), np.float32)
    step, span = half_steps[aim], half_spans[aim]
    for index in range(len(gain)):
        below = half_steps[index].imag * step.real - half_steps[index].real * step.imag
        above = half_spans[index].imag * span.real - half_spans[index].real * span.imag
        ratio = (above * above + F4(1e-5)) / (F4(elements**2) * below * below + F4(1e-5))
        gain[index] = min(ratio, F4(1))
    return gain


@compiled("c8[:,::1](c8[:,::1], c8[:,::1], c8[:,::1])")
def with_nudged(shaped: Any, pencils: Any, nudges: Any) -> Any:
    """The rows of `shaped`, then those of `pencils` times `nudges`, each with unit norm."""
    beams = np.empty((len(shaped) + len(pencils), shaped.shape[1]), np.complex64)
    for beam in range(len(beams)):
        weights, total, row = beams[beam], F4(1e-30), beam - len(shaped)
        for at in range(len(weights)):
            weights[at] = shaped[beam, at] if row < 0 else pencils[row, at] * nudges[row, at]
            total += weights[at].real ** 2 + weights[at].imag ** 2
        parts, inverse = weights.view(np.float32), F4(1) / np.sqrt(total)
        for at in range(len(parts)):
            parts[at] *= inverse
    return beams
