"""Lowering the gain until a tuning no longer clips."""

from sdrsearch_hardware.power import Spectrum
from sdrsearch_hardware.radio import Radio

MOST_CLIPPED = 1e-4
"""The share of I and Q values that may lie at the converter's limits."""
_GAIN_STEP_DB = 10.0


def lower_gain_db(radio: Radio, gain_db: float, heard: Spectrum) -> float | None:
    """The gain to try next if `heard` clipped. None if it did not, or no gain is left."""
    lowest_db = radio.info.gain_range_db[0]
    if heard.clipped <= MOST_CLIPPED or gain_db <= lowest_db:
        return None
    return max(gain_db - _GAIN_STEP_DB, lowest_db)


def backed_off(radio: Radio, heard: Spectrum) -> bool:
    """Lower the gain by a step if `heard` clipped. False if it did not, or no gain is left."""
    before_db = radio.gain_db
    if (gain_db := lower_gain_db(radio, before_db, heard)) is not None:
        radio.set_gain(gain_db)
    return radio.gain_db < before_db
