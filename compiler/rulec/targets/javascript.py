"""The JavaScript target: an ES module with JSDoc types."""

import json
import re
from typing import Any

from rulec.targets.braces import BracedWriter
from rulec.targets.flow import FirstMatch, Flow, TopK, Total, Value, Variable
from rulec.targets.settings import CodeOptions
from rulec.targets.spelling import identifiers, render
from rulec_runtime.ir import Feature, Kind, Label
from rulec_runtime.outputs import Type
from rulec_runtime.text import number_text

_INPUT_TYPES = {Kind.CATEGORY: "string", Kind.BOOLEAN: "boolean", Kind.DATE: "Date", Kind.TIMESTAMP: "Date"}
_TYPES = {Type.TEXT: "string", Type.TRUTH: "boolean"}
_ENDS_A_SCRIPT = re.compile(r"<(?=[/!])")
_UNSAFE_IN_JSDOC = re.compile(r"[*@{}`]")


def generate(flow: Flow, options: CodeOptions) -> str:
    writer = _Writer(flow, identifiers(flow.tested), ["x", "row", "totals"])
    total = writer.total()
    answer = {}
    for output, value in flow.outputs.items():
        if output.is_grouped:
            answer[output.part] = ("number[]", writer.expressions(flow.grouped(output.part)))
        else:
            nullable = " | null" * ("reason" in output.name)
            answer[output.name] = (_TYPES.get(output.type, "number") + nullable, writer.expression(value))
    return render(
        "javascript.mjs.j2",
        flow=flow,
        writer=writer,
        total=total,
        answer=answer,
        inputs=list(map(writer.input, flow.inputs)),
        computed=[writer.fields[name] for name, feature in flow.tested.items() if feature not in flow.inputs],
        sets={
            constant: writer.array(writer.member(name, member) for member in sorted(members))
            for (name, members), constant in writer.sets.items()
        },
    )


class _Writer(BracedWriter):
    """Text is read as a string or null, a date as a Date that may be invalid, and the rest as a number or NaN."""

    unit = "  "
    margin = "    "
    nan = "NaN"
    brackets = "[]"
    record = "x."
    equals = "==="
    differs = "!=="
    operators = {  # noqa: RUF012
        "abs": "Math.abs({})",
        "min": "Math.min({}, {})",
        "max": "Math.max({}, {})",
        "exp": "Math.exp({})",
        "floor": "Math.floor({})",
        "==": "{} === {}",
        "missing": "Number.isNaN({})",
        "year": "{}.getUTCFullYear()",
        "month": "({}.getUTCMonth() + 1)",
        "day": "{}.getUTCDate()",
        "hour": "{}.getUTCHours()",
        "day_number": "Math.floor({}.getTime() / 86400000)",
    }

    def literal(self, value: Value) -> str:
        """In ASCII, and safe inside a page's script element."""
        return number_text(value) if isinstance(value, float) else _escaped(_ENDS_A_SCRIPT, json.dumps(value))

    def missing(self, feature: str, negated: bool = False) -> str:
        if self.flow.tested[feature].kind is Kind.CATEGORY:
            return f"x.{self.fields[feature]} {self.differs if negated else self.equals} null"
        return f"{'!' * negated}Number.isNaN(x.{self.fields[feature]})"

    def member(self, feature: str, member: Label) -> str:
        return self.literal(int(member) if isinstance(member, bool) else member)

    def among(self, value: str, constant: str) -> str:
        return f"{constant}.has({value})"

    def constant(self, variable: Variable, value: str) -> str:
        return f"const {self.names[variable.name]} = {value};"

    def pick(self, match: FirstMatch, name: str, function: str, table: str) -> tuple[str, str]:
        return f"const {name} = {table}[{function}(x)];", name

    def add_up(self, total: Total) -> list[str]:
        return ["const totals = addUp(x);"]

    def contest(self, step: TopK, values: str, labels: str) -> tuple[list[str], str]:
        arrays = {values: step.values, labels: step.labels}
        statements = [f"const {name} = {self.expressions(items)};" for name, items in arrays.items()]
        return statements, f"{labels}[takeLargest({values})]"

    def input(self, feature: Feature) -> dict[str, Any]:
        x = self.names[feature.name]
        key = self.literal(feature.name)
        missing = [f"{x} >= {self.literal(low)} && {x} <= {self.literal(high)}" for low, high in feature.missing_ranges]
        missing += [f"{x} === {self.member(feature.name, member)}" for member in feature.missing_members]
        return {
            "field": self.fields[feature.name],
            "key": key,
            "documented_key": _escaped(_UNSAFE_IN_JSDOC, key),
            "type": _INPUT_TYPES.get(feature.kind, "number"),
            "also_missing": missing,
        }


def _escaped(characters: re.Pattern[str], string: str) -> str:
    return characters.sub(lambda found: f"\\u{ord(found[0]):04x}", string)
