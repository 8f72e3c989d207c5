"""Predictions that are the product of a user and an item factor matrix."""

from dataclasses import dataclass

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_reduction


@dataclass(frozen=True)
class LowRankPredictor:
    """The matrix user_factors · item_factorsᵀ.

    Each factor matrix has an extra last row for unknown users or items, which the index -1 selects.
    """

    user_factors: Array
    item_factors: Array

    @classmethod
    def from_constant(cls, shape: tuple[int, int], value: float) -> LowRankPredictor:
        """Create the matrix of `shape` that has `value` in every cell."""
        user_count, item_count = shape
        return cls(np.full((user_count + 1, 1), value), np.ones((item_count + 1, 1)))

    @classmethod
    def from_embeddings(
        cls, user_embeddings: Array, item_embeddings: Array, global_offset: float
    ) -> LowRankPredictor:
        """Create the matrix μ + b_u + b_i + p_u·q_i.

        Args:
            user_embeddings: A row for each user, with its factors p_u and then its offset b_u.
            item_embeddings: A row for each item, with its factors q_i and then its offset b_i.
            global_offset: The constant μ.
        """
        user_rows = append_mean_row(user_embeddings)
        item_rows = append_mean_row(item_embeddings)
        user_rows[:, -1] += global_offset
        # The prediction is (p_u, μ + b_u, 1) · (q_i, 1, b_i).
        user_factors = np.insert(user_rows, user_rows.shape[1], 1, axis=1)
        item_factors = np.insert(item_rows, -1, 1, axis=1)
        return cls(user_factors, item_factors)

    def predict(self, user: Array, item: Array) -> Array:
        """Predict each pair of `user` and `item` indices. The index -1 means an unknown one."""
        return _compute_dot_products(self.user_factors, self.item_factors, user, item)

    def get_known_factors(self, axis: int) -> Array:
        """Return the factors of the users (`axis` 0) or the items (1), without the extra row."""
        factors_by_axis = self.user_factors, self.item_factors
        return factors_by_axis[axis][:-1]

    def add_constant(self, constant: float) -> LowRankPredictor:
        """Return a new matrix with `constant` added to every cell."""
        user_factors = np.insert(self.user_factors, 0, constant, axis=1)
        item_factors = np.insert(self.item_factors, 0, 1, axis=1)
        return LowRankPredictor(user_factors, item_factors)

    def scale_values(self, factor: float) -> LowRankPredictor:
        """Return a new matrix with every cell multiplied by `factor`."""
        return LowRankPredictor(factor * self.user_factors, self.item_factors)

    def compute_mean(self) -> float:
        """Compute the mean over all cells of known users and items."""
        return float(self.user_factors[:-1].mean(axis=0) @ self.item_factors[:-1].mean(axis=0))


def append_mean_row(matrix: Array) -> Array:
    """Return `matrix` followed by the mean of its rows, which represents an unknown entity."""
    return np.vstack([matrix, matrix.mean(axis=0)])


@compile_reduction
def _compute_dot_products(
    user_factors: Array, item_factors: Array, user: Array, item: Array
) -> Array:
    """Compute user_factors[u] · item_factors[i] for each pair (u, i) of `user` and `item`."""
    products = np.empty(len(user))
    for cell in range(len(user)):
        user_index = user[cell]
        item_index = item[cell]
        product = 0.0
        for factor in range(user_factors.shape[1]):
            product += user_factors[user_index, factor] * item_factors[item_index, factor]
        products[cell] = product
    return products
