"""Recorded full sweeps, played back one probed beam at a time."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sdrsearch.beams import checks
from sdrsearch.beams.beam import Beam
from sdrsearch.beams.codebook import Codebook
from sdrsearch.engine.checks import whole_number
from sdrsearch.errors import InputError
from sdrsearch_hardware.arrays.array import ArrayInfo, checked_index
from sdrsearch_hardware.arrays.tables import (
    ARRAY_SUFFIXES,
    linear_power,
    read_arrays,
    read_table,
    says_db,
)

PILOT_S = 1e-3  # a recording does not say how long a probe took


def read_sweeps(path: Path) -> NDArray[np.float64]:
    """Linear power as sweeps × beams."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        arrays = read_arrays(path)
        if len(arrays) != 1:
            raise InputError(f"{path} must hold just one array of numbers: sweeps × beams")
        [(name, values)] = arrays.items()
        sweeps, in_db = np.atleast_2d(checks.finite(str(path), values.squeeze())), says_db(name)
    else:
        table = read_table(path)
        sweeps, in_db = table.numbers(table.beam_columns()), table.says_db
    if sweeps.ndim != 2 or sweeps.shape[1] < 2:
        raise InputError(f"{path} has shape {sweeps.shape}; give sweeps × beams")
    return linear_power(sweeps, in_db, path)


def assumed_codebook(beams: int) -> Codebook:
    """For beams of which only the order is known: a typical kit's ±45° and 10° width."""
    return Codebook.from_angles(np.linspace(-45, 45, beams), max(10, 135 / (beams - 1)))


class RecordedArray:
    """Reveals one sweep, `row`, until it is advanced to the next."""

    def __init__(
        self, sweeps: NDArray[np.float64], codebook: Codebook, row: int = 0, name: str = "sweeps"
    ) -> None:
        if sweeps.shape[1] != len(codebook):
            raise InputError(
                f"{name} has {sweeps.shape[1]} beams in each sweep and the codebook has "
                f"{len(codebook)}; give one row for each sweep and one column for each beam"
            )
        self._sweeps, self.beams = sweeps, len(codebook)
        self._row = whole_number("--row", row, 0, len(sweeps) - 1)
        self.info = ArrayInfo(name, name, codebook, virtual_clock=True)
        self.elapsed_s = 0.0

    def measure(self, beam: Beam, /) -> float:
        power = self._power(beam)
        self.elapsed_s += PILOT_S
        return power

    def loss_db(self, beam: Beam) -> float:
        best = max(float(self._sweeps[self._row].max()), 1e-300)
        return 10 * (math.log10(best) - math.log10(max(self._power(beam), 1e-300)))

    def advance(self, seconds: float) -> bool:
        more = self._row + 1 < len(self._sweeps)
        self._row += more
        return more

    def close(self) -> None:
        """There is nothing to release."""

    def _power(self, beam: Beam) -> float:
        return float(self._sweeps[self._row, checked_index(beam, self.beams)])
