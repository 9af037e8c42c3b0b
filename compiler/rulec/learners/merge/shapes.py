"""Geometry on many boxes at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from rulec.analysis.boxes import Box, Grid, overlap
from rulec.analysis.search import positions
from rulec_runtime.ir import Feature, Test


class Tangled(Exception):
    """Cutting holes out of a box took more steps than were allowed."""


class Space(Grid):
    """A grid on which boxes are cut up, and turned back into conditions."""

    def __init__(self, features: Sequence[Feature], tests: Iterable[Test]) -> None:
        super().__init__(features, tests)
        self.features = tuple(features)
        self._runs: dict[tuple[str, int], list[int]] = {}

    def runs(self, name: str, cells: int) -> list[int]:
        """The cells in as few sets as can each be said by one test."""
        if (name, cells) not in self._runs:
            axis = self.axes[name]
            self._runs[name, cells] = [axis.cells(test) for test in axis.tests(cells)]
        return self._runs[name, cells]

    def plain(self, box: Box) -> list[Box]:
        """The same rows as boxes that are each one condition, and name only what they restrict."""
        pieces: list[Box] = [{}]
        for name, cells in box.items():
            if cells != self.axes[name].full:
                pieces = [{**piece, name: run} for piece in pieces for run in self.runs(name, cells)]
        return pieces

    def condition(self, box: Box) -> tuple[Test, ...]:
        """The tests of a plain box."""
        (tests,) = self.conditions(box)
        return tests

    def carve(
        self, box: Box, holes: Sequence[Box], steps: int, wanted: Callable[[Box], bool] | None = None
    ) -> Iterator[Box]:
        """Disjoint boxes that make up `box` without the holes, leaving out those that are not `wanted`."""
        pending = [(box, sorted(holes, key=len))]  # the broadest holes first leaves the fewest pieces
        for _ in range(steps):
            if not pending:
                return
            piece, near = pending.pop()
            if wanted and not wanted(piece):
                continue
            if near := [hole for hole in near if overlap(piece, hole)]:
                pending += [(rest, near[1:]) for rest in self.subtract(piece, near[0])][::-1]
            else:
                yield piece
        if pending:
            raise Tangled


class BoxIndex:
    """Finds the boxes that meet a box, while more are added. A set of boxes is an int with one bit for each."""

    def __init__(self, boxes: Iterable[Box] = ()) -> None:
        self.boxes: list[Box] = []
        self._holders: dict[str, dict[int, int]] = {}  # feature -> cells -> the boxes that have just those
        self._apart: dict[str, dict[int, int]] = {}  # feature -> cells -> the boxes that have none of them
        for box in boxes:
            self.add(box)

    @property
    def everything(self) -> int:
        return (1 << len(self.boxes)) - 1

    def add(self, box: Box) -> None:
        bit = 1 << len(self.boxes)
        self.boxes.append(box)
        for name, cells in box.items():
            holders, apart = self._holders.setdefault(name, {}), self._apart.get(name, {})
            holders[cells] = holders.get(cells, 0) | bit
            for asked in apart:
                if not asked & cells:
                    apart[asked] |= bit

    def apart(self, name: str, cells: int) -> int:
        """The boxes that this one feature keeps away from the cells."""
        known = self._apart.setdefault(name, {})
        if cells not in known:
            known[cells] = sum(boxes for own, boxes in self._holders.get(name, {}).items() if not own & cells)
        return known[cells]

    def meeting(self, box: Box) -> int:
        away = 0
        for name, cells in box.items():
            away |= self.apart(name, cells)
        return self.everything & ~away

    def cells_of(self, boxes: int, name: str) -> int:
        """The cells of a feature that any of the boxes has. All of them must restrict that feature."""
        taken = 0
        for cells, holders in self._holders.get(name, {}).items():
            if holders & boxes:
                taken |= cells
        return taken

    def pick(self, boxes: int) -> list[Box]:
        return [self.boxes[place] for place in positions(boxes)]


def by_class(labels: Iterable[int]) -> defaultdict[int, int]:
    """For each class, the set of boxes that have it."""
    kin: defaultdict[int, int] = defaultdict(int)
    for place, label in enumerate(labels):
        kin[label] |= 1 << place
    return kin
