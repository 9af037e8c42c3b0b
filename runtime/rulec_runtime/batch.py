"""The batch evaluator: the reference interpreter's answers, a column at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.branches import Chain, factor
from rulec_runtime.cards import REASONS, bands
from rulec_runtime.columns import Coded, Column, read_columns
from rulec_runtime.elements import (
    Members,
    Missing,
    Outcome,
    Range,
    Rule,
    RuleList,
    Structure,
    Sum,
    Test,
    Vote,
    has_probabilities,
)
from rulec_runtime.scores import class_codes, final_scores, linked, probabilities_of

_LONG_LIST = 200  # rules; past this, setting decided rows aside beats testing whole blocks
_BLOCK = 131_072  # rows at a time, so that a column's share stays in the processor's cache
_MANY_ROWS = 1_000_000
_THREADS = 2  # for many rows; each NumPy call is short and starts under the interpreter's lock

Mask = NDArray[np.bool_]
Rows = slice | NDArray[np.intp]


@dataclass(frozen=True)
class Answers:
    """A program's outputs on many rows; each is worked out when first asked for.

    `chosen` is the deciding rule's position for a first-match list (the default comes last),
    and the class's position for a vote. A sum has `scores`, one column per score.
    A card also has `reached`: for each list, the position of each row's band.
    """

    program: Structure
    chosen: NDArray[np.integer[Any]] | None = None
    scores: NDArray[np.float64] | None = None
    reached: Sequence[NDArray[np.integer[Any]]] | None = None

    @cached_property
    def predictions(self) -> NDArray[Any]:
        combine, classes = self.program.combine, self.program.target.classes
        if isinstance(combine, Sum):
            assert self.scores is not None
            if not classes:
                return linked(combine, self.scores)[:, 0]
            return outcome_array(classes)[class_codes(combine, self.scores)]
        assert self.chosen is not None
        outcomes = classes if combine else [rule.outcome for rule in self.program.lists[0].all_rules]
        return _look_up(outcome_array(outcomes), self.chosen)

    @cached_property
    def rule_ids(self) -> NDArray[np.object_] | None:
        return self._of_rule([rule.id for rule in self.program.lists[0].all_rules], object)

    @cached_property
    def reasons(self) -> NDArray[np.object_] | None:
        return self._of_rule([rule.reason for rule in self.program.lists[0].all_rules], object)

    @cached_property
    def probabilities(self) -> NDArray[np.float64] | None:
        if not has_probabilities(self.program):
            return None
        if isinstance(self.program.combine, Sum):
            assert self.scores is not None
            return probabilities_of(self.program.combine, self.scores)
        return self._of_rule([rule.probabilities for rule in self.program.lists[0].all_rules], np.float64)

    @cached_property
    def points(self) -> NDArray[np.int64] | None:
        if self.program.card is None or self.reached is None:
            return None
        added = zip(map(bands, self.program.lists), self.reached, strict=True)
        return np.asarray(
            self.program.card.base + sum(np.array([band.points for band in own])[at] for own, at in added)
        )

    @cached_property
    def card_reasons(self) -> NDArray[np.object_] | None:
        """A column for each of a card's reasons, with None where a row has fewer."""
        if self.reached is None:
            return None
        lists = list(map(bands, self.program.lists))
        # Numbered in the order of precedence, a row's reasons are its bands with the lowest numbers.
        order = sorted((-band.loss, at, place) for at, own in enumerate(lists) for place, band in enumerate(own))
        rank = {(at, place): number for number, (_, at, place) in enumerate(order)}
        ranks = np.full((len(self.reached[0]), max(len(lists), REASONS)), len(order), np.min_scalar_type(len(order)))
        for at, own in enumerate(lists):
            ranks[:, at] = np.array([rank[at, place] for place in range(len(own))])[self.reached[at]]
        ranks.sort(axis=1)
        texts = np.array([*(lists[at][place].reason if loss else None for loss, at, place in order), None], object)
        return texts[ranks[:, :REASONS]]

    def _of_rule(self, values: list[Any], dtype: type) -> NDArray[Any] | None:
        if self.program.combine or self.chosen is None:
            return None
        return _look_up(np.array(values, dtype=dtype), self.chosen)


def evaluate(program: Structure, data: Any) -> Answers:
    columns, count = read_columns(program, data)
    if isinstance(program.combine, Sum):
        reached = [_first_match(own, columns, count) for own in program.lists] if program.card else None
        return Answers(program, scores=_sum(program, program.combine, columns, count), reached=reached)
    if isinstance(program.combine, Vote):
        return Answers(program, chosen=_vote(program, program.combine, columns, count))
    return Answers(program, chosen=_first_match(program.lists[0], columns, count))


def rule_masks(program: Structure, data: Any) -> Iterator[Mask]:
    """For each of `program.rules`, the rows on which it holds, whatever the rules before it do."""
    columns, _ = read_columns(program, data)
    for rule in program.rules:
        yield _condition_mask(rule.tests, columns, slice(None))


def outcome_array(outcomes: Sequence[Outcome]) -> NDArray[Any]:
    """Text is kept as objects: NumPy's own strings lose trailing NULs and are slow to copy."""
    return np.array(outcomes, dtype=object if isinstance(outcomes[0], str) else None)


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))


def _for_each_block(work: Callable[[slice], object], count: int) -> None:
    if count < _MANY_ROWS:
        for block in _blocks(count):
            work(block)
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(work, _blocks(count)))


def _look_up(values: NDArray[Any], positions: NDArray[np.integer[Any]]) -> NDArray[Any]:
    """`values[positions]`, without the whole copy of small positions that NumPy would widen them into."""
    found = np.empty((len(positions), *values.shape[1:]), values.dtype)
    _for_each_block(lambda block: values.take(positions[block], 0, found[block], "clip"), len(positions))
    return found


def _first_match(rule_list: RuleList, columns: dict[str, Column], count: int) -> NDArray[np.integer[Any]]:
    chosen = np.zeros(count, np.min_scalar_type(len(rule_list.rules)))
    if len(rule_list.rules) > _LONG_LIST:
        _reach_rules(rule_list, columns, chosen)
        return chosen
    # Testing column by column fetches each column's block from memory once.
    tests = [(position, test) for position, rule in enumerate(rule_list.rules) for test in rule.tests]
    tests.sort(key=lambda pair: pair[1].feature)

    def decide(block: slice) -> None:
        masks: dict[int, Mask] = {}
        for position, test in tests:
            mask = _test_mask(test, columns[test.feature], block)
            masks[position] = np.logical_and(mask, masks[position], out=mask) if position in masks else mask
        # The deciding rule's position is the number of rules that a row passes undecided.
        passed, undecided = chosen[block], np.ones(block.stop - block.start, np.bool_)
        for position in range(len(masks)):
            passed += np.greater(undecided, masks[position], out=undecided).view(np.uint8)

    _for_each_block(decide, count)
    return chosen


def _vote(program: Structure, vote: Vote, columns: dict[str, Column], count: int) -> NDArray[np.intp]:
    voters, classes = program.lists[0], list[Outcome](program.target.classes)
    place: dict[Outcome, int] = {label: position for position, label in enumerate(vote.ties)}
    class_of_place = np.array([classes.index(label) for label in vote.ties])
    chosen = np.empty(count, np.intp)
    for block in _blocks(count):
        votes = np.zeros((len(place), block.stop - block.start), np.int32)
        for rule in voters.rules:
            votes[place[rule.outcome]] += _condition_mask(rule.tests, columns, block)
        winner = class_of_place[votes.argmax(axis=0)]
        chosen[block] = np.where(votes.any(axis=0), winner, classes.index(voters.default.outcome))
    return chosen


def _sum(program: Structure, total: Sum, columns: dict[str, Column], count: int) -> NDArray[np.float64]:
    precision = np.float32 if total.float32 else np.float64
    sums = np.tile(np.array(total.start, precision), (count, 1))
    reached = np.empty(count, np.intp)
    for rule_list in program.lists:
        _reach_rules(rule_list, columns, reached)
        addends = np.array([rule.outcome for rule in rule_list.all_rules], precision)
        first = rule_list.slot or 0
        sums[:, first : first + addends.shape[1]] += addends.take(reached, axis=0)
    return final_scores(total, sums.astype(np.float64))


def _reach_rules(rule_list: RuleList, columns: dict[str, Column], reached: NDArray[np.integer[Any]]) -> None:
    """Fill in each row's deciding rule. A row meets only the tests on its way, so a tree costs its depth."""
    position = {id(rule): index for index, rule in enumerate(rule_list.all_rules)}
    for rule, rows in _partition(factor(rule_list), columns, np.arange(len(reached))):
        reached[rows] = position[id(rule)]


def _partition(
    chain: Chain, columns: dict[str, Column], rows: NDArray[np.intp]
) -> Iterator[tuple[Rule, NDArray[np.intp]]]:
    for arm in chain.arms:
        if not len(rows):
            return
        mask = _condition_mask(arm.tests, columns, rows)
        if isinstance(arm.then, Chain):
            yield from _partition(arm.then, columns, rows.compress(mask))
        else:
            yield arm.then, rows.compress(mask)
        rows = rows.compress(~mask)
    yield chain.otherwise, rows


def _condition_mask(tests: tuple[Test, ...], columns: dict[str, Column], rows: Rows) -> Mask:
    mask = _test_mask(tests[0], columns[tests[0].feature], rows)
    for test in tests[1:]:
        mask &= _test_mask(test, columns[test.feature], rows)
    return mask


def _test_mask(test: Test, column: Column, rows: Rows) -> Mask:
    if isinstance(column, Coded):
        assert not isinstance(test, Range)
        return _text_mask(test, column, rows)
    values = column[rows]
    if isinstance(test, Missing):
        return np.isnan(values) != test.negated  # type: ignore[no-any-return]
    if isinstance(test, Members):
        listed = np.isin(values, np.array(test.members, np.float64))
        return np.where(np.isnan(values), test.or_missing, listed != test.negated)
    mask = _range_mask(test, values)
    if test.or_missing:
        mask |= np.isnan(values)
    return mask


def _range_mask(test: Range, values: NDArray[np.float64]) -> Mask:
    lower, upper = test.lower, test.upper
    if lower is None:
        assert upper is not None
        return values <= upper.value if upper.closed else values < upper.value
    mask = values >= lower.value if lower.closed else values > lower.value
    if upper is not None:
        mask &= values <= upper.value if upper.closed else values < upper.value
    return mask


def _text_mask(test: Members | Missing, column: Coded, rows: Rows) -> Mask:
    by_code = np.full(len(column.levels) + 1, test.negated)  # code -1, missing, reads the last entry
    if isinstance(test, Missing):
        by_code[-1] = not test.negated
    else:
        codes = [column.code_of[member] for member in map(str, test.members) if member in column.code_of]
        by_code[codes] = not test.negated
        by_code[-1] = test.or_missing
    return by_code[column.codes[rows]]
