"""Two instructions that numba doesn't emit by itself, for loops over a few dozen classes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lengthwise.linear.constants import VECTOR_FLOATS

LANES = VECTOR_FLOATS
_intrinsic: Any = intrinsic  # its annotations count the typing context among a caller's arguments


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any, item: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [position]), item.as_pointer())


@_intrinsic
def add_scaled(_: Any, target: Any, target_at: Any, source: Any, source_at: Any, factor: Any) -> Any:
    """Add `factor` times 8 floats of the source to 8 of the target. Positions are flat indices."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)
        written = _address(context, builder, target, values[0], values[1], vector)
        read = _address(context, builder, source, values[2], values[3], vector)
        factors = vector(ir.Undefined)
        for lane in range(LANES):
            factors = builder.insert_element(factors, values[4], cgutils.int32_t(lane))
        scaled = builder.fmul(builder.load(read, align=4), factors)
        builder.store(builder.fadd(builder.load(written, align=4), scaled), written, align=4)

    return types.void(target, types.intp, source, types.intp, types.float32), emit


@_intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start bringing an item into the processor's cache. The position is a flat index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], cgutils.int8_t)
        number = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])  # to read data, kept in all levels

    return types.void(array, types.intp), emit
