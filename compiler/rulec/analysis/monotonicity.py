"""Whether risk ever moves against a direction as one column alone grows.

It is enough to look at each step from one cell of the column to the next, with every other column free.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from rulec.analysis.boxes import Box, Grid, Value, grid_of, intersection, positions
from rulec.analysis.search import UNDECIDED, Obstacles, Undecided, steps_each
from rulec.analysis.totals import Pieces, Totals, reachable, regions
from rulec.base.names import class_position, suggestion
from rulec_runtime.errors import RulecError
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Kind, Label, Missing, Program, Rule, Sum, Vote, every_rule

Row = dict[str, Value]
Step = tuple[int, int]
"""Two cells, as masks, such that risk must not be higher in the first."""

_MOST_SEARCHES = 200_000


def find_violation(
    program: Program, feature: str, increasing: bool, positive_class: Any = None
) -> tuple[Row, Row] | Undecided | None:
    """Two rows that differ only in the feature, the smaller value first, and break the direction; or None.

    Risk is the probability of the positive class, or a regression's prediction. A list with no probabilities has a
    risk of 1 where it gives that class, and 0 elsewhere. A missing value has no place in the order.
    """
    _require_an_order(program, feature)
    if feature not in (own.name for own in program.inputs):
        return None
    grid, positive = grid_of(program.inputs, every_rule(program)), positive_position(program, positive_class)
    axis = grid.axes[feature]
    cells = [1 << cell for cell in positions(axis.cells(Missing(feature, negated=True)))]
    steps = [pair if increasing else pair[::-1] for pair in pairwise(cells)]
    search, verdict = _in_sum if program.combine else _in_list, None
    for step, found in search(program, grid, feature, steps, positive):
        if found is not UNDECIDED:
            low, high = (grid.example({**found, feature: cell}) for cell in step)
            if risk_of(program, low, positive) > risk_of(program, high, positive):
                return (low, high) if increasing else (high, low)
        verdict = UNDECIDED  # or rounding hides the step on this row
    return verdict


def positive_position(program: Program, given: Any = None) -> int | None:
    """Of the class that is given, or that the file names, or else of the rarer one. None for a regression."""
    target, rules = program.target, program.lists[0].all_rules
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
    raise RulecError("say whose risk is meant, with --positive-class (positive_class)")


def risk_of(program: Program, row: Row, positive: int | None) -> float:
    answer = interpret(program, row)
    return _risk(answer.prediction, answer.probabilities, program.target.classes, positive)


def _risk(outcome: Any, probabilities: Sequence[float] | None, classes: Sequence[Label], positive: int | None) -> float:
    if positive is None:
        return float(outcome)
    return probabilities[positive] if probabilities else float(outcome == classes[positive])


def _require_an_order(program: Program, feature: str) -> None:
    kinds = {own.name: own.kind for own in program.features}
    if feature not in kinds:
        raise RulecError(f"the rules have no feature {feature!r}{suggestion(feature, kinds)}")
    if kinds[feature] not in (Kind.NUMBER, Kind.BOOLEAN):
        raise RulecError(f"{feature!r} is a {kinds[feature]}, whose values have no order, so it has no direction")
    if isinstance(program.combine, Vote) or (program.combine and len(program.combine.start) > 1):
        raise RulecError(
            "directions are proved for lists, cards and sums with one score; not for a vote or many scores"
        )


def _in_list(
    program: Program, grid: Grid, feature: str, steps: Sequence[Step], positive: int | None
) -> Iterator[tuple[Step, Box | Undecided]]:
    rules = program.lists[0].all_rules
    risks = [_risk(rule.outcome, rule.probabilities, program.target.classes, positive) for rule in rules]
    whole = [grid.box(rule.tests) for rule in rules]
    boxes = [None if box is None else _without(box, feature) for box in whole]
    along, obstacles = Obstacles(grid, whole, 1), Obstacles(grid, boxes, steps_each(len(rules)))
    searches = 0
    for step in steps:
        low, high = (along.touching({feature: cell}) for cell in step)
        # Of the two rules that decide, the earlier holds on one side only.
        for earlier in positions(low ^ high):
            is_low, own = low >> earlier & 1, boxes[earlier] or {}
            for later in positions((high if is_low else low) & obstacles.touching(own) & -(2 << earlier)):
                first, second = (earlier, later) if is_low else (later, earlier)
                if risks[first] > risks[second]:
                    if (searches := searches + 1) > _MOST_SEARCHES:
                        yield step, UNDECIDED
                        return
                    before = low & (1 << first) - 1 | high & (1 << second) - 1
                    found = obstacles.escape(intersection(own, boxes[later] or {}) or {}, before)
                    if found is not None:
                        obstacles.steps = max(obstacles.steps // 2, steps_each(_MOST_SEARCHES))
                        yield step, found


def _in_sum(
    program: Program, grid: Grid, feature: str, steps: Sequence[Step], positive: int | None
) -> Iterator[tuple[Step, Box | Undecided]]:
    total = program.combine
    assert isinstance(total, Sum)
    rises = (total.scale / total.divisor * total.slope > 0) == (positive != 0)
    testing = (
        own for own in program.lists if any(test.feature == feature for rule in own.rules for test in rule.tests)
    )
    lists = [regions(grid, own.all_rules) for own in testing]
    for step in steps:
        if UNDECIDED in lists:
            yield step, UNDECIDED
            return
        changes = (_changes(own, feature, step, 1 if rises else -1) for own in lists if own is not UNDECIDED)
        terms = [pieces for pieces in changes if any(change for _, (change,) in pieces)]
        if all(change >= 0 for pieces in terms for _, (change,) in pieces):
            continue
        found = reachable(terms, (0.0,), _cannot_fall)
        if found is UNDECIDED:
            yield step, found
            return
        if found:
            yield step, found[min(found)]
        elif program.card is None:  # rises make up for falls in exact arithmetic, but a model's sums are rounded
            yield step, UNDECIDED


def _changes(decided: list[tuple[Box, Rule]], feature: str, step: Step, sign: int) -> Pieces:
    """How the step changes what one list adds, by the other features."""
    low, high = (
        [(_without(box, feature), rule) for box, rule in decided if box.get(feature, -1) & cell] for cell in step
    )
    return [
        (shared, (sign * (_addend(after) - _addend(before)),))
        for box, before in low
        for other, after in high
        if (shared := intersection(box, other)) is not None
    ]


def _cannot_fall(totals: Totals, rest: Sequence[Pieces]) -> bool:
    return totals[0] + sum(min(change for _, (change,) in pieces) for pieces in rest) >= 0


def _addend(rule: Rule) -> float:
    assert isinstance(rule.outcome, tuple)
    return rule.outcome[0]


def _without(box: Box, feature: str) -> Box:
    return {name: cells for name, cells in box.items() if name != feature}
