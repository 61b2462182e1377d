"""A Pluto that keeps its power while the link is down."""

import errno

import pytest

from sdrsearch.errors import RadioError
from sdrsearch_hardware import iio_link, pluto
from sdrsearch_hardware.radio import RadioSettings


def test_it_is_left_as_it_was_first_found(emulated_pluto, monkeypatch, caplog):
    def unplugged(*_):
        raise OSError(errno.EPIPE, "Broken pipe")

    emulator = emulated_pluto()
    found = emulator.settings()
    radio = pluto.open_radio(emulator.uri, RadioSettings(sample_rate_hz=2e6))
    with monkeypatch.context() as link_down:
        link_down.setattr(iio_link.IioLink, "_connect", unplugged)
        link_down.setattr(iio_link.IioLink, "write", unplugged)
        with pytest.raises(RadioError, match="lost"):
            radio.tune(433e6)
        radio.close()
    assert "could not be put back" in caplog.text
    assert emulator.settings() != found
    pluto.open_radio(emulator.uri, RadioSettings(sample_rate_hz=2e6)).close()
    assert emulator.settings() == found
