"""Imported additive models beside their own `predict_proba`, and their SQL beside orbital's.

`python` needs interpret-core, and `sql` needs orbital.
"""

from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rulec
from benchmarks.support import arguments, best_in_turns, load, print_table

COPIES = 30
EBM_ROWS = 5000


def adult(folder: Path) -> tuple[pd.DataFrame, Any, pd.DataFrame]:
    """Without gaps, and with plain names and doubles, as orbital needs."""
    (train, y), (test, _) = load(folder, "adult-train"), load(folder, "adult-test")
    numbers = dict.fromkeys(train.select_dtypes("number"), float)
    train, test = (
        part.astype(numbers).fillna("unknown").rename(columns=lambda name: name.replace("-", "_"))
        for part in (train, test)
    )
    return train, pd.factorize(y, sort=True)[0], test


def logistic(X: pd.DataFrame, y: Any) -> Any:
    numbers = list(X.select_dtypes("number"))
    columns = make_column_transformer(
        (StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), list(X.drop(columns=numbers)))
    )
    return make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(X, y)


def python(folder: Path) -> None:
    from interpret.glassbox import ExplainableBoostingClassifier

    X, y, test = adult(folder)
    batch = pd.concat([test] * COPIES, ignore_index=True)
    text = dict.fromkeys(batch.drop(columns=list(batch.select_dtypes("number"))), "category")
    ebm = ExplainableBoostingClassifier(outer_bags=1, max_rounds=200, n_jobs=1).fit(X[:EBM_ROWS], y[:EBM_ROWS])
    table = []
    for name, model in (("logistic pipeline", logistic(X, y)), ("EBM", ebm)):
        program = rulec.from_model(model)
        size = f"{len(program.terms)} terms, {len(program.lists)} lists, {len(program.rules):,} rules"
        for kind, rows in (("text", batch), ("categories", batch.astype(text))):
            gap = np.abs(program.predict_proba(rows) - model.predict_proba(rows)).max()
            runs = [lambda scorer=scorer, rows=rows: scorer.predict_proba(rows) for scorer in (program, model)]
            ours, theirs = best_in_turns(runs, 3)
            table.append([name, size, kind, f"{len(rows) / ours:,.0f}", f"{theirs / ours:.1f}x", f"{gap:.0e}"])
    print_table(["Model", "Size", "Columns of", "rulec, rows a second", "Ratio", "Largest difference"], table)


def sql(folder: Path) -> None:
    import orbital

    X, y, test = adult(folder)
    model = logistic(X, y)
    types = orbital.types
    features = {name: types.DoubleColumnType() if X[name].dtype == float else types.StringColumnType() for name in X}
    statements = {
        "rulec": (rulec.compile(rulec.from_model(model), "duckdb"), "prediction", "probability_1"),
        "orbital": (
            orbital.export_sql("data", orbital.parse_pipeline(model, features), dialect="duckdb"),
            "output_label",
            "output_probability.1",
        ),
    }
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("test", test)
        connection.execute(f"CREATE TABLE data AS SELECT test.* FROM test, range({COPIES})")
        queries = [
            f'SELECT sum("{label}"), avg("{share}") FROM ({statement.rstrip().rstrip(";")})'
            for statement, label, share in statements.values()
        ]
        means = [connection.execute(query).fetchall()[0][1] for query in queries]
        seconds = best_in_turns([lambda query=query: connection.execute(query).fetchall() for query in queries], 5)
    count, expected = COPIES * len(test), model.predict_proba(test)[:, 1].mean()
    table = [
        [name, f"{count / spent:,.0f}", f"{spent / seconds[0]:.2f}x", f"{abs(mean - expected):.0e}"]
        for name, spent, mean in zip(statements, seconds, means, strict=True)
    ]
    print_table([f"DuckDB, {count:,} rows", "Rows a second", "rulec's ratio", "Error of the mean probability"], table)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("part", choices=["python", "sql"])
    given = parser.parse_args()
    {"python": python, "sql": sql}[given.part](given.data)


if __name__ == "__main__":
    main()
