"""From a learner's chosen conditions to a finished program."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.teacher import Teacher
from rulec.evaluation.counts import class_counts, rule_counts
from rulec.learners.cases import scaled_weights
from rulec.learners.task import Task
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec.tables.unseen import MANY_CATEGORIES
from rulec_runtime.batch import evaluate, rule_masks
from rulec_runtime.ir import Kind, Outcome, Program, Rates, Rule, RuleList, Seen, Target, Test, Vote, has_probabilities

_EMPTY = "There are no rules, as"
_MOST_PROBABILITIES = 2_000_000  # at a time
_PROBABILITY_DIGITS = 4
_RARE_DIGITS = 6  # at most, so that the rate of a rare event keeps two digits of its own
_MOST_SEEN = 200  # a longer list of categories would swamp the file
_SPREAD_DIGITS = 4  # a regression outcome is rounded to this many digits of the target's spread


def first_match_program(task: Task, conditions: Sequence[tuple[Test, ...]], outcomes: Sequence[Any]) -> Program:
    """An annotated list. `outcomes` holds class positions or numbers, and ends with the default's."""
    values = [readable_outcome(task, outcome) for outcome in outcomes]
    rules = tuple(Rule(f"r{place + 1}", tests, values[place]) for place, tests in enumerate(conditions))
    rule_list = RuleList("main", rules, Rule("default", (), values[-1]))
    return annotated(Program(task.table.features, task.target, (rule_list,)), task)


def finished(program: Program, task: Task) -> Program:
    """The last step of every method. It leaves probabilities alone if the method has said what their `rates` are."""
    if program.rates is None and program.combine is None and has_probabilities(program):
        program = replace(program, rates=Rates.LABELS)
        if task.imitates:
            chosen, size = np.asarray(evaluate(program, task.table).chosen), len(program.rules) + 1
            rows = np.bincount(chosen, task.cases_per_row, size)
            program = with_rates(program, task, rows, imitation_rates(task, chosen, size))
    if not program.rules:
        is_constant = all(len(np.unique(column)) == 1 for column in task.table.values)
        program = with_note_if_empty(program, task.imitates, np.ptp(task.goal.values) == 0, is_constant)
    return with_seen_categories(program, task.table)


def with_note_if_empty(program: Program, imitates: bool, has_one_answer: bool, is_constant: bool = False) -> Program:
    if program.rules or any(note.startswith(_EMPTY) for note in program.notes):
        return program
    if has_one_answer:
        cause = "the model gives every row the same answer" if imitates else "the target is the same in every row"
        cause += "; give it a --cutoff, or other rows" if imitates and len(program.target.classes) == 2 else ""
    elif is_constant:
        cause = "no column differs from one row to the next"
    else:
        cause = "none that was found within the limits beats the default by more than chance would"
        cause += "; try more rows, other columns or looser limits"
        if program.target.classes and not program.card and "log loss" not in getattr(program.curve, "measure", ""):
            cause += " or, for a rare class, --method refine --objective log-loss"
    return replace(program, notes=(*program.notes, f"{_EMPTY} {cause}."))


def imitation_rates(task: Task, chosen: NDArray[Any], size: int) -> NDArray[np.float64]:
    """For rules that imitate: the shares of the true classes if there are labels, or else the model's mean."""
    weights = scaled_weights(task)[0]
    if task.labels:
        return laplace(class_counts(chosen, size, task.labels, weights))
    assert task.model
    return mean_shares(probability_sums(task.model, task.table, chosen, size, weights))


def probability_sums(
    model: Teacher, table: Table, chosen: NDArray[Any], size: int, weights: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """By rule and class. A model that gives no probabilities is sure of its classes."""
    sums, step = np.zeros((size, len(model.target.classes))), _MOST_PROBABILITIES // len(model.target.classes)
    for start in range(0, table.row_count, step):
        rows = np.arange(start, min(start + step, table.row_count))
        part, part_weights = table.take(rows), np.ones(len(rows)) if weights is None else weights[rows]
        if (shares := model.probabilities(part)) is None:
            sums += class_counts(chosen[rows], size, Labels(model.target, model.predict(part)), part_weights)
        else:
            sums += np.column_stack([np.bincount(chosen[rows], part_weights * column, size) for column in shares.T])
    return sums


def mean_shares(sums: NDArray[np.float64]) -> NDArray[np.float64]:
    """A rule that decides no row gets the mean of all."""
    sums = sums + 1e-9 * sums.sum(axis=0) / sums.sum()
    return np.asarray(sums / sums.sum(axis=1, keepdims=True))


def with_rates(program: Program, task: Task, rows: NDArray[Any], shares: NDArray[np.float64]) -> Program:
    return with_shares(replace(program, rates=Rates.LABELS if task.labels else Rates.MODEL), rows, shares)


def readable_outcome(task: Task, outcome: Any) -> Outcome:
    if task.target.classes:
        return task.target.classes[int(outcome)]
    spread = float(task.goal.values.std())
    digits = _SPREAD_DIGITS - 1 - int(np.floor(np.log10(spread))) if spread > 0 else 12
    return round(float(outcome), digits) + 0.0


def annotated(program: Program, task: Task, weights: NDArray[np.float64] | None = None) -> Program:
    """Give each rule of a first-match list the rows that it decides and their smoothed class shares."""
    counts = rule_counts(program, task.table, task.goal, task.cases_per_row)
    weighted = None if weights is None else rule_counts(program, task.table, task.goal, weights)
    return with_counts(program, counts, weighted)


def with_counts(program: Program, counts: NDArray[Any], weighted: NDArray[Any] | None = None) -> Program:
    """`counts` has a row per rule, the default last, and a column per class. Shares follow `weighted`, if given."""
    shares = laplace(counts if weighted is None else weighted) if program.target.classes else None
    return with_shares(program, counts.sum(axis=1), shares)


def with_shares(program: Program, rows: NDArray[Any], shares: NDArray[np.float64] | None) -> Program:
    *rules, default = (
        replace(rule, rows=int(rows[at]), probabilities=None if shares is None else rounded_shares(shares[at]))
        for at, rule in enumerate(program.lists[0].all_rules)
    )
    return replace(program, lists=(replace(program.lists[0], rules=tuple(rules), default=default),))


def with_seen_categories(program: Program, table: Table) -> Program:
    """Record the categories of the tested features, so that scoring can tell a new one from one no rule names."""
    names = [feature.name for feature in program.inputs if feature.kind in (Kind.CATEGORY, Kind.INTEGER)]
    levels = {name: table.levels[table.position[name]] for name in names}
    seen = tuple(Seen(name, levels[name]) for name in names if 0 < len(levels[name]) <= _MOST_SEEN)
    made = dict(program.made)
    if many := [name for name in names if len(levels[name]) > _MOST_SEEN]:
        made[MANY_CATEGORIES] = tuple(dict.fromkeys((*made.get(MANY_CATEGORIES, ()), *many)))
    return replace(program, seen=seen, made=tuple(made.items()))


def laplace(counts: NDArray[Any]) -> NDArray[np.float64]:
    """Shares after adding two rows spread evenly over the classes: Laplace's rule when there are two."""
    return np.asarray((counts + 2 / counts.shape[-1]) / (counts.sum(axis=-1, keepdims=True) + 2))


def smoothed(counts: NDArray[Any], target: Target) -> tuple[float, ...]:
    return rounded_shares(laplace(counts))


def rounded_shares(shares: NDArray[np.float64]) -> tuple[float, ...]:
    unit = 10**_PROBABILITY_DIGITS
    while len(shares) == 2 and 0 < shares.min() * unit < 10 and unit < 10**_RARE_DIGITS:
        unit *= 10
    exact = shares * unit
    parts = np.floor(exact + 1e-9)
    # The largest remainders are rounded up, so that the printed shares add up to 1.
    parts[np.argsort(parts - exact, kind="stable")[: round(exact.sum() - parts.sum())]] += 1
    # What is merely rare is not stated as impossible, unless so many classes are that the likeliest would suffer.
    vanished = (parts == 0) & (exact > 0)
    if vanished.sum() <= parts.max() / 1000:
        parts[parts.argmax()] -= vanished.sum()
        parts[vanished] = 1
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
