"""One capture's evidence: its energies against the passband learnt from the other tunings."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from sdrsearch.spectrum.layout import Floats, Mask
from sdrsearch.spectrum.likelihood import log_ratio
from sdrsearch.spectrum.passband import Passband
from sdrsearch.spectrum.spread import roughness

WINDOW_LOSS = 0.942
"""What the FFT's window leaves of a bin-wide signal in its slot: 95.1 %, less a margin."""
_WORST_IMAGE = 10 ** (-25 / 10)
_CLIPPING_SPLATTER = 10 ** (-15 / 10)


class Term(IntEnum):
    """What a capture adds to each slot's sums."""

    EXCESS = 0
    LOOKS = 1
    LOG_MISS = 2
    """log Λ at exactly the least SNR of interest."""
    SNR_SUM = 3
    """Looks × measured SNR. Unlike EXCESS, it is not limited by a short reference."""
    LISTENED_S = 4


def contrast(
    passband: Passband,
    ratio: Floats,
    reference_looks: Floats,
    looks: Floats,
    tuning_looks: Floats,
    dwell_s: Floats,
    clipped: Mask,
    min_snr: float,
    shoulders: Floats | float = 1.0,
    busy: Mask | None = None,
) -> NDArray[np.float32]:
    """Captures × terms × offsets, from energy ÷ (floor × reference).

    The ratio of a capture's n looks to its reference's m is F-distributed. Its score,
    n·m·(ratio − 1) / (n·ratio + m), has mean 0 on noise, variance under n·m / (n + m) and a
    lighter tail than a Gamma with that many looks, so it may stand in for one.
    Captures at one tuning share a reference; `tuning_looks` is their total.
    """
    own = looks[:, None] / passband.dispersion
    own_share = own / (own + reference_looks)
    excess = np.minimum(ratio, 1e15) - 1
    deaf = np.isinf(passband.spurs) | (reference_looks <= 0)
    spurs = np.where(deaf, 0, passband.spurs)

    shared = tuning_looks[:, None] / passband.dispersion
    floor_error = 2 / max(int(passband.clean.sum()), 2)
    variance = (1 + floor_error) * (1 + shared / np.maximum(reference_looks, 1e-3)) / own
    typical = 1 / np.maximum(own - 0.5, 0.5) + 1 / max(float(reference_looks.mean()) - 0.5, 0.5)
    quiet = ~deaf & (excess < 2 + 8 * np.sqrt(typical))
    rough, error = roughness(np.log(ratio), typical, quiet if busy is None else quiet & ~busy)
    variance *= np.maximum(rough / (1 + 3 * error), 1)[:, None]  # a disturbed capture counts less

    # Spurs, images and splatter come and go, so each adds its own size as uncertainty.
    mirror = excess[:, ::-1]
    unsteady = spurs + (mirror > 10 * np.abs(excess)) * mirror * _WORST_IMAGE
    if clipped.any():
        splatter = (clipped * _CLIPPING_SPLATTER * excess.max(axis=1))[:, None]
        unsteady += np.where(excess < 3 * splatter, splatter, 0)
    weight = ~deaf / (variance + unsteady**2)

    sensitivity = shoulders / (1 + spurs)
    score = weight * excess / np.maximum(1 + excess * own_share, 1e-6)
    weakest = min_snr * WINDOW_LOSS * (1 - floor_error) * sensitivity
    terms = np.empty((len(ratio), len(Term), ratio.shape[1]), np.float32)
    terms[:, Term.EXCESS] = sensitivity * score
    terms[:, Term.LOOKS] = sensitivity**2 * weight
    terms[:, Term.LOG_MISS] = log_ratio(score, weight, weakest / (1 + weakest * own_share))
    terms[:, Term.SNR_SUM] = sensitivity * weight * excess
    terms[:, Term.LISTENED_S] = dwell_s[:, None] * (~deaf & (unsteady < max(min_snr, 0.1)))
    return terms


def pool(terms: NDArray[np.float32], members: Mask, min_snr: float) -> NDArray[np.float32]:
    """One capture's terms if only the sum over the query's bins were known."""
    heard = terms[Term.LOOKS] > 0
    chosen = np.zeros(len(members))
    chosen[::2] = (members & heard)[::2]
    size = chosen.sum()
    # The floor comes from the same capture, so a set that fills it shows nothing.
    visible = 1 - size / max(heard[::2].sum(), 1)
    pooled = np.zeros_like(terms)
    if size and visible > 0:
        excess, looks = terms[Term.EXCESS] @ chosen, terms[Term.LOOKS] @ chosen * visible
        share = np.convolve(chosen, [0.5, 1, 0.5], "same") / size
        pooled[Term.EXCESS] = pooled[Term.SNR_SUM] = share * excess
        pooled[Term.LOOKS] = share**2 * looks
        # Halved, since a short reference shrinks the score by up to that.
        pooled[Term.LOG_MISS] = log_ratio(excess, looks, share * min(min_snr, size) / 2)
        pooled[Term.LISTENED_S] = terms[Term.LISTENED_S] * (share > 0)
    return pooled
