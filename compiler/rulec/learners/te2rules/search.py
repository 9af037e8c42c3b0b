"""Steps 1 to 4: Apriori over the nodes of different trees, keeping the combinations that make precise rules."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base import progress
from rulec.coverage.bitsets import count
from rulec.coverage.conditions import EMPTY, Conditions, Terms, distinct_rows, each_once
from rulec.coverage.counting import Ids
from rulec.coverage.paths import walk
from rulec.coverage.readable import readable
from rulec.ensembles.ensemble import Ensemble
from rulec.learners.task import Task
from rulec.learners.te2rules.covering import drop_terms, reached, widest
from rulec.learners.te2rules.joining import (
    COLUMNS,
    LEFT,
    POSITIVES,
    RIGHT,
    ROWS,
    SLACK,
    UNEXPLAINED,
    Joiner,
    Level,
    Side,
    split_sides,
)
from rulec.learners.te2rules.options import Te2RulesOptions
from rulec.tables.table import Table

MAX_NODES = 64_000
_BITSET_BYTES = 400 * 2**20
MAX_ACCEPTED = 300_000  # combinations kept of those that a stage accepts
MAX_OPEN = 2_000_000  # combinations that a stage hands to the next
_MAX_PAIRS = 200_000_000
_MAX_PAIRS_OF_FOREST = 20_000_000  # with no model the aim is noisy labels, which more search only overfits
_MAX_PAIRS_TIMES_ROWS = 10**12  # a pair costs a pass over the rows, so a larger table gets fewer


@dataclass(frozen=True)
class Items:
    """The distinct conditions that lead to nodes, shallowest first, and the trees in which each does.

    `places` holds `item * tree_count + tree`, sorted. `notes` says if a cap left nodes out.
    """

    conditions: Conditions
    places: NDArray[np.int64]
    tree_count: int
    notes: tuple[str, ...]

    def tree_after(self, items: NDArray[np.int32], trees: NDArray[np.int32] | int) -> NDArray[np.int32]:
        """For each item, its first tree after the given one. There must be such a tree."""
        found = np.searchsorted(self.places, items.astype(np.int64) * self.tree_count + trees, "right")
        return (self.places[found] % self.tree_count).astype(np.int32)

    def last_trees(self) -> NDArray[np.int32]:
        ends = np.searchsorted(self.places, np.arange(1, len(self.conditions) + 1) * self.tree_count)
        return (self.places[ends - 1] % self.tree_count).astype(np.int32)


def node_items(ensemble: Ensemble, table: Table, max_depth: int | None) -> Items:
    """Every node but the roots. Past the cap, the deepest are left out."""
    nodes = walk(ensemble, max_depth)
    total = len(nodes.node)
    used = min(total, MAX_NODES, _BITSET_BYTES * 8 // table.row_count)
    notes = (f"A cap cut the search short: it used the {used:,} shallowest of {total:,} nodes.",) * (used < total)

    paths = readable(nodes.conditions(np.arange(used)), table)
    distinct, which = distinct_rows(paths.ids)
    tested = np.flatnonzero(paths.lengths > 0)  # a split that all rows pass leaves a path of no test
    firsts, item = np.unique(distinct[which[tested]], return_inverse=True)
    tree_count = len(ensemble.roots)
    return Items(paths.take(firsts), np.unique(item * tree_count + nodes.tree[tested]), tree_count, notes)


@dataclass(frozen=True)
class Accepted:
    """Precise rules in the order found, perhaps with repeats, and a note for each cap that was reached.

    The sides hold the bitsets of the terms that `ids` name.
    """

    ids: Ids
    positive: Side
    negative: Side
    notes: tuple[str, ...]


def stacked(parts: Sequence[Ids]) -> Ids:
    width = max(part.shape[1] for part in parts)
    return np.vstack([np.pad(part, ((0, 0), (0, width - part.shape[1])), constant_values=EMPTY) for part in parts])


def printed_lengths(terms: Terms, ids: Ids) -> NDArray[np.intp]:
    """The number of conditions once the terms of one kind on one feature are merged."""
    slots = np.append(terms.feature * 3 + terms.kind, EMPTY).astype(np.int32)
    return np.asarray((each_once(slots[ids]) != EMPTY).sum(axis=1))


class Search:
    """The search for the rules of one class."""

    def __init__(self, items: Items, task: Task, outcome: int, options: Te2RulesOptions) -> None:
        table, is_positive = task.table, task.goal.values == outcome
        self._items, self._options, self._max_conditions = items, options, task.max_conditions
        most = _MAX_PAIRS if task.trees else _MAX_PAIRS_OF_FOREST
        self._max_pairs = options.max_candidates or min(most, _MAX_PAIRS_TIMES_ROWS // table.row_count)
        self._term_sides = split_sides(items.conditions.terms, table, is_positive)
        self._positive, self._negative = (side.combined(items.conditions.ids) for side in self._term_sides)
        support = options.min_support * (int(is_positive.sum()) if options.min_support < 1 else 1) + SLACK
        filters = (float(support), float(options.rule_precision), float(options.jaccard_threshold))
        self._joiner = Joiner(self._positive, self._negative, items.last_trees(), *filters)
        self._unexplained = self._positive.every_row.copy()
        self._found: list[Ids] = []
        self._notes: list[str] = []

    def run(self) -> Accepted:
        stages = min(self._options.num_stages or self._items.tree_count, self._items.tree_count)
        level = self._first_stage()
        for stage in range(2, stages + 1):
            if not self._unexplained.any() or not len(level):
                break
            with progress.stage(f"stage {stage} of {stages}, {int(count(self._unexplained)):,} rows unexplained"):
                if stage > 2:
                    level = self._open_pairs(level, stage - 1)
                level = self._within_cap(level, stage)
                self._accept(self._precise_pairs(level, stage))
        return Accepted(stacked(self._found), *self._term_sides, tuple(self._notes))

    def _first_stage(self) -> Level:
        positives = count(self._positive.bits)
        rows = positives + count(self._negative.bits)
        frequent, precise = positives > self._joiner.support, positives + SLACK >= self._options.rule_precision * rows
        self._accept(np.flatnonzero(frequent & precise).astype(np.int32)[:, None])
        unexplained = count(self._positive.bits & self._unexplained)
        items = np.flatnonzero(frequent & ~precise & (unexplained > 0)).astype(np.int32)
        nothing, rows = np.zeros_like(items), rows[items].astype(np.int32)
        ends = self._items.tree_after(items, -1)
        return Level(items[:, None], ends, nothing, nothing, rows, _merit(unexplained[items], positives[items], rows))

    def _within_cap(self, level: Level, stage: int) -> Level:
        """The level or, if it makes too many pairs, as many of its best combinations as do not."""
        if level.pair_count <= self._max_pairs:
            return level
        rank = np.argsort(np.argsort(-level.merit, kind="stable"))
        size = bisect_right(range(len(level)), self._max_pairs, key=lambda size: level.take(rank <= size).pair_count)
        kept = level.take(rank < size)
        self._notes.append(
            f"A cap cut the search short: stage {stage} tried {kept.pair_count:,} of {level.pair_count:,} "
            "combinations (see max_candidates)."
        )
        return kept

    def _precise_pairs(self, level: Level, stage: int) -> Ids:
        def thinned(found: NDArray[np.int32]) -> NDArray[np.int32]:
            return found[widest(level.joined_items(found), found[:, POSITIVES], self._positive, MAX_ACCEPTED // 2)]

        kept, total = _gather(self._joiner.join(level, self._unexplained, precise=True), MAX_ACCEPTED, thinned)
        if total > len(kept):
            self._notes.append(f"A cap cut the search short: stage {stage} kept {len(kept):,} of {total:,} rules.")
        return level.joined_items(kept)

    def _open_pairs(self, level: Level, stage: int) -> Level:
        """The next level. Joining a second time, once most positives are explained, beats storing every pair."""

        def thinned(found: NDArray[np.int32]) -> NDArray[np.int32]:
            return found[np.sort(np.argsort(-_pair_merit(found), kind="stable")[: MAX_OPEN // 2])]

        kept, total = _gather(self._joiner.join(level, self._unexplained, precise=False), MAX_OPEN, thinned)
        if total > len(kept):
            self._notes.append(
                f"A cap cut the search short: stage {stage} passed on {len(kept):,} of {total:,} combinations."
            )
        items, left, right = level.joined_items(kept), kept[:, LEFT], kept[:, RIGHT]
        ends = self._items.tree_after(items[:, -1], level.end[left])
        return Level(items, ends, left, right, np.ascontiguousarray(kept[:, ROWS]), _pair_merit(kept))

    def _accept(self, combinations: Ids) -> None:
        """Turn combinations into rules. One that stays too long to print explains nothing."""
        paths, limit = self._items.conditions, self._max_conditions
        ids = each_once(paths.ids[combinations].reshape(-1, combinations.shape[1] * paths.ids.shape[1]))
        if limit is not None:
            if self._options.drop_conditions:
                long = printed_lengths(paths.terms, ids) > limit
                ids[long] = drop_terms(ids[long], *self._term_sides, self._options.rule_precision)
            fits = printed_lengths(paths.terms, ids) <= limit
            ids, combinations = ids[fits], combinations[fits]
        self._unexplained &= ~reached(combinations, self._positive)
        self._found.append(ids)


def _gather(
    chunks: Iterable[NDArray[np.int32]], limit: int, thinned: Callable[[NDArray[np.int32]], NDArray[np.int32]]
) -> tuple[NDArray[np.int32], int]:
    """What a join finds, thinned whenever it passes the limit, and how much there was."""
    kept, total = np.zeros((0, COLUMNS), np.int32), 0
    for found in chunks:
        kept, total = np.concatenate([kept, found]), total + len(found)
        if len(kept) > limit:
            kept = thinned(kept)
    return kept, total


def _merit(unexplained: NDArray[Any], positives: NDArray[Any], rows: NDArray[Any]) -> NDArray[np.float64]:
    """Under a cap, combinations that hold many unexplained positives and few negatives go first."""
    return np.asarray(unexplained.astype(np.float64) ** 2 / (unexplained + rows - positives))


def _pair_merit(found: NDArray[np.int32]) -> NDArray[np.float64]:
    return _merit(found[:, UNEXPLAINED], found[:, POSITIVES], found[:, ROWS])
