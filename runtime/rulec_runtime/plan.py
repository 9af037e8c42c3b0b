"""A program's lists as flat arrays, from which the scorers work.

Every input is a column of doubles, with NaN for missing; text is numbered by the categories that the rules name.
A test is then a few cuts of one column, at each of which its result flips. The rules of a list form a trie: a node
is one test, and a rule shares the nodes of the leading tests that it has in common with the rule before it.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.branches import shared_counts
from rulec_runtime.elements import Members, Missing, RuleList, Structure, Sum, Test, Vote
from rulec_runtime.values import holds

Indices = NDArray[np.int32]

UNNAMED = -1.0
"""The number of a category that no rule names."""


@dataclass(frozen=True)
class Plan:
    """An array named `*_starts` divides another into runs, and ends with that array's length.

    A test fails where `fails_missing` differs from the parity of its cuts that the value does not exceed.
    Nodes are counted from 1 within their list, as 0 is the root, which every row passes.
    """

    levels: Sequence[dict[str, int]]  # by input
    cuts: NDArray[np.float64]  # ascending within each input
    cut_starts: Indices
    flips: Indices  # by test, the positions of its cuts
    flip_starts: Indices
    fails_missing: NDArray[np.bool_]
    tests: Indices  # by node
    parents: Indices
    exits: Indices  # the position in its list of the first later rule that does not pass through the node
    node_starts: Indices
    ends: Indices  # by rule, its last node
    rule_starts: Indices

    @property
    def list_count(self) -> int:
        return len(self.rule_starts) - 1


@dataclass(frozen=True)
class Tally:
    """What to add up. Each total begins at its `start`, and each of a list's terms adds to one of the totals.

    A term adds `table[offset + position]`, where the position is that of the list's deciding rule.
    """

    start: NDArray[Any]
    table: NDArray[Any]
    totals: Indices  # by term
    offsets: Indices
    term_starts: Indices  # by list


def plan_of(program: Structure, levels: Mapping[str, Mapping[str, int]] | None = None) -> Plan:
    """The rules of a vote count as a list each. `levels` numbers the texts of some inputs, if a language has to."""
    found = _Tests(program, levels or {})
    tests: list[int] = []
    parents: list[int] = []
    exits: list[int] = []
    ends: list[int] = []
    node_starts = [0]
    rule_starts = [0]
    for rule_list in _lists(program):
        before = len(tests) - 1
        path = [0]
        for position, (shared, rule) in enumerate(shared_counts(rule_list)):
            while len(path) > shared + 1:
                exits[before + path.pop()] = position
            for test in rule.tests[shared:]:
                parents.append(path[-1])
                path.append(len(tests) - before)
                tests.append(found.number(test))
                exits.append(len(rule_list.rules))
            ends.append(path[-1])
        node_starts.append(len(tests))
        rule_starts.append(len(ends))
    cuts, cut_starts, flips, flip_starts = found.cuts()
    fails_missing = np.array([fails for _, fails, _ in found.numbers], np.bool_)
    tries = map(_indices, (tests, parents, exits, node_starts, ends, rule_starts))
    return Plan(found.levels, cuts, cut_starts, flips, flip_starts, fails_missing, *tries)


def tally_of(program: Structure) -> Tally:
    """The totals of a sum, or the votes for each class in the order of the ties."""
    combine = program.combine
    if isinstance(combine, Vote):
        ballots = _indices([combine.ties.index(rule.outcome) for rule in program.rules])
        none = np.zeros(len(combine.ties), np.uint32)
        one = np.array([1, 0], np.uint32)
        return Tally(none, one, ballots, np.zeros_like(ballots), _starts([1] * len(ballots)))
    assert isinstance(combine, Sum)
    precision = np.float32 if combine.float32 else np.float64
    tables = [np.array([rule.outcome for rule in rule_list.all_rules], precision).T for rule_list in program.lists]
    totals = [
        (rule_list.slot or 0) + at
        for rule_list, table in zip(program.lists, tables, strict=True)
        for at in range(len(table))
    ]
    terms = [term for table in tables for term in table]
    offsets = _starts(map(len, terms))[:-1]
    start = np.array(combine.start, precision)
    return Tally(start, np.concatenate([start[:0], *terms]), _indices(totals), offsets, _starts(map(len, tables)))


def position_tally(plan: Plan) -> Tally:
    """A total for each list: the position of its deciding rule."""
    longest = int(np.diff(plan.rule_starts).max())
    lists = _starts([1] * plan.list_count)
    table = np.arange(longest + 1, dtype=np.min_scalar_type(longest))
    return Tally(np.zeros(plan.list_count, table.dtype), table, lists[:-1], np.zeros_like(lists[:-1]), lists)


def owners(starts: Indices) -> NDArray[np.intp]:
    """For each item of the array that `starts` divides, the number of its run."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _lists(program: Structure) -> Iterable[RuleList]:
    if isinstance(program.combine, Vote):
        return (RuleList("", (rule,), program.lists[0].default) for rule in program.rules)
    return program.lists


class _Tests:
    """Numbers the distinct tests."""

    def __init__(self, program: Structure, levels: Mapping[str, Mapping[str, int]]) -> None:
        self._column = {feature.name: column for column, feature in enumerate(program.tested)}
        self._codes = {feature.name: feature.codes for feature in program.tested}
        self._met: dict[int, int] = {}  # by identity: a whole model repeats a few tests, which are slow to hash
        self.levels = [dict(levels.get(feature.name, {})) for feature in program.tested]
        self.numbers: dict[tuple[int, bool, tuple[float, ...]], int] = {}

    def number(self, test: Test) -> int:
        number = self._met.get(id(test))
        if number is None:
            number = self._met[id(test)] = self.numbers.setdefault(self._as_cuts(test), len(self.numbers))
        return number

    def cuts(self) -> tuple[NDArray[np.float64], Indices, Indices, Indices]:
        flip_starts = _starts(len(cuts) for _, _, cuts in self.numbers)
        values = np.fromiter(chain.from_iterable(cuts for _, _, cuts in self.numbers), np.float64)
        columns = _indices([column for column, _, _ in self.numbers])[owners(flip_starts)]
        order = np.lexsort((values, columns))
        values = values[order]
        columns = columns[order]
        is_new = np.ones(len(order), np.bool_)
        is_new[1:] = (values[1:] != values[:-1]) | (columns[1:] != columns[:-1])
        flips = np.empty(len(order), np.int32)
        flips[order] = np.cumsum(is_new) - 1
        return values[is_new], _starts(np.bincount(columns[is_new], minlength=len(self.levels))), flips, flip_starts

    def _as_cuts(self, test: Test) -> tuple[int, bool, tuple[float, ...]]:
        """Every value but NaN is at most infinity, so that cut flips the result for all that are present."""
        column = self._column[test.feature]
        if isinstance(test, Missing):
            return column, test.negated, (math.inf,)
        cuts: set[float] = set()
        if isinstance(test, Members):
            levels = self.levels[column]
            for member in dict.fromkeys(test.members):
                if isinstance(member, str):
                    level = levels.setdefault(member, len(levels))
                    cuts ^= {level - 1.0, float(level)}
                else:
                    cuts ^= {_below(member), float(member)}
            if test.negated:
                cuts ^= {math.inf}
        else:
            lower, upper = test.lower, test.upper
            top = math.inf if upper is None else upper.value if upper.closed else _below(upper.value)
            if lower is None:
                cuts = {top}
            elif (bottom := _below(lower.value) if lower.closed else lower.value) < top:
                cuts = {bottom, top}
            for code in self._codes[test.feature]:
                if holds(test, code) != (code in test.or_codes):
                    cuts ^= {_below(code), code}
        if test.or_missing:
            cuts ^= {math.inf}
        return column, not test.or_missing, tuple(sorted(cuts))


def _below(value: float) -> float:
    return math.nextafter(value, -math.inf)


def _indices(values: Sequence[int]) -> Indices:
    return np.array(values, np.int32)


def _starts(lengths: Iterable[int]) -> Indices:
    return np.cumsum([0, *lengths], dtype=np.int32)
