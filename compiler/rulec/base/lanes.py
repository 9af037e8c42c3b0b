"""A set of rows in vector registers, a bit for each row. For use inside kernels only.

numba leaves it to LLVM whether a loop becomes vector code, and it seldom does for these. The operations are plain
LLVM vectors, so they compile on any processor. No index is checked.
"""

import sys
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

if config.DISABLE_JIT or sys.byteorder != "little":
    raise ImportError("sets of rows in registers need compiled code on a little-endian processor")

WORDS = 8
LANES = 64 * WORDS

_WORD, _BYTE = ir.IntType(64), ir.IntType(8)
_VECTOR = ir.VectorType(_WORD, WORDS)


def vector_type(name: str, vector: Any) -> Any:
    """A numba type whose values are LLVM vectors."""
    kind = type(name, (types.Type,), {})
    register_model(kind)(lambda manager, instance: models.PrimitiveModel(manager, instance, vector))
    return kind(name)


def aligned(count: int, dtype: Any) -> NDArray[Any]:
    """Zeros that start a line of the processor's cache."""
    room = np.zeros(count + 64, dtype)
    return room[-room.ctypes.data % 64 // room.itemsize :]


_lanes = vector_type("lanes", _VECTOR)


def operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function that builds LLVM code callable from kernels. An array is passed to it as its address."""

    def define(build: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            given = (
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(parameters, arguments, strict=True)
            )
            built = build(builder, *given)
            return context.get_dummy_value() if result is types.void else built

        typed = result(*parameters), generate
        # numba reads the number of arguments from the signature of the typing function.
        return intrinsic([lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed][len(parameters) - 1])  # type: ignore[no-any-return]

    return define


def place_in(builder: Any, address: Any, kind: Any, index: Any) -> Any:
    index = ir.Constant(_WORD, index) if isinstance(index, int) else index
    return builder.gep(builder.bitcast(address, kind.as_pointer()), [index])


def repeated(builder: Any, value: Any, count: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, _WORD(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(ir.IntType(32), count), None))


@operation(_lanes, types.uint64[::1], types.intp)
def load(builder: Any, sets: Any, index: Any) -> Any:
    return builder.load(place_in(builder, sets, _VECTOR, index), align=8)


@operation(types.void, types.uint64[::1], types.intp, _lanes)
def store(builder: Any, sets: Any, index: Any, rows: Any) -> None:
    builder.store(rows, place_in(builder, sets, _VECTOR, index), align=8)


@operation(_lanes, types.boolean)
def all_if(builder: Any, condition: Any) -> Any:
    return repeated(builder, builder.sext(condition, _WORD), WORDS)


both = operation(_lanes, _lanes, _lanes)(ir.IRBuilder.and_)
either = operation(_lanes, _lanes, _lanes)(ir.IRBuilder.or_)
differing = operation(_lanes, _lanes, _lanes)(ir.IRBuilder.xor)


@operation(types.uint64, types.intp, types.float64)
def at_most(builder: Any, address: Any, cut: Any) -> Any:
    """A bit for each of the 64 doubles at an address. Masking each result is quicker than packing them."""
    doubles = ir.VectorType(ir.DoubleType(), 4)
    words = ir.VectorType(_WORD, 4)
    start = builder.inttoptr(address, doubles.as_pointer())
    cuts = repeated(builder, cut, 4)
    bits = words(None)
    for run in range(15, -1, -1):
        holds = builder.fcmp_ordered("<=", builder.load(builder.gep(start, [_WORD(run)]), align=1), cuts)
        bits = builder.or_(
            bits, builder.and_(builder.sext(holds, words), words([1 << 4 * run + at for at in range(4)]))
        )
    return reduce(builder.or_, (builder.extract_element(bits, _WORD(at)) for at in range(4)))


@operation(types.void, types.intp)
def fetch_ahead(builder: Any, address: Any) -> None:
    """Ask the cache for 64 doubles. The address need not be valid."""
    number = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), number, number, number])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for line in range(0, 8 * 64, 64):
        place = builder.inttoptr(builder.add(address, _WORD(line)), _BYTE.as_pointer())
        builder.call(prefetch, [place, number(0), number(3), number(1)])


@operation(types.float64, types.intp)
def double_at(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, ir.DoubleType().as_pointer()), align=1)


@operation(types.void, types.uint16[::1], types.uint64[::1], types.intp)
def append_byte(builder: Any, numbers: Any, digits: Any, is_later: Any) -> None:
    """Give each row's number a byte from 8 sets, which are its binary digits. Row 8 * j + b has number 64 * b + j.

    That order lets the bits of all bytes be transposed at once.
    """
    sets = [builder.load(place_in(builder, digits, _VECTOR, digit), align=8) for digit in range(8)]
    for step, pattern in ((1, 0x55), (2, 0x33), (4, 0x0F)):
        shift = _VECTOR([step] * WORDS)
        mask = _VECTOR([pattern * 0x0101010101010101] * WORDS)
        for low in (digit for digit in range(8) if not digit & step):
            swapped = builder.and_(builder.xor(builder.lshr(sets[low], shift), sets[low + step]), mask)
            sets[low + step] = builder.xor(sets[low + step], swapped)
            sets[low] = builder.xor(sets[low], builder.shl(swapped, shift))
    run = ir.VectorType(ir.IntType(16), 64)
    places = [place_in(builder, numbers, run, bit) for bit in range(8)]
    bytes_ = [builder.zext(builder.bitcast(rows, ir.VectorType(_BYTE, 64)), run) for rows in sets]
    with builder.if_else(builder.trunc(is_later, ir.IntType(1))) as (later, first):
        with later:
            for place, byte in zip(places, bytes_, strict=True):
                builder.store(
                    builder.or_(builder.shl(builder.load(place, align=2), run([8] * 64)), byte), place, align=2
                )
        with first:
            for place, byte in zip(places, bytes_, strict=True):
                builder.store(byte, place, align=2)


@intrinsic  # type: ignore[untyped-decorator]
def add_looked_up(_context: Any, totals: Any, table: Any, numbers: Any, groups: Any) -> Any:
    """Add to some groups of 8 totals the items of the table that `append_byte` has numbered, a group at a time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = zip(signature.args[:3], arguments, strict=False)
        sums, items, places = (context.make_array(kind)(context, builder, array).data for kind, array in arrays)
        vector = ir.VectorType(context.get_data_type(table.dtype), 8)
        add = builder.fadd if isinstance(table.dtype, types.Float) else builder.add
        with cgutils.for_range(builder, arguments[3]) as loop:
            addends = vector(None)
            for bit in range(8):
                number = builder.load(builder.gep(places, [builder.add(loop.index, _WORD(64 * bit))]))
                item = builder.load(builder.gep(items, [builder.zext(number, _WORD)]))
                addends = builder.insert_element(addends, item, _WORD(bit))
            place = place_in(builder, sums, vector, loop.index)
            builder.store(add(builder.load(place, align=1), addends), place, align=1)
        return context.get_dummy_value()

    return types.void(totals, table, numbers, types.intp), generate
