"""The lowered form: a program as a few kinds of step over named values. It is all that a language has to write."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rulec.analysis.attribution import Attribution, Ranking
from rulec_runtime.branches import MAX_NESTING, Chain, factor
from rulec_runtime.ir import Feature, Label, Program, Rule, RuleList, Target, Test
from rulec_runtime.outputs import Output, Type, type_of
from rulec_runtime.plan import Plan, plan_of

_LONGEST_BATCHED = 255  # rules in a list, so that a position is a byte

Value = Label | float | None
"""None is missing text, and NaN a missing number."""


@dataclass(frozen=True)
class Variable:
    """Its name is distinct within the flow, and is any text. `role` says what it is among the results of its step."""

    name: str
    type: Type
    role: str = ""


@dataclass(frozen=True)
class Constant:
    value: Value

    @property
    def type(self) -> Type:
        return type_of([self.value])


@dataclass(frozen=True)
class Apply:
    """`+` takes any number of operands, and adds from the left. `Writer.operators` lists the operators."""

    operator: str
    operands: tuple[Expression, ...]
    type: Type


Expression = Variable | Constant | Apply


@dataclass(frozen=True, eq=False)
class Let:
    result: Variable
    value: Expression

    @property
    def results(self) -> tuple[Variable, ...]:
        return (self.result,)

    @property
    def needs(self) -> set[str]:
        return set(names_in([self.value]))


class Branch(NamedTuple):
    """An arm of a chain of if, elif and else. The else has no tests, and ends its chain.

    It picks the rule at `position`. Without one, it opens a chain that stands one level deeper.
    """

    depth: int
    place: int  # in its chain
    tests: tuple[Test, ...]
    position: int | None


@dataclass(frozen=True, eq=False)
class FirstMatch:
    """The first rule that holds picks a row of a constant table, with a value for each of the results.

    Of a rule, only the tests count. `stated` is the list as a reader knows it, if the code is to quote its rules.
    """

    rules: RuleList
    results: tuple[Variable, ...]
    table: Sequence[tuple[Value, ...]]
    stated: RuleList | None = None

    @cached_property
    def needs(self) -> set[str]:
        return {test.feature for rule in self.rules.rules for test in rule.tests}

    @cached_property
    def positions(self) -> dict[int, int]:
        """By the identity of each rule, since rules are slow to hash."""
        return {id(rule): position for position, rule in enumerate(self.rules.all_rules)}

    def branches(self, nesting: int = MAX_NESTING) -> Iterator[Branch]:
        """As nested branches, in a flat run that a language writes line by line."""

        def walk(chain: Chain, depth: int) -> Iterator[Branch]:
            for place, arm in enumerate(chain.arms):
                if isinstance(arm.then, Rule):
                    yield Branch(depth, place, arm.tests, self.positions[id(arm.then)])
                else:
                    yield Branch(depth, place, arm.tests, None)
                    yield from walk(arm.then, depth + 1)
            yield Branch(depth, len(chain.arms), (), self.positions[id(chain.otherwise)])

        return walk(factor(self.rules, nesting), 0)

    def column(self, result: Variable) -> list[Value]:
        place = self.results.index(result)
        return [row[place] for row in self.table]


@dataclass(frozen=True, eq=False)
class Total:
    """Each result begins at its `start`. The terms then add their rows to their results, in order.

    A term's results are one of the total's, or all of them. With `single`, each addition rounds to single precision,
    and the numbers are already rounded so. A flow has at most one total.
    """

    results: tuple[Variable, ...]
    start: tuple[float, ...]
    terms: tuple[FirstMatch, ...]
    single: bool = False

    @property
    def counts(self) -> bool:
        """Whether each term is one rule that adds 1 where it holds."""
        return self.results[0].type is Type.WHOLE

    @cached_property
    def needs(self) -> set[str]:
        return tested_by(self.terms)

    def first_slot(self, term: FirstMatch) -> int:
        return self.results.index(term.results[0])


@dataclass(frozen=True, eq=False)
class TopK:
    """The results are the labels of the largest values, the largest first. Of equal values, the earlier is first."""

    name: str
    results: tuple[Variable, ...]
    values: tuple[Expression, ...]
    labels: tuple[Expression, ...]

    @property
    def needs(self) -> set[str]:
        return set(names_in([*self.values, *self.labels]))


Step = Let | FirstMatch | Total | TopK


@dataclass(frozen=True)
class Contributions:
    """A function of its own, which gives a number for each score and column. `analysis.attribution` has the method.

    After its `steps`, each of the `additions` adds a value at a score and a column. Then the trees add theirs.
    A fork is (condition, column, yes, no, share), where a child below 0 is the complement of a leaf's number.
    A tree is (score, root, first leaf, first point, number of points), and a point is (place, weight).
    """

    attribution: Attribution
    ranking: Ranking | None
    steps: tuple[Step, ...]
    additions: Sequence[tuple[int, int, Expression]]
    conditions: Sequence[tuple[Test, ...]]
    forks: Sequence[tuple[int, int, int, int, float]]
    trees: Sequence[tuple[int, int, int, int, int]]
    leaves: Sequence[float]
    points: Sequence[tuple[float, float]]
    depth: int


@dataclass(frozen=True)
class Flow:
    """`declared` has all of the file's columns, and `inputs` those that the steps need.

    `tested` has all that a test may name: the inputs, and numbers that earlier steps give.
    """

    fingerprint: str
    declared: tuple[Feature, ...]
    inputs: tuple[Feature, ...]
    tested: Mapping[str, Feature]
    classes: tuple[Label, ...]
    steps: tuple[Step, ...]
    outputs: Mapping[Output, Expression]
    contributions: Contributions | None = None

    @property
    def every_step(self) -> list[Step]:
        """Also those that only the contributions take."""
        return list(dict.fromkeys([*self.steps, *(self.contributions.steps if self.contributions else ())]))

    @property
    def prediction(self) -> Expression:
        return next(iter(self.outputs.values()))

    @cached_property
    def prediction_steps(self) -> list[Step]:
        """The steps without which there is no prediction."""
        return steps_for(names_in([self.prediction]), self.steps)

    @property
    def total(self) -> Total | None:
        return next((step for step in self.steps if isinstance(step, Total)), None)

    @property
    def only_match(self) -> FirstMatch | None:
        """The one step of a flow whose outputs are all constants of a rule."""
        return self.steps[0] if len(self.steps) == 1 and isinstance(self.steps[0], FirstMatch) else None

    def matches(self) -> Iterator[FirstMatch]:
        """Those that are steps, and those that are terms."""
        for step in self.steps:
            yield from [step] if isinstance(step, FirstMatch) else step.terms if isinstance(step, Total) else ()

    def grouped(self, part: str) -> list[Expression]:
        return [value for output, value in self.outputs.items() if output.part == part]


def steps_for(names: Iterable[str], steps: Sequence[Step]) -> list[Step]:
    """The steps that these variables need."""
    wanted = set(names)
    needed = []
    for step in reversed(steps):
        if any(result.name in wanted for result in step.results):
            needed.append(step)
            wanted |= step.needs
    return needed[::-1]


def tested_by(matches: Iterable[FirstMatch]) -> set[str]:
    return {name for match in matches for name in match.needs}


def names_in(expressions: Iterable[Expression]) -> Iterator[str]:
    """Once for each time that a variable is used."""
    for expression in expressions:
        if isinstance(expression, Variable):
            yield expression.name
        elif isinstance(expression, Apply):
            yield from names_in(expression.operands)


def batched_total(flow: Flow) -> Total | None:
    """The total, if the flow starts with one whose lists suit the tables from which C and Java score many rows."""
    total = flow.steps[0]
    if not isinstance(total, Total) or total.counts or not total.needs:
        return None
    return total if max(len(term.rules.rules) for term in total.terms) <= _LONGEST_BATCHED else None


def plan_for(flow: Flow, total: Total, levels: Mapping[str, Mapping[str, int]] | None = None) -> Plan:
    """The total as the runtime's flat arrays. Its inputs are those of the flow that the total needs, in order."""
    return plan_of(Program(flow.inputs, Target(""), tuple(term.rules for term in total.terms)), levels)
