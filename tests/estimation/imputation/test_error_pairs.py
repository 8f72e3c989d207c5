"""The sums of errors over all cells against dense NumPy, for each way of computing them."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from mnarbench.estimation.imputation.error_pairs import AdditiveRatings, ErrorPairs
from mnarbench.estimation.matrices import CellIndices, LazyMatrix
from mnarbench.estimation.ranking import rank_items
from mnarbench.metrics.pointwise import LOG_LOSS, MAE, MSE
from mnarbench.metrics.registry import get_metric

SHAPE = 310, 437  # more than one block
SPREAD = 0.2
METRICS = {
    "mse": MSE,
    "mae": MAE,
    "log loss": LOG_LOSS,
    "dcg": get_metric("dcg@5"),
    "uncompiled": replace(MAE, value=lambda prediction, rating: (prediction - rating) ** 4),
    "uncompiled quadratic": replace(
        MSE, value=lambda prediction, rating: 3 * (prediction**2 - rating) ** 2, curvature=3
    ),
}


def build_predictions(storage, rng):
    """A matrix of probabilities with this `storage`, and its entries."""
    user_factors = rng.uniform(0.1, 0.55, (SHAPE[0], 3))
    item_factors = rng.uniform(0.1, 0.55, (SHAPE[1], 3))
    entries = user_factors @ item_factors.T
    if storage == "factors":
        return LazyMatrix.from_factors(user_factors, item_factors), entries
    array = np.asfortranarray(entries) if storage == "transposed" else entries.astype(storage)
    return LazyMatrix.from_dense(SHAPE, lambda: array), array.astype(float)


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
@pytest.mark.parametrize("limits", [None, (0.1, 0.6)])
@pytest.mark.parametrize(
    "storages", [["f4"], ["f8"], ["transposed"], ["factors"], ["f4", "factors"]], ids=str
)
def test_sums_match_dense_errors(metric, limits, storages):
    rng = np.random.default_rng(0)
    matrices, arrays = zip(*(build_predictions(storage, rng) for storage in storages), strict=True)
    slopes = np.array([0.7, -0.2])[: len(matrices)]
    user_terms = rng.normal(0.1, 0.2, SHAPE[0])
    item_terms = rng.normal(0.05, 0.2, SHAPE[1])
    ratings = AdditiveRatings(matrices, slopes, user_terms, item_terms, limits)
    dense_ratings = np.tensordot(slopes, arrays, 1) + user_terms[:, None] + item_terms
    dense_ratings = dense_ratings.clip(*limits or (None, None))
    is_excluded = rng.random(SHAPE) < 0.1
    excluded = CellIndices(*np.nonzero(is_excluded))
    if metric is METRICS["dcg"]:
        matrices = [rank_items(matrix, metric).matrix for matrix in matrices]
        arrays = [matrix.get_rows(slice(None)) for matrix in matrices]

    shifted_ratings = dense_ratings[..., None] + [-SPREAD, SPREAD]
    errors = np.array([metric.value(array[..., None], shifted_ratings) for array in arrays])
    expected = (errors * ~is_excluded[..., None]).sum(axis=2)
    pairs = ErrorPairs(metric, SPREAD)
    np.testing.assert_allclose(pairs.sum_by_user(matrices, ratings, excluded), expected, atol=1e-9)
    totals = pairs.sum_all_cells(matrices[0], ratings, excluded)
    assert totals == approx(expected[0].sum(axis=0), rel=1e-11)


def test_the_closed_form_is_accurate_for_predictions_far_from_zero():
    rng = np.random.default_rng(1)
    predictions = rng.normal(1e6, 1, SHAPE)
    matrix = LazyMatrix.from_dense(SHAPE, lambda: predictions)
    user_terms = rng.normal(5e5, 1, SHAPE[0])
    ratings = AdditiveRatings([matrix], np.array([0.5]), user_terms, np.zeros(SHAPE[1]))
    no_cells = CellIndices(np.empty(0, int), np.empty(0, int))
    expected = ((0.5 * predictions - user_terms[:, None]) ** 2).sum()
    assert ErrorPairs(MSE, 0.0).sum_all_cells(matrix, ratings, no_cells) == approx(
        [expected] * 2, rel=1e-9
    )


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_errors_can_overwrite_their_ratings(metric):
    inputs, ratings, upper = np.random.default_rng(2).uniform(0.1, 0.9, (3, 101))
    expected = np.array([metric.value(inputs, ratings + shift) for shift in (-SPREAD, SPREAD)])
    sums = ErrorPairs(metric, SPREAD).fill_errors(inputs, ratings, ratings, upper)
    assert np.array([ratings, upper]) == approx(expected)
    assert sums == approx(expected.sum(axis=1))
