"""Open a radio by its URI."""

from sdrsearch import plugins
from sdrsearch.errors import InputError
from sdrsearch_hardware.radio import Radio, RadioSettings


def names_radio(uri: str) -> bool:
    """True for a live or simulated radio, False for what can only be a recording's path."""
    return uri.partition(":")[0].lower() in plugins.installed("radios")


def open_radio(uri: str, settings: RadioSettings) -> Radio:
    """Hand what follows the scheme to that scheme's driver. The caller closes the radio."""
    scheme, _, address = uri.partition(":")
    drivers = plugins.installed("radios")
    if scheme.lower() not in drivers:
        raise InputError(f"--radio {uri}: no such driver; use one of {', '.join(sorted(drivers))}")
    radio: Radio = drivers[scheme.lower()].load()(address, settings)
    return radio
