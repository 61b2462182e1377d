"""Calibrate a Phaser's elements on a source at a known angle."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from sdrsearch.errors import InputError
from sdrsearch.files import Strict, validate_flags
from sdrsearch.jobs import radios
from sdrsearch.runs.journal import Record
from sdrsearch.units import Quantity, format_hz, parse_hz
from sdrsearch_hardware.arrays import phaser_calibration
from sdrsearch_hardware.arrays.array import ArraySettings
from sdrsearch_hardware.arrays.phaser import Phaser
from sdrsearch_hardware.arrays.phaser_calibration import ElementCalibration


class _Options(Strict):
    angle: float = Field(ge=-60, le=60)
    spacing_mm: float | None = Field(None, gt=0)


@dataclass(frozen=True)
class PhaserCalibration:
    file: str
    elements: ElementCalibration
    radio_time_s: float
    is_default: bool
    """Whether `align` uses it without being told to."""
    status: str = "finished"

    def to_json(self) -> Record:
        found = self.elements.model_dump(exclude={"format", "version"})
        return {
            "status": self.status,
            "file": self.file,
            **found,
            "radio_time_s": self.radio_time_s,
        }

    def describe(self) -> str:
        elements = self.elements
        rows = zip(elements.gains_db, elements.gain_codes, elements.phases_deg, strict=True)
        use = (
            "align uses it from now on" if self.is_default else "give it to align as --calibration"
        )
        return "\n".join(
            [
                f"Calibrated on the source at {format_hz(elements.frequency_hz)}.",
                "Element      Gain  Code    Phase",
                *(
                    f"{number:7d} {gain_db:6.1f} dB {code:5d} {phase_deg:7.1f}°"
                    for number, (gain_db, code, phase_deg) in enumerate(rows, 1)
                ),
                f"Stored in {self.file}; {use}.",
            ]
        )


def calibrate_phaser(
    array: str,
    out: str | Path | None = None,
    *,
    angle: float = 0.0,
    frequency: Quantity | None = None,
    spacing_mm: float | None = None,
    **radio_flags: Any,
) -> PhaserCalibration:
    """Measure `phaser:URI` with the source at `angle` degrees, and store the result as JSON."""
    scheme, _, address = array.partition(":")
    if scheme.lower() != "phaser":
        raise InputError(
            f"--array {array}: only a Phaser has elements to calibrate; use phaser:URI"
        )
    options = validate_flags(_Options, {"angle": angle, "spacing_mm": spacing_mm})
    if out is not None and Path(out).exists():
        raise InputError(f"{out} already exists and is kept; choose another name")
    given = {name: value for name, value in radio_flags.items() if value is not None}
    settings = ArraySettings(
        radios.radio_settings(validate_flags(radios.RadioOptions, given)),
        None if frequency is None else parse_hz(frequency, "--frequency"),
        options.spacing_mm and options.spacing_mm / 1000,
    )
    with closing(Phaser(address, settings, calibrated=False)) as phaser:
        elements = phaser.calibrate(options.angle)
    path = phaser_calibration.store(elements, None if out is None else Path(out))
    return PhaserCalibration(str(path), elements, phaser.elapsed_s, out is None)
