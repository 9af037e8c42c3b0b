"""Where a list sends the values that learning never saw: a blank in a column that had none, or a new category.

A test fails on a blank, so such a row would slip past the rules that describe the risk, down to the safest. A few
tests are therefore reworded, in ways that move no training row, until those rows fare no better than the average.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.levels import FEW_LEVELS
from rulec.learners.cases import Cases
from rulec.learners.refine.specification import Specification
from rulec.learners.risk_order import with_rules, wrong_pair
from rulec.learners.task import Task
from rulec_runtime.batch import rule_masks
from rulec_runtime.ir import Kind, Members, Missing, Program, Rule, Test
from rulec_runtime.values import holds

_MOST_CASES = 5000
_NEAR, _NEAR_ENOUGH = 0.96, 0.88  # of the average risk: before a test on the column is reworded, and after
_SHORTFALL_WEIGHT = 10  # so a rare flag that is blank does not count as raised
_MOST_MEMBERS = 6
_NEW_CATEGORY = object()

Place = tuple[int, int]  # of a test: its rule, and its position there


def with_blanks_placed(program: Program, task: Task, cases: Cases, spec: Specification) -> Program:
    """Rules that the user gave stay as they are."""
    table, placer = task.table, _Placer(program, task, cases.sample(_MOST_CASES, seed=0), spec)
    tested = dict.fromkeys(test.feature for rule in program.rules for test in rule.tests)
    complete = [name for name in tested if not table.has_missing[table.position[name]]]
    placer.place_blank_row(complete)
    for name in complete:
        placer.place(name, None)
    for name in tested:
        position = table.position[name]
        # Among many levels, a new one is like the rare ones that no rule names, and learning has seen those.
        if table.features[position].kind is not Kind.BOOLEAN and 0 < len(table.levels[position]) <= FEW_LEVELS:
            placer.place(name, _NEW_CATEGORY)
    return placer.program_with({})


class _Placer:
    def __init__(self, program: Program, task: Task, cases: Cases, spec: Specification) -> None:
        self._program, self._table, self._weights = program, task.table, cases.weights
        self._directions = {task.table.features[at].name: sign for at, sign in spec.constraints.directions.items()}
        rules, event = program.lists[0].all_rules, spec.constraints.positive or 0
        self._risks = np.array([(rule.probabilities or ())[event] for rule in rules])
        self._flags = np.array([rule.outcome == task.target.classes[event] for rule in rules], np.float64)
        self._tests = {(at, slot): test for at, rule in enumerate(rules) for slot, test in enumerate(rule.tests)}
        given = {rule.tests for rule in (*spec.given.pins, *spec.given.old)}
        self._editable = [place for place in self._tests if rules[place[0]].tests not in given]
        alone = tuple(Rule("", (test,), rules[0].outcome) for test in self._tests.values())
        masks = rule_masks(replace(program, lists=(replace(program.lists[0], rules=alone),)), cases.table)
        self._masks = dict(zip(self._tests, masks, strict=False))
        self._average = self._mean_risk({}, {})

    def program_with(self, changes: dict[Place, Test]) -> Program:
        tests = self._tests | changes
        return with_rules(
            self._program,
            lambda at, rule: replace(rule, tests=tuple(tests[at, slot] for slot in range(len(rule.tests)))),
        )

    def place_blank_row(self, complete: list[str]) -> None:
        """A row with nothing in it goes to the mildest rule that is no safer than the average."""
        blank: dict[str, object] = dict.fromkeys(test.feature for test in self._tests.values())
        if not complete or self._mean_risk({}, blank) >= self._average * (1 - 1e-9):
            return
        options = []
        for rule in range(len(self._risks) - 1):
            places = [place for place in self._editable if place[0] == rule and self._tests[place].feature in complete]
            changes = {place: test for place in places if (test := self._reworded(self._tests[place], None))}
            if (risk := self._mean_risk(changes, blank)) >= self._average:
                options.append((risk, changes))
        for _, changes in sorted(options, key=lambda option: option[0]):
            if self._adopt(changes):
                return

    def place(self, name: str, value: object) -> None:
        """Reword tests on one column, the most helpful first, until rows with this value have the average risk."""
        places = [place for place in self._editable if self._tests[place].feature == name]
        options = {place: test for place in places if (test := self._reworded(self._tests[place], value))}
        while options:
            is_marked = any(getattr(self._tests[place], "or_missing", False) for place in places)
            risk = self._mean_risk({}, {name: value})
            if risk >= (_NEAR_ENOUGH if is_marked and value is None else _NEAR) * self._average:
                return
            misses = {
                place: self._miss(self._mean_risk({place: test}, {name: value})) for place, test in options.items()
            }
            best = min(misses, key=misses.__getitem__)
            if misses[best] >= self._miss(risk):
                return
            self._adopt({best: options.pop(best)})

    def _miss(self, risk: float) -> float:
        return max(risk - self._average, _SHORTFALL_WEIGHT * (self._average - risk))

    def _reworded(self, test: Test, value: object) -> Test | None:
        """The test that treats the value the other way, and the training rows alike."""
        if isinstance(test, Missing):
            return None
        if value is None:
            return None if test.or_missing else replace(test, or_missing=True)
        assert isinstance(test, Members)
        levels = self._table.levels[self._table.position[test.feature]]
        others = tuple(level for level in levels if level not in test.members)
        is_short = 0 < len(others) <= max(len(test.members), _MOST_MEMBERS)
        return replace(test, members=others, negated=not test.negated) if is_short else None

    def _adopt(self, changes: dict[Place, Test]) -> bool:
        """Directions hold on every possible row, so also on those that the changes send another way."""
        if self._directions:
            program = self.program_with(changes)
            if any(wrong_pair(program, risks, self._directions) for risks in (self._risks, self._flags)):
                return False
        self._tests |= changes
        return True

    def _mean_risk(self, changes: dict[Place, Test], values: dict[str, object]) -> float:
        """Of the training rows, if some columns had the given `values` throughout."""
        covered: NDArray[np.bool_] = np.ones((len(self._risks), len(self._weights)), np.bool_)
        for place, test in (self._tests | changes).items():
            covered[place[0]] &= holds(test, values[test.feature]) if test.feature in values else self._masks[place]
        return float(np.average(self._risks[covered.argmax(axis=0)], weights=self._weights))
