"""The likelihoods that power.py and coherent.py describe.

A table of *levels* has a row for each of `SNR` to `FLOOR`, and a column for each level.
"""

import math
from typing import Any

import numpy as np

from sdrsearch.beams.compiled.maths import F4, compiled, exp, inlined, log, normalise

SNR, NOISE_SHARE, LEAK, CONTRAST, FLOOR = range(5)

_FLOOR_RIPPLE = 0.04  # between beams, as a share of the floor
_GAIN_RIPPLE = 0.15  # between beams, as a share of the power taken from the path
_FLICKER = 0.02  # of the gain, from pilot to pilot; without it, equal readings suggest a high SNR
_CANCELLING = 3  # two paths cancel far more often than a normal law of their variance allows
_OTHER_PATH_RIPPLE = 0.3
_FLOOR_SLACK = 0.08  # in a known floor's amplitude; it also bridges the steps between levels


@inlined
def _sharpened(gain: Any, contrast: Any) -> Any:
    return exp(max(contrast * log(gain + F4(1e-12)), F4(-28)))


@inlined
def _moments(own: Any, known: Any, share: Any, leak: Any, floor: Any) -> Any:
    """A reading's mean, its variance from pilot to pilot, and its variance from beam to beam.

    `own` is the power taken from the path, and `known` that from the other paths.
    """
    steady = own + (known + leak)
    power = steady + floor
    passing = share * floor * (F4(2) * steady + floor) + F4(_FLICKER**2) * power * power
    lasting = own * (F4(_GAIN_RIPPLE**2) * own + F4(2) * (leak + F4(_CANCELLING) * known))
    lasting += leak * (leak + F4(2) * known) + F4(_OTHER_PATH_RIPPLE**2) * known * known
    return power, passing, lasting + F4(_FLOOR_RIPPLE**2)


@inlined
def _amplitude(power: Any, passing: Any, lasting: Any, repeats: Any) -> Any:
    """The mean and variance of a reading's root, and the weight on that beam's past readings.

    A beam's pattern error is the same each time, so a repeat is expected to lie between the
    model and what the beam read before. The mean leaves out that second part.
    """
    quarter = F4(0.25) / power
    mean = np.sqrt(power - (passing + lasting) * quarter)
    if not repeats:
        return mean, (passing + lasting) * quarter, F4(0)
    unread = passing / (repeats * lasting + passing)
    return mean * unread, (passing + lasting * unread) * quarter, F4(1) - unread


@inlined
def _fitted(zz: Any, zm: Any, count: Any, floor_root: Any) -> Any:
    """1 / the likeliest scale, the curvature there, and the fit's gain.

    A known floor acts as one more reading; `floor_root` is 0 if there is none.
    """
    precision = F4(_FLOOR_SLACK**-2) * floor_root
    zz, zm = zz + (precision * floor_root + F4(1e-12)), zm + precision
    inverse = (zm + np.sqrt(zm * zm + (F4(4) * count + F4(1e-6)) * zz)) / (F4(2) * zz)
    return inverse, zz * inverse * inverse + count, zm * inverse


@compiled("void(f4[:,:,::1], f4[:,::1], f4[::1], f4, f4, f4, f4)")
def add_root(
    sums: Any, levels: Any, gain: Any, known: Any, root: Any, repeats: Any, past_root: Any
) -> None:
    """Add to each level's three sums that fit the roots z to scale × mean, for each hypothesis."""
    sharp, contrast = gain[: sums.shape[2]].copy(), F4(1)
    for level in range(levels.shape[1]):
        if levels[CONTRAST, level] != contrast:
            contrast = levels[CONTRAST, level]
            for index in range(len(sharp)):
                sharp[index] = _sharpened(gain[index], contrast)
        snr, share = levels[SNR, level], levels[NOISE_SHARE, level]
        leak, floor = levels[LEAK, level], levels[FLOOR, level]
        zz, zm, rest = sums[0, level], sums[1, level], sums[2, level]
        for index in range(len(zz)):
            power, passing, lasting = _moments(snr * sharp[index], known, share, leak, floor)
            mean, variance, past = _amplitude(power, passing, lasting, repeats)
            fresh, weight = root - past * past_root, F4(1) / variance
            zz[index] += weight * fresh * fresh
            zm[index] += weight * fresh * mean
            rest[index] += weight * mean * mean + log(variance)


@compiled("Tuple((f8, i8, i8))(f4[:,:,::1], f4, f4, f4[::1], f4[::1], f4[:,::1], f4[::1])")
def power_posterior(
    sums: Any, count: Any, floor_root: Any, chances: Any, log_prior: Any, joint: Any, mass: Any
) -> Any:
    """Fill `joint` and `mass`, with the scale integrated out. Gives what `normalise` does."""
    for level in range(len(joint)):
        zz, zm, rest, scores = sums[0, level], sums[1, level], sums[2, level], joint[level]
        start = log(chances[level])
        if count < 0:
            scores[:] = start + log_prior
            continue
        for index in range(len(scores)):
            inverse, curvature, explained = _fitted(zz[index], zm[index], count, floor_root)
            misfit = rest[index] - explained + log(curvature)
            score = (count + F4(1)) * log(inverse) - F4(0.5) * misfit
            scores[index] = score + start + log_prior[index]
    return normalise(joint, mass)


@compiled("UniTuple(f4, 2)(f4[:,:,::1], f4, f4, i8, i8)")
def scale_of(sums: Any, count: Any, floor_root: Any, level: int, index: int) -> Any:
    """The likeliest scale of one level and hypothesis, and its variance over its square."""
    if count < 0:
        return F4(1), F4(1)
    inverse, curvature, _ = _fitted(sums[0, level, index], sums[1, level, index], count, floor_root)
    return F4(1) / inverse, F4(1) / curvature


@compiled("Tuple((f8, f8, i8))(f4[:,:,::1], f4, f4, f4[:,::1], f4[:,::1], i8)")
def path_amplitude(
    sums: Any, count: Any, floor_root: Any, levels: Any, joint: Any, index: int
) -> Any:
    """Its mean and variance under one hypothesis, and the likeliest level there."""
    total, first, second, likeliest = 0.0, 0.0, 0.0, 0
    for level in range(levels.shape[1]):
        scale, doubt = scale_of(sums, count, floor_root, level, index)
        amplitude, weight = math.sqrt(levels[SNR, level]) * float(scale), float(joint[level, index])
        total += weight
        first += weight * amplitude
        second += weight * amplitude**2 * (1.0 + doubt)
        if weight > joint[likeliest, index]:
            likeliest = level
    return first / total, max(second / total - (first / total) ** 2, 0.0), likeliest


@compiled("f4[:,::1](f4[:,:,::1], f4, f4, f4[:,::1], f4[:,::1], i8[::1], f4, f8[::1])")
def draw_levels(
    sums: Any,
    count: Any,
    floor_root: Any,
    levels: Any,
    joint: Any,
    which: Any,
    snr_to_beat: Any,
    chances: Any,
) -> Any:
    """A level for each of `which`, with its scale in one more row.

    For the second half, only levels above `snr_to_beat` are drawn.
    """
    drawn = np.empty((len(levels) + 1, len(which)), np.float32)
    below = np.empty(len(joint), np.float32)
    for column, index in enumerate(which):
        least, total = snr_to_beat if column >= len(which) // 2 else F4(0), F4(0)
        for level in range(len(joint)):
            total += joint[level, index] if levels[SNR, level] > least else F4(0)
            below[level] = total
        level, place = 0, F4(chances[column]) * total
        for each in range(len(below) - 1):
            level += below[each] <= place
        for row in range(len(levels)):
            drawn[row, column] = levels[row, level]
        drawn[-1, column] = scale_of(sums, count, floor_root, level, index)[0]
    return drawn


@compiled(*(f"f4[:,:,::1](f4[:,::1], {kind}[:,::1], f4[::1], f4[:,::1])" for kind in ("f4", "c8")))
def predicted_roots(drawn: Any, responses: Any, known: Any, heard: Any) -> Any:
    """The mean and variance of each beam's root under each of `draw_levels`' columns.

    `heard` has each beam's count of readings and their mean root.
    """
    out = np.empty((2, len(responses), drawn.shape[1]), np.float32)
    for beam in range(len(responses)):
        means, variances, row = out[0, beam], out[1, beam], responses[beam]
        others, repeats, past_root = known[beam], heard[beam, 0], heard[beam, 1]
        for at in range(len(means)):
            gain = row[at].real ** 2 + row[at].imag ** 2
            means[at] = drawn[SNR, at] * _sharpened(gain, drawn[CONTRAST, at])
        for at in range(len(means)):
            power, passing, lasting = _moments(
                means[at], others, drawn[NOISE_SHARE, at], drawn[LEAK, at], drawn[FLOOR, at]
            )
            mean, variance, past = _amplitude(power, passing, lasting, repeats)
            scale = drawn[FLOOR + 1, at]
            means[at], variances[at] = mean * scale + past * past_root, variance * scale * scale
    return out


@compiled(
    "f4[:,:,::1](f4[:,:,::1], f4, f4, f4[:,::1], i8[::1], i8[::1], f4[:,::1], f4[::1], f4[:,::1])"
)
def stored_powers(
    sums: Any,
    count: Any,
    floor_root: Any,
    levels: Any,
    rows: Any,
    which: Any,
    gain: Any,
    known: Any,
    heard: Any,
) -> Any:
    """What `PowerBelief.beam_powers` gives, with level `rows[i]` for hypothesis `which[i]`."""
    out = np.empty((3, len(gain), len(which)), np.float32)
    for at, level in enumerate(rows):
        scale, floor = scale_of(sums, count, floor_root, level, which[at])[0], levels[FLOOR, level]
        for beam in range(len(gain)):
            own = levels[SNR, level] * _sharpened(gain[beam, at], levels[CONTRAST, level])
            power, passing, lasting = _moments(
                own, known[beam], levels[NOISE_SHARE, level], levels[LEAK, level], floor
            )
            unread = passing / (heard[beam, 0] * lasting + passing)
            read = (heard[beam, 1] / scale) ** 2 + passing / (4 * power)
            out[0, beam, at] = read + unread * (power - read) - floor
            out[1, beam, at], out[2, beam, at] = lasting * unread, power - floor
    return out


@compiled("Tuple((f8, i8, i8))(c8[::1], f4[::1], f4, f4[::1], f4[::1], f4[:,::1], f4[::1])")
def coherent_posterior(
    match: Any, exposure: Any, noise: Any, snrs: Any, log_prior: Any, joint: Any, mass: Any
) -> Any:
    """As `power_posterior`, for the likelihood ratio in coherent.py."""
    for level, snr in enumerate(snrs):
        scores, start = joint[level], log(noise / (snr * F4(len(snrs))))
        for index in range(len(scores)):
            precision = exposure[index] + noise / snr
            matched = match[index].real ** 2 + match[index].imag ** 2
            score = matched / (precision * noise) - log(precision)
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
    out = np.empty_like(amounts)
    for index in range(len(mass)):
        inverse, share = F4(1) / precision[index], mass[index] / total
        real, imag = match[index].real * inverse, match[index].imag * inverse
        size = real * real + imag * imag + doubt * inverse
        out[index] = complex(
            share * (size * amounts[index].real - real * along_real + imag * along_imag),
            share * (size * amounts[index].imag - real * along_imag - imag * along_real),
        )
    return out
