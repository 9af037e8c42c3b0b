"""Which rows can reach each rule of a `decide`.

The outputs that it tests are axes beside the columns. An earlier decision, or a model that is a first-match list, ties
its outputs to the columns exactly: whatever it would not give is an impossible box. The outputs of a sum with one score
all follow from its total, so their tests become tests of that, and `possible_part` knows which totals there are.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from rulec.analysis.boxes import MISSING_CELL, Box, Grid, NumberAxis, Span, intersection, spans_of
from rulec.analysis.raw_rows import last_double
from rulec.analysis.search import UNDECIDED, Reach
from rulec.analysis.totals import Pieces, addend, reachable, regions, rounding_of
from rulec_runtime.cards import is_whole
from rulec_runtime.decisions import decision_features, key_of, named_outputs, resolved
from rulec_runtime.interpreter import Answer
from rulec_runtime.ir import Bound, Feature, Kind, Members, Missing, Program, Range, Rule, Sum, Test, every_rule
from rulec_runtime.outputs import Output
from rulec_runtime.values import holds

TOTAL = "\0\0total"
"""The axis of a card's points, or of the one score of any other sum."""

_BEYOND = 1e200  # no total is as large
_MOST_MODEL_RULES = 2_000
_MOST_COMBINATIONS = 20_000


@dataclass(frozen=True)
class Stage:
    """A first-match list. `gives` has, by the name of each output's axis, its value for each rule."""

    rules: tuple[Rule, ...]
    gives: dict[str, list[Any]]

    @property
    def tests(self) -> list[Test]:
        return [test for rule in self.rules for test in rule.tests]

    def renamed(self, name_of: Callable[[str], str]) -> "Stage":
        return Stage(renamed(self.rules, name_of), {name_of(name): values for name, values in self.gives.items()})


def with_tests(rules: Iterable[Rule], parts: Callable[[Test], Iterable[Test]]) -> tuple[Rule, ...]:
    """The rules, with each test replaced by its parts."""
    return tuple(replace(rule, tests=tuple(part for test in rule.tests for part in parts(test))) for rule in rules)


def renamed(rules: Iterable[Rule], name_of: Callable[[str], str]) -> tuple[Rule, ...]:
    return with_tests(rules, lambda test: [replace(test, feature=name_of(test.feature))])


def model_outputs(program: Program) -> dict[str, Output]:
    """By the names of their axes."""
    named = named_outputs(program)
    if _has_total(program):
        return {TOTAL: named["model_points" if program.card else "model_score"]}
    return {key_of(output): output for output in named.values() if output.part != "decisions"}


def output_features(program: Program) -> dict[str, Feature]:
    return decision_features(program) | {TOTAL: Feature(TOTAL, Kind.NUMBER)}


def stages_of(program: Program) -> list[Stage]:
    """The model, if it is a first-match list, and then each decision."""
    stages = []
    if program.combine is None:
        rules = program.lists[0].all_rules
        answers = [Answer(rule.outcome, probabilities=rule.probabilities) for rule in rules]
        gives = {key: [answer.value(output) for answer in answers] for key, output in model_outputs(program).items()}
        stages.append(Stage(rules, gives))
    for decision in resolved(program):
        rules = with_tests(decision.all_rules, partial(_on_the_total, program))
        key = key_of(named_outputs(program)[decision.name])
        stages.append(Stage(rules, {key: [rule.outcome for rule in rules]}))
    return stages


def staged_decisions(program: Program) -> Iterator[tuple[tuple[Rule, ...], list[Stage]]]:
    """Each decision's rules, and the stages before it."""
    stages = stages_of(program) if program.decisions else []
    for number in range(len(stages) - len(program.decisions), len(stages)):
        yield stages[number].rules, stages[:number]


class DecisionSpace:
    """The axes of some rules that follow a program's model and `stages`. `features` and `spans` replace its own."""

    def __init__(
        self,
        program: Program,
        rules: Sequence[Rule],
        stages: Sequence[Stage],
        more: Iterable[Test] = (),
        features: Mapping[str, Feature] | None = None,
        spans: Mapping[str, Span] | None = None,
    ) -> None:
        self._program = program
        tests = [test for rule in rules for test in rule.tests]
        self._stages: dict[str, Stage] = {}
        for number, stage in reversed(list(enumerate(stages))):
            if any(test.feature in stage.gives for test in tests):
                self._stages[f"\0\0rule {number}"] = stage
                tests += stage.tests
        known = dict(features or program.variables | output_features(program))
        named = {test.feature for test in tests}
        for key, stage in self._stages.items():
            known[key] = Feature(key, Kind.INTEGER)
            tests.append(Members(key, tuple(range(len(stage.rules)))))
        self._classes = [key for key, one in model_outputs(program).items() if key in named and _is_class(program, one)]
        tests += (Members(key, program.target.classes) for key in self._classes)
        self._is_summed = TOTAL in named and not program.terms and len(program.rules) <= _MOST_MODEL_RULES
        if self._is_summed:
            tests += (test for rule in every_rule(program) for test in rule.tests)
        named = {test.feature for test in tests}
        tests += (test for test in more if test.feature in named)
        spans = dict(spans_of(program) if spans is None else spans)
        spans[TOTAL] = Span(-_BEYOND / 2, _BEYOND / 2, self._is_whole)
        self.grid = Grid([feature for name, feature in known.items() if name in named], tests, spans=spans)
        self.outputs = [name for name in self.grid.axes if name not in program.variables and name.startswith("\0")]
        self.reach = Reach(self.grid, rules, impossible=[box for box in self._impossible() if all(box.values())])

    def possible_part(self, box: Box) -> Box | None:
        """A part of the box where the sum gives one of the box's totals; all of it if in doubt; or None."""
        if TOTAL not in box or not self._pieces:
            return box
        terms = [
            [(shared, added) for piece, added in pieces if (shared := _within(piece, box)) is not None]
            for pieces in self._pieces
        ]
        addends = [[added for _, (added,) in pieces] for pieces in terms]
        total = self._program.combine
        assert isinstance(total, Sum)
        start = total.start[0]
        slack = rounding_of(self._program)
        if not self._meets(box, start + sum(map(min, addends)) - slack, start + sum(map(max, addends)) + slack):
            return None
        if not self._is_whole and math.prod(len(set(numbers)) for numbers in addends) > _MOST_COMBINATIONS:
            return box
        if (found := reachable(terms, (start,))) is UNDECIDED:
            return box
        parts = (box | part for (added,), part in found.items() if self._meets(box, added - slack, added + slack))
        return next(parts, None)

    @property
    def _is_whole(self) -> bool:
        return self._program.card is not None and is_whole(self._program.card, self._program.lists)

    @cached_property
    def _pieces(self) -> list[Pieces]:
        """What each list adds, or nothing if that is too much to work out."""
        lists: list[Pieces] = []
        for rule_list in self._program.lists if self._is_summed else ():
            if (decided := regions(self.grid, rule_list.all_rules)) is UNDECIDED:
                return []
            lists.append([(box, (addend(rule),)) for box, rule in decided])
        return lists

    def _meets(self, box: Box, low: float, high: float) -> bool:
        """Whether some sum of addends between these two gives a total in the box."""
        axis = self.grid.axes[TOTAL]
        program = self._program
        assert isinstance(axis, NumberAxis)
        first, last = sorted(axis.cell(end if program.card else _score(program, end)) for end in (low, high))
        return bool(box[TOTAL] & (2 * last - first))

    def _impossible(self) -> Iterator[Box]:
        axes = self.grid.axes

        def outside(name: str, cells: int) -> Box:
            return {name: axes[name].full & ~cells}

        yield from ({name: MISSING_CELL} for name in self.outputs)
        yield from (outside(key, axes[key].cells(Members(key, self._program.target.classes))) for key in self._classes)
        for key, stage in self._stages.items():
            later = axes[key].cells(Members(key, tuple(range(len(stage.rules)))))
            yield outside(key, later)
            for position, rule in enumerate(stage.rules):
                decides = {key: axes[key].cell(position)}
                box = self.grid.box(rule.tests)
                later &= ~decides[key]
                yield decides if box is None else {key: later} | box
                given = {
                    name: axes[name].cell(values[position]) for name, values in stage.gives.items() if name in axes
                }
                yield from (decides | outside(name, cells) for name, cells in ((box or {}) | given).items())


def _within(piece: Box, box: Box) -> Box | None:
    return intersection(piece, {name: cells for name, cells in box.items() if name in piece})


def _is_class(program: Program, output: Output) -> bool:
    return output.part == "prediction" and bool(program.target.classes)


def _has_total(program: Program) -> bool:
    return isinstance(program.combine, Sum) and len(program.combine.start) == 1


def _score(program: Program, added: float) -> float:
    total = program.combine
    assert isinstance(total, Sum)
    return added / total.divisor * total.scale + sum(total.bias)


def output_at(program: Program, output: Output, total: float) -> Any:
    """For a sum with one score, and an output that passes through no link."""
    card = program.card
    classes = program.target.classes
    combine = program.combine
    assert isinstance(combine, Sum)
    score = _score(program, total) if card else total
    if not _is_class(program, output):
        return total if output.part == "points" else score
    if card:
        is_flagged = total > card.below if card.rising else total < card.below
        return next(label for label in classes if (label == card.flagged) == is_flagged)
    return classes[holds(Range("", combine.cutoff), score) if combine.cutoff else 0]


def _on_the_total(program: Program, test: Test) -> Iterator[Test]:
    """Tests that together hold for the same rows."""
    output = next((one for one in named_outputs(program).values() if key_of(one) == test.feature), None)
    if output is None or output.part == "decisions" or not _has_total(program):
        yield test
        return
    if output == model_outputs(program)[TOTAL]:
        yield replace(test, feature=TOTAL)
        return
    sides = [replace(test, lower=None), replace(test, upper=None)] if isinstance(test, Range) else [test]
    for side in sides:

        def is_met(total: float, side: Test = side) -> bool:
            return holds(side, output_at(program, output, total))

        if is_met(-_BEYOND) == is_met(_BEYOND):
            yield Missing(TOTAL, negated=is_met(_BEYOND))
        else:
            bound = Bound(last_double(is_met, -_BEYOND, _BEYOND), closed=is_met(-_BEYOND))
            yield Range(TOTAL, upper=bound) if bound.closed else Range(TOTAL, lower=bound)
