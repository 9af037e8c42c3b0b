"""Simulated annealing of a list, as kernels over bitsets.

Every move is judged on the whole list, with each rule at its best outcome. So it can weigh what no single rule shows:
the order of the risks, the total of the conditions, and the recall at an operating point.
"""

from typing import NamedTuple, cast

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from rulec.base.jit import Function, kernel, popcount
from rulec.coverage.binning import UNUSED
from rulec.coverage.bitsets import Bits

Floats = NDArray[np.float64]
Positions = NDArray[np.intp]

ROWS, WEIGHT, POSITIVES, CAUGHT = -1, -2, -3, -4  # the last lines of `PackedRows.sums`
NO_CLASS = -1

# The chances of the moves, out of 100, added up. The rest edit one condition of a rule.
_REMOVE, _MOVE, _RESTORE, _NEW, _SPLIT = 2, 9, 10, 18, 27
_DROP, _ADD, _REPLACE, _FLIP = 32, 44, 60, 64
_REFIT_CHANCE, _REFIT_FEATURES = 12, 8  # out of 100 edits; the features that one looks at
_SPARE_CONDITIONS = 3
_SHORTFALL_PRICE = 0.02  # in recall, for each margin by which the best rules miss the least precision
_RULE_PRICE = 0.6  # in conditions
_BREACH = 4.0  # for a rule with too few rows: more than any list can gain
_APART, _MEETS, _HOLDS = 0, 1, 2


def _inner(function: Function) -> Function:
    """For what only kernels call. It compiles once for all constants, and without a wrapper for Python."""
    return cast(Function, register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function))


class PackedRows(NamedTuple):
    """Binned rows, packed so that the 64 of a word are nearly alike in their weight and their answers.

    A set of rows is then summed by counting its bits: a row of word w adds `sums[:, w] * units`. The lines are the
    weight of each class or, in a regression, the weight and the weighted number; then the share of all events, or of
    their value, that flagging the row has CAUGHT. Three more count only the `real_words` that come first: the expected
    POSITIVES, the WEIGHT and the ROWS.

    Feature f has the bins from `starts[f]` up to `starts[f + 1]`, and `cells[f]` has each row's, counted from 0. The
    last bin holds missing values and, if `is_set[f]`, the one before holds the levels that no rule lists.
    `before[b]` is the XOR of the rows of all bins below b, so any run of bins is one XOR away.

    A condition costs `price`, plus the `bin_price` of the bin after which it cuts, of each level that it lists, and of
    the missing bin if it lets that pass. New conditions test features that are drawn from `proposals`.
    """

    cells: NDArray[np.uint16]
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


class Scoring(NamedTuple):
    """What a list costs, apart from its conditions.

    The loss is `fit` times the log loss or squared error, plus the least of the `costs`, less `recall` times the
    recall at the operating point. The first `given` entries of a chain are rules from the user, and the first `pinned`
    of those stay on top. Any other earns `keep` while it stands unchanged, and a new rule pays as much.

    A rule pays up to `small_price` for having fewer than `usual_rows`, and `safe_price` for being safer than the rows
    after it.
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
    borrowed: float  # the share of the rows that counts towards that margin beside the flagged ones
    min_rows: float
    usual_rows: float
    small_price: float
    safe_price: float
    max_rules: int
    max_length: int
    max_total: int
    given: int
    pinned: int
    pin_flags: NDArray[np.bool_]  # whether each gives the positive class
    keep: float
    only_shifts: bool = False  # whether the one move is to shift a threshold


class MarkovChain(NamedTuple):
    """A store of rules, and the list that is made of some of them: `order[1 : 1 + order[0]]`.

    Condition c of entry e tests `feature[e, c]`, unless that is UNUSED, and passes the bins in `allowed[e, c]`.
    """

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
    _mark_passing(rows, np.int32(UNUSED), allowed[0, 0], cover[stored])  # type: ignore[arg-type]
    gains, found = np.zeros(64 * words), np.zeros(64 * words, np.uint32)
    cost = best_cost = np.inf
    excess, best_recall, excess_price = 0, 0.0, hot
    heat, cooling = hot, (cold / hot) ** (1 / max(steps, 1))
    for step in range(steps + 1):
        heat *= cooling
        # A list may pass its limits for a while, at a price that is tuned so that it often does not.
        excess_price = min(max(excess_price * (1.004 if excess else 0.998), heat), 10.0)
        for place in range(len(order)):
            trial[place] = order[place]
        refits = not scoring.only_shifts and _draw(state, 100) < _REFIT_CHANCE
        edited, like = _propose(rows, scoring, feature, allowed, trial, refits, state) if step else (UNUSED, 0)
        for _ in range(1 + _draw(state, 3) if refits and edited != UNUSED else 0):
            slot = _draw(state, slots)
            count = _gains(rows, scoring, chain, cover, sums, trial, edited, slot, like, scratch, found, gains)
            _refit(rows, feature[edited], allowed[edited], slot, found, gains, count, state)
        for entry in range(max(edited, 0), edited + 1 if step else stored):
            lengths[entry], prices[entry] = 0, -scoring.keep if entry < scoring.given else scoring.keep
            prices[entry] += _RULE_PRICE * rows.price
            for word in range(words):
                cover[entry, word] = cover[stored, word]
            for slot in range(slots):
                if feature[entry, slot] != UNUSED:
                    lengths[entry] += 1
                    prices[entry] += _condition_price(rows, feature[entry, slot], allowed[entry, slot])
                    _mark_passing(rows, feature[entry, slot], allowed[entry, slot], scratch[0])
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
        recall = _recall(scoring, trial_sums, size) if scoring.recall else 0.0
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


@_inner
def _draw(state: Bits, count: int) -> int:
    """A random number below `count`."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64((state[0] >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)))


@_inner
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


@_inner
def _propose(
    rows: PackedRows,
    scoring: Scoring,
    feature: NDArray[np.int32],
    allowed: NDArray[np.bool_],
    order: Positions,
    refits: bool,
    state: Bits,
) -> tuple[int, int]:
    """Change `order` by one move. Returns the entry that was written for it, or UNUSED.

    Also returns the rule of the old list whose outcome a refit of the entry should aim at.
    """
    first, size, slots = scoring.pinned + 1, order[0], feature.shape[1]
    move = _draw(state, 100) if size >= first else _RESTORE
    move = _FLIP if scoring.only_shifts and size >= first else move
    place = first + _draw(state, max(size + 1 - first, 0))
    entry, edited, leaves, target = order[place], UNUSED, True, place
    like = place - 1 if move >= _SPLIT else _draw(state, size + 1)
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
        for _ in range(_draw(state, 2) if refits else 1 + (move < _NEW and _draw(state, 2) == 0)):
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
    return edited, like


@_inner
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
        level, is_negated = _draw(state, max(missing - 1, 1)), _draw(state, 2) == 0
        for place in range(missing):
            allowed[place] = (place == level) != is_negated
    else:
        place = _draw(state, missing - rows.is_empty[start + missing - 1])
        allowed[place] = not allowed[place]
    allowed[missing] = has_missing and (_draw(state, 2) == 0 if is_new else allowed[missing])
    if rows.is_set[feature] and rows.is_empty[start + missing - 1]:  # unseen levels side with the most
        passing = 0
        for place in range(missing - 1):
            passing += allowed[place]
        allowed[missing - 1] = 2 * passing > missing - 1


@_inner
def _gains(
    rows: PackedRows,
    scoring: Scoring,
    chain: MarkovChain,
    cover: Bits,
    sums: Floats,
    trial: Positions,
    edited: int,
    slot: int,
    like: int,
    scratch: Bits,
    found: NDArray[np.uint32],
    gains: Floats,
) -> int:
    """List the rows whose rule hangs on one condition of the `edited` entry, and what each gains by passing it.

    A row that passes gets the outcome of rule `like`, and one that fails that of a later rule. Returns their number.
    """
    left, words, answers = scratch[1], cover.shape[1], len(rows.sums) + CAUGHT
    for word in range(words):
        left[word] = cover[len(cover) - 1, word]
    for other in range(chain.feature.shape[1]):
        if other != slot and chain.feature[edited, other] != UNUSED:
            _mark_passing(rows, chain.feature[edited, other], chain.allowed[edited, other], scratch[0])
            for word in range(words):
                left[word] &= scratch[0, word]
    count, is_later, slopes = 0, False, np.zeros(answers)
    for place in range(1, trial[0] + 2):
        entry = trial[place] if place <= trial[0] else len(cover) - 1
        if entry == edited:
            is_later = True
            continue
        rule = 0
        while rule < chain.order[0] and chain.order[rule + 1] != entry:
            rule += 1
        for line in range(answers if is_later else 0):
            slopes[line] = _slope(scoring, sums[rule], answers, line) - _slope(scoring, sums[like], answers, line)
        for word in range(words):
            taken = left[word] & cover[entry, word]
            left[word] ^= taken
            if taken and is_later:
                gain = 0.0
                for line in range(answers):
                    gain += slopes[line] * rows.units[line] * rows.sums[line, word]
                while taken:
                    found[count] = 64 * word + popcount(~taken & (taken - np.uint64(1)))
                    gains[count] = gain
                    count += 1
                    taken &= taken - np.uint64(1)
    return count


@_inner
def _slope(scoring: Scoring, sums: Floats, answers: int, line: int) -> float:
    """The loss, under the outcome that suits a rule's `sums`, of one more unit of a line."""
    if scoring.positive == NO_CLASS:
        mean = sums[1] / (sums[0] + 1e-12)
        return float(-2 * mean if line else mean * mean)
    weight, least, cost = 1e-12, np.inf, 0.0
    for given in range(answers):
        weight += sums[given]
        expected = 0.0
        for true in range(answers):
            expected += sums[true] * scoring.costs[true, given]
        if expected < least:
            least, cost = expected, scoring.costs[line, given]
    return float(cost - scoring.fit * np.log(sums[line] / weight + 1e-5))


@_inner
def _refit(
    rows: PackedRows,
    features: NDArray[np.int32],
    allowed: NDArray[np.bool_],
    slot: int,
    found: NDArray[np.uint32],
    gains: Floats,
    count: int,
    state: Bits,
) -> None:
    """Put in the slot the condition that gains most, on its present feature or a few others; or none, if none pays."""
    histogram, present, total = np.zeros(allowed.shape[1]), features[slot], 0.0
    for index in range(count):
        total += gains[index]
    best, features[slot] = total + rows.price, UNUSED
    for attempt in range(min(_REFIT_FEATURES, len(rows.is_set))):
        feature = rows.proposals[_draw(state, len(rows.proposals))] if attempt or present == UNUSED else present
        start, cells = rows.starts[feature], rows.cells[feature]
        missing, prices = rows.starts[feature + 1] - start - 1, rows.bin_price[start:]
        for place in range(missing + 1):
            histogram[place] = 0
        for index in range(count):
            histogram[cells[found[index]]] += gains[index]
        bonus, of_values = max(histogram[missing] - prices[missing], 0.0), total - histogram[missing]
        for sign in (1, -1):  # a lower or an upper part; `in` or `not in`
            value, below, cut = -np.inf if not rows.is_set[feature] else 0.0, 0.0, 0
            for place in range(missing - 1):
                below += sign * histogram[place]
                if rows.is_set[feature]:
                    value += max(sign * histogram[place] - prices[place], 0.0)
                elif below - prices[place] > value:
                    value, cut = below - prices[place], place
            value += bonus + (sign < 0) * of_values
            if value > best:
                best, features[slot] = value, feature
                for place in range(missing):
                    is_listed = place < missing - 1 and sign * histogram[place] > prices[place]
                    allowed[slot, place] = (is_listed if rows.is_set[feature] else place <= cut) == (sign > 0)
                allowed[slot, missing] = bonus > 0


@_inner
def _condition_price(rows: PackedRows, feature: int, allowed: NDArray[np.bool_]) -> float:
    start = rows.starts[feature]
    missing = rows.starts[feature + 1] - start - 1
    price = rows.price + allowed[missing] * rows.bin_price[start + missing]
    for place in range(missing - 1):
        if allowed[place] != allowed[missing - 1 if rows.is_set[feature] else place + 1]:
            price += rows.bin_price[start + place]
    return float(price)


@_inner
def _mark_passing(rows: PackedRows, feature: int, allowed: NDArray[np.bool_], passing: Bits) -> None:
    start, end = (0, rows.starts[1]) if feature == UNUSED else (rows.starts[feature], rows.starts[feature + 1])
    for word in range(len(passing)):
        passing[word] = 0
    inside = False
    for edge in range(start, end + 1):
        if inside != (edge < end and (feature == UNUSED or allowed[edge - start])):
            inside = not inside
            before = rows.before[edge]
            for word in range(len(passing)):
                passing[word] ^= before[word]


@_inner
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
    answers, loss = lines + CAUGHT, 0.0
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
                    for word in range(words if line <= answers else rows.real_words):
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
        loss += sums[rule, lines]
        if min(rule + 1, size) > scoring.pinned:
            loss += _BREACH * (sums[rule, lines + ROWS] < scoring.min_rows)
            loss += scoring.small_price * max(1 - sums[rule, lines + ROWS] / scoring.usual_rows, 0.0)
    return loss


@_inner
def _recall(scoring: Scoring, sums: Floats, size: int) -> float:
    """Of the most rules from the top that keep to the operating point, and catch more for a row than any after them."""
    lines = sums.shape[1] - 1
    flagged = positives = caught = 0.0
    best, lowest = -10 * _SHORTFALL_PRICE if scoring.min_precision else 0.0, np.inf
    for rule in range(size + 1):
        if rule >= scoring.pinned or scoring.pin_flags[rule]:
            flagged += sums[rule, lines + WEIGHT]
            positives += sums[rule, lines + POSITIVES]
            caught += sums[rule, lines + CAUGHT]
        if rule >= scoring.pinned:
            lowest = min(lowest, sums[rule, lines + CAUGHT] / (sums[rule, 0] + sums[rule, 1] + 1e-12))
        margin = scoring.precision_error * flagged / np.sqrt(flagged + scoring.borrowed)
        shortfall = scoring.min_precision * flagged + margin - positives
        fits = rule + 1 >= scoring.pinned and 0 < flagged <= scoring.max_flagged
        for later in range(rule + 1, size + 1 if fits else 0):
            fits &= sums[later, lines + CAUGHT] <= lowest * (sums[later, 0] + sums[later, 1] + 1e-12)
        if fits:
            best = max(best, caught if shortfall <= 1e-12 else -_SHORTFALL_PRICE * shortfall / (margin + 1e-12))
    return best


@_inner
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
    later_events = later_weight = 0.0
    for rule in range(size - 1, -1, -1):
        entry = order[rule + 1]
        if scoring.safe_price:
            later_events += sums[rule + 1, scoring.positive]
            later_weight += sums[rule + 1, 0] + sums[rule + 1, 1]
            penalty += scoring.safe_price * (entry >= scoring.given and risks[rule] * later_weight < later_events)
        if scoring.falling and rule >= scoring.pinned and risks[rule] <= risks[rule + 1]:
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


@_inner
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
        for mine in range(feature.shape[1]):
            if feature[entry, mine] == shared:
                inside = beyond = False
                for place in range(starts[shared + 1] - starts[shared]):
                    inside |= allowed[entry, mine, place] & allowed[other, slot, place]
                    beyond |= allowed[entry, mine, place] > allowed[other, slot, place]
                if not inside:
                    return _APART
                is_implied |= not beyond
        meeting = meeting if is_implied else _MEETS
    return meeting
