"""What C and JavaScript share: a function for each list, which gives the position of the rule that decides.

In both, a missing number is NaN, and so fails every comparison.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rulec.targets.spelling import addends, comparisons, identifiers, opposite_comparison, rule_comment
from rulec_runtime.branches import Chain, factor
from rulec_runtime.cards import REASONS, bands
from rulec_runtime.interpreter import EXP_LIMIT
from rulec_runtime.ir import Label, Missing, Program, Range, Rule, RuleList, Sum, Test, Vote, has_probabilities

_MOST_INLINE_MEMBERS = 2
_ITEMS_WIDTH = 108


class Statement(NamedTuple):
    """Returns the `position` if the `tests` hold. With no position it opens a block or, with no tests, closes one."""

    depth: int
    tests: Sequence[str] = ()
    position: int | None = None
    comment: str = ""


class BracedSpelling(ABC):
    """Spells tests over a record `x` of the values that were read, and collects the sets that they need."""

    equals, differs = "==", "!="

    def __init__(self) -> None:
        self.sets: dict[tuple[str, frozenset[Label]], str] = {}

    @abstractmethod
    def literal(self, value: Any) -> str: ...

    @abstractmethod
    def value(self, feature: str) -> str: ...

    @abstractmethod
    def missing(self, feature: str, negated: bool = False) -> str: ...

    @abstractmethod
    def member(self, feature: str, member: Label) -> str: ...

    @abstractmethod
    def among(self, value: str, constant: str) -> str: ...

    def addend(self, value: float) -> str:
        return self.literal(value)

    def conjuncts(self, tests: Sequence[Test]) -> list[str]:
        """Expressions to be joined by `&&`."""
        parts = [alternatives for test in tests for alternatives in self._clauses(test)]
        return [f"({' || '.join(part)})" if len(parts) > 1 and len(part) > 1 else " || ".join(part) for part in parts]

    def _clauses(self, test: Test) -> list[list[str]]:
        """A test holds if each clause has an expression that holds."""
        x, name = self.value(test.feature), test.feature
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
        return [[own] for own in present + found] or [[self.literal(True)]]


def packed(items: Iterable[str]) -> list[str]:
    """The items of an array, several to a line."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) < _ITEMS_WIDTH:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{item},")
    return lines


def scoring_context(program: Program, spelling: BracedSpelling, reserved: Collection[str] = ()) -> dict[str, Any]:
    """What both languages' templates are given. No list's function gets a name that is `reserved`."""
    combine, literal = program.combine, spelling.literal
    context: dict[str, Any] = {
        "classes": packed(map(literal, program.target.classes)),
        "class_count": len(program.target.classes),
        "has_probabilities": has_probabilities(program),
        "card": program.card,
        "total": combine if isinstance(combine, Sum) else None,
    }
    rules = program.lists[0].all_rules
    if isinstance(combine, Vote):
        ballots = (
            Statement(0, spelling.conjuncts(rule.tests), combine.ties.index(rule.outcome), rule_comment(rule))
            for rule in rules[:-1]
        )
        candidates = packed(map(literal, combine.ties))
        return context | {"ballots": list(ballots), "candidates": candidates, "default": literal(rules[-1].outcome)}
    if combine is None:
        answers = [
            (*map(literal, (rule.outcome, rule.id, rule.reason)), ", ".join(map(literal, rule.probabilities or ())))
            for rule in rules
        ]
        return context | {"statements": _statements(program.lists[0], spelling, commented=True), "answers": answers}
    functions = identifiers((own.name for own in program.lists), "list_", reserved)
    return context | {
        "lists": [_summand(program, combine, own, functions[own.name], spelling) for own in program.lists],
        "start": packed(map(spelling.addend, addends(combine, combine.start))),
        "bias": packed(map(literal, combine.bias)),
        "stretch": f" / {literal(combine.divisor)}" * (combine.divisor != 1)
        + f" * {literal(combine.scale)}" * (combine.scale != 1),
        "slope": "-" if combine.slope == 1 else f"{literal(-combine.slope)} * ",
        "calibration": list(map(literal, combine.calibration)),
        "cutoff": combine.cutoff and f"{'>=' if combine.cutoff.closed else '>'} {literal(combine.cutoff.value)}",
        "exp_limit": literal(EXP_LIMIT),
        "reasons": range(1, REASONS + 1),
    }


def _summand(
    program: Program, total: Sum, rule_list: RuleList, function: str, spelling: BracedSpelling
) -> dict[str, Any]:
    summand: dict[str, Any] = {
        "function": function,
        "statements": _statements(rule_list, spelling, commented=program.card is not None),
    }
    if program.card:
        reached = [
            (own.points, own.loss, spelling.literal(own.reason if own.loss else None)) for own in bands(rule_list)
        ]
        return summand | {"bands": reached}
    leaves = [addends(total, rule.outcome) for rule in rule_list.all_rules]
    return summand | {
        "addends": packed(spelling.addend(value) for leaf in leaves for value in leaf),
        "rule_count": len(rule_list.rules),
        "first": rule_list.slot or 0,
        "width": len(leaves[0]),
    }


def _statements(rule_list: RuleList, spelling: BracedSpelling, commented: bool) -> list[Statement]:
    position = {rule.id: place for place, rule in enumerate(rule_list.all_rules)}

    def returning(rule: Rule, tests: Sequence[str], depth: int) -> Statement:
        return Statement(depth, tests, position[rule.id], rule_comment(rule) if commented else "")

    def walk(chain: Chain, depth: int) -> Iterator[Statement]:
        for arm in chain.arms:
            if isinstance(arm.then, Rule):
                yield returning(arm.then, spelling.conjuncts(arm.tests), depth)
            else:
                yield Statement(depth, spelling.conjuncts(arm.tests))
                yield from walk(arm.then, depth + 1)
                yield Statement(depth)
        yield returning(chain.otherwise, (), depth)

    return list(walk(factor(rule_list), 0))
