"""Unordered rules, as they pass between the stages of inTrees: where they come from, and how they meet a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulec.coverage.conditions import Conditions, distinct_rows
from rulec.coverage.tighten import tighten
from rulec.coverage.to_tests import from_tests, to_tests
from rulec.language.statements import parse_statement
from rulec.language.transformer import Mistake, RuleLine
from rulec.language.validator import find_mistakes
from rulec.tables.frames import as_frame, as_table
from rulec.tables.header import shown
from rulec.tables.labels import Labels, as_labels, labels_for
from rulec.tables.table import Levels, Table
from rulec_runtime.batch import outcome_array
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Bound, Feature, Kind, Label, Members, Program, Range, Rule, RuleList, Sum, Target, Test
from rulec_runtime.text import counted, format_condition, number_text, plain_text, value_text

_RULES_SHOWN = 20

STATISTICS = ("frequency", "error", "importance", "support", "confidence")
_KIND_OF_MEMBER = {str: Kind.CATEGORY, int: Kind.INTEGER, bool: Kind.BOOLEAN}

Declare = Callable[[list[str]], Sequence[Feature]]
"""Given the names whose kind no test reveals (as in `x is missing`), the features that the data has."""

_TRUTHS = {"true": True, "false": False}


@dataclass(frozen=True, eq=False, repr=False)
class RuleSet:
    """Candidate rules, or bare conditions. It is not a program: it has no order and no default.

    The public part is `to_frame()`, `len(rules)` and `rules[which]`.
    """

    features: tuple[Feature, ...]
    levels: Levels
    conditions: Conditions
    counts: NDArray[np.int64]  # how often each rule was extracted
    target: Target | None = None
    outcomes: NDArray[Any] | None = None  # positions in the target's classes, or numbers
    statistics: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.conditions)

    def __getitem__(self, which: Any) -> "RuleSet":
        """Some of the rules, by a position, a slice, a list of positions or a mask."""
        index = np.atleast_1d(np.arange(len(self))[which])
        return replace(
            self,
            conditions=self.conditions.take(index),
            counts=self.counts[index],
            outcomes=None if self.outcomes is None else self.outcomes[index],
            statistics={name: values[index] for name, values in self.statistics.items()},
        )

    def to_frame(self) -> pd.DataFrame:
        """A row per rule: its condition in the rule language, its prediction and its figures."""
        columns: dict[str, Any] = {"condition": [format_condition(tests) for tests in tests_of(self)]}
        if self.target is not None and self.outcomes is not None:
            columns["prediction"] = predictions(self.target, self.outcomes)
        return pd.DataFrame({**columns, **figures(self)})

    def __repr__(self) -> str:
        shown = self[:_RULES_SHOWN].to_frame().to_string() if len(self) else ""
        return f"{_heading(self)}\n{shown}".rstrip()

    def _repr_html_(self) -> str:
        return f"<p>{_heading(self)}</p>" + self[:_RULES_SHOWN].to_frame().to_html()


def _heading(rules: RuleSet) -> str:
    size = counted(len(rules), "condition" if rules.outcomes is None else "rule")
    return f"RuleSet of {size}" + (f"; the first {_RULES_SHOWN}:" if len(rules) > _RULES_SHOWN else "")


def figures(rules: RuleSet) -> dict[str, NDArray[Any]]:
    return {"length": rules.conditions.lengths, **rules.statistics, "count": rules.counts}


def predictions(target: Target, outcomes: NDArray[Any]) -> NDArray[Any]:
    return outcome_array(target.classes)[outcomes] if target.classes else outcomes


def tests_of(rules: RuleSet) -> list[tuple[Test, ...]]:
    return [tuple(map(_as_written, tests)) for tests in to_tests(rules.conditions, rules.features, rules.levels)]


def _as_written(test: Test) -> Test:
    """Arrays hold a user's `x < 5` as `x <= 4.999999999999999`. Both cover the same doubles; this gives the first."""
    if not isinstance(test, Range):
        return test
    return replace(test, lower=test.lower and _shorter(test.lower), upper=test.upper and _shorter(test.upper))


def _shorter(bound: Bound) -> Bound:
    above = float(np.nextafter(bound.value, np.inf)) + 0.0
    is_shorter = np.isfinite(above) and len(number_text(above)) < len(number_text(bound.value))
    return Bound(above, not bound.closed) if is_shorter else bound


def merged(rules: RuleSet) -> RuleSet:
    """Each rule once, in its first place, with the counts of its repeats. Rules with no test are dropped."""
    keys = np.sort(rules.conditions.ids, axis=1)
    if rules.outcomes is not None:
        keys = np.column_stack([keys, np.unique(rules.outcomes, return_inverse=True)[1]])
    first, which = distinct_rows(keys)
    counts = np.bincount(which, rules.counts, len(first)).astype(np.int64)
    first = np.sort(first)
    return replace(rules, counts=counts[which])[first[rules.conditions.lengths[first] > 0]]


def ranked(rules: RuleSet, by: tuple[str, ...]) -> RuleSet:
    """Best first: a low error or length, and a high value of anything else. Ties keep their order."""
    known = figures(rules)
    if not by:
        raise RulecError(f"name a figure to rank by: {', '.join(known)}")
    if unknown := [name for name in by if name not in known]:
        advice = "" if "error" in known else "; measure the rules to get frequency and error"
        raise RulecError(f"cannot rank by {unknown[0]!r}: these rules have {', '.join(known)}{advice}")
    return rules[np.lexsort([known[name] * (1 if name in ("error", "length") else -1) for name in reversed(by)])]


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
    if beyond := [feature.name for feature in program.tested if feature.special or feature not in program.features]:
        raise RulecError(f"a rule set has no formulas and no special codes, so it cannot test {beyond[0]!r}")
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
    schema = Table(features, np.empty((len(features), 0)), tuple(tuple(sorted(named)) for named in members.values()))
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


def declared_by(X: Any) -> Declare:
    if isinstance(X, Table):
        return lambda _: X.features
    return lambda names: as_table(as_frame(X).filter(names)).features


def inputs(rules: RuleSet) -> list[Feature]:
    """The features that the rules' terms test."""
    return [rules.features[position] for position in np.unique(rules.conditions.terms.feature)]


def compacted(rules: RuleSet) -> RuleSet:
    """Without unused terms, so that only the columns that some rule tests are required."""
    return replace(rules, conditions=rules.conditions.compacted())


def labels_like(rules: RuleSet, y: Any) -> Labels:
    """Whole numbers may be classes or amounts. They are whatever the rules' own target was."""
    labels = as_labels(y)
    former = rules.target
    if former is None or isinstance(y, Labels):
        return labels
    if labels.target.classes:
        are_amounts = not former.classes and type(labels.target.classes[0]) is int
        return as_labels(y, "regression") if are_amounts else labels
    return as_labels(y, "classification") if former.classes and type(former.classes[0]) is int else labels


def aimed(rules: RuleSet, target: Target) -> RuleSet:
    """The rules with their predictions restated for `target`, which gains any class that only the rules know.

    Regression rules that are aimed at classes become bare conditions: that is how they turn into class rules.
    """
    former = rules.target
    if former is None or rules.outcomes is None or (target.classes and not former.classes):
        return replace(rules, target=target, outcomes=None)
    if not former.classes:
        return replace(rules, target=target)
    typed = np.array([_typed(label, target) for label in former.classes], object)[rules.outcomes]
    if target.classes:
        target = replace(target, classes=tuple(dict.fromkeys([*target.classes, *typed])))
    return replace(rules, target=target, outcomes=labels_for(target, typed).values)


def _typed(label: Any, target: Target) -> Any:
    """A rule file holds every prediction as text."""
    kind = type(target.classes[0]) if target.classes else float
    text = plain_text(label)
    try:
        return _TRUTHS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        holds = (
            f"has the classes {', '.join(map(value_text, target.classes[:10]))}" if target.classes else "is a number"
        )
        raise RulecError(f"a rule predicts {value_text(label)}, but target {target.name!r} {holds}") from None
