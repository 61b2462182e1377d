"""One process per device."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import filelock
import platformdirs

from sdrsearch.errors import RadioError
from sdrsearch.files import writing

_REMEDY = "wait for that process or end it"


@contextmanager
def device_lock(identity: str) -> Iterator[None]:
    """Hold the device, or raise RadioError naming who does. The lock dies with its process."""
    note = _folder() / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.holder"
    with ExitStack() as held:
        with writing(note.parent):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()
            try:
                held.enter_context(_lock_of(note))
            except filelock.Timeout:
                holder = _read(note) or f"{identity} is in use by another process"
                raise RadioError(f"{holder}; {_REMEDY}") from None
            held.callback(note.write_text, "")
            note.write_text(f"{identity} is in use by {_this_process()}", "utf-8", "replace")
        yield


def refuse_if_held(identity_prefix: str) -> None:
    """For kinds of device that vanish from the list while they are open, and so have no name."""
    for note in _folder().glob("*.holder"):
        if (holder := _read(note)).startswith(identity_prefix):
            try:
                with _lock_of(note):
                    pass
            except filelock.Timeout:
                raise RadioError(f"{holder}; {_REMEDY}") from None


def _folder() -> Path:
    return platformdirs.user_state_path("sdrsearch") / "locks"


def _lock_of(note: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(note.with_suffix(".lock"), timeout=0, thread_local=False)


def _read(note: Path) -> str:
    return note.read_text("utf-8", "replace")


def _this_process() -> str:
    program = " ".join([Path(sys.argv[0]).name, *sys.argv[1:2]])
    return f"process {os.getpid()} ({program}) since {datetime.now():%Y-%m-%d %H:%M:%S}"
