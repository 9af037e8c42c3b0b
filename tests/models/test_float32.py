import numpy as np
import pytest

from rulec.ensembles.thresholds import at_most_as_float32, below_as_float32


@pytest.mark.parametrize(("convert", "compare"), [(at_most_as_float32, np.less_equal), (below_as_float32, np.less)])
def test_a_double_threshold_stands_for_the_cast(convert, compare):
    singles = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
    singles = singles[np.isfinite(singles)].astype(np.float64)
    thresholds = np.concatenate([singles, singles * 1.0000001, [0.0, 1e-45, -1e-45, np.finfo(np.float32).max]])
    bounds = convert(thresholds)
    for values in (bounds, np.nextafter(bounds, np.inf), np.nextafter(bounds, -np.inf)):
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(compare(values.astype(np.float32), thresholds), values <= bounds)


def test_known_thresholds():
    bounds = at_most_as_float32(np.array([2.45, 2.5, 0.0, np.inf])).tolist()
    assert bounds == [2.4499999284744263, 2.5000001192092896, 7.006492321624085e-46, np.inf]
    assert below_as_float32(np.array([2.5])).tolist() == [2.49999988079071]
