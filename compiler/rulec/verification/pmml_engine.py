"""Scores PMML with JPMML. That is under the AGPL, so it is an optional extra, and runs in a process of its own."""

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
_HARNESSES = ("PmmlHarness.java", "RulecHarness.java")


class JpmmlEngine:
    holds_infinity = True

    def __init__(self) -> None:
        package = find_spec("jpmml_evaluator")
        jars = sorted(Path(package.origin).parent.rglob("*.jar")) if package and package.origin else []
        evaluator = next((jar for jar in jars if jar.match("pmml-evaluator-[0-9]*")), None)
        if evaluator is None:
            raise EngineAbsent("jpmml-evaluator is not installed; install rulec[pmml]")
        self._javac, self._java = (program_path(name, "install a JDK") for name in ("javac", "java"))
        self._class_path = os.pathsep.join([".", *map(str, jars)])
        self.version = "JPMML " + evaluator.stem.removeprefix("pmml-evaluator-")

    def run(self, jobs: Sequence[Job]) -> list[Outputs]:
        with TemporaryDirectory() as name:
            folder = Path(name)
            for harness in _HARNESSES:
                place_harness(harness, folder)
            for number, job in enumerate(jobs):
                fields = [(own, Kind.CATEGORY, [field]) for own, field in output_fields(job.program, job.code).items()]
                (folder / f"{number}.pmml").write_bytes(job.source.encode())
                (folder / f"{number}.rows").write_bytes(encode_rows(job))
                (folder / f"{number}.fields").write_bytes(encode_columns(1, fields))
            execute([self._javac, "-J" + _QUICK_START, "-proc:none", "-cp", self._class_path, *_HARNESSES], folder)
            execute([self._java, _QUICK_START, "-cp", self._class_path, "PmmlHarness", str(len(jobs))], folder)
            return [decode_outputs(folder / f"{number}.out") for number in range(len(jobs))]
