"""The metrics against scikit-learn's and SciPy's."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.ensemble import GradientBoostingClassifier

import rulec

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 3)), columns=["a", "b", "c"])
AMOUNT = X["a"] + X["b"] ** 2 + RNG.normal(size=400)
WEIGHTS = RNG.integers(0, 4, 400)


@pytest.mark.parametrize("weights", [None, WEIGHTS / 7], ids=["plain", "weighted"])
@pytest.mark.parametrize("edges", [[1], [0, 2]], ids=["two classes", "three classes"])
@pytest.mark.parametrize("form", ["list", "sum"])
def test_classes(form, edges, weights):
    y = np.digitize(AMOUNT, edges)
    model = GradientBoostingClassifier(n_estimators=5, random_state=0).fit(X, y)
    program = rulec.from_model(model) if form == "sum" else rulec.learn(X, y, method="tree", max_depth=3)
    found, said, shares = (
        rulec.evaluate(program, X, y, model, sample_weight=weights),
        program.predict(X),
        program.predict_proba(X),
    )
    weighted = {"sample_weight": weights}
    assert found.accuracy == pytest.approx(metrics.accuracy_score(y, said, **weighted))
    assert found.log_loss == pytest.approx(metrics.log_loss(y, shares, **weighted))
    assert found.brier == pytest.approx(metrics.brier_score_loss(y, shares, **weighted))
    assert found.fidelity == pytest.approx(metrics.accuracy_score(model.predict(X), said, **weighted))
    assert found.model.log_loss == pytest.approx(metrics.log_loss(y, model.predict_proba(X), **weighted))
    assert found.by_class["recall"].to_numpy() == pytest.approx(metrics.recall_score(y, said, average=None, **weighted))
    precision = metrics.precision_score(y, said, average=None, zero_division=np.nan, **weighted)
    assert found.by_class["precision"].to_numpy() == pytest.approx(precision, nan_ok=True)
    if len(edges) == 1:
        assert found.auc == pytest.approx(metrics.roc_auc_score(y, shares[:, 1], **weighted)) == (found.gini + 1) / 2
        copies = np.repeat(np.arange(400), 1 if weights is None else WEIGHTS)
        assert found.ks == pytest.approx(ks_2samp(*(shares[copies, 1][y[copies] == own] for own in (0, 1))).statistic)
    elif weights is None:
        assert found.auc == pytest.approx(metrics.roc_auc_score(y, shares, multi_class="ovo"))
    assert found.rmse is None and "log loss" in repr(found)


def test_numbers():
    program = rulec.learn(X, AMOUNT, max_rules=2)
    found, said = rulec.evaluate(program, X, AMOUNT, sample_weight=WEIGHTS), program.predict(X)
    assert found.rmse == pytest.approx(metrics.root_mean_squared_error(AMOUNT, said, sample_weight=WEIGHTS))
    assert found.mae == pytest.approx(metrics.mean_absolute_error(AMOUNT, said, sample_weight=WEIGHTS))
    assert found.auc is None and found.by_rule["rows"].sum() == WEIGHTS.sum()


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("y", [AMOUNT, AMOUNT > 1], ids=["numbers", "classes"])
def test_a_weight_measures_as_that_many_copies_of_the_row(y, alone, tmp_path):
    program, copies = rulec.learn(X, y, max_rules=3), np.repeat(np.arange(400), WEIGHTS)
    expected = rulec.measure(program, X.iloc[copies], y[copies], alone=alone)
    X.assign(y=y, w=WEIGHTS).to_csv(tmp_path / "t.csv", index=False)
    for given in ((X, y, WEIGHTS), (tmp_path / "t.csv", "y", "w")):
        found = rulec.measure(program, *given[:2], alone=alone, sample_weight=given[2])
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_a_vote_has_no_metric_that_needs_probabilities():
    found = rulec.evaluate(rulec.learn(X, AMOUNT > 1, method="hill-climb", max_trees=5), X, AMOUNT > 1)
    assert found.accuracy > 0.6 and (found.auc, found.log_loss) == (None, None)
