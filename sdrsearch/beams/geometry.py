"""Arrays that take weights, and the weights that they can really form."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from sdrsearch.beams.beam import Complex
from sdrsearch.engine.checks import number_between, whole_number

MAX_ELEMENTS = 4096
_COMMON_PHASES = 8


@dataclass(frozen=True)
class PlanarArray:
    """A grid of elements, numbered row by row.

    Element (row m, column n) hears exp(j2π·spacing·(n·sin az·cos el + m·sin el)).
    """

    columns: int
    rows: int
    spacing: float = 0.5
    """Between elements, in wavelengths."""
    _: KW_ONLY
    phase_bits: int | None = None
    gain_bits: int | None = None
    """Amplitudes are multiples of 1/(2^bits − 1) of the largest."""
    phase_only: bool = False
    max_angle_deg: float = 60.0
    """Paths are sought this far from broadside, in azimuth and in elevation."""

    def __post_init__(self) -> None:
        name = "elements" if self.rows == 1 else "columns"
        object.__setattr__(self, "columns", whole_number(name, self.columns, 2, MAX_ELEMENTS))
        most_rows = MAX_ELEMENTS // self.columns
        object.__setattr__(self, "rows", whole_number("rows", self.rows, 1, most_rows))
        number_between("spacing (in wavelengths)", self.spacing, 0.05, 4)
        number_between("max_angle_deg", self.max_angle_deg, 1, 90)
        for name, bits in (("phase_bits", self.phase_bits), ("gain_bits", self.gain_bits)):
            if bits is not None:
                whole_number(name, bits, 1, 16)

    @property
    def elements(self) -> int:
        return self.columns * self.rows

    @property
    def is_limited(self) -> bool:
        """Whether some weights cannot be formed."""
        return bool(self.phase_only or self.phase_bits or self.gain_bits)

    def response(self, angle_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> Complex:
        """What each element hears of a unit path from each direction: (..., elements)."""
        azimuth, elevation = np.radians(angle_deg)[..., None], np.radians(elevation_deg)[..., None]
        row, column = np.divmod(np.arange(self.elements), self.columns)
        path = column * np.sin(azimuth) * np.cos(elevation) + row * np.sin(elevation)
        heard: Complex = np.exp(2j * np.pi * self.spacing * path)
        return heard

    def steer(self, angle_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> Complex:
        """The weights that point at each direction."""
        return self.match(self.response(angle_deg, elevation_deg))

    @property
    def has_coarse_phases(self) -> bool:
        """Finer phases than these cost a pencil beam under 0.02 dB."""
        return self.phase_bits is not None and self.phase_bits <= 4

    def match(self, responses: Complex) -> Complex:
        """The weights that hear each response best."""
        if not self.has_coarse_phases:
            return self.realise(responses)
        # A common phase changes nothing but how the phases round.
        turns = (np.arange(_COMMON_PHASES) + 0.5) / _COMMON_PHASES / 2 ** (self.phase_bits or 0)
        tries = self.realise(
            responses[..., None, :] * np.exp(2j * np.pi * turns[:, None]).astype(responses.dtype)
        )
        best = np.abs(np.vecdot(tries, responses[..., None, :])).argmax(axis=-1)
        return np.take_along_axis(tries, best[..., None, None], axis=-2)[..., 0, :]

    def realise(self, weights: Complex) -> Complex:
        """The nearest weights that the hardware can form, with unit norm along the last axis."""
        if self.is_limited:
            amplitude, phase = np.abs(weights), np.angle(weights)
            if self.phase_only:
                amplitude = np.ones_like(amplitude)
            elif self.gain_bits:
                steps = 2**self.gain_bits - 1
                amplitude = np.round(amplitude / amplitude.max(axis=-1, keepdims=True) * steps)
            if self.phase_bits:
                step = 2 * np.pi / 2**self.phase_bits
                phase = np.round(phase / step) * step
            weights = amplitude * (np.cos(phase) + 1j * np.sin(phase))  # quicker than np.exp
        unit: Complex = weights * np.vecdot(weights, weights).real[..., None] ** -0.5
        return unit


class LinearArray(PlanarArray):
    """One row of elements. At half a wavelength, element n hears exp(jπn sin φ)."""

    def __init__(
        self,
        elements: int,
        spacing: float = 0.5,
        *,
        phase_bits: int | None = None,
        gain_bits: int | None = None,
        phase_only: bool = False,
        max_angle_deg: float = 60.0,
    ) -> None:
        super().__init__(
            elements,
            1,
            spacing,
            phase_bits=phase_bits,
            gain_bits=gain_bits,
            phase_only=phase_only,
            max_angle_deg=max_angle_deg,
        )
