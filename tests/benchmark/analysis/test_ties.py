"""The paired tests that decide which estimators are tied for best."""

import numpy as np
import pytest

import mnarbench
from mnarbench.benchmark.analysis.differences import compare_with_baseline
from mnarbench.benchmark.analysis.measures import MEASURES
from mnarbench.benchmark.analysis.ties import (
    FAMILYWISE_LEVEL,
    find_best_estimators,
    iter_ties_with_best,
)
from mnarbench.reporting.document import get_tie_marks
from tests.support.commands import SMALL_OVERRIDES
from tests.support.performance import TRUTH, create_performance

RMSE = MEASURES["rmse"]


def test_paired_test_detects_a_difference_far_below_the_std():
    estimates = np.random.default_rng(0).normal(11, 1, 500)
    performances = [
        create_performance(estimates, "A"),
        create_performance(estimates + 0.02, "B"),
        create_performance(np.full(500, TRUTH), "Oracle", oracle=True),
    ]
    assert find_best_estimators(performances, RMSE) == ["A"]

    performances.append(create_performance(estimates * (1 + 1e-15), "A with rounding error"))
    best_estimators = find_best_estimators(performances, MEASURES["bias"])
    assert set(best_estimators) == {"A", "A with rounding error"}


def test_equal_estimators_are_separated_at_most_at_the_significance_level():
    rng = np.random.default_rng(0)
    is_separated = []
    for _ in range(400):
        performances = [create_performance(rng.normal(10, 1, 60), name) for name in "ABCD"]
        is_separated.append(len(find_best_estimators(performances, RMSE)) < 4)
    assert np.mean(is_separated) < 0.06


def test_naive_is_best_when_ratings_are_missing_at_random():
    overrides = SMALL_OVERRIDES | {"observation.kind": "uniform", "propensity.kind": "noise"}
    results = mnarbench.estimate(
        overrides=overrides, scenarios="Skew", estimators=["Naive", "IPS", "SNIPS"]
    )
    assert [record.rank for record in results.estimates()] == ["best", None, None]


def test_rare_outliers_and_frequent_undefined_estimates_give_no_tie():
    rng = np.random.default_rng(0)
    unbiased = rng.normal(10, 1, 300)
    biased = rng.normal(12, 1, 300)
    outlier_factors = np.where(np.arange(300) < 3, 1000, 1)
    estimates_by_name = {
        "unbiased": unbiased,
        "biased with outliers": biased * outlier_factors,
        "unbiased with outliers": unbiased * outlier_factors,
        "defined only when accurate": np.where(abs(unbiased - TRUTH) < 0.3, unbiased, np.nan),
    }
    performances = [
        create_performance(estimates, name) for name, estimates in estimates_by_name.items()
    ]
    assert find_best_estimators(performances, RMSE) == ["unbiased"]


def test_no_estimator_is_tied_for_best_behind_a_significantly_worse_one():
    rng = np.random.default_rng(0)
    errors = rng.normal(0, 1, 40)
    performances = [
        create_performance(TRUTH + 1.15 * rng.permutation(errors), "uncorrelated"),
        create_performance(TRUTH + errors, "best"),
        create_performance(TRUTH + 1.1 * errors, "consistently worse"),
    ]
    assert find_best_estimators(performances[:2], RMSE) == ["best", "uncorrelated"]
    marks = get_tie_marks(iter_ties_with_best(performances, RMSE))
    assert marks == {"best": "=", "consistently worse": "", "uncorrelated": "?"}
    assert find_best_estimators(performances, RMSE) == ["best"]


@pytest.mark.parametrize("measure_name", ["rmse", "std", "bias", "absolute-error"])
def test_no_estimator_is_tied_whose_difference_from_the_best_is_significant(measure_name):
    measure = MEASURES[measure_name]
    rng = np.random.default_rng(0)
    significant_count = 0
    for _ in range(200):
        errors = rng.normal(0, 1, 20)
        best = create_performance(TRUTH + errors, "A")
        other = create_performance(TRUTH + 0.7 + 1.2 * errors + rng.normal(0, 0.8, 20), "B")
        (comparison,) = compare_with_baseline([best, other], "A", measure)
        if comparison.difference > 0 and comparison.p_value < FAMILYWISE_LEVEL:
            significant_count += 1
            assert find_best_estimators([best, other], measure) == ["A"]
    assert 20 < significant_count < 200
