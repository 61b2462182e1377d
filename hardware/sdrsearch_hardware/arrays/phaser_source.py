"""Find the frequency of a Phaser's source."""

from sdrsearch.errors import InputError
from sdrsearch_hardware.arrays.phaser_receiver import PhaserReceiver


def find_source(receiver: PhaserReceiver, near_hz: float | None, seed: int) -> float:
    if near_hz is None:
        raise InputError("give the source's frequency with --frequency")
    return near_hz
