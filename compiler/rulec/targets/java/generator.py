"""From a program to the members of the Java class."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from rulec.targets.java.batches import batch_context
from rulec.targets.java.layout import METHOD_BYTES, JavaMethod, Layout, Line, statement
from rulec.targets.java.spelling import Spelling, bytecode_size, checked_package, class_name, field_type, single, string
from rulec.targets.rendering import render
from rulec.targets.settings import Code
from rulec.targets.spelling import addends, comment, rule_comment
from rulec_runtime.branches import Chain, factor
from rulec_runtime.cards import REASONS, bands
from rulec_runtime.errors import RulecError
from rulec_runtime.interpreter import EXP_LIMIT
from rulec_runtime.ir import Feature, Outcome, Program, Rule, RuleList, Sum, Vote

_MOST_CLASSES = 250
_MOST_FEATURES = 10_000
_LARGEST_INT = 2**31 - 1
_MOST_INLINE_RULES = 128  # javac recurses on each arm of a conditional expression
_LEAF_BYTES = 6
_BAND_BYTES = 17
_STATEMENT_BYTES = 20
_BOXED = {"int": "Integer", "long": "Long", "boolean": "Boolean", "double": "Double", "String": "String"}

Leaf = Callable[[Rule], str]


def generate(program: Program, code: Code) -> str:
    for count, limit, what in (
        (len(program.target.classes), _MOST_CLASSES, "classes"),
        (len(program.features), _MOST_FEATURES, "features"),
    ):
        if count > limit:
            raise RulecError(f"the Java target takes at most {limit:,} {what}; these rules declare {count:,}")
    name, package = class_name(code.name), checked_package(code.package)
    return render("java/Model.java.j2", program, name=name, package=package, **_Generator(program).context(name))


def outcome_type(program: Program) -> str:
    classes = program.target.classes
    if not classes:
        return "double"
    if isinstance(classes[0], str | bool):
        return "String" if isinstance(classes[0], str) else "boolean"
    return "int" if all(abs(int(label)) <= _LARGEST_INT for label in classes) else "long"


class _Generator:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._layout = Layout()
        self._spelling = Spelling(program, self._layout)
        self._type = outcome_type(program)
        self._leaf_bytes = _BAND_BYTES if program.card else _LEAF_BYTES

    def context(self, name: str) -> dict[str, Any]:
        program, combine, layout = self._program, self._program.combine, self._layout
        if isinstance(combine, Sum):
            context = self._sum(combine)
        elif isinstance(combine, Vote):
            context = self._vote(program.lists[0], combine)
        else:
            chain = factor(program.lists[0], nesting=0)
            context = {"entry": self._branches(chain, "Explanation", "firstMatch", self._explanation, commented=True)}
        fields = list(map(self._field, program.features))
        tested = {feature.name for feature in program.inputs}
        reads = [
            field["read"] for field, feature in zip(fields, program.features, strict=True) if feature.name in tested
        ]
        self._spelling.uses.update(map(field_type, program.inputs))
        return context | {
            "card": program.card,
            "reason_count": REASONS,
            "inputs": program.inputs,
            "uses": self._spelling.uses,
            "type": self._type,
            "boxed": _BOXED[self._type],
            "classes": ", ".join(map(self._literal, program.target.classes)),
            "fields": fields,
            "read": layout.procedure("read", (([statement(text)], _STATEMENT_BYTES) for text in reads)),
            "clear": layout.procedure("clear", (([statement(field["clear"])], _STATEMENT_BYTES) for field in fields)),
            **batch_context(program, name, self._spelling, layout),
            "layout": layout,
        }

    def _field(self, feature: Feature) -> dict[str, Any]:
        name, java_type = self._spelling.field[feature.name], field_type(feature)
        missing = "Double.NaN" if java_type == "double" else "null"
        also_missing = [f"{name} >= {low!r} && {name} <= {high!r}" for low, high in feature.missing_ranges]
        if feature.missing_members:
            also_missing.append(self._spelling.among(f"this.{name}", feature.kind, feature.missing_members))
        return {
            "name": name,
            "type": java_type,
            "comment": comment(feature.name) if feature.name != name else None,
            "missing": missing,
            "also_missing": " || ".join(also_missing),
            "read": f"row.{name} = as{java_type.capitalize()}(row.$source, {string(feature.name)})",
            "clear": f"row.{name} = {missing}",
        }

    def _literal(self, value: Outcome) -> str:
        if isinstance(value, str):
            return string(value)
        return repr(value).lower() + ("L" if self._type == "long" else "")

    def _explanation(self, rule: Rule) -> str:
        shares = self._spelling.numbers(rule.probabilities) if rule.probabilities else "null"
        value = (
            f"new Explanation({self._literal(rule.outcome)}, {string(rule.id)}, {string(rule.reason)}, {shares}, null)"
        )
        return self._layout.constant("Explanation", "RULE", value, 8 * min(len(rule.probabilities or ()), 16) + 10)

    def _vote(self, voters: RuleList, vote: Vote) -> dict[str, Any]:
        def block(rule: Rule) -> tuple[list[Line], int]:
            lines = [
                Line("comment", 0, [rule_comment(rule)]),
                Line("open", 0, [self._spelling.test(test) for test in rule.tests]),
                statement(f"row.$votes[{vote.ties.index(rule.outcome)}]++", 1),
                Line("close", 0, []),
            ]
            return lines, bytecode_size(rule.tests) + _STATEMENT_BYTES

        return {
            "entry": self._layout.procedure("vote", map(block, voters.rules)),
            "ties": ", ".join(map(self._literal, vote.ties)),
            "default": self._literal(voters.default.outcome),
        }

    def _sum(self, total: Sum) -> dict[str, Any]:
        precision = "float" if total.float32 else "double"
        additions = (self._addition(own, total) for own in self._program.lists)
        return {
            "entry": self._layout.procedure("add", additions),
            "total": total,
            "precision": precision,
            "start": self._spelling.numbers(addends(total, total.start)),
            "bias": self._spelling.numbers(total.bias),
            "exp_limit": EXP_LIMIT,
        }

    def _addition(self, rule_list: RuleList, total: Sum) -> tuple[list[Line], int]:
        """A small list is written in place, since a call for each tree costs a third of the time."""
        leaf, returns, before, after = self._leaves(rule_list, total)
        chain = factor(rule_list)
        if len(rule_list.rules) <= _MOST_INLINE_RULES and (size := self._choice_size(chain)) <= METHOD_BYTES // 2:
            return list(self._choice(chain, leaf, 0, before, f"{after};")), size + _STATEMENT_BYTES
        return [statement(before + self._branches(chain, returns, "list", leaf) + after)], _STATEMENT_BYTES

    def _leaves(self, rule_list: RuleList, total: Sum) -> tuple[Leaf, str, str, str]:
        """What each rule gives, its type, and the code before and after it that adds it to the totals."""
        if self._program.card:
            calls = {
                rule.id: f"band(row, {band.points}, {band.loss}, {string(band.reason)})"
                for rule, band in zip(rule_list.all_rules, bands(rule_list), strict=True)
            }
            return lambda rule: calls[rule.id], "int", "row.$totals[0] += ", ""
        if rule_list.slot is not None or len(total.start) == 1:
            returns, literal = ("float", single) if total.float32 else ("double", repr)
            addition = f"row.$totals[{rule_list.slot or 0}] += "
            return lambda rule: literal(addends(total, rule.outcome)[0]), returns, addition, ""
        # A list that adds to every score gives its rule's position in a table of addends.
        table = [number for rule in rule_list.all_rules for number in addends(total, rule.outcome)]
        numbers = self._spelling.numbers(table, listed=False)
        name = self._layout.constant("double[]", "ADDENDS", numbers, len(table) // 20)
        self._spelling.uses.add("addAll")
        position = {rule.id: index for index, rule in enumerate(rule_list.all_rules)}
        return lambda rule: str(position[rule.id]), "int", f"addAll(row.$totals, {name}, ", ")"

    def _choice_size(self, node: Chain | Rule) -> int:
        arms = node.arms if isinstance(node, Chain) else ()
        return self._leaf_bytes + sum(bytecode_size(arm.tests) + self._choice_size(arm.then) for arm in arms)

    def _choice(self, node: Chain | Rule, leaf: Leaf, depth: int, before: str, after: str) -> Iterator[Line]:
        """One conditional expression, with a line for each arm."""
        if isinstance(node, Rule):
            yield Line("text", depth, [before + leaf(node) + after])
            return
        yield Line("text", depth, [before + "("])
        for arm in node.arms:
            yield from self._choice(
                arm.then, leaf, depth + 1, " && ".join(map(self._spelling.test, arm.tests)) + " ? ", " :"
            )
        yield Line("text", depth + 1, [f"{leaf(node.otherwise)}){after}"])

    def _branches(self, chain: Chain, returns: str, stem: str, leaf: Leaf, commented: bool = False) -> str:
        """Early returns. What does not fit a method is left to another one. Gives the call that starts it."""
        first = self._layout.method(returns, stem)
        waiting = deque([(first, chain)])

        def fill(method: JavaMethod, node: Chain | Rule, depth: int) -> None:
            arms, last = (node.arms, node.otherwise) if isinstance(node, Chain) else ((), node)
            for position, arm in enumerate(arms):
                size = bytecode_size(arm.tests) + self._leaf_bytes
                if not method.has_room(size):
                    rest = self._layout.method(returns, stem)
                    waiting.append((rest, Chain(arms[position:], last)))
                    method.add("statement", depth, f"return {rest.call}")
                    return
                if commented and isinstance(arm.then, Rule):
                    method.add("comment", depth, rule_comment(arm.then))
                method.add("open", depth, *map(self._spelling.test, arm.tests), size=size)
                fill(method, arm.then, depth + 1)
                method.add("close", depth)
            method.add("statement", depth, f"return {leaf(last)}")

        while waiting:
            fill(*waiting.popleft(), 0)
        return first.call
