"""Parameter tuning from noisy measurements."""

from sdrsearch.tuning.space import Range
from sdrsearch.tuning.tuner import Estimate, Tuner

__all__ = ["Estimate", "Range", "Tuner"]
