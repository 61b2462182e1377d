"""What a search asks a front end to form."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Real = NDArray[np.floating]
Complex = NDArray[np.complexfloating]
Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Beam:
    """A pilot through this beam reads `np.vdot(weights, channel)`.

    With both ends, it reads `np.vdot(weights, channel @ transmit.weights)`.
    """

    weights: Complex | None = None
    """One for each element, with unit norm. None if the codebook does not know them."""
    index: int | None = None
    """The stored beam, where the front end is a codebook."""
    transmit: "Beam | None" = None
    """The other end's beam, where both ends are aligned."""
