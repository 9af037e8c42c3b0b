"""Tables of rows by rule and class. Those of batches, or of files, add up."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.analysis.monotonicity import positive_position
from rulec.tables.labels import Labels, event_position, labels_for
from rulec.tables.table import Table
from rulec.tables.weights import Weights
from rulec_runtime.batch import Answers, evaluate
from rulec_runtime.ir import Program, Sum, Target
from rulec_runtime.scorer import scorer_of


def class_counts(groups: NDArray[Any], size: int, labels: Labels, weights: Weights = None) -> NDArray[Any]:
    """A line for each of `size` groups of rows, and a column for each class; a regression has one column."""
    classes = len(labels.target.classes)
    cells = groups.astype(np.int64) * classes + labels.values if classes else groups
    return np.bincount(cells, weights, size * max(classes, 1)).reshape(size, -1)


def rule_counts(program: Program, table: Table, labels: Labels, weights: Weights = None) -> NDArray[Any]:
    """For each rule of a first-match list, and last its default, the rows that it decides."""
    chosen = evaluate(program, table).chosen
    assert chosen is not None
    return class_counts(chosen, len(program.rules) + 1, labels, weights)


def rule_outcomes(program: Program) -> NDArray[Any]:
    """Of each rule of a list or a vote, and last its default: the position of its class, or its number."""
    return labels_for(program.target, np.array([rule.outcome for rule in program.lists[0].all_rules], object)).values


def predicted(program: Program, table: Table) -> Labels:
    return labels_for(program.target, program.predict(table))


def rule_positions(answers: Answers) -> Iterator[NDArray[Any]]:
    """For each list, the position of the first rule that holds for each row."""
    program = answers.program
    if answers.reached is not None:
        yield from answers.reached
    elif program.combine is None and answers.chosen is not None:
        yield answers.chosen
    else:
        for rule_list in program.lists:  # as a sum of its own, so that a tree is scored as a tree
            *rules, last = (replace(rule, outcome=(float(place),)) for place, rule in enumerate(rule_list.all_rules))
            numbered = replace(rule_list, rules=tuple(rules), default=last, slot=None)
            finder = Program(program.features, Target("position"), (numbered,), Sum((0.0,)), lets=program.lets)
            yield scorer_of(finder).totals(dict(answers.columns), answers.count)[0].astype(np.intp)


def event_of(program: Program, given: Any = None, class_rows: NDArray[Any] | None = None) -> int | None:
    """The position of the class that rates speak of: as given, as the file has it, or of two, as `learn` would pick."""
    has_two = len(program.target.classes) == 2
    has_rates = has_two and not program.combine and program.lists[0].default.rows is not None
    if given is not None or program.card or "positive_class" in dict(program.made) or has_rates:
        return positive_position(program, given)
    if not has_two:
        return None
    shares = np.full(2, 0.5) if class_rows is None else class_rows / class_rows.sum()
    return event_position(Labels(program.target, np.repeat([0, 1], np.ceil(10_000 * shares).astype(np.intp))))
