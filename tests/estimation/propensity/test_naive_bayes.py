"""Intervals with naive Bayes propensities, which are fitted to the log and to a random sample."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from tests.support.estimation import Z95, find_interval, get_lower_margin


def test_stderr_includes_the_fit_only_for_weights_below_the_cap():
    rng = np.random.default_rng(0)
    ratings = rng.choice([1.0, 2, 3], (300, 200), p=[0.5, 0.3, 0.2])
    log = ratings * (rng.random(ratings.shape) < 0.05 * ratings)
    sample = ratings * (rng.random(ratings.shape) < 0.02)
    counts = np.array([[(data == value).sum() for value in (1, 2, 3)] for data in (log, sample)])

    def compute_weights(counts):
        log_counts, sample_counts = counts
        return ratings.size * (sample_counts + 1) / (sample_counts.sum() + 3) / log_counts

    weights = compute_weights(counts)
    cap = 0.99 * weights.max()

    def compute_ncis(counts):
        return np.average([1, 4, 9], weights=counts[0] * compute_weights(counts).clip(0, cap))

    steps = np.eye(6).reshape(6, 2, 3) * 1e-3
    differences = [compute_ncis(counts + step) - compute_ncis(counts) for step in steps]
    log_influence, sample_influence = np.reshape(differences, (2, 3)) / 1e-3
    variance = counts[0] * (1 - 1 / weights) @ log_influence**2 + counts[1] @ sample_influence**2

    result = mnarbench.evaluate(log, 0 * ratings, "naive-bayes", random_sample=sample, cap=cap)
    stderr = get_lower_margin(find_interval(result.estimates, "NCIS")) / Z95
    assert stderr == approx(np.sqrt(variance), rel=0.01)


def test_a_floor_above_all_propensities_gives_the_interval_of_fixed_weights():
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 6, (60, 50))
    log = ratings * (rng.random(ratings.shape) < 0.04 * ratings)
    sample = ratings * (rng.random(ratings.shape) < 0.03)
    fitted = mnarbench.evaluate(log, 0 * ratings, "naive-bayes", random_sample=sample, floor=0.9)
    fixed = mnarbench.evaluate(log, 0 * ratings, np.full(ratings.shape, 0.9))
    interval = find_interval(fitted.estimates, "SNIPS")
    expected = find_interval(fixed.estimates, "SNIPS")
    assert (interval.low, interval.high) == approx((expected.low, expected.high))


@pytest.mark.parametrize(
    ("imputation", "estimators"),
    [("steck", ["EIB", "IPS", "SNIPS", "DR"]), ("bins", ["IPS", "SNIPS", "DR"])],
)
def test_intervals_cover(imputation, estimators):
    overrides = {
        "users": 600,
        "items": 400,
        "propensity.kind": "naive-bayes",
        "imputation.kind": imputation,
    }
    results = mnarbench.estimate(
        overrides=overrides, scenarios=["One", "Skew"], estimators=estimators
    )
    for record in results.estimates():
        if record.estimator != "EIB":  # EIB is biased.
            assert 0.92 <= record.coverage <= 0.98
