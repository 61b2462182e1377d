"""A front end that is switched by beam index, with any radio reading the power."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from sdrsearch.beams.beam import Beam
from sdrsearch.beams.codebook import Codebook
from sdrsearch.engine.checks import number_between, whole_number
from sdrsearch.errors import RadioError
from sdrsearch_hardware.arrays.array import ArrayInfo, checked_index, checked_transmit
from sdrsearch_hardware.power import Welch, band_energies
from sdrsearch_hardware.radio import Radio

_MOST_CLIPPED = 0.01


@dataclass(frozen=True)
class Kit:
    """One end's stored beams, and the function that selects one."""

    select: Callable[[int], object]
    codebook: Codebook
    settle_s: float = 1e-3
    first_index: int = 0
    """The kit's own number for the codebook's first beam."""


class SwitchedArray:
    """`frequency_hz` is where the radio hears the pilot, and `width_hz` how much to take in.

    The caller keeps the radio and closes it, unless it hands over `resources` to be closed.
    """

    def __init__(
        self,
        radio: Radio,
        kit: Kit,
        frequency_hz: float,
        *,
        width_hz: float | None = None,
        samples: int = 4096,
        transmit: Kit | None = None,
        resources: ExitStack | None = None,
    ) -> None:
        usable_hz, rate_hz = radio.info.usable_hz, radio.info.sample_rate_hz
        width_hz = usable_hz / 4 if width_hz is None else width_hz
        number_between("the pilot's width in Hz", width_hz, rate_hz / 2**14, usable_hz)
        self._welch = Welch(max(64, 2 ** math.ceil(math.log2(4 * rate_hz / width_hz))))
        least = self._welch.samples_for(1)
        self._samples = whole_number("the pilot's samples", samples, least, 2**28)
        # The pilot is kept off DC where there is room.
        offset_hz = min(usable_hz / 4, (usable_hz - width_hz) / 2)
        edges_hz = offset_hz + np.array([[-0.5], [0.5]]) * width_hz
        self._edge_lines = edges_hz / rate_hz * self._welch.fft_size
        radio.tune(frequency_hz - offset_hz)
        self._radio, self._resources = radio, resources or ExitStack()
        self._kits = [kit, transmit] if transmit else [kit]
        self._selected: list[int | None] = [None] * len(self._kits)
        self._switching_s = 0.0
        self.info = ArrayInfo(
            f"switched kit on {radio.info.name}",
            radio.info.identity,
            kit.codebook,
            transmit.codebook if transmit else None,
            frequency_hz=frequency_hz,
        )

    @property
    def elapsed_s(self) -> float:
        return self._radio.elapsed_s + self._switching_s

    def steer(self, beam: Beam) -> None:
        beams = [beam, checked_transmit(beam)] if len(self._kits) == 2 else [beam]
        indices = [
            checked_index(b, len(k.codebook)) for b, k in zip(beams, self._kits, strict=True)
        ]
        began_s, settle_s = time.perf_counter(), None
        for end, (kit, index) in enumerate(zip(self._kits, indices, strict=True)):
            if index != self._selected[end]:
                self._selected[end] = None  # unknown, if the switch fails
                kit.select(index + kit.first_index)
                self._selected[end], settle_s = index, max(settle_s or 0.0, kit.settle_s)
        if settle_s is not None:
            time.sleep(settle_s)
            self._switching_s += time.perf_counter() - began_s

    def measure(self, beam: Beam, /) -> float:
        self.steer(beam)
        self._radio.set_gain(self._radio.gain_db)  # drops the samples queued before the switch
        spectrum = self._welch.listen(self._radio, self._samples)
        if spectrum.clipped > _MOST_CLIPPED:
            raise RadioError(
                f"{spectrum.clipped:.0%} of the samples clip, so strong beams all read alike; "
                "lower --gain"
            )
        if not spectrum.power.any():
            raise RadioError(f"{self._radio.info.name} gave only zeros; check its cable and gain")
        return float(band_energies(spectrum.power, self._edge_lines[0], self._edge_lines[1])[0])

    def close(self) -> None:
        self._resources.close()
