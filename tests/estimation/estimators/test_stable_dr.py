"""StableDR against a direct solution for its tilt by SciPy."""

import numpy as np
from pytest import approx
from scipy.optimize import brentq

import mnarbench
from mnarbench.estimation.batch import AllCells, SampleBatch
from mnarbench.estimation.estimators.stable_dr import StableDR
from mnarbench.estimation.imputation.bins import BinnedImputation
from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.estimation.propensity.models import InputWeights
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.pointwise import MSE
from tests.support.estimation import (
    ERRORS,
    FIXED_IMPUTATION,
    FIXED_IMPUTED_ERRORS,
    LOG,
    MASK,
    PREDICTIONS,
    PROPENSITIES,
    compute_expected_margin,
    compute_numerical_gradient,
    find_interval,
    get_lower_margin,
)


def tilt_weights(weight, centered_imputed_errors):
    """`weight` after tilting, normalized to sum to 1."""

    def compute_weighted_sum(tilt):
        return weight * np.exp(tilt * centered_imputed_errors) @ centered_imputed_errors

    tilted = weight * np.exp(brentq(compute_weighted_sum, -1, 1) * centered_imputed_errors)
    return tilted / tilted.sum()


def test_estimate_matches_the_reference():
    world = mnarbench.simulate("learning", overrides={"users": 100})
    mask = world.mask("Skew")
    predictions = world.predictions("Skew")
    propensities = world.propensities**0.7
    imputed_errors = (predictions - 2) ** 2
    weight = tilt_weights(1 / propensities[mask], (imputed_errors - imputed_errors.mean())[mask])
    expected = weight @ (predictions - world.ratings)[mask] ** 2

    log = world.ratings * mask
    result = mnarbench.evaluate(log, predictions, propensities, imputation=FIXED_IMPUTATION)
    assert find_interval(result.estimates, "StableDR").estimate == approx(expected)


def test_interval_accounts_for_the_fitted_tilt():
    weight = 1 / PROPENSITIES[MASK]
    error = ERRORS[MASK]
    centered = FIXED_IMPUTED_ERRORS[MASK] - FIXED_IMPUTED_ERRORS.mean()

    def compute_estimate(count):
        return tilt_weights(count * weight, centered) @ error

    influence = compute_numerical_gradient(compute_estimate, np.ones(len(weight)))
    expected = compute_expected_margin(influence, tilt_weights(weight, centered), weight)
    result = mnarbench.evaluate(LOG, PREDICTIONS, PROPENSITIES, imputation=FIXED_IMPUTATION)
    assert get_lower_margin(find_interval(result.estimates, "StableDR")) == approx(
        expected, rel=1e-4
    )


def test_trials_with_counts_match_the_reference_in_each_chunk():
    rng = np.random.default_rng(0)
    rating = rng.integers(1, 6, (61, 1)).astype(float)
    prediction = rng.uniform(1, 5, rating.shape)
    propensity = rng.uniform(0.1, 0.3, rating.shape)
    counts = rng.binomial(30, propensity * 1.1**prediction, (61, 11)).astype(float)
    stats = PredictionStats(prediction.ravel(), np.full(61, 30))
    chunks = [
        Rows(MSE, rating[span], prediction[span], propensity[span], counts[span])
        for span in (slice(20), slice(20, None))
    ]
    all_cells = AllCells((61, 30), MSE, stats=stats)
    batch = SampleBatch(chunks, all_cells, BinnedImputation()).with_weights(InputWeights())
    estimate = StableDR().fit(batch)
    leverage = batch.concatenate_term(estimate.compute_leverage)
    influence = batch.concatenate_term(estimate.compute_influence)

    error = (prediction - rating).ravel() ** 2
    imputed_errors = batch.concatenate_term(estimate.imputation.compute_imputed_errors)
    for trial, count in enumerate(counts.T):
        centered = imputed_errors[:, trial] - imputed_errors[:, trial].mean()
        weight = tilt_weights(count / propensity.ravel(), centered)
        fitted = np.polyval(np.polyfit(centered, error, 1, w=np.sqrt(weight)), centered)
        assert estimate.value[trial] == approx(weight @ error, rel=1e-9)
        assert count * leverage[:, trial] == approx(weight, rel=1e-9)
        assert count * influence[:, trial] == approx(weight * (error - fitted), abs=1e-10)
