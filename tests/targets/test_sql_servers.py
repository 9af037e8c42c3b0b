"""MySQL itself, as the other tests take MariaDB; Trino's limit; and that no throw-away server is left behind."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

import rulec
from rulec.analysis.witnesses import find_witnesses
from rulec.verification.jobs import EngineAbsent
from rulec.verification.private_servers import private_postgres
from tests.engines import INSTALLED, Engines, each_of
from tests.strategies import examples, programs
from tests.targets import test_known_traps as traps
from tests.targets import test_size as size
from tests.targets import test_sql_in_use as in_use
from tests.targets import test_sql_self_check as self_check
from tests.targets.sql_sessions import session


@pytest.mark.heavy
def test_mysql_itself(monkeypatch):
    if not (INSTALLED / "mysql").is_dir():
        pytest.skip("MySQL is not installed; run .ci/sql-engines")
    monkeypatch.setenv("PATH", str(INSTALLED / "mysql/bin"), prepend=os.pathsep)
    with Engines() as engines:
        assert engines["mysql"].version.startswith("MySQL")
        for shape in in_use.SHAPES:
            engines.assert_agree(
                "mysql", [(program, find_witnesses(program).rows) for program in examples(programs(shape), 20)]
            )
            with session(engines, "mysql") as execute:
                in_use.test_a_filter_on_a_view_reaches_the_table(execute, "mysql", shape)
                self_check.test_it_returns_nothing(execute, "mysql", shape)
        with session(engines, "mysql") as execute:
            in_use.test_integer_float32_decimal_boolean_and_case_insensitive_columns(execute, "mysql")
            self_check.test_it_catches_the_mutations_that_the_verifier_catches(execute, "mysql")
        with session(engines, "mysql") as execute:
            in_use.test_mysql_reads_the_ways_in_which_flags_are_stored(execute, "mysql")
            in_use.test_a_filter_on_the_answer_of_a_long_sum(execute, "mysql")
        traps.test_every_double_is_read_and_returned_exactly(engines, "mysql")
        traps.test_awkward_texts_are_told_apart_and_returned_whole(engines, "mysql")
        size.test_large_sums(engines, "mysql")


@each_of(["trino"])
def test_trino_takes_many_lists_and_refuses_one_that_it_cannot_compile(engines, target):
    many = replace(size.large_sum(True), lists=size.large_sum(True).lists[2:102])
    engines.assert_agree(target, [(program, size.random_rows(20, 100)) for program in (many, size.long_list(200))])
    with pytest.raises(rulec.RulecError, match="the list 'main' has 402"):
        rulec.compile(size.long_list(201), target)


@pytest.mark.heavy
def test_a_server_and_its_files_go_when_its_parent_is_killed():
    script = f"""
from {private_postgres.__module__} import private_postgres
with private_postgres() as dsn:
    print(dsn.partition("host=")[2], flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as parent:
        folder = parent.stdout.readline().strip()
        if not folder and EngineAbsent.__name__ in parent.stderr.read():
            pytest.skip("PostgreSQL is not installed")
        server = int(Path(folder, "data/postmaster.pid").read_text().split()[0])
        parent.kill()
    deadline = time.monotonic() + 60
    while Path(folder).exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not Path(folder).exists()
    with pytest.raises(ProcessLookupError):
        os.kill(server, 0)
