"""What C and JavaScript write alike. A first match is a function that gives the position of the rule that decides.

Tests read a record `x`. In both languages a missing number is NaN, and so fails every comparison.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from rulec.targets.flow import Expression, FirstMatch, Flow, Let, Step, TopK, Total, Variable
from rulec.targets.spelling import Namespace, Writer, array, comparisons, opposite_comparison, rule_comment, split_codes
from rulec_runtime.ir import Label, Missing, Range, Test

_MOST_INLINE_MEMBERS = 2
_LONGEST_CONDITION = 84


class BracedWriter(Writer):
    unit: ClassVar[str]  # one level of indentation
    brackets: ClassVar[str]  # round an array
    record: ClassVar[str]  # before a field of `x`, in a function that is given it
    equals: ClassVar[str]
    differs: ClassVar[str]

    def __init__(self, flow: Flow, fields: dict[str, str], reserved: Iterable[str]) -> None:
        super().__init__(flow, reserved)
        self.fields = fields
        self.names = {feature.name: f"x.{fields[feature.name]}" for feature in flow.inputs}
        self.sets: dict[tuple[str, frozenset[Label]], str] = {}
        self.tables: list[dict[str, Any]] = []
        self._statements = {id(step): self._step(step) for step in flow.every_step}

    @abstractmethod
    def missing(self, feature: str, negated: bool = False) -> str: ...

    @abstractmethod
    def member(self, feature: str, member: Label) -> str: ...

    @abstractmethod
    def among(self, value: str, constant: str) -> str: ...

    @abstractmethod
    def constant(self, variable: Variable, value: str) -> str:
        """The statement that declares a variable."""

    @abstractmethod
    def pick(self, match: FirstMatch, name: str, function: str, table: str) -> tuple[str, str]:
        """The statement that calls a first match's function, and how the row that it picks is then read."""

    @abstractmethod
    def add_up(self, total: Total) -> list[str]:
        """The statements after which `totals` holds the results."""

    @abstractmethod
    def contest(self, step: TopK, values: str, labels: str) -> tuple[list[str], str]:
        """The statements that make two arrays, and the expression that takes the largest value's label."""

    def addend(self, value: Any) -> str:
        return self.literal(value)

    def array(self, items: Iterable[str], depth: int = 0) -> str:
        return array(items, self.brackets[0], self.brackets[1], self.unit * depth, self.unit)

    def expressions(self, expressions: Iterable[Expression]) -> str:
        return self.array(map(self.expression, expressions), 1)

    def body(self, steps: Iterable[Step]) -> list[str]:
        return [statement for step in steps for statement in self._statements[id(step)]]

    def total(self) -> dict[str, Any] | None:
        """What the function that adds up the flow's total is made of."""
        if (total := self.flow.total) is None:
            return None
        ballots = []
        for term in total.terms if total.counts else ():
            rule = term.rules.rules[0]
            ballots.append(f"{self.unit}// {rule_comment(term, rule)}")
            ballots.append(f"{self._if(rule.tests, self.unit)} totals[{total.first_slot(term)}]++;")
        terms = [
            {
                "function": self.namespace.fresh(f"list_{term.rules.name}"),
                "lines": "\n".join(self._lines(term)),
                "addends": self.array(self.addend(value) for row in term.table for value in row),
                "first": total.first_slot(term),
                "width": len(term.results),
                "rule_count": len(term.rules.rules),
            }
            for term in (() if total.counts else total.terms)
        ]
        start = self.array(map(self.addend, total.start))
        return {"start": start, "single": total.single, "counts": total.counts, "ballots": ballots, "terms": terms}

    def _step(self, step: Step) -> list[str]:
        if isinstance(step, Let):
            value = self.expression(step.value)
            self.declare(step.result)
            statements = [self.constant(step.result, value)]
        elif isinstance(step, FirstMatch):
            statements = [self._first_match(step)]
        elif isinstance(step, Total):
            statements = self.add_up(step)
            self.names |= {result.name: f"totals[{slot}]" for slot, result in enumerate(step.results)}
        else:
            self.uses.add("largest")
            statements, taking = self.contest(step, self.namespace.fresh(step.name), self.namespace.fresh("labels"))
            for result in step.results:
                self.declare(result)
                statements.append(self.constant(result, taking))
        tested = [result.name for result in step.results if result.name in self.fields]
        return statements + [f"x.{self.fields[name]} = {self.names[name]};" for name in tested]

    def _first_match(self, match: FirstMatch) -> str:
        title = match.rules.name
        function = self.namespace.fresh(f"list_{title}")
        table = self.namespace.fresh(f"RULES_{title}")
        roles = list(map(Namespace().fresh, (result.role for result in match.results)))
        statement, row = self.pick(match, self.namespace.fresh(f"{title} rule"), function, table)
        self.names |= {result.name: f"{row}.{role}" for result, role in zip(match.results, roles, strict=True)}
        self.tables.append(
            {
                "function": function,
                "lines": "\n".join(self._lines(match)),
                "name": table,
                "columns": list(zip(roles, match.results, strict=True)),
                "rows": [list(map(self.literal, row)) for row in match.table],
            }
        )
        return statement

    def _lines(self, match: FirstMatch) -> Iterator[str]:
        rules = match.rules.all_rules
        for depth, _, tests, position in match.branches():
            margin = self.unit * (depth + 1)
            if position is None:
                yield f"{self._if(tests, margin)} {{"
                continue
            if match.stated:
                yield f"{margin}// {rule_comment(match, rules[position])}"
            yield f"{self._if(tests, margin)} return {position};" if tests else f"{margin}return {position};"
            if depth and not tests:
                yield self.unit * depth + "}"

    def _if(self, tests: Sequence[Test], margin: str) -> str:
        return f"{margin}if ({self.condition(tests, margin)})"

    def condition(self, tests: Sequence[Test], margin: str) -> str:
        clauses = [alternatives for test in tests for alternatives in self._clauses(test)]
        parts = [f"({' || '.join(part)})" if clauses[1:] and part[1:] else " || ".join(part) for part in clauses]
        joint = " && " if sum(map(len, parts)) < _LONGEST_CONDITION else f" &&\n{margin}    "
        return joint.join(parts)

    def _clauses(self, test: Test) -> list[list[str]]:
        """A test holds if each clause has an expression that holds."""
        if parts := split_codes(test):
            is_code = self._clauses(parts[1])[0]
            return [[*clause, *is_code] for clause in self._clauses(parts[0])]
        name = test.feature
        x = self.record + self.fields[name]
        if isinstance(test, Missing):
            return [[self.missing(name, test.negated)]]
        or_missing = [self.missing(name)] * test.or_missing
        if isinstance(test, Range):
            if opposite := opposite_comparison(test, self.literal):
                return [[f"!({x} {opposite})"]]
            return [[f"{x} {comparison}", *or_missing] for comparison in comparisons(test, self.literal)]
        if len(test.members) > _MOST_INLINE_MEMBERS:
            constant = self.sets.setdefault((name, frozenset(test.members)), f"SET_{len(self.sets) + 1}")
            found = ["!" * test.negated + self.among(x, constant)]
        else:
            operator = self.differs if test.negated else self.equals
            found = [f"{x} {operator} {self.member(name, member)}" for member in test.members]
        if not test.negated:
            return [found + or_missing or [self.literal(False)]]
        present = [] if test.or_missing else [self.missing(name, negated=True)]
        return [[part] for part in present + found] or [[self.literal(True)]]
