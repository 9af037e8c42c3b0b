"""Find a row in one box that lies outside many others: the question behind all the analyses.

It is NP-hard, so a search has a cap, and past it the answer is UNDECIDED, never a guess.
Sets of boxes are ints used as bit masks.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from functools import reduce
from itertools import accumulate
from operator import or_, xor

from rulec.analysis.boxes import Box, Grid, grid_of, positions
from rulec_runtime.ir import Program, Rule, Test, Vote

_Counts = tuple[int, ...]
"""A small number for each obstacle: entry b is the set of those in whose number bit b is 1."""

_TOTAL_STEPS = 1_000_000
_FEWEST_STEPS, _MOST_STEPS = 100, 200_000


class Undecided(Enum):
    UNDECIDED = "undecided"


UNDECIDED = Undecided.UNDECIDED


def steps_each(searches: int) -> int:
    """The cap for one of this many searches, so that a long list is still analysed in bounded time."""
    return min(max(_TOTAL_STEPS // max(searches, 1), _FEWEST_STEPS), _MOST_STEPS)


class Obstacles:
    """Boxes to stay out of, indexed by the cells that they allow. None stands for an empty box."""

    def __init__(self, grid: Grid, boxes: Sequence[Box | None], steps: int) -> None:
        self.grid = grid
        self.boxes = boxes
        self.steps = steps
        self._nonempty = sum(1 << position for position, box in enumerate(boxes) if box is not None)
        by_feature: dict[str, list[tuple[int, int]]] = {}
        for position, box in enumerate(boxes):
            for name, cells in (box or {}).items():
                by_feature.setdefault(name, []).append((position, cells))
        self._index = {name: _CellIndex(sides, len(grid.axes[name].values)) for name, sides in by_feature.items()}
        self._narrower = {name: index.of(grid.axes[name].full)[1] for name, index in self._index.items()}
        self._exits: _Counts = reduce(_counted_up, self._narrower.values(), ())

    def touching(self, box: Box) -> int:
        """The obstacles that overlap the box."""
        live = self._nonempty
        for name, cells in box.items():
            if name in self._index:
                live &= self._index[name].of(cells)[0]
        return live

    def covering(self, box: Box) -> int:
        """The obstacles that contain the box."""
        return self._nonempty & ~reduce(or_, self._ways_out(box)[1], 0)

    def escape(self, box: Box, obstacles: int) -> Box | Undecided | None:
        """A part of the box that none of the given obstacles touches, or None if they cover it."""
        return next(self.escapes(box, obstacles), None)

    def escapes(self, box: Box, obstacles: int) -> Iterator[Box | Undecided]:
        """Disjoint parts that make up all that the obstacles leave of the box. At the cap, the last is UNDECIDED."""
        pending = [(box, obstacles & self.touching(box), *self._ways_out(box))]
        for _ in range(self.steps):
            if not pending:
                return
            box, live, narrower, exits = pending.pop()
            if not live:
                yield box
                continue
            chosen = _hardest_to_avoid(live, exits)
            if chosen is None:
                continue
            for name, blocked in (self.boxes[chosen] or {}).items():  # noqa: B007 (the last one is used)
                if (was := narrower.get(name, self._narrower[name])) >> chosen & 1:
                    break
            allowed = box.get(name, self.grid.axes[name].full)
            for cells in (allowed & blocked, allowed & ~blocked):  # the way out is tried first
                touched, narrow = self._index[name].of(cells)
                fewer_exits = _counted_down(exits, was ^ narrow)
                pending.append((box | {name: cells}, live & touched, narrower | {name: narrow}, fewer_exits))
        if pending:
            yield UNDECIDED

    def _ways_out(self, box: Box) -> tuple[dict[str, int], _Counts]:
        """For each of the box's features, the obstacles that leave out some of its cells there; and for each obstacle,
        the number of features through which it can be escaped."""
        narrower = {name: self._index[name].of(cells)[1] for name, cells in box.items() if name in self._index}
        closed = (self._narrower[name] ^ narrow for name, narrow in narrower.items())
        return narrower, reduce(_counted_down, closed, self._exits)


class Reach:
    """In a first-match list, a row reaches a rule if no earlier one holds. In a vote, every row does.

    No row lies in an `impossible` box.
    """

    def __init__(self, grid: Grid, rules: Sequence[Rule], ordered: bool = True, impossible: Sequence[Box] = ()) -> None:
        self.grid = grid
        self.rules = rules
        self.ordered = ordered
        self.boxes = [grid.box(rule.tests) for rule in rules]
        steps = steps_each(sum(len(rule.tests) + 1 for rule in rules))
        self.obstacles = Obstacles(grid, [*self.boxes, *impossible], steps)
        self._impossible = (1 << len(impossible)) - 1 << len(rules)

    @classmethod
    def of(cls, program: Program) -> "Reach":
        """For a first-match list or a vote. Its rules are those of the program, then the default."""
        rules = program.lists[0].all_rules
        return cls(grid_of(program, rules), rules, ordered=not isinstance(program.combine, Vote))

    def reaching(self, position: int, box: Box | None) -> Box | Undecided | None:
        """A part of the box whose rows reach the rule at `position`."""
        return next(self.all_reaching(position, box), None)

    def all_reaching(self, position: int, box: Box | None) -> Iterator[Box | Undecided]:
        if box is None or not all(box.values()):
            return iter(())
        return self.obstacles.escapes(box, self._impossible | ((1 << position) - 1 if self.ordered else 0))

    def only_failing(self, test: Test, others: Iterable[Test]) -> Box | None:
        """The rows on which the other tests hold and `test` fails."""
        box = self.grid.box(others)
        axis = self.grid.axes[test.feature]
        cells = 0 if box is None else box.get(test.feature, axis.full) & ~axis.cells(test)
        return {**box, test.feature: cells} if box is not None and cells else None

    def needed_tests(self, position: int) -> tuple[Test, ...]:
        """The rule's tests without those that can go together, with no row changing. One test always stays."""
        tests = list(self.rules[position].tests)
        for place in reversed(range(len(tests))):
            others = tests[:place] + tests[place + 1 :]
            if others and self.reaching(position, self.only_failing(tests[place], others)) is None:
                tests = others
        return tuple(tests)


def _counted_up(counts: _Counts, carry: int) -> _Counts:
    bits = []
    for bit in counts:
        bits.append(bit ^ carry)
        carry &= bit
    return (*bits, carry) if carry else tuple(bits)


def _counted_down(counts: _Counts, borrow: int) -> _Counts:
    bits = []
    for bit in counts:
        bits.append(bit ^ borrow)
        borrow &= ~bit
    return tuple(bits)


def _hardest_to_avoid(live: int, exits: _Counts) -> int | None:
    """A live obstacle that can be escaped through the fewest features; None if one cannot be escaped at all."""
    ones, twos, *more = *exits, 0, 0
    few = live & ~reduce(or_, more, 0)
    if few & ~(ones | twos):
        return None
    hardest = few & ~twos or few & ~ones or live
    return (hardest & -hardest).bit_length() - 1


class _CellIndex:
    """One feature's segment trees, over its cells, of the obstacles that allow a cell and of those that do not."""

    _MOST_CACHED = 2_000

    def __init__(self, restrictions: list[tuple[int, int]], cell_count: int) -> None:
        toggles = [0] * (cell_count + 1)
        for position, cells in restrictions:
            for edge in positions(cells ^ cells << 1):
                toggles[edge] ^= 1 << position
        self._restricting = sum(1 << position for position, _ in restrictions)
        allowing = list(accumulate(toggles[:-1], xor))
        self._trees = _or_tree(allowing), _or_tree([self._restricting ^ allow for allow in allowing])
        self._cache: dict[int, tuple[int, int]] = {}

    def of(self, cells: int) -> tuple[int, int]:
        """The obstacles that allow some of these cells, and those that leave some out."""
        if cells not in self._cache:
            if len(self._cache) >= self._MOST_CACHED:
                self._cache.clear()
            edges = list(positions(cells ^ cells << 1))
            nodes = [node for run in zip(edges[::2], edges[1::2], strict=True) for node in self._nodes(*run)]
            allow, leave_out = (reduce(or_, (tree[node] for node in nodes), 0) for tree in self._trees)
            self._cache[cells] = allow | ~self._restricting, leave_out
        return self._cache[cells]

    def _nodes(self, start: int, end: int) -> Iterator[int]:
        leaves = len(self._trees[0]) // 2
        start, end = start + leaves, end + leaves
        while start < end:
            if start & 1:
                yield start
            if end & 1:
                yield end - 1
            start, end = (start + 1) // 2, end // 2


def _or_tree(leaves: list[int]) -> list[int]:
    tree = [0] * len(leaves) + leaves
    for node in reversed(range(1, len(leaves))):
        tree[node] = tree[2 * node] | tree[2 * node + 1]
    return tree
