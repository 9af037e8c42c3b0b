"""From Lark's tokens to statements that hold IR. Nothing after this module touches Lark's types."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from lark import Token, Transformer

from rulec.language.limits import MAX_FORMULA_PARTS
from rulec_runtime.dates import seconds_of
from rulec_runtime.ir import (
    Bound,
    Call,
    Card,
    CellFormat,
    Curve,
    DateConstant,
    Derived,
    Feature,
    Formula,
    Kind,
    Link,
    Members,
    Missing,
    Name,
    Range,
    Rates,
    Seen,
    SpecialCode,
    Sum,
    Target,
    Term,
    Test,
)

Value = str | int | float | bool
PlacedTest = tuple[Test, int]
PlacedFormula = tuple[Formula, list[tuple[Formula, int]]]
Shares = list[tuple[Value, float]]

_WHOLE = re.compile(r"[+-]?[0-9]{1,30}")
_ISO_DAY = re.compile(r'"[0-9]{4}-[0-9]{2}-[0-9]{2}"')
_NAME_ESCAPE = re.compile(r'\\.|"')


class Mistake(Exception):
    """A mistake at an offset into the statement."""

    def __init__(self, message: str, offset: int) -> None:
        self.message, self.offset = message, offset


@dataclass(frozen=True)
class Version:
    number: int


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Cuts:
    values: tuple[float, ...]


@dataclass(frozen=True)
class Entry:
    """A line of the record `made` or `measured`."""

    record: str
    name: str
    values: tuple[Value, ...]


@dataclass(frozen=True)
class Header:
    """Opens a list, a decision or, with `ties`, a vote."""

    name: str
    slot: int | None = None
    ties: tuple[Value, ...] | None = None
    average: float | None = None
    decides: bool = False


@dataclass
class RuleLine:
    """A rule whose outcome and probabilities wait for the target to give them meaning."""

    id: str
    tests: list[PlacedTest]
    outcome: list[Value]
    outcome_offset: int
    reason: str | None
    rows: int | None = None
    shares: Shares = field(default_factory=list)
    weight: float | None = None


@dataclass(frozen=True)
class LetLine:
    let: Derived
    places: list[tuple[Formula, int]]  # of each part of the formula


Statement = (
    Version
    | Note
    | Curve
    | Seen
    | Cuts
    | Rates
    | Entry
    | Card
    | Feature
    | Target
    | Header
    | Sum
    | RuleLine
    | LetLine
    | Term
)


class ToStatement(Transformer[Token, Statement]):
    """One method per grammar rule, given the rule's children."""

    def version(self, children: list[Token]) -> Version:
        return Version(_count(children[1]))

    def note(self, children: list[Token]) -> Note:
        return Note(_string(children[1]))

    def curve(self, children: list[Any]) -> Curve:
        return Curve(_string(children[1]), tuple(children[2:]))

    def point(self, children: list[Token]) -> tuple[int, float]:
        return _count(children[0]), float(children[1])

    def seen(self, children: list[Any]) -> Seen:
        return Seen(_name(children[0]), tuple(map(_value, children[1])))

    def cuts(self, children: list[Token]) -> Cuts:
        return Cuts(tuple(map(float, children)))

    def feature(self, children: list[Any]) -> Feature:
        kind, clauses = Kind(" ".join(children[1].split())), children[2]
        ranges, members, words = [], [], []
        for item in clauses.get("missing", ()):
            if isinstance(item, tuple):
                ranges.append(item)
            elif kind is Kind.NUMBER and item.type == "NUMBER":
                ranges.append((float(item), float(item)))
            elif kind.is_date and _ISO_DAY.fullmatch(item):
                members.append(_string(item))
            elif kind is not Kind.CATEGORY and item.type == "STRING":
                words.append(_string(item))
            else:
                members.append(_value(item))
        special, order = tuple(clauses.get("special", ())), tuple(map(_value, clauses.get("ordered", ())))
        known = _cell_format(clauses, words)
        return Feature(_name(children[0]), kind, tuple(ranges), tuple(members), known, special, order)

    def notation(self, children: list[Any]) -> dict[str, Any]:
        clauses = _settings(children, lambda word, arguments: {word.value: arguments[0]})
        if "decimal" in clauses and _string(clauses["decimal"]) not in (".", ","):
            raise Mistake('the decimal mark is "." or ","', _offset(clauses["decimal"]))
        return clauses

    def code(self, children: list[Token]) -> SpecialCode:
        return SpecialCode(float(children[0]) + 0.0, None if children[1] is None else _string(children[1]))

    def let(self, children: list[Any]) -> LetLine:
        return LetLine(Derived(_name(children[0]), children[1][0]), children[1][1])

    def operand(self, children: list[Token]) -> PlacedFormula:
        token = children[0]
        part: Formula
        if token.type == "STRING":
            if not _ISO_DAY.fullmatch(token) or (seconds := seconds_of(_string(token))) is None:
                raise Mistake(
                    'text in a formula is a date, such as "2024-01-31"; a name takes backticks', _offset(token)
                )
            part = DateConstant(_string(token), seconds)
        else:
            part = float(token) if token.type == "UNSIGNED" else Name(_name(token))
        return part, [(part, _offset(token))]

    def operation(self, children: list[Any]) -> PlacedFormula:
        first, operator, second = children
        return _call(operator, [first, second])

    def negative(self, children: list[Any]) -> PlacedFormula:
        sign, operand = children
        if isinstance(operand[0], float):
            return (constant := 0.0 - operand[0]), [(constant, _offset(sign))]
        return _call(sign.update(value="negative"), [operand])

    def call(self, children: list[Any]) -> PlacedFormula:
        function, *arguments = children
        if function == "negative":
            raise Mistake("there is no such function; write a minus sign", _offset(function))
        return _call(function, arguments)

    def linear(self, children: list[Any]) -> Term:
        name, slopes, centre, _, fill, reason = children
        numbers = _numbers("term", slopes)
        because = None if reason is None else _string(reason)
        return Term(_name(name), numbers, float(centre or 0), None if fill is None else float(fill), because)

    def decide(self, children: list[Token]) -> Header:
        return Header(_name(children[0]), decides=True)

    def span(self, children: list[Token]) -> tuple[float, float]:
        return float(children[0]), float(children[1])

    def class_target(self, children: list[Any]) -> Target:
        return Target(_name(children[0]), tuple(map(_value, children[1])), _target_format(children[2]))

    def number_target(self, children: list[Any]) -> Target:
        return Target(_name(children[0]), (), _target_format(children[2]))

    def vote(self, children: list[Any]) -> Header:
        return Header(_name(children[0]), ties=tuple(map(_value, children[1])))

    def rule(self, children: list[Any]) -> RuleLine:
        name, tests, outcome, reason, statistics = children
        values = [_value(token) for token in outcome]
        because = None if reason is None else _string(reason)
        return RuleLine(_name(name), tests, values, outcome[0].start_pos, because, *(statistics or ()))

    def default(self, children: list[Any]) -> RuleLine:
        return self.rule([children[0], [], *children[1:]])

    def counted_statistics(self, children: list[Any]) -> tuple[int | None, Shares, float | None]:
        *counts, shares = children
        given = _settings(counts, lambda word, arguments: {word.value: arguments[0]})
        rows = _count(given["rows"]) if "rows" in given else None
        return rows, shares or [], float(given["weight"]) if "weight" in given else None

    def bare_statistics(self, children: list[Shares]) -> tuple[None, Shares]:
        return None, children[0]

    def share(self, children: list[Token]) -> tuple[Value, float]:
        return _value(children[0]), float(children[1])

    def below(self, children: list[Token]) -> PlacedTest:
        name, operator, number = children
        return Range(_name(name), upper=_bound(operator, number)), _offset(name)

    def above(self, children: list[Token]) -> PlacedTest:
        name, operator, number = children
        return Range(_name(name), lower=_bound(operator, number)), _offset(name)

    def between(self, children: list[Token]) -> PlacedTest:
        low, low_operator, name, high_operator, high = children
        return Range(_name(name), _bound(low_operator, low), _bound(high_operator, high)), _offset(name)

    def members(self, children: list[Any]) -> PlacedTest:
        name, negation, listed = children
        return Members(_name(name), tuple(map(_value, listed or ())), negation is not None), _offset(name)

    def missing(self, children: list[Any]) -> PlacedTest:
        return Missing(_name(children[0]), children[1] is not None), _offset(children[0])

    def widened(self, children: list[Any]) -> PlacedTest:
        (test, offset), *alternatives = children
        if isinstance(test, Missing):
            raise Mistake("'or missing' goes with a comparison or a set, not with a test for missing", offset)
        for (also,) in alternatives:
            if isinstance(also, Token):
                test = replace(test, or_missing=True)
            elif isinstance(test, Range):
                test = replace(test, or_codes=(*test.or_codes, *_numbers("or in", also)))
            else:
                raise Mistake("'or in' adds special codes to a comparison; list them in the set itself", offset)
        return test, offset

    def sum(self, children: list[Any]) -> Sum:
        settings = _settings(children[1:], _sum_setting)
        if "start" not in settings:
            raise Mistake("a sum needs a 'start' line, with one number per score", 0)
        return Sum(**settings)

    def card(self, children: list[Any]) -> Card:
        settings = _settings(children[1:], _card_setting)
        if "base" not in settings:
            raise Mistake("a card needs a 'base' line, with the points that every row starts from", 0)
        if "reasons" in settings and settings.setdefault("rising", settings["reasons"]) != settings.pop("reasons"):
            raise Mistake("the 'reasons' line goes against the 'flag' line, which is enough by itself", 0)
        return Card(**settings)

    def rates(self, children: list[Token]) -> Rates:
        return Rates(children[0].value)

    def made(self, children: list[Any]) -> Entry:
        return Entry("made", _name(children[0]), tuple(map(_value, children[1])))

    def measured(self, children: list[Any]) -> Entry:
        return replace(self.made(children), record="measured")

    def _children(self, children: list[Any]) -> list[Any]:
        return children

    missing_values = clause = codes = also = values = condition = probabilities = setting = _children

    def list(self, children: Any) -> Header:
        name, score, average = children
        slot = None if score is None else _count(score) - 1  # scores count from 1 in the text
        return Header(_name(name), slot, average=None if average is None else float(average))


def _call(function: Token, arguments: list[PlacedFormula]) -> PlacedFormula:
    call = Call(str(function), tuple(formula for formula, _ in arguments))
    places = [*(place for _, inner in arguments for place in inner), (call, _offset(function))]
    if len(places) > MAX_FORMULA_PARTS:
        raise Mistake(f"a formula has at most {MAX_FORMULA_PARTS} parts; split it into several lets", _offset(function))
    return call, places


def _cell_format(clauses: dict[str, Any], missing: list[str]) -> CellFormat | None:
    unit, decimal, pattern = (
        _string(clauses[word]) if word in clauses else "" for word in ("unit", "decimal", "format")
    )
    found = CellFormat(unit, decimal, tuple(missing), pattern)
    return None if found == CellFormat() else found


def _target_format(clauses: dict[str, Any]) -> CellFormat | None:
    listed = clauses.get("missing", ())
    if any(isinstance(item, tuple) for item in listed):
        raise Mistake("only a feature can have a missing range", 0)
    if stray := clauses.keys() & {"special", "ordered", "format"}:
        raise Mistake(f"only a feature takes '{min(stray)}'", 0)
    return _cell_format(clauses, [_string(item) if item.type == "STRING" else str(item) for item in listed])


def _numbers(word: str, tokens: list[Token]) -> tuple[float, ...]:
    if stray := [token for token in tokens if token.type != "NUMBER"]:
        raise Mistake(f"'{word}' takes numbers", _offset(stray[0]))
    return tuple(map(float, tokens))


def _settings(lines: list[Any], read: Callable[[Token, list[Any]], dict[str, Any]]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    seen = set()
    for word, *arguments in lines:
        if word.value in seen:
            raise Mistake(f"'{word}' is given twice", _offset(word))
        seen.add(word.value)
        settings |= read(word, arguments)
    return settings


def _card_setting(word: Token, arguments: list[Token]) -> dict[str, Any]:
    if word.type == "ODDS":
        return dict(zip(("odds", "at", "double"), map(float, arguments), strict=True))
    if word.type == "UNIT":
        return {"unit": float(arguments[0])}
    if word.type == "REASONS":
        return {"reasons": arguments[0] == "rising"}
    points = _value(arguments[-1])
    points = int(points) if isinstance(points, float) and points.is_integer() else points
    if word.type == "BASE":
        return {"base": points}
    return {"flagged": _value(arguments[0]), "below": points, "rising": arguments[1] == "above"}


def _sum_setting(word: Token, arguments: list[Any]) -> dict[str, Any]:
    if word.type in ("START", "BIAS"):
        return {word.value: _numbers(word, arguments[0])}
    if word.type == "EXPOSURE":
        return {"exposure": _name(arguments[0])}
    if word.type == "REASONS":
        return {"reasons": 1 if arguments[0] == "rising" else -1}
    if word.type == "PRECISION":
        return {"float32": arguments[0] == "float32"}
    if word.type == "LINK":
        return {"link": Link(arguments[0]), "slope": float(arguments[1] or 1)}
    if word.type == "CALIBRATE":
        return {"calibration": tuple(map(float, arguments))}
    if word.type == "LABEL":
        return {"cutoff": _bound(*arguments) if len(arguments) == 2 else None}
    return {"divisor" if word.type == "DIVIDE" else "scale": float(arguments[0])}


def _offset(token: Token) -> int:
    return token.start_pos or 0


def _bound(operator: Token, number: Token) -> Bound:
    return Bound(float(number), closed=len(operator) == 2)


def _count(token: Token) -> int:
    if not _WHOLE.fullmatch(token) or int(token) < 0:
        raise Mistake(f"expected a whole number, but found {token[:40]}", _offset(token))
    return int(token)


def _value(token: Token) -> Any:
    if token.type == "STRING":
        return _string(token)
    if token.type == "BOOLEAN":
        return token == "true"
    return int(token) if _WHOLE.fullmatch(token) else float(token)


def _string(token: Token, text: str | None = None) -> str:
    try:
        return str(json.loads(text or token, strict=False))
    except json.JSONDecodeError:
        raise Mistake(r"unknown escape; a backslash is written \\", _offset(token)) from None


def _name(token: Token) -> str:
    if token.type == "NAME":
        return str(token.value)
    as_json = _NAME_ESCAPE.sub(lambda found: {"\\`": "`", '"': '\\"'}.get(found[0], found[0]), token[1:-1])
    return _string(token, f'"{as_json}"')
