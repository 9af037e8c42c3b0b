import numpy as np

from rulec.learners.preparing import prepare_task
from tests.models.support import data


def test_the_forest_does_not_depend_on_the_unit_of_the_target():
    X, y = data("regression")
    plain, tiny = prepare_task(X, y), prepare_task(X, y * 2.0**-40)
    np.testing.assert_array_equal(tiny.ensemble.predict(tiny.table) * 2.0**40, plain.ensemble.predict(plain.table))
