"""`rulec.compare`: every method, and a plain tree, on the same splits."""

import re
import time
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rulec.api.options import Request
from rulec.api.training import hold_out, read_task
from rulec.base import progress
from rulec.base.options import require_between, require_count
from rulec.evaluation.comparison import Entrant, plain_tree
from rulec.learners.registry import DEFAULT_METHOD, METHODS, Method, find_method
from rulec.learners.task import Task
from rulec.tables.files import Dataset
from rulec.tables.labels import Labels
from rulec_runtime.errors import RulecError
from rulec_runtime.threads import limited_threads

_USUAL_TREE_RULES = 12
_USUAL_SPLITS = 3
_MOST_SPLITS = 1000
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
    chosen = _find_methods(methods)
    limits = {"max_rules": max_rules, "max_conditions": max_conditions}
    request = Request.of(X, y, model=model, holdout=holdout, random_state=random_state, **limits, **data)
    if request.options:
        raise RulecError(f"compare has no option {next(iter(request.options))!r}; methods run with their defaults")
    is_fixed = request.learning.test is not None or bool(request.columns.split_by)
    if is_fixed and splits is not None:
        raise RulecError("--test or --split-by gives the only split, so leave out --splits")
    with limited_threads(n_jobs), warnings.catch_warnings():
        task = read_task(request)
        warnings.filterwarnings("ignore", re.escape(task.stand_in_note))
        frame = _compare_on(_splits(task, request, 1 if is_fixed else splits), chosen)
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
    holdout = request.learning.holdout
    for repeat in range(count or (1 if task.table.row_count > _ROWS_FOR_ONE_SPLIT else _USUAL_SPLITS)):
        training, held_out = task.hold_out(holdout, repeat) if repeat else hold_out(task, request)
        if held_out is None:
            raise RulecError(f"a holdout of {holdout:g} leaves no rows to compare on; hold out more")
        yield training, held_out


def _compare_on(splits: Iterator[tuple[Task, Dataset]], methods: Sequence[Method]) -> pd.DataFrame:
    """The frame's `attrs` give the number of `splits`, and the `rows` that each holds out."""
    records: list[dict[str, Any]] = []
    notes: dict[str, str] = {}
    for number, split in enumerate(splits, start=1):
        with progress.stage(f"split {number}"):
            records += _records(*split, [method for method in methods if method.name not in notes], notes)
    by_method = pd.DataFrame(records).groupby("method", sort=False)
    frame = by_method.mean().assign(seconds=by_method["seconds"].min()).drop(index=list(notes), errors="ignore")
    frame = frame.reindex(list(dict.fromkeys([*(method.name for method in methods), *frame.index])))
    frame["note"] = [notes.get(name, "") for name in frame.index]
    frame.attrs = {"splits": number, "rows": split[1].table.row_count}
    return frame


def _records(task: Task, split: Dataset, methods: Sequence[Method], notes: dict[str, str]) -> list[dict[str, Any]]:
    """One for each method that runs; the others' reasons are added to `notes`.

    Fidelity is to the user's model or, failing that, to a forest of the training rows.
    """
    start = time.perf_counter()
    ensemble = task.model or task.ensemble
    ensemble_seconds = np.nan if task.model else time.perf_counter() - start
    rows = split.table.select(list(task.table))
    source = Entrant(ensemble.name, ensemble.predict(rows), ensemble.probabilities(rows), ensemble_seconds)
    entrants = []
    for method in methods:
        try:
            with progress.stage(method.name):
                start = time.perf_counter()
                # A copy of the task has no forest yet, so a method that needs one pays for it.
                program = method.learn(replace(task), method.configure({})).program
            entrants.append(Entrant.of(method.name, program, split.table, time.perf_counter() - start))
        except RulecError as refusal:
            notes[method.name] = str(refusal)
    size = task.max_rules or (int(entrants[0].rules) if entrants else _USUAL_TREE_RULES)
    training = Dataset(task.table, task.goal, weights=task.weights)
    entrants += [plain_tree(training, rows, max(size, 1), task.max_conditions, task.seed), source]
    return [entrant.record(split, Labels(task.target, source.predictions)) for entrant in entrants]
