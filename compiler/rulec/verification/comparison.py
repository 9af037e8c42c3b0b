"""The answers that are expected on some rows, and where an engine's differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rulec.analysis.attribution import TOLERANCE, attribution_of, ranking_of
from rulec.targets.settings import CompileOptions
from rulec.targets.sql.dialects import DIALECTS
from rulec.verification.jobs import CodeFailed, Job, Outputs, Row
from rulec_runtime.batch import evaluate
from rulec_runtime.cards import REASONS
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
        batch = evaluate(program, _columns(program, rest))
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
        is_share = name.startswith("probability")
        ulps = allowed[name]
        for index, (wanted, value) in enumerate(zip(expected[name], values, strict=True)):
            if wanted != value and not (ulps and _close(wanted, value, is_share, ulps)):
                mismatches.setdefault(index, Mismatch(rows[index], output, wanted, value))
    return [mismatches[index] for index in sorted(mismatches)]


def contribution_mismatches(job: Job, found: Outputs) -> list[Mismatch]:
    """Takes the contributions out of `found`. The reasons must be those that the code's own contributions give."""
    parts = {name: found.pop(name) for name in list(found) if name.startswith("contributions.")}
    if not (isinstance(job.code, CompileOptions) and job.stride and job.rows):
        return []
    from rulec.analysis.shapley import contributions_of  # which loads numba

    program = job.program
    rows = job.rows[:: job.stride]
    attribution = attribution_of(program)
    ranking = ranking_of(program, job.code.reasons, job.code.positive_class)
    wanted = contributions_of(program, _columns(program, rows))
    allowed = TOLERANCE * np.maximum(attribution.size, np.abs(wanted))
    mismatches: dict[int, Mismatch] = {}
    for way in sorted({name.partition("/")[2] for name in parts} | {""}):
        columns, base, values, reasons = (
            parts.get(f"contributions.{part}{'/' * bool(way)}{way}", [])
            for part in ("columns", "base", "values", "reasons")
        )
        if columns != list(attribution.columns) or len(values) != wanted.size or len(base) != len(attribution.base):
            raise CodeFailed("the code's contributions are not for the columns and scores of these rules")
        if not (np.abs(base - attribution.base) <= TOLERANCE * attribution.size).all():
            raise CodeFailed(f"the base of the code's contributions is {base}, not {attribution.base.tolist()}")
        given = np.reshape(values, wanted.shape)
        for place in map(tuple, np.argwhere(~(np.abs(given - wanted) <= allowed)).tolist()):
            output = f"the contribution of {columns[place[2]]}"
            mismatches.setdefault(place[0], Mismatch(rows[place[0]], output, wanted[place].item(), given[place].item()))
        phrases = np.array([*ranking.phrases, None], object)[ranking.reasons(given)].ravel() if ranking else ()
        if len(reasons) != len(phrases):
            raise CodeFailed("the code and these options differ in whether contributions come with reasons")
        for index, (phrase, reason) in enumerate(zip(phrases, reasons, strict=True)):
            if phrase != reason:
                row, rank = divmod(index, REASONS)
                mismatches.setdefault(row, Mismatch(rows[row], f"reason {rank + 1}", phrase, reason))
    return list(mismatches.values())


def _columns(program: Program, rows: Sequence[Row]) -> dict[str, Any]:
    return {feature.name: [row[feature.name] for row in rows] for feature in program.inputs} or {"": rows}


def _close(wanted: float, value: Any, is_share: bool, ulps: float) -> bool:
    return isinstance(value, float) and abs(value - wanted) <= ulps * math.ulp(1.0 if is_share else wanted)
