"""A forest of R's randomForest or RRF, as the rows of `getTree` in a CSV file: inTrees' node table."""

import json
import re
import warnings
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.ensembles.ensemble import LEAF, NUMERIC, Nodes
from rulec.ensembles.introspection import plain_labels
from rulec.ensembles.sample import InputSchema, distinct_values, holds_booleans, holds_categories
from rulec.importers.columns import Inputs
from rulec.importers.fitted import Fitted, ModelAnswers
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Bound, Label, Sum

_COLUMNS = ("left daughter", "right daughter", "split var", "split point", "status", "prediction")
_LEAF_STATUS = -1
_REGRESSION_SPLIT_STATUS = -3
_MOST_LEVELS = 53  # R packs the levels that go left into the bits of a double
_ADD_LEVELS = "write the table with the columns `levels` and `ordered`, as the manual's page on models shows"


@dataclass(frozen=True)
class Factor:
    """R cuts an ordered factor at a level's number; for any other, the split point's bits are the levels."""

    levels: list[Label]
    ordered: bool


@dataclass(frozen=True)
class NodeTable:
    """`trees` holds each tree's rows. Daughters count from 1 within a tree, and `variable` is a position from 0.

    A regression may have a `correction`: an intercept and a slope. Two classes may each have a share in `cutoff`.
    """

    trees: list[slice]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    variable: NDArray[np.int32]
    point: NDArray[np.float64]
    is_leaf: NDArray[np.bool_]
    value: NDArray[np.float64]
    classes: tuple[Label, ...]
    header: InputSchema
    factors: dict[int, Factor] | None
    correction: tuple[float, float] | None = None
    cutoff: tuple[float, ...] = ()


def load_node_table(path: Path) -> NodeTable:
    cells = pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")
    cells = cells.rename(columns=lambda name: re.sub(r"[._]", " ", name).lower()).rename(columns={"pred": "prediction"})
    if (absent := [name for name in _COLUMNS if name not in cells]) or cells.empty:
        lack = "rows" if cells.empty else f"column {absent[0]!r}"
        raise RulecError(f"{path} is not a node table as R's getTree gives it: it has no {lack}")
    status = _numbers(cells["status"])
    is_leaf = status == _LEAF_STATUS
    left, right, point = (_numbers(cells[name].mask(is_leaf, "0")) for name in (*_COLUMNS[:2], "split point"))
    variable, header = _variables(cells["split var"], is_leaf)
    listed = json.loads(cells["classes"][0], strict=False) if "classes" in cells else []
    value, classes = _leaves(cells["prediction"], is_leaf, bool((status == _REGRESSION_SPLIT_STATUS).any()), listed)
    factors = _listed_factors(cells[~is_leaf], variable[~is_leaf]) if "levels" in cells else None
    trees = _trees(left, right, is_leaf)
    daughters = left.astype(np.int32), right.astype(np.int32)
    correction = (float(cells["intercept"][0]), float(cells["slope"][0])) if "slope" in cells else None
    shares = dict(zip(listed, json.loads(cells["cutoff"][0]), strict=True)) if "cutoff" in cells else {}
    cutoff = tuple(float(shares[str(name)]) for name in classes) if len(set(shares.values())) > 1 else ()
    if len(cutoff) > 2:
        raise RulecError(
            "this forest divides the votes for its classes by a cutoff for each, which rules can state only for two "
            "classes; set forest$forest$cutoff to equal shares, and write the table again"
        )
    return NodeTable(trees, *daughters, variable, point, is_leaf, value, classes, header, factors, correction, cutoff)


def header(table: NodeTable) -> InputSchema:
    return table.header


def read(table: NodeTable, inputs: Inputs) -> Fitted:
    factors = _factors_of_sample(table, inputs) if table.factors is None else _as_in_sample(table.factors, inputs)
    _question_numbers(table, factors, inputs)
    unordered = [place for place, factor in factors.items() if not factor.ordered]
    by_set = ~table.is_leaf & np.isin(table.variable, unordered)
    for position, factor in factors.items():
        points = table.point[by_set & (table.variable == position)]
        if (points % 1).any() or (points < 0).any() or (points >= 2 ** min(len(factor.levels), _MOST_LEVELS)).any():
            name = inputs.columns[position].raw.name
            raise RulecError(f"the splits on {name!r} do not fit its {len(factor.levels)} levels; {_ADD_LEVELS}")
    masks, which = np.unique(table.point[by_set].astype(np.int64), return_inverse=True)
    members = np.full(len(by_set), NUMERIC, np.int32)
    members[by_set] = which
    threshold = table.point - np.isin(table.variable, list(factors))  # R numbers levels from 1
    trees = [
        Nodes(
            left=np.where(table.is_leaf[rows], LEAF, table.left[rows] - 1),
            right=np.where(table.is_leaf[rows], LEAF, table.right[rows] - 1),
            feature=table.variable[rows],
            threshold=threshold[rows],
            members=members[rows],
            missing_left=np.zeros_like(by_set[rows]),
            value=table.value[rows, 1:] if table.cutoff else table.value[rows],
            cover=np.full(len(threshold[rows]), np.nan),
        )
        for rows in table.trees
    ]
    return Fitted(
        trees,
        _total(table),
        table.classes,
        partial(_predict, table, factors, by_set),
        code_sets=[[code for code in range(_MOST_LEVELS) if mask >> code & 1] for mask in masks.tolist()],
        categories={position: factor.levels for position, factor in factors.items()},
        takes_missing=False,
        takes_missing_categories=False,
        takes_unseen=False,
    )


def _total(table: NodeTable) -> Sum:
    count = len(table.trees)
    if table.cutoff:
        votes = np.arange(count + 1)
        needed = votes[votes / count / table.cutoff[1] > (count - votes) / count / table.cutoff[0]][0]
        return Sum((0.0,), divisor=float(count), cutoff=Bound(float(needed / count), closed=True))
    total = Sum((0.0,) * table.value.shape[1], divisor=float(count))
    return replace(total, scale=table.correction[1], bias=table.correction[:1]) if table.correction else total


def _numbers(cells: "pd.Series[str]") -> NDArray[np.float64]:
    if stray := [cell for cell in cells.unique() if not _is_number(cell)]:
        raise RulecError(f"column {cells.name!r} of the node table must hold numbers, but holds {stray[0]!r}")
    return np.array(list(map(float, cells)))


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", cell))


def _trees(left: NDArray[np.float64], right: NDArray[np.float64], is_leaf: NDArray[np.bool_]) -> list[slice]:
    """A binary tree ends at the first row where its leaves outnumber its splits, so trees need no numbers."""
    surplus = np.maximum.accumulate(np.cumsum(np.where(is_leaf, 1, -1)).clip(min=0))
    ends = (np.flatnonzero(np.diff(surplus, prepend=0)) + 1).tolist()
    trees = list(map(slice, [0, *ends], [*ends, len(is_leaf)]))
    if ends and ends[-1] == len(is_leaf):
        trees.pop()
    for number, rows in enumerate(trees, 1):
        splits = np.flatnonzero(~is_leaf[rows])
        daughters = np.array([left[rows][splits], right[rows][splits]])
        each_once = np.array_equal(np.sort(daughters, axis=None), np.arange(2, rows.stop - rows.start + 1))
        if not each_once or (daughters <= splits + 1).any():
            raise RulecError(
                f"tree {number} of the node table, from row {rows.start + 1:,} on, is not a whole tree; "
                "give every row of getTree, in order, one tree after another"
            )
    return trees


def _variables(cells: "pd.Series[str]", is_leaf: NDArray[np.bool_]) -> tuple[NDArray[np.int32], InputSchema]:
    """Names or, without labelVar, column numbers."""
    codes, names = pd.factorize(cells[~is_leaf])
    variable = np.zeros(len(cells), np.int32)
    if all(re.fullmatch(r"[1-9][0-9]{0,5}", name) for name in names):
        variable[~is_leaf] = np.array([int(name) - 1 for name in names], np.int32)[codes]
        return variable, InputSchema(int(variable.max()) + 1, open_ended=True)
    variable[~is_leaf] = codes
    return variable, InputSchema(len(names), list(names))


def _leaves(
    cells: "pd.Series[str]", is_leaf: NDArray[np.bool_], is_regression: bool, listed: list[str]
) -> tuple[NDArray[np.float64], tuple[Label, ...]]:
    """What each leaf adds: its number, or a vote for its class."""
    distinct = list(dict.fromkeys([*listed, *cells[is_leaf].unique()]))
    are_integers = all(map(_is_whole, distinct))
    has_split_predictions = not set(cells[~is_leaf]) <= {"0", "NA", ""}
    if is_regression or (has_split_predictions and all(map(_is_number, distinct))):
        return _numbers(cells.where(is_leaf, "0"))[:, None], ()
    names = sorted(distinct, key=int if are_integers else str)
    votes = (cells.to_numpy(object)[:, None] == np.array(names, object)) & is_leaf[:, None]
    return votes.astype(np.float64), tuple(map(int if are_integers else str, names))


def _listed_factors(splits: pd.DataFrame, variable: NDArray[np.int32]) -> dict[int, Factor]:
    ordered = splits["ordered"] if "ordered" in splits else [""] * len(splits)
    listed = {
        position: (levels, flag)
        for position, levels, flag in zip(variable.tolist(), splits["levels"], ordered, strict=True)
        if levels not in ("", "NA")
    }
    return {
        position: Factor(
            plain_labels(json.loads(levels, strict=False), "the levels of a factor"), flag.upper() == "TRUE"
        )
        for position, (levels, flag) in listed.items()
    }


def _as_in_sample(factors: dict[int, Factor], inputs: Inputs) -> dict[int, Factor]:
    """R's levels are always text. Where the user's rows hold them as numbers or booleans, so do the rules."""
    typed = dict(factors)
    for (position, factor), column in zip(factors.items(), inputs.examples(factors) or [], strict=False):
        texts = list(map(str, factor.levels))
        if holds_booleans(column) and set(texts) <= {"FALSE", "TRUE"}:
            typed[position] = replace(factor, levels=[text == "TRUE" for text in texts])
        elif (found := distinct_values(column)) and not isinstance(found[0], str) and all(map(_is_whole, texts)):
            typed[position] = replace(factor, levels=list(map(int, texts)))
    return typed


def _is_whole(text: str) -> bool:
    return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text))


def _question_numbers(table: NodeTable, factors: dict[int, Factor], inputs: Inputs) -> None:
    """R turns text, and an ordered factor in a formula, into the numbers of its levels, and forgets that it did."""
    numeric = [place for place in np.unique(table.variable[~table.is_leaf]).tolist() if place not in factors]
    for position, column in zip(numeric, inputs.examples(numeric) or [], strict=False):
        name = inputs.columns[position].raw.name
        points = table.point[~table.is_leaf & (table.variable == position)]
        if holds_categories(column):
            raise RulecError(
                f"the forest reads {name!r} as a number, but your rows hold categories; make it a factor before "
                "fitting, and give write_node_table the training data"
            )
        found = distinct_values(column)
        are_ranks = len(found) > 1 and not (points % 0.5).any() and points.min() > 1 and points.max() < len(found)
        if are_ranks and (points.min() < found[0] or points.max() > found[-1]):
            message = (
                f"the splits on {name!r} lie outside its values, as those on a factor's levels would; it is read as a "
                "number. If it is an ordered factor, give write_node_table the training data"
            )
            warnings.warn(message, RulecWarning, stacklevel=2)


def _factors_of_sample(table: NodeTable, inputs: Inputs) -> dict[int, Factor]:
    """`getTree` alone does not say which variables are factors, so the user's rows have to."""
    used = np.unique(table.variable[~table.is_leaf]).tolist()
    is_whole = {place: not (table.point[~table.is_leaf & (table.variable == place)] % 1).any() for place in used}
    name_of = {position: inputs.columns[position].raw.name for position in used}
    examples = inputs.examples(used)
    if examples is None:
        if doubtful := [repr(name_of[position]) for position in used if is_whole[position]]:
            message = f"{', '.join(doubtful)} may be factors, but are read as numbers; if they are, {_ADD_LEVELS}"
            warnings.warn(message, RulecWarning, stacklevel=2)
        return {}
    factors = {
        position: Factor(distinct_values(column), ordered=not is_whole[position])
        for position, column in zip(used, examples, strict=True)
        if holds_categories(column)
    }
    for position, factor in factors.items():
        texts = [level for level in factor.levels if isinstance(level, str)]
        if texts == sorted(texts) != sorted(texts, key=lambda text: re.sub(r"[\W_]", "", text).casefold()):
            raise RulecError(f"R's order of the levels of {name_of[position]!r} depends on its locale; {_ADD_LEVELS}")
    if factors:
        listed = ", ".join(repr(name_of[position]) for position in factors)
        message = f"the levels of {listed} are taken from the data, which must hold just those that R saw"
        warnings.warn(message, RulecWarning, stacklevel=2)
    return factors


def _predict(table: NodeTable, factors: dict[int, Factor], by_set: NDArray[np.bool_], rows: Any) -> ModelAnswers:
    """R is not at hand, so the check is against this plain walk of the table, which shares nothing with `read`."""
    frame = pd.DataFrame(rows)
    columns = [
        pd.Index(factors[place].levels).get_indexer(pd.Index(column)) + 1 if place in factors else column
        for place, (_, column) in enumerate(frame.items())
    ]
    values = np.array(columns, np.float64)
    every_row = np.arange(len(frame))
    if np.isnan(values).any() or not values[list(factors)].all():
        raise ValueError("R takes neither missing values nor new levels")
    sums = np.zeros((len(frame), table.value.shape[1]))
    for tree in table.trees:
        node = np.full(len(frame), tree.start)
        while not table.is_leaf[node].all():
            value = values[table.variable[node], every_row]
            point = table.point[node]
            in_set = np.floor(point / 2 ** (np.where(by_set[node], value, 1) - 1)) % 2 == 1
            daughter = np.where(np.where(by_set[node], in_set, value <= point), table.left[node], table.right[node])
            node = np.where(table.is_leaf[node], node, tree.start + daughter - 1)
        sums += table.value[node]
    scores = sums / len(table.trees)
    if table.correction:
        scores = table.correction[0] + table.correction[1] * scores
    if table.cutoff:
        return ModelAnswers(np.array(table.classes, object)[(scores / table.cutoff).argmax(axis=1)], scores[:, 1])
    return ModelAnswers(
        np.array(table.classes, object)[scores.argmax(axis=1)] if table.classes else scores[:, 0], scores
    )
