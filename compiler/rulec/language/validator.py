"""What makes a program valid, beyond its syntax."""

import math
from collections import Counter
from collections.abc import Iterator

from rulec.language.decision_checks import check_decisions
from rulec.language.formula_checks import check_lets, unknown_name
from rulec.language.limits import (
    MAX_CARD_LISTS,
    MAX_CODES,
    MAX_INTEGER,
    MAX_LIST_RULES,
    MAX_POINTS,
    MAX_TERMS,
    MAX_TESTS,
)
from rulec.language.problems import Finding
from rulec.language.rule_checks import MEMBER_TYPE, TYPE_WORDS, check_members, check_test, check_texts, repeated
from rulec_runtime.dates import is_date_pattern, seconds_of
from rulec_runtime.formulas import LARGEST_OPERAND
from rulec_runtime.ir import (
    Card,
    Feature,
    Kind,
    Link,
    Program,
    Rule,
    RuleList,
    Sum,
    Target,
    Vote,
    every_rule,
)
from rulec_runtime.text import counted, name_text, value_text

_SMALLEST_UNIT = 1e-100
_PROBABILITY_SLACK = 0.02  # room for probabilities that were rounded by hand
_LARGEST_TOTAL = {True: 1e38, False: 1e150}  # by `Sum.float32`; keeps every step of a sum, and its square, finite


def find_mistakes(program: Program) -> Iterator[Finding]:
    yield from repeated(program.features, (feature.name for feature in program.features), "feature")
    for feature in program.features:
        yield from _check_feature(feature)
    yield from _check_target(program.target)
    yield from check_texts(None, program.notes)
    cuts = program.cuts
    if cuts and len(cuts) + 1 != len(program.target.classes):
        yield Finding("cuts stand between the target's classes, so there must be one fewer than classes", cuts)
    elif not all(map(math.isfinite, cuts)) or list(cuts) != sorted(set(cuts)):
        yield Finding("the cuts must be finite, and each above the one before", cuts)
    if program.curve and not all(math.isfinite(quality) for _, quality in program.curve.points):
        yield Finding("the curve's numbers must be finite", program.curve)
    yield from _check_combination(program)
    yield from check_lets(program.lets, program.features)
    yield from _check_terms(program)
    features = program.variables
    for seen in program.seen:
        if seen.feature in features and features[seen.feature].kind in MEMBER_TYPE:
            yield from check_members(seen, features[seen.feature], seen.members)
        else:
            yield Finding(f"{name_text(seen.feature)} is not declared as a category; remove this line", seen)
    classes = {(type(label), label) for label in program.target.classes}
    yield from repeated(program.lists, (rule_list.name for rule_list in program.lists), "list")
    for rule_list in program.lists:
        yield from repeated(rule_list.all_rules, (rule.id for rule in rule_list.all_rules), "rule id")
        for rule in rule_list.all_rules:
            yield from check_texts(rule, (rule.id, rule.reason))
            yield from _check_outcome(program, rule_list, rule, classes)
            yield from _check_probabilities(program, rule_list, rule)
            if len(rule.tests) > MAX_TESTS:
                yield Finding(f"this rule has {len(rule.tests):,} tests; the limit is {MAX_TESTS}", rule)
            if rule.weight is not None and not 0 <= rule.weight < math.inf:
                yield Finding("a weight is a finite number, and not negative", rule)
            for test in rule.tests:
                yield from check_test(test, features)
    yield from check_decisions(program)


def card_mistake(card: Card, target: Target) -> str | None:
    """What keeps the settings of a card from making a sum."""
    if len(target.classes) not in (0, 2):
        return "a card predicts one of two classes, or a number"
    if not target.classes and not abs(card.base) <= MAX_INTEGER:
        return "the base of a card is at most 2^53 in size"
    if target.classes and max(abs(card.base), abs(card.below), abs(card.at)) > MAX_POINTS:
        return f"the points of a card are at most {MAX_POINTS:,}"
    if not target.classes:
        if card != Card(card.base, unit=card.unit, rising=card.rising):
            return "the target is a number, so this card takes only 'base', 'unit' and 'reasons'"
        return None if _SMALLEST_UNIT <= card.unit < math.inf else "the unit must be a finite number above 0"
    if not any(type(label) is type(card.flagged) and label == card.flagged for label in target.classes):
        return f"say which class the card flags, and where, such as: flag {value_text(target.classes[1])} below 500"
    if card.unit != 1:
        return "only a card for a number has a unit"
    is_sound = 0 < card.odds < math.inf and 1 / MAX_POINTS <= card.double <= MAX_POINTS
    return None if is_sound else "the odds, and the points that double them, must be finite numbers above 0"


def _check_feature(feature: Feature) -> Iterator[Finding]:
    yield from check_texts(feature, [feature.name])
    if feature.format and feature.format.unit and feature.kind is not Kind.NUMBER:
        yield Finding("only a number has a unit", feature)
    if feature.format and feature.format.date and not (feature.kind.is_date and is_date_pattern(feature.format.date)):
        yield Finding('a format is for a date, and gives at least its year and month, such as "%d/%m/%Y"', feature)
    if feature.special:
        yield from _check_codes(feature)
    if feature.order and feature.kind not in (Kind.CATEGORY, Kind.INTEGER):
        yield Finding("only a category can be ordered", feature)
    elif len(set(feature.order)) < len(feature.order):
        yield Finding("a category is listed twice", feature)
    elif feature.order:
        yield from check_members(feature, feature, feature.order)
    if feature.kind is Kind.NUMBER:
        if feature.missing_members:
            yield Finding("the missing values of a number are numbers", feature)
        if not all(-math.inf < low <= high < math.inf for low, high in feature.missing_ranges):
            yield Finding("a missing range runs from a finite number up to another", feature)
    elif feature.missing_ranges:
        yield Finding("only a number can have a missing range", feature)
    elif not feature.kind.is_date:
        yield from check_members(feature, feature, feature.missing_members)
    elif None in map(seconds_of, feature.missing_members):
        yield Finding('the missing values of a date are days such as "1900-01-01", or words in double quotes', feature)


def _check_codes(feature: Feature) -> Iterator[Finding]:
    codes = feature.codes
    yield from check_texts(feature, (code.reason for code in feature.special))
    if feature.kind is not Kind.NUMBER:
        yield Finding("only a number has special codes; a category's values are codes already", feature)
    elif len(set(codes)) < len(codes) or len(codes) > MAX_CODES or not all(map(math.isfinite, codes)):
        yield Finding(f"special codes are at most {MAX_CODES} finite numbers, each listed once", feature)
    elif any(low <= code <= high for code in codes for low, high in feature.missing_ranges):
        yield Finding("a value is either missing or a special code, not both", feature)


def _check_number(subject: object, name: str, program: Program) -> Iterator[Finding]:
    if name not in program.variables:
        yield Finding(unknown_name(name, program.variables), subject)
    elif (kind := program.variables[name].kind) not in (Kind.NUMBER, Kind.INTEGER):
        yield Finding(f"{name_text(name)} is declared {kind}, and a number is needed here", subject)


def _check_terms(program: Program) -> Iterator[Finding]:
    total = program.combine
    if not isinstance(total, Sum):
        return
    if len(program.terms) > MAX_TERMS:
        yield Finding(f"this sum has {len(program.terms):,} terms; the limit is {MAX_TERMS}", total)
    yield from repeated(program.terms, (term.feature for term in program.terms), "term")
    reasons = Counter([*(term.reason for term in program.terms), *{rule.reason for rule in every_rule(program)}])
    for term in program.terms:
        yield from _check_number(term, term.feature, program)
        yield from check_texts(term, [term.reason])
        if len(term.slopes) != len(total.start):
            yield Finding(f"each term of this sum has {counted(len(total.start), 'coefficient')}", term)
        if not all(
            number == 0 or 1e-60 <= abs(number) <= 1e30 for number in (*term.slopes, term.centre, term.stand_in)
        ):
            yield Finding("the numbers of a term are 0, or between 1e-60 and 1e30 in size", term)
        if term.reason is not None and reasons[term.reason] > 1:
            yield Finding("another part gives this reason too; give each term its own", term)
    if total.exposure is not None:
        yield from _check_number(total, total.exposure, program)
        if total.link is not Link.EXP:
            yield Finding("an exposure needs the link exp", total)
    if total.reasons and (len(total.start) > 1 or not total.scale):
        yield Finding("only a sum with one score gives reasons", total)
    elif total.reasons and len(program.lists) + len(program.terms) > MAX_CARD_LISTS:
        yield Finding(f"a sum that gives reasons has at most {MAX_CARD_LISTS} lists and terms", total)


def _check_target(target: Target) -> Iterator[Finding]:
    yield from check_texts(target, [target.name, *target.classes])
    types = set(map(type, target.classes))
    if len(types) > 1 or not types <= set(TYPE_WORDS):
        yield Finding("classes are all text, all whole numbers or all true and false", target)
    elif len(set(target.classes)) < len(target.classes):
        yield Finding("a class is listed twice", target)
    elif any(isinstance(label, int) and abs(label) > MAX_INTEGER for label in target.classes):
        yield Finding("integers beyond 2^53 are not exact in every target; use text classes", target)


def _check_outcome(
    program: Program, rule_list: RuleList, rule: Rule, classes: set[tuple[type, str | int | bool]]
) -> Iterator[Finding]:
    outcome = rule.outcome
    if isinstance(program.combine, Sum):
        wanted = len(program.combine.start) if rule_list.slot is None else 1
        if not (isinstance(outcome, tuple) and len(outcome) == wanted and all(map(_is_finite, outcome))):
            yield Finding(f"each rule of this list adds {counted(wanted, 'finite number')}", rule, "outcome")
        elif program.card and abs(outcome[0]) > MAX_POINTS:
            yield Finding(f"a band adds at most {MAX_POINTS:,} points", rule, "outcome")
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
    combine = program.combine
    gives_reasons = program.card or (isinstance(combine, Sum) and combine.reasons)
    for rule_list in program.lists:
        if rule_list.average is not None and not (gives_reasons and abs(rule_list.average) <= MAX_POINTS):
            yield Finding(f"an average is for a card or a sum with reasons, and is at most {MAX_POINTS:,}", rule_list)
        elif program.card and rule_list.average is None and any(other.average is not None for other in program.lists):
            yield Finding(
                "other lists state their average, so this one needs it too, as in: list age average 0", rule_list
            )
    if program.card and len(program.lists) > MAX_CARD_LISTS:
        yield Finding(f"this card has {len(program.lists):,} lists; the limit is {MAX_CARD_LISTS}", combine)
    if isinstance(combine, Sum):
        yield from (Finding(message, combine) for message in _sum_mistakes(program, combine))
        for rule_list in program.lists:
            if rule_list.slot is not None and not 0 <= rule_list.slot < len(combine.start):
                yield Finding(f"the scores of this sum are numbered 1 to {len(combine.start)}", rule_list)
        return
    first = program.lists[0]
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
    from_terms = sum(2 * LARGEST_OPERAND * max(map(abs, term.slopes)) for term in program.terms)
    largest_bias = max(map(abs, total.bias), default=0)
    stretched = (reach + from_terms) / abs(total.divisor) * max(abs(total.scale), 1) + largest_bias
    if reach > _LARGEST_TOTAL[total.float32] or stretched * max(abs(total.slope), 1) > _LARGEST_TOTAL[False]:
        yield "the scores of this sum could overflow"


def _largest_addend(rule_list: RuleList) -> float:
    outcomes = (rule.outcome for rule in rule_list.all_rules if isinstance(rule.outcome, tuple))
    return max((abs(value) for outcome in outcomes for value in outcome if _is_finite(value)), default=0.0)
