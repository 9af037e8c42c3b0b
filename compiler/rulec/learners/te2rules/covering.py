"""From many accepted rules to few: set cover, dropping conditions, and thinning a pool."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.bitsets import Bits, group_bits
from rulec.coverage.counting import Ids, intersect
from rulec.language.limits import MAX_LIST_RULES
from rulec.learners.task import Task
from rulec.learners.te2rules.joining import SLACK, Side
from rulec_runtime.threads import in_threads


def cover_side(ids: Ids, lengths: NDArray[np.intp], side: Side) -> NDArray[np.intp]:
    """The rules that cover a side's rows, in the order picked."""
    outcomes, weights = np.zeros(len(ids), np.intp), np.ones(len(ids))
    return _greedy(side.bits, np.ascontiguousarray(ids), lengths, outcomes, weights, side.every_row[None], len(ids))


def cover_task(
    bits: Bits,
    ids: Ids,
    lengths: NDArray[np.intp],
    outcomes: NDArray[np.intp],
    weights: NDArray[np.float64],
    task: Task,
) -> NDArray[np.intp]:
    """A first-match list of rules, which may be of several classes, within the task's limits."""
    weights = np.where(lengths <= (task.max_conditions or np.inf), weights, 0.0)
    classes = group_bits(task.goal.values, len(task.target.classes))
    limit = min(task.max_rules or MAX_LIST_RULES, MAX_LIST_RULES)
    return _greedy(bits, np.ascontiguousarray(ids), lengths, outcomes, weights, classes, limit)


@kernel
def _greedy(
    bits: Bits,
    ids: Ids,
    lengths: NDArray[np.intp],
    outcomes: NDArray[np.intp],
    weights: NDArray[np.float64],
    classes: Bits,
    limit: int,
) -> NDArray[np.intp]:
    """Pick the rule whose weight times its undecided rows of its class is largest; tie: shorter, then earlier.

    A gain never rises, so a rule is counted again only if its last gain could still win.
    """
    undecided, rows = np.empty(classes.shape[1], np.uint64), np.empty(classes.shape[1], np.uint64)
    for word in range(len(undecided)):
        undecided[word] = ~np.uint64(0)
    gains, picks = np.empty(len(ids)), np.empty(limit, np.intp)
    for rule in range(len(ids)):
        gains[rule] = np.inf if weights[rule] > 0 else 0.0
    for pick in range(limit):
        best, best_gain, best_length = -1, 0.0, 0
        for rule in range(len(ids)):
            if not _beats(gains[rule], lengths[rule], best_gain, best_length):
                continue
            intersect(bits, ids[rule], undecided, rows)
            outcome, found = outcomes[rule], 0
            for word in range(len(rows)):
                found += popcount(rows[word] & classes[outcome, word])
            gains[rule] = found * weights[rule]
            if _beats(gains[rule], lengths[rule], best_gain, best_length):
                best, best_gain, best_length = rule, gains[rule], lengths[rule]
        if best < 0:
            return picks[:pick]
        picks[pick] = best
        intersect(bits, ids[best], undecided, rows)
        for word in range(len(rows)):
            undecided[word] ^= rows[word]
    return picks


@kernel
def _beats(gain: float, length: int, best_gain: float, best_length: int) -> bool:
    return gain > best_gain or (gain == best_gain and length < best_length)


def drop_terms(ids: Ids, positive: Side, negative: Side, rule_precision: float) -> Ids:
    """Again and again, drop the term without which the rule is most precise. One term always stays.

    A row of `ids` has its terms first and its empty places last.
    """
    ids = ids.copy()
    sides = (positive.bits, positive.every_row, negative.bits, negative.every_row)
    work = (len(positive.every_row) + len(negative.every_row)) * ids.shape[1] ** 2 / 4
    in_threads(lambda part: _drop(ids[part], *sides, float(rule_precision)), len(ids), work)
    return ids


@kernel
def _drop(
    ids: Ids, positive: Bits, every_positive: Bits, negative: Bits, every_negative: Bits, rule_precision: float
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
            best, best_precision = -1, rule_precision - SLACK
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
