"""From a learner's chosen conditions to a finished program."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.learners.task import Task
from rulec_runtime.batch import evaluate
from rulec_runtime.ir import Outcome, Program, Rule, RuleList, Target, Test

_PROBABILITY_DIGITS = 4
_SPREAD_DIGITS = 4  # a regression outcome is rounded to this many digits of the target's spread


def first_match_program(task: Task, conditions: Sequence[tuple[Test, ...]], outcomes: Sequence[Any]) -> Program:
    """An annotated list. `outcomes` holds class positions or numbers, and ends with the default's."""
    values = [readable_outcome(task, outcome) for outcome in outcomes]
    rules = tuple(Rule(f"r{place + 1}", tests, values[place]) for place, tests in enumerate(conditions))
    rule_list = RuleList("main", rules, Rule("default", (), values[-1]))
    return annotated(Program(task.table.features, task.target, (rule_list,)), task)


def readable_outcome(task: Task, outcome: Any) -> Outcome:
    if task.target.classes:
        return task.target.classes[int(outcome)]
    spread = float(task.goal.values.std())
    digits = _SPREAD_DIGITS - 1 - int(np.floor(np.log10(spread))) if spread > 0 else 12
    return round(float(outcome), digits) + 0.0


def annotated(program: Program, task: Task) -> Program:
    """Give each rule of a first-match list the rows that it decides and their smoothed class shares."""
    rule_list, classes = program.lists[0], len(task.target.classes)
    chosen = evaluate(program, task.table).chosen
    assert chosen is not None
    size, place = len(rule_list.all_rules), chosen.astype(np.intp)
    rows = np.bincount(place, minlength=size).tolist()
    shares: list[Any] = [None] * size
    if classes:
        counts = np.bincount(place * classes + task.goal.values, minlength=size * classes).reshape(size, classes)
        shares = [_smoothed(own, task.target) for own in counts]
    rules = [replace(rule, rows=rows[i], probabilities=shares[i]) for i, rule in enumerate(rule_list.all_rules)]
    return replace(program, lists=(replace(rule_list, rules=tuple(rules[:-1]), default=rules[-1]),))


def _smoothed(counts: NDArray[np.intp], target: Target) -> tuple[float, ...]:
    """Shares after adding two rows spread evenly over the classes: Laplace's rule when there are two."""
    unit = 10**_PROBABILITY_DIGITS
    exact = (counts + 2 / len(target.classes)) / (counts.sum() + 2) * unit
    parts = np.floor(exact + 1e-9)
    # The largest remainders are rounded up, so that the printed shares add up to 1.
    parts[np.argsort(parts - exact, kind="stable")[: int(unit - parts.sum())]] += 1
    return tuple((parts / unit).tolist())
