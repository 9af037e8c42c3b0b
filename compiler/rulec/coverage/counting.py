"""Counts and sums over the rows that conditions cover.

A condition's bitset is made on the fly and never stored, so memory does not grow with conditions x rows.
`bits` holds the terms' bitsets, `ids` the conditions' term ids, and `within` the rows that count.
"""

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.bitsets import Bits
from rulec_runtime.threads import in_threads

Ids = NDArray[np.int32]


def cover(bits: Bits, ids: Ids, within: Bits) -> Bits:
    """The bitset of each condition. Call it on few enough conditions to hold."""
    covered = np.empty((len(ids), len(within)), np.uint64)
    ids = np.ascontiguousarray(ids)
    in_threads(lambda part: _cover(bits, ids[part], within, covered[part]), len(ids), len(within))
    return covered


def tally(bits: Bits, ids: Ids, groups: Bits, within: Bits) -> NDArray[np.int64]:
    """For each condition, how many of its rows are in each group."""
    counts = np.empty((len(ids), len(groups)), np.int64)
    ids, work = np.ascontiguousarray(ids), len(within) * (ids.shape[1] + len(groups)) / 4
    in_threads(lambda part: _tally(bits, ids[part], groups, within, counts[part]), len(ids), work)
    return counts


def totals(bits: Bits, ids: Ids, values: NDArray[np.float64], within: Bits) -> NDArray[np.float64]:
    """For each condition, the sum of `values` (a row per table row) over its rows."""
    sums = np.zeros((len(ids), values.shape[1]))
    ids, values = np.ascontiguousarray(ids), np.ascontiguousarray(values)
    in_threads(lambda part: _totals(bits, ids[part], values, within, sums[part]), len(ids), values.size / 4)
    return sums


@kernel
def intersect(bits: Bits, condition: Ids, within: Bits, out: Bits) -> None:
    """One condition's rows, written to `out`. Other kernels may call it."""
    for word in range(len(out)):
        out[word] = within[word]
    for term in condition:
        if term >= 0:
            rows = bits[term]
            for word in range(len(out)):
                out[word] &= rows[word]


@kernel
def _cover(bits: Bits, ids: Ids, within: Bits, covered: Bits) -> None:
    for condition in range(len(ids)):
        intersect(bits, ids[condition], within, covered[condition])


@kernel
def _tally(bits: Bits, ids: Ids, groups: Bits, within: Bits, counts: NDArray[np.int64]) -> None:
    rows = np.empty_like(within)
    for condition in range(len(ids)):
        intersect(bits, ids[condition], within, rows)
        for group in range(len(groups)):
            members, found = groups[group], 0
            for word in range(len(rows)):
                found += popcount(rows[word] & members[word])
            counts[condition, group] = found


@kernel
def _totals(bits: Bits, ids: Ids, values: NDArray[np.float64], within: Bits, sums: NDArray[np.float64]) -> None:
    rows, one = np.empty_like(within), np.uint64(1)
    for condition in range(len(ids)):
        intersect(bits, ids[condition], within, rows)
        for word in range(len(rows)):
            rest = rows[word]
            while rest:
                row = word * 64 + popcount(~rest & (rest - one))
                for column in range(values.shape[1]):
                    sums[condition, column] += values[row, column]
                rest &= rest - one
