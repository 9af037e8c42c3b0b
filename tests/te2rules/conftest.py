import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier


def make_rows(count, seed):
    """Noisy labels from interactions that no one shallow tree holds; about a third are 1."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(count, 5)).round(2), columns=list("abcde"))
    score = X.a + X.b * X.c + X.d.abs() - 0.7 * X.e + random.normal(scale=0.4, size=count)
    return X, (score > 1.5).astype(int).rename("label")


@pytest.fixture(scope="session")
def boosted():
    """Rows and a model fitted on them."""
    X, y = make_rows(600, seed=0)
    return X, GradientBoostingClassifier(n_estimators=30, random_state=0).fit(X, y)
