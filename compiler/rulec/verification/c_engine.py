"""Compiles generated C with gcc, without and with optimisation, and runs both."""

import math
import pickle
import re
import struct
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rulec.targets.c import input_type, output_type
from rulec.verification import c_harness
from rulec.verification.exchange import execute, program_path
from rulec.verification.jobs import CodeFailed, Job, Outputs
from rulec_runtime.ir import Kind, Program
from rulec_runtime.outputs import outputs_of

_FLAGS = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-fno-diagnostics-show-caret")
_LEVELS = ("-O0", "-O3")
_PREFIX = re.compile(r"^\} (\w+)_answer;", re.MULTILINE)
_CONTRIBUTIONS = re.compile(
    r"double values\[(\d+)\]\[(\d+)\];\s*(?:const char \*reasons\[(\d+)\];\s*)?\} \w+_contributions;"
)


class GccEngine:
    holds_infinity = True

    def __init__(self) -> None:
        self._gcc = program_path("gcc", "install it")
        self.version = "gcc " + execute([self._gcc, "-dumpfullversion", "-dumpversion"]).strip()

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        with TemporaryDirectory() as name:
            folder = Path(name)
            calls = []
            for number, job in enumerate(jobs):
                (folder / f"{number}.c").write_text(job.source, encoding="utf-8")
                arguments = (
                    _prefix(job.source),
                    row_fields(job.program),
                    answer_fields(job.program),
                    _cells(job),
                    _shape(job),
                )
                for level in _LEVELS:
                    library = str(folder / f"{number}{level}.so")
                    execute([self._gcc, *_FLAGS, level, f"{number}.c", "-o", library, "-lm"], folder)
                    calls.append((library, *arguments))
            (folder / "calls").write_bytes(pickle.dumps(calls))
            execute([sys.executable, "-I", "-S", c_harness.__file__, "calls"], folder)
            found = pickle.loads((folder / "calls").read_bytes())
        return [
            plain | {f"{output}/{_LEVELS[1]}": values for output, values in optimised.items()}
            for plain, optimised in zip(found[::2], found[1::2], strict=True)
        ]


def row_fields(program: Program) -> c_harness.Fields:
    return [(f"x{n}", input_type(feature)) for n, feature in enumerate(program.inputs)]


def answer_fields(program: Program) -> c_harness.Fields:
    return [(output.name, output_type(output)) for output in outputs_of(program)]


def _shape(job: Job) -> c_harness.Shape | None:
    if not job.stride:
        return None
    declared = _CONTRIBUTIONS.search(job.source)
    if declared is None:
        raise CodeFailed("the file declares no type of contributions; compile it with --contributions")
    return job.stride, int(declared[1]), int(declared[2]), int(declared[3] or 0)


def _prefix(source: str) -> str:
    if declared := _PREFIX.search(source):
        return declared[1]
    raise CodeFailed("the file declares no type of answer, such as model_answer")


def _cells(job: Job) -> list[tuple[Any, ...]]:
    def cell(value: Any, kind: Kind) -> Any:
        if kind.is_date:  # the bytes of a struct tm
            return value and struct.pack(
                "6i40x", 0, 0, getattr(value, "hour", 0), value.day, value.month - 1, value.year - 1900
            )
        if kind is not Kind.CATEGORY:
            return math.nan if value is None else float(value)
        return value.encode() if isinstance(value, str) else None

    return [tuple(cell(row[column.name], column.kind) for column in job.program.inputs) for row in job.rows]
