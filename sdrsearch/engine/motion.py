"""How a target moves between queries. The bins form a ring: the last is next to the first."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sdrsearch.engine.checks import number_between


@dataclass(frozen=True)
class ConstantSpeed:
    """An unknown speed in bins a query: a multiple of `step`, up to `max_speed` either way."""

    max_speed: float
    step: float = 1.0

    def __post_init__(self) -> None:
        number_between("max_speed", self.max_speed, 0, 1e6)
        number_between("the speed's step", self.step, max(1e-6, self.max_speed / 1e6), 1e6)

    def speeds(self, bins: int) -> NDArray[np.float64]:
        most = int(self.max_speed / self.step + 1e-9) if bins > 1 else 0
        speeds = np.arange(-most, most + 1, dtype=np.float64) * self.step
        # Speeds that differ by a whole turn of the ring are the same motion.
        return speeds[(speeds > -bins / 2) & (speeds <= bins / 2)]

    @staticmethod
    def travelled(speeds: NDArray[np.float64], queries: int) -> NDArray[np.int64]:
        """Whole bins moved after `queries` queries, from the middle of a bin."""
        return np.floor(speeds * queries + 0.5).astype(np.int64)


@dataclass(frozen=True)
class RandomWalk:
    """Between two queries the target moves to either neighbour with this total probability."""

    move_probability: float

    def __post_init__(self) -> None:
        number_between("move_probability", self.move_probability, 0, 1)

    def predict(self, posterior: NDArray[np.float64]) -> NDArray[np.float64]:
        neighbours = (np.roll(posterior, 1) + np.roll(posterior, -1)) / 2
        return posterior + self.move_probability * (neighbours - posterior)


Motion = ConstantSpeed | RandomWalk
