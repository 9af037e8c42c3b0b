"""Cut text into statements, and parse each with the Lark grammar."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from lark import Lark, Token, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from rulec.base.names import suggestion
from rulec.language.transformer import Mistake, RuleLine, Statement, ToStatement
from rulec_runtime.ir import Test

_OPENERS = (
    "rules",
    "feature",
    "target",
    "list",
    "vote",
    "let",
    "term",
    "decide",
    "sum",
    "note",
    "curve",
    "seen",
    "cuts",
    "card",
    "rates",
    "made",
    "measured",
)
_LINE = re.compile(r"^([^\S\n]*)([^\s#][^\n]*)", re.MULTILINE)
_SURE_START = re.compile(
    rf"(\w+|`[^`\\]*(\\.[^`\\]*)*`)(\s*:|\s+(if|else)\b)|({'|'.join(_OPENERS)})\b(?!\s*([<>]|(not\s+in|in|is)\b))"
)
_CONTINUATION = re.compile(
    r"""(and|or|then|because|start|precision|divide|scale|bias|link|calibrate|label|base|odds|flag|unit|exposure|reasons|special|ordered)\b|[]\[})"]"""
)
_WORDS = {
    "NUMBER": "a number",
    "STRING": "text in double quotes",
    "NAME": "a name",
    "QUOTED_NAME": "a name",
    "BOOLEAN": "true or false",
    "NUMBER_KIND": "'number'",
    "SET_KIND": "'category', 'integer category', 'boolean'",
    "DATE_KIND": "'date', 'timestamp'",
    "UNSIGNED": "a number",
    "SIDE": "'below', 'above'",
    "DIRECTION": "rising or falling",
    "LESS": "'<', '<='",
    "GREATER": "'>', '>='",
    "PRECISION_NAME": "float32 or float64",
    "LINK_NAME": "identity, logistic, softmax, exp, square or none",
    "RATES_NAME": "labels or model",
    "$END": "the end of the line",
}
_FORMULA_HINT = "a formula has + - * /, brackets and functions, and a name with other signs takes `backticks`"
_HINTS = {
    "=": 'write equality as colour in {"red"} or, for a number, as 3 <= x <= 3',
    "!": 'write inequality as a set, such as: colour not in {"red"}',
    "'": "text takes double quotes",
    "“": "text takes plain double quotes",
    "&": "join tests with 'and'",
    "|": "write each alternative as a rule of its own",
    '"': "this text has no closing quote",
    "`": "this name has no closing backtick",
}


def split_statements(text: str) -> Iterator[tuple[int, str]]:
    """Each statement with its offset. One goes on over lines that are indented deeper."""
    start, end, indent = -1, 0, 0
    for line in _LINE.finditer(text):
        depth, words = len(line[1]), line[2]
        if start < 0 or _SURE_START.match(words) or (depth <= indent and not _CONTINUATION.match(words)):
            if start >= 0:
                yield start, text[start:end]
            start, indent = line.start(2), depth
        end = line.end()
    if start >= 0:
        yield start, text[start:end]


class TreeRules:
    """Parses the rules of a whole model, which are the same few tests again and again.

    The grammar reads each distinct test, and its terminals match the id and the numbers. Whatever does not
    fit that plain shape, and so every mistake, is left to `parse_statement`.
    """

    def __init__(self) -> None:
        self._tests: dict[str, Test] = {}

    def parse(self, text: str) -> Statement:
        if (parts := _plain_rule().fullmatch(text)) is None:
            return parse_statement(text)
        tests, offset = [], parts.start(2)
        for words in parts[2].split(" and ") if parts[2] else ():
            if words not in self._tests:
                try:
                    self._tests[words] = _parser().parse(words, start="term")[0]  # type: ignore[index]
                except (UnexpectedInput, Mistake):  # such as a category that holds " and "
                    return parse_statement(text)
            tests.append((self._tests[words], offset))
            offset += len(words) + len(" and ")
        return RuleLine(
            parts[1],
            tests,
            list(map(float, parts[3].split(", "))),
            parts.start(3),
            None,
            weight=float(parts[4]) if parts[4] else None,
        )


@cache
def _plain_rule() -> re.Pattern[str]:
    name, number = (
        re.sub(r"\((?!\?)", "(?:", _parser().get_terminal(terminal).pattern.value) for terminal in ("NAME", "NUMBER")
    )
    number = rf"(?!-0+(?:,|$)){number}"  # a whole -0 is plain zero
    return re.compile(rf"({name}): (?:if ([^#\n]+) then|else) ({number}(?:, {number})*)(?: \[weight ({number})\])?")


def parse_statement(text: str) -> Statement:
    """Raises `Mistake`, with an offset into `text`."""
    try:
        statement: Statement = _parser().parse(text, start="start")  # type: ignore[assignment]
    except UnexpectedInput as error:
        raise _explain(error, text) from None
    return statement


@cache
def _parser() -> Lark:
    grammar = files("rulec_grammar").joinpath("rules.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", transformer=ToStatement(), start=["start", "term"])


def _explain(error: UnexpectedInput, text: str) -> Mistake:
    assert isinstance(error, UnexpectedToken | UnexpectedCharacters)
    token: Token | None = error.token if isinstance(error, UnexpectedToken) else None
    accepted = error.interactive_parser.accepts()
    expected = _listing(sorted({_describe(terminal) for terminal in accepted}))
    if token is not None and token.type == "$END":
        return Mistake(f"the line ends too early: expected {expected}", token.end_pos or 0)
    offset = error.pos_in_stream or 0
    word = re.match(r"\w{1,40}|.", text[offset:], re.DOTALL)
    found = token[:40] if token is not None else word[0] if word else ""
    first_word = text.split(maxsplit=1)[0]
    if accepted == {"COLON"} and found not in ("if", "else"):
        if first_word in ("if", "else"):
            return Mistake(f"a rule starts with an id and a colon, such as: r1: {first_word} ...", 0)
        return Mistake(f"{first_word[:40]!r} does not start a statement{suggestion(first_word[:40], _OPENERS)}", 0)
    hint = _HINTS["|"] if accepted == {"MISSING", "_IN"} and text[:offset].rstrip().endswith(" or") else None
    if token is None or found == "=":
        hint = _FORMULA_HINT if first_word == "let" else _HINTS.get(found)
    return Mistake(f"expected {expected}, but found {found!r}" + (f"; {hint}" if hint else ""), offset)


def _describe(terminal: str) -> str:
    if terminal in _WORDS:
        return _WORDS[terminal]
    pattern = _parser().get_terminal(terminal).pattern
    return repr(pattern.value if pattern.type == "str" else terminal.strip("_").lower())


def _listing(items: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
