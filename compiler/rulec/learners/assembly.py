"""From a learner's chosen conditions to a finished program."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.learners.task import Task
from rulec.tables.table import Table
from rulec_runtime.batch import evaluate
from rulec_runtime.ir import Kind, Outcome, Program, Rule, RuleList, Seen, Target, Test

_PROBABILITY_DIGITS = 4
_MOST_SEEN = 200  # a longer list of categories would swamp the file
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


def annotated(program: Program, task: Task, weights: NDArray[np.float64] | None = None) -> Program:
    """Give each rule of a first-match list the rows that it decides and their smoothed class shares."""
    chosen = evaluate(program, task.table).chosen
    assert chosen is not None
    size, classes = len(program.rules) + 1, max(len(task.target.classes), 1)
    cells = chosen.astype(np.int64) * classes + task.goal.values if task.target.classes else chosen
    counts, weighted = (np.bincount(cells, own, size * classes).reshape(size, classes) for own in (None, weights))
    return with_counts(program, counts, weighted)


def with_counts(program: Program, counts: NDArray[Any], weighted: NDArray[Any] | None = None) -> Program:
    """`counts` has a row per rule, the default last, and a column per class. Shares follow `weighted`, if given."""
    rule_list, target = program.lists[0], program.target
    rules = [
        replace(rule, rows=int(own.sum()), probabilities=smoothed(shares, target) if target.classes else None)
        for rule, own, shares in zip(rule_list.all_rules, counts, counts if weighted is None else weighted, strict=True)
    ]
    return replace(program, lists=(replace(rule_list, rules=tuple(rules[:-1]), default=rules[-1]),))


def with_seen_categories(program: Program, table: Table) -> Program:
    """Record the categories of the tested features, so that scoring can tell a new one from one no rule names."""
    seen = (
        Seen(feature.name, table.levels[table.position[feature.name]])
        for feature in program.inputs
        if feature.kind in (Kind.CATEGORY, Kind.INTEGER)
    )
    return replace(program, seen=tuple(own for own in seen if 0 < len(own.members) <= _MOST_SEEN))


def smoothed(counts: NDArray[Any], target: Target) -> tuple[float, ...]:
    """Shares after adding two rows spread evenly over the classes: Laplace's rule when there are two."""
    unit = 10**_PROBABILITY_DIGITS
    exact = (counts + 2 / len(target.classes)) / (counts.sum() + 2) * unit
    parts = np.floor(exact + 1e-9)
    # The largest remainders are rounded up, so that the printed shares add up to 1.
    parts[np.argsort(parts - exact, kind="stable")[: int(unit - parts.sum())]] += 1
    return tuple((parts / unit).tolist())
