"""Two-channel WAV, with I on the left."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from sdrsearch.errors import InputError
from sdrsearch_hardware.recordings.recording import Contents, Fill, Segment

_FORMATS = {"PCM_U8": "cu8", "PCM_16": "cs16", "PCM_24": "cs24", "PCM_32": "cs32"}
_FORMATS |= {"FLOAT": "cf32", "DOUBLE": "cf64"}


def read_wav(path: Path) -> Contents:
    with _sound_file(path) as wav:
        if wav.channels != 2 or wav.subtype not in _FORMATS:
            raise InputError(
                f"{path} holds {wav.channels}-channel {wav.subtype} audio, not IQ; "
                "record the baseband, which is two uncompressed channels"
            )
        return Contents(
            _FORMATS[wav.subtype],
            clips=wav.subtype.startswith("PCM"),
            sample_rate_hz=float(wav.samplerate),
            segments=(Segment(0, wav.frames, None),),
            reader=partial(_reader, path),
        )


@contextmanager
def _sound_file(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        # Given a name, soundfile goes by its extension; given a descriptor, by the header.
        with soundfile.SoundFile(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))) as wav:
            yield wav
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path} is not a readable WAV file: {error.error_string}") from error


@contextmanager
def _reader(path: Path) -> Iterator[Fill]:
    def fill(first: int, parts: NDArray[np.float32]) -> None:
        wav.seek(first)
        if 2 * len(wav.read(out=parts.reshape(-1, 2))) < len(parts):
            raise EOFError("it ends before its last sample")

    with _sound_file(path) as wav:
        yield fill
