"""Paired tests between models, against SciPy and a simulation."""

import csv
import json

import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm, studentized_range, ttest_rel

import mnarbench
from mnarbench.reporting.document import get_tie_marks
from mnarbench.training.differences import compare_with_best, compute_paired_difference
from mnarbench.training.records import MetricScore
from mnarbench.training.scoring import compute_metric_scores
from mnarbench.training.splits import base as splits


def create_scores(values):
    return [MetricScore(value, influence=[value, -value]) for value in values]


def test_false_positive_rate_is_5_percent_for_equally_good_models():
    rng = np.random.default_rng(4)
    metric_names = ["mse", "rmse", "auc", "ndcg@3", "recall@3", "f1@3"]
    user = np.arange(480) // 8
    p_values = {name: [] for name in metric_names}
    for _ in range(400):
        label = 1.0 * (rng.random(480) < rng.uniform(0.1, 0.7, 60)[user])
        test_set = splits.TestSet(user, rng.integers(0, 200, 480), label)
        # A model's accuracy varies by user, so a user's cells are not independent.
        accuracy = rng.normal(0.5, 0.5, (2, 60))[:, user]
        predictions = label * accuracy + rng.normal(0, 0.5, (2, 480))
        first, second = (
            compute_metric_scores(metric_names, test_set, row, row) for row in predictions
        )
        for name in metric_names:
            result = compute_paired_difference([first[name]], [second[name]], True)
            p_values[name].append(result.p_value)
    for name in metric_names:
        assert np.mean(np.less(p_values[name], 0.05)) == approx(0.05, abs=0.03), name


@pytest.mark.slow
def test_top_k_metrics_allow_for_errors_that_all_ratings_of_an_item_share():
    rng = np.random.default_rng(8)
    metric_names = ["ndcg@3", "recall@3", "f1@3"]
    user, item = np.nonzero(rng.random((600, 40)) < 0.25)
    p_values = {name: [] for name in metric_names}
    for _ in range(100):
        quality = rng.normal(size=40)
        label = 1.0 * (quality[item] + rng.normal(size=len(item)) > 0.5)
        test_set = splits.TestSet(user, item, label)
        predictions = (quality + rng.normal(0, 0.7, (2, 40)))[:, item]
        first, second = (
            compute_metric_scores(metric_names, test_set, row, row) for row in predictions
        )
        for name in metric_names:
            result = compute_paired_difference([first[name]], [second[name]], True)
            p_values[name].append(result.p_value)
    for name in metric_names:
        assert np.mean(np.less(p_values[name], 0.05)) < 0.12, name


def test_comparison_on_a_study_is_the_paired_t_test_over_masks():
    model_values, baseline_values = np.random.default_rng(5).normal(size=(2, 6))
    actual = compute_paired_difference(
        create_scores(model_values), create_scores(baseline_values), has_sampled_users=False
    )
    expected = ttest_rel(model_values, baseline_values)
    assert (actual.low, actual.high) == approx(tuple(expected.confidence_interval()))
    assert actual.p_value == approx(expected.pvalue)


def test_tie_behind_a_significantly_worse_model_is_marked_as_uncertain():
    scores_by_model = {
        "best": create_scores([1, 2, 3]),
        "similar": create_scores([1.3, 1.8, 3]),
        "worse": create_scores([2, 3, 4.1]),
        "noisy": create_scores([30, 0, 0]),
    }
    comparison = compare_with_best(scores_by_model, higher_is_better=False, has_sampled_users=False)
    assert get_tie_marks(comparison.ties.items()) == {"similar": "=", "worse": "", "noisy": "?"}
    assert comparison.may_be_best == ["best", "similar", "noisy"]


def test_every_model_may_be_best_if_there_is_no_test():
    scores_by_model = {"first": create_scores([2]), "second": create_scores([1])}
    comparison = compare_with_best(scores_by_model, higher_is_better=False, has_sampled_users=False)
    assert comparison.ties == {"first": False}
    assert comparison.may_be_best == ["second", "first"]


def test_variance_of_a_difference_is_that_of_a_crossed_random_effects_model():
    rng = np.random.default_rng(6)
    user, item = np.nonzero(rng.random((1200, 700)) < 0.02)
    test_set = splits.TestSet(user, item, np.zeros(len(user)))
    baseline = compute_metric_scores([], test_set, *2 * [np.full(len(user), 10.0)])["mae"]
    user_std, item_std, cell_std = 0.3, 0.2, 1.0
    variances = []
    for _ in range(30):
        predictions = rng.normal(10, cell_std, len(user))
        predictions += rng.normal(0, user_std, 1200)[user] + rng.normal(0, item_std, 700)[item]
        model = compute_metric_scores([], test_set, predictions, predictions)["mae"]
        result = compute_paired_difference([model], [baseline], True)
        variances.append(((result.high - result.difference) / 1.965) ** 2)
    expected = user_std**2 * np.sum(np.bincount(user) ** 2) + cell_std**2 * len(user)
    expected += item_std**2 * np.sum(np.bincount(item) ** 2)
    assert np.mean(variances) == approx(expected / len(user) ** 2, rel=0.05)


def test_report_names_the_models_that_may_be_best_and_adjusts_for_their_number(dataset):
    rng = np.random.default_rng(7)
    good = dataset.test + rng.normal(0, 0.4, dataset.test.shape)
    predictions = {
        "good": good,
        "similar": good + rng.normal(0, 0.01, good.shape),
        "bad": good + rng.normal(0, 0.5, good.shape),
    }
    options = {"test": "test.npy", "predictions": predictions, "baseline": "good", "search": False}
    training = mnarbench.train("log.npy", "MF", metric="mse", **options)
    assert set(training.may_be_best["mse"]) == {"good", "similar"}
    assert "The best in MSE: good or similar." in training.report()
    assert json.loads(training.report("json"))["may_be_best"] == training.may_be_best
    rows = csv.DictReader(training.report("csv").splitlines())
    assert [row["mse_may_be_best"] for row in rows] == ["false", "true", "true", "false"]

    row = next(row for row in training.differences if row.model == "similar")
    sample_range = 2**0.5 * norm.isf(row.unadjusted_p_value / 2)
    assert row.p_value == approx(studentized_range.sf(sample_range, 4, np.inf))
