"""Restate an estimator's splits as tests of raw columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace

import numpy as np
from numpy.typing import NDArray

from rulec.ensembles.ensemble import LEAF, NUMERIC, Ensemble, Nodes, join_trees
from rulec.ensembles.introspection import plain_labels
from rulec.ensembles.sample import holds_booleans
from rulec.importers.columns import Derived, Inexact, Inputs, Jumps, RawColumn, positions_in
from rulec.importers.fitted import Fitted, MissingBand
from rulec.importers.integrity import require_whole
from rulec.importers.intervals import Span, missing_spans, sides_of
from rulec.language.limits import MAX_RULES
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Target
from rulec_runtime.values import is_missing


def fold(name: str, fitted: Fitted, inputs: Inputs, raws: Sequence[RawColumn]) -> Ensemble:
    """The ensemble over `raws`, which include every raw column that reaches the estimator."""
    if not fitted.trees:
        raise RulecError(f"this {name} has no trees")
    require_whole(fitted.trees, len(inputs.columns), len(fitted.code_sets))
    given, roots = join_trees(fitted.trees)
    band = fitted.band or MissingBand(0.0, 0.0, np.zeros(len(given.left), np.bool_))
    columns = _with_native_categories(fitted, given, inputs.columns)
    note_booleans(columns, inputs)
    note_refusals(fitted, columns, raws)
    position_of = {raw: position for position, raw in enumerate(raws)}
    nodes = replace(
        given,
        feature=np.array([position_of[column.raw] for column in columns], np.int32)[given.feature],
        left=given.left.copy(),
        right=given.right.copy(),
        threshold=given.threshold.copy(),
        members=np.full(len(given.left), NUMERIC, np.int32),
        missing_left=given.missing_left.copy(),
    )
    sets = _Sets(max(len(raw.levels) for raw in raws) + 1)
    numbers: dict[RawColumn, list[tuple[Derived, NDArray[np.intp]]]] = {}
    for position, splits in _splits_by_column(given):
        column = columns[position]
        if column.raw.is_categorical:
            _fold_categories(column, splits, given, band, fitted.code_sets, nodes, sets)
        elif (given.members[splits] != NUMERIC).any():
            raise Inexact(f"the bins of column {column.raw.name!r} are read as categories; leave them as numbers")
        else:
            numbers.setdefault(column.raw, []).append((column, splits))
    spans: dict[RawColumn, list[Span]] = {}
    cuts: dict[int, list[float]] = {}
    for raw, uses in numbers.items():
        if not is_missing(raw.blank) or any(column.steps or band.nodes[splits].any() for column, splits in uses):
            found = [sides_of(column, splits, given, band) for column, splits in uses]
            spans[raw] = missing_spans(raw, found)
            for sides in found:
                cuts |= sides.restate(nodes)
    features = tuple(feature_of(raw, spans.get(raw, [])) for raw in raws)
    nodes, roots = _with_chains(nodes, roots, cuts)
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
            columns[position].raw.lists_all = False
            columns[position] = replace(columns[position], is_encoded=True)
    return columns


def note_booleans(columns: Sequence[Derived], inputs: Inputs) -> None:
    """Models read true and false as 1 and 0. Where the user's rows show a boolean, the rules say so."""
    numeric = {column.raw: column.raw.name_in_sample for column in columns if not column.raw.is_categorical}
    if inputs.sample and numeric:
        frame = inputs.sample.read(list(map(str, numeric.values())))
        for (raw, name), dtype in zip(numeric.items(), frame.dtypes, strict=True):
            if dtype.kind not in "fiu" and holds_booleans(frame[name]):
                raw.add_levels([False, True])


def note_refusals(fitted: Fitted, columns: Sequence[Derived], raws: Sequence[RawColumn]) -> None:
    """Record the values on which the model gives no answer, so that it is not asked about them."""
    for position, column in enumerate(columns):
        if position in fitted.categories:
            column.raw.takes_missing &= fitted.takes_missing_categories
            column.raw.takes_unseen &= fitted.takes_unseen
        elif not fitted.takes_missing:
            column.raw.complete.append(column)
    for raw in raws:
        refused = raw.refuses(raw.cases() if raw.is_categorical else np.array([raw.blank], np.float64))
        raw.takes_unseen &= not (raw.is_categorical and refused[-2])
        raw.takes_missing &= not refused[-1]


def _fold_categories(
    column: Derived,
    splits: NDArray[np.intp],
    given: Nodes,
    band: MissingBand,
    code_sets: Sequence[Sequence[int]],
    folded: Nodes,
    sets: _Sets,
) -> None:
    raw = column.raw
    if raw.kind is Kind.INTEGER and (column.is_binned or not (column.is_encoded or isinstance(column.shape, Jumps))):
        raise both_ways(raw)
    values = column(raw.cases()).astype(np.float64)
    keys = np.column_stack([part[splits] for part in (given.threshold, given.members, given.missing_left, band.nodes)])
    _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    rows = []
    missing_left = []
    for node in splits[first].tolist():
        if given.members[node] == NUMERIC:
            present_left = values <= given.threshold[node]
        else:
            present_left = np.isin(np.trunc(values), code_sets[given.members[node]])
        goes_left = np.where(band.is_absent(values, node), given.missing_left[node], present_left)
        rows.append(sets.row(goes_left[:-1]))
        missing_left.append(goes_left[-1])
    folded.members[splits], folded.missing_left[splits] = np.array(rows)[which], np.array(missing_left)[which]
    folded.threshold[splits] = 0.0


def both_ways(raw: RawColumn) -> Inexact:
    return Inexact(
        f"the pipeline uses column {raw.name!r} both as categories and as a number, and a rule's feature is "
        "one or the other; give it a copy of the column under another name for one of the two"
    )


def feature_of(raw: RawColumn, spans: Sequence[Span] = ()) -> Feature:
    if raw.is_categorical:
        stand_ins = [] if is_missing(raw.blank) or raw.kind is Kind.BOOLEAN else [raw.blank]
        members = plain_labels(stand_ins, f"the missing values of column {raw.name!r}")
        return Feature(raw.name, raw.kind, missing_members=tuple(members))
    stand_in = [] if is_missing(raw.blank) else [(float(raw.blank), float(raw.blank))]
    return Feature(raw.name, Kind.NUMBER, (*stand_in, *spans))


Reach = tuple[float, float, bool]
"""What of a feature can reach a node: the numbers above one and up to another, and perhaps missing values."""

_ANYTHING = (-math.inf, math.inf, True)


def _with_chains(
    nodes: Nodes, roots: NDArray[np.int32], cuts: Mapping[int, Sequence[float]]
) -> tuple[Nodes, NDArray[np.int32]]:
    """Splits that change sides more than once along a raw column, as chains of plain thresholds.

    `cuts` has their rising cuts, between which numbers go left, right, left and so on.
    """
    if not cuts:
        return nodes, roots
    graph = _taken(nodes, [*range(len(nodes.left)), *(split for split, rising in cuts.items() for _ in rising[1:])])
    spare = len(nodes.left)
    for split, rising in cuts.items():
        children = nodes.left[split], nodes.right[split]
        chain = [split, *range(spare, spare := spare + len(rising) - 1), children[len(rising) % 2]]
        for place, (node, cut) in enumerate(zip(chain, rising, strict=False)):
            graph.threshold[node], graph.left[node], graph.right[node] = cut, children[place % 2], chain[place + 1]
        graph.missing_left[chain[1]] = True  # a missing value that passed the first cut is bound for the right
    return _unshared(graph, roots, set(nodes.feature[list(cuts)].tolist()))


def _taken(nodes: Nodes, positions: Sequence[int]) -> Nodes:
    return Nodes(**{part.name: getattr(nodes, part.name)[np.array(positions)] for part in fields(Nodes)})


def _unshared(graph: Nodes, roots: NDArray[np.int32], watched: set[int]) -> tuple[Nodes, NDArray[np.int32]]:
    """Copy each node once for every path to it, leaving out the splits of `watched` features that the path settles."""
    left, right, feature = graph.left.tolist(), graph.right.tolist(), graph.feature.tolist()
    threshold = graph.threshold.tolist()
    missing_left = graph.missing_left.tolist()
    copied: list[int] = []
    right_of: list[int] = []
    starts = []
    for root in roots.tolist():
        starts.append(len(copied))
        pending: list[tuple[int, int | None, dict[int, Reach]]] = [(root, None, {})]
        while pending:
            node, parent, reach = pending.pop()
            ways = [] if left[node] == LEAF else [(right[node], reach), (left[node], reach)]
            if ways and feature[node] in watched:
                low, high, blank = reach.get(feature[node], _ANYTHING)
                above = (max(low, threshold[node]), high, blank and not missing_left[node])
                below = (low, min(high, threshold[node]), blank and missing_left[node])
                parts = ((right[node], above), (left[node], below))
                ways = [(child, reach | {feature[node]: part}) for child, part in parts if part[0] < part[1] or part[2]]
            if len(ways) == 1:
                pending.append((ways[0][0], parent, reach))
                continue
            if parent is not None:
                right_of[parent] = len(copied)
            if ways:  # the left child is copied next, and so needs no link
                pending += [(ways[0][0], len(copied), ways[0][1]), (ways[1][0], None, ways[1][1])]
            copied.append(node)
            right_of.append(LEAF)
            if len(copied) > 2 * MAX_RULES:
                raise Inexact(
                    "this pipeline sends several ranges of one column the same way (one-hot bins, or numbers that "
                    f"count as missing after an imputer), and rules for that would pass the limit of {MAX_RULES:,}. "
                    "Fit it again with shallower trees, encode='ordinal', no imputer, or sparse_threshold=0"
                )
    rights = np.array(right_of, np.int32)
    lefts = np.where(rights == LEAF, LEAF, np.arange(1, len(copied) + 1)).astype(np.int32)
    nodes = _taken(graph, copied)
    cover = nodes.cover / np.bincount(copied)[copied]  # a leaf's copies share its rows
    return replace(nodes, left=lefts, right=rights, cover=cover), np.array(starts, np.int32)
