"""The members behind `predictBatch`. A model of many short lists is scored from tables, and any other row by row."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.targets.java.layout import Layout, statement
from rulec.targets.java.spelling import Spelling, field_type, string
from rulec_runtime.ir import Feature, Kind, Program, Sum
from rulec_runtime.plan import UNNAMED, plan_of, tally_of

_LEAST_RULES = 200  # below this, the tables and their code would be most of the class
_LONGEST_LIST = 255  # a rule's position must fit a byte
_MOST_NUMBERS = 1_000_000  # in all tables, whose text is passed piece by piece in one static initialiser
_STATEMENT_BYTES = 70


def batch_context(program: Program, class_name: str, spelling: Spelling, layout: Layout) -> dict[str, Any]:
    inputs = list(enumerate(program.inputs))
    columns = (
        f"row.$columns[{place}] = column(row.$source, {string(own.name)}, {field_type(own)}[].class)"
        for place, own in inputs
    )
    sieve = _sieve(program, spelling, layout)
    return {
        "gather": _procedure(layout, "gather", columns),
        "fill": None if sieve else _procedure(layout, "fill", (_filling(*own, spelling) for own in inputs)),
        "sieve": sieve and sieve | {"name": "Batches" if class_name == "Batch" else "Batch"},
    }


def _sieve(program: Program, spelling: Spelling, layout: Layout) -> dict[str, Any] | None:
    if not isinstance(program.combine, Sum) or program.card or len(program.rules) < _LEAST_RULES:
        return None
    if (longest := max(len(own.rules) for own in program.lists)) > _LONGEST_LIST:
        return None
    plan, tally = plan_of(program), tally_of(program)
    encoded = [bool(field_type(own) != "double" or own.missing_ranges or own.missing_members) for own in program.inputs]
    tables: dict[str, dict[str, NDArray[Any]]] = {
        "By input: whether its values are first turned into plain numbers, and its thresholds.": {
            "ENCODED": np.array(encoded),
            "CUTS": plan.cuts,
            "CUT_STARTS": plan.cut_starts,
        },
        "By test: its result on a missing value or one above all cuts, and the cuts at which the result flips.": {
            "FAILS_MISSING": plan.fails_missing,
            "FLIPS": plan.flips,
            "FLIP_STARTS": plan.flip_starts,
        },
        "By list: nodes, each a test after its parent's, and the node at which each rule ends.": {
            "TESTS": plan.tests,
            "PARENTS": plan.parents,
            "NODE_STARTS": plan.node_starts,
            "ENDS": plan.ends,
            "RULE_STARTS": plan.rule_starts,
        },
        "By list: the scores that it adds to, and where its rules' addends for each begin.": {
            "TERM_SCORES": tally.totals,
            "TERM_OFFSETS": tally.offsets,
            "TERM_STARTS": tally.term_starts,
            "ADDENDS": tally.table,
        },
    }
    if sum(len(table) for group in tables.values() for table in group.values()) > _MOST_NUMBERS:
        return None
    encodings = [
        text
        for place, own in enumerate(program.inputs)
        if encoded[place]
        for text in (_filling(place, own, spelling), _encoding(place, own, plan.levels[place], spelling, layout))
    ]
    return {
        "tables": [(about, [_table(*own, spelling) for own in group.items()]) for about, group in tables.items()],
        "encode": encodings and _procedure(layout, "encode", encodings),
        "most_nodes": int(np.diff(plan.node_starts).max()),
        "digits": longest.bit_length(),
    }


def _table(name: str, values: NDArray[Any], spelling: Spelling) -> str:
    if values.dtype.kind == "f":
        return f"double[] {name} = {spelling.numbers(values.tolist())}"
    return f"int[] {name} = whole({spelling.numbers(values.astype(int).tolist())})"


def _filling(place: int, feature: Feature, spelling: Spelling) -> str:
    return f"row.{spelling.field[feature.name]} = (({field_type(feature)}[]) row.$columns[{place}])[row.$at]"


def _encoding(place: int, feature: Feature, levels: Iterable[str], spelling: Spelling, layout: Layout) -> str:
    value = spelling.value(feature)
    if feature.kind is Kind.BOOLEAN:
        value = f"{value} == null ? Double.NaN : {value} ? 1.0 : 0.0"
    elif feature.kind is Kind.CATEGORY:
        spelling.uses.add("numbered")
        texts = spelling.texts(list(levels))
        name = layout.constant("Map<String, Double>", "LEVELS", f"numbered({texts})", 130 + len(texts) // 500)
        value = f"{name}.getOrDefault({value}, {UNNAMED})"
    return f"row.$numbers[{place}][row.$at % 64] = {value}"


def _procedure(layout: Layout, stem: str, statements: Iterable[str]) -> str:
    return layout.procedure(stem, (([statement(text)], _STATEMENT_BYTES) for text in statements))
