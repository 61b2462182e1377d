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


@contextmanager
def device_lock(identity: str) -> Iterator[None]:
    """Hold the device, or raise RadioError naming who does. The lock dies with its process."""
    folder = platformdirs.user_state_path("sdrsearch") / "locks"
    stem = folder / hashlib.sha256(identity.encode()).hexdigest()[:24]
    note = stem.with_suffix(".holder")
    with ExitStack() as held:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            note.touch()
            try:
                lock = filelock.FileLock(stem.with_suffix(".lock"), timeout=0, thread_local=False)
                held.enter_context(lock)
            except filelock.Timeout:
                holder = note.read_text("utf-8", "replace") or "another process"
                raise RadioError(
                    f"{identity} is in use by {holder}; wait for that process or end it"
                ) from None
            held.callback(os.truncate, note, 0)
            note.write_text(_this_process(), "utf-8", "replace")
        yield


def _this_process() -> str:
    program = " ".join([Path(sys.argv[0]).name, *sys.argv[1:2]])
    return f"process {os.getpid()} ({program}) since {datetime.now():%Y-%m-%d %H:%M:%S}"
