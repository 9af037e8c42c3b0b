"""The C target: one C99 file that allocates nothing, and also compiles as C++."""

import math
import re
from typing import Any

import numpy as np

from rulec.targets.braces import BracedSpelling, packed, scoring_context
from rulec.targets.c_blocks import plan_blocks
from rulec.targets.rendering import render
from rulec.targets.settings import Code
from rulec.targets.spelling import comment, identifiers, name_words, refuse_nul
from rulec_runtime.ir import Feature, Kind, Label, Members, Program, Sum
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
_PUBLIC = ("row", "answer", "classes", "predict", "explain", "predict_batch", "explain_batch")
_ESCAPES = {ord("\n"): "\\n", ord('"'): '\\"', ord("\\"): "\\\\"}


def prediction_type(program: Program) -> str:
    classes = program.target.classes
    return {str: "const char *", bool: "bool", int: "long long"}[type(classes[0])] if classes else "double"


def generate(program: Program, code: Code) -> str:
    refuse_nul(program, "C")
    stem = "_".join(name_words(code.name, "C"))
    prefix = stem.lower()
    spelling = _Spelling(program)
    context = scoring_context(program, spelling, [f"{prefix}_{name}" for name in _PUBLIC])
    inputs = [_input(feature, spelling) for feature in program.inputs]
    sets = [
        {
            "constant": constant,
            "members": packed(map(spelling.literal, sorted(spelling.number(name, member) for member in members))),
            "comment": comment(", ".join(map(value_text, sorted(members)))) if name in spelling.levels else "",
        }
        for (name, members), constant in spelling.sets.items()
    ]
    label_type = prediction_type(program)
    return render(
        "c/model.c.j2",
        program,
        stem=stem,
        prefix=prefix,
        label_type=label_type if label_type.endswith("*") else label_type + " ",
        inputs=inputs,
        sets=sets,
        named_levels={spelling.level_names[key]: int(spelling.number(*key)) for key in spelling.named},
        blocks=plan_blocks(program, spelling.number, spelling.literal),
        **context,
    )


class _Spelling(BracedSpelling):
    """Every value is read as a double. Text becomes its position among the texts that the rules name."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._single = isinstance(program.combine, Sum) and program.combine.float32
        self.field = _fields([feature.name for feature in program.inputs])
        texts = {own.name: set(own.missing_members) for own in program.inputs if own.kind is Kind.CATEGORY}
        for test in (test for rule in program.rules for test in rule.tests):
            if isinstance(test, Members) and test.feature in texts:
                texts[test.feature].update(test.members)
        # The order of code points is that of their UTF-8 bytes, by which strcmp goes.
        self.levels = {name: {text: place for place, text in enumerate(sorted(own))} for name, own in texts.items()}
        phrases = {(name, text): f"{self.field[name]} {text}" for name, own in self.levels.items() for text in own}
        constants = identifiers(phrases.values(), "LEVEL_")
        self.level_names = {key: constants[phrase] for key, phrase in phrases.items()}
        self.named: dict[tuple[str, Label], None] = {}

    def number(self, feature: str, member: Label) -> float:
        return float(self.levels[feature][member] if feature in self.levels else member)

    def literal(self, value: Any) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, str):
            return _string(value)
        if isinstance(value, float):
            return "-HUGE_VAL" if value == -math.inf else repr(value)
        return value_text(value)

    def addend(self, value: float) -> str:
        return f"{np.float32(value)!s}f" if self._single else repr(value)

    def value(self, feature: str) -> str:
        return f"x->{self.field[feature]}"

    def missing(self, feature: str, negated: bool = False) -> str:
        return f"{'!' * negated}isnan({self.value(feature)})"

    def member(self, feature: str, member: Label) -> str:
        if feature not in self.levels:
            return str(int(member))
        self.named[feature, member] = None
        return self.level_names[feature, member]

    def among(self, value: str, constant: str) -> str:
        return f"among({value}, {constant}, COUNT({constant}))"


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


def _input(feature: Feature, spelling: _Spelling) -> dict[str, Any]:
    field = spelling.field[feature.name]
    codes = [spelling.number(feature.name, member) for member in feature.missing_members]
    ranges = [*feature.missing_ranges, *zip(codes, codes, strict=True)]
    remarks = [comment(value_text(feature.name))] * (field != feature.name)
    return {
        "field": field,
        "is_text": feature.kind is Kind.CATEGORY,
        "remark": "; ".join(remarks + ["1 for true, 0 for false"] * (feature.kind is Kind.BOOLEAN)),
        "levels": packed(map(spelling.literal, spelling.levels.get(feature.name, ()))),
        "missing_ranges": packed(f"{{{low!r}, {high!r}}}" for low, high in ranges),
    }
