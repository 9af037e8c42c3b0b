"""The moves of the search, as kernels over binned rows.

A row that reaches a rule has a gain: its loss under the later rules, less its loss under this one. Changing one
condition can only affect rows that fail no other. So histograms of the gains of those rows, grouped by the condition
that they fail, give the value of every way to drop, add or replace a condition. A change elsewhere in the list alters
the gain of few rows, so only those are counted again.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import kernel, popcount
from rulec.coverage.binning import UNUSED
from rulec.coverage.bitsets import Bits
from rulec.learners.refine.objective import best_outcome, row_gain, segment_loss

GAIN, LOSS, ROWS = 0, 1, 2
_UPDATES_PER_ROW = 8  # what fetching a row costs

Histogram = NDArray[np.float64]  # per bin: the gain, and the real rows

NEGLIGIBLE = 1e-10  # of the loss with no rules, which is 1
_STEPS_PER_CONDITION = 3
_WORK_PER_BIN, _WORK_PER_FEATURE = 2, 15  # in histogram updates

Sums = NDArray[np.float64]


class BinnedRows(NamedTuple):
    """Binned rows, what each outcome would cost on them, and the price of complexity.

    Bins are numbered through all the features: feature f has those from `starts[f]` up to `starts[f + 1]`.
    Its last bin holds missing values and, if `is_set[f]`, the one before holds the levels that no rule lists.
    Row r is in the bins `cells[row_starts[r]:row_starts[r + 1]]`, which end with one past the last bin, for totals.
    They leave out each feature's `usual_bin`, if it has one, so that sparse columns cost little.
    `before[b]` is the XOR of the rows of all bins below b, so any run of bins is one XOR away.

    `sums` has a row per table row. It holds the objective's `row_sums`, which the kernels of its `loss` read; and
    last, the number of real rows that the row stands for.

    A condition costs `price`, plus the `bin_price` of the bin after which it cuts, of each level that it lists,
    and of the missing bin if it lets that pass.
    """

    cells: NDArray[np.uint16]
    row_starts: NDArray[np.uint64]
    usual_bin: NDArray[np.intp]
    before: Bits
    starts: NDArray[np.intp]
    is_set: NDArray[np.bool_]
    sums: NDArray[np.float64]
    loss: int
    price: float
    bin_price: NDArray[np.float64]
    min_rows: float
    counts_idle_rows: bool
    """Whether a rule may reach `min_rows` through rows that would get the same outcome without it."""


class Draft(NamedTuple):
    """A list under construction. Its last rule is the default, which has no conditions.

    Condition c of rule r tests `feature[r, c]`, unless that is UNUSED, and passes the bins in `allowed[r, c]`.
    `cover[r]` holds the rows that pass them all. An outcome is a class's position, or a number.
    `tally[r]` is the entry of the search's `GainHistograms` that rule r uses.
    """

    feature: NDArray[np.int32]
    allowed: NDArray[np.bool_]
    cover: Bits
    outcome: NDArray[np.float64]
    tally: NDArray[np.intp]

    @property
    def size(self) -> int:
        return len(self.outcome) - 1

    def take(self, rules: Any) -> "Draft":
        """A copy with the given rules."""
        index = np.asarray(rules)
        return Draft(
            self.feature[index], self.allowed[index], self.cover[index], self.outcome[index], self.tally[index]
        )

    def copy(self) -> "Draft":
        return self.take(np.arange(self.size + 1))

    def without(self, rule: int) -> "Draft":
        return self.take([*range(rule), *range(rule + 1, self.size + 1)])

    def with_copy(self, rule: int, position: int) -> "Draft":
        return self.take([*range(position), rule, *range(position, self.size + 1)])

    def with_moved(self, rule: int, position: int) -> "Draft":
        order = [*range(rule), *range(rule + 1, self.size + 1)]
        order.insert(position, rule)
        return self.take(order)


class GainHistograms(NamedTuple):
    """One entry per `Draft.tally`. Any entry can be brought up to date for any rule; its last user's is just quickest.

    `histograms[t, group, bin]` adds up the GAIN, the LOSS (negative gains) and the real ROWS of `counted[t, group]`;
    the bin after the last has the totals. Gains are those of the outcome `own[t]` over `fallback[t, k]`, on the rows
    in `falling[t, k]`. `is_settled[t]` says that no change helped, and nothing has been counted since.
    """

    histograms: NDArray[np.float64]
    counted: Bits
    own: NDArray[np.float64]
    fallback: NDArray[np.float64]
    falling: Bits
    is_settled: NDArray[np.bool_]


def empty_histograms(binned: BinnedRows, count: int, slots: int, outcomes: int) -> GainHistograms:
    """For `count` rules of `slots` conditions, which have at most this many distinct `outcomes`."""
    words = binned.before.shape[1]
    return GainHistograms(
        histograms=np.zeros((count, slots + 1, len(binned.bin_price) + 1, 3)),
        counted=np.zeros((count, slots + 1, words), np.uint64),
        own=np.zeros(count),
        fallback=np.full((count, outcomes), np.nan),
        falling=np.zeros((count, outcomes, words), np.uint64),
        is_settled=np.zeros(count, np.bool_),
    )


@kernel
def retarget(binned: BinnedRows, draft: Draft, rule: int, tallies: GainHistograms) -> tuple[Bits, int]:
    """Take out of a rule's tally the rows whose gain has changed. Returns the rows now at stake, and the work."""
    tally, own = draft.tally[rule], draft.outcome[rule]
    fallback, falling = np.empty(tallies.fallback.shape[1]), np.zeros(tallies.falling.shape[1:], np.uint64)
    fallback.fill(np.nan)
    at_stake = _find_fallbacks(binned, draft, rule, fallback, falling)
    unaffected = _unaffected_rows(tallies, tally, own, fallback, falling)
    work = recount(binned, tallies, tally, tallies.counted[tally], unaffected)
    tallies.own[tally] = own
    for kind in range(len(fallback)):
        tallies.fallback[tally, kind] = fallback[kind]
        for word in range(len(at_stake)):
            tallies.falling[tally, kind, word] = falling[kind, word]
    return at_stake, work


@kernel
def _find_fallbacks(binned: BinnedRows, draft: Draft, rule: int, fallback: NDArray[np.float64], falling: Bits) -> Bits:
    """Group the rows that reach a rule by the outcome that they would get without it. Returns them all."""
    cover, words, kinds = draft.cover, draft.cover.shape[1], 0
    undecided, at_stake = cover[-1].copy(), np.zeros(words, np.uint64)
    for other in range(len(cover)):
        if other > rule and (binned.counts_idle_rows or draft.outcome[other] != draft.outcome[rule]):
            kind = 0
            while kind < kinds and fallback[kind] != draft.outcome[other]:
                kind += 1
            fallback[kind], kinds = draft.outcome[other], max(kinds, kind + 1)
            for word in range(words):
                falling[kind, word] |= undecided[word] & cover[other, word]
                at_stake[word] |= undecided[word] & cover[other, word]
        if other != rule:
            for word in range(words):
                undecided[word] &= ~cover[other, word]
    return at_stake


@kernel
def _unaffected_rows(
    tallies: GainHistograms, tally: int, own: float, fallback: NDArray[np.float64], falling: Bits
) -> Bits:
    """The rows whose gain is still what the tally holds."""
    rows, known = np.zeros(falling.shape[1], np.uint64), tallies.falling[tally]
    for old in range(len(fallback) if own == tallies.own[tally] else 0):
        for new in range(len(fallback)):
            if fallback[new] == tallies.fallback[tally, old]:
                for word in range(len(rows)):
                    rows[word] |= falling[new, word] & known[old, word]
    return rows


@kernel
def recount(binned: BinnedRows, tallies: GainHistograms, tally: int, groups: Bits, within: Bits) -> int:
    """Make the tally count the rows of `groups` that are `within`. Returns the number of bins updated."""
    cells, row_starts, sums, one = binned.cells, binned.row_starts, binned.sums, np.uint64(1)
    fallback, falling, own, updates = tallies.fallback[tally], tallies.falling[tally], tallies.own[tally], 0
    for group in range(len(groups)):
        histogram, counted, members = tallies.histograms[tally, group], tallies.counted[tally, group], groups[group]
        staying = leaving = arriving = 0
        for word in range(len(within)):
            wanted = members[word] & within[word]
            staying += popcount(counted[word] & wanted)
            leaving += popcount(counted[word] & ~wanted)
            arriving += popcount(wanted & ~counted[word])
        if not leaving + arriving:
            continue
        tallies.is_settled[tally] = False
        starts_afresh = leaving > staying
        if starts_afresh:
            histogram.fill(0)
        for word in range(len(within)):
            wanted = members[word] & within[word]
            changed, kind = wanted if starts_afresh else wanted ^ counted[word], 0
            counted[word] = wanted
            while changed:
                rest, other = changed & falling[kind, word], fallback[kind]
                changed, kind = changed ^ rest, kind + 1
                while rest:
                    bit = rest & ~(rest - one)
                    rest ^= bit
                    row = np.uint64(word * 64 + popcount(bit - one))
                    gain = row_gain(binned.loss, sums, row, own, other)
                    sign, channel = 1.0 if wanted & bit else -1.0, np.uint64(LOSS if gain < 0 else GAIN)
                    gain, count, first, end = sign * gain, sign * sums[row, -1], row_starts[row], row_starts[row + one]
                    updates += int(np.int64(end - first)) + _UPDATES_PER_ROW
                    for entry in range(first, end):
                        histogram[cells[entry], channel] += gain
                        histogram[cells[entry], ROWS] += count
    return updates


@kernel
def refit(
    binned: BinnedRows, draft: Draft, tallies: GainHistograms, rules: NDArray[np.intp], penalty: float
) -> tuple[int, int]:
    """For each rule in turn, make the best change of one condition until none helps.

    Losses count `penalty` times as much as gains, so that less than 1 widens a rule. Returns the changes and the work.
    """
    slots, words = draft.feature.shape[1], draft.cover.shape[1]
    scan_work = slots * (_WORK_PER_BIN * len(binned.bin_price) + _WORK_PER_FEATURE * len(binned.is_set))
    # Group c holds the rows that fail only condition c, and the last group those that fail none.
    passes, groups = np.empty((slots, words), np.uint64), np.empty((slots + 1, words), np.uint64)
    changes = work = 0
    for rule in rules:
        features, allowed, tally = draft.feature[rule], draft.allowed[rule], draft.tally[rule]
        at_stake, updates = retarget(binned, draft, rule, tallies)
        work += updates + words * len(draft.outcome)
        for slot in range(slots):
            mark_passing(binned, features[slot], allowed[slot], passes[slot])
        _group_rows(passes, groups, draft.cover[rule])
        for _ in range(_STEPS_PER_CONDITION * slots):
            work += recount(binned, tallies, tally, groups, at_stake) + slots * words * 2
            if tallies.is_settled[tally] and penalty == 1:
                break
            slot = _change_one_condition(binned, features, allowed, tallies.histograms[tally], penalty)
            tallies.is_settled[tally] = slot == UNUSED and penalty == 1
            work += scan_work
            if slot == UNUSED:
                break
            mark_passing(binned, features[slot], allowed[slot], passes[slot])
            _group_rows(passes, groups, draft.cover[rule])
            changes += 1
    return changes, work


@kernel
def fill_covers(binned: BinnedRows, draft: Draft) -> None:
    passes = np.empty(draft.cover.shape[1], np.uint64)
    for rule in range(len(draft.cover)):
        for slot in range(draft.feature.shape[1]):
            mark_passing(binned, draft.feature[rule, slot], draft.allowed[rule, slot], passes)
            for word in range(len(passes)):
                draft.cover[rule, word] = passes[word] & draft.cover[rule, word] if slot else passes[word]


@kernel
def condition_price(binned: Any, feature: int, allowed: NDArray[np.bool_]) -> float:
    if feature == UNUSED:
        return 0.0
    start = binned.starts[feature]
    missing = binned.starts[feature + 1] - start - 1
    price = binned.price + allowed[missing] * binned.bin_price[start + missing]
    for place in range(missing - 1):
        if allowed[place] != allowed[missing - 1 if binned.is_set[feature] else place + 1]:
            price += binned.bin_price[start + place]
    return float(price)


@kernel
def mark_passing(binned: Any, feature: int, allowed: NDArray[np.bool_], rows: Bits) -> None:
    start, end = (0, binned.starts[1]) if feature == UNUSED else (binned.starts[feature], binned.starts[feature + 1])
    for word in range(len(rows)):
        rows[word] = 0
    inside = False
    for edge in range(start, end + 1):
        if inside != (edge < end and (feature == UNUSED or allowed[edge - start])):
            inside = not inside
            before = binned.before[edge]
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
    binned: BinnedRows, features: NDArray[np.int32], allowed: NDArray[np.bool_], histograms: Histogram, penalty: float
) -> int:
    """Make the best change, and return its slot, or UNUSED if none helps."""
    starts, bin_price, min_rows = binned.starts, binned.bin_price, binned.min_rows
    gain, rows = histograms[-1, -1, GAIN] + penalty * histograms[-1, -1, LOSS], histograms[-1, -1, ROWS]
    best = gain + NEGLIGIBLE if rows >= min_rows else -np.inf
    best_slot = best_feature = UNUSED
    best_allowed, histogram = np.zeros(allowed.shape[1], np.bool_), np.empty((len(bin_price) + 1, 2))
    tried_adding = False
    for slot in range(len(features)):
        if features[slot] == UNUSED and tried_adding:
            continue
        tried_adding |= features[slot] == UNUSED
        _combine(binned, histograms[-1], histograms[slot], penalty, histogram)
        gain, rows = histogram[-1, 0], histogram[-1, 1]
        refund = condition_price(binned, features[slot], allowed[slot])
        if features[slot] != UNUSED and rows >= min_rows and gain + refund > best:
            best, best_slot, best_feature = gain + refund, slot, UNUSED
        for feature in range(len(binned.is_set)):
            start, end, bar = starts[feature], starts[feature + 1], best - refund + binned.price + NEGLIGIBLE
            if binned.is_set[feature]:
                value = _best_set(histogram, bin_price, start, end, min_rows, bar, best_allowed)
            else:
                value = _best_cut(histogram, bin_price, start, end, gain, rows, min_rows, bar, best_allowed)
            if value > bar:
                best, best_slot, best_feature = value + refund - binned.price, slot, feature
    if best_slot != UNUSED:
        features[best_slot] = best_feature
        for place in range(len(best_allowed)):
            allowed[best_slot, place] = best_allowed[place]
    return best_slot


@kernel
def _combine(binned: BinnedRows, covered: Histogram, failing: Histogram, penalty: float, out: Histogram) -> None:
    """The net gain and the rows of two groups together, with the usual bins worked out from the totals."""
    for place in range(len(out)):
        out[place, 0] = (
            covered[place, GAIN] + failing[place, GAIN] + penalty * (covered[place, LOSS] + failing[place, LOSS])
        )
        out[place, 1] = covered[place, ROWS] + failing[place, ROWS]
    for feature in range(len(binned.usual_bin)):
        usual, gain, rows = binned.usual_bin[feature], out[-1, 0], out[-1, 1]
        if usual != UNUSED:
            for place in range(np.uint64(binned.starts[feature]), np.uint64(binned.starts[feature + 1])):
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


@kernel
def settle(binned: BinnedRows, draft: Draft) -> tuple[float, NDArray[np.float64]]:
    """Give each rule its best outcome. Returns the list's loss and price, and how much each rule lowers them.

    A rule that decides too few rows is worth minus infinity.
    """
    rules, width = len(draft.outcome), binned.sums.shape[1]
    shared, own = np.zeros((rules, rules, width)), np.zeros((rules, width))
    undecided, decided = draft.cover[-1].copy(), draft.cover[-1].copy()
    for rule in range(rules):
        for word in range(len(decided)):
            decided[word] = undecided[word] & draft.cover[rule, word]
            undecided[word] ^= decided[word]
        _add_by_first_match(binned, draft, decided, min(rule + 1, rules - 1), rules, shared[rule])
        for later in range(rule, rules):
            for column in range(width):
                own[rule, column] += shared[rule, later, column]
        # An outcome that no row asks for follows the rule before, which frees that rule if this is the default.
        draft.outcome[rule] = best_outcome(binned.loss, own[rule], draft.outcome[max(rule - 1, 0)])
    cost, worth = segment_loss(binned.loss, own[-1], draft.outcome[-1]), np.empty(rules - 1)
    for rule in range(rules - 1):
        own_cost = segment_loss(binned.loss, own[rule], draft.outcome[rule]) + _rule_price(binned, draft, rule)
        cost += own_cost
        worth[rule] = -own_cost if own[rule, -1] >= binned.min_rows else -np.inf
        for later in range(rule + 1, rules):
            worth[rule] += segment_loss(binned.loss, shared[rule, later], draft.outcome[later])
    return cost, worth


@kernel
def best_place(binned: BinnedRows, draft: Draft, rule: int) -> tuple[int, float, float, float]:
    """A rule's best position and outcome, its worth there, and its worth as it stands."""
    rules, width = len(draft.outcome), binned.sums.shape[1]
    shared, taken = np.zeros((rules, width)), np.zeros(width)
    _add_by_first_match(binned, draft, draft.cover[rule], 0, rule, shared)
    position, outcome, best, present = rule, draft.outcome[rule], -np.inf, -np.inf
    saved = -_rule_price(binned, draft, rule)
    for other in range(rules - 1, -1, -1):
        saved += segment_loss(binned.loss, shared[other], draft.outcome[other])
        for column in range(width):
            taken[column] += shared[other, column]
        if taken[-1] >= binned.min_rows:
            fitting = best_outcome(binned.loss, taken, outcome)
            worth = saved - segment_loss(binned.loss, taken, fitting)
            if other == rule:
                present = worth
            if worth > best:
                position, outcome, best = other - (other > rule), fitting, worth
    return position, outcome, best, present


@kernel
def regrets(binned: BinnedRows, draft: Draft, rows: NDArray[np.intp]) -> tuple[Sums, NDArray[np.intp], Sums]:
    """For some rows: the loss that their own best outcome would save, the rule that decides them, and that outcome."""
    regret, deciding, wanted = np.empty(len(rows)), np.empty(len(rows), np.intp), np.empty(len(rows))
    for index in range(len(rows)):
        row, rule = rows[index], 0
        while not draft.cover[rule, row >> 6] >> np.uint64(row & 63) & np.uint64(1):
            rule += 1
        sums, given = binned.sums[row], draft.outcome[rule]
        deciding[index], wanted[index] = rule, best_outcome(binned.loss, sums, given)
        regret[index] = segment_loss(binned.loss, sums, given) - segment_loss(binned.loss, sums, wanted[index])
    return regret, deciding, wanted


@kernel
def _add_by_first_match(binned: BinnedRows, draft: Draft, rows: Bits, first: int, skipped: int, out: Sums) -> None:
    """Add each row's sums to the entry of the first rule that covers it, from `first` on and apart from `skipped`."""
    sums, cover, one = binned.sums, draft.cover, np.uint64(1)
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
def _rule_price(binned: BinnedRows, draft: Draft, rule: int) -> float:
    price = binned.price  # a rule costs as much as one more condition
    for slot in range(draft.feature.shape[1]):
        price += condition_price(binned, draft.feature[rule, slot], draft.allowed[rule, slot])
    return price
