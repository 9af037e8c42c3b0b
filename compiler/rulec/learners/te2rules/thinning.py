"""Keep a bounded number of rules without losing a row that any of them explains."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.bitsets import Bits
from rulec.coverage.counting import Ids, intersect
from rulec.learners.te2rules.sides import Side


def reached(ids: Ids, side: Side) -> Bits:
    """The rows that any of the conditions covers."""
    rest = side.every_row.copy()
    _claim(side.bits, np.ascontiguousarray(ids), rest, np.empty(len(ids), np.bool_))
    return side.every_row & ~rest


def widest(ids: Ids, positives: NDArray[Any], side: Side, limit: int) -> NDArray[np.intp]:
    """The positions of `limit` conditions: for each row the widest that covers it, then the widest of the rest."""
    order = np.argsort(-positives, kind="stable")
    is_needed = np.empty(len(ids), np.bool_)
    _claim(side.bits, ids[order], side.every_row.copy(), is_needed)
    return np.sort(order[np.argsort(~is_needed, kind="stable")[:limit]])


@kernel
def _claim(bits: Bits, ids: Ids, rest: Bits, claims_any: NDArray[np.bool_]) -> None:
    """In order, each condition takes its rows out of `rest`."""
    rows = np.empty_like(rest)
    for condition in range(len(ids)):
        intersect(bits, ids[condition], rest, rows)
        found = 0
        for word in range(len(rows)):
            found += popcount(rows[word])
            rest[word] ^= rows[word]
        claims_any[condition] = found > 0
