"""Deciding many rows at once, with a bit for each row and no branch. The cost grows with the number of rules.

A row that rule n decides (from 0) is still undecided after n rules. So flipping one binary digit for the undecided
rows after each rule counts to n in the Gray code, and the digits of that give the digits of n.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.plan import Plan, owners

_WORD = 64
_COMPARED = 2**18  # comparisons at a time, so that their results stay in the processor's cache
_EVERYONE = ~np.uint64(0)

Bits = NDArray[np.uint64]


class Sieve:
    """Each NumPy call works on all lists: on their nodes of one depth, or on their rules of one position."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._flip_ranks = [
            (chosen, plan.flips[plan.flip_starts[chosen] + at]) for at, chosen in _by_rank(plan.flip_starts)
        ]
        self._flipped = np.where(plan.fails_missing, _EVERYONE, np.uint64(0))[:, None]

        # Nodes are kept by depth, after one root for all lists.
        parents = np.append(0, np.where(plan.parents, plan.parents + plan.node_starts[owners(plan.node_starts)], 0))
        depths = np.zeros(len(parents), np.intp)
        above = np.arange(len(parents))
        while above.any():
            depths += above > 0
            above = parents[above]
        order = np.argsort(depths, kind="stable")
        place = np.argsort(order)
        self._depths = [
            (slice(start, stop), plan.tests[order[start:stop] - 1], place[parents[order[start:stop]]])
            for start, stop in pairwise(np.cumsum(np.bincount(depths)).tolist())
        ]

        # Lists are kept longest first, so that those that have an nth rule are a slice.
        ends = place[np.where(plan.ends, plan.ends + plan.node_starts[owners(plan.rule_starts)], 0)]
        self._positions = [ends[plan.rule_starts[lists] + at] for at, lists in _by_rank(plan.rule_starts)]
        self._list_places = np.argsort(np.argsort(-np.diff(plan.rule_starts), kind="stable"))

    def positions(self, values: Sequence[NDArray[np.float64]] | NDArray[np.float64], count: int) -> NDArray[Any]:
        """By list and row, the position of the deciding rule."""
        tests = self._failing_tests(values, -(-count // _WORD))
        nodes = np.empty((len(self._plan.tests) + 1, tests.shape[1]), np.uint64)
        nodes[0] = 0
        for level, chosen, parents in self._depths:
            np.bitwise_or(tests.take(chosen, 0), nodes.take(parents, 0), out=nodes[level])
        undecided = np.full((self._plan.list_count, tests.shape[1]), _EVERYONE)
        digits = np.zeros((len(self._positions).bit_length(), *undecided.shape), np.uint64)
        for number, ends in enumerate(self._positions, 1):
            left = undecided[: len(ends)]
            left &= nodes.take(ends, 0)
            digits[(number & -number).bit_length() - 1, : len(ends)] ^= left
        found = np.zeros((len(undecided), count), np.min_scalar_type(len(self._positions)))
        binary = np.zeros_like(undecided)
        for digit in digits[::-1]:
            binary ^= digit.take(self._list_places, 0)
            found += found
            found += np.unpackbits(binary.view(np.uint8), axis=1, count=count)
        return found

    def _failing_tests(self, values: Sequence[NDArray[np.float64]] | NDArray[np.float64], words: int) -> Bits:
        cuts = self._plan.cuts[:, None]
        at_most = np.zeros((len(cuts), words), np.uint64)
        packed = at_most.view(np.uint8)
        step = max(_COMPARED // (words * _WORD), 1)
        for column, (first, last) in zip(values, pairwise(self._plan.cut_starts.tolist()), strict=True):
            for start in range(first, last, step):
                some = slice(start, min(start + step, last))
                packed[some, : (len(column) + 7) // 8] = np.packbits(column <= cuts[some], axis=1)
        tests = np.repeat(self._flipped, words, axis=1)
        for chosen, flips in self._flip_ranks:
            tests[chosen] ^= at_most.take(flips, 0)
        return tests


def _by_rank(starts: NDArray[np.int32]) -> list[tuple[int, NDArray[np.intp]]]:
    """For each n, the runs that have an item n, longest first."""
    lengths = np.diff(starts)
    order = np.argsort(-lengths, kind="stable")
    longer = len(lengths) - np.cumsum(np.bincount(lengths))
    return [(at, order[:count]) for at, count in enumerate(longer[:-1].tolist())]
