"""The self-check returns nothing for the rules' own statement, and something for a wrong one."""

from itertools import islice

import pytest

import rulec
from rulec.analysis.witnesses import find_witnesses
from rulec.targets.lowering import lower
from rulec.targets.settings import CodeOptions
from rulec.targets.sql.dialects import DIALECTS
from rulec.targets.sql.names import output_names
from rulec.targets.sql.query import select
from rulec.targets.sql.self_check import WITNESSES
from tests.analysis.exhaustive import answers, mutants
from tests.engines import WITH_SESSIONS, each_of
from tests.samples import CARD, CREDIT
from tests.strategies import any_texts, examples, programs
from tests.targets.sql_sessions import session

SLOW = ("spark", "trino")


@pytest.fixture
def execute(engines, target):
    with session(engines, target) as run:
        yield run


def scoring(program, target):
    return select(lower(program), DIALECTS[target], output_names(program, CodeOptions()), WITNESSES, None)


@each_of(WITH_SESSIONS, heavy=["postgres", "mysql"])
@pytest.mark.parametrize("shape", ["list", "vote", "sum", "card"])
def test_it_returns_nothing(execute, target, shape):
    found = examples(programs(shape, texts=any_texts), 12)
    for program in found[-2:] if target in SLOW else found:
        source = rulec.compile(program, target, form="self-check")
        assert execute(source)[1] == [], source[:6000]


@each_of(WITH_SESSIONS, heavy=["duckdb"])
def test_it_catches_the_mutations_that_the_verifier_catches(execute, target):
    program = rulec.parse(CREDIT)
    source, rows = rulec.compile(program, target, form="self-check"), find_witnesses(program).rows
    assert scoring(program, target) in source
    harmful = [mutant for mutant in mutants(program) if answers(mutant, rows) != answers(program, rows)]
    assert len(harmful) > 30
    for mutant in islice(harmful, 0, None, 12 if target in SLOW else 1):
        assert execute(source.replace(scoring(program, target), scoring(mutant, target)))[1], rulec.dumps(mutant)


@each_of(["sqlite", "duckdb", "mysql"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Low income", "low income"),
        ("Low income", "Low income "),
        ("then -10", "then -11"),
        ("odds 50", "odds 50.0001"),
    ],
)
def test_it_catches_a_changed_card(execute, target, old, new):
    program, mutant = rulec.parse(CARD), rulec.parse(CARD.replace(old, new))
    source = rulec.compile(program, target, form="self-check")
    names, found = execute(source.replace(scoring(program, target), scoring(mutant, target)))
    assert found
    assert {"income", "points", "rulec_expected_points"} <= set(names)


def test_it_is_not_what_verify_runs():
    with pytest.raises(rulec.RulecError, match="a self-check holds its own rows"):
        rulec.verify(rulec.parse(CREDIT), ["sqlite"], form="self-check")
