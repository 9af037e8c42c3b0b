import csv
from pathlib import Path

import pytest

import rulec
from rulec.targets.registry import targets_for
from rulec.verification.engines import ENGINES
from rulec.verification.jobs import CodeFailed, EngineAbsent, Job
from rulec.verification.private_servers import private_mariadb, private_postgres
from tests.engines import each_of, every_target
from tests.samples import CARD, CREDIT

PROGRAM = rulec.parse(CREDIT)


@pytest.fixture
def credit(tmp_path):
    (tmp_path / "m.rules").write_text(CREDIT)
    return tmp_path / "m.rules"


@each_of(["python", "java", "r", "r-conditions", "c", "javascript", "sqlite", "duckdb"])
def test_deployed_code_passes_and_one_changed_operator_fails(cli, engines, credit, tmp_path, target):
    assert engines[target].version
    source = rulec.compile(PROGRAM, target, name="risk", table="bank.loans", form="view", package="com.example")
    (tmp_path / "deployed").write_text(source)
    assert cli("verify", credit, "--to", target, "--code", tmp_path / "deployed").status == 0
    (tmp_path / "deployed").write_text(source.replace("<= 25.5", "< 25.5"))
    done = cli("verify", credit, "--to", target, "--code", tmp_path / "deployed")
    assert done.status == 1
    assert "DIFFERS on" in done.out
    assert "for age = 25.5," in done.out


@each_of(["javascript"])
@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("    reason_4: null,", "", "the code does not give reason_4"),
        ("Math.max(...values)", "Math.min(...values)", "reason_1 is"),
        ("    points,", "    points: points + 1,", "points is"),
    ],
)
def test_a_cards_points_and_reasons_must_be_there_and_right(engines, target, right, wrong, said):
    assert engines[target].version
    card = rulec.parse(CARD)
    verification = rulec.verify(card, [target], code=rulec.compile(card, target).replace(right, wrong))
    assert (verification.differs, said in str(verification)) == (True, True)


def test_a_target_that_cannot_be_run_never_agrees(cli, credit, monkeypatch):
    monkeypatch.delitem(ENGINES, "duckdb")
    done = cli("verify", credit, "--to", "duckdb", "--to", "python")
    assert (done.status, done.out.count("agrees")) == (3, 1)
    assert "we have never run this dialect" in done.out
    assert "--to duckdb --form self-check" in done.out


def test_only_the_usual_targets_are_taken_unless_others_are_named():
    usual = ["python", "java", "r", "r-conditions", "sqlite", "duckdb", "postgres", "mysql", "spark"]
    assert targets_for(PROGRAM) == usual


@every_target
def test_an_engine_that_runs_wrong_code_reports_it(engines, target):
    with pytest.raises(CodeFailed):
        engines[target].run([Job(PROGRAM, "this is ( not code", [{"age": 1.0, "monthly income": 1.0, "housing": "x"}])])


def test_rows_of_data_are_added_and_witnesses_written(cli, credit, tmp_path):
    (tmp_path / "d.csv").write_text("housing,age,monthly income\nrent,20,\nown,50,100\n")
    done = cli("verify", credit, "--to", "sqlite", "--data", tmp_path / "d.csv", "--witnesses", tmp_path / "w.csv")
    assert (done.status, "and 2 rows of data" in done.out) == (0, True)
    written = list(csv.DictReader((tmp_path / "w.csv").read_text().splitlines()))
    assert {row["expected_rule_id"] for row in written} == {"young_renter", "low_income", "r3", "r4", "default"}
    scored = csv.DictReader(cli("predict", credit, tmp_path / "w.csv").out.splitlines())
    assert [row["rule_id"] for row in scored] == [row["expected_rule_id"] for row in written]


def test_an_engine_that_was_asked_for_and_is_absent_gives_status_3(cli, credit, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = cli("verify", credit, "--to", "r", "--to", "python")
    assert done.status == 3
    assert "not checked: Rscript is not on the PATH" in done.out


def test_code_from_other_rules_is_pointed_out(cli, credit, tmp_path):
    (tmp_path / "model.py").write_text(rulec.compile(rulec.parse(CREDIT.replace("60", "61")), "python"))
    done = cli("verify", credit, "--code", tmp_path / "model.py")
    assert (done.status, "does not carry the fingerprint" in done.err) == (1, True)


@pytest.mark.parametrize(("target", "server"), [("postgres", private_postgres), ("mysql", private_mariadb)])
def test_a_users_database_is_left_as_it_was(cli, credit, tmp_path, target, server):
    try:
        with server() as dsn, ENGINES[target](dsn) as engine:
            cursor = engine.connection.cursor()
            cursor.execute("CREATE TABLE data (age integer)")
            cursor.execute("INSERT INTO data VALUES (7)")
            (tmp_path / "view.sql").write_text(rulec.compile(PROGRAM, target, form="view"))
            assert cli("verify", credit, "--dsn", dsn).status == 0
            assert cli("verify", credit, "--dsn", dsn, "--code", tmp_path / "view.sql").status == 0
            cursor.execute("SELECT table_name FROM information_schema.tables WHERE table_schema IN ('public', 'test')")
            assert list(cursor.fetchall()) == [("data",)]
            cursor.execute("SELECT * FROM data")
            assert list(cursor.fetchall()) == [(7,)]
    except EngineAbsent as absent:
        pytest.skip(f"{target}: {absent}")
    assert cli("verify", credit, "--dsn", dsn).status == 3


@each_of(["spark"])
def test_a_running_spark_is_borrowed_and_left_running(cli, credit, engines, target):
    session = engines[target].session
    assert cli("verify", credit, "--to", target).status == 0
    assert session.sql("SELECT 7").collect()[0][0] == 7


MISTAKES = {
    "card": [
        ("age <= 25", "age < 25"),
        ("income <= 1200 or missing)", "income <= 1200)"),
        ('{"own"}', '{"Own"}'),
        ("then -12", "then -13"),
        ("base 560", "base 561"),
        ("odds 50", "odds 50.0001"),
        ("below 530", "below 540"),
        ("Low or unknown income", "Low income"),
    ],
    "sum": [
        ("r2: if age <= 25.5", "r2: if age < 25.5"),
        ("income <= 1200 or missing)", "income <= 1200)"),
        ("else -0.1", "else -0.1000000000000005"),
        ("start -1.25", "start -1.25\n  precision float32"),
        ("link logistic", "link logistic 1.000001"),
        ("cutoff > 0", "cutoff > 0.4"),
    ],
}


@each_of(["python", "javascript", "sqlite", "duckdb", "java", "c", "r"], heavy=["java", "c", "r"])
@pytest.mark.parametrize("shape", MISTAKES)
def test_each_mistake_that_is_planted_in_a_card_or_a_sum_is_caught(engines, target, shape):
    assert engines[target].version
    text = (Path(__file__).parents[1] / f"targets/expected/{shape}.rules").read_text()
    program = rulec.parse(text)
    assert rulec.verify(program, [target], code=rulec.compile(program, target)).ok
    for right, wrong in MISTAKES[shape]:
        planted = rulec.compile(rulec.parse(text.replace(right, wrong)), target)
        assert "DIFFERS" in str(rulec.verify(program, [target], code=planted)), wrong
