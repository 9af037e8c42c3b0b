"""A table as the split search sees it, and the passage between its cuts and the tests of the IR."""

from bisect import bisect_right
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.readable import shortest_decimals
from rulec.learners.tree.auc import Floats
from rulec.learners.tree.search import Rows
from rulec.tables.table import Table
from rulec_runtime.ir import Bound, Feature, Kind, Members, Missing, Range, Test
from rulec_runtime.threads import in_threads

_SORT_STEPS = 16  # per row


class SearchColumns(NamedTuple):
    """Column i stands for feature `features[i]`, and the first columns are the table's.

    A special code is no amount, so there it counts as missing. A feature with codes has a further column, whose
    categories are its codes, by position, and after them all amounts as one.
    """

    values: Floats
    is_ordered: NDArray[np.bool_]
    features: list[int]


def search_columns(table: Table) -> SearchColumns:
    coded = [position for position, feature in enumerate(table.features) if feature.special]
    values = np.concatenate([table.values, table.values[coded]]) if coded else table.values
    for column, position in enumerate(coded, len(table.features)):
        codes = table.features[position].codes
        kinds = [*(values[column] == code for code in codes), ~np.isnan(values[column])]
        values[column] = np.select(kinds, list(range(len(kinds))), np.nan)
        values[position] = table.amounts(position)
    is_ordered = np.append(~table.is_categorical, np.zeros(len(coded), np.bool_))
    is_ordered[list(table.ordered)] = True
    return SearchColumns(np.require(values, requirements=["C", "W"]), is_ordered, [*range(len(table.features)), *coded])


def sorted_rows(table: Table, values: Floats) -> Rows:
    """For each of the search's columns, the rows in its order, with missing values last."""
    rows = np.empty(values.shape, np.uint32)

    def sort(columns: slice) -> None:
        for column in range(columns.start, columns.stop):
            if column < len(table.features) and table.is_categorical[column]:
                # Narrow integers get a radix sort; the code of a missing value, -1, wraps round to the end.
                codes = table.codes(column).astype(np.min_scalar_type(len(table.levels[column])))
                rows[column] = np.argsort(codes, kind="stable")
            else:
                rows[column] = np.argsort(np.fmin(values[column], np.inf))  # NaN would slow the sort

    in_threads(sort, len(rows), table.row_count * _SORT_STEPS)
    return rows


def code_test(feature: Feature, left: Floats, right: Floats) -> Test:
    """As `cut_test`, for a column of codes. What the node lacks goes with the amounts."""
    amounts = len(feature.codes)
    apart = right if amounts in left else left
    codes = tuple(code for position, code in enumerate(feature.codes) if position in apart)
    negated = apart is right
    if not codes:
        return Missing(feature.name, negated)
    return Members(feature.name, codes, negated, bool(np.isnan(left).any()))  # type: ignore[arg-type]


def cut_test(table: Table, feature: int, left: Floats, right: Floats, left_is_larger: bool, midpoint: bool) -> Test:
    """The test that holds for the values `left` and not for `right`. What the node lacks joins the larger child."""
    name = table.features[feature].name
    levels = table.levels[feature]
    special = table.features[feature].codes
    has_missing = bool(table.has_missing[feature])
    lefts, rights = left[~np.isnan(left)], right[~np.isnan(right)]
    if not len(lefts) or not len(rights):
        if special:
            return Members(name, special, bool(len(lefts)), has_missing and not len(lefts))  # type: ignore[arg-type]
        return Missing(name, negated=bool(len(lefts)))
    met_missing = len(lefts) < len(left) or len(rights) < len(right)
    takes_missing = len(lefts) < len(left) if met_missing else left_is_larger
    or_missing = takes_missing and has_missing
    if not table.is_categorical[feature]:
        low, high = float(lefts[-1]), float(rights[0])
        upper = Bound(_midpoint(low, high) if midpoint else low + 0.0, True)
        return Range(name, None, upper, or_missing, special if takes_missing else ())
    negated = left_is_larger and table.features[feature].kind is not Kind.BOOLEAN
    codes = np.sort(rights if negated else lefts).astype(np.intp).tolist()
    if feature in table.ordered:  # levels that the node lacks keep their place in the order
        past = int(lefts[-1]) + 1
        codes = range(past, len(levels)) if negated else range(past)
    return Members(name, tuple(levels[code] for code in codes), negated, or_missing)


def _midpoint(low: float, high: float) -> float:
    middle = float(f"{low / 2 + high / 2:.15g}")  # 1.65, not 1.6500000000000001
    return middle if low <= middle < high else low


def with_plain_threshold(test: Test, values: Floats, order: Rows, is_derived: bool) -> Test:
    """The same split of a column, by a threshold that no value crosses when it is stored in single precision.

    The values of a ratio have too many digits to read, so a derived value always gets a short threshold.
    """
    if not isinstance(test, Range) or test.upper is None:
        return test
    threshold = test.upper.value
    above = bisect_right(order, threshold, key=lambda row: np.fmin(values[row], np.inf))
    low, high = values[order[above - 1 : above + 1]].tolist()
    with np.errstate(over="ignore"):
        single_low, single, single_high = np.array([low, threshold, high], np.float32).tolist()
    is_safe = single_low == single_high or (single_low <= threshold and max(single, threshold) < single_high)
    if is_safe and (not is_derived or threshold.is_integer()):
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
        codes = tuple(code for code in table.features[feature].codes if code not in test.or_codes)
        return Range(test.feature, lower, upper, or_missing, codes)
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
    if isinstance(test, Members) and not table.is_categorical[feature]:
        return np.where(absent, test.or_missing, np.isin(values, test.members) ^ test.negated)
    if isinstance(test, Members):
        members = set(test.members)
        by_code = [(level in members) != test.negated for level in table.levels[feature]]
        return np.asarray(np.take([*by_code, test.or_missing], np.fmax(values, -1).astype(np.intp)))
    bound, sign = (test.upper, 1) if test.upper else (test.lower, -1)
    assert bound is not None
    inside = sign * values <= sign * bound.value if bound.closed else sign * values < sign * bound.value
    for code in table.features[feature].codes:
        inside[values == code] = code in test.or_codes
    return np.asarray(inside | absent if test.or_missing else inside)
