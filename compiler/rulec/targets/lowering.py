"""From a program to its flow. Nothing after this knows what a vote, a card, a link or a reason is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulec.language.printer import fingerprint
from rulec.targets.flow import Apply, Constant, Expression, FirstMatch, Flow, Let, Step, TopK, Total, Value, Variable
from rulec_runtime.cards import REASONS, bands
from rulec_runtime.interpreter import EXP_LIMIT
from rulec_runtime.ir import Card, Link, Outcome, Program, RuleList, Sum, Vote
from rulec_runtime.outputs import Type, outputs_of


def lower(program: Program) -> Flow:
    lowering = _Lowering(program)
    if program.combine is None:
        lowering.first_match(program.lists[0])
    elif isinstance(program.combine, Vote):
        lowering.vote(program.lists[0], program.combine)
    elif program.card:
        lowering.card(program.card, program.combine)
    else:
        lowering.whole_model(program.combine)
    return Flow(
        fingerprint=fingerprint(program),
        declared=program.features,
        inputs=program.inputs,
        tested={feature.name: feature for feature in program.inputs},
        classes=program.target.classes,
        steps=tuple(lowering.steps),
        outputs={output: lowering.given[output.name] for output in lowering.outputs.values()},
    )


def apply(operator: str, *operands: Expression | Value, type: Type = Type.NUMBER) -> Apply:
    return Apply(operator, tuple(map(_expression, operands)), type)


class _Lowering:
    """Collects the steps, and in `given` the value of each output."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._taken = {feature.name for feature in program.features}
        self.outputs = {output.name: output for output in outputs_of(program)}
        self.steps: list[Step] = []
        self.given: dict[str, Expression] = {}

    def first_match(self, rule_list: RuleList) -> None:
        table = [
            (_value(rule.outcome), rule.id, rule.reason, *(rule.probabilities or ())) for rule in rule_list.all_rules
        ]
        self.steps.append(FirstMatch(rule_list, tuple(map(self._output, self.outputs)), table))

    def vote(self, voters: RuleList, vote: Vote) -> None:
        counts = {label: self._variable(f"votes for {label}", Type.WHOLE) for label in vote.ties}
        ballots = (
            FirstMatch(replace(voters, rules=(rule,)), (counts[_value(rule.outcome)],), [(1,), (0,)])  # type: ignore[index]
            for rule in voters.rules
        )
        self.steps.append(Total(tuple(counts.values()), (0,) * len(counts), tuple(ballots)))
        # The default stands first, with no votes, so it wins only if no class has one.
        labels = (_value(voters.default.outcome), *vote.ties)
        self._largest("votes", ["prediction"], [Constant(0), *counts.values()], list(map(Constant, labels)))

    def card(self, card: Card, total: Sum) -> None:
        earned, losses, reasons = [], [], []
        for rule_list in self._program.lists:
            scored = bands(rule_list)
            points = self._variable(f"{rule_list.name} points", Type.WHOLE, "points")
            reason = self._variable(f"{rule_list.name} reason", Type.TEXT, "reason")
            table = [(band.points, band.reason if band.loss else None) for band in scored]
            self.steps.append(FirstMatch(rule_list, (points, reason), table))
            earned.append(points)
            losses.append(apply("-", max(band.points for band in scored), points, type=Type.WHOLE))
            reasons.append(reason)
        points = self._give("points", apply("+", card.base, *earned, type=Type.WHOLE))
        if card.flagged is not None:
            other = next(label for label in self._program.target.classes if label != card.flagged)
            self._choose(apply("<", points, card.below, type=Type.TRUTH), card.flagged, other)
        self._link(total, self._scores(total, [apply("number", points)]))
        names = [f"reason_{place + 1}" for place in range(REASONS)]
        self.given |= dict.fromkeys(names, Constant(None))
        self._largest("points lost", names[: len(losses)], losses, reasons)

    def whole_model(self, total: Sum) -> None:
        def rounded(outcomes: Sequence[Outcome]) -> list[tuple[float, ...]]:
            return list(map(tuple, np.array(outcomes, np.float32 if total.float32 else np.float64).tolist()))

        sums = tuple(self._variable(f"total_{slot + 1}", Type.NUMBER) for slot in range(len(total.start)))
        terms = (
            FirstMatch(
                rule_list,
                sums if rule_list.slot is None else (sums[rule_list.slot],),
                rounded([rule.outcome for rule in rule_list.all_rules]),
                is_commented=False,
            )
            for rule_list in self._program.lists
        )
        self.steps.append(Total(sums, rounded([total.start])[0], tuple(terms), total.float32))
        scores = self._scores(total, sums)
        classes = self._program.target.classes
        if total.cutoff:
            is_above = apply(">=" if total.cutoff.closed else ">", scores[0], total.cutoff.value, type=Type.TRUTH)
            self._choose(is_above, classes[1], classes[0])
        elif classes:
            self._largest("scores", ["prediction"], scores, list(map(Constant, classes)))
        self._link(total, scores)

    def _scores(self, total: Sum, sums: Sequence[Expression]) -> list[Variable]:
        scores = []
        for slot, score in enumerate(sums):
            if total.divisor != 1:
                score = apply("/", score, total.divisor)
            if total.scale != 1:
                score = apply("*", score, total.scale)
            if total.bias:
                score = apply("+", score, total.bias[slot])
            scores.append(self._give(f"score_{slot + 1}", score))
        return scores

    def _link(self, total: Sum, scores: Sequence[Variable]) -> None:
        """Gives the prediction of a regression, or the probabilities of the classes."""
        if total.link is Link.NONE:
            return
        linked = self._softmax(scores) if total.link is Link.SOFTMAX else [_linked(total, score) for score in scores]
        if not self._program.target.classes:
            self._give("prediction", linked[0])
        elif total.cutoff:
            self._give("probability_1", apply("-", 1.0, self._give("probability_2", linked[0])))
        else:
            for place, share in enumerate(linked):
                self._give(f"probability_{place + 1}", share)

    def _softmax(self, scores: Sequence[Variable]) -> list[Expression]:
        largest = self._let("largest", _greatest(scores))
        powers = [self._let(f"power_{slot + 1}", _exp(apply("-", score, largest))) for slot, score in enumerate(scores)]
        whole = self._let("powers", apply("+", *powers))
        return [apply("/", power, whole) for power in powers]

    def _choose(self, condition: Expression, chosen: Value, otherwise: Value) -> None:
        self._give("prediction", apply("if", condition, chosen, otherwise, type=self.outputs["prediction"].type))

    def _largest(
        self, name: str, outputs: Sequence[str], values: Sequence[Expression], labels: Sequence[Expression]
    ) -> None:
        self.steps.append(TopK(name, tuple(map(self._output, outputs)), tuple(values), tuple(labels)))

    def _give(self, output: str, value: Expression) -> Variable:
        variable = self._output(output)
        self.steps.append(Let(variable, value))
        return variable

    def _let(self, name: str, value: Expression) -> Variable:
        variable = self._variable(name, value.type)
        self.steps.append(Let(variable, value))
        return variable

    def _output(self, name: str) -> Variable:
        output = self.outputs[name]
        variable = self.given[name] = self._variable(output.title, output.type)
        return variable

    def _variable(self, name: str, type: Type, role: str = "") -> Variable:
        distinct = name
        while distinct in self._taken:
            distinct += "_"
        self._taken.add(distinct)
        return Variable(distinct, type, role or name)


def _linked(total: Sum, score: Variable) -> Expression:
    if total.link is Link.EXP:
        return _exp(score)
    if total.link is Link.SQUARE:
        return apply("*", score, apply("abs", score))
    if total.link is not Link.LOGISTIC:
        return score
    share = _logistic(score if total.slope == 1 else apply("*", total.slope, score))
    if total.calibration:
        slope, intercept = total.calibration
        return _logistic(apply("+", apply("*", slope, share), intercept))
    return share


def _logistic(log_odds: Expression) -> Expression:
    return apply("/", 1.0, apply("+", 1.0, _exp(apply("negative", log_odds))))


def _exp(power: Expression) -> Expression:
    return apply("exp", apply("min", apply("max", power, -EXP_LIMIT), EXP_LIMIT))


def _greatest(values: Sequence[Expression]) -> Expression:
    """By halves, which keeps the expression shallow."""
    half = len(values) // 2
    return apply("max", _greatest(values[:half]), _greatest(values[half:])) if half else values[0]


def _expression(operand: Expression | Value) -> Expression:
    return operand if isinstance(operand, Variable | Constant | Apply) else Constant(operand)


def _value(outcome: Outcome) -> Value:
    assert not isinstance(outcome, tuple)
    return outcome
