"""Window, FFT and squaring in one compiled pass, on several frames at a time.

The FFT is decimation in frequency, in place. Its lines come out of order, which costs nothing:
only their sums are put back in order. numba's cache does not notice a change to lanes.py.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sdrsearch_hardware.lanes import LANES, get, put, spread, times_i

_COS_72, _COS_144 = math.cos(0.4 * math.pi), math.cos(0.8 * math.pi)
_SIN_72, _SIN_144 = math.sin(0.4 * math.pi), math.sin(0.8 * math.pi)
_SIN_60 = math.sqrt(0.75)


def radices_of(size: int) -> list[int] | None:
    """The FFT's stages, or None if the size has a prime factor above 5."""
    radices = []
    for radix in (5, 3, 4, 2):
        while size % radix == 0:
            radices.append(radix)
            size //= radix
    return sorted(radices, key=(5, 3, 2, 4).index) if size == 1 else None


class CompiledWelch:
    def __init__(self, window: NDArray[np.float64], hop: int, radices: list[int]) -> None:
        size, self._hop = len(window), hop
        self._window, self._radices = window.astype(np.float32), np.array(radices)
        self._twiddles = np.exp(-2j * np.pi * np.arange(size) / size).astype(np.complex64)
        self._work, self._sums = _aligned(2 * LANES * size), _aligned(2 * LANES * size)
        self._place_of_line = np.arange(size).reshape(radices).T.ravel()
        self.add(np.zeros(2, np.float32), 0, np.zeros(2 * size))  # compile before samples flow

    def add(self, parts: NDArray[np.float32], frames: int, total: NDArray[np.float64]) -> int:
        """Add the squared parts of the first frames' lines to `total`. Returns how many frames."""
        frames -= frames % LANES
        samples = parts.view(np.uint64)
        samples.flags.writeable = False  # or read-only input would compile a second copy
        plan = self._window, self._radices, self._twiddles
        _add(samples, frames, self._hop, *plan, self._work, self._sums)
        _collect(self._sums, self._place_of_line, total)
        return frames


def _aligned(parts: int) -> NDArray[np.float32]:
    """No value straddles two cache lines."""
    spare = np.zeros(parts + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:parts]


@njit(cache=True, nogil=True)
def _add(
    samples: Any, frames: int, hop: int, window: Any, radices: Any, twiddles: Any, x: Any, sums: Any
) -> None:
    size, slots = len(window), x.view(np.uint64)
    for first in range(0, frames, LANES):
        for n in range(size):
            for lane in range(LANES):
                source = (first + lane) * hop + n
                slots[np.uint64(n * LANES + lane)] = samples[np.uint64(source)]
        for n in range(size):
            put(x, n, get(x, n) * spread(window[n]))
        gap, groups = size, 1
        for radix in radices:
            gap //= radix
            if radix == 4:
                _radix_4(x, gap, groups, twiddles)
            elif radix == 2:
                _radix_2(x, gap, groups, twiddles)
            elif radix == 3:
                _radix_3(x, gap, groups, twiddles)
            else:
                _radix_5(x, gap, groups, twiddles)
            groups *= radix
        for n in range(size):
            put(sums, n, get(sums, n) + get(x, n) * get(x, n))


@njit(cache=True)
def _collect(sums: Any, place_of_line: Any, total: Any) -> None:
    for line, place in enumerate(place_of_line):
        for part in range(2 * LANES):
            total[2 * line + part % 2] += sums[np.uint64(2 * LANES * place + part)]
    sums[:] = 0


@njit(inline="always")
def _turn(value: Any, twiddle: Any) -> Any:
    return value * spread(twiddle.real) + times_i(value) * spread(twiddle.imag)


@njit
def _radix_2(x: Any, gap: int, groups: int, twiddles: Any) -> None:
    for group in range(groups):
        for n in range(gap):
            at = 2 * group * gap + n
            a, b = get(x, at), get(x, at + gap)
            put(x, at, a + b)
            put(x, at + gap, _turn(a - b, twiddles[n * groups]))


@njit
def _radix_3(x: Any, gap: int, groups: int, twiddles: Any) -> None:
    for group in range(groups):
        for n in range(gap):
            at, step = 3 * group * gap + n, n * groups
            a, b, c = get(x, at), get(x, at + gap), get(x, at + 2 * gap)
            even, odd = a - (b + c) * spread(0.5), times_i(b - c) * spread(_SIN_60)
            put(x, at, a + (b + c))
            put(x, at + gap, _turn(even - odd, twiddles[step]))
            put(x, at + 2 * gap, _turn(even + odd, twiddles[2 * step]))


@njit
def _radix_4(x: Any, gap: int, groups: int, twiddles: Any) -> None:
    for group in range(groups):
        for n in range(gap):
            at, step = 4 * group * gap + n, n * groups
            a, b, c, d = get(x, at), get(x, at + gap), get(x, at + 2 * gap), get(x, at + 3 * gap)
            odd = times_i(b - d)
            a, b, c, d = (a + c) + (b + d), (a - c) - odd, (a + c) - (b + d), (a - c) + odd
            if gap > 1:
                b = _turn(b, twiddles[np.uint64(step)])
                c = _turn(c, twiddles[np.uint64(2 * step)])
                d = _turn(d, twiddles[np.uint64(3 * step)])
            put(x, at, a)
            put(x, at + gap, b)
            put(x, at + 2 * gap, c)
            put(x, at + 3 * gap, d)


@njit
def _radix_5(x: Any, gap: int, groups: int, twiddles: Any) -> None:
    for group in range(groups):
        for n in range(gap):
            at, step = 5 * group * gap + n, n * groups
            a, b, c = get(x, at), get(x, at + gap), get(x, at + 2 * gap)
            d, e = get(x, at + 3 * gap), get(x, at + 4 * gap)
            put(x, at, a + (b + e) + (c + d))
            even = a + (b + e) * spread(_COS_72) + (c + d) * spread(_COS_144)
            odd = times_i((b - e) * spread(_SIN_72) + (c - d) * spread(_SIN_144))
            put(x, at + gap, _turn(even - odd, twiddles[step]))
            put(x, at + 4 * gap, _turn(even + odd, twiddles[4 * step]))
            even = a + (b + e) * spread(_COS_144) + (c + d) * spread(_COS_72)
            odd = times_i((b - e) * spread(_SIN_144) - (c - d) * spread(_SIN_72))
            put(x, at + 2 * gap, _turn(even - odd, twiddles[2 * step]))
            put(x, at + 3 * gap, _turn(even + odd, twiddles[3 * step]))
