"""Eight floats as one value inside kernels. As doubles they fill a cache line.

A loop over a few dozen tasks is too short for the compiler to vectorise well by itself, so
kernels take tasks eight at a time and say so. LLVM maps the type onto any processor.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from polytask._numerics.layout import LANES


def _intrinsic(in_python: Callable[..., Any]) -> Callable[[Any], Any]:
    """`in_python` is the same operation, for NUMBA_DISABLE_JIT=1."""
    is_compiled = not config.DISABLE_JIT  # type: ignore[attr-defined]
    return extending.intrinsic if is_compiled else lambda _: in_python


def _line(array: Any, line: Any) -> Any:
    return array.reshape(-1, LANES)[line]


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        element = manager.lookup(numba_type.dtype).get_value_type()
        super().__init__(manager, numba_type, ir.VectorType(element, LANES))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    vector = context.get_value_type(_Lanes(signature.args[0].dtype))
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [args[1]])


@_intrinsic(lambda array: np.zeros(LANES, array.dtype))
def zero_lanes(typing: Any, array: Any) -> Any:
    """In the precision of the array."""
    lanes = _Lanes(array.dtype)
    return lanes(array), lambda context, *_: context.get_constant_null(lanes)


@_intrinsic(lambda array, line: _line(array, line).copy())
def load_lanes(typing: Any, array: Any, line: Any) -> Any:
    """The `line`-th run of eight values in a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _Lanes(array.dtype)(array, types.intp), emit


@_intrinsic(lambda array, line, values: np.copyto(_line(array, line), values))
def store_lanes(typing: Any, array: Any, line: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _Lanes(array.dtype)), emit


@_intrinsic(np.multiply)
def multiply(typing: Any, first: Any, second: Any) -> Any:
    return first(first, second), lambda context, builder, signature, args: builder.fmul(*args)


@_intrinsic(lambda total, factor, values: total + factor * values)
def add_scaled(typing: Any, total: Any, factor: Any, values: Any) -> Any:
    """`total + factor * values`, for a scalar factor."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        blank = ir.Constant(args[0].type, ir.Undefined)
        first = builder.insert_element(blank, args[1], ir.IntType(32)(0))
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [0] * LANES)
        factors = builder.shuffle_vector(first, blank, everywhere)
        product = builder.fmul(factors, args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return total(total, total.dtype, total), emit


@_intrinsic(lambda array, index: None)
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of `array[index]` ahead of its use."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(data, [args[1]]), pointer)
        builder.call(function, [address, word(0), word(3), word(1)])  # To read, soon, as data.

    return types.void(array, types.intp), emit
