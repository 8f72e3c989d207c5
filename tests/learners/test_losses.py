"""Fits with log loss, and MF-DR, against SciPy's minimum of the same penalized objective."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit

from mnarbench.learners.base import FitContext
from mnarbench.learners.data import Observations
from mnarbench.learners.losses import LogLoss
from mnarbench.learners.low_rank import LowRankPredictor
from mnarbench.learners.presets import LEARNERS
from tests.support.learner_options import predict_with_options
from tests.support.learners import compute_problem_loss, predict_all_cells, to_dense_matrix
from tests.support.observations import create_observations
from tests.support.scipy_fit import minimize_with_scipy

RATINGS = create_observations(with_features=True)
LABELS = replace(RATINGS, rating=(RATINGS.rating >= 4).astype(float))
LABEL_MATRIX = to_dense_matrix(LABELS, LABELS.rating)
SETTINGS = {"factors": 6, "penalty": 1.5, "offset_penalty": 0.8, "feature_penalty": 2}
LOG_LOSS = {"loss": "log"}
LOG_LOSS_LEARNERS = sorted(LEARNERS.keys() - {"CPT-v", "MF-MNAR", "MF-HI", "MF-DR"})


def get_weight_matrix(name):
    weight = 1 / LABELS.propensity if LEARNERS[name].weighted else 1
    return to_dense_matrix(LABELS, weight)


def compute_dr_log_loss(logits, weights, pseudo_labels, imputed_share=1):
    """Return 2·Σ[o·w·e + imputed_share·(1 − o·w)·ê] over the mean of w, and its gradient."""
    loss = 0
    gradient = 0
    for weight, label in (weights, LABEL_MATRIX), (imputed_share * (1 - weights), pseudo_labels):
        cell_losses = label * np.logaddexp(0, -logits) + (1 - label) * np.logaddexp(0, logits)
        loss += (weight * cell_losses).sum()
        gradient += weight * (expit(logits) - label)
    scale = 2 * len(LABELS) / weights.sum()
    return scale * loss, scale * gradient


def minimize_log_loss(name, pseudo_labels, imputed_share):
    """Return SciPy's probabilities. The penalties apply to logits times the labels' deviation."""
    data = LABELS if name.startswith("FM") else replace(LABELS, features=(None, None))
    weights = get_weight_matrix(name)
    std = LABELS.rating.std()
    logits = minimize_with_scipy(
        data,
        lambda logits: compute_dr_log_loss(logits, weights, pseudo_labels, imputed_share),
        penalty=SETTINGS["penalty"] * std,
        offset_penalty=SETTINGS["offset_penalty"] * std**2,
        factor_count=SETTINGS["factors"],
        feature_penalty=SETTINGS["feature_penalty"],
    )
    return expit(logits)


@pytest.mark.parametrize("name", ["MF", "MF-IPS", "FM", "FM-IPS"])
def test_log_loss_fit_matches_scipy(name):
    predictions = predict_with_options(name, LABELS, LOG_LOSS, rounds=400, **SETTINGS)
    assert predictions == approx(minimize_log_loss(name, 0, imputed_share=0), abs=1e-4)


@pytest.mark.parametrize("name", ["MF-JL", "MF-DR-JL", "FM-JL", "FM-DR-JL"])
def test_converged_joint_fit_matches_scipy_for_its_pseudo_labels(name):
    imputed_residuals = np.zeros(LABELS.shape)

    def impute_item_means(log, target, weight):
        sums = np.bincount(log.item, weight * target, log.shape[1])
        imputed_residuals[:] = sums / (np.bincount(log.item, weight, log.shape[1]) + 3)
        return lambda user, item: imputed_residuals[user, item]

    options = LOG_LOSS | {"imputation": impute_item_means}
    predictions = predict_with_options(name, LABELS, options, joint_rounds=1000, **SETTINGS)
    expected = minimize_log_loss(name, predictions + imputed_residuals, imputed_share=1)
    assert np.abs(imputed_residuals).max() > 0.01
    assert predictions == approx(expected, abs=1e-3)


def test_joint_problem_is_a_tangent_upper_bound_on_the_dr_log_loss():
    rng = np.random.default_rng(4)
    data, mean, std = LABELS.standardized
    loss = LogLoss(FitContext(data, {}, rng, mean, std, original_data=LABELS))
    predictor, imputation = (
        LowRankPredictor(*(rng.normal(0, 0.5, (count + 1, 2)) for count in data.shape))
        for _ in range(2)
    )
    scores = predict_all_cells(predictor, data.shape)
    problem = loss.build_joint_problem(
        1 / data.propensity, scores[data.user, data.item], predictor, imputation
    )
    intercept = np.log(mean / (1 - mean))
    imputed_residuals = std * predict_all_cells(imputation, data.shape)
    pseudo_labels = expit(intercept + scores / std) + imputed_residuals

    def compute_gap(step):
        logits = intercept + (scores + step) / std
        dr_loss, _ = compute_dr_log_loss(logits, get_weight_matrix("MF-DR-JL"), pseudo_labels)
        return compute_problem_loss(problem, data, scores + step) - dr_loss

    for step in rng.normal(size=(5, *data.shape)):
        assert compute_gap(1e-5 * step) - compute_gap(-1e-5 * step) == approx(0, abs=1e-10)
        assert compute_gap(step) > compute_gap(0)


def test_mf_dr_matches_scipy_and_fits_the_imputation_once():
    data = replace(RATINGS, features=(None, None))
    mean, std = data.rating.mean(), data.rating.std()
    pseudo_ratings = np.random.default_rng(5).uniform(1, 5, data.shape)
    targets = []

    def impute_fixed_matrix(log, target, weight):
        targets.append(target)
        return lambda user, item: pseudo_ratings[user, item] - mean

    weights = get_weight_matrix("MF-DR")
    ratings = to_dense_matrix(data, data.rating)
    scale = len(data) / weights.sum() / std**2

    def compute_loss(scores):
        errors = mean + std * scores - ratings
        imputed_errors = mean + std * scores - pseudo_ratings
        loss = (weights * errors**2 + (1 - weights) * imputed_errors**2).sum()
        gradient = 2 * std * (weights * errors + (1 - weights) * imputed_errors)
        return scale * loss, scale * gradient

    options = {"imputation": impute_fixed_matrix}
    predictions = predict_with_options("MF-DR", data, options, rounds=500, **SETTINGS)
    expected_scores = minimize_with_scipy(
        data, compute_loss, SETTINGS["penalty"], SETTINGS["offset_penalty"], SETTINGS["factors"], 1
    )
    assert predictions == approx(mean + std * expected_scores, abs=1e-3)
    assert targets == [approx(data.rating - mean)]


@pytest.mark.parametrize("name", LOG_LOSS_LEARNERS)
def test_log_loss_recovers_rare_and_frequent_rates(name):
    rng = np.random.default_rng(6)
    shape = 400, 20
    rates = np.where(np.arange(shape[1]) == 0, 0.6, 0.01)
    user, item = np.nonzero(rng.random(shape) < 0.8)
    labels = (rng.random(len(user)) < rates[item]).astype(float)
    data = Observations.from_unsorted(shape, user, item, labels, np.full(len(user), 0.8))
    # PMF has no offsets, so its factors must represent the rates.
    penalty = 5 if name == "PMF" else 100
    predictions = predict_with_options(name, data, LOG_LOSS, factors=2, penalty=penalty)
    assert 0 < predictions.min() <= predictions.max() < 1
    assert predictions.mean(axis=0) == approx(rates, abs=0.07)


@pytest.mark.parametrize("label", [0.0, 1.0])
def test_constant_labels_are_reproduced(label):
    data = replace(LABELS, rating=np.full(len(LABELS), label))
    assert predict_with_options("MF-DR-JL", data, LOG_LOSS) == approx(label, abs=1e-9)
