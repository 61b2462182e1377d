"""Things that go wrong on request."""

from collections import Counter
from collections.abc import Iterable

from sdrsearch.errors import InputError

KINDS = {
    "timeout": "a buffer is answered with a timeout",
    "overflow": "samples are lost before a buffer, and the status register says so",
    "error": "a buffer is answered with an I/O error",
    "short-read": "a buffer ends half way",
    "dead": "a buffer holds one value, as when the PLL is unlocked",
    "stall": "a buffer is never answered",
    "disconnect": "the connection drops during a buffer",
    "drop-write": "the connection drops before a written setting takes effect",
    "unplug": "from that buffer on, nothing is ever answered",
}
DEFAULT_EVERY = 10


class Faults:
    """Each is KIND or KIND:N, and strikes every Nth buffer (drop-write: every Nth write)."""

    def __init__(self, wanted: Iterable[str] = ()) -> None:
        self.struck: Counter[str] = Counter()
        """How often each has struck."""
        self._every: dict[str, int] = {}
        self._chances: Counter[str] = Counter()
        for text in [wanted] if isinstance(wanted, str) else wanted:
            self.add(text)

    def add(self, text: str) -> None:
        kind, _, every = text.strip().lower().replace("_", "-").partition(":")
        every = every or str(DEFAULT_EVERY)
        if kind not in KINDS or not (every.isdecimal() and len(every) < 10 and int(every)):
            raise InputError(
                f"--fault {text}: write KIND or KIND:N, with N from 1 and KIND one of "
                + ", ".join(KINDS)
            )
        self._every[kind] = int(every)

    def strikes(self, kind: str) -> bool:
        """Count one chance for that fault, and say whether it is taken."""
        if kind not in self._every:
            return False
        self._chances[kind] += 1
        due = self._chances[kind] % self._every[kind] == 0
        self.struck[kind] += due
        return due
