"""The logistic propensity model against Newton's method on its dense design matrix."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit

import mnarbench
from mnarbench.estimation.batch import RatedCells
from mnarbench.estimation.propensity.logistic_features import fit_interactions
from mnarbench.estimation.propensity.logistic_offsets import fit_logit_offsets
from tests.support.raking_reference import rake_dense_matrix


def scale_to_unit_rows(features):
    if not features.size:
        return features
    return features / np.sqrt((features**2).sum(axis=1).mean())


def fit_dense_logistic(observed, user_features, item_features):
    """Return each cell's propensity under a standard normal prior on all but the intercept."""
    user_count, item_count = observed.shape
    user_ones = np.ones((user_count, 1))
    item_ones = np.ones((item_count, 1))
    design = np.hstack(
        [
            np.kron(user_ones, item_ones),
            np.kron(np.eye(user_count), item_ones),
            np.kron(user_ones, np.eye(item_count)),
            np.kron(scale_to_unit_rows(user_features), scale_to_unit_rows(item_features)),
        ]
    )
    prior_precision = np.diag([0.0] + [1.0] * (design.shape[1] - 1))
    coefficients = np.zeros(design.shape[1])
    for _ in range(30):
        propensities = 1 / (1 + np.exp(-design @ coefficients))
        gradient = design.T @ (propensities - observed.ravel()) + prior_precision @ coefficients
        hessian = design.T * (propensities * (1 - propensities)) @ design + prior_precision
        coefficients -= np.linalg.solve(hessian, gradient)
    return propensities.reshape(observed.shape)


def draw_mask(rng, exponent):
    """Return a mask that is nearly full at an `exponent` near 0, and sparse at a large one."""
    rates = np.outer(rng.uniform(0.1, 1, 25), rng.uniform(0.1, 0.8, 15))
    return rng.random(rates.shape) < rates**exponent


def fit_offsets(observed):
    return fit_logit_offsets(observed.sum(axis=1), observed.sum(axis=0))


def sum_offsets(offsets):
    return offsets.intercept + offsets.users[:, None] + offsets.items


@pytest.mark.parametrize("exponent", [0.01, 0.3, 1, 5])
def test_the_fit_without_features_equals_a_dense_one(exponent):
    observed = draw_mask(np.random.default_rng(0), exponent)
    expected = fit_dense_logistic(observed, np.empty((25, 0)), np.empty((15, 0)))
    assert expit(sum_offsets(fit_offsets(observed))) == approx(expected, rel=1e-5)


def test_the_fit_converges_if_the_counts_separate_the_users():
    observed = np.zeros((40, 60), bool)
    observed[:3] = True
    expected = fit_dense_logistic(observed, np.empty((40, 0)), np.empty((60, 0)))
    assert expit(sum_offsets(fit_offsets(observed))) == approx(expected, rel=1e-5)


@pytest.mark.parametrize("rate", [0, 1])
def test_an_empty_or_full_log_has_finite_logits(rate):
    logits = sum_offsets(fit_offsets(np.full((4, 3), rate)))
    assert np.isfinite(logits).all()
    assert expit(logits) == approx(rate, abs=1e-8)


def test_the_fit_with_features_equals_a_dense_one():
    rng = np.random.default_rng(0)
    observed = draw_mask(rng, 1)
    features = [rng.integers(0, 2, (count, 2)).astype(float) for count in observed.shape]
    expected = fit_dense_logistic(observed, *features)
    cells = RatedCells(*np.nonzero(observed), np.ones(observed.sum()))
    offsets, interactions = fit_interactions(cells, fit_offsets(observed), *features)
    logits = sum_offsets(offsets) + interactions.get_rows(slice(None))
    assert expit(logits) == approx(expected, rel=2e-3)


@pytest.mark.parametrize("feature_count", [0, 2])
def test_the_weights_are_the_raked_odds_of_the_dense_fit(feature_count):
    rng = np.random.default_rng(0)
    observed = draw_mask(rng, 0.6)
    observed[np.arange(25), np.arange(25) % 15] = True  # `evaluate` omits unrated users.
    # `evaluate` does not rescale indicators.
    features = [rng.integers(0, 2, (count, feature_count)) * 1.0 for count in observed.shape]
    options = {}
    if feature_count:
        options = {"user_features": features[0], "item_features": features[1]}
    ratings = rng.integers(1, 6, observed.shape) * observed
    result = mnarbench.evaluate(ratings, rng.uniform(1, 5, observed.shape), "logistic", **options)
    missing_odds = 1 / fit_dense_logistic(observed, *features) - 1
    expected = rake_dense_matrix(observed, missing_odds, constant=1)
    tolerance = 2e-3 if feature_count else 1e-5  # L-BFGS stops earlier than Newton's method.
    assert result.weights == approx(expected[observed], rel=tolerance)
