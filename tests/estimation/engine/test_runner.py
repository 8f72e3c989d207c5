"""Estimates and intervals of the compiled passes, against NumPy and its numerical derivatives."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from mnarbench.estimation.batch import AllCells, SampleBatch
from mnarbench.estimation.engine.runner import run_built_ins
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.estimation.imputation.bins import BinnedImputation
from mnarbench.estimation.imputation.steck import Steck
from mnarbench.estimation.intervals import IntervalStatus
from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.estimation.propensity.models import MixedPropensity
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.registry import get_metric
from tests.support.estimation import Z95, compute_numerical_gradient

ROW_COUNT = 70
TRIAL_COUNT = 11  # more than one block of lanes
BETA = 0.2
CAP = 60
BIN_COUNT = 3
# By name: g(w), whether it imputes, and whether it is self-normalized.
VARIANTS = {
    "Naive": (np.ones_like, False, True),
    "EIB": (np.ones_like, True, False),
    "IPS": (np.copy, False, False),
    "SNIPS": (np.copy, False, True),
    "NCIS": (lambda w: np.minimum(w, CAP), False, True),
    "DR": (np.copy, True, False),
    "SNDR": (np.copy, True, True),
    "Switch-DR": (lambda w: w * (w <= CAP), True, False),
    "DRos": (lambda w: 4 * CAP**2 * w / (w**2 + 4 * CAP**2), True, False),
    "DR-lambda": (lambda w: w / (1 - 0.5 / CAP + 0.5 / CAP * w), True, False),
}
UNLIMITED_NAMES = {"NCIS": "SNIPS", "Switch-DR": "DR", "DRos": "DR", "DR-lambda": "DR"}

_rng = np.random.default_rng(0)
RATING = _rng.integers(1, 6, ROW_COUNT).astype(float)
PROPENSITY = np.append([0.012, 0.011], _rng.uniform(0.02, 0.2, ROW_COUNT - 2))
POPULATION_COUNT = _rng.integers(100, 300, ROW_COUNT)
SIZE = POPULATION_COUNT.sum()
COUNTS = _rng.binomial(POPULATION_COUNT[:, None], PROPENSITY[:, None], (ROW_COUNT, TRIAL_COUNT))
# The inputs of two models. Under a ranking metric they are rank weights, most of which are 0.
INPUTS = {
    "mse": _rng.uniform(0, 6, (2, ROW_COUNT)),
    "dcg@3": _rng.choice([0, 0, 1, 2, 4], (2, ROW_COUNT)).astype(float),
}
IMPUTATIONS = {"steck": Steck(), "bins": BinnedImputation(bins=BIN_COUNT)}


class DenseEstimate:
    """The estimator `name` for the model with the inputs `x`, on rows with these `count`s."""

    def __init__(self, name, loss, imputation, x, count):
        self.transform, self.imputes, self.is_normalized = VARIANTS[name]
        self.name = name
        self.is_ranked = loss != "mse"
        self.imputation = imputation
        self.x = x
        self.count = count.astype(float)
        self.error = self.compute_error(RATING)
        edges = np.linspace(x.min(), x.max(), BIN_COUNT + 1)[1:-1]
        self.bins = np.digitize(x, edges)
        self.weight = self.compute_weights(count)
        self.value = self.compute_value(self.count)
        self.limiting_bias = 0
        if name in UNLIMITED_NAMES:
            unlimited = DenseEstimate(UNLIMITED_NAMES[name], loss, imputation, x, count)
            self.limiting_bias = self.value - unlimited.value

    def compute_error(self, rating):
        return self.x * rating if self.is_ranked else (self.x - rating) ** 2

    def compute_weights(self, count):
        return (1 - BETA) / PROPENSITY + BETA * SIZE / count.sum()

    def compute_value(self, count):
        weight = self.compute_weights(count)
        mass = count * weight
        imputed = np.zeros(ROW_COUNT)
        if self.imputes and self.imputation == "steck":
            unscaled = self.compute_error(mass @ RATING / SIZE)
            imputed = unscaled * (mass @ self.error) / (POPULATION_COUNT @ unscaled)
        elif self.imputes:
            means = np.bincount(self.bins, mass * self.error) / np.bincount(self.bins, mass)
            imputed = means[self.bins]
        g = count * self.transform(weight)
        denominator = g.sum() if self.is_normalized else SIZE
        return POPULATION_COUNT @ imputed / SIZE + g @ (self.error - imputed) / denominator

    def compute_terms(self):
        """Each row's term, whose square is a cell's share of the variance."""
        weight = self.weight
        leverage = 0
        if self.imputes and self.imputation == "bins":
            leverage = weight / np.bincount(self.bins, self.count * weight)[self.bins]
        elif self.is_normalized:
            leverage = self.transform(weight) / (self.count @ self.transform(weight))
        scale = self.count @ weight / SIZE if self.name in ("SNIPS", "SNDR") else 1
        influence = compute_numerical_gradient(self.compute_value, self.count)
        return influence * np.sqrt(1 - scale / weight) / (1 - leverage)

    def compute_half_width(self, terms):
        degrees = (self.count @ self.weight**2) ** 2 / (self.count @ self.weight**4)
        if self.name == "Naive":
            degrees = self.count.sum() - 1
        return stats.t.ppf(0.975, degrees) * np.sqrt(self.count @ terms**2)

    def compute_shifts(self):
        """The effects of a low and of a high pseudo-cell."""
        weight = np.ones(ROW_COUNT) if self.name == "Naive" else self.weight
        share = weight / (self.count @ weight)
        s = self.x if self.is_ranked else np.ones(ROW_COUNT)
        missing_rate = 1 - 1 / (share * SIZE)
        coefficient = np.average(missing_rate * share * s, weights=self.count * share * s)
        if not self.is_ranked:
            high_error = np.average(self.error, weights=self.count * self.error)
            return 0, coefficient * (high_error - np.average(self.error, weights=self.count))

        mean_s = POPULATION_COUNT @ s / SIZE
        level = self.value / mean_s
        low_rating = np.average(RATING, weights=self.count * (5 - RATING))
        high_rating = np.average(RATING, weights=self.count * RATING)
        missing_fraction = max(1 - self.count @ (share * s) / mean_s, 0) * (self.name != "Naive")
        min_shift = missing_fraction**2 * mean_s * RATING.repeat(self.count.astype(int)).std()
        shifts = coefficient * np.array([level - low_rating, high_rating - level])
        return np.maximum(shifts, min_shift)

    def compute_margins(self):
        half_width = self.compute_half_width(self.compute_terms())
        if abs(self.limiting_bias) > half_width:
            return [np.nan, np.nan]
        return [shift + np.hypot(half_width, Z95 * shift) for shift in self.compute_shifts()]


def build_batch(loss, imputation, x, chunks):
    all_cells = AllCells((1, SIZE), get_metric(loss), stats=PredictionStats(x, POPULATION_COUNT))
    batch = SampleBatch(chunks, all_cells, IMPUTATIONS[imputation])
    return batch.with_weights(MixedPropensity(beta=BETA).fit(batch))


def run_all(batches, pairs=()):
    cases = {name: (ESTIMATORS[name].from_cap(CAP), batches) for name in VARIANTS}
    return run_built_ins(cases, pairs)


def assert_matches(estimate, dense, trial=()):
    value = estimate.value[trial]
    assert value == approx(dense.value, rel=1e-12), dense.name
    margins = value - estimate.low[trial], estimate.high[trial] - value
    assert margins == approx(dense.compute_margins(), rel=3e-4, nan_ok=True), dense.name


@pytest.mark.parametrize("imputation", IMPUTATIONS)
@pytest.mark.parametrize("loss", INPUTS)
def test_a_batch_of_pooled_trials_matches_numpy(loss, imputation):
    x = INPUTS[loss][0]
    rows = Rows(get_metric(loss), RATING[:, None], x[:, None], PROPENSITY[:, None], 1.0 * COUNTS)
    outcomes = run_all([build_batch(loss, imputation, x, [rows])])
    for name, (estimate,) in outcomes.items():
        for trial in 0, TRIAL_COUNT - 1:
            dense = DenseEstimate(name, loss, imputation, x, COUNTS[:, trial])
            assert_matches(estimate, dense, trial)


@pytest.mark.parametrize("imputation", IMPUTATIONS)
@pytest.mark.parametrize("loss", INPUTS)
def test_single_cells_of_two_models_match_numpy(loss, imputation, monkeypatch):
    monkeypatch.setattr("mnarbench.estimation.engine.variances._BUFFER_SIZE", 6000)
    count = COUNTS[:, 0]
    # Two chunks, of which one spans two slices and neither fills its last block.
    chunk_indices = np.split(
        np.random.default_rng(1).permutation(np.repeat(range(ROW_COUNT), count)), [901]
    )
    batches = []
    for x in INPUTS[loss]:
        metric = get_metric(loss)
        chunks = [Rows(metric, RATING[i], x[i], PROPENSITY[i]) for i in chunk_indices]
        batches.append(build_batch(loss, imputation, x, chunks))

    for name, (*estimates, difference) in run_all(batches, [(0, 1)]).items():
        first, second = (DenseEstimate(name, loss, imputation, x, count) for x in INPUTS[loss])
        assert_matches(estimates[0], first)
        assert_matches(estimates[1], second)

        half_width = first.compute_half_width(first.compute_terms() - second.compute_terms())
        if first.is_ranked:
            first_term, second_term = (
                max(dense.compute_shifts()) * dense.x / np.sqrt(count @ dense.x**2)
                for dense in (first, second)
            )
            pseudo_cell_variance = count @ (first_term - second_term) ** 2
            half_width = np.sqrt(half_width**2 + Z95**2 * pseudo_cell_variance)
        expected = first.value - second.value + np.array([-half_width, half_width])
        if abs(first.limiting_bias - second.limiting_bias) > half_width:
            assert difference.status == IntervalStatus.LIMITED
        else:
            assert (difference.low, difference.high) == approx(expected, abs=3e-4 * half_width)
