"""Step 1: the ensemble's nodes as the items of Apriori."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.coverage.conditions import Conditions, distinct_rows
from rulec.coverage.paths import walk
from rulec.coverage.readable import readable
from rulec.ensembles.ensemble import Ensemble
from rulec.tables.table import Table

MAX_NODES = 64_000
_BITSET_BYTES = 400 * 2**20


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
