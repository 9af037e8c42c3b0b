"""What merging did to a rule, in words."""

from rulec.analysis.boxes import Box, intersection
from rulec.learners.merge.claims import Claim, RuleSet
from rulec.learners.merge.conflicts import Ground, Ruling
from rulec.learners.merge.shapes import Space
from rulec_runtime.ir import Target
from rulec_runtime.text import counted, format_condition, name_text, value_text

_GROUNDS = {
    Ground.FEWER_ERRORS: "it makes fewer errors there",
    Ground.MORE_PRECISE: "a tie, and it is more precise on its own rows",
    Ground.LARGER: "a tie, and it decides more rows",
    Ground.EARLIER: "a tie, and its list was given first",
}


def scoping_text(claim: Claim, box: Box, space: Space) -> str:
    before, after = (format_condition(space.condition(own)) for own in (claim.box, box))
    return f"{_name(claim)} is widened from {before} to {after}"


def ruling_text(ruling: Ruling, in_order: bool, rules: RuleSet, target: Target) -> str:
    """`in_order` says whether the ruling's winner stands before its loser. If not, only a tie is overruled."""
    first, second = (rules.claims[place] for place in sorted((ruling.winner, ruling.loser)))
    said = [value_text(target.classes[claim.label]) for claim in (first, second)]
    shared = rules.space.condition(intersection(first.box, second.box) or {})
    where = f"where {format_condition(shared)}" if shared else "where no other rule applies"
    rows = counted(sum(ruling.rows), "row")
    if sum(ruling.rows):
        rows += f" ({ruling.rows[first.label]:,} {said[0]}, {ruling.rows[second.label]:,} {said[1]})"
    winner, loser = _name(rules.claims[ruling.winner]), _name(rules.claims[ruling.loser])
    if in_order:
        outcome = f"{winner} wins: {_GROUNDS[ruling.ground]}"
    elif ruling.ground is Ground.FEWER_ERRORS:
        outcome = f"{winner} wins: {_GROUNDS[ruling.ground]}, so {loser} is split"
    else:
        outcome = f"{loser} wins: a tie, and other conflicts put it first"
    return f"{_name(first)} says {said[0]} and {_name(second)} says {said[1]} {where}\n  {rows}; {outcome}"


def _name(claim: Claim) -> str:
    assert claim.rule is not None
    return f"{claim.source}:{name_text(claim.rule.id)}"
