"""Eight floats as one value inside kernels. As doubles they fill a cache line.

A loop over a few dozen tasks is too short for the compiler to vectorise well by itself, so
kernels take tasks eight at a time and say so. LLVM maps the type onto any processor.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from polytask._numerics.layout import LANES

# Untyped, since kernels call an intrinsic without its first argument.
intrinsic: Any = extending.intrinsic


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


@intrinsic
def zero_lanes(typing: Any, array: Any) -> Any:
    """In the precision of the array."""
    lanes = _Lanes(array.dtype)
    return lanes(array), lambda context, *_: context.get_constant_null(lanes)


@intrinsic
def load_lanes(typing: Any, array: Any, line: Any) -> Any:
    """The `line`-th run of eight values in a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store_lanes(typing: Any, array: Any, line: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _Lanes(array.dtype)), emit


@intrinsic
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


@intrinsic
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
