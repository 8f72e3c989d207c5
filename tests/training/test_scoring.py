"""The metrics that `train` reports and optimizes, against NumPy and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import mnarbench
from mnarbench.learners.data import Observations
from mnarbench.metrics.pointwise import PointwiseMetric
from mnarbench.metrics.registry import METRICS
from mnarbench.training.scoring import compute_metric_scores
from mnarbench.training.splits import base as splits
from tests.support.training import FAST_OPTIONS, TRAIN_WITH_TEST, create_constant_predictor


def compute_rmse(prediction, label, weight=None):
    return np.sqrt(np.average((prediction - label) ** 2, weights=weight))


def compute_log_loss(prediction, label, weight=None):
    likelihood = np.where(label, prediction, 1 - prediction)
    return -np.average(np.log(likelihood), weights=weight)


def compute_mean_cubed_error(prediction, label, weight=None):
    return np.average(abs(prediction - label) ** 3, weights=weight)


REFERENCE_METRICS = {
    "rmse": compute_rmse,
    "log": compute_log_loss,
    "cubed": compute_mean_cubed_error,
}
TITLES = {"rmse": "RMSE", "log": "Log loss", "cubed": "Cubed error"}


@pytest.fixture(params=REFERENCE_METRICS)
def metric_name(request, monkeypatch):
    """A pointwise metric. The only thing that `train` knows of "cubed" is its registry entry."""

    def compute_cubed_error(prediction, rating):
        return abs(prediction - rating) ** 3

    metric = PointwiseMetric(name="cubed", title="cubed error", value=compute_cubed_error)
    monkeypatch.setattr("mnarbench.metrics.registry.METRICS", [*METRICS, metric])
    return request.param


def test_errors_are_those_of_the_saved_predictions(dataset, run_cli):
    options = ("--model", "mf-ips", "--save-predictions", "f.npy", "--format", "json")
    (row,) = json.loads(run_cli(*TRAIN_WITH_TEST, *options))["models"]
    residuals = np.load("f.npy") - dataset.test
    is_test = dataset.test > 0
    is_unshared = is_test & (dataset.log == 0)
    assert row["mae"] == approx(abs(residuals[is_test]).mean())
    assert row["mse"] == approx((residuals[is_test] ** 2).mean())
    assert row["mse_unshared"] == approx((residuals[is_unshared] ** 2).mean())
    evaluation = mnarbench.evaluate("log.npy", "f.npy", "p.npy", random_sample="test.npy")
    assert evaluation.estimates[0].estimate == approx(row["mse_unshared"])


def test_auc_is_that_of_the_saved_predictions_on_the_labels(dataset, run_cli):
    metrics = ("--threshold", 3, "--metric", "auc", "--metric", "ndcg@5")
    options = ("--model", "MF-IPS", "--no-search", "--save-predictions", "f.npy")
    command = (*TRAIN_WITH_TEST, *metrics, *options)
    (row,) = json.loads(run_cli(*command, "--format", "json"))["models"]
    predictions = np.load("f.npy")
    is_test = dataset.test > 0
    for key, cells in ("auc", is_test), ("auc_unshared", is_test & (dataset.log == 0)):
        assert row[key] == approx(roc_auc_score(dataset.test[cells] >= 3, predictions[cells]))
    assert 0 < row["ndcg@5"] < 1
    assert "NDCG@5 is 1 for a user with no positive" in " ".join(run_cli(*command).split())


def test_pointwise_metric_on_a_test_set_matches_numpy(dataset, metric_name):
    options = {"test": "test.npy", "threshold": 3, "metric": metric_name, **FAST_OPTIONS}
    training = mnarbench.train("log.npy", ["MF", "PMF"], baseline="MF", **options)
    compute_expected = REFERENCE_METRICS[metric_name]
    is_test = dataset.test > 0
    cells_by_key = {metric_name: is_test, f"{metric_name}_unshared": is_test & (dataset.log == 0)}
    for row in training.models:
        predictions = training.model(row.model).matrix()
        for key, cells in cells_by_key.items():
            expected = compute_expected(predictions[cells], dataset.test[cells] >= 3)
            assert row[key] == approx(expected)

    values = [row[metric_name] for row in training.models]
    difference = training.differences[0]
    assert difference.low < difference.difference == approx(values[1] - values[0])
    table = training.report(sections=["metrics"])
    assert table.startswith("Errors on")
    assert TITLES[metric_name] in table
    assert f"{min(values):.3f}*" in table


def test_snips_variant_of_a_pointwise_metric_matches_numpy(dataset, metric_name):
    options = {"threshold": 3, "metric": metric_name, "save_held_out": "held.csv"}
    training = mnarbench.train("log.npy", "MF-IPS", "p.npy", fixed={"factors": 2}, **options)
    held_out = pd.read_csv("held.csv")
    predictions = training.model().predict(held_out.user, held_out.item)
    fitted_ratio = np.count_nonzero(dataset.log) / len(held_out) - 1
    propensities = dataset.propensities[held_out.user, held_out.item]
    weights = (fitted_ratio + 1) / propensities - fitted_ratio
    expected = REFERENCE_METRICS[metric_name](predictions, held_out.rating, weights)
    assert training.models[0][f"{metric_name}_snips"] == approx(expected)
    assert f"{TITLES[metric_name]}-SNIPS" in training.report()


def test_search_minimizes_a_pointwise_metric(dataset, metric_name):
    levels = [0.2, 0.35, 0.5, 0.9]

    @mnarbench.learner(level=levels)
    def fit_constant(log, level=0.9):
        return create_constant_predictor(level)

    labels = dataset.log[dataset.log > 0] >= 5
    losses = [REFERENCE_METRICS[metric_name](level, labels) for level in levels]
    options = {"test": "test.npy", "threshold": 5, "metric": metric_name}
    (score,) = mnarbench.train("log.npy", fit_constant, **options).scores
    assert score.settings == {"level": levels[np.argmin(losses)]}
    # A mean of RMSEs over folds differs slightly from the pooled RMSE.
    assert score[f"validation_{metric_name}"] == approx(min(losses), rel=0.01)


@pytest.mark.parametrize(
    ("metrics", "expected_setting"),
    [(["auc", "mse"], 1), (["ndcg@2"], 1), (["mse", "auc"], 0), ([], 0)],
)
def test_search_optimizes_the_first_metric(dataset, metrics, expected_setting):
    @mnarbench.learner(use_ranking=[0, 1])
    def fit_model(log, use_ranking=0):
        """A perfect ranking far from the labels, or a constant near them."""
        if use_ranking:
            return lambda user, item: 10.0 + dataset.true_ratings[user, item]
        return create_constant_predictor(0.4)

    training = mnarbench.train("log.npy", fit_model, test="test.npy", threshold=3, metric=metrics)
    assert training.scores[0].settings == {"use_ranking": expected_setting}
    if metrics[:1] == ["auc"]:
        assert training.models[0]["auc"] == training.scores[0].validation_auc == approx(1)


def test_log_loss_rejects_saved_scores_before_any_fit(dataset):
    def fit_model(log):
        pytest.fail("the learner was called")

    scores = np.random.default_rng(0).uniform(1, 5, dataset.log.shape)
    options = {"test": "test.npy", "threshold": 3, "metric": "log"}
    with pytest.raises(mnarbench.InputError, match=r"^raw: .*between 0 and 1"):
        mnarbench.train("log.npy", fit_model, predictions={"raw": scores}, **options)


def test_auc_rejects_a_test_set_with_one_label():
    user = np.arange(4)
    test_set = splits.TestSet(user, user, np.ones(4))
    with pytest.raises(mnarbench.InputError, match=r"auc is undefined .* both labels"):
        compute_metric_scores(["auc"], test_set, user / 4, user / 4)


def test_snips_interval_covers_the_mean_over_the_cells_that_were_not_fitted():
    rng = np.random.default_rng(3)
    rating = rng.choice(5, 20_000, p=[0.5, 0.25, 0.15, 0.07, 0.03]) + 1.0
    propensity = 0.002 * 2**rating
    prediction = rng.normal(3, 0.5, len(rating))
    is_covered = []
    for _ in range(500):
        # The held-out tenth of a log has `propensity`, and the training set nine times that.
        draw = rng.random(len(rating))
        cells = np.flatnonzero(draw < propensity)
        is_fitted = draw > 1 - 9 * propensity
        fitted_cells = np.flatnonzero(is_fitted)
        training_set = Observations((200, 100), *divmod(fitted_cells, 100), rating[fitted_cells])
        true_mse = np.mean((prediction - rating)[~is_fitted] ** 2)
        test_set = splits.TestSet(*divmod(cells, 100), rating[cells], propensity[cells])
        scores = compute_metric_scores(
            [], test_set, prediction[cells], prediction[cells], training_set
        )
        low, high = scores["mse_snips"].interval
        is_covered.append(low < true_mse < high)
    assert 0.92 < np.mean(is_covered) < 0.98


@pytest.mark.parametrize("metric_name", ["precision@2", "log", "calibration"])
def test_metric_has_a_search_and_a_paired_test(dataset, metric_name):
    @mnarbench.learner(shrinkage=[1, 10, 100])
    def fit_means(log, shrinkage):
        totals = np.bincount(log.item, log.rating, log.shape[1])
        means = (totals + 0.2) / (np.bincount(log.item, minlength=log.shape[1]) + shrinkage)
        return lambda user, item: means[item]

    saved = {"saved": np.random.default_rng(0).uniform(0.01, 0.99, dataset.test.shape)}
    options = {"test": "test.npy", "threshold": 3, "predictions": saved, "baseline": "saved"}
    training = mnarbench.train("log.npy", fit_means, metric=metric_name, **options)
    difference = training.differences[0]
    assert difference.low < difference.difference < difference.high
    assert training.scores[0][f"validation_{difference.metric}"] > 0
