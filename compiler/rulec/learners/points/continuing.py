"""`--start-from`: an earlier card as the layout to start from, with a price on leaving it."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulec.learners.points.axes import CardAxis
from rulec.learners.points.candidates import TermSpace
from rulec.learners.points.fitting import Floats
from rulec.learners.points.layout import BandedColumn, Bands, CardLayout, Interaction, Part
from rulec_runtime.cards import bands
from rulec_runtime.errors import RulecWarning
from rulec_runtime.ir import Program, Range, RuleList, Test
from rulec_runtime.text import name_text

_MOVED, _REMOVED = 0.75, 0.5  # beside a new cut; so a cut moves, and is not left behind with no points


@dataclass(frozen=True)
class EarlierList:
    """`rules` has the rule that decides each bin of a column or, for an interaction, each of its two bands."""

    rule_list: RuleList
    part: Part
    rules: tuple[int, ...]

    @property
    def points(self) -> Floats:
        """Of each of the `rules`."""
        return np.array([band.points for band in bands(self.rule_list)], np.float64).take(self.rules)


@dataclass(frozen=True)
class EarlierCard:
    program: Program
    lists: tuple[EarlierList, ...]

    @cached_property
    def layout(self) -> CardLayout:
        return CardLayout(tuple(own.part for own in self.lists if own.part.conditions))

    def list_of(self, part: Part) -> EarlierList | None:
        """The list on the same column, or the same interaction."""
        return next((own for own in self.lists if _subject(own.part) == _subject(part)), None)

    def changes(self, layout: CardLayout) -> float:
        """How far a layout is from this one, in new cuts or interactions."""
        old, new = ({_subject(part): part for part in own.parts} for own in (self.layout, layout))
        total = 0.0
        for subject in old.keys() | new.keys():
            if isinstance(subject, Interaction):
                added, removed = int(subject not in old), int(subject not in new)
            else:
                before, after = self.layout.bands(subject), layout.bands(subject)
                pieces = len(set(zip(before.of_bin, after.of_bin, strict=True))) - 1
                added, removed = pieces - before.conditions, pieces - after.conditions
            moved = min(added, removed)
            total += (added - moved) + _MOVED * moved + _REMOVED * (removed - moved)
        return total

    def weights(self, layout: CardLayout, positive: object) -> Floats:
        """What each term had, as log odds of the `positive` class or in a regression's units. NaN is for none."""
        card, weights = self.program.card, np.full(layout.rules + 1, np.nan)
        assert card is not None
        base = float(card.base)
        for part, span in layout.spans():
            if earlier := self.list_of(part):
                points = earlier.points
                if isinstance(part, Bands):
                    points = np.array(
                        [np.median(points[np.equal(part.of_bin, band)]) for band in range(len(part.terms) + 1)]
                    )
                weights[span], base = np.linalg.solve(part.terms[:, 1:].T, points[1:] - points[0]), base + points[0]
        if not self.changes(layout) and len(layout.parts) == len(self.program.lists):
            weights[0] = base
        if card.flagged is None:
            return np.asarray(weights * card.unit)
        weights[0] += math.log2(card.odds) * card.double - card.at
        return np.asarray(weights * math.log(2) / card.double * (-1 if card.flagged == positive else 1))


def _subject(part: Part) -> BandedColumn | Interaction:
    return part.column if isinstance(part, Bands) else part


def earlier_card(program: Program, axes: Sequence[CardAxis], max_conditions: int | None) -> EarlierCard:
    """A list that the search could not have made, or that is now forbidden, is left out with a warning."""
    by_name, kept = {axis.feature.name: axis for axis in axes}, dict[BandedColumn | Interaction, EarlierList]()
    for rule_list in (own for own in program.lists if own.rules):
        found = _earlier_list(rule_list, by_name, max_conditions)
        if not isinstance(found, str) and kept.setdefault(_subject(found.part), found) is not found:
            found = "an earlier list is on the same subject"
        if isinstance(found, str):
            warnings.warn(f"list {name_text(rule_list.name)} is not kept, as {found}", RulecWarning, stacklevel=2)
    return EarlierCard(program, tuple(kept.values()))


def _earlier_list(rule_list: RuleList, axes: dict[str, CardAxis], max_conditions: int | None) -> EarlierList | str:
    names = {test.feature for rule in rule_list.rules for test in rule.tests}
    if banned := sorted(names - axes.keys()):
        return f"{banned[0]!r} is banned"
    if max_conditions is not None and any(rule.length > max_conditions for rule in rule_list.rules):
        return f"max_conditions is {max_conditions}"
    if len(names) > 1:
        tests = rule_list.rules[0].tests
        sides = [axes[test.feature].side(own) for test in tests for own in _one_sided(test)]
        if len(rule_list.rules) > 1:
            return "it has several rules on several columns; give each of them a list of its own"
        if (interaction := Interaction.of(*sides)).is_torn:
            return "it goes against a direction"
        return EarlierList(rule_list, interaction, (1, 0))
    axis = axes[names.pop()]
    passes = [np.all([axis.side(test).bins for test in rule.tests], axis=0) for rule in rule_list.rules]
    rules = np.argmax([*passes, np.ones(axis.column.size, np.bool_)], axis=0)
    groups = rules.copy()
    if axis.column.is_ordered:  # a rule's bins need not be one run
        groups[:-1] = np.cumsum(np.diff(rules[:-1], prepend=rules[0]) != 0)
        shared = np.flatnonzero(rules[:-1] == rules[-1])
        groups[-1] = groups[shared[-1]] if len(shared) else -1
    return EarlierList(rule_list, Bands.numbered(axis.column, groups.tolist()), tuple(rules.tolist()))


def _one_sided(test: Test) -> list[Test]:
    if isinstance(test, Range) and test.lower and test.upper:
        return [replace(test, upper=None), replace(test, lower=None)]
    return [test]


def without_small_bands(layout: CardLayout, space: TermSpace) -> CardLayout:
    """Each band that holds too few of the new rows joins a neighbour."""
    for part in layout.parts:
        rows = space.band_rows(part)
        if rows.min() < space.fewest_rows:
            pair = next(pair for pair in part.neighbours(rows) if rows.argmin() in pair)
            return without_small_bands(layout.merged(part, *pair), space)
    return layout
