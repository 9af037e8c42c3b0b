"""From a learner's chosen rules to a program in which they vote."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulec.learners.task import Task
from rulec.tables.labels import Labels
from rulec_runtime.batch import rule_masks
from rulec_runtime.ir import Program, Rule, RuleList, Test, Vote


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
