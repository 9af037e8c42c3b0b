"""Rules as boxes, each claimed for one class and kept to what one condition can say."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rulec.analysis.boxes import Box, Grid, overlap, positions
from rulec.analysis.search import Obstacles, steps_each
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Rule, Target, Test

MAX_BOXES = 20_000  # in one expanded list
_STEPS_PER_RULE = 10 * MAX_BOXES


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


@dataclass(frozen=True)
class Claim:
    """`label` is a position in the classes. `rule` and `source` say which rule of which list it stems from."""

    label: int
    box: Box
    rule: Rule | None = None
    source: str = ""

    @property
    def reason(self) -> str | None:
        return self.rule.reason if self.rule else None

    def with_box(self, box: Box) -> "Claim":
        return Claim(self.label, box, self.rule, self.source)


@dataclass(frozen=True)
class Claims:
    """Every box is plain: it is one condition, and names only the features that it restricts."""

    space: Space
    claims: tuple[Claim, ...]

    @property
    def boxes(self) -> list[Box]:
        return [claim.box for claim in self.claims]

    @property
    def labels(self) -> list[int]:
        return [claim.label for claim in self.claims]

    def obstacles(self, searches: int = 1) -> Obstacles:
        """The boxes, indexed for this many searches."""
        return Obstacles(self.space, self.boxes, steps_each(searches))

    def holding(self, claims: Iterable[Claim]) -> "Claims":
        return Claims(self.space, tuple(claims))

    def take(self, places: Iterable[int]) -> "Claims":
        return self.holding(self.claims[place] for place in places)


def claims_of(rules: Sequence[Rule], features: Sequence[Feature], target: Target, source: str = "") -> Claims:
    """The rules in their order, without those that contradict themselves."""
    space = Space(features, (test for rule in rules for test in rule.tests))
    label_of: dict[object, int] = {label: position for position, label in enumerate(target.classes)}
    boxes = ((rule, box) for rule in rules if (box := space.box(rule.tests)) is not None)
    return Claims(
        space,
        tuple(Claim(label_of[rule.outcome], piece, rule, source) for rule, box in boxes for piece in space.plain(box)),
    )


def expand(ordered: Claims, wanted: Callable[[Box], bool] | None = None) -> Claims:
    """A first-match list as disjoint boxes: each rule has what the earlier ones leave, as far as it is `wanted`."""
    pieces = []
    try:
        for piece in _pieces(ordered, wanted):
            pieces.append(piece)
            if len(pieces) > MAX_BOXES:
                raise Tangled
    except Tangled:
        raise RulecError(
            f"expanding a list of {len(ordered.claims) - 1:,} rules takes more than the limit of {MAX_BOXES:,} boxes; "
            "use fewer rules, or fewer conditions in a rule"
        ) from None
    return ordered.holding(pieces)


def _pieces(ordered: Claims, wanted: Callable[[Box], bool] | None) -> Iterator[Claim]:
    space, index = ordered.space, ordered.obstacles()
    for place, claim in enumerate(ordered.claims):
        holes = ordered.take(positions(index.touching(claim.box) & (1 << place) - 1)).boxes
        for box in space.carve(claim.box, holes, _STEPS_PER_RULE, wanted):
            yield from (claim.with_box(piece) for piece in space.plain(box) if wanted is None or wanted(piece))


def aligned(sets: Sequence[Claims]) -> list[Claims]:
    """The same sets in one space, which has only the cuts that they use."""
    spelled = [_spelling(rules) for rules in sets]
    space = Space(sets[0].space.features, (test for tests in spelled for test in tests.values()))
    return [_moved(rules, tests, space) for rules, tests in zip(sets, spelled, strict=True)]


def _spelling(rules: Claims) -> dict[tuple[str, int], Test]:
    sides = dict.fromkeys(side for box in rules.boxes for side in box.items())
    return {(name, cells): rules.space.axes[name].tests(cells)[0] for name, cells in sides}


def _moved(rules: Claims, spelled: dict[tuple[str, int], Test], space: Space) -> Claims:
    cells = {side: space.axes[test.feature].cells(test) for side, test in spelled.items()}
    boxes = ({name: cells[name, old] for name, old in box.items()} for box in rules.boxes)
    return Claims(space, tuple(map(Claim.with_box, rules.claims, boxes)))
