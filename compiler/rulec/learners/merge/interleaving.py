"""Two first-match lists as one, with each conflict settled by the order of the rules.

Any interleaving gives each row the answer of one list or the other, so agreement is kept, and the result is no
longer than the two together. Where no order suits all the conflicts, exceptions put the rest right.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.boxes import intersection, overlap
from rulec.analysis.search import positions, steps_each
from rulec.learners.merge.claims import Claim, RuleSet
from rulec.learners.merge.conflicts import Ground, Ruling
from rulec.learners.merge.shapes import by_class
from rulec_runtime.errors import RulecError

MAX_OVERLAPS = 100_000


def open_conflicts(rules: RuleSet, split: int) -> list[tuple[int, int]]:
    """The pairs of different classes that some row reaches, in the list before `split` and the list from it on.

    A pair that the search cannot decide within its cap counts as a conflict, which does no harm.
    """
    obstacles, kin = rules.obstacles(), by_class(rules.labels)
    pairs = [
        (ours, split + distance)
        for ours, claim in enumerate(rules.claims[:split])
        for distance in positions((obstacles.touching(claim.box) & ~kin[claim.label]) >> split)
    ]
    if len(pairs) > MAX_OVERLAPS:
        raise RulecError(
            f"{len(pairs):,} pairs of rules of different classes overlap; the limit is {MAX_OVERLAPS:,}, "
            "so use shorter lists"
        )
    obstacles.steps = steps_each(len(pairs))

    def is_reached(ours: int, theirs: int) -> bool:
        shared = intersection(rules.claims[ours].box, rules.claims[theirs].box) or {}
        return obstacles.escape(shared, (1 << ours) - 1 | (1 << theirs) - (1 << split)) is not None

    return [pair for pair in pairs if is_reached(*pair)]


def best_order(rulings: Sequence[Ruling], split: int, size: int) -> list[int]:
    """The interleaving that goes against the fewest rulings; those that the rows decided count above all others."""
    regret = np.zeros((2, split, size - split), np.int64)  # of putting the first list's rule, or the second's, first
    for ruling in rulings:
        ours, theirs = sorted((ruling.winner, ruling.loser))
        weight = len(rulings) + 1 if ruling.ground is Ground.FEWER_ERRORS else 1
        regret[int(ruling.loser >= split), ours, theirs - split] = weight
    # costs[i, j]: the regret of placing our rule i when j of theirs have been placed.
    costs = np.zeros((split, size - split + 1), np.int64)
    costs[:, :-1] += regret[0, :, ::-1].cumsum(axis=1)[:, ::-1]
    costs[:, 1:] += regret[1].cumsum(axis=1)
    # Sorting by the number of theirs that come before it, with ours first on a tie, weaves the two together.
    places = [*_cheapest_rising(costs), *range(size - split)]
    return sorted(range(size), key=places.__getitem__)


def _cheapest_rising(costs: NDArray[np.int64]) -> list[int]:
    """A column for each line, never to the left of the one before, at the least total cost."""
    totals = costs.copy()
    for line in range(1, len(totals)):
        totals[line] += np.minimum.accumulate(totals[line - 1])
    columns = [costs.shape[1] - 1]
    for line in totals[::-1]:
        columns.append(int(line[: columns[-1] + 1].argmin()))
    return columns[:0:-1]


def interleaved(rules: RuleSet, split: int, order: Sequence[int], rulings: Sequence[Ruling]) -> RuleSet:
    """The claims in that order, each after its exceptions, up to the first that holds on every row."""
    winners: dict[int, set[int]] = {}
    for ruling in rulings:
        if ruling.ground is Ground.FEWER_ERRORS:
            winners.setdefault(ruling.loser, set()).add(ruling.winner)
    claims: list[Claim] = []
    for position, place in enumerate(order):
        if place in winners:
            later = [other for other in order[position:] if (other < split) != (place < split)]
            claims += _exceptions(rules, place, later, winners[place])
        claims.append(rules.claims[place])
    conditional = list(takewhile(lambda claim: claim.box, claims))
    return rules.holding(claims[: len(conditional) + 1])


def _exceptions(rules: RuleSet, place: int, later: Sequence[int], winners: set[int]) -> Iterator[Claim]:
    """The overlaps that the claim lost to `later` ones of the other list.

    A winner only applies where the rules before it do not, so those keep their overlaps for the claim.
    """
    claim, wanted, backwards = rules.claims[place], [], []
    for other in reversed(later):
        if (shared := intersection(claim.box, rules.claims[other].box)) is None:
            continue
        if other in winners:
            wanted.append(shared)
            backwards.append(rules.claims[other].with_box(shared))
        elif any(overlap(shared, box) for box in wanted):
            backwards.append(claim.with_box(shared))
    return reversed(backwards)


def without_idle(ordered: RuleSet) -> RuleSet:
    """Drop each rule whose rows, if it has any, would get the same class from later rules. The default stays."""
    size, kin = len(ordered.claims), by_class(ordered.labels)
    obstacles = ordered.obstacles(searches=size * size)
    kept = (1 << size) - 1

    def would_change(place: int, other: int) -> bool:
        shared = intersection(ordered.claims[place].box, ordered.claims[other].box) or {}
        return obstacles.escape(shared, kept & ~(1 << place) & (1 << other) - 1) is not None

    for place in reversed(range(size - 1)):
        rivals = obstacles.touching(ordered.claims[place].box) & kept & ~kin[ordered.claims[place].label]
        if not any(would_change(place, place + distance) for distance in positions(rivals >> place)):
            kept ^= 1 << place
    return ordered.take(positions(kept))
