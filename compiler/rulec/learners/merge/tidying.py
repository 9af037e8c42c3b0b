"""Step 3: scope again wherever that makes no new conflict, and drop redundant rules.

The claims here have one plain box each, come in order of importance, and do not conflict.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from rulec.analysis.boxes import Box
from rulec.learners.merge.claims import Claim, RuleSet
from rulec.learners.merge.shapes import BoxIndex, Space, Tangled
from rulec_runtime.ir import Missing

_COVER_STEPS = 200  # a rule that is harder than this to prove redundant is kept


def widened(rules: RuleSet, skipped: Collection[int] = ()) -> RuleSet:
    """Each box grown until it touches another class, unless it already lies inside a grown one of its own.

    Claims of the `skipped` classes stand in the way of the others, and are left out.
    """
    index = BoxIndex(rules.boxes())
    of_class: defaultdict[int, int] = defaultdict(int)
    for place, claim in enumerate(rules.claims):
        of_class[claim.label] |= 1 << place
    grown: list[Claim] = []
    for claim in rules.claims:
        if claim.label in skipped:
            continue
        (box,) = claim.boxes
        kin = (index.meeting(box) & of_class[claim.label]) >> len(rules.claims) << len(rules.claims)
        if any(rules.space.contains(other, box) for other in index.pick(kin)):
            continue
        box = _grow(box, index, index.everything & ~of_class[claim.label], rules.space)
        of_class[claim.label] |= 1 << len(index.boxes)
        index.add(box)
        grown.append(replace(claim, boxes=(box,)))
    return rules.holding(grown)


def without_redundant(rules: RuleSet) -> RuleSet:
    """From the last up, a box goes if others cover it; those are of its class, as nothing conflicts."""
    index = BoxIndex(rules.boxes())
    kept = index.everything
    for place in reversed(range(len(index.boxes))):
        box, others = index.boxes[place], kept & ~(1 << place)
        if _is_covered(box, index.pick(index.meeting(box) & others), rules.space):
            kept = others
    return rules.holding(claim for place, claim in enumerate(rules.claims) if kept >> place & 1)


def without_unseen_missing(rules: RuleSet, missing: Iterable[int]) -> RuleSet:
    """No test says `or missing` of a feature in which no value was missing. Each box must have had a row."""
    present = {
        feature.name: -1 if seen else rules.space.axes[feature.name].cells(Missing(feature.name, negated=True))
        for feature, seen in zip(rules.space.features, missing, strict=True)
    }
    return rules.holding(
        replace(claim, boxes=tuple({name: cells & present[name] for name, cells in box.items()} for box in claim.boxes))
        for claim in rules.claims
    )


def _grow(box: Box, index: BoxIndex, rivals: int, space: Space) -> Box:
    """First drop each test that keeps no rival out; then stretch those that remain."""
    box = dict(box)
    for name in reversed(list(box)):
        if not _held_off_by(name, box, index, rivals):
            del box[name]
    for name, cells in box.items():
        axis = space.axes[name]
        present = axis.cells(Missing(name, negated=True))
        free = present & ~index.cells_of(_held_off_by(name, box, index, rivals), name)
        if cells & present:
            box[name] = cells | sum(run for run in space.runs(name, free) if run & cells)
    return box


def _held_off_by(name: str, box: Box, index: BoxIndex, rivals: int) -> int:
    """The rivals that only this feature keeps out of the box."""
    for other, cells in box.items():
        if other != name:
            rivals &= ~index.apart(other, cells)
    return rivals


def _is_covered(box: Box, others: list[Box], space: Space) -> bool:
    try:
        return next(space.carve(box, others, _COVER_STEPS), None) is None
    except Tangled:
        return False
