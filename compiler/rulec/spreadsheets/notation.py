"""What the text of a bin says, as scorecardpy, toad, optbinning and people write it."""

import ast
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from rulec.tables.amounts import amount_of

QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""

_DIGITS = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_INFINITY = r"[-+]?(?:inf(?:inity)?|∞)"
_EDGE = rf"({_DIGITS}|{_INFINITY})"
_AMOUNT = rf"([-+]?[$€£]?(?:\d+(?:[.,]\d+)*|\.\d+)(?:e[-+]?\d+)?|{_INFINITY})"
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "−": "-", "–": "-", "—": "-", "\xa0": " "})
_WORDS = {
    r"(?:under|below|less than) (.*)": r"<\1",
    r"(?:up to|at most) (.*)": r"<=\1",
    r"(?:over|above|more than) (.*)": r">\1",
    r"at least (.*)": r">=\1",
    r"(.*) (?:or|and) (?:less|fewer|under|below)": r"<=\1",
    r"(.*) (?:or|and) (?:more|over|above|up|older)": r">=\1",
}


@dataclass(frozen=True)
class End:
    """`closed` is None where the text does not say. The true edge lies within `slack` of the printed one."""

    value: float
    closed: bool | None = None
    slack: float = 0.0


@dataclass(frozen=True)
class Interval:
    low: End = End(-math.inf)
    high: End = End(math.inf)

    @property
    def is_point(self) -> bool:
        return self.low.value == self.high.value


def bracketed(text: str) -> Interval | None:
    """Such as [1.0,inf), (1, 2] or [-inf ~ 60)."""
    found = re.fullmatch(rf"([\[(\]]) ?{_EDGE} ?[,~;] ?{_EDGE} ?([\])\[])", _plain(text))
    if not found:
        return None
    return Interval(_printed(found[2], found[1] == "["), _printed(found[3], found[4] == "]"))


def _printed(text: str, closed: bool) -> End:
    """pandas labels a large edge with four digits, as in 1.272e+04."""
    is_cut = re.fullmatch(r"-?\d(\.\d{1,3})?e\+0\d", text)
    slack = 0.0005 * 10 ** Decimal(text).adjusted() if is_cut else 0.0
    return End(float(text.replace("∞", "inf")), closed, slack)


def interval(text: str, variable: str, decimal: str) -> Interval | None:
    """Also as a person writes one: 18-25, 65+, under 30, 25 <= age < 40, or a single number."""
    if found := bracketed(text):
        return found
    text = re.sub(rf"(?<!\w)(?:{re.escape(_plain(variable))}|x)(?= ?[<>=])|(?<=[<>=]) ?x$", "@", _plain(text))
    for words, signs in _WORDS.items():
        text = re.sub(f"^{words}$", signs, text)
    text = text.replace(" ", "")

    def end(digits: str, closed: bool | None = None) -> End:
        if re.fullmatch(_INFINITY, digits):
            return End(float(digits.replace("∞", "inf")))
        amount = amount_of(digits)
        return End(amount.by("." if amount.marks == "." else decimal), closed)

    result = None
    if found_ends := re.fullmatch(rf"{_AMOUNT}(?:-|to|~|\.\.){_AMOUNT}", text):
        result = Interval(end(found_ends[1]), end(found_ends[2]))
    elif found_ends := re.fullmatch(rf"{_AMOUNT}(?:<(=?)@|-|to)<(=?){_AMOUNT}", text):
        low_closed = None if found_ends[2] is None else bool(found_ends[2])
        result = Interval(end(found_ends[1], low_closed), end(found_ends[4], bool(found_ends[3])))
    elif found_ends := re.fullmatch(rf"@?>(=?){_AMOUNT}(?:(?:and|&|,)@?<(=?){_AMOUNT})?", text):
        high = end(found_ends[4], bool(found_ends[3])) if found_ends[4] else End(math.inf)
        result = Interval(end(found_ends[2], bool(found_ends[1])), high)
    elif found_ends := re.fullmatch(rf"@?<(=?){_AMOUNT}", text):
        result = Interval(high=end(found_ends[2], bool(found_ends[1])))
    elif found_ends := re.fullmatch(rf"{_AMOUNT}\+|\+{_AMOUNT}", text):
        result = Interval(end(found_ends[1] or found_ends[2]))
    elif found_ends := re.fullmatch(rf"(?:@?==?)?{_AMOUNT}", text):
        result = Interval(end(found_ends[1], True), end(found_ends[1], True))
    return None if result is None or math.isnan(result.low.value) or math.isnan(result.high.value) else result


def enclosed_members(text: str) -> list[tuple[str, bool]] | None:
    """Those of {"a", "b"} or of an array as Python, NumPy or pandas print it, each with whether it was quoted."""
    array, *footer = re.split(r"(?<=\])\s+(?:Length:|Categories \()", text)
    if not (found := re.fullmatch(r"(?:<\w+>\s*)?[\[{](.*)[\]}]", array, re.DOTALL)):
        return None
    if footer and found[1].lstrip().startswith("'"):  # pandas escapes no quote, and leaves out the middle of many
        members = re.split(r"',\s+(?:(\.\.\.)\s+)?'", found[1].strip()[1:-1])
        return [(member, member != "...") for member in members if member is not None]
    inside = re.sub(rf"np\.\w+\(({QUOTED}|[^)]*)\)", r"\1", found[1])
    bare = r"[^,\s][^,]*" if "," in re.sub(QUOTED, "", inside) or text.startswith("{") else r"\S+"
    return [unquoted(member.strip()) for member in re.findall(rf"{QUOTED}|{bare}", inside)]


def unquoted(text: str) -> tuple[str, bool]:
    with suppress(SyntaxError, ValueError):
        if re.fullmatch(QUOTED, text):
            return str(ast.literal_eval(text)), True
    return text, False


def _plain(text: str) -> str:
    return " ".join(text.translate(_SIGNS).casefold().split())
