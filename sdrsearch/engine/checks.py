"""Checks of the settings that the searches share."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdrsearch.errors import InputError

MIN_ERROR = 1e-12


def whole_number(name: str, value: object, least: int, most: int) -> int:
    if type(value) is int and least <= value <= most:  # the abstract types below are slow to test
        return value
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, Real) and whole and least <= float(value) <= most:
        return int(value) if isinstance(value, Integral) else int(float(value))
    raise InputError(f"{name} is {value!r}; it must be a whole number from {least} to {most:,}")


def number_between(name: str, value: object, least: float, most: float) -> float:
    if isinstance(value, (float, Real)) and least <= float(value) <= most:
        return float(value)
    raise InputError(f"{name} is {value!r}; it must be a number from {least:g} to {most:g}")


def checked_error(error: float) -> float:
    return number_between("error", error, MIN_ERROR, 0.5)


def checked_prior(prior: ArrayLike, count: int) -> NDArray[np.float64]:
    """Weights in any unit, as probabilities."""
    remedy = f"give {count} finite weights, none negative and not all zero"
    try:
        weights = np.asarray(prior, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"prior is not a list of numbers; {remedy}") from error
    if weights.shape != (count,):
        raise InputError(f"prior has shape {weights.shape}; {remedy}")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise InputError(f"prior runs from {weights.min():g} to {weights.max():g}; {remedy}")
    weights = weights / weights.max()
    return np.asarray(weights / weights.sum())


def log_of(probability: ArrayLike) -> NDArray[np.float64]:
    """The logarithm, with −∞ for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probability), dtype=np.float64)


def normalised(log_weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Probabilities along the last axis, from logarithms of weights."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
