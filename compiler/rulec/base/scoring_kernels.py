"""The runtime's sieve and walk, compiled. `rulec_runtime.scorer` decides when they are used."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.base.lanes import (
    LANES,
    WORDS,
    all_if,
    append_digit,
    at_most,
    both,
    differing,
    double_at,
    either,
    fetch_ahead,
    load,
    store,
)
from rulec_runtime.plan import Plan, Tally
from rulec_runtime.scorer import Values
from rulec_runtime.walk import Walk

_MOST_COMPARED = 24  # cuts of a column; among more, a value's place is searched for
_UNCHECKED_STEPS = 4  # between two settings aside of the rows that have arrived, which costs more than a step
_WALKED_ROWS = 2_048  # at a time, so that a tree is fetched from memory once for many rows

Array = NDArray[Any]
U = np.uint64  # numba checks a signed index for being negative


def sieve(plan: Plan, tally: Tally, values: Values, totals: Array) -> None:
    values = [np.ascontiguousarray(column, np.float64) for column in values]  # the kernel reads them by address
    addresses = np.array([column.ctypes.data for column in values], np.intp)
    most_nodes = int(np.diff(plan.node_starts).max(initial=0))
    sets = [_row_sets(count) for count in (len(plan.cuts) + 1, len(plan.fails_missing), most_nodes + 1, 32)]
    _sieve(
        addresses,
        (plan.cuts, plan.cut_starts, plan.flips, plan.flip_starts, plan.fails_missing),
        (plan.tests, plan.parents, plan.node_starts, plan.ends, plan.rule_starts),
        (tally.table, tally.totals, tally.offsets, tally.term_starts),
        tuple(sets),
        (np.zeros(LANES), np.zeros(LANES, U), np.zeros(LANES, np.uint8)),
        totals,
    )


def walk(walk: Walk, tally: Tally, values: Values, totals: Array) -> None:
    terms = tally.table, tally.totals, tally.offsets, tally.term_starts
    for start in range(0, totals.shape[1], _WALKED_ROWS):
        some = slice(start, start + _WALKED_ROWS)
        inputs = np.array([column[some] for column in values]).reshape(-1, len(totals[0, some]))
        rows = np.ascontiguousarray(np.concatenate([inputs, -inputs]).T)
        _walk(walk.compact, walk.size, walk.roots, terms, rows, np.empty((3, len(rows)), np.uint32), totals, start)


def _row_sets(count: int) -> Array:
    """Each set fills one line of the processor's cache."""
    words = np.zeros((count + 1) * WORDS, U)
    return words[-words.ctypes.data % 64 // 8 :]


@kernel
def _sieve(addresses: Array, tests: Any, tries: Any, terms: Any, sets: Any, scratch: Any, totals: Array) -> None:
    """For each run of rows: the sets of the cuts, of the tests and of each list's nodes, and then its addends."""
    cuts, cut_starts, flips, flip_starts, fails_missing = tests
    node_tests, parents, node_starts, ends, rule_starts = tries
    table, term_totals, offsets, term_starts = terms
    below, failing, nodes, digits = sets
    values, places, small = scratch
    for first in range(0, totals.shape[1], LANES):
        count = min(LANES, totals.shape[1] - first)
        for column in range(len(addresses)):
            address, start, stop = addresses[column] + 8 * first, cut_starts[column], cut_starts[column + 1]
            if count < LANES:  # never read past the end of a column
                for row in range(count):
                    values[row] = double_at(address + 8 * row)
                address = np.intp(values.ctypes.data)
            if stop - start <= _MOST_COMPARED:
                for word in range(WORDS):
                    fetch_ahead(address + 8 * (LANES + 64 * word))
                    for cut in range(U(start), U(stop)):
                        below[cut * U(WORDS) + U(word)] = at_most(address + 8 * 64 * word, cuts[cut])
                continue
            # A binary search, a step for all rows at a time. NaN ends past the last cut.
            for row in range(LANES):
                places[row] = start
            span = stop - start + 1
            while span > 1:
                half = U(span // 2)
                for row in range(LANES):
                    passed = not double_at(address + 8 * row) <= cuts[places[row] + half - U(1)]
                    places[row] += half * U(passed)
                span -= span // 2
            for cut in range(start, stop):
                store(below, cut, all_if(False))
            for bit in range(64):
                for word in range(WORDS):
                    below[places[64 * word + bit] * U(WORDS) + U(word)] |= U(1) << U(bit)
            rows = all_if(False)
            for cut in range(start, stop):
                rows = either(rows, load(below, cut))
                store(below, cut, rows)

        for test in range(len(fails_missing)):
            rows = all_if(fails_missing[test])
            for flip in range(U(flip_starts[test]), U(flip_starts[test + 1])):
                rows = differing(rows, load(below, flips[flip]))
            store(failing, test, rows)

        for own in range(len(rule_starts) - 1):
            for node in range(node_starts[own + 1] - node_starts[own]):
                at = U(node_starts[own] + node)
                store(nodes, node + 1, either(load(nodes, parents[at]), load(failing, node_tests[at])))
            length, width = rule_starts[own + 1] - rule_starts[own], 1
            while length >> width:
                width += 1
            for digit in range(width):
                store(digits, digit, all_if(False))
            rows = all_if(True)
            for rule in range(length):
                rows = both(rows, load(nodes, ends[U(rule_starts[own] + rule)]))
                digit = popcount(U(rule ^ (rule + 1))) - 1
                store(digits, digit, differing(load(digits, digit), rows))
            rows = all_if(False)
            for digit in range(width - 1, -1, -1):
                rows = differing(rows, load(digits, digit))
                append_digit(small, rows, digit == width - 1 or digit % 8 == 7)
                if width > 8 and digit % 8 == 0:
                    for row in range(LANES):
                        places[row] = (places[row] << U(8) if width - digit > 8 else U(0)) + small[row]
            for term in range(term_starts[own], term_starts[own + 1]):
                total, offset, start = U(term_totals[term]), U(offsets[term]), U(first)
                if width > 8:
                    for row in range(U(count)):
                        totals[total, start + row] += table[offset + places[row]]
                else:
                    for row in range(U(count)):
                        totals[total, start + row] += table[offset + small[row]]


@kernel
def _walk(
    graph: Any, forks: int, roots: Array, terms: Any, rows: Array, scratch: Array, totals: Array, first: int
) -> None:
    """All rows take one step before any takes the next, so that no step waits for another or for a branch."""
    table, term_totals, offsets, term_starts = terms
    cuts, columns, following = graph
    at, walking, reached = scratch[0], scratch[1], scratch[2]
    values, width, size = rows.ravel(), U(rows.shape[1]), U(forks)
    for own in range(len(roots)):
        for row in range(len(rows)):
            at[row], walking[row], reached[row] = roots[own], row, roots[own]
        left = U(len(rows) if roots[own] < forks else 0)
        while left:
            for _ in range(_UNCHECKED_STEPS):
                for place in range(left):
                    node = U(at[place])
                    passes = values[U(walking[place]) * width + columns[node]] <= cuts[node]
                    at[place] = following[node + node + U(passes)]
            going = U(0)
            for place in range(left):
                node, walker = U(at[place]), walking[place]
                reached[walker], at[going], walking[going] = node, node, walker
                going += U(node < size)
            left = going
        for term in range(term_starts[own], term_starts[own + 1]):
            total, offset = U(term_totals[term]), U(offsets[term]) - size
            for row in range(len(rows)):
                totals[total, U(first + row)] += table[offset + reached[row]]
