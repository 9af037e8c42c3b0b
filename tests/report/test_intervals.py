"""Each interval against another implementation, or against how often it covers the truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss, roc_auc_score

from rulec.evaluation.intervals import difference, mean, ratio, share, share_of
from rulec.evaluation.ranking import auc_gap, discrimination, equal_bands
from rulec.evaluation.splits import repeated_rows
from rulec.evaluation.stability import number_stability, stability
from rulec.tables.frames import as_table
from tests.report.support import AGES


@pytest.mark.parametrize(("count", "total"), [(0, 7), (3, 7), (7, 7), (900, 1000)])
def test_intervals_of_shares(count, total):
    assert share(count, total).interval == pytest.approx(stats.binomtest(count, total).proportion_ci(method="wilson"))


def test_intervals_of_means():
    assert mean(AGES[:9]).interval == pytest.approx(stats.ttest_1samp(AGES[:9], 0).confidence_interval())


def test_the_difference_of_newcombes_example():
    assert difference(share(56, 70), share(48, 80)).interval == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_the_scale_of_weights_does_not_matter():
    assert share_of(AGES < 30, np.full(100, 7.0)).interval == pytest.approx(share(30, 100).interval)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_ranking_figures_are_those_of_scikit_learn(is_weighted):
    random = np.random.default_rng(0)
    risk, weights = random.random(500).round(1), random.integers(0, 4, 500) * 1.0 if is_weighted else None
    is_positive = random.random(500) < risk
    found = discrimination(risk, is_positive, weights)
    assert found.auc.value == pytest.approx(roc_auc_score(is_positive, risk, sample_weight=weights))
    assert found.brier.value == pytest.approx(brier_score_loss(is_positive, risk, sample_weight=weights))
    rows = np.repeat(np.arange(500), 1 if weights is None else weights.astype(int))
    assert found.ks.value == pytest.approx(stats.ks_2samp(*(risk[rows][is_positive[rows] == own] for own in (0, 1)))[0])


def test_intervals_cover_the_truth_about_19_times_in_20():
    random, is_positive, misses = np.random.default_rng(0), np.arange(800) < 200, []
    area, noisy_area, ks = stats.norm.cdf(2**-0.5), stats.norm.cdf(0.5), 2 * stats.norm.cdf(0.5) - 1
    for _ in range(300):
        score = random.normal(is_positive)
        sharp, noisy = (discrimination(own, is_positive) for own in (score, random.normal(score)))
        shares = [share(random.binomial(200, rate), 200) for rate in (0.1, 0.3)]
        estimates = [sharp.auc, sharp.ks, auc_gap(sharp, noisy, is_positive), ratio(*shares)]
        misses.append(
            [own.excludes(truth) for own, truth in zip(estimates, (area, ks, area - noisy_area, 1 / 3), strict=True)]
        )
    assert np.mean(misses, axis=0) == pytest.approx(0.05, abs=0.04)


def test_bands_keep_equal_values_together():
    assert equal_bands(AGES, 4).tolist() == [24, 49, 74, 99]
    assert equal_bands(np.maximum(AGES, 79), 10).tolist() == [79, 89, 99]


def test_the_stability_index():
    before, after = np.repeat([0, 1], [500, 500]), np.repeat([0, 1], [800, 200])
    assert stability(before, after).index == pytest.approx(0.3 * np.log(1.6) - 0.3 * np.log(0.4))
    assert number_stability(AGES, AGES).index == 0
    assert number_stability(AGES, AGES + 50).has_moved
    assert number_stability(AGES * 0, AGES * 0 - 1).has_moved
    assert number_stability(AGES * np.nan, AGES).has_moved
    assert not number_stability(AGES, AGES[::17]).has_moved  # six rows show nothing


def test_rows_that_repeat_by_chance_are_no_leak():
    coarse, fine = (as_table(pd.DataFrame(np.random.default_rng(0).integers(0, top, (600, 3)))) for top in (7, 1000))
    assert repeated_rows(coarse.take(np.arange(200)), coarse.take(np.arange(200, 600))) == 0
    assert repeated_rows(coarse, coarse) == 600
    assert repeated_rows(fine.take(np.arange(250)), fine.take(np.arange(200, 600))) == 50
