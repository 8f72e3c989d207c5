"""Standard errors against numerical derivatives and SciPy's t intervals.

These comparisons detect terms that are too small to affect a test of coverage.
"""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import mnarbench
from mnarbench._utils.stats import compute_t_ratio
from tests.support import reference
from tests.support.estimation import (
    ERRORS,
    FIXED_IMPUTATION,
    FIXED_IMPUTED_ERRORS,
    LOG,
    MASK,
    PREDICTIONS,
    PROPENSITIES,
    RATINGS,
    Z95,
    compute_expected_margin,
    compute_numerical_gradient,
    find_interval,
    get_lower_margin,
)

ESTIMATOR_NAMES = "Naive", "EIB", "IPS", "SNIPS", "DR", "SNDR", "DR-lambda"


def compute_numerical_stderrs(compute_estimates, mask, p_hat, ratings):
    """√Σ(1 − p̂)·z² by estimator, where z is the derivative by an observed cell's count.

    All cells with the same rating must have the same z.
    """
    estimates = compute_estimates(mask)
    variances = dict.fromkeys(ESTIMATOR_NAMES, 0)
    for rating in np.unique(ratings[mask > 0]):
        cells = np.flatnonzero((ratings == rating) & (mask > 0))
        perturbed_mask = mask.copy()
        perturbed_mask.flat[cells[0]] += 1e-4
        perturbed_estimates = compute_estimates(perturbed_mask)
        for name in variances:
            influence = (perturbed_estimates[name] - estimates[name]) / 1e-4
            variances[name] += len(cells) * (1 - p_hat.flat[cells[0]]) * influence**2
    return {name: np.sqrt(variance) for name, variance in variances.items()}


@pytest.mark.parametrize("loss", ["mse", "mae"])
@pytest.mark.parametrize(
    "imputation",
    [
        {"kind": "steck"},
        {"kind": "steck", "omega": 0.5},
        {"kind": "steck", "gamma": "prediction"},
        {"kind": "bins", "bins": 2, "scale": 0.7},
    ],
)
def test_stderr_accounts_for_the_fitted_propensities_and_imputation(imputation, loss):
    overrides = {
        "users": 400,
        "items": 300,
        "observation.density": 0.05,
        "imputation": imputation,
        "scenarios.Map": {"kind": "map", "to": [2.5, 1, 1, 4.5, 3]},
        "estimators.DR-lambda.lambda": 1e-5,
    }
    world = mnarbench.simulate(overrides=overrides)
    ratings = world.ratings
    predictions = world.predictions("Map")
    propensities = world.propensities
    mask = world.mask("Map").astype(float)

    def compute_estimates(mask):
        p_hat = reference.mix_propensities(propensities, mask, 0.5)
        estimates = reference.compute_estimates(mask, ratings, predictions, p_hat, loss, imputation)
        return estimates | {"DR-lambda": estimates["DR"]}  # λ is almost 0.

    p_hat = reference.mix_propensities(propensities, mask, 0.5)
    expected_stderrs = compute_numerical_stderrs(compute_estimates, mask, p_hat, ratings)
    results = mnarbench.estimate(
        overrides=overrides, scenarios="Map", estimators=ESTIMATOR_NAMES, loss=loss, trials=1
    )
    for name, expected in expected_stderrs.items():
        low, _ = results.intervals("Map", name)
        assert (results.trials("Map", name) - low) / Z95 == approx([expected], rel=0.012), name


def test_snips_interval_uses_the_leverage_and_degrees_of_freedom_of_its_weights():
    weight = 1 / PROPENSITIES[MASK]
    error = ERRORS[MASK]

    def compute_snips(count):
        return np.average(error, weights=count * weight)

    influence = compute_numerical_gradient(compute_snips, np.ones(len(weight)))
    expected = compute_expected_margin(influence, weight / weight.sum(), weight)
    result = mnarbench.evaluate(LOG, PREDICTIONS, PROPENSITIES)
    assert get_lower_margin(find_interval(result.estimates, "SNIPS")) == approx(expected, rel=1e-4)


def test_the_t_ratio_matches_scipy():
    degrees_of_freedom = np.array([4, 10, 100])
    expected = stats.t.ppf(0.975, degrees_of_freedom)
    assert compute_t_ratio(degrees_of_freedom) * Z95 == approx(expected, rel=2e-3)


def test_a_small_log_gets_the_t_interval_of_the_changes_without_each_cell():
    ratings = np.array([1.0, 2, 2, 3, 5, 4, 1, 3])
    log = {"user": range(8), "item": range(8), "rating": ratings}
    result = mnarbench.evaluate(log, np.zeros(8), np.full(8, 1e-9), loss="mae")
    interval = find_interval(result.estimates, "Naive")
    changes = [np.delete(ratings, index).mean() - ratings.mean() for index in range(8)]
    expected = stats.t.ppf(0.975, 7) * np.linalg.norm(changes)
    assert get_lower_margin(interval) == approx(expected, rel=1e-3)


def test_with_sampled_users_dr_gets_the_t_interval_of_the_per_user_estimates():
    propensities = np.full(RATINGS.shape, 0.5)
    mask = np.random.default_rng(1).random(RATINGS.shape) < propensities
    result = mnarbench.evaluate(
        RATINGS * mask, PREDICTIONS, propensities, imputation=FIXED_IMPUTATION, unit="user"
    )
    interval = find_interval(result.estimates, "DR")
    terms = FIXED_IMPUTED_ERRORS + mask / propensities * (ERRORS - FIXED_IMPUTED_ERRORS)
    expected = stats.ttest_1samp(terms.mean(axis=1), 0).confidence_interval()
    assert interval.low == approx(expected.low, rel=1e-4)


def test_rmse_and_its_bounds_are_the_roots_of_those_of_mse():
    result = mnarbench.evaluate(LOG, PREDICTIONS, PROPENSITIES, loss=["mse", "rmse"])
    mse, rmse = result.answer
    assert rmse.estimate == approx(mse.estimate**0.5)
    assert (rmse.low, rmse.high) == approx((mse.low**0.5, mse.high**0.5))
