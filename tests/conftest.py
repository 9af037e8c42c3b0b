import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from rulec.cli.main import main

pytest.register_assert_rewrite("tests.engines")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

PENGUINS = Path(__file__).parent.parent / "examples" / "penguins.csv"


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process: cli("check", path)."""

    def run(*arguments):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = int(stop.code or 0)
        return Finished(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def engines():
    from tests.engines import Engines

    with Engines() as started:
        yield started


@pytest.fixture
def penguins_csv():
    return PENGUINS


@pytest.fixture
def penguins():
    frame = pd.read_csv(PENGUINS)
    return frame.drop(columns="species"), frame["species"]


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("RULEC_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, but RULEC_NO_SKIPS is set: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
