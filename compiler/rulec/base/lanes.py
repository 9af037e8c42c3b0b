"""A set of rows in vector registers, a bit for each row. For use inside kernels only.

numba leaves it to LLVM whether a loop becomes vector code, and it seldom does for these. The operations are plain
LLVM vectors, so they compile on any processor. No index is checked.
"""

import sys
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

if config.DISABLE_JIT or sys.byteorder != "little":
    raise ImportError("sets of rows in registers need compiled code on a little-endian processor")

WORDS = 8
LANES = 64 * WORDS

_WORD, _BYTE = ir.IntType(64), ir.IntType(8)
_VECTOR = ir.VectorType(_WORD, WORDS)
_BITS = ir.VectorType(ir.IntType(1), 64)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, own: models.PrimitiveModel(manager, own, _VECTOR))


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function that builds LLVM code callable from kernels. An array is passed to it as its address."""

    def define(build: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            given = (
                context.make_array(kind)(context, builder, own).data if isinstance(kind, types.Array) else own
                for kind, own in zip(parameters, arguments, strict=True)
            )
            built = build(builder, *given)
            return context.get_dummy_value() if result is types.void else built

        typed = result(*parameters), generate
        # numba reads the number of arguments from the signature of the typing function.
        return intrinsic([lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed][len(parameters) - 1])  # type: ignore[no-any-return]

    return define


def _place(builder: Any, address: Any, kind: Any, index: Any) -> Any:
    index = ir.Constant(_WORD, index) if isinstance(index, int) else index
    return builder.gep(builder.bitcast(address, kind.as_pointer()), [index])


def _repeated(builder: Any, value: Any, count: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, _WORD(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(ir.IntType(32), count), None))


@_operation(_lanes, types.uint64[::1], types.intp)
def load(builder: Any, sets: Any, index: Any) -> Any:
    return builder.load(_place(builder, sets, _VECTOR, index), align=8)


@_operation(types.void, types.uint64[::1], types.intp, _lanes)
def store(builder: Any, sets: Any, index: Any, rows: Any) -> None:
    builder.store(rows, _place(builder, sets, _VECTOR, index), align=8)


@_operation(_lanes, types.boolean)
def all_if(builder: Any, condition: Any) -> Any:
    return _repeated(builder, builder.sext(condition, _WORD), WORDS)


both = _operation(_lanes, _lanes, _lanes)(ir.IRBuilder.and_)
either = _operation(_lanes, _lanes, _lanes)(ir.IRBuilder.or_)
differing = _operation(_lanes, _lanes, _lanes)(ir.IRBuilder.xor)


@_operation(types.uint64, types.intp, types.float64)
def at_most(builder: Any, address: Any, cut: Any) -> Any:
    """A bit for each of the 64 doubles at an address. Masking each result is quicker than packing them."""
    doubles, words = ir.VectorType(ir.DoubleType(), 4), ir.VectorType(_WORD, 4)
    start, cuts, bits = builder.inttoptr(address, doubles.as_pointer()), _repeated(builder, cut, 4), words(None)
    for run in range(15, -1, -1):
        holds = builder.fcmp_ordered("<=", builder.load(builder.gep(start, [_WORD(run)]), align=1), cuts)
        bits = builder.or_(
            bits, builder.and_(builder.sext(holds, words), words([1 << 4 * run + at for at in range(4)]))
        )
    return reduce(builder.or_, (builder.extract_element(bits, _WORD(at)) for at in range(4)))


@_operation(types.void, types.intp)
def fetch_ahead(builder: Any, address: Any) -> None:
    """Ask the cache for 64 doubles. The address need not be valid."""
    number = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), number, number, number])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for line in range(0, 8 * 64, 64):
        place = builder.inttoptr(builder.add(address, _WORD(line)), _BYTE.as_pointer())
        builder.call(prefetch, [place, number(0), number(3), number(1)])


@_operation(types.float64, types.intp)
def double_at(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, ir.DoubleType().as_pointer()), align=1)


@_operation(types.void, types.uint8[::1], _lanes, types.boolean)
def append_digit(builder: Any, numbers: Any, rows: Any, is_first: Any) -> None:
    """Give each row's byte a further binary digit, which is 1 for `rows`."""
    run = ir.VectorType(_BYTE, 64)
    kept = _repeated(builder, builder.sext(builder.not_(is_first), _BYTE), 64)
    for word in range(WORDS):
        place = _place(builder, numbers, run, word)
        before = builder.and_(builder.load(place, align=1), kept)
        digits = builder.sext(builder.bitcast(builder.extract_element(rows, _WORD(word)), _BITS), run)
        builder.store(builder.sub(builder.add(before, before), digits), place, align=1)
