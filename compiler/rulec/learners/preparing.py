"""From what the user passed to a checked `Task`."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.names import suggestion
from rulec.base.options import require_count
from rulec.ensembles.options import Model
from rulec.ensembles.teacher import Hints, Teacher
from rulec.language.parser import parse_lets
from rulec.learners.declarations import check_declared_names, declared
from rulec.learners.task import Task
from rulec.tables.column_options import ColumnOptions
from rulec.tables.frames import as_frame, as_table, paired, require_a_label_each
from rulec.tables.labels import Labels, as_labels, labels_for
from rulec.tables.order import ranked
from rulec.tables.screening import learnable
from rulec.tables.spelling import LARGEST_EXACT, NOT_A_NUMBER
from rulec.tables.table import Table
from rulec.tables.weights import case_weights
from rulec_runtime.columns import read_column
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Derived, Feature, Kind
from rulec_runtime.text import counted, value_text

Seed = int | np.random.RandomState | None
_SEEDS = 2**32


@dataclass(frozen=True)
class RawColumns:
    """What a run knows of a raw table's columns before it reads them.

    `earlier` are declared by the rules to start from or to pin. Their formulas and decisions need the columns `used`.
    Those `kept` are not taken for ids. An `ignored` column that is among the `sources` is read, but not tested.
    """

    options: ColumnOptions = field(default_factory=ColumnOptions)
    earlier: Sequence[Feature] = ()
    used: frozenset[str] = frozenset()
    kept: Collection[str] = ()
    ignored: Collection[str] = ()
    date_format: str | None = None

    @property
    def sources(self) -> frozenset[str]:
        return self.options.sources | self.used

    @property
    def names(self) -> list[str]:
        """Of all the columns that are spoken of."""
        named = {
            *self.sources,
            *self.options.special,
            *self.options.ordered,
            *(feature.name for feature in self.earlier),
        }
        return sorted(named - self.options.derive.keys())

    @property
    def unread(self) -> list[str]:
        return [name for name in self.ignored if name not in self.sources and name not in self.options.derive]

    def table(self, X: Any, categorical: Collection[str]) -> Table:
        recorded = {feature.name: feature.format.date for feature in self.earlier if feature.format}
        formats = {name: self.date_format or recorded.get(name) for name in self.sources}
        return _checked(as_table(X, categorical, formats))


def prepare_task(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    fit_to: str | None = None,
    cutoff: float | None = None,
    xgboost_missing: float | None = None,
    task: str | None = None,
    categorical: Collection[str] = (),
    sample_weight: Any = None,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    seed: Seed = 0,
    columns: RawColumns | None = None,
) -> Task:
    require_count("max_rules", max_rules)
    require_count("max_conditions", max_conditions)
    seed = whole_seed(seed)
    categorical = [categorical] if isinstance(categorical, str) else categorical
    source = Model(model, cutoff, xgboost_missing, fit_to)
    if not source.imitates and y is None:
        raise RulecError("there is nothing to learn: give a target, or a model to imitate")
    y, sample_weight = paired(X, y), paired(X, sample_weight)
    columns = columns or RawColumns()
    labels: Labels | None
    if model is None:
        raw = declared(columns.table(X, categorical), columns.options, columns.earlier)
        lets = parse_lets(columns.options.derive, raw.features)
        teacher, table = None, ranked(_testable(raw, lets, columns))
        goal = labels = as_labels(y, task)
        _check_labels(goal, table)
    else:
        sources, lets, rows = _derived_for_model(X, columns, categorical)
        teacher, table, labels = _with_model(rows, y, source, task, categorical)
        _check_against_model(teacher, task, categorical)
        if labels:
            _check_labels(labels, table, varied=not source.imitates)
        goal = labels if labels and not source.imitates else Labels(teacher.target, teacher.predict(table))
        if isinstance(X, Table):  # it knows how its file is written
            formats = {feature.name: feature.format for feature in X.features}
            features = tuple(
                replace(feature, format=formats.get(feature.name, feature.format)) for feature in table.features
            )
            table = replace(table, features=features)
        raw, table = _beside_model(table, sources, lets, columns)
    if goal.target.name in columns.options.derive:
        raise RulecError(f"derive names {goal.target.name!r}, which is the target; give the derived value another name")
    check_declared_names(raw, columns.options)
    weights = case_weights(sample_weight, table.row_count)
    prepared = Task(table, goal, labels, teacher, weights, max_rules, max_conditions, seed)
    features = tuple(feature for feature in raw.features if feature.name in table or feature.name in columns.sources)
    if lets or features != table.features:
        everything = raw if all(let.name in table for let in lets) else raw.with_derived(lets)
        needed = [*(feature.name for feature in features), *(let.name for let in lets)]
        untested = everything.select([name for name in needed if name not in table])
        prepared = replace(prepared, lets=lets, untested=untested, raw_features=features)
    return _with_row_values(prepared, columns.options, X)


def _testable(raw: Table, lets: Sequence[Derived], columns: RawColumns) -> Table:
    """The columns and derived values that rules may test. A rule on the time of a row would not hold for later ones."""
    dates = (feature.name for feature in raw.features if feature.kind.is_date)
    untested = {*dates, *columns.ignored, columns.options.split_by}
    table = raw.with_derived(lets)
    if untested.intersection(table):
        table = table.select([name for name in table if name not in untested])
    return learnable(table, kept={*columns.kept, *columns.options.derive, *columns.options.special})


def _derived_for_model(X: Any, columns: RawColumns, categorical: Collection[str]) -> tuple[Table | None, Any, Any]:
    """The columns that formulas use, the formulas, and the rows with the derived values, which the model may take."""
    if not columns.sources and not columns.options.derive:
        return None, (), X
    frame = X if isinstance(X, Table) else as_frame(X)
    present = [str(name) for name in frame]
    names = [name for name in present if name in columns.sources]
    part = frame.select(names) if isinstance(frame, Table) else frame[names]
    sources = columns.table(part, [name for name in categorical if name in names])
    sources = declared(sources, columns.options, columns.earlier, guesses=False)
    others = (Feature(name, Kind.NUMBER) for name in present if name not in sources)
    lets = parse_lets(columns.options.derive, (*sources.features, *others))
    derived = sources.with_derived(lets).select([let.name for let in lets])
    dates = [feature.name for feature in sources.features if feature.kind.is_date]
    for_model = [name for name in present if name not in (*dates, *columns.ignored)]
    if isinstance(frame, Table):
        return sources, lets, frame.select(for_model).beside(derived)
    return sources, lets, frame[for_model].assign(**{name: np.asarray(derived[name]) for name in derived})


def _beside_model(
    table: Table, sources: Table | None, lets: Sequence[Derived], columns: RawColumns
) -> tuple[Table, Table]:
    """The raw table, and the model's with the further derived values. The model's own declarations stand."""
    of_model = [name for name in table if name not in columns.options.derive]
    raw = (table.select(of_model) if lets else table).beside(sources)
    earlier = {feature.name: feature for feature in columns.earlier}
    features = tuple(
        replace(feature, special=former.special, order=former.order)
        if (former := earlier.get(feature.name))
        else feature
        for feature in raw.features
    )
    raw = declared(replace(raw, features=features), columns.options, guesses=False)
    names = [*table, *(let.name for let in lets if let.name not in table and let.name not in columns.ignored)]
    return raw, raw if names == list(raw) and not lets else raw.with_derived(lets).select(names)


def _with_row_values(task: Task, options: ColumnOptions, X: Any) -> Task:
    """The time of each row, and its value."""

    def numbers(option: str, name: str) -> NDArray[np.float64]:
        table = task.table if name in task.table or task.untested is None else task.untested
        if name not in table:
            raise RulecError(f"{option} names {name!r}, which is no column of the table{suggestion(name, task.rows)}")
        position = table.position[name]
        if table.is_categorical[position] or (option == "value" and table.features[position].kind.is_date):
            kinds = "numbers" if option == "value" else "dates or numbers"
            raise RulecError(f"{option} needs {kinds}, but {name!r} is a {table.features[position].kind}")
        return table.amounts(position)

    if (name := options.split_by) is not None:
        task = replace(task, times=(times := numbers("split_by", name)))
        if missing := int(np.isnan(times).sum()):
            raise RulecError(
                f"split_by needs the time of every row, but {name!r} lacks it in {counted(missing, 'row')}"
            )
        if not np.ptp(times):
            raise RulecError(f"split_by needs earlier and later rows, but {name!r} is the same in all")
    if options.value is None:
        return task
    name = options.value if isinstance(options.value, str) else None
    given = numbers("value", name) if name else read_column(Feature("value", Kind.NUMBER), paired(X, options.value))
    value = np.asarray(given)
    if value.shape != (task.table.row_count,) or (value < 0).any() or np.isinf(value).any() or not (value > 0).any():
        raise RulecError("value needs a finite number for each row, none of them negative, and not all zero")
    return replace(task, value=np.nan_to_num(value), value_name=name)


def whole_seed(seed: Seed) -> int:
    """As in scikit-learn, a seed is drawn from a generator or, for None, from NumPy's global one."""
    if seed is None or isinstance(seed, np.random.RandomState):
        return int((seed or np.random).randint(_SEEDS // 2))
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= seed < _SEEDS:
        raise RulecError(f"the seed must be a whole number from 0 to {_SEEDS - 1}; got {seed!r}")
    return int(seed)


def _with_model(
    X: Any, y: Any, source: Model, task: str | None, categorical: Collection[str]
) -> tuple[Teacher, Table, Labels | None]:
    from rulec.ensembles.adapting import shares_of, with_classes_of, with_cutoff
    from rulec.importers.teachers import read_with_rows

    hints = Hints(task or source.task, categorical, lambda: None if y is None else as_labels(y, task).target)
    teacher, table = read_with_rows(source.model, X, source.xgboost_missing, hints)
    _warn_of_foreign_categories(teacher, table)
    teacher = with_cutoff(teacher, source.cutoff)
    if y is None:
        return teacher, _checked(table), None
    target = teacher.target
    name = y.target.name if isinstance(y, Labels) else getattr(y, "name", None)
    if isinstance(name, str) and name:
        target = replace(target, name=name)
    if target.classes:
        truth = as_labels(y, "classification", target.name)
        target = with_classes_of(target, truth.target.classes, lambda: (truth.values, shares_of(teacher, table)))
    return replace(teacher, target=target), _checked(table), labels_for(target, y)


def _warn_of_foreign_categories(teacher: Teacher, table: Table) -> None:
    """A column that shares no category with the model is most likely spelled in another way."""
    for position, (feature, known) in enumerate(zip(teacher.features, teacher.levels, strict=True)):
        found = table.levels[position][len(known) :]
        if spelling := next((level for level in found if level in NOT_A_NUMBER), None):
            message = (
                f"{spelling!r} in column {feature.name!r} is read as a category that the model does not know; "
                f"if the model was fitted with it as missing, give --missing {spelling!r}"
            )
            warnings.warn(message, RulecWarning, stacklevel=2)
        elif feature.kind is Kind.CATEGORY and known and found and not (table.values[position] < len(known)).any():
            message = (
                f"column {feature.name!r} holds none of the categories that the model knows: "
                f"it has {value_text(found[0])}, and the model {value_text(known[0])}"
            )
            warnings.warn(message, RulecWarning, stacklevel=2)


def _check_against_model(teacher: Teacher, task: str | None, categorical: Collection[str]) -> None:
    """A model has settled its task and the types of its columns, so these options can only agree with it."""
    of_model = "classification" if teacher.target.classes else "regression"
    if task not in (None, of_model):
        raise RulecError(f"task is {task!r}, but the {teacher.name} does {of_model}; leave the task out")
    for feature in teacher.features:
        if feature.name in categorical and feature.kind is Kind.NUMBER:
            raise RulecError(f"the {teacher.name} reads {feature.name!r} as a number, so it cannot be categorical")


def _checked(table: Table) -> Table:
    if not table.row_count:
        raise RulecError("the table has no rows")
    for feature, values, levels in zip(table.features, table.values, table.levels, strict=True):
        largest = np.fmax.reduce(np.abs(np.array(levels, float) if feature.kind is Kind.INTEGER else values), initial=0)
        if largest == np.inf:
            raise RulecError(f"column {feature.name!r} holds infinity; make it missing, or a finite number")
        too_long = f"column {feature.name!r} holds integers of {LARGEST_EXACT:,} or more, which lose their last digits"
        if largest >= LARGEST_EXACT and feature.kind is Kind.INTEGER:
            raise RulecError(f"{too_long}; make them text")
        if LARGEST_EXACT <= largest <= 2**64:  # beyond that, they were never integers
            warnings.warn(f"{too_long}; if they are codes, make them text", RulecWarning, stacklevel=2)
    return table


def _check_labels(labels: Labels, table: Table, varied: bool = True) -> None:
    require_a_label_each(table, labels)
    if varied and labels.target.classes and (labels.values == labels.values[0]).all():
        only = value_text(labels.target.classes[labels.values[0]])
        raise RulecError(f"target {labels.target.name!r} has only one class, {only}; there is nothing to tell apart")
