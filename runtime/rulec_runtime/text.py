"""How values, tests and conditions are spelled in the rule language."""

import json
import re

from rulec_runtime.elements import Members, Missing, Outcome, Range, Test

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Words that would read as syntax inside a rule, or open a statement at the start of a line.
_RESERVED = frozenset({"if", "then", "else", "and", "or", "not", "in", "is", "missing", "because", "true", "false"})


def number_text(value: float) -> str:
    """The shortest decimal that reads back as the same double."""
    text = repr(float(value))
    return text if text == "-0.0" else text.removesuffix(".0")


def string_text(value: str) -> str:
    """A JSON string in which whatever a reader could not see is escaped."""
    text = json.dumps(value, ensure_ascii=False)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)


def name_text(name: str) -> str:
    if _PLAIN_NAME.fullmatch(name) and name not in _RESERVED:
        return name
    return "`" + string_text(name)[1:-1].replace('\\"', '"').replace("`", "\\`") + "`"


def value_text(value: Outcome) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(number_text, value))
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return string_text(value)
    return str(value) if isinstance(value, int) else number_text(value)


def plain_text(value: Outcome) -> str:
    """A value as it stands in a table cell: text has no quotes."""
    return value if isinstance(value, str) else value_text(value)


def format_test(test: Test) -> str:
    name = name_text(test.feature)
    if isinstance(test, Missing):
        return f"{name} is not missing" if test.negated else f"{name} is missing"
    text = _members_text(name, test) if isinstance(test, Members) else _range_text(name, test)
    also = " or missing" * test.or_missing
    if isinstance(test, Range) and test.or_codes:
        also += f" or in {{{value_text(test.or_codes)}}}"
    return f"({text}{also})" if also else text


def format_condition(tests: tuple[Test, ...]) -> str:
    return " and ".join(map(format_test, tests))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def without_empty_columns(rows: list[list[str]]) -> list[list[str]]:
    """The first row is the header, which does not fill a column."""
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*filled, strict=True)]


def share_text(value: float, style: str) -> str:
    """In a style such as ".2f" or ".1%". Rounding never turns "nearly all" into "all", or "a few" into "none"."""
    text, step = format(value, style), 10.0 ** -(int(style[:-1].partition(".")[2]) + 2 * style.endswith("%"))
    if text == format(1, style) and value < 1 - 1e-12:
        return f">{1 - step:{style}}"
    return f"<{step:{style}}" if text == format(0, style) and value > 1e-12 else text


def _members_text(name: str, test: Members) -> str:
    members = ", ".join(map(value_text, test.members))
    return f"{name} {'not in' if test.negated else 'in'} {{{members}}}"


def _range_text(name: str, test: Range) -> str:
    lower, upper = test.lower, test.upper
    below = f" {'<=' if upper.closed else '<'} {number_text(upper.value)}" if upper else ""
    if lower is None:
        return name + below
    if upper is None:
        return f"{name} {'>=' if lower.closed else '>'} {number_text(lower.value)}"
    return f"{number_text(lower.value)} {'<=' if lower.closed else '<'} {name}{below}"
