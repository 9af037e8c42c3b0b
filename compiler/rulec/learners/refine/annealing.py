"""Simulated annealing of a list, as kernels over bitsets.

Every move is judged on the whole list, with each rule at its best outcome. So it can weigh what no single rule shows:
the order of the risks, the total of the conditions, and the recall at an operating point.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.binning import UNUSED
from rulec.coverage.bitsets import Bits
from rulec.learners.refine.moves import condition_price, mark_passing

Floats = NDArray[np.float64]
Positions = NDArray[np.intp]

ROWS, WEIGHT, POSITIVES = -1, -2, -3  # the last lines of `PackedRows.sums`
NO_CLASS = -1

# The chances of the moves, out of 100, added up. The rest edit one condition of a rule.
_REMOVE, _MOVE, _RESTORE, _NEW, _SPLIT = 2, 9, 10, 18, 27
_DROP, _ADD, _REPLACE, _FLIP = 32, 44, 60, 64
_SPARE_CONDITIONS = 3
_RULE_PRICE = 0.3  # in conditions
_BREACH = 4.0  # for a rule with too few rows: more than any list can gain
_APART, _MEETS, _HOLDS = 0, 1, 2


class PackedRows(NamedTuple):
    """Binned rows, packed so that the 64 of a word are nearly alike in their weight and their answers.

    A set of rows is then summed by counting its bits: a row of word w adds `sums[:, w] * units`. The lines are the
    weight of each class or, in a regression, the weight and the weighted number. Three more count only the
    `real_words` that come first: the expected POSITIVES, the WEIGHT and the ROWS.

    `before`, `starts`, `is_set`, `price` and `bin_price` are as in `BinnedRows`. New conditions test features that
    are drawn from `proposals`, and put levels in the order of a line of their `effects`.
    """

    before: Bits
    starts: Positions
    is_set: NDArray[np.bool_]
    price: float
    bin_price: Floats
    is_empty: NDArray[np.bool_]
    sums: NDArray[np.int32]
    units: Floats
    real_words: int
    proposals: Positions
    effects: Floats


class Scoring(NamedTuple):
    """What a list costs, apart from its conditions.

    The loss is `fit` times the log loss or squared error, plus the least of the `costs`, less `recall` times the
    recall at the operating point. The first `given` entries of a chain are rules from the user, and the first `pinned`
    of those stay on top. Any other earns `keep` while it stands unchanged, and a new rule pays as much.
    """

    fit: float
    costs: Floats
    positive: int
    risk_spread: float
    directions: Positions
    falling: bool
    recall: float
    max_flagged: float
    min_precision: float
    precision_error: float  # its margin if all rows were flagged
    min_rows: float
    min_given_rows: float
    max_rules: int
    max_length: int
    max_total: int
    given: int
    pinned: int
    pin_flags: NDArray[np.bool_]  # whether each gives the positive class
    keep: float
    only_shifts: bool = False  # whether the one move is to shift a threshold


class MarkovChain(NamedTuple):
    """A store of rules, as in a `Draft`, and the list that is made of some of them: `order[1 : 1 + order[0]]`."""

    feature: NDArray[np.int32]
    allowed: NDArray[np.bool_]
    order: Positions

    @property
    def entries(self) -> Positions:
        return self.order[1 : 1 + self.order[0]]

    def copy(self) -> "MarkovChain":
        return MarkovChain(self.feature.copy(), self.allowed.copy(), self.order.copy())


@kernel
def anneal(
    rows: PackedRows,
    scoring: Scoring,
    chain: MarkovChain,
    best: MarkovChain,
    steps: int,
    hot: float,
    cold: float,
    state: Bits,
) -> tuple[float, float]:
    """Walk on from `chain`, and write the best list within the limits to `best`. Returns its cost and its recall."""
    feature, allowed, order = chain
    stored, slots, words, lines = len(feature), feature.shape[1], rows.before.shape[1], len(rows.sums)
    cover, scratch = np.zeros((stored + 1, words), np.uint64), np.zeros((2, words), np.uint64)
    prices, lengths, trial = np.zeros(stored), np.zeros(stored, np.intp), np.zeros(len(order), np.intp)
    sums, trial_sums = np.zeros((len(order), lines + 1)), np.zeros((len(order), lines + 1))
    counts, risks = np.zeros(words, np.int32), np.zeros(len(order))
    # Constants are given their types, or numba would compile a kernel again for each.
    mark_passing(rows, np.int32(UNUSED), allowed[0, 0], cover[stored])  # type: ignore[arg-type]
    cost = best_cost = np.inf
    excess, best_recall, excess_price = 0, 0.0, hot
    heat, cooling = hot, (cold / hot) ** (1 / max(steps, 1))
    for step in range(steps + 1):
        heat *= cooling
        # A list may pass its limits for a while, at a price that is tuned so that it often does not.
        excess_price = min(max(excess_price * (1.004 if excess else 0.998), heat), 10.0)
        for place in range(len(order)):
            trial[place] = order[place]
        edited = _propose(rows, scoring, feature, allowed, trial, state) if step else UNUSED
        for entry in range(max(edited, 0), edited + 1 if step else stored):
            lengths[entry], prices[entry] = 0, -scoring.keep if entry < scoring.given else scoring.keep
            prices[entry] += _RULE_PRICE * rows.price
            for word in range(words):
                cover[entry, word] = cover[stored, word]
            for slot in range(slots):
                if feature[entry, slot] != UNUSED:
                    lengths[entry] += 1
                    prices[entry] += condition_price(rows, feature[entry, slot], allowed[entry, slot])
                    mark_passing(rows, feature[entry, slot], allowed[entry, slot], scratch[0])
                    for word in range(words):
                        cover[entry, word] &= scratch[0, word]
        size, total, price, same = trial[0], 0, 0.0, np.intp(0)
        for place in range(1, size + 1):
            total, price = total + lengths[trial[place]], price + prices[trial[place]]
            price += scoring.keep * (place > 1 and trial[place] < trial[place - 1] < scoring.given)
            same += step > 0 and same == place - 1 and place <= order[0] and trial[place] == order[place]
        trial_excess = max(total - scoring.max_total, 0) + 2 * max(size - scoring.max_rules, 0)
        if step and (
            same == size == order[0]
            or (scoring.only_shifts and size != order[0])
            or trial_excess > max(excess, _SPARE_CONDITIONS)
        ):
            continue
        if edited != UNUSED and not 0 < lengths[edited] <= scoring.max_length:
            continue
        bar = cost + excess_price * (excess - trial_excess) - heat * np.log((_draw(state, 1 << 30) + 1) / (1 << 30))
        trial_cost = price + _loss(rows, scoring, cover, trial, int(same), sums, trial_sums, scratch[1], counts, risks)
        if trial_cost - scoring.recall > bar:
            continue
        recall = _recall(scoring, trial_sums, risks, size) if scoring.recall else 0.0
        trial_cost += _disorder(rows, scoring, feature, allowed, trial, trial_sums, risks) - scoring.recall * recall
        if trial_cost > bar:
            continue
        cost, excess, sums, trial_sums = trial_cost, trial_excess, trial_sums, sums
        for place in range(len(order)):
            order[place] = trial[place]
        if not excess and cost < best_cost - 1e-12:
            best_cost, best_recall = cost, recall
            for place in range(len(order)):
                best.order[place] = order[place]
            for place in range(1, size + 1):
                _copy_rule(feature, allowed, order[place], best.feature, best.allowed, order[place])
    return best_cost, best_recall


@kernel
def _draw(state: Bits, count: int) -> int:
    """A random number below `count`."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64((state[0] >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)))


@kernel
def _copy_rule(
    feature: NDArray[np.int32],
    allowed: NDArray[np.bool_],
    entry: int,
    to_feature: NDArray[np.int32],
    to_allowed: NDArray[np.bool_],
    to_entry: int,
) -> None:
    for slot in range(feature.shape[1]):
        to_feature[to_entry, slot] = feature[entry, slot]
        for place in range(allowed.shape[2] if feature[entry, slot] != UNUSED else 0):
            to_allowed[to_entry, slot, place] = allowed[entry, slot, place]


@kernel
def _propose(
    rows: PackedRows,
    scoring: Scoring,
    feature: NDArray[np.int32],
    allowed: NDArray[np.bool_],
    order: Positions,
    state: Bits,
) -> int:
    """Change `order` by one move. Returns the entry that was written for it, or UNUSED."""
    first, size, slots = scoring.pinned + 1, order[0], feature.shape[1]
    move = _draw(state, 100) if size >= first else _RESTORE
    move = _FLIP if scoring.only_shifts and size >= first else move
    place = first + _draw(state, max(size + 1 - first, 0))
    entry, edited, leaves, target = order[place], UNUSED, True, place
    if move < _REMOVE:
        entry = UNUSED
    elif move < _MOVE:
        target = first + _draw(state, size + 1 - first)
    elif move < _RESTORE and scoring.given > scoring.pinned:
        entry, leaves = scoring.pinned + _draw(state, scoring.given - scoring.pinned), _draw(state, 2) == 0
    else:
        edited, is_taken = scoring.given - 1, True
        while is_taken:
            edited, is_taken = edited + 1, False
            for other in range(1, size + 1):
                is_taken |= order[other] == edited
        _copy_rule(feature, allowed, entry, feature, allowed, edited)
        entry = edited
        if move < _NEW:
            for slot in range(slots):
                feature[entry, slot] = UNUSED
            leaves = size >= first and _draw(state, 3) == 0
            target = first + _draw(state, size + 2 - leaves - first)
        elif move < _SPLIT:  # a variant of a rule, just above or below it
            leaves, move = False, _NEW + _draw(state, 100 - _NEW) if _draw(state, 2) else _DROP
            target += not _DROP <= move < _ADD and _draw(state, 2) == 0
        for _ in range(1 + (move < _NEW and _draw(state, 2) == 0)):
            adds, slot = move < _NEW or _DROP <= move < _ADD, _draw(state, slots)
            for _ in range(slots):
                if (feature[entry, slot] == UNUSED) != adds:
                    slot = (slot + 1) % slots
            if _NEW <= move < _DROP:
                feature[entry, slot] = UNUSED
            elif not (scoring.only_shifts and rows.is_set[feature[entry, slot]]):
                if move < _REPLACE:
                    feature[entry, slot] = rows.proposals[_draw(state, len(rows.proposals))]
                _edit(rows, feature[entry, slot], allowed[entry, slot], move, state)
    if leaves:
        size -= 1
        for other in range(place, size + 1):
            order[other] = order[other + 1]
    if entry != UNUSED and size + 2 < len(order):
        size += 1
        for other in range(size, target, -1):
            order[other] = order[other - 1]
        order[target] = entry
    order[0] = size
    return edited


@kernel
def _edit(rows: PackedRows, feature: int, allowed: NDArray[np.bool_], move: int, state: Bits) -> None:
    """Draw a condition anew, turn it round, or change it a little."""
    start = rows.starts[feature]
    missing = rows.starts[feature + 1] - start - 1
    has_missing, is_new = not rows.is_empty[start + missing], move < _REPLACE
    if _REPLACE <= move < _FLIP:
        for place in range(missing + 1):
            allowed[place] = not allowed[place]
    elif not is_new and has_missing and _draw(state, 5) == 0:
        allowed[missing] = not allowed[missing]
    elif not rows.is_set[feature]:
        below = 0
        for place in range(missing):
            below += allowed[place] == allowed[0]
        is_low, stride = _draw(state, 2) == 0 if is_new else allowed[0], 1 + _draw(state, 1 << _draw(state, 5))
        below = 1 + _draw(state, missing) if is_new else below + stride * (2 * _draw(state, 2) - 1)
        for place in range(missing):
            allowed[place] = (place < max(below, 1)) == is_low
    elif is_new:
        line, pivot, kind = _draw(state, len(rows.effects)), _draw(state, max(missing - 1, 1)), _draw(state, 6)
        for place in range(missing):
            is_above = rows.effects[line, start + place] >= rows.effects[line, start + pivot]
            allowed[place] = (is_above if kind < 4 else place == pivot) == (kind % 2 == 0)
    else:
        place = _draw(state, missing - rows.is_empty[start + missing - 1])
        allowed[place] = not allowed[place]
    allowed[missing] = has_missing and (_draw(state, 2) == 0 if is_new else allowed[missing])
    if rows.is_set[feature] and rows.is_empty[start + missing - 1]:  # unseen levels side with the most
        passing = 0
        for place in range(missing - 1):
            passing += allowed[place]
        allowed[missing - 1] = 2 * passing > missing - 1


@kernel
def _loss(
    rows: PackedRows,
    scoring: Scoring,
    cover: Bits,
    order: Positions,
    same: int,
    known: Floats,
    sums: Floats,
    undecided: Bits,
    counts: NDArray[np.int32],
    risks: Floats,
) -> float:
    """Fill each rule's `sums`, which end with its loss, and its risk. The first `same` rules' sums are `known`."""
    size, lines, words, amounts, costs = order[0], len(rows.sums), len(undecided), rows.sums, scoring.costs
    answers, loss = lines + POSITIVES, 0.0
    for word in range(words):
        undecided[word] = cover[len(cover) - 1, word]
    for rule in range(size + 1):
        entry = order[rule + 1] if rule < size else len(cover) - 1
        if rule < same:
            for word in range(words):
                undecided[word] &= ~cover[entry, word]
            for line in range(lines + 1):
                sums[rule, line] = known[rule, line]
        else:
            for word in range(words):
                decided = undecided[word] & cover[entry, word]
                undecided[word] ^= decided
                counts[word] = popcount(decided)
            for line in range(lines):
                total = 0
                if line < answers or line == lines + ROWS or scoring.recall:
                    for word in range(words if line < answers else rows.real_words):
                        total += counts[word] * amounts[line, word]
                sums[rule, line] = total * rows.units[line]
        weight = 1e-12
        for line in range(1 if scoring.positive == NO_CLASS else answers):
            weight += sums[rule, line]
        risks[rule] = sums[rule, 1 if scoring.positive == NO_CLASS else scoring.positive] / weight
        if rule >= same:
            misfit, least = -sums[rule, 1] * risks[rule], 0.0
            if scoring.positive != NO_CLASS:
                misfit, least = weight * np.log(weight), np.inf
                for line in range(answers):
                    misfit -= sums[rule, line] * np.log(sums[rule, line] + 1e-300)
                    expected = 0.0
                    for true in range(answers):
                        expected += sums[rule, true] * costs[true, line]
                    least = min(least, expected)
            sums[rule, lines] = scoring.fit * misfit + least
        fewest = scoring.min_given_rows if order[min(rule + 1, size)] < scoring.given else scoring.min_rows
        is_small = min(rule + 1, size) > scoring.pinned and sums[rule, lines + ROWS] < fewest
        loss += sums[rule, lines] + is_small * _BREACH
    return loss


@kernel
def _recall(scoring: Scoring, sums: Floats, risks: Floats, size: int) -> float:
    """Of the most rules, from the riskiest down, that keep to the operating point."""
    best = 0.0
    for lowest in range(size + 1):
        flagged = positives = found = 0.0
        for rule in range(size + 1):
            if scoring.pin_flags[rule] if rule < scoring.pinned else risks[rule] >= risks[lowest]:
                flagged, positives = flagged + sums[rule, WEIGHT - 1], positives + sums[rule, POSITIVES - 1]
                found += sums[rule, scoring.positive]
        needed = scoring.min_precision * flagged + scoring.precision_error * np.sqrt(flagged)
        if flagged <= scoring.max_flagged and positives >= needed:
            best = max(best, found)
    return best


@kernel
def _disorder(
    rows: PackedRows,
    scoring: Scoring,
    feature: NDArray[np.int32],
    allowed: NDArray[np.bool_],
    order: Positions,
    sums: Floats,
    risks: Floats,
) -> float:
    """A penalty for each pair of rules whose risks are in the wrong order.

    A row changes rules as one column grows only where it crosses a bound of the earlier rule. It may then fall to
    any later rule that meets that face of the earlier rule's box, down to the first that holds the whole face.
    """
    size, penalty = order[0], 0.0
    for rule in range(size):
        entry = order[rule + 1]
        if scoring.falling and risks[rule] <= risks[rule + 1]:
            penalty += 2 * rows.price + (risks[rule + 1] - risks[rule]) / scoring.risk_spread
        for slot in range(feature.shape[1]):
            tested = feature[entry, slot]
            if tested == UNUSED or not scoring.directions[tested]:
                continue
            is_low, edge, missing = allowed[entry, slot, 0], 1, rows.starts[tested + 1] - rows.starts[tested] - 1
            while edge < missing and allowed[entry, slot, edge] == is_low:
                edge += 1
            sign, outside = scoring.directions[tested] * (1 if is_low else -1), edge if is_low else edge - 1
            for later in range(rule + 1, size + 1 if edge < missing else 0):
                meeting = _HOLDS
                if later < size:
                    meeting = _meeting(rows.starts, feature, allowed, entry, order[later + 1], tested, outside)
                if meeting != _APART and sign * (risks[rule] - risks[later]) > 0:
                    penalty += 2 * rows.price + abs(risks[rule] - risks[later]) / scoring.risk_spread
                if meeting == _HOLDS:
                    break
    return penalty


@kernel
def _meeting(
    starts: Positions,
    feature: NDArray[np.int32],
    allowed: NDArray[np.bool_],
    entry: int,
    other: int,
    tested: int,
    outside: int,
) -> int:
    """How the `other` rule lies to the rows in bin `outside` of `tested` that pass the entry's other conditions."""
    meeting = _HOLDS
    for slot in range(feature.shape[1]):
        shared = feature[other, slot]
        if shared == tested and not allowed[other, slot, outside]:
            return _APART
        if shared < 0 or shared == tested:
            continue
        is_implied = False
        for own in range(feature.shape[1]):
            if feature[entry, own] == shared:
                inside = beyond = False
                for place in range(starts[shared + 1] - starts[shared]):
                    inside |= allowed[entry, own, place] & allowed[other, slot, place]
                    beyond |= allowed[entry, own, place] > allowed[other, slot, place]
                if not inside:
                    return _APART
                is_implied |= not beyond
        meeting = meeting if is_implied else _MEETS
    return meeting
