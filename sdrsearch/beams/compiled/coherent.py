"""The likelihood of complex pilots, which `CoherentBelief` describes."""

from typing import Any

import numpy as np

from sdrsearch.beams.compiled.maths import F4, compiled, log, normalise, squared


@compiled("Tuple((f8, i8, i8))(c8[::1], f4[::1], f4, f4[::1], f4[::1], f4[:,::1], f4[::1])")
def coherent_posterior(
    match: Any, exposure: Any, noise: Any, snrs: Any, log_prior: Any, joint: Any, mass: Any
) -> Any:
    """Fill `joint` and `mass` from the likelihood ratio. Gives what `normalise` does."""
    for level in range(len(snrs)):
        snr = snrs[level]
        scores, start = joint[level], log(noise / (snr * F4(len(snrs))))
        for index in range(len(scores)):
            precision = exposure[index] + noise / snr
            score = squared(match[index]) / (precision * noise) - log(precision)
            scores[index] = score + start + log_prior[index]
    return normalise(joint, mass)


@compiled("c8[::1](f4[::1], c8[::1], f4[::1], f4, c8[::1])")
def times_covariance(mass: Any, match: Any, precision: Any, doubt: Any, amounts: Any) -> Any:
    """Multiply by the channel's covariance, in terms of directions and up to a factor.

    Under each hypothesis the gain has mean match / precision and variance doubt / precision.
    """
    total, along_real, along_imag = F4(0), F4(0), F4(0)
    for index in range(len(mass)):
        inverse = F4(1) / precision[index]
        real, imag = match[index].real * inverse, match[index].imag * inverse
        total += mass[index] * (real * real + imag * imag + doubt * inverse)
        along_real += mass[index] * (real * amounts[index].real + imag * amounts[index].imag)
        along_imag += mass[index] * (real * amounts[index].imag - imag * amounts[index].real)
    # Not quite all of the mean is taken away, so that a settled belief gives a beam.
    along_real, along_imag = F4(0.999) * along_real, F4(0.999) * along_imag
    out = np.empty(len(amounts), np.complex64)
    for index in range(len(mass)):
        inverse, share = F4(1) / precision[index], mass[index] / total
        real, imag = match[index].real * inverse, match[index].imag * inverse
        size = real * real + imag * imag + doubt * inverse
        out[index] = complex(
            share * (size * amounts[index].real - real * along_real + imag * along_imag),
            share * (size * amounts[index].imag - real * along_imag - imag * along_real),
        )
    return out
