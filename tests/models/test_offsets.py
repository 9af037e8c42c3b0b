"""Boosted trees and GLMs whose rows come with an offset or an exposure."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import PoissonRegressor

import rulec

random = np.random.default_rng(0)
X = pd.DataFrame(random.normal(size=(2000, 2)), columns=["age", "power"])
YEARS = random.uniform(0.1, 2, len(X))
CLAIMS = random.poisson(YEARS * 0.1 * np.exp(X.age / 2))
ROWS = X.assign(years=YEARS, log_years=np.log(YEARS))


def booster(objective="count:poisson", **settings):
    return xgboost.XGBRegressor(objective=objective, n_estimators=5, max_depth=3, n_jobs=1, **settings)


@pytest.mark.parametrize("objective", ["count:poisson", "reg:tweedie", "reg:logistic", "reg:squarederror"])
@pytest.mark.parametrize("subsample", [1, 0.7])
def test_a_base_margin_is_found_out_and_then_added(objective, subsample):
    y, model = CLAIMS.clip(max=1), booster(objective, subsample=subsample)
    for weights in (None, YEARS):
        rulec.from_model(model.fit(X, y, sample_weight=weights))
    model.fit(X, y, base_margin=ROWS.log_years)
    with pytest.raises(rulec.RulecError, match="fitted with a base_margin"):
        rulec.from_model(model, X)
    program = rulec.from_model(model, ROWS, offset="log_years")
    expected = model.predict(X, base_margin=ROWS.log_years)
    np.testing.assert_allclose(program.predict(ROWS), expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(rulec.from_model(model, no_offset=True).predict(X), model.predict(X), rtol=1e-6)


def test_a_margin_that_already_holds_the_mean_rate_is_found_out():
    model = booster().fit(X, CLAIMS, base_margin=np.log(YEARS * CLAIMS.sum() / YEARS.sum()))
    with pytest.raises(rulec.RulecError, match="fitted with a base_margin"):
        rulec.from_model(model)


def test_an_exposure_replaces_the_base_score_only_if_it_was_the_margin(cli, tmp_path):
    model = booster().fit(X, CLAIMS, base_margin=ROWS.log_years)
    model.save_model(tmp_path / "m.json")
    program = rulec.parse(cli("import", tmp_path / "m.json", "--exposure", "years").out)
    np.testing.assert_allclose(program.predict(ROWS), model.predict(X, base_margin=ROWS.log_years), rtol=1e-5)
    for model in (booster(), PoissonRegressor()):
        model.fit(X, CLAIMS / YEARS, sample_weight=YEARS)
        program = rulec.from_model(model, exposure="years")
        np.testing.assert_allclose(program.predict(ROWS), model.predict(X) * YEARS, rtol=1e-5)


@pytest.mark.parametrize("objective", ["count:poisson", "reg:tweedie"])
def test_a_margin_is_found_out_although_the_first_trees_have_no_split(objective):
    model = booster(objective, gamma=1e9).fit(X, CLAIMS, base_margin=ROWS.log_years)
    with pytest.raises(rulec.RulecError, match="fitted with a base_margin"):
        rulec.from_model(model)


def test_weights_in_whole_months_are_no_margin():
    months = np.resize(np.arange(1, 13), 1992)  # they add up to whole years, as a margin's hessians add up to the rows
    rows = X[:1992].assign(years=months / 12)
    model = booster().fit(X[:1992], CLAIMS[:1992] / rows.years, sample_weight=rows.years)
    rulec.from_model(model)
    found = rulec.from_model(model, exposure="years").predict(rows)
    np.testing.assert_allclose(found, model.predict(X[:1992]) * rows.years, rtol=1e-5)


def test_where_subsampling_hides_the_margin_the_rows_or_the_user_settle_it():
    rates = booster(subsample=0.5).fit(X, CLAIMS / YEARS, sample_weight=YEARS)
    with pytest.raises(rulec.RulecError, match="do not show whether"):
        rulec.from_model(rates, exposure="years")
    for given in ({"X": ROWS}, {"no_offset": True}):
        found = rulec.from_model(rates, exposure="years", **given).predict(ROWS)
        np.testing.assert_allclose(found, rates.predict(X) * YEARS, rtol=1e-5)
    rows = X.assign(expected=YEARS * CLAIMS.sum() / YEARS.sum())
    model = booster(subsample=0.5).fit(X, CLAIMS, base_margin=np.log(rows.expected))
    with pytest.raises(rulec.RulecError, match="do not show whether"):
        rulec.from_model(model, rows, exposure="expected")
    model = booster().fit(X, CLAIMS, base_margin=np.log(rows.expected))
    found = rulec.from_model(model, rows, exposure="expected").predict(rows)
    np.testing.assert_allclose(found, model.predict(X, base_margin=np.log(rows.expected)), rtol=1e-5)


def test_an_init_score_beside_a_model_without_names():
    model = lightgbm.LGBMRegressor(objective="poisson", n_estimators=5, verbose=-1, n_jobs=1)
    model.fit(X.to_numpy(), CLAIMS, init_score=ROWS.log_years)
    program = rulec.from_model(model, ROWS.drop(columns="years"), offset="log_years")
    np.testing.assert_allclose(program.predict(ROWS), model.booster_.predict(X.to_numpy()) * YEARS, rtol=1e-12)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (RandomForestRegressor(2, max_depth=2), {"offset": "years"}, "is for a GLM"),
        (booster("reg:squarederror"), {"exposure": "years"}, "log link"),
        (booster(), {"exposure": "year"}, "no column 'year'"),
        (booster(), {"offset": YEARS}, "names of columns"),
    ],
)
def test_an_offset_that_makes_no_sense_is_refused(model, options, words):
    with pytest.raises(rulec.RulecError, match=words):
        rulec.from_model(model.fit(X, CLAIMS), ROWS, **options)
