"""What is said of learned rules, whatever the method: their event, likely leaks, and decisions that have moved."""

import warnings
from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np

from rulec.language.parser import validated
from rulec.language.problems import LanguageError
from rulec.learners.constraints import positive_position
from rulec.learners.risk_options import RiskOptions
from rulec.learners.statistics import with_decision_counts
from rulec.learners.task import Task
from rulec.tables.screening import likely_leak
from rulec.tables.unseen import NEVER_MISSING
from rulec_runtime.batch import evaluate
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Label, Program
from rulec_runtime.text import share_text, value_text

NOTHING_FLAGGED = "No row is flagged"
_NOTABLE_MOVE = 0.01  # of the rows; for a rare decision, a fifth of its share


def event_of(program: Program, task: Task, options: Any) -> Label | None:
    """The class whose probability is the risk, for a method that has one."""
    if not task.target.classes or not isinstance(options, RiskOptions):
        return None
    if program.card:
        return program.card.flagged
    return task.target.classes[positive_position(task, options.positive_class) or 0]


def idle_notes(program: Program, event: int) -> tuple[str, ...]:
    """What to say of a list that ranks by risk, if none of its rules gives the event."""
    rules, label = program.lists[0].all_rules, program.target.classes[event]
    if not program.rules or any(rule.outcome == label for rule in rules):
        return ()
    highest = max((rule.probabilities or ())[event] for rule in rules)
    return (
        f"{NOTHING_FLAGGED} as {value_text(label)}: the highest rate of a rule is {share_text(highest, '.1%')}. "
        "To flag the riskiest rows, give a budget such as --max-flagged 0.05.",
    )


def with_remarks(program: Program, task: Task, blanks: Container[str] = ()) -> Program:
    """With notes of likely leaks, and a record of the tested values that no row lacked, for scoring to look out for.

    If the task has only a sample, `blanks` names the columns that lack a value in any row.
    """
    table, tested = task.table, [feature.name for feature in program.tested]
    leaks = [note for name in tested if task.labels and (note := likely_leak(table, name, task.labels))]
    for note in leaks:
        warnings.warn(note, RulecWarning, stacklevel=3)
    lacking = {name for name in tested if name in blanks or table.has_missing[table.position[name]]}
    return with_never_missing(replace(program, notes=(*program.notes, *leaks)), lacking)


def with_never_missing(program: Program, blanks: Container[str]) -> Program:
    complete = tuple(feature.name for feature in program.tested if feature.name not in blanks)
    return replace(program, made=(*program.made, (NEVER_MISSING, complete))) if complete else program


def with_decisions(program: Program, earlier: Program, task: Task) -> Program:
    kept = replace(program, decisions=earlier.decisions)
    if absent := [name for name in decided_by(earlier) if name not in kept.variables]:
        raise RulecError(f"the earlier file's decisions test {absent[0]!r}, which these rows lack")
    try:
        validated(kept)
    except LanguageError as error:
        raise RulecError(
            f"the earlier file's decisions do not suit the new rules: {error.problems[0].message}"
        ) from None
    return with_decision_counts(kept, task.rows, task.cases_per_row)


def decided_by(program: Program) -> list[str]:
    """The columns and derived values that its decisions test."""
    tests = (test for decision in program.decisions for rule in decision.rules for test in rule.tests)
    return [name for test in tests if (name := program.variable_named(test.feature))]


def warn_of_moved_decisions(program: Program, earlier: Program, task: Task) -> None:
    weights = task.cases_per_row if task.weights is None else np.asarray(task.weights)
    before, after = (evaluate(rules, task.rows).decided for rules in (earlier, program))
    for decision, *chosen in zip(program.decisions, before, after, strict=True):
        outcomes = [rule.outcome for rule in decision.all_rules]
        moves = []
        for outcome in dict.fromkeys(outcomes):
            gives = np.array([other == outcome for other in outcomes])
            old, new = (np.average(gives[rules], weights=weights) for rules in chosen)
            if abs(new - old) >= min(_NOTABLE_MOVE, max(old / 5, _NOTABLE_MOVE / 10)):
                moves.append(f"{value_text(outcome)} from {old:.1%} to {new:.1%}")
        if moves:
            message = f"on these rows, the new rules move the shares of decision {decision.name!r}: {', '.join(moves)}"
            warnings.warn(message, RulecWarning, stacklevel=3)
