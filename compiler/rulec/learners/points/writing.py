"""From a layout with whole points to the lists of a card, as people read them.

On a card for classes, a value that the rows hardly had earns no more than the list's average. A missing number joins
the best band that is not above it. The default of a category is such a band, and takes new and missing values.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from rulec.learners.points.admission import FEW_ROWS, ROWS, WEIGHT
from rulec.learners.points.axes import CardAxis
from rulec.learners.points.candidates import TermSpace
from rulec.learners.points.given import EarlierList, Start
from rulec.learners.points.layout import Bands, CardLayout, Floats, Interaction, Mask, Part, TermSide
from rulec.learners.statistics import with_rules
from rulec_runtime.cards import points_of
from rulec_runtime.ir import Kind, Members, Range, Rule, RuleList, Test

_MANY_RARE_ROWS, _MANY_RARE_SHARE = 100, 0.05  # in rare categories; then they show how a new one behaves

Lines = list[tuple[int, tuple[Test, ...]]]
"""Bands with their conditions, in the order of the list. The last is the default."""


@dataclass(frozen=True)
class Written:
    """A list, and what its points take from the base. One that is `generous` rewards a value that the rows lack."""

    rule_list: RuleList
    part: Part
    shift: float
    importance: float
    is_generous: bool


@dataclass(frozen=True)
class Writer:
    """An earlier list's wording may be longer than it need be, so it can be given up."""

    axes: Sequence[CardAxis]
    space: TermSpace
    start: Start
    keeps_wording: bool = True

    def lists(self, layout: CardLayout, points: Floats) -> list[Written]:
        """Those that matter most come first, but earlier ones keep their order."""
        places = {earlier.rule_list.name: place for place, earlier in enumerate(self.start.lists)}
        names = {*places, *(rule_list.name for rule_list in (self.start.program.lists if self.start.program else ()))}
        found = [
            self._written(*_without_ties(part, points[span] @ part.terms), names)
            for part, span in layout.spans()
            if points[span].any() or part.is_pinned or (isinstance(part, Bands) and part.walls)
        ]
        return sorted(found, key=lambda one: (places.get(one.rule_list.name, len(places)), -one.importance))

    @property
    def _is_risk(self) -> bool:
        return self.space.evidence.is_logistic

    def _written(self, part: Part, points: Floats, names: set[str]) -> Written:
        weights = self.space.band_weights(part)
        average = float(np.average(points, weights=weights))
        earlier = self.start.list_of(part)
        if part.is_pinned:  # a band with no rows has nothing to be fitted to
            is_free = np.arange(len(points)) >= (part.runs if isinstance(part, Bands) and part.column.direction else 0)
            points = np.where((weights == 0) & is_free, _unfitted(earlier, part, points, average), points)
        is_generous = self._is_generous(part, points, average)
        # What a person wrote stays as it is, but a list that was learned is made safe.
        was_learned = self.start.program is not None and "method" in dict(self.start.program.made)
        may_keep = part.is_pinned or (self.keeps_wording and not (is_generous and was_learned))
        rule_list = _kept(earlier, part, points, average) if earlier and may_keep else None
        if rule_list is None:
            is_generous = False
            rule_list = self._new_list(part, points, earlier, names)
        shift = points_of(rule_list)[-1] - (round(points_of(earlier.rule_list)[-1]) if earlier else 0)
        shifted = zip(rule_list.all_rules, points_of(rule_list), strict=True)
        rules = [replace(rule, outcome=(added - shift + 0.0,), probabilities=None) for rule, added in shifted]
        importance = float(weights @ np.abs(points - average))
        return Written(with_rules(rule_list, rules), part, shift, importance, is_generous)

    def _is_generous(self, part: Part, points: Floats, average: float) -> bool:
        if not self._is_risk:
            return False
        if isinstance(part, Bands):
            lacking = self._unknown(self.axes[part.column.place]) & (self.space.tallies(part.column)[:, ROWS] == 0)
            return bool((points.take(part.of_bin)[lacking] > average).any())
        blank = np.array([[axis.column.size - 1] for axis in self.axes], np.uint16)
        is_new = any(not self.space.tallies(column)[-1, ROWS] for column in part.columns)
        return is_new and bool(points[part.of_rows(blank)[0]] > average)

    def _unknown(self, axis: CardAxis) -> Mask:
        """The bins of missing values, codes and new categories of which the rows say too little."""
        rows = self.space.tallies(axis.column)[:, ROWS]
        if self.space.admission.min_rows:  # moving a row could leave its band too small
            unknown, has_few_rare = rows == 0, rows[-2] == 0
        else:
            unknown, has_few_rare = rows < FEW_ROWS, rows[-2] < min(_MANY_RARE_ROWS, _MANY_RARE_SHARE * rows.sum())
        unknown &= ~axis.is_value
        if axis.other_bin is not None and axis.feature.kind is not Kind.BOOLEAN:
            unknown[axis.other_bin] = has_few_rare
        return np.asarray(unknown)

    def _new_list(self, part: Part, points: Floats, earlier: EarlierList | None, names: set[str]) -> RuleList:
        if isinstance(part, Bands):
            lines = self._band_lines(part, points, earlier)
        else:
            assert isinstance(part, Interaction)
            lines = [(1, tuple(self._side_test(side, points[1] < points[0]) for side in part.sides)), (0, ())]
        ids = _unused("r", 1, {rule.id for rule in earlier.rule_list.all_rules} if earlier else set())
        rules = [Rule("", tests, (float(points[band]),)) for band, tests in lines]
        rules[-1] = replace(rules[-1], id=earlier.rule_list.default.id if earlier else "default")
        if earlier and isinstance(part, Bands):
            rules = self._with_earlier_names(rules, part, earlier)
        elif earlier and len(old := earlier.rule_list.all_rules) == len(rules):  # an interaction that was made safe
            rules = [replace(rule, id=was.id, reason=was.reason) for rule, was in zip(rules, old, strict=True)]
        rules = [rule if rule.id else replace(rule, id=next(ids)) for rule in rules]
        name = earlier.rule_list.name if earlier else _free_name(rules[0].tests, names)
        return RuleList(name, tuple(rules[:-1]), rules[-1])

    def _side_test(self, side: TermSide, loses_points: bool) -> Test:
        axis = self.axes[side.column.place]
        learned = np.array(side.bins)
        unknown = self._unknown(axis)
        passes = np.where(unknown, self._is_risk and loses_points, learned)
        if passes[~unknown].all() or not passes[~unknown].any():  # the side is about those few rows
            passes = learned
        if axis.feature.kind is Kind.BOOLEAN:
            return axis.test(passes)
        is_shorter = len(axis.named(~passes)) < len(axis.named(passes))
        if axis.other_bin is not None and not unknown[axis.other_bin]:
            return axis.test(passes, takes_new=bool(passes[axis.other_bin]))
        return axis.test(passes, takes_new=loses_points if self._is_risk else is_shorter)

    def _band_lines(self, part: Bands, points: Floats, earlier: EarlierList | None) -> Lines:
        axis = self.axes[part.column.place]
        tallies = self.space.tallies(part.column)
        of_bin = np.array(part.of_bin)
        unknown = self._unknown(axis)
        # Rows that were admitted as a band are evidence, however few they are.
        unknown &= (tallies[:, ROWS] == 0) | np.isin(of_bin, of_bin[~unknown & (tallies[:, ROWS] > 0)])
        average = np.average(np.where(unknown, points.min(), points[of_bin]), weights=tallies[:, WEIGHT])
        gaps = np.abs(points - average)
        is_generous = (points > average + 1e-9) & self._is_risk
        nearest = [band for band in np.lexsort((gaps, is_generous)).tolist() if band in of_bin[~unknown]]
        if axis.is_number:
            default = _default_run(part, nearest, earlier)
            of_bin[unknown] = nearest[0] if self._is_risk else default
            return _number_lines(axis, of_bin, default)
        if axis.other_bin is not None and not unknown[axis.other_bin] and tallies[axis.other_bin, ROWS]:
            default = part.of_bin[axis.other_bin]
        else:
            default = min(nearest, key=lambda band: (is_generous[band], -len(axis.named(of_bin == band))))
        of_bin[unknown] = nearest[0] if is_generous[default] else default
        if part.runs or part.is_pinned:  # an order runs towards the default
            order = sorted(nearest, reverse=part.runs > 0 and default == 0)
        else:
            order = sorted(nearest, key=points.__getitem__)
        masks = [(band, of_bin == band) for band in order if band != default]
        return [*((band, (axis.test(mask),)) for band, mask in masks if mask[-1] or axis.named(mask)), (default, ())]

    def _with_earlier_names(self, rules: list[Rule], part: Bands, earlier: EarlierList) -> list[Rule]:
        """A band takes the id and the reason of the earlier one that is most like it, or the reason of one it is in."""
        old = earlier.rule_list.all_rules
        shared = np.zeros((len(rules), len(old)))
        axis = self.axes[part.column.place]
        deciding = axis.deciding(rules)
        np.add.at(shared, (deciding, np.array(earlier.rules)), self.space.tallies(part.column)[:, WEIGHT] + 1e-9)
        likeness = shared / (shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared + 1e-12)
        rules = [
            replace(rule, reason=old[within.argmax()].reason if within.max() > 0.99 * within.sum() else None)
            for rule, within in zip(rules, shared, strict=True)
        ]
        while likeness.any():
            new_place, old_place = divmod(int(likeness.argmax()), len(old))
            likeness[new_place] = likeness[:, old_place] = 0
            rule, match = rules[new_place], old[old_place]
            rules[new_place] = replace(
                rule, id=match.id if rule.tests and match.tests else rule.id, reason=match.reason
            )
        has_rows = self.space.tallies(part.column)[:, ROWS] > 0
        return [
            rule
            if _is_still_true(rule.reason, deciding == place, has_rows, axis, earlier)
            else replace(rule, reason=None)
            for place, rule in enumerate(rules)
        ]


def _is_still_true(reason: str | None, bins: Mask, has_rows: Mask, axis: CardAxis, earlier: EarlierList) -> bool:
    """Whether an earlier reason fits a band of these bins.

    "Low score" does not fit a code that has left its band, "Rents" a category that has joined it, or "over 40%" a band
    that now starts lower.
    """
    old = earlier.rule_list.all_rules
    had_it = np.array([old[place].reason == reason for place in earlier.rules])
    if (bins & axis.is_value).any() != (had_it & axis.is_value).any():
        return False
    has_grown = (bins & axis.is_value & has_rows & ~had_it).any()
    return not has_grown or (axis.column.ordered > 0 and not _quotes_a_bound(reason or "", old))


def _quotes_a_bound(reason: str, rules: Sequence[Rule]) -> bool:
    """Whether it has one of the list's thresholds, also in per cent or as the next whole number.

    Ordered categories such as "3-5 years" are taken to be quoted by any figure.
    """
    figures = [float(text.replace(",", "")) for text in re.findall(r"(?<![\w.])\d[\d,]*(?:\.\d+)?", reason)]
    for test in (test for rule in rules for test in rule.tests):
        if isinstance(test, Range):
            bounds = (abs(bound.value) for bound in (test.lower, test.upper) if bound)
            spellings = [one for bound in bounds for one in (bound, 100 * bound, bound - 1, bound + 1)]
            if any(math.isclose(figure, one) for figure in figures for one in spellings):
                return True
        elif isinstance(test, Members) and figures and not any(isinstance(one, float) for one in test.members):
            return True
    return False


def _without_ties(part: Part, points: Floats) -> tuple[Part, Floats]:
    """Neighbouring bands that rounding made equal become one."""
    tied = next((pair for pair in part.neighbours(points) if points[pair[0]] == points[pair[1]]), None)
    if tied is None or not isinstance(part, Bands):
        return part, points
    return _without_ties(part.merged(*tied), np.delete(points, max(tied)))


def _default_run(part: Bands, nearest: list[int], earlier: EarlierList | None) -> int:
    """One end of a number: the last of the user's cut points, the end that it was, or else the first of `nearest`."""
    low, high = 0, part.runs - 1
    if part.is_pinned:
        return high
    if earlier:
        for end, place in ((low, 0), (high, part.column.ordered - 1)):
            if earlier.rules[place] == len(earlier.rule_list.rules):
                return end
    return next(band for band in nearest if band in (low, high))


def _number_lines(axis: CardAxis, of_bin: NDArray[np.intp], default: int) -> Lines:
    """Codes and missing values come first. Each other rule has one bound, as the earlier ones took what lies beyond."""
    runs = np.unique(of_bin[axis.is_value]).tolist()[:: 1 if default else -1]
    lines: Lines = [(band, (axis.test(of_bin == band),)) for band in np.setdiff1d(of_bin, runs).tolist()]
    for place, band in enumerate(runs[:-1]):
        lines.append((band, (axis.test(np.where(axis.is_value, np.isin(of_bin, runs[: place + 1]), of_bin == band)),)))
    return [*lines, (default, ())]


def _unfitted(earlier: EarlierList | None, part: Part, points: Floats, average: float) -> Floats:
    """For each band, the points that it gets if it has no rows: the average, or its earlier ones if they are fewer."""
    usual = np.full(len(points), float(math.floor(average)))
    if earlier is None or earlier.part != part or not earlier.points.any():
        return usual
    before = earlier.points
    if isinstance(part, Bands):
        before = before[np.unique(part.of_bin, return_index=True)[1]]
    return np.asarray(np.minimum(usual, before + np.median(points - before).round()))


def _kept(earlier: EarlierList, part: Part, points: Floats, average: float) -> RuleList | None:
    """The earlier list with the new points, if its rules can give them."""
    of_rules = points.take(part.of_bin) if isinstance(part, Bands) else points
    given = dict(zip(earlier.rules, of_rules.tolist(), strict=True))
    if part != earlier.part or len(set(zip(earlier.rules, of_rules, strict=True))) > len(given):
        return None
    # A rule for categories that the new rows lack keeps its distance from another. A pinned one has no points to keep.
    before = points_of(earlier.rule_list)
    anchor = max(given) if isinstance(part, Bands) else min(given)
    lacking = [
        round(added - before[anchor]) + given[anchor] if any(before) else math.floor(average) for added in before
    ]
    rules = enumerate(earlier.rule_list.all_rules)
    return with_rules(earlier.rule_list, [replace(rule, outcome=(given.get(at, lacking[at]),)) for at, rule in rules])


def _free_name(tests: tuple[Test, ...], names: set[str]) -> str:
    name = "_and_".join(dict.fromkeys(test.feature for test in tests))
    names.add(name := next(_unused(f"{name}_", 2, names)) if name in names else name)
    return name


def _unused(stem: str, first: int, taken: set[str]) -> Iterator[str]:
    return (name for number in count(first) if (name := f"{stem}{number}") not in taken)
