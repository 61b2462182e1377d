"""Forming beams on an array that takes weights."""

import math
from typing import Any

import numpy as np

from sdrsearch.beams.compiled.maths import (
    F4,
    compiled,
    largest,
    squared,
)

_RANKS = 96


@compiled("c8[::1](c8[::1])")
def unit_phase(responses: Any) -> Any:
    """The amounts of each direction that keep the phases of a beam's `responses`."""
    amounts = np.empty(len(responses), np.complex64)
    for index in range(len(responses)):
        real, imag = responses[index].real, responses[index].imag
        inverse = F4(1) / math.sqrt(real * real + imag * imag + F4(1e-24))
        amounts[index] = complex(real * inverse, -imag * inverse)
    return amounts


@compiled("c8[:,::1](c8[:,::1], f8[::1], c8[::1], i8, b1)")
def shaped_beams(vectors: Any, shares: Any, phases: Any, rounds: int, phase_only: bool) -> Any:
    """For each share, weights that spread their gain evenly over that share of the `vectors`.

    Each round keeps only the phases of the beam's responses, and sums the vectors again.
    """
    parts = vectors.view(F4)
    width = parts.shape[1]
    beams = np.empty((len(shares), vectors.shape[1]), np.complex64)
    turned, by_real, by_imag = np.empty(width, F4), np.empty(width, F4), np.empty(width, F4)
    for beam in range(len(shares)):
        weights = beams[beam].view(F4)
        for done in range(rounds):
            for at in range(width):
                by_real[at] = by_imag[at] = 0
            for member in range(math.ceil(shares[beam] * len(parts))):
                vector, real, imag = parts[member], phases[member].real, phases[member].imag
                if done:
                    real, imag = F4(1e-9), F4(0)
                    for at in range(width):
                        real += weights[at] * vector[at]
                        imag += turned[at] * vector[at]
                    inverse = F4(1) / math.sqrt(real * real + imag * imag)
                    real, imag = real * inverse, imag * inverse
                for at in range(width):
                    by_real[at] += real * vector[at]
                    by_imag[at] += imag * vector[at]
            for at in range(0, width, 2):
                real, imag = by_real[at] - by_imag[at + 1], by_real[at + 1] + by_imag[at]
                if phase_only:
                    size = math.sqrt(real * real + imag * imag + F4(1e-24))
                    real, imag = real / size, imag / size
                weights[at], weights[at + 1] = real, imag
                turned[at], turned[at + 1] = imag, -real
    return beams


@compiled("i8[::1](f4[::1])")
def heavier_half(mass: Any) -> Any:
    """The likeliest indices that hold half the mass, in order to within a quarter of an octave."""
    bits, top = mass.view(np.int32), F4(largest(mass)).view(np.int32)
    starts, left = np.empty(_RANKS + 1, np.int64), F4(0)
    for rank in range(_RANKS + 1):
        starts[rank] = 0
    for index in range(len(mass)):
        left += F4(0.5) * mass[index]
        starts[min((top - bits[index]) >> 21, _RANKS - 1) + 1] += 1
    for rank in range(_RANKS):
        starts[rank + 1] += starts[rank]
    order = np.empty(len(mass), np.int64)
    for index in range(len(mass)):
        rank = min((top - bits[index]) >> 21, _RANKS - 1)
        order[starts[rank]] = index
        starts[rank] += 1
    count = 0
    while left >= 0 and count < len(mass):
        left -= mass[order[count]]
        count += 1
    return order[:count]


@compiled("f4[::1](c8[::1], c8[::1], i8, i8)")
def uniform_lobe(half_steps: Any, half_spans: Any, elements: int, aim: int) -> Any:
    """A pencil beam's gain on a row of elements: (sin Nx / N sin x)².

    For each direction, `half_steps` has exp(jx) and `half_spans` exp(jNx).
    """
    gain = np.empty(len(half_steps), F4)
    step, span = half_steps[aim], half_spans[aim]
    for index in range(len(gain)):
        below = half_steps[index].imag * step.real - half_steps[index].real * step.imag
        above = half_spans[index].imag * span.real - half_spans[index].real * span.imag
        ratio = (above * above + F4(1e-5)) / (F4(elements * elements) * below * below + F4(1e-5))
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
            total += squared(weights[at])
        parts, inverse = weights.view(F4), F4(1) / math.sqrt(total)
        for at in range(len(parts)):
            parts[at] *= inverse
    return beams
