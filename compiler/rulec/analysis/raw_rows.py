"""Real rows for boxes that speak of derived values.

A proof takes each derived value to be free. A row must hold columns from which the formulas really give such values, so
one column at a time is moved until they do. That search can fail where there is a row, but never gives a wrong one.
"""

import math
import random
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import islice, pairwise
from typing import Any

from rulec.analysis.boxes import Box, Grid, NumberAxis, Row, Value
from rulec_runtime.dates import DAY, as_datetime, seconds_of
from rulec_runtime.formulas import formula_value, names_of
from rulec_runtime.ir import Feature, Kind, Members, Program
from rulec_runtime.values import read_value

Measure = Callable[[Row], float | None]

_ATTEMPTS = 7
_LONGEST_PLAIN = 10  # characters
_MOST_PLAIN = 12
_SIZES = (1.0, 2.0, 10.0, 100.0, 1e3, 1e4, 1e5, 1e6, 0.5, 0.1, 0.01, 1e-4, 1e9, 1e15, 1e30, 1e-9, 1e-30)
_AMOUNTS = (*_SIZES[:11], 0.0, *(-size for size in _SIZES), *_SIZES[11:])
_LEAP_DAY = date(2024, 2, 29)
_DAYS_BEFORE = (*range(8), *range(30, 366, 30), *(365 * years + years // 4 for years in (2, 5, 10, 20, 30, 50, 123)))
_DAYS = tuple(_LEAP_DAY - timedelta(days * sign) for sign in (1, -1) for days in _DAYS_BEFORE if days or sign > 0)
_TIMES = (
    *(datetime.combine(_LEAP_DAY, time(hour)) for hour in range(24)),
    *(datetime.combine(day, time()) for day in _DAYS[1:]),
)
_USUAL: dict[Kind, Sequence[Value]] = {
    Kind.NUMBER: _AMOUNTS,
    Kind.INTEGER: [int(amount) for amount in _AMOUNTS if amount.is_integer() and abs(amount) <= 1e9],
    Kind.DATE: _DAYS,
    Kind.TIMESTAMP: _TIMES,
}
"""Values to try for a column in a formula, the plainest first. Every engine's date type holds all these days."""


class Derivation:
    """How one derived value follows from a raw row."""

    def __init__(self, program: Program, name: str) -> None:
        needed = {name}
        for let in reversed(program.needed_lets):
            needed.update(names_of(let.formula) if let.name in needed else ())
        self._lets = [let for let in program.needed_lets if let.name in needed]
        self._variables = program.variables
        self.uses = needed
        self.sources = [feature for feature in program.features if feature.name in needed]

    def __call__(self, row: Row) -> float | None:
        values = {feature.name: read_value(feature, row[feature.name]) for feature in self.sources}
        value = None
        for let in self._lets:
            number = formula_value(let.formula, self._variables, values)
            value = values[let.name] = None if math.isnan(number) else number
        return value


def derivations(program: Program) -> dict[str, Derivation]:
    return {let.name: Derivation(program, let.name) for let in program.needed_lets}


@dataclass(frozen=True)
class _Group:
    """Derived values that share columns, and those columns."""

    derived: tuple[str, ...]
    sources: dict[str, Feature]


class RawRows:
    """Rows of the columns that are behind a grid's axes. Axes in `left_out` are neither columns nor derived values."""

    def __init__(self, grid: Grid, derived: Mapping[str, Derivation], left_out: Iterable[str] = ()) -> None:
        self._grid = grid
        self.derived = {name: derivation for name, derivation in derived.items() if name in grid.axes}
        self._groups: list[_Group] = []
        for name, derivation in self.derived.items():
            names = [name]
            sources = {feature.name: feature for feature in derivation.sources}
            for group in [group for group in self._groups if group.sources.keys() & sources]:
                self._groups.remove(group)
                names[:0], sources = group.derived, group.sources | sources
            self._groups.append(_Group(tuple(names), sources))
        tied = {*left_out, *self.derived, *(name for group in self._groups for name in group.sources)}
        self.free = [name for name in grid.axes if name not in tied]
        self._solved: dict[Any, Row | None] = {}

    def row_in(self, box: Box, near: Row | None = None) -> Row | None:
        """As much of the row `near` stays as the search can keep."""
        axes = self._grid.axes
        row = {name: axes[name].example(box.get(name, axes[name].full)) for name in self.free}
        row |= {name: near[name] for name in self.free if near and self._is_in(box, name, near[name])}
        for number, group in enumerate(self._groups):
            key = (number, *(box.get(name) for name in (*group.derived, *group.sources)))
            if near is None and key not in self._solved:
                self._solved[key] = self._solve(group, box, None)
            if (part := self._solve(group, box, near) if near else self._solved[key]) is None:
                return None
            row |= part
        return row

    def box_around(self, row: Row) -> Box:
        """The one cell that the row has on each axis."""
        values = row | {name: derivation(row) for name, derivation in self.derived.items()}
        return {name: axis.cell(values[name]) for name, axis in self._grid.axes.items() if name in values}

    def _solve(self, group: _Group, box: Box, near: Row | None) -> Row | None:
        wanted = [name for name in group.derived if name in box]

        def unmet(row: Row) -> list[str]:
            return [name for name in wanted if not self._is_in(box, name, self.derived[name](row))]

        allowed = {name: self._allowed(feature, box) for name, feature in group.sources.items()}
        chance = random.Random(0)
        kept = {name: near[name] for name in allowed if near and self._is_in(box, name, near[name])}
        for row in _starts(allowed, kept, chance):
            for _ in range(2 * len(wanted) + 1):
                if not (left := unmet(row)):
                    return row
                moves = []
                for moved in self._moves(row, chance.choice(left), box, allowed):
                    if not (still := unmet(moved)):
                        return moved
                    moves.append((len(still), chance.random(), moved))
                if not moves:
                    break
                row = min(moves)[2]
        return None

    def _moves(self, row: Row, name: str, box: Box, allowed: Mapping[str, list[Value]]) -> Iterator[Row]:
        """Rows that differ in one column, and have this derived value in the box."""
        derivation = self.derived[name]
        axis = self._grid.axes[name]
        assert isinstance(axis, NumberAxis)
        sources = sorted(derivation.sources, key=lambda source: source.name in self._grid.axes)

        def candidates() -> Iterator[tuple[str, Value]]:
            tried = [(source.name, value) for source in sources for value in allowed[source.name]]
            yield from (move for move in tried if is_ordinary(move[1]))
            for source in sources:
                pairs = crossings(derivation, row, source, axis.borders(box[name]), allowed[source.name])
                found = sorted((value for pair in pairs for value in pair), key=lambda value: len(str(value)))
                yield from ((source.name, value) for value in found)
            yield from sorted((move for move in tried if not is_ordinary(move[1])), key=lambda move: move[1] is None)

        for column, value in candidates():
            if self._is_in(box, column, value) and self._is_in(box, name, derivation(row | {column: value})):
                yield row | {column: value}

    def _allowed(self, source: Feature, box: Box) -> list[Value]:
        axis = self._grid.axes.get(source.name)
        values = [*_USUAL[source.kind], *(axis.values[1:] if axis else ())]
        if isinstance(axis, NumberAxis) and source.name in box:
            values += (
                value for cut in axis.borders(box[source.name]) for value in (cut, math.nextafter(cut, math.inf))
            )
        values = [value for value in dict.fromkeys(values) if self._is_in(box, source.name, value)]
        values.sort(key=lambda value: read_value(source, value) in (None, *source.codes))
        return values + [None] * self._is_in(box, source.name, None)

    def _is_in(self, box: Box, name: str, value: Value) -> bool:
        return name not in box or bool(box[name] & self._grid.axes[name].cell(value))


def usual_values(feature: Feature) -> list[Value]:
    """Values that are neither missing nor codes, the plainest first."""
    return [value for value in _USUAL.get(feature.kind, ()) if read_value(feature, value) not in (None, *feature.codes)]


def usual_row(features: Iterable[Feature]) -> Row:
    """For the columns that nothing constrains."""
    return {feature.name: next(iter(usual_values(feature)), None) for feature in features}


def is_ordinary(value: Value) -> bool:
    """Whether a reader would expect it as an operand."""
    if isinstance(value, date):
        return value.year <= _LEAP_DAY.year
    return isinstance(value, int | float) and 1e-3 < value < 1e9


def made_plain(rows: Sequence[Row], programs: Sequence[Program], still_show: Callable[..., bool]) -> tuple[Row, ...]:
    """Witnesses hold odd values on purpose. Where the rows are alike, take plainer ones that show the same."""
    features = {feature.name: feature for program in programs for feature in program.inputs}
    values: dict[str, list[Value]] = {name: usual_values(feature)[:8] for name, feature in features.items()}
    for test in (test for program in programs for rule in program.rules for test in rule.tests):
        if test.feature in features and isinstance(test, Members) and not features[test.feature].special:
            values[test.feature] += test.members
    for seen in (seen for program in programs for seen in program.seen if seen.feature in features):
        values[seen.feature] += seen.members
    for name, plain in values.items():
        now = rows[0][name]
        is_plain = now in plain or (is_ordinary(now) and len(str(now)) <= _LONGEST_PLAIN)
        if not is_plain and all(row[name] is now for row in rows):
            rounded = [float(f"{now:.3g}")] if isinstance(now, float) and is_ordinary(now) else []
            changed = (
                [row | {name: value} for row in rows]
                for value in islice(dict.fromkeys([*rounded, *plain]), _MOST_PLAIN)
            )
            rows = next((others for others in changed if still_show(*others)), rows)
    return tuple(rows)


def as_columns(rows: Sequence[Row]) -> dict[str, Any]:
    return {name: [row[name] for row in rows] for name in rows[0]} or {"": [0.0] * len(rows)}


def crossings(
    measure: Measure, row: Row, source: Feature, cuts: Iterable[float], more: Iterable[Value] = ()
) -> Iterator[tuple[Value, Value]]:
    """Two neighbouring values of a column between which, with the rest of the row as it is, a measure passes a cut."""

    def at(place: int) -> float | None:
        return measure(row | {source.name: _value_at(source.kind, place)})

    def is_at_most(cut: float, place: int) -> bool:
        return (value := at(place)) is not None and value <= cut

    tried = (*_USUAL[source.kind], *more, row[source.name])
    places = sorted({_place_of(source.kind, value) for value in tried if read_value(source, value) is not None})
    known = [(place, value) for place in places if (value := at(place)) is not None]
    for cut in cuts:
        passes = [
            (low, high, was <= cut) for (low, was), (high, now) in pairwise(known) if (was <= cut) != (now <= cut)
        ]
        for low, high, is_under in passes[:-3:-1]:
            low = _last_place(partial(is_at_most, cut), low, high, is_under)
            yield _value_at(source.kind, low), _value_at(source.kind, low + 1)


def last_double(is_met: Callable[[float], bool], low: float, high: float) -> float:
    """The greatest double at which `is_met` is as it is at `low`. It changes once, by `high`."""
    ends = _place_of(Kind.NUMBER, low), _place_of(Kind.NUMBER, high)
    return _double_at(_last_place(lambda place: is_met(_double_at(place)), *ends, is_met(low)))


def _last_place(is_met: Callable[[int], bool], low: int, high: int, at_low: bool) -> int:
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if is_met(middle) == at_low else (low, middle)
    return low


def _starts(allowed: Mapping[str, list[Value]], kept: Row, chance: random.Random) -> Iterator[Row]:
    """No one move leads from plain values to a product of 0 with a sum of 0, or to a missing `coalesce`."""
    yield {name: values[0] for name, values in allowed.items()} | kept
    yield {name: next((value for value in values if value == 0), values[0]) for name, values in allowed.items()}
    yield {name: values[-1] for name, values in allowed.items()}
    for _ in range(_ATTEMPTS - 3):
        yield {
            name: chance.choice(values[:20] if chance.random() < 0.85 else values[-1:])
            for name, values in allowed.items()
        }


def _place_of(kind: Kind, value: Any) -> int:
    """Values in order have consecutive places."""
    if kind.is_date:
        return int(seconds_of(value) or 0) // (DAY if kind is Kind.DATE else 1)
    if kind is Kind.INTEGER:
        return int(value)
    size = int(struct.unpack("q", struct.pack("d", abs(value)))[0])
    return size if value >= 0 else -size


def _value_at(kind: Kind, place: int) -> Value:
    if kind.is_date:
        return as_datetime(place * DAY).date() if kind is Kind.DATE else as_datetime(place)
    return place if kind is Kind.INTEGER else _double_at(place)


def _double_at(place: int) -> float:
    return math.copysign(struct.unpack("d", struct.pack("q", abs(place)))[0], place)
