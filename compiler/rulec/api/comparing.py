"""`rulec.compare`: every method, and a plain tree, on the same splits."""

import re
import time
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rulec.api.options import Request
from rulec.api.training import hold_out, read_task
from rulec.base import progress
from rulec.base.jit import limited_threads
from rulec.base.options import require_between, require_count
from rulec.ensembles.forest import level_ranks, ranked_matrix
from rulec.evaluation.metrics import ClassQuality, Floats, headline, quality_of
from rulec.learners.registry import DEFAULT_METHOD, METHODS, Method, find_method
from rulec.learners.task import Task
from rulec.tables.files import Dataset
from rulec.tables.labels import Labels, labels_for
from rulec_runtime.batch import evaluate
from rulec_runtime.errors import RulecError
from rulec_runtime.text import plain_text

PLAIN_TREE = "plain tree"
_USUAL_TREE_RULES = 12
_USUAL_SPLITS, _MOST_SPLITS = 3, 1000
_ROWS_FOR_ONE_SPLIT = 10_000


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
    are the means of `rules`, `conditions`, `accuracy` and `fidelity`, the last also per class; for two classes, `auc`
    and `log_loss`; for a regression,
    `rmse` and `rmse from ensemble`; the `seconds` of the quickest split; and a `note` that says why a method did
    not run. Other keywords say what the data is, as in `rulec.learn`; `test` gives the rows of the only split.
    """
    chosen, limits = _find_methods(methods), {"max_rules": max_rules, "max_conditions": max_conditions}
    request = Request.of(X, y, model=model, holdout=holdout, random_state=random_state, **limits, **data)
    if request.options:
        raise RulecError(f"compare has no option {next(iter(request.options))!r}; methods run with their defaults")
    if request.learning.test is not None and splits is not None:
        raise RulecError("--test is the only split, so leave out --splits")
    with limited_threads(n_jobs), warnings.catch_warnings():
        task = read_task(request)
        warnings.filterwarnings("ignore", re.escape(task.stand_in_note))
        frame = _compare_on(_splits(task, request, splits), chosen)
    if task.model and not task.trees:
        frame.attrs["notes"] = [task.stand_in_note]
    return frame


def _find_methods(names: Collection[str]) -> list[Method]:
    names = [names] if isinstance(names, str) else names or [DEFAULT_METHOD, *METHODS]
    return [find_method(name) for name in dict.fromkeys(names)]


def _splits(task: Task, request: Request, count: int | None) -> Iterator[tuple[Task, Dataset]]:
    """The first is the split that `rulec learn` makes."""
    require_count("splits", count)
    require_between("splits", count or 1, 1, _MOST_SPLITS)
    holdout, is_one = request.learning.holdout, request.learning.test is not None
    for repeat in range(count or (1 if is_one or task.table.row_count > _ROWS_FOR_ONE_SPLIT else _USUAL_SPLITS)):
        training, held_out = hold_out(task, request) if is_one else task.hold_out(holdout, repeat)
        if held_out is None:
            raise RulecError(f"a holdout of {holdout:g} leaves no rows to compare on; hold out more")
        yield training, held_out


def _compare_on(splits: Iterator[tuple[Task, Dataset]], methods: Sequence[Method]) -> pd.DataFrame:
    """The frame's `attrs` give the number of `splits`, and the `rows` that each holds out."""
    records: list[dict[str, Any]] = []
    notes: dict[str, str] = {}
    for number, split in enumerate(splits, start=1):
        with progress.stage(f"split {number}"):
            records += _Trial(*split).run([method for method in methods if method.name not in notes], notes)
    by_method = pd.DataFrame(records).groupby("method", sort=False)
    frame = by_method.mean().assign(seconds=by_method["seconds"].min()).drop(index=list(notes), errors="ignore")
    frame = frame.reindex(list(dict.fromkeys([*(method.name for method in methods), *frame.index])))
    frame["note"] = [notes.get(name, "") for name in frame.index]
    frame.attrs = {"splits": number, "rows": split[1].table.row_count}
    return frame


class _Trial:
    """One split. Fidelity is to the user's model or, failing that, to a forest of the training rows."""

    def __init__(self, task: Task, split: Dataset) -> None:
        self._split, self._task = split, task
        start = time.perf_counter()
        self._ensemble = task.model or task.ensemble
        self._ensemble_seconds = np.nan if self._task.model else time.perf_counter() - start
        self._source = Labels(task.target, self._ensemble.predict(split.table))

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
        answers = (self._source.values, self._ensemble.probabilities(self._split.table))
        ensemble = self._record(self._ensemble.name, np.nan, np.nan, *answers, self._ensemble_seconds)
        return [*records, self._plain_tree(max(tree_rules, 1)), ensemble]

    def _method(self, method: Method) -> dict[str, Any]:
        start = time.perf_counter()
        # A copy of the task has no forest yet, so a method that needs one pays for it.
        program = method.learn(replace(self._task), method.configure({})).program
        seconds = time.perf_counter() - start
        conditions, answers = sum(rule.length for rule in program.rules), evaluate(program, self._split.table)
        predictions = labels_for(program.target, answers.predictions).values
        return self._record(method.name, len(program.rules), conditions, predictions, answers.probabilities, seconds)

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
        rows, shares = ranked_matrix(self._split.table, ranks), None
        if len(getattr(tree, "classes_", ())) == len(task.target.classes) == 2:
            shares = tree.predict_proba(rows)
        conditions = depths.sum() - depths.max()
        return self._record(PLAIN_TREE, len(depths) - 1, conditions, tree.predict(rows), shares, seconds)

    def _record(
        self,
        name: str,
        rules: float,
        conditions: float,
        predictions: NDArray[Any],
        shares: Floats | None,
        seconds: float,
    ) -> dict[str, Any]:
        classes = self._task.target.classes
        record = {"method": name, "rules": rules, "conditions": conditions}
        if self._split.labels:
            quality = quality_of(predictions, self._split.labels, shares if len(classes) == 2 else None)
            record["accuracy" if classes else "rmse"] = headline(quality)
            if isinstance(quality, ClassQuality) and len(classes) == 2:
                figures = (np.nan, np.nan) if shares is None else (quality.auc, quality.log_loss)
                record |= zip(("auc", "log_loss"), figures, strict=True)
        fidelity = quality_of(predictions, self._source)
        record["fidelity" if classes else "rmse from ensemble"] = headline(fidelity)
        if isinstance(fidelity, ClassQuality):
            names = (f"fidelity {plain_text(label)}" for label in classes)
            record |= zip(names, fidelity.recall, strict=True)
        return record | {"seconds": seconds}
