"""Random training data for learners."""

import numpy as np

from mnarbench.learners.data import Observations


def create_observations(shape=(9, 7), with_features=False):
    """Observe about half of the cells, with ratings from 1 to 5 that are pure noise."""
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random(shape) < 0.5)
    rating = rng.integers(1, 6, len(user)).astype(float)
    propensity = rng.uniform(0.2, 0.9, len(user))
    features = None, None
    if with_features:
        features = tuple(_draw_sparse_features(entity_count, rng) for entity_count in shape)
    return Observations.from_unsorted(shape, user, item, rating, propensity, features)


def _draw_sparse_features(entity_count, rng):
    values = rng.random((entity_count, 2))
    is_nonzero = rng.random((entity_count, 2)) < 0.7
    return values * is_nonzero
