"""A `Radio` on a Pluto."""

import errno
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdrsearch.errors import RadioError
from sdrsearch_hardware.exits import closed_at_exit, uninterrupted
from sdrsearch_hardware.iio_link import TIMEOUT_S, IioLink, import_libraries
from sdrsearch_hardware.lock import device_lock, refuse_if_held
from sdrsearch_hardware.pluto.controls import ADC, CALIBRATION_S, GAIN_RANGE_DB, Controls
from sdrsearch_hardware.power import CLIP_LEVEL
from sdrsearch_hardware.radio import (
    MAX_BLOCK_SAMPLES,
    RadioInfo,
    RadioSettings,
    Samples,
)
from sdrsearch_hardware.ranges import check_hz
from sdrsearch_hardware.soapy.discovery import FoundDevice

_FULL_SCALE = 2048
_USABLE_SHARE = 0.8
_SETTLE_SAMPLES, _SETTLE_S = 1024, 200e-6
_LONGEST_BUFFER_S = TIMEOUT_S / 5
_DEFAULT_KERNEL_BUFFERS = 4
_DEAD_SAMPLES = 64  # even at the least gain, the noise changes a value within so many


class PlutoRadio:
    """Each capture has a buffer of its own length, opened after the last change of a setting.

    So no queue holds older samples, whatever the firmware does, and none is taken to be dropped.
    """

    def __init__(self, uri: str, settings: RadioSettings, channels: Sequence[int] = ()) -> None:
        self._channels = channels or (settings.channel,)
        self._settings = settings
        self._buffer: Any = None
        self._buffer_samples = 0
        self._settled = False
        self.elapsed_s = 0.0
        self.gaps = 0
        """Two blocks join up if this is the same after each. On a Pluto they never do."""
        self._exits = ExitStack()
        try:
            self._open(uri)
        except BaseException:
            self.close()
            raise

    def _open(self, uri: str) -> None:
        try:
            self._link = link = IioLink(uri, "Pluto", "ip:192.168.2.1")
        except RadioError:
            if uri.startswith("usb:"):  # a unit that is open on USB does not answer at all
                refuse_if_held("pluto:")
            raise
        link.on_disconnect = self._abandon_buffer
        self._exits.callback(link.close)
        identity = f"pluto:{link.details.get('hw_serial') or uri}"
        self._exits.enter_context(device_lock(identity))
        self._exits.enter_context(closed_at_exit(self.close))
        self._controls = link.retrying(lambda: Controls(link, self._settings, self._channels))
        self._exits.callback(self._restore)
        link.retrying(self._configure)
        link.on_reconnect = self._configure
        controls, offset_hz = self._controls, self._settings.lo_offset_hz
        self._clock_ratio = 1 + self._settings.ppm * 1e-6
        low_hz, high_hz = (hz - offset_hz for hz in controls.tuning_range_hz)
        rate_hz = controls.sample_rate_hz
        self._settle_samples = max(_SETTLE_SAMPLES, math.ceil(_SETTLE_S * rate_hz))
        self.info = RadioInfo(
            name=link.details.get("hw_model", "Pluto"),
            identity=identity + (f":{self._settings.channel}" if self._settings.channel else ""),
            sample_rate_hz=rate_hz,
            usable_hz=min(_USABLE_SHARE * rate_hz, controls.bandwidth_hz),
            tuning_range_hz=(low_hz, high_hz),
            gain_range_db=GAIN_RANGE_DB,
            retune_s=3e-3,
        )

    def _configure(self) -> None:
        self._controls.apply()
        self._link.device(ADC).set_kernel_buffers_count(1)
        for channel in self._link.device(ADC).channels:
            channel.enabled = channel.index // 2 in self._channels

    def _restore(self) -> None:
        def first() -> None:
            self._flush()
            self._link.device(ADC).set_kernel_buffers_count(_DEFAULT_KERNEL_BUFFERS)
            with self._link.allowing(CALIBRATION_S):
                self._controls.restore_rate()

        with uninterrupted():
            self._link.close(first)

    @property
    def gain_db(self) -> float:
        return self._controls.gain_db

    def tune(self, center_hz: float) -> None:
        check_hz("frequency", center_hz, self.info.tuning_range_hz)
        low_hz, high_hz = self._controls.tuning_range_hz
        lo_hz = (center_hz + self._settings.lo_offset_hz) / self._clock_ratio
        check_hz("frequency, with --ppm,", round(lo_hz), (low_hz, high_hz))
        with self.changing():
            self._link.retrying(partial(self._controls.tune, lo_hz))

    def set_gain(self, gain_db: float) -> None:
        with self.changing():
            self._link.retrying(partial(self._controls.set_gain, gain_db))

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Around a change to what it hears: count the time, and let no older sample through."""
        started_s = time.perf_counter()
        try:
            self._flush()
            yield
        finally:
            self.elapsed_s += time.perf_counter() - started_s

    def _flush(self) -> None:
        self._settled = False
        self._destroy_buffer()

    def _destroy_buffer(self) -> None:
        """Now: a traceback may keep it alive, and libiio crashes if it outlives its context."""
        buffer, self._buffer = self._buffer, None
        if buffer is not None:
            handle, buffer._buffer = buffer._buffer, None
            self._link.iio._buffer_destroy(handle)

    def _abandon_buffer(self) -> None:
        if self._buffer is not None:
            self._buffer.cancel()  # or closing it would wait for the dead link
        self._flush()

    def capture(self, samples: int, multiple_of: int = 1) -> Iterator[Samples]:
        longest = min(MAX_BLOCK_SAMPLES, int(_LONGEST_BUFFER_S * self.info.sample_rate_hz))
        block = max(longest // multiple_of, 4) * multiple_of
        for first in range(0, samples, block):
            channels = self._read_channels(min(block, samples - first))
            yield channels[:, 0] if len(self._channels) == 1 else self._combine(channels)

    def _combine(self, channels: Samples) -> Samples:
        """The mean of two channels, held at full scale wherever either of them clips."""
        first, second = (np.ascontiguousarray(part).view(np.float32) for part in channels.T)
        mean = (first + second) / 2
        for part in (first, second):
            if (at_limit := np.abs(part) >= CLIP_LEVEL).any():
                mean[at_limit] = part[at_limit]
        return mean.view(np.complex64)

    def _read_channels(self, samples: int) -> Samples:
        """One contiguous block, as samples × channels."""
        counts = self._link.retrying(partial(self._read_counts, samples))
        self.gaps += 1
        return np.multiply(counts, np.float32(1 / _FULL_SCALE), dtype=np.float32).view(np.complex64)

    def _read_counts(self, samples: int) -> NDArray[np.int16]:
        link, rate_hz = self._link, self.info.sample_rate_hz
        skipped = 0 if self._settled else self._settle_samples
        size = -(-(skipped + samples) // 4) * 4  # the DMA moves whole words
        if self._buffer is None or size != self._buffer_samples:
            self._destroy_buffer()
            if size > 2 * _LONGEST_BUFFER_S * rate_hz:
                link.set_timeout(TIMEOUT_S + 3 * size / rate_hz)
            self._buffer, self._buffer_samples = link.iio.Buffer(link.device(ADC), size), size
        self.elapsed_s += size / rate_hz
        # pyadi-iio's rx() converts sample by sample to complex128, which is many times slower.
        self._buffer.refill()
        values = np.frombuffer(self._buffer.read(), "<i2")
        if len(values) != 2 * len(self._channels) * size:
            raise OSError(errno.EIO, "a buffer came short")
        counts = values.reshape(size, -1)
        if _is_dead(counts):
            raise OSError(errno.EIO, "its samples are constant, as when its PLL is unlocked")
        self._settled = True
        return counts[skipped : skipped + samples]

    def close(self) -> None:
        self._exits.close()


def _is_dead(counts: NDArray[np.int16]) -> bool:
    """A converter that is held at its limits is constant too, but that is clipping."""
    last = counts[-_DEAD_SAMPLES:]
    if len(last) < _DEAD_SAMPLES or (last != last[0]).any():
        return False
    return bool(
        np.abs(last[0]).max() < _FULL_SCALE - 1 and (counts[len(counts) // 2 :] == last[0]).all()
    )


def open_radio(address: str, settings: RadioSettings) -> PlutoRadio:
    """Open `pluto:LIBIIO_URI`."""
    return PlutoRadio(address, settings)


def list_devices(*, network: bool = False) -> list[FoundDevice]:
    """Plutos on USB. `network` also asks the local network, by mDNS."""
    _, iio = import_libraries()
    found = _scan(iio, None if network else b"usb")
    return [
        FoundDevice(f"pluto:{uri}", description)
        for uri, description in sorted(found.items())
        if "pluto" in description.lower() or "ad9361-phy" in description
    ]


def _scan(iio: Any, backends: bytes | None) -> dict[str, str]:
    """`iio.scan_contexts`, which cannot be kept to some backends."""
    try:
        scan = iio._create_scan_context(backends, 0)
    except OSError:
        return {}
    entries = POINTER(iio._ContextInfoPtr)()
    try:
        count = iio._get_context_info_list(scan, byref(entries))
    except OSError:  # as on a machine with no USB
        return {}
    finally:
        iio._destroy_scan_context(scan)
    found = {
        iio._context_info_get_uri(entry).decode(): iio._context_info_get_description(entry).decode()
        for entry in entries[:count]
    }
    iio._context_info_list_free(entries)
    return found
