import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier

import rulec
from rulec.ensembles.thresholds import last_at_most
from rulec_runtime.ir import Kind
from tests.models.support import NUMBERS, TEXT, as_categories, data, edge_rows

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories", "ignore:X does not have valid feature")


def forest():
    return RandomForestRegressor(4, max_depth=6, random_state=0)


def booster(library):
    if library == "xgboost":
        return pytest.importorskip("xgboost").XGBRegressor(n_estimators=5, max_depth=4, n_jobs=1)
    if library == "lightgbm":
        return pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1)
    return forest()


def rows_if_needed(model, X):
    """Only rows show in which precision most steps before XGBoost compute."""
    return X if type(model[-1]).__name__.startswith("XGB") else None


def assert_folds(model, X, y, **edges):
    program = rulec.parse(rulec.dumps(rulec.from_model(model.fit(X, y), rows_if_needed(model, X))))
    rows = edge_rows(program, X, **edges)
    np.testing.assert_array_equal(program.predict(rows), model.predict(rows))
    return program


def test_bisection_finds_the_last_double():
    limits = np.array([-1e300, -0.1, 0.0, 5e-324, 0.3, 1e300])
    found = last_at_most(lambda x: (x - 0.1) / 3, limits)
    assert ((found - 0.1) / 3 <= limits).all()
    assert ((np.nextafter(found, np.inf) - 0.1) / 3 > limits).all()
    assert last_at_most(np.tanh, np.array([-2.0, 1.0])).tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize("library", ["sklearn", "xgboost", "lightgbm"])
@pytest.mark.parametrize(
    "scalers", [[StandardScaler()], [RobustScaler()], [MinMaxScaler(clip=True)], [StandardScaler(), MinMaxScaler()]]
)
def test_scalers(library, scalers):
    assert_folds(make_pipeline(*scalers, booster(library)), *data("regression", gaps=True))


@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="ignore", drop="first", sparse_output=False),
        OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        TargetEncoder(),
        make_pipeline(OneHotEncoder(handle_unknown="ignore"), StandardScaler(with_mean=False), VarianceThreshold(0.1)),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, encoded_missing_value=-2),
        make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")),
        make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore")),
        make_pipeline(
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan), SimpleImputer(), StandardScaler()
        ),
    ],
)
def test_encoders_give_rules_on_category_names(encoder):
    X, y = data("regression", NUMBERS + TEXT, gaps=True)
    columns = make_column_transformer((encoder, TEXT), remainder="passthrough")
    program = assert_folds(make_pipeline(columns, forest()), X, y)
    assert [feature.name for feature in program.features] == NUMBERS + TEXT
    assert ' in {"' in rulec.dumps(program)


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder(dtype=np.int64)])
def test_a_model_that_refuses_unseen_and_missing_values_is_not_asked_about_them(encoder):
    X, y = data("regression", NUMBERS + TEXT)
    columns = make_column_transformer((encoder, [*TEXT, "visits"]), (StandardScaler(), ["age"]))
    model = make_pipeline(columns, GradientBoostingRegressor(n_estimators=5, random_state=0))
    program = assert_folds(model, X, y, missing=False, unseen=False)
    kinds = {feature.name: feature.kind for feature in program.features}
    assert kinds == {"age": Kind.NUMBER, "visits": Kind.INTEGER, "city": Kind.CATEGORY, "plan": Kind.CATEGORY}
    assert [note.partition(" in ")[0].partition(".")[0] for note in program.notes] == [
        "The pipeline is read",
        "The model refuses missing values",
        "The model refuses unseen categories",
    ]


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler(), RobustScaler()])
def test_float32_rows_are_scaled_in_single_precision(scaler):
    X, y = data("regression", gaps=True)
    X = X.astype(np.float32)
    model = make_pipeline(SimpleImputer(), scaler, booster("xgboost")).fit(X, y)
    program = rulec.from_model(model, X)
    rows = edge_rows(program, X).astype(np.float32)
    np.testing.assert_array_equal(program.predict(rows), model.predict(rows))


@pytest.mark.parametrize("steps", [[MinMaxScaler()], [RobustScaler()], [SimpleImputer(), StandardScaler()]])
def test_without_rows_doubles_are_assumed_and_a_step_that_shows_otherwise_asks_for_rows(steps):
    X, y = data("regression")
    model = make_pipeline(*steps, booster("lightgbm"))
    assert rulec.from_model(model.fit(X, y)).notes[0].startswith("The pipeline is read in doubles")
    assert not rulec.from_model(model.fit(X.astype("float32"), y), X.astype("float32")).notes
    with pytest.raises(rulec.RulecError, match=r"column 'age'.*float32 or in float64; give rows"):
        rulec.from_model(model)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_before_xgboost_rows_are_asked_for_unless_a_step_shows_its_precision(dtype):
    X, y = data("regression")
    X = X.astype(dtype)
    with pytest.raises(rulec.RulecError, match="float32 or in float64; give rows"):
        rulec.from_model(make_pipeline(StandardScaler(), booster("xgboost")).fit(X, y))
    if dtype == "float64":
        model = make_pipeline(MinMaxScaler(), booster("xgboost")).fit(X, y)
        np.testing.assert_array_equal(rulec.from_model(model).predict(X), model.predict(X))


@pytest.mark.parametrize(
    "types", [{"age": "float32", "income": "float32", "visits": "int8", "old": "bool"}, "float16", {"visits": "int8"}]
)
@pytest.mark.parametrize("step", [StandardScaler(), MaxAbsScaler(), FunctionTransformer(np.arcsinh)])
def test_a_downcast_frame_is_transformed_in_the_common_type_of_its_columns(types, step):
    X, y = data("regression")
    X = X.assign(old=X["age"] > 50).astype(types)
    model = make_pipeline(step, booster("xgboost")).fit(X, y)
    np.testing.assert_array_equal(rulec.from_model(model, X).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("library", "steps"),
    [
        ("lightgbm", [MaxAbsScaler()]),
        ("lightgbm", [PowerTransformer()]),
        ("xgboost", [QuantileTransformer(n_quantiles=50)]),
        ("sklearn", [QuantileTransformer(n_quantiles=50, output_distribution="normal")]),
        ("xgboost", [FunctionTransformer(np.clip, kw_args={"a_min": 0, "a_max": 45})]),
        ("sklearn", [SimpleImputer(), Binarizer(threshold=0.5)]),
        ("lightgbm", [SimpleImputer(), KBinsDiscretizer(encode="ordinal", strategy="uniform")]),
        ("sklearn", [SimpleImputer(), KBinsDiscretizer(strategy="uniform")]),
        ("xgboost", [SimpleImputer(), KBinsDiscretizer(strategy="uniform")]),
        ("sklearn", [SimpleImputer(), KBinsDiscretizer(encode="ordinal", strategy="uniform"), TargetEncoder()]),
        ("sklearn", [SimpleImputer(), SelectKBest(f_regression, k=2)]),
        ("xgboost", [SelectFromModel(forest(), max_features=2, threshold=0), StandardScaler()]),
        ("sklearn", [make_union(SimpleImputer(), MissingIndicator())]),
        ("sklearn", [FrozenEstimator(StandardScaler().fit(data()[0]))]),
    ],
)
def test_monotone_and_stepwise_steps_and_selectors(library, steps):
    assert_folds(make_pipeline(*steps, booster(library)), *data("regression", gaps=True))


@pytest.mark.filterwarnings("ignore:invalid value encountered", "ignore:overflow encountered")
@pytest.mark.parametrize("library", ["sklearn", "lightgbm"])
@pytest.mark.parametrize("imputer", ["first", "last", None])
def test_numbers_that_have_no_logarithm_go_the_way_of_nan(library, imputer):
    X, y = data("regression", gaps=True)
    X["visits"] = X["visits"] * 2.5
    steps = [SimpleImputer()] * (imputer == "first") + [FunctionTransformer(np.log1p)]
    model = make_pipeline(*steps, *[SimpleImputer()] * (imputer == "last"), booster(library)).fit(X, y)
    program = rulec.parse(rulec.dumps(rulec.from_model(model)))
    rows = edge_rows(program, X)
    rows = rows[~rows.isin([-1, -np.inf]).any(axis=1)]  # scikit-learn refuses infinity
    np.testing.assert_array_equal(program.predict(rows), model.predict(rows))


def test_steps_that_refuse_some_values_are_not_asked_about_them():
    X, y = data("regression", NUMBERS + TEXT)
    X["income"], X["age"] = X["income"] + 1, X["age"].clip(18)
    columns = make_column_transformer(
        (PowerTransformer("box-cox"), ["age"]),
        (FunctionTransformer(np.log), ["income"]),
        (KBinsDiscretizer(3, strategy="uniform"), ["visits"]),
        (OneHotEncoder(), TEXT),
    )
    for count in (1, 4):
        model = make_pipeline(columns, SelectKBest(f_regression, k=count), GradientBoostingRegressor(n_estimators=5))
        program = rulec.from_model(model.fit(X, y))
        assert len(program.features) <= count and program.notes[1].startswith("The model refuses missing values")
        np.testing.assert_array_equal(program.predict(X), model.predict(X))


def test_one_hot_bins_give_no_more_rules_than_the_bins_have_cells():
    X, y = data("regression")
    model = make_pipeline(KBinsDiscretizer(6, strategy="uniform"), RandomForestRegressor(1, random_state=0))
    assert len(assert_folds(model, X, y, missing=False).rules) < 6**3


def test_an_imputer_of_zeros():
    X, y = data("regression")
    model = make_pipeline(SimpleImputer(missing_values=0, add_indicator=True), forest())
    assert_folds(model, X.abs(), y, missing=False)


def test_a_target_encoder_of_several_classes_and_the_categories_that_it_knows():
    X, y = data("multi", TEXT)
    model = make_pipeline(TargetEncoder(), DecisionTreeClassifier(max_depth=1, random_state=0))
    program = assert_folds(model, X, y)
    assert [(seen.feature, len(seen.members)) for seen in program.seen] in ([("city", 5)], [("plan", 3)])


@pytest.mark.parametrize("labels", [[0, 1, 2, 3], [30, 10, 20, 5]])
@pytest.mark.parametrize("library", ["sklearn", "xgboost", "lightgbm"])
@pytest.mark.filterwarnings("ignore::rulec.RulecWarning")
def test_a_frame_whose_labels_are_not_text(library, labels):
    X, y = data("regression", [*NUMBERS, "city"])
    X = X.set_axis(labels, axis="columns")
    encoded = make_pipeline(make_column_transformer((OrdinalEncoder(), [3]), remainder="passthrough"), booster(library))
    for model, rows in ((booster(library), X.iloc[:, :3]), (encoded, X)):
        program = rulec.from_model(model.fit(rows, y), rows)
        np.testing.assert_array_equal(program.predict(rows), model.predict(rows))


def test_none_as_the_missing_value_passes_an_imputer_of_nan():
    X, y = data("regression", TEXT)
    X = X.astype(object).where(X != "Lima", None)
    model = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(), forest()).fit(X, y)
    np.testing.assert_array_equal(rulec.from_model(model).predict(X), model.predict(X))


def test_a_missing_category_is_not_scored_as_the_first():
    X, y = data("regression", ["city"])
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), forest())
    first, missing = assert_folds(model, X, y).predict({"city": ["Baku", None]})
    assert first != missing


def test_imputers_flags_and_empty_columns():
    X, y = data("regression", gaps=True)
    X.insert(1, "empty", np.nan)
    model = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler(), forest())
    with pytest.warns(UserWarning, match="Skipping features"):
        assert_folds(model, X, y)


def test_an_imputer_of_another_value_declares_it_missing():
    X, y = data("regression", NUMBERS + TEXT, gaps=True)
    X = X.fillna(dict.fromkeys(NUMBERS, -99) | dict.fromkeys(TEXT, "?"))
    text = make_pipeline(SimpleImputer(missing_values="?", strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer((SimpleImputer(missing_values=-99), NUMBERS), (text, TEXT))
    rules = rulec.dumps(assert_folds(make_pipeline(columns, forest()), X, y, missing=False, unseen=False))
    assert "feature age number missing -99" in rules
    assert 'feature city category missing "?"' in rules


@pytest.mark.heavy
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize(
    "numbers",
    ["passthrough", RobustScaler(), make_pipeline(SimpleImputer(), "passthrough"), SimpleImputer(strategy="median")],
)
def test_a_sparse_pipeline_whose_zeros_xgboost_reads_as_missing(library, numbers):
    X, y = data("regression", NUMBERS + TEXT, gaps=True)
    one_hot = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((numbers, NUMBERS), (one_hot, TEXT), sparse_threshold=1.0)
    model = make_pipeline(columns, booster(library))
    assert_folds(model, X, y)
    assert columns.sparse_output_
    assert np.corrcoef(rulec.learn(X, model=model).predict(X), model.predict(X))[0, 1] > 0.7


@pytest.mark.parametrize("step", [MaxAbsScaler(), QuantileTransformer(n_quantiles=20), Binarizer(threshold=0.5)])
def test_steps_on_a_sparse_matrix(step):
    X, y = data("regression")
    columns = make_column_transformer((OneHotEncoder(), ["visits"]), remainder="passthrough", sparse_threshold=1.0)
    X["income"] = X["income"].clip(0)
    model = make_pipeline(columns, step, booster("xgboost")).fit(X.abs(), y)
    np.testing.assert_array_equal(rulec.from_model(model, X.abs()).predict(X.abs()), model.predict(X.abs()))


def test_native_categories_behind_a_transformer():
    X, y = data("regression", NUMBERS + TEXT, gaps=True)
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    columns = make_column_transformer((encoder, TEXT), remainder="passthrough")
    assert_folds(make_pipeline(columns, HistGradientBoostingRegressor(max_iter=4, categorical_features=[0, 1])), X, y)
    X = as_categories(X)
    columns = make_column_transformer((StandardScaler(), NUMBERS), remainder="passthrough")
    model = make_pipeline(columns.set_output(transform="pandas"), booster("lightgbm")).fit(X, y)
    np.testing.assert_array_equal(rulec.from_model(model).predict(X), model.predict(X))


def test_selectors_dropped_columns_booleans_and_a_search_inside():
    X, y = data("regression", NUMBERS + TEXT)
    X = X.assign(adult=X["age"] > 35, new=X["visits"] == 0, note="free text", day=pd.Timestamp(0))
    columns = make_column_transformer(
        (OneHotEncoder(drop="if_binary"), ["city", "adult"]),
        ("passthrough", make_column_selector("^inc|^new")),
        ("drop", ["note"]),
    )
    model = make_pipeline(columns, "passthrough", GridSearchCV(forest(), {"max_depth": [2, 4]}, cv=2)).fit(X, y)
    program = rulec.from_model(model, X)
    assert {feature.name: feature.kind for feature in program.features} == {
        "income": Kind.NUMBER,
        "city": Kind.CATEGORY,
        "adult": Kind.BOOLEAN,
        "new": Kind.BOOLEAN,
    }
    np.testing.assert_array_equal(program.predict(X), model.predict(X))


def test_a_pipeline_fitted_on_an_array_keeps_its_columns_in_place():
    X, y = data("regression", ["age", "visits", "city"])
    columns = make_column_transformer((StandardScaler(), [0]), (OneHotEncoder(), [2]))
    model = make_pipeline(columns, forest()).fit(X.to_numpy(), y)
    np.testing.assert_array_equal(rulec.from_model(model).predict(X.to_numpy()), model.predict(X.to_numpy()))


class OwnScaler(StandardScaler):
    pass


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([PCA(2)], "step PCA"),
        ([StandardScaler(), FunctionTransformer(np.abs)], "step FunctionTransformer"),
        ([make_column_transformer((OwnScaler(), ["age"]))], "step OwnScaler"),
        ([make_column_transformer((OneHotEncoder(), ["visits"]), ("passthrough", ["visits"]))], "both as categories"),
        ([make_column_transformer((OrdinalEncoder(), ["age"]))], "categories of column 'age' must be"),
        ([StandardScaler(), OrdinalEncoder()], "scaled and then read as categories"),
    ],
)
def test_what_cannot_be_folded_is_refused_by_name(steps, message):
    with pytest.raises(rulec.RulecError, match=message):
        rulec.from_model(make_pipeline(*steps, forest()).fit(*data("regression")))
