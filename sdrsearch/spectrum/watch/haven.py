"""The current best free channel."""

import numpy as np
from scipy.ndimage import distance_transform_cdt

from sdrsearch.spectrum import channels
from sdrsearch.spectrum.contrast import Term
from sdrsearch.spectrum.layout import Mask
from sdrsearch.spectrum.watch.evidence import Evidence
from sdrsearch.spectrum.watch.roster import Roster

_ERROR = 0.001
_LOOKS_A_PASS = 4


class Haven:
    """The channel that has been quiet longest, and then lies farthest from any emitter.

    It is named once each of its slots is shown to be empty, and kept until an emitter takes it.
    """

    def __init__(self, searched: Mask, channel_bins: int, roster: Roster) -> None:
        self._searched, self._bins, self._roster = searched, channel_bins, roster
        self._free_nats = channels.free_nats(1, _ERROR / channel_bins)
        self.first: int | None = None
        """The first bin of the channel, while there is one."""
        self._slots: slice | None = None
        """Of that channel, or of the one on trial."""
        self._log_miss = np.zeros(2 * channel_bins - 1)
        self._passed_over_s = np.full(len(searched), -np.inf)
        self._due_s = 0.0
        self._turn = 0

    def hear(self, evidence: Evidence) -> None:
        if self._slots and self.first is None:
            offsets = np.arange(self._slots.start, self._slots.stop) - evidence.first
            heard = (offsets >= 0) & (offsets < len(evidence.snr))
            self._log_miss[heard] += evidence.terms[Term.LOG_MISS, offsets[heard]]

    def review(self, now_s: float, pass_s: float, settled: bool, idle: bool) -> None:
        """`settled` is false while an edge is sought, and `idle` while any alarm is open."""
        if self._slots and self._roster.taken[self._slots].any():
            self.drop()
        elif self._slots and self._log_miss.max() >= self._free_nats:
            self._passed_over_s[self._slots] = now_s
            self.drop()
        elif self._slots and settled and self._log_miss.max() <= -self._free_nats:
            self.first = self._slots.start // 2
        # The first passes show what is already on the air.
        if not self._slots and idle and now_s >= max(self._due_s, 2 * pass_s):
            self._slots, self._log_miss[:] = self._choose(), 0
            self._due_s = now_s if self._slots else now_s + pass_s

    def drop(self) -> None:
        self.first, self._slots, self._due_s = None, None, 0.0

    def _choose(self) -> slice | None:
        usable = self._searched & (self._roster.taken == 0)
        used_s = np.maximum(self._roster.last_heard_s, self._passed_over_s).clip(-1)
        used_s = channels.worst_in_channels(np.where(usable, used_s, 1e30), self._bins)
        if used_s.min() >= 1e30:
            return None
        room = distance_transform_cdt(np.pad(usable, 1))[1:-1]
        crowding = channels.worst_in_channels(-room, self._bins)
        first = 2 * int(np.lexsort((crowding, used_s))[0])
        return slice(first, first + 2 * self._bins - 1)

    def wanted(self, now_s: float, pass_s: float, width: int) -> int | None:
        """A slot to listen to: the channel is heard more often than the rest of the band."""
        if not self._slots or now_s < self._due_s:
            return None
        start = int(self._slots.start)
        if self.first is None:
            return start + int(np.argmax(self._log_miss))
        parts = -(-2 * len(self._log_miss) // width)
        self._due_s, self._turn = now_s + pass_s / _LOOKS_A_PASS, (self._turn + 1) % parts
        return start + len(self._log_miss) * (2 * self._turn + 1) // (2 * parts)
