"""`Lanes`, eight floats that kernels treat as one, and `Tile`, a vector or matrix of them in memory.

A kernel is written for one study and runs eight of the same shape side by side. Arithmetic and comparisons work lane
by lane, and a plain number stands for eight copies of itself. LLVM turns this into whatever vector instructions the
processor has. No operation is reordered or fused unless `fma` asks for it, so results repeat exactly.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from polyarm.arrays import Floats

LANES = 8

Lanes: TypeAlias = Any
Mask: TypeAlias = Any
Tile: TypeAlias = Any

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)
_ADDRESS = ir.IntType(64)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, element: Any) -> None:
        self.element = element
        super().__init__(name)


class _Tile(types.Type):  # type: ignore[misc]
    pass


_lanes, _mask, _tile = _Vector("Lanes", ir.DoubleType()), _Vector("Mask", ir.IntType(1)), _Tile("Tile")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(vector.element, LANES))


@register_model(_Tile)
class _TileModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: _Tile) -> None:
        super().__init__(manager, tile, [("start", types.CPointer(types.float64)), ("columns", types.intp)])


def aligned_zeros(rows: int) -> Floats:
    """Memory for a tile of `rows` entries, aligned to a cache line."""
    spare = np.zeros((rows + 1) * LANES)
    skip = -spare.ctypes.data % (8 * LANES) // 8
    return spare[skip : skip + rows * LANES]


def _vector_of(builder: Any, values: list[Any]) -> Any:
    vector = _FLOATS(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INDEX(lane))
    return vector


def _widen(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, _Vector):
        return value
    return _vector_of(builder, [context.cast(builder, value, kind, types.float64)] * LANES)


def _lanewise(build: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's form of code generator, from one that takes the builder and vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(builder, *(_widen(context, builder, *pair) for pair in zip(signature.args, values, strict=True)))

    return generate


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _llvm(name: str) -> Callable[..., Any]:
    return _lanewise(lambda builder, *values: _call(builder, f"llvm.{name}.v{LANES}f64", *values))


def _define_operator(function: Any, result: Any, build: Callable[..., Any]) -> None:
    type_callable(function)(lambda context: lambda left, right: result if _lanes in (left, right) else None)
    for operands in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *operands)(_lanewise(build))


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _prefix in ("", "i"):
        _define_operator(getattr(operator, _prefix + _name), _lanes, getattr(ir.IRBuilder, _instruction))
_define_operator(operator.lt, _mask, lambda builder, left, right: builder.fcmp_ordered("<", left, right))
_define_operator(operator.gt, _mask, lambda builder, left, right: builder.fcmp_ordered(">", left, right))
for _function, _generate in ((operator.neg, _lanewise(ir.IRBuilder.fneg)), (abs, _llvm("fabs"))):
    type_callable(_function)(lambda context: lambda value: _lanes if value == _lanes else None)
    lower_builtin(_function, _Vector)(_generate)


def _primitive(define: Callable[..., Any]) -> Any:
    return intrinsic(define)


@_primitive
def splat(typing: Any, value: Any) -> Any:
    """A number in every lane."""
    return _lanes(value), _lanewise(lambda builder, vector: vector)


@_primitive
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return _lanes(mask, chosen, otherwise), _lanewise(ir.IRBuilder.select)


@_primitive
def fma(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend, in one instruction where there is one."""
    return _lanes(left, right, addend), _llvm("fmuladd")


@_primitive
def sqrt(typing: Any, value: Any) -> Any:
    return _lanes(value), _llvm("sqrt")


@_primitive
def shift_bits(typing: Any, value: Any, places: Any) -> Any:
    """The float whose bits are those of `value` moved left, or right if `places` is negative."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shift = builder.shl if places.literal_value > 0 else builder.lshr
        moved = shift(builder.bitcast(values[0], _BITS), _BITS([abs(places.literal_value)] * LANES))
        return builder.bitcast(moved, _FLOATS)

    return (_lanes(value, places), generate) if isinstance(places, types.IntegerLiteral) else None


@_primitive
def join_bits(typing: Any, left: Any, right: Any) -> Any:
    """The float whose bits are set in either."""

    def build(builder: Any, *vectors: Any) -> Any:
        return builder.bitcast(builder.or_(*(builder.bitcast(vector, _BITS) for vector in vectors)), _FLOATS)

    return _lanes(left, right), _lanewise(build)


@_primitive
def lane(typing: Any, value: Any, index: Any) -> Any:
    """One lane, as a number."""
    return types.float64(value, types.intp), lambda context, builder, signature, values: builder.extract_element(
        *values
    )


@_primitive
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes, added in halves."""

    def build(builder: Any, vector: Any) -> Any:
        for half in (4, 2, 1):
            order = ir.VectorType(_INDEX, LANES)([index ^ half for index in range(LANES)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, order))
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(value), _lanewise(build)


def _make_tile(context: Any, builder: Any, start: Any, columns: Any) -> Any:
    made = cgutils.create_struct_proxy(_tile)(context, builder)
    made.start, made.columns = start, columns
    return made._getvalue()


def _address(builder: Any, source: Any, index: Any) -> Any:
    """Of an entry, given its position or its row and column."""
    if isinstance(index.type, ir.ArrayType):
        row, column = cgutils.unpack_tuple(builder, index)
        index = builder.add(builder.mul(row, builder.extract_value(source, 1)), column)
    return builder.gep(builder.extract_value(source, 0), [builder.mul(index, index.type(LANES))])


@_primitive
def tile(typing: Any, array: Any) -> Any:
    """A contiguous float array seen as a vector of `Lanes`. Indices are not checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        return _make_tile(context, builder, start, context.get_constant(types.intp, 1))

    return (_tile(array), generate) if array.dtype == types.float64 and array.layout == "C" else None


@_primitive
def matrix(typing: Any, source: Any, start: Any, columns: Any) -> Any:
    """The part of a tile from entry `start`, in rows of `columns`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _make_tile(context, builder, _address(builder, values[0], values[1]), values[2])

    return _tile(source, types.intp, types.intp), generate


@_primitive
def after(typing: Any, source: Any, start: Any) -> Any:
    """The part of a tile from entry `start`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _make_tile(context, builder, _address(builder, *values), builder.extract_value(values[0], 1))

    return _tile(source, types.intp), generate


@_primitive
def numbers(typing: Any, source: Any) -> Any:
    """A tile's memory as plain numbers, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_value(values[0], 0)

    return types.CPointer(types.float64)(source), generate


@_primitive
def address_of(typing: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(builder.extract_value(values[0], 0), _ADDRESS)

    return types.int64(source), generate


@_primitive
def tile_at(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.inttoptr(values[0], ir.DoubleType().as_pointer())
        return _make_tile(context, builder, start, context.get_constant(types.intp, 1))

    return _tile(types.int64), generate


@_primitive
def array_at(typing: Any, address: Any, length: Any, dtype: Any) -> Any:
    """A vector in memory that somebody else owns. `numba.carray` would need reference counts."""
    kind = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        size = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        start = builder.inttoptr(values[0], array.data.type)
        context.populate_array(array, data=start, shape=[values[1]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(types.int64, types.intp, dtype), generate


@_primitive
def call_at(typing: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    """Call the `compiling.Callback` at an address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [_ADDRESS] * 3)
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.float64(types.int64, types.int64, types.int64, types.int64), generate


@_primitive
def gather(typing: Any, source: Any, indices: Any, row: Any) -> Any:
    """The numbers of a tile at the positions in one row of `indices`, whose rows are eight long."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table = context.make_array(indices)(context, builder, values[1]).data
        first = builder.gep(table, [builder.mul(values[2], values[2].type(LANES))])
        places = [builder.load(builder.gep(first, [_INDEX(lane)])) for lane in range(LANES)]
        start = builder.extract_value(values[0], 0)
        return _vector_of(builder, [builder.load(builder.gep(start, [place])) for place in places])

    return (_lanes(source, indices, types.intp), generate) if indices.layout == "C" else None


def _keep_loop_rolled(builder: Any) -> None:
    """Loops over tiles mostly run a few times, and LLVM's unrolling for long runs costs more than they do.

    This emits no instruction, but a `convergent` call may not be copied into the remainder of an unrolled loop.
    """
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=("convergent", "readnone"))


def _entry_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    _keep_loop_rolled(builder)
    kind = signature.args[1]
    wanted = types.UniTuple(types.intp, 2) if isinstance(kind, types.BaseTuple) else types.intp
    index = context.cast(builder, values[1], kind, wanted)
    return builder.bitcast(_address(builder, values[0], index), _FLOATS.as_pointer())


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_entry_pointer(context, builder, signature, values), align=8)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = _widen(context, builder, signature.args[2], values[2])
    builder.store(value, _entry_pointer(context, builder, signature, values), align=8)
    return context.get_dummy_value()


type_callable(operator.getitem)(lambda context: lambda source, index: _lanes if source == _tile else None)
type_callable(operator.setitem)(lambda context: lambda target, index, value: types.none if target == _tile else None)
lower_builtin(operator.getitem, _Tile, types.Any)(_load)
lower_builtin(operator.setitem, _Tile, types.Any, types.Any)(_store)
