"""Calibrated against a direct solution by SciPy, numerical derivatives and a known truth."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.estimation.batch import AllCells, SampleBatch
from mnarbench.estimation.estimators.calibration import Calibrated
from mnarbench.estimation.imputation.models import NoImputation
from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.estimation.propensity.models import InputWeights
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.pointwise import MSE
from tests.support.calibration_reference import compute_calibrated_weights
from tests.support.commands import index_by_series
from tests.support.estimation import compute_numerical_gradient, find_interval


def get_input_propensities(sample):
    return sample.propensity


@pytest.mark.parametrize(
    "path_overrides",
    [{}, {"observation.kind": "popularity"}, {"propensity.function": get_input_propensities}],
)
def test_estimate_matches_the_reference_on_every_trial_path(path_overrides):
    overrides = {"users": 300, "items": 200} | path_overrides
    scenarios = ["One", "Skew", "CRS"]
    world = mnarbench.simulate(overrides=overrides)
    results = mnarbench.estimate(
        overrides=overrides, scenarios=scenarios, estimators="Calibrated", trials=2
    )
    for scenario in scenarios:
        mask = world.mask(scenario, 1)
        weights = 0.5 / world.propensities + 0.5 / mask.mean()
        predictions = world.predictions(scenario)
        calibrated = compute_calibrated_weights(mask, world.ratings, predictions, weights)
        expected = calibrated @ (predictions - world.ratings)[mask] ** 2.0 / mask.size
        assert results.trials(scenario, "Calibrated")[1] == approx(expected, rel=1e-4)


def draw_long_tailed_world(seed, density=0.05, shape=(300, 400)):
    """Ratings, predictions and propensities, with log-normal activity and popularity.

    The predictions are those of a model that was trained on such a log: they follow the ratings of
    the cells that are often logged, and are near the mean for the others.
    """
    rng = np.random.default_rng(seed)
    affinity = rng.normal(0, 0.8, shape)
    ratings = np.rint(3 + affinity + rng.normal(0, 0.8, shape)).clip(1, 5)
    rates = rng.lognormal(0, 0.9, (shape[0], 1)) * rng.lognormal(0, 1.6, shape[1])
    propensities = np.minimum(density * rates / rates.mean(), 0.95)
    reliability = propensities / (propensities + density)
    predictions = 3 + reliability * affinity + rng.normal(0, 0.05, shape)
    return ratings, predictions, propensities


def draw_log(seed, ratings, propensities):
    mask = np.random.default_rng(seed).random(ratings.shape) < propensities
    return mask, np.where(mask, ratings, np.nan)


def evaluate_calibrated(log, predictions, propensities, **options):
    result = mnarbench.evaluate(log, predictions, propensities, imputation="none", **options)
    return find_interval(result.estimates, "Calibrated").estimate


@pytest.mark.parametrize(
    ("rating_slope", "prediction_slope"),
    [(0, 0), (0.15, 0), (0.25, 0), (0.5, 0), (0.3, 0.7), (0, 3)],
)
def test_estimate_matches_the_reference_from_weak_to_strong_evidence(
    rating_slope, prediction_slope
):
    ratings, predictions, propensities = draw_long_tailed_world(1)
    propensities = propensities.clip(0.01, 0.1)
    factors = np.exp(rating_slope * (ratings - 3) + prediction_slope * (predictions - 3))
    mask, log = draw_log(2, ratings, propensities * factors)
    calibrated = compute_calibrated_weights(mask, ratings, predictions, 1 / propensities)
    expected = calibrated @ (predictions - ratings)[mask] ** 2 / mask.size
    assert evaluate_calibrated(log, predictions, propensities) == approx(expected, rel=1e-4)


def test_dcg_is_the_weighted_mean_rating_times_the_sum_of_the_discounts():
    ratings, predictions, propensities = draw_long_tailed_world(1)
    mask, log = draw_log(2, ratings, propensities * 1.3 ** (ratings - 5))
    ranks = (-predictions).argsort(axis=1).argsort(axis=1) + 1
    discounts = (ranks <= 10) / np.log2(ranks + 1)
    calibrated = compute_calibrated_weights(mask, ratings, predictions, 1 / propensities)
    mean_rating = np.average(ratings[mask], weights=calibrated * discounts[mask])
    estimate = evaluate_calibrated(log, predictions, propensities, loss="dcg@10")
    assert estimate == approx(mean_rating * discounts[0].sum(), rel=1e-4)


@pytest.mark.slow
def test_exact_long_tailed_weights_give_no_bias_and_the_rmse_of_sndr():
    ratings, predictions, propensities = draw_long_tailed_world(3, shape=(600, 900))
    truth = ((predictions - ratings) ** 2).mean()
    calibrated_errors = []
    sndr_errors = []
    for seed in range(12):
        _, log = draw_log(seed, ratings, propensities)
        result = mnarbench.evaluate(log, predictions, propensities)
        calibrated_errors.append(compute_relative_error(result, "Calibrated", truth))
        sndr_errors.append(compute_relative_error(result, "SNDR", truth))
    assert abs(np.mean(calibrated_errors)) < 0.02
    assert np.linalg.norm(calibrated_errors) < 1.3 * np.linalg.norm(sndr_errors)


def test_selection_by_popularity_is_not_fitted_as_selection_by_rating():
    ratings, predictions, propensities = draw_long_tailed_world(3)
    truth = ((predictions - ratings) ** 2).mean()
    result = mnarbench.evaluate(draw_log(0, ratings, propensities)[1], predictions, "uniform")
    assert result.calibration[0].follows_prediction
    sndr_error = compute_relative_error(result, "SNDR", truth)
    assert abs(compute_relative_error(result, "Calibrated", truth)) < 1.3 * abs(sndr_error)


def test_influence_matches_the_numerical_derivative_by_each_count():
    rating, prediction = map(np.ravel, np.meshgrid([1.0, 2, 3], np.arange(0.5, 4, 0.5)))
    cell_counts = np.rint(3e5 * np.exp(-((rating - prediction) ** 2))).astype(int) + 10_000
    propensity = 0.05 * rating
    prediction_stats = PredictionStats(prediction, cell_counts)
    all_cells = AllCells((1, cell_counts.sum()), MSE, prediction_stats=prediction_stats)

    def build_batch(count):
        rows = Rows(MSE, rating, prediction, propensity, count)
        return SampleBatch([rows], all_cells, NoImputation()).with_weights(InputWeights())

    def compute_estimate(scaled_count):
        return Calibrated().fit(build_batch(count_unit * scaled_count)).value

    # The weights are clearly wrong, so θ is not shrunk. With the expected counts the bins fit
    # almost exactly, and so the linearization is almost exact too.
    expected_counts = cell_counts * propensity * 1.2**rating
    count_unit = 1e4  # A step of 10 cells changes θ by far more than its tolerance.
    batch = build_batch(expected_counts)
    influence = batch.concatenate_term(Calibrated().fit(batch).compute_influence)
    expected = compute_numerical_gradient(compute_estimate, expected_counts / count_unit)
    assert count_unit * influence == approx(expected, abs=1e-3 * abs(expected).max())


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_rmse_is_below_that_of_dr_oracle_without_reading_the_truth(loss):
    results = mnarbench.estimate(estimators=["Calibrated", "DR-oracle"], loss=loss, trials=200)
    records = index_by_series(results.estimates())
    for scenario in "One", "Four", "Rot", "Skew", "CRS":
        calibrated = records[scenario, "Calibrated"]
        assert calibrated.rmse < records[scenario, "DR-oracle"].rmse
        assert not calibrated.oracle
        assert calibrated.coverage >= 0.92
    for scenario in "One", "Skew":
        assert records[scenario, "Calibrated"].width < 5 * records[scenario, "Calibrated"].std
    # Two distinct predictions cannot identify the weights of five ratings, so the interval is wide.
    assert records["CRS", "Calibrated"].width > 4 * records["CRS", "Calibrated"].rmse


@pytest.mark.slow
def test_interval_covers_where_the_prior_shrinks_a_large_theta():
    overrides = {"users": 800, "items": 500, "propensity.kind": "uniform"}
    results = mnarbench.estimate(
        overrides=overrides, scenarios=["One", "Skew"], estimators="Calibrated", trials=1000, seed=2
    )
    for record in results.estimates():
        assert record.coverage >= 0.92


def iter_evaluations(log_count, continuous_ratings=False):
    """Evaluate logs whose propensities depend on the rating, but are given as uniform.

    Yields each result with the true MSE.
    """
    rng = np.random.default_rng(0)
    ratings = rng.choice([1.0, 2, 3, 4, 5], (400, 300), p=[0.4, 0.25, 0.15, 0.1, 0.1])
    predictions = ratings + rng.normal(0, 0.8, ratings.shape)
    propensities = 0.03 * 1.4 ** (ratings - 1)
    if continuous_ratings:
        ratings = ratings + rng.uniform(-0.5, 0.5, ratings.shape)
    uniform = np.full(ratings.shape, 0.05)
    truth = ((predictions - ratings) ** 2).mean()
    for _ in range(log_count):
        log = np.where(rng.random(ratings.shape) < propensities, ratings, np.nan)
        yield mnarbench.evaluate(log, predictions, uniform, imputation="none"), truth


def compute_relative_error(result, estimator, truth):
    return find_interval(result.estimates, estimator).estimate / truth - 1


@pytest.mark.slow
def test_the_chi_squared_test_rejects_at_its_nominal_rate():
    diagnostics = [result.calibration[0] for result, _ in iter_evaluations(100)]
    assert 0.01 <= np.mean([record.p_value < 0.05 for record in diagnostics]) <= 0.12
    assert min(record.from_data for record in diagnostics) > 0.5


def test_the_weights_follow_the_prediction_if_exposure_depends_on_it():
    overrides = {
        "users": 540,
        "observation.kind": "uniform",
        "observation.shown_by": "Skew",
        "observation.exposure": 0.5,
    }
    world = mnarbench.simulate(overrides=overrides)
    predictions = world.predictions("Skew")
    result = mnarbench.evaluate(world.ratings * world.mask("Skew"), predictions, "uniform")
    truth = ((predictions - world.ratings) ** 2).mean()
    assert result.calibration[0].follows_prediction
    assert abs(compute_relative_error(result, "Calibrated", truth)) < 0.08
    assert compute_relative_error(result, "SNIPS", truth) > 0.4


def test_estimate_is_accurate_with_continuous_ratings():
    for result, truth in iter_evaluations(3, continuous_ratings=True):
        assert abs(compute_relative_error(result, "Calibrated", truth)) < 0.06


@pytest.mark.slow
def test_estimate_is_unbiased_and_covers_under_log_loss():
    overrides = {
        "observation.kind": "uniform",
        "observation.density": 0.05,
        "propensity.kind": "exact",
    }
    results = mnarbench.estimate(
        "guo2021", overrides=overrides, scenarios="Skew", estimators="Calibrated", trials=200
    )
    (record,) = results.estimates()
    assert abs(record.bias) < 0.5 * record.std
    assert record.coverage > 0.92
