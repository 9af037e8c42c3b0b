"""Snowflake and SQL Server, which cannot be run here, and BigQuery's limits.

That sqlglot parses a text does not prove it right.
"""

import re
from dataclasses import replace

import pytest
import sqlglot
from sqlglot import exp

import rulec
from rulec.targets.sql.dialects import DIALECTS
from rulec.verification.engines import ENGINES
from rulec_runtime.ir import Sum
from tests.samples import CARD, CREDIT, rules
from tests.strategies import AWKWARD_TEXTS, examples, programs
from tests.targets.test_sql_in_use import SHAPES

READERS = {"snowflake": "snowflake", "bigquery": "bigquery", "sqlserver": "tsql"}
every_unrun = pytest.mark.parametrize("target", ["snowflake", "sqlserver"])


def parsed(program, target, **options):
    [statement] = sqlglot.parse(rulec.compile(program, target, **options), read=READERS[target])
    assert not statement.find(exp.Command)  # what it falls back on where it does not understand
    return statement


def test_a_dialect_says_that_it_has_been_run_only_if_it_has_an_engine():
    assert {name for name, dialect in DIALECTS.items() if not dialect.has_been_run} == set(DIALECTS) - set(ENGINES)


@every_unrun
def test_it_is_never_reported_as_agreeing(target):
    program = rulec.parse(CREDIT)
    assert "We have not run this dialect" in rulec.compile(program, target)
    verification = rulec.verify(program, [target])
    assert not verification.ok
    assert "--form self-check" in str(verification)


@every_unrun
@pytest.mark.parametrize("shape", ["list", "vote", "sum", "card"])
def test_every_form_parses(target, shape):
    for program in examples(programs(shape), 5):
        if isinstance(program.combine, Sum) and not DIALECTS[target].rounding:
            program = replace(program, combine=replace(program.combine, float32=False))
        if DIALECTS[target].smallest and re.search(r"e-3\d\d", rulec.dumps(program)):
            continue
        for form in ["select", "view", *["case"] * (shape == "list")]:
            parsed(program, target, form=form, table="bank.loans", keep=["id"] if form == "view" else None)
    parsed(SHAPES[shape], target, form="self-check")


@every_unrun
def test_awkward_texts_stay_inside_their_literals(target):
    program = rulec.parse(rules('r1: if x <= 1 then "a"'))
    plain = [column.alias_or_name for column in parsed(program, target).selects]
    for text in AWKWARD_TEXTS:
        rule_list = replace(program.lists[0], rules=(replace(program.rules[0], id=text + "!"),))
        assert [
            column.alias_or_name for column in parsed(replace(program, lists=(rule_list,)), target).selects
        ] == plain


@pytest.mark.parametrize(
    ("target", "wanted"),
    [
        ("snowflake", "t.x::DOUBLE > '2.45'::DOUBLE AND t.x::DOUBLE <> 'NaN'::DOUBLE"),
        ("snowflake", r"COLLATE(t.c::VARCHAR, 'utf8') IN ('it\'s\\\u000a')"),
        ("bigquery", "CAST(t.`x` AS FLOAT64) > 2.45e0 THEN"),
        ("bigquery", "IS NULL OR IS_NAN(CAST(t.`x` AS FLOAT64))"),
        ("sqlserver", r"BIN2 IN (CONCAT(CAST(N'' AS NVARCHAR(MAX)), N'it''s\', NCHAR(10), N'|'))"),
    ],
)
def test_what_the_references_ask_for(target, wanted):
    lines = ['r1: if x > 2.45 then "a"', 'r2: if x is missing then "a"', r"""r3: if c in {"it's\\\n"} then "a" """]
    assert wanted in rulec.compile(rulec.parse(rules(*lines)), target)


def test_snowflake_leaves_plain_names_to_be_put_in_capitals():
    assert list(map(DIALECTS["snowflake"].quote, ["age", "order", "desc", "Age", "a b"])) == [
        "age",
        '"ORDER"',
        '"DESC"',
        '"Age"',
        '"a b"',
    ]


def test_sqlserver_joins_a_text_of_many_lines_within_the_limit_of_concat():
    literal = sqlglot.parse_one(DIALECTS["sqlserver"].text("a\n" * 200), read="tsql")
    assert [len(call.expressions) for call in literal.find_all(exp.Concat)] == [148, 254]


@pytest.mark.parametrize(
    ("target", "form", "size", "wanted"),
    [
        ("snowflake", "view", 1_000_000, "1,000,000, as it cannot retry"),
        ("bigquery", "select", 1_000_000, "1,000,000 in this form"),
        ("bigquery", "view", 256_000, "256,000 in this form"),
    ],
)
def test_a_long_statement_is_warned_of(target, form, size, wanted):
    lines = [f'r{n + 1}: if c in {{"{n:04000}"}} then "a"' for n in range(size // 4_000)]
    with pytest.warns(rulec.RulecWarning, match=wanted):
        rulec.compile(rulec.parse(rules(*lines)), target, form=form)


def test_what_an_engine_cannot_hold_is_refused_by_name():
    single = replace(SHAPES["sum"], combine=replace(SHAPES["sum"].combine, float32=True))
    for target in ("snowflake", "bigquery"):
        with pytest.raises(rulec.RulecError, match="has no single precision"):
            rulec.compile(single, target)
    with pytest.raises(rulec.RulecError, match="5e-324, which is too near to 0"):
        rulec.compile(rulec.parse(rules('r1: if x > 5e-324 then "a"')), "sqlserver")
    with pytest.raises(rulec.RulecError, match=r"'a\.b', which holds '\.'"):
        rulec.compile(rulec.parse(rules('r1: if `a.b` > 1 then "a"', features="feature `a.b` number")), "bigquery")


def test_a_sqlserver_view_names_its_columns_and_its_text_is_ascii():
    program = rulec.parse(rules('r1: if c in {"Zürich 😀"} then "a"'))
    with pytest.raises(rulec.RulecError, match="--keep"):
        rulec.compile(program, "sqlserver", form="view")
    source = rulec.compile(program, "sqlserver", form="dbt")
    assert source.isascii()
    assert "N'Z', NCHAR(252), N'rich ', NCHAR(55357), NCHAR(56832)" in source
    with pytest.raises(rulec.RulecError, match="may damage 'é'"):
        rulec.compile(program, "sqlserver", form="dbt", keep=["é"])


def test_sqlserver_brackets_negative_factors_and_refuses_too_many_constants():
    assert "* (-0.0346" in rulec.compile(rulec.parse(CARD.replace('"bad", "good"', '"good", "bad"')), "sqlserver")
    members = ", ".join(map(str, range(66_000)))
    program = rulec.parse(rules(f'r1: if k in {{{members}}} then "a"', features="feature k integer category"))
    with pytest.raises(rulec.RulecError, match="65,535 names and constants"):
        rulec.compile(program, "sqlserver")
