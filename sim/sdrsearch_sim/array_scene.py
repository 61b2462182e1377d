"""What a simulated array is and what it hears. See docs/beams.md."""

from typing import Annotated, Literal

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field

from sdrsearch.beams.codebook import Codebook, FrontEnd
from sdrsearch.beams.geometry import LinearArray, PlanarArray
from sdrsearch.files import Strict


def _in_order(span_s: tuple[float, float]) -> tuple[float, float]:
    if span_s[0] > span_s[1]:
        raise ValueError(f"{list(span_s)} ends before it starts; write [start, end]")
    return span_s


Angle = Annotated[float, Field(ge=-90, le=90)]
Speed = Annotated[float, Field(ge=-1e6, le=1e6)]
Span = Annotated[tuple[float, float], AfterValidator(_in_order)]
_ANY_CASE = BeforeValidator(lambda name: name.lower() if isinstance(name, str) else name)


class End(Strict):
    """One array."""

    elements: int = 16
    """In each row."""
    rows: int = 1
    spacing: float = 0.5
    phase_bits: int | None = None
    gain_bits: int | None = None
    phase_only: bool = False
    max_angle_deg: float = 60.0
    codebook: Annotated[Literal["dft", "hierarchical"] | None, _ANY_CASE] = None
    oversampling: int = 2
    gain_error_db: float = Field(default=0.0, ge=0, le=20)
    """The standard deviation over elements, as is the phase error."""
    phase_error_deg: float = Field(default=0.0, ge=0, le=360)

    def geometry(self) -> PlanarArray:
        limits = self.model_dump(include={"phase_bits", "gain_bits", "phase_only", "max_angle_deg"})
        if self.rows == 1:
            return LinearArray(self.elements, self.spacing, **limits)
        return PlanarArray(self.elements, self.rows, self.spacing, **limits)

    def front_end(self) -> FrontEnd:
        if self.codebook == "dft":
            return Codebook.dft(self.geometry(), self.oversampling)
        return Codebook.hierarchical(self.geometry()) if self.codebook else self.geometry()


class Pilot(Strict):
    coherent: bool = False
    averages: int = Field(default=1, ge=1, le=10**9)
    """The samples whose power one reading averages."""
    duration_s: float = Field(default=1e-3, gt=0, le=3600)
    switch_s: float = Field(default=1e-3, ge=0, le=3600)


class SignalPath(Strict):
    """An angle that is left out is drawn from the seed, evenly over the field of view."""

    angle_deg: Angle | None = None
    elevation_deg: Angle | None = None
    departure_deg: Angle | None = None
    departure_elevation_deg: Angle | None = None
    snr_db: float = Field(default=0.0, ge=-100, le=100)
    """In one element and one sample, as the mean over fading."""
    fading: Annotated[Literal["none", "rayleigh"], _ANY_CASE] = "none"
    coherence_s: float | None = Field(default=None, gt=0)
    """The time over which fading changes. With None it is drawn once."""
    speed_deg_s: Speed = 0.0
    """A moving path turns back at the edge of the field of view."""
    departure_speed_deg_s: Speed = 0.0
    blocked_s: list[Span] = Field(default_factory=list)
    blockage_db: float = Field(default=40.0, ge=0)


class ArrayScene(Strict):
    array: End = End()
    transmit: End | None = None
    pilot: Pilot = Pilot()
    paths: list[SignalPath] = Field(
        default_factory=list, validation_alias=AliasChoices("paths", "path"), max_length=1000
    )


BUILT_IN = {
    "array": {"elements": 32, "phase_bits": 6, "gain_error_db": 0.5, "phase_error_deg": 5},
    "paths": [
        {"angle_deg": 23.4, "snr_db": 6, "speed_deg_s": -4},
        {"angle_deg": -38.0, "snr_db": -4},
    ],
}
