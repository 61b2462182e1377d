"""Two-channel WAV, with I on the left."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from sdrsearch.errors import InputError
from sdrsearch_hardware.recordings.raw import PART_TYPES, interleaved_reader
from sdrsearch_hardware.recordings.recording import Contents, Fill, Segment

_FORMATS = {"PCM_U8": "cu8", "PCM_16": "cs16", "PCM_24": "cs24", "PCM_32": "cs32"}
_FORMATS |= {"FLOAT": "cf32", "DOUBLE": "cf64"}
_MAX_CHUNKS = 1000
_AUXI = struct.Struct("<H30xI")  # a start and a stop time, each led by its year, then the centre


@dataclass
class _Chunks:
    center_hz: float | None = None
    overrun_from: int | None = None
    """Where the samples start, if they run on past the length that the header gives."""


def read_wav(path: Path, use_center: bool) -> Contents:
    chunks = _read_chunks(path)
    center_hz = chunks.center_hz if use_center else None
    with _sound_file(path) as wav:
        if wav.channels != 2 or wav.subtype not in _FORMATS:
            raise InputError(
                f"{path} holds {wav.channels}-channel {wav.subtype} audio, not IQ; "
                "record the baseband, which is two uncompressed channels"
            )
        contents = Contents(
            _FORMATS[wav.subtype],
            clips=wav.subtype.startswith("PCM"),
            sample_rate_hz=float(wav.samplerate),
            segments=(Segment(0, wav.frames, center_hz),),
            reader=partial(_reader, path),
        )
    if (start := chunks.overrun_from) is None:
        return contents
    if contents.format not in PART_TYPES:
        raise InputError(
            f"{path} is longer than its header says; repair it with `sox --ignore-length`"
        )
    part_type = np.dtype(PART_TYPES[contents.format])
    samples = (path.stat().st_size - start) // (2 * part_type.itemsize)
    return replace(
        contents,
        segments=(Segment(0, samples, center_hz),),
        reader=partial(interleaved_reader, lambda: path.open("rb"), part_type, 1, 0, ((0, start),)),
        notes=("The header gives too short a length, so the file was read to its end.",),
    )


def _read_chunks(path: Path) -> _Chunks:
    """What libsndfile leaves out.

    A recorder that is killed, or that passes 4 GiB, leaves too short a length in the header.
    """
    chunks, size = _Chunks(), path.stat().st_size
    with path.open("rb") as file:
        is_riff, position, data_start = file.read(4) == b"RIFF", 12, None
        for _ in range(_MAX_CHUNKS):
            file.seek(position)
            if len(head := file.read(8 + _AUXI.size)) < 8 or head[:3] in (b"ID3", b"TAG"):
                break
            name, length = struct.unpack_from("<4sI", head)
            if is_riff and data_start and not (re.fullmatch(rb"[\w ]{4}", name) and length < size):
                chunks.overrun_from = data_start
                break
            # Only a chunk straight after the samples shows that they have ended.
            data_start = position + 8 if name == b"data" else None
            if name == b"auxi" and min(length, len(head) - 8) >= _AUXI.size:
                year, center_hz = _AUXI.unpack_from(head, 8)
                if 1990 < year < 2200 and center_hz:  # SDR Console puts XML here instead
                    chunks.center_hz = float(center_hz)
            position += 8 + length + length % 2
    return chunks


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
