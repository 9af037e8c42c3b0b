"""Step 3: scope again wherever that makes no new conflict, and drop redundant rules.

The claims here come in order of importance, and do not conflict.
"""

from collections.abc import Collection, Iterable

from rulec.analysis.boxes import Box
from rulec.analysis.search import Obstacles, positions, steps_each
from rulec.learners.merge.claims import Claim, RuleSet
from rulec.learners.merge.shapes import BoxIndex, Space, by_class
from rulec_runtime.ir import Missing


def widened(rules: RuleSet, skipped: Collection[int] = ()) -> RuleSet:
    """Each box grown until it touches another class, unless it already lies inside a grown one of its own.

    Claims of the `skipped` classes stand in the way of the others, and are left out.
    """
    index, kin, given = BoxIndex(rules.boxes), by_class(rules.labels), len(rules.claims)
    grown: list[Claim] = []
    for claim in rules.claims:
        if claim.label in skipped:
            continue
        near = positions((index.meeting(claim.box) & kin[claim.label]) >> given)
        if any(rules.space.contains(grown[place].box, claim.box) for place in near):
            continue
        box = _grow(claim.box, index, index.everything & ~kin[claim.label], rules.space)
        kin[claim.label] |= 1 << len(index.boxes)
        index.add(box)
        grown.append(claim.with_box(box))
    return rules.holding(grown)


def without_redundant(rules: RuleSet) -> RuleSet:
    """From the last up, a box goes if others cover it; those are of its class, as nothing conflicts."""
    obstacles = Obstacles(rules.space, rules.boxes, steps_each(len(rules.claims)))
    kept = (1 << len(rules.claims)) - 1
    for place in reversed(range(len(rules.claims))):
        if obstacles.escape(rules.claims[place].box, kept ^ 1 << place) is None:
            kept ^= 1 << place
    return rules.take(positions(kept))


def without_unseen_missing(rules: RuleSet, missing: Iterable[int]) -> RuleSet:
    """No test says `or missing` of a feature in which no value was missing. Each box must have a row."""
    allowed = {
        feature.name: -1 if seen else _present(rules.space, feature.name)
        for feature, seen in zip(rules.space.features, missing, strict=True)
    }
    boxes = ({name: cells & allowed[name] for name, cells in box.items()} for box in rules.boxes)
    return rules.holding(map(Claim.with_box, rules.claims, boxes))


def _grow(box: Box, index: BoxIndex, rivals: int, space: Space) -> Box:
    """First drop each test that keeps no rival out; then stretch those that remain."""
    box = dict(box)
    for name in reversed(list(box)):
        if not _held_off_by(name, box, index, rivals):
            del box[name]
    for name, cells in box.items():
        free = _present(space, name) & ~index.cells_of(_held_off_by(name, box, index, rivals), name)
        box[name] = cells | sum(run for run in space.runs(name, free) if run & cells)
    return box


def _held_off_by(name: str, box: Box, index: BoxIndex, rivals: int) -> int:
    """The rivals that only this feature keeps out of the box."""
    for other, cells in box.items():
        if other != name:
            rivals &= ~index.apart(other, cells)
    return rivals


def _present(space: Space, name: str) -> int:
    return space.axes[name].cells(Missing(name, negated=True))
