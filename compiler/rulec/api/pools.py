"""`rulec.RulePool`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.analysis.staleness import with_measured
from rulec.api.explaining import explanations
from rulec.api.rows import has_target, is_path, read_rows, with_names
from rulec.base import progress
from rulec.base.files import write_files
from rulec.base.options import require_count
from rulec.ensembles.options import Source
from rulec.evaluation.fidelity import Fidelity, fidelity_text, measure_fidelity, rule_frame
from rulec.language.parser import load
from rulec.language.printer import dumps
from rulec.learners.preparing import prepare_task
from rulec.learners.recoding import learn_from_raw
from rulec.learners.registry import find_method
from rulec.learners.task import Learned, Task
from rulec.learners.te2rules.mining import mine
from rulec.learners.te2rules.options import Te2RulesOptions
from rulec.learners.te2rules.pool import (
    Favours,
    Names,
    pool_program,
    require_pool,
    rule_weights,
    stored_counts,
    weighted_cover,
)
from rulec.tables.frames import declared_table, labelled_rows
from rulec.tables.labels import labels_for
from rulec.tables.reading import Reading
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Program, Rates, Rule, Sum
from rulec_runtime.text import counted
from rulec_runtime.threads import limited_threads


class RulePool:
    """Every rule that TE2Rules accepts, before a few are chosen. Make one with `mine` or `load`.

    Where a method takes `X`, `y` and `model`, the rules are held against the model's predictions on `X` or,
    without a model, against `y`. A pool that was mined, not loaded, remembers its rows and its model, and
    uses those that are not given.
    """

    def __init__(self, program: Program, mined_from: Task | None = None) -> None:
        self._program, self._mined_from = program, mined_from

    @classmethod
    def mine(
        cls,
        X: Any,
        y: Any = None,
        *,
        model: Any = None,
        max_conditions: int | None = None,
        random_state: int = 0,
        fit_to: str | None = None,
        cutoff: float | None = None,
        xgboost_missing: float | None = None,
        task: str | None = None,
        categorical: Collection[str] = (),
        n_jobs: int | None = None,
        **options: Any,
    ) -> Self:
        """The arguments are those of `rulec.learn(..., method="te2rules")`."""
        settings = find_method("te2rules").configure(options)
        with limited_threads(n_jobs):
            prepared = prepare_task(
                X,
                y,
                model=model,
                fit_to=fit_to,
                cutoff=cutoff,
                xgboost_missing=xgboost_missing,
                task=task,
                categorical=categorical,
                max_conditions=max_conditions,
                seed=random_state,
            )
            if not prepared.target.classes:
                raise RulecError(f"a pool needs classes, but target {prepared.target.name!r} is a number")
            pooled = learn_from_raw(_learn_pool, prepared, settings, reads_codes=False, mines_trees=True).program
            pool = cls(replace(pooled, rates=None, seen=()), prepared)
        if settings.save_pool is not None:
            pool.save(settings.save_pool)
        return pool

    @classmethod
    def load(cls, path: str | Path) -> Self:
        program = load(path)
        require_pool(program, path)
        return cls(program)

    def save(self, path: str | Path) -> None:
        """Write the pool as a `.rules` file."""
        write_files({Path(path): dumps(self._program)})

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self._program.rules

    @property
    def notes(self) -> tuple[str, ...]:
        """Among them, each cap that was reached."""
        return self._program.notes

    def to_frame(self) -> pd.DataFrame:
        """A row per rule, with its precision and recall on the mining rows."""
        return rule_frame(self._program, stored_counts(self._program))

    def explain(self, X: Any, program: Program | None = None) -> pd.DataFrame:
        """The rules that hold for one row (a Series, a mapping or an array of values), or for each row of a table.

        They come from the pool or, if one is given, from `program`. No model is consulted.
        `row` is the label in a frame's index, or else the position.
        """
        program = program or self._program
        if isinstance(X, pd.Series) or (isinstance(X, Mapping) and all(np.ndim(cell) == 0 for cell in X.values())):
            X = pd.DataFrame([dict(X)], index=[getattr(X, "name", None) or 0])
        elif isinstance(X, np.ndarray) and X.dtype.names is None:
            X = np.atleast_2d(X)
        lines = pd.concat(
            explanations(program, declared_table(with_names(X, program), program.inputs)), ignore_index=True
        )
        if isinstance(X, pd.DataFrame):
            lines["row"] = X.index.to_flat_index()[lines["row"].to_numpy()]
        if not isinstance(program.combine, Sum):
            lines = lines[lines["rule_id"] != program.lists[0].default.id]
        return lines.drop(columns=["prediction", "decides"]).reset_index(drop=True)

    def cover(
        self,
        X: Any = None,
        y: Any = None,
        *,
        model: Any = None,
        favour: Favours = (),
        ban: Names = (),
        favour_rules: Favours = (),
        ban_rules: Names = (),
        max_rules: int | None = None,
        max_conditions: int | None = None,
    ) -> Program:
        """Choose a list from the pool by weighted set cover. The rules keep their ids.

        `favour` and `ban` name features, and `favour_rules` and `ban_rules` name rule ids. What is favoured
        counts ten times, or as many times as a mapping from name to weight says.
        """
        require_count("max_rules", max_rules)
        require_count("max_conditions", max_conditions)
        weights = rule_weights(self._program, favour, ban, favour_rules, ban_rules)
        task = replace(self._task(self._program, X, y, model), max_rules=max_rules, max_conditions=max_conditions)
        return with_measured(weighted_cover(self._program, weights, task))

    def fidelity(self, program: Program, X: Any = None, y: Any = None, *, model: Any = None) -> Fidelity:
        """How well `program` explains the pool's classes.

        The result has the shares `overall`, `positives` and `negatives`, and `rules`, a frame of each rule's
        precision and recall.
        """
        if program.target.classes != self._program.target.classes or isinstance(program.combine, Sum):
            raise RulecError("fidelity needs a list or a vote with the same classes as the pool")
        task = self._task(program, X, y, model)
        explained = {rule.outcome for rule in (*self.rules, *program.rules)}
        return measure_fidelity(program, task.table, task.goal, explained)

    def _task(self, program: Program, X: Any, y: Any, model: Any) -> Task:
        """The rows as `program` reads them, and the classes to hold it against."""
        if is_path(X):
            return _file_task(program, Path(X), y, Source(model), Reading())
        known = self._mined_from
        if X is None and known is None:
            raise RulecError("a loaded pool holds no rows; give X, and a model or y")
        if known is not None and y is None and model is None:
            if X is None:
                return known
            model = known.model if known.imitates else None
        X = known.table if known is not None and X is None else X
        if model is not None:
            rows = _for_model(program, declared_table(X, program.features)) if program.lets else X
            y = prepare_task(rows, model=model).goal
        elif y is None:
            raise RulecError("the rules need something to be held against; give a model or y")
        return Task(*labelled_rows(program.inputs, self._program.target, with_names(X, program), y))

    def __len__(self) -> int:
        return len(self.rules)

    def __repr__(self) -> str:
        return f"<RulePool for {self._program.target.name!r} with {counted(len(self), 'rule')}>"


def _learn_pool(task: Task, options: Te2RulesOptions) -> Learned:
    """Its rates are marked as final, as those of a first-match list would be put in their place."""
    return Learned(replace(pool_program(task, mine(task, options, keep_pool=True)), rates=Rates.LABELS))


def cover_file(
    pool: Program,
    weights: NDArray[np.float64],
    path: Path,
    target: str | None,
    source: Source,
    reading: Reading,
    max_rules: int | None,
    max_conditions: int | None,
) -> tuple[Program, str]:
    """A list from a pool whose rules have these weights, and a text on its fidelity."""
    with progress.stage(f"covering {path.name}"):
        task = replace(
            _file_task(pool, path, target, source, reading), max_rules=max_rules, max_conditions=max_conditions
        )
        program = with_measured(weighted_cover(pool, weights, task))
    measured = measure_fidelity(program, task.table, task.goal, {rule.outcome for rule in pool.rules})
    against = "the model" if source.model else f"column {task.target.name!r} (no --model was given)"
    return program, fidelity_text(against, {"given": measured})


def _for_model(pool: Program, table: Table) -> Table:
    """A model may take the derived values, but no dates."""
    table = table.with_derived(pool.lets)
    return table.select([feature.name for feature in table.features if not feature.kind.is_date])


def _file_task(pool: Program, path: Path, target: str | None, source: Source, reading: Reading) -> Task:
    if source.model is not None:
        if target is not None:
            raise RulecError("give either --model or --target, not both")
        table = read_rows(path, pool.features, reading).table
        return Task(table, labels_for(pool.target, prepare_task(_for_model(pool, table), **vars(source)).goal))
    if target is None and not has_target(path, pool, reading):
        raise RulecError(
            f"{path} has no column {pool.target.name!r}; say what to cover: --model FILE, or --target COLUMN"
        )
    read = read_rows(path, pool.inputs, reading, pool.target, target)
    if read.labels is None or not read.table.row_count:
        raise RulecError(f"{path} has no rows")
    return Task(read.table, read.labels)
