"""What the languages write alike: names, comments, comparisons, expressions and the file itself."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import cache
from importlib.resources import files
from typing import Any, ClassVar

from jinja2 import Environment, FunctionLoader, StrictUndefined

from rulec.language.printer import rule_text
from rulec.targets.flow import Apply, Constant, Expression, FirstMatch, Flow, Value, Variable
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Members, Program, Range, Rule, Test, every_rule

_UNSAFE_IN_COMMENT = re.compile(r"""[^A-Za-z0-9 _.,:<>=(){}"`+-]|(?<=\{)\{""")
_COMMENT_WIDTH = 400
_LINE_WIDTH = 108
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_USUAL_OPERATORS = {"if": "{} ? {} : {}", "negative": "-{}", "number": "{}", "min": "min({}, {})", "max": "max({}, {})"}
_USUAL_OPERATORS |= {"abs": "abs({})", "exp": "exp({})", "floor": "floor({})"}
_LEVELS = (("if",), ("<", "<=", ">", ">=", "==", "missing"), ("+", "-"), ("*", "/", "negative"))
_BINDING = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
_TIGHTEST = len(_LEVELS)


class Namespace:
    """Gives distinct ASCII identifiers. The real names reach the code only as strings."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)

    def fresh(self, wish: str) -> str:
        unaccented = unicodedata.normalize("NFKD", wish).encode("ascii", "ignore").decode()
        stem = re.sub(r"[^A-Za-z0-9]+", "_", unaccented).strip("_")[:60] or "column"
        stem = f"x_{stem}" if stem[0].isdigit() else stem
        identifier = stem
        count = 1
        while identifier in self._taken:
            count += 1
            identifier = f"{stem}_{count}"
        self._taken.add(identifier)
        return identifier


def identifiers(names: Iterable[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """An identifier for each name. A name that is one already keeps itself."""
    names = list(names)
    namespace = Namespace(reserved)
    in_order = sorted(names, key=lambda name: Namespace().fresh(name) != name)
    chosen = {name: namespace.fresh(name) for name in in_order}
    return {name: chosen[name] for name in names}


class Writer(ABC):
    """Writes the expressions of a flow in one language. `names` says how each variable is read there."""

    margin = " " * 8  # of a line that goes on from the one before
    nan: ClassVar[str]
    operators: ClassVar[Mapping[str, str]]
    """A format for each of: if, negative, number (from a whole number), missing, abs, floor, exp, min and max, and
    for the parts of a date, which are year, month, day, hour and day_number (since 1970). Those that the language
    writes as `_USUAL_OPERATORS` does are left out.

    The operators + - * / < <= > >= == stand between their operands, unless they have a format too. A missing operand
    gives a missing result, and fails a comparison. Those of exp, min and max are never missing.
    """

    def __init__(self, flow: Flow, reserved: Iterable[str] = ()) -> None:
        self.flow = flow
        self.namespace = Namespace(reserved)
        self.names = {feature.name: self.namespace.fresh(f"x_{feature.name}") for feature in flow.inputs}
        self.uses: set[str] = set()  # the operators and helpers that were written

    @abstractmethod
    def literal(self, value: Value) -> str: ...

    def literals(self, values: Iterable[Value]) -> list[str]:
        return list(map(self.literal, values))

    def declare(self, variable: Variable) -> str:
        """Only its own steps name a variable that no test does, so its name is none of the language's keywords."""
        prefix = "x_" if variable.name in self.flow.tested else ""
        self.names[variable.name] = self.namespace.fresh(prefix + variable.name)
        return self.names[variable.name]

    def expression(self, expression: Expression, within: int = 0) -> str:
        """In brackets, if it binds less tightly than the place that it stands `within`."""
        if isinstance(expression, Variable):
            return self.names[expression.name]
        if isinstance(expression, Constant):
            if expression.value != expression.value:
                self.uses.add("nan")
                return self.nan
            text = self.literal(expression.value)
            return f"({text})" if within > _BINDING["+"] and text.startswith("-") else text
        text = self.applied(expression)
        return f"({text})" if self._binding(expression.operator) < within else text

    def applied(self, expression: Apply) -> str:
        operator = expression.operator
        operands = expression.operands
        self.uses.add(operator)
        binding = self._binding(operator)
        if form := self.format_of(operator):
            within = 0 if binding == _TIGHTEST else binding + 1
            return form.format(*(self.expression(operand, within) for operand in operands))
        first, *others = operands
        parts = [self.expression(first, binding), *(self.expression(operand, binding + 1) for operand in others)]
        if len(parts) > 2 and sum(map(len, parts)) + 3 * len(parts) > _LINE_WIDTH - 20:
            return "(" + f"\n{self.margin}{operator} ".join(parts) + ")"
        return f" {operator} ".join(parts)

    def format_of(self, operator: str) -> str | None:
        return self.operators.get(operator) or _USUAL_OPERATORS.get(operator)

    def _binding(self, operator: str) -> int:
        """A format that ends with a bracket or a keyword is closed in itself."""
        is_closed = (self.format_of(operator) or "").endswith((")", "END"))
        return _TIGHTEST if is_closed else _BINDING.get(operator, _TIGHTEST)


def render(template: str, **context: Any) -> str:
    """The templates only lay out text."""
    return _environment().get_template(template).render(context)


@cache
def _environment() -> Environment:
    loader = FunctionLoader(lambda name: files("rulec_templates").joinpath(name).read_text(encoding="utf-8"))
    return Environment(
        loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )


def comment(text: str) -> str:
    """Text that can neither end a line comment nor mean anything to a preprocessor, in any target."""
    safe = _UNSAFE_IN_COMMENT.sub(lambda match: "~" if match[0].isascii() else f"<U+{ord(match[0]):04X}>", text)
    return safe if len(safe) <= _COMMENT_WIDTH else safe[:_COMMENT_WIDTH] + " ..."


def rule_comment(match: FirstMatch, rule: Rule) -> str:
    """The text of the stated rule that this one stands for."""
    if match.stated is None:
        return ""
    return comment(rule_text(match.stated.rules[match.positions[id(rule)]] if rule.tests else match.stated.default))


def split_codes(test: Test) -> tuple[Test, Test] | None:
    """For a comparison that also takes some codes, the two tests of which one must hold."""
    if not (isinstance(test, Range) and test.or_codes):
        return None
    return replace(test, or_codes=()), Members(test.feature, test.or_codes)  # type: ignore[arg-type]


def wrapped(parts: Iterable[str], width: int) -> list[str]:
    """Several parts to a line."""
    lines: list[str] = []
    for part in parts:
        if lines and len(lines[-1]) + len(part) < width:
            lines[-1] += f" {part}"
        else:
            lines.append(part)
    return lines


def packed(items: Iterable[str]) -> list[str]:
    """The lines of an array, in which each item has a comma after it."""
    return wrapped((f"{item}," for item in items), _LINE_WIDTH + 1)


def array(items: Iterable[str], opening: str, closing: str, margin: str, unit: str = "    ") -> str:
    """On one line if it is short. `margin` is that of the line on which it starts."""
    lines = packed(items)
    if len(lines) < 2 and sum(map(len, lines)) < _LINE_WIDTH - 36:
        return opening + "".join(lines)[:-1] + closing
    return opening + "".join(f"\n{margin}{unit}{line}" for line in lines)[:-1] + f"\n{margin}{closing}"


def name_words(name: str, language: str) -> list[str]:
    """The words of `--name`, from which a target makes its identifiers."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_. -]{0,99}", name):
        raise RulecError(
            f"{language} cannot hold the name {name!r}: start with a letter, and go on with letters, digits or _"
        )
    return re.findall(r"[A-Za-z0-9]+", name)


def bounds(test: Range) -> list[tuple[str, float]]:
    sides = ((">", test.lower), ("<", test.upper))
    return [(operator + "=" * bound.closed, bound.value) for operator, bound in sides if bound]


def comparisons(test: Range, literal: Callable[[float], str]) -> list[str]:
    """Each bound of a range as an operator and a threshold, such as `> 3`."""
    return [f"{operator} {literal(value)}" for operator, value in bounds(test)]


def opposite_comparison(test: Range, literal: Callable[[float], str]) -> str | None:
    """For one bound `or missing`: the comparison that fails on just those values, as NaN fails every one."""
    (operator, value), *others = bounds(test)
    return f"{_OPPOSITE[operator]} {literal(value)}" if test.or_missing and not others else None


def is_short_exact_decimal(value: float) -> bool:
    """Whether even a parser that does not round correctly reads the shortest decimal as this double."""
    return abs(value) < 1e15 and len(Decimal(value).as_tuple().digits) <= 15 and Decimal(repr(value)) == value


def refuse_nul(program: Program, language: str) -> None:
    for text in every_text(program):
        if "\0" in text:
            raise RulecError(f"{language} cannot hold the NUL character in {text!r}")


def output_field(name: str, keywords: Collection[str], language: str) -> str:
    if name in keywords:
        raise RulecError(f"{language} cannot hold a field named {name!r}; give that decision another name")
    return name


def every_text(program: Program) -> Iterator[str]:
    """The user's text that generated code has to hold exactly."""
    return (value for value in _values(program) if isinstance(value, str))


def _values(program: Program) -> Iterator[object]:
    yield from program.target.classes
    for feature in program.inputs:
        yield from (feature.name, *feature.missing_members)
    yield from (code.reason for feature in program.inputs for code in feature.special)
    yield from (term.reason for term in program.terms)
    yield from (let.name for let in program.needed_lets)
    for rule in (*every_rule(program), *(rule for decision in program.decisions for rule in decision.all_rules)):
        yield from (rule.id, rule.reason, rule.outcome)
        yield from (member for test in rule.tests if isinstance(test, Members) for member in test.members)
