"""From a learner's chosen conditions to a finished program."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.evaluation.counts import rule_counts
from rulec.learners.task import Task
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec_runtime.batch import rule_masks
from rulec_runtime.ir import Kind, Outcome, Program, Rule, RuleList, Seen, Target, Test, Vote

_PROBABILITY_DIGITS = 4
_MOST_SEEN = 200  # a longer list of categories would swamp the file
_SPREAD_DIGITS = 4  # a regression outcome is rounded to this many digits of the target's spread


def first_match_program(task: Task, conditions: Sequence[tuple[Test, ...]], outcomes: Sequence[Any]) -> Program:
    """An annotated list. `outcomes` holds class positions or numbers, and ends with the default's."""
    values = [readable_outcome(task, outcome) for outcome in outcomes]
    rules = tuple(Rule(f"r{place + 1}", tests, values[place]) for place, tests in enumerate(conditions))
    rule_list = RuleList("main", rules, Rule("default", (), values[-1]))
    return annotated(Program(task.table.features, task.target, (rule_list,)), task)


def finished(program: Program, task: Task) -> Program:
    """The last step of every method."""
    return with_seen_categories(program, task.table)


def readable_outcome(task: Task, outcome: Any) -> Outcome:
    if task.target.classes:
        return task.target.classes[int(outcome)]
    spread = float(task.goal.values.std())
    digits = _SPREAD_DIGITS - 1 - int(np.floor(np.log10(spread))) if spread > 0 else 12
    return round(float(outcome), digits) + 0.0


def annotated(program: Program, task: Task, weights: NDArray[np.float64] | None = None) -> Program:
    """Give each rule of a first-match list the rows that it decides and their smoothed class shares."""
    counts = rule_counts(program, task.table, task.goal)
    weighted = None if weights is None else rule_counts(program, task.table, task.goal, weights)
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


def classes_by_frequency(goal: Labels) -> NDArray[np.intp]:
    """Class positions, the most frequent first. That one is a vote's default, and the order breaks its ties."""
    return np.argsort(-np.bincount(goal.values, minlength=len(goal.target.classes)), kind="stable")


def vote_program(task: Task, conditions: Sequence[tuple[Test, ...]], outcomes: Sequence[int]) -> Program:
    """A vote in which each rule states the rows that it covers, and the default those that no rule does."""
    classes = task.target.classes
    ties = tuple(classes[position] for position in classes_by_frequency(task.goal))
    rules = [Rule(f"r{place + 1}", tests, classes[outcomes[place]]) for place, tests in enumerate(conditions)]
    voters = RuleList("main", tuple(rules), Rule("default", (), ties[0]))
    program = Program(task.table.features, task.target, (voters,), Vote(ties))
    uncovered = np.ones(task.table.row_count, np.bool_)
    for place, mask in enumerate(rule_masks(program, task.table)):
        rules[place] = replace(rules[place], rows=int(np.count_nonzero(mask)))
        uncovered &= ~mask
    default = replace(voters.default, rows=int(np.count_nonzero(uncovered)))
    return replace(program, lists=(replace(voters, rules=tuple(rules), default=default),))
