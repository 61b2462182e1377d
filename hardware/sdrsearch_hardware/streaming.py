"""What the drivers of real radios share: a `Radio` made of its controls and its stream."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from sdrsearch_hardware.radio import RadioInfo, RadioSettings, Samples
from sdrsearch_hardware.ranges import check_hz


class Controls(Protocol):
    gain_db: float

    def tune(self, lo_hz: float) -> None: ...

    def set_gain(self, gain_db: float) -> None: ...


class Stream(ABC):
    elapsed_s = 0.0
    gaps = 0
    clock: Callable[[], float] = staticmethod(time.perf_counter)

    @contextmanager
    def charged(self) -> Iterator[None]:
        """Count the wall time within as radio time."""
        began_s = self.clock()
        try:
            yield
        finally:
            self.elapsed_s += self.clock() - began_s

    @abstractmethod
    def flush(self) -> None:
        """Let no sample that has been taken so far be read later."""

    @abstractmethod
    def capture(self, samples: int, multiple_of: int) -> Iterator[Samples]: ...


class StreamingRadio(ABC):
    info: RadioInfo
    _settings: RadioSettings
    _controls: Controls
    _stream: Stream

    @property
    def gain_db(self) -> float:
        return self._controls.gain_db

    @property
    def elapsed_s(self) -> float:
        return self._stream.elapsed_s

    @property
    def gaps(self) -> int:
        """Two blocks join up if this is the same after each."""
        return self._stream.gaps

    def tune(self, center_hz: float) -> None:
        check_hz("frequency", center_hz, self.info.tuning_range_hz)
        with self.changing():
            self._guarded(lambda: self._controls.tune(self._settings.lo_hz(center_hz)))

    def set_gain(self, gain_db: float) -> None:
        with self.changing():
            self._guarded(lambda: self._controls.set_gain(gain_db))

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Around a change to what it hears: count the time, and let no older sample through."""
        self._guarded(self._stream.flush)
        with self._stream.charged():
            yield

    def capture(self, samples: int, multiple_of: int = 1) -> Iterator[Samples]:
        return self._stream.capture(samples, multiple_of) if samples else iter(())

    @abstractmethod
    def _guarded(self, action: Callable[[], None]) -> None:
        """Do it, and turn the library's failures into a RadioError."""
