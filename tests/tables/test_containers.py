"""Whatever holds a column in memory, it gives the same answers, or a refusal."""

from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rulec
from rulec import RulecError, RulecWarning
from rulec.tables.frames import as_table
from rulec.tables.labels import as_labels
from tests.tables.support import columns_of

VALUES = {
    "number": st.integers(-3, 3),
    "integer category": st.integers(-3, 3),
    "category": st.sampled_from(["a", "b", "", "nan", "a\0b"]),
    "boolean": st.booleans(),
}
TESTS = {"number": "x > 0", "integer category": "x in {1}", "category": 'x in {"a"}', "boolean": "x in {true}"}


def program_of(kind, test=None):
    return rulec.parse(
        f"rules 1\nfeature x {kind}\ntarget y number\nlist main\n"
        f" gap: if x is missing then 2\n hit: if {test or TESTS[kind]} then 1\n default: else 0\n"
    )


def columns_holding(values):
    known = next(value for value in values if value is not None)
    arrow = pa.array(values)
    halves = [pa.array(half, arrow.type).dictionary_encode() for half in (values[:1], values[1:])]
    yield from (values, tuple(values), np.array(values, object), pd.Series(values, dtype=object), pd.array(values))
    yield from ([gap if value is None else value for value in values] for gap in (np.nan, pd.NA))
    yield np.ma.array([known if value is None else value for value in values], mask=[v is None for v in values])
    yield from (arrow, arrow.dictionary_encode(), arrow.dictionary_encode("encode"), pa.chunked_array(halves))
    yield from (pd.arrays.ArrowExtensionArray(own) for own in (arrow, arrow.dictionary_encode()))
    yield from (arrow.dictionary_encode().to_pandas(), pl.Series(values))
    if isinstance(known, str):
        yield pl.Series(values, dtype=pl.Categorical)
        yield pd.array(values, "string[python]")
    elif not isinstance(known, bool):
        yield from (np.array(values, np.float32), pd.arrays.SparseArray(np.array(values, float)))
        yield pa.array([None if value is None else Decimal(value) for value in values])


def tables_holding(values):
    for column in columns_holding(values):
        yield {"x": column}
        if isinstance(column, pa.Array | pa.ChunkedArray):
            yield pa.table({"x": column})
        elif isinstance(column, pl.Series):
            yield pl.DataFrame({"x": column})
        else:
            yield pd.DataFrame({"x": column})
        if isinstance(column, np.ndarray):
            yield column[:, None]


@pytest.mark.filterwarnings("ignore::rulec.RulecWarning")
@pytest.mark.parametrize("kind", VALUES)
@settings(max_examples=3, phases=[Phase.generate])
@given(data=st.data())
def test_every_container_gives_the_same_answers(kind, data):
    values = data.draw(st.permutations([None, *data.draw(st.lists(VALUES[kind], min_size=2))]))
    program = program_of(kind)
    hit = {"number": (1, 2, 3), "category": ("a",)}.get(kind, (1,))
    expected = [2 if value is None else int(value in hit) for value in values]
    for table in tables_holding(values):
        assert program.predict(table).tolist() == rulec.predict(program, table)["prediction"].tolist() == expected
        assert list(columns_of(as_table(table)).values()) == [values]


@pytest.mark.parametrize("values", [["b", "a", "b"], [3, 1, 3], [True, False, True]])
def test_every_container_gives_the_same_classes(values):
    for column in columns_holding(values):
        labels = as_labels(column)
        assert (labels.target.classes, labels.values.tolist()) == ((values[1], values[0]), [1, 0, 1])
    for column in columns_holding([*values, None]):
        with pytest.raises(RulecError, match="missing in 1 of 4 rows"):
            as_labels(column)


DAY = [timedelta(days=1)] * 2


@pytest.mark.parametrize(
    "column",
    [
        *(np.array([1, 1], unit) for unit in ("m8[ns]", "m8[us]", "M8[ns]")),
        *(pd.Series(DAY), pd.Categorical(DAY), pa.array(DAY, pa.duration("ns")), pl.Series(DAY)),
        *([np.timedelta64(1, "ns")] * 2, [[1], [1, 2]], pa.array([[1], [2]]), [1j, 2j], [10**400, 1]),
    ],
    ids=lambda column: type(column).__name__,
)
def test_what_is_no_number_is_refused(column):
    with pytest.raises(RulecError, match="'x'"):
        program_of("number").predict({"x": column})
    with pytest.raises(RulecError, match="target"):
        as_labels(column, "regression")


def test_bins_are_ordered_categories():
    X = pd.DataFrame({"x": pd.cut([5, 50, 150, np.nan] * 10, [0, 9, 99, 999])})
    table = as_table(X)
    assert (table.levels, table.ordered) == ((("(0, 9]", "(9, 99]", "(99, 999]"),), {0})
    program = program_of("category", 'x in {"(9, 99]"}')
    assert program.predict(X[:4]).tolist() == [0, 1, 0, 2]
    assert program.predict(X[1:2]).tolist() == [1]


@pytest.mark.parametrize("make", [dict, pa.table, pl.DataFrame])
def test_a_long_id_keeps_its_digits(make):
    scored = rulec.predict(program_of("number"), make({"id": [2**60 + 1, None], "x": [1, 2]}), keep=["id"])
    assert scored["id"].tolist() == [2**60 + 1, None]


def test_learning_says_that_long_integers_are_rounded():
    X, y = pd.DataFrame({"x": 2**60 + np.arange(40) % 2, "z": range(40)}), np.arange(40) % 2
    with pytest.warns(RulecWarning, match="lose their last digits"):
        rulec.learn(X, y, method="tree")
    with pytest.raises(RulecError, match="lose their last digits"):
        rulec.learn(X, y, method="tree", categorical=["x"])
    with pytest.raises(RulecError, match="too large to be classes"):
        rulec.learn(X[["z"]], X["x"], method="tree")


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: rulec.learn(X, y, method="tree"),
        lambda X, y: rulec.learn(X, y.to_numpy(), sample_weight=y + 1, method="tree"),
        lambda X, y: rulec.evaluate(program_of("number"), X, y),
        lambda X, y: rulec.measure(program_of("number"), X, y),
    ],
)
def test_a_reordered_index_is_refused(call):
    X = pd.DataFrame({"x": np.arange(40.0)})
    y = (X["x"] > 19) * 1
    call(X, y), call(X, y.set_axis(X.index + 1))
    with pytest.raises(RulecError, match="index of X in another order"):
        call(X, y[::-1])


def test_names_of_several_levels_are_text():
    X = pd.DataFrame({("debt", "mean"): [1.5]})
    assert list(as_table(X)) == list(as_table(pa.table({"('debt', 'mean')": [1.5]})))
