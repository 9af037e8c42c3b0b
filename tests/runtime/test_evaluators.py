import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings

import rulec
from rulec_runtime.batch import evaluate
from rulec_runtime.branches import Chain, factor
from rulec_runtime.interpreter import interpret
from tests.samples import CREDIT, rules
from tests.strategies import any_program, with_rows

PROGRAM = rulec.parse(CREDIT)
COLUMNS = {
    "age": [25.5, math.nextafter(25.5, 26), 30, 60, None, 40, 70],
    "monthly income": [5000, 5000, None, 1200, 100, None, None],
    "housing": ["rent", "rent", "boat", None, "own", None, None],
}
RULE_IDS = ["young_renter", "default", "low_income", "r3", "default", "r3", "r4"]


def test_the_interpreter_at_thresholds_missing_values_and_unseen_categories():
    rows = [dict(zip(COLUMNS, values, strict=True)) for values in zip(*COLUMNS.values(), strict=True)]
    assert [interpret(PROGRAM, row).rule_id for row in rows] == RULE_IDS


@pytest.mark.parametrize(
    "container",
    [
        dict,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).astype({"housing": "category"}),
        lambda columns: pd.DataFrame(columns).to_numpy(),
        lambda columns: pl.DataFrame(columns, strict=False),
        pa.table,
    ],
)
def test_the_batch_evaluator_on_any_container(container):
    assert evaluate(PROGRAM, container(COLUMNS)).rule_ids.tolist() == RULE_IDS


@given(with_rows(any_program))
@settings(max_examples=120)
def test_the_batch_evaluator_equals_the_interpreter(case):
    program, rows = case
    batch = evaluate(program, {name: [row[name] for row in rows] for name in rows[0]})
    for index, row in enumerate(rows):
        answer = interpret(program, row)
        exact = answer.scores is None or program.target.classes
        assert batch.predictions[index] == (answer.prediction if exact else pytest.approx(answer.prediction, rel=1e-15))
        assert answer.rule_id is None or (batch.rule_ids[index], batch.reasons[index]) == (
            answer.rule_id,
            answer.reason,
        )
        assert answer.scores is None or tuple(batch.scores[index]) == answer.scores
        assert answer.probabilities is None or batch.probabilities[index] == pytest.approx(
            answer.probabilities, abs=1e-15
        )


@pytest.mark.parametrize(("count", "rows"), [(3, 300_000), (3, 1_100_000), (300, 300_000)])
def test_many_blocks_of_rows(count, rows):
    program = rulec.parse(
        rules(*(f"r{n}: if x < {n + 1} then {n}" for n in range(count)), "d: else -1", target="target t number")
    )
    x = np.random.default_rng(0).uniform(0, count + 1, rows)
    generated = {}
    exec(rulec.compile(program, "python"), generated)
    for predict in (program.predict, generated["predict_batch"]):
        assert np.array_equal(predict({"x": x}), np.where(x < count, np.floor(x), -1))


def test_types_are_checked_and_numbers_are_doubles():
    features = "feature x number\nfeature k integer category\nfeature c category"
    program = rulec.parse(rules('r1: if x <= 0.1 and k in {1} and c in {"1"} then "a"', features=features))
    good = {"x": [Decimal("0.1"), np.float32(0.1), 0], "k": [1, 1, 1.0], "c": ["1"] * 3}
    assert program.predict(good).tolist() == ["a", "b", "a"]
    for wrong in ({"x": ["0"] * 3}, {"k": ["1"] * 3}, {"c": [1] * 3}):
        with pytest.raises(rulec.RulecError, match=f"column '{next(iter(wrong))}' must hold"):
            program.predict(good | wrong)
    with pytest.raises(rulec.RulecError, match="lacks columns that the rules test: 'k', 'c'"):
        program.predict({"x": [1]})
    with pytest.raises(rulec.RulecError, match="no class probabilities"):
        program.predict_proba(good)


def test_shared_leading_tests_become_one_branch():
    tree = rulec.parse(rules('r1: if x > 1 and y > 1 then "a"', 'r2: if x > 1 then "b"', 'r3: if y > 5 then "a"'))
    first, second = factor(tree.lists[0]).arms
    assert isinstance(first.then, Chain)
    assert (first.then.arms[0].then.id, first.then.otherwise.id, second.then.id) == ("r1", "r2", "r3")
