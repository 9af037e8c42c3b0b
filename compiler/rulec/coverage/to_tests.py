"""Between conditions in arrays and the tests of the IR."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.conditions import ABOVE, AMONG, AT_MOST, EMPTY, Conditions, Terms
from rulec.coverage.tighten import tighten
from rulec.tables.table import Levels, Table
from rulec_runtime.ir import Bound, Feature, Kind, Members, Missing, Range, Test


def to_tests(conditions: Conditions, features: Sequence[Feature], levels: Levels) -> list[tuple[Test, ...]]:
    """Each condition as tests, one per feature, with no more conditions than it has terms."""
    tight = tighten(conditions)
    terms = tight.terms
    return [
        tuple(
            _test(terms, list(ids), features[feature], levels[feature])
            for feature, ids in groupby(row[row != EMPTY].tolist(), key=lambda term: int(terms.feature[term]))
        )
        for row in tight.ids
    ]


def from_tests(rules: Sequence[Sequence[Test]], table: Table) -> Conditions:
    """Conditions that cover the same rows of `table` as the tests do. Members that it lacks are dropped."""
    width = max(map(len, table.levels), default=0) + 1
    entries: list[tuple[int, int, float, int, bool]] = []
    sets: list[NDArray[np.bool_]] = []
    spans = []
    for tests in rules:
        start = len(entries)
        for test in tests:
            feature = table.position[test.feature]
            missing = not test.negated if isinstance(test, Missing) else test.or_missing
            if table.is_categorical[feature]:
                assert not isinstance(test, Range)
                entries.append((feature, AMONG, 0.0, len(sets), missing))
                sets.append(np.full(width, test.negated))
                listed = set(test.members) if isinstance(test, Members) else set()
                sets[-1][[code for code, level in enumerate(table.levels[feature]) if level in listed]] ^= True
            else:
                assert not isinstance(test, Members)
                entries += [(feature, kind, threshold, -1, missing) for kind, threshold in _bounds(test)]
        spans.append(range(start, len(entries)))
    ids = np.full((len(spans), max(map(len, spans), default=0) or 1), EMPTY, np.int32)
    for row, span in zip(ids, spans, strict=True):
        row[: len(span)] = span
    dtypes = (np.int32, np.int8, np.float64, np.int32, np.bool_)
    parts: list[NDArray[Any]] = [
        np.array([entry[part] for entry in entries], dtype) for part, dtype in enumerate(dtypes)
    ]
    terms = Terms(*parts, np.array(sets, np.bool_).reshape(-1, width))  # type: ignore[call-arg]
    return Conditions(terms, ids).compacted()


def _bounds(test: Range | Missing) -> list[tuple[int, float]]:
    if isinstance(test, Missing):
        return [(AT_MOST if test.negated else ABOVE, np.inf)]
    bounds = []
    if test.lower:
        bounds.append((ABOVE, np.nextafter(test.lower.value, -np.inf) if test.lower.closed else test.lower.value))
    if test.upper:
        bounds.append((AT_MOST, test.upper.value if test.upper.closed else np.nextafter(test.upper.value, -np.inf)))
    return [(kind, float(threshold)) for kind, threshold in bounds]


def _test(terms: Terms, ids: list[int], feature: Feature, levels: tuple[str | int | bool, ...]) -> Test:
    or_missing = bool(terms.missing[ids].all())
    if feature.kind is not Kind.NUMBER:
        inside = terms.sets[terms.members[ids[0]]]
        negated = bool(inside[-1])
        listed = tuple(level for level, holds in zip(levels, inside, strict=False) if holds != negated)
        if not listed and negated != or_missing:
            return Missing(feature.name, negated)
        return Members(feature.name, listed, negated, or_missing)
    bounds = {int(terms.kind[term]): float(terms.threshold[term]) for term in ids}
    low, high = bounds.get(ABOVE, -np.inf), bounds.get(AT_MOST, np.inf)
    if low >= high:  # no number passes
        return Missing(feature.name) if or_missing else Range(feature.name, Bound(0.0, False), Bound(0.0, False))
    if (low, high) == (-np.inf, np.inf):
        return Missing(feature.name, negated=True)
    lower = Bound(low, closed=False) if low > -np.inf else None
    return Range(feature.name, lower, Bound(high, closed=True) if high < np.inf else None, or_missing)
