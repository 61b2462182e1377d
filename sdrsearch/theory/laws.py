"""A noise law as flags or a study file state it."""

from functools import cache
from typing import Any, Self

from pydantic import Field, model_validator

from sdrsearch.engine.noise import BinaryNoise, GaussianNoise, HardDecisions, Noise
from sdrsearch.engine.search import MAX_BINS
from sdrsearch.engine.user_code import load_named, users_code
from sdrsearch.errors import InputError
from sdrsearch.files import Strict

_GOES_WITH = {
    "exponent": ("variance", "total_variance"),
    "hard": ("variance", "total_variance"),
    "flip_slope": ("flip",),
}


class LawSettings(Strict):
    bins: int = Field(ge=1, le=MAX_BINS)
    error: float = Field(0.01, ge=1e-12, le=0.5)
    variance: float | None = Field(None, gt=0)
    """Of one bin."""
    total_variance: float | None = Field(None, gt=0)
    """Of all the bins together, for a fixed band that is cut ever finer."""
    exponent: float = Field(1.0, ge=-8, le=8)
    hard: bool = False
    flip: float | None = Field(None, ge=0, lt=0.5)
    flip_slope: float = 0.0
    noise: str | None = None
    """A subclass of Noise, or an instance, as file.py:Name or module:Name."""

    @model_validator(mode="after")
    def _names_one_law(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys()
        if len(given & {"variance", "total_variance", "flip", "noise"}) != 1:
            raise ValueError("give exactly one of variance, total_variance, flip and noise")
        for name, needs in _GOES_WITH.items():
            if name in given and not given & set(needs):
                raise ValueError(f"{name} goes with {needs[0]}; leave it out")
        return self

    def law(self) -> Noise:
        if self.noise is not None:
            return _users_law(self.noise, load_named(self.noise))
        if self.flip is not None:
            return BinaryNoise(self.flip, self.flip_slope)
        variance = self.variance or (self.total_variance or 0) / self.bins**self.exponent
        soft = GaussianNoise(variance, self.exponent)
        return HardDecisions(soft) if self.hard else soft


def _users_law(name: str, named: Any) -> Noise:
    with users_code(name):
        law = _instance_of(named) if isinstance(named, type) else named
    if not isinstance(law, Noise):
        raise InputError(f"{name} is not a noise law; derive it from sdrsearch.engine.Noise")
    return law


@cache
def _instance_of(kind: type) -> object:
    """One instance a process, so that what the policies plan for it is planned once."""
    return kind()
