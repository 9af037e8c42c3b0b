"""Names, literals and tests in Java. The source is ASCII, since `\\u` escapes act before lexing."""

import re
from collections.abc import Sequence
from itertools import count, islice

import numpy as np

from rulec.targets.flow import Flow, Value
from rulec.targets.java.layout import Layout
from rulec.targets.spelling import Writer, array, comparisons, identifiers, name_words, opposite_comparison, split_codes
from rulec_runtime.errors import RulecError
from rulec_runtime.ir import Feature, Kind, Label, Members, Missing, Range, Test
from rulec_runtime.outputs import Type, type_of

JAVA_TYPES = {Type.NUMBER: "double", Type.WHOLE: "int", Type.LARGE: "long", Type.TEXT: "String", Type.TRUTH: "boolean"}

_FIELD_TYPES = {
    Kind.CATEGORY: "String",
    Kind.BOOLEAN: "Boolean",
    Kind.DATE: "LocalDate",
    Kind.TIMESTAMP: "LocalDateTime",
}
KEYWORDS = frozenset(
    """abstract assert boolean break byte case catch char class const continue default do double else enum extends
    false final finally float for goto if implements import instanceof int interface long native new null package
    private protected public return short static strictfp super switch synchronized this throw throws transient true
    try void volatile while""".split()  # noqa: SIM905
)
_CLASSES_IN_USE = re.compile(
    r"Arrays|Boolean|Collections|Double|Explanation|HashSet|IllegalArgumentException|Integer|LinkedHashMap|List|Long|LocalDate(Time)?"
    r"|Map|Math|Number|Object|Override|Pattern|Row|Set|String|ThreadLocal|(Constants|Rules)\d+"
)
_NEEDS_ESCAPE = re.compile(r'[^ -~]|["\\]')
_ESCAPES = {"\n": "\\n", "\r": "\\r", '"': '\\"', "\\": "\\\\"}
_MOST_INLINE_MEMBERS = 2
_MOST_LISTED_VALUES = 16  # a longer array costs too much bytecode, and is read from text when the class loads
_LONGEST_TABLE = 200  # that is listed, since a reader looks things up in it
_PACKED_CHARACTERS = 5_000  # per string constant, which holds at most 65,535 bytes
_COMPARISON_BYTES = 13


def class_name(name: str) -> str:
    joined = "".join(word[0].upper() + word[1:] for word in name_words(name, "Java"))
    if _CLASSES_IN_USE.fullmatch(joined):
        raise RulecError(f"the generated Java uses a class named {joined} itself; choose another name")
    return joined


def checked_package(package: str | None) -> str | None:
    parts = [] if package is None else package.split(".")
    if not all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", part) and part not in KEYWORDS for part in parts):
        raise RulecError(f"{package!r} is not a Java package name, such as com.example.risk")
    return package


def string(text: str | None) -> str:
    if text is None:
        return "null"
    return '"' + _NEEDS_ESCAPE.sub(_escaped, text) + '"'


def _escaped(match: re.Match[str]) -> str:
    units = memoryview(match[0].encode("utf-16")[2:]).cast("H")
    return _ESCAPES.get(match[0]) or "".join(f"\\u{unit:04x}" for unit in units)


def field_type(feature: Feature) -> str:
    return _FIELD_TYPES.get(feature.kind, "double")


def single(value: float) -> str:
    return f"{np.float32(value)!s}f"


def _packed(text: str) -> str:
    return ", ".join(string(text[at : at + _PACKED_CHARACTERS]) for at in range(0, len(text), _PACKED_CHARACTERS))


class Spelling(Writer):
    """Writes values and tests over a `Row` named `row`, and declares the constants that they need."""

    margin = " " * 16
    nan = "Double.NaN"
    operators = {  # noqa: RUF012
        "number": "(double) {}",
        "abs": "Math.abs({})",
        "min": "Math.min({}, {})",
        "max": "Math.max({}, {})",
        "exp": "Math.exp({})",
        "floor": "Math.floor({})",
        "missing": "Double.isNaN({})",
        "year": "({0} == null ? Double.NaN : {0}.getYear())",
        "month": "({0} == null ? Double.NaN : {0}.getMonthValue())",
        "day": "({0} == null ? Double.NaN : {0}.getDayOfMonth())",
        "hour": "({0} == null ? Double.NaN : {0}.getHour())",
        "day_number": "({0} == null ? Double.NaN : {0}.getLong(java.time.temporal.ChronoField.EPOCH_DAY))",
    }

    def __init__(self, flow: Flow, layout: Layout) -> None:
        super().__init__(flow, ["row", "totals", "i", "passes", "found"])
        self.field = identifiers((feature.name for feature in flow.declared), reserved=KEYWORDS)
        # A column with further values that mean missing is read through a method that maps them.
        self.names = {
            column.name: f"row.{self.field[column.name]}"
            + "OrMissing()" * bool(column.missing_ranges or column.missing_members)
            for column in flow.inputs
        }
        self._layout = layout
        self._sets: dict[tuple[Kind, tuple[Label, ...]], str] = {}
        self._tests: dict[int, str] = {}  # by identity: a whole model repeats a few tests, which are slow to hash

    def literal(self, value: Value) -> str:
        if value is None or isinstance(value, str):
            return string(value)
        return repr(value).lower() + "L" * (type_of([value]) is Type.LARGE)

    def table(self, stem: str, values: Sequence[Value], value_type: Type) -> str:
        """Declare a constant array. Gives the expression for its item at the position {}."""
        java_type = JAVA_TYPES[value_type]
        if len(values) <= _LONGEST_TABLE:
            items = array(self.literals(values), "{", "}", "    ")
            return self._layout.constant(f"{java_type}[]", stem, items, 8 * len(values)) + "[{}]"
        if value_type is Type.TEXT:
            texts = self.texts(values)  # type: ignore[arg-type]
            return self._layout.constant("String[]", stem, texts, len(texts) // 500) + "[{}]"
        numbers = self.numbers([float(value) for value in values])  # type: ignore[arg-type]
        item = self._layout.constant("double[]", stem, numbers, len(numbers) // 500) + "[{}]"
        return {Type.NUMBER: item, Type.TRUTH: f"{item} != 0"}.get(value_type, f"({java_type}) {item}")

    def numbers(self, values: Sequence[float], listed: bool = True) -> str:
        """An expression of type double[]."""
        text = " ".join(map(repr, values))
        if listed and len(values) <= _MOST_LISTED_VALUES and "inf" not in text:
            return "new double[] {" + text.replace(" ", ", ") + "}"
        self.uses.add("numbers")
        return f"numbers({_packed(text.replace('inf', 'Infinity'))})"

    def texts(self, texts: Sequence[str | None]) -> str:
        """The arguments for a parameter of type `String...`."""
        if len(texts) <= _MOST_LISTED_VALUES:
            return ", ".join(map(string, texts))
        self.uses.add("texts")
        used = set("".join(filter(None, texts)))
        separator, null = islice((char for code in count(ord("|")) if (char := chr(code)) not in used), 2)
        joined = separator.join(null if text is None else text for text in texts)
        return f"texts({string(separator)}, {string(null)}, {_packed(joined)})"

    def test(self, test: Test) -> str:
        if id(test) not in self._tests:
            self._tests[id(test)] = self._test(test)
        return self._tests[id(test)]

    def _test(self, test: Test) -> str:
        if parts := split_codes(test):
            return f"({' || '.join(map(self._test, parts))})"
        feature = self.flow.tested[test.feature]
        x = self.names[test.feature]
        is_double = feature.kind in (Kind.NUMBER, Kind.INTEGER)
        missing, present = (
            (f"Double.isNaN({x})", f"!Double.isNaN({x})") if is_double else (f"{x} == null", f"{x} != null")
        )
        if isinstance(test, Missing):
            return present if test.negated else missing
        if isinstance(test, Members):
            holds = self.among(x, feature.kind, test.members)
            if test.negated:
                return f"!{holds}" if test.or_missing else f"{present} && !{holds}"
        elif self.flow.total and (opposite := opposite_comparison(test, repr)):
            return f"!({x} {opposite})"
        else:
            holds = " && ".join(f"{x} {comparison}" for comparison in comparisons(test, repr))
        return f"({holds} || {missing})" if test.or_missing else holds

    def among(self, x: str, kind: Kind, members: tuple[Label, ...]) -> str:
        """False for a missing value."""
        members = tuple(dict.fromkeys(members))
        if len(members) > _MOST_INLINE_MEMBERS:
            if (kind, members) not in self._sets:
                self._sets[kind, members] = self._declare_set(kind, members)
            name = self._sets[kind, members]
            return f"{name}.contains({x})" if kind is Kind.CATEGORY else f"among({name}, {x})"
        if kind in (Kind.INTEGER, Kind.NUMBER):
            return "(" + (" || ".join(f"{x} == {float(member)!r}" for member in members) or "false") + ")"
        texts = (string(m) if isinstance(m, str) else f"Boolean.{str(m).upper()}" for m in members)
        checks = [f"{text}.equals({x})" for text in texts]
        return checks[0] if len(checks) == 1 else f"({' || '.join(checks) or 'false'})"

    def _declare_set(self, kind: Kind, members: tuple[Label, ...]) -> str:
        size = 8 * min(len(members), _MOST_LISTED_VALUES) + sum(len(str(m)) + 3 for m in members) // 500
        if kind in (Kind.INTEGER, Kind.NUMBER):
            self.uses.add("among")
            return self._layout.constant("double[]", "CODES", self.numbers(sorted(map(float, members))), size)
        self.uses.add("setOf")
        return self._layout.constant("Set<String>", "SET", f"setOf({self.texts(list(map(str, members)))})", size)


def bytecode_size(tests: Sequence[Test]) -> int:
    """An upper bound on the bytecode of a condition."""
    return _COMPARISON_BYTES * sum(map(_comparison_count, tests))


def _comparison_count(test: Test) -> int:
    if isinstance(test, Range):
        return bool(test.lower) + bool(test.upper) + test.or_missing + min(len(test.or_codes), _MOST_INLINE_MEMBERS)
    return 1 if isinstance(test, Missing) else _MOST_INLINE_MEMBERS + 1
