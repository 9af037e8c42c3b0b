"""Generated tables, and rows that try a program at its edges, made without the importer's own witnesses."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import rulec
from rulec_runtime.batch import evaluate
from rulec_runtime.ir import Kind, Members, Range

NUMBERS = ["age", "income", "visits"]
TEXT = ["city", "plan"]
TASKS = ["binary", "multi", "regression"]


@cache
def _table(gaps):
    random, count = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "age": random.normal(40, 12, count).round(1),
            "city": random.choice(["Oslo", "Lima", "Pune", "Kiel", "Baku"], count),
            "income": random.lognormal(0, 1, count) - 1,
            "plan": random.choice(["free", "pro", "team"], count),
            "visits": random.integers(-2, 4, count).astype(float),
        }
    )
    score = (X.age - 40) / 12 + X.income.clip(upper=2) + 1.5 * X.city.isin(["Lima", "Baku"]) - (X.plan == "pro")
    score += 1.5 * (X.visits == 0) + random.normal(0, 0.5, count)
    if gaps:
        absent = random.random(X.shape) < 0.12
        X, score = X.mask(absent), score + absent @ [2, -2, -1, 1, 1]
    return X, score


def version_of(library):
    return tuple(map(int, library.__version__.split(".")[:2]))


def data(task="binary", columns=NUMBERS, gaps=False):
    X, score = _table(gaps)
    y = {"binary": (score > 1).astype(int), "multi": (score > 0) + (score > 2).astype(int), "regression": score}[task]
    return X[columns].copy(), y.rename("y")


def edge_rows(program, X, missing=True, unseen=True):
    """The rows of X, then copies with values on thresholds and one double beside them, missing and unseen."""
    random = np.random.default_rng(1)
    tests = [test for rule in program.rules for test in rule.tests]
    edges = pd.concat([X] * 3, ignore_index=True)
    for feature in program.features:
        relevant = [test for test in tests if test.feature == feature.name]
        if feature.kind is Kind.NUMBER:
            cuts = [b.value for test in relevant if isinstance(test, Range) for b in (test.lower, test.upper) if b]
            cuts = np.array([0.0, *cuts, *np.ravel(feature.missing_ranges)])
            pool = [*cuts, *np.nextafter(cuts, np.inf), *np.nextafter(cuts, -np.inf)]
        else:
            pool = [member for test in relevant if isinstance(test, Members) for member in test.members]
            pool += [X[feature.name].dropna().iloc[0]]
            if unseen and feature.kind is not Kind.BOOLEAN:
                pool += ["never seen" if feature.kind is Kind.CATEGORY else 77] * len(pool)
        drawn = pd.Series(random.choice(np.array(pool), len(edges)))
        column = drawn.where(random.random(len(edges)) < 0.7, edges[feature.name].astype(object)).infer_objects()
        edges[feature.name] = column.mask(random.random(len(edges)) < 0.1) if missing else column
    return pd.concat([X, edges], ignore_index=True)


def raw_scores(program, rows):
    """From the printed text, so that printing and parsing are under test too."""
    return evaluate(rulec.parse(rulec.dumps(program)), rows).scores


def assert_exact(program, rows, scores, predictions, probabilities=None):
    np.testing.assert_array_equal(raw_scores(program, rows), np.reshape(scores, (len(rows), -1)))
    if program.target.classes:
        np.testing.assert_array_equal(program.predict(rows), np.ravel(predictions))
    else:
        np.testing.assert_allclose(program.predict(rows), predictions, rtol=1e-6)
    if probabilities is not None:
        np.testing.assert_allclose(program.predict_proba(rows), probabilities, atol=1e-6)


def assert_runs(program, targets, rows):
    for verdict in rulec.verify(program, targets, rows).verdicts:
        if verdict.absent:
            pytest.skip(verdict.absent)
        assert verdict.agreed, verdict.summary


def as_categories(X, like=None):
    """Text columns as pandas categories: those of `like`, if given, so that unseen values become missing."""
    text = [name for name in TEXT if name in X]
    if like is None:
        return X.astype(dict.fromkeys(text, "category"))
    return X.assign(**{name: X[name].astype("category").cat.set_categories(like[name].cat.categories) for name in text})


def assert_close(program, model, rows):
    """For an additive model, and from the printed text."""
    program = rulec.parse(rulec.dumps(program))
    if not program.target.classes:
        np.testing.assert_allclose(program.predict(rows), model.predict(rows), rtol=1e-12, atol=1e-12)
        return
    np.testing.assert_array_equal(program.predict(rows), model.predict(rows))
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(program.predict_proba(rows), model.predict_proba(rows), rtol=0, atol=1e-12)
    else:
        np.testing.assert_allclose(raw_scores(program, rows).ravel(), model.decision_function(rows).ravel(), 0, 1e-12)
