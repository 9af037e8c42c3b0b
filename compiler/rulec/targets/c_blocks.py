"""The tables with which C scores a total on a block of rows at once, with no branch that depends on a row.

A set of rows is a bit for each. A column's edges cut its values into bins, and the last bin holds the missing ones.
Every test holds on some runs of bins. So its rows are the XOR of the sets "in this bin or below" at the ends of those
runs. A rule's rows are the AND of its tests' rows. The work grows with the number of rules and not with their depth,
which pays for trees of up to some hundreds of leaves.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rulec.targets.flow import Flow, batched_total, plan_for
from rulec.targets.spelling import array
from rulec_runtime.plan import Plan, owners

_MOST_TESTS = 8  # in a rule; a tree of 256 leaves needs no more
_MOST_STACK_BYTES = 256 * 1024


@dataclass(frozen=True)
class Column:
    input: int
    edges: str
    run_ends: str  # for each test, how many there are, and then each one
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
    rules: str


def plan_blocks(flow: Flow, levels: Mapping[str, Mapping[str, int]], literal: Callable[[float], str]) -> Blocks | None:
    """None where scoring row by row is as good. `levels` gives the numbers that text is read as."""
    if (total := batched_total(flow)) is None:
        return None
    rule_length = max(len(rule.tests) for term in total.terms for rule in term.rules.rules)
    if rule_length > _MOST_TESTS:
        return None
    plan = plan_for(flow, total, levels)
    inputs = [place for place, feature in enumerate(flow.inputs) if feature.name in total.needs]
    flips = [plan.flips[start:stop].tolist() for start, stop in pairwise(plan.flip_starts)]
    column_of_cut = owners(plan.cut_starts)
    tests_of: dict[int, list[int]] = {}
    for test, cuts in enumerate(flips):
        tests_of.setdefault(int(column_of_cut[cuts[0]]) if cuts else 0, []).append(test)

    columns = []
    numbers = dict[int, int]()
    most_bins = 0
    for column, tests in sorted(tests_of.items()):
        start, stop = plan.cut_starts[column : column + 2].tolist()
        edges = plan.cuts[start:stop].tolist() or [0.0]
        run_ends = []
        for test in tests:
            ends = [cut - start for cut in flips[test]] + [len(edges) + 1] * (not plan.fails_missing[test])
            run_ends += [len(ends), *ends]
        spelled = (array(items, "{", "}", "") for items in (map(literal, edges), map(str, run_ends)))
        columns.append(Column(inputs[column], *spelled, len(numbers) + 1, len(tests)))  # type: ignore[call-arg, arg-type]
        numbers |= {test: place for place, test in enumerate(tests, len(numbers) + 1)}
        most_bins = max(most_bins, len(edges) + 2)

    most_rules = int(np.diff(plan.rule_starts).max())
    # For 64 rows: a word for each test, bin and rule, and for each row its value, its totals and its leaf.
    word_bytes = 8 * (len(numbers) + 1 + most_bins + most_rules + 1) + 64 * (8 + 8 * len(total.start) + 1)
    words = next((count for count in (8, 4, 2, 1) if count * word_bytes <= _MOST_STACK_BYTES), None)
    if words is None:
        return None
    padded = ([*(numbers[test] for test in tests), *[0] * rule_length][:rule_length] for tests in _rules(plan))
    rules = array(("{" + ", ".join(map(str, tests)) + "}" for tests in padded), "{", "}", "")
    kilobytes = math.ceil(words * word_bytes / 1024)
    return Blocks(words, kilobytes, columns, len(numbers) + 1, most_bins, most_rules, rule_length, rules)


def _rules(plan: Plan) -> Iterator[list[int]]:
    """The tests of each rule, from its last node up to the root of its list."""
    tests = plan.tests.tolist()
    parents = plan.parents.tolist()
    for first, node in zip(plan.node_starts[owners(plan.rule_starts)].tolist(), plan.ends.tolist(), strict=True):
        path = []
        while node:
            path.append(tests[first + node - 1])
            node = parents[first + node - 1]
        yield path[::-1]
