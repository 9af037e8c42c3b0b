"""Step 2: find the rules of different classes that overlap, and give each overlap to one of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from rulec.analysis.boxes import Box, positions
from rulec.coverage.bitsets import Bits
from rulec.learners.merge.claims import Claim, Claims, Tangled, aligned, by_class
from rulec.learners.merge.counting import Counts, Part, Rows
from rulec.learners.merge.scoping import like_pairs

_STEPS_PER_MERGE = 100_000  # of cutting, shared evenly among the claims


@dataclass(frozen=True)
class Dispute:
    """Two rule sets in one, and the positions of the claims that conflict."""

    rules: Claims
    pairs: Sequence[tuple[int, int]]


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


def find_conflicts(left: Claims, right: Claims, scope_limit: float) -> Dispute:
    """Scoping comes first, so it can also bring rules of the same set into conflict."""
    left, right = aligned([left, right])
    ours, theirs = list(left.claims), dict(enumerate(right.claims))
    for place, partner, box in like_pairs(left, right, scope_limit):
        ours[place] = theirs.pop(partner).with_box(box)
    rules = left.holding([*ours, *theirs.values()])
    index, kin = rules.obstacles(), by_class(rules.labels)
    pairs = [
        (first, first + distance)
        for first, claim in enumerate(rules.claims)
        for distance in positions((index.touching(claim.box) & ~kin[claim.label]) >> first)
    ]
    return Dispute(rules, pairs)


def count_conflicts(part: Part, dispute: Dispute) -> Counts:
    rows = Rows(part, dispute.rules.space)
    return conflict_counts(rows, [rows.in_box(box) for box in dispute.rules.boxes], dispute)


def conflict_counts(rows: Rows, own: Sequence[Bits], dispute: Dispute) -> Counts:
    """For each claim, its `own` rows; then for each pair, its conflict set."""
    return np.vstack([rows.counts(own), rows.counts(own[first] & own[second] for first, second in dispute.pairs)])


def rule_on(dispute: Dispute, counts: Counts) -> list[Ruling]:
    labels, lines = dispute.rules.labels, counts.tolist()

    def merits(place: int, shared: list[int]) -> tuple[float, ...]:
        label, size = labels[place], sum(lines[place])
        return shared[label], lines[place][label] / max(size, 1), size, -place

    rulings = []
    for pair, shared in zip(dispute.pairs, lines[len(labels) :], strict=True):
        (worse, loser), (better, winner) = sorted((merits(place, shared), place) for place in pair)
        ground = next(ground for ground, a, b in zip(Ground, worse, better, strict=True) if a != b)
        rulings.append(Ruling(winner, loser, ground, shared))
    return rulings


def resolved(dispute: Dispute, counts: Counts) -> Claims:
    """Each loser gives up the overlap: a bound moves, or the rule is split and the lost parts are added.

    Of a rule that would be cut to shreds, only the first pieces are kept.
    """
    rules, space = dispute.rules, dispute.rules.space
    pieces: list[Claim] = []
    holes: list[list[Box]] = [[] for _ in rules.claims]
    for ruling in rule_on(dispute, counts):
        holes[ruling.loser].append(rules.claims[ruling.winner].box)
    for claim, own_holes in zip(rules.claims, holes, strict=True):
        with suppress(Tangled):
            for box in space.carve(claim.box, own_holes, max(_STEPS_PER_MERGE // len(rules.claims), 1)):
                pieces += map(claim.with_box, space.plain(box))
    return rules.holding(pieces)
