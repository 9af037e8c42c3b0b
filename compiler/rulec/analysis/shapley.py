"""The contributions of many rows, by a compiled kernel. `attribution` gives the method."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from rulec.analysis.attribution import Numbers, attribution_of, quadrature
from rulec.base.jit import kernel
from rulec_runtime.batch import Answers
from rulec_runtime.columns import read_columns
from rulec_runtime.elements import Structure, once_per_program
from rulec_runtime.errors import RulecError
from rulec_runtime.plan import owners
from rulec_runtime.scorer import Values, scorer_of
from rulec_runtime.threads import in_threads

try:
    from rulec.base.lanes import aligned, operation, place_in, repeated, vector_type
except ImportError as error:
    raise RulecError(f"cannot work out contributions here: {error}; is NUMBA_DISABLE_JIT set?") from None

_WIDTH = 16  # rows in one vector
_BLOCK = 512  # rows in one call
_FORK = np.dtype(
    [(name, np.uint32) for name in ("test", "input", "column", "yes", "no", "earlier")] + [("share", np.float64)]
)
_TREE = np.dtype([(name, np.intp) for name in ("first_fork", "forks", "first_leaf", "first_cell", "points")])

Array = NDArray[Any]


def contributions_of(program: Structure, data: Any) -> Numbers:
    """By row, score and column."""
    attribution = attribution_of(program)
    columns, count = read_columns(program, data)
    found = np.zeros((count, len(attribution.base), len(attribution.columns)))
    if attribution.trees:
        read = scorer_of(program).reader(columns)
        in_threads(partial(_add_trees, _tables_of(program), read, found), count, 30 * len(program.rules))
    positions = scorer_of(program).positions(columns, count) if attribution.lookups else np.empty(0)
    for lookup in attribution.lookups:
        for score, addends in lookup.addends.items():
            found[:, score, lookup.column] += addends[positions[lookup.position]]
    for line in attribution.lines:
        distances = Answers(program, columns=columns).distances(program.terms[line.position])
        found[:, :, line.column] += np.outer(distances, line.slopes)
    return found


def _add_trees(tables: tuple[Any, ...], read: Callable[[slice], Values], found: Numbers, rows: slice) -> None:
    cells = found.reshape(len(found), found.shape[1] * found.shape[2])
    nodes = 2 * int(tables[0]["forks"].max()) + 1
    scratch = (*aligned(5 * nodes * _WIDTH, np.float64).reshape(5, -1),)
    sums = aligned(cells.shape[1] * _WIDTH, np.float64)
    for start in range(rows.start, rows.stop, _BLOCK):
        some = slice(start, min(start + _BLOCK, rows.stop))
        inputs = read(some)
        values = np.zeros((len(inputs), -(-len(inputs[0]) // _WIDTH) * _WIDTH))
        values[:, : len(inputs[0])] = inputs
        _add_shapley(tables, values, scratch, sums, cells[some])


@once_per_program
def _tables_of(program: Structure) -> tuple[Any, ...]:
    """The scorer's plan numbers a tree's nodes as `attribution` numbers its forks."""
    attribution = attribution_of(program)
    plan = scorer_of(program).plan
    trees: list[tuple[int, ...]] = []
    fork_count = leaf_count = 0
    for tree in attribution.trees:
        for score, leaves in tree.leaves.items():
            trees.append((fork_count, len(tree.forks), leaf_count, score * len(attribution.columns), tree.points))
            leaf_count += len(leaves)
        fork_count += len(tree.forks)
    forks = np.array([(0, 0, *fork[1:]) for tree in attribution.trees for fork in tree.forks], _FORK)
    by_list = np.split(plan.tests, plan.node_starts[1:])
    forks["test"] = np.concatenate([by_list[tree.position] for tree in attribution.trees])
    forks["input"] = np.append(owners(plan.cut_starts)[plan.flips], 0)[plan.flip_starts[forks["test"]]]
    addends = np.concatenate([leaves for tree in attribution.trees for leaves in tree.leaves.values()])
    most = max(tree.points for tree in attribution.trees)
    rules = np.zeros((most + 1, 2, most))
    for count in range(1, most + 1):
        rules[count, :, :count] = quadrature(count)
    tests = plan.cuts[plan.flips], plan.flip_starts, 1.0 - plan.fails_missing
    return np.array(trees, _TREE), forks, addends, rules, *tests


# A double for each of _WIDTH rows, in vector registers, with +, - and *.
_VECTOR = ir.VectorType(ir.DoubleType(), _WIDTH)
_doubles = vector_type("doubles", _VECTOR)
_ARRAY = numba.float64[::1]


def _teach(function: Callable[..., Any], instruction: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda left, right: _doubles if left == right == _doubles else None)
    lower_builtin(function, _doubles, _doubles)(
        lambda _context, builder, _signature, operands: instruction(builder, *operands, flags=["contract"])
    )


_teach(operator.add, ir.IRBuilder.fadd)
_teach(operator.sub, ir.IRBuilder.fsub)
_teach(operator.mul, ir.IRBuilder.fmul)


@operation(_doubles, _ARRAY, numba.intp)
def _load(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(place_in(builder, array, _VECTOR, index), align=8)


@operation(numba.void, _ARRAY, numba.intp, _doubles)
def _store(builder: Any, array: Any, index: Any, values: Any) -> None:
    builder.store(values, place_in(builder, array, _VECTOR, index), align=8)


@operation(_doubles, numba.float64)
def _each(builder: Any, value: Any) -> Any:
    return repeated(builder, value, _WIDTH)


@operation(_doubles, _doubles, _doubles, numba.float64)
def _flipped_up_to(builder: Any, ones: Any, values: Any, cut: Any) -> Any:
    """Swaps 0 and 1 for the rows whose value is at most the cut."""
    words = ir.VectorType(ir.IntType(64), _WIDTH)
    holds = builder.sext(builder.fcmp_ordered("<=", values, repeated(builder, cut, _WIDTH)), words)
    flips = builder.and_(holds, builder.bitcast(_VECTOR([1.0] * _WIDTH), words))
    return builder.bitcast(builder.xor(builder.bitcast(ones, words), flips), _VECTOR)


@kernel
def _add_shapley(tables: Any, values: Array, scratch: Any, sums: Array, cells: Array) -> None:
    """For each tree and point, one pass down carries `reach`, and one pass up the `means`. No step depends on a row."""
    trees, all_forks, leaves, rules, cuts, cut_starts, passes_missing = tables
    follows, surprises, reach, means, kept = scratch
    inputs = values.ravel()
    vectors = values.shape[1] // _WIDTH
    _store(follows, 0, _each(1.0))
    _store(reach, 0, _each(1.0))
    kept[0] = 1.0
    for vector in range(vectors):
        for cell in range(cells.shape[1]):
            _store(sums, cell, _each(0.0))
        for tree in trees:
            count = tree.forks
            forks = all_forks[tree.first_fork : tree.first_fork + count]
            for leaf in range(count + 1):
                _store(means, count + leaf, _each(leaves[tree.first_leaf + leaf]))
            for node in range(count):
                fork = forks[node]
                value = _load(inputs, fork.input * vectors + vector)
                passes = _each(passes_missing[fork.test])
                for cut in range(cut_starts[fork.test], cut_starts[fork.test + 1]):
                    passes = _flipped_up_to(passes, value, cuts[cut])
                here = _load(follows, fork.earlier)
                _store(follows, fork.yes, here * passes)
                _store(follows, fork.no, here - here * passes)
                _store(surprises, node, here * (passes - _each(fork.share)))
                kept[fork.yes] = kept[fork.earlier] * fork.share
                kept[fork.no] = kept[fork.earlier] * (1.0 - fork.share)
            for point in range(tree.points):
                t = rules[tree.points, 0, point]
                weight = rules[tree.points, 1, point]
                for node in range(count):
                    fork = forks[node]
                    if fork.yes < count or fork.no < count:
                        pull = t / (kept[fork.earlier] * (1.0 - t) + t)
                        here = _load(reach, node)
                        going = here * (_each(fork.share) + _each(pull) * _load(surprises, node))
                        _store(reach, fork.yes, going)
                        _store(reach, fork.no, here - going)
                for node in range(count - 1, -1, -1):
                    fork = forks[node]
                    inverse = 1.0 / (kept[fork.earlier] * (1.0 - t) + t)
                    at_no = _load(means, fork.no)
                    gap = _load(means, fork.yes) - at_no
                    moved = gap * _load(surprises, node)
                    _store(means, node, at_no + _each(fork.share) * gap + _each(t * inverse) * moved)
                    gain = _each(weight * kept[fork.earlier] * inverse * inverse) * _load(reach, node)
                    cell = tree.first_cell + fork.column
                    _store(sums, cell, _load(sums, cell) + gain * moved)
        for row in range(min(_WIDTH, len(cells) - vector * _WIDTH)):
            for cell in range(cells.shape[1]):
                cells[vector * _WIDTH + row, cell] = sums[cell * _WIDTH + row]
