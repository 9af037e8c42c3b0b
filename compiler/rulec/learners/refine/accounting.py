"""What a list costs, what each of its rules is worth, and where a rule would serve best."""

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.bitsets import Bits
from rulec.learners.refine.fitting import condition_price
from rulec.learners.refine.problem import Draft, Problem

Sums = NDArray[np.float64]

# A regression's outcomes move in steps, so that small changes to a list leave most gains as they are.
_STEPS_PER_SPREAD = 64


@kernel
def settle(problem: Problem, draft: Draft) -> tuple[float, NDArray[np.float64]]:
    """Give each rule its best outcome. Returns the list's loss and price, and how much each rule lowers them.

    A rule that decides too few rows is worth minus infinity.
    """
    rules, width = len(draft.outcome), problem.sums.shape[1]
    shared, own = np.zeros((rules, rules, width)), np.zeros((rules, width))
    undecided, decided = draft.cover[-1].copy(), draft.cover[-1].copy()
    for rule in range(rules):
        for word in range(len(decided)):
            decided[word] = undecided[word] & draft.cover[rule, word]
            undecided[word] ^= decided[word]
        _add_by_first_match(problem, draft, decided, min(rule + 1, rules - 1), rules, shared[rule])
        for later in range(rule, rules):
            for column in range(width):
                own[rule, column] += shared[rule, later, column]
        # An outcome that no row asks for follows the rule before, which frees that rule if this is the default.
        draft.outcome[rule] = _best_outcome(problem, own[rule], draft.outcome[max(rule - 1, 0)])
    cost, worth = _loss(problem, own[-1], draft.outcome[-1]), np.empty(rules - 1)
    for rule in range(rules - 1):
        own_cost = _loss(problem, own[rule], draft.outcome[rule]) + _rule_price(problem, draft, rule)
        cost += own_cost
        worth[rule] = -own_cost if own[rule, -1] >= problem.min_rows else -np.inf
        for later in range(rule + 1, rules):
            worth[rule] += _loss(problem, shared[rule, later], draft.outcome[later])
    return cost, worth


@kernel
def best_place(problem: Problem, draft: Draft, rule: int) -> tuple[int, float, float, float]:
    """A rule's best position and outcome, its worth there, and its worth as it stands."""
    rules, width = len(draft.outcome), problem.sums.shape[1]
    shared, taken = np.zeros((rules, width)), np.zeros(width)
    _add_by_first_match(problem, draft, draft.cover[rule], 0, rule, shared)
    position, outcome, best, present = rule, draft.outcome[rule], -np.inf, -np.inf
    saved = -_rule_price(problem, draft, rule)
    for other in range(rules - 1, -1, -1):
        saved += _loss(problem, shared[other], draft.outcome[other])
        for column in range(width):
            taken[column] += shared[other, column]
        if taken[-1] >= problem.min_rows:
            fitting = _best_outcome(problem, taken, outcome)
            worth = saved - _loss(problem, taken, fitting)
            if other == rule:
                present = worth
            if worth > best:
                position, outcome, best = other - (other > rule), fitting, worth
    return position, outcome, best, present


@kernel
def regrets(problem: Problem, draft: Draft, rows: NDArray[np.intp]) -> tuple[Sums, NDArray[np.intp], Sums]:
    """For some rows: the loss that their own best outcome would save, the rule that decides them, and that outcome."""
    regret, deciding, wanted = np.empty(len(rows)), np.empty(len(rows), np.intp), np.empty(len(rows))
    for index in range(len(rows)):
        row, rule = rows[index], 0
        while not draft.cover[rule, row >> 6] >> np.uint64(row & 63) & np.uint64(1):
            rule += 1
        sums, given = problem.sums[row], draft.outcome[rule]
        deciding[index], wanted[index] = rule, _best_outcome(problem, sums, given)
        regret[index] = _loss(problem, sums, given) - _loss(problem, sums, wanted[index])
    return regret, deciding, wanted


@kernel
def _add_by_first_match(problem: Problem, draft: Draft, rows: Bits, first: int, skipped: int, out: Sums) -> None:
    """Add each row's sums to the entry of the first rule that covers it, from `first` on and apart from `skipped`."""
    sums, cover, one = problem.sums, draft.cover, np.uint64(1)
    left, found = rows.copy(), np.empty(len(sums), np.uint32)
    for rule in range(first, len(cover)):
        if rule == skipped:
            continue
        count = 0
        for word in range(len(left)):
            rest = left[word] & cover[rule, word]
            left[word] ^= rest
            while rest:
                found[count] = word * 64 + popcount(~rest & (rest - one))
                count += 1
                rest &= rest - one
        for column in range(sums.shape[1]):
            total = 0.0
            for index in range(count):
                total += sums[found[index], column]
            out[rule, column] += total


@kernel
def _rule_price(problem: Problem, draft: Draft, rule: int) -> float:
    price = problem.price  # a rule costs as much as one more condition
    for slot in range(draft.feature.shape[1]):
        price += condition_price(problem, draft.feature[rule, slot], draft.allowed[rule, slot])
    return price


@kernel
def _loss(problem: Problem, sums: Sums, outcome: float) -> float:
    """For a regression, the squared error less the sum of squared targets, which no outcome changes."""
    return float(outcome * (sums[0] * outcome - 2 * sums[1]) if problem.is_regression else sums[int(outcome)])


@kernel
def _best_outcome(problem: Problem, sums: Sums, if_tied: float) -> float:
    if problem.is_regression:
        return float(np.rint(sums[1] / sums[0] * _STEPS_PER_SPREAD) / _STEPS_PER_SPREAD) if sums[0] > 0 else if_tied
    best = int(if_tied)
    for position in range(len(sums) - 1):
        if sums[position] < sums[best]:
            best = position
    return float(best)
