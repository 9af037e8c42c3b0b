"""A conflict and its settlement, in words."""

from itertools import islice

from rulec.analysis.boxes import intersection
from rulec.learners.merge.claims import Claim, RuleSet
from rulec.learners.merge.conflicts import Ground, Ruling, remainder
from rulec.learners.merge.shapes import BoxIndex, Space
from rulec_runtime.ir import Target
from rulec_runtime.text import counted, format_condition, value_text

_GROUNDS = {
    Ground.FEWER_ERRORS: "makes fewer errors there",
    Ground.MORE_PRECISE: "is more precise on its own rows",
    Ground.LARGER: "is as precise and covers more rows",
    Ground.EARLIER: "is as good and comes first",
}


def ruling_text(ruling: Ruling, rules: RuleSet, target: Target) -> str:
    """`rules` are the claims as they stood before any conflict was settled."""
    winner, loser = rules.claims[ruling.winner], rules.claims[ruling.loser]
    won, lost = (value_text(target.classes[claim.label]) for claim in (winner, loser))
    rows = counted(sum(ruling.rows), "row")
    if sum(ruling.rows):
        rows += f" ({ruling.rows[winner.label]:,} {won}, {ruling.rows[loser.label]:,} {lost})"
    return (
        f"{winner.name} says {won} and {loser.name} says {lost} {_where(winner, loser, rules.space)}\n"
        f"  {rows}: {winner.name} {_GROUNDS[ruling.ground]}, so {loser.name} {_fate(loser, winner, rules.space)}"
    )


def _where(first: Claim, second: Claim, space: Space) -> str:
    index = BoxIndex(second.boxes)
    meetings = (intersection(box, other) for box in first.boxes for other in index.pick(index.meeting(box)))
    shared = list(islice((tests for box in meetings for tests in space.conditions(box or {})), 2))
    if not shared[0]:
        return "everywhere"
    return f"where {format_condition(shared[0])}" + (", and elsewhere" if len(shared) > 1 else "")


def _fate(loser: Claim, winner: Claim, space: Space) -> str:
    before = sum(len(space.plain(box)) for box in loser.boxes)
    left = islice(remainder(space, loser.boxes, winner.boxes), before + 1)
    after = sum(len(space.plain(box)) for box in left)
    return "is dropped" if not after else "is narrowed" if after <= before else "is split"
