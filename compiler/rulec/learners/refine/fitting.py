"""Re-fit one rule while the others stand still.

Each row that reaches the rule has a gain: its loss under the later rules, less its loss under this one. Changing one
condition can only affect rows that fail no other, so histograms of the gain of those rows, by the condition that they
fail, give the value of every way to drop, add or replace a condition.
"""

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.bitsets import Bits
from rulec.learners.refine.problem import UNUSED, Draft, Problem

Histogram = NDArray[np.float64]  # per bin: the gain, and the real rows

NEGLIGIBLE = 1e-10  # of the loss with no rules, which is 1
_STEPS_PER_CONDITION = 3
_WORK_PER_ROW, _WORK_PER_BIN = 10, 3  # in histogram updates


@kernel
def refit(problem: Problem, draft: Draft, rule: int, harm: float) -> tuple[bool, int]:
    """Make the best change of one condition, until none helps. Returns whether any did, and the work done.

    Losses count `harm` times as much as gains, so that less than 1 widens the rule.
    """
    features, allowed, cover = draft.feature[rule], draft.allowed[rule], draft.cover[rule]
    slots, words = len(features), len(cover)
    reached = _rows_at_stake(problem, draft, rule)
    passes = np.empty((slots, words), np.uint64)
    for slot in range(slots):
        _mark_passing(problem, features[slot], allowed[slot], passes[slot])
    # Group c holds the rows that fail only condition c, and the last group those that fail none.
    groups, counted = np.empty((slots + 1, words), np.uint64), np.zeros((slots + 1, words), np.uint64)
    histograms = np.zeros((slots + 1, len(problem.bin_price), 2))
    steps = work = 0
    while True:
        _group_rows(passes, groups, cover)
        if steps == _STEPS_PER_CONDITION * slots:
            break
        rows = _recount(problem, draft, rule, harm, reached, groups, counted, histograms)
        work += rows * (len(problem.is_set) + _WORK_PER_ROW) + slots * (_WORK_PER_BIN * len(problem.bin_price) + words)
        slot = _change_one_condition(problem, features, allowed, histograms)
        if slot == UNUSED:
            break
        _mark_passing(problem, features[slot], allowed[slot], passes[slot])
        steps += 1
    return steps > 0, work


@kernel
def fill_covers(problem: Problem, draft: Draft) -> None:
    passes = np.empty(draft.cover.shape[1], np.uint64)
    for rule in range(len(draft.cover)):
        for slot in range(draft.feature.shape[1]):
            _mark_passing(problem, draft.feature[rule, slot], draft.allowed[rule, slot], passes)
            for word in range(len(passes)):
                draft.cover[rule, word] = passes[word] & draft.cover[rule, word] if slot else passes[word]


@kernel
def condition_price(problem: Problem, feature: int, allowed: NDArray[np.bool_]) -> float:
    if feature == UNUSED:
        return 0.0
    start = problem.starts[feature]
    missing = problem.starts[feature + 1] - start - 1
    price = problem.price + allowed[missing] * problem.bin_price[start + missing]
    for place in range(missing - 1):
        if allowed[place] != allowed[missing - 1 if problem.is_set[feature] else place + 1]:
            price += problem.bin_price[start + place]
    return float(price)


@kernel
def _rows_at_stake(problem: Problem, draft: Draft, rule: int) -> Bits:
    """The rows that no earlier rule decides, without those that a later one would give the same outcome."""
    cover = draft.cover
    undecided, at_stake = cover[-1].copy(), np.zeros(cover.shape[1], np.uint64)
    for other in range(len(cover)):
        if other > rule and (problem.counts_idle_rows or draft.outcome[other] != draft.outcome[rule]):
            for word in range(len(undecided)):
                at_stake[word] |= undecided[word] & cover[other, word]
        if other != rule:
            for word in range(len(undecided)):
                undecided[word] &= ~cover[other, word]
    return at_stake


@kernel
def _mark_passing(problem: Problem, feature: int, allowed: NDArray[np.bool_], rows: Bits) -> None:
    start, end = (0, problem.starts[1]) if feature == UNUSED else (problem.starts[feature], problem.starts[feature + 1])
    for word in range(len(rows)):
        rows[word] = 0
    inside = False
    for edge in range(start, end + 1):
        if inside != (edge < end and (feature == UNUSED or allowed[edge - start])):
            inside = not inside
            before = problem.before[edge]
            for word in range(len(rows)):
                rows[word] ^= before[word]


@kernel
def _group_rows(passes: Bits, groups: Bits, cover: Bits) -> None:
    slots, words = passes.shape
    for group in range(slots + 1):
        rows = groups[group]
        for word in range(words):
            rows[word] = ~passes[group, word] if group < slots else passes[0, word]
        for slot in range(slots):
            if slot != group:
                for word in range(words):
                    rows[word] &= passes[slot, word]
    for word in range(words):
        cover[word] = groups[slots, word]


@kernel
def _recount(
    problem: Problem, draft: Draft, rule: int, harm: float, reached: Bits, groups: Bits, counted: Bits, out: Histogram
) -> int:
    """Bring the histograms from the rows in `counted` to those in `groups`. Returns how many rows that moved."""
    cells, sums, cover, outcome, one = problem.cells, problem.sums, draft.cover, draft.outcome, np.uint64(1)
    own, moved = outcome[rule], 0
    for group in range(len(groups)):
        histogram = out[group]
        for word in range(len(reached)):
            members = groups[group, word] & reached[word]
            changed = members ^ counted[group, word]
            counted[group, word] = members
            moved += popcount(changed)
            later = rule
            while changed:
                later += 1
                rest, other = changed & cover[later, word], outcome[later]
                changed ^= rest
                while rest:
                    bit = rest & ~(rest - one)
                    rest ^= bit
                    row = np.uint64(word * 64 + popcount(bit - one))
                    if problem.is_regression:
                        gain = (other - own) * (sums[row, 0] * (other + own) - 2 * sums[row, 1])
                    else:
                        gain = sums[row, np.uint64(other)] - sums[row, np.uint64(own)]
                    sign = 1.0 if members & bit else -1.0
                    gain, count = sign * (max(gain, 0.0) + harm * min(gain, 0.0)), sign * sums[row, -1]
                    for feature in range(cells.shape[1]):
                        cell = cells[row, feature]
                        histogram[cell, 0] += gain
                        histogram[cell, 1] += count
    return moved


@kernel
def _change_one_condition(
    problem: Problem, features: NDArray[np.int32], allowed: NDArray[np.bool_], histograms: Histogram
) -> int:
    """Make the best change, and return its slot, or UNUSED if none helps."""
    starts, bin_price, min_rows = problem.starts, problem.bin_price, problem.min_rows
    gain, rows = _totals(histograms[-1], starts[1])
    best = gain + NEGLIGIBLE if rows >= min_rows else -np.inf
    best_slot = best_feature = UNUSED
    best_allowed, histogram = np.zeros(allowed.shape[1], np.bool_), np.empty((len(bin_price), 2))
    tried_adding = False
    for slot in range(len(features)):
        if features[slot] == UNUSED and tried_adding:
            continue
        tried_adding |= features[slot] == UNUSED
        summed, covered, failing = histogram.ravel(), histograms[-1].ravel(), histograms[slot].ravel()
        for entry in range(len(summed)):
            summed[entry] = covered[entry] + failing[entry]
        gain, rows = _totals(histogram, starts[1])
        refund = condition_price(problem, features[slot], allowed[slot])
        if features[slot] != UNUSED and rows >= min_rows and gain + refund > best:
            best, best_slot, best_feature = gain + refund, slot, UNUSED
        for feature in range(len(problem.is_set)):
            start, end, bar = starts[feature], starts[feature + 1], best - refund + problem.price + NEGLIGIBLE
            if problem.is_set[feature]:
                value = _best_set(histogram, bin_price, start, end, min_rows, bar, best_allowed)
            else:
                value = _best_cut(histogram, bin_price, start, end, gain, rows, min_rows, bar, best_allowed)
            if value > bar:
                best, best_slot, best_feature = value + refund - problem.price, slot, feature
    if best_slot != UNUSED:
        features[best_slot] = best_feature
        for place in range(len(best_allowed)):
            allowed[best_slot, place] = best_allowed[place]
    return best_slot


@kernel
def _totals(histogram: Histogram, end: int) -> tuple[float, float]:
    """Every row is in one bin of the first feature, which ends at `end`."""
    gain = rows = 0.0
    for place in range(end):
        gain += histogram[place, 0]
        rows += histogram[place, 1]
    return gain, rows


@kernel
def _best_cut(
    histogram: Histogram,
    bin_price: NDArray[np.float64],
    start: int,
    end: int,
    gain: float,
    rows: float,
    min_rows: float,
    bar: float,
    allowed: NDArray[np.bool_],
) -> float:
    """The value of the best bound on one feature, which is written to `allowed` if it beats `bar`."""
    missing = end - 1
    gain, rows = gain - histogram[missing, 0], rows - histogram[missing, 1]
    bonus = histogram[missing, 0] - bin_price[missing]
    best, low, high, or_missing = bar, UNUSED, UNUSED, False
    if gain > best and rows >= min_rows:
        best, low, high = gain, start, missing
    if bonus > best and histogram[missing, 1] >= min_rows:
        best, low, high, or_missing = bonus, start, start, True
    extra, needed = (bonus, min_rows - histogram[missing, 1]) if bonus > 0 else (0.0, min_rows)
    gain_below = rows_below = 0.0
    for place in range(np.uint64(start), np.uint64(missing - 1)):
        gain_below += histogram[place, 0]
        rows_below += histogram[place, 1]
        rest = extra - bin_price[place]
        if gain_below + rest > best and rows_below >= needed:
            best, low, high, or_missing = gain_below + rest, start, np.int64(place) + 1, bonus > 0
        if gain - gain_below + rest > best and rows - rows_below >= needed:
            best, low, high, or_missing = gain - gain_below + rest, np.int64(place) + 1, missing, bonus > 0
    if low != UNUSED:
        for place in range(start, missing):
            allowed[place - start] = low <= place < high
        allowed[missing - start] = or_missing
    return best


@kernel
def _best_set(
    histogram: Histogram,
    bin_price: NDArray[np.float64],
    start: int,
    end: int,
    min_rows: float,
    bar: float,
    allowed: NDArray[np.bool_],
) -> float:
    """The same for a set. A level is listed, after `in` or `not in`, only if that earns its price."""
    unlisted, missing = end - 2, end - 1
    for negated in (False, True):
        value = rows = 0.0
        for place in range(start, end):
            flips = negated and place != missing
            listed = place != unlisted and (-1 if flips else 1) * histogram[place, 0] > bin_price[place]
            value += (listed != flips) * histogram[place, 0] - listed * bin_price[place]
            rows += (listed != flips) * histogram[place, 1]
        if value > bar and rows >= min_rows:
            bar = value
            for place in range(start, end):
                flips = negated and place != missing
                listed = place != unlisted and (-1 if flips else 1) * histogram[place, 0] > bin_price[place]
                allowed[place - start] = listed != flips
    return bar
