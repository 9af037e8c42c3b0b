"""Files from other versions of the libraries (see saved/make.py), damaged files, and things that are no models."""

import json
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn.base
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import rulec
from tests.models.support import data, raw_scores, version_of

xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
SAVED = Path(__file__).parent / "saved"
ROWS = pd.read_csv(SAVED / "rows.csv").drop(columns="y")
TYPED = ROWS.astype({"term": "category", "job": "category"})
heavy = pytest.mark.heavy  # each file is first loaded in a process of its own


def assert_as_saved(name, given=None, **options):
    program = rulec.from_model(SAVED / name, given, **options)
    expected = np.loadtxt((SAVED / name).with_suffix(".scores"), np.float32 if "xgboost" in name else float)
    np.testing.assert_array_equal(raw_scores(program, ROWS)[:, 0], expected)


@pytest.mark.parametrize("version", ["1.7.6", *[pytest.param("2.1.4", marks=heavy)] * (version_of(xgboost) >= (2, 1))])
def test_old_categories_are_taken_from_the_rows(version):
    for given in (TYPED, SAVED / "rows.csv"):
        with pytest.warns(rulec.RulecWarning, match="does not name the categories of 'term', 'job'"):
            assert_as_saved(f"xgboost-{version}-categories.json", given, xgboost_missing=np.nan)  # -999 was a number


@pytest.mark.parametrize(
    ("given", "message"),
    [(None, "give rows"), (ROWS, "may be codes or values"), (TYPED.assign(term=pd.Categorical([12] * 120)), "have 1")],
)
def test_old_categories_are_not_guessed(given, message):
    booster = xgboost.Booster(model_file=SAVED / "xgboost-1.7.6-categories.json")
    with pytest.raises(rulec.RulecError, match=f"only codes.*{message}"):
        rulec.from_model(booster, given)


@pytest.mark.parametrize("name", ["xgboost-1.7.6-missing.json", "lightgbm-2.1.0.txt"])
def test_an_old_file_gives_its_own_scores(name):
    assert_as_saved(name)


@pytest.mark.filterwarnings("ignore:this XGBoost model does not record")
@pytest.mark.parametrize(
    ("name", "is_read", "message"),
    [
        ("xgboost-3.4.1-dart.ubj", version_of(xgboost) >= (3, 4), "install XGBoost 3.4 or later"),
        ("xgboost-3.4.1-categories.json", version_of(xgboost) >= (3, 1), "install XGBoost 3.4 or later"),
        ("xgboost-1.7.6-binary.model", version_of(xgboost) < (3, 1), "old binary format"),
    ],
)
def test_a_file_is_read_only_by_a_version_that_knows_its_format(name, is_read, message):
    if is_read:
        assert_as_saved(name, ROWS[["age", "debt"]] if "binary" in name else None)
    else:
        with pytest.raises(rulec.RulecError, match=message):
            rulec.from_model(SAVED / name)


def test_files_from_versions_yet_to_come(tmp_path, monkeypatch):
    dump = json.loads((SAVED / "xgboost-1.7.6-missing.json").read_text())
    (tmp_path / "x.json").write_text(json.dumps(dump | {"version": [99, 0, 0]}, indent=1))
    (tmp_path / "l.txt").write_text((SAVED / "lightgbm-2.1.0.txt").read_text().replace("=v2", "=v99"))
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "99.0.0")
        joblib.dump(DecisionTreeClassifier().fit(*data()), tmp_path / "s.pkl")
    for path in tmp_path.iterdir():
        with pytest.raises(rulec.RulecError, match=r"was saved by \S+ 99"):
            rulec.from_model(path)


def damaged_files():
    X, y = data()
    text = lightgbm.train({"verbose": -1, "num_leaves": 4}, lightgbm.Dataset(X, y), 2).model_to_string()
    booster = xgboost.train({"max_depth": 2}, xgboost.DMatrix(X, y), 2)
    dump, binary = bytes(booster.save_raw("json")), bytes(booster.save_raw("ubj"))
    yield from (text[: text.index(place) + 5].encode() for place in ("[learning_rate", "pandas_cat", "end of trees"))
    for field, value in [("left_child", 0), ("left_child", 900), ("right_child", -900), ("split_feature", 900)]:
        yield re.sub(rf"{field}=-?\d+", f"{field}={value}", text, count=1).encode()
    yield text.replace("num_class=1", "num_class=2").encode()
    for field, value in [("left_children", 0), ("right_children", 900), ("split_indices", 900), ("tree_info", 900)]:
        yield re.sub(rf'"{field}":\[\d+'.encode(), f'"{field}":[{value}'.encode(), dump, count=1)
    yield re.sub(rb'("parents":\[\d+),\d+', rb"\1,9", dump, count=1)
    if version_of(xgboost) >= (3, 1):
        named = xgboost.train({}, xgboost.DMatrix(TYPED, ROWS.index % 2, enable_categorical=True), 1).save_raw("json")
        yield re.sub(rb'"sorted_idx":\[\d+', b'"sorted_idx":[900', bytes(named))
    yield from (binary[: len(binary) * part // 4] for part in (1, 3))
    yield b'{"learner":' + b"[" * 500_000


@heavy
def test_a_damaged_file_gives_one_line(cli, tmp_path):
    data()[0].to_csv(tmp_path / "rows.csv", index=False)
    # These are the loader's words: once a damaged model is loaded, it can spoil memory and crash at any later time.
    for number, content in enumerate(damaged_files()):
        (tmp_path / "model").write_bytes(content)
        done = cli("learn", tmp_path / "rows.csv", "--model", tmp_path / "model")
        assert done.status == 2 and re.search("model.* (it is damaged|cut short)", done.err), (number, done.err)


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (xgboost.DMatrix(np.eye(2)), "DMatrix, which holds data"),
        (lightgbm.Dataset(np.eye(2)), "Dataset, which holds data"),
        (ROWS, "DataFrame, which holds data"),
        ({"model": None}, "dict, which may hold the model"),
        (DecisionTreeClassifier, "the class DecisionTreeClassifier itself"),
        (StandardScaler().fit(np.eye(2)), "only transforms"),
        (lightgbm.CVBooster(), "a model for each fold"),
        (xgboost.Booster(), "not fitted"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_model_is_named(thing, message):
    for call in (lambda: rulec.from_model(thing), lambda: rulec.learn(ROWS, model=thing)):
        with pytest.raises(rulec.RulecError, match=message):
            call()
