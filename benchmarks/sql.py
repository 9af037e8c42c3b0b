"""A 20-rule list in DuckDB and PostgreSQL, with their default settings, beside a hand-written CASE."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import duckdb
import pandas as pd

import rulec
from benchmarks.scoring import FEATURES, condition, naive_rules, random_columns
from benchmarks.support import arguments, best_in_turns, print_table
from rulec.verification.server_databases import postgres

RULES = naive_rules()
NUMBERS = range(len(RULES) + 1)
OUTPUTS: dict[str, list[Any]] = {
    "prediction": [("good", "bad")[number % 2] for number in NUMBERS],
    "rule_id": [*(f"r{number}" for number in NUMBERS[:-1]), "default"],
    "reason": [f"The reason for rule {number}" for number in NUMBERS],
    "probability_good": [(64 - number) / 64 if number % 2 == 0 else number / 64 for number in NUMBERS],
    "probability_bad": [number / 64 if number % 2 == 0 else (64 - number) / 64 for number in NUMBERS],
}


def program() -> rulec.Program:
    lines = ["rules 1", *(f"feature x{n} number" for n in range(FEATURES)), 'target y class "good", "bad"', "list main"]
    conditions = [*(f"if {condition(tests, ' and ')} then" for tests, _ in RULES), "else"]
    for when, label, name, reason, good, bad in zip(conditions, *OUTPUTS.values(), strict=True):
        lines.append(f'{name}: {when} "{label}" because "{reason}" [probabilities "good" {good}, "bad" {bad}]')
    return rulec.parse("\n".join(lines))


def by_hand(output: str) -> str:
    *values, default = (repr(value) if isinstance(value, str) else f"{value}::float8" for value in OUTPUTS[output])
    arms = (f"WHEN {condition(tests, ' AND ')} THEN {value}" for (tests, _), value in zip(RULES, values, strict=True))
    return f"CASE {' '.join(arms)} ELSE {default} END"


def reading(columns: Iterable[str], source: str) -> str:
    """Each value is read, and none is sent to the client."""
    return f"SELECT {', '.join(f'max({column})' for column in columns)} FROM {source}"


def race(title: str, target: str, rows: int, rounds: int, execute: Callable[[str], Any]) -> list[str]:
    def run(sql: str) -> Any:
        return execute(sql).fetchall()

    scored = f"({rulec.compile(program(), target)}) AS scored"
    names = list(OUTPUTS)
    differs = " OR ".join(f"{name} <> {by_hand(name)}" for name in names)
    assert run(f"SELECT count(*) FROM {scored} WHERE {differs}") == [(0,)]
    execute(f"CREATE TABLE stored AS SELECT * FROM {scored}; ANALYZE")
    queries = [
        reading([by_hand("prediction")], "data"),
        reading(names[:1], scored),
        reading(names, scored),
        reading([by_hand("prediction"), *names[1:]], "stored"),
        reading(map(by_hand, names), "data"),
    ]
    peer, *others = best_in_turns([partial(run, query) for query in queries], rounds)
    return [title, f"{rows:,}", f"{peer * 1e3:.0f}", *(f"{seconds / peer:.2f}" for seconds in others)]


def in_duckdb(rounds: int, rows: int = 5_000_000) -> list[str]:
    with duckdb.connect() as connection:
        connection.from_df(pd.DataFrame(random_columns(rows))).create("data")
        return race(f"DuckDB {duckdb.__version__}", "duckdb", rows, rounds, connection.execute)


def in_postgres(rounds: int, rows: int = 1_000_000) -> list[str]:
    with postgres(None) as engine:
        execute = engine.connection.execute
        columns = ", ".join(f"random() AS x{n}" for n in range(FEATURES))
        execute(f"SELECT setseed(0); CREATE TABLE data AS SELECT {columns} FROM generate_series(1, {rows}); ANALYZE")
        return race(engine.version, "postgres", rows, rounds, execute)


def main() -> None:
    parser = arguments(__doc__, data=False)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    header = ["Engine", "Rows", "CASE, ms", "rulec, prediction", "rulec, all outputs", "CASE and stored outputs"]
    print_table([*header, "A CASE for each output"], [in_duckdb(rounds), in_postgres(rounds)])


if __name__ == "__main__":
    main()
