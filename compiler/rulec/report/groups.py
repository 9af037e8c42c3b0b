"""How the rules treat each group of a column that the user names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulec.evaluation.intervals import Estimate, ratio
from rulec.evaluation.segments import Grouping, Positions, Scored, Segment, rows_by_value
from rulec.report.rules import FEW_ROWS, THIN
from rulec.report.sheets import Cell, Line, Sheet, bare, figure, sheet, words
from rulec.report.wording import amount, percent, times, visible

FOUR_FIFTHS = 0.8


@dataclass(frozen=True)
class Treatment:
    """`known` is the part of the group that has outcomes. `ratio` is its flag rate over the largest group's."""

    name: str
    whole: Segment
    known: Segment
    ratio: Estimate | None
    missed: Estimate | None
    false_alarms: Estimate | None

    @property
    def is_uneven(self) -> bool:
        own = self.ratio
        return own is not None and own.excludes(1) and not FOUR_FIFTHS <= own.value <= 1 / FOUR_FIFTHS

    @property
    def is_misstated(self) -> bool:
        stated, actual = self.known.stated, self.known.actual
        return stated is not None and actual is not None and actual.excludes(stated.value)


@dataclass(frozen=True)
class Groups:
    """`spread` has the groups with the lowest and the highest flag rate, and the ratio of the two."""

    column: str
    reference: str
    treatments: Sequence[Treatment]
    spread: tuple[str, str, Estimate] | None
    sheet: Sheet | None


def groups_of(scored: Scored, grouping: Grouping, is_comparable: bool) -> Groups:
    parts = zip(map(visible, grouping.names), rows_by_value(grouping.codes, len(grouping.names)), strict=True)
    members = {name: rows for name, rows in parts if len(rows)}
    reference = max(members, key=lambda name: len(members[name]))
    usual = scored.segment(members[reference]).flagged
    treatments = [
        _treatment(scored, name, rows, None if name == reference else usual) for name, rows in members.items()
    ]
    rates = {own.name: own.whole.flagged for own in treatments if own.whole.flagged and own.whole.rows >= FEW_ROWS}
    spread = None
    if len(rates) > 1:
        lowest, *_, highest = sorted(rates, key=lambda name: rates[name].value)
        spread = (lowest, highest, gap) if (gap := ratio(rates[lowest], rates[highest])) else None
    lines = (_line(scored, own, own.name == reference, is_comparable) for own in treatments)
    return Groups(visible(grouping.column), reference, treatments, spread, sheet(lines))


def _treatment(scored: Scored, name: str, rows: Positions, usual: Estimate | None) -> Treatment:
    whole, known = scored.segment(rows), rows[scored.labelled[rows]]
    missed = false_alarms = None
    if scored.program.target.classes:
        is_case, is_flagged = scored.truth[known] == scored.positive, scored.predictions == scored.positive
        missed = scored.share_among(known[is_case], np.logical_not(is_flagged))
        false_alarms = scored.share_among(known[~is_case], is_flagged)
    relative = whole.flagged and usual and ratio(whole.flagged, usual)
    return Treatment(name, whole, scored.segment(known), relative, missed, false_alarms)


def _line(scored: Scored, own: Treatment, is_reference: bool, is_comparable: bool) -> Line:
    classes = scored.program.target.classes
    style, shared = (percent, "Risk") if classes else (amount, "Mean")
    stated = own.known.stated or own.whole.stated
    return {
        "Group": words(own.name),
        "Rows": Cell(f"{own.whole.rows:,}", remark=THIN if own.whole.rows < FEW_ROWS else ""),
        ("Flagged", "Rate"): figure(own.whole.flagged, percent),
        ("Flagged", "Ratio"): Cell("1", "the largest")
        if is_reference and classes
        else figure(own.ratio, times, "uneven" if own.is_uneven else ""),
        ("Errors", "Wrong" if classes else "RMSE"): figure(own.whole.error, style),
        ("Errors", "Cases missed"): figure(own.missed, percent),
        ("Errors", "False alarms"): figure(own.false_alarms, percent),
        (shared, "Stated" if classes else "Predicted"): bare(stated, style),
        (shared, "Actual"): figure(own.known.actual, style, "differs" if is_comparable and own.is_misstated else ""),
    }
