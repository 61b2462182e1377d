"""Checks of the tables of numbers that users pass in."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdrsearch.errors import InputError


def finite(name: str, values: ArrayLike) -> NDArray[np.float64]:
    """`values` as real, finite numbers."""
    try:
        if np.iscomplexobj(values):
            raise InputError(f"{name} is complex; give real numbers")
        numbers = np.array(values, dtype=np.float64)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers, in rows of equal length") from error
    if not np.isfinite(numbers).all():
        where = np.argwhere(~np.isfinite(np.atleast_1d(numbers)))[0].tolist()
        raise InputError(f"{name} has a missing or infinite value at {where}; fill it or drop it")
    return numbers


def directions(name: str, angles_deg: ArrayLike) -> NDArray[np.float64]:
    """Azimuths, or (azimuth, elevation) pairs, as rows of both."""
    angles = finite(name, angles_deg)
    if angles.ndim == 1:
        angles = np.column_stack([angles, np.zeros_like(angles)])
    if angles.ndim != 2 or angles.shape[1] != 2 or len(angles) < 2:
        raise InputError(f"{name} must list two or more angles, or (azimuth, elevation) pairs")
    if np.abs(angles).max() > 360:
        raise InputError(f"{name} reaches {np.abs(angles).max():g}; give degrees within ±360")
    return angles
