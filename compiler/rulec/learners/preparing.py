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
from rulec.tables.weights import Counts, case_weights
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
    A model's columns are searched for codes only if the rules `speak_of_amounts`, in directions or in reasons.
    Those that `pinned` rules test are never searched, so that the rules stay as they are written.
    """

    options: ColumnOptions = field(default_factory=ColumnOptions)
    earlier: Sequence[Feature] = ()
    used: frozenset[str] = frozenset()
    kept: Collection[str] = ()
    ignored: Collection[str] = ()
    date_format: str | None = None
    speak_of_amounts: bool = False
    pinned: Collection[str] = ()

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
    if model is None:
        prepared, raw = _of_labels(X, y, task, categorical, columns, sample_weight)
    else:
        prepared, raw = _of_model(X, y, source, task, categorical, columns)
    if (name := prepared.target.name) in columns.options.derive:
        raise RulecError(f"derive names {name!r}, which is the target; give the derived value another name")
    check_declared_names(raw, columns.options)
    weights = case_weights(sample_weight, raw.row_count)
    prepared = replace(prepared, weights=weights, max_rules=max_rules, max_conditions=max_conditions, seed=seed)
    prepared = _with_untested(prepared, raw, columns.sources)
    return _with_value(_with_times(prepared, columns.options.split_by), columns.options.value, X)


def _of_labels(
    X: Any, y: Any, task: str | None, categorical: Collection[str], columns: RawColumns, weights: Any
) -> tuple[Task, Table]:
    """The task, and the raw table. No rule tests a date or the time of a row, as it would not hold for later ones."""
    options = columns.options
    raw = columns.table(X, categorical)
    counts = case_weights(weights, raw.row_count) if isinstance(weights, Counts) else None
    as_read = raw.keys() if options.as_read else ()
    raw = declared(raw, options, columns.earlier, {*columns.pinned, *as_read}, counts)
    lets = parse_lets(options.derive, raw.features)
    table = raw.with_derived(lets).without({*_dates_in(raw), *columns.ignored, options.split_by})
    table = ranked(learnable(table, kept={*columns.kept, *options.derive, *options.special, *as_read}))
    labels = as_labels(y, task)
    _check_labels(labels, table)
    return Task(table, labels, labels, lets=lets), raw


def _of_model(
    X: Any, y: Any, source: Model, task: str | None, categorical: Collection[str], columns: RawColumns
) -> tuple[Task, Table]:
    """The task, and the raw table. Rules may test the model's columns and, after those, the other derived values."""
    rows, sources, lets = _derived_for_model(X, columns, categorical)
    teacher, table, labels = _with_model(rows, y, source, task, categorical)
    _check_against_model(teacher, task, categorical)
    if labels:
        _check_labels(labels, table, varied=not source.imitates)
    goal = labels if labels and not source.imitates else Labels(teacher.target, teacher.predict(table))
    raw = _declared_for_model(table.without(columns.options.derive.keys()).beside(sources), X, columns)
    further = [let.name for let in lets if let.name not in table and let.name not in columns.ignored]
    tested = raw.with_derived(lets).select([*table, *further]) if lets else raw.without(raw.keys() - table.keys())
    return Task(tested, goal, labels, teacher, lets=lets), raw


def _derived_for_model(
    X: Any, columns: RawColumns, categorical: Collection[str]
) -> tuple[Any, Table | None, tuple[Derived, ...]]:
    """The rows with the derived values, which the model may take; the columns that formulas use; and the formulas."""
    if not columns.sources and not columns.options.derive:
        return X, None, ()
    frame = X if isinstance(X, Table) else as_frame(X)
    present = [str(name) for name in frame]
    names = [name for name in present if name in columns.sources]
    part = frame.select(names) if isinstance(frame, Table) else frame[names]
    sources = columns.table(part, [name for name in categorical if name in names])
    sources = declared(sources, columns.options, columns.earlier, settled=names)
    others = (Feature(name, Kind.NUMBER) for name in present if name not in sources)
    lets = parse_lets(columns.options.derive, (*sources.features, *others))
    derived = sources.with_derived(lets).select([let.name for let in lets])
    for_model = [name for name in present if name not in (*_dates_in(sources), *columns.ignored)]
    if isinstance(frame, Table):
        return frame.select(for_model).beside(derived), sources, lets
    return frame[for_model].assign(**{name: np.asarray(derived[name]) for name in derived}), sources, lets


def _declared_for_model(raw: Table, X: Any, columns: RawColumns) -> Table:
    """The model's own declarations stand. A file adds how it is written, and earlier rules their codes and orders."""
    formats = {feature.name: feature.format for feature in X.features} if isinstance(X, Table) else {}
    earlier = {feature.name: feature for feature in columns.earlier}
    features = []
    for feature in raw.features:
        former = earlier.get(feature.name, feature)
        written = formats.get(feature.name, feature.format)
        features.append(replace(feature, format=written, special=former.special, order=former.order))
    numbers = {feature.name for feature in features if feature.kind is Kind.NUMBER and columns.speak_of_amounts}
    settled = raw.keys() - (numbers - columns.sources - earlier.keys())
    return declared(replace(raw, features=tuple(features)), columns.options, settled=settled)


def _dates_in(table: Table) -> list[str]:
    return [feature.name for feature in table.features if feature.kind.is_date]


def _with_untested(task: Task, raw: Table, sources: Collection[str]) -> Task:
    """With the columns and derived values that are needed although no rule may test them."""
    features = tuple(feature for feature in raw.features if feature.name in task.table or feature.name in sources)
    if not task.lets and features == task.table.features:
        return task
    needed = [feature.name for feature in features] + [let.name for let in task.lets]
    names = [name for name in needed if name not in task.table]
    everything = raw if all(name in raw for name in names) else raw.with_derived(task.lets)
    return replace(task, untested=everything.select(names), raw_features=features)


def _with_times(task: Task, name: str | None) -> Task:
    if name is None:
        return task
    times = _amounts(task, "split_by", name, takes_dates=True)
    if missing := int(np.isnan(times).sum()):
        raise RulecError(f"split_by needs the time of every row, but {name!r} lacks it in {counted(missing, 'row')}")
    if not np.ptp(times):
        raise RulecError(f"split_by needs earlier and later rows, but {name!r} is the same in all")
    return replace(task, times=times)


def _with_value(task: Task, given: Any, X: Any) -> Task:
    """What catching each row is worth is `given` as a column's name, or as its values."""
    if given is None:
        return task
    name = given if isinstance(given, str) else None
    if name:
        value = _amounts(task, "value", name)
    else:
        value = np.asarray(read_column(Feature("value", Kind.NUMBER), paired(X, given)))
    if value.shape != (task.table.row_count,) or (value < 0).any() or np.isinf(value).any() or not (value > 0).any():
        raise RulecError("value needs a finite number for each row, none of them negative, and not all zero")
    return replace(task, value=np.nan_to_num(value), value_name=name)


def _amounts(task: Task, option: str, name: str, takes_dates: bool = False) -> NDArray[np.float64]:
    table = task.table if name in task.table or task.untested is None else task.untested
    if name not in table:
        raise RulecError(f"{option} names {name!r}, which is no column of the table{suggestion(name, task.rows)}")
    kind = table.features[table.position[name]].kind
    if kind is not Kind.NUMBER and not (takes_dates and kind.is_date):
        raise RulecError(f"{option} needs {'dates or numbers' if takes_dates else 'numbers'}, but {name!r} is a {kind}")
    return table.amounts(table.position[name])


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
