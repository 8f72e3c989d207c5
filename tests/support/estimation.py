"""A small log with a known population, and helpers for the tests of `mnarbench.estimation`."""

import numpy as np
from scipy import stats

import mnarbench
from mnarbench.estimation.batch import AllCells, SampleBatch
from mnarbench.estimation.imputation.fitted import FittedImputation
from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.estimation.propensity.models import InputWeights
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.pointwise import MAE
from tests.support.commands import SMALL_OVERRIDES

Z95 = stats.norm.ppf(0.975)
FEW_TRIALS = {"scenarios": "Skew", "trials": 3}

_rng = np.random.default_rng(0)
_affinity = 3 + _rng.normal(0, 0.7, (40, 1)) + _rng.normal(0, 0.7, 50)
RATINGS = np.rint(_affinity + _rng.normal(0, 0.6, _affinity.shape)).clip(1, 5)
PREDICTIONS = 0.5 * RATINGS + _rng.normal(1, 0.5, RATINGS.shape)
PROPENSITIES = 0.03 * 1.8 ** (RATINGS - 1)
MASK = _rng.random(RATINGS.shape) < PROPENSITIES
LOG = RATINGS * MASK
ERRORS = (PREDICTIONS - RATINGS) ** 2
FIXED_IMPUTATION = "steck(omega=1, gamma=2)"
FIXED_IMPUTED_ERRORS = (PREDICTIONS - 2) ** 2


def run_small_study(overrides=None, **options):
    """Three trials of the scenario Skew in a small world."""
    return mnarbench.estimate(overrides=SMALL_OVERRIDES | (overrides or {}), **FEW_TRIALS | options)


def find_interval(intervals, estimator):
    return next(interval for interval in intervals if interval.estimator == estimator)


def get_half_width(interval):
    return (interval.high - interval.low) / 2


def get_lower_margin(interval):
    """Under a loss, this is the half-width of the t interval: no pseudo-cell moves that bound."""
    return interval.estimate - interval.low


def compute_expected_margin(influence, leverage, weight):
    """The lower margin for a self-normalized estimator, from arrays over the cells of `LOG`."""
    missing_rate = 1 - weight.sum() / RATINGS.size / weight
    degrees_of_freedom = (weight @ weight) ** 2 / (weight**4).sum()
    variance = missing_rate @ (influence / (1 - leverage)) ** 2
    return stats.t.ppf(0.975, degrees_of_freedom) * np.sqrt(variance)


def compute_numerical_gradient(function, counts):
    """The gradient of `function` at `counts`, by central differences."""
    steps = 1e-3 * np.eye(len(counts))
    return np.array([function(counts + step) - function(counts - step) for step in steps]) / 2e-3


class FixedImputation(FittedImputation):
    """An imputation model, and its fit, with a preset `total` and `residuals`."""

    def __init__(self, total, residuals):
        self.total = total
        self._residuals = residuals

    def fit(self, batch, get_weights):
        return self

    def compute_residuals(self, rows):
        return self._residuals


def build_batch(chunks, all_predictions, imputation, total_weight, truth=None):
    """A batch with exact weights, in a population of one user with `all_predictions`."""
    prediction_stats = PredictionStats(all_predictions)
    all_cells = AllCells(
        (1, len(all_predictions)),
        chunks[0].metric,
        stats=prediction_stats,
        prediction_stats=prediction_stats,
        sum_weights=lambda compute_weights: total_weight,
    )
    return SampleBatch(chunks, all_cells, imputation, truth=truth).with_weights(InputWeights())


def build_fixed_batch(errors, imputed_errors, propensities, mask):
    """A batch with a fixed ê, from arrays over all cells."""
    errors = np.asarray(errors, float).ravel()
    imputed_errors = np.asarray(imputed_errors, float).ravel()
    propensities = np.asarray(propensities, float).ravel()
    mask = np.asarray(mask, bool).ravel()
    imputation = FixedImputation(imputed_errors.sum(), (errors - imputed_errors)[mask])
    # Under MAE with ratings of 0, a prediction equals its error.
    rows = Rows(MAE, np.zeros(mask.sum()), errors[mask], propensities[mask])
    return build_batch([rows], errors, imputation, (1 / propensities).sum())


def draw_population(seed, size=40):
    """Random errors, imputed errors, propensities and a non-empty mask for `size` cells."""
    rng = np.random.default_rng(seed)
    mask = rng.random(size) < 0.5
    mask[0] = True
    return rng.gamma(2, size=size), rng.gamma(2, size=size), rng.uniform(0.05, 0.95, size), mask
