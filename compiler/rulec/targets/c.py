"""The C target: one C99 file that allocates nothing, and also compiles as C++."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from rulec.targets.braces import BracedWriter
from rulec.targets.c_blocks import plan_blocks
from rulec.targets.flow import Contributions, FirstMatch, Flow, Let, Step, TopK, Total, Value, Variable
from rulec.targets.settings import CodeOptions
from rulec.targets.spelling import comment, identifiers, name_words, output_field, render
from rulec_runtime.ir import Feature, Kind, Label, Members
from rulec_runtime.outputs import Output, Type
from rulec_runtime.text import value_text

_RESERVED = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
    co_await co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue decltype
    default delete do double dynamic_cast else enum errno explicit export extern false float for friend goto i386 if
    imaginary inline int linux long math_errhandling mutable namespace new noexcept noreturn not not_eq nullptr operator
    or or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef typeid
    typename typeof typeof_unqual union unix unsigned using virtual void volatile wchar_t while xor xor_eq
    """.split()  # noqa: SIM905
)
_LIKE_A_MACRO = re.compile(r"[^a-z]+|M_[^a-z]+(l|f\d*x?)")
_OWN_NAMES = "x i row totals answer values found passes passed bit add_up day_number take_largest read_values".split()  # noqa: SIM905
_PUBLIC = """row answer classes predict explain predict_batch explain_batch
    contributions contribute contribute_batch columns base""".split()  # noqa: SIM905
_TESTS_AT_ONCE = 32
_LANES = 16  # rows whose contributions are worked out together
_ESCAPES = {ord("\n"): "\\n", ord('"'): '\\"', ord("\\"): "\\\\"}
_TYPES = {Type.NUMBER: "double", Type.WHOLE: "long", Type.LARGE: "long long", Type.TRUTH: "bool"}


def input_type(feature: Feature) -> str:
    if feature.kind.is_date:
        return "const struct tm *"
    return "const char *" if feature.kind is Kind.CATEGORY else "double"


def output_type(output: Output) -> str:
    is_class = output.name == "prediction" and output.type is Type.WHOLE
    return _TYPES.get(Type.LARGE if is_class else output.type, "const char *")


def generate(flow: Flow, options: CodeOptions) -> str:
    stem = "_".join(name_words(options.name, "C"))
    prefix = stem.lower()
    writer = _Writer(flow, [f"{prefix}_{name}" for name in _PUBLIC])
    total = writer.total()
    contributing = flow.contributions and _contributing(flow.contributions, writer)
    blocks = plan_blocks(flow, writer.levels, writer.literal)
    fields = {}
    answer = []
    for output, value in flow.outputs.items():
        name = output.part if output.is_grouped else output_field(output.name, _RESERVED, "C")
        size, place = (f"[{len(flow.grouped(name))}]", f"[{output.place}]") if output.is_grouped else ("", "")
        fields[name] = _declared(output_type(output), name + size)
        answer.append(f"answer.{name}{place} = {writer.expression(value)};")
    return render(
        "c/model.c.j2",
        flow=flow,
        writer=writer,
        stem=stem,
        prefix=prefix,
        label_type=_declared(output_type(next(iter(flow.outputs))), ""),
        inputs=list(map(writer.input, flow.inputs)),
        fields=fields,
        answer=answer,
        total=total,
        blocks=blocks,
        contributing=contributing,
        sets=[
            {
                "constant": constant,
                "members": writer.array(map(writer.literal, sorted(writer.number(name, one) for one in members))),
                "comment": comment(", ".join(map(value_text, sorted(members)))) if name in writer.levels else "",
            }
            for (name, members), constant in writer.sets.items()
        ],
        named_levels={writer.level_names[key]: int(writer.number(*key)) for key in writer.named},
    )


def _contributing(contributions: Contributions, writer: BracedWriter) -> dict[str, Any]:
    def item(value: Any) -> str:
        return "{" + ", ".join(map(repr, value)) + "}" if isinstance(value, tuple) else writer.literal(value)

    columns = len(contributions.attribution.columns)
    points = max((tree[-1] for tree in contributions.trees), default=0)
    functions = math.ceil(len(contributions.conditions) / _TESTS_AT_ONCE)
    vectors = 2 * columns + (contributions.depth + 1) * (2 * points + 10)
    stack_bytes = 8 * _LANES * vectors + 24 * columns + 3 * len(contributions.conditions)
    return {
        "additions": [(score, column, writer.expression(value)) for score, column, value in contributions.additions],
        "conditions": [writer.condition(tests, writer.unit) for tests in contributions.conditions],
        "table": lambda items: writer.array(map(item, items)),
        "columns": max(columns, 1),  # C has no empty arrays
        "tests_at_once": _TESTS_AT_ONCE,
        "functions": [f"tests_{number + 1}" for number in range(functions)],
        "test_room": functions * _TESTS_AT_ONCE,
        "lanes": _LANES,
        "bits": [tuple(number >> bit & 1 for bit in range(4)) for number in range(16)],
        "points": points,
        "stack_kilobytes": stack_bytes // 1024 + 2,
    }


class _Writer(BracedWriter):
    """Every value is read as a double. Text becomes its position among the texts that the rules name."""

    unit = "    "
    nan = "NAN"
    brackets = "{}"
    record = "x->"
    equals = "=="
    differs = "!="
    operators = {  # noqa: RUF012
        "*": "product({}, {})",
        "number": "(double) {}",
        "abs": "fabs({})",
        "min": "smaller({}, {})",
        "max": "larger({}, {})",
        "missing": "isnan({})",
        "year": "({0} ? {0}->tm_year + 1900.0 : NAN)",
        "month": "({0} ? {0}->tm_mon + 1.0 : NAN)",
        "day": "({0} ? {0}->tm_mday + 0.0 : NAN)",
        "hour": "({0} ? {0}->tm_hour + 0.0 : NAN)",
        "day_number": "day_number({})",
    }

    def __init__(self, flow: Flow, public: Iterable[str]) -> None:
        fields = _fields(list(flow.tested))
        texts = {column.name: set(column.missing_members) for column in flow.inputs if column.kind is Kind.CATEGORY}
        for test in (test for match in flow.matches() for rule in match.rules.rules for test in rule.tests):
            if isinstance(test, Members) and test.feature in texts:
                texts[test.feature].update(test.members)
        # The order of code points is that of their UTF-8 bytes, by which strcmp goes.
        self.levels = {name: {str(text): at for at, text in enumerate(sorted(found))} for name, found in texts.items()}
        phrases = {(name, text): f"LEVEL {fields[name]} {text}" for name in texts for text in self.levels[name]}
        constants = identifiers(phrases.values())
        self.level_names = {key: constants[phrase] for key, phrase in phrases.items()}
        self.named: dict[tuple[str, str], None] = {}
        self._single = bool(flow.total and flow.total.single)
        super().__init__(flow, fields, [*public, *constants.values(), *_OWN_NAMES])

    def number(self, feature: str, member: Label) -> float:
        return float(self.levels[feature][member] if isinstance(member, str) else member)

    def literal(self, value: Value) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, str):
            return _string(value)
        if isinstance(value, float):
            return repr(value).replace("inf", "HUGE_VAL") if math.isinf(value) else repr(value)
        return value_text(value)

    def addend(self, value: Any) -> str:
        return f"{np.float32(value)!s}f" if self._single else repr(value)

    def missing(self, feature: str, negated: bool = False) -> str:
        return f"{'!' * negated}isnan(x->{self.fields[feature]})"

    def member(self, feature: str, member: Label) -> str:
        if not isinstance(member, str):
            return repr(int(member) if isinstance(member, bool) else member)
        self.named[feature, member] = None
        return self.level_names[feature, member]

    def among(self, value: str, constant: str) -> str:
        return f"among({value}, {constant}, COUNT({constant}))"

    def declaration(self, variable: Variable, name: str) -> str:
        return _declared(_TYPES.get(variable.type, "const char *"), name)

    def constant(self, variable: Variable, value: str) -> str:
        const = "const " * (variable.type is not Type.TEXT)
        return f"{const}{self.declaration(variable, self.names[variable.name])} = {value};"

    def pick(self, match: FirstMatch, name: str, function: str, table: str) -> tuple[str, str]:
        return f"const int {name} = {function}(&x);", f"{table}[{name}]"

    def add_up(self, total: Total) -> list[str]:
        return ["addend totals[COUNT(START)];", "add_up(&x, totals);"]

    def contest(self, step: TopK, values: str, labels: str) -> tuple[list[str], str]:
        numbers = (
            self.expression(value) if value.type is Type.NUMBER else f"(double) {self.expression(value, 4)}"
            for value in step.values
        )
        return [
            f"double {values}[] = {self.array(numbers, 1)};",
            f"{self.declaration(step.results[0], labels)}[] = {self.expressions(step.labels)};",
        ], f"{labels}[take_largest({values}, COUNT({values}))]"

    def reads(self, steps: Iterable[Step]) -> bool:
        """Whether these steps need the record of the row's values."""
        return any(
            not isinstance(step, Let | TopK) or step.needs & self.fields.keys() or step.results[0].name in self.fields
            for step in steps
        )

    def input(self, feature: Feature) -> dict[str, Any]:
        field = self.fields[feature.name]
        codes = [self.number(feature.name, member) for member in feature.missing_members]
        ranges = [*feature.missing_ranges, *zip(codes, codes, strict=True)]
        remarks = [comment(value_text(feature.name))] * (field != feature.name)
        levels = self.levels.get(feature.name)
        reading = "{row}" + field
        if levels:
            reading = f"level_of({reading}, TEXTS_{field}, COUNT(TEXTS_{field}))"
        elif feature.kind is Kind.CATEGORY:
            reading += " == NULL ? NAN : -1.0"
        return {
            "field": field,
            "declaration": _declared(input_type(feature), field),
            "remark": "; ".join(remarks + ["1 for true, 0 for false"] * (feature.kind is Kind.BOOLEAN)),
            "levels": levels and self.array(map(self.literal, levels)),
            "missing_ranges": ranges and self.array(f"{{{low!r}, {high!r}}}" for low, high in ranges),
            "reading": f"unless_within({reading}, MISSING_{field}, COUNT(MISSING_{field}))" if ranges else reading,
        }


def _declared(type_name: str, name: str) -> str:
    return type_name + " " * (not type_name.endswith("*")) + name


def _fields(names: list[str]) -> dict[str, str]:
    """A name in capitals could be some header's macro, so it is put in lower case."""
    fields = identifiers(names, reserved=_RESERVED)
    capitals = [name for name in names if _LIKE_A_MACRO.fullmatch(fields[name])]
    lowered = identifiers((fields[name].swapcase() for name in capitals), reserved=_RESERVED.union(fields.values()))
    return fields | dict(zip(capitals, lowered.values(), strict=True))


def _string(text: str) -> str:
    """UTF-8 in ASCII. Two question marks in a row could open a trigraph."""
    spelled = (_ESCAPES.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}") for byte in text.encode())
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", "".join(spelled)) + '"'
