"""An open recording, whatever its container."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sdrsearch.errors import InputError
from sdrsearch_hardware.radio import Samples, quick_block

Fill = Callable[[int, NDArray[np.float32]], None]
"""Writes interleaved I and Q, from the given sample on, into the whole of the array."""

MAX_CENTER_HZ = 1e13
_LARGEST_VALUE = 1e12  # beyond it, power overflows float32
_MAX_BAD_SHARE = 0.01


@dataclass(frozen=True)
class Segment:
    """A stretch of the file taken at one tuning."""

    start: int
    samples: int
    center_hz: float | None


@dataclass(frozen=True)
class Contents:
    """What a container says about its samples, and the way to them."""

    format: str
    clips: bool
    sample_rate_hz: float | None
    segments: tuple[Segment, ...]
    reader: Callable[[], AbstractContextManager[Fill]]
    notes: tuple[str, ...] = ()


@dataclass
class Recording:
    path: Path
    format: str
    sample_rate_hz: float
    segments: tuple[Segment, ...]
    clips: bool
    """Whether the sample type has a full scale. Floats have none."""
    notes: list[str]
    """What the user should be told, such as that the file is cut short. Reading may add to it."""
    _reader: Callable[[], AbstractContextManager[Fill]] = field(repr=False)
    _swap_iq: bool = False

    @property
    def samples(self) -> int:
        return self.segments[-1].start + self.segments[-1].samples

    def blocks(self, start: int, samples: int, multiple_of: int = 1) -> Iterator[Samples]:
        """`samples` samples from `start` on, or as many as there are, as `Radio.capture` gives.

        The blocks follow one another with no gap. Each is valid until the next is asked for.
        """
        stop = min(start + samples, self.samples)
        size = quick_block(multiple_of)
        buffer = np.empty(2 * max(0, min(size, stop - start)), np.float32)
        try:
            with self._reader() as fill:
                for first in range(start, stop, size):
                    parts = buffer[: 2 * min(size, stop - first)]
                    fill(first, parts)
                    if not self.clips:
                        self._blank_bad_samples(parts, first)
                    if self._swap_iq:
                        parts[0::2], parts[1::2] = parts[1::2], parts[0::2].copy()
                    yield parts.view(np.complex64)
        except (OSError, EOFError) as error:
            raise InputError(f"cannot read {self.path}: {error}") from error

    def _blank_bad_samples(self, parts: NDArray[np.float32], first: int) -> None:
        with np.errstate(invalid="ignore"):
            if parts.max() < _LARGEST_VALUE and parts.min() > -_LARGEST_VALUE:
                return
            bad = ~(np.abs(parts) < _LARGEST_VALUE).reshape(-1, 2).all(axis=1)
        if bad.sum() > _MAX_BAD_SHARE * max(bad.size, min(self.samples, quick_block(1))):
            raise InputError(
                f"{self.path}: {bad.sum()} samples from sample {first + bad.argmax()} on are NaN, "
                f"infinite or huge, so it is damaged or not {self.format}; check --format"
            )
        parts.view(np.complex64)[bad] = 0
        if (note := "A few samples are NaN or infinite; they were read as 0.") not in self.notes:
            self.notes.append(note)
