"""The engines of Python, Java, JavaScript, R, C and PMML. All but the first run in another process."""

import io
import json
import math
import os
import pickle
import platform
import re
import struct
import sys
from collections.abc import Mapping, Sequence
from datetime import date
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from rulec.tables.writing import spreadsheet_safe
from rulec.targets.c import input_type, output_type
from rulec.targets.pmml import output_fields
from rulec.targets.r import function_suffix
from rulec.verification import c_harness
from rulec.verification.exchange import (
    decode_outputs,
    encode_columns,
    encode_rows,
    execute,
    program_path,
    workspace,
)
from rulec.verification.jobs import CodeFailed, EngineAbsent, Job, Outputs
from rulec_runtime.cards import REASONS
from rulec_runtime.ir import Kind, every_rule
from rulec_runtime.outputs import outputs_of
from rulec_runtime.text import plain_text

_JAVA_PACKAGE = re.compile(r"^package ([\w.]+);", re.MULTILINE)
_JAVA_CLASS = re.compile(r"^public (?:final )?class (\w+)", re.MULTILINE)
_QUICK_START = "-XX:TieredStopAtLevel=1"
_R_PREDICT = re.compile(r"^predict_(\w+) <- ", re.MULTILINE)
_GCC_FLAGS = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-fno-diagnostics-show-caret")
_OPTIMISATIONS = ("-O0", "-O3")
_C_PREFIX = re.compile(r"^\} (\w+)_answer;", re.MULTILINE)
_C_CONTRIBUTIONS = re.compile(
    r"double values\[(\d+)\]\[(\d+)\];\s*(?:const char \*reasons\[(\d+)\];\s*)?\} \w+_contributions;"
)
_PMML_HARNESSES = ("PmmlHarness.java", "RulecHarness.java")
_PMML_EVALUATORS = {"Jpmml": ("jpmml_evaluator", "pmml-evaluator-[0-9]*"), "Pmml4s": ("pypmml", "pmml4s_*")}
"""By the name of its harness: the Python package that holds an engine's jars, and the jar that tells its version."""


class PythonEngine:
    version = f"Python {platform.python_version()}"
    holds_infinity = True

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        try:
            return list(map(_run_python, jobs))
        except Exception as error:  # whatever the code under test raises is a finding
            raise CodeFailed(f"{type(error).__name__}: {error}") from error


def _run_python(job: Job) -> Outputs:
    module: dict[str, Any] = {"__name__": "generated"}
    exec(compile(job.source, "<generated>", "exec"), module)
    explained = [module["explain"](row) for row in job.rows]
    columns = {feature.name: [row[feature.name] for row in job.rows] for feature in job.program.inputs}
    classes = job.program.target.classes
    for answer in explained:
        answer["probabilities"] = answer["probabilities"] and [answer["probabilities"][label] for label in classes]
    return _by_output(explained) | {
        "prediction/predict": [module["predict"](row) for row in job.rows],
        "prediction/batch": module["predict_batch"](columns or {"row": list(job.rows)}).tolist(),
        **(_flat_contributions(list(map(module["contributions"], job.rows[:: job.stride]))) if job.stride else {}),
    }


def _flat_contributions(answers: Sequence[dict[str, Any]]) -> Outputs:
    found: Outputs = {f"contributions.{part}": [] for part in ("columns", "base", "values", "reasons")}
    for answer in answers:
        has_classes = isinstance(answer["base"], dict)
        by_score = list(answer["contributions"].values()) if has_classes else [answer["contributions"]]
        found["contributions.columns"] = list(by_score[0])
        found["contributions.base"] = list(answer["base"].values()) if has_classes else [answer["base"]]
        found["contributions.values"] += [value for values in by_score for value in values.values()]
        if "reasons" in answer:
            found["contributions.reasons"] += answer["reasons"] + [None] * (REASONS - len(answer["reasons"]))
    return found


class JavaEngine:
    """The jobs of one run must differ in class name or package."""

    holds_infinity = True

    def __init__(self) -> None:
        self._javac, self._java = (program_path(name, "install a JDK") for name in ("javac", "java"))
        try:
            self.version = "Java " + execute([self._javac, "-version"]).split()[1]
        except CodeFailed as error:
            raise EngineAbsent(f"javac does not run: {error}") from None

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        with workspace("RulecHarness.java") as folder:
            classes = [_java_class(job.source) for job in jobs]
            sources = [name.replace(".", "/") + ".java" for name in classes]
            for number, (job, source) in enumerate(zip(jobs, sources, strict=True)):
                (folder / source).parent.mkdir(parents=True, exist_ok=True)
                (folder / source).write_text(job.source, encoding="utf-8")
                (folder / f"{number}.rows").write_bytes(encode_rows(job))
            options = ["-J" + _QUICK_START, "-Xlint:all", "-Werror", "-encoding", "UTF-8", "-cp", "."]
            execute([self._javac, *options, "RulecHarness.java", *sources], folder)
            arguments = [f"{name}:{job.stride}" for name, job in zip(classes, jobs, strict=True)]
            execute([self._java, "-cp", ".", "RulecHarness", *arguments], folder)
            return [decode_outputs(folder / f"{number}.out") for number in range(len(jobs))]


def _java_class(source: str) -> str:
    package = _JAVA_PACKAGE.search(source)
    name = _JAVA_CLASS.search(source)
    if name is None:
        raise CodeFailed("the file declares no public class")
    return f"{package[1]}.{name[1]}" if package else name[1]


class NodeEngine:
    holds_infinity = True

    def __init__(self) -> None:
        self._node = program_path("node", "install Node.js")
        self.version = "Node.js " + execute([self._node, "--version"]).strip().removeprefix("v")

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        with workspace("harness.mjs") as folder:
            for number, job in enumerate(jobs):
                rows = [
                    [(feature.name, _boxed(row[feature.name])) for feature in job.program.inputs] for row in job.rows
                ]
                (folder / f"{number}.mjs").write_text(job.source, encoding="utf-8")
                (folder / f"{number}.json").write_text(json.dumps(rows), encoding="ascii")
            execute([self._node, "harness.mjs", str(len(jobs))], folder)
            written = ((folder / f"{number}.out").read_bytes() for number in range(len(jobs)))
            return [_by_output(json.loads(text, object_hook=_unboxed)) for text in written]


def _boxed(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return value if value is None or isinstance(value, str | bool) else {"number": json.dumps(float(value))}


def _unboxed(fields: dict[str, Any]) -> Any:
    return float(fields["number"]) if "number" in fields else fields


class REngine:
    """Runs generated R, or a table of R conditions."""

    holds_infinity = True

    def __init__(self, target: str) -> None:
        self._target = target
        self._rscript = program_path("Rscript", "install R")
        self.version = "R " + "".join(re.findall(r"\d+\.\d+\.\d+", execute([self._rscript, "--version"]))[:1])

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        with workspace("harness.R") as folder:
            for number, job in enumerate(jobs):
                (folder / f"{number}.code").write_text(job.source, encoding="utf-8", newline="")
                (folder / f"{number}.rows").write_bytes(encode_rows(job))
            execute([self._rscript, "--vanilla", "harness.R", self._target, *map(_r_suffix, jobs)], folder)
            outputs = [decode_outputs(folder / f"{number}.out") for number in range(len(jobs))]
        return outputs if self._target == "r" else list(map(_from_conditions, jobs, outputs))


def _r_suffix(job: Job) -> str:
    declared = _R_PREDICT.search(job.source)
    return declared[1] if declared else function_suffix(job.code.name)


def _from_conditions(job: Job, outputs: Outputs) -> Outputs:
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


class GccEngine:
    """Compiles without and with optimisation, and runs both."""

    holds_infinity = True

    def __init__(self) -> None:
        self._gcc = program_path("gcc", "install it")
        self.version = "gcc " + execute([self._gcc, "-dumpfullversion", "-dumpversion"]).strip()

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        with workspace() as folder:
            calls = []
            for number, job in enumerate(jobs):
                (folder / f"{number}.c").write_text(job.source, encoding="utf-8")
                inputs = [(f"x{n}", input_type(feature)) for n, feature in enumerate(job.program.inputs)]
                outputs = [(output.name, output_type(output)) for output in outputs_of(job.program)]
                arguments = (_c_prefix(job.source), inputs, outputs, _c_rows(job), _contributions_shape(job))
                for level in _OPTIMISATIONS:
                    library = str(folder / f"{number}{level}.so")
                    execute([self._gcc, *_GCC_FLAGS, level, f"{number}.c", "-o", library, "-lm"], folder)
                    calls.append((library, *arguments))
            (folder / "calls").write_bytes(pickle.dumps(calls))
            execute([sys.executable, "-I", "-S", c_harness.__file__, "calls"], folder)
            found = pickle.loads((folder / "calls").read_bytes())
        return [
            plain | {f"{output}/{_OPTIMISATIONS[1]}": values for output, values in optimised.items()}
            for plain, optimised in zip(found[::2], found[1::2], strict=True)
        ]


def _contributions_shape(job: Job) -> c_harness.Shape | None:
    if not job.stride:
        return None
    declared = _C_CONTRIBUTIONS.search(job.source)
    if declared is None:
        raise CodeFailed("the file declares no type of contributions; compile it with --contributions")
    return job.stride, int(declared[1]), int(declared[2]), int(declared[3] or 0)


def _c_prefix(source: str) -> str:
    if declared := _C_PREFIX.search(source):
        return declared[1]
    raise CodeFailed("the file declares no type of answer, such as model_answer")


def _c_rows(job: Job) -> list[tuple[Any, ...]]:
    def cell(value: Any, kind: Kind) -> Any:
        if kind.is_date:  # the bytes of a struct tm
            return value and struct.pack(
                "6i40x", 0, 0, getattr(value, "hour", 0), value.day, value.month - 1, value.year - 1900
            )
        if kind is not Kind.CATEGORY:
            return math.nan if value is None else float(value)
        return value.encode() if isinstance(value, str) else None

    return [tuple(cell(row[column.name], column.kind) for column in job.program.inputs) for row in job.rows]


class PmmlEngine:
    """Runs whichever of JPMML and PMML4S are installed. JPMML is under the AGPL, so each runs on its own."""

    holds_infinity = True

    def __init__(self) -> None:
        self._class_paths: dict[str, str] = {}
        versions = []
        for name, (package, pattern) in _PMML_EVALUATORS.items():
            found = find_spec(package)
            jars = sorted(Path(found.origin).parent.rglob("*.jar")) if found and found.origin else []
            if main := next((jar for jar in jars if jar.match(pattern)), None):
                self._class_paths[name] = os.pathsep.join([".", *map(str, jars)])
                versions.append(f"{name.upper()} {main.stem.rpartition('-')[2]}")
        if not versions:
            raise EngineAbsent("neither jpmml-evaluator nor pypmml is installed; install rulec[pmml]")
        self.version = " and ".join(versions)
        self._javac = program_path("javac", "install a JDK")
        self._java = program_path("java", "install a JDK")

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        found: list[Outputs] = [{} for _ in jobs]
        with workspace(*_PMML_HARNESSES, *(f"{evaluator}Harness.java" for evaluator in self._class_paths)) as folder:
            for number, job in enumerate(jobs):
                fields = [
                    (output, Kind.CATEGORY, [field]) for output, field in output_fields(job.program, job.code).items()
                ]
                (folder / f"{number}.pmml").write_bytes(job.source.encode())
                (folder / f"{number}.rows").write_bytes(encode_rows(job))
                (folder / f"{number}.fields").write_bytes(encode_columns(1, fields))
            for evaluator, class_path in self._class_paths.items():
                sources = (f"{evaluator}Harness.java", *_PMML_HARNESSES)
                execute([self._javac, "-J" + _QUICK_START, "-proc:none", "-cp", class_path, *sources], folder)
                execute([self._java, _QUICK_START, "-cp", class_path, f"{evaluator}Harness", str(len(jobs))], folder)
                for number, outputs in enumerate(found):
                    suffix = f"/{evaluator.upper()}" if outputs else ""
                    outputs |= {key + suffix: cells for key, cells in decode_outputs(folder / f"{number}.out").items()}
        return found


def _by_output(answers: Sequence[Mapping[str, Any]]) -> Outputs:
    """From a record for each row, whose `probabilities` and `scores` become `probability_1` and so on."""
    columns = {name: [answer.get(name) for answer in answers] for name in (answers[0] if answers else ())}
    for plural, name in (("probabilities", "probability"), ("scores", "score")):
        by_place = zip(*(values or () for values in columns.pop(plural, [])), strict=False)
        columns |= {f"{name}_{place}": list(column) for place, column in enumerate(by_place, 1)}
    return columns
