"""Steps 1 and 2 of merging two rule sets.

Two rules of one class that differ only in near-equal thresholds both take the wider ones (scoping). Then each overlap
of rules of different classes goes to one of them.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from rulec.analysis.boxes import Box, positions
from rulec.coverage.bitsets import Bits
from rulec.learners.merge.claims import Claim, Claims, Tangled, aligned, by_class
from rulec.learners.merge.counting import Counts, Part, Rows
from rulec_runtime.ir import Range, Test

_ROUNDING = 1e-9  # the limit is inclusive, also where binary fractions miss it by a hair

Condition = tuple[Test, ...]
_STEPS_PER_MERGE = 100_000  # of cutting, shared evenly among the claims


def like_pairs(left: Claims, right: Claims, limit: float) -> Iterator[tuple[int, int, Box]]:
    """Claims of `left`, each with the nearest like claim of `right` and the box that both are to have."""
    if not limit:
        return
    partners = _by_form(right)
    for form, conditions in _by_form(left).items():
        free = partners[form]
        for place, tests in conditions.items():
            gap, partner = min(((_gap(tests, other), at) for at, other in free.items()), default=(math.inf, 0))
            if math.isfinite(gap) and gap <= limit + _ROUNDING:
                yield place, partner, left.space.box(map(_wider, tests, free.pop(partner))) or {}


def _by_form(rules: Claims) -> defaultdict[Hashable, dict[int, Condition]]:
    """Conditions grouped by their class, features, operators and category sets."""
    groups: defaultdict[Hashable, dict[int, Condition]] = defaultdict(dict)
    for place, claim in enumerate(rules.claims):
        tests = rules.space.condition(claim.box)
        groups[claim.label, *map(_form, tests)][place] = tests
    return groups


def _form(test: Test) -> Hashable:
    return (
        (test.feature, not test.lower, not test.upper, test.or_missing, test.or_codes)
        if isinstance(test, Range)
        else test
    )


def _gap(first: Condition, second: Condition) -> float:
    """The largest difference between thresholds, as a share of the lower one."""
    pairs = ((a, b) for a, b in zip(_thresholds(first), _thresholds(second), strict=True) if a != b)
    return max((abs(a - b) / abs(min(a, b)) if min(a, b) else math.inf for a, b in pairs), default=0.0)


def _thresholds(tests: Condition) -> Sequence[float]:
    return [bound.value for test in tests if isinstance(test, Range) for bound in (test.lower, test.upper) if bound]


def _wider(first: Test, second: Test) -> Test:
    if not (isinstance(first, Range) and isinstance(second, Range)):
        return first
    lowers, uppers = filter(None, (first.lower, second.lower)), filter(None, (first.upper, second.upper))
    return replace(
        first,
        lower=min(lowers, key=lambda bound: (bound.value, not bound.closed), default=None),
        upper=max(uppers, key=lambda bound: (bound.value, bound.closed), default=None),
    )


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
    ours = list(left.claims)
    theirs = dict(enumerate(right.claims))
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


def conflict_counts(rows: Rows, held: Sequence[Bits], dispute: Dispute) -> Counts:
    """For each claim, the rows that it `held`; then for each pair, its conflict set."""
    return np.vstack([rows.counts(held), rows.counts(held[first] & held[second] for first, second in dispute.pairs)])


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
    rules = dispute.rules
    pieces: list[Claim] = []
    holes: list[list[Box]] = [[] for _ in rules.claims]
    for ruling in rule_on(dispute, counts):
        holes[ruling.loser].append(rules.claims[ruling.winner].box)
    for claim, lost in zip(rules.claims, holes, strict=True):
        with suppress(Tangled):
            for box in rules.space.carve(claim.box, lost, max(_STEPS_PER_MERGE // len(rules.claims), 1)):
                pieces += map(claim.with_box, rules.space.plain(box))
    return rules.holding(pieces)
