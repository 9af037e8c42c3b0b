import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes

from rulec import intrees
from tests.conftest import PENGUINS


@pytest.fixture(scope="package")
def penguin_rules():
    frame = pd.read_csv(PENGUINS)
    X, y = frame.drop(columns="species"), frame["species"]
    return intrees.measure_rules(intrees.extract_conditions(X, y, max_trees=20), X, y)


@pytest.fixture
def diabetes():
    return load_diabetes(return_X_y=True, as_frame=True)


@pytest.fixture
def steps():
    """A target of 0, 10 or 30, set by `a` and `colour`. Column `noise` has no effect."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": random.integers(0, 10, 400), "colour": random.choice(["red", "blue"], 400)})
    X["noise"] = random.random(400)
    return X, pd.Series(np.where(X.a <= 4, 0.0, np.where(X.colour == "red", 10.0, 30.0)), name="size")
