"""Compiles generated Java with javac, and runs it."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from rulec.verification.exchange import decode_outputs, encode_rows, execute, place_harness, program_path
from rulec.verification.jobs import CodeFailed, EngineAbsent, Job, Outputs

_PACKAGE = re.compile(r"^package ([\w.]+);", re.MULTILINE)
_CLASS = re.compile(r"^public (?:final )?class (\w+)", re.MULTILINE)
_QUICK_START = "-XX:TieredStopAtLevel=1"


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
        with TemporaryDirectory() as name:
            folder = Path(name)
            place_harness("RulecHarness.java", folder)
            classes = [_class_of(job.source) for job in jobs]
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


def _class_of(source: str) -> str:
    package = _PACKAGE.search(source)
    name = _CLASS.search(source)
    if name is None:
        raise CodeFailed("the file declares no public class")
    return f"{package[1]}.{name[1]}" if package else name[1]
