"""Shorten accepted rules while their precision holds."""

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import in_threads, kernel, popcount
from rulec.coverage.bitsets import Bits
from rulec.coverage.counting import Ids
from rulec.learners.te2rules.sides import SLACK, Side


def drop_terms(ids: Ids, positive: Side, negative: Side, min_precision: float) -> Ids:
    """Again and again, drop the term without which the rule is most precise. One term always stays.

    A row of `ids` has its terms first and its empty places last.
    """
    ids = ids.copy()
    sides = (positive.bits, positive.every_row, negative.bits, negative.every_row)
    work = (len(positive.every_row) + len(negative.every_row)) * ids.shape[1] ** 2 / 4
    in_threads(lambda part: _drop(ids[part], *sides, float(min_precision)), len(ids), work)
    return ids


@kernel
def _drop(
    ids: Ids, positive: Bits, every_positive: Bits, negative: Bits, every_negative: Bits, min_precision: float
) -> None:
    positives, negatives = np.empty(ids.shape[1], np.int64), np.empty(ids.shape[1], np.int64)
    scratch = np.empty((2, max(len(every_positive), len(every_negative))), np.uint64)
    for terms in ids:
        length = 0
        while length < len(terms) and terms[length] >= 0:
            length += 1
        while length > 1:
            _count_without_each(positive, every_positive, terms, length, scratch, positives)
            _count_without_each(negative, every_negative, terms, length, scratch, negatives)
            best, best_precision = -1, min_precision - SLACK
            for place in range(length):
                precision = positives[place] / (positives[place] + negatives[place])
                if precision >= best_precision:
                    best, best_precision = place, precision
            if best < 0:
                break
            length -= 1
            for place in range(best, length):
                terms[place] = terms[place + 1]
            terms[length] = -1


@kernel
def _count_without_each(
    bits: Bits, every_row: Bits, terms: Ids, length: int, scratch: Bits, counts: NDArray[np.int64]
) -> None:
    """Without a term, a rule covers the rows that fail no term and those that fail that one alone."""
    fail_none, fail_at_most_one = scratch[0], scratch[1]
    for word in range(len(every_row)):
        fail_none[word] = fail_at_most_one[word] = every_row[word]
    for place in range(length):
        term = terms[place]
        for word in range(len(every_row)):
            fail_at_most_one[word] = fail_at_most_one[word] & bits[term, word] | fail_none[word]
            fail_none[word] &= bits[term, word]
    for place in range(length):
        term, found = terms[place], 0
        for word in range(len(every_row)):
            found += popcount(fail_none[word] | fail_at_most_one[word] & ~bits[term, word])
        counts[place] = found
