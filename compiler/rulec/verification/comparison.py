"""The answers that are expected on some rows, and where an engine's differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rulec.targets.spelling import exp_ulps
from rulec.targets.sql.dialects import DIALECTS
from rulec.verification.jobs import CodeFailed, Outputs, Row, card_outputs, numbered
from rulec_runtime.batch import evaluate
from rulec_runtime.interpreter import interpret
from rulec_runtime.ir import Program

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
    columns: Outputs = {
        "prediction": [answer.prediction for answer in answers],
        "rule_id": [answer.rule_id for answer in answers],
        "reason": [answer.reason for answer in answers],
        "probability": [answer.probabilities for answer in answers],
        "score": [answer.scores for answer in answers],
        "points": [answer.points for answer in answers],
        "card_reasons": [answer.card_reasons for answer in answers],
    }
    if rest := rows[count:]:
        batch = evaluate(program, {own.name: [row[own.name] for row in rest] for own in program.inputs} or {"": rest})
        arrays: tuple[Any, ...] = (batch.predictions, batch.rule_ids, batch.reasons, batch.probabilities, batch.scores)
        arrays += (batch.points, batch.card_reasons)
        for column, array in zip(columns.values(), arrays, strict=True):
            column += [None] * len(rest) if array is None else array.tolist()
    shares, scores, reasons = columns.pop("probability"), columns.pop("score"), columns.pop("card_reasons")
    return columns | numbered("probability", shares) | numbered("score", scores) | numbered("reason", reasons)


def require_outputs(target: str, program: Program, expected: Outputs, found: Outputs) -> None:
    """Code that leaves an output out does not agree. A table of conditions and a bare CASE hold fewer by design."""
    if target == "r-conditions" or (target in DIALECTS and program.combine is None and set(found) == {"prediction"}):
        return
    for name, values in expected.items():
        if name not in found and values and (name in card_outputs(program) or set(values) != {None}):
            raise CodeFailed(f"the code does not give {name}")


def find_mismatches(program: Program, rows: Sequence[Row], expected: Outputs, found: Outputs) -> list[Mismatch]:
    ulps = exp_ulps(program)
    mismatches: dict[int, Mismatch] = {}
    for output, values in found.items():
        name = output.partition("/")[0]
        if len(values) != len(rows):
            raise CodeFailed(f"the code gave {len(values):,} answers for {len(rows):,} rows")
        if not rows:
            continue
        if name not in expected:
            raise CodeFailed(f"the code gives {name}, which these rules do not have")
        is_share = name.startswith("probability")
        approximate = ulps > 0 and (is_share or (name == "prediction" and not program.target.classes))
        for index, (wanted, value) in enumerate(zip(expected[name], values, strict=True)):
            if wanted != value and not (approximate and _close(wanted, value, is_share, ulps)):
                mismatches.setdefault(index, Mismatch(rows[index], output, wanted, value))
    return [mismatches[index] for index in sorted(mismatches)]


def _close(wanted: float, value: Any, is_share: bool, ulps: float) -> bool:
    return isinstance(value, float) and abs(value - wanted) <= ulps * math.ulp(1.0 if is_share else wanted)
