"""`rulec.compare`: every method, and a plain tree, on the same splits."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rulec.base import progress
from rulec.base.jit import limited_threads
from rulec.base.options import require_between, require_count
from rulec.ensembles.forest import level_ranks, ranked_matrix
from rulec.learners.preparing import prepare_task
from rulec.learners.quality import predicted, quality, quality_per_class
from rulec.learners.registry import DEFAULT_METHOD, METHODS, Method, find_method
from rulec.learners.task import Task
from rulec.tables.labels import Labels
from rulec.tables.splitting import held_out_rows
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.text import plain_text

PLAIN_TREE = "plain tree"
_USUAL_TREE_RULES = 12
_USUAL_SPLITS, _MOST_SPLITS = 3, 1000
_ROWS_FOR_ONE_SPLIT = 10_000


@dataclass(frozen=True)
class Split:
    """Rows to learn from, and rows to measure on, whose levels start with those of the former."""

    training: Task
    table: Table
    labels: Labels | None


def compare(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    methods: Collection[str] = (),
    max_rules: int | None = None,
    max_conditions: int | None = None,
    splits: int | None = None,
    holdout: float = 0.2,
    random_state: int = 0,
    n_jobs: int | None = None,
    **data: Any,
) -> pd.DataFrame:
    """A row for each method (by default all), for a plain CART tree, and for `model` or else a random forest.

    Each of `splits` seeded splits (3, or 1 on a large table) holds out a share `holdout` of the rows. The columns
    are the means of `rules`, `conditions`, `accuracy` and `fidelity`, the last also per class; for a regression,
    `rmse` and `rmse from ensemble`; the `seconds` of the quickest split; and a `note` that says why a method did
    not run. Other keywords say what the data is, as in `rulec.learn`.
    """
    chosen = find_methods(methods)
    with limited_threads(n_jobs):
        task = prepare_task(
            X, y, model=model, max_rules=max_rules, max_conditions=max_conditions, seed=random_state, **data
        )
        return compare_on(seeded_splits(task, splits, holdout), chosen)


def find_methods(names: Collection[str]) -> list[Method]:
    names = [names] if isinstance(names, str) else names or [DEFAULT_METHOD, *METHODS]
    return [find_method(name) for name in dict.fromkeys(names)]


def seeded_splits(task: Task, count: int | None, holdout: float) -> Iterator[Split]:
    """The first is the split that `rulec learn` makes."""
    require_count("splits", count)
    require_between("splits", count or 1, 1, _MOST_SPLITS)
    require_between("holdout", holdout, 0, 0.9)
    for number in range(count or (1 if task.table.row_count > _ROWS_FOR_ONE_SPLIT else _USUAL_SPLITS)):
        held = held_out_rows(task.labels or task.goal, holdout, task.seed + number)
        if not held.any():
            raise RulecError(f"a holdout of {holdout:g} leaves no rows to compare on; hold out more")
        yield Split(task.take(~held), task.table.take(held), task.labels and task.labels.take(held))


def compare_on(splits: Iterator[Split], methods: Sequence[Method]) -> pd.DataFrame:
    """The frame's `attrs` give the number of `splits`, and the `rows` that each holds out."""
    records: list[dict[str, Any]] = []
    notes: dict[str, str] = {}
    for number, split in enumerate(splits, start=1):
        with progress.stage(f"split {number}"):
            records += _Trial(split).run([method for method in methods if method.name not in notes], notes)
    by_method = pd.DataFrame(records).groupby("method", sort=False)
    frame = by_method.mean().assign(seconds=by_method["seconds"].min()).drop(index=list(notes), errors="ignore")
    frame = frame.reindex(list(dict.fromkeys([*(method.name for method in methods), *frame.index])))
    frame["note"] = [notes.get(name, "") for name in frame.index]
    frame.attrs = {"splits": number, "rows": split.table.row_count}
    return frame


class _Trial:
    """One split. Fidelity is to the user's model or, failing that, to a forest of the training rows."""

    def __init__(self, split: Split) -> None:
        self._split, self._task = split, split.training
        start = time.perf_counter()
        self._ensemble = self._task.ensemble
        self._ensemble_seconds = np.nan if self._task.model else time.perf_counter() - start
        self._source = Labels(self._task.target, self._ensemble.predict(split.table))

    def run(self, methods: Sequence[Method], notes: dict[str, str]) -> list[dict[str, Any]]:
        """A record for each method that runs. The others' reasons are added to `notes`."""
        records = []
        for method in methods:
            try:
                with progress.stage(method.name):
                    records.append(self._method(method))
            except RulecError as refusal:
                notes[method.name] = str(refusal)
        tree_rules = self._task.max_rules or (records[0]["rules"] if records else _USUAL_TREE_RULES)
        ensemble = self._record(self._ensemble.name, np.nan, np.nan, self._source.values, self._ensemble_seconds)
        return [*records, self._plain_tree(max(tree_rules, 1)), ensemble]

    def _method(self, method: Method) -> dict[str, Any]:
        start = time.perf_counter()
        # A copy of the task has no forest yet, so a method that needs one pays for it.
        program = method.learn(replace(self._task), method.configure({})).program
        seconds = time.perf_counter() - start
        conditions, predictions = sum(rule.length for rule in program.rules), predicted(program, self._split.table)
        return self._record(method.name, len(program.rules), conditions, predictions.values, seconds)

    def _plain_tree(self, rules: int) -> dict[str, Any]:
        """Each leaf is a rule, but for the deepest, which is the default."""
        task, start = self._task, time.perf_counter()
        table = task.table.with_levels(self._split.table.levels)
        ranks = level_ranks(table, task.goal)
        kind = DecisionTreeClassifier if task.target.classes else DecisionTreeRegressor
        tree = kind(
            max_leaf_nodes=min(rules, table.row_count) + 1, max_depth=task.max_conditions, random_state=task.seed
        )
        tree.fit(ranked_matrix(table, ranks), task.goal.values, sample_weight=task.weights)
        seconds = time.perf_counter() - start
        depths = tree.tree_.compute_node_depths()[tree.tree_.children_left < 0] - 1
        predictions = tree.predict(ranked_matrix(self._split.table, ranks))
        return self._record(PLAIN_TREE, len(depths) - 1, depths.sum() - depths.max(), predictions, seconds)

    def _record(
        self, name: str, rules: float, conditions: float, predictions: NDArray[Any], seconds: float
    ) -> dict[str, Any]:
        classes = self._task.target.classes
        record = {"method": name, "rules": rules, "conditions": conditions}
        if self._split.labels:
            record["accuracy" if classes else "rmse"] = quality(predictions, self._split.labels)
        record["fidelity" if classes else "rmse from ensemble"] = quality(predictions, self._source)
        if classes:
            names = (f"fidelity {plain_text(label)}" for label in classes)
            record |= zip(names, quality_per_class(predictions, self._source), strict=True)
        return record | {"seconds": seconds}
