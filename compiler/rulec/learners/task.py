"""What every learner is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import Ensemble
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec_runtime.ir import Program, Target


@dataclass(frozen=True)
class Task:
    """`goal` is what the rules should predict for each row: the user's `labels`, or `model`'s predictions.

    With a model, the table has the model's features, and levels that start with the model's.
    """

    table: Table
    goal: Labels
    labels: Labels | None = None
    model: Ensemble | None = None
    weights: NDArray[np.float64] | None = None
    max_rules: int | None = None
    max_conditions: int | None = None
    seed: int = 0

    @property
    def target(self) -> Target:
        return self.goal.target

    @property
    def imitates(self) -> bool:
        return self.goal is not self.labels

    def take(self, rows: NDArray[Any]) -> "Task":
        goal = self.goal.take(rows)
        labels = goal if not self.imitates else self.labels.take(rows) if self.labels else None
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, table=self.table.take(rows), goal=goal, labels=labels, weights=weights)

    @cached_property
    def ensemble(self) -> Ensemble:
        """The user's model or, failing that, a forest that is trained on first use."""
        from rulec.ensembles.forest import train_forest

        return self.model or train_forest(self.table, self.goal, self.seed, weights=self.weights)


@dataclass(frozen=True)
class Learned:
    """A program, and the ensemble that it came from, if any.

    The command line writes `files` together with the rules, and prints what `describe` says when it is given
    the held-out rows (or None).
    """

    program: Program
    ensemble: Ensemble | None = None
    files: Mapping[Path, str] = field(default_factory=dict)
    describe: Callable[[Table | None], str] | None = None
