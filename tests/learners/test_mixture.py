"""CPT-v, against dense NumPy."""

import numpy as np
import pytest
from pytest import approx

from mnarbench.learners.mixture import CPTv
from tests.support.learners import create_context
from tests.support.observations import create_observations

DATA = create_observations((30, 12))
LEVEL_INDEX = DATA.rating.astype(int) - 1


def compute_joint_probabilities(model):
    """Compute P(the user's row, cluster) as users × clusters."""
    propensities = model.observation_probabilities[:, None]
    missing_likelihoods = (model.rating_probabilities * (1 - propensities)).sum(axis=1)
    likelihoods = np.tile(missing_likelihoods, (DATA.shape[0], 1, 1))
    observed_likelihoods = model.rating_probabilities * propensities
    likelihoods[DATA.user, DATA.item] = observed_likelihoods[DATA.item, LEVEL_INDEX]
    return likelihoods.prod(axis=1) * model.cluster_probabilities


def compute_log_prior(model, prior_strength):
    density = len(DATA) / np.prod(DATA.shape)
    propensities = model.observation_probabilities
    rating_terms = np.log(model.rating_probabilities).sum(axis=(0, 2)) / len(DATA)
    selection_terms = np.log(propensities) + (1 / density - 1) * np.log1p(-propensities)
    level_term = prior_strength * np.bincount(LEVEL_INDEX) @ (rating_terms + selection_terms)
    return level_term + np.log(model.cluster_probabilities).sum()


@pytest.mark.parametrize("prior_strength", [1e-9, 1])
def test_em_never_decreases_the_log_posterior(prior_strength):
    model = CPTv(
        create_context(DATA, clusters=3, smoothing=prior_strength, selection_prior=prior_strength)
    )
    log_posteriors = []
    for _ in range(40):
        joint = compute_joint_probabilities(model)
        evidence = joint.sum(axis=1, keepdims=True)
        assert model.responsibilities == approx(joint / evidence)
        log_posteriors.append(np.log(evidence).sum() + compute_log_prior(model, prior_strength))
        model.run_round()
    assert (np.diff(log_posteriors) > -1e-9).all()
    assert log_posteriors[-1] > log_posteriors[0] + 1
