"""MF-MNAR, against dense NumPy."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit

from mnarbench.learners.ordinal import MFMNAR
from tests.support.learners import SETTINGS, compute_numerical_gradient, create_context
from tests.support.observations import create_observations

DATA = create_observations()


@pytest.fixture
def model():
    return MFMNAR(create_context(DATA))


@pytest.fixture
def parameters(model):
    """The initial parameters plus noise."""
    rng = np.random.default_rng(3)
    return [array + rng.normal(0, 0.3, array.shape) for array in model.parameters]


def compute_score_matrix(user_embeddings, item_embeddings):
    products = user_embeddings[:, :-1] @ item_embeddings[:, :-1].T
    return products + user_embeddings[:, -1:] + item_embeddings[:, -1]


def test_loss_is_the_negative_log_posterior(model, parameters):
    users, items, threshold_gaps, level_effects = parameters
    rating_scores = compute_score_matrix(users[:, 0], items[:, 0])
    observation_scores = compute_score_matrix(users[:, 1], items[:, 1])
    thresholds = np.cumsum([threshold_gaps[0], *np.exp(threshold_gaps[1:])])
    rating_cdf = expit(thresholds - rating_scores[..., None])
    level_probabilities = np.diff(rating_cdf, prepend=0, append=1)
    propensities = expit(observation_scores[..., None] + level_effects)
    likelihoods = (level_probabilities * (1 - propensities)).sum(axis=2)
    observed_index = DATA.user, DATA.item, DATA.rating.astype(int) - 1
    likelihoods[DATA.user, DATA.item] = (level_probabilities * propensities)[observed_index]

    penalty = [SETTINGS["penalty"]] * SETTINGS["factors"] + [SETTINGS["offset_penalty"]]
    embedding_loss = (users**2 * penalty).sum() + (items**2 * penalty).sum()
    selection_loss = SETTINGS["selection_penalty"] * len(level_effects) * level_effects.var()
    loss, _ = model.compute_loss_and_gradient(parameters)
    assert loss == approx(embedding_loss + selection_loss - np.log(likelihoods).sum())


def test_gradient_matches_finite_differences(model, parameters):
    def compute_loss():
        return model.compute_loss_and_gradient(parameters)[0]

    _, gradients = model.compute_loss_and_gradient(parameters)
    for array, gradient in zip(parameters, gradients, strict=True):
        assert gradient == approx(compute_numerical_gradient(compute_loss, array), abs=1e-5)
