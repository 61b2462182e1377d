"""What every way of measuring a setting offers."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, Field

from sdrsearch.errors import InputError
from sdrsearch.tuning.readings import as_value
from sdrsearch.tuning.space import Params
from sdrsearch.units import parse_seconds

DEFAULT_TIMEOUT_S = 300.0
Seconds = Annotated[
    float, BeforeValidator(lambda value: parse_seconds(value)), Field(gt=0, le=30 * 86400)
]


class MeasurementFailed(Exception):
    """One measurement gave no value. The study records why, and goes on."""


@dataclass(frozen=True)
class Reading:
    value: float | None
    failure: str | None = None
    regret: float | None = None
    """How far the setting's true value is from the best, where that is known."""


def timed_out(timeout_s: float) -> MeasurementFailed:
    return MeasurementFailed(f"no answer within {timeout_s:g} s")


def reading_of(measure: Callable[[], object]) -> Reading:
    try:
        answer = measure()
        value = as_value(answer)
    except (MeasurementFailed, InputError) as error:
        return Reading(None, str(error)[:500])
    return Reading(None, f"the value was {answer!r:.60}") if math.isnan(value) else Reading(value)


class Meter:
    """The `Sensor` of a study. A subclass gives `read`, or raises MeasurementFailed from it."""

    elapsed_s = 0.0
    steps = 0

    def read(self, params: Params) -> object:
        raise NotImplementedError

    def regret(self, params: Params) -> float | None:
        return None

    def clock_s(self) -> float:
        return time.perf_counter()

    def close(self) -> None:
        pass

    def measure(self, params: Params) -> Reading:
        began_s = self.clock_s()
        reading = reading_of(lambda: self.read(params))
        self.elapsed_s += self.clock_s() - began_s
        self.steps += 1
        return Reading(reading.value, reading.failure, self.regret(params))
