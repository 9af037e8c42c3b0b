"""The dbt model and its test, in a real dbt project on DuckDB."""

import json
import subprocess
from dataclasses import replace

import duckdb
import pytest

import rulec
from rulec.verification.comparison import expected_outputs
from tests.engines import INSTALLED
from tests.samples import CARD, CREDIT, rules
from tests.targets.test_size import large_sum

JINJA = rules(
    r'r1: if `{{ a }}` <= 1 and `{% b` in {"{{ 1 + 1 }}", "{# c\r", "{% endraw %}"} then "a" because "{{ this }}{\r"',
    features="feature `{{ a }}` number\nfeature `{% b` category",
)
ROW = {"id": 7, "age": 22.0, "monthly income": 900.0, "income": 900.0, "housing": "rent"}
ROW |= {"{{ a }}": 1.0, "{% b": "{# c\r", "x0": 1.0, "x1": 50.0, "x2": 99.0}


def test_the_table_is_a_ref_or_a_source():
    program = rulec.parse(CREDIT)
    assert "FROM {{ ref('loans') }} AS t" in rulec.compile(program, "postgres", form="dbt", table="loans")
    assert "FROM {{ source('raw', 'loans') }} AS t" in rulec.compile(program, "postgres", form="dbt", table="raw.loans")
    assert rulec.verify(program, ["sqlite"], form="dbt", table="loans").ok
    for table in ("a.b.c", "x') }}", "model"):
        with pytest.raises(rulec.RulecError, match="dbt"):
            rulec.compile(program, "postgres", form="dbt", table=table)


def test_a_new_folder_gets_the_model_and_its_test(cli, tmp_path):
    (tmp_path / "m.rules").write_text(CREDIT)
    cli("compile", tmp_path / "m.rules", "--to", "duckdb", "--form", "dbt", "-o", tmp_path / "project")
    assert {path.parent.name for path in tmp_path.glob("project/*/*.sql")} == {"models", "tests"}


@pytest.mark.heavy
def test_dbt_builds_the_models_and_its_tests_fail_once_one_is_edited(cli, tmp_path):
    if not (INSTALLED / "dbt/bin/dbt").exists():
        pytest.skip("dbt is not installed; run .ci/sql-engines")
    (tmp_path / "models").mkdir()
    (tmp_path / "dbt_project.yml").write_text("name: bank\nprofile: bank\nflags: {send_anonymous_usage_stats: false}")
    (tmp_path / "profiles.yml").write_text("bank: {target: t, outputs: {t: {type: duckdb, path: bank.duckdb}}}")
    (tmp_path / "models/raw.yml").write_text("sources: [{name: raw, schema: main, tables: [{name: given}]}]")
    (tmp_path / "models/loans.sql").write_text("SELECT * FROM {{ source('raw', 'given') }}")
    with duckdb.connect(tmp_path / "bank.duckdb", config={"storage_compatibility_version": "v1.0.0"}) as connection:
        columns = ", ".join(f'? AS "{name}"' for name in ROW)
        connection.execute(f"CREATE TABLE given AS SELECT {columns}", list(ROW.values()))
    whole = large_sum(True)
    models = {
        "listed": (rulec.parse(CREDIT), "--table", "raw.given"),
        "card": (rulec.parse(CARD), "--table", "loans", "--keep", "id", "--keep", "age"),
        "jinja": (rulec.parse(JINJA), "--table", "loans", "--keep", "{{ a }}"),
        "whole": (replace(whole, lists=whole.lists[2:262]), "--table", "loans"),
    }
    for name, (program, *options) in models.items():
        (tmp_path / "m.rules").write_text(rulec.dumps(program))
        options += ["--to", "duckdb", "--form", "dbt", "--name", name, "-o", tmp_path]
        assert cli("compile", tmp_path / "m.rules", *options).status == 0

    def dbt(*arguments):
        command = [INSTALLED / "dbt/bin/dbt", "--no-version-check", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (tmp_path / "target/run_results.json").exists(), done.stdout
        results = json.loads((tmp_path / "target/run_results.json").read_text())["results"]
        return [(result["status"], result["message"]) for result in results if result["status"] != "success"]

    assert dbt("build") == [("pass", None)] * len(models)
    with duckdb.connect(tmp_path / "bank.duckdb", read_only=True) as connection:
        for name, (program, *_) in models.items():
            found = connection.sql(f"FROM {name}").df().to_dict("list")
            for output, values in expected_outputs(program, [ROW]).items():
                if output in ("prediction", "rule_id", "reason", "points", "reason_1") and values != [None]:
                    assert found[output] == values
    edited = tmp_path / "models/card.sql"
    edited.write_text(edited.read_text().replace("<= 1200e0", "< 1200e0"))
    assert [status for status, _ in dbt("test", "--select", "card")] == ["fail"]
