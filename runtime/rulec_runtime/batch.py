"""The batch evaluator: the reference interpreter's answers, a column at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.cards import REASONS, bands
from rulec_runtime.columns import Coded, Column, read_columns
from rulec_runtime.elements import (
    Members,
    Missing,
    Outcome,
    Range,
    Structure,
    Sum,
    Test,
    Vote,
    has_probabilities,
)
from rulec_runtime.outputs import Output
from rulec_runtime.scorer import scorer_of
from rulec_runtime.scores import class_codes, final_scores, linked, probabilities_of
from rulec_runtime.threads import in_threads

_BLOCK = 65_536  # rows at a time, so that what passes between NumPy's calls stays in the processor's cache

_PLURALS = {"prediction": "predictions", "rule_id": "rule_ids", "reason": "reasons"}

Mask = NDArray[np.bool_]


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
    reached: NDArray[np.integer[Any]] | None = None

    def column(self, output: Output) -> NDArray[Any]:
        part: NDArray[Any] = getattr(self, _PLURALS.get(output.part, output.part))
        return part if output.place is None else part[:, output.place]

    @cached_property
    def predictions(self) -> NDArray[Any]:
        combine, classes = self.program.combine, self.program.target.classes
        if combine is None:
            assert self.chosen is not None
            return _look_up(outcome_array([rule.outcome for rule in self.program.lists[0].all_rules]), self.chosen)
        if classes:
            return _look_up(outcome_array(classes), self.class_codes)
        assert isinstance(combine, Sum) and self.scores is not None
        return linked(combine, self.scores)[:, 0]

    @cached_property
    def class_codes(self) -> NDArray[np.integer[Any]]:
        """The position of each row's class, in a vote or a sum."""
        if isinstance(self.program.combine, Sum) and self.scores is not None:
            return class_codes(self.program.combine, self.scores)
        assert self.program.combine and self.chosen is not None
        return self.chosen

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
    scorer, combine = scorer_of(program), program.combine
    if isinstance(combine, Sum):
        sums = np.ascontiguousarray(scorer.totals(columns, count).T, np.float64)
        reached = scorer.positions(columns, count) if program.card else None
        return Answers(program, scores=final_scores(combine, sums), reached=reached)
    if isinstance(combine, Vote):
        votes, classes = scorer.totals(columns, count), list[Outcome](program.target.classes)
        candidates = np.array([classes.index(label) for label in (*combine.ties, program.lists[0].default.outcome)])
        return Answers(program, chosen=candidates[np.where(votes.any(axis=0), votes.argmax(axis=0), -1)])
    return Answers(program, chosen=scorer.positions(columns, count)[0])


def rule_masks(program: Structure, data: Any) -> Iterator[Mask]:
    """For each of `program.rules`, the rows on which it holds, whatever the rules before it do."""
    columns, _ = read_columns(program, data)
    for rule in program.rules:
        yield np.logical_and.reduce([_test_mask(test, columns[test.feature]) for test in rule.tests])


def outcome_array(outcomes: Sequence[Outcome]) -> NDArray[Any]:
    """Text is kept as objects: NumPy's own strings lose trailing NULs and are slow to copy."""
    return np.array(outcomes, dtype=object if isinstance(outcomes[0], str) else None)


def _look_up(values: NDArray[Any], positions: NDArray[np.integer[Any]]) -> NDArray[Any]:
    """`values[positions]`, without the whole copy of small positions that NumPy would widen them into."""
    found = np.empty((len(positions), *values.shape[1:]), values.dtype)

    def fill(rows: slice) -> None:
        for start in range(rows.start, rows.stop, _BLOCK):
            block = slice(start, min(start + _BLOCK, rows.stop))
            values.take(positions[block], 0, found[block], "clip")

    in_threads(fill, len(positions), 1)
    return found


def _test_mask(test: Test, values: Column) -> Mask:
    if isinstance(values, Coded):
        assert not isinstance(test, Range)
        return _text_mask(test, values)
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


def _text_mask(test: Members | Missing, column: Coded) -> Mask:
    by_code = np.full(len(column.levels) + 1, test.negated)  # code -1, missing, reads the last entry
    if isinstance(test, Missing):
        by_code[-1] = not test.negated
    else:
        codes = [column.code_of[member] for member in map(str, test.members) if member in column.code_of]
        by_code[codes] = not test.negated
        by_code[-1] = test.or_missing
    return by_code[column.codes]
