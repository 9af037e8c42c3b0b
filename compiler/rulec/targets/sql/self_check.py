"""A query that needs no table: it scores the witness rows, and gives those whose answers are not the rules'."""

import math
import sys
from collections.abc import Sequence
from datetime import date

from rulec.analysis.witnesses import find_witnesses
from rulec.targets.flow import Flow, Value
from rulec.targets.sql.dialect import Dialect
from rulec.targets.sql.names import OutputNames, quoted
from rulec.targets.sql.query import render_sql
from rulec.targets.sql.spelling import Spelling
from rulec_runtime.interpreter import exp_ulps, interpret
from rulec_runtime.ir import Kind, Program
from rulec_runtime.outputs import Output, Type

WITNESSES = "rulec_witnesses"
"""The table that the checked statement must read."""

_MOST_ROWS = 2_000
_FEWEST_ROWS = 20
_MOST_ROW_RULES = 5_000_000  # rows x rules: a few seconds for the interpreter
_MOST_CHARACTERS = 900_000  # of the whole query, so that any warehouse takes it


def self_check(
    program: Program, flow: Flow, dialect: Dialect, names: OutputNames, scoring: str, keep: Sequence[str] = ()
) -> str:
    """`scoring` is a SELECT from `WITNESSES` that passes its columns through. Those in `keep` are there, as NULL."""
    spelling = Spelling(flow, dialect, "t.")
    outputs = names.columns
    unread = [name for name in dict.fromkeys(keep) if name not in spelling.features]
    rows = [row for row in find_witnesses(program).rows if all(_is_held(value, dialect) for value in row.values())]
    count = min(len(rows), _MOST_ROWS, max(_MOST_ROW_RULES // (len(program.rules) + 1), _FEWEST_ROWS))
    # A list's most telling rows come first, while those of a sum come list by list.
    chosen = [rows[place * len(rows) // count] for place in range(count)] if len(program.lists) > 1 else rows
    table: list[list[str]] = []
    room = _MOST_CHARACTERS - len(scoring)
    for row in chosen[:count] or [dict.fromkeys(spelling.features)]:
        answer = interpret(program, row)
        cells = [_cell(row[feature.name], feature.kind, spelling) for feature in program.inputs]
        cells += [_cell(answer.value(output), Kind.CATEGORY, spelling) for output in outputs]
        cells += [_cell(None, Kind.NUMBER, spelling)] * len(unread)
        room -= sum(map(len, cells)) + 2 * len(cells) + 30
        if room < 0 and len(table) >= _FEWEST_ROWS:
            break
        table.append([str(len(table) + 1), *cells])

    columns = witness_columns(program, names)
    given = columns[: -len(outputs)]
    expected = columns[-len(outputs) :]
    pairs = {
        output: (f"t.{quoted(name, dialect)}", f"t.{quoted(wanted, dialect)}")
        for (output, name), wanted in zip(outputs.items(), expected, strict=True)
    }
    return render_sql(
        "self_check",
        dialect,
        witnesses=WITNESSES,
        columns=[*columns, *unread],
        rows=table,
        derived=len(rows),
        scoring=scoring,
        shown=[[f"t.{quoted(name, dialect)}" for name in given], *pairs.values()],
        agreements=[_agreement(program, output, *pairs[output], dialect) for output in outputs],
    )


def witness_columns(program: Program, names: OutputNames) -> list[str]:
    """The row's number, the inputs, and what each output should be."""
    expected = [f"{names.working}expected_{name.removeprefix(names.working)}" for name in names.columns.values()]
    return [f"{names.working}witness", *(feature.name for feature in program.inputs), *expected]


def _is_held(value: object, dialect: Dialect) -> bool:
    if not isinstance(value, float):
        return True
    if math.isfinite(value):
        return not 0 < abs(value) < dialect.smallest
    return bool(dialect.nan if math.isnan(value) else dialect.infinities)


def _cell(value: Value | date, kind: Kind, spelling: Spelling) -> str:
    dialect = spelling.dialect
    if kind.is_date or isinstance(value, date):  # as text, which every dialect reads
        return _cell(None if value is None else str(value), Kind.CATEGORY, spelling)
    if value is None:
        types = {Kind.CATEGORY: dialect.varchar, Kind.BOOLEAN: dialect.boolean}
        return f"CAST(NULL AS {types.get(kind, dialect.double)})"
    if isinstance(value, float) and dialect.nan and math.isnan(value):
        return dialect.nan.literal
    if isinstance(value, float) and dialect.infinities and math.isinf(value):
        return dialect.infinities[value > 0]
    if isinstance(value, int | float) and kind is not Kind.CATEGORY:
        return spelling.literal(bool(value) if kind is Kind.BOOLEAN else float(value))
    return spelling.literal(value)


def _agreement(program: Program, output: Output, found: str, wanted: str, dialect: Dialect) -> str:
    """True if the output is as expected; false or NULL if it is not."""
    if output.type is Type.TEXT:
        exactly = " = ".join(dialect.read[Kind.CATEGORY].format(side) for side in (found, wanted))
        return f"({exactly} OR {found} IS NULL AND {wanted} IS NULL)" if "reason" in output.name else exactly
    if not (ulps := exp_ulps(program, output)):
        return f"{found} = {wanted}"
    near = dialect.number(ulps * sys.float_info.epsilon)
    if output.name == "prediction":
        return f"ABS({found} - {wanted}) <= {near} * ABS({wanted})"
    return f"ABS({found} - {wanted}) <= {near}"
