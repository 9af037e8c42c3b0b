"""Scores PMML with JPMML and with PMML4S, the engine of pypmml. JPMML is under the AGPL, so each runs on its own."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from rulec.targets.pmml import output_fields
from rulec.verification.exchange import (
    decode_outputs,
    encode_columns,
    encode_rows,
    execute,
    place_harness,
    program_path,
)
from rulec.verification.jobs import EngineAbsent, Job, Outputs
from rulec_runtime.ir import Kind

_QUICK_START = "-XX:TieredStopAtLevel=1"
_SHARED_HARNESSES = ("PmmlHarness.java", "RulecHarness.java")
_EVALUATORS = {"Jpmml": ("jpmml_evaluator", "pmml-evaluator-[0-9]*"), "Pmml4s": ("pypmml", "pmml4s_*")}
"""By the name of its harness: the Python package that holds an engine's jars, and the jar that tells its version."""


class PmmlEngine:
    """Runs whichever of the two are installed."""

    holds_infinity = True

    def __init__(self) -> None:
        self._class_paths: dict[str, str] = {}
        versions = []
        for name, (package, pattern) in _EVALUATORS.items():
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
        with TemporaryDirectory() as name:
            folder = Path(name)
            for number, job in enumerate(jobs):
                fields = [
                    (output, Kind.CATEGORY, [field]) for output, field in output_fields(job.program, job.code).items()
                ]
                (folder / f"{number}.pmml").write_bytes(job.source.encode())
                (folder / f"{number}.rows").write_bytes(encode_rows(job))
                (folder / f"{number}.fields").write_bytes(encode_columns(1, fields))
            for evaluator, class_path in self._class_paths.items():
                sources = (f"{evaluator}Harness.java", *_SHARED_HARNESSES)
                for source in sources:
                    place_harness(source, folder)
                execute([self._javac, "-J" + _QUICK_START, "-proc:none", "-cp", class_path, *sources], folder)
                execute([self._java, _QUICK_START, "-cp", class_path, f"{evaluator}Harness", str(len(jobs))], folder)
                for number, outputs in enumerate(found):
                    suffix = f"/{evaluator.upper()}" if outputs else ""
                    outputs |= {key + suffix: cells for key, cells in decode_outputs(folder / f"{number}.out").items()}
        return found
