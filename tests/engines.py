"""Real engines for tests: each is started once, and one that is absent is a named skip."""

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from rulec.language.printer import dumps
from rulec.targets.registry import TARGETS, generate
from rulec.targets.settings import CodeOptions
from rulec.targets.sql.dialects import DIALECTS
from rulec.verification.comparison import expected_outputs, find_mismatches, require_outputs
from rulec.verification.engines import ENGINES
from rulec.verification.jobs import EngineAbsent, Job
from rulec.verification.verdicts import storable

INSTALLED = Path(os.environ.get("RULEC_ENGINES", "/opt/rulec-engines"))  # by .ci/sql-engines
if (INSTALLED / "trino").is_dir():
    os.environ.setdefault("TRINO_HOME", str(INSTALLED / "trino/opt/trino-server"))

HEAVY_ENGINES = ("spark", "trino", "pmml", "bigquery")


def each_of(targets, heavy=()):
    """Parametrises `target` over those that have an engine.

    The tests of one engine stay in one worker, so that it starts only once. Those of `heavy` are marked so.
    """

    def marks(target):
        return [pytest.mark.xdist_group(target), *[pytest.mark.heavy] * (target in (*HEAVY_ENGINES, *heavy))]

    return pytest.mark.parametrize(
        "target", [pytest.param(name, marks=marks(name)) for name in targets if name in ENGINES]
    )


every_target = each_of(TARGETS)
WITH_SESSIONS = [name for name in DIALECTS if name != "bigquery"]  # its evaluator runs queries, and keeps no table
every_dialect = each_of(WITH_SESSIONS)


class Engines(ExitStack):
    def __init__(self):
        super().__init__()
        self._started = {}

    def __getitem__(self, target):
        if target not in self._started:
            try:
                self._started[target] = self.enter_context(ENGINES[target](None))
            except EngineAbsent as absent:
                self._started[target] = absent
        if isinstance(self._started[target], EngineAbsent):
            pytest.skip(f"{target}: {self._started[target]}")
        return self._started[target]

    def assert_agree(self, target, cases, code=None):
        """Run (program, rows) pairs in one start of the engine, and compare every output with the interpreter's."""
        engine, prepared = self[target], []
        assert cases
        for number, (program, rows) in enumerate(cases):
            options = replace(code or CodeOptions(), package=f"case{number}")
            job, expected = (
                Job(program, generate(program, target, options), rows, options),
                expected_outputs(program, rows),
            )
            prepared.append((job, expected) if engine.holds_infinity else storable(job, expected))
        for (job, expected), found in zip(prepared, engine.run([job for job, _ in prepared]), strict=True):
            assert find_mismatches(job.program, job.rows, expected, found)[:3] == [], dumps(job.program)[:3000]
            require_outputs(target, job.program, expected, found)
