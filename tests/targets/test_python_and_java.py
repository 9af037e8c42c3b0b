"""Generated Python and Java: cards, batches, and no helper that is not used."""

import ast
import datetime
import re
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rulec
from rulec_runtime.ir import Sum, Target
from tests.engines import each_of
from tests.runtime.test_scorer import large_model
from tests.samples import CARD, rules
from tests.strategies import any_texts, examples, programs, with_rows


def predict_batch(text):
    module = {}
    exec(rulec.compile(rulec.parse(text), "python"), module)
    return module["predict_batch"]


@each_of(["python", "java"])
def test_cards_give_their_points_and_reasons(engines, target):
    engines.assert_agree(target, examples(with_rows(programs("card", texts=any_texts)), 20))


@each_of(["java"])
def test_javas_batches_from_tables(engines, target):
    """Sums with their lists repeated until they are large enough for tables, on rows that end inside a block."""
    cases = []
    for program, rows in examples(with_rows(programs("sum", texts=any_texts)), 24)[::3]:
        lists = [
            replace(tree, name=f"t{n}") for n, tree in enumerate(program.lists * (200 // (len(program.rules) or 1) + 1))
        ]
        cases.append((replace(program, lists=tuple(lists)), rows * 6))
    program, rows, _ = large_model(True)
    short = tuple(tree for tree in program.lists if len(tree.rules) < 256)
    first = tuple(
        replace(tree, slot=None, rules=tuple(map(_first, tree.rules)), default=_first(tree.default)) for tree in short
    )
    cases.append((replace(program, lists=short), rows * 4))
    cases.append((replace(program, lists=first, target=Target("t"), combine=Sum((0.1,))), rows))
    assert sum("class Batch " in rulec.compile(program, "java") for program, _ in cases) > 6
    engines.assert_agree(target, cases)


def _first(rule):
    return replace(rule, outcome=rule.outcome[:1])


@each_of(["java"])
def test_a_java_batch_refuses_absent_mistyped_and_uneven_columns(engines, target, tmp_path):
    assert engines[target].version
    (tmp_path / "Model.java").write_text(
        rulec.compile(rulec.parse(rules('r1: if x > 1 and c in {"u"} then "a"')), target)
    )
    (tmp_path / "Use.java").write_text("""
    import java.util.Map;
    public class Use {
        public static void main(String[] arguments) {
            String[] c = {"u", null};
            for (Object x : new Object[] {new double[] {2, 2}, new int[] {2, 2}, new double[3], null}) {
                try {
                    var columns = x == null ? Map.of("c", c) : Map.of("x", x, "c", c);
                    System.out.println(String.join(" ", Model.predictBatch(columns)));
                } catch (IllegalArgumentException error) { System.out.println(error.getMessage()); }
            }
        }
    }""")
    subprocess.run(["javac", "Model.java", "Use.java"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["java", "-cp", ".", "Use"], cwd=tmp_path, text=True)
    wrong = "column 'x' must be given as a double[]"
    assert printed.splitlines() == ["a b", wrong, "the columns differ in length", wrong]


def test_explain_lists_a_cards_bands_with_the_rows_points_and_reasons():
    lines = rulec.explain(rulec.parse(CARD), {"income": [2000], "age": [22], "housing": ["rent"]})
    assert lines["outcome"].tolist() == [-10, -20, 0]
    assert lines["points_lost"].tolist() == [10, 20, 10]
    assert set(lines["points"]) == {530}
    assert lines.loc[0, ["reason_1", "reason_2", "reason_3"]].tolist() == lines["reason"][[1, 0, 2]].tolist()
    assert lines["reason_4"].isna().all()


@pytest.mark.parametrize("shape", ["list", "vote", "sum", "card"])
def test_every_helper_and_import_is_used(shape):
    for program in examples(programs(shape), 15):
        nodes = list(ast.walk(ast.parse(rulec.compile(program, "python"))))
        defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        defined |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
        used = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
        assert {name for name in defined - used if "__" not in name} <= {"predict", "explain", "predict_batch"}
        java = rulec.compile(program, "java")
        imported = re.findall(r"^import [\w.]+\.(\w+);", java, re.MULTILINE)
        helpers = re.findall(r"^ +(?:private )?static [\w<>\[\]]+ (\w+)\(", java, re.MULTILINE)
        assert [name for name in imported + helpers if len(re.findall(rf"\b{name}[(<.;]", java)) < 2] == []


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["a", None, "b"]).dictionary_encode(),
        pa.chunked_array([pa.array(["a", None]).dictionary_encode(), pa.array(["b"]).dictionary_encode()]),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(["a", None, "b"]).dictionary_encode())),
        pd.Series(["a", None, "b"], dtype="category"),
        pl.Series(["a", None, "b"], dtype=pl.Categorical),
        np.ma.array(["a", "a", "b"], mask=[0, 1, 0]),
    ],
)
def test_a_batch_reads_nulls_and_masks_in_text_as_missing(column):
    predict = predict_batch(
        rules('r1: if c in {"a"} then 1', "r2: if c is missing then 2", "d: else 3", target="target t number")
    )
    assert predict({"c": column}).tolist() == [1, 2, 3]


def test_a_batch_reads_nulls_and_masks_in_numbers_and_refuses_durations():
    predict = predict_batch(rules('r1: if x > 30 then "a"'))
    for column in (np.ma.array([99, 99], mask=[0, 1]), pa.chunked_array([pa.array([99, None]).dictionary_encode()])):
        assert predict({"x": column}).tolist() == ["a", "b"]
    day = datetime.timedelta(days=1)
    ticks = np.array([99], "m8[ns]")
    for column in ([day], pd.Series([day]), pa.array([day]), ticks, list(ticks), np.array([99], "M8[ns]"), [99j]):
        with pytest.raises(TypeError, match="column 'x'"):
            predict({"x": column})
