"""What makes a program valid, beyond its syntax."""

import math
import re
from collections.abc import Iterable, Iterator

from rulec.base.names import nearest
from rulec.language.limits import MAX_CARD_LISTS, MAX_INTEGER, MAX_LIST_RULES, MAX_POINTS, MAX_TESTS, MAX_TEXT
from rulec.language.problems import Finding
from rulec_runtime.ir import (
    Card,
    Feature,
    Kind,
    Link,
    Members,
    Program,
    Range,
    Rule,
    RuleList,
    Sum,
    Target,
    Test,
    Vote,
)
from rulec_runtime.text import counted, name_text, value_text

_SURROGATE = re.compile("[\ud800-\udfff]")
_MEMBER_TYPE = {Kind.CATEGORY: str, Kind.INTEGER: int, Kind.BOOLEAN: bool}
_TYPE_WORDS = {str: "text in double quotes", int: "whole numbers", bool: "true or false"}
_SMALLEST_UNIT = 1e-100
_PROBABILITY_SLACK = 0.02  # room for probabilities that were rounded by hand
_LARGEST_TOTAL = {
    True: 1e38,
    False: 1e150,
}  # by `Sum.float32`; keeps every step of a sum, and its square, finite


def find_mistakes(program: Program) -> Iterator[Finding]:
    yield from _repeated(program.features, (feature.name for feature in program.features), "feature")
    for feature in program.features:
        yield from _check_feature(feature)
    yield from _check_target(program.target)
    yield from _check_texts(None, program.notes)
    cuts = program.cuts
    if cuts and len(cuts) + 1 != len(program.target.classes):
        yield Finding("cuts stand between the target's classes, so there must be one fewer than classes", cuts)
    elif not all(map(math.isfinite, cuts)) or list(cuts) != sorted(set(cuts)):
        yield Finding("the cuts must be finite, and each above the one before", cuts)
    if program.curve and not all(math.isfinite(quality) for _, quality in program.curve.points):
        yield Finding("the curve's numbers must be finite", program.curve)
    yield from _check_combination(program)
    features = {feature.name: feature for feature in program.features}
    for seen in program.seen:
        if seen.feature in features and features[seen.feature].kind is not Kind.NUMBER:
            yield from _check_members(seen, features[seen.feature], seen.members)
        else:
            yield Finding(f"{name_text(seen.feature)} is not declared as a category; remove this line", seen)
    classes = {(type(label), label) for label in program.target.classes}
    yield from _repeated(program.lists, (rule_list.name for rule_list in program.lists), "list")
    for rule_list in program.lists:
        yield from _repeated(rule_list.all_rules, (rule.id for rule in rule_list.all_rules), "rule id")
        for rule in rule_list.all_rules:
            yield from _check_texts(rule, (rule.id, rule.reason))
            yield from _check_outcome(program, rule_list, rule, classes)
            yield from _check_probabilities(program, rule_list, rule)
            if len(rule.tests) > MAX_TESTS:
                yield Finding(f"this rule has {len(rule.tests):,} tests; the limit is {MAX_TESTS}", rule)
            for test in rule.tests:
                yield from _check_test(test, features)


def card_mistake(card: Card, target: Target) -> str | None:
    """What keeps the settings of a card from making a sum."""
    if len(target.classes) not in (0, 2):
        return "a card predicts one of two classes, or a number"
    if max(abs(card.base), abs(card.below), abs(card.at)) > MAX_POINTS:
        return f"the points of a card are at most {MAX_POINTS:,}"
    if not target.classes:
        if card != Card(card.base, unit=card.unit):
            return "the target is a number, so this card takes only 'base' and 'unit'"
        return None if _SMALLEST_UNIT <= card.unit < math.inf else "the unit must be a finite number above 0"
    if not any(type(label) is type(card.flagged) and label == card.flagged for label in target.classes):
        return f"say which class the card flags, and where, such as: flag {value_text(target.classes[1])} below 500"
    if card.unit != 1:
        return "only a card for a number has a unit"
    is_sound = 0 < card.odds < math.inf and 1 / MAX_POINTS <= card.double <= MAX_POINTS
    return None if is_sound else "the odds, and the points that double them, must be finite numbers above 0"


def _repeated(subjects: Iterable[object], names: Iterable[str], what: str) -> Iterator[Finding]:
    seen = set()
    for subject, name in zip(subjects, names, strict=True):
        if name in seen:
            yield Finding(f"duplicate {what} {name_text(name)}", subject)
        seen.add(name)


def _check_texts(subject: object, values: Iterable[object]) -> Iterator[Finding]:
    for value in values:
        if isinstance(value, str) and len(value) > MAX_TEXT:
            yield Finding(f"this text has {len(value):,} characters; the limit is {MAX_TEXT:,}", subject)
        elif isinstance(value, str) and _SURROGATE.search(value):
            yield Finding("this text holds half of a surrogate pair, which is not a character", subject)


def _check_members(subject: object, feature: Feature, members: tuple[object, ...]) -> Iterator[Finding]:
    name, wanted = name_text(feature.name), _MEMBER_TYPE[feature.kind]
    if any(type(member) is not wanted for member in members):
        yield Finding(f"{name} is declared {feature.kind}, so its values are {_TYPE_WORDS[wanted]}", subject)
    elif any(isinstance(member, int) and abs(member) > MAX_INTEGER for member in members):
        yield Finding("integers beyond 2^53 are not exact in every target; use a text category", subject)
    yield from _check_texts(subject, members)


def _check_feature(feature: Feature) -> Iterator[Finding]:
    yield from _check_texts(feature, [feature.name])
    if feature.format and feature.format.unit and feature.kind is not Kind.NUMBER:
        yield Finding("only a number has a unit", feature)
    if feature.kind is Kind.NUMBER:
        if feature.missing_members:
            yield Finding("the missing values of a number are numbers", feature)
        if not all(-math.inf < low <= high < math.inf for low, high in feature.missing_ranges):
            yield Finding("a missing range runs from a finite number up to another", feature)
    elif feature.missing_ranges:
        yield Finding("only a number can have a missing range", feature)
    else:
        yield from _check_members(feature, feature, feature.missing_members)


def _check_target(target: Target) -> Iterator[Finding]:
    yield from _check_texts(target, [target.name, *target.classes])
    types = set(map(type, target.classes))
    if len(types) > 1 or not types <= set(_TYPE_WORDS):
        yield Finding("classes are all text, all whole numbers or all true and false", target)
    elif len(set(target.classes)) < len(target.classes):
        yield Finding("a class is listed twice", target)
    elif any(isinstance(label, int) and abs(label) > MAX_INTEGER for label in target.classes):
        yield Finding("integers beyond 2^53 are not exact in every target; use text classes", target)


def _check_test(test: Test, features: dict[str, Feature]) -> Iterator[Finding]:
    feature = features.get(test.feature)
    if feature is None:
        match = nearest(test.feature, features)
        advice = "declare it with a 'feature' line" if match is None else f"did you mean {name_text(match)}?"
        yield Finding(f"unknown feature {name_text(test.feature)}; {advice}", test)
    elif isinstance(test, Range):
        if feature.kind is not Kind.NUMBER:
            yield Finding(f"{name_text(feature.name)} is declared {feature.kind}; test it with 'in' and a set", test)
        elif not all(math.isfinite(bound.value) for bound in (test.lower, test.upper) if bound):
            yield Finding("a threshold must be a finite number", test)
    elif isinstance(test, Members):
        if feature.kind is Kind.NUMBER:
            yield Finding(f"{name_text(feature.name)} is declared number; test it with <, <=, > or >=", test)
        else:
            yield from _check_members(test, feature, test.members)


def _check_outcome(
    program: Program, rule_list: RuleList, rule: Rule, classes: set[tuple[type, str | int | bool]]
) -> Iterator[Finding]:
    outcome = rule.outcome
    if isinstance(program.combine, Sum):
        wanted = len(program.combine.start) if rule_list.slot is None else 1
        if not (isinstance(outcome, tuple) and len(outcome) == wanted and all(map(_is_finite, outcome))):
            yield Finding(f"each rule of this list adds {counted(wanted, 'finite number')}", rule, "outcome")
        elif program.card and not (outcome[0].is_integer() and abs(outcome[0]) <= MAX_POINTS):
            yield Finding(f"a band adds a whole number of points, at most {MAX_POINTS:,}", rule, "outcome")
    elif isinstance(outcome, tuple):
        yield Finding("a rule has one outcome, unless the lists form a sum", rule, "outcome")
    elif not classes:
        if not _is_finite(outcome):
            yield Finding("the target is a number, so the outcome must be a finite number", rule, "outcome")
    elif (type(outcome), outcome) not in classes:
        known = ", ".join(map(value_text, program.target.classes[:20]))
        yield Finding(f"unknown class {value_text(outcome)}; the classes are {known}", rule, "outcome")


def _is_finite(value: object) -> bool:
    return isinstance(value, float) and math.isfinite(value)


def _check_probabilities(program: Program, rule_list: RuleList, rule: Rule) -> Iterator[Finding]:
    shares = rule.probabilities
    if program.combine is not None and program.card is None:
        if shares is not None:
            yield Finding("only the rules of a first-match list or a card carry probabilities", rule)
    elif shares is None:
        if program.card is None and any(other.probabilities for other in (rule_list.default, *rule_list.rules[:1])):
            example = ", ".join(f"{value_text(label)} ..." for label in program.target.classes[:2])
            yield Finding(f"other rules have probabilities, so this one needs [probabilities {example}]", rule)
    elif not all(0 <= share <= 1 for share in shares) or abs(math.fsum(shares) - 1) > _PROBABILITY_SLACK:
        yield Finding("probabilities lie between 0 and 1 and add up to 1", rule)
    elif not program.card and rule_list.default.probabilities is None and rule_list.rules[0].probabilities is None:
        yield Finding("give probabilities on every rule of the list, or on none", rule)


def _check_combination(program: Program) -> Iterator[Finding]:
    combine, first = program.combine, program.lists[0]
    if program.card and len(program.lists) > MAX_CARD_LISTS:
        yield Finding(f"this card has {len(program.lists):,} lists; the limit is {MAX_CARD_LISTS}", combine)
    if isinstance(combine, Sum):
        yield from (Finding(message, combine) for message in _sum_mistakes(program, combine))
        for rule_list in program.lists:
            if rule_list.slot is not None and not 0 <= rule_list.slot < len(combine.start):
                yield Finding(f"the scores of this sum are numbered 1 to {len(combine.start)}", rule_list)
        return
    if len(program.lists) > 1:
        yield Finding("several lists need a 'sum' that says how they combine", program.lists[1])
    if first.slot is not None:
        yield Finding("only a list in a sum adds to a score", first)
    if len(first.rules) > MAX_LIST_RULES:
        yield Finding(f"this list has {len(first.rules):,} rules; the limit is {MAX_LIST_RULES:,}", first)
    if isinstance(combine, Vote):
        if not program.target.classes:
            yield Finding("a vote needs a class target", combine)
        elif sorted(map(value_text, combine.ties)) != sorted(map(value_text, program.target.classes)):
            yield Finding("'ties' lists each class once, the one that wins a tie first", combine)


def _sum_mistakes(program: Program, total: Sum) -> Iterator[str]:
    classes, scores = len(program.target.classes), len(total.start)
    if not classes:
        if scores != 1 or total.cutoff:
            yield "a regression has one score and no label"
        if total.link in (Link.SOFTMAX, Link.NONE):
            yield f"link {total.link} needs a class target"
    else:
        if total.cutoff and (scores, classes) != (1, 2):
            yield "a cutoff needs one score and two classes"
        if not total.cutoff and scores != classes:
            yield f"give one score per class ({classes}), or one score and a line such as: label cutoff > 0"
        if total.link in (Link.EXP, Link.SQUARE) or (total.link is Link.SOFTMAX and total.cutoff):
            yield f"link {total.link} gives no probabilities here"
    if total.bias and len(total.bias) != scores:
        yield "'bias' has one number per score"
    if total.slope != 1 and total.link is not Link.LOGISTIC:
        yield "only the logistic link takes a slope"
    if total.calibration and not (total.link is Link.LOGISTIC and total.cutoff):
        yield "'calibrate' needs the logistic link and a cutoff"
    if total.calibration and not (len(total.calibration) == 2 and 0 < total.calibration[0] <= _LARGEST_TOTAL[True]):
        yield "'calibrate' takes a positive slope, below 1e38, and an intercept"
    settings = [*total.start, *total.bias, *total.calibration, total.divisor, total.scale, total.slope]
    if not all(map(math.isfinite, [*settings, total.cutoff.value if total.cutoff else 0])) or total.divisor == 0:
        yield "the numbers of a sum must be finite, and its divisor not 0"
        return
    reach = max(map(abs, total.start)) + sum(map(_largest_addend, program.lists))
    stretched = (reach / abs(total.divisor)) * max(abs(total.scale), 1) + max(map(abs, total.bias), default=0)
    if reach > _LARGEST_TOTAL[total.float32] or stretched * max(abs(total.slope), 1) > _LARGEST_TOTAL[False]:
        yield "the scores of this sum could overflow"


def _largest_addend(rule_list: RuleList) -> float:
    outcomes = (rule.outcome for rule in rule_list.all_rules if isinstance(rule.outcome, tuple))
    return max((abs(value) for outcome in outcomes for value in outcome if _is_finite(value)), default=0.0)
