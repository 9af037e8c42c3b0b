"""Deciding long lists on one or two inputs, such as an additive model's, by looking up the cell of each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.plan import Indices, Plan, owners

_FEWEST_RULES = 32  # in the average list; on shorter ones the sieve is as quick
_MOST_BITS = 2**28  # a list's cells times its rules
_FIRST_BIT = np.array([8 - byte.bit_length() for byte in range(256)])


@dataclass(frozen=True)
class Grid:
    """A value's rank is the position of the first of its input's cuts that it does not exceed; NaN is past them all.

    Each list has two axes. A row's cell is the sum, over both, of `steps[offset + rank]`.
    """

    plan: Plan
    inputs: Indices  # by list and axis
    offsets: NDArray[np.intp]
    steps: NDArray[np.uint32]
    cells: NDArray[np.uint32]  # the position of the deciding rule

    def positions(self, values: Any, count: int) -> NDArray[Any]:
        """By list and row, the position of the deciding rule."""
        cuts, starts = self.plan.cuts, self.plan.cut_starts.tolist()
        ranks = np.empty((len(values), count), np.intp)
        for at, column in enumerate(values):
            ranks[at] = starts[at] + cuts[starts[at] : starts[at + 1]].searchsorted(column)
        steps = self.steps.take(ranks.take(self.inputs, 0) + self.offsets[:, :, None])
        return self.cells.take(steps[:, 0] + steps[:, 1])


def grid_of(plan: Plan) -> Grid | None:
    """None unless the lists suit one."""
    if len(plan.ends) <= _FEWEST_RULES * plan.list_count or not len(plan.cuts):
        return None
    cut_inputs, flip_tests = owners(plan.cut_starts), owners(plan.flip_starts)
    inputs, offsets, steps, cells = [], [], [], []
    step_count = cell_count = 0
    for index in range(plan.list_count):
        tests = plan.tests[plan.node_starts[index] : plan.node_starts[index + 1]]
        cuts = np.unique(plan.flips[np.isin(flip_tests, tests)])
        used = np.unique(cut_inputs[cuts]).tolist() or [0]
        axes = [cuts[cut_inputs[cuts] == used[0]], cuts[cut_inputs[cuts] != used[0]]]
        if len(used) > 2 or (len(axes[0]) + 1) * (len(axes[1]) + 1) * len(tests) > _MOST_BITS:
            return None
        inputs.append((used[0], used[-1]))
        for column, axis, stride, first in zip(inputs[-1], axes, (len(axes[1]) + 1, 1), (cell_count, 0), strict=True):
            ranks = np.arange(plan.cut_starts[column], plan.cut_starts[column + 1] + 1)
            offsets.append(step_count - ranks[0])
            steps.append(first + stride * axis.searchsorted(ranks))
            step_count += len(ranks)
        cells.append(_first_rules(plan, index, axes).ravel())
        cell_count += len(cells[-1])
    tables = (np.concatenate(parts).astype(np.uint32) for parts in (steps, cells))
    return Grid(plan, np.array(inputs, np.int32), np.array(offsets, np.intp).reshape(-1, 2), *tables)


def _first_rules(plan: Plan, index: int, axes: list[Indices]) -> NDArray[Any]:
    """For each cell of one list. An axis has a place up to each of its cuts, and one past them."""
    nodes = slice(plan.node_starts[index], plan.node_starts[index + 1])
    tests, test_of_node = np.unique(plan.tests[nodes], return_inverse=True)
    parents = np.append(0, plan.parents[nodes])
    ends = np.append(plan.ends[plan.rule_starts[index] : plan.rule_starts[index + 1]], 0)
    flips = [plan.flips[plan.flip_starts[test] : plan.flip_starts[test + 1]] for test in tests.tolist()]
    flip_cuts = np.concatenate([plan.flips[:0], *flips])
    flip_tests = np.repeat(np.arange(len(tests)), list(map(len, flips)))
    holding = []
    for axis, other in (axes, axes[::-1]):
        flipped = np.zeros((len(tests), len(axis) + 1), np.bool_)
        here = np.isin(flip_cuts, axis)
        flipped[flip_tests[here], axis.searchsorted(flip_cuts[here])] = True
        passes = np.logical_xor.accumulate(flipped[:, ::-1], axis=1)[:, ::-1] == plan.fails_missing[tests, None]
        passes[flip_tests[np.isin(flip_cuts, other)]] = True
        by_node = np.vstack([np.ones(len(axis) + 1, np.bool_), passes[test_of_node]])
        holds, above = by_node[ends], parents[ends]
        while above.any():
            holds &= by_node[above]
            above = parents[above]
        holding.append(np.packbits(holds.T, axis=1))
    both = holding[0][:, None] & holding[1]
    byte = (both != 0).argmax(axis=2)
    return 8 * byte + _FIRST_BIT[np.take_along_axis(both, byte[..., None], axis=2)[..., 0]]  # type: ignore[no-any-return]
