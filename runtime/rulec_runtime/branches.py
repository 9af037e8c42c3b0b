"""Factor the tests that consecutive rules share back into branches, so that a tree costs its depth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rulec_runtime.elements import Rule, RuleList, Test

MAX_NESTING = 12
"""Below the tightest limit of any target: SQLite parses 18 nested CASEs, and R 24 nested blocks."""


@dataclass(frozen=True, slots=True)
class Arm:
    tests: tuple[Test, ...]
    then: Chain | Rule


@dataclass(frozen=True, slots=True)
class Chain:
    """if / else if / else. A `Rule` here only supplies an outcome: the arms above it hold its tests."""

    arms: tuple[Arm, ...]
    otherwise: Rule


def factor(rule_list: RuleList, nesting: int = MAX_NESTING) -> Chain:
    """A chain that reaches the same rule as the list does, on every row."""
    return _chain(rule_list.rules, rule_list.default, 0, nesting)


def shared_counts(rule_list: RuleList) -> Iterator[tuple[int, Rule]]:
    """Each rule, after the number of leading tests that it shares with the rule before it."""
    before: tuple[Test, ...] = ()
    for rule in rule_list.rules:
        # In a tree, a rule shares all but the last test of the one before, so the first guess is right.
        shared = max(min(len(before) - 1, len(rule.tests)), 0)
        while before[:shared] != rule.tests[:shared]:
            shared -= 1
        yield shared, rule
        before = rule.tests


def _chain(rules: Sequence[Rule], otherwise: Rule, shared: int, nesting: int) -> Chain:
    """Factor rules whose first `shared` tests are known to hold. Recurses at most `nesting` deep."""
    arms: list[Arm] = []
    start = 0
    while start < len(rules):
        lead = rules[start].tests[shared]
        end = start
        # A branch needs a last rule with nothing but the lead, or rows would have to fall out of it again.
        while end < len(rules) and rules[end].tests[shared] == lead and len(rules[end].tests) > shared + 1:
            end += 1
        closed = end < len(rules) and rules[end].tests[shared] == lead
        if closed and end > start and shared < nesting:
            arms.append(Arm((lead,), _chain(rules[start:end], rules[end], shared + 1, nesting)))
        else:
            arms.extend(Arm(rule.tests[shared:], rule) for rule in rules[start : end + closed])
        start = end + closed
    return Chain(tuple(arms), otherwise)
