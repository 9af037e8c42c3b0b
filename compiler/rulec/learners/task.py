"""What every learner is given, and what it gives back."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import Ensemble
from rulec.ensembles.teacher import Teacher
from rulec.evaluation.splits import held_out_rows, latest_rows
from rulec.tables.files import Dataset
from rulec.tables.labels import Labels
from rulec.tables.table import Table
from rulec.tables.weights import Counts, cases_per_row
from rulec_runtime.errors import RulecWarning
from rulec_runtime.formulas import names_of
from rulec_runtime.ir import Derived, Feature, Program, Target


@dataclass(frozen=True)
class Task:
    """`goal` is what the rules should predict for each row: the user's `labels`, or `model`'s predictions.

    `table` has what rules may test, among it the values that `lets` derive. With a model, it starts with the model's
    features, and its levels with the model's. `untested` has the other columns of the raw table that are needed, such
    as dates, and `raw_features` declares the columns of both in their first order.
    The rows with the latest `times` are the ones to hold out, and `value` is what catching each row is worth.
    """

    table: Table
    goal: Labels
    labels: Labels | None = None
    model: Teacher | None = None
    weights: NDArray[np.float64] | None = None
    max_rules: int | None = None
    max_conditions: int | None = None
    seed: int = 0
    lets: tuple[Derived, ...] = ()
    untested: Table | None = None
    raw_features: tuple[Feature, ...] | None = None
    times: NDArray[np.float64] | None = None
    value: NDArray[np.float64] | None = None
    value_name: str | None = None
    worked_out: tuple[str, ...] = ()

    def is_derived(self, name: str) -> bool:
        """A method gets no `lets`, only the names of the columns that were `worked_out` by them."""
        return name in self.worked_out or any(let.name == name for let in self.lets)

    @property
    def features(self) -> tuple[Feature, ...]:
        """The raw columns, as a program declares them."""
        return self.raw_features or self.table.features

    @property
    def rows(self) -> Table:
        """All the columns, so that both the rules and the model can score them."""
        return self.table.beside(self.untested)

    def names_behind(self, name: str) -> set[str]:
        """The columns and derived values that a derived value is made from, directly or not."""
        used = {used for let in self.lets if let.name == name for used in names_of(let.formula)}
        return used.union(*map(self.names_behind, used))

    @property
    def target(self) -> Target:
        return self.goal.target

    @property
    def imitates(self) -> bool:
        return self.goal is not self.labels

    def take(self, rows: NDArray[Any]) -> "Task":
        goal = self.goal.take(rows)
        labels = goal if not self.imitates else self.labels.take(rows) if self.labels else None
        weights, times, value = (None if of is None else of[rows] for of in (self.weights, self.times, self.value))
        untested = None if self.untested is None else self.untested.take(rows)
        table = self.table.take(rows)
        return replace(
            self, table=table, goal=goal, labels=labels, weights=weights, untested=untested, times=times, value=value
        )

    @property
    def cases_per_row(self) -> NDArray[np.float64]:
        return cases_per_row(self.table.row_count, self.weights)

    def held_out_rows(self, share: float, repeat: int = 0) -> NDArray[np.bool_]:
        if self.times is not None:
            return latest_rows(self.times, self.cases_per_row, share)
        if isinstance(self.weights, Counts):
            return self._held_out_cases(share, repeat) > 0
        return held_out_rows(self.labels or self.goal, share, self.seed + repeat)

    def hold_out(self, share: float, repeat: int = 0) -> tuple["Task", Dataset | None]:
        """The task without a share of its cases, and those, if there are any. A count may be split."""
        if not (held := self.held_out_rows(share, repeat)).any():
            return self, None
        if isinstance(self.weights, Counts) and self.times is None:
            weights = self._held_out_cases(share, repeat)
            left = (self.weights - weights).view(Counts)
            training, rest = replace(self, weights=left).take(left > 0), replace(self, weights=weights).take(held)
        else:
            training, rest = self.take(~held), self.take(held)
        is_weighted = rest.weights is not None and rest.weights.any()
        return training, Dataset(rest.rows, rest.labels, weights=rest.weights if is_weighted else None)

    def _held_out_cases(self, share: float, repeat: int) -> NDArray[np.float64]:
        random = np.random.default_rng(self.seed + repeat)
        return random.binomial(self.cases_per_row.astype(np.int64), share).astype(np.float64).view(Counts)

    @property
    def trees(self) -> Ensemble | None:
        """The user's model, if its trees could be read."""
        return self.model if isinstance(self.model, Ensemble) else None

    @cached_property
    def ensemble(self) -> Ensemble:
        """The user's trees or, failing that, a forest that is trained on first use."""
        return self.trees or self.forest()

    def forest(self, trees: int = 100) -> Ensemble:
        """A forest of the goal or, where there is a model, of its answers."""
        from rulec.ensembles.forest import train_forest

        goal = self.goal
        if self.model:
            warnings.warn(self.stand_in_note, RulecWarning, stacklevel=2)
            goal = goal if self.imitates else Labels(self.target, self.model.predict(self.table))
        return train_forest(self.table, goal, self.seed, trees, self.weights)

    @property
    def stand_in_note(self) -> str:
        name = self.model.name if self.model else "model"
        return f"The {name} has no trees that rulec reads, so conditions come from a forest fitted to its answers."


@dataclass(frozen=True)
class Learned:
    """A program, and the ensemble that it came from, if any.

    The command line writes `files` together with the rules, and prints what `describe` says when it is given
    the held-out rows (or None). A method that gets a column's codes blanked cannot tell if it has real blanks, so
    `place_blanks` is called once more, with the rules and the task in the terms of the raw table.
    """

    program: Program
    ensemble: Teacher | None = None
    files: Mapping[Path, str] = field(default_factory=dict)
    describe: Callable[[Table | None], str] | None = None
    place_blanks: Callable[[Program, Task], Program] | None = None
