"""How well predictions match what they aim at."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.tables.labels import Labels, labels_for
from rulec.tables.table import Table
from rulec_runtime.ir import Program


def predicted(program: Program, table: Table) -> Labels:
    return labels_for(program.target, program.predict(table))


def quality(predictions: NDArray[Any], truth: Labels) -> float:
    """The share of equal classes or, for a regression, the root mean squared error."""
    if truth.target.classes:
        return float((predictions == truth.values).mean())
    return float(np.sqrt(((predictions - truth.values) ** 2).mean()))


def quality_per_class(predictions: NDArray[Any], truth: Labels) -> NDArray[np.float64]:
    """For each class, the share of its rows that are predicted as it; NaN for a class with no rows."""
    count = len(truth.target.classes)
    rows = np.bincount(truth.values, minlength=count)
    return np.bincount(truth.values, predictions == truth.values, count) / np.where(rows, rows, np.nan)
