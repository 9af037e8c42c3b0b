"""Step 2: find the rules of different classes that overlap, and give each overlap to one of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from rulec.analysis.boxes import Box
from rulec.learners.merge.claims import MAX_BOXES, MAX_STEPS, RuleSet, aligned, within_limit
from rulec.learners.merge.counting import Counts, Part, Rows
from rulec.learners.merge.scoping import scoped
from rulec.learners.merge.shapes import BoxIndex, Space, positions


@dataclass(frozen=True)
class Dispute:
    """Two rule sets in one, and the positions of the claims that conflict."""

    rules: RuleSet
    pairs: tuple[tuple[int, int], ...]


class Ground(Enum):
    """Why a rule won. Each counts only where those before it are level."""

    FEWER_ERRORS = auto()
    MORE_PRECISE = auto()
    LARGER = auto()
    EARLIER = auto()


@dataclass(frozen=True)
class Ruling:
    """`rows` holds the conflict set's count of each class."""

    winner: int
    loser: int
    ground: Ground
    rows: Sequence[int]


def find_conflicts(left: RuleSet, right: RuleSet, scope_limit: float) -> Dispute:
    left, right = aligned([left, right])
    left, right = scoped(left, right, scope_limit)
    rules = left.holding([*left.claims, *right.claims])
    index = BoxIndex(rules.boxes())
    owners = [owner for owner, claim in enumerate(rules.claims) for _ in claim.boxes]
    of_class: defaultdict[int, int] = defaultdict(int)
    for place, owner in enumerate(owners):
        of_class[rules.claims[owner].label] |= 1 << place
    pairs: list[tuple[int, int]] = []
    for first, claim in enumerate(rules.claims):
        met = 0
        for box in claim.boxes:
            met |= index.meeting(box)
        rivals = dict.fromkeys(owners[place] for place in positions(met & ~of_class[claim.label]))
        pairs += [(first, second) for second in rivals if second > first]
    return Dispute(rules, tuple(pairs))


def count_conflicts(part: Part, dispute: Dispute) -> Counts:
    """For each claim, its rows; then for each pair, its conflict set."""
    rows = Rows(part, dispute.rules.space)
    own = [rows.in_claim(claim) for claim in dispute.rules.claims]
    return np.vstack([rows.counts(own), rows.counts(own[first] & own[second] for first, second in dispute.pairs)])


def rule_on(dispute: Dispute, counts: Counts) -> list[Ruling]:
    claims, lines = dispute.rules.claims, counts.tolist()

    def merits(place: int, shared: list[int]) -> tuple[float, ...]:
        label, size = claims[place].label, sum(lines[place])
        return shared[label], lines[place][label] / max(size, 1), size, -place

    rulings = []
    for pair, shared in zip(dispute.pairs, lines[len(claims) :], strict=True):
        (worse, loser), (better, winner) = sorted((merits(place, shared), place) for place in pair)
        ground = next(ground for ground, a, b in zip(Ground, worse, better, strict=True) if a != b)
        rulings.append(Ruling(winner, loser, ground, shared))
    return rulings


def losses(rules: RuleSet, rulings: Sequence[Ruling]) -> list[list[Box]]:
    """For each claim, the boxes that it must keep out of."""
    holes: list[list[Box]] = [[] for _ in rules.claims]
    for ruling in rulings:
        holes[ruling.loser] += rules.claims[ruling.winner].boxes
    return holes


def enforce(rules: RuleSet, rulings: Sequence[Ruling]) -> RuleSet:
    """Each loser gives up the overlap and no more: a bound moves, or it is split and keeps the far parts."""
    claims, room = [], MAX_BOXES
    for claim, holes in zip(rules.claims, losses(rules, rulings), strict=True):
        boxes = within_limit(remainder(rules.space, claim.boxes, holes), room, "resolving the conflicts")
        claims.append(replace(claim, boxes=boxes))
        room -= len(boxes)
    return rules.holding(claims)


def remainder(space: Space, boxes: Sequence[Box], holes: Sequence[Box]) -> Iterator[Box]:
    index = BoxIndex(holes)
    for box in boxes:
        yield from space.carve(box, index.pick(index.meeting(box)), MAX_STEPS)
