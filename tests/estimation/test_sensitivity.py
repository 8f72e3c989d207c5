"""The sensitivity factor Γ of a comparison, against the worst-case weights that it implies."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.estimation.sensitivity import compute_critical_gamma, sum_by_sign
from tests.support.estimation import (
    ERRORS,
    FIXED_IMPUTATION,
    FIXED_IMPUTED_ERRORS,
    LOG,
    MASK,
    PREDICTIONS,
    PROPENSITIES,
    RATINGS,
    find_interval,
    get_half_width,
)


def test_gamma_of_an_sndr_verdict_reweights_only_the_residuals():
    shifted = PREDICTIONS - 0.4
    models = {"original": PREDICTIONS, "shifted": shifted}
    result = mnarbench.evaluate(LOG, models, PROPENSITIES, imputation=FIXED_IMPUTATION)
    (verdict,) = result.verdicts
    margin = get_half_width(find_interval(result.differences, "SNDR"))

    imputed_difference = (shifted - 2) ** 2 - FIXED_IMPUTED_ERRORS
    error_difference = (shifted - RATINGS) ** 2 - ERRORS
    terms = imputed_difference.mean() + (error_difference - imputed_difference)[MASK]
    weights = 1 / PROPENSITIES[MASK]
    mean = np.average(terms, weights=weights)
    pseudo_cell = -np.abs(weights * terms).mean()
    deviations = np.append(weights * (terms - mean), pseudo_cell)
    critical_value = margin / (np.linalg.norm(deviations) / weights.sum())
    # At Γ, the ratio of the two tilted sums is `critical_value` standard errors from 1.
    contributions = np.append(weights * terms, pseudo_cell)
    tilted = contributions * verdict.gamma ** -np.sign(contributions)
    positive, negative = tilted[tilted > 0], -tilted[tilted < 0]
    stderr = np.hypot(*(np.linalg.norm(part) / part.sum() for part in (positive, negative)))
    assert np.log(positive.sum() / negative.sum()) == approx(critical_value * stderr)


@pytest.mark.parametrize("negative_rate", [0.003, 0.03, 0.2])
def test_gamma_rarely_exceeds_the_true_factor_if_few_cells_favor_the_other_model(negative_rate):
    rng = np.random.default_rng(0)
    true_gamma = np.sqrt((1 - negative_rate) / negative_rate)
    weights = np.ones(200)
    gammas = []
    for _ in range(500):
        terms = np.where(rng.random(200) < negative_rate, -1.0, 1.0)
        margin_ratio = 1.96 * max(terms.std(), 0.1) / 200**0.5 / terms.mean()
        gammas.append(compute_critical_gamma(sum_by_sign(weights, terms), margin_ratio))
    assert np.mean(np.greater(gammas, true_gamma)) < 0.05
    assert np.median(gammas) > true_gamma ** (1 / 3)
