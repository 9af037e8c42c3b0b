import numpy as np
import pandas as pd

from rulec.ensembles.forest import train_forest
from rulec.learners.preparing import prepare_task
from tests.models.support import data


def test_the_forest_does_not_depend_on_the_unit_of_the_target():
    X, y = data("regression")
    plain, tiny = prepare_task(X, y), prepare_task(X, y * 2.0**-40)
    np.testing.assert_array_equal(tiny.ensemble.predict(tiny.table) * 2.0**40, plain.ensemble.predict(plain.table))


def test_integers_that_single_precision_would_merge_are_cut_between_them():
    X = pd.DataFrame({"day": 20240101 + np.arange(200) % 9})
    task = prepare_task(X, X["day"] > 20240104)
    forest = train_forest(task.table, task.goal, seed=0, trees=3)
    assert set(forest.nodes.threshold[forest.roots]) == {20240104.5}
