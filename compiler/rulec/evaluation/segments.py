"""A program run on one table, and what each of its rules does there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.evaluation.intervals import Estimate, mean, root_mean_square, share, share_of
from rulec.evaluation.levels import in_classes_of
from rulec.tables.files import Dataset
from rulec.tables.labels import labels_for
from rulec.tables.table import Table
from rulec_runtime.batch import evaluate, rule_masks
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Rule, Vote


@dataclass(frozen=True)
class Group:
    """Some of the rows: those that a rule decides or votes on, or that get one prediction, or all.

    For classes, `observed` is the share that is right, and `error` the share that is wrong. For a regression
    they are the mean of the actual values, and the root mean squared error. Both are None without actual values.
    """

    rows: int
    share: Estimate | None
    observed: Estimate | None
    error: Estimate | None


@dataclass(frozen=True)
class Scored:
    """`predictions` and `truth` hold class positions, or numbers. `rules` follows the list, with the default last.

    A sum has no `rules`. Only a vote has `votes`, the number cast on each row.
    """

    table: Table
    predictions: NDArray[Any]
    truth: NDArray[Any] | None
    whole: Group
    rules: Sequence[Group]
    predicted_as: Sequence[Group]
    votes: NDArray[np.intp] | None


def score(program: Program, data: Dataset) -> Scored:
    count, classes = data.table.row_count, program.target.classes
    if not count:
        raise RulecError("there are no rows to report on")
    answers = evaluate(program, data.table)
    predictions = labels_for(program.target, answers.predictions).values
    truth = None if data.labels is None else in_classes_of(program, data.labels).values

    def group(rows: NDArray[np.intp], said: Any) -> Group:
        if truth is None:
            return Group(len(rows), share(len(rows), count), None, None)
        actual = truth[rows]
        if classes:
            return Group(len(rows), share(len(rows), count), share_of(actual == said), share_of(actual != said))
        return Group(len(rows), share(len(rows), count), mean(actual), root_mean_square(actual - said))

    votes, rows_of_rules = None, iter(list[NDArray[np.intp]]())
    if isinstance(program.combine, Vote):
        votes = np.zeros(count, np.intp)
        rows_of_rules = _voting_rows(program, data.table, votes)
    elif answers.chosen is not None:
        rows_of_rules = _rows_by_value(answers.chosen, len(program.rules) + 1)
    listed = zip(program.lists[0].all_rules, rows_of_rules, strict=False)
    rules = [group(rows, _outcome(program, rule)) for rule, rows in listed]
    by_class = enumerate(_rows_by_value(predictions, len(classes))) if classes else ()
    predicted_as = [group(rows, position) for position, rows in by_class]
    return Scored(data.table, predictions, truth, group(np.arange(count), predictions), rules, predicted_as, votes)


def _outcome(program: Program, rule: Rule) -> Any:
    classes: Sequence[Any] = program.target.classes
    return classes.index(rule.outcome) if classes else rule.outcome


def _rows_by_value(values: NDArray[Any], size: int) -> Iterator[NDArray[np.intp]]:
    return iter(np.split(np.argsort(values, kind="stable"), np.cumsum(np.bincount(values, minlength=size))[:-1]))


def _voting_rows(program: Program, table: Table, votes: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """The rows of each voter, which are added to `votes`, and then those that are left to the default."""
    for mask in rule_masks(program, table):
        votes += mask
        yield np.flatnonzero(mask)
    yield np.flatnonzero(votes == 0)
