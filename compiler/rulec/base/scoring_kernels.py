"""The runtime's sieve, walk and grid, compiled. `rulec_runtime.scorer` decides when they are used."""

from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, lean_kernel, popcount
from rulec.base.lanes import (
    LANES,
    WORDS,
    add_looked_up,
    aligned,
    all_if,
    at_most,
    both,
    differing,
    double_at,
    either,
    fetch_ahead,
    load,
    store,
    transpose,
)
from rulec_runtime.grid import Grid
from rulec_runtime.plan import Plan, Tally
from rulec_runtime.scorer import Method, Values
from rulec_runtime.walk import Walk

_MOST_COMPARED = 24  # cuts of a column; among more, a value's place is searched for
_WALKED_ROWS = 4_096  # at a time, so that a tree is fetched from memory once for many rows

Array = NDArray[Any]
U = np.uint64  # numba checks a signed index for being negative


def sifter(plan: Plan) -> Method | None:
    """None if a rule's position does not fit in 16 bits."""
    if np.diff(plan.rule_starts).max(initial=0) >= 2**16:
        return None
    tests = plan.cuts, plan.cut_starts, plan.flips, plan.flip_starts, plan.fails_missing
    tries = plan.tests, plan.parents, plan.node_starts, plan.ends, plan.rule_starts, _are_oblivious(plan)
    set_counts = len(plan.cuts) + 1, len(plan.fails_missing), int(np.diff(plan.node_starts).max(initial=0)) + 1, 16

    def sift(tally: Tally, values: Values, count: int) -> Array:
        values = [np.ascontiguousarray(column, np.float64) for column in values]  # the kernel reads them by address
        addresses = np.array([column.ctypes.data for column in values], np.intp)
        sets = tuple(aligned(sets * WORDS, U) for sets in set_counts)
        scratch = np.zeros(LANES), np.zeros(LANES, np.uint32)
        width = -(-count // WORDS) * WORDS
        totals = aligned(len(tally.start) * width, tally.start.dtype).reshape(len(tally.start), width)
        totals[:] = tally.start[:, None]
        _sieve(addresses, count, tests, tries, _terms(tally), sets, scratch, totals)
        return totals[:, :count]

    return sift


def walker(plan: Plan, walk: Walk) -> Method | None:
    """A fork is one word: 1 + its cut's number, its column and its own number, in 24, 16 and 24 bits; or else None.

    Values become the number of cuts below them. A table holds the words of each fork's `yes` and `no`, so a step
    reads one word and one value. A leaf leads to itself.
    """
    leaves = np.arange(walk.size, walk.size + np.diff(plan.rule_starts).max(initial=0) + 1)
    if max(leaves[-1], len(plan.cuts)) >= 2**24 or 2 * len(plan.levels) > 2**16:
        return None
    words = np.arange(leaves[-1] + 1, dtype=U)
    words[: walk.size] |= (walk.forks["cut"] + 1).astype(U) << U(40) | walk.forks["column"].astype(U) << U(24)
    following = words[np.append(walk.forks["next"][:, ::-1], leaves.repeat(2))]
    graph = plan.cuts, plan.cut_starts, following, words[walk.roots], walk.size

    def follow(tally: Tally, values: Values, count: int) -> Array:
        rows = min(count, _WALKED_ROWS)
        scratch = np.empty(rows * (2 * len(values) + 1), np.uint32), np.empty(rows, U), np.empty(rows, np.uint32)
        totals = tally.start[:, None].repeat(count, axis=1)
        _walk(np.array(values).reshape(len(values), count), graph, _terms(tally), scratch, totals)
        return totals

    return follow


def finder(grid: Grid) -> Method:
    tables = grid.plan.cuts, grid.plan.cut_starts, grid.inputs, grid.offsets, grid.steps, grid.cells

    def find(tally: Tally, values: Values, count: int) -> Array:
        totals = tally.start[:, None].repeat(count, axis=1)
        _find(np.array(values), tables, _terms(tally), np.empty((len(values), LANES), np.uint32), totals)
        return totals

    return find


def _terms(tally: Tally) -> tuple[Array, ...]:
    return tally.table, tally.totals, tally.offsets, tally.term_starts


def _are_oblivious(plan: Plan) -> NDArray[np.bool_]:
    """Whether each list is a full tree with one test for each level, as CatBoost's are."""
    found = np.zeros(plan.list_count, np.bool_)
    sizes = np.diff(plan.node_starts)
    for size in np.unique(sizes[(sizes & (sizes + 1) == 0) & (sizes > 0)]).tolist():
        lists = np.flatnonzero((sizes == size) & (np.diff(plan.rule_starts) == size))
        nodes = plan.node_starts[lists, None] + np.arange(size)
        levels, parents, ends = _full_tree(size.bit_length())
        same_tests = plan.tests[nodes] == plan.tests[nodes[:, levels]]
        same_ends = plan.ends[plan.rule_starts[lists, None] + np.arange(size)] == ends
        found[lists] = (same_tests & same_ends & (plan.parents[nodes] == parents)).all(axis=1)
    return found


@cache
def _full_tree(depth: int) -> tuple[Array, Array, Array]:
    """As in a plan: each node's level and parent, and each rule's last node."""
    if depth == 1:
        return np.array([0]), np.array([0]), np.array([1])
    levels, parents, ends = _full_tree(depth - 1)
    shift = len(levels) + 1
    return (
        np.r_[0, levels + 1, levels + 1],
        np.r_[0, parents + 1, np.where(parents, parents + shift, 0)],
        np.r_[ends + 1, 1, ends + shift],
    )


@partial(kernel, _nrt=False, no_cpython_wrapper=True)
def _rank(address: Any, count: Any, cuts: Array, start: int, stop: int, ranks: Array) -> None:
    """A binary search for the doubles at an address, a step for all at a time. NaN ends past the last cut."""
    for row in range(U(count)):
        ranks[row] = start
    span = stop - start + 1
    while span > 1:
        half = U(span // 2)
        for row in range(count):
            passed = not double_at(address + 8 * row) <= cuts[ranks[U(row)] + half - U(1)]
            ranks[U(row)] += half * U(passed)
        span -= span // 2


@lean_kernel
def _find(values: Array, tables: Any, terms: Any, ranks: Array, totals: Array) -> None:
    table, term_totals, offsets, term_starts = terms
    cuts, cut_starts, inputs, step_offsets, steps, cells = tables
    for first in range(0, totals.shape[1], LANES):
        count = min(LANES, totals.shape[1] - first)
        for column in range(len(values)):
            address = np.intp(values[column, first:].ctypes.data)
            _rank(address, count, cuts, cut_starts[column], cut_starts[column + 1], ranks[column])
        for index in range(len(inputs)):
            across, down = ranks[inputs[index, 0]], ranks[inputs[index, 1]]
            across_offset, down_offset = U(step_offsets[index, 0]), U(step_offsets[index, 1])
            for term in range(term_starts[index], term_starts[index + 1]):
                total, offset = U(term_totals[term]), U(offsets[term])
                for row in range(U(count)):
                    cell = steps[across_offset + across[row]] + steps[down_offset + down[row]]
                    totals[total, U(first) + row] += table[offset + cells[cell]]


@lean_kernel
def _sieve(
    addresses: Array, row_count: int, tests: Any, tries: Any, terms: Any, sets: Any, scratch: Any, totals: Array
) -> None:
    """For each run of rows: the sets of the cuts, of the tests and of each list's nodes, and then its addends."""
    cuts, cut_starts, flips, flip_starts, fails_missing = tests
    node_tests, parents, node_starts, ends, rule_starts, are_oblivious = tries
    table, term_totals, offsets, term_starts = terms
    below, failing, nodes, digits = sets
    values, places = scratch
    for first in range(0, row_count, LANES):
        count = min(LANES, row_count - first)
        for column in range(len(addresses)):
            address = addresses[column] + 8 * first
            start, stop = cut_starts[column], cut_starts[column + 1]
            if count < LANES:  # never read past the end of a column
                for row in range(count):
                    values[row] = double_at(address + 8 * row)
                address = np.intp(values.ctypes.data)
            if stop - start <= _MOST_COMPARED:
                for cut in range(start, stop):
                    for word in range(cut - start, WORDS, stop - start):  # a share with each cut, so that none waits
                        fetch_ahead(address + 8 * (2 * LANES + 64 * word))
                    store(below, cut, at_most(address, cuts[cut]))
                continue
            _rank(address, np.intp(LANES), cuts, start, stop, places)
            for cut in range(start, stop):
                store(below, cut, all_if(False))
            for bit in range(64):
                for word in range(WORDS):
                    below[places[WORDS * bit + word] * U(WORDS) + U(word)] |= U(1) << U(bit)
            rows = all_if(False)
            for cut in range(start, stop):
                rows = either(rows, load(below, cut))
                store(below, cut, rows)

        for test in range(len(fails_missing)):
            rows = all_if(fails_missing[test])
            for flip in range(U(flip_starts[test]), U(flip_starts[test + 1])):
                rows = differing(rows, load(below, flips[flip]))
            store(failing, test, rows)

        for index in range(len(rule_starts) - 1):
            first_node, first_rule = node_starts[index], rule_starts[index]
            length = rule_starts[index + 1] - first_rule
            width = 1
            while length >> width:
                width += 1
            for digit in range(16):
                store(digits, digit, all_if(False))
            if are_oblivious[index]:  # each level gives one digit of the position
                for level in range(width):
                    store(digits, width - 1 - level, load(failing, node_tests[U(first_node + level)]))
            else:
                for node in range(node_starts[index + 1] - first_node):
                    at = U(first_node + node)
                    store(nodes, node + 1, either(load(nodes, parents[at]), load(failing, node_tests[at])))
                rows = all_if(True)
                for rule in range(length):
                    rows = both(rows, load(nodes, ends[U(first_rule + rule)]))
                    digit = popcount(U(rule ^ (rule + 1))) - 1
                    store(digits, digit, differing(load(digits, digit), rows))
                for digit in range(width - 2, -1, -1):
                    store(digits, digit, differing(load(digits, digit), load(digits, digit + 1)))
            for byte in range((width + 7) // 8):
                transpose(digits[8 * WORDS * byte :])
            for term in range(term_starts[index], term_starts[index + 1]):
                add_looked_up(
                    totals[U(term_totals[term]), first : first + LANES], table[U(offsets[term]) :], digits, width
                )


@lean_kernel
def _walk(values: Array, graph: Any, terms: Any, scratch: Any, totals: Array) -> None:
    """All rows take a few steps before any takes more, so that no step waits for a branch, and few for each other."""
    table, term_totals, offsets, term_starts = terms
    cuts, cut_starts, following, roots, fork_count = graph
    ranks, at, walking = scratch  # a row has its ranks, and last the leaf that it has reached
    width = U(2 * len(values) + 1)
    size = U(fork_count)

    def two_steps(word: Any, row_start: Any) -> Any:
        for _ in range(2):
            fails = ranks[row_start + (word >> U(24) & U(0xFFFF))] >= word >> U(40)
            word = following[U(2) * (word & U(0xFFFFFF)) + U(fails)]
        return word

    for first in range(0, totals.shape[1], _WALKED_ROWS):
        count = U(min(_WALKED_ROWS, totals.shape[1] - first))
        for column in range(len(values)):
            address = np.intp(values[column, first:].ctypes.data)
            _rank(address, np.intp(count), cuts, cut_starts[column], cut_starts[column + 1], walking)
            for row in range(count):
                value = values[column, U(first) + row]
                ranks[row * width + U(column)] = walking[row]
                ranks[row * width + U(len(values) + column)] = walking[row] * (value == value)
        for index in range(len(roots)):
            for row in range(count):
                at[row] = roots[index]
                walking[row] = row * width
            left = count
            while left:
                for place in range(left):
                    at[place] = two_steps(at[place], U(walking[place]))
                going = U(0)
                for place in range(left):  # the rows that have arrived are set aside
                    walker = U(walking[place])
                    word = two_steps(at[place], walker)
                    ranks[walker + width - U(1)] = word & U(0xFFFFFF)
                    at[going] = word
                    walking[going] = walker
                    going += U(word & U(0xFFFFFF) < size)
                left = going
            for term in range(term_starts[index], term_starts[index + 1]):
                total, offset = U(term_totals[term]), U(offsets[term]) - size
                for row in range(count):
                    totals[total, U(first) + row] += table[offset + ranks[row * width + width - U(1)]]
