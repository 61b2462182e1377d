"""The one loop behind every search: ask, measure, tell."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

Q = TypeVar("Q")
M = TypeVar("M")
Q_contra = TypeVar("Q_contra", contravariant=True)
M_contra = TypeVar("M_contra", contravariant=True)
M_co = TypeVar("M_co", covariant=True)

Listener = Callable[[object], None]
"""Takes each event of a run. An event is a frozen dataclass."""


class Searcher(Protocol[Q, M_contra]):
    @property
    def done(self) -> bool: ...

    def ask(self) -> Q: ...

    def tell(self, query: Q, measurement: M_contra, /) -> None: ...


class Sensor(Protocol[Q_contra, M_co]):
    @property
    def elapsed_s(self) -> float:
        """The cost of all queries so far, in radio time."""

    def measure(self, query: Q_contra, /) -> M_co: ...


@dataclass(frozen=True)
class Step(Generic[Q, M]):
    """One query and what it measured."""

    query: Q
    measurement: M
    radio_time_s: float


def drive(
    search: Searcher[Q, M],
    sensor: Sensor[Q, M],
    emit: Listener | None = None,
    max_time_s: float = math.inf,
) -> int:
    """Run `search` until it is done or the radio time is spent. Returns the number of queries."""
    queries = 0
    while not search.done and sensor.elapsed_s < max_time_s:
        query = search.ask()
        measurement = sensor.measure(query)
        if emit:
            emit(Step(query, measurement, sensor.elapsed_s))
        search.tell(query, measurement)
        queries += 1
    return queries
