"""Re-fit one rule while the others stand still.

Changing one condition can only affect rows that fail no other. So histograms of the gains of those rows, grouped by the
condition that they fail, give the value of every way to drop, add or replace a condition.
"""

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel
from rulec.coverage.bitsets import Bits
from rulec.learners.refine.problem import UNUSED, Draft, Problem
from rulec.learners.refine.tallies import GAIN, HARM, ROWS, Tallies, recount, retarget

Histogram = NDArray[np.float64]  # per bin: the gain, and the real rows

NEGLIGIBLE = 1e-10  # of the loss with no rules, which is 1
_STEPS_PER_CONDITION = 3
_WORK_PER_BIN, _WORK_PER_FEATURE = 2, 15  # in histogram updates


@kernel
def refit(problem: Problem, draft: Draft, tallies: Tallies, rules: NDArray[np.intp], harm: float) -> tuple[int, int]:
    """For each rule in turn, make the best change of one condition until none helps.

    Losses count `harm` times as much as gains, so that less than 1 widens a rule. Returns the changes and the work.
    """
    slots, words = draft.feature.shape[1], draft.cover.shape[1]
    scan_work = slots * (_WORK_PER_BIN * len(problem.bin_price) + _WORK_PER_FEATURE * len(problem.is_set))
    # Group c holds the rows that fail only condition c, and the last group those that fail none.
    passes, groups = np.empty((slots, words), np.uint64), np.empty((slots + 1, words), np.uint64)
    changes = work = 0
    for rule in rules:
        features, allowed, tally = draft.feature[rule], draft.allowed[rule], draft.tally[rule]
        at_stake, updates = retarget(problem, draft, rule, tallies)
        work += updates + words * len(draft.outcome)
        for slot in range(slots):
            _mark_passing(problem, features[slot], allowed[slot], passes[slot])
        _group_rows(passes, groups, draft.cover[rule])
        for _ in range(_STEPS_PER_CONDITION * slots):
            work += recount(problem, tallies, tally, groups, at_stake) + slots * words * 2
            if tallies.is_settled[tally] and harm == 1:
                break
            slot = _change_one_condition(problem, features, allowed, tallies.histograms[tally], harm)
            tallies.is_settled[tally] = slot == UNUSED and harm == 1
            work += scan_work
            if slot == UNUSED:
                break
            _mark_passing(problem, features[slot], allowed[slot], passes[slot])
            _group_rows(passes, groups, draft.cover[rule])
            changes += 1
    return changes, work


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
def _change_one_condition(
    problem: Problem, features: NDArray[np.int32], allowed: NDArray[np.bool_], histograms: Histogram, harm: float
) -> int:
    """Make the best change, and return its slot, or UNUSED if none helps."""
    starts, bin_price, min_rows = problem.starts, problem.bin_price, problem.min_rows
    gain, rows = histograms[-1, -1, GAIN] + harm * histograms[-1, -1, HARM], histograms[-1, -1, ROWS]
    best = gain + NEGLIGIBLE if rows >= min_rows else -np.inf
    best_slot = best_feature = UNUSED
    best_allowed, histogram = np.zeros(allowed.shape[1], np.bool_), np.empty((len(bin_price) + 1, 2))
    tried_adding = False
    for slot in range(len(features)):
        if features[slot] == UNUSED and tried_adding:
            continue
        tried_adding |= features[slot] == UNUSED
        _combine(problem, histograms[-1], histograms[slot], harm, histogram)
        gain, rows = histogram[-1, 0], histogram[-1, 1]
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
def _combine(problem: Problem, covered: Histogram, failing: Histogram, harm: float, out: Histogram) -> None:
    """The net gain and the rows of two groups together, with the usual bins worked out from the totals."""
    for place in range(len(out)):
        out[place, 0] = (
            covered[place, GAIN] + failing[place, GAIN] + harm * (covered[place, HARM] + failing[place, HARM])
        )
        out[place, 1] = covered[place, ROWS] + failing[place, ROWS]
    for feature in range(len(problem.usual_bin)):
        usual, gain, rows = problem.usual_bin[feature], out[-1, 0], out[-1, 1]
        if usual != UNUSED:
            for place in range(np.uint64(problem.starts[feature]), np.uint64(problem.starts[feature + 1])):
                gain -= out[place, 0]
                rows -= out[place, 1]
            out[usual, 0], out[usual, 1] = gain, rows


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
    for place in range(np.uint64(start), np.uint64(missing - 1)):  # unsigned indices skip a check for negatives
        gain_below += histogram[place, 0]
        rows_below += histogram[place, 1]
        rest, above = extra - bin_price[place], int(np.int64(place)) + 1
        if gain_below + rest > best and rows_below >= needed:
            best, low, high, or_missing = gain_below + rest, start, above, bonus > 0
        if gain - gain_below + rest > best and rows - rows_below >= needed:
            best, low, high, or_missing = gain - gain_below + rest, above, missing, bonus > 0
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
