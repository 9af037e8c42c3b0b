"""What a points card means: its sum, and the reasons that it gives for a row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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
    """A default says what the earlier rules leave."""
    if rule.tests:
        return " and ".join(map(_test_words, rule.tests))
    tests = [test for own in earlier for test in own.tests]
    if len({test.feature for test in tests}) == 1 and len(tests) == len(earlier) and (rest := _remainder(tests)):
        return rest
    return "not: " + "; or ".join(" and ".join(map(_test_words, own.tests)) for own in earlier)


def _remainder(tests: Sequence[Test]) -> str | None:
    """The values of one column that fail all the tests, if a few words can say which."""
    name, values = tests[0].feature, [test for test in tests if not isinstance(test, Missing)]
    if any(isinstance(test, Missing) and test.negated for test in tests):
        return f"{name} is missing"
    if not values:
        return f"{name} is not missing"
    or_missing = len(values) == len(tests) and not any(test.or_missing for test in values)
    if sets := [test for test in values if isinstance(test, Members)]:
        listed = tuple(dict.fromkeys(member for test in sets if not test.negated for member in test.members))
        spared = [test.members for test in sets if test.negated]
        if not spared:
            return _test_words(Members(name, listed, True, or_missing))
        left = tuple(member for member in spared[0] if member not in listed and all(member in own for own in spared))
        return _test_words(Members(name, left, False, or_missing))
    lower = upper = None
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
        return f"{name} is missing"
    return _test_words(Range(name, lower, upper, or_missing))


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
