"""What the targets spell alike: comments, local names and comparisons."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from decimal import Decimal

import numpy as np

from rulec.language.printer import rule_text
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Link, Members, Program, Range, Rule, Sum, every_rule

_EXP_ULPS = 16
_UNSAFE_IN_COMMENT = re.compile(r"""[^A-Za-z0-9 _.,:<>=(){}"`+-]|(?<=\{)\{""")
_COMMENT_WIDTH = 400
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def comment(text: str) -> str:
    """Text that can neither end a line comment nor mean anything to a preprocessor, in any target."""
    safe = _UNSAFE_IN_COMMENT.sub(lambda match: "~" if match[0].isascii() else f"<U+{ord(match[0]):04X}>", text)
    return safe if len(safe) <= _COMMENT_WIDTH else safe[:_COMMENT_WIDTH] + " ..."


def rule_comment(rule: Rule) -> str:
    return comment(rule_text(rule))


def identifiers(names: Iterable[str], prefix: str = "", reserved: Collection[str] = ()) -> dict[str, str]:
    """A distinct ASCII identifier for each name. The real names reach the code only as strings."""
    names = list(names)
    stems = {name: prefix + _stem(name, needs_letter=not prefix) for name in names}
    chosen: dict[str, str] = {}
    taken = set(reserved)
    for name in sorted(names, key=lambda name: stems[name] != prefix + name):  # a name that is fine keeps itself
        identifier, count = stems[name], 1
        while identifier in taken:
            count += 1
            identifier = f"{stems[name]}_{count}"
        taken.add(identifier)
        chosen[name] = identifier
    return {name: chosen[name] for name in names}


def name_words(name: str, language: str) -> list[str]:
    """The words of `--name`, from which a target makes its identifiers."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_. -]{0,99}", name):
        raise RulecError(
            f"{language} cannot hold the name {name!r}: start with a letter, and go on with letters, digits or _"
        )
    return re.findall(r"[A-Za-z0-9]+", name)


def comparisons(test: Range, literal: Callable[[float], str]) -> list[str]:
    """Each bound of a range as an operator and a threshold, such as `> 3`."""
    return [f"{operator} {literal(value)}" for operator, value in _bounds(test)]


def opposite_comparison(test: Range, literal: Callable[[float], str]) -> str | None:
    """For one bound `or missing`: the comparison that fails on just those values, as NaN fails every one."""
    bounds = _bounds(test)
    if not test.or_missing or len(bounds) > 1:
        return None
    return f"{_OPPOSITE[bounds[0][0]]} {literal(bounds[0][1])}"


def is_short_exact_decimal(value: float) -> bool:
    """Whether even a parser that does not round correctly reads the shortest decimal as this double."""
    return abs(value) < 1e15 and len(Decimal(value).as_tuple().digits) <= 15 and Decimal(repr(value)) == value


def addends(total: Sum, numbers: object) -> list[float]:
    """A sum's start or a rule's outcome, in the precision in which it is added."""
    assert isinstance(numbers, tuple)
    return [float(np.float32(number)) for number in numbers] if total.float32 else list(numbers)


def exp_ulps(program: Program) -> float:
    """How far a value that passes through `exp` may differ; for a probability, in units in the last place of 1."""
    total = program.combine
    if not isinstance(total, Sum) or total.link not in (Link.LOGISTIC, Link.SOFTMAX, Link.EXP):
        return 0
    steepest = abs(total.calibration[0]) / 4 if total.calibration else 1
    return _EXP_ULPS * max(steepest, 1)


def refuse_nul(program: Program, language: str) -> None:
    for text in every_text(program):
        if "\0" in text:
            raise RulecError(f"{language} cannot hold the NUL character in {text!r}")


def every_text(program: Program) -> Iterator[str]:
    """The user's text that generated code has to hold exactly."""
    return (value for value in _values(program) if isinstance(value, str))


def _values(program: Program) -> Iterator[object]:
    yield from program.target.classes
    for feature in program.inputs:
        yield from (feature.name, *feature.missing_members)
    for rule in every_rule(program):
        yield from (rule.id, rule.reason)
        yield from (member for test in rule.tests if isinstance(test, Members) for member in test.members)


def _bounds(test: Range) -> list[tuple[str, float]]:
    sides = ((">", test.lower), ("<", test.upper))
    return [(operator + "=" * bound.closed, bound.value) for operator, bound in sides if bound]


def _stem(name: str, needs_letter: bool) -> str:
    unaccented = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^A-Za-z0-9]+", "_", unaccented).strip("_")[:60] or "column"
    return f"x_{stem}" if needs_letter and stem[0].isdigit() else stem
