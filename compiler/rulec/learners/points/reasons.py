"""The user's phrases, put on the bands that they are true of. A band without one is worded when a row is scored."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from rulec.analysis.staleness import rule_name
from rulec.base.names import suggestion
from rulec.language.statements import parse_statement
from rulec.language.transformer import Mistake, RuleLine
from rulec.learners.points.admission import ROWS, WEIGHT
from rulec.learners.points.axes import CardAxis
from rulec.learners.points.candidates import TermSpace
from rulec.learners.points.layout import Floats, Mask, TermSide
from rulec.learners.statistics import with_rules
from rulec.tables.table import Table
from rulec_runtime.cards import losses_of
from rulec_runtime.errors import RulecWarning
from rulec_runtime.ir import Feature, Kind, Members, Missing, Program, Range, Rule, RuleList, Test, every_rule
from rulec_runtime.scorer import scorer_of
from rulec_runtime.text import format_condition, format_test, name_text

MISSING_LINE = "missing"
"""The id of a line that only gives missing values their phrase."""

_HEADERS = ("column", "feature", "variable", "characteristic", "field", "name")


@dataclass(frozen=True)
class Phrases:
    """Those of whole columns, and those of the bands whose rows all meet a condition."""

    of_columns: dict[str, str] = field(default_factory=dict)
    of_conditions: dict[Test, str] = field(default_factory=dict)

    @staticmethod
    def of(given: Mapping[str, str], table: Table) -> "Phrases":
        phrases = Phrases()
        strays = []
        for place, (key, phrase) in enumerate(given.items()):
            if key in table:
                phrases.of_columns[key] = phrase
            elif test := _condition(str(key), table):
                phrases.of_conditions[test] = phrase
            elif place or str(key).lower() not in _HEADERS:
                strays.append(f"{key!r}{suggestion(str(key), list(table))}")
        if strays:
            message = f"these reasons name no column, and no condition on one: {', '.join(strays)}"
            warnings.warn(message, RulecWarning, stacklevel=2)
        return phrases

    def __bool__(self) -> bool:
        return bool(self.of_columns or self.of_conditions)

    def with_codes(self, feature: Feature) -> Feature:
        """A code's phrase stands in its feature's declaration, as the code may share its band."""
        sets = [test for test in self.of_conditions if isinstance(test, Members) and test.feature == feature.name]
        given = {code: self.of_conditions[test] for test in sets if not test.negated for code in test.members}
        special = (replace(code, reason=given.get(code.value, code.reason)) for code in feature.special)  # type: ignore[call-overload]
        return replace(feature, special=tuple(special))


def _condition(text: str, table: Table) -> Test | None:
    """The one test that a key spells as a rule would, if it suits its column."""
    try:
        line = parse_statement(f"band: if {text} then 0")
    except Mistake:
        return None
    if not isinstance(line, RuleLine) or len(line.tests) != 1 or (test := line.tests[0][0]).feature not in table:
        return None
    return None if isinstance(test, Range) and table.is_categorical[table.position[test.feature]] else test


@dataclass(frozen=True)
class Phraser:
    """Only a band below its list's average can be a reason.

    The `pinned` lists keep the reasons that they have. An earlier reason that is `particular` to its band gives way
    to a condition's phrase, but not to a column's. If the card `has_room`, a phrase for missing values is used even
    where the rows have none.
    """

    phrases: Phrases
    axes: Mapping[str, CardAxis]
    space: TermSpace
    pinned: Collection[str]
    particular: Collection[str | None]
    has_room: bool

    def phrased(self, program: Program) -> Program:
        if not self.phrases:
            return program
        lists = (
            self._of_bands(rule_list, axis) if (axis := self._axis(rule_list)) else self._of_several_columns(rule_list)
            for rule_list in program.lists
        )
        return replace(program, features=tuple(map(self.phrases.with_codes, program.features)), lists=tuple(lists))

    def _axis(self, rule_list: RuleList) -> CardAxis | None:
        names = {test.feature for rule in rule_list.rules for test in rule.tests}
        return self.axes[names.pop()] if len(names) == 1 else None

    def _of_bands(self, rule_list: RuleList, axis: CardAxis) -> RuleList:
        rule_list = self._with_missing_apart(rule_list, axis)
        deciding = axis.deciding(rule_list.all_rules)
        losses = np.array(losses_of(rule_list))
        is_named = self._named_by_column(axis, losses[deciding])
        rules = []
        for place, rule in enumerate(rule_list.all_rules):
            bins = deciding == place
            phrase = self._phrase(axis, bins, bool(is_named[bins].any())) if losses[place] else None
            rules.append(self._with_phrase(rule_list, rule, phrase))
        return with_rules(rule_list, rules)

    def _with_phrase(self, rule_list: RuleList, rule: Rule, phrase: str | None) -> Rule:
        is_vaguer = rule.reason in self.particular and phrase not in self.phrases.of_conditions.values()
        if rule.reason and (not phrase or is_vaguer or rule_list.name in self.pinned):
            return rule
        return replace(rule, reason=phrase)

    def _with_missing_apart(self, rule_list: RuleList, axis: CardAxis) -> RuleList:
        """A phrase for missing values needs a line of its own, with the points of the band that they are in."""
        test = Missing(axis.feature.name)
        place = axis.deciding(rule_list.all_rules)[-1]
        band = rule_list.all_rules[place]
        is_wanted = test in self.phrases.of_conditions and losses_of(rule_list)[place] and band.tests != (test,)
        if not self.has_room and not self.space.tallies(axis.column)[-1, ROWS]:
            return rule_list
        if not is_wanted or rule_list.name in self.pinned or MISSING_LINE in (rule.id for rule in rule_list.all_rules):
            return rule_list
        rules = [
            replace(rule, tests=tuple(_without_missing(test) for test in rule.tests)) for rule in rule_list.all_rules
        ]
        return with_rules(rule_list, [Rule(MISSING_LINE, (test,), band.outcome), *rules])

    def _named_by_column(self, axis: CardAxis, losses: Floats) -> Mask:
        """The bins that a column's phrase can mean. "Young" is not true at both ends, so it means the costlier one."""
        named = axis.is_value & (losses > 0)
        ordered = axis.column.ordered
        runs = np.cumsum(np.diff(named[:ordered].astype(int), prepend=0) > 0) * named[:ordered]
        if runs.max(initial=0) > 1:
            costs = np.bincount(runs, (losses * self.space.tallies(axis.column)[:, WEIGHT])[:ordered])
            named[:ordered] = runs == costs.argmax()
        return np.asarray(named)

    def _phrase(self, axis: CardAxis, bins: Mask, column_applies: bool) -> str | None:
        """That of the narrowest condition that all these bins meet, or else the column's.

        Missing values and codes that share a band have words of their own.
        """
        values = bins & axis.is_value
        if axis.other_bin is not None and not self.space.tallies(axis.column)[axis.other_bin, ROWS]:
            values[axis.other_bin] = False
        bins = values if values.any() else bins
        met = [
            (sum(passes), phrase)
            for test, phrase in self.phrases.of_conditions.items()
            if test.feature == axis.feature.name and bins.any() and np.array(passes := axis.side(test).bins)[bins].all()
        ]
        if met:
            return min(met)[1]
        return self.phrases.of_columns.get(axis.feature.name) if column_applies else None

    def _of_several_columns(self, rule_list: RuleList) -> RuleList:
        """A rule takes the phrase of one of its conditions, so that no phrase can reach a row twice."""
        if len(rule_list.rules) == 1 and losses_of(rule_list)[-1] and not rule_list.default.reason:
            rule_list = self._by_failures(rule_list)
        rules = []
        for rule, loss in zip(rule_list.all_rules, losses_of(rule_list), strict=True):
            sides = sorted(map(self._side, rule.tests), key=self._excess, reverse=True) if loss else []
            phrase = next(filter(None, map(self._side_phrase, sides)), None)
            rules.append(self._with_phrase(rule_list, rule, phrase))
        return with_rules(rule_list, rules)

    def _by_failures(self, rule_list: RuleList) -> RuleList:
        """No one phrase is true of all the rows that fail a rule, so each way to fail it gets a line."""
        rule, default = rule_list.all_rules
        if rule_list.name in self.pinned or rule.length > len(rule.tests) or rule.reason:
            return rule_list
        failures = []
        for place, test in enumerate(rule.tests, 1):
            axis = self.axes[test.feature]
            takes_new = isinstance(test, Members) and not test.negated and axis.feature.kind is not Kind.BOOLEAN
            failure = axis.test(~np.array(axis.side(test).bins), takes_new)
            failures.append(Rule(f"r{place}", (failure,), default.outcome))
        return with_rules(rule_list, [*failures, Rule("default", (), rule.outcome)])

    def _side(self, test: Test) -> TermSide:
        return self.axes[test.feature].side(test)

    def _excess(self, side: TermSide) -> float:
        """How much riskier than all rows are those that pass one condition."""
        risks = self.space.evidence
        weights = risks.weights * side.holds(risks.cells)
        excess = weights @ (risks.answers - np.average(risks.answers, weights=risks.weights)) / (weights.sum() + 1e-9)
        return float(excess if risks.is_logistic else -excess)

    def _side_phrase(self, side: TermSide) -> str | None:
        """A column's phrase speaks of the values that are risky on their own."""
        axis = next(axis for axis in self.axes.values() if axis.column == side.column)
        bins = np.array(side.bins)
        return self._phrase(axis, bins, self._excess(side) > 0 and bool(bins[axis.is_value].any()))

    def warn_of_gaps(self, program: Program) -> None:
        if gaps := list(dict.fromkeys(gap for one in program.lists for gap in self._gaps(program, one))):
            message = f"these can be a row's reason but have no phrase, so rulec words them: {'; '.join(gaps)}"
            warnings.warn(message, RulecWarning, stacklevel=2)
        given = {rule.reason for rule in every_rule(program)}
        given |= {code.reason for feature in program.features for code in feature.special}
        tested = {feature.name for feature in program.tested}
        idle = [test for test, phrase in self.phrases.of_conditions.items() if phrase not in given]
        blanks = [format_test(test) for test in idle if test.feature in tested and isinstance(test, Missing)]
        others = [format_test(test) for test in idle if test.feature in tested and not isinstance(test, Missing)]
        if blanks:
            message = (
                f"no line was added for {'; '.join(blanks)}, so rulec words it if it loses points; "
                "for your own phrase, write such a line at the top of its list"
            )
            warnings.warn(message, RulecWarning, stacklevel=2)
        if others:
            message = f"no band that loses points lies within {'; '.join(others)}, so that phrase is not used"
            warnings.warn(f"{message}; `bands` fixes a column's cut points", RulecWarning, stacklevel=2)

    def _gaps(self, program: Program, rule_list: RuleList) -> Iterator[str]:
        losses = losses_of(rule_list)
        axis = self._axis(rule_list)
        deciding = axis.deciding(rule_list.all_rules) if axis else np.zeros(0)
        for place, rule in enumerate(rule_list.all_rules):
            if losses[place] and not rule.reason and not (axis and not axis.is_value[deciding == place].any()):
                is_whole_column = axis and axis.feature.name not in self.phrases.of_columns
                band = format_condition(rule.tests) or f"the last band of list {name_text(rule_list.name)}"
                yield name_text(axis.feature.name) if axis and is_whole_column else band
        if axis is None:
            return
        name = axis.feature.name
        codes = program.variables[name].special
        tests = [*(None if code.reason else Members(name, (code.value,)) for code in codes), Missing(name)]  # type: ignore[arg-type]
        rows = self.space.tallies(axis.column)[~axis.is_value, ROWS]
        for test, place, count in zip(tests, deciding[~axis.is_value], rows, strict=True):
            has_phrase = rule_list.all_rules[place].reason and not axis.is_value[deciding == place].any()
            if test and count and losses[place] and not has_phrase:
                yield format_test(test)


def _without_missing(test: Test) -> Test:
    return replace(test, or_missing=False) if isinstance(test, Range | Members) else test


def with_reasons_of_their_bands(program: Program, table: Table) -> Program:
    """A band that takes codes but no row's amount, as `score <= -1` may, speaks of those codes. They get its reason."""
    features = {feature.name: feature for feature in program.features}
    for rule_list in program.lists:
        names = {test.feature for rule in rule_list.rules for test in rule.tests}
        if len(names) != 1 or (name := names.pop()) not in features or not features[name].special:
            continue
        feature = features[name]
        values = np.union1d(table.values[table.position[name]], feature.codes)
        values = values[~np.isnan(values)]
        alone = Program((feature,), program.target, (rule_list,))
        places = scorer_of(alone).positions({name: values}, len(values))[0]
        with_amounts = set(places[~np.isin(values, feature.codes)].tolist())
        special = []
        for code in feature.special:
            place = int(places[values.searchsorted(code.value)])
            band = rule_list.all_rules[place]
            is_for_codes = place not in with_amounts and any(isinstance(test, Range) for test in band.tests)
            special.append(replace(code, reason=band.reason) if is_for_codes and not code.reason else code)
        features[name] = replace(feature, special=tuple(special))
    return replace(program, features=tuple(features.values()))


def warn_of_lost_reasons(earlier: Program, lists: Iterable[RuleList]) -> None:
    kept = {rule.reason for rule_list in lists for rule in rule_list.all_rules}
    lost = [
        f"{rule_name(earlier, rule_list, rule)} ({rule.reason!r})"
        for rule_list in earlier.lists
        for rule in rule_list.all_rules
        if rule.reason and rule.reason not in kept
    ]
    if lost:
        message = f"these bands are gone or hold other values now, and their reasons with them: {', '.join(lost)}"
        warnings.warn(f"{message}; `pin` keeps a list as it is", RulecWarning, stacklevel=2)


def warn_of_new_gaps(earlier: Program, program: Program) -> None:
    """On a card that had reasons of its own, the bands without one that have come to lie below their average."""
    if not any(rule.reason for rule in every_rule(earlier)):
        return
    known = set(_unworded(earlier))
    if bands := [name for name in _unworded(program) if name not in known]:
        message = f"these bands can now be a row's reason, but have no 'because': {', '.join(bands)}"
        warnings.warn(message, RulecWarning, stacklevel=2)


def _unworded(program: Program) -> Iterator[str]:
    assert program.card is not None
    for rule_list in program.lists:
        for rule, loss in zip(rule_list.all_rules, losses_of(rule_list, program.card.rising), strict=True):
            if loss and not rule.reason:
                yield rule_name(program, rule_list, rule)
