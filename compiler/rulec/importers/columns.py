"""The columns that an estimator sees, each as a function of one raw column."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.ensembles.introspection import plain_labels
from rulec.ensembles.sample import Sample
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Kind, Label
from rulec_runtime.values import is_missing

Step = Callable[[NDArray[Any]], NDArray[Any]]
"""From each value of a column to its value after a transform."""

DOUBLE = np.dtype(np.float64)
_NAN = object()  # NaN as a key, as it does not equal itself


class Inexact(RulecError):
    """The model predicts, but not in a way that rules can state exactly. It can still be imitated."""

    def __str__(self) -> str:
        return f"{self.args[0]}. To imitate it with a few rules, use learn --model (in Python, learn(X, model=...))"


class Misread(Inexact):
    """The model's own answers are not those of the trees that were read from it."""


@dataclass(eq=False)
class RawColumn:
    """What the steps and the estimator reveal of a column of the user's table.

    `name_in_sample` is its name in the user's rows, and `blank` is how the model wants a missing value written.
    `dtype` is the type in which a pipeline meets it. `complete` lists what is derived from it and must not be NaN,
    and `finite` what must not be infinite. With `lists_all`, `levels` are all that the model was fitted on.
    """

    name: str
    name_in_sample: str | None = None
    dtype: np.dtype[Any] = DOUBLE
    levels: list[Label] = field(default_factory=list)
    is_categorical: bool = False
    holds_objects: bool = False
    blank: Any = np.nan
    takes_missing: bool = True
    takes_unseen: bool = True
    lists_all: bool = True
    was_narrow: bool | None = None  # whether the column was fitted in less than doubles, if a step's numbers show it
    leaves_none: bool = False  # whether an imputer fills NaN there, and not None
    special: dict[float, str | None] = field(default_factory=dict)  # codes that are no amounts, with their names
    complete: list[Step] = field(default_factory=list)
    finite: list[Step] = field(default_factory=list)

    @property
    def kind(self) -> Kind:
        if not self.is_categorical:
            return Kind.NUMBER
        return {bool: Kind.BOOLEAN, int: Kind.INTEGER}.get(type(next(iter(self.levels), "")), Kind.CATEGORY)

    def add_levels(self, values: Iterable[Any]) -> None:
        found = plain_labels([*self.levels, *values], f"the categories of column {self.name!r}", Inexact)
        self.is_categorical = True
        self.levels = list(dict.fromkeys(found))
        if self.kind is Kind.BOOLEAN and self.takes_unseen:
            self.levels = [False, True]

    def cases(self) -> NDArray[Any]:
        """Every case of a categorical column: its levels, then an unseen value, then a missing one."""
        unseen = self.levels[0] if self.kind is Kind.BOOLEAN else unseen_value([*self.levels, self.blank])
        as_objects = self.holds_objects or self.kind is Kind.CATEGORY
        return np.array([*self.levels, unseen, self.blank], object if as_objects else np.float64)

    def refuses(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of the values reach a step or the estimator as a NaN that it does not take."""
        refused = np.zeros(len(values), np.bool_)
        for column in self.complete:
            refused |= pd.isna(column(values))
        return refused

    def accepts(self, numbers: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of the numbers the model is sure to answer."""
        accepted = ~self.refuses(numbers)
        for column in self.finite:
            accepted &= ~np.isinf(column(numbers))
        return accepted


@dataclass(frozen=True)
class Line:
    """slope * x + shift, for the raw number x clipped to `low` and `high`. A missing one is the `fill`, if any.

    `centre` is the raw number that a step took for typical.
    """

    slope: float = 1.0
    shift: float = 0.0
    low: float = -np.inf
    high: float = np.inf
    fill: float | None = None
    centre: float | None = None

    def raw(self, value: float) -> float:
        return (value - self.shift) / self.slope

    def scaled(self, factor: float, shift: float, centre: float | None) -> "Line":
        typical = self.centre if centre is None else self.raw(centre)
        return replace(self, slope=self.slope * factor, shift=self.shift * factor + shift, centre=typical)

    def clipped(self, low: float, high: float) -> "Line":
        low, high = self.raw(low), self.raw(high)
        fill = None if self.fill is None else min(max(self.fill, low), high)
        return replace(self, low=min(max(self.low, low), high), high=min(max(self.high, low), high), fill=fill)

    def filled(self, value: float, is_typical: bool) -> "Line":
        if self.fill is not None:
            return self
        centre = self.raw(value) if is_typical and self.centre is None else self.centre
        return replace(self, fill=self.raw(value), centre=centre)


@dataclass(frozen=True)
class Jumps:
    """A column that changes only at the turns of an earlier one."""

    probe: "Derived"


Shape = Line | Jumps | str
"""How a column depends on a raw number, for an additive model. Text names the step that bent it."""


@dataclass(frozen=True)
class Derived:
    """`steps` lead from the raw column to this one, which is held as `dtype`.

    Until one encodes categories, they keep the order of numbers, except at `turns`. Each of those is an earlier column
    with the values of it above which a step starts anew. A column that `is_binned` has only a few values.
    """

    raw: RawColumn
    steps: tuple[Step, ...] = ()
    is_encoded: bool = False
    is_scaled: bool = False
    is_binned: bool = False
    dtype: np.dtype[Any] = DOUBLE
    turns: tuple[tuple["Derived", tuple[float, ...]], ...] = ()
    shape: Shape = Line()

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            for step in self.steps:
                values = step(values)
        return values

    def then(self, step: Step, **changes: Any) -> "Derived":
        return replace(self, steps=(*self.steps, step), **changes)

    def reshaped(self, change: Callable[[Line], Shape]) -> "Derived":
        return replace(self, shape=change(self.shape)) if isinstance(self.shape, Line) else self

    def jumping(self, above: Iterable[float] = ()) -> "Derived":
        """For a column that from here on changes only above these of its values, and where it is missing."""
        return self if isinstance(self.shape, Jumps) else replace(self, shape=Jumps(self.turning(above)))

    def turning(self, above: Iterable[float]) -> "Derived":
        return replace(self, turns=(*self.turns, (self, tuple(above))))

    def singling_out(self, values: Sequence[float]) -> "Derived":
        """Ready for a step that treats each of the values apart from its neighbours."""
        return self.turning([*np.nextafter(np.array(values, np.float64), -np.inf), *values])

    def declare(self, categories: Sequence[Any], closed: bool = False) -> None:
        """Record that this column is read as categories. A `closed` reader refuses any other value."""
        raw = self.raw
        if self.is_binned and not raw.is_categorical:
            return
        if not self.is_encoded:
            if self.is_scaled:
                raise Inexact(f"column {raw.name!r} is scaled and then read as categories; leave it unscaled")
            blanks = [value for value in categories if is_missing(value)]
            if len(blanks) > 1:
                raise Inexact(
                    f"the model tells None from NaN in column {raw.name!r}, and rules cannot; "
                    "write every missing value as NaN, and fit it again"
                )
            if blanks and is_missing(raw.blank):
                raw.blank = blanks[0]
            raw.takes_unseen &= not closed
            raw.add_levels(value for value in categories if not is_missing(value))
        if closed:
            *_, unseen, blank = positions_in(categories)(self(raw.cases())) < len(categories)
            raw.takes_unseen &= bool(unseen)
            raw.takes_missing &= bool(blank)


@dataclass(frozen=True)
class Inputs:
    """The columns that reach a step or the estimator, and whether they come as a sparse matrix.

    `from_frame` says that the model was fitted on named columns, and `is_transformed` that a step came before.
    """

    columns: Sequence[Derived]
    is_sparse: bool = False
    sample: Sample | None = None
    from_frame: bool = False
    is_transformed: bool = False

    def examples(self, positions: Iterable[int]) -> "list[pd.Series[Any]] | None":
        """The user's rows of some of the columns, if there are any."""
        columns = [self.columns[position] for position in positions]
        names = [column.raw.name_in_sample for column in columns]
        if self.sample is None or None in names:
            return None
        frame = self.sample.read(list(dict.fromkeys(map(str, names))))
        return [
            pd.Series(column(frame[name].to_numpy(object))).infer_objects() if column.steps else frame[name]
            for column, name in zip(columns, names, strict=True)
        ]


def positions_in(categories: Sequence[Any]) -> Step:
    """The step that gives each value's position among the categories, or their count if it is not one of them."""
    position = {_key(value): index for index, value in enumerate(categories)}
    return lambda values: np.array([position.get(_key(value), len(categories)) for value in values.tolist()], np.intp)


def unseen_value(known: Sequence[Any]) -> Label:
    present = [value for value in known if not is_missing(value)]
    if all(isinstance(value, str) for value in present):
        return "?" * (max(map(len, present), default=0) + 1)
    return int(max(value for value in present if not isinstance(value, str))) + 1


def _key(value: Any) -> Any:
    """scikit-learn's encoders take None for a category of its own."""
    return _NAN if value is not None and is_missing(value) else value
