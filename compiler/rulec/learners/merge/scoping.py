"""Step 1: two rules of one class that differ only in near-equal thresholds both take the wider ones."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace

from rulec.analysis.boxes import Box
from rulec.learners.merge.claims import RuleSet
from rulec.learners.merge.shapes import Space
from rulec_runtime.ir import Range, Test

_ROUNDING = 1e-9  # the limit is inclusive, also where binary fractions miss it by a hair


@dataclass(frozen=True)
class _Outline:
    """A box's tests, and its place in its set."""

    place: tuple[int, int]
    tests: tuple[Test, ...]
    thresholds: tuple[float, ...]


def scoped(left: RuleSet, right: RuleSet, limit: float) -> tuple[RuleSet, RuleSet]:
    """Pairs each box of `left` with the nearest like one of `right`. The two sets share a space."""
    if not limit:
        return left, right
    wider_left: dict[tuple[int, int], Box] = {}
    wider_right: dict[tuple[int, int], Box] = {}
    partners = _by_form(right)
    for form, outlines in _by_form(left).items():
        free = partners[form]
        for outline in outlines:
            gaps = [_gap(outline, other) for other in free]
            if gaps and min(gaps) <= limit + _ROUNDING:
                partner = free.pop(gaps.index(min(gaps)))
                wider_left[outline.place] = wider_right[partner.place] = _hull(outline, partner, left.space)
    return _with_boxes(left, wider_left), _with_boxes(right, wider_right)


def _by_form(rules: RuleSet) -> defaultdict[Hashable, list[_Outline]]:
    """Boxes grouped by their class, features, operators and category sets."""
    groups: defaultdict[Hashable, list[_Outline]] = defaultdict(list)
    for owner, claim in enumerate(rules.claims):
        for place, box in enumerate(claim.boxes):
            if len(rules.space.plain(box)) == 1:
                tests = rules.space.condition(box)
                bounds = (bound for test in tests if isinstance(test, Range) for bound in (test.lower, test.upper))
                outline = _Outline((owner, place), tests, tuple(bound.value for bound in bounds if bound))
                groups[claim.label, *map(_form, tests)].append(outline)
    return groups


def _form(test: Test) -> Hashable:
    return (test.feature, not test.lower, not test.upper, test.or_missing) if isinstance(test, Range) else test


def _gap(first: _Outline, second: _Outline) -> float:
    """The largest difference between thresholds, as a share of the lower one."""
    pairs = ((a, b) for a, b in zip(first.thresholds, second.thresholds, strict=True) if a != b)
    return max((abs(a - b) / abs(min(a, b)) if min(a, b) else math.inf for a, b in pairs), default=0.0)


def _hull(first: _Outline, second: _Outline, space: Space) -> Box:
    box = space.box(map(_wider, first.tests, second.tests))
    assert box is not None
    return box


def _wider(first: Test, second: Test) -> Test:
    if not (isinstance(first, Range) and isinstance(second, Range)):
        return first
    lowers, uppers = filter(None, (first.lower, second.lower)), filter(None, (first.upper, second.upper))
    return replace(
        first,
        lower=min(lowers, key=lambda bound: (bound.value, not bound.closed), default=None),
        upper=max(uppers, key=lambda bound: (bound.value, bound.closed), default=None),
    )


def _with_boxes(rules: RuleSet, wider: dict[tuple[int, int], Box]) -> RuleSet:
    return rules.holding(
        replace(claim, boxes=tuple(wider.get((owner, place), box) for place, box in enumerate(claim.boxes)))
        for owner, claim in enumerate(rules.claims)
    )
