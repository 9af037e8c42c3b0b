"""What a points card means: its sum, and its bands in words."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rulec_runtime.elements import Bound, Card, Link, Members, Missing, Range, Rule, RuleList, Sum, Target, Test
from rulec_runtime.text import number_text, plain_text

REASONS = 4
"""How many reasons a row is given."""

_LARGEST_WHOLE_BASE = 10**6  # a card for a number far from zero has a larger one, and its points are doubles
_LOSS_DIGITS = 9  # so that losses that are equal on paper are equal here


@dataclass(frozen=True, slots=True)
class Band:
    """A rule of a card. `losses_of` explains its loss."""

    points: float
    loss: float


def is_whole(card: Card, lists: Iterable[RuleList]) -> bool:
    """Whether all of a card's points are whole numbers, and so are given as integers."""
    added = (point for rule_list in lists for point in points_of(rule_list))
    return abs(card.base) <= _LARGEST_WHOLE_BASE and all(
        float(one).is_integer() for one in (card.base, card.below, *added)
    )


def card_sum(card: Card, target: Target, lists: Iterable[RuleList] = ()) -> Sum:
    """The sum that scores as the card says. If its points are whole, the cutoff lies between two numbers of them."""
    start = (float(card.base),)
    if card.flagged is None:
        parts = 1 / card.unit  # 234 / 10 is 23.4, but 234 * 0.1 is not
        return Sum(start, divisor=parts) if parts.is_integer() else Sum(start, scale=card.unit)
    is_second = target.classes[1:] == (card.flagged,)
    sign = -1.0 if is_second else 1.0  # the score is the second class's log odds
    safer = -1.0 if card.rising else 1.0
    scale = safer * sign * math.log(2) / card.double
    bias = sign * math.log(card.odds) - card.at * scale
    if is_whole(card, lists):
        cutoff = Bound((card.below - safer / 2) * scale + bias, closed=False)
    else:
        cutoff = Bound(card.below * scale + bias, closed=not is_second)
    return Sum(start, scale=scale, bias=(bias,), link=Link.LOGISTIC, cutoff=cutoff)


def points_of(rule_list: RuleList) -> list[float]:
    """What each rule adds, and last what the default does. Whole numbers are integers."""
    added = (rule.outcome[0] for rule in rule_list.all_rules if isinstance(rule.outcome, tuple))
    return [int(number) if isinstance(number, float) and number.is_integer() else number for number in added]


def losses_of(rule_list: RuleList, rising: bool = False) -> list[float]:
    """How much worse each rule is than its list's average, or than the best rule if it states none. At least 0."""
    points = [-number if rising else number for number in points_of(rule_list)]
    if rule_list.average is None and all(isinstance(number, int) for number in points):
        return [max(points) - number for number in points]
    usual = max(points) if rule_list.average is None else -rule_list.average if rising else rule_list.average
    return [max(0.0, round(float(usual - number), _LOSS_DIGITS)) for number in points]


def bands(rule_list: RuleList, rising: bool = False) -> list[Band]:
    """One for each rule, and last for the default."""
    return list(map(Band, points_of(rule_list), losses_of(rule_list, rising)))


def band_words(rule: Rule, earlier: Sequence[Rule]) -> str:
    """In a list on one column, a band is what the earlier ones leave of its own test."""
    rules = (*earlier, rule)
    if earlier and len({test.feature for other in rules for test in other.tests}) == 1:
        is_plain = all(len(one.tests) <= 1 and not any(map(_names_codes, one.tests)) for one in rules)
        if is_plain and (rest := remainder([other.tests[0] for other in earlier], *rule.tests)):
            return test_words(rest)
    if rule.tests:
        return " and ".join(map(test_words, rule.tests))
    conditions = [" and ".join(map(test_words, other.tests)) for other in earlier]
    return f"not ({conditions[0]})" if len(conditions) == 1 else f"none of: {'; '.join(conditions)}"


def _names_codes(test: Test) -> bool:
    if isinstance(test, Members):
        return any(isinstance(member, float) for member in test.members)
    return isinstance(test, Range) and bool(test.or_codes)


def remainder(taken: Sequence[Test], passed: Test | None = None) -> Test | None:
    """The values that pass `passed` and fail all the `taken` tests, if one test can say which."""
    name = taken[0].feature
    values = [test for test in taken if not isinstance(test, Missing)]
    if isinstance(passed, Missing):
        return passed
    if any(isinstance(test, Missing) and test.negated for test in taken):
        return Missing(name)
    or_missing = len(values) == len(taken) and not any(test.or_missing for test in values)
    or_missing = or_missing and (passed is None or passed.or_missing)
    if not values:
        return Missing(name, negated=True) if passed is None else replace(passed, or_missing=False)
    if isinstance(values[0], Members):
        sets = [replace(test, negated=not test.negated) for test in values if isinstance(test, Members)]
        sets += [passed] if isinstance(passed, Members) else []
        barred = dict.fromkeys(member for test in sets if test.negated for member in test.members)
        if not (allowed := [test.members for test in sets if not test.negated]):
            return Members(name, tuple(barred), True, or_missing)
        left = (member for member in allowed[0] if member not in barred and all(member in other for other in allowed))
        return Members(name, tuple(left), False, or_missing)
    lower, upper = (passed.lower, passed.upper) if isinstance(passed, Range) else (None, None)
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


def test_words(test: Test) -> str:
    if isinstance(test, Missing):
        return f"{test.feature} is {'not ' * test.negated}missing"
    if isinstance(test, Members):
        listed = ["the code " * _names_codes(test) + plain_text(member) for member in test.members]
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
        words = " and ".join(sides) + "".join(f", or the code {number_text(code)}" for code in test.or_codes)
    return f"{test.feature} is {words}{', or missing' * test.or_missing}"
