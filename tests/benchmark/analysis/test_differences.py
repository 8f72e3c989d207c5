"""Paired differences from a baseline."""

import numpy as np
from pytest import approx
from scipy import stats

from mnarbench.benchmark.analysis.differences import compare_with_baseline
from mnarbench.benchmark.analysis.measures import MEASURES
from tests.support.performance import TRUTH, create_performance


def test_paired_difference_equals_scipys():
    estimates = np.random.default_rng(0).normal([[10.5], [10]], 1, (2, 30))
    estimates[0, 4] = np.nan
    performances = [create_performance(estimates[0], "A"), create_performance(estimates[1], "B")]
    (comparison,) = compare_with_baseline(performances, "B", MEASURES["absolute-error"])

    absolute_errors = np.delete(abs(estimates - TRUTH), 4, axis=1)
    expected = stats.ttest_rel(*absolute_errors)
    assert (comparison.low, comparison.high) == approx(expected.confidence_interval())
    assert comparison.pairs == 29
    assert comparison.p_value == approx(expected.pvalue)


def test_standard_error_of_an_rmse_difference_is_the_jackknifes():
    errors = np.random.default_rng(0).normal([[1], [0]], 1, (2, 12))
    performances = [
        create_performance(TRUTH + errors[0], "A"),
        create_performance(TRUTH + errors[1], "B"),
    ]
    (comparison,) = compare_with_baseline(performances, "B", MEASURES["rmse"])

    rmses = np.array([(np.delete(errors, i, axis=1) ** 2).mean(axis=1) ** 0.5 for i in range(12)])
    stderr = (11 * (rmses[:, 0] - rmses[:, 1]).var()) ** 0.5
    assert comparison.high - comparison.difference == approx(stats.t.ppf(0.975, 11) * stderr, 1e-3)


def test_interval_of_an_rmse_difference_has_95_percent_coverage():
    rng = np.random.default_rng(0)
    true_difference = 3**0.5 - 1
    is_covered = []
    for _ in range(1000):
        shared_noise, extra_noise = rng.normal(0, 1, (2, 200))
        baseline = create_performance(TRUTH + shared_noise, "A")
        biased = create_performance(TRUTH + 1 + shared_noise + extra_noise, "B")
        (comparison,) = compare_with_baseline([baseline, biased], "A", MEASURES["rmse"])
        is_covered.append(comparison.low < true_difference < comparison.high)
    assert comparison.difference == approx(biased.rmse.value - baseline.rmse.value)
    assert np.mean(is_covered) == approx(0.95, abs=0.02)
