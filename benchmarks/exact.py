"""Code for a whole model beside m2cgen's and orbital's, and a model of 1,500 trees in five engines.

`java` and `python` need m2cgen; `sql` needs orbital and onnxmltools.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import lightgbm
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import rulec
from benchmarks.support import arguments, load, one_hot, print_table
from rulec.targets.settings import CodeOptions
from rulec.verification.verdicts import verify_sources

JAVA_HARNESS = Path(__file__).with_name("ExactSpeed.java")
SQL_COPIES = 20
ORBITAL_OUTPUTS = ("output_label", "output_probability.1")
LARGE_TARGETS = ("python", "java", "r", "duckdb", "postgres")


def adult(folder: Path, trees: int = 100, depth: int = 5) -> tuple[Any, pd.DataFrame]:
    """LightGBM on one-hot columns, as neither peer reads categories, and the test rows."""
    (train, y), (test, _) = load(folder, "adult-train"), load(folder, "adult-test")
    train, test = (part.astype(float) for part in one_hot(train, test))
    names = [f"c{position}" for position in range(train.shape[1])]
    model = lightgbm.LGBMClassifier(n_estimators=trees, max_depth=depth, num_leaves=2**depth, n_jobs=1, verbose=-1)
    return model.fit(train.set_axis(names, axis="columns"), y), test.set_axis(names, axis="columns")


def python(folder: Path) -> None:
    import m2cgen

    model, test = adult(folder)
    ours, theirs = {}, {}
    exec(rulec.compile(rulec.from_model(model), "python"), ours)
    exec(m2cgen.export_to_python(model), theirs)
    predict, score = ours["predict"], theirs["score"]
    mappings, lists = test.to_dict("records"), test.to_numpy().tolist()
    assert [predict(row) for row in mappings] == model.predict(test).tolist()
    runs = (lambda: [predict(row) for row in mappings], lambda: [score(row) for row in lists])
    rate, peer = _rates(runs, len(test))
    row = ["Python, row by row", f"{rate:,.0f}", f"{peer:,.0f}", f"{rate / peer:.2f}x"]
    print_table(["Rows a second", "rulec", "m2cgen", "Ratio"], [row])


def java(folder: Path) -> None:
    import m2cgen

    model, test = adult(folder)
    source = rulec.compile(rulec.from_model(model), "java")
    fill = " ".join(f"row.{name} = values[{position}];" for position, name in enumerate(test))
    files = {
        "Model.java": source,
        "Peer.java": m2cgen.export_to_java(model, class_name="Peer"),
        "Columns.java": f"class Columns {{ static void fill(Model.Row row, double[] values) {{ {fill} }} }}",
    }
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in files.items():
            Path(scratch, name).write_text(text)
        test.to_csv(Path(scratch, "rows.csv"), index=False)
        subprocess.run(["javac", "-d", ".", *files, JAVA_HARNESS.resolve()], cwd=scratch, check=True)
        for flags in ([], ["-XX:-DontCompileHugeMethods"]):
            paths, positives = ("batch", "row", "map"), model.predict(test).sum()
            peer, *rates = (_java_rate(scratch, flags, path, positives) for path in ("peer", *paths))
            rows.append(
                [flags[0] if flags else "default flags", f"{peer:,.0f}", *(f"{rate / peer:.2f}x" for rate in rates)]
            )
    print_table(["Java", "m2cgen, rows a second", "rulec, `predictBatch`", "rulec, `Row`", "rulec, `Map`"], rows)


def sql(folder: Path) -> None:
    model, test = adult(folder)
    statements = {"rulec": rulec.compile(rulec.from_model(model), "duckdb"), **_orbital_statements(model, test)}
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("test", test)
        connection.execute(f"CREATE TABLE data AS SELECT test.* FROM test, range({SQL_COPIES})")
        count = SQL_COPIES * len(test)
        outputs = {name: ("prediction", "probability_1") if name == "rulec" else ORBITAL_OUTPUTS for name in statements}
        queries = [
            f'SELECT sum("{outputs[name][0]}"), sum("{outputs[name][1]}") FROM ({statement.rstrip().rstrip(";")})'
            for name, statement in statements.items()
        ]
        positives = [connection.execute(query).fetchall()[0][0] for query in queries]
        rates = _rates([lambda query=query: connection.execute(query).fetchall() for query in queries], count, 3)
    rows = [
        [name, f"{rate:,.0f}", f"{rates[0] / rate:.2f}x", f"{found // SQL_COPIES:,}"]
        for name, rate, found in zip(statements, rates, positives, strict=True)
    ]
    expected = f"Positives (the model has {model.predict(test).sum():,})"
    print_table([f"DuckDB, one thread, {count:,} rows", "Rows a second", "rulec's ratio", expected], rows)


def large(folder: Path, targets: list[str]) -> None:
    """Each engine's labels and raw scores are held against the program's, and those against the model's."""
    model, test = adult(folder, trees=1500, depth=6)
    program, importing = _timed(lambda: rulec.from_model(model))
    text, printing = _timed(lambda: rulec.dumps(program))
    parsed, parsing = _timed(lambda: rulec.parse(text))
    sample = test[:1000]
    assert np.array_equal(program.predict(sample), model.predict(sample))
    size = f"{len(program.lists):,} trees, {len(program.rules) + len(program.lists):,} leaves, {len(text) / 1e6:.1f} MB"
    print(f"{size}: import and check {importing:.1f} s, print {printing:.1f} s, parse {parsing:.1f} s\n")
    rows = []
    for target in targets:
        source, compiling = _timed(lambda target=target: rulec.compile(rulec.parse(text), target))
        # A copy is validated anew, as a program that was made in memory is.
        _, from_memory = _timed(lambda target=target: rulec.compile(replace(parsed), target))
        start = time.perf_counter()
        (verdict,) = verify_sources(program, {target: source}, sample.to_dict("records"), CodeOptions())
        running = time.perf_counter() - start
        seconds = (f"{spent:.1f}" for spent in (compiling, from_memory, running))
        rows.append([target, f"{len(source) / 1e6:.1f}", *seconds, verdict.summary[:200]])
    times = ["Parse, then compile, s", "Compile a program made in memory, s", "Start, load and run, s"]
    print_table(["Target", "Source, MB", *times, "Result"], rows)


def _orbital_statements(model: Any, test: pd.DataFrame) -> dict[str, str]:
    import orbital
    import orbital.types
    from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
    from skl2onnx import update_registered_converter
    from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes

    def convert(scope: Any, operator: Any, container: Any) -> None:
        container.target_opset_all["ai.onnx.ml"] = 3  # orbital names no opset, and skl2onnx refuses the newest
        convert_lightgbm(scope, operator, container)

    options = {"nocl": [True, False], "zipmap": [True, False, "columns"]}
    shapes = calculate_linear_classifier_output_shapes
    update_registered_converter(type(model), "LightGbmLGBMClassifier", shapes, convert, options=options)
    parsed = orbital.parse_pipeline(make_pipeline(model), {name: orbital.types.FloatColumnType() for name in test})
    return {
        "orbital": orbital.export_sql("data", parsed, "duckdb"),
        "orbital, separate_trees": orbital.export_sql("data", parsed, "duckdb", separate_trees=True),
    }


def _java_rate(folder: str, flags: list[str], path: str, positives: int) -> float:
    command = ["java", *flags, "ExactSpeed", "rows.csv", path]
    rate, found = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.split()
    assert int(found) == positives
    return float(rate)


def _rates(runs: Any, rows: int, rounds: int = 7) -> list[float]:
    """The best rate of each run, by CPU time. They take turns, so that a busy spell hits them alike."""
    seconds = np.min([[_timed(run, time.process_time)[1] for run in runs] for _ in range(rounds)], axis=0)
    return list(rows / seconds)


def _timed(run: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> tuple[Any, float]:
    start = clock()
    return run(), clock() - start


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("part", choices=["java", "python", "sql", "large"])
    parser.add_argument("--to", nargs="+", default=LARGE_TARGETS, help="the targets of the large part")
    given = parser.parse_args()
    if given.part == "large":
        large(given.data, given.to)
    else:
        {"java": java, "python": python, "sql": sql}[given.part](given.data)


if __name__ == "__main__":
    main()
