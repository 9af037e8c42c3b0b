"""From a layout with whole points to the lists of a card, as people read them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from rulec.learners.points.axes import CardAxis
from rulec.learners.points.candidates import TermSpace
from rulec.learners.points.continuing import EarlierCard, EarlierList
from rulec.learners.points.fitting import Floats
from rulec.learners.points.layout import Bands, CardLayout, Interaction, Part
from rulec_runtime.ir import Kind, Range, Rule, RuleList, Test

Lines = list[tuple[int, tuple[Test, ...]]]
"""Bands with their conditions, in the order of the list. The last is the default."""


@dataclass(frozen=True)
class Writer:
    """`reasons` are the user's phrases, by column. An earlier list's wording may be longer than it need be."""

    axes: Sequence[CardAxis]
    space: TermSpace
    reasons: Mapping[str, str]
    earlier: EarlierCard | None
    keeps_wording: bool = True

    def lists(self, layout: CardLayout, points: Floats) -> tuple[int, tuple[RuleList, ...]]:
        """The base and the lists. Those that matter most come first, but an earlier card keeps its order."""
        base, found = points[0], []
        places = {own.rule_list.name: place for place, own in enumerate(self.earlier.lists)} if self.earlier else {}
        names = {own.name for own in self.earlier.program.lists} if self.earlier else set()
        for part, span in layout.spans():
            if not points[span].any():
                continue
            part, of_bands = _without_ties(part, points[span] @ part.terms)
            rows = self.space.band_rows(part)
            earlier = self.earlier.list_of(part) if self.earlier else None
            kept = _kept(earlier, part, of_bands) if earlier and self.keeps_wording else None
            rule_list, shift = _from_default(kept or self._written(part, of_bands, rows, earlier, names), earlier)
            weight = rows @ np.abs(of_bands - np.average(of_bands, weights=rows))
            found.append(((places.get(rule_list.name, len(places)), -weight), self._with_reasons(rule_list)))
            base += shift
        return int(base), tuple(rule_list for _, rule_list in sorted(found, key=lambda own: own[0]))

    def _written(
        self, part: Part, points: Floats, rows: Floats, earlier: EarlierList | None, names: set[str]
    ) -> RuleList:
        if isinstance(part, Interaction):
            lines = [(1, tuple(self.axes[own.column.place].test(np.array(own.bins)) for own in part.sides)), (0, ())]
        elif (axis := self.axes[part.column.place]).feature.kind is Kind.NUMBER:
            # Values that were never seen, such as a first missing one, fall to the default. So it is the mildest end.
            gaps = np.abs(points - np.average(points, weights=rows))
            default_is_low = gaps[0] < gaps[part.runs - 1]
            if earlier and len(earlier.rule_list.rules) in (earlier.rules[0], earlier.rules[-2]):
                default_is_low = earlier.rules[0] == len(earlier.rule_list.rules)
            lines = _number_lines(axis, part, bool(default_is_low))
        else:
            lines = _category_lines(axis, part, points, rows, earlier)
        rules = [Rule("", tests, (float(points[band]),)) for band, tests in lines]
        rules = _with_ids(rules, earlier.rule_list if earlier else None)
        name = earlier.rule_list.name if earlier else _free_name(rules[0].tests, names)
        return RuleList(name, tuple(rules[:-1]), rules[-1])

    def _with_reasons(self, rule_list: RuleList) -> RuleList:
        """The best band is never a reason. A reason that an earlier card gave stays."""
        columns = dict.fromkeys(test.feature for rule in rule_list.rules for test in rule.tests)
        phrase = "; ".join(dict.fromkeys(self.reasons[name] for name in columns if name in self.reasons))
        best = max(map(_points, rule_list.all_rules))
        rules = [
            replace(rule, reason=rule.reason or phrase) if phrase and _points(rule) < best else rule
            for rule in rule_list.all_rules
        ]
        return with_rules(rule_list, rules)


def with_rules(rule_list: RuleList, rules: Sequence[Rule]) -> RuleList:
    return replace(rule_list, rules=tuple(rules[:-1]), default=rules[-1])


def _points(rule: Rule) -> float:
    assert isinstance(rule.outcome, tuple)
    return rule.outcome[0]


def _without_ties(part: Part, points: Floats) -> tuple[Part, Floats]:
    """Neighbouring bands that rounding made equal become one."""
    tied = next((pair for pair in part.neighbours(points) if points[pair[0]] == points[pair[1]]), None)
    if tied is None or isinstance(part, Interaction):
        return part, points
    return _without_ties(part.merged(*tied), np.delete(points, max(tied)))


def _number_lines(axis: CardAxis, part: Bands, default_is_low: bool) -> Lines:
    """Each rule has one bound, as the rules before it have taken the values beyond."""
    of_bin, lines = np.array(part.of_bin), Lines()
    if part.runs == part.conditions:
        lines.append((part.runs, (axis.test(of_bin == part.runs),)))
    order = list(range(part.runs))[:: -1 if default_is_low else 1]
    for place, band in enumerate(order[:-1]):
        lines.append((band, (axis.test(np.append(np.isin(of_bin[:-1], order[: place + 1]), of_bin[-1] == band)),)))
    return [*lines, (order[-1], ())]


def _category_lines(axis: CardAxis, part: Bands, points: Floats, rows: Floats, earlier: EarlierList | None) -> Lines:
    """The default takes the categories that are too rare to name, or else those that it had, or the longest set."""
    of_bin, order = np.array(part.of_bin), np.argsort(points, kind="stable").tolist()
    had = np.equal(earlier.rules, len(earlier.rule_list.rules)) if earlier else np.ones(len(of_bin), np.bool_)
    default = max(order, key=lambda band: (len(axis.named((of_bin == band) & had)), rows[band]))
    if axis.rare_bin is not None:
        default = part.of_bin[axis.rare_bin]
    lines: Lines = [
        (band, (axis.test(of_bin == band, may_negate=False),)) for band in order if band != default and rows[band]
    ]
    return [*lines, (default, ())]


def _kept(earlier: EarlierList, part: Part, points: Floats) -> RuleList | None:
    """The earlier list with the new points, if its rules can give them."""
    of_rules = points.take(part.of_bin) if isinstance(part, Bands) else points
    given = dict(zip(earlier.rules, of_rules.tolist(), strict=True))
    if part != earlier.part or len(set(zip(earlier.rules, of_rules, strict=True))) > len(given):
        return None
    # A rule for categories that the new rows lack keeps its distance from the last rule that they reach.
    rules = earlier.rule_list.all_rules
    shift = given[max(given)] - _points(rules[max(given)])
    kept = [replace(own, outcome=(given.get(place, _points(own) + shift),)) for place, own in enumerate(rules)]
    return with_rules(earlier.rule_list, kept)


def _from_default(rule_list: RuleList, earlier: EarlierList | None) -> tuple[RuleList, float]:
    """The default adds 0, or what it added before. What that takes from every band goes to the base."""
    shift = _points(rule_list.default) - (_points(earlier.rule_list.default) if earlier else 0)
    rules = [replace(rule, outcome=(_points(rule) - shift + 0.0,)) for rule in rule_list.all_rules]
    return with_rules(rule_list, rules), shift


def _with_ids(rules: list[Rule], earlier: RuleList | None) -> list[Rule]:
    """A rule takes the id and the reason of the earlier one with its condition or, failing that, with much of it."""
    old = list(earlier.all_rules) if earlier else [Rule("default", (), 0)]
    taken, named = {rule.id for rule in old}, dict[int, Rule]()
    for is_match in (lambda one, other: one == other, _is_alike):
        for place, rule in enumerate(rules):
            if place not in named and (match := next((own for own in old if is_match(own.tests, rule.tests)), None)):
                named[place] = replace(rule, id=match.id, reason=match.reason)
                old.remove(match)
    free = _unused("r", 1, taken)
    return [named.get(place) or replace(rule, id=next(free)) for place, rule in enumerate(rules)]


def _is_alike(old: tuple[Test, ...], new: tuple[Test, ...]) -> bool:
    """A threshold that has moved, or a set that shares a category."""
    if len(old) != 1 or len(new) != 1:
        return False
    if isinstance(old[0], Range) and isinstance(new[0], Range):
        return (old[0].lower is None, old[0].upper is None) == (new[0].lower is None, new[0].upper is None)
    is_listed = not getattr(old[0], "negated", True)
    return is_listed and not set(getattr(old[0], "members", ())).isdisjoint(getattr(new[0], "members", ()))


def _free_name(tests: tuple[Test, ...], names: set[str]) -> str:
    name = "_and_".join(dict.fromkeys(test.feature for test in tests))
    names.add(name := next(_unused(f"{name}_", 2, names)) if name in names else name)
    return name


def _unused(stem: str, first: int, taken: set[str]) -> Iterator[str]:
    return (name for number in count(first) if (name := f"{stem}{number}") not in taken)
