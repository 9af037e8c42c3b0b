"""From a program to its flow. Nothing after this knows what a vote, a card, a link, a reason or a decision is."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rulec.analysis.attribution import Ranking, attribution_of, quadrature, ranking_of
from rulec.analysis.decisions import with_tests
from rulec.base.names import unused_name
from rulec.language.printer import fingerprint
from rulec.targets.flow import (
    Apply,
    Constant,
    Contributions,
    Expression,
    FirstMatch,
    Flow,
    Let,
    Step,
    TopK,
    Total,
    Value,
    Variable,
    names_in,
    steps_for,
)
from rulec.targets.settings import CodeOptions, CompileOptions
from rulec_runtime.cards import REASONS, points_of
from rulec_runtime.dates import DAY, as_datetime, seconds_of
from rulec_runtime.decisions import key_of, resolved
from rulec_runtime.errors import RulecError
from rulec_runtime.formulas import LARGEST_OPERAND, OF_DATES, PLACES_IN, SMALLEST_OPERAND, formula_value, names_of
from rulec_runtime.ir import (
    Call,
    Card,
    DateConstant,
    Feature,
    Formula,
    Kind,
    Link,
    Members,
    Name,
    Outcome,
    Program,
    Range,
    RuleList,
    Sum,
    Test,
    Vote,
)
from rulec_runtime.outputs import Type, outputs_of, type_of
from rulec_runtime.reasons import against, contenders_of, grounds_of, term_texts
from rulec_runtime.scores import EXP_LIMIT, EXPOSED_LIMIT
from rulec_runtime.values import holds

MISSING = Constant(math.nan)
_TERMS_AT_ONCE = 200  # engines parse a + b + c recursively
_DEEPEST_TREE = 200  # for contributions, whose code recurses


def lower(program: Program, options: CodeOptions | None = None) -> Flow:
    lowering = _Lowering(program)
    for let in program.needed_lets:
        lowering.derive(let.name, let.formula)
    if program.combine is None:
        lowering.first_match(program.lists[0])
    elif isinstance(program.combine, Vote):
        lowering.vote(program.lists[0], program.combine)
    elif program.card:
        lowering.card(program.card, program.combine)
    else:
        lowering.whole_model(program.combine)
    if against(program):
        lowering.reasons()
    for stated, decision in zip(program.decisions, resolved(program), strict=True):
        lowering.decide(stated, decision)
    steps = tuple(lowering.steps)
    contributions = None
    if isinstance(options, CompileOptions) and options.contributes:
        contributions = lowering.contributions(ranking_of(program, options.reasons, options.positive_class))
    inputs = tuple(map(_as_read, program.inputs))
    return Flow(
        fingerprint=fingerprint(program),
        declared=tuple(map(_as_read, program.features)),
        inputs=inputs,
        tested={feature.name: feature for feature in inputs} | lowering.tested,
        classes=program.target.classes,
        steps=steps,
        outputs={output: lowering.given[output.name] for output in outputs_of(program)},
        contributions=contributions,
    )


def explicit(program: Program, rule_list: RuleList) -> RuleList:
    """The list with tests that mean the same to one who knows nothing of special codes."""
    if not any(feature.special for feature in program.inputs):
        return rule_list
    return replace(rule_list, rules=with_tests(rule_list.rules, partial(_explicit_parts, program)))


def _explicit_parts(program: Program, test: Test) -> Iterator[Test]:
    yield test
    if isinstance(test, Range) and (feature := program.variables.get(test.feature)):
        barred: Any = tuple(code for code in feature.codes if holds(test, code) and code not in test.or_codes)
        yield from [Members(test.feature, barred, negated=True, or_missing=True)] if barred else []


class _Lowering:
    """Collects the steps, the value of each output in `given`, and in `tested` the steps' results that tests name."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._taken = set(program.variables)
        self._outputs = {output.name: output for output in outputs_of(program)}
        self._known: dict[object, Expression] = {}  # values that several steps may ask for
        self.steps: list[Step] = []
        self.given: dict[str, Expression] = {}
        self.tested: dict[str, Feature] = {}

    # Formulas

    def derive(self, name: str, formula: Formula) -> None:
        self.steps.append(Let(Variable(name, Type.NUMBER), self._formula(formula, name)))
        self.tested[name] = self._program.variables[name]

    def _formula(self, formula: Formula, name: str) -> Expression:
        """`name` is what the steps that it needs are called after."""
        if not list(names_of(formula)):
            return Constant(formula_value(formula, {}, {}))
        if isinstance(formula, Name):
            operand = self._uncoded(formula.name)
            return self._once(f"{formula.name} value", lambda: _bounded(operand, MISSING))
        assert isinstance(formula, Call)
        function = formula.function
        if function in OF_DATES:
            return self._of_dates(formula, name)
        first, *others = (self._formula(argument, name) for argument in formula.arguments)
        if function == "/":
            divisor = self._atom(f"{name} divisor", others[0])
            if isinstance(divisor, Constant):
                return _apply("/", first, divisor.value or MISSING)
            return _apply("/", first, _if(_test("==", divisor, 0.0), MISSING, divisor))
        if function not in ("min", "max", "coalesce"):
            return _apply(function, first, *others)
        for other in others:
            first = self._atom(f"{name} part", first)
            if function == "coalesce":
                first = _if(_test("missing", first), other, first)
            else:
                second = self._atom(f"{name} part", other)
                smaller, larger = (first, second) if function == "min" else (second, first)
                first = _if(_test("<=", first, second), smaller, _if(_test(">", first, second), larger, MISSING))
        return first

    def _of_dates(self, call: Call, name: str) -> Expression:
        function = call.function
        first = call.arguments[0]
        last = call.arguments[-1]
        if function == "days":
            return _apply("-", self._part("day_number", last), self._part("day_number", first))
        if function in PLACES_IN:
            apart = self._let(f"{name} span", _apply("-", self._place(last), self._place(first)))
            size = float(PLACES_IN[function])
            backwards = _apply("negative", _apply("floor", _apply("/", apart, -size)))
            return _if(_test("<", apart, 0.0), backwards, _apply("floor", _apply("/", apart, size)))
        if function != "weekday":
            return self._part(function, first)
        days = self._let(f"{name} days", _apply("+", self._part("day_number", first), 3.0))  # since a Monday
        return _apply("-", _apply("+", days, 1.0), _apply("*", 7.0, _apply("floor", _apply("/", days, 7.0))))

    def _place(self, date: Formula) -> Expression:
        months = _apply("+", _apply("*", self._part("year", date), 12.0), self._part("month", date))
        place = _apply("+", _apply("*", months, 32.0), self._part("day", date))
        if isinstance(date, Name):
            return self._once(f"{date.name} place", lambda: place)
        assert isinstance(date, DateConstant)
        day = as_datetime(date.seconds)
        return Constant((day.year * 12.0 + day.month) * 32 + day.day)

    def _part(self, part: str, date: Formula) -> Expression:
        if isinstance(date, DateConstant):
            return Constant(
                date.seconds / DAY if part == "day_number" else float(getattr(as_datetime(date.seconds), part))
            )
        assert isinstance(date, Name)
        column = Variable(date.name, Type.NUMBER)
        value: Expression = _apply(part, column)
        for day in map(seconds_of, self._program.variables[date.name].missing_members):
            value = _if(_test("==", _apply("day_number", column), (day or 0.0) / DAY), MISSING, value)
        return value

    def _uncoded(self, name: str) -> Expression:
        column = Variable(name, Type.NUMBER)
        value: Expression = column
        for code in self._program.variables[name].codes:
            value = _if(_test("==", column, code), MISSING, value)
        return column if value is column else self._once(f"{name} amount", lambda: value)

    # Models

    def first_match(self, rule_list: RuleList) -> None:
        rules = rule_list.all_rules
        table = [(_value(rule.outcome), rule.id, rule.reason, *(rule.probabilities or ())) for rule in rules]
        names = [name for name, output in self._outputs.items() if output.part != "decisions"]
        self.steps.append(self._match(rule_list, tuple(map(self._output, names)), table))

    def vote(self, voters: RuleList, vote: Vote) -> None:
        counts: dict[Outcome, Variable] = {
            label: self._variable(f"votes for {label}", Type.WHOLE) for label in vote.ties
        }
        ballots = (
            self._match(replace(voters, rules=(rule,)), (counts[rule.outcome],), [(1,), (0,)]) for rule in voters.rules
        )
        self.steps.append(Total(tuple(counts.values()), (0,) * len(counts), tuple(ballots)))
        # The default stands first, with no votes, so it wins only if no class has one.
        labels = (_value(voters.default.outcome), *vote.ties)
        self._largest("votes", ["prediction"], [Constant(0), *counts.values()], list(map(Constant, labels)))

    def card(self, card: Card, total: Sum) -> None:
        kind = self._outputs["points"].type
        number = int if kind is Type.WHOLE else float
        earned = [
            self._look_up(rule_list, "points", list(map(number, points_of(rule_list))))
            for rule_list in self._program.lists
        ]
        points = self._give("points", _apply("+", number(card.base), *earned, type=kind))
        if card.flagged is not None:
            other = next(label for label in self._program.target.classes if label != card.flagged)
            self._choose(_test(">" if card.rising else "<", points, number(card.below)), card.flagged, other)
        self._link(total, self._scores(total, [_apply("number", points) if kind is Type.WHOLE else points]))

    def whole_model(self, total: Sum) -> None:
        sums = self._lists_added(total)
        for first in range(0, len(self._program.terms), _TERMS_AT_ONCE):
            terms = self._program.terms[first : first + _TERMS_AT_ONCE]
            for slot, so_far in enumerate(sums):
                added = (_apply("*", term.slopes[slot], self._distance(first + at)) for at, term in enumerate(terms))
                sums[slot] = self._let(f"sum_{slot + 1}", _apply("+", so_far, *added))
        scores = self._scores(total, sums)
        classes = self._program.target.classes
        if total.cutoff:
            is_above = _test(">=" if total.cutoff.closed else ">", scores[0], total.cutoff.value)
            self._choose(is_above, classes[1], classes[0])
        elif classes:
            self._largest("scores", ["prediction"], scores, list(map(Constant, classes)))
        self._link(total, scores)

    def _lists_added(self, total: Sum) -> list[Expression]:
        def rounded(outcomes: Sequence[Outcome]) -> list[tuple[float, ...]]:
            return list(map(tuple, np.array(outcomes, np.float32 if total.float32 else np.float64).tolist()))

        start = rounded([total.start])[0]
        if not self._program.lists:
            return list(map(Constant, start))
        sums = tuple(self._variable(f"total_{slot + 1}", Type.NUMBER) for slot in range(len(start)))
        terms = (
            FirstMatch(
                explicit(self._program, rule_list),
                sums if rule_list.slot is None else (sums[rule_list.slot],),
                rounded([rule.outcome for rule in rule_list.all_rules]),
            )
            for rule_list in self._program.lists
        )
        self.steps.append(Total(sums, start, tuple(terms), total.float32))
        return list(sums)

    def _distance(self, number: int) -> Expression:
        term = self._program.terms[number]
        value = _bounded(self._uncoded(term.feature), Constant(term.stand_in))
        return self._once(f"{term.feature} term", lambda: _apply("-", value, term.centre) if term.centre else value)

    def _scores(self, total: Sum, sums: Sequence[Expression]) -> list[Variable]:
        scores = []
        for slot, score in enumerate(sums):
            if total.divisor != 1:
                score = _apply("/", score, total.divisor)
            if total.scale != 1:
                score = _apply("*", score, total.scale)
            if total.bias:
                score = _apply("+", score, total.bias[slot])
            scores.append(self._give(f"score_{slot + 1}", score))
        return scores

    def _link(self, total: Sum, scores: Sequence[Variable]) -> None:
        """Gives the prediction of a regression, or the probabilities of the classes."""
        if total.link is Link.NONE:
            return
        linked = self._softmax(scores) if total.link is Link.SOFTMAX else [_linked(total, score) for score in scores]
        if total.exposure is not None:
            self._give("prediction", _apply("*", linked[0], _bounded(self._uncoded(total.exposure), Constant(1.0))))
        elif not self._program.target.classes:
            self._give("prediction", linked[0])
        elif total.cutoff:
            self._give("probability_1", _apply("-", 1.0, self._give("probability_2", linked[0])))
        else:
            for place, share in enumerate(linked):
                self._give(f"probability_{place + 1}", share)

    def _softmax(self, scores: Sequence[Variable]) -> list[Expression]:
        largest = self._let("largest", _greatest(scores))
        powers = [
            self._let(f"power_{slot + 1}", _exp(_apply("-", score, largest))) for slot, score in enumerate(scores)
        ]
        whole = self._let("powers", _apply("+", *powers))
        return [_apply("/", power, whole) for power in powers]

    def _choose(self, condition: Expression, chosen: Value, otherwise: Value) -> None:
        self._give("prediction", _apply("if", condition, chosen, otherwise, type=self._outputs["prediction"].type))

    # Reasons

    def reasons(self) -> None:
        program = self._program
        direction = against(self._program)
        grounds = grounds_of(program)
        are_whole = not program.terms and all(isinstance(loss, int) for one in grounds for loss in one.losses)
        number = int if are_whole else float
        losses: list[Expression] = []
        texts: list[Expression] = []
        for contender in contenders_of(program):
            parts = [
                self._look_up(grounds[at].cases, "loss", list(map(number, lost)))
                for at, lost in contender.losses.items()
            ]
            if isinstance(contender.texts, str):
                losses.append(self._let("shared loss", _greatest(parts)))
                texts.append(_if(_test(">", losses[-1], 0.0), Constant(contender.texts), Constant(None)))
            else:
                losses.append(parts[0])
                texts.append(self._look_up(grounds[min(contender.losses)].cases, "reason", contender.texts))
        for at, term in enumerate(program.terms):
            slope = direction * term.slopes[0]
            losses.append(self._let(f"{term.feature} loss", _apply("*", slope, self._distance(at))))
            present, absent = map(Constant, term_texts(term, direction))
            can_be_absent = slope * (term.stand_in - term.centre) > 0
            text = _if(_is_bounded(self._uncoded(term.feature)), present, absent) if can_be_absent else present
            texts.append(self._let(f"{term.feature} reason", _if(_test(">", losses[-1], 0.0), text, Constant(None))))
        names = [f"reason_{place + 1}" for place in range(REASONS)]
        self.given |= dict.fromkeys(names, Constant(None))
        if losses:
            self._largest("losses", names[: len(losses)], losses, texts)

    # Decisions

    def decide(self, stated: RuleList, decision: RuleList) -> None:
        outputs = {key_of(output): output.name for output in self._outputs.values()}

        def on_variables(test: Test) -> Iterator[Test]:
            yield self._on_output(test, outputs[test.feature]) if test.feature in outputs else test

        rules = explicit(self._program, replace(decision, rules=with_tests(decision.rules, on_variables)))
        results = tuple(self._output(stated.name + suffix) for suffix in ("", "_rule_id", "_reason"))
        table = [(_value(rule.outcome), rule.id, rule.reason) for rule in stated.all_rules]
        self.steps.append(FirstMatch(rules, results, table, stated))

    def _on_output(self, test: Test, name: str) -> Test:
        """Tests are on numbers, so an output of another type gets a twin that numbers its values."""
        variable = self.given[name]
        assert isinstance(variable, Variable)
        if variable.type in (Type.TEXT, Type.TRUTH):
            assert isinstance(test, Members)
            decided = (decision for decision in self._program.decisions if decision.name == name)
            values: list[Any] = next(
                ([rule.outcome for rule in one.all_rules] for one in decided), [*self._program.target.classes]
            )
            if (name, "twin") not in self._known:
                self._known[name, "twin"] = self._twin(variable, values.index)
            test = replace(test, members=tuple(map(values.index, test.members)))
            variable = self._known[name, "twin"]
            assert isinstance(variable, Variable)
        self.tested[variable.name] = Feature(variable.name, Kind.NUMBER)
        return replace(test, feature=variable.name)

    def _twin(self, variable: Variable, number_of: Callable[[Any], int]) -> Variable:
        """The step that picks one of some constants picks their numbers too."""
        step = next(step for step in self.steps if variable in step.results)
        twin = self._variable(f"{variable.name} number", Type.WHOLE)

        def numbered(labels: Sequence[Expression]) -> tuple[Expression, ...]:
            return tuple(Constant(number_of(label.value)) for label in labels if isinstance(label, Constant))

        if isinstance(step, FirstMatch):
            self._widen(step, twin, list(map(number_of, step.column(variable))))
        elif isinstance(step, TopK):
            self.steps.append(replace(step, name=f"{step.name} again", results=(twin,), labels=numbered(step.labels)))
        else:
            assert isinstance(step, Let) and isinstance(step.value, Apply)
            condition, *labels = step.value.operands
            self.steps.append(Let(twin, _apply("if", condition, *numbered(labels), type=Type.WHOLE)))
        return twin

    # Contributions

    def contributions(self, ranking: Ranking | None) -> Contributions:
        attribution = attribution_of(self._program)
        additions = list(self._plain_contributions())
        tests: dict[Test, int] = {}
        forks: list[tuple[int, int, int, int, float]] = []
        trees = []
        leaves = list[float]()
        depth = 0
        for tree in attribution.trees:
            root = len(forks)
            count = len(tree.forks)
            depths = [1] * (2 * count + 1)
            for node, fork in enumerate(tree.forks):
                yes, no = (root + child if child < count else ~(child - count) for child in (fork.yes, fork.no))
                forks.append((tests.setdefault(fork.test, len(tests)), fork.column, yes, no, fork.share))
                depths[fork.yes] = depths[fork.no] = depths[node] + 1
            depth = max(depth, max(depths) - 1)
            for score, addends in tree.leaves.items():
                trees.append((score, root, len(leaves), sum(range(tree.points)), tree.points))
                leaves += addends.tolist()
        if depth > _DEEPEST_TREE:
            raise RulecError(f"generated contributions take trees of depth {_DEEPEST_TREE}; one here has depth {depth}")
        counts = range(1, max((tree.points for tree in attribution.trees), default=0) + 1)
        points = [
            (float(place), float(weight)) for count in counts for place, weight in zip(*quadrature(count), strict=True)
        ]
        conditions = [tuple(_explicit_parts(self._program, test)) for test in tests]
        needed = [*names_in(value for _, _, value in additions), *(test.feature for test in tests)]
        steps = tuple(steps_for(needed, self.steps))
        return Contributions(attribution, ranking, steps, additions, conditions, forks, trees, leaves, points, depth)

    def _plain_contributions(self) -> Iterator[tuple[int, int, Expression]]:
        attribution = attribution_of(self._program)
        for lookup in attribution.lookups:
            rule_list = self._program.lists[lookup.position]
            parts = tuple(self._variable(f"{rule_list.name} part", Type.NUMBER, "part") for _ in lookup.addends)
            table = list(zip(*(addends.tolist() for addends in lookup.addends.values()), strict=True))
            self.steps.append(FirstMatch(explicit(self._program, rule_list), parts, table))
            yield from ((score, lookup.column, part) for score, part in zip(lookup.addends, parts, strict=True))
        for line in attribution.lines:
            for score, slope in enumerate(line.slopes.tolist()):
                yield score, line.column, _apply("*", slope, self._distance(line.position))

    # Steps and names

    def _match(
        self, rule_list: RuleList, results: tuple[Variable, ...], table: Sequence[tuple[Value, ...]]
    ) -> FirstMatch:
        return FirstMatch(explicit(self._program, rule_list), results, table, rule_list)

    def _look_up(self, rule_list: RuleList, role: str, values: Sequence[Value]) -> Variable:
        """A value for each rule. One step finds a list's rule for all that are looked up by it."""
        variable = self._variable(f"{rule_list.name} {role}", type_of(values), role)
        step = next((step for step in self.steps if isinstance(step, FirstMatch) and step.stated == rule_list), None)
        if step is None:
            self.steps.append(self._match(rule_list, (variable,), [(value,) for value in values]))
        else:
            self._widen(step, variable, values)
        return variable

    def _widen(self, step: FirstMatch, variable: Variable, values: Sequence[Value]) -> None:
        table = [(*row, value) for row, value in zip(step.table, values, strict=True)]
        self.steps[self.steps.index(step)] = replace(step, results=(*step.results, variable), table=table)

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

    def _atom(self, name: str, value: Expression) -> Expression:
        """A value that can be written twice at no cost."""
        return self._let(name, value) if isinstance(value, Apply) else value

    def _once(self, name: str, make: Callable[[], Expression]) -> Expression:
        if name not in self._known:
            self._known[name] = self._let(name, make())
        return self._known[name]

    def _output(self, name: str) -> Variable:
        output = self._outputs[name]
        wish = f"decided {name}" if output.part == "decisions" else output.title
        variable = self.given[name] = self._variable(wish, output.type)
        return variable

    def _variable(self, name: str, type: Type, role: str = "") -> Variable:
        distinct = unused_name(name, self._taken)
        self._taken.add(distinct)
        return Variable(distinct, type, role or name)


def _as_read(feature: Feature) -> Feature:
    """The days that mean missing are left to the steps."""
    return replace(feature, missing_members=()) if feature.kind.is_date else feature


def _is_bounded(value: Expression) -> Expression:
    return _test("<=", _apply("abs", value), LARGEST_OPERAND)


def _bounded(value: Expression, otherwise: Expression) -> Expression:
    is_tiny = _test("<", _apply("abs", value), SMALLEST_OPERAND)
    return _if(_is_bounded(value), _if(is_tiny, Constant(0.0), value), otherwise)


def _linked(total: Sum, score: Variable) -> Expression:
    if total.link is Link.EXP:
        return _exp(score, EXP_LIMIT if total.exposure is None else EXPOSED_LIMIT)
    if total.link is Link.SQUARE:
        return _apply("*", score, _apply("abs", score))
    if total.link is not Link.LOGISTIC:
        return score
    share = _logistic(score if total.slope == 1 else _apply("*", total.slope, score))
    if total.calibration:
        slope, intercept = total.calibration
        return _logistic(_apply("+", _apply("*", slope, share), intercept))
    return share


def _logistic(log_odds: Expression) -> Expression:
    return _apply("/", 1.0, _apply("+", 1.0, _exp(_apply("negative", log_odds))))


def _exp(power: Expression, limit: float = EXP_LIMIT) -> Expression:
    return _apply("exp", _apply("min", _apply("max", power, -limit), limit))


def _greatest(values: Sequence[Expression]) -> Expression:
    """By halves, which keeps the expression shallow."""
    half = len(values) // 2
    return _apply("max", _greatest(values[:half]), _greatest(values[half:])) if half else values[0]


def _if(condition: Expression, chosen: Expression, otherwise: Expression) -> Expression:
    return _apply("if", condition, chosen, otherwise, type=chosen.type)


def _test(operator: str, *operands: Expression | Value) -> Expression:
    return _apply(operator, *operands, type=Type.TRUTH)


def _apply(operator: str, *operands: Expression | Value, type: Type = Type.NUMBER) -> Apply:
    expressions = (one if isinstance(one, Variable | Constant | Apply) else Constant(one) for one in operands)
    return Apply(operator, tuple(expressions), type)


def _value(outcome: Outcome) -> Value:
    assert not isinstance(outcome, tuple)
    return outcome
