"""The members behind `predictBatch`. A model of many short lists is scored from tables, and any other row by row."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulec.targets.flow import Flow, batched_total, plan_for
from rulec.targets.java.layout import Layout
from rulec.targets.java.spelling import Spelling, field_type, string
from rulec_runtime.ir import Feature, Kind
from rulec_runtime.plan import UNNAMED

_LEAST_RULES = 200  # below this, the tables and their code would be most of the class
_MOST_NUMBERS = 1_000_000  # in all tables, whose text is passed piece by piece in one static initialiser
_AT_A_ROW = {"columns": "Object[]", "at": "int", "row": "Row"}


def batch_context(flow: Flow, class_name: str, spelling: Spelling, layout: Layout) -> dict[str, Any]:
    inputs = list(enumerate(flow.inputs))
    columns = (
        f"columns[{place}] = column(source, {string(feature.name)}, {field_type(feature)}[].class)"
        for place, feature in inputs
    )
    sieve = _sieve(flow, spelling, layout)
    fillings = (_filling(place, feature, spelling) for place, feature in inputs)
    return {
        "gather": layout.statements("gather", columns, {"source": "Map<String, ?>", "columns": "Object[]"}),
        "fill": None if sieve else layout.statements("fill", fillings, _AT_A_ROW),
        "sieve": sieve and sieve | {"name": "Batches" if class_name == "Batch" else "Batch"},
    }


def _sieve(flow: Flow, spelling: Spelling, layout: Layout) -> dict[str, Any] | None:
    total = batched_total(flow)
    if total is None or sum(len(term.rules.rules) for term in total.terms) < _LEAST_RULES:
        return None
    names = {feature.name for feature in flow.inputs}
    if total.needs != names or any(step.needs & names for step in flow.prediction_steps[1:]):
        return None
    plan = plan_for(flow, total)
    added = [(total.results.index(result), term.column(result)) for term in total.terms for result in term.results]
    encoded = [
        bool(field_type(column) != "double" or column.missing_ranges or column.missing_members)
        for column in flow.inputs
    ]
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
            "TERM_SCORES": np.array([slot for slot, _ in added]),
            "TERM_OFFSETS": np.cumsum([0, *(len(addends) for _, addends in added[:-1])]),
            "TERM_STARTS": np.cumsum([0, *(len(term.results) for term in total.terms)]),
            "ADDENDS": np.concatenate([np.array(addends, float) for _, addends in added]),
            "START": np.array(total.start),
        },
    }
    if sum(len(table) for group in tables.values() for table in group.values()) > _MOST_NUMBERS:
        return None
    encodings = [
        text
        for place, feature in enumerate(flow.inputs)
        if encoded[place]
        for text in (
            _filling(place, feature, spelling),
            _encoding(place, feature, plan.levels[place], spelling, layout),
        )
    ]
    return {
        "tables": [(about, [_table(*named, spelling) for named in group.items()]) for about, group in tables.items()],
        "encode": encodings and layout.statements("encode", encodings, _AT_A_ROW | {"numbers": "double[][]"}),
        "most_nodes": int(np.diff(plan.node_starts).max()),
        "digits": int(np.diff(plan.rule_starts).max()).bit_length(),
        "precision": "float" if total.single else "double",
    }


def _table(name: str, values: NDArray[Any], spelling: Spelling) -> str:
    if values.dtype.kind == "f":
        return f"double[] {name} = {spelling.numbers(values.tolist())}"
    return f"int[] {name} = whole({spelling.numbers(values.astype(int).tolist())})"


def _filling(place: int, feature: Feature, spelling: Spelling) -> str:
    return f"row.{spelling.field[feature.name]} = (({field_type(feature)}[]) columns[{place}])[at]"


def _encoding(place: int, feature: Feature, levels: Iterable[str], spelling: Spelling, layout: Layout) -> str:
    value = spelling.names[feature.name]
    if feature.kind is Kind.BOOLEAN:
        value = f"{value} == null ? Double.NaN : {value} ? 1.0 : 0.0"
    elif feature.kind is Kind.CATEGORY:
        spelling.uses.add("numbered")
        texts = spelling.texts(list(levels))
        name = layout.constant("Map<String, Double>", "LEVELS", f"numbered({texts})", 130 + len(texts) // 500)
        value = f"{name}.getOrDefault({value}, {UNNAMED})"
    return f"numbers[{place}][at % 64] = {value}"
