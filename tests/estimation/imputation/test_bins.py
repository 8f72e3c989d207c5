"""The imputation model `bins` against dense NumPy."""

import numpy as np
import pytest
from pytest import approx

from mnarbench.estimation.imputation.bins import BinnedImputation
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.pointwise import MSE
from tests.support.estimation import ERRORS, MASK, PREDICTIONS, PROPENSITIES, RATINGS, build_batch


@pytest.mark.parametrize("scale", [1, 0.7])
def test_a_fit_to_several_chunks_has_the_weighted_mean_of_each_bin(scale):
    chunks = [
        Rows(MSE, RATINGS[MASK][span], PREDICTIONS[MASK][span], PROPENSITIES[MASK][span])
        for span in (slice(50), slice(50, 100), slice(100, None))
    ]
    batch = build_batch(chunks, PREDICTIONS.ravel(), BinnedImputation(bins=3, scale=scale), None)
    imputation = batch.fit_imputation()

    edges = np.linspace(PREDICTIONS.min(), PREDICTIONS.max(), 4)[1:-1]
    bin_indices = np.digitize(PREDICTIONS, edges)
    weights = MASK / PROPENSITIES
    weight_sums = np.bincount(bin_indices.ravel(), weights.ravel())
    means = np.bincount(bin_indices.ravel(), (weights * ERRORS).ravel()) / weight_sums
    imputed_errors = scale * means[bin_indices]
    assert imputation.total == approx(imputed_errors.sum())
    residuals = batch.concatenate_term(imputation.compute_residuals)
    assert residuals == approx((ERRORS - imputed_errors)[MASK])
    leverage = batch.concatenate_term(imputation.compute_leverage)
    assert leverage == approx((weights / weight_sums[bin_indices])[MASK])
