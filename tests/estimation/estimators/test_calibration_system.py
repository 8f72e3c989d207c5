"""Calibrated's kernels against dense NumPy, on two chunks of rows with counts for three trials."""

from operator import attrgetter

import numpy as np
from pytest import approx
from scipy.stats import chi2

from mnarbench.estimation.batch import AllCells, SampleBatch
from mnarbench.estimation.estimators.calibration import Calibrated
from mnarbench.estimation.estimators.calibration_equations import (
    CalibratedWeights,
    CalibrationEquations,
    CellGroups,
)
from mnarbench.estimation.estimators.calibration_system import GaussNewtonSystem
from mnarbench.estimation.imputation.models import NoImputation
from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.estimation.propensity.models import InputWeights
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.pointwise import MSE

ROW_COUNT = 501
RNG = np.random.default_rng(0)
RATING = RNG.integers(1, 4, ROW_COUNT).astype(float)
PREDICTION = RATING + RNG.normal(0, 1, ROW_COUNT)
PROPENSITY = RNG.uniform(0.02, 0.3, ROW_COUNT)
CELL_COUNTS = np.full(ROW_COUNT, 40)
COUNTS = RNG.binomial(40, (PROPENSITY * 1.2**RATING)[:, None], (ROW_COUNT, 3)).astype(float)
EDGES = np.linspace(0, 4, 9)
BIN_INDICES = np.digitize(PREDICTION, EDGES)
MEMBERSHIP = np.eye(len(EDGES) + 1)[BIN_INDICES]
THETA = RNG.normal(-0.1, 0.1, (3, 5))
PRIOR_STD = np.array([100, 1, 0.3, 0.3, 0.3])


def build_batch(counts):
    stats = PredictionStats(PREDICTION, CELL_COUNTS)
    all_cells = AllCells((1, CELL_COUNTS.sum()), MSE, prediction_stats=stats)
    chunks = [
        Rows(MSE, RATING[span, None], PREDICTION[span, None], PROPENSITY[span, None], counts[span])
        for span in (slice(200), slice(200, None))
    ]
    return SampleBatch(chunks, all_cells, NoImputation()).with_weights(InputWeights())


def compute_features_and_weights(trial):
    log_weight = -np.log(PROPENSITY)
    centered = log_weight - np.average(log_weight, weights=COUNTS[:, trial])
    features = np.column_stack([np.ones(ROW_COUNT), centered, RATING[:, None] == [1, 2, 3]])
    return features, np.exp(features @ THETA[trial]) / PROPENSITY


def test_system_matches_dense_linear_algebra():
    groups = CellGroups(build_batch(COUNTS), EDGES)
    equations = CalibrationEquations(groups)
    system = GaussNewtonSystem(groups.bin_sizes, PRIOR_STD, THETA.copy())
    system.linearize(equations)
    p_values = system.compute_p_value()
    inverse_hessians = system.inverse_hessian.copy()
    system.solve(equations, max_steps=1)

    for trial, count in enumerate(COUNTS.T):
        features, weight = compute_features_and_weights(trial)
        jacobian = (MEMBERSHIP.T * count * weight) @ features * PRIOR_STD
        square_sums = (MEMBERSHIP.T * count * weight**2) @ features * PRIOR_STD
        bin_weights = MEMBERSHIP.T @ (count * weight)
        bin_squares = MEMBERSHIP.T @ (count * weight**2)
        variance = bin_squares - bin_weights + count @ weight**4 / bin_squares.sum()
        residuals = bin_weights * np.log(bin_weights / (CELL_COUNTS @ MEMBERSHIP))
        inverse_hessian = np.linalg.inv(jacobian.T / variance @ jacobian + np.eye(5))
        leverage = np.diag(jacobian @ inverse_hessian @ jacobian.T) / variance
        covariance = square_sums - (bin_squares / bin_weights)[:, None] * jacobian
        gradient = residuals / variance @ jacobian - (1 - leverage) / variance @ covariance
        step = inverse_hessian @ (gradient + THETA[trial] / PRIOR_STD) * PRIOR_STD
        p_value = chi2.sf(residuals**2 @ (1 / variance), len(variance) - leverage.sum())

        assert inverse_hessians[trial] == approx(inverse_hessian, rel=1e-8)
        assert p_values[trial] == approx(p_value, rel=1e-8, abs=0)
        assert system.theta[trial] == approx(THETA[trial] - step, rel=1e-8)


def test_weighted_sums_and_linear_terms_match_dense_numpy():
    batch = build_batch(COUNTS)
    groups = CellGroups(batch, EDGES)
    weights = CalibratedWeights(groups, CalibrationEquations(groups).mean_log_weights, THETA)
    coefficients = np.random.default_rng(1).normal(size=(2, 3, len(EDGES) + 1))
    tables = [weights.tabulate_bin_values(values) for values in coefficients]
    terms = np.concatenate(
        [weights.compute_linear_terms(rows, rows.error, *tables) for rows in batch.chunks]
    )
    sums = weights.sum_features(attrgetter("error"))

    error = (PREDICTION - RATING) ** 2
    for trial, count in enumerate(COUNTS.T):
        features, weight = compute_features_and_weights(trial)
        slope, intercept = coefficients[:, trial, BIN_INDICES]
        assert terms[:, trial] == approx(weight * (slope * error + intercept), rel=1e-9)
        assert sums[trial] == approx((MEMBERSHIP.T * count * weight * error) @ features, rel=1e-9)


def test_estimate_does_not_depend_on_the_other_trials():
    counts = np.column_stack([COUNTS, np.zeros(ROW_COUNT)])
    values = Calibrated().fit(build_batch(counts)).value
    expected = [Calibrated().fit(build_batch(COUNTS[:, [trial]])).value[0] for trial in range(3)]
    assert values == approx([*expected, np.nan], rel=1e-10, nan_ok=True)
