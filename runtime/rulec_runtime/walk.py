"""Deciding a row by following its path through each list. The cost grows with the depth, not the number of rules."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.plan import Plan, owners

_MOST_FORKS_AT_ONCE = 30_000  # up to here, one row is quicker tested at every fork than only on its paths
_UNCHECKED_STEPS = 8


class Walk:
    """A graph of forks, followed by the leaves: `size + n` stands for rule n of whichever list was entered.

    A row goes to a fork's `yes` if its value is at most the cut, which NaN never is. Columns past the inputs hold
    the inputs again, with minus infinity for NaN, so that one fork can also send NaN with the low values.
    """

    def __init__(self, plan: Plan) -> None:
        yes, no, self.roots = _successors(plan)
        first = plan.flip_starts[plan.tests]
        counts = np.diff(plan.flip_starts)[plan.tests]
        cuts = np.append(plan.cuts, np.nan)  # so that cut -1 is one that no value is at most
        flips = np.append(plan.flips, [-1, -1])
        forks = np.empty(len(yes), [("cut", np.int32), ("column", np.int32), ("next", np.int32, 2)])
        forks["cut"] = np.where(counts, flips[first], -1)
        forks["column"] = np.append(owners(plan.cut_starts), 0)[forks["cut"]]
        above = (counts == 2) & (cuts[flips[first + 1]] == math.inf)
        forks["column"][above] += len(plan.levels)
        forks["next"] = np.where(plan.fails_missing[plan.tests] != above, [no, yes], [yes, no]).T

        added: list[tuple[int, int, tuple[int, int]]] = []

        def search(among: list[int], column: int, top: int, other: int) -> int:
            """A balanced search among cuts. Above them all, and for NaN, it ends at `top`."""
            if not among:
                return top
            middle = len(among) // 2
            sides = (other, top) if (len(among) - middle) % 2 else (top, other)
            ways = search(among[middle + 1 :], column, top, other), search(among[:middle], column, *sides)
            added.append((among[middle], column, ways))
            return len(forks) + len(added) - 1

        for node in np.flatnonzero((counts > 1) & ~above).tolist():
            among = flips[first[node] : first[node] + counts[node]].tolist()
            search(among, int(forks["column"][node]), *forks["next"][node].tolist())
            forks[node] = added.pop()
        self.forks = forks = np.concatenate([forks, np.array(added, forks.dtype)])
        self.size = len(forks)
        # Until the number of forks was known, a leaf was the complement of its rule's position.
        for targets in (forks["next"], self.roots):
            np.copyto(targets, len(forks) + ~targets, where=targets < 0)
        self._cuts = cuts[forks["cut"]]
        self._columns = forks["column"].astype(np.intp)
        self._next = forks["next"].astype(np.intp).ravel()
        self._no = self._next[::2].copy()
        self._turn = self._next[1::2] - self._no
        self._staying = np.arange(len(forks) + int(np.diff(plan.rule_starts).max(initial=0)) + 1)

    def positions(self, values: Any, count: int) -> NDArray[np.intp]:
        """By list and row, the position of the deciding rule."""
        inputs = np.asarray(values).reshape(-1)
        both = np.concatenate([inputs, np.fmax(inputs, -np.inf)])
        size = self.size
        if count == 1 and size <= _MOST_FORKS_AT_ONCE:
            return self._of_one_row(both)[:, None] - size
        found = np.repeat(self.roots.astype(np.intp), count)
        for start in range(0, len(found), 2**14):
            walking = start + np.flatnonzero(found[start : start + 2**14] < size)
            at = found[walking]
            rows = walking % count
            while len(at):
                passes = both.take(self._columns.take(at) * count + rows) <= self._cuts.take(at)
                at = self._next.take(at + at + passes)
                if at.max() >= size:
                    found[walking] = at
                    going = np.flatnonzero(at < size)
                    walking = walking.take(going)
                    at = at.take(going)
                    rows = rows.take(going)
        return found.reshape(-1, count) - size

    def _of_one_row(self, values: NDArray[np.float64]) -> NDArray[np.intp]:
        after = self._staying.copy()
        size = self.size
        np.add(self._no, self._turn * (values.take(self._columns) <= self._cuts), out=after[:size])
        at: NDArray[Any] = self.roots
        while at.min(initial=size) < size:
            for _ in range(_UNCHECKED_STEPS):
                at = after.take(at)
        return at.astype(np.intp, copy=False)


def _successors(plan: Plan) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int32]]:
    """Where a row goes if it passes each node, where if it fails, and where each list begins."""
    node_lists = owners(plan.node_starts)
    rule_lists = owners(plan.rule_starts)
    leaves = ~(np.arange(len(plan.ends)) - plan.rule_starts[rule_lists])
    # Nodes are in the order in which the rules brought them, so a rule's own follow all those of the rules before.
    stops = plan.ends + plan.node_starts[rule_lists]
    firsts = np.maximum.accumulate(np.maximum(np.append(0, stops)[:-1], plan.node_starts[rule_lists]))
    has_nodes = stops > firsts
    defaults = ~np.diff(plan.rule_starts)
    entries = np.insert(np.where(has_nodes, firsts, leaves), plan.rule_starts[1:], defaults)
    list_entries = plan.rule_starts[:-1] + np.arange(plan.list_count)
    yes = np.arange(1, len(node_lists) + 1)
    yes[stops[has_nodes] - 1] = leaves[has_nodes]
    return yes, entries[list_entries[node_lists] + plan.exits], entries[list_entries].astype(np.int32)
