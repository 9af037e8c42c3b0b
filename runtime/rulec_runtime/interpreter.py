"""The reference interpreter: one row at a time, simple enough to check by eye.

It defines what a program means. The batch evaluator and every target are tested against it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rulec_runtime.cards import REASONS, bands
from rulec_runtime.elements import Card, Link, Members, Missing, Outcome, Rule, RuleList, Structure, Sum, Test, Vote
from rulec_runtime.outputs import Output, Type
from rulec_runtime.values import absent_columns, read_value

EXP_LIMIT = 700.0
"""The argument of `exp` is clamped to this size, since some SQL engines raise on overflow or underflow."""

_EXP_ULPS = 16

Values = Mapping[str, str | float | None]


@dataclass(frozen=True, slots=True)
class Answer:
    prediction: Outcome
    rule_id: str | None = None
    reason: str | None = None
    probabilities: tuple[float, ...] | None = None
    scores: tuple[float, ...] | None = None
    points: int | None = None
    card_reasons: tuple[str | None, ...] | None = None

    def value(self, output: Output) -> Any:
        part = getattr(self, output.part)
        return part if output.place is None else part[output.place]


def interpret(program: Structure, row: Mapping[str, Any]) -> Answer:
    if absent := [feature.name for feature in program.inputs if feature.name not in row]:
        raise absent_columns(absent)
    values = {feature.name: read_value(feature, row[feature.name]) for feature in program.inputs}
    if isinstance(program.combine, Vote):
        return _vote(program.lists[0], program.combine, values)
    if isinstance(program.combine, Sum):
        answer = _sum(program, program.combine, values)
        return _with_points(answer, program, program.card, values) if program.card else answer
    rule = _first_match(program.lists[0], values)
    return Answer(rule.outcome, rule.id, rule.reason, rule.probabilities)


def exp_ulps(program: Structure, output: Output) -> float:
    """How far an output may differ, as it passes through `exp`; for a probability, in units in the last place of 1."""
    total = program.combine
    if not isinstance(total, Sum) or total.link not in (Link.LOGISTIC, Link.SOFTMAX, Link.EXP):
        return 0
    if output.type is not Type.NUMBER or output.part not in ("prediction", "probabilities"):
        return 0
    steepest = abs(total.calibration[0]) / 4 if total.calibration else 1
    return _EXP_ULPS * max(steepest, 1)


def holds(test: Test, value: Any) -> bool:
    """Whether a test holds for a value that `read_value` gave."""
    if isinstance(test, Missing):
        return (value is None) != test.negated
    if value is None:
        return test.or_missing
    if isinstance(test, Members):
        return (value in test.members) != test.negated
    lower, upper = test.lower, test.upper
    above = lower is None or (value >= lower.value if lower.closed else value > lower.value)
    below = upper is None or (value <= upper.value if upper.closed else value < upper.value)
    return bool(above and below)


def _matches(rule: Rule, values: Values) -> bool:
    return all(holds(test, values[test.feature]) for test in rule.tests)


def _first_match(rule_list: RuleList, values: Values) -> Rule:
    for rule in rule_list.rules:
        if _matches(rule, values):
            return rule
    return rule_list.default


def _vote(voters: RuleList, vote: Vote, values: Values) -> Answer:
    ballots = [rule.outcome for rule in voters.rules if _matches(rule, values)]
    return Answer(max(vote.ties, key=ballots.count) if ballots else voters.default.outcome)


def _sum(program: Structure, total: Sum, values: Values) -> Answer:
    def rounded(number: float) -> float:
        return float(np.float32(number)) if total.float32 else number

    scores = [rounded(start) for start in total.start]
    for rule_list in program.lists:
        outcome = _first_match(rule_list, values).outcome
        assert isinstance(outcome, tuple)
        for slot, addend in enumerate(outcome, start=rule_list.slot or 0):
            scores[slot] = rounded(scores[slot] + rounded(addend))
    scores = [score / total.divisor * total.scale for score in scores]
    if total.bias:
        scores = [score + bias for score, bias in zip(scores, total.bias, strict=True)]

    linked = _link(total, scores)
    if total.calibration:
        linked = [1.0 / (1.0 + _exp(-(total.calibration[0] * linked[0] + total.calibration[1])))]
    classes = program.target.classes
    if not classes:
        return Answer(linked[0], scores=tuple(scores))
    if total.cutoff is None:
        label = classes[scores.index(max(scores))]
    else:
        above = scores[0] >= total.cutoff.value if total.cutoff.closed else scores[0] > total.cutoff.value
        label, linked = classes[above], [1.0 - linked[0], linked[0]]
    probabilities = None if total.link is Link.NONE else tuple(linked)
    return Answer(label, probabilities=probabilities, scores=tuple(scores))


def _with_points(answer: Answer, program: Structure, card: Card, values: Values) -> Answer:
    reached = [bands(own)[own.all_rules.index(_first_match(own, values))] for own in program.lists]
    reasons = [band.reason for band in sorted(reached, key=lambda band: -band.loss) if band.loss]
    points = card.base + sum(band.points for band in reached)
    return replace(answer, points=points, card_reasons=(*reasons, *[None] * REASONS)[:REASONS])


def _link(total: Sum, scores: list[float]) -> list[float]:
    if total.link is Link.LOGISTIC:
        return [1.0 / (1.0 + _exp(-total.slope * score)) for score in scores]
    if total.link is Link.SOFTMAX:
        powers = [_exp(score - max(scores)) for score in scores]
        return [power / math.fsum(powers) for power in powers]
    if total.link is Link.EXP:
        return [_exp(score) for score in scores]
    if total.link is Link.SQUARE:
        return [score * abs(score) for score in scores]
    return scores


def _exp(power: float) -> float:
    return math.exp(min(max(power, -EXP_LIMIT), EXP_LIMIT))
