"""A numba value that holds a few complex64 numbers side by side, in one SIMD register.

numba does not vectorise an FFT's butterflies by itself. LLVM maps this type to whatever the
processor has. An array of them is a flat float32 array, indexed in whole values.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 4

_VECTOR = ir.VectorType(ir.FloatType(), 2 * LANES)
_INDICES = ir.VectorType(ir.IntType(32), 2 * LANES)
_FUSE = ["contract"]
# Callers leave out the first parameter, which a type checker cannot know.
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


class _LanesType(types.Type):
    pass


_TYPE = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)  # type: ignore[no-untyped-call]


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, index = (
        context.make_array(signature.args[0])(context, builder, arguments[0]),
        arguments[1],
    )
    part = builder.gep(array.data, [builder.mul(index, index.type(2 * LANES))])
    return builder.bitcast(part, _VECTOR.as_pointer())


@_intrinsic
def get(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _TYPE(array, types.intp), emit


@_intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, _TYPE), emit


@_intrinsic
def spread(_: Any, number: Any) -> Any:
    """A real number in every part, to scale by."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INDICES(None))

    return _TYPE(types.float32), emit


@_intrinsic
def times_i(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        partners = _INDICES([part ^ 1 for part in range(2 * LANES)])
        swapped = builder.shuffle_vector(arguments[0], arguments[0], partners)
        return builder.fmul(swapped, _VECTOR([-1.0, 1.0] * LANES), flags=_FUSE)

    return _TYPE(_TYPE), emit


def _define_part_by_part(function: Any, instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FUSE)

        return _TYPE(_TYPE, _TYPE), emit

    @overload(function)
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        return (lambda left, right: apply(left, right)) if left == right == _TYPE else None


_define_part_by_part(operator.add, "fadd")
_define_part_by_part(operator.sub, "fsub")
_define_part_by_part(operator.mul, "fmul")
