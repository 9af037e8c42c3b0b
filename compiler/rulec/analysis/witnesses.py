"""Rows that show up any small mistake in a compiled program.

A mistake in a test changes an answer only on a row that reaches its rule and passes the rule's other tests.
So such a row is searched for at each value, and in each stretch of values, where the test could go wrong.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise

from rulec.analysis.boxes import MISSING_CELL, Axis, Box, Grid, NumberAxis, Value, intersection, positions
from rulec.analysis.search import UNDECIDED, Reach, Undecided, steps_each
from rulec_runtime.ir import Bound, Feature, Kind, Members, Program, Range, Rule, Sum, Test, Vote

Row = dict[str, Value]

_MOST_ROWS = 50_000
_FEWEST_ROWS = 1_000
_MOST_ROW_RULES = 40_000_000  # rows x rules: about the work of one engine
_LISTS_PROBED = 200
_SEARCHES_PER_ROW = 3  # most searches that fail are proofs, but they take time too


@dataclass
class Witnesses:
    """`undecided` counts the searches that hit their cap; `cut_short` says that more rows could be derived."""

    rows: list[Row] = field(default_factory=list)
    undecided: int = 0
    cut_short: bool = False


def find_witnesses(program: Program) -> Witnesses:
    rule_count = len(program.rules) + len(program.lists)
    limit = min(max(_MOST_ROW_RULES // rule_count, _FEWEST_ROWS), _MOST_ROWS)
    if isinstance(program.combine, Sum):
        return _of_sum(program, limit)
    prober = _Prober(program.inputs, program.lists[0].all_rules, isinstance(program.combine, Vote))
    return _collect(prober.searches(), max(limit, 2 * rule_count))


def _of_sum(program: Program, limit: int) -> Witnesses:
    """Each row runs through every list, so the columns that one list leaves free vary for the others' sake."""
    shuffler = random.Random(0)
    lists = shuffler.sample(program.lists, min(len(program.lists), _LISTS_PROBED))
    edges: dict[str, list[Value]] = {feature.name: [None] for feature in program.inputs}
    for rule in program.rules:
        for test in rule.tests:
            edges[test.feature] += _edge_values(test)
    found = Witnesses(cut_short=len(lists) < len(program.lists))
    for done, rule_list in enumerate(lists):
        tested = {test.feature for rule in rule_list.rules for test in rule.tests}
        prober = _Prober([own for own in program.inputs if own.name in tested], rule_list.all_rules, vote=False)
        own = _collect(prober.searches(mixed=True), (limit - len(found.rows)) // (len(lists) - done))
        found.rows += [{name: shuffler.choice(values) for name, values in edges.items()} | row for row in own.rows]
        found.undecided += own.undecided
        found.cut_short |= own.cut_short
    return found


def _collect(searches: Iterator[Row | Undecided | None], limit: int) -> Witnesses:
    rows: dict[str, Row] = {}
    undecided = 0
    for found in islice(searches, limit * _SEARCHES_PER_ROW):
        undecided += found is UNDECIDED
        if isinstance(found, dict):
            rows.setdefault(repr(found), found)
        if len(rows) >= limit:
            break
    return Witnesses(list(rows.values()), undecided, cut_short=any(True for _ in searches))


class _Prober:
    def __init__(self, features: Sequence[Feature], rules: Sequence[Rule], vote: bool) -> None:
        self._features, self._vote = {feature.name: feature for feature in features}, vote
        tests = [test for rule in rules for test in rule.tests]
        # Every value to try gets a cell of its own.
        points = [_point(test.feature, value) for test in tests for value in _edge_values(test)]
        points += [_point(own.name, value) for own in features for value in _missing_edges(own)]
        self._reach = Reach(Grid(features, tests + points), rules, not vote, steps_each(len(tests)))
        self._grid = self._reach.grid
        self._bases: dict[int, Box] = {}

    def searches(self, mixed: bool = False) -> Iterator[Row | Undecided | None]:
        """The most telling first, in case there is no room for all; `mixed` spreads the room over the kinds."""
        order = list(range(len(self._reach.rules)))
        random.Random(0).shuffle(order)
        if mixed:
            return (found for position in order for found in chain(self._decided(position), self._probes(position)))
        decided = (found for position in sorted(order) for found in self._decided(position))
        probes = (found for position in order for found in self._probes(position))
        return chain(decided, self._infinities(), probes, self._overlaps())

    def _decided(self, position: int) -> Iterator[Row | Undecided | None]:
        found = self._find(position, self._reach.boxes[position])
        if isinstance(found, dict):
            self._bases[position] = {
                name: _one_cell(found.get(name, axis.full)) for name, axis in self._grid.axes.items()
            }
        yield self._row(found)

    def _probes(self, position: int) -> Iterator[Row | Undecided | None]:
        tests = self._reach.rules[position].tests
        for place, test in enumerate(tests):
            axis, others = self._grid.axes[test.feature], tests[:place] + tests[place + 1 :]
            box = self._grid.box(others)
            for cells in self._stretches(test, axis) if box is not None else ():
                yield from self._probe(position, intersection(box or {}, {test.feature: cells}), test.feature)

    def _probe(self, position: int, box: Box | None, name: str) -> Iterator[Row | Undecided | None]:
        found: Box | Undecided | None = None
        if box is not None and position in self._bases:  # if possible, the rule's own row, changed only here
            found = self._find(position, self._bases[position] | {name: _one_cell(box[name])})
        row = self._row(found if isinstance(found, dict) else self._find(position, box))
        yield row
        if isinstance(row, dict) and row[name] is None and self._features[name].kind in (Kind.NUMBER, Kind.INTEGER):
            yield row | {name: math.nan}

    def _stretches(self, test: Test, axis: Axis) -> Iterator[int]:
        feature = self._features[test.feature]
        yield MISSING_CELL
        if not isinstance(axis, NumberAxis):
            yield from (1 << cell for cell in range(1, len(axis.values)))
            return
        bounds = sorted(bound.value for bound in (test.lower, test.upper) if bound) if isinstance(test, Range) else []
        yield from (axis.cell(value) for bound in bounds for value in _around(bound))
        yield from map(axis.cell, _missing_edges(feature))
        for low, high in pairwise([None, *(Bound(value, closed=False) for value in bounds), None]):
            yield axis.cells(Range(feature.name, low, high))

    def _infinities(self) -> Iterator[Row]:
        numbers = [name for name, feature in self._features.items() if feature.kind is Kind.NUMBER]
        for name in numbers:
            yield from (self._grid.example({}) | {name: value} for value in (-math.inf, math.inf))

    def _overlaps(self) -> Iterator[Row | Undecided | None]:
        """Rows that one rule decides while a later one holds too, nearest rules first: they pin the order."""
        boxes = self._reach.boxes[:-1]
        pairs = {
            first: positions(self._reach.obstacles.touching(box) & (1 << len(boxes)) - (2 << first))
            for first, box in enumerate(boxes)
            if box is not None and first in self._bases
        }
        while pairs:
            for first, later in list(pairs.items()):
                if (second := next(later, None)) is None:
                    del pairs[first]
                else:
                    yield self._row(self._find(first, intersection(boxes[first] or {}, boxes[second] or {})))

    def _find(self, position: int, box: Box | None) -> Box | Undecided | None:
        if self._vote and box is not None and all(box.values()):
            # Other votes could outweigh a wrong one, so a row on which the rule votes alone is best.
            others = (1 << len(self._reach.rules) - 1) - 1 & ~(1 << position)
            alone = self._reach.obstacles.escape(box, others)
            return alone if isinstance(alone, dict) else box
        return self._reach.reaching(position, box)

    def _row(self, found: Box | Undecided | None) -> Row | Undecided | None:
        return self._grid.example(found) if isinstance(found, dict) else found


def _edge_values(test: Test) -> list[Value]:
    """Each threshold and the doubles beside it, or each member and what a lax collation takes for it."""
    if isinstance(test, Range):
        return [value for bound in (test.lower, test.upper) if bound for value in _around(bound.value)]
    members = test.members if isinstance(test, Members) else ()
    lookalikes = [
        text for member in members[:1] if isinstance(member, str) for text in (member.swapcase(), member + " ")
    ]
    return [*members, *lookalikes]


def _missing_edges(feature: Feature) -> list[float]:
    return [value for span in feature.missing_ranges for end in span for value in _around(end)]


def _around(value: float) -> list[float]:
    return [
        own for own in (math.nextafter(value, -math.inf), value, math.nextafter(value, math.inf)) if math.isfinite(own)
    ]


def _point(name: str, value: Value) -> Test:
    if isinstance(value, float):
        return Range(name, Bound(value, closed=True), Bound(value, closed=True))
    return Members(name, () if value is None else (value,))


def _one_cell(cells: int) -> int:
    present = cells & ~MISSING_CELL
    return present & -present or cells
