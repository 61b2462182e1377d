"""The sorted-prefix rule of SortPM."""

import numpy as np
from numpy.typing import NDArray


def half_mass_prefix(mass: NDArray[np.floating]) -> NDArray[np.intp]:
    """The likeliest indices, in order, whose mass is nearest half the total. At least one."""
    order = np.argsort(-mass, kind="stable")
    cumulative = np.cumsum(mass[order])
    return order[: int(np.argmin(np.abs(cumulative - cumulative[-1] / 2))) + 1]
