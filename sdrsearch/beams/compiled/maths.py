"""How the loops are compiled, and the arithmetic that they share."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

F4 = np.float32  # a plain number would widen the sums to double precision, at half the speed
_LEAST_SCORE = -50  # below the best; products of smaller numbers underflow, which is slow
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_Function = TypeVar("_Function", bound=Callable[..., Any])


def inlined(function: _Function) -> _Function:
    """A part of other loops. Python must not call it."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return cast(_Function, njit(**options)(function))


def compiled(*signatures: str) -> Callable[[_Function], _Function]:
    """With its types stated, a loop is compiled or loaded on import, never between two pilots."""
    decorator: Any = njit(list(signatures), cache=True, **_OPTIONS)
    return decorator  # type: ignore[no-any-return]


@inlined
def log(x: Any) -> Any:
    """Good to single precision. Unlike the C library's, it runs on a whole SIMD register."""
    bits = F4(x).view(np.int32)
    twos = np.int32(bits - 0x3F3504F3) >> 23  # so that the rest lies from 1/√2 to √2
    rest = np.int32(bits - (twos << 23)).view(np.float32)
    s = (rest - F4(1)) / (rest + F4(1))
    series = F4(2) + s * s * (F4(0.66655) + s * s * F4(0.41202))
    return F4(np.int32(twos)) * F4(math.log(2)) + s * series


@inlined
def exp(x: Any) -> Any:
    """As `log`, for x from −80 to 80."""
    twos = np.floor(x * F4(1 / math.log(2)) + F4(0.5))
    r = x - twos * F4(math.log(2))
    series = F4(1) + r * (F4(0.49999) + r * (F4(1 / 6) + r * (F4(0.04192) + r * F4(1 / 120))))
    return (F4(1) + r * series) * np.int32((np.int32(twos) + 127) << 23).view(np.float32)


@inlined
def squared(x: Any) -> Any:
    """|x|², for a real or a complex number."""
    return x.real * x.real + x.imag * x.imag


@inlined
def confusion(squared_gap: Any, first: Any, second: Any) -> Any:
    """The Bhattacharyya coefficient of two normal laws, whose variances are given."""
    weight = F4(1) / (first + second)
    alike = math.sqrt(F4(2) * math.sqrt(first) * math.sqrt(second) * weight)
    return alike * exp(-min(F4(0.25) * weight * squared_gap, F4(50)))


@inlined
def largest(values: Any) -> Any:
    """Compared as integers, which vectorises."""
    top = np.int32(-(2**31))
    for index in range(len(values)):
        bits = F4(values[index]).view(np.int32)
        top = max(top, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
    return np.int32(top ^ ((top >> 31) & 0x7FFFFFFF)).view(np.float32)


@inlined
def normalise(joint: Any, mass: Any) -> Any:
    """Turn scores into probabilities. Gives the log of their sum, and where the highest is."""
    top, best_level = F4(-1e38), 0
    for level in range(len(joint)):
        highest = largest(joint[level])
        if highest > top:
            top, best_level = highest, level
    best = 0
    while best < len(mass) - 1 and joint[best_level, best] != top:
        best += 1
    for index in range(len(mass)):
        mass[index] = 0
    for level in range(len(joint)):
        row = joint[level]
        for index in range(len(row)):
            row[index] = exp(max(row[index] - top, F4(_LEAST_SCORE)))
            mass[index] += row[index]
    total = 0.0
    for index in range(len(mass)):
        total += mass[index]
    share = F4(1 / total)
    for index in range(len(mass)):
        mass[index] *= share
    for level in range(len(joint)):
        for index in range(len(mass)):
            joint[level, index] *= share
    return top + math.log(total), best_level, best
