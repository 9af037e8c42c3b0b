"""Conditions as boxes.

The tests in play cut each feature into finitely many cells, on each of which every test is constant.
A set of cells is an int used as a bit mask, and a box is one such set for each feature that it restricts.
All reasoning is therefore exact: over doubles, unseen categories, special codes and missing values.
"""

import math
import operator
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from rulec_runtime.errors import RulecError
from rulec_runtime.formulas import OF_DATES
from rulec_runtime.ir import (
    Bound,
    Call,
    Feature,
    Formula,
    Kind,
    Label,
    Members,
    Missing,
    Name,
    Program,
    Range,
    Rule,
    Test,
)

Box = dict[str, int]
"""Feature name to its allowed cells. A feature that is absent is unrestricted. Never mutated once made."""

Value = Label | float | date | None
Row = dict[str, Value]

MISSING_CELL = 1
"""Bit 0 of every axis. The bits above it are the cells of present values, in ascending order for a number."""

_ANY = (-math.inf, math.inf)
_CALENDAR = {"weekday": (1.0, 7.0), "month": (1.0, 12.0), "hour": (0.0, 23.0)}


@dataclass(frozen=True)
class Span:
    """What is known of the values that a number can take."""

    low: float = -math.inf
    high: float = math.inf
    is_whole: bool = False


class Axis:
    """One feature's cells. `values[i]` is a value in cell i, and `values[0]` is None."""

    feature: Feature
    values: list[Value]
    full: int  # the cells that some input falls in

    def cells(self, test: Test) -> int:
        raise NotImplementedError

    def cell(self, value: Any) -> int:
        raise NotImplementedError

    def tests(self, cells: int) -> list[Test]:
        """Alternative tests whose union is `cells`: one, unless the cells are several runs of numbers."""
        raise NotImplementedError

    def example(self, cells: int) -> Value:
        """A value in the cells; a present one, if there is any."""
        present = cells & ~MISSING_CELL
        return self.values[(present & -present).bit_length() - 1] if present else None


class NumberAxis(Axis):
    """Cell i, from 1, holds the doubles above `cuts[i - 2]` and at most `cuts[i - 1]`. A special code is one cell."""

    def __init__(self, feature: Feature, tests: Iterable[Test], twin: Feature, span: Span) -> None:
        self.feature = feature
        self._span = span
        self._bounds: dict[float, tuple[float, bool]] = {}  # cut -> (threshold as written, is it at most the cut)
        codes = ((code, code) for code in (*feature.codes, *twin.codes))
        for low, high in (*feature.missing_ranges, *twin.missing_ranges, *codes):
            self._bounds |= {_before(low): (low, False), high: (high, True)}
        for test in tests:
            if isinstance(test, Range) and test.lower:
                self._bounds[_lower_cut(test.lower)] = (test.lower.value, not test.lower.closed)
            if isinstance(test, Range) and test.upper:
                self._bounds[_upper_cut(test.upper)] = (test.upper.value, test.upper.closed)
        self.cuts = sorted(self._bounds)
        edges = [-math.inf, *self.cuts, math.inf]
        self.values = [None, *map(_plain_value, edges, edges[1:])]
        self._all = self.full = (1 << len(self.values)) - 1
        if span != Span():
            self.full -= sum(1 << cell for cell in range(1, len(self.values)) if operator.gt(*self.ends(cell)))
        self._absent = MISSING_CELL
        for low, high in feature.missing_ranges:
            self._absent |= self._above(_before(low)) & ~self._above(high)
        self._codes = self._listed(feature.codes)
        self.amounts = self.full & ~self._absent & ~self._codes

    def cells(self, test: Test) -> int:
        present = self.full & ~self._absent
        if isinstance(test, Missing):
            return present if test.negated else self._absent
        if isinstance(test, Members):
            cells = present & ~self._listed(test.members) if test.negated else self._listed(test.members)
        else:
            cells = self.amounts & self._above(_lower_cut(test.lower)) if test.lower else self.amounts
            if test.upper:
                cells &= ~self._above(_upper_cut(test.upper))
            cells |= self._listed(test.or_codes)
        return cells | self._absent if test.or_missing else cells

    def cell(self, value: Any) -> int:
        return MISSING_CELL if value is None or value != value else 2 << bisect_left(self.cuts, value)

    def tests(self, cells: int) -> list[Test]:
        name = self.feature.name
        or_missing = bool(cells & MISSING_CELL)
        amounts = cells & self.amounts
        if cells & ~self._absent in (0, self.full & ~self._absent):
            return _presence_tests(name, or_missing, bool(cells & ~self._absent))
        named = self._codes & (~cells if amounts == self.amounts else cells)
        codes = tuple(code for code in self.feature.codes if self.cell(code) & named)
        if amounts in (0, self.amounts):
            return [Members(name, codes, bool(amounts), or_missing)]  # type: ignore[arg-type]
        tests: list[Test] = []
        passable = amounts | self._all & ~self.amounts  # a range may run across values that are no amounts
        while amounts:
            first = (amounts & -amounts).bit_length() - 1
            run = ((passable + (1 << first)) ^ passable) & amounts
            last = run.bit_length() - 1
            lower = self._bound(first - 2, upper=False) if self.amounts & (1 << first) - 1 else None
            upper = self._bound(last - 1, upper=True) if self.amounts >> last + 1 else None
            tests.append(Range(name, lower, upper) if tests else Range(name, lower, upper, or_missing, codes))
            amounts &= ~run
        return tests

    def example(self, cells: int) -> Value:
        amounts = cells & self.amounts
        above_codes = amounts & -self.cell(0.0) if self._codes else 0  # below a negative code there is seldom an amount
        return super().example(above_codes or amounts or cells)

    def ends(self, cell: int) -> tuple[float, float]:
        """The least and the greatest value in the cell of this number."""
        low = max(math.nextafter(self.cuts[cell - 2], math.inf) if cell > 1 else -math.inf, self._span.low)
        high = min(self.cuts[cell - 1] if cell <= len(self.cuts) else math.inf, self._span.high)
        return (float(np.ceil(low)), float(np.floor(high))) if self._span.is_whole else (low, high)

    def borders(self, cells: int) -> list[float]:
        """The cuts that have one of the cells on one side only."""
        changes = positions((cells >> 1) ^ (cells >> 2))
        return [self.cuts[at] for at in changes if at < len(self.cuts)]

    def _listed(self, codes: Iterable[Any]) -> int:
        return sum({self.cell(code) for code in codes}) & ~self._absent

    def _above(self, cut: float) -> int:
        return self._all & -(1 << bisect_left(self.cuts, cut) + 2)

    def _bound(self, cut: int, upper: bool) -> Bound:
        threshold, at_most = self._bounds[self.cuts[cut]]
        return Bound(threshold, closed=at_most == upper)


class CategoryAxis(Axis):
    """A cell for each member that is named anywhere and, last, one for all other values (except for a boolean)."""

    def __init__(self, feature: Feature, tests: Iterable[Test], twin: Feature) -> None:
        self.feature = feature
        named = {member for test in tests if isinstance(test, Members) for member in test.members}
        members: list[Label] = sorted(
            {*named, *feature.missing_members, *feature.order, *twin.missing_members, *twin.order}
        )
        if feature.kind is Kind.BOOLEAN:
            self.values = [None, False, True]
            self._unseen = 0
        else:
            self.values = [None, *members, _unseen_value(feature, members)]
            self._unseen = 1 << len(members) + 1
        self._cell = {value: position for position, value in enumerate(self.values)}
        self.full = (1 << len(self.values)) - 1
        self._absent = MISSING_CELL | self._listed(feature.missing_members)

    def cells(self, test: Test) -> int:
        if isinstance(test, Missing):
            return self.full & ~self._absent if test.negated else self._absent
        assert isinstance(test, Members)
        cells = self.full & ~self._listed(test.members) if test.negated else self._listed(test.members)
        return cells | self._absent if test.or_missing else cells & ~self._absent

    def cell(self, value: Any) -> int:
        return MISSING_CELL if value != value else 1 << self._cell.get(value, len(self.values) - 1)

    def tests(self, cells: int) -> list[Test]:
        name = self.feature.name
        or_missing = bool(cells & MISSING_CELL)
        present = cells & ~self._absent
        if present in (0, self.full & ~self._absent):
            return _presence_tests(name, or_missing, bool(present))
        negated = bool(present & self._unseen)
        listed = self.full & ~self._absent & ~present if negated else present
        members = tuple(self.values[cell] for cell in positions(listed))
        return [Members(name, members, negated, or_missing)]  # type: ignore[arg-type]

    def _listed(self, members: Iterable[Label]) -> int:
        digits = bytearray(b"0") * len(self.values)
        for member in members:
            digits[self._cell[member]] = ord("1")
        return int(digits[::-1], 2)


class Grid:
    """The cells that some tests cut the features into.

    `aligned_with` are other declarations of the same features; two grids that are aligned with each other,
    over the same tests, number their cells alike, even if they disagree on which values mean missing or are codes.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        tests: Iterable[Test],
        aligned_with: Sequence[Feature] = (),
        spans: Mapping[str, Span] | None = None,
    ) -> None:
        by_feature: dict[str, list[Test]] = {feature.name: [] for feature in features}
        for test in tests:
            by_feature[test.feature].append(test)
        twins = {feature.name: feature for feature in aligned_with}
        self.axes: dict[str, Axis] = {}
        for feature in features:
            twin = twins.get(feature.name, feature)
            if twin.kind is not feature.kind:
                raise RulecError(
                    f"feature {feature.name!r} is a {feature.kind} in one file and a {twin.kind} in another"
                )
            if feature.kind is Kind.NUMBER:
                span = (spans or {}).get(feature.name, Span())
                self.axes[feature.name] = NumberAxis(feature, by_feature[feature.name], twin, span)
            else:
                self.axes[feature.name] = CategoryAxis(feature, by_feature[feature.name], twin)

    def box(self, tests: Iterable[Test]) -> Box | None:
        """The rows on which all the tests hold; None if there is no such row."""
        box: Box = {}
        for test in tests:
            box[test.feature] = box.get(test.feature, -1) & self.axes[test.feature].cells(test)
        return box if all(box.values()) else None

    def conditions(self, box: Box) -> list[tuple[Test, ...]]:
        """Disjoint conditions whose union is the box: one, unless some number's cells are not one run."""
        conditions: list[tuple[Test, ...]] = [()]
        for name, axis in self.axes.items():
            if box.get(name, axis.full) != axis.full:
                conditions = [(*condition, test) for condition in conditions for test in axis.tests(box[name])]
        return conditions

    def subtract(self, box: Box, hole: Box) -> Iterator[Box]:
        """Disjoint boxes whose union is `box` without `hole`."""
        if not overlap(box, hole):
            yield box
            return
        for name, cells in hole.items():
            allowed = box.get(name, self.axes[name].full)
            if allowed & ~cells:
                yield {**box, name: allowed & ~cells}
                box = {**box, name: allowed & cells}

    def example(self, box: Box) -> Row:
        """A row in the box, with a value for every feature."""
        return {name: axis.example(box.get(name, axis.full)) for name, axis in self.axes.items()}


def grid_of(program: Program, rules: Iterable[Rule], more: Iterable[Test] = ()) -> Grid:
    """Of the columns and derived values that these rules and tests name. Each derived value is free within its span."""
    tests = [*(test for rule in rules for test in rule.tests), *more]
    names = {test.feature for test in tests}
    return Grid([one for name, one in program.variables.items() if name in names], tests, spans=spans_of(program))


def spans_of(program: Program) -> dict[str, Span]:
    spans: dict[str, Span] = {}
    for let in program.needed_lets:
        spans[let.name] = _span(let.formula, spans)
    return spans


def _span(formula: Formula, known: Mapping[str, Span]) -> Span:
    if isinstance(formula, float):
        return Span(formula, formula, formula.is_integer())
    if not isinstance(formula, Call):
        return known.get(formula.name, Span()) if isinstance(formula, Name) else Span()
    if formula.function in OF_DATES:
        return Span(*_CALENDAR.get(formula.function, _ANY), True)
    parts = [_span(argument, known) for argument in formula.arguments]
    lows, highs = [part.low for part in parts], [part.high for part in parts]
    ends = {
        "abs": (0.0, math.inf),
        "min": (min(lows), min(highs)),
        "max": (max(lows), max(highs)),
        "coalesce": (min(lows), max(highs)),
    }
    is_whole = formula.function != "/" and all(part.is_whole for part in parts)
    return Span(*ends.get(formula.function, _ANY), is_whole)


def point(name: str, value: Any) -> Test:
    """A test that gives a value a cell of its own."""
    if isinstance(value, float):
        return Range(name, Bound(value, closed=True), Bound(value, closed=True))
    return Members(name, () if value is None else (value,))


def overlap(first: Box, second: Box) -> bool:
    return all(first.get(name, -1) & cells for name, cells in second.items())


def intersection(first: Box, second: Box) -> Box | None:
    if not overlap(first, second):
        return None
    return first | {name: first.get(name, -1) & cells for name, cells in second.items()}


def _presence_tests(name: str, missing: bool, present: bool) -> list[Test]:
    return [Missing(name, negated) for negated, wanted in ((False, missing), (True, present)) if wanted]


def _before(value: float) -> float:
    return math.nextafter(value, -math.inf)


def _lower_cut(bound: Bound) -> float:
    return _before(bound.value) if bound.closed else bound.value


def _upper_cut(bound: Bound) -> float:
    return bound.value if bound.closed else _before(bound.value)


def _plain_value(above: float, at_most: float) -> float:
    """A double in the cell, as easy to read as is cheap to find."""
    candidates = [0.0]
    if math.isfinite(at_most):
        candidates += [float(math.floor(at_most)), float(f"{at_most:.12g}"), float(f"{above / 2 + at_most / 2:.6g}")]
    if math.isfinite(above):
        candidates += [math.floor(above) + 1.0, above + abs(above), math.nextafter(above, math.inf)]
    return next((value for value in candidates if above < value <= at_most and math.isfinite(value)), at_most)


def _unseen_value(feature: Feature, members: Sequence[Label]) -> Label:
    named = set(members)
    candidates = range(len(named) + 1)
    if feature.kind is Kind.INTEGER:
        return next(number for number in candidates if number not in named)
    return next(text for number in candidates if (text := f"unseen{number or ''}") not in named)


def positions(mask: int) -> Iterator[int]:
    """The set bits, from the lowest. Clearing them one by one would copy a long mask for each."""
    digits = bin(mask)
    last = len(digits) - 1
    at = digits.rfind("1")
    while at >= 0:
        yield last - at
        at = digits.rfind("1", 0, at)
