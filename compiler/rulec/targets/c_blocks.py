"""The tables with which C scores a sum on a block of rows at once, with no branch that depends on a row.

A set of rows is a bit for each. A column's edges cut its values into bins, and the last bin holds the missing ones.
Every test holds on some runs of bins. So its rows are the XOR of the sets "in this bin or below" at the ends of those
runs. A rule's rows are the AND of its tests' rows. The work grows with the number of rules and not with their depth,
which pays for trees of up to some hundreds of leaves.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rulec.targets.braces import packed
from rulec_runtime.ir import Label, Members, Missing, Program, Sum, Test

_MOST_RULES = 255  # in a list, so that a rule's position is a byte
_MOST_TESTS = 8  # in a rule; a tree of 256 leaves needs no more
_MOST_STACK_BYTES = 256 * 1024

Span = tuple[float | None, float | None]
"""The values above the first number, up to and including the second. None is no limit."""


@dataclass(frozen=True)
class Column:
    edges: list[str]
    run_ends: list[str]  # for each test, how many there are, and then each one
    first_test: int
    test_count: int


@dataclass(frozen=True)
class Blocks:
    words: int  # of 64 rows each
    stack_kilobytes: int
    columns: list[Column]
    test_count: int  # with test 0, which always holds and pads a short rule
    most_bins: int
    most_rules: int
    rule_length: int
    rules: list[str]


def plan_blocks(
    program: Program, number: Callable[[str, Label], float], literal: Callable[[float], str]
) -> Blocks | None:
    """None where scoring row by row is as good. `number` gives the double that a member is read as."""
    total = program.combine
    if not isinstance(total, Sum) or program.card or not program.rules:
        return None
    most_rules, rule_length = max(len(own.rules) for own in program.lists), max(len(own.tests) for own in program.rules)
    if most_rules > _MOST_RULES or rule_length > _MOST_TESTS:
        return None
    spans: dict[str, dict[Test, list[Span]]] = {feature.name: {} for feature in program.inputs}
    for test in dict.fromkeys(test for rule in program.rules for test in rule.tests):
        spans[test.feature][test] = _spans(test, number)
    columns, numbers, most_bins = [], dict[Test, int](), 0
    for tests in spans.values():
        edges = sorted({end for own in tests.values() for span in own for end in span if end is not None}) or [0.0]
        bin_of = {edge: place for place, edge in enumerate(edges)}
        run_ends = (_run_ends(test, own, bin_of) for test, own in tests.items())
        spelled = packed(str(item) for ends in run_ends for item in (len(ends), *ends))
        columns.append(Column(packed(map(literal, edges)), spelled, len(numbers) + 1, len(tests)))
        numbers |= {test: place for place, test in enumerate(tests, len(numbers) + 1)}
        most_bins = max(most_bins, len(edges) + 2)
    # For 64 rows: a word for each test, bin and rule, and for each row its value, its totals and its leaf.
    word_bytes = 8 * (len(numbers) + 1 + most_bins + most_rules + 1) + 64 * (8 + 8 * len(total.start) + 1)
    words = next((own for own in (8, 4, 2, 1) if own * word_bytes <= _MOST_STACK_BYTES), None)
    if words is None:
        return None
    rules = [
        line
        for rule_list in program.lists
        for line in packed(_padded((numbers[test] for test in rule.tests), rule_length) for rule in rule_list.rules)
    ]
    kilobytes = math.ceil(words * word_bytes / 1024)
    return Blocks(words, kilobytes, columns, len(numbers) + 1, most_bins, most_rules, rule_length, rules)


def _spans(test: Test, number: Callable[[str, Label], float]) -> list[Span]:
    """Disjoint spans of the values that are not missing and pass; for a negated set, of those that fail."""
    if isinstance(test, Missing):
        return [(None, None)] if test.negated else []
    if isinstance(test, Members):
        return [(_before(value), value) for value in {number(test.feature, member) for member in test.members}]
    lower, upper = test.lower, test.upper
    low = None if lower is None else _before(lower.value) if lower.closed else lower.value
    high = None if upper is None else upper.value if upper.closed else _before(upper.value)
    return [] if low is not None and high is not None and low >= high else [(low, high)]


def _run_ends(test: Test, spans: list[Span], bin_of: dict[float, int]) -> list[int]:
    """The bins after which the test's result changes, counting it as false after the last."""
    highest, missing = len(bin_of), len(bin_of) + 1
    ends: set[int] = set()
    for low, high in spans:
        ends ^= set() if low is None else {bin_of[low]}
        ends ^= {highest if high is None else bin_of[high]}
    if isinstance(test, Members) and test.negated:
        ends ^= {highest}
    if not test.negated if isinstance(test, Missing) else test.or_missing:
        ends ^= {highest, missing}
    return sorted(ends)


def _before(value: float) -> float:
    return math.nextafter(value, -math.inf)


def _padded(tests: Iterable[int], length: int) -> str:
    return "{" + ", ".join(map(str, [*tests, *[0] * length][:length])) + "}"
