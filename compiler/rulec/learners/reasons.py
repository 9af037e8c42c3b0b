"""A list's reasons, worded so that each is true of every row that its rule decides.

The user's phrase for a column speaks of the amounts or categories that raise the risk. It is not true of a blank, a new
category, a special code, or of the column's safer side.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulec.learners.risk_order import with_rules
from rulec.learners.task import Task
from rulec_runtime.batch import rule_masks
from rulec_runtime.errors import RulecWarning
from rulec_runtime.ir import Feature, Members, Missing, Program, Range, Rule, RuleList, Test
from rulec_runtime.text import number_text
from rulec_runtime.values import holds

_AND, _OR = "; ", ", or "


def phrase_keys(name: str) -> tuple[str, ...]:
    """What the user may give a phrase for: a column, either end of it, and a blank in it."""
    return name, f"{name} is high", f"{name} is low", f"{name} is missing"


def phrase_for(test: Test, phrases: Mapping[str, str]) -> str | None:
    return phrases.get(_key(test)) or phrases.get(test.feature)


def _key(test: Test) -> str:
    """The narrowest that suits the test."""
    name, high, low, blank = phrase_keys(test.feature)
    if isinstance(test, Range) and not (test.lower and test.upper):
        return high if test.lower else low
    return blank if isinstance(test, Missing) and not test.negated else name


def with_true_reasons(
    program: Program, task: Task, phrases: Mapping[str, str], given: Sequence[Rule], event: int | None
) -> Program:
    """The rules that were `given`, and have not changed, keep their words. There is an `event` for two classes."""
    wording = _Wording(program, task, phrases, event)

    def reworded(_: int, rule: Rule) -> Rule:
        former = next((old for old in given if (old.id, old.reason) == (rule.id, rule.reason)), None)
        if not rule.tests or (former and former.tests == rule.tests):
            return rule
        return replace(rule, reason=wording.reason(rule, former.tests if former and former.reason else ()))

    return with_rules(program, reworded)


class _Wording:
    def __init__(self, program: Program, task: Task, phrases: Mapping[str, str], event: int | None) -> None:
        self._table, self._target, self._phrases, self._event = task.table, task.target, phrases, event
        self._is_event = task.goal.values == event
        self._weights = np.ones(task.table.row_count) if task.weights is None else np.asarray(task.weights)
        tests = (test for rule in program.rules for test in rule.tests if isinstance(test, Range))
        self._risky_ends = {_key(test) for test in tests if test.feature in phrases and self._is_adverse(test)}

    def reason(self, rule: Rule, former: Sequence[Test]) -> str | None:
        """`former` are the tests of the rule in service whose reason this one has inherited."""
        parts = rule.reason.split(_AND) if rule.reason else []
        clauses: dict[str, list[str]] = {}
        further = []
        for test in rule.tests:
            others = self._odd_values(test)
            if (phrase := phrase_for(test, self._phrases)) and phrase in parts:
                clauses.setdefault(phrase, []).append(self._clause(test, phrase))
            elif former:
                known = [words for old in former if old.feature == test.feature for words in self._odd_values(old)]
                further += [words for words in others if words not in known]
            elif self._is_of_codes(test) and (self._phrases or self._has_worded_codes(rule)):
                parts.append(_OR.join(others))
        reason = _AND.join(dict.fromkeys(clause for part in parts for clause in clauses.get(part, [part]) if clause))
        if not reason:
            return self._in_general(rule) if parts else None
        return _OR.join([reason, *further])

    def _clause(self, test: Test, phrase: str) -> str:
        """Nothing for a test that does not count against a row."""
        if isinstance(test, Missing) or self._is_of_codes(test):
            return _OR.join(self._odd_values(test))
        name, high, low, _ = phrase_keys(test.feature)
        key = _key(test)
        if key == name or key not in self._phrases:
            if not self._is_adverse(test):
                return ""
            if self._event is not None and key != name and {high, low} <= self._risky_ends:
                message = f"both high and low {name!r} raise the risk, so its phrase is not used"
                warnings.warn(f"{message}; give reasons for {high!r} and {low!r}", RulecWarning, stacklevel=2)
                phrase = key
        return _OR.join([phrase, *self._odd_values(test)])

    def _odd_values(self, test: Test) -> list[str]:
        """The words for each code that passes, and for a blank or a new category."""
        name, *_, key = phrase_keys(test.feature)
        blank = [self._phrases.get(key, key)]
        if isinstance(test, Missing):
            return [] if test.negated else blank
        codes = (code for code in self._feature(name).special if holds(test, code.value, self._feature(name).codes))
        words = [code.reason or f"{name} has the code {number_text(code.value)}" for code in codes]
        if self._is_open_to_new(test):
            return [self._phrases.get(key, f"{name} is not known")]
        return list(dict.fromkeys(words + blank * test.or_missing))

    def _is_open_to_new(self, test: Test) -> bool:
        """A `not in` that lists most categories stands for the few others, which a new one need not be like."""
        levels = self._table.levels[self._table.position[test.feature]]
        return isinstance(test, Members) and test.negated and 0 < len(levels) <= 2 * len(test.members)

    def _feature(self, name: str) -> Feature:
        return self._table.features[self._table.position[name]]

    def _is_of_codes(self, test: Test) -> bool:
        return isinstance(test, Members) and not test.negated and bool(self._feature(test.feature).special)

    def _has_worded_codes(self, rule: Rule) -> bool:
        """Whether it tests only for codes that have reasons, which it then gives although no phrase was asked for."""
        first, *others = rule.tests
        special = self._feature(first.feature).special
        return not others and all(code.reason for code in special if holds(first, code.value, (code.value,)))

    def _is_adverse(self, test: Range | Members) -> bool:
        """Whether the amounts or categories that pass are riskier than the column's others."""
        if self._event is None:
            return True
        position, feature = self._table.position[test.feature], self._feature(test.feature)
        weights = self._weights * ~np.isnan(self._table.amounts(position))
        alone = RuleList("", (Rule("", (test,), 0),), Rule("", (), 0))
        passing = weights * next(iter(rule_masks(Program((feature,), self._target, (alone,)), self._table)))
        if not 0 < passing.sum() < weights.sum():  # it only sets codes or blanks apart
            return False
        return bool(np.average(self._is_event, weights=passing) >= np.average(self._is_event, weights=weights))

    def _in_general(self, rule: Rule) -> str | None:
        """For a risky rule of which no phrase is true."""
        average = np.average(self._is_event, weights=self._weights)
        if self._event is None or not rule.probabilities or rule.probabilities[self._event] <= average:
            return None
        *others, last = dict.fromkeys(test.feature for test in rule.tests)
        return (
            f"{', '.join(others)} and {last} together are less favourable" if others else f"{last} is less favourable"
        )
