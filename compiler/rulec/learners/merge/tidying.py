"""Step 3: scope again wherever that makes no new conflict, and drop redundant rules.

The claims here come in order of importance, and do not conflict.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce
from operator import or_

from rulec.analysis.boxes import Box, NumberAxis, positions
from rulec.learners.merge.claims import Claim, Claims, Space, by_class
from rulec_runtime.ir import Missing


def widened(rules: Claims, skipped: Collection[int] = ()) -> Claims:
    """Each box grown until it touches another class, unless it already lies inside a grown one of its own.

    Claims of the `skipped` classes stand in the way of the others, and are left out.
    """
    field = _Field(rules)
    grown, covered = [], 0
    for place, claim in enumerate(rules.claims):
        if claim.label not in skipped and not covered >> place & 1:
            grown.append(claim.with_box(field.grow(claim)))
            covered |= field.inside(grown[-1].box)
    return rules.holding(grown)


def without_redundant(rules: Claims) -> Claims:
    """From the last up, a box goes if others cover it; those are of its class, as nothing conflicts."""
    obstacles = rules.obstacles(searches=len(rules.claims))
    kept = (1 << len(rules.claims)) - 1
    for place in reversed(range(len(rules.claims))):
        if obstacles.escape(rules.claims[place].box, kept ^ 1 << place) is None:
            kept ^= 1 << place
    return rules.take(positions(kept))


def without_unseen_missing(rules: Claims, missing: Iterable[int]) -> Claims:
    """No test says `or missing` of a feature in which no value was missing. Each box must have a row."""
    allowed = {
        feature.name: -1 if seen else _present(rules.space, feature.name)
        for feature, seen in zip(rules.space.features, missing, strict=True)
    }
    boxes = ({name: cells & allowed[name] for name, cells in box.items()} for box in rules.boxes)
    return rules.holding(map(Claim.with_box, rules.claims, boxes))


class _Field:
    """The given boxes and, after them, those grown so far. A set of boxes is an int with one bit for each."""

    def __init__(self, rules: Claims) -> None:
        self._space, self._given, self._kin = rules.space, rules.obstacles(), by_class(rules.labels)
        self._boxes = rules.boxes
        self._grown_sides: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)

    def grow(self, claim: Claim) -> Box:
        """First drop each test that keeps no rival out; then widen those that remain."""
        box, rivals = dict(claim.box), (1 << len(self._boxes)) - 1 & ~self._kin[claim.label]
        apart = {name: self._apart(name, cells) for name, cells in box.items()}

        def held_off_by(name: str) -> int:
            return rivals & ~reduce(or_, (apart[other] for other in box if other != name), 0)

        for name in reversed(claim.box):
            if not held_off_by(name):
                del box[name]
        for name, cells in box.items():
            taken = reduce(or_, (self._boxes[rival][name] for rival in positions(held_off_by(name))))
            free = _present(self._space, name) & ~taken
            axis = self._space.axes[name]
            amounts = cells & axis.amounts if isinstance(axis, NumberAxis) else 0  # a shared code joins no two ranges
            box[name] = cells | sum(run for run in self._space.runs(name, free) if run & (amounts or cells))
            apart[name] = apart[name] if box[name] == cells else self._apart(name, box[name])
        self._add(box, claim.label)
        return box

    def inside(self, box: Box) -> int:
        """The given boxes that lie inside this one."""
        outside = ({name: self._space.axes[name].full & ~cells} for name, cells in box.items())
        return ~reduce(or_, map(self._given.touching, outside), 0)

    def _add(self, box: Box, label: int) -> None:
        bit = 1 << len(self._boxes)
        self._boxes.append(box)
        self._kin[label] |= bit
        for name, cells in box.items():
            self._grown_sides[name].append((cells, bit))

    def _apart(self, name: str, cells: int) -> int:
        """The boxes that this one feature keeps away from the cells."""
        given = (1 << len(self._given.boxes)) - 1 & ~self._given.touching({name: cells})
        return given | sum(bit for grown, bit in self._grown_sides[name] if not grown & cells)


def _present(space: Space, name: str) -> int:
    return space.axes[name].cells(Missing(name, negated=True))
