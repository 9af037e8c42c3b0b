"""Rules as boxes: each claims one box for its class."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rulec.analysis.boxes import Box
from rulec.analysis.search import Obstacles, positions, steps_each
from rulec.learners.merge.shapes import Space, Tangled
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Rule, Target, Test

MAX_BOXES = 20_000  # in one expanded list
_STEPS_PER_RULE = 10 * MAX_BOXES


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
class RuleSet:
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

    def holding(self, claims: Iterable[Claim]) -> "RuleSet":
        return RuleSet(self.space, tuple(claims))

    def take(self, places: Iterable[int]) -> "RuleSet":
        return self.holding(self.claims[place] for place in places)


def claims_of(rules: Sequence[Rule], features: Sequence[Feature], target: Target, source: str = "") -> RuleSet:
    """The rules in their order, without those that contradict themselves."""
    space = Space(features, (test for rule in rules for test in rule.tests))
    label_of: dict[object, int] = {label: position for position, label in enumerate(target.classes)}
    boxes = ((rule, box) for rule in rules if (box := space.box(rule.tests)) is not None)
    return RuleSet(
        space,
        tuple(Claim(label_of[rule.outcome], own, rule, source) for rule, box in boxes for own in space.plain(box)),
    )


def expand(ordered: RuleSet, wanted: Callable[[Box], bool] | None = None) -> RuleSet:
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


def _pieces(ordered: RuleSet, wanted: Callable[[Box], bool] | None) -> Iterator[Claim]:
    space, index = ordered.space, ordered.obstacles()
    for place, claim in enumerate(ordered.claims):
        holes = ordered.take(positions(index.touching(claim.box) & (1 << place) - 1)).boxes
        for box in space.carve(claim.box, holes, _STEPS_PER_RULE, wanted):
            yield from (claim.with_box(piece) for piece in space.plain(box) if wanted is None or wanted(piece))


def aligned(sets: Sequence[RuleSet]) -> list[RuleSet]:
    """The same sets in one space, which has only the cuts that they use."""
    spelled = [_spelling(rules) for rules in sets]
    space = Space(sets[0].space.features, (test for tests in spelled for test in tests.values()))
    return [_moved(rules, tests, space) for rules, tests in zip(sets, spelled, strict=True)]


def _spelling(rules: RuleSet) -> dict[tuple[str, int], Test]:
    sides = dict.fromkeys(side for box in rules.boxes for side in box.items())
    return {(name, cells): rules.space.axes[name].tests(cells)[0] for name, cells in sides}


def _moved(rules: RuleSet, spelled: dict[tuple[str, int], Test], space: Space) -> RuleSet:
    cells = {side: space.axes[test.feature].cells(test) for side, test in spelled.items()}
    boxes = ({name: cells[name, own] for name, own in box.items()} for box in rules.boxes)
    return RuleSet(space, tuple(map(Claim.with_box, rules.claims, boxes)))
