"""A `Radio` on a Pluto."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref
from functools import partial
from typing import Any

from sdrsearch.errors import RadioError
from sdrsearch_hardware.exits import closed_at_exit
from sdrsearch_hardware.iio_link import IioLink, import_libraries
from sdrsearch_hardware.lock import device_lock, refuse_if_held
from sdrsearch_hardware.pluto.controls import ADC, CALIBRATION_S, GAIN_RANGE_DB, Controls
from sdrsearch_hardware.pluto.stream import DEFAULT_KERNEL_BUFFERS, Stream
from sdrsearch_hardware.radio import RadioInfo, RadioSettings, Samples
from sdrsearch_hardware.ranges import check_hz
from sdrsearch_hardware.soapy.discovery import FoundDevice

_USABLE_SHARE = 0.8


class PlutoRadio:
    def __init__(self, uri: str, settings: RadioSettings, channels: Sequence[int] = ()) -> None:
        self._channels = channels or (settings.channel,)
        self._settings = settings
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
        self._stream = Stream(link, self._channels)
        link.on_disconnect = self._stream.abandon
        self._exits.callback(link.close)
        identity = f"pluto:{link.details.get('hw_serial') or uri}"
        self._exits.enter_context(device_lock(identity))
        self._exits.enter_context(closed_at_exit(self.close))
        self._controls = link.retrying(lambda: Controls(link, self._settings, self._channels))
        self._exits.callback(self._restore)
        link.retrying(self._controls.apply)
        link.on_reconnect = self._controls.apply
        controls, offset_hz = self._controls, self._settings.lo_offset_hz
        self._clock_ratio = 1 + self._settings.ppm * 1e-6
        low_hz, high_hz = (hz - offset_hz for hz in controls.tuning_range_hz)
        self._stream.sample_rate_hz = rate_hz = controls.sample_rate_hz
        self.info = RadioInfo(
            name=link.details.get("hw_model", "Pluto"),
            identity=identity + (f":{self._settings.channel}" if self._settings.channel else ""),
            sample_rate_hz=rate_hz,
            usable_hz=min(_USABLE_SHARE * rate_hz, controls.bandwidth_hz),
            tuning_range_hz=(low_hz, high_hz),
            gain_range_db=GAIN_RANGE_DB,
            retune_s=3e-3,
        )

    def _restore(self) -> None:
        def first() -> None:
            self._stream.flush()
            self._link.device(ADC).set_kernel_buffers_count(DEFAULT_KERNEL_BUFFERS)
            with self._link.allowing(CALIBRATION_S):
                self._controls.restore_rate()

        self._link.close(first)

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
        with self._stream.charged():
            self._stream.flush()
            yield

    def capture(self, samples: int, multiple_of: int = 1) -> Iterator[Samples]:
        return self._stream.capture(samples, multiple_of) if samples else iter(())

    def close(self) -> None:
        self._exits.close()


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
