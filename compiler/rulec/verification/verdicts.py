"""Run compiled code in its real engine, and say whether it gives the rules' answers."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from rulec.base import progress
from rulec.targets.settings import CodeOptions
from rulec.verification.comparison import (
    Mismatch,
    contribution_mismatches,
    expected_outputs,
    find_mismatches,
    require_outputs,
)
from rulec.verification.engines import ENGINES
from rulec.verification.jobs import CodeFailed, EngineAbsent, Job, Outputs, Row
from rulec.verification.stopping import SideThread
from rulec_runtime.ir import Program
from rulec_runtime.text import counted

_NEVER_RUN = (
    "we have never run this dialect, and rulec cannot run it. To check it, run in your own database the query that "
    "`rulec compile --to {} --form self-check` writes; it must return no rows"
)


@dataclass(frozen=True)
class Verdict:
    """`absent` says why the target was not run, and `failure` why its code did not run."""

    target: str
    engine: str = ""
    rows: int = 0
    mismatches: tuple[Mismatch, ...] = ()
    absent: str | None = None
    failure: str | None = None

    @property
    def agreed(self) -> bool:
        return not (self.absent or self.failure or self.mismatches)

    @property
    def summary(self) -> str:
        if self.absent:
            return f"not checked: {self.absent}"
        if self.failure:
            return f"FAILED to run: {self.failure}"
        if self.mismatches:
            return f"DIFFERS on {len(self.mismatches):,} of {counted(self.rows, 'row')}"
        return f"agrees on {counted(self.rows, 'row')}"


def verify_sources(
    program: Program, sources: Mapping[str, str], rows: Sequence[Row], code: CodeOptions, dsn: str | None = None
) -> list[Verdict]:
    """Check source code, given by target, on exactly these rows."""
    with progress.stage("working out the expected answers"):
        expected = expected_outputs(program, rows)
    # This thread starts with Python, which nothing else could interrupt. The other starts with the last targets,
    # whose engines take longest to start.
    waiting = deque(sorted(sources, key=lambda target: target != "python"))
    verdicts = {}

    def check(target: str) -> None:
        verdicts[target] = _check(target, Job(program, sources[target], rows, code), expected, dsn)

    def check_from_the_end() -> None:
        for target in _taken(waiting.pop):
            check(target)

    with progress.stage("verifying") as describe:
        first = [waiting.popleft()] if waiting else []
        with SideThread(check_from_the_end):
            try:
                for target in chain(first, _taken(waiting.popleft)):
                    describe(f"verifying in {target}")
                    check(target)
            finally:
                waiting.clear()
            describe("verifying")
    return [verdicts[target] for target in sources]


def _taken(take: Callable[[], str]) -> Iterator[str]:
    with suppress(IndexError):
        while True:
            yield take()


def storable(job: Job, expected: Outputs) -> tuple[Job, Outputs]:
    """Without the rows that hold an infinity, for an engine that cannot store one."""
    kept = [index for index, row in enumerate(job.rows) if not {math.inf, -math.inf} & set(row.values())]
    narrowed = {name: [values[index] for index in kept] for name, values in expected.items()}
    return replace(job, rows=[job.rows[index] for index in kept]), narrowed


def _check(target: str, job: Job, expected: Outputs, dsn: str | None) -> Verdict:
    if target not in ENGINES:
        return Verdict(target, absent=_NEVER_RUN.format(target))
    verdict = Verdict(target)
    try:
        with ENGINES[target](dsn) as engine:
            if not engine.holds_infinity:
                job, expected = storable(job, expected)
            verdict = Verdict(target, engine.version, len(job.rows))
            found = engine.run([job])[0]
        wrong_parts = contribution_mismatches(job, found)
        require_outputs(target, job.program, expected, found)
        wrong_outputs = find_mismatches(job.program, job.rows, expected, found)
        by_row = {id(wrong.row): wrong for wrong in (*wrong_parts, *wrong_outputs)}
        return replace(verdict, mismatches=tuple(by_row.values()))
    except EngineAbsent as absent:
        return replace(verdict, absent=str(absent))
    except CodeFailed as failure:
        return replace(verdict, failure=str(failure))
