"""Runs generated JavaScript with Node.js."""

import json
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rulec.verification.exchange import execute, place_harness, program_path
from rulec.verification.jobs import Job, Outputs, by_output


class NodeEngine:
    holds_infinity = True

    def __init__(self) -> None:
        self._node = program_path("node", "install Node.js")
        self.version = "Node.js " + execute([self._node, "--version"]).strip().removeprefix("v")

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        with TemporaryDirectory() as name:
            folder = Path(name)
            place_harness("harness.mjs", folder)
            for number, job in enumerate(jobs):
                rows = [
                    [(feature.name, _boxed(row[feature.name])) for feature in job.program.inputs] for row in job.rows
                ]
                (folder / f"{number}.mjs").write_text(job.source, encoding="utf-8")
                (folder / f"{number}.json").write_text(json.dumps(rows), encoding="ascii")
            execute([self._node, "harness.mjs", str(len(jobs))], folder)
            written = ((folder / f"{number}.out").read_bytes() for number in range(len(jobs)))
            return [by_output(json.loads(text, object_hook=_unboxed)) for text in written]


def _boxed(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return value if value is None or isinstance(value, str | bool) else {"number": json.dumps(float(value))}


def _unboxed(fields: dict[str, Any]) -> Any:
    return float(fields["number"]) if "number" in fields else fields
