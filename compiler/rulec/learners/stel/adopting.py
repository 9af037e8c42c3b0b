"""Rule sets from programs and from data frames."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rulec.coverage.tighten import tighten
from rulec.coverage.to_tests import from_tests
from rulec.language.statements import parse_statement
from rulec.language.transformer import Mistake, RuleLine
from rulec.language.validator import find_mistakes
from rulec.learners.stel.rule_set import RuleSet
from rulec.tables.header import shown
from rulec.tables.labels import as_labels, labels_for
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Label, Members, Program, Range, Rule, RuleList, Sum, Target, Test

STATISTICS = ("frequency", "error", "importance", "support", "confidence")
_KIND_OF_MEMBER = {str: Kind.CATEGORY, int: Kind.INTEGER, bool: Kind.BOOLEAN}

Declare = Callable[[list[str]], Sequence[Feature]]
"""Given the names whose kind no test reveals (as in `x is missing`), the features that the data has."""


def as_rule_set(source: Any, declare: Declare = lambda _: ()) -> RuleSet:
    """A rule set as it is, a program's rules without the default, or a frame like those that `to_frame` gives."""
    if isinstance(source, RuleSet):
        return source
    if isinstance(source, Program):
        return _from_program(source)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, declare)
    raise RulecError(f"expected a RuleSet, a Program or a data frame of rules, not {type(source).__name__}")


def _from_program(program: Program) -> RuleSet:
    rules = replace(_from_tests([rule.tests for rule in program.rules], program.features), target=program.target)
    if isinstance(program.combine, Sum):  # its rules add to scores, and predict nothing on their own
        return rules
    outcomes = np.array([rule.outcome for rule in program.rules], object)
    return replace(rules, outcomes=labels_for(program.target, outcomes).values)


def _from_frame(frame: pd.DataFrame, declare: Declare) -> RuleSet:
    if "condition" not in frame:
        raise RulecError("a table of rules needs a column named 'condition'")
    conditions = [_parsed(text, number) for number, text in enumerate(frame["condition"], start=1)]
    features = _features([test for tests in conditions for test in tests], declare)
    _check_tests(conditions, features)
    statistics = {name: frame[name].to_numpy(np.float64) for name in STATISTICS if name in frame}
    rules = replace(_from_tests(conditions, features), statistics=statistics)
    if "count" in frame:
        rules = replace(rules, counts=frame["count"].fillna(1).to_numpy(np.int64))
        if (rules.counts < 1).any():
            raise RulecError("a rule's count must be at least 1")
    if "prediction" not in frame or frame.empty:
        return rules
    if frame["prediction"].isna().any():
        raise RulecError("some rules have no prediction; give one for each, or remove the column")
    is_number = pd.api.types.is_float_dtype(frame["prediction"])
    outcomes = as_labels(frame["prediction"], "regression" if is_number else "classification")
    return replace(rules, target=outcomes.target, outcomes=outcomes.values)


def _from_tests(conditions: Sequence[tuple[Test, ...]], features: tuple[Feature, ...]) -> RuleSet:
    members: dict[str, set[Label]] = {feature.name: set() for feature in features}
    for test in (test for tests in conditions for test in tests if isinstance(test, Members)):
        members[test.feature].update(test.members)
    schema = Table(features, np.empty((len(features), 0)), tuple(tuple(sorted(own)) for own in members.values()))
    return RuleSet(features, schema.levels, tighten(from_tests(conditions, schema)), np.ones(len(conditions), np.int64))


def _parsed(text: Any, number: int) -> tuple[Test, ...]:
    if not isinstance(text, str):
        raise RulecError(f"rule {number} has no condition")
    opening = f"rule: if {text}"
    try:
        line = parse_statement(opening + "\nthen 0")
    except Mistake as mistake:
        why = mistake.message if mistake.offset < len(opening) else "it ends too early"
        raise RulecError(f"cannot read the condition of rule {number}, {shown(text)}: {why}") from None
    assert isinstance(line, RuleLine)
    return tuple(test for test, _ in line.tests)


def _features(tests: Sequence[Test], declare: Declare) -> tuple[Feature, ...]:
    revealed = {test.feature: kind for test in tests if (kind := _revealed_kind(test))}
    names = list(dict.fromkeys(test.feature for test in tests))
    features = {feature.name: feature for feature in declare([name for name in names if name not in revealed])}
    for name in names:
        if name not in features or revealed.get(name) not in (None, features[name].kind):
            features[name] = Feature(name, revealed.get(name, Kind.CATEGORY))
    return tuple(features.values())


def _revealed_kind(test: Test) -> Kind | None:
    if isinstance(test, Members) and test.members:
        return _KIND_OF_MEMBER.get(type(test.members[0]), Kind.INTEGER)
    return Kind.NUMBER if isinstance(test, Range) else None


def _check_tests(conditions: Sequence[tuple[Test, ...]], features: tuple[Feature, ...]) -> None:
    """The validator's findings about tests. Those about lists do not apply to a rule set."""
    rules = tuple(Rule(f"r{number}", tests, 0.0) for number, tests in enumerate(conditions))
    number_of = {id(test): number for number, tests in enumerate(conditions, start=1) for test in tests}
    for finding in find_mistakes(Program(features, Target(""), (RuleList("main", rules, Rule("default", (), 0.0)),))):
        if id(finding.subject) in number_of:
            raise RulecError(f"rule {number_of[id(finding.subject)]}: {finding.message}")
