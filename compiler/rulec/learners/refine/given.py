"""The rules that the user gives: those that are pinned, and those to start from."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from rulec.base.names import class_position, suggestion
from rulec.coverage.readable import roundest_bound
from rulec.learners.constraints import Constraints, given_program
from rulec.learners.reasons import phrase_for, phrase_keys
from rulec.learners.refine.options import RefineOptions
from rulec.learners.risk_order import with_rules
from rulec.learners.task import Task
from rulec.tables.table import Table
from rulec_runtime.batch import rule_masks
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Bound, Program, Range, Rule, RuleList, Test
from rulec_runtime.text import counted, name_text, value_text

_SAME_NUMBER = 0.1  # of the target's spread
_LEAST_OVERLAP = 1 / 3
_HEADERS = ("column", "feature", "name", "variable")


@dataclass(frozen=True)
class GivenRules:
    """`old` are all the rules to start from, and `usable` those that keep to the bans and limits."""

    pins: tuple[Rule, ...] = ()
    pinned_default: Rule | None = None
    old: tuple[Rule, ...] = ()
    usable: tuple[Rule, ...] = ()
    old_default: Rule | None = None

    @classmethod
    def of(cls, task: Task, options: RefineOptions, constraints: Constraints) -> "GivenRules":
        given = cls()
        if options.pin is not None:
            *pins, default = _rules_of(given_program(options.pin, "pin", task), task, "pinned")
            _check_pins(pins, task, options)
            given = cls(tuple(pins), default)
        if constraints.start is not None:
            *old, default = _rules_of(constraints.start, task, "started from by refine")
            old = [rule for rule in old if not any(rule.id == pin.id or rule.tests == pin.tests for pin in given.pins)]
            usable = (
                rule
                for rule in old
                if not _banned(rule, options) and rule.length <= (task.max_conditions or rule.length)
            )
            given = replace(given, old=tuple(old), usable=tuple(usable), old_default=default)
        return given

    def program(self, task: Task, found: Sequence[Rule | tuple[Test, ...]]) -> Program:
        """A list whose new rules have no outcome yet.

        One that tests the same features in the same sense as an old rule that is gone has that rule's id and reason.
        """
        unset = task.target.classes[0] if task.target.classes else 0.0
        default = self.pinned_default or self.old_default or Rule("default", (), unset)
        taken = {rule.id for rule in (*self.pins, *self.old, default)}
        free = (name for number in count(len(self.pins) + 1) if (name := f"r{number}") not in taken)
        gone, rules = [rule for rule in self.old if rule not in found], []
        for entry in found:
            if isinstance(entry, Rule):
                rules.append(entry)
                continue
            tests = tuple(self._with_old_bounds(test, task.table) for test in entry)
            like = next((rule for rule in gone if _is_edit(rule.tests, tests, task)), None)
            gone = [rule for rule in gone if rule is not like]
            rules.append(replace(like, tests=tests) if like else Rule(next(free), tests, unset))
        if any(rule.id == default.id for rule in rules):
            default = replace(default, id=next(free))
        return Program(task.table.features, task.target, (RuleList("main", tuple(rules), default),))

    def _with_old_bounds(self, test: Test, table: Table) -> Test:
        """A bound that cuts the rows just as an old one does is written as that was."""
        if not isinstance(test, Range):
            return test
        for old in (other for rule in self.old for other in rule.tests if other.feature == test.feature):
            column = table.values[table.position[test.feature]]
            for side in ("lower", "upper"):
                new, former = getattr(test, side), getattr(old, side, None)
                if new and former and _rows_below(column, new, side) == _rows_below(column, former, side):
                    test = replace(test, **{side: former})
        return test

    def with_round_bounds(self, program: Program, table: Table) -> Program:
        """But for those that the user gave."""
        given = [test for rule in (*self.pins, *self.old) for test in rule.tests if isinstance(test, Range)]
        kept = {(test.feature, bound.value) for test in given for bound in (test.lower, test.upper) if bound}

        def rounded(test: Test) -> Test:
            for side in ("lower", "upper") if isinstance(test, Range) else ():
                if (bound := getattr(test, side)) and (test.feature, bound.value) not in kept:
                    column = table.values[table.position[test.feature]]
                    test = replace(test, **{side: roundest_bound(bound, side == "upper", column)})  # type: ignore[arg-type]
            return test

        return with_rules(program, lambda _, rule: replace(rule, tests=tuple(map(rounded, rule.tests))))

    def warn_of_reasons(self, program: Program) -> None:
        """Reasons may be owed to customers, so one that is missing or out of date must not go unnoticed."""
        known = {rule.id for rule in (*self.pins, *self.old)}
        names = [name_text(rule.id) for rule in program.rules if rule.id not in known and not rule.reason]
        if names and any(rule.reason for rule in self.old):
            message = f"the earlier rules had reasons, but these new ones have none: {', '.join(names)}"
            warnings.warn(f"{message}; give --reasons, or write them into the file", RulecWarning, stacklevel=2)
        said = {rule.id: rule.outcome for rule in (*self.old, self.old_default) if rule and rule.reason}
        turned = [rule for rule in program.lists[0].all_rules if said.get(rule.id, rule.outcome) != rule.outcome]
        if turned and program.target.classes:
            listed = ", ".join(name_text(rule.id) for rule in turned)
            message = f"these rules keep their reasons but now give another class: {listed}"
            warnings.warn(f"{message}; check that the reasons still fit", RulecWarning, stacklevel=2)

    def warn_of_a_new_default(self, program: Program, task: Task) -> None:
        if self.pinned_default is None:
            return
        outcomes: tuple[Any, Any] = (self.pinned_default.outcome, program.lists[0].default.outcome)
        old, new = outcomes
        if old != new and (task.target.classes or abs(old - new) > _SAME_NUMBER * task.goal.values.std()):
            warnings.warn(
                f"the default of the pinned rules gave {value_text(old)}, and now gives {value_text(new)}; "
                "to keep every decision and only measure anew, use rulec refresh",
                RulecWarning,
                stacklevel=2,
            )


def with_reasons(program: Program, reasons: Mapping[str, str], pinned: int) -> Program:
    """A learned rule that has no reason gets those of the columns that it tests."""
    names = [feature.name for feature in program.features]
    keys = {key for name in names for key in phrase_keys(name)}
    # The first line of a file may be a header.
    if unknown := [key for at, key in enumerate(reasons) if key not in keys and (at or key.lower() not in _HEADERS)]:
        listed = ", ".join(f"{key!r}{suggestion(key, names)}" for key in unknown)
        warnings.warn(f"these reasons are for no column that the rules could test: {listed}", RulecWarning, 2)
    worded = {f"{name} code" for name in names}  # the columns that hold a number's codes, which have their own words
    tests = (test for rule in program.rules[pinned:] if not rule.reason for test in rule.tests)
    lacking = dict.fromkeys(test.feature for test in tests if not phrase_for(test, reasons))
    if reasons and (unphrased := [repr(name) for name in lacking if name not in worded]):
        warnings.warn(f"the reasons give no phrase for {', '.join(unphrased)}, which rules test", RulecWarning, 2)

    def explained(at: int, rule: Rule) -> Rule:
        phrases = dict.fromkeys(filter(None, (phrase_for(test, reasons) for test in rule.tests)))
        return replace(rule, reason="; ".join(phrases)) if phrases and at >= pinned and not rule.reason else rule

    return with_rules(program, explained)


def _rows_below(column: Any, bound: Bound, side: str) -> int:
    return int(np.count_nonzero(column <= bound.value if bound.closed == (side == "upper") else column < bound.value))


def _is_edit(old: tuple[Test, ...], new: tuple[Test, ...], task: Task) -> bool:
    """A reason for one set of categories is none for another, so two sets must share many of their rows."""
    if _shape(old) != _shape(new):
        return False
    for name in {test.feature for test in (*old, *new) if not isinstance(test, Range)}:
        pair = (Rule("", tuple(test for test in tests if test.feature == name), 0) for tests in (old, new))
        both = Program(task.table.features, task.target, (RuleList("", tuple(pair), Rule("", (), 0)),))
        was, now = rule_masks(both, task.table)
        if np.count_nonzero(was & now) < _LEAST_OVERLAP * np.count_nonzero(was | now):
            return False
    return True


def _shape(tests: tuple[Test, ...]) -> set[tuple[str, bool]]:
    return {(test.feature, isinstance(test, Range) and test.upper is None) for test in tests}


def _rules_of(program: Program, task: Task, use: str) -> list[Rule]:
    """With the default last, and with classes as the task has them."""
    if program.combine is not None:
        advice = "; for a card, give --method points" if program.card and use != "pinned" else ""
        raise RulecError(f"only the rules of a first-match list can be {use}, not those of a vote or a sum{advice}")
    classes, rules = task.target.classes, program.lists[0].all_rules
    if not classes:
        return list(rules)
    return [replace(rule, outcome=classes[class_position(task.target, rule.outcome)]) for rule in rules]


def _banned(rule: Rule, options: RefineOptions) -> str | None:
    return next((test.feature for test in rule.tests if test.feature in options.ban), None)


def _check_pins(rules: Sequence[Rule], task: Task, options: RefineOptions) -> None:
    if task.max_rules is not None and len(rules) > task.max_rules:
        raise RulecError(f"{len(rules):,} rules are pinned, but max_rules is {task.max_rules}; pinned rules count")
    for rule in rules:
        if name := _banned(rule, options):
            raise RulecError(f"a pinned rule tests {name!r}, which is banned; lift the ban, or change the rule")
        if task.max_conditions is not None and rule.length > task.max_conditions:
            length = counted(rule.length, "condition")
            raise RulecError(f"pinned rule {rule.id!r} has {length}, but max_conditions is {task.max_conditions}")
    if (total := sum(rule.length for rule in rules)) > (limit := options.max_total_conditions or total):
        raise RulecError(f"the pinned rules have {total:,} conditions, but max_total_conditions is {limit}")
