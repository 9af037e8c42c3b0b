"""Runs generated R, or a table of R conditions, with Rscript."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from rulec.tables.writing import spreadsheet_safe
from rulec.targets.r import function_suffix
from rulec.verification.exchange import decode_outputs, encode_rows, execute, place_harness, program_path
from rulec.verification.jobs import CodeFailed, Job, Outputs
from rulec_runtime.ir import every_rule
from rulec_runtime.text import plain_text

_PREDICT = re.compile(r"^predict_(\w+) <- ", re.MULTILINE)


class REngine:
    holds_infinity = True

    def __init__(self, target: str) -> None:
        self._target, self._rscript = target, program_path("Rscript", "install R")
        self.version = "R " + "".join(re.findall(r"\d+\.\d+\.\d+", execute([self._rscript, "--version"]))[:1])

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        with TemporaryDirectory() as name:
            folder = Path(name)
            place_harness("harness.R", folder)
            for number, job in enumerate(jobs):
                (folder / f"{number}.code").write_text(job.source, encoding="utf-8", newline="")
                (folder / f"{number}.rows").write_bytes(encode_rows(job))
            execute([self._rscript, "--vanilla", "harness.R", self._target, *map(_suffix, jobs)], folder)
            outputs = [decode_outputs(folder / f"{number}.out") for number in range(len(jobs))]
        return outputs if self._target == "r" else list(map(_from_table, jobs, outputs))


def _suffix(job: Job) -> str:
    declared = _PREDICT.search(job.source)
    return declared[1] if declared else function_suffix(job.code.name)


def _from_table(job: Job, outputs: Outputs) -> Outputs:
    """R says which line of the table matched first; the answers are that line's cells."""
    # The csv module has one limit on a field for the whole process, which a long condition passes.
    cells = pd.read_csv(io.StringIO(job.source, newline=""), dtype=str, keep_default_na=False, index_col=False)
    table = cells.to_dict("records")
    meant: dict[str, Any] = {}  # by what a cell may hold
    outcomes = [rule.outcome for rule in every_rule(job.program)]
    ids = [rule.id for rule in every_rule(job.program)]
    for column, values in (("pred", outcomes), ("rule_id", ids)):
        meant[column] = {plain_text(value): value for value in values}
        if not job.code.exact_text:
            meant[column] |= {spreadsheet_safe(plain_text(value)): value for value in values}
    if 0 in outputs["position"] or not {"pred", "rule_id"} <= set(cells):
        raise CodeFailed("the table needs the columns rule_id and pred, and a last condition that always holds")

    def read(column: str, positions: list[int]) -> list[Any]:
        return [meant[column].get(cell, cell) for cell in (table[position - 1][column] for position in positions)]

    return {
        "prediction": read("pred", outputs["position"]),
        "rule_id": read("rule_id", outputs["position"]),
        "rule_id/factors": read("rule_id", outputs["position/factors"]),
    }
