"""Sets of rows as packed bits: row r is bit r % 64 of word r // 64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel
from rulec.coverage.conditions import ABOVE, Terms
from rulec.tables.table import Table

Bits = NDArray[np.uint64]


def pack(mask: NDArray[np.bool_]) -> Bits:
    """Packs the last axis."""
    packed = np.zeros((*mask.shape[:-1], -(-mask.shape[-1] // 64) * 8), np.uint8)
    packed[..., : -(-mask.shape[-1] // 8)] = np.packbits(mask, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def unpack(bits: Bits, row_count: int) -> NDArray[np.bool_]:
    as_bytes = np.ascontiguousarray(bits).view(np.uint8)
    return np.unpackbits(as_bytes, axis=-1, count=row_count, bitorder="little").view(np.bool_)


def all_rows(row_count: int) -> Bits:
    return pack(np.ones(row_count, np.bool_))


def count(bits: Bits) -> NDArray[np.int64]:
    """The number of rows in each set."""
    return np.asarray(np.bitwise_count(bits).sum(axis=-1, dtype=np.int64))


def group_bits(groups: NDArray[Any], group_count: int) -> Bits:
    """One bitset per group, such as a class. Rows with a negative group are in none."""
    bits = np.zeros((group_count, -(-len(groups) // 64)), np.uint64)
    _scatter(groups.astype(np.int64, copy=False), bits)
    return bits


def term_bits(terms: Terms, table: Table) -> Bits:
    """The rows that each term covers. Each column is binned once, at the thresholds in use."""
    bits = np.zeros((len(terms), -(-table.row_count // 64)), np.uint64)
    order = np.argsort(terms.feature, kind="stable")
    features, starts = np.unique(terms.feature[order], return_index=True)
    for feature, places in zip(features.tolist(), np.split(order, starts[1:]), strict=False):
        column = table.values[feature]
        absent = np.isnan(column)
        if table.is_categorical[feature]:
            codes = np.minimum(table.codes(feature), terms.sets.shape[1] - 1)
            _unite(group_bits(codes, int(codes.max(initial=0)) + 1), terms.sets[terms.members[places]], places, bits)
        else:
            cuts, cut = np.unique(terms.threshold[places], return_inverse=True)
            at_most = group_bits(np.where(absent, -1, np.searchsorted(cuts, column)), len(cuts) + 1)
            np.bitwise_or.accumulate(at_most, axis=0, out=at_most)
            bits[places] = at_most[cut]
            bits[places[terms.kind[places] == ABOVE]] ^= at_most[-1]
        bits[places[terms.missing[places]]] |= pack(absent)
    return bits


@kernel
def _scatter(groups: NDArray[np.int64], bits: Bits) -> None:
    for row in range(len(groups)):
        if groups[row] >= 0:
            bits[groups[row], row >> 6] |= np.uint64(1) << np.uint64(row & 63)


@kernel
def _unite(level_bits: Bits, sets: NDArray[np.bool_], places: NDArray[np.intp], bits: Bits) -> None:
    for index in range(len(places)):
        united = bits[places[index]]
        for level in range(len(level_bits)):
            if sets[index, level]:
                for word in range(len(united)):
                    united[word] |= level_bits[level, word]
