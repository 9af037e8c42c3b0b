"""What a points card means: its sum, and the reasons that it gives for a row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rulec_runtime.elements import Bound, Card, Link, Members, Missing, Range, Rule, RuleList, Sum, Target, Test
from rulec_runtime.text import number_text, plain_text

REASONS = 4
"""A row's reasons are the lists on which it lost the most points. Of lists that tie, the earlier comes first."""


@dataclass(frozen=True, slots=True)
class Band:
    """A rule of a card. `loss` is how far it falls short of its list's best band; a band with none is no reason."""

    points: int
    loss: int
    reason: str


def card_sum(card: Card, target: Target) -> Sum:
    """The sum that scores as the card says. Its cutoff lies between two whole numbers of points."""
    start = (float(card.base),)
    if card.flagged is None:
        parts = 1 / card.unit  # 234 / 10 is 23.4, but 234 * 0.1 is not
        return Sum(start, divisor=parts) if parts.is_integer() else Sum(start, scale=card.unit)
    sign = -1.0 if target.classes[1:] == (card.flagged,) else 1.0  # the score is the second class's log odds
    scale = sign * math.log(2) / card.double
    bias = sign * math.log(card.odds) - card.at * scale
    cutoff = Bound((card.below - 0.5) * scale + bias, closed=False)
    return Sum(start, scale=scale, bias=(bias,), link=Link.LOGISTIC, cutoff=cutoff)


def bands(rule_list: RuleList) -> list[Band]:
    """One for each rule, and last for the default."""
    rules = rule_list.all_rules
    points = [int(rule.outcome[0]) for rule in rules if isinstance(rule.outcome, tuple)]
    reasons = (rule.reason or _band_words(rule, rules[:place]) for place, rule in enumerate(rules))
    return [Band(own, max(points) - own, reason) for own, reason in zip(points, reasons, strict=True)]


def _band_words(rule: Rule, earlier: Sequence[Rule]) -> str:
    """In a list on one column, a band is what the earlier ones leave of its own test."""
    rules = (*earlier, rule)
    if earlier and len({test.feature for own in rules for test in own.tests}) == 1:
        is_plain = all(len(own.tests) <= 1 for own in rules)
        if is_plain and (rest := _remainder([own.tests[0] for own in earlier], *rule.tests)):
            return _test_words(rest)
    if rule.tests:
        return " and ".join(map(_test_words, rule.tests))
    conditions = [" and ".join(map(_test_words, own.tests)) for own in earlier]
    return f"not ({conditions[0]})" if len(conditions) == 1 else f"none of: {'; '.join(conditions)}"


def _remainder(taken: Sequence[Test], own: Test | None = None) -> Test | None:
    """The values that pass `own` and fail all the `taken` tests, if one test can say which."""
    name, values = taken[0].feature, [test for test in taken if not isinstance(test, Missing)]
    if isinstance(own, Missing):
        return own
    if any(isinstance(test, Missing) and test.negated for test in taken):
        return Missing(name)
    or_missing = len(values) == len(taken) and not any(test.or_missing for test in values)
    or_missing = or_missing and (own is None or own.or_missing)
    if not values:
        return Missing(name, negated=True) if own is None else replace(own, or_missing=False)
    if isinstance(values[0], Members):
        sets = [replace(test, negated=not test.negated) for test in values if isinstance(test, Members)]
        sets += [own] if isinstance(own, Members) else []
        barred = dict.fromkeys(member for test in sets if test.negated for member in test.members)
        if not (allowed := [test.members for test in sets if not test.negated]):
            return Members(name, tuple(barred), True, or_missing)
        left = (member for member in allowed[0] if member not in barred and all(member in other for other in allowed))
        return Members(name, tuple(left), False, or_missing)
    lower, upper = (own.lower, own.upper) if isinstance(own, Range) else (None, None)
    for test in (test for test in values if isinstance(test, Range)):
        if test.upper and (not test.lower or (lower and test.lower.value <= lower.value)):
            bound = Bound(test.upper.value, not test.upper.closed)
            lower = bound if lower is None or bound.value > lower.value else lower
        elif test.lower and (not test.upper or (upper and test.upper.value >= upper.value)):
            bound = Bound(test.lower.value, not test.lower.closed)
            upper = bound if upper is None or bound.value < upper.value else upper
        else:
            return None
    if lower and upper and (lower.value, not (lower.closed and upper.closed)) > (upper.value, False):
        return Missing(name) if or_missing else None
    return Range(name, lower, upper, or_missing)


def _test_words(test: Test) -> str:
    if isinstance(test, Missing):
        return f"{test.feature} is {'not ' * test.negated}missing"
    if isinstance(test, Members):
        listed = list(map(plain_text, test.members))
        if not listed:
            words = "any value" if test.negated else "no value"
        elif test.negated:
            words = f"{'not' if len(listed) == 1 else 'none of'} {', '.join(listed)}"
        else:
            words = " or ".join(listed)
    else:
        lower, upper = test.lower, test.upper
        sides = [f"{'at least' if lower.closed else 'over'} {number_text(lower.value)}"] if lower else []
        sides += [f"{'at most' if upper.closed else 'under'} {number_text(upper.value)}"] if upper else []
        words = " and ".join(sides)
    return f"{test.feature} is {words}{', or missing' * test.or_missing}"
