import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import ensemble, tree
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

import rulec
from rulec_runtime.branches import Chain, factor
from rulec_runtime.ir import Missing
from tests.models.support import NUMBERS, TASKS, TEXT, as_categories, assert_exact, data, edge_rows, version_of


def fit(family, task, X, y, **settings):
    module = tree if family == "DecisionTree" else ensemble
    kind = getattr(module, family + ("Regressor" if task == "regression" else "Classifier"))
    return kind(random_state=0, **settings).fit(X, y)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
def test_forests_average_as_the_library_does(family, task):
    X, y = data(task, gaps=True)
    model = fit(family, task, X, y, n_estimators=5, max_depth=5)
    program = rulec.from_model(model)
    rows = edge_rows(program, X)
    scores = model.predict(rows) if task == "regression" else model.predict_proba(rows)
    assert_exact(program, rows, scores, model.predict(rows))


@pytest.mark.parametrize("task", TASKS)
def test_a_single_tree_is_a_first_match_list(task):
    X, y = data(task, gaps=True)
    model = fit("DecisionTree", task, X, y, max_depth=6)
    program = rulec.parse(rulec.dumps(rulec.from_model(model)))
    rows = edge_rows(program, X)
    assert program.combine is None
    assert len(program.rules) + 1 == model.get_n_leaves()
    np.testing.assert_array_equal(program.predict(rows), model.predict(rows))
    if task != "regression":
        np.testing.assert_array_equal(program.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        *((task, {}) for task in TASKS),
        ("binary", {"loss": "exponential"}),
        ("binary", {"init": "zero"}),
        ("regression", {"loss": "quantile", "alpha": 0.8}),
        ("multi", {"n_iter_no_change": 1, "learning_rate": 1.0}),
    ],
)
def test_gradient_boosting(task, settings):
    X, y = data(task)
    model = fit("GradientBoosting", task, X, y, n_estimators=8, **settings)
    program = rulec.from_model(model)
    rows = edge_rows(program, X, missing=False)
    if task == "regression":
        assert_exact(program, rows, model.predict(rows), model.predict(rows))
    else:
        assert_exact(program, rows, model.decision_function(rows), model.predict(rows), model.predict_proba(rows))


@pytest.mark.parametrize("task", TASKS)
def test_histogram_boosting_with_categories_between_numbers(task):
    X, y = data(task, ["age", "city", "income", "plan"], gaps=True)
    X = as_categories(X)
    X["plan"] = X["plan"].cat.reorder_categories(["team", "free", "pro"])
    model = fit("HistGradientBoosting", task, X, y, max_iter=5, max_depth=4)
    program = rulec.from_model(model)
    rows = edge_rows(program, X)
    scores = model.predict(rows) if task == "regression" else model.decision_function(rows)
    assert_exact(program, rows, scores, model.predict(rows))
    assert {feature.name for feature in program.inputs} >= set(TEXT)


def test_histogram_boosting_with_a_log_link_and_coded_categories():
    X, y = data("regression")
    model = ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=5, categorical_features=["visits"])
    program = rulec.from_model(model.fit(X, y.abs()))
    rows = edge_rows(program, X)
    assert "feature visits integer category" in rulec.dumps(program)
    assert_exact(program, rows, model._raw_predict(rows), model.predict(rows))


if version_of(sklearn) >= (1, 10):

    @pytest.mark.parametrize("family", ["DecisionTree", "RandomForest", "ExtraTrees"])
    def test_trees_with_categories_of_their_own(family):
        X, y = data("multi", ["age", "city", "income", "plan"], gaps=True)
        X, size = as_categories(X), {} if family == "DecisionTree" else {"n_estimators": 3}
        model = fit(family, "binary", X, y > 0, max_depth=5, categorical_features="from_dtype", **size)
        program = rulec.from_model(model, X)
        rows = edge_rows(program, X)
        assert {feature.name for feature in program.inputs} >= set(TEXT)
        np.testing.assert_array_equal(program.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize("task", TASKS)
def test_bagging_over_some_rows_and_columns(task):
    X, y = data(task, gaps=True)
    model = fit("Bagging", task, X, y, n_estimators=6, max_samples=5, max_features=2, bootstrap_features=True)
    program = rulec.from_model(model)
    rows = edge_rows(program, X)
    scores = model.predict(rows) if task == "regression" else model.predict_proba(rows)
    assert_exact(program, rows, scores, model.predict(rows))


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_adaboost(classes):
    X, score = data("regression")
    y = pd.qcut(score, classes, labels=list("abcd"[:classes])).astype(str)
    model = fit("AdaBoost", "binary", X, y, estimator=tree.DecisionTreeClassifier(max_depth=2), n_estimators=8)
    program = rulec.from_model(model)
    rows = edge_rows(program, X, missing=False)
    scores = model.decision_function(rows) * (1 / (classes - 1))
    assert_exact(program, rows, scores, model.predict(rows), model.predict_proba(rows))


def test_the_float32_cast_moves_a_threshold():
    model = tree.DecisionTreeClassifier().fit([[0.2], [0.4]], ["low", "high"])
    assert model.tree_.threshold[0] > 0.3
    assert rulec.from_model(model).predict({"x0": [0.3]}).tolist() == ["high"] == model.predict([[0.3]]).tolist()


def test_an_infinite_threshold_becomes_a_test_of_missing():
    model = tree.DecisionTreeClassifier().fit([[1.0], [2.0], [np.nan], [np.nan]], [0, 0, 1, 1])
    program = rulec.from_model(model)
    assert isinstance(program.rules[0].tests[0], Missing)
    assert program.predict({"x0": [None, 1e30, -1e30]}).tolist() == [1, 0, 0]


def test_ties_go_the_way_of_each_library():
    X, y = [[0.0]] * 40, [0, 1] * 20
    models = [ensemble.GradientBoostingClassifier(), ensemble.HistGradientBoostingClassifier(max_iter=2)]
    models.append(tree.DecisionTreeClassifier())
    assert [rulec.from_model(model.fit(X, y)).predict({"x0": [0.0]})[0] for model in models] == [1, 0, 0]


def test_a_forest_with_threads_is_checked_in_tree_order_and_left_as_it_was():
    X, y = data("regression")
    model = fit("RandomForest", "regression", X, y, n_estimators=20, max_depth=3, n_jobs=2)
    program = rulec.from_model(model)
    assert model.n_jobs == 2
    np.testing.assert_array_equal(program.predict(X), model.set_params(n_jobs=1).predict(X))


def test_a_lopsided_tree_nests_within_the_logarithm_of_its_leaves():
    X = pd.DataFrame({"x": np.arange(1500.0)})
    model = tree.DecisionTreeClassifier(random_state=0).fit(X, np.arange(1500) % 2)
    program = rulec.from_model(model)
    assert model.get_depth() > 1000
    assert max(len(rule.tests) for rule in program.rules) <= 10
    np.testing.assert_array_equal(program.predict(X), model.predict(X))


def test_factoring_finds_each_split_once():
    X, y = data("regression")
    model = fit("DecisionTree", "regression", X, y, max_depth=7)

    def tests_in(chain):
        return sum(len(arm.tests) + (tests_in(arm.then) if isinstance(arm.then, Chain) else 0) for arm in chain.arms)

    assert tests_in(factor(rulec.from_model(model).lists[0])) == model.get_n_leaves() - 1


def test_a_search_gives_its_best_estimator():
    X, y = data()
    search = GridSearchCV(tree.DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]}, cv=2)
    with pytest.raises(rulec.RulecError, match="no best estimator"):
        rulec.from_model(search)
    np.testing.assert_array_equal(rulec.from_model(search.fit(X, y)).predict(X), search.predict(X))


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-3, 7], [0.0, 1.0]])
def test_classes_are_labels_and_not_positions(labels):
    X, y = data()
    model = fit("GradientBoosting", "binary", X, np.array(labels)[y], n_estimators=3)
    program = rulec.from_model(model)
    assert program.target.classes == tuple(labels)
    np.testing.assert_array_equal(program.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GaussianNB(), "type GaussianNB"),
        (ensemble.AdaBoostRegressor(n_estimators=2), "weighted median"),
        (ensemble.BaggingClassifier(LogisticRegression(), 2), "over LogisticRegression"),
        (ensemble.GradientBoostingRegressor(n_estimators=2, init=LinearRegression()), "custom init"),
    ],
)
def test_other_models_are_refused_by_name(model, message):
    with pytest.raises(rulec.RulecError, match=message):
        rulec.from_model(model.fit(*data()))


def test_unfitted_models_and_several_targets_are_refused():
    X, _ = data()
    with pytest.raises(rulec.RulecError, match="not fitted"):
        rulec.from_model(ensemble.RandomForestClassifier())
    with pytest.raises(rulec.RulecError, match="several targets"):
        rulec.from_model(tree.DecisionTreeRegressor(max_depth=1).fit(X, X[NUMBERS]))


class Contrary(ensemble.RandomForestClassifier):
    def predict(self, X):
        return 1 - super().predict(X)


class SlightlyOff(tree.DecisionTreeRegressor):
    def predict(self, X):
        return np.nextafter(super().predict(X), np.inf)


@pytest.mark.parametrize("model", [Contrary(n_estimators=3, max_depth=2), SlightlyOff(max_depth=2)])
def test_a_model_that_predicts_otherwise_than_its_trees_is_refused(model):
    X, y = data()
    model.fit(X, y)
    with pytest.raises(rulec.RulecError, match="cannot be read exactly"):
        rulec.from_model(model)
    with pytest.warns(rulec.RulecWarning, match="cannot be read exactly.*Only its answers are used"):
        assert "no trees that rulec reads" in rulec.learn(X, model=model, max_rules=2).notes[-1]


class FussyAboutIntegers(tree.DecisionTreeRegressor):
    def predict(self, X):
        return super().predict(X) + (X["visits"].dtype.kind == "i")


def test_the_users_own_rows_are_compared_in_their_own_types():
    X, y = data("regression")
    model = FussyAboutIntegers(max_depth=2).fit(X, y)
    assert rulec.from_model(model, X).rules
    with pytest.raises(rulec.RulecError, match="on 400 of 400 of your rows"):
        rulec.from_model(model, X.astype({"visits": int}))


def test_rows_that_the_model_refuses_are_left_out_of_the_comparison(recwarn):
    model = fit("GradientBoosting", "binary", *data(), n_estimators=2)
    assert rulec.from_model(model, data(gaps=True)[0]) == rulec.from_model(model)
    assert not recwarn
    with pytest.warns(rulec.RulecWarning, match="fails on your rows"):
        rulec.from_model(model, data()[0].assign(age=np.inf))
