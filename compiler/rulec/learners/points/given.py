"""What the modeller hands to the search: fixed bands, pinned lists, shapes, and a card to start from."""

import math
import warnings
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.base.names import suggestion
from rulec.language.parser import as_program
from rulec.learners.constraints import Constraints, given_program, ordered_position
from rulec.learners.points.admission import FEW_ROWS, ROWS
from rulec.learners.points.axes import CardAxis, Shape
from rulec.learners.points.candidates import TermSpace
from rulec.learners.points.layout import (
    BandedColumn,
    Bands,
    CardLayout,
    Floats,
    Interaction,
    Part,
    PinnedRules,
    TermSide,
)
from rulec.learners.points.options import PointsOptions
from rulec.learners.statistics import with_rules
from rulec.learners.task import Task
from rulec.tables.table import Table
from rulec_runtime.cards import card_sum, points_of
from rulec_runtime.errors import RulecError, RulecWarning
from rulec_runtime.ir import Bound, Card, Kind, Members, Program, Range, Rule, RuleList, Target, Test
from rulec_runtime.text import name_text, plain_text

PINNED_LISTS = "pinned_lists"
"""The entry of `made` that names the lists whose bands retraining keeps."""

_MOVED, _REMOVED = 0.75, 0.5  # beside a new cut; so a cut moves, and is not left behind with no points


@dataclass(frozen=True)
class Given:
    """`start` and the `scale` are those of a card on which more points mean less risk, even if the user's `rises`.

    `bands` has a test for each band but the last of the columns that it fixes.
    """

    start: Program | None
    pinned: tuple[RuleList, ...]
    bands: Mapping[str, tuple[Test, ...]]
    shapes: Mapping[int, Shape]
    scale: Card | None
    rises: bool

    @staticmethod
    def of(task: Task, options: PointsOptions, constraints: Constraints) -> "Given":
        start = constraints.start
        if start and not start.card:
            raise RulecError("method points can only start from a card; for a list, use method refine")
        if start and {*map(str, start.target.classes)} != {*map(str, task.target.classes)}:
            raise RulecError(f"the card to start from has other classes than target {task.target.name!r}")
        pin = None if options.pin is None else _pin(as_program(options.pin), task)
        bands = {name: band_tests(task.table, name, groups) for name, groups in options.bands.items()}
        pinned = tuple(rule_list for rule_list in (pin.lists if pin else ()) if rule_list.rules)
        if twice := bands.keys() & _columns(*pinned):
            raise RulecError(f"{min(twice)!r} has bands from both `bands` and `pin`; give it in one of them")
        scale = _scale(start, task.target) or _scale(options.pin and as_program(options.pin), task.target)
        rises = bool(scale and scale.rising and scale.flagged is not None)
        if start:
            start = mirrored(start) if rises else start
            pinned += _still_pinned(start, {*bands, *_columns(*pinned)}, {rule_list.name for rule_list in pinned})
        allowed = {task.table.features[position].name for position in constraints.features}
        if banned := {*bands, *_columns(*pinned)} - allowed:
            raise RulecError(f"{min(banned)!r} is banned, but its bands are pinned; lift the ban or the pin")
        if options.only_pinned and not (pinned or bands):
            raise RulecError("only_pinned needs lists to keep; give `bands` or `pin`")
        shapes = {position: Shape(direction) for position, direction in constraints.directions.items()}
        for option, direction in (("peak", 1), ("valley", -1)):
            shapes |= {
                ordered_position(task, name, option): Shape(direction, True) for name in getattr(options, option)
            }
        shapes = {task.table.position[name]: Shape(grouped=True) for name in (*bands, *_columns(*pinned))} | shapes
        return Given(start, pinned, bands, shapes, _mirrored(scale) if scale and rises else scale, rises)

    @cached_property
    def fixed_columns(self) -> set[str]:
        return {*self.bands, *_columns(*self.pinned)}

    @cached_property
    def tests(self) -> list[Test]:
        lists = (*self.pinned, *(self.start.lists if self.start else ()))
        written = (test for rule_list in lists for rule in rule_list.rules for test in rule.tests)
        return [*written, *(test for tests in self.bands.values() for test in tests)]


def _columns(*lists: RuleList) -> set[str]:
    return {test.feature for rule_list in lists for rule in rule_list.rules for test in rule.tests}


def _pin(program: Program, task: Task) -> Program:
    """Only the bands count, so they may come from a card with no scale, or from a plain list."""
    card = Card(0, task.target.classes[0] if task.target.classes else None)
    lists = []
    for rule_list in program.lists:
        rules = [Rule(rule.id, rule.tests, (0.0,), rule.reason) for rule in rule_list.all_rules]
        lists.append(RuleList(rule_list.name, tuple(rules[:-1]), rules[-1]))
    features = tuple(feature for feature in program.features if feature.name != task.target.name)
    bands_alone = Program(features, task.target, tuple(lists), card_sum(card, task.target), card=card)
    return given_program(bands_alone, "pin", task)


def _scale(program: Program | None, target: Target) -> Card | None:
    """The settings of a card for the same kind of target."""
    if not program or not program.card or {*map(str, program.target.classes)} != {*map(str, target.classes)}:
        return None
    flagged = next((label for label in target.classes if str(label) == str(program.card.flagged)), None)
    return replace(program.card, flagged=flagged)


def _still_pinned(start: Program, columns: set[str], names: set[str]) -> tuple[RuleList, ...]:
    """The lists that the earlier card had pinned, unless their columns or their names are pinned anew."""
    recorded = [str(name) for entry, values in start.made if entry == PINNED_LISTS for name in values]
    if gone := [name for name in recorded if name not in (rule_list.name for rule_list in start.lists)]:
        raise RulecError(f"the line 'made {PINNED_LISTS}' names {gone[0]!r}, but the card has no such list; correct it")
    lists = (rule_list for rule_list in start.lists if rule_list.name in recorded and rule_list.name not in names)
    return tuple(rule_list for rule_list in lists if rule_list.rules and not columns & _columns(rule_list))


def mirrored(program: Program) -> Program:
    """The card with the sign of all its points turned, which gives the same risks and decisions."""
    assert program.card is not None
    lists = []
    for rule_list in program.lists:
        turned = zip(rule_list.all_rules, points_of(rule_list), strict=True)
        rules = [replace(rule, outcome=(0.0 - points,)) for rule, points in turned]
        lists.append(replace(with_rules(rule_list, rules), average=rule_list.average and -rule_list.average))
    card = _mirrored(program.card)
    return replace(program, lists=tuple(lists), card=card, combine=card_sum(card, program.target, lists))


def _mirrored(card: Card) -> Card:
    return replace(card, base=-card.base, below=-card.below, at=0.0 - card.at, rising=not card.rising)


def band_tests(table: Table, name: str, groups: list[list[Any]]) -> tuple[Test, ...]:
    """The tests of a column's cut points or groups, in the order of a first-match list."""
    if name not in table:
        raise RulecError(f"bands names {name!r}, which is not among the features{suggestion(name, list(table))}")
    position = table.position[name]
    values = [value for group in groups for value in group]
    if table.features[position].kind is Kind.NUMBER:
        try:
            cuts = [float(value) for value in values]
        except (TypeError, ValueError):
            cuts = [math.nan]
        if len(cuts) > len(groups) or not np.isfinite(cuts).all() or cuts != sorted(set(cuts)):
            raise RulecError(f"{name!r} is a number, so its bands are cut points in rising order; got {values}")
        return tuple(Range(name, None, Bound(cut, closed=True)) for cut in cuts)
    levels = {text: level for level in table.levels[position] for text in (str(level), plain_text(level))}
    if unknown := [str(value) for value in values if str(value) not in levels]:
        raise RulecError(f"bands names {unknown[0]!r}, which is no value of {name!r}{suggestion(unknown[0], levels)}")
    if len({levels[str(value)] for value in values}) < len(values):
        raise RulecError(f"bands puts a value of {name!r} in two groups")
    sets = [tuple(levels[str(value)] for value in group) for group in groups]
    order = [level for level in table.features[position].order if level in table.levels[position]]
    ends = [order.index(members[0]) + 1 for members in sets if len(members) == 1 and members[0] in order]
    if len(ends) == len(sets) and ends == sorted(ends):  # single values of an order are its cut points
        sets = [tuple(order[start:end]) for start, end in pairwise([0, *ends])]
    return tuple(Members(name, members) for members in sets)


def fixed_bands(axis: CardAxis, tests: Sequence[Test], rows: Floats) -> Bands:
    """A code, or the missing values, have a band to themselves unless their `rows` are too few."""
    groups = axis.deciding([Rule("", condition, 0) for condition in (*((test,) for test in tests), ())])
    apart = np.flatnonzero(~axis.is_value)
    groups[apart] = np.where(rows[apart] < FEW_ROWS, groups[0], -1 - apart)
    if axis.other_bin is not None and not rows[groups == len(tests)].any():
        groups[groups == len(tests)] = groups[0]
    return replace(Bands.whole(axis.column), is_pinned=True).regrouped(groups.tolist())


@dataclass(frozen=True)
class EarlierList:
    """`rules` has the rule that decides each bin of a column or, in a list of another form, each band."""

    rule_list: RuleList
    part: Part
    rules: tuple[int, ...]

    @property
    def points(self) -> Floats:
        """Of each of the `rules`."""
        return np.array(points_of(self.rule_list), np.float64).take(self.rules)


@dataclass(frozen=True)
class Start:
    """The layout that a search starts from: the `lists` that were written, and the `fixed` bands of other columns.

    `program` is the earlier card, if there is one.
    """

    program: Program | None
    lists: tuple[EarlierList, ...]
    fixed: tuple[Bands, ...]

    @cached_property
    def layout(self) -> CardLayout:
        parts = (*(earlier.part for earlier in self.lists), *self.fixed)
        return CardLayout(tuple(part for part in parts if part.conditions))

    @property
    def particular_reasons(self) -> set[str | None]:
        """Those that are about one band alone, and not about its column."""
        walled = ((earlier.rule_list, earlier.part.walls) for earlier in self.lists if isinstance(earlier.part, Bands))
        return {rule_list.all_rules[wall - 1].reason for rule_list, walls in walled for wall in walls if wall}

    def list_of(self, part: Part) -> EarlierList | None:
        """The list on the same column, or the same interaction."""
        return next((earlier for earlier in self.lists if _subject(earlier.part) == _subject(part)), None)

    def changes(self, layout: CardLayout) -> float:
        """How far a layout is from this one, in new cuts or interactions."""
        old = set(map(_subject, self.layout.parts))
        new = set(map(_subject, layout.parts))
        total = 0.0
        for subject in old | new:
            if isinstance(subject, BandedColumn):
                before, after = self.layout.bands(subject), layout.bands(subject)
                pieces = len(set(zip(before.of_bin, after.of_bin, strict=True))) - 1
                added, removed = pieces - before.conditions, pieces - after.conditions
            else:
                added, removed = int(subject not in old), int(subject not in new)
            moved = min(added, removed)
            total += (added - moved) + _MOVED * moved + _REMOVED * (removed - moved)
        return total

    def weights(self, layout: CardLayout, positive: object) -> Floats:
        """What each term had, as log odds of the `positive` class or in a regression's units. NaN is for none."""
        weights = np.full(layout.rules + 1, np.nan)
        if self.program is None or (card := self.program.card) is None:
            return weights
        base = float(card.base)
        for part, span in layout.spans():
            earlier = self.list_of(part)
            if earlier is None or earlier.rule_list not in self.program.lists:
                base = math.nan
                continue
            points = earlier.points
            if isinstance(part, Bands):
                points = np.array([np.median(points[np.equal(part.of_bin, at)]) for at in range(len(part.terms) + 1)])
            constant, *weights[span] = np.linalg.solve(np.vstack([np.ones(len(points)), part.terms]).T, points)
            base += constant
        if not self.changes(layout) and len(layout.parts) == len(self.program.lists):
            weights[0] = base
        if card.flagged is None:
            return np.asarray(weights * card.unit)
        weights[0] += math.log2(card.odds) * card.double - card.at
        return np.asarray(weights * math.log(2) / card.double * (-1 if str(card.flagged) == str(positive) else 1))


def _subject(part: Part) -> BandedColumn | Part:
    return part.column if isinstance(part, Bands) else part


def starting_layout(given: Given, axes: Sequence[CardAxis], space: TermSpace, max_conditions: int | None) -> Start:
    """An earlier list that the search could not have made, or that is now forbidden, is left out with a warning."""
    by_name = {axis.feature.name: axis for axis in axes}
    kept: dict[BandedColumn | Part, EarlierList] = {}
    for rule_list in given.pinned:
        pinned = _pinned_list(rule_list, by_name, kept.keys())
        kept[_subject(pinned.part)] = pinned
    pinned_names = {rule_list.name for rule_list in given.pinned}
    for rule_list in given.start.lists if given.start else ():
        if rule_list.name in pinned_names or _columns(rule_list) <= given.fixed_columns:
            continue
        found = _obstacle(rule_list, by_name, given, max_conditions) or _earlier_list(rule_list, by_name, space)
        if not isinstance(found, str) and kept.setdefault(_subject(found.part), found) is not found:
            found = "an earlier list is on the same subject"
        if isinstance(found, str):
            warnings.warn(f"list {name_text(rule_list.name)} is not kept, as {found}", RulecWarning, stacklevel=2)
    fixed = []
    for name, tests in given.bands.items():
        axis = by_name[name]
        fixed.append(fixed_bands(axis, tests, space.tallies(axis.column)[:, ROWS]))
        if not _has_runs(fixed[-1]):
            raise RulecError(
                f"the groups of {name!r} do not follow its order, so it cannot have a direction or a shape"
            )
    order = [rule_list.name for rule_list in given.start.lists] if given.start else []
    lists = sorted(kept.values(), key=lambda earlier: [*order, earlier.rule_list.name].index(earlier.rule_list.name))
    return Start(given.start, tuple(lists), tuple(fixed))


def _has_runs(bands: Bands) -> bool:
    return bool((np.diff(bands.of_bin[: bands.column.ordered]) >= 0).all())


def _pinned_list(rule_list: RuleList, axes: Mapping[str, CardAxis], taken: Container[object]) -> EarlierList:
    names = _columns(rule_list)
    sides = tuple(tuple(_sides(rule, axes)) for rule in rule_list.rules)
    if len(names) == 1 and (axis := axes[min(names)]).column not in taken:
        rules = axis.deciding(rule_list.all_rules).tolist()
        bands = replace(Bands.whole(axis.column), is_pinned=True).regrouped(rules)
        if _has_runs(bands) and bands.conditions:
            return EarlierList(rule_list, bands, tuple(rules))
    if len(sides) == 1:
        pair = replace(Interaction.of(*sides[0]), is_pinned=True)
        if not pair.breaks_a_shape and pair not in taken:
            return EarlierList(rule_list, pair, (1, 0))
    if shaped := sorted(name for name in names if axes[name].column.direction):
        raise RulecError(
            f"pinned list {name_text(rule_list.name)} cannot be held to the direction or shape of {shaped[0]!r}; "
            "give that column one list, with a rule for each range of its values"
        )
    return EarlierList(rule_list, PinnedRules(rule_list.name, sides), tuple(range(len(sides) + 1)))


def _sides(rule: Rule, axes: Mapping[str, CardAxis]) -> Iterator[TermSide]:
    for test in rule.tests:
        halves: list[Test] = [test]
        if isinstance(test, Range) and test.lower and test.upper:
            halves = [replace(test, upper=None), replace(test, lower=None)]
        yield from map(axes[test.feature].side, halves)


def _obstacle(rule_list: RuleList, axes: Mapping[str, CardAxis], given: Given, max_conditions: int | None) -> str:
    names = _columns(rule_list)
    if banned := names - axes.keys():
        return f"{min(banned)!r} is banned"
    if fixed := names & given.fixed_columns:
        return f"the bands of {min(fixed)!r} are pinned"
    if max_conditions is not None and any(rule.length > max_conditions for rule in rule_list.rules):
        return f"max_conditions is {max_conditions}"
    return ""


def _earlier_list(rule_list: RuleList, axes: Mapping[str, CardAxis], space: TermSpace) -> EarlierList | str:
    names = _columns(rule_list)
    if len(names) == 1:
        return _earlier_bands(rule_list, axes[min(names)], space)
    sides = [side for rule in rule_list.rules for side in _sides(rule, axes)]
    count = len(rule_list.rules)
    if count == 1:
        earlier = EarlierList(rule_list, Interaction.of(*sides), (1, 0))
    elif len(sides) == count and len(set(points_of(rule_list)[:-1])) == 1:  # the default takes what fails them all
        earlier = EarlierList(rule_list, Interaction.of(*(side.opposite() for side in sides)), (0, count))
    else:
        return "it has several rules on several columns; pin it, or give each of them a list of its own"
    assert isinstance(earlier.part, Interaction)
    return "it goes against a direction" if earlier.part.breaks_a_shape else earlier


def _earlier_bands(rule_list: RuleList, axis: CardAxis, space: TermSpace) -> EarlierList:
    rules = axis.deciding(rule_list.all_rules)
    groups = rules.copy()
    if ordered := axis.column.ordered:  # a rule's bins need not be one run
        groups[:ordered] = np.cumsum(np.diff(rules[:ordered], prepend=rules[0]) != 0)
        run_of = dict(zip(rules[:ordered].tolist(), groups[:ordered].tolist(), strict=True))
        groups[ordered:] = [run_of.get(rule, -1 - rule) for rule in rules[ordered:].tolist()]
    walls = _walls(rule_list, rules, axis, space.tallies(axis.column)[:, ROWS])
    bands = replace(Bands.whole(axis.column), walls=walls).regrouped(groups.tolist())
    return EarlierList(rule_list, bands, tuple(rules.tolist()))


def _walls(rule_list: RuleList, rules: NDArray[np.intp], axis: CardAxis, rows: Floats) -> tuple[int, ...]:
    """A band keeps its bounds if its reason is about it alone: it holds one number, or its list mostly says another."""
    used = np.bincount(rules, rows > 0, len(rule_list.all_rules))
    sizes = np.bincount(rules, rows, len(rule_list.all_rules))
    reasons = {place: rule.reason for place, rule in enumerate(rule_list.all_rules) if rule.reason}
    may_be_code = axis.is_number and used.sum() > 2
    wide = [place for place in reasons if used[place] > 1 or not may_be_code]
    usual = reasons[max(wide, key=sizes.__getitem__)] if wide else None
    walled = {place for place, reason in reasons.items() if reason != usual}
    return tuple(rule + 1 if rule in walled else 0 for rule in rules.tolist()) if walled else ()


def within_limits(layout: CardLayout, space: TermSpace, is_too_large: bool) -> CardLayout:
    """Each band that holds too few of the new rows joins a neighbour. The user's limits come before the reasons."""
    for part in layout.parts:
        rows = space.band_tallies(part)[:, ROWS]
        is_thin = rows.min() < (space.admission.min_rows or 0)
        if isinstance(part, Bands) and part.walls and (is_thin or is_too_large):
            return within_limits(layout.with_part(replace(part, walls=())), space, is_too_large)
        if is_thin and not part.is_pinned:
            pair = next(pair for pair in part.neighbours(rows) if rows.argmin() in pair)
            return within_limits(layout.merged(part, *pair), space, is_too_large)
    return layout
