"""`rulec.TreeClassifier` and `rulec.TreeSession`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

from rulec.estimators import ProgramClassifier
from rulec.learners.preparing import RawColumns, prepare_task
from rulec.learners.task import Task
from rulec.learners.tree.decisions import COLUMN_OPTIONS, Decisions, Settings, read_decisions, require_classes
from rulec.learners.tree.options import TreeOptions
from rulec.learners.tree.session import Session
from rulec.learners.tree.views import HeldOut
from rulec.tables.column_options import ColumnOptions
from rulec.tables.frames import declared_table, paired
from rulec.tables.labels import labels_for
from rulec_runtime.errors import RulecError
from rulec_runtime.text import counted


class TreeClassifier(ProgramClassifier):
    """A tree grown by a generalised entropy or by AUC. After `fit`, its leaves are the rules in `program_`.

    The parameters are those of `rulec.learn(method="tree")`.
    """

    random_state = 0  # growing involves no chance
    special: Any = ()  # as in a pickle that is older than these two parameters
    derive: Any = ()

    def __init__(
        self,
        criterion: str = TreeOptions.criterion,
        *,
        max_depth: int | None = TreeOptions.max_depth,
        min_samples_leaf: float | None = TreeOptions.min_samples_leaf,
        entropy_order: float = TreeOptions.entropy_order,
        entropy_degree: float = TreeOptions.entropy_degree,
        auc_weighting: str = TreeOptions.auc_weighting,
        costs: Any = None,
        class_thresholds: str | None = None,
        cp: float = TreeOptions.cp,
        overfit: str = TreeOptions.overfit,
        prune_confidence: float = TreeOptions.prune_confidence,
        ordered: Any = (),
        special: Any = (),
        derive: Any = (),
        categorical: Collection[str] = (),
        max_rules: int | None = None,
        max_conditions: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.entropy_order = entropy_order
        self.entropy_degree = entropy_degree
        self.auc_weighting = auc_weighting
        self.costs = costs
        self.class_thresholds = class_thresholds
        self.cp = cp
        self.overfit = overfit
        self.prune_confidence = prune_confidence
        self.ordered = ordered
        self.special = special
        self.derive = derive
        self.categorical = categorical
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._fit(X, y, "classification", sample_weight)
        return self

    def _learn_arguments(self) -> dict[str, Any]:
        return {"method": "tree", **self.get_params()}


class TreeSession(Session):
    """Grow a tree one decision at a time: look at `tree` and `candidates`, then `choose`, until `done`.

    `held_out` is a pair (X, y) of rows that are only measured. The `options` are those of `TreeClassifier`, and
    `ask`, `ask_gap`, `ask_classes`, `top_splits`, `offer`, `min_offer_share` and `max_offer_categories`.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        held_out: tuple[Any, Any] | None = None,
        sample_weight: Any = None,
        categorical: Collection[str] = (),
        **options: Any,
    ) -> None:
        columns = {name: options.pop(name) for name in COLUMN_OPTIONS if name in options}
        settings = Settings.named(options)
        task = _task(X, y, categorical, sample_weight, columns)
        super().__init__(task, _held_out(task, held_out), Decisions(task.target, settings, rows=columns))

    @classmethod
    def load(
        cls,
        path: str | Path,
        X: Any,
        y: Any,
        *,
        held_out: tuple[Any, Any] | None = None,
        sample_weight: Any = None,
        categorical: Collection[str] = (),
    ) -> Self:
        """Replay the decisions that `save` wrote, on the same rows or on others, and go on from there."""
        decisions = read_decisions(Path(path))
        task = _task(X, y, categorical, sample_weight, decisions.rows)
        session = cls.__new__(cls)
        require_classes(Path(path), decisions, task.target)
        Session.__init__(session, task, _held_out(task, held_out), decisions)
        return session


def _task(X: Any, y: Any, categorical: Collection[str], weights: Any, options: Mapping[str, Any]) -> Task:
    columns = RawColumns(ColumnOptions(**{name: options[name] for name in COLUMN_OPTIONS if name in options}))
    return prepare_task(X, y, task="classification", categorical=categorical, sample_weight=weights, columns=columns)


def _held_out(task: Task, given: tuple[Any, Any] | None) -> HeldOut | None:
    if given is None:
        return None
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise RulecError("held_out must be a pair (X, y)")
    table = declared_table(given[0], task.features)
    labels = labels_for(task.target, paired(*given))
    if not 0 < table.row_count == len(labels.values):
        sizes = f"{counted(table.row_count, 'row')} and {counted(len(labels.values), 'label')}"
        raise RulecError(f"held_out needs a label for each row, and at least one row; got {sizes}")
    return table, labels, None
