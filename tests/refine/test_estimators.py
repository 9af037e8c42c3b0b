import pickle

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

from rulec import RulecError, RuleListClassifier, RuleListRegressor

QUICK = {"effort": 0.02}


@pytest.mark.heavy
@pytest.mark.parametrize("kind", [RuleListClassifier, RuleListRegressor])
def test_scikit_learn_checks(kind):
    for estimator, check in estimator_checks_generator(kind(max_rules=6, options=QUICK)):
        if "array_api" not in check.func.__name__:  # it skips itself unless SciPy was started in that mode
            check(estimator)


@pytest.mark.parametrize("kind", [RuleListClassifier, RuleListRegressor])
def test_whole_weights_are_repeats_when_the_size_is_validated(kind):
    rng = np.random.default_rng(0)
    X, weights = rng.random((60, 3)), rng.integers(4, size=60)
    y = (X[:, 0] + X[:, 1] > 1).astype(int)
    weighted = kind(options=QUICK).fit(X, y, sample_weight=weights)
    repeated = kind(options=QUICK).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert weighted.program_.curve == repeated.program_.curve
    assert weighted.predict(X).tolist() == repeated.predict(X).tolist()


def test_grid_search_over_a_pipeline_with_text_and_gaps(penguins):
    scale = make_column_transformer((StandardScaler(), ["body_mass_g"]), remainder="passthrough")
    pipeline = make_pipeline(scale.set_output(transform="pandas"), RuleListClassifier(options=QUICK))
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, {"rulelistclassifier__max_rules": [1, 3]}, cv=folds).fit(*penguins)
    assert search.best_params_ == {"rulelistclassifier__max_rules": 3}
    assert search.best_score_ > 0.92
    assert pickle.loads(pickle.dumps(search)).score(*penguins) == search.score(*penguins)


@pytest.mark.parametrize("care", [{"class_weight": {1.0: 9}}, {"costs": np.array([[0, 1], [9, 0]])}])
def test_class_weights_and_costs(care):
    X, y = np.repeat([[0], [1]], 100, axis=0), np.repeat([0.0, 1.0], [170, 30])
    assert RuleListClassifier(max_rules=1).fit(X, y).predict([[0], [1]]).tolist() == [0, 0]
    assert RuleListClassifier(max_rules=1, **care).fit(X, y).predict([[0], [1]]).tolist() == [0, 1]


def test_what_a_method_cannot_do_is_refused(penguins):
    assert not hasattr(RuleListClassifier("hill-climb"), "predict_proba")
    with pytest.raises(RulecError, match="no option 'class_weight'"):
        RuleListClassifier("stel", class_weight="balanced").fit(*penguins)
    with pytest.raises(RulecError, match="levels, not numbers"):
        RuleListRegressor("stel", options={"discretize": 3}).fit([[1], [2]], [1.5, 2.5])
