"""What is asked of a list: its limits and prices, the rules that the user pins and the features that the user bans."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.names import class_position
from rulec.learners.cases import Cases
from rulec.learners.constraints import given_program
from rulec.learners.refine.objective import Objective
from rulec.learners.task import Task
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Rule
from rulec_runtime.text import counted

# A model's answers are free of noise, so a small gain on them, or a small rule, is more often real.
_PRICE, _PRICE_TO_IMITATE = 0.018, 0.008
_ROOTS_PER_RULE, _ROOTS_PER_RULE_TO_IMITATE = 1 / 6, 1 / 12  # a rule's fewest rows, in square roots of the table's


@dataclass(frozen=True)
class SearchSettings:
    """`features` are the positions of those that rules may test, and `min_rows` is the user's limit, if any."""

    objective: Objective
    features: tuple[int, ...]
    max_conditions: int
    min_rows: int | None
    has_model: bool
    imitates: bool
    effort: float
    seed: int

    def row_counts(self, cases: Cases) -> NDArray[np.float64]:
        """What each case adds towards `fewest_rows`. The user's limit is on actual rows."""
        return cases.repeats if self.min_rows is None else cases.rows

    def fewest_rows(self, cases: Cases) -> int:
        """Unless the user says: more on larger tables, but never so many that the rarest class could have no rule."""
        if self.min_rows is not None:
            return self.min_rows
        roots = _ROOTS_PER_RULE_TO_IMITATE if self.imitates else _ROOTS_PER_RULE
        fewest = max(float(np.sqrt(cases.repeats.sum())) * roots, 3)
        if cases.goal.target.classes:
            sizes = np.bincount(cases.goal.values, cases.repeats)
            fewest = min(fewest, max(sizes[sizes > 0].min() / 2, 2) if sizes.max() > 2 else 1)
        return round(fewest)

    def price(self, cases: Cases) -> float:
        """What a condition must save, as a share of the loss with no rules.

        Chance gains grow with the root of the number of rows that are there to be mended.
        """
        total = cases.repeats.sum()
        right = np.bincount(cases.goal.values, cases.repeats).max() if cases.goal.target.classes else total / 2
        return float((_PRICE_TO_IMITATE if self.imitates else _PRICE) / np.sqrt(max(total - right, 1)))


def pinned_rules(pin: Any, task: Task, banned: tuple[str, ...]) -> tuple[Rule, ...]:
    """The rules of a program or a .rules file, checked against the task. Its default is not pinned."""
    if pin is None:
        return ()
    program = given_program(pin, "pin", task)
    if program.combine is not None:
        raise RulecError("only the rules of a first-match list can be pinned, not those of a vote or a sum")
    for feature in program.inputs:
        if feature.name in banned:
            raise RulecError(f"a pinned rule tests {feature.name!r}, which is banned; lift the ban, or change the rule")
    _check_limits(program.rules, task)
    if not task.target.classes:
        return program.rules
    classes = task.target.classes
    return tuple(replace(rule, outcome=classes[class_position(task.target, rule.outcome)]) for rule in program.rules)


def with_pins(program: Program, pins: tuple[Rule, ...]) -> Program:
    """The pinned rules, then the program's under ids that the pinned do not use."""
    rule_list, taken = program.lists[0], {rule.id for rule in pins}
    numbered = [f"r{number + 1}" for number in range(2 * len(pins) + len(rule_list.rules) + 1)]
    free = [name for name in numbered[len(pins) :] if name not in taken]
    learned = (replace(rule, id=name) for rule, name in zip(rule_list.rules, free, strict=False))
    default = replace(rule_list.default, id=free[-1]) if rule_list.default.id in taken else rule_list.default
    return replace(program, lists=(replace(rule_list, rules=(*pins, *learned), default=default),))


def _check_limits(rules: tuple[Rule, ...], task: Task) -> None:
    if task.max_rules is not None and len(rules) > task.max_rules:
        raise RulecError(f"{len(rules):,} rules are pinned, but max_rules is {task.max_rules}; pinned rules count")
    for rule in rules:
        if task.max_conditions is not None and rule.length > task.max_conditions:
            length = counted(rule.length, "condition")
            raise RulecError(f"pinned rule {rule.id!r} has {length}, but max_conditions is {task.max_conditions}")
