"""Find the frequency of a Phaser's source."""

import sdrsearch
from sdrsearch.errors import RadioError
from sdrsearch.units import format_hz
from sdrsearch_hardware.arrays.phaser_receiver import (
    SOURCE_BAND_HZ,
    TUNING_RANGE_HZ,
    PhaserReceiver,
)
from sdrsearch_hardware.ranges import check_hz

_NEAR_HZ = 5e6  # a free-running source is seldom where its label says
_TUNING_MARGIN_HZ = 100e6
_BIN_HZ = 100e3
_MIN_SNR_DB = -6.0
_ERROR = 1e-3


def find_source(receiver: PhaserReceiver, near_hz: float | None, seed: int) -> float:
    """Search with one element. A source too faint for that is taken to be at `near_hz`."""
    band_hz = SOURCE_BAND_HZ
    if near_hz is not None:
        low_hz, high_hz = TUNING_RANGE_HZ
        check_hz("--frequency", near_hz, (low_hz + _TUNING_MARGIN_HZ, high_hz - _TUNING_MARGIN_HZ))
        band_hz = (near_hz - _NEAR_HZ, near_hz + _NEAR_HZ)
    result = sdrsearch.find(
        receiver,
        band=band_hz,
        bin=min(_BIN_HZ, receiver.info.sample_rate_hz / 64),
        min_snr=_MIN_SNR_DB,
        error=_ERROR,
        seed=seed,
        save=False,
    )
    if result.status == "found":
        return result.emitters[0].peak_hz
    if near_hz is None:
        raise RadioError(
            f"the Phaser hears no source from {format_hz(band_hz[0])} to {format_hz(band_hz[1])}; "
            "switch it on and face it at the array, or give --frequency"
        )
    return near_hz
