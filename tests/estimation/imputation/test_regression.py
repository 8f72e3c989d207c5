"""The compiled regressions and offsets against dense NumPy."""

import numpy as np
import pytest
from pytest import approx

from mnarbench.estimation.batch import RatedCells
from mnarbench.estimation.imputation.regression import LinearRegression, Offsets

ROW_COUNT = 3077  # several tiles, and an incomplete block
RIDGE_TOLERANCE = 1e-4


def solve_least_squares(target, columns, weight):
    root = np.sqrt(weight)
    return np.linalg.lstsq((np.array(columns) * root).T, target * root)[0]


@pytest.mark.parametrize("feature_count", [0, 1, 2, 4])
def test_a_regression_matches_least_squares(feature_count):
    rng = np.random.default_rng(0)
    trend = np.linspace(0, 3, ROW_COUNT)  # The tiles differ in their means.
    features = list(rng.normal(size=(feature_count, ROW_COUNT)) + trend)
    target = rng.normal(1e3, 1, ROW_COUNT) + 2 * trend
    weight = rng.exponential(size=ROW_COUNT)
    weight[:1100] = 0
    regression = LinearRegression.fit(target, features, weight)
    columns = [np.ones(ROW_COUNT), *features]
    expected = solve_least_squares(target, columns, weight)
    assert regression.slopes == approx(expected[1:], rel=RIDGE_TOLERANCE)
    expected_residuals = target - expected @ columns
    residuals = regression.compute_residuals(target, features, out=target)
    assert residuals == approx(expected_residuals, abs=RIDGE_TOLERANCE)


def test_a_regression_within_bins_matches_one_with_indicators():
    rng = np.random.default_rng(1)
    bin_indices = rng.choice(np.array([0, 1, 3], np.uint32), ROW_COUNT)
    shared = rng.normal(size=ROW_COUNT) + bin_indices
    target, *features = rng.normal(size=(4, ROW_COUNT)) + np.outer([1, 2, -1, 0.5], shared)
    weight = rng.exponential(size=ROW_COUNT)
    regression = LinearRegression.fit_within_bins(target, tuple(features), weight, bin_indices)
    indicators = [bin_indices == index for index in (0, 1, 3)]
    expected = solve_least_squares(target, features + indicators, weight)
    assert regression.slopes == approx(expected[:3], rel=RIDGE_TOLERANCE)


def fit_dense_means(group, group_count, values, prior_count):
    """The shrunken mean of each group, and that of each cell's other group members."""
    members = group == np.arange(group_count)[:, None]
    others = (group == group[:, None]) & ~np.eye(len(group), dtype=bool)
    return [(table @ values) / (table.sum(axis=1) + prior_count) for table in (members, others)]


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_offsets_of_unordered_cells_match_dense_means(dtype):
    rng = np.random.default_rng(2)
    user = rng.integers(0, 20, 300).astype(dtype)
    item = rng.integers(0, 30, 300).astype(dtype)
    ratings, baseline, weight = rng.uniform(1, 5, (3, 300))
    residuals = ratings - baseline
    user_offsets, user_terms = fit_dense_means(user, 21, residuals, 5)
    item_offsets, item_terms = fit_dense_means(item, 31, residuals - user_terms, 5)
    in_sample = user_offsets[user] + item_offsets[item]
    leave_one_out = user_terms + item_terms

    offsets = Offsets(RatedCells(user, item, ratings), (21, 31), residuals, 5)
    assert offsets.user == approx(user_offsets)
    assert offsets.item == approx(item_offsets)
    assert offsets.logged_sum == approx(in_sample.sum())
    out = residuals.copy(), np.empty(300), np.empty(300)
    variance = offsets.estimate_ratings(ratings, weight, out)
    assert variance == approx(np.average((residuals - leave_one_out) ** 2, weights=weight))
    assert np.array(out) == approx(baseline + np.array([0 * baseline, in_sample, leave_one_out]))
    assert offsets.replace_by_leave_one_out(residuals) == approx(leave_one_out.sum())
    assert residuals == approx(leave_one_out)
