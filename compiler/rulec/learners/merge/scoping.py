"""Step 1: two rules of one class that differ only in near-equal thresholds both take the wider ones."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from rulec.analysis.boxes import Box
from rulec.learners.merge.claims import Claims
from rulec_runtime.ir import Range, Test

_ROUNDING = 1e-9  # the limit is inclusive, also where binary fractions miss it by a hair

Condition = tuple[Test, ...]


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
    return (test.feature, not test.lower, not test.upper, test.or_missing) if isinstance(test, Range) else test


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
