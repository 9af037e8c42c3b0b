"""Restate an estimator's splits as tests of raw columns.

A model may read some numbers as missing: XGBoost's `missing`, the zeros of a sparse matrix, LightGBM's zero band.
Where they go the way of NaN, the feature declares them missing. After an imputer they do not, and each split
that would misplace them takes a detour.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.bisection import last_at_most
from rulec.ensembles.columns import Derived, Inexact, Inputs, RawColumn, plain_labels, positions_in
from rulec.ensembles.ensemble import LEAF, NUMERIC, Ensemble, Nodes, join_trees
from rulec.ensembles.fitted import Band, Fitted
from rulec.ensembles.sample import holds_booleans
from rulec.language.limits import MAX_RULES
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Target
from rulec_runtime.values import is_missing


@dataclass(frozen=True)
class Gaps:
    """At each node, raw values above `low` and at most `high` go left if `left`, whatever the threshold says."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    left: NDArray[np.bool_]


def fold(name: str, fitted: Fitted, inputs: Inputs, raws: Sequence[RawColumn]) -> Ensemble:
    """The ensemble over `raws`, which include every raw column that reaches the estimator."""
    if not fitted.trees:
        raise RulecError(f"this {name} has no trees")
    own, roots = join_trees(fitted.trees)
    band = fitted.band or Band(0.0, 0.0, np.zeros(len(own.left), np.bool_))
    columns = _with_native_categories(fitted, own, inputs.columns)
    _note_booleans(columns, inputs)
    _note_refusals(fitted, columns)
    position_of = {raw: position for position, raw in enumerate(raws)}
    nodes = replace(
        own,
        feature=np.array([position_of[column.raw] for column in columns], np.int32)[own.feature],
        threshold=own.threshold.copy(),
        members=np.full(len(own.left), NUMERIC, np.int32),
        missing_left=own.missing_left.copy(),
    )
    gaps = Gaps(np.zeros(len(own.left)), np.zeros(len(own.left)), own.missing_left)
    sets = _Sets(max(len(raw.levels) for raw in raws) + 1)
    for position, splits in _splits_by_column(own):
        column = columns[position]
        if column.raw.is_categorical:
            _fold_categories(column, splits, own, band, fitted.code_sets, nodes, sets)
        else:
            _fold_numbers(column, splits, own, band, nodes, gaps)
    ranges = {position: declared_range(nodes, gaps, splits) for position, splits in _splits_by_column(nodes)}
    features = tuple(_feature(raw, ranges.get(position)) for position, raw in enumerate(raws))
    nodes, roots = with_detours(nodes, roots, gaps, [position for position, found in ranges.items() if found])
    in_turn = np.arange(len(roots)) % (len(fitted.total.start) // nodes.value.shape[1])
    slots = np.array(in_turn if fitted.slots is None else fitted.slots, np.int32)
    levels = tuple(tuple(raw.levels) for raw in raws)
    target = Target("target", fitted.classes)
    return Ensemble(name, features, levels, target, fitted.total, nodes, roots, slots, sets.table())


class _Sets:
    """The distinct sets of levels that go left."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._row_of: dict[bytes, int] = {}

    def row(self, goes_left: NDArray[np.bool_]) -> int:
        """`goes_left` ends with the side of an unseen category, which fills the rest of the row."""
        flags = goes_left.tobytes()
        return self._row_of.setdefault(flags.ljust(self._width, flags[-1:]), len(self._row_of))

    def table(self) -> NDArray[np.bool_]:
        return np.frombuffer(b"".join(self._row_of), np.bool_).reshape(-1, self._width).copy()


def _splits_by_column(nodes: Nodes) -> Iterator[tuple[int, NDArray[np.intp]]]:
    splits = np.flatnonzero(nodes.left != LEAF)
    columns = nodes.feature[splits]
    counts = np.bincount(columns)
    order = np.argsort(columns.astype(np.min_scalar_type(len(counts))), kind="stable")  # small types sort by radix
    groups = np.split(splits[order], counts.cumsum()[:-1])
    return ((column, group) for column, group in enumerate(groups) if len(group))


def _with_native_categories(fitted: Fitted, nodes: Nodes, columns: Sequence[Derived]) -> list[Derived]:
    """The columns as the trees see them: after the estimator has turned its own categories into codes."""
    columns = list(columns)
    for position, categories in fitted.categories.items():
        columns[position].declare(categories)
        codes = np.append(np.arange(len(categories)), fitted.unseen_code)
        columns[position] = columns[position].then(positions_in(categories), is_encoded=True).then(codes.take)
    for position, splits in _splits_by_column(nodes) if fitted.code_sets else ():
        members = [row for row in np.unique(nodes.members[splits]).tolist() if row != NUMERIC]
        if members and not columns[position].is_encoded:
            listed = {code for row in members for code in fitted.code_sets[row]}
            if fitted.band and fitted.band.low < round(fitted.band.high) <= fitted.band.high:
                listed.add(round(fitted.band.high))
            columns[position].declare(sorted(listed) or [0])
            columns[position] = replace(columns[position], is_encoded=True)
    return columns


def _note_booleans(columns: Sequence[Derived], inputs: Inputs) -> None:
    """Models read true and false as 1 and 0. Where the user's rows show a boolean, the rules say so."""
    numeric = {column.raw: column.raw.name_in_sample for column in columns if not column.raw.is_categorical}
    if inputs.sample and numeric:
        frame = inputs.sample.read(list(map(str, numeric.values())))
        for (raw, name), dtype in zip(numeric.items(), frame.dtypes, strict=True):
            if dtype.kind not in "fiu" and holds_booleans(frame[name]):
                raw.add_levels([False, True])


def _note_refusals(fitted: Fitted, columns: Sequence[Derived]) -> None:
    """Record the values on which the estimator gives no answer, so that it is not asked about them."""
    for position, column in enumerate(columns):
        raw = column.raw
        if position in fitted.categories:
            raw.takes_missing &= fitted.takes_missing_categories
            raw.takes_unseen &= fitted.takes_unseen
        elif not fitted.takes_missing:
            values = column(raw.cases() if raw.is_categorical else np.array([0.0, raw.blank], np.float64))
            raw.takes_unseen &= not is_missing(values[-2])
            raw.takes_missing &= not is_missing(values[-1])


def _goes_left(
    values: NDArray[Any], nodes: Nodes, band: Band, splits: Any, present_left: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    absent = np.isnan(values) | (band.nodes[splits] & (values > band.low) & (values <= band.high))
    return np.where(absent, nodes.missing_left[splits], present_left)


def _fold_categories(
    column: Derived,
    splits: NDArray[np.intp],
    own: Nodes,
    band: Band,
    code_sets: Sequence[Sequence[int]],
    folded: Nodes,
    sets: _Sets,
) -> None:
    raw = column.raw
    if not column.is_encoded and raw.kind is Kind.INTEGER and _varies_with_value(column):
        raise Inexact(
            f"the pipeline uses column {raw.name!r} both as categories and as a number, and a rule's feature is "
            "one or the other; give it a copy of the column under another name for one of the two"
        )
    values = column(raw.cases()).astype(np.float64)
    keys = np.column_stack([part[splits] for part in (own.threshold, own.members, own.missing_left, band.nodes)])
    _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    rows, missing_left = [], []
    for node in splits[first].tolist():
        if own.members[node] == NUMERIC:
            present_left = values <= own.threshold[node]
        else:
            present_left = np.isin(np.trunc(values), code_sets[own.members[node]])
        goes_left = _goes_left(values, own, band, node, present_left)
        rows.append(sets.row(goes_left[:-1]))
        missing_left.append(goes_left[-1])
    folded.members[splits], folded.missing_left[splits] = np.array(rows)[which], np.array(missing_left)[which]
    folded.threshold[splits] = 0.0


def _varies_with_value(column: Derived) -> bool:
    """False for an imputer's flag, which only tells missing from present."""
    low, high = column(np.array([-1e30, 1e30]))
    return bool(low != high)


def _fold_numbers(column: Derived, splits: NDArray[np.intp], own: Nodes, band: Band, folded: Nodes, gaps: Gaps) -> None:
    bounds = np.append(own.threshold[splits], [band.low, band.high])
    if column.steps:
        limits, which = np.unique(bounds, return_inverse=True)
        bounds = last_at_most(column, limits)[which]
    folded.threshold[splits] = bounds[:-2]
    banded = splits[band.nodes[splits]]
    gaps.low[banded], gaps.high[banded] = bounds[-2:]
    blank = column(np.array([column.raw.blank], np.float64)).astype(np.float64)
    folded.missing_left[splits] = _goes_left(blank, own, band, splits, blank <= own.threshold[splits])


def _feature(raw: RawColumn, missing_range: tuple[float, float] | None) -> Feature:
    stand_ins = [] if is_missing(raw.blank) else [raw.blank]
    if raw.is_categorical:
        members = plain_labels(stand_ins, f"the missing values of column {raw.name!r}")
        return Feature(raw.name, raw.kind, missing_members=tuple(members))
    ranges = [(float(value), float(value)) for value in stand_ins] + ([missing_range] if missing_range else [])
    return Feature(raw.name, Kind.NUMBER, tuple(ranges))


def declared_range(nodes: Nodes, gaps: Gaps, splits: NDArray[np.intp]) -> tuple[float, float] | None:
    """The closed range that a feature with these splits should declare missing, if one serves."""
    misplaced = splits[_misplaces(nodes, gaps, splits)]
    if not len(misplaced):
        return None
    low, high = float(gaps.low[misplaced[0]]), float(gaps.high[misplaced[0]])
    has_gap = gaps.low[splits] < gaps.high[splits]
    missing_left, threshold = nodes.missing_left[splits], nodes.threshold[splits]
    like_nan = np.where(
        has_gap,
        (gaps.low[splits] == low) & (gaps.high[splits] == high) & (gaps.left[splits] == missing_left),
        np.where(missing_left, high <= threshold, low >= threshold),
    )
    if not like_nan.all() or not math.isfinite(high - low):
        return None
    return math.nextafter(low, math.inf) + 0.0, high


def with_detours(
    nodes: Nodes, roots: NDArray[np.int32], gaps: Gaps, declared: Sequence[int]
) -> tuple[Nodes, NDArray[np.int32]]:
    """Trees in which plain thresholds send each gap its way, except on the features that declare it missing."""
    splits = np.flatnonzero((nodes.left != LEAF) & ~np.isin(nodes.feature, declared))
    splits = splits[_misplaces(nodes, gaps, splits)]
    if not len(splits):
        return nodes, roots
    count = len(nodes.left)
    graph = _taken(nodes, np.concatenate([np.arange(count), splits, splits]))
    second, third = count + np.arange(2 * len(splits)).reshape(2, -1)
    left, right, threshold = nodes.left[splits], nodes.right[splits], nodes.threshold[splits]
    low, high, gap_left = gaps.low[splits], gaps.high[splits], gaps.left[splits]
    # Three cuts in a row, whose four stretches lead left, right, left and right.
    graph.threshold[splits] = np.where(gap_left, threshold, low)
    graph.threshold[second] = np.where(gap_left, low, high)
    graph.threshold[third] = np.where(gap_left, high, threshold)
    graph.right[splits], graph.left[second], graph.right[second] = second, right, third
    graph.left[third], graph.missing_left[second] = left, True
    return _unshared(graph, roots)


def _misplaces(nodes: Nodes, gaps: Gaps, splits: NDArray[np.intp]) -> NDArray[np.bool_]:
    low, high, threshold = gaps.low[splits], gaps.high[splits], nodes.threshold[splits]
    return np.asarray((low < high) & np.where(gaps.left[splits], high > threshold, low < threshold))


def _taken(nodes: Nodes, positions: NDArray[np.intp]) -> Nodes:
    return Nodes(**{part.name: getattr(nodes, part.name)[positions] for part in fields(Nodes)})


def _unshared(graph: Nodes, roots: NDArray[np.int32]) -> tuple[Nodes, NDArray[np.int32]]:
    """Copy each node once for every path to it. Each tree keeps its nodes together, parents before children."""
    levels, trees = [roots], [np.arange(len(roots))]
    while len(inner := np.flatnonzero(graph.left[levels[-1]] != LEAF)):
        levels.append(np.column_stack([graph.left[levels[-1][inner]], graph.right[levels[-1][inner]]]).ravel())
        trees.append(np.repeat(trees[-1][inner], 2))
        if sum(map(len, levels)) > 2 * MAX_RULES:
            raise Inexact(
                "this pipeline imputes missing values and then has the model read zeros, or another number, as "
                f"missing; rules for both would pass the limit of {MAX_RULES:,}. Drop the imputer, or make the "
                "matrix dense with sparse_threshold=0, and fit it again"
            )
    nodes = _taken(graph, np.concatenate(levels))
    is_split = nodes.left != LEAF
    first_child = np.where(is_split, len(roots) + 2 * np.cumsum(is_split) - 2, 0)
    order = np.argsort(np.concatenate(trees), kind="stable")
    place = np.argsort(order).astype(np.int32)
    left, right = (np.where(is_split, place[first_child + side], LEAF) for side in (0, 1))
    return _taken(replace(nodes, left=left, right=right), order), place[: len(roots)]
