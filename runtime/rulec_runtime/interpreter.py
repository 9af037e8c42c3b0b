"""The reference interpreter: one row at a time, simple enough to check by eye.

It defines what a program means. The batch evaluator and every target are tested against it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rulec_runtime.cards import REASONS
from rulec_runtime.decisions import key_of, named_outputs, resolved
from rulec_runtime.elements import Link, Outcome, Rule, RuleList, Structure, Sum, Term, Vote
from rulec_runtime.formulas import formula_value, operand_value
from rulec_runtime.outputs import Output, Type
from rulec_runtime.reasons import against, contenders_of, counts_from_average, grounds_of, term_texts
from rulec_runtime.scores import linked_row
from rulec_runtime.values import absent_columns, holds, read_value

_EXP_ULPS = 16

Values = Mapping[str, str | float | None]


@dataclass(frozen=True, slots=True)
class Answer:
    prediction: Outcome
    rule_id: str | None = None
    reason: str | None = None
    probabilities: tuple[float, ...] | None = None
    scores: tuple[float, ...] | None = None
    points: float | None = None
    card_reasons: tuple[str | None, ...] | None = None
    decisions: tuple[Outcome | None, ...] = ()  # for each, its outcome, its rule's id and its rule's reason

    def value(self, output: Output) -> Any:
        part = getattr(self, output.part)
        return part if output.place is None else part[output.place]


def interpret(program: Structure, row: Mapping[str, Any]) -> Answer:
    values = read_row(program, row)
    if isinstance(program.combine, Vote):
        answer = _vote(program, program.combine, values)
    elif isinstance(program.combine, Sum):
        answer = _sum(program, program.combine, values)
    else:
        rule = _first_match(program, program.lists[0], values)
        answer = Answer(rule.outcome, rule.id, rule.reason, rule.probabilities)
    if against(program):
        answer = replace(answer, card_reasons=_reasons(program, values))
    for decision in resolved(program):
        known = (
            output
            for output in named_outputs(program).values()
            if output.part != "decisions" or (output.place or 0) < len(answer.decisions)
        )
        rule = _first_match(program, decision, values | {key_of(output): answer.value(output) for output in known})
        answer = replace(answer, decisions=(*answer.decisions, rule.outcome, rule.id, rule.reason))
    return answer


def read_row(program: Structure, row: Mapping[str, Any]) -> dict[str, Any]:
    """The values of the columns that scoring needs, and those that are derived from them. Missing is None."""
    if absent := [feature.name for feature in program.inputs if feature.name not in row]:
        raise absent_columns(absent)
    values = {feature.name: read_value(feature, row[feature.name]) for feature in program.inputs}
    for let in program.needed_lets:
        value = formula_value(let.formula, program.variables, values)
        values[let.name] = None if math.isnan(value) else value
    return values


def exp_ulps(program: Structure, output: Output) -> float:
    """How far an output may differ, as it passes through `exp`; for a probability, in units in the last place of 1."""
    total = program.combine
    if not isinstance(total, Sum) or total.link not in (Link.LOGISTIC, Link.SOFTMAX, Link.EXP):
        return 0
    if output.type is not Type.NUMBER or output.part not in ("prediction", "probabilities"):
        return 0
    steepest = abs(total.calibration[0]) / 4 if total.calibration else 1
    return _EXP_ULPS * max(steepest, 1)


def _matches(program: Structure, rule: Rule, values: Values) -> bool:
    for test in rule.tests:
        feature = program.variables.get(test.feature)
        if not holds(test, values[test.feature], feature.codes if feature and feature.special else ()):
            return False
    return True


def _position(program: Structure, rule_list: RuleList, values: Values) -> int:
    matching = (place for place, rule in enumerate(rule_list.rules) if _matches(program, rule, values))
    return next(matching, len(rule_list.rules))


def _first_match(program: Structure, rule_list: RuleList, values: Values) -> Rule:
    return next((rule for rule in rule_list.rules if _matches(program, rule, values)), rule_list.default)


def _vote(program: Structure, vote: Vote, values: Values) -> Answer:
    ballots = [rule.outcome for rule in program.rules if _matches(program, rule, values)]
    return Answer(max(vote.ties, key=ballots.count) if ballots else program.lists[0].default.outcome)


def _sum(program: Structure, total: Sum, values: Values) -> Answer:
    def rounded(number: float) -> float:
        return float(np.float32(number)) if total.float32 else number

    sums = [rounded(start) for start in total.start]
    for rule_list in program.lists:
        outcome = _first_match(program, rule_list, values).outcome
        assert isinstance(outcome, tuple)
        for slot, addend in enumerate(outcome, start=rule_list.slot or 0):
            sums[slot] = rounded(sums[slot] + rounded(addend))
    for term in program.terms:
        distance = _distance(program, term, values)
        sums = [so_far + slope * distance for so_far, slope in zip(sums, term.slopes, strict=True)]
    scores = [so_far / total.divisor * total.scale for so_far in sums]
    if total.bias:
        scores = [score + bias for score, bias in zip(scores, total.bias, strict=True)]

    card, classes, linked = program.card, program.target.classes, linked_row(total, scores)
    is_whole = card is not None and named_outputs(program)["points"].type is Type.WHOLE
    points = None if card is None else int(sums[0]) if is_whole else sums[0]
    if not classes:
        exposure = 1.0 if total.exposure is None else _operand(program, total.exposure, values, 1.0)
        return Answer(linked[0] * exposure, scores=tuple(scores), points=points)
    if card:
        is_flagged = sums[0] > card.below if card.rising else sums[0] < card.below
        label = next(label for label in classes if (label == card.flagged) == is_flagged)
    elif total.cutoff:
        label = classes[scores[0] >= total.cutoff.value if total.cutoff.closed else scores[0] > total.cutoff.value]
    else:
        label = classes[scores.index(max(scores))]
    probabilities = None if total.link is Link.NONE else tuple(linked)
    return Answer(label, probabilities=probabilities, scores=tuple(scores), points=points)


def _operand(program: Structure, name: str, values: Values, otherwise: float) -> float:
    value = operand_value(program.variables[name], values[name])
    return otherwise if math.isnan(value) else value


def _distance(program: Structure, term: Term, values: Values) -> float:
    return _operand(program, term.feature, values, term.stand_in) - term.centre


def _reasons(program: Structure, values: Values) -> tuple[str | None, ...]:
    contenders = contenders_of(program)
    shared = {contender.texts: place for place, contender in enumerate(contenders) if isinstance(contender.texts, str)}
    alone = {
        min(contender.losses): place for place, contender in enumerate(contenders) if contender.texts not in shared
    }
    lost: list[tuple[float, int, str]] = []
    for number, grounds in enumerate(grounds_of(program)):
        case = _position(program, grounds.cases, values)
        if (text := grounds.texts[case]) is not None:
            lost.append((-grounds.losses[case], shared[text] if text in shared else alone[number], text))
    for number, term in enumerate(program.terms, len(contenders)):
        if (loss := against(program) * term.slopes[0] * _distance(program, term, values)) > 0:
            is_absent = math.isnan(_operand(program, term.feature, values, math.nan))
            lost.append((-loss, number, term_texts(term, against(program))[is_absent]))
    texts = [text for _, _, text in sorted(lost)]
    return (*(dict.fromkeys(texts) if counts_from_average(program) else texts), *[None] * REASONS)[:REASONS]
