"""The ADALM-Pluto, through pyadi-iio."""

from sdrsearch_hardware.pluto.radio import PlutoRadio, list_devices, open_radio

__all__ = ["PlutoRadio", "list_devices", "open_radio"]
