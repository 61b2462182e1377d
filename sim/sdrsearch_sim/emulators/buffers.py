"""A Pluto's receive buffers, and the kernel's queue that makes them stale."""

import errno
from collections import deque
from collections.abc import Callable

import numpy as np

from sdrsearch_hardware.radio import Samples
from sdrsearch_sim.emulators.faults import Faults
from sdrsearch_sim.frontend import Clock

FULL_SCALE = 2048
_MAX_KERNEL_BUFFERS = 64
_STATUS_REGISTER, _OVERFLOW_BIT = 0x80000088, 4

Source = Callable[[int], list[Samples]]
"""Gives that many samples of each channel, as heard at the moment when it was made."""


class KernelBuffers:
    """Opening fills every kernel buffer at once, and with several, each read refills one at once.

    A single buffer is refilled only when it is next asked for, so it is fresh after the first read.
    """

    def __init__(
        self, now: Callable[[], Source], rate_hz: Callable[[], float], clock: Clock, faults: Faults
    ) -> None:
        self._now, self._rate_hz, self._clock, self._faults = now, rate_hz, clock, faults
        self.count = 4
        self.overflowed = False
        self._filled: deque[Source] = deque()
        self._refills_ahead = False
        self._samples = self._mask = 0

    def set_count(self, count: int) -> None:
        if not 1 <= count <= _MAX_KERNEL_BUFFERS:
            raise OSError(errno.EINVAL, "no such count")
        self.count = count

    def open(self, samples: int, mask: int) -> None:
        if self._samples:
            raise OSError(errno.EBUSY, "another client has the buffer")
        self._samples, self._mask, self._refills_ahead = samples, mask, self.count > 1
        self._clock.catch_up()
        self._filled.extend([self._now()] * self.count)

    def read(self) -> bytes:
        # In real time, a queue lets the reader fall behind by its length before samples are lost.
        slack_s = len(self._filled) * self._samples / self._rate_hz() * self._refills_ahead
        self.overflowed |= self._clock.catch_up(slack_s)
        source = self._filled.popleft() if self._filled else self._now()
        if self._refills_ahead:
            self._filled.append(self._now())
        if self._faults.strikes("overflow"):
            self._clock.spend(self._samples / self._rate_hz())
            self.overflowed = True
        parts = [part for iq in source(self._samples) for part in (iq.real, iq.imag)]
        enabled = [part for bit, part in enumerate(parts) if self._mask >> bit & 1]
        counts = np.empty((self._samples, len(enabled)), "<i2")
        for column, part in enumerate(enabled):
            counts[:, column] = np.clip(np.rint(part * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1)
        if self._faults.strikes("dead"):
            counts[:] = 3
        return counts.tobytes()

    def write_register(self, text: str) -> None:
        """`ADDRESS VALUE`. Writing the status register's overflow bit clears it."""
        address, *value = (int(word, 0) for word in text.split())
        if address == _STATUS_REGISTER and value and value[0] & _OVERFLOW_BIT:
            self.overflowed = False

    def read_register(self) -> str:
        return f"0x{_OVERFLOW_BIT * self.overflowed:X}"

    def close(self) -> None:
        # Buffers that were filled and never read took radio time too.
        self._clock.elapsed_s += len(self._filled) * self._samples / self._rate_hz()
        self._filled.clear()
        self._samples = 0
