"""A set of rows in vector registers, a bit for each row. For use inside kernels only.

Row `WORDS * i + w` is bit i of word w, so one comparison of neighbouring rows gives a bit of every word.

numba leaves it to LLVM whether a loop becomes vector code, and it seldom does for these. The operations are
LLVM vectors, and compile on any processor. No index is checked.
"""

import sys
from collections.abc import Callable
from functools import partial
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
_DOUBLES = ir.VectorType(ir.DoubleType(), WORDS)


def vector_type(name: str, vector: Any) -> Any:
    """A numba type whose values are LLVM vectors."""
    kind = type(name, (types.Type,), {})
    register_model(kind)(lambda manager, instance: models.PrimitiveModel(manager, instance, vector))
    return kind(name)


def aligned(count: int, dtype: Any) -> NDArray[Any]:
    """Zeros that start a line of the processor's cache."""
    room = np.zeros(count + 64, dtype)
    return room[-room.ctypes.data % 64 // room.itemsize :][:count]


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


@operation(_lanes, types.intp, types.float64)
def at_most(builder: Any, address: Any, cut: Any) -> Any:
    """Of the doubles at an address."""
    start = builder.inttoptr(address, _DOUBLES.as_pointer())
    cuts = repeated(builder, cut, WORDS)
    rows = cgutils.alloca_once_value(builder, _VECTOR(None))
    with cgutils.for_range(builder, _WORD(8)) as loop:
        byte = _VECTOR(None)
        for bit in range(8):
            values = builder.load(
                builder.gep(start, [builder.add(builder.shl(loop.index, _WORD(3)), _WORD(bit))]), align=1
            )
            with_bit = builder.or_(byte, _VECTOR([1 << 56 + bit] * WORDS))
            byte = builder.select(builder.fcmp_ordered("<=", values, cuts), with_bit, byte)
        builder.store(builder.or_(builder.lshr(builder.load(rows), _VECTOR([8] * WORDS)), byte), rows)
    return builder.load(rows)


@operation(types.void, types.intp)
def fetch_ahead(builder: Any, address: Any) -> None:
    """Ask the second cache for 64 doubles. The address need not be valid."""
    number = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), number, number, number])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for line in range(0, 8 * 64, 64):
        place = builder.inttoptr(builder.add(address, _WORD(line)), _BYTE.as_pointer())
        builder.call(prefetch, [place, number(0), number(2), number(1)])


@operation(types.float64, types.intp)
def double_at(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, ir.DoubleType().as_pointer()), align=1)


@operation(types.void, types.uint64[::1])
def transpose(builder: Any, digits: Any) -> None:
    """Turn 8 sets of binary digits into a byte for each row. That of a word's bit 8 * s + b is its byte s in set b."""
    places = [place_in(builder, digits, _VECTOR, digit) for digit in range(8)]
    sets = [builder.load(place, align=8) for place in places]
    for step, pattern in ((1, 0x55), (2, 0x33), (4, 0x0F)):
        shift = _VECTOR([step] * WORDS)
        mask = _VECTOR([pattern * 0x0101010101010101] * WORDS)
        for low in (digit for digit in range(8) if not digit & step):
            swapped = builder.and_(builder.xor(builder.lshr(sets[low], shift), sets[low + step]), mask)
            sets[low + step] = builder.xor(sets[low + step], swapped)
            sets[low] = builder.xor(sets[low], builder.shl(swapped, shift))
    for place, rows in zip(places, sets, strict=True):
        builder.store(rows, place, align=8)


@intrinsic  # type: ignore[untyped-decorator]
def add_looked_up(_context: Any, totals: Any, table: Any, digits: Any, width: Any) -> Any:
    """Add to the totals, `WORDS` at a time, the items of the table that `width` transposed digits pick."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = zip(signature.args[:3], arguments, strict=False)
        sums, items, sets = (context.make_array(kind)(context, builder, array) for kind, array in arrays)
        vector = ir.VectorType(context.get_data_type(table.dtype), WORDS)
        add = builder.fadd if isinstance(table.dtype, types.Float) else builder.add

        def add_all(look_up: Callable[[Any, Any], Any]) -> None:
            with cgutils.for_range(builder, builder.udiv(sums.nitems, _WORD(WORDS))) as loop:
                words = place_in(builder, sets.data, _VECTOR, builder.urem(loop.index, _WORD(8)))
                addends = look_up(words, builder.udiv(loop.index, _WORD(8)))
                place = place_in(builder, sums.data, vector, loop.index)
                builder.store(add(builder.load(place, align=1), addends), place, align=1)

        def has_digits(most: int) -> Any:
            return builder.icmp_signed("<=", arguments[3], _WORD(most))

        done = builder.append_basic_block()
        if vector == _DOUBLES and "+avx512f" in context.codegen().magic_tuple()[2].split(","):
            with builder.if_then(builder.and_(has_digits(6), builder.icmp_signed(">=", items.nitems, _WORD(64)))):
                add_all(_from_registers(builder, items.data))
                builder.branch(done)
        with builder.if_then(has_digits(8)):
            add_all(partial(_from_memory, builder, items.data, vector, False))
            builder.branch(done)
        add_all(partial(_from_memory, builder, items.data, vector, True))
        builder.branch(done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return types.void(totals, table, digits, types.intp), generate


def _from_memory(builder: Any, items: Any, vector: Any, has_high_bytes: bool, words: Any, byte: Any) -> Any:
    """The item for one byte of each word. The high bytes of the positions are 8 sets further on."""
    first = place_in(builder, words, _BYTE, byte)

    def byte_at(offset: int) -> Any:
        return builder.zext(builder.load(builder.gep(first, [_WORD(offset)])), _WORD)

    found = vector(None)
    for word in range(WORDS):
        position = byte_at(8 * word)
        if has_high_bytes:
            position = builder.or_(position, builder.shl(byte_at(8 * word + LANES), _WORD(8)))
        found = builder.insert_element(found, builder.load(builder.gep(items, [position])), _WORD(word))
    return found


def _from_registers(builder: Any, items: Any) -> Callable[[Any, Any], Any]:
    """With AVX-512, 64 doubles fit in registers, and one instruction picks among 16 of them."""
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES, _VECTOR, _DOUBLES])
    pick = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpermi2var.pd.512")
    parts = [builder.load(place_in(builder, items, _DOUBLES, part), align=8) for part in range(8)]

    def look_up(words: Any, byte: Any) -> Any:
        # Only a position's low digits are read, so the bytes above it do no harm.
        positions = builder.load(builder.bitcast(place_in(builder, words, _BYTE, byte), _VECTOR.as_pointer()), align=1)
        found = [builder.call(pick, [low, positions, high]) for low, high in zip(parts[::2], parts[1::2], strict=True)]
        for digit in (16, 32):
            is_set = builder.icmp_unsigned("!=", builder.and_(positions, _VECTOR([digit] * WORDS)), _VECTOR(None))
            found = [builder.select(is_set, high, low) for low, high in zip(found[::2], found[1::2], strict=True)]
        return found[0]

    return look_up
