"""User and item features that are derived from which cells are observed."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from mnarbench._utils.arrays import Array
from mnarbench.learners.data import Observations

FEATURE_NORM = 0.25  # the root mean square length of an entity's vector of pattern features
ITERATION_COUNT = 10
OVERSAMPLING = 5  # basis vectors beyond the requested number, which speed up convergence


def add_pattern_features(
    data: Observations, feature_count: int, rng: np.random.Generator
) -> Observations:
    """Append the leading singular vectors of the normalized observation mask to the features.

    The first singular vector only encodes each entity's number of ratings, so it is omitted.

    Args:
        data: The observations. Their existing features are kept.
        feature_count: The number of features to add for the users and for the items.
        rng: Draws the initial basis of the subspace iteration.
    """
    if not feature_count:
        return data
    mask = _build_normalized_mask(data)
    user_vectors, item_vectors = _compute_singular_vectors(mask, feature_count + OVERSAMPLING, rng)
    user_features, item_features = data.features
    user_features = _append_features(user_features, user_vectors, feature_count)
    item_features = _append_features(item_features, item_vectors, feature_count)
    return replace(data, features=(user_features, item_features))


def _build_normalized_mask(data: Observations) -> sparse.csr_array:
    """Build the 0/1 matrix of observed cells, divided by the square roots of its margins plus 1."""
    by_user, by_item = data.compressed_axes
    user_degree = by_user.count_cells() + 1.0
    item_degree = by_item.count_cells() + 1.0
    values = (user_degree[data.user] * item_degree[data.item]) ** -0.5
    return sparse.csr_array((values, data.item, by_user.cell_offsets), data.shape)


def _compute_singular_vectors(
    matrix: sparse.csr_array, vector_count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Approximate the leading left and right singular vectors, as columns."""
    # Subspace iteration, unlike ARPACK, also works for a tiny or rank-deficient matrix.
    basis = rng.normal(size=(matrix.shape[1], vector_count))
    for _ in range(ITERATION_COUNT):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis)).Q
    left_vectors, _, rotation = np.linalg.svd(matrix @ basis, full_matrices=False)
    return left_vectors, basis @ rotation.T


def _append_features(features: Array | None, singular_vectors: Array, feature_count: int) -> Array:
    """Append `feature_count` scaled singular vectors, starting at the second, to `features`."""
    entity_count = len(singular_vectors)
    selected_vectors = singular_vectors[:, 1 : feature_count + 1]
    new_features: Array = selected_vectors * FEATURE_NORM * np.sqrt(entity_count / feature_count)
    if features is None:
        return new_features
    return np.hstack([features, new_features])
