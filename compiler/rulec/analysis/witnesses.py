"""Rows that show up any small mistake in a compiled program.

A mistake in a test changes an answer only on a row that reaches its rule and passes the rule's other tests.
So such a row is searched for at each value, and in each range of values, where the test could go wrong.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import chain, islice, pairwise, product

from rulec.analysis.boxes import (
    MISSING_CELL,
    Axis,
    Box,
    NumberAxis,
    Row,
    Value,
    grid_of,
    intersection,
    point,
    positions,
)
from rulec.analysis.climbing import Climber
from rulec.analysis.decisions import DecisionSpace, staged_decisions
from rulec.analysis.raw_rows import Derivation, RawRows, crossings, derivations, usual_row
from rulec.analysis.search import UNDECIDED, Reach, Undecided
from rulec.analysis.totals import operands_of
from rulec_runtime.formulas import LARGEST_OPERAND, SMALLEST_OPERAND
from rulec_runtime.ir import Bound, Feature, Kind, Members, Program, Range, Rule, Sum, Test, Vote
from rulec_runtime.reasons import against, grounds_of

Found = Row | Undecided | None
"""What one search gave."""

_MOST_ROWS = 50_000
_FEWEST_ROWS = 1_000
_MOST_ROW_RULES = 40_000_000  # rows x rules: about the work of one engine
_LISTS_PROBED = 200
_SEARCHES_PER_ROW = 3  # most searches that fail are proofs, but they take time too
_BOXES_TRIED = 6  # of those that reach a rule, as the formulas or the model may give no row in the first
_UNROUND = (7.0, 0.1, -2.5, 123456.789)  # they show whole-number division, single precision and fused steps
_MONTH_ENDS = (
    date(2000, 2, 29),
    date(2023, 2, 28),
    date(2024, 1, 31),
    date(2024, 2, 29),
    date(2023, 3, 1),
    date(1969, 12, 31),
)


@dataclass
class Witnesses:
    """`undecided` counts the searches that hit their cap; `cut_short` says that more rows could be derived."""

    rows: list[Row] = field(default_factory=list)
    undecided: int = 0
    cut_short: bool = False

    def add(self, searches: Iterator[Found], limit: int, filled: Callable[[Row], Row] = dict) -> None:
        rows: dict[str, Row] = {}
        for found in islice(searches, limit * _SEARCHES_PER_ROW):
            self.undecided += found is UNDECIDED
            if isinstance(found, dict):
                rows.setdefault(repr(found), found)
            if len(rows) >= limit:
                break
        self.rows += map(filled, rows.values())
        self.cut_short |= any(True for _ in searches)


def find_witnesses(program: Program) -> Witnesses:
    """Each row has the columns of `program.inputs`."""
    rule_count = len(program.rules) + len(program.lists) + len(program.terms)
    limit = min(max(_MOST_ROW_RULES // rule_count, _FEWEST_ROWS), _MOST_ROWS)
    derived = derivations(program)
    found = Witnesses()
    usual = usual_row(program.inputs)
    if isinstance(program.combine, Sum):
        _add_of_sum(found, program, derived, limit)
    else:
        prober = _list_prober(program, program.lists[0].all_rules, derived)
        found.add(prober.searches(), max(limit, 2 * rule_count), usual.__or__)
    of_model = found.rows
    found.rows = []
    climber = Climber(program, of_model or [usual])
    for rules, earlier in staged_decisions(program):
        space = DecisionSpace(program, rules, earlier, _points(program, rules))
        raw = RawRows(space.grid, derived, space.outputs)
        prober = _Prober(space.reach, raw, partial(climber.rows_in, space) if program.combine else None)
        found.add(prober.searches(), limit // len(program.decisions), usual.__or__)
    # Whoever has room for a few rows only takes the first, so the model and the decisions take turns.
    ranked = [(place / len(rows), row) for rows in (of_model, found.rows) for place, row in enumerate(rows)]
    found.rows = [row for _, row in sorted(ranked, key=lambda entry: entry[0])]
    return found


def _add_of_sum(found: Witnesses, program: Program, derived: dict[str, Derivation], limit: int) -> None:
    """Each row runs through every list, so the columns that one list leaves free vary for the others' sake."""
    shuffler = random.Random(0)
    parts = list(_parts(program))
    probed = shuffler.sample(parts, min(len(parts), _LISTS_PROBED))
    found.cut_short = len(probed) < len(parts)
    probers = [_list_prober(program, rules, derived) for rules, _ in probed]
    edges: dict[str, list[Value]] = {feature.name: [None] for feature in program.inputs}
    for test in (test for rules, _ in parts for rule in rules for test in rule.tests):
        edges.get(test.feature, []).extend(_edge_values(test))
    for feature in program.inputs:
        edges[feature.name] += feature.codes
    for name in operands_of(program):
        edges.get(name, []).extend(_UNROUND)
    for prober in (prober for prober in probers if prober.raw.derived):
        for name, value in (cell for row in prober.rule_rows().values() for cell in row.items()):
            edges[name].append(value)

    def varied(row: Row) -> Row:
        return {name: shuffler.choice(values) for name, values in edges.items()} | row

    # A reason shows only among a row's first few, so each case also gets a row that loses little elsewhere.
    mild: Row = {}
    for prober, (_, losses) in zip(probers, probed, strict=True) if against(program) else ():
        rows = prober.rule_rows()
        mild |= rows[min(rows, key=losses.__getitem__)] if rows else {}
    for done, (prober, (_, losses)) in enumerate(zip(probers, probed, strict=True)):
        alone = [mild | row for position, row in prober.rule_rows().items() if losses[position]] if mild else []
        names = {test.feature for rule in prober.rules for test in rule.tests} & operands_of(program) - derived.keys()
        extremes = ({name: value} for name in sorted(names) for value in _hard_values(program.variables[name]))
        room = (limit - len(found.rows)) // (len(probed) - done)
        found.add(chain(alone, prober.searches(mixed=True), extremes), room, varied)


def _parts(program: Program) -> Iterator[tuple[Sequence[Rule], Sequence[float]]]:
    """Each list of a sum, split by its reasons, with each rule's loss. A term stands as a list around its centre."""
    if against(program):
        yield from ((grounds.cases.all_rules, grounds.losses) for grounds in grounds_of(program))
    else:
        yield from ((rule_list.all_rules, ()) for rule_list in program.lists)
    centres = {term.feature: term.centre for term in program.terms}
    for name in (name for name in program.variables if name in operands_of(program)):
        centre = centres.get(name, 1.0)
        step = max(abs(centre), 1.0)
        below, above = Bound(centre - step, closed=True), Bound(centre + step, closed=True)
        tests = [point(name, centre), Range(name, upper=below), Range(name, lower=above)]
        tests += [Range(name, upper=Bound(centre, closed=False)), Range(name, lower=Bound(centre, closed=False))]
        yield [*(Rule("", (test,), 0.0) for test in tests), Rule("", (), 0.0)], (0, 1, 1, 1, 1, 1)


def _list_prober(program: Program, rules: Sequence[Rule], derived: dict[str, Derivation]) -> "_Prober":
    reach = Reach(grid_of(program, rules, _points(program, rules)), rules, not isinstance(program.combine, Vote))
    return _Prober(reach, RawRows(reach.grid, derived))


def _points(program: Program, rules: Sequence[Rule]) -> list[Test]:
    """Every value to try gets a cell of its own."""
    tests = [test for rule in rules for test in rule.tests if test.feature in program.variables]
    features = [program.variables[name] for name in dict.fromkeys(test.feature for test in tests)]
    points = [point(test.feature, value) for test in tests for value in _edge_values(test)]
    return points + [point(feature.name, value) for feature in features for value in _declared_edges(feature)]


class _Prober:
    """`complete` gives whole rows in a box that speaks of a model's outputs, from a row that fits the rest of it."""

    def __init__(
        self, reach: Reach, raw: RawRows, complete: Callable[[Box, Row, str | None], list[Row]] | None = None
    ) -> None:
        self._reach = reach
        self._grid = reach.grid
        self._complete = complete
        self.raw = raw
        self.rules = reach.rules
        self._rule_rows: dict[int, Found] = {}
        self._crossed: set[str] = set()

    def searches(self, mixed: bool = False) -> Iterator[Found]:
        """The most telling first, in case there is no room for all; `mixed` spreads the room over the kinds."""
        order = list(range(len(self.rules)))
        random.Random(0).shuffle(order)
        if mixed:
            probes = (found for at in order for found in chain([self._rule_row(at)], self._probes(at)))
            return chain(probes, self._hard_operands())
        probes = (found for position in order for found in self._probes(position))
        return chain(
            map(self._rule_row, sorted(order)), self._infinities(), probes, self._hard_operands(), self._overlaps()
        )

    def rule_rows(self) -> dict[int, Row]:
        return {at: row for at in range(len(self.rules)) if isinstance(row := self._rule_row(at), dict)}

    def _rule_row(self, position: int) -> Found:
        if position not in self._rule_rows:
            self._rule_rows[position] = self._rows(position, self._reach.boxes[position])[0]
        return self._rule_rows[position]

    def _probes(self, position: int) -> Iterator[Found]:
        tests = self.rules[position].tests
        base = self._rule_row(position)
        axes = self._grid.axes
        pinned = {name: axes[name].cell(base[name]) for name in self.raw.free} if isinstance(base, dict) else None
        for place, test in enumerate(tests):
            name = test.feature
            others = self._grid.box(tests[:place] + tests[place + 1 :])
            can_be_nan = axes[name].feature.kind in (Kind.NUMBER, Kind.INTEGER)
            for cells in dict.fromkeys(_cells_to_try(test, axes[name])) if others is not None else ():
                box = intersection(others or {}, {name: cells})
                rows: Sequence[Found] = [None]
                if box is not None and pinned and name in pinned:  # if possible, the rule's own row, changed only here
                    rows = self._rows(position, box | pinned | {name: axes[name].cell(axes[name].example(box[name]))})
                rows = rows if isinstance(rows[0], dict) else self._rows(position, box, name)
                yield from rows
                if isinstance(row := rows[0], dict) and name in self.raw.derived:
                    yield from self._crossings(position, row, test)
                elif isinstance(row, dict) and row.get(name, 0) is None and can_be_nan:
                    yield row | {name: math.nan}

    def _crossings(self, position: int, row: Row, test: Test) -> Iterator[Row]:
        """Each column brings a formula to both sides of a threshold, beside awkward values of the others."""
        derivation = self.raw.derived[test.feature]
        axis = self._grid.axes[test.feature]
        assert isinstance(axis, NumberAxis)
        if derivation(row) is None or (key := repr((position, test))) in self._crossed:
            return
        self._crossed.add(key)
        cuts = axis.borders(axis.cells(replace(test, or_missing=False))) if isinstance(test, Range) else []
        for source in derivation.sources:
            others = [other for other in derivation.sources if other is not source]
            for turn in range(len(_UNROUND) + 1 if others else 1):
                start = row | {other.name: _awkward_values(other)[turn - 1] for other in others if turn}
                for pair in crossings(derivation, start, source, cuts):
                    yield from (start | {source.name: value} for value in pair)

    def _hard_operands(self) -> Iterator[Row]:
        """On the row of the first rule that tests each derived value."""
        for name, derivation in self.raw.derived.items():
            testing = (at for at, rule in enumerate(self.rules) if any(test.feature == name for test in rule.tests))
            row = next((row for row in map(self._rule_row, testing) if isinstance(row, dict)), None)
            if row is None:
                continue
            for source in derivation.sources:
                yield from (row | {source.name: value} for value in _hard_values(source))
            for first, second in pairwise(derivation.sources):
                pairs = product(*([*_awkward_values(source), *_hard_values(source)[:2]] for source in (first, second)))
                yield from (row | {first.name: one, second.name: other} for one, other in pairs)

    def _infinities(self) -> Iterator[Row]:
        row = self.raw.row_in({}) or {}
        for name in (name for name in self.raw.free if isinstance(self._grid.axes[name], NumberAxis)):
            yield from (row | {name: value} for value in (-math.inf, math.inf))

    def _overlaps(self) -> Iterator[Found]:
        """Rows that one rule decides while a later one holds too, nearest rules first: they pin the order."""
        boxes = self._reach.boxes[:-1]
        pairs = {
            first: positions(self._reach.obstacles.touching(box) & (1 << len(boxes)) - (2 << first))
            for first, box in enumerate(boxes)
            if box is not None and isinstance(self._rule_row(first), dict)
        }
        while pairs:
            for first, later in list(pairs.items()):
                if (second := next(later, None)) is None:
                    del pairs[first]
                else:
                    yield from self._rows(first, intersection(boxes[first] or {}, boxes[second] or {}))

    def _rows(self, position: int, box: Box | None, probed: str | None = None) -> Sequence[Found]:
        """At least one entry. There are several where the probed name is an output with two ends in the box."""
        for found in islice(self._boxes(position, box), _BOXES_TRIED):
            if found is UNDECIDED:
                return [found]
            row = self.raw.row_in(found)
            if row is not None and (rows := self._complete(found, row, probed) if self._complete else [row]):
                return rows
        return [None]

    def _boxes(self, position: int, box: Box | None) -> Iterable[Box | Undecided]:
        if self._reach.ordered or box is None or not all(box.values()):
            return self._reach.all_reaching(position, box)
        # Other votes could outweigh a wrong one, so a row on which the rule votes alone is best.
        others = (1 << len(self.rules) - 1) - 1 & ~(1 << position)
        alone = self._reach.obstacles.escape(box, others)
        return [alone, box] if isinstance(alone, dict) else [box]


def _cells_to_try(test: Test, axis: Axis) -> Iterator[int]:
    yield MISSING_CELL
    if not isinstance(axis, NumberAxis):
        yield from (1 << cell for cell in range(1, len(axis.values)))
        return
    bounds = sorted(bound.value for bound in (test.lower, test.upper) if bound) if isinstance(test, Range) else []
    values = [*(value for bound in bounds for value in _around(bound)), *_declared_edges(axis.feature)]
    yield from (axis.cell(value) & axis.full for value in values)
    for low, high in pairwise([None, *(Bound(value, closed=False) for value in bounds), None]):
        yield axis.cells(Range(test.feature, low, high))


def _edge_values(test: Test) -> list[Value]:
    """Each threshold and the doubles beside it, or each member and what a lax collation takes for it."""
    if isinstance(test, Range):
        return [value for bound in (test.lower, test.upper) if bound for value in _around(bound.value)]
    members = test.members if isinstance(test, Members) else ()
    texts = [member for member in members[:1] if isinstance(member, str)]
    return [*members, *(lookalike for text in texts for lookalike in (text.swapcase(), text + " "))]


def _declared_edges(feature: Feature) -> list[float]:
    ends = [*(end for span in feature.missing_ranges for end in span), *feature.codes]
    return [value for end in ends for value in _around(end)]


def _around(value: float) -> list[float]:
    return list(filter(math.isfinite, (math.nextafter(value, -math.inf), value, math.nextafter(value, math.inf))))


def _awkward_values(feature: Feature) -> Sequence[Value]:
    if feature.kind is Kind.TIMESTAMP:
        return [datetime.combine(day, time(23, 59, 59) if at % 2 else time()) for at, day in enumerate(_MONTH_ENDS)]
    return {Kind.DATE: _MONTH_ENDS, Kind.INTEGER: (7, 3, -2, 2_000_000_000)}.get(feature.kind, _UNROUND)


def _hard_values(feature: Feature) -> list[Value]:
    """What engines get wrong in arithmetic, the missing value and the zero first."""
    if feature.kind.is_date:
        marks = [date.fromisoformat(str(day)) for day in feature.missing_members]
        days = [date(1970, 1, 1), date(1900, 3, 1), date(2100, 2, 28)]
        days += (day + timedelta(after) for day in marks if 1900 <= day.year < 2200 for after in (0, 1))
        times = [datetime.combine(day, time(2, 30)) for day in days]
        return [None, *(days if feature.kind is Kind.DATE else times), *_awkward_values(feature)]
    if feature.kind is Kind.INTEGER:
        return [None, 0, *_awkward_values(feature), *feature.missing_members]
    sizes = [*_around(LARGEST_OPERAND)[1:], *_around(SMALLEST_OPERAND)[:2], 1e300, math.inf]
    return [None, 0.0, -0.0, math.nan, *_UNROUND, *sizes, *(-size for size in sizes), *_declared_edges(feature)]
