"""A tuning's shoulders also hear what lies one sample rate away, beyond its other end."""

import numpy as np
from numpy.typing import NDArray

from sdrsearch.spectrum.layout import Floats, Layout, Mask


class Aliases:
    def __init__(
        self, layout: Layout, rate_slots: float, searched: Mask, taken: NDArray[np.int16]
    ) -> None:
        """`taken` is by slot, and above 0 where an emitter is on the air."""
        self._layout, self._searched, self._taken = layout, searched, taken
        offsets = np.arange(-layout.reach, layout.reach + 1)
        self._shoulders = np.flatnonzero(np.abs(offsets) > layout.flat_reach)
        beyond = offsets[self._shoulders]
        self._sources = np.rint(beyond - np.sign(beyond) * rate_slots).astype(int)

    def deafened(self, by_offset: Floats, center: int) -> Floats:
        """With 0 where a known emitter, or a frequency that is not watched, may fold in."""
        if not len(self._sources):
            return by_offset
        sources = center + self._sources
        quiet = self._searched.take(sources, mode="clip") > self._taken.take(sources, mode="clip")
        quiet &= sources % self._layout.slots == sources
        # In the middle of a wide signal, what folds in is that signal.
        if quiet.all() or self._taken[self._layout.around(center, self._layout.reach)].all():
            return by_offset
        by_offset = by_offset.copy()
        by_offset[self._shoulders] *= quiet
        return by_offset
