"""Features derived from the observation mask."""

import numpy as np
import pytest

from mnarbench.learners.data import Observations
from mnarbench.learners.pattern_features import add_pattern_features
from tests.support.learners import fit_and_predict, to_dense_matrix

# Each half of the users mostly rates, and prefers, one half of the items.
IS_SAME_CLUSTER = np.equal.outer(np.arange(200) < 100, np.arange(100) < 50)
TRUE_RATINGS = np.where(IS_SAME_CLUSTER, 4.0, 2.0)


@pytest.fixture(scope="module")
def clustered_data():
    rng = np.random.default_rng(0)
    propensities = np.where(IS_SAME_CLUSTER, 0.2, 0.02)
    user, item = np.nonzero(rng.random(propensities.shape) < propensities)
    rating = rng.normal(TRUE_RATINGS[user, item], 1)
    propensity = propensities[user, item]
    return Observations.from_unsorted(propensities.shape, user, item, rating, propensity)


def test_first_feature_is_the_second_singular_vector(clustered_data):
    mask = to_dense_matrix(clustered_data, 1)
    degree_products = np.outer(mask.sum(axis=1) + 1, mask.sum(axis=0) + 1)
    left_vectors, _, right_vectors = np.linalg.svd(mask / np.sqrt(degree_products))
    data = add_pattern_features(clustered_data, 1, np.random.default_rng(0))
    user_features, item_features = data.features
    assert abs(np.corrcoef(user_features[:, 0], left_vectors[:, 1])[0, 1]) > 0.999
    assert abs(np.corrcoef(item_features[:, 0], right_vectors[1])[0, 1]) > 0.999


def test_one_feature_reduces_the_error_on_clustered_data(clustered_data):
    def compute_mse(feature_count):
        predictions = fit_and_predict(
            "MF-DR-JL", clustered_data, pattern_features=feature_count, joint_rounds=16
        )
        return np.mean((predictions - TRUE_RATINGS) ** 2)

    assert compute_mse(1) < 0.8 * compute_mse(0)


@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (3, 3)])
def test_mask_of_rank_one_gives_finite_predictions(shape):
    user, item = np.indices(shape).reshape(2, -1)
    data = Observations.from_unsorted(shape, user, item, np.arange(9.0))
    assert np.isfinite(fit_and_predict("MF-JL", data, pattern_features=4)).all()
