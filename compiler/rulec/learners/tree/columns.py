"""A table as the split search sees it, and the passage between its cuts and the tests of the IR."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulec.base.jit import in_threads
from rulec.base.names import suggestion
from rulec.coverage.readable import shortest_decimals
from rulec.learners.tree.auc import Floats
from rulec.learners.tree.search import Rows
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Bound, Kind, Label, Members, Missing, Range, Test
from rulec_runtime.text import plain_text

_SORT_STEPS = 16  # per row


def with_orders(table: Table, declarations: Sequence[str]) -> Table:
    """The table with the categories of some columns ordered, each as "COLUMN=low,mid,high" says."""
    if not declarations:
        return table
    orders = dict(_order(table, declaration) for declaration in declarations)
    levels = tuple(orders.get(feature, known) for feature, known in enumerate(table.levels))
    return replace(table.with_levels(levels), ordered=table.ordered | orders.keys())


def _order(table: Table, declaration: str) -> tuple[int, tuple[Label, ...]]:
    name, _, listed = declaration.partition("=")
    if name not in table:
        raise RulecError(f"ordered takes COLUMN=low,mid,high, but there is no column {name!r}{suggestion(name, table)}")
    feature = table.position[name]
    if not table.is_categorical[feature]:
        raise RulecError(f"ordered is for categories; column {name!r} holds numbers, which have their own order")
    place = {text: position for position, text in enumerate(listed.split(","))}
    if unlisted := [text for text in map(plain_text, table.levels[feature]) if text not in place]:
        raise RulecError(f"the order of column {name!r} must list all its categories, but lacks {unlisted[0]!r}")
    return feature, tuple(sorted(table.levels[feature], key=lambda level: place[plain_text(level)]))


def sorted_rows(table: Table) -> Rows:
    """For each column, the rows in its order, with missing values last."""
    rows = np.empty(table.values.shape, np.uint32)

    def sort(features: slice) -> None:
        for feature in range(features.start, features.stop):
            if table.is_categorical[feature]:
                # Narrow integers get a radix sort; the code of a missing value, -1, wraps round to the end.
                codes = table.codes(feature).astype(np.min_scalar_type(len(table.levels[feature])))
                rows[feature] = np.argsort(codes, kind="stable")
            else:
                rows[feature] = np.argsort(np.fmin(table.values[feature], np.inf))  # NaN would slow the sort

    in_threads(sort, len(rows), table.row_count * _SORT_STEPS)
    return rows


def cut_test(table: Table, feature: int, left: Floats, right: Floats, left_is_larger: bool, midpoint: bool) -> Test:
    """The test that holds for the values `left` and not for `right`. What the node lacks joins the larger child."""
    name, levels = table.features[feature].name, table.levels[feature]
    lefts, rights = left[~np.isnan(left)], right[~np.isnan(right)]
    if not len(lefts) or not len(rights):
        return Missing(name, negated=bool(len(lefts)))
    met_missing = len(lefts) < len(left) or len(rights) < len(right)
    or_missing = len(lefts) < len(left) if met_missing else left_is_larger and bool(table.has_missing[feature])
    if not table.is_categorical[feature]:
        low, high = float(lefts[-1]), float(rights[0])
        return Range(name, upper=Bound(_midpoint(low, high) if midpoint else low + 0.0, True), or_missing=or_missing)
    negated = left_is_larger and table.features[feature].kind is not Kind.BOOLEAN
    codes = np.sort(rights if negated else lefts).astype(np.intp).tolist()
    if feature in table.ordered:  # levels that the node lacks keep their place in the order
        past = int(lefts[-1]) + 1
        codes = range(past, len(levels)) if negated else range(past)
    return Members(name, tuple(levels[code] for code in codes), negated, or_missing)


def _midpoint(low: float, high: float) -> float:
    middle = float(f"{low / 2 + high / 2:.15g}")  # 1.65, not 1.6500000000000001
    return middle if low <= middle < high else low


def in_both_precisions(test: Test, values: Floats, order: Rows) -> Test:
    """The same split of a column, by a threshold that no value crosses when it is stored in single precision."""
    if not isinstance(test, Range) or test.upper is None:
        return test
    threshold = test.upper.value
    above = bisect_right(order, threshold, key=lambda row: np.fmin(values[row], np.inf))
    low, high = values[order[above - 1 : above + 1]].tolist()
    with np.errstate(over="ignore"):
        single_low, single, single_high = np.array([low, threshold, high], np.float32).tolist()
    if single_low == single_high or (single_low <= threshold and max(single, threshold) < single_high):
        return test
    [moved] = shortest_decimals(np.array([low]), np.array([high]), np.array([_midpoint(low, high)])).tolist()
    return replace(test, upper=Bound(moved, True))


def opposite(table: Table, test: Test) -> Test:
    """The test of the other child. It speaks of missing values only if the table has some in the column."""
    if isinstance(test, Missing):
        return Missing(test.feature, not test.negated)
    feature = table.position[test.feature]
    or_missing = bool(table.has_missing[feature]) and not test.or_missing
    if isinstance(test, Range):
        lower, upper = (bound and Bound(bound.value, not bound.closed) for bound in (test.upper, test.lower))
        return Range(test.feature, lower, upper, or_missing)
    if table.features[feature].kind is Kind.BOOLEAN:
        return Members(test.feature, (not test.members[0],), test.negated, or_missing)
    return Members(test.feature, test.members, not test.negated, or_missing)


def holds(table: Table, test: Test, rows: Rows) -> NDArray[np.bool_]:
    """For which of the rows a test with at most one bound holds."""
    feature = table.position[test.feature]
    values = table.values[feature].take(rows)
    absent: NDArray[np.bool_] = np.isnan(values)
    if isinstance(test, Missing):
        return absent ^ test.negated
    if isinstance(test, Members):
        members = set(test.members)
        by_code = [(level in members) != test.negated for level in table.levels[feature]]
        return np.asarray(np.take([*by_code, test.or_missing], np.fmax(values, -1).astype(np.intp)))
    bound, sign = (test.upper, 1) if test.upper else (test.lower, -1)
    assert bound is not None
    inside = sign * values <= sign * bound.value if bound.closed else sign * values < sign * bound.value
    return np.asarray(inside | absent if test.or_missing else inside)
