"""The target column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.tables.spelling import LARGEST_EXACT
from rulec_runtime.columns import factorized
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Label, Target
from rulec_runtime.text import value_text
from rulec_runtime.values import is_missing

TASKS = ("classification", "regression")
LARGEST_AMOUNT = 1e100  # so that weighted sums of squares stay finite
MAX_CLASSES = 1000  # learners hold a matrix of classes by classes
_MOST_INTEGER_CLASSES = 20
_FEWEST_IDS = 100
_ID_SHARE = 0.9
_CLEARLY_RARE = 0.35  # of the rows
_EVENT_WORD = re.compile(
    r"1|true|t|yes|y|pos(itive)?|bad|default(ed|er)?|delinquent|charge(d|off)|late|fraud(ulent)?|churn(ed)?|attrited"
    r"|died|dead|death|deceased|readmitted|malignant|sick|diseased?|abnormal|present|fail(ed|ure)?|event|spam|risky"
    r"|high|rejected|declined|denied"
)
_OTHER_WORD = re.compile(
    r"0|false|f|n|neg(ative)?|good|(re)?paid|current|performing|legit(imate)?|genuine|alive|survived|benign"
    r"|healthy|normal|absent|pass(ed)?|ham|safe|low|ok|approved|accepted|retained"
)


@dataclass(frozen=True)
class Labels:
    """`values` holds positions in `target.classes` (int64) or, for a regression, the numbers (float64)."""

    target: Target
    values: NDArray[Any]

    def take(self, rows: NDArray[Any]) -> "Labels":
        return Labels(self.target, self.values[rows])


def as_labels(column: Any, task: str | None = None, name: str | None = None) -> Labels:
    """Without a `task`, fractions or more than 20 distinct integers make a regression."""
    if isinstance(column, Labels):
        return column
    if task not in (None, *TASKS):
        raise RulecError(f"task must be one of {', '.join(TASKS)}; got {task!r}")
    own_name = getattr(column, "name", None)
    name = name or (own_name if isinstance(own_name, str) and own_name else "target")
    codes, distinct = _factorize(column, name)
    numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in distinct)
    whole = numeric and all(isinstance(value, int) or value.is_integer() for value in distinct)
    if task == "regression" or (task is None and numeric and not (whole and len(distinct) <= _MOST_INTEGER_CLASSES)):
        return Labels(Target(name), _numbers(distinct, name)[codes])
    if numeric and not whole:
        raise RulecError(f"target {name!r} holds fractions, which cannot be classes; use text, or a regression")
    if numeric and max(map(abs, distinct), default=0) >= LARGEST_EXACT:
        raise RulecError(f"target {name!r} holds integers too large to be classes; use text, or a regression")
    if len(distinct) > min(MAX_CLASSES, max(_FEWEST_IDS, _ID_SHARE * len(codes))):
        raise RulecError(
            f"target {name!r} has {len(distinct):,} different values in {len(codes):,} rows, as an id would; name "
            f"another column, or join rare classes. A target has at most {MAX_CLASSES:,}, and most of them must recur"
        )
    classes = [int(value) for value in distinct] if numeric else distinct
    if len(set(map(type, classes))) > 1 or not all(isinstance(label, str | int) for label in classes):
        raise RulecError(f"the classes of target {name!r} must be all text, all integers or all booleans")
    target = Target(name, tuple(sorted(classes)))
    return Labels(target, _positions(target, classes)[codes])


def labels_for(target: Target, column: Any) -> Labels:
    """Read a column as the values of a target that is already declared."""
    if isinstance(column, Labels):
        known = column.target.classes
        column = np.array(known, dtype=object)[column.values] if known else column.values
    codes, distinct = _factorize(column, target.name)
    return Labels(target, (_positions(target, distinct) if target.classes else _numbers(distinct, target.name))[codes])


def event_position(labels: Labels, cases: NDArray[np.float64] | None = None) -> int:
    """The class whose probability is the risk: the rarest or, where neither of two is clearly so, the one so named.

    In a grouped table, each row stands for its `cases`.
    """
    classes = labels.target.classes
    sizes = np.bincount(labels.values, cases, len(classes))
    if len(classes) > 2:
        sizes = np.where(sizes > 0, sizes, sizes.max() + 1)
    elif sizes.min() > _CLEARLY_RARE * sizes.sum() and (named := named_event(classes)) is not None:
        return named
    return len(sizes) - 1 - int(sizes[::-1].argmin())


def named_event(classes: Sequence[Label]) -> int | None:
    """Of two classes, the position of the one whose name marks it as the event. Of 1 and 2, either may be."""
    if len(classes) != 2 or (type(classes[0]) is int and not {0, -1}.intersection(classes)):
        return None
    first, second = map(_sounds_like_an_event, classes)
    return None if first == second else int(second > first)


def _sounds_like_an_event(label: Label) -> int:
    """1 for "bad" and "not paid", -1 for "good" and "no fraud", and 0 for a name that says neither."""
    words = re.findall(r"-?\d+|[a-z]+", str(label).lower())
    negations = [word for word in words if word in ("no", "not", "non")]
    words = [word for word in words if word not in negations]
    sense = -1 if any(map(_OTHER_WORD.fullmatch, words)) else int(any(map(_EVENT_WORD.fullmatch, words)))
    return (-sense or -1) if negations else sense


def _factorize(column: Any, name: str) -> tuple[NDArray[np.intp], list[Any]]:
    if isinstance(column, list | tuple) or not hasattr(column, "__len__"):
        column = np.array(column, object)  # NumPy would make text of a NaN among text
    if len(shape := getattr(column, "shape", (0,))) != 1:
        if shape[1:] != (1,):
            raise RulecError(f"the target must be one column, but it has shape {shape}")
        column = np.ma.ravel(column) if np.ma.isMaskedArray(column) else np.asarray(column)[:, 0]
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and not np.ma.isMaskedArray(column):
        codes, numbers = pd.factorize(np.asarray(column))
        distinct, absent = numbers.tolist(), codes < 0
    else:
        positions, values = factorized(name, column)
        absent = np.array([*map(is_missing, values), True])[positions]
        codes, used = pd.factorize(positions)
        distinct = [_plain(values[position]) for position in used.tolist() if position >= 0]
    if missing := int(absent.sum()):
        raise RulecError(f"target {name!r} is missing in {missing:,} of {len(codes):,} rows; leave those rows out")
    return codes, distinct


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":  # the item of a time may be its ticks
        return value.item()
    return str(value) if isinstance(value, pd.Interval) else float(value) if isinstance(value, Decimal) else value


def _numbers(distinct: list[Any], name: str) -> NDArray[np.float64]:
    for value in distinct:
        if not isinstance(value, int | float) or abs(value) == np.inf:
            raise RulecError(f"a regression needs finite numbers, but target {name!r} holds {value!r}")
        if abs(value) > LARGEST_AMOUNT:
            raise RulecError(f"target {name!r} holds {value!r}, which is beyond {LARGEST_AMOUNT:g}; rescale it")
    return np.array(distinct, np.float64)


def _positions(target: Target, distinct: list[Label]) -> NDArray[np.int64]:
    position = {label: index for index, label in enumerate(target.classes)}
    if unknown := [label for label in distinct if label not in position]:
        known = ", ".join(map(value_text, target.classes))
        raise RulecError(f"target {target.name!r} holds {unknown[0]!r}, which is not among the classes {known}")
    return np.array([position[label] for label in distinct], np.int64)
