"""Where a list sends the values that learning never saw: a blank in a column that had none, or a new category.

A test fails on a blank, so such a row would slip past the rules that describe the risk, down to the safest. A few
tests are therefore reworded, in ways that move no training row, until those rows fare no better than the average.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.bitsets import pack
from rulec.coverage.levels import FEW_LEVELS
from rulec.learners.cases import Cases, distinct_cases
from rulec.learners.constraints import positive_position
from rulec.learners.risk_order import with_rules, wrong_pair
from rulec.learners.shrinking import first_two_matches
from rulec.learners.task import Task
from rulec.tables.table import Table
from rulec_runtime.batch import rule_masks
from rulec_runtime.ir import Kind, Members, Missing, Program, Rule, Test
from rulec_runtime.values import holds

_MOST_CASES = 5000
_MOST_RULES = 200  # of a longer list, hundreds of tests would have to be reworded
_NEAR, _NEAR_ENOUGH = 0.96, 0.88  # of the average risk: before a test on the column is reworded, and after
_SHORTFALL_WEIGHT = 10  # so a rare flag that is blank does not count as raised
_MOST_MEMBERS = 6
_NEW_CATEGORY = object()

Place = tuple[int, int]  # of a test: its rule, and its position there
Matches = tuple[NDArray[np.intp], NDArray[np.intp]]  # the first and the second rule that hold for each row


def place_blanks(program: Program, task: Task) -> Program:
    """For a method that takes no directions and no given rules. Rules that imitate a model follow its branches."""
    if len(task.target.classes) != 2 or task.imitates or not 0 < len(program.rules) <= _MOST_RULES:
        return program
    return reworded_list(program, task, distinct_cases(task), positive_position(task) or 0, {}, ())


def reworded_list(
    program: Program, task: Task, cases: Cases, event: int, directions: Mapping[str, int], given: Collection[Rule]
) -> Program:
    """The rules that the user has `given` stay as they are."""
    table = task.table
    placer = _Placer(program, table, cases.sample(_MOST_CASES, seed=0), event, directions, given)
    tested = dict.fromkeys(test.feature for rule in program.rules for test in rule.tests)
    complete = [name for name in tested if not table.has_missing[table.position[name]]]
    placer.place_blank_row(complete)
    for name in complete:
        placer.place(name, None)
    for name in tested:
        placer.place(name, _NEW_CATEGORY)
    return placer.program_with({})


def by_other_levels(test: Test, table: Table) -> Members | None:
    """The same categories, with `in` for `not in` or the other way round, if that is still short.

    Among many levels, a new one is like the rare ones that no rule names, and learning has seen those.
    """
    position = table.position[test.feature]
    levels = table.levels[position]
    if not isinstance(test, Members) or table.features[position].kind is Kind.BOOLEAN or len(levels) > FEW_LEVELS:
        return None
    others = tuple(level for level in levels if level not in test.members)
    is_short = 0 < len(others) <= max(len(test.members), _MOST_MEMBERS)
    return replace(test, members=others, negated=not test.negated) if is_short else None


class _Placer:
    def __init__(
        self,
        program: Program,
        table: Table,
        cases: Cases,
        event: int,
        directions: Mapping[str, int],
        given: Collection[Rule],
    ) -> None:
        self._program = program
        self._table = table
        self._weights = cases.weights
        self._directions = directions
        self._rules = rules = program.lists[0].all_rules
        self._risks = np.array([(rule.probabilities or ())[event] for rule in rules])
        self._flags = np.array([rule.outcome == program.target.classes[event] for rule in rules], np.float64)
        self._tests = {(at, slot): test for at, rule in enumerate(rules) for slot, test in enumerate(rule.tests)}
        fixed = {rule.tests for rule in given}
        self._editable = [place for place in self._tests if rules[place[0]].tests not in fixed]
        alone = tuple(Rule("", (test,), rules[0].outcome) for test in self._tests.values())
        masks = rule_masks(replace(program, lists=(replace(program.lists[0], rules=alone),)), cases.table)
        self._masks = dict(zip(self._tests, masks, strict=False))
        self._average = self._mean_risk(self._matches({})[0])

    def program_with(self, changes: dict[Place, Test]) -> Program:
        tests = self._tests | changes
        return with_rules(
            self._program,
            lambda at, rule: replace(rule, tests=tuple(tests[at, slot] for slot in range(len(rule.tests)))),
        )

    def place_blank_row(self, complete: list[str]) -> None:
        """A row with nothing in it goes to the mildest rule that is no safer than the average."""
        blank: dict[str, object] = dict.fromkeys(test.feature for test in self._tests.values())
        matches = self._matches(blank)
        if not complete or self._mean_risk(matches[0]) >= self._average * (1 - 1e-9):
            return
        options = []
        for rule in range(len(self._risks) - 1):
            places = [place for place in self._editable if place[0] == rule and self._tests[place].feature in complete]
            changes = {place: test for place in places if (test := self._reworded(self._tests[place], None))}
            if (risk := self._risk_after(rule, changes, blank, matches)) >= self._average:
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
            matches = self._matches({name: value})
            risk = self._mean_risk(matches[0])
            if risk >= (_NEAR_ENOUGH if is_marked and value is None else _NEAR) * self._average:
                return
            misses = {
                place: self._miss(self._risk_after(place[0], {place: test}, {name: value}, matches))
                for place, test in options.items()
            }
            best = min(misses, key=misses.__getitem__)
            if misses[best] >= self._miss(risk):
                return
            self._adopt({best: options.pop(best)})

    def _miss(self, risk: float) -> float:
        return max(risk - self._average, _SHORTFALL_WEIGHT * (self._average - risk))

    def _reworded(self, test: Test, value: object) -> Test | None:
        """The test that treats the value the other way, and the training rows alike."""
        if value is not None:
            return by_other_levels(test, self._table)
        return None if isinstance(test, Missing) or test.or_missing else replace(test, or_missing=True)

    def _adopt(self, changes: dict[Place, Test]) -> bool:
        """Directions hold on every possible row, so also on those that the changes send another way."""
        if self._directions:
            program = self.program_with(changes)
            if any(wrong_pair(program, risks, self._directions) for risks in (self._risks, self._flags)):
                return False
        self._tests |= changes
        return True

    def _rows_of(self, rule: int, changes: dict[Place, Test], values: dict[str, object]) -> NDArray[np.bool_]:
        """The training rows that a rule would hold for, if some columns had the given `values` throughout."""
        rows = np.ones(len(self._weights), np.bool_)
        for slot in range(len(self._rules[rule].tests)):
            test = changes.get((rule, slot), self._tests[rule, slot])
            rows &= holds(test, values[test.feature]) if test.feature in values else self._masks[rule, slot]
        return rows

    def _matches(self, values: dict[str, object]) -> Matches:
        covered = np.array([pack(self._rows_of(rule, {}, values)) for rule in range(len(self._rules))])
        return first_two_matches(covered, len(self._weights))

    def _risk_after(self, rule: int, changes: dict[Place, Test], values: dict[str, object], before: Matches) -> float:
        """The mean risk after changes to one rule."""
        first, second = before
        without = np.where(first == rule, second, first)
        return self._mean_risk(np.where(self._rows_of(rule, changes, values), np.minimum(without, rule), without))

    def _mean_risk(self, deciding: NDArray[np.intp]) -> float:
        return float(np.average(self._risks[deciding], weights=self._weights))
