import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris


@pytest.fixture
def iris():
    data = load_iris()
    X = pd.DataFrame(data.data, columns=["sepal_length", "sepal_width", "petal_length", "petal_width"])
    return X, pd.Series(data.target_names[data.target], name="species")


@pytest.fixture
def untidy():
    """Every kind of column, most with gaps, and three noisy classes."""
    random, size = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "amount": random.normal(size=size).round(2),
            "count": random.integers(0, 6, size).astype(float),
            "colour": random.choice(["red", "green", "blue", "grey", "pink"], size),
            "size": pd.Categorical(random.choice(["S", "M", "L"], size), ["S", "M", "L"], ordered=True),
            "flag": random.random(size) < 0.4,
        }
    )
    score = X["amount"] + (X["colour"] == "red") + (X["size"] == "M") - X["flag"] + random.normal(size=size) / 2
    for name in ("amount", "colour", "size"):
        X[name] = X[name].mask(random.random(size) < 0.1)
    return X, pd.Series(np.digitize(score, [-0.5, 1]), name="level")
