"""Splits as they stand in a decisions file, and as an expert types them."""

import re
from collections.abc import Sequence
from typing import NoReturn

from rulec.base.names import nearest, suggestion
from rulec.language.parser import parse
from rulec.language.printer import dumps
from rulec.language.problems import LanguageError
from rulec.tables.table import Table
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Members, Program, Rule, RuleList, Target, Test
from rulec_runtime.text import name_text, plain_text, value_text

_FORM = 'a split is one test with one bound or set, such as: age <= 30, colour in {"red"} or age is missing'
_OPERATOR = r"\s*[<>=!]|\s+(?:in|is|not)\b"


def read_splits(texts: Sequence[str], table: Table) -> list[Test]:
    """They are parsed as the rules of a program over the table's features, so they get its checks and messages."""
    if not all(text.strip() and len(text.split("\n")) == 1 for text in texts):
        raise RulecError(_FORM)
    empty = Program(table.features, Target("side", (0, 1)), (RuleList("splits", (), Rule("right", (), 1)),))
    declarations, default = dumps(empty).rstrip().rsplit("\n", 1)
    lines = [f"  left{place}: if {text} then 0" for place, text in enumerate(texts)]
    try:
        rules = parse("\n".join([declarations, *lines, default])).rules
    except LanguageError as error:
        message = error.problems[0].message.removesuffix("; declare it with a 'feature' line")
        # The user typed no `then`, so a message about one would only puzzle.
        raise RulecError(_FORM if "'then'" in message else f"cannot read the split: {message}") from None
    if any(rule.length != 1 for rule in rules):
        raise RulecError(_FORM)
    return [rule.tests[0] for rule in rules]


def readable_splits(texts: Sequence[str], table: Table) -> dict[str, Test]:
    """Without those whose column is gone, or has become one of another kind."""
    try:
        return dict(zip(texts, read_splits(texts, table), strict=True)) if texts else {}
    except RulecError:
        half = len(texts) // 2
        return readable_splits(texts[:half], table) | readable_splits(texts[half:], table) if half else {}


def typed_split(text: str, table: Table) -> Test | str:
    """A test, or just the name of a column. Names need no backticks here, and `==` or `!=` tests a category."""
    text = text.strip()
    spellings = {spelling: name for name in table for spelling in (name_text(name), name)}
    if text in spellings:
        return spellings[text]
    opening, rest = ("(", text[1:].lstrip()) if text.startswith("(") else ("", text)
    leading = [own for own in spellings if rest.startswith(own) and re.match(_OPERATOR, rest[len(own) :])]
    if leading:
        spelling = max(leading, key=len)
        name, rest = spellings[spelling], rest[len(spelling) :].strip()
        text = f"{opening}{name_text(name)} {_with_set(name, rest, table)}"
    elif rest and rest[0] != "-" and not rest[0].isdigit():
        typed = re.split(_OPERATOR, rest)[0].strip("`")
        if typed not in table and not any(typed.startswith(f"{own} ") for own in spellings):
            match = nearest(typed, table)
            raise RulecError(f"there is no column {typed!r}; " + (f"did you mean {match}?" if match else _FORM))
    [test] = read_splits([text], table)
    _require_known_members(test, table)
    return test


def _with_set(name: str, rest: str, table: Table) -> str:
    """What follows the column's name, with a test of equality written as a set."""
    feature = table.position[name]
    equality = re.fullmatch(r"(==?|!=)\s*(.+?)( or missing\s*\))?", rest)
    if not table.is_categorical[feature] and (equality or re.match(r"(not\s+)?in\b", rest)):
        value = number[0] if (number := re.search(r"-?[\d.]+", rest)) else "1"
        raise RulecError(
            f"{name} holds numbers, so split it at a bound, such as {name} <= {value}; "
            f"to pick single values, make it a category with --categorical {name}"
        )
    if not equality:
        return rest
    sign, value, ending = equality.groups("")
    members = {plain_text(level): value_text(level) for level in table.levels[feature]}
    bare = value.strip("\"'")
    return f"{'not in' if sign == '!=' else 'in'} {{{members.get(bare) or _unknown(name, bare, table)}}}{ending}"


def _require_known_members(test: Test, table: Table) -> None:
    """A category that no row has is most likely a slip of the pen."""
    for member in test.members if isinstance(test, Members) else ():
        if member not in table.levels[table.position[test.feature]]:
            _unknown(test.feature, plain_text(member), table)


def _unknown(name: str, text: str, table: Table) -> NoReturn:
    advice = suggestion(text, map(plain_text, table.levels[table.position[name]]))
    raise RulecError(f"column {name!r} has no category {text!r}{advice}")
