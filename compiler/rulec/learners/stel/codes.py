"""Special codes in a rule set, whose tests know only plain numbers.

There a code is the interval that holds it alone, and an interval of amounts stops short of every code. A table of
rules therefore means the same with or without the declaration, and a program that is built from it names its codes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.tighten import tighten
from rulec.coverage.to_tests import from_tests
from rulec.evaluation.rule_sets import RuleSet, merged, tests_of
from rulec.learners.risk_order import with_rules
from rulec.tables.screening import apparent_codes
from rulec.tables.table import Table
from rulec_runtime.ir import Bound, Kind, Members, Missing, Program, Range, Rule, SpecialCode, Test
from rulec_runtime.values import holds

Tests = tuple[Test, ...]


def codes_apart(rules: RuleSet, table: Table) -> RuleSet:
    """A condition that takes a code for an amount becomes one for each. Pruning joins those that behave alike."""
    coded = _with_apparent_codes(table)
    if coded.features == table.features:
        return rules
    pieces = _in_pieces(tests_of(rules), coded, are_declared=False)
    conditions = tighten(from_tests([tests for _, tests in pieces], table))
    return merged(replace(rules[np.array([place for place, _ in pieces], np.intp)], conditions=conditions))


def without_codes(program: Program, table: Table) -> Program:
    """The program's rules in plain numbers, to be taken as a rule set. `table` has the columns with codes."""
    lists = []
    for rule_list in program.lists:
        pieces = _in_pieces([rule.tests for rule in rule_list.rules], table, are_declared=True)
        rules = tuple(replace(rule_list.rules[place], tests=tests) for place, tests in pieces)
        lists.append(replace(rule_list, rules=rules))
    features = tuple(replace(feature, special=()) for feature in program.features)
    return replace(program, features=features, lists=tuple(lists))


def with_codes_named(program: Program, table: Table) -> Program:
    """The list or vote with its columns' codes declared. Each row of the table keeps its rules."""
    table = _with_apparent_codes(table)
    coded = {feature.name: feature for feature in table.features if feature.special}
    amounts = {name: table.amounts(table.position[name]) for name in coded}
    ends = {name: (float(np.nanmin(values)), float(np.nanmax(values))) for name, values in amounts.items()}

    def named(_: int, rule: Rule) -> Rule:
        tests = (
            _named(test, coded[test.feature].codes, *ends[test.feature]) if test.feature in coded else test
            for test in rule.tests
        )
        return replace(rule, tests=tuple(tests))

    features = (replace(one, special=coded[one.name].special) if one.name in coded else one for one in program.features)
    return replace(with_rules(program, named), features=tuple(features))


def _with_apparent_codes(table: Table) -> Table:
    features = []
    for feature, values in zip(table.features, table.values, strict=True):
        codes = apparent_codes(values) if feature.kind is Kind.NUMBER else []
        features.append(replace(feature, special=tuple(map(SpecialCode, codes))))
    return replace(table, features=tuple(features))


def _named(test: Test, codes: Sequence[float], least: float, most: float) -> Test:
    """A bound that only keeps a code out has no more to do."""
    if not isinstance(test, Range):
        return test
    passing = tuple(code for code in codes if holds(test, code))
    failing = tuple(code for code in codes if code not in passing)
    above, below = replace(test, upper=None), replace(test, lower=None)
    if passing and not (holds(above, most) and holds(below, least)):
        return Members(test.feature, passing, or_missing=test.or_missing)  # type: ignore[arg-type]
    lower, upper = (
        None if holds(side, end) and not all(holds(side, code) for code in codes) else bound
        for side, end, bound in ((above, least, test.lower), (below, most, test.upper))
    )
    if lower or upper:
        return Range(test.feature, lower, upper, test.or_missing, passing)
    return Members(test.feature, failing, negated=True, or_missing=test.or_missing)  # type: ignore[arg-type]


def _in_pieces(conditions: Sequence[Tests], table: Table, are_declared: bool) -> list[tuple[int, Tests]]:
    """For each condition's position, every choice among the pieces of its tests that some row has."""
    coded = {feature.name: feature for feature in table.features if feature.special}

    @cache
    def pieces(test: Test) -> list[tuple[Test, NDArray[np.bool_]]]:
        values = table.values[table.position[test.feature]]
        return list(_pieces(test, coded[test.feature].codes, values, are_declared))

    found = []
    for place, tests in enumerate(conditions):
        partial: list[tuple[Tests, NDArray[np.bool_]]] = [((), np.ones(table.row_count, np.bool_))]
        for test in tests:
            choices = pieces(test) if test.feature in coded else [(test, np.ones(1, np.bool_))]
            partial = [
                ((*earlier, piece), both)
                for earlier, rows in partial
                for piece, inside in choices
                if (both := rows & inside).any()
            ]
        found += [(place, chosen) for chosen, _ in partial]
    return found


def _pieces(
    test: Test, codes: Sequence[float], values: NDArray[np.float64], are_declared: bool
) -> Iterator[tuple[Test, NDArray[np.bool_]]]:
    """Each code that passes, and each run of amounts between codes, with its rows. Blanks go with the first run."""
    name, is_blank = test.feature, np.isnan(values)
    if isinstance(test, Missing):
        yield test, is_blank != test.negated
        return
    for code in codes:
        if holds(test, code, codes if are_declared else ()):
            yield Range(name, Bound(code, True), Bound(code, True)), values == code
    or_missing = test.or_missing
    lower, upper = (test.lower, test.upper) if isinstance(test, Range) else (None, None)
    edges = [None, *(Bound(code, False) for code in sorted(codes)), None]
    for start, end in pairwise(edges) if isinstance(test, Range) or test.negated else ():
        low = max(filter(None, (start, lower)), key=lambda bound: bound.value, default=None)
        high = min(filter(None, (end, upper)), key=lambda bound: bound.value, default=None)
        if (rows := _between(values, low, high)).any():
            yield Range(name, low, high, or_missing), rows | (is_blank & or_missing)
            or_missing = False
    if or_missing:
        yield Missing(name), is_blank


def _between(values: NDArray[np.float64], low: Bound | None, high: Bound | None) -> NDArray[np.bool_]:
    rows = np.ones(len(values), np.bool_)
    if low:
        rows &= values >= low.value if low.closed else values > low.value
    if high:
        rows &= values <= high.value if high.closed else values < high.value
    return rows
