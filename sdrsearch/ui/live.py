"""The dashboard of a running job.

It is a process of its own, at low priority, fed a copy of the events through a pipe. So nothing
that it or a browser does can hold up the job, which only puts each event in a queue.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from sdrsearch.errors import SdrsearchError

if TYPE_CHECKING:
    from sdrsearch.ui.glimpses import Glimpser

_MOST_WAITING_BYTES = 2**29
"""A page that falls this far behind is given up."""


class LivePage:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the job
        )
        assert self._process.stdout
        with self._process.stdout as announced:
            self.url = announced.readline().decode().strip()
        self._lines: SimpleQueue[bytes | Callable[[], object]] = SimpleQueue()
        self._queued_bytes = self._sent_bytes = 0
        self._glimpser: Glimpser | None = None
        self._feeder = threading.Thread(target=self._feed, daemon=True)
        self._feeder.start()
        if not self.url:
            self.close()
            raise SdrsearchError("the dashboard did not start; leave out --ui to run without it")

    def tell(self, event: Any) -> None:
        """The job's listener."""
        if not self._feeder.is_alive():
            return
        # By name, so that one job need not load another's code.
        name = type(event).__name__
        if name == "Watching":
            from sdrsearch.ui.glimpses import Glimpser

            self._glimpser = Glimpser(event.watcher)
        elif self._glimpser and name == "Capture":
            self._glimpser.hear(event)
            if self._glimpser.is_due and self._lines.empty():
                self._glimpse(self._glimpser)
            return
        elif self._glimpser and name in ("Finished", "Stopped"):
            self._glimpse(self._glimpser)
        line = _encoded(event)
        self._queued_bytes += len(line)
        self._lines.put(line)
        if self._queued_bytes - self._sent_bytes > _MOST_WAITING_BYTES:
            print("The dashboard cannot keep up, so the job goes on without it.", file=sys.stderr)
            self.close()

    def _glimpse(self, glimpser: "Glimpser") -> None:
        if make := glimpser.take():
            self._lines.put(make)

    def _feed(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while line := self._lines.get():
                if callable(line):
                    pipe.write(_encoded(line()))
                else:
                    self._sent_bytes += pipe.write(line)
                if self._lines.empty():
                    pipe.flush()

    def wait(self) -> None:
        self._process.wait()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._lines.put(b"")
        self._feeder.join()
        self._lines = SimpleQueue()


def _encoded(event: object) -> bytes:
    from sdrsearch.runs.journal import _ENCODER, _event_name, _stored_fields

    record = {"event": _event_name(type(event).__name__), **_stored_fields(event)}
    return f"{_ENCODER.encode(record)}\n".encode()


def _arriving() -> Iterator[dict[str, Any]]:
    from sdrsearch.runs.journal import _DECODER

    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):
            record = _DECODER.decode(line.decode())
            last = record["event"] in ("finished", "stopped")
            yield record
            if last:
                return


def _serve() -> None:
    """Until the pipe closes, which it also does if the job is killed."""
    from sdrsearch.ui.server import PageServer

    server = PageServer()
    print(server.url, flush=True)
    if hasattr(os, "nice"):
        os.nice(10)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    from sdrsearch.runs.journal import Run
    from sdrsearch.ui.session import Session

    records = _arriving()
    if header := next(records, None):
        server.session = Session(Run(Path("This run"), header), records, live=True)
        server.session.read()
    for _ in sys.stdin.buffer:
        pass


if __name__ == "__main__":
    _serve()
