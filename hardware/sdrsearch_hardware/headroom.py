"""Lowering the gain until a tuning no longer clips."""

from sdrsearch_hardware.power import Spectrum
from sdrsearch_hardware.radio import Radio

MOST_CLIPPED = 1e-4
"""The share of I and Q values that may lie at the converter's limits."""
GAIN_STEP_DB = 10.0


def backed_off(radio: Radio, heard: Spectrum) -> bool:
    """Lower the gain by a step if `heard` clipped. False if it did not, or no gain is left."""
    lowest_db, before_db = radio.info.gain_range_db[0], radio.gain_db
    if heard.clipped <= MOST_CLIPPED or before_db <= lowest_db:
        return False
    radio.set_gain(max(before_db - GAIN_STEP_DB, lowest_db))
    return radio.gain_db < before_db
