"""The batch evaluator: the reference interpreter's answers, a column at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec_runtime.cards import REASONS
from rulec_runtime.columns import Coded, Column, read_column, read_columns
from rulec_runtime.decisions import decision_features, key_of, named_outputs, resolved
from rulec_runtime.elements import (
    Feature,
    Members,
    Missing,
    Outcome,
    Range,
    Rule,
    Structure,
    Sum,
    Term,
    Test,
    Vote,
    has_probabilities,
    once_per_program,
)
from rulec_runtime.formulas import operand_column
from rulec_runtime.outputs import Output, Type
from rulec_runtime.reasons import against, contenders_of, grounds_of, term_texts
from rulec_runtime.scorer import scorer_of
from rulec_runtime.scores import class_codes, final_scores, linked, probabilities_of
from rulec_runtime.threads import in_threads

_BLOCK = 65_536  # rows at a time, so that what passes between NumPy's calls stays in the processor's cache

_PLURALS = {"prediction": "predictions", "rule_id": "rule_ids", "reason": "reasons"}

Mask = NDArray[np.bool_]
Positions = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Answers:
    """A program's outputs on many rows; each is worked out when first asked for.

    `chosen` is the deciding rule's position for a first-match list (the default comes last),
    and the class's position for a vote. A sum has `scores`, one column per score.
    A card also has `points`, and `reached`: for each list, the position of each row's band.
    """

    program: Structure
    chosen: NDArray[np.integer[Any]] | None = None
    scores: NDArray[np.float64] | None = None
    reached: NDArray[np.integer[Any]] | None = None
    points: NDArray[Any] | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)
    count: int = 0

    def column(self, output: Output) -> NDArray[Any]:
        if output.part == "decisions":
            return _look_up(*self.by_decision(output, self.decided))
        part: NDArray[Any] = getattr(self, _PLURALS.get(output.part, output.part))
        return part if output.place is None else part[:, output.place]

    def distances(self, term: Term) -> NDArray[np.float64]:
        """What a term's slopes multiply."""
        return _filled(_operand(self.program, term.feature, self.columns), term.stand_in) - term.centre

    def by_decision(self, output: Output, decided: Sequence[Positions]) -> tuple[NDArray[Any], Positions]:
        """An output of a decision as its value for each rule, and each row's rule."""
        number, which = divmod(output.place or 0, 3)
        values = [(rule.outcome, rule.id, rule.reason)[which] for rule in self.program.decisions[number].all_rules]
        return np.array(values, object if output.type is Type.TEXT else None), decided[number]

    @cached_property
    def decided(self) -> list[Positions]:
        """For each decision, the position of each row's rule."""
        outputs = {key_of(output): output for output in named_outputs(self.program).values()}
        features = self.program.variables | decision_features(self.program)
        columns = dict(self.columns)
        decided: list[Positions] = []
        for decision in resolved(self.program):
            for key in {test.feature for rule in decision.rules for test in rule.tests} - columns.keys():
                is_decided = outputs[key].part == "decisions"
                values = _look_up(*self.by_decision(outputs[key], decided)) if is_decided else self.column(outputs[key])
                columns[key] = read_column(features[key], values)
            undecided = np.ones(self.count, np.bool_)
            position = np.zeros(self.count, np.intp)
            for rule in decision.rules:
                position += np.greater(undecided, _rule_mask(rule, features, columns), out=undecided)
            decided.append(position)
        return decided

    @cached_property
    def predictions(self) -> NDArray[Any]:
        combine = self.program.combine
        classes = self.program.target.classes
        if combine is None:
            assert self.chosen is not None
            return _look_up(outcome_array([rule.outcome for rule in self.program.lists[0].all_rules]), self.chosen)
        if classes:
            return _look_up(outcome_array(classes), self.class_codes)
        assert isinstance(combine, Sum) and self.scores is not None
        values = linked(combine, self.scores)[:, 0]
        if combine.exposure is None:
            return values
        return values * _filled(_operand(self.program, combine.exposure, self.columns), 1.0)

    @cached_property
    def class_codes(self) -> NDArray[np.integer[Any]]:
        """The position of each row's class, in a vote or a sum."""
        if (card := self.program.card) and self.points is not None:
            is_flagged = self.points > card.below if card.rising else self.points < card.below
            return np.asarray(is_flagged == (self.program.target.classes[1] == card.flagged), np.intp)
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
    def card_reasons(self) -> NDArray[np.object_] | None:
        """A column for each reason, with None where a row has fewer."""
        program = self.program
        if not (direction := against(program)):
            return None
        cases = self.reached
        if program.lists and (cases is None or _cases_of(program)):
            cases = scorer_of(_cases_of(program) or program).positions(dict(self.columns), self.count)
        contenders = contenders_of(program)
        losses = np.zeros((self.count, max(len(contenders) + len(program.terms), 1)))
        codes = np.zeros(losses.shape, np.int32)
        texts: list[str | None] = [None]
        for place, contender in enumerate(contenders):
            assert cases is not None
            losses[:, place] = reduce(np.maximum, (np.take(lost, cases[at]) for at, lost in contender.losses.items()))
            is_shared = isinstance(contender.texts, str)
            codes[:, place] = len(texts) + (0 if is_shared else cases[min(contender.losses)].astype(np.int32))
            texts += [contender.texts] if isinstance(contender.texts, str) else contender.texts
        for place, term in enumerate(program.terms, len(contenders)):
            losses[:, place] = direction * term.slopes[0] * self.distances(term)
            codes[:, place] = len(texts) + np.isnan(_operand(program, term.feature, self.columns))
            texts += term_texts(term, direction)
        chosen = np.empty((self.count, REASONS), np.int32)
        rows = np.arange(self.count)
        for place in range(REASONS):
            worst = rows * losses.shape[1] + losses.argmax(axis=1)
            chosen[:, place] = codes.take(worst) * (losses.take(worst) > 0)
            losses.put(worst, 0)
        return np.array(texts, object)[chosen]

    def _of_rule(self, values: list[Any], dtype: type) -> NDArray[Any] | None:
        if self.program.combine or self.chosen is None:
            return None
        return _look_up(np.array(values, dtype=dtype), self.chosen)


def evaluate(program: Structure, data: Any) -> Answers:
    columns, count = read_columns(program, data)
    combine = program.combine
    answers = partial(Answers, program, columns=columns, count=count)
    if isinstance(combine, Sum):
        sums = _sums(program, combine, columns, count)
        if not program.card:
            return answers(scores=final_scores(combine, sums))
        is_whole = named_outputs(program)["points"].type is Type.WHOLE
        reached = scorer_of(program).positions(columns, count)
        points = sums[:, 0].astype(np.int64 if is_whole else np.float64)
        return answers(scores=final_scores(combine, sums), reached=reached, points=points)
    if isinstance(combine, Vote):
        votes = scorer_of(program).totals(columns, count)
        classes = list[Outcome](program.target.classes)
        candidates = np.array([classes.index(label) for label in (*combine.ties, program.lists[0].default.outcome)])
        return answers(chosen=candidates[np.where(votes.any(axis=0), votes.argmax(axis=0), -1)])
    return answers(chosen=scorer_of(program).positions(columns, count)[0])


def rule_masks(program: Structure, data: Any) -> Iterator[Mask]:
    """For each of `program.rules`, the rows on which it holds, whatever the rules before it do."""
    columns, _ = read_columns(program, data)
    return (_rule_mask(rule, program.variables, columns) for rule in program.rules)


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


def _sums(program: Structure, total: Sum, columns: dict[str, Column], count: int) -> NDArray[np.float64]:
    """With a row for each input row."""
    if program.lists:
        sums = np.asarray(scorer_of(program).totals(columns, count), np.float64)
    else:
        start = np.array(total.start, np.float32 if total.float32 else np.float64)
        sums = np.repeat(start.astype(np.float64)[:, None], count, axis=1)

    def add_terms(rows: slice) -> None:
        for first in range(rows.start, rows.stop, _BLOCK // 2):
            block = slice(first, min(first + _BLOCK // 2, rows.stop))
            for term in program.terms:
                values = operand_column(program.variables[term.feature], np.asarray(columns[term.feature])[block])
                distances = _filled(values, term.stand_in) - term.centre
                for slot, slope in enumerate(term.slopes):
                    sums[slot, block] += slope * distances

    if program.terms:
        in_threads(add_terms, count, len(program.terms))
    return np.ascontiguousarray(sums.T)


def _operand(program: Structure, name: str, columns: Mapping[str, Column]) -> NDArray[np.float64]:
    return operand_column(program.variables[name], np.asarray(columns[name]))


def _filled(values: NDArray[np.float64], stand_in: float) -> NDArray[np.float64]:
    is_missing = np.isnan(values)
    return np.where(is_missing, stand_in, values) if is_missing.any() else values


@once_per_program
def _cases_of(program: Structure) -> Structure | None:
    """The program with its lists split as its reasons need them, if they do."""
    lists = tuple(grounds.cases for grounds in grounds_of(program))
    return None if lists == program.lists else replace(program, lists=lists)


def _rule_mask(rule: Rule, features: Mapping[str, Feature], columns: Mapping[str, Column]) -> Mask:
    return reduce(
        np.logical_and, (_test_mask(test, columns[test.feature], features[test.feature]) for test in rule.tests)
    )


def _test_mask(test: Test, values: Column, feature: Feature) -> Mask:
    if isinstance(values, Coded):
        assert not isinstance(test, Range)
        return _text_mask(test, values)
    if isinstance(test, Missing):
        return np.isnan(values) != test.negated  # type: ignore[no-any-return]
    if isinstance(test, Members):
        listed = np.isin(values, np.array(test.members, np.float64))
        return np.where(np.isnan(values), test.or_missing, listed != test.negated)
    mask = _range_mask(test, values)
    for code in feature.codes:
        mask[values == code] = code in test.or_codes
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
