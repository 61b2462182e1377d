"""The radio of a long watch: its clock, and getting it back when it is lost."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from datetime import datetime
from functools import partial

import numpy as np

from sdrsearch.errors import RadioError, SdrsearchError
from sdrsearch.spectrum.layout import Capture, Floats, Query
from sdrsearch_hardware.grid import Grid
from sdrsearch_hardware.radio import Radio
from sdrsearch_hardware.receiver import Receiver

Opener = Callable[[], AbstractContextManager[Radio]]

_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.2, 5.0
_BACK_OFF_S = 60.0
"""A gain that was lowered against clipping is tried at its full value again after this long."""


class Link:
    """Opens the radio, unless it is given one that is open. That one cannot be reopened."""

    def __init__(self, source: Radio | Opener) -> None:
        self._stack = ExitStack()
        self._opener = source if callable(source) else None
        self.radio = self._stack.enter_context(source()) if callable(source) else source
        self._info, self._gain_db = self.radio.info, self.radio.gain_db
        self._backed_off_s: float | None = None

    def prepare(self, grid: Grid, rng: np.random.Generator, draw: bool) -> Receiver:
        self._receiver_on = partial(Receiver, grid=grid, rng=rng, draw=draw)
        self._receiver = self._receiver_on(self.radio)
        return self._receiver

    def start_clock(self) -> None:
        self._began_s, self._radio_began_s = time.monotonic(), self.radio.elapsed_s

    @property
    def radio_time_s(self) -> float:
        return self.radio.elapsed_s - self._radio_began_s

    @property
    def time_s(self) -> float:
        return self.radio_time_s if self._info.virtual_clock else time.monotonic() - self._began_s

    @property
    def date(self) -> str | None:
        now = datetime.now().astimezone()
        return None if self._info.virtual_clock else now.isoformat(timespec="milliseconds")

    @property
    def can_reopen(self) -> bool:
        return self._opener is not None and not self._info.virtual_clock

    def move_costs_s(self) -> Floats:
        return self._receiver.planner.move_costs_s()

    def measure(self, query: Query) -> Capture:
        if self._backed_off_s is not None and self.time_s > self._backed_off_s + _BACK_OFF_S:
            self.reset()
        (capture,) = self._receiver.measure(query).captures
        if capture.gain_db < self._gain_db and self._backed_off_s is None:
            self._backed_off_s = self.time_s
        return capture

    def reset(self) -> None:
        """Assume nothing of how the radio is tuned, and go back to the full gain."""
        if self.radio.gain_db != self._gain_db:
            self.radio.set_gain(self._gain_db)
        planner, self._receiver = self._receiver.planner, self._receiver_on(self.radio)
        self._receiver.planner, self._backed_off_s = planner, None

    def reopen(self, query: Query, until_s: float) -> bool:
        """Try, ever less often, until the radio answers this query. False if time runs out."""
        assert self._opener
        wait_s = _FIRST_RETRY_S
        while True:
            with suppress(SdrsearchError):
                self._stack.close()
            time.sleep(max(min(wait_s, until_s - self.time_s), 0))
            if self.time_s >= until_s:
                return False
            wait_s = min(2 * wait_s, _LONGEST_RETRY_S)
            with suppress(SdrsearchError):
                radio, spent_s = self._stack.enter_context(self._opener()), self.radio_time_s
                self.radio, self._radio_began_s = radio, radio.elapsed_s - spent_s
                if radio.info.sample_rate_hz != self._info.sample_rate_hz:
                    break
                self.reset()
                self.measure(query)
                return True
        raise RadioError(
            f"{self._info.name} came back with another sample rate; give one with --sample-rate"
        )

    def close(self) -> None:
        self._stack.close()
