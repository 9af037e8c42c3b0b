"""Tables of rows by rule and class. Those of batches, or of files, add up."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.tables.labels import Labels, labels_for
from rulec.tables.table import Table
from rulec.tables.weights import Weights
from rulec_runtime.batch import evaluate
from rulec_runtime.ir import Program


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
