"""The performance measures and their Monte Carlo standard errors."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.benchmark.analysis.measures import MEASURES
from mnarbench.benchmark.analysis.performance import Performance
from mnarbench.benchmark.store.records import Series
from tests.support.performance import create_performance, create_series


@pytest.mark.parametrize("measure_name", MEASURES)
def test_mcse_equals_the_std_over_repeated_simulations(measure_name):
    rng = np.random.default_rng(0)
    measurements = []
    for _ in range(1000):
        performance = create_performance(rng.normal(10.5, 1, 200), stderr=rng.gamma(9, 0.1, 200))
        measurements.append(MEASURES[measure_name].get_measurement(performance))
    values, mcses = np.array(measurements).T
    assert mcses.mean() == approx(values.std(), rel=0.08)


def test_measures_equal_manually_computed_values():
    performance = create_performance(np.array([7, 11, np.nan, 15.0]))
    assert performance.undefined_count == 1
    assert performance.bias == approx((1, 4 / 3**0.5))
    assert performance.std == approx((4, 2))
    assert performance.rmse.value == approx((35 / 3) ** 0.5)
    assert performance.mean_absolute_error.value == approx(3)
    assert performance.coverage.value == approx(1 / 3)


@pytest.mark.parametrize("scenario", ["Rot", pytest.param("Skew", marks=pytest.mark.slow)])
def test_coverage_is_95_percent_with_exact_propensities(scenario):
    overrides = {"users": 600, "items": 400, "propensity.kind": "exact"}
    results = mnarbench.estimate(
        overrides=overrides, scenarios=scenario, estimators=["IPS", "SNIPS"], trials=10_000
    )
    assert [record.coverage for record in results.estimates()] == approx([0.95, 0.95], abs=0.01)


def test_coverage_is_over_the_trials_that_have_an_interval():
    stderr = np.array([1, np.nan, 1, np.nan, np.nan])
    performance = create_performance(np.array([10, 10, 20, 20, 20.0]), stderr=stderr)
    assert performance.coverage.value == 0.5
    assert performance.interval_fraction == 0.4
    assert performance.width.value == approx(3.92, abs=1e-3)
    assert performance.bias.value == 6
    assert performance.undefined_count == 0


def create_interval_performance(estimates, low, high):
    estimates = np.array(estimates, float)
    (chunk,) = create_series(estimates).chunks
    margins = np.array([estimates - low, high - estimates], np.float32)
    return Performance(Series([chunk._replace(margins=margins)]))


def test_coverage_and_widths_use_both_bounds_of_asymmetric_intervals():
    # The truth is 10. A symmetric interval of the same width would decide each trial the other way.
    performance = create_interval_performance([7, 11, 13], [6.5, 10.5, 9], [10.5, 20, 13.5])
    assert performance.coverage.value == approx(2 / 3)
    assert performance.width.value == approx(6)
    assert performance.relative_width.value == approx(4.5 / (3.92 * (19 / 3) ** 0.5), rel=1e-4)


def test_a_bound_at_the_truth_covers_it_although_margins_have_single_precision():
    estimates = 10 + np.random.default_rng(0).uniform(1, 9, 100)
    assert create_interval_performance(estimates, 10, 30).coverage.value == 1
    assert create_interval_performance(estimates, 10.0001, 30).coverage.value == 0


def test_measures_are_finite_if_only_the_squares_overflow():
    performance = create_performance(np.array([3e200, -4e200]))
    assert performance.rmse.value == approx(12.5**0.5 * 1e200)
    assert performance.std.value == approx(7e200 / 2**0.5)
