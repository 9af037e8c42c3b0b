"""Whether risk keeps to a shape as one column or derived value alone grows: a direction, one peak or one valley.

It is enough to look at each step from one cell to the next, with everything else free. A direction is broken by one
step the wrong way, and a peak by a step down that a step up follows.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, islice, pairwise, repeat
from typing import Any, cast

from rulec.analysis.boxes import Box, Grid, NumberAxis, Row, grid_of, intersection, point, positions
from rulec.analysis.raw_rows import RawRows, as_columns, derivations, is_ordinary, made_plain, usual_row, usual_values
from rulec.analysis.search import UNDECIDED, Obstacles, Undecided, steps_each
from rulec.analysis.totals import Pieces, Totals, addend, operands_of, reachable, regions, rounding_of
from rulec.analysis.witnesses import find_witnesses
from rulec.base.names import class_position, suggestion
from rulec_runtime.batch import evaluate
from rulec_runtime.errors import RulecError
from rulec_runtime.interpreter import interpret, read_row
from rulec_runtime.ir import Call, Formula, Kind, Label, Missing, Name, Program, Rule, Sum, Vote, every_rule
from rulec_runtime.values import read_value

SHAPES = {"increasing": (-1,), "decreasing": (1,), "peak": (-1, 1), "valley": (1, -1)}
"""Each with the moves of risk that break it, in their order."""

Step = tuple[int, int]
"""Two cells, as masks. The step is taken if risk is higher in the first."""

_OPPOSITE = {"increasing": "decreasing", "decreasing": "increasing"}
_SIGNS = {"negative": (-1,), "-": (1, -1), "/": (1, -1), "days": (-1, 1), "months": (-1, 1), "years": (-1, 1)}
_MOST_SEARCHES = 200_000
_BOXES_TRIED = 8  # for one step, as the formulas may give no rows in the first
_MOST_UNREAL = 200
_ROWS_VARIED = 400
_VALUES_TRIED = 80


def find_violation(
    program: Program, feature: str, increasing: bool, positive_class: Any = None
) -> tuple[Row, ...] | Undecided | None:
    return find_breach(program, feature, "increasing" if increasing else "decreasing", positive_class)


def find_breach(
    program: Program, feature: str, shape: str, positive_class: Any = None
) -> tuple[Row, ...] | Undecided | None:
    """Real rows that break the shape, in the order of the feature; or None. All else that the model tests is alike.

    Risk is the probability of the positive class, or a regression's prediction. A list with no probabilities has a
    risk of 1 where it gives that class, and 0 elsewhere. A missing value or a special code has no place in the order.
    """
    _require_an_order(program, feature)
    if program.variables[feature] not in program.tested:
        return None
    positive = positive_position(program, positive_class)
    grid, cells = _ordered_cells(program, feature)
    paths = [
        [pair if move < 0 else pair[::-1] for pair, move in zip(pairs, SHAPES[shape], strict=True)]
        for pairs in combinations(pairwise(cells), len(SHAPES[shape]))
    ]
    search = _by_changes if program.combine or len(SHAPES[shape]) > 1 else _in_list
    raw = RawRows(grid, derivations(program))
    verdict = None
    for path, found in islice(search(program, grid, feature, paths, positive), _MOST_UNREAL):
        used = [cell for cell in cells if any(cell in step for step in path)]
        if found is not UNDECIDED and (rows := _rows_along(program, raw, found, feature, used)):
            risks = {cell: risk_of(program, row, positive) for cell, row in zip(used, rows, strict=True)}
            if all(risks[higher] > risks[lower] for higher, lower in path):
                return rows
        verdict = UNDECIDED  # or rounding hides the step on these rows, or the formulas allow none
    return verdict


def fed_by(program: Program, feature: str) -> list[str]:
    """The derived values that the model tests and that are worked out from this column or derived value."""
    return [
        name
        for name, derivation in derivations(program).items()
        if name != feature and feature in derivation.uses and program.variables[name] in program.tested
    ]


def holds_through_formulas(program: Program, name: str, shape: str, positive_class: Any) -> bool:
    """Whether a shape is proved for rows whose operands are above 0, as all that is derived from `name` moves too.

    Each derived value must then move one way only, and risk must have the matching direction in it.
    """
    if shape not in _OPPOSITE:  # a direction is a peak or a valley that lies at one end
        return any(
            find_breach(program, name, direction, positive_class) is None
            and holds_through_formulas(program, name, direction, positive_class)
            for direction in _OPPOSITE
        )
    known: dict[str, tuple[int | None, bool]] = {
        feature.name: (int(feature.name == name), True) for feature in program.features
    }
    for let in program.needed_lets:
        trend, is_positive = _trend(let.formula, known)
        known[let.name] = 1 if let.name == name else trend, is_positive
    trends = {derived: known[derived][0] for derived in fed_by(program, name)}
    return None not in trends.values() and all(
        find_breach(program, derived, shape if trend == 1 else _OPPOSITE[shape], positive_class) is None
        for derived, trend in trends.items()
    )


def _trend(formula: Formula, known: Mapping[str, tuple[int | None, bool]]) -> tuple[int | None, bool]:
    """Whether it rises (1), falls (-1), stays (0) or may do anything (None), and whether it is surely above 0."""
    if not isinstance(formula, Call):
        return known[formula.name] if isinstance(formula, Name) else (0, isinstance(formula, float) and formula > 0)
    function = formula.function
    trends, positive = zip(*(_trend(argument, known) for argument in formula.arguments), strict=True)
    is_positive = all(positive) and function in ("+", "*", "/", "abs", "min", "max", "coalesce")
    if all(trend == 0 for trend in trends):
        return 0, is_positive
    needed = {"*": [positive[at - 1] for at, trend in enumerate(trends) if trend], "abs": positive}
    needed["/"] = positive if trends[-1] else positive[-1:]
    if None in trends or function in ("weekday", "month", "hour") or not all(needed.get(function, ())):
        return None, is_positive
    ways = {trend * sign for trend, sign in zip(trends, _SIGNS.get(function, repeat(1)), strict=False)} - {0}
    return ways.pop() if len(ways) == 1 else None, is_positive


def breach_through_formulas(
    program: Program, column: str, shape: str, positive_class: Any, only_ordinary: bool
) -> tuple[Row, ...] | None:
    """Rows that differ in this column alone, and so in what is derived from it. Finding none proves nothing.

    With `only_ordinary`, the operands are positive amounts: nearly any ratio turns round where its divisor is negative.
    """
    feature = program.variables[column]
    positive = positive_position(program, positive_class)
    operands = {source for name in fed_by(program, column) for source in program.sources(name)}
    model = replace(program, decisions=())
    rows = sorted(find_witnesses(model).rows, key=lambda row: len(str(row)))
    rows = [row for row in rows if not only_ordinary or all(is_ordinary(row[name]) for name in operands)]
    met = (row[column] for row in rows if read_value(feature, row[column]) not in (None, *feature.codes))
    met = (value for value in met if not isinstance(value, float) or value == 0 or is_ordinary(abs(value)))
    amounts: Any = islice(dict.fromkeys([*usual_values(feature)[:8], *met]), _VALUES_TRIED)
    values = list(feature.order) or sorted(amounts)
    varied = [row | {column: value} for row in rows[:: len(rows) // _ROWS_VARIED + 1] for value in values]
    if not varied:
        return None

    def breaks(*rows: Row) -> bool:
        is_fit = not only_ordinary or all(is_ordinary(rows[0][name]) for name in operands)
        return is_fit and bool(_breaking([risk_of(model, row, positive) for row in rows], shape))

    answers = evaluate(model, as_columns(varied))
    risks = answers.predictions
    if positive is not None:
        shares = answers.probabilities
        risks = risks == program.target.classes[positive] if shares is None else shares[:, positive]
    for number, along in enumerate(risks.reshape(-1, len(values)).tolist()):
        found = [varied[number * len(values) + at] for at in _breaking(along, shape)]
        if found and breaks(*found):
            return tuple(usual_row(program.inputs) | row for row in made_plain(found, [model], breaks))
    return None


def _breaking(risks: Sequence[float], shape: str) -> list[int]:
    """The places of some risks that break the shape, if any do."""
    moves = enumerate((after > before) - (after < before) for before, after in pairwise(risks))
    places = [next((at for at, move in moves if move == wanted), -1) for wanted in SHAPES[shape]]
    return [] if -1 in places else sorted({place + side for place in places for side in (0, 1)})


def positive_position(program: Program, given: Any = None) -> int | None:
    """Of the class that is given or recorded, or else is rarer or named like an event. None for a regression."""
    target = program.target
    rules = program.lists[0].all_rules if program.lists else ()
    if not target.classes and given is None:
        return None
    if given is None:
        given = program.card.flagged if program.card else next(iter(dict(program.made).get("positive_class", ())), None)
    if given is not None:
        return class_position(target, given)
    if program.combine is None and all(rule.rows is not None and rule.probabilities for rule in rules):
        sizes = [
            sum((rule.rows or 0) * (rule.probabilities or ())[at] for rule in rules)
            for at in range(len(target.classes))
        ]
        return len(sizes) - 1 - sizes[::-1].index(min(sizes))
    if program.combine is None and len(target.classes) == 2:
        return int(target.classes[0] == rules[-1].outcome)
    if isinstance(program.combine, Sum):
        from rulec.tables.labels import named_event  # which loads pandas

        if (named := named_event(target.classes)) is not None:
            return named
    raise RulecError("say whose risk is meant, with --positive-class (positive_class)")


def risk_of(program: Program, row: Row, positive: int | None) -> float:
    answer = interpret(program, row)
    return _risk(answer.prediction, answer.probabilities, program.target.classes, positive)


def _risk(outcome: Any, probabilities: Sequence[float] | None, classes: Sequence[Label], positive: int | None) -> float:
    if positive is None:
        return float(outcome)
    return probabilities[positive] if probabilities else float(outcome == classes[positive])


def _require_an_order(program: Program, name: str) -> None:
    feature = program.variables.get(name)
    combine = program.combine
    if feature is None:
        raise RulecError(f"the rules have no feature {name!r}{suggestion(name, program.variables)}")
    if feature.kind.is_date:
        return
    is_operand = any(term.feature == name for term in program.terms)
    if feature.kind not in (Kind.NUMBER, Kind.BOOLEAN) and (not feature.order or is_operand):
        raise RulecError(f"{name!r} is a {feature.kind}, whose values have no order, so it has no direction")
    if isinstance(combine, Vote) or (combine and len(combine.start) > 1):
        raise RulecError(
            "directions are proved for lists, cards and sums with one score; not for a vote or many scores"
        )
    if combine and combine.exposure == name:
        raise RulecError(f"{name!r} is the exposure, which multiplies the prediction; it has no direction to prove")


def _ordered_cells(program: Program, feature: str) -> tuple[Grid, list[int]]:
    """The cells that have a place in the order. A term moves within a cell too, so then they are its two ends."""
    every = [Missing(tested.name) for tested in program.tested]
    grid = grid_of(program, every_rule(program), every)
    axis = grid.axes[feature]
    if not isinstance(axis, NumberAxis):
        present = axis.cells(Missing(feature, negated=True))
        return grid, [cell for cell in map(axis.cell, axis.feature.order or (False, True)) if cell & present]
    centres = [term.centre for term in program.terms if term.feature == feature and term.slopes[0]]
    if not centres:
        return grid, [1 << cell for cell in positions(axis.amounts)]
    values = set()
    for cell in positions(axis.amounts):
        low, high = axis.ends(cell)
        known = next(filter(math.isfinite, (low, high)), float(round(centres[0])))
        width = max(math.ceil(abs(known)), 1.0)
        values |= {low if math.isfinite(low) else known - width, high if math.isfinite(high) else known + width}
    grid = grid_of(program, every_rule(program), [*every, *(point(feature, float(value)) for value in values)])
    return grid, [grid.axes[feature].cell(value) for value in sorted(values)]


def _rows_along(program: Program, raw: RawRows, box: Box, feature: str, cells: Sequence[int]) -> tuple[Row, ...]:
    """A row of the box for each of the feature's cells, all alike to the rest of the model; or none."""
    if (first := raw.row_in(box | {feature: cells[0]})) is None:
        return ()
    around = raw.box_around(first)
    later = (raw.row_in(around | {feature: cell}, near=first) for cell in cells[1:])
    rows = tuple(usual_row(program.inputs) | row for row in (first, *later) if row is not None)
    operands = operands_of(program) - {feature}
    others = {tuple(value for name, value in read_row(program, row).items() if name in operands) for row in rows}
    return rows if len(rows) == len(cells) and len(others) == 1 else ()


def _in_list(
    program: Program, grid: Grid, feature: str, paths: Sequence[list[Step]], positive: int | None
) -> Iterator[tuple[list[Step], Box | Undecided]]:
    rules = program.lists[0].all_rules
    risks = [_risk(rule.outcome, rule.probabilities, program.target.classes, positive) for rule in rules]
    whole = [grid.box(rule.tests) for rule in rules]
    boxes = [None if box is None else _without(box, feature) for box in whole]
    along = Obstacles(grid, whole, 1)
    obstacles = Obstacles(grid, boxes, steps_each(len(rules)))
    searches = 0
    for path in paths:
        low, high = (along.touching({feature: cell}) for cell in path[0])
        # Of the two rules that decide, the earlier holds on one side only.
        for earlier in positions(low ^ high):
            is_low = low >> earlier & 1
            box = boxes[earlier] or {}
            for later in positions((high if is_low else low) & obstacles.touching(box) & -(2 << earlier)):
                first, second = (earlier, later) if is_low else (later, earlier)
                if risks[first] > risks[second]:
                    if (searches := searches + 1) > _MOST_SEARCHES:
                        yield path, UNDECIDED
                        return
                    before = low & (1 << first) - 1 | high & (1 << second) - 1
                    both = intersection(box, boxes[later] or {}) or {}
                    for found in islice(obstacles.escapes(both, before), _BOXES_TRIED):
                        obstacles.steps = max(obstacles.steps // 2, steps_each(_MOST_SEARCHES))
                        yield path, found


def _by_changes(
    program: Program, grid: Grid, feature: str, paths: Sequence[list[Step]], positive: int | None
) -> Iterator[tuple[list[Step], Box | Undecided]]:
    """Adds up what each list and term changes in each step of a path. A first-match list is a sum of its risks."""
    total = program.combine
    axis = grid.axes[feature]
    assert not isinstance(total, Vote)
    sign = 1 if total is None or (total.scale / total.divisor * total.slope > 0) == (positive != 0) else -1
    slope = sign * sum(term.slopes[0] for term in program.terms if term.feature == feature)
    slack = math.inf if program.terms else rounding_of(program) if total else 0.0

    def risk(rule: Rule) -> float:
        return (
            sign * addend(rule) if total else _risk(rule.outcome, rule.probabilities, program.target.classes, positive)
        )

    lists = []
    for rule_list in program.lists:
        if any(test.feature == feature for rule in rule_list.rules for test in rule.tests):
            if (decided := regions(grid, rule_list.all_rules)) is UNDECIDED:
                yield [], UNDECIDED
                return
            lists.append([(box, risk(rule)) for box, rule in decided])

    @cache
    def changes(step: Step) -> list[Pieces]:
        terms = [_changes(decided, feature, step) for decided in lists]
        if slope:
            start, end = (cast(float, axis.example(cell)) for cell in step)
            terms.append([({}, (slope * (end - start),))])
        return [pieces for pieces in terms if any(change for _, (change,) in pieces)]

    @cache
    def may_fall(step: Step) -> bool:
        return any(change < 0 for pieces in changes(step) for _, (change,) in pieces)

    for path in (path for path in paths if all(map(may_fall, path))):
        terms = [
            [(box, tuple(change * (at == place) for at in range(len(path)))) for box, (change,) in pieces]
            for place, step in enumerate(path)
            for pieces in changes(step)
        ]
        if (found := reachable(terms, (0.0,) * len(path), _cannot_fall)) is UNDECIDED:
            yield path, UNDECIDED
            return
        yield from ((path, found[totals]) for totals in sorted(found)[:_BOXES_TRIED])
        # Where rises only just make up for falls, the rounding of the real sum could tip it.
        if not found and slack and reachable(terms, (-slack,) * len(path), _cannot_fall):
            yield path, UNDECIDED


def _changes(decided: list[tuple[Box, float]], feature: str, step: Step) -> Pieces:
    """How the step changes what one list adds, by the other features."""
    low, high = (
        [(_without(box, feature), risk) for box, risk in decided if box.get(feature, -1) & cell] for cell in step
    )
    return [
        (shared, (after - before,))
        for box, before in low
        for other, after in high
        if (shared := intersection(box, other)) is not None
    ]


def _cannot_fall(totals: Totals, rest: Sequence[Pieces]) -> bool:
    """In some step of the path."""
    return any(
        total + sum(min(changes[place] for _, changes in pieces) for pieces in rest) >= 0
        for place, total in enumerate(totals)
    )


def _without(box: Box, feature: str) -> Box:
    return {name: cells for name, cells in box.items() if name != feature}
