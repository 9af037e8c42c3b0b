"""Rules without an order: each claims a region, made of boxes, for its class."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from rulec.analysis.boxes import Box
from rulec.learners.merge.shapes import BoxIndex, Space, Tangled
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Program, Target, Test

MAX_BOXES = 50_000  # in one expanded list, and in the result of merging two
MAX_STEPS = 10 * MAX_BOXES  # in cutting up one box


@dataclass(frozen=True)
class Claim:
    """`label` is a position in the classes. `name` says which rule the claim came from."""

    name: str
    label: int
    boxes: tuple[Box, ...]
    reason: str | None = None


@dataclass(frozen=True)
class RuleSet:
    space: Space
    claims: tuple[Claim, ...]

    def holding(self, claims: Iterable[Claim]) -> "RuleSet":
        return RuleSet(self.space, tuple(claim for claim in claims if claim.boxes))

    def one_box_each(self) -> "RuleSet":
        """Every claim cut into claims that are one condition each."""
        return self.holding(
            replace(claim, boxes=(piece,))
            for claim in self.claims
            for box in claim.boxes
            for piece in self.space.plain(box)
        )

    def boxes(self) -> list[Box]:
        return [box for claim in self.claims for box in claim.boxes]


def space_of(program: Program, features: Sequence[Feature]) -> Space:
    return Space(features, (test for rule in program.rules for test in rule.tests))


def expand(
    program: Program, source: str, space: Space, target: Target, wanted: Callable[[Box], bool] | None = None
) -> RuleSet:
    """A first-match list as disjoint claims: each rule, and the default, has what the earlier ones leave."""
    earlier, claims, room = BoxIndex(), [], MAX_BOXES
    for rule in program.lists[0].all_rules:
        if (box := space.box(rule.tests)) is None:
            continue
        holes = earlier.pick(earlier.meeting(box))
        boxes = within_limit(space.carve(box, holes, MAX_STEPS, wanted), room, f"expanding {source}")
        label = list[object](target.classes).index(rule.outcome)
        claims.append(Claim(f"{source}:{rule.id}", label, boxes, rule.reason))
        earlier.add(box)
        room -= len(boxes)
    return RuleSet(space, ()).holding(claims)


def within_limit(boxes: Iterable[Box], room: int, work: str) -> tuple[Box, ...]:
    kept: list[Box] = []
    try:
        for box in boxes:
            kept.append(box)
            if len(kept) > room:
                raise Tangled
    except Tangled:
        raise RulecError(
            f"{work} takes more than the limit of {MAX_BOXES:,} boxes; "
            "use lists with fewer rules, or with fewer conditions in a rule"
        ) from None
    return tuple(kept)


def aligned(sets: Sequence[RuleSet]) -> list[RuleSet]:
    """The same sets in one space, which has only the cuts that they use."""
    spelled = [_spelling(rules) for rules in sets]
    space = Space(sets[0].space.features, (test for own in spelled for tests in own.values() for test in tests))
    return [_moved(rules, own, space) for rules, own in zip(sets, spelled, strict=True)]


def _spelling(rules: RuleSet) -> dict[tuple[str, int], list[Test]]:
    sides = dict.fromkeys(side for box in rules.boxes() for side in box.items())
    return {(name, cells): rules.space.axes[name].tests(cells) for name, cells in sides}


def _moved(rules: RuleSet, spelled: dict[tuple[str, int], list[Test]], space: Space) -> RuleSet:
    moved = dict.fromkeys(spelled, 0)
    for side, tests in spelled.items():
        for test in tests:
            moved[side] |= space.axes[test.feature].cells(test)
    claims = (
        replace(claim, boxes=tuple({side[0]: moved[side] for side in box.items()} for box in claim.boxes))
        for claim in rules.claims
    )
    return RuleSet(space, tuple(claims))
