"""Cutting boxes up, and keeping each piece to what one condition can say."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from rulec.analysis.boxes import Box, Grid, overlap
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
                # Cutting first along the features that both test moves a bound, and adds no test.
                hole = {name: near[0][name] for name in piece if name in near[0]} | near[0]
                pending += [(rest, near[1:]) for rest in self.subtract(piece, hole)][::-1]
            else:
                yield piece
        if pending:
            raise Tangled


def by_class(labels: Iterable[int]) -> defaultdict[int, int]:
    """For each class, the set of boxes that have it."""
    kin: defaultdict[int, int] = defaultdict(int)
    for place, label in enumerate(labels):
        kin[label] |= 1 << place
    return kin
