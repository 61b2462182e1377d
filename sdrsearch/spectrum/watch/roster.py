"""The emitters that are on the air, and what is remembered of those that were."""

import itertools
from collections import defaultdict
from dataclasses import replace

import numpy as np

from sdrsearch.spectrum.grouping import Group, group_emitters
from sdrsearch.spectrum.layout import Layout
from sdrsearch.spectrum.watch.evidence import Evidence
from sdrsearch.spectrum.watch.outlines import Outline
from sdrsearch.spectrum.watch.presence import LONGEST_PAUSE_S, Presence, Rules

_CORE_SLOTS_A_TUNING = 32
_SKIRT = 10.0
_GUARDS_A_CHANNEL = 40


class Roster:
    def __init__(self, layout: Layout, rules: Rules) -> None:
        self._layout, self._rules = layout, rules
        self.taken = np.zeros(layout.slots, np.int16)
        """By slot: how many emitters raise it."""
        self.last_heard_s = np.full(layout.slots, -np.inf)
        """By slot, for emitters that are gone."""
        self._pause_s = np.full(layout.slots, np.nan, np.float32)
        """By slot: the longest pause of the last emitter there, if that was a pulse."""
        self._snr = np.zeros(layout.slots, np.float32)
        # Dictionaries serve as ordered sets, so that a seed fixes the order of events.
        self.on_air: dict[Presence, None] = {}
        self.silent: dict[Presence, None] = {}
        self._in_tile: defaultdict[int, dict[Presence, None]] = defaultdict(dict)
        self._numbers = itertools.count(1)

    def _tiles(self, slots: slice) -> range:
        size = self._layout.tile_slots
        return range(slots.start // size, -(-slots.stop // size))

    def _near(self, slots: slice) -> list[Presence]:
        return list({each: None for tile in self._tiles(slots) for each in self._in_tile[tile]})

    def _enter(self, emitter: Presence) -> None:
        self.taken[emitter.slots] += 1
        for tile in self._tiles(emitter.slots):
            self._in_tile[tile][emitter] = None

    def _leave(self, emitter: Presence) -> None:
        self.taken[emitter.slots] -= 1
        for tile in self._tiles(emitter.slots):
            del self._in_tile[tile][emitter]

    def hear(self, evidence: Evidence, now_s: float, routine: bool) -> list[Presence]:
        """Returns the reported emitters that this shows to be gone."""
        gone = []
        for emitter in self._near(evidence.slots):
            emitter.hear(evidence, now_s, routine)
            self.silent.pop(emitter, None)
            if emitter.is_gone:
                self._leave(emitter)
                del self.on_air[emitter]
                self.last_heard_s[emitter.slots] = emitter.heard_s
                self._pause_s[emitter.slots] = emitter.pause_s if emitter.is_brief else np.nan
                gone.append(emitter)
            elif emitter.silent_since_s is not None:
                self.silent[emitter] = None
        return [emitter for emitter in gone if emitter.number]

    def admit(self, outline: Outline, now_s: float, settling_s: float) -> Presence | None:
        """Returns the emitter if it is one to report, and not a further part of a known one."""
        slots = outline.slots
        free = self.taken[slots] == 0
        if not free.any():
            return None
        self._snr[slots][free] = outline.snr[free]
        # What lies at its ends and is already known is a neighbour's.
        own = slots.start + np.flatnonzero(free)
        peak = int(own[np.argmax(self._snr[own])])
        slots = slice(int(own[0]), int(own[-1]) + 1)
        snr = min(float(self._snr[peak]), outline.group.snr)
        first = min(max(outline.group.first, (slots.start + 1) // 2), peak // 2)
        stop = max(min(outline.group.stop, (slots.stop + 1) // 2), (peak + 1) // 2 + 1)
        top = (
            outline.group.peak if slots.start <= 2 * outline.group.peak < slots.stop else peak // 2
        )
        group = Group(first, stop, min(max(top, first), stop - 1), outline.group.snr)

        strong = own[((own - peak) % 2 == 0) & (self._snr[own] >= min(snr / 3, snr))]
        core = strong[:: -(-min(len(strong), self._layout.reach) // _CORE_SLOTS_A_TUNING)]
        emitter = Presence(group, slots, core, float(self._snr[core].mean()), now_s, self._rules)
        emitter.top_bins = len(strong)
        for known in self._near(self._layout.around(peak, self._layout.width + len(free))):
            if self._is_part_of(known, emitter, now_s - known.appeared_s < settling_s):
                self._widen(known, emitter)
                return None
        if outline.is_swell and not outline.spills_in:
            return None
        pause_s = now_s - self.last_heard_s[peak]
        if pause_s <= LONGEST_PAUSE_S and not np.isnan(self._pause_s[peak]):
            emitter.pause_s = float(max(pause_s, self._pause_s[peak]))
        self._enter(emitter)
        self.on_air[emitter] = None
        emitter.number = None if outline.spills_in else next(self._numbers)
        return emitter if emitter.number else None

    def _is_part_of(self, known: Presence, new: Presence, came_together: bool) -> bool:
        """A neighbour that comes later is an emitter of its own, unless it is a faint edge."""
        faint = new.snr < max(known.snr / _SKIRT, 2 * self._rules.least_level)
        # Wide pulses are heard a tuning at a time.
        in_pieces = known.is_brief and 2 * known.group.bins > self._layout.apart
        if not (faint or ((came_together or in_pieces) and known.number)):
            return False
        left, right = sorted((known, new), key=lambda emitter: emitter.slots.start)
        gap_bins = int(right.slots.start - left.slots.stop + 1) // 2
        widest = max(known.group.bins, new.group.bins)
        if gap_bins <= 0 or gap_bins > widest:
            return gap_bins <= 0
        if max(known.snr, new.snr) < 2 * self._rules.least_level:
            return gap_bins < widest  # a faint emitter is found in patches
        narrowest = min(known.group.bins, new.group.bins)
        is_channel = 4 * narrowest > 3 * widest or narrowest > self._layout.reach
        guarded = right.group.first - left.group.stop > max(narrowest // _GUARDS_A_CHANNEL, 2)
        if is_channel and guarded and known.silent_since_s is None:
            return False  # too wide for a side lobe
        low, high = (left.slots.start + 1) // 2, (right.slots.stop + 1) // 2
        occupied = np.ones(high - low, bool)
        occupied[(left.slots.stop + 1) // 2 - low : (right.slots.start + 1) // 2 - low] = False
        snr = self._snr[2 * low : 2 * high : 2] * occupied
        return len(group_emitters(snr, occupied, occupied)) == 1

    def _widen(self, known: Presence, part: Presence) -> None:
        self._leave(known)
        known.slots = slice(
            min(known.slots.start, part.slots.start), max(known.slots.stop, part.slots.stop)
        )
        if part.snr >= known.snr / _SKIRT:
            stronger = max(known.group, part.group, key=lambda group: group.snr)
            known.group = replace(
                stronger,
                first=min(known.group.first, part.group.first),
                stop=max(known.group.stop, part.group.stop),
            )
        if part.snr >= known.snr / 3:
            known.core = np.union1d(known.core, part.core)
            known.top_bins += part.top_bins
        self._enter(known)
