"""Cost matrices: `costs[true, predicted]`, in the order of the target's classes."""

import math
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.base.files import csv_lines
from rulec.base.names import class_position
from rulec.tables.labels import Labels
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Target
from rulec_runtime.text import plain_text, value_text

Costs = NDArray[np.float64]


def weighted_costs(costs: Any, class_weight: Any, goal: Labels, weights: NDArray[np.float64] | None) -> Costs | None:
    """The user's costs, or else 1 for each mistake, times the weight of the true class. A regression has none."""
    matrix = 1 - np.eye(len(goal.target.classes)) if costs is None else cost_matrix(costs, goal.target)
    if class_weight is not None:
        matrix = matrix * _class_weights(class_weight, goal, weights)[:, None]
    return matrix if goal.target.classes else None


def cost_matrix(given: Any, target: Target) -> Costs:
    """Read and check a cost matrix, given as one of:

    - a square array, with a row per true class and a column per predicted class;
    - a data frame whose index and columns name the classes;
    - a mapping `{true: {predicted: cost}}` or `{(true, predicted): cost}`, in which a mistake left out costs 1;
    - the path of a CSV file that holds the array, perhaps with the classes in its first row and first column.
    """
    if not target.classes:
        raise RulecError(f"costs need classes, but target {target.name!r} is a number")
    if isinstance(given, str | PathLike):
        costs = _from_file(Path(given), target)
    elif isinstance(given, Mapping):
        costs = _from_mapping(given, target)
    elif isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        true = given.columns if isinstance(given.index, pd.RangeIndex) else given.index
        costs = _from_labelled(list(true), list(given.columns), given.to_numpy(), target)
    else:
        costs = _from_rows(given, target)
    if costs.diagonal().any():
        label = target.classes[int(costs.diagonal().argmax())]
        raise RulecError(f"the diagonal of the costs must be 0, but a right {value_text(label)} has a cost")
    if not costs.any():
        raise RulecError("the costs are all 0; at least one mistake must cost more than 0")
    return costs


def _from_file(path: Path, target: Target) -> Costs:
    rows = [[cell.strip() for cell in row] for row in csv_lines(path, "the costs")]
    try:
        return _from_lines(rows, target)
    except RulecError as error:
        raise RulecError(f"{path}: {error}") from None


def _from_lines(rows: list[list[str]], target: Target) -> Costs:
    if rows and len(rows[0]) == 1:
        raise RulecError("the costs must start on the first line, with commas between the cells")
    if len(rows) != len(target.classes) + 1:
        return _from_rows(rows, target)
    header, *body = rows
    if len(header) == len(body):  # only the columns are named, and the rows are in the same order
        return _from_labelled(header, header, body, target)
    return _from_labelled([row[0] for row in body], header[1:], [row[1:] for row in body], target)


def _from_mapping(given: Mapping[Any, Any], target: Target) -> Costs:
    costs = 1 - np.eye(len(target.classes))
    for key, value in given.items():
        if isinstance(value, Mapping):
            cells = [(key, predicted, cost) for predicted, cost in value.items()]
        elif isinstance(key, tuple) and len(key) == 2:
            cells = [(key[0], key[1], value)]
        else:
            raise RulecError("a mapping of costs is {true: {predicted: cost}} or {(true, predicted): cost}")
        for true, predicted, cost in cells:
            costs[class_position(target, true), class_position(target, predicted)] = _cost(cost)
    return costs


def _from_labelled(true: Sequence[Any], predicted: Sequence[Any], rows: Any, target: Target) -> Costs:
    costs = _from_rows(rows, target)
    orders = [[class_position(target, label) for label in labels] for labels in (true, predicted)]
    if any(sorted(order) != list(range(len(costs))) for order in orders):
        raise RulecError(f"the rows and the columns of the costs must each name every class once: {_names(target)}")
    return costs[np.ix_(np.argsort(orders[0]), np.argsort(orders[1]))]


def _from_rows(rows: Any, target: Target) -> Costs:
    cells, size = np.array(rows, dtype=object), len(target.classes)
    if cells.shape != (size, size):
        found = f"{cells.shape[0]} x {cells.shape[1]}" if cells.ndim == 2 else "no table with rows of one length"
        raise RulecError(
            f"the costs must be {size} x {size}, a row per true class and a column per predicted class, "
            f"in the order {_names(target)}; got {found}"
        )
    return np.array([[_cost(cell) for cell in row] for row in cells])


def _cost(cell: Any) -> float:
    try:
        cost = float(cell)
    except (TypeError, ValueError):
        cost = math.nan
    if not 0 <= cost < math.inf:
        raise RulecError(f"a cost must be a finite number of at least 0; got {cell!r}")
    return cost


def _class_weights(given: Any, goal: Labels, weights: NDArray[np.float64] | None) -> NDArray[np.float64]:
    target = goal.target
    if not target.classes:
        raise RulecError(f"class_weight needs classes, but target {target.name!r} is a number")
    if isinstance(given, str) and given == "balanced":
        totals = np.bincount(goal.values, weights, len(target.classes))
        return np.asarray(totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf))
    if isinstance(given, str) and all("=" in part for part in given.split(",")):
        given = dict(part.strip().rsplit("=", 1) for part in given.split(","))
    if not isinstance(given, Mapping):
        raise RulecError(f"class_weight must be 'balanced', a mapping, or text such as yes=5,no=1; got {given!r}")
    return _listed_weights(given, target)


def _listed_weights(given: Mapping[Any, Any], target: Target) -> NDArray[np.float64]:
    weights, positions = np.ones(len(target.classes)), [class_position(target, label) for label in given]
    try:
        weights[positions] = [float(weight) for weight in given.values()]
    except (TypeError, ValueError):
        weights[positions] = np.nan
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise RulecError(f"class weights must be finite numbers, not negative, and not all zero; got {dict(given)!r}")
    return weights


def _names(target: Target) -> str:
    return ", ".join(map(plain_text, target.classes))
