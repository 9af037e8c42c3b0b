"""How the rules treat each group of a column that the user names."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulec.evaluation.intervals import Estimate, ratio
from rulec.evaluation.segments import FEW_ROWS, Grouping, Positions, Scored, Segment, rows_by_value
from rulec.report.sheets import Cell, Heading, Line, Sheet, bare, figure, sheet, size, words
from rulec.report.wording import amount, outcome_words, percent, some_of, times, visible
from rulec_runtime.text import counted

_FOUR_FIFTHS = 0.8
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Group:
    """`known` is its part that has outcomes, and `level` the figure on which groups are compared."""

    name: str
    rows: Positions
    whole: Segment
    known: Segment
    level: Estimate | None

    @property
    def is_misstated(self) -> bool:
        stated, actual = self.known.stated, self.known.actual
        return stated is not None and actual is not None and actual.excludes(stated.value)


class Groups:
    """Groups are compared on the share flagged, the mean prediction or, with many classes, the share wrong.

    One that is too small is neither named nor shown. Several such are shown as one, if that is large enough.
    """

    def __init__(self, scored: Scored, grouping: Grouping, is_comparable: bool) -> None:
        self._scored = scored
        self._is_comparable = is_comparable
        self._style = percent if scored.program.target.classes else amount
        self.column = visible(grouping.column)
        self.measure = "share flagged" if scored.event is not None else "share wrong"
        if not scored.program.target.classes:
            self.measure = "mean prediction"
        members = list(zip(grouping.names, rows_by_value(grouping.codes, len(grouping.names)), strict=True))
        self._groups = [self._group(visible(name), rows) for name, rows in members if scored.are_enough(rows)]
        self._small = [rows for _, rows in members if scored.count(rows) and not scored.are_enough(rows)]
        self._pooled = np.concatenate([scored.everyone[:0], *self._small])
        self.reference = max(self._groups, key=lambda group: group.whole.rows, default=None)

    def sheet(self) -> Sheet | None:
        return sheet(map(self._line, self._shown()))

    def decisions_sheet(self) -> Sheet | None:
        """A knock-out can fall unevenly where the model does not."""
        return sheet(
            {
                self.column: words(group.name),
                **{
                    heading: figure(self._scored.share_among(group.rows, gets), percent)
                    for heading, gets in self._outcomes()
                },
            }
            for group in (self._shown() if self._scored.program.decisions else ())
        )

    def withheld(self) -> str:
        if not self._small:
            return ""
        opening = f"{counted(len(self._small), 'group')} of {self.column}"
        if len(self._small) == 1:
            return f"{opening} has fewer than {FEW_ROWS} rows, too few to judge. Its name and figures are withheld."
        fate = "Their names and figures are withheld."
        if self._scored.are_enough(self._pooled):
            fate = "Their names are withheld, and they are shown as one line."
        return f"{opening} have fewer than {FEW_ROWS} rows each, too few to judge. {fate}"

    def widest_gap(self) -> str:
        pair = self._extremes()
        return self._contrast(*pair) if pair else ""

    def findings(self) -> Iterator[str]:
        pairs = [(group, self.reference) for group in self._groups if self.reference]
        uneven = [pair for pair in pairs if _is_uneven(_ratio(*pair))]
        if not uneven and (widest := self._extremes()) and _is_uneven(_ratio(*widest)):  # the largest lies between
            uneven = [widest]
        if uneven:
            first, *others = sorted(uneven, key=lambda pair: _evenness(_ratio(*pair)))
            names = some_of([f"“{group.name}”" for group, _ in others], _NAMES_SHOWN) if others else ""
            yield self._contrast(*first) + (f" It is also uneven for {names}." if names else "")
        off = [
            f"“{group.name}” (stated {self._style(stated.value)}, actual {self._style(actual.value)})"
            for group in self._groups
            if group.is_misstated and (stated := group.known.stated) and (actual := group.known.actual)
        ]
        if self._is_comparable and off:
            yield f"What the rules state does not come true where {self.column} is {some_of(off, _NAMES_SHOWN)}."
        if self._small:
            yield self.withheld()

    def _shown(self) -> list[Group]:
        if not self._scored.are_enough(self._pooled):
            return self._groups
        return [*self._groups, self._group(f"({len(self._small):,} small groups)", self._pooled)]

    def _outcomes(self) -> Iterator[tuple[Heading, NDArray[np.bool_]]]:
        for position, decision in enumerate(self._scored.program.decisions):
            outcomes, codes = self._scored.outcomes(position)
            for code, outcome in enumerate(outcomes):
                yield (f"Share with {visible(decision.name)}", outcome_words(outcome)), codes == code

    def _extremes(self) -> tuple[Group, Group] | None:
        """The highest and the lowest. If one is the reference it comes second, so that the table has the same ratio."""
        levels = {place: group.level.value for place, group in enumerate(self._groups) if group.level}
        if len(levels) < 2:
            return None
        lowest, *_, highest = (self._groups[place] for place in sorted(levels, key=levels.__getitem__))
        return (lowest, highest) if highest is self.reference else (highest, lowest)

    def _contrast(self, group: Group, other: Group) -> str:
        first, second = (
            f"{bare(one.level, self._style)} where {self.column} is “{one.name}”" for one in (group, other)
        )
        factor = _ratio(group, other)
        how = f"which is {times(factor.value)} times the" if factor else "against"
        return f"The {self.measure} is {first}, {how} {second}."

    def _group(self, name: str, rows: Positions) -> Group:
        scored = self._scored
        whole = scored.segment(rows)
        level = {"share flagged": whole.flagged, "share wrong": whole.error}.get(self.measure, whole.stated)
        return Group(name, rows, whole, scored.segment(rows[scored.labelled[rows]]), level)

    def _line(self, group: Group) -> Line:
        scored = self._scored
        classes = scored.program.target.classes
        known = group.rows[scored.labelled[group.rows]]
        missed = false_alarms = None
        if scored.event is not None:
            is_event = scored.truth[known] == scored.event
            missed = scored.share_among(known[is_event], scored.predictions != scored.event)
            false_alarms = scored.share_among(known[~is_event], scored.predictions == scored.event)
        relative: Cell | None = Cell("reference") if group.level else None
        if self.reference and group is not self.reference:
            factor = _ratio(group, self.reference)
            relative = figure(factor, times, "uneven" if _is_uneven(factor) else "")
        compared = self.measure.capitalize()
        outcomes = "Event rate" if classes else "Outcome"
        error = None if self.measure == "share wrong" else group.whole.error
        remark = "differs" if self._is_comparable and group.is_misstated else ""
        return {
            self.column: words(group.name),
            ("", "Rows"): size(group.whole),
            (compared, "In the group"): figure(group.level, self._style),
            (compared, "Times the reference"): relative,
            ("Errors", "Wrong" if classes else "RMSE"): figure(error, self._style),
            ("Errors", "Events missed"): figure(missed, percent),
            ("Errors", "False alarms"): figure(false_alarms, percent),
            (outcomes, "Stated"): bare(group.known.stated or group.whole.stated, percent) if classes else None,
            (outcomes, "Actual" if classes else "Actual mean"): figure(group.known.actual, self._style, remark),
        }


def _ratio(group: Group, other: Group) -> Estimate | None:
    """None for amounts that may be negative, whose ratio means nothing."""
    first, second = group.level, other.level
    if not (first and second) or any(min(level.interval or (level.value,)) < 0 for level in (first, second)):
        return None
    return ratio(first, second)


def _is_uneven(factor: Estimate | None) -> bool:
    return factor is not None and factor.excludes(1) and _evenness(factor) < _FOUR_FIFTHS


def _evenness(factor: Estimate | None) -> float:
    return 1 if factor is None else factor.value if factor.value < 1 else 1 / factor.value
