"""The JavaScript target: an ES module with JSDoc types."""

import json
import re
from typing import Any

from rulec.targets.braces import BracedSpelling, packed, scoring_context
from rulec.targets.rendering import render
from rulec.targets.settings import Code
from rulec.targets.spelling import identifiers
from rulec_runtime.ir import Feature, Kind, Label, Program
from rulec_runtime.text import number_text

_TYPES = {Kind.CATEGORY: "string", Kind.BOOLEAN: "boolean"}
_ENDS_A_SCRIPT = re.compile(r"<(?=[/!])")
_UNSAFE_IN_JSDOC = re.compile(r"[*@{}`]")


def generate(program: Program, code: Code) -> str:
    spelling, classes = _Spelling(program), program.target.classes
    context = scoring_context(program, spelling)
    inputs = [_input(feature, spelling) for feature in program.inputs]
    sets = {
        constant: packed(spelling.member(name, member) for member in sorted(members))
        for (name, members), constant in spelling.sets.items()
    }
    label_type = {str: "string", bool: "boolean"}.get(type(classes[0]), "number") if classes else "number"
    return render("javascript/model.mjs.j2", program, inputs=inputs, sets=sets, label_type=label_type, **context)


class _Spelling(BracedSpelling):
    """Text is read as a string or null, and any other value as a number or NaN."""

    equals, differs = "===", "!=="

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.field = identifiers(feature.name for feature in program.inputs)
        self._texts = {feature.name for feature in program.inputs if feature.kind is Kind.CATEGORY}

    def literal(self, value: Any) -> str:
        """In ASCII, and safe inside a page's script element."""
        return number_text(value) if isinstance(value, float) else _escaped(_ENDS_A_SCRIPT, json.dumps(value))

    def value(self, feature: str) -> str:
        return f"x.{self.field[feature]}"

    def missing(self, feature: str, negated: bool = False) -> str:
        if feature in self._texts:
            return f"{self.value(feature)} {self.differs if negated else self.equals} null"
        return f"{'!' * negated}Number.isNaN({self.value(feature)})"

    def member(self, feature: str, member: Label) -> str:
        return self.literal(member if isinstance(member, str) else int(member))

    def among(self, value: str, constant: str) -> str:
        return f"{constant}.has({value})"


def _input(feature: Feature, spelling: _Spelling) -> dict[str, Any]:
    x, key, literal = spelling.value(feature.name), spelling.literal(feature.name), spelling.literal
    missing = [f"{x} >= {literal(low)} && {x} <= {literal(high)}" for low, high in feature.missing_ranges]
    missing += [f"{x} === {spelling.member(feature.name, member)}" for member in feature.missing_members]
    return {
        "field": spelling.field[feature.name],
        "key": key,
        "documented_key": _escaped(_UNSAFE_IN_JSDOC, key),
        "type": _TYPES.get(feature.kind, "number"),
        "also_missing": missing,
    }


def _escaped(characters: re.Pattern[str], string: str) -> str:
    return characters.sub(lambda found: f"\\u{ord(found[0]):04x}", string)
