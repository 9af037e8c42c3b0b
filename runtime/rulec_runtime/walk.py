"""Deciding a row by following its path through each list. The cost grows with the depth, not the number of rules."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.plan import Plan, owners

_MOST_FORKS_AT_ONCE = 30_000  # up to here, one row is quicker tested at every fork than only on its paths
_UNCHECKED_STEPS = 8


class Walk:
    """A graph of forks, followed by the leaves: `size + n` stands for rule n of whichever list was entered.

    A row goes to a fork's `yes` if its value is at most the `cut`, which NaN never is. Columns past the inputs hold
    the inputs negated, so that one fork also says `x > 3` and sends NaN the other way.
    """

    def __init__(self, plan: Plan) -> None:
        yes, no, self.roots = _successors(plan)
        first, counts = plan.flip_starts[plan.tests], np.diff(plan.flip_starts)[plan.tests]
        cuts, columns = np.append(plan.cuts, [np.nan] * 2), np.append(owners(plan.cut_starts), [0] * 2)
        flips = np.append(plan.flips, [len(plan.cuts)] * 2)
        turned = ~plan.fails_missing[plan.tests]
        forks = np.empty(len(yes), [("cut", np.float64), ("column", np.int32), ("next", np.int32, 2)])
        forks["cut"], forks["column"] = cuts[flips[first]], columns[flips[first]]
        forks["next"] = np.where(turned, [yes, no], [no, yes]).T
        forks["cut"][counts == 0] = np.nan
        above = (counts == 2) & (cuts[flips[first + 1]] == math.inf)
        with np.errstate(over="ignore", under="ignore"):
            forks["cut"][above] = -np.nextafter(forks["cut"][above], math.inf)
        forks["column"][above] += len(plan.levels)

        added: list[tuple[float, int, tuple[int, int]]] = []

        def search(own: list[float], column: int, top: int, other: int) -> int:
            """A balanced search among cuts. Above them all, and for NaN, it ends at `top`."""
            if not own:
                return top
            middle = len(own) // 2
            sides = (other, top) if (len(own) - middle) % 2 else (top, other)
            ways = search(own[middle + 1 :], column, top, other), search(own[:middle], column, *sides)
            added.append((own[middle], column, ways))
            return len(forks) + len(added) - 1

        for node in np.flatnonzero((counts > 1) & ~above).tolist():
            own = cuts[flips[first[node] : first[node] + counts[node]]].tolist()
            search(own, int(forks["column"][node]), *forks["next"][node].tolist())
            forks[node] = added.pop()
        forks = np.concatenate([forks, np.array(added, forks.dtype)])
        # Until the number of forks was known, a leaf was the complement of its rule's position.
        self.cuts, self.columns = np.ascontiguousarray(forks["cut"]), forks["column"].astype(np.intp)
        self.size = len(forks)
        for targets in (forks["next"], self.roots):
            np.copyto(targets, len(forks) + ~targets, where=targets < 0)
        self._next = forks["next"].astype(np.intp).ravel()
        self._no, self._turn = self._next[::2].copy(), self._next[1::2] - self._next[::2]
        self._staying = np.arange(len(forks) + int(np.diff(plan.rule_starts).max(initial=0)) + 1)

    @cached_property
    def compact(self) -> tuple[NDArray[np.float64], NDArray[np.uint32], NDArray[np.uint32]]:
        """For a kernel: the cuts, the columns, and each fork's `no` and `yes`. A leaf leads to itself."""
        leaves = self._staying[self.size :]
        return (
            np.append(self.cuts, np.zeros(len(leaves))),
            np.append(self.columns, np.zeros_like(leaves)).astype(np.uint32),
            np.append(self._next, leaves.repeat(2)).astype(np.uint32),
        )

    def positions(self, values: Any, count: int) -> NDArray[np.intp]:
        """By list and row, the position of the deciding rule."""
        inputs = np.asarray(values).reshape(-1)
        both, size = np.concatenate([inputs, -inputs]), self.size
        if count == 1 and size <= _MOST_FORKS_AT_ONCE:
            return self._of_one_row(both)[:, None] - size
        found = np.repeat(self.roots.astype(np.intp), count)
        for start in range(0, len(found), 2**14):
            walking = start + np.flatnonzero(found[start : start + 2**14] < size)
            at, rows = found[walking], walking % count
            while len(at):
                passes = both.take(self.columns.take(at) * count + rows) <= self.cuts.take(at)
                at = self._next.take(at + at + passes)
                if at.max() >= size:
                    found[walking] = at
                    going = np.flatnonzero(at < size)
                    walking, at, rows = walking.take(going), at.take(going), rows.take(going)
        return found.reshape(-1, count) - size

    def _of_one_row(self, values: NDArray[np.float64]) -> NDArray[np.intp]:
        after, size = self._staying.copy(), self.size
        np.add(self._no, self._turn * (values.take(self.columns) <= self.cuts), out=after[:size])
        at: NDArray[Any] = self.roots
        while at.min(initial=size) < size:
            for _ in range(_UNCHECKED_STEPS):
                at = after.take(at)
        return at.astype(np.intp, copy=False)


def _successors(plan: Plan) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int32]]:
    """Where a row goes if it passes each node, where if it fails, and where each list begins."""
    node_lists, rule_lists = owners(plan.node_starts), owners(plan.rule_starts)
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
