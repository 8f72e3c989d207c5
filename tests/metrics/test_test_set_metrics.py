"""The metrics of a test set, against scikit-learn and brute force."""

from itertools import permutations

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit
from sklearn import metrics as sklearn_metrics
from sklearn.calibration import calibration_curve

from mnarbench.errors import InputError
from mnarbench.metrics.base import ScoredCells
from mnarbench.metrics.registry import get_test_metric


@pytest.fixture(params=[0, 8], ids=["ties", "no ties"])
def cells(request):
    """Users with 2 to about 12 cells, in random order. The parameter is the scores' decimals."""
    rng = np.random.default_rng(1)
    user = 3 * rng.permutation(np.append(np.arange(60) // 2, rng.integers(30, size=150)))
    label = 1.0 * (rng.random(len(user)) < 0.3)
    score = (label + rng.normal(size=len(user))).round(request.param)
    return ScoredCells(user, label, score, np.ones(len(user)))


def compute_metric(name, cells):
    return get_test_metric(name).measure_cells(cells).value


def compute_mean_hits(labels, scores, cutoff):
    """The number of positives in the top `cutoff`, averaged over all orders of tied scores."""
    hit_counts = []
    for order in permutations(range(len(labels))):
        ranking = sorted(order, key=scores.__getitem__, reverse=True)
        hit_counts.append(sum(labels[index] for index in ranking[:cutoff]))
    return np.mean(hit_counts)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "compute_expected"),
    [
        ("auc", sklearn_metrics.roc_auc_score),
        ("mae", sklearn_metrics.mean_absolute_error),
        ("mse", sklearn_metrics.mean_squared_error),
        ("rmse", sklearn_metrics.root_mean_squared_error),
        ("log", sklearn_metrics.log_loss),
    ],
)
def test_pooled_metric_matches_scikit_learn(cells, name, compute_expected, is_weighted):
    if name == "log":
        cells = cells._replace(prediction=expit(cells.prediction))
    if is_weighted:
        cells = cells._replace(weight=np.random.default_rng(2).exponential(size=len(cells.user)))
    expected = compute_expected(cells.rating, cells.prediction, sample_weight=cells.weight)
    assert compute_metric(name, cells) == approx(expected)


@pytest.mark.parametrize("cutoff", [1, 5, 50])
def test_ndcg_matches_scikit_learn_and_is_1_for_a_user_without_positives(cells, cutoff):
    user_ndcgs = []
    for user in np.unique(cells.user[cells.rating == 1]):
        is_user = cells.user == user
        labels = cells.rating[is_user]
        scores = cells.prediction[is_user]
        user_ndcgs.append(sklearn_metrics.ndcg_score([labels], [scores], k=cutoff))
    all_negative_user_count = len(np.unique(cells.user)) - len(user_ndcgs)
    assert all_negative_user_count > 0
    expected = np.mean(user_ndcgs + [1] * all_negative_user_count)
    assert compute_metric(f"NDCG@{cutoff}", cells) == approx(expected)


def test_precision_recall_and_f1_are_averaged_over_all_orders_of_ties():
    labels_by_user = [[1, 0, 1, 0, 1], [0, 0, 0], [1]]
    scores_by_user = [[3, 2, 2, 2, 1], [1, 2, 3], [0]]
    users = zip(labels_by_user, scores_by_user, strict=True)
    hits = np.array([compute_mean_hits(labels, scores, 2) for labels, scores in users])
    precision = hits.mean() / 2
    recall = (hits / [3, 1, 1]).mean()

    cells = ScoredCells(
        user=np.repeat([0, 1, 2], [5, 3, 1]),
        rating=np.concatenate(labels_by_user).astype(float),
        prediction=np.concatenate(scores_by_user).astype(float),
        weight=np.ones(9),
    )
    assert compute_metric("precision@2", cells) == approx(precision)
    assert compute_metric("recall@2", cells) == approx(recall)
    assert compute_metric("f1@2", cells) == approx(2 / (1 / precision + 1 / recall))


@pytest.mark.parametrize("name", ["ece", "Calibration"])
def test_calibration_error_matches_scikit_learn(cells, name):
    probability = expit(cells.prediction + 0.01)
    mean_labels, mean_predictions = calibration_curve(
        cells.rating, probability, n_bins=10, strategy="uniform"
    )
    counts, _ = np.histogram(probability, bins=10, range=(0, 1))
    expected = np.average(np.abs(mean_labels - mean_predictions), weights=counts[counts > 0])
    assert compute_metric(name, cells._replace(prediction=probability)) == approx(expected)


def test_calibration_bins_include_their_upper_edge():
    probability = np.array([0, 0.25, 0.3, 0.35, 1])
    cells = ScoredCells(np.arange(5), np.array([0.0, 0, 1, 0, 1]), probability, np.ones(5))
    assert compute_metric("ece", cells) == approx((1 - 0.55 + 0.35) / 5)


@pytest.mark.parametrize("name", ["ece", "log"])
def test_influence_is_the_derivative_by_the_log_weight(cells, name):
    weight = np.random.default_rng(2).uniform(1, 3, len(cells.user))
    cells = cells._replace(prediction=expit(cells.prediction), weight=weight)
    measurement = get_test_metric(name).measure_cells(cells)
    step = 1e-6
    derivatives = [
        (compute_metric(name, cells._replace(weight=weight * factor)) - measurement.value) / step
        for factor in 1 + step * np.eye(len(weight))
    ]
    assert measurement.influence == approx(derivatives, abs=1e-7)


def test_calibration_error_needs_probabilities(cells):
    with pytest.raises(InputError, match="ECE needs predictions from 0 to 1"):
        compute_metric("ece", cells)
