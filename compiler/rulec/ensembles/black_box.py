"""A model whose inside is not read. It is only asked for its answers, on frames like the user's own."""

import copy
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.ensembles.introspection import classes_of, first_line, packages_of, plain_labels, several_targets
from rulec.ensembles.sample import InputSchema, Sample, absent_column, holds_categories, matching_columns
from rulec.tables.frames import as_table
from rulec.tables.labels import as_labels, labels_for
from rulec.tables.screening import warn_of_spellings
from rulec.tables.table import Levels, Table
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Feature, Kind, Label, Target

Ask = Callable[[Any], Any]
Layout = Callable[[pd.DataFrame], Any]

_TRIAL_ROWS = 2000
_SHARE_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Predictor:
    """The calls that a model answers. `classes` is None if it does not say what it predicts.

    `categorical` has the positions of the columns that it is known to read as categories.
    """

    name: str
    predict: Ask
    predict_proba: Ask | None = None
    classes: tuple[Label, ...] | None = None
    schema: InputSchema | None = None
    categorical: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class BlackBox:
    """`example` is some of the user's rows, for the types of their columns. `layout` makes the model's input of those.

    `model_target` keeps the model's names for the classes when `target` is given the user's. Without `gives_labels`,
    what the model predicts are probabilities.
    """

    name: str
    features: tuple[Feature, ...]
    levels: Levels
    target: Target
    model_target: Target
    predictor: Predictor
    example: pd.DataFrame
    layout: Layout
    gives_labels: bool = True
    cutoff: float | None = None

    @property
    def has_probabilities(self) -> bool:
        return bool(self.target.classes) and (self.predictor.predict_proba is not None or not self.gives_labels)

    def predict(self, table: Table) -> NDArray[Any]:
        """Positions in `target.classes`, or the numbers of a regression."""
        if not table.row_count:
            return np.zeros(0, np.int64 if self.target.classes else np.float64)
        if self.gives_labels and self.cutoff is None:
            return labels_for(self.model_target, self._ask(self.predictor.predict, table)).values
        shares = self.probabilities(table)
        assert shares is not None
        return np.asarray(shares.argmax(axis=1) if self.cutoff is None else shares[:, 1] >= self.cutoff, np.int64)

    def probabilities(self, table: Table) -> NDArray[np.float64] | None:
        if not self.has_probabilities:
            return None
        answers = self._ask(self.predictor.predict_proba or self.predictor.predict, table).astype(np.float64)
        shares = np.column_stack([1 - answers, answers]) if answers.ndim == 1 else answers
        if shares.shape[1] != len(self.target.classes) or not _are_shares(shares):
            raise RulecError(f"the {self.name} must give each of its {len(self.target.classes)} classes a probability")
        return shares

    def _ask(self, ask: Ask, table: Table) -> NDArray[Any]:
        columns = {name: _column_like(self.example[name], table) for name in self.example.columns}
        return _answers(ask, self.layout, pd.DataFrame(columns), self.name)


def can_predict(model: Any) -> bool:
    if isinstance(model, type) or type(model).__name__ == "CVBooster":  # the latter gives a list of answers
        return False
    return callable(model) or callable(getattr(model, "predict", None))


def predictor_of(model: Any, name: str, schema: InputSchema | None, xgboost_missing: float | None) -> Predictor:
    packages = packages_of(model)
    if not callable(getattr(model, "predict", None)):
        if not callable(model):
            raise RulecError(f"this {type(model).__name__} has no predict; fit it first")
        return Predictor("function", model)
    if "catboost" in packages:
        texts = tuple(model.get_cat_feature_indices())
        if not (classes := classes_of(model)):
            return Predictor(name, model.predict, schema=schema, categorical=texts)
        labels, shares = (partial(model.predict, prediction_type=kind) for kind in ("Class", "Probability"))
        return Predictor(name, labels, shares, classes, schema, texts)
    if "xgboost" in packages and not hasattr(model, "fit"):
        return Predictor(name, partial(_ask_booster, model, xgboost_missing), schema=schema)
    if xgboost_missing is not None:
        if "xgboost" not in packages:
            raise RulecError(
                f"xgboost_missing (--xgboost-missing) cannot reach the XGBoost model inside this "
                f"{type(model).__name__}, which is only asked for its answers; set `missing` on that model instead"
            )
        model = copy.copy(model)
        model.missing = xgboost_missing
    if isinstance(getattr(model, "classes_", None), list) and np.ndim(model.classes_[0]):
        raise several_targets(model)
    tags = model.__sklearn_tags__() if "sklearn" in packages and hasattr(model, "__sklearn_tags__") else None
    stated = classes_of(model) or (() if tags and tags.estimator_type == "regressor" else None)
    return Predictor(name, model.predict, getattr(model, "predict_proba", None), stated, schema)


def read_black_box(
    predictor: Predictor,
    sample: Sample,
    task: str | None,
    categorical: Collection[str],
    expected: Callable[[], Target | None],
) -> BlackBox:
    """The sample gives the columns and their kinds. `expected` gives the user's own target, if there is one."""
    rows = sample.read(_columns_taken(predictor.schema, sample))
    if not len(rows):
        raise RulecError("the table has no rows")
    categorical = {*categorical, *rows.columns[list(predictor.categorical)]}
    if sample.is_from_file:
        rows = pd.DataFrame({name: _as_read(column, name in categorical) for name, column in rows.items()})
    with warnings.catch_warnings(action="ignore", category=RulecWarning):
        table = as_table(rows, [name for name in rows.columns if name in categorical or holds_categories(rows[name])])
    if sample.is_from_file:
        warn_of_spellings(table)
    example = rows[:_TRIAL_ROWS]
    layout = _working_layout(predictor, example, sample.is_bare)
    if predictor.classes is None:
        answers = _answers(predictor.predict, layout, rows, predictor.name)
        target, gives_labels = _target_of(answers, task, expected(), predictor)
    else:
        target = Target("target", predictor.classes)
        gives_labels = True
    box = BlackBox(
        predictor.name, table.features, table.levels, target, target, predictor, example, layout, gives_labels
    )
    if untestable := [name for name in rows.columns if name not in table]:
        with_dates = _answers(predictor.predict, layout, example, predictor.name)
        if not np.array_equal(box._ask(predictor.predict, table.take(np.arange(len(example)))), with_dates):
            raise RulecError(
                f"the {predictor.name} uses column {untestable[0]!r}, whose dates rules cannot test; turn them into "
                "numbers in the table, and fit the model on those"
            )
    return replace(box, example=example[:1].copy())


def _columns_taken(schema: InputSchema | None, sample: Sample) -> list[str]:
    if schema is None:
        return list(sample.names)
    matches = matching_columns(schema, sample)
    if None in matches:
        raise absent_column((schema.names or ())[matches.index(None)], sample)
    if schema.names is None and not sample.is_bare:
        message = "the model has no column names, so it is given the table's columns in their order"
        warnings.warn(message, RulecWarning, stacklevel=2)
    return [match for match in matches if match is not None]


def _working_layout(predictor: Predictor, example: pd.DataFrame, is_bare: bool) -> Layout:
    """The first form of the rows that the model takes."""
    refusals = []
    for layout in _layouts(predictor.schema, is_bare):
        try:
            _answers(predictor.predict, layout, example, predictor.name)
        except RulecError as refusal:
            refusals.append(refusal)
        else:
            return layout
    raise refusals[0]


def _layouts(schema: InputSchema | None, is_bare: bool) -> Iterator[Layout]:
    names = schema.names if schema else None
    if names is None and (is_bare or schema):
        yield pd.DataFrame.to_numpy
    yield from (partial(_frame, names, plain) for plain in (False, True))
    yield _numbered
    yield pd.DataFrame.to_numpy


def _frame(names: Sequence[str] | None, plain: bool, rows: pd.DataFrame) -> pd.DataFrame:
    """Under the model's own names and, if `plain`, without pandas' type for categories."""
    if plain:
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("category"), object)).infer_objects()
    return rows if names is None else rows.set_axis(list(names), axis="columns")


def _numbered(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.set_axis(range(rows.shape[1]), axis="columns")


def _ask_booster(booster: Any, missing: float | None, rows: Any) -> Any:
    import xgboost

    return booster.predict(xgboost.DMatrix(rows, missing=missing, enable_categorical=True))


def _answers(ask: Ask, layout: Layout, rows: pd.DataFrame, name: str) -> NDArray[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):  # they would be about rows that the user never sees
            answers = np.asarray(ask(layout(rows.copy())))
    except Exception as error:  # the model is the user's own code
        raise RulecError(f"the {name} fails on the table's rows: {first_line(error)}") from error
    if answers.ndim not in (1, 2) or len(answers) != len(rows):
        raise RulecError(f"the {name} must answer each row, but gives shape {answers.shape} for {len(rows):,} rows")
    return answers[:, 0] if answers.shape[1:] == (1,) else answers


def _target_of(
    answers: NDArray[Any], task: str | None, expected: Target | None, predictor: Predictor
) -> tuple[Target, bool]:
    """What a model that does not say so predicts, and whether as labels. Numbers from 0 to 1 may be probabilities."""
    known = expected.classes if expected else ()
    task = task or ("regression" if expected and not known else None)
    if answers.ndim == 2:
        if answers.dtype.kind != "f" or not _are_shares(answers):
            raise RulecError(f"the {predictor.name} gives several numbers for a row, and they are not probabilities")
        return Target("target", known if len(known) == answers.shape[1] else tuple(range(answers.shape[1]))), False
    is_share = answers.dtype.kind == "f" and bool(((answers >= 0) & (answers <= 1)).all() and (answers % 1).any())
    if is_share and task != "regression" and (task or len(known) == 2):
        return Target("target", known if len(known) == 2 else (0, 1)), False
    if task is None and known and not (answers.dtype.kind == "f" and (answers % 1).any()):
        task = "classification"
    found = as_labels(answers, task, f"of the {predictor.name}").target.classes
    if found and set(found) <= set(known):
        found = known
    return Target("target", tuple(plain_labels(found, "the model's classes"))), True


def _are_shares(shares: NDArray[Any]) -> bool:
    return bool((shares >= 0).all() and np.allclose(shares.sum(axis=1), 1, atol=_SHARE_TOLERANCE))


def _as_read(column: "pd.Series[Any]", is_categorical: bool) -> "pd.Series[Any]":
    """Whole numbers as pandas reads them from a file, which is how the model most likely met them."""
    if column.dtype != np.float64 or (column.dropna() % 1 != 0).any():
        return column
    if is_categorical:
        return column.astype("category").cat.rename_categories(int)
    return column if column.isna().any() else column.astype(np.int64)


def _column_like(example: "pd.Series[Any]", table: Table) -> Any:
    """The table's column in the type of the user's, where that holds its values. One that it lacks stays constant."""
    if (position := table.position.get(str(example.name))) is None:
        return example.array.take(np.zeros(table.row_count, np.intp))
    column: pd.Series[Any]
    if table.features[position].kind is Kind.NUMBER:
        column = pd.Series(table.values[position])
    else:
        column = pd.Series(np.array([*table.levels[position], np.nan], object)[table.codes(position)], dtype=object)
    if isinstance(dtype := example.dtype, pd.CategoricalDtype):
        categories = dict.fromkeys([*dtype.categories, *table.levels[position]])
        return column.astype(pd.CategoricalDtype(list(categories), dtype.ordered))
    has_no_room = isinstance(dtype, np.dtype) and dtype.kind in "biu" and column.isna().any()
    would_round = dtype.kind in "iu" and (column.dropna() % 1 != 0).any()
    return column.infer_objects() if has_no_room or would_round else column.astype(dtype)
