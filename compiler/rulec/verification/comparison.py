"""The answers that are expected on some rows, and where an engine's differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rulec.targets.sql.dialects import DIALECTS
from rulec.verification.jobs import CodeFailed, Outputs, Row
from rulec_runtime.batch import evaluate
from rulec_runtime.interpreter import exp_ulps, interpret
from rulec_runtime.ir import Program
from rulec_runtime.outputs import outputs_of

_MOST_INTERPRETED = 10_000_000  # rows x rules


@dataclass(frozen=True)
class Mismatch:
    """The first output that differs on a row."""

    row: Row
    output: str
    expected: Any
    found: Any


def expected_outputs(program: Program, rows: Sequence[Row]) -> Outputs:
    """From the reference interpreter. Rows past what it can do in seconds go to the batch evaluator."""
    count = _MOST_INTERPRETED // (len(program.rules) + 1)
    answers = [interpret(program, row) for row in rows[:count]]
    columns = {output: [answer.value(output) for answer in answers] for output in outputs_of(program)}
    if rest := rows[count:]:
        batch = evaluate(program, {own.name: [row[own.name] for row in rest] for own in program.inputs} or {"": rest})
        for output, column in columns.items():
            column += batch.column(output).tolist()
    return {output.name: column for output, column in columns.items()}


def require_outputs(target: str, program: Program, expected: Outputs, found: Outputs) -> None:
    """Code that leaves an output out does not agree. A table of conditions and a bare CASE hold fewer by design."""
    if target == "r-conditions" or (target in DIALECTS and program.combine is None and set(found) == {"prediction"}):
        return
    for output in outputs_of(program):
        if output.name not in found and expected[output.name] and not output.is_void:
            raise CodeFailed(f"the code does not give {output.name}")


def find_mismatches(program: Program, rows: Sequence[Row], expected: Outputs, found: Outputs) -> list[Mismatch]:
    allowed = {output.name: exp_ulps(program, output) for output in outputs_of(program)}
    mismatches: dict[int, Mismatch] = {}
    for output, values in found.items():
        name = output.partition("/")[0]
        if len(values) != len(rows):
            raise CodeFailed(f"the code gave {len(values):,} answers for {len(rows):,} rows")
        if name not in expected and all(value is None for value in values):
            continue  # some languages have a field for it whatever the rules
        if name not in expected:
            raise CodeFailed(f"the code gives {name}, which these rules do not have")
        is_share, ulps = name.startswith("probability"), allowed[name]
        for index, (wanted, value) in enumerate(zip(expected[name], values, strict=True)):
            if wanted != value and not (ulps and _close(wanted, value, is_share, ulps)):
                mismatches.setdefault(index, Mismatch(rows[index], output, wanted, value))
    return [mismatches[index] for index in sorted(mismatches)]


def _close(wanted: float, value: Any, is_share: bool, ulps: float) -> bool:
    return isinstance(value, float) and abs(value - wanted) <= ulps * math.ulp(1.0 if is_share else wanted)
