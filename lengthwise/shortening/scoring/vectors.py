"""A vector of floats for numba, whose own vectoriser can't keep a tile of sums in registers.

These are LLVM's generic vectors, so they compile for any processor. No index is checked.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_ASKED = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = get_host_cpu_features() if _ASKED is None else _ASKED
LANES = 32 if "+avx512f" in _FEATURES else 16  # two registers of x86, or four of ARM
SQUARE = LANES // 2  # the size of the square that `transpose` works on

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_FUSING = ["contract"]
_ROUNDER = 1.5 * 2**23  # adding it leaves a float's nearest integer in its last bits
_EXP2_SERIES = (1.32764720e-3, 9.67554133e-3, 5.55071327e-2, 2.40221197e-1, 6.93146967e-1, 1.00000007)


class _Vector(types.Type):
    pass


_VECTOR = _Vector("vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _instruction(result: types.Type) -> Callable[[Callable[..., Any]], Any]:
    """Let compiled code call `emit(builder, ...)`. An array arrives as `address(*index)`."""

    def declare(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            given = zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True)
            emitted = emit(builder, *(_argument(context, builder, *each) for each in given))
            return context.get_dummy_value() if result is types.void else emitted

        return intrinsic(lambda _, *kinds: (result(types.StarArgTuple.from_types(kinds)), generate))

    return declare


def _argument(context: Any, builder: Any, kind: types.Type, value: Any) -> Any:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        return lambda *index: cgutils.get_item_pointer(context, builder, kind, array, index)
    return context.cast(builder, value, kind, types.intp) if isinstance(kind, types.Integer) else value


def _shuffled(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(order))


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), value, _INT(0))
    return _shuffled(builder, first, first, [0] * LANES)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _folded(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while half := vector.type.count // 2:
        vector = combine(*(_shuffled(builder, vector, vector, [*range(at, at + half)]) for at in (0, half)))
    return builder.extract_element(vector, _INT(0))


def _read(builder: Any, address: Any, kind: Any = _FLOATS) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=4, typ=kind)


def _write(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


def _overload(operation: Callable[[Any, Any], Any], name: str) -> None:
    """Define an operator on vectors. Multiply and add may be fused, but nothing is reordered."""
    type_callable(operation)(lambda _: lambda left, right: _VECTOR if left == right == _VECTOR else None)
    lower_builtin(operation, _Vector, _Vector)(
        lambda _, builder, __, both: getattr(builder, name)(*both, flags=_FUSING)
    )


for _operation, _name in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _overload(_operation, _name)


@_instruction(_VECTOR)
def load(builder: Any, array: Any, *index: Any) -> Any:
    return _read(builder, array(*index))


@_instruction(_VECTOR)
def repeated(builder: Any, array: Any, *index: Any) -> Any:
    """Broadcast one element to every lane."""
    return _spread(builder, builder.load(array(*index)))


@_instruction(types.void)
def store(builder: Any, vector: Any, array: Any, *index: Any) -> None:
    _write(builder, array(*index), vector)


@_instruction(types.void)
def prefetch(builder: Any, array: Any, *index: Any) -> None:
    """Start fetching a vector into the second-level cache."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for line in range(0, LANES, 16):
        address = builder.bitcast(builder.gep(array(*index), [_INT(line)]), cgutils.voidptr_t)
        builder.call(fetch, [address, _INT(0), _INT(2), _INT(1)])


@_instruction(types.void)
def transpose(
    builder: Any, source: Any, column: Any, target: Any, target_row: Any, target_column: Any
) -> None:
    """Write to `target` the transpose of the square of `source` that begins at row 0 and `column`."""
    kind, half, whole = ir.VectorType(_FLOAT, SQUARE), SQUARE // 2, column.type
    rows = [_read(builder, source(whole(row), column), kind) for row in range(SQUARE)]
    weave = [lane + other for lane in range(half) for other in (0, SQUARE)]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [_shuffled(builder, *two, [at + lane for lane in weave]) for two in pairs for at in (0, half)]
    for number, row in enumerate(rows):
        _write(builder, target(builder.add(target_row, whole(number)), target_column), row)


@_instruction(_VECTOR)
def larger(builder: Any, first: Any, second: Any) -> Any:
    return _larger(builder, first, second)


@_instruction(types.float32)
def largest(builder: Any, vector: Any) -> Any:
    return _folded(builder, vector, partial(_larger, builder))


@_instruction(types.float32)
def total(builder: Any, vector: Any) -> Any:
    return _folded(builder, vector, builder.fadd)


@_instruction(_VECTOR)
def exp2(builder: Any, powers: Any) -> Any:
    """Return 2**x for each x <= 0, to within 3e-7. It is clamped at 2**-80, as smaller floats are slow."""
    powers = _larger(builder, _FLOATS(-80.0), powers)
    rounded = builder.fadd(powers, _FLOATS(_ROUNDER))
    fraction = builder.fsub(powers, builder.fsub(rounded, _FLOATS(_ROUNDER)))
    series = _FLOATS(_EXP2_SERIES[0])
    for term in _EXP2_SERIES[1:]:
        series = builder.fadd(builder.fmul(series, fraction, flags=_FUSING), _FLOATS(term), flags=_FUSING)
    exponent = builder.shl(builder.bitcast(rounded, _INTS), _INTS(23))
    return builder.bitcast(builder.add(builder.bitcast(series, _INTS), exponent), _FLOATS)
