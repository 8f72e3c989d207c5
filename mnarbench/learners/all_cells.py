"""Sums over all cells for a predictor that is not of low rank.

They take time proportional to the number of cells, and memory for one chunk of them.
"""

from collections.abc import Iterator

import numpy as np

from mnarbench._utils.arrays import Array, iter_slices
from mnarbench.learners.base import Predictor
from mnarbench.learners.data import USER_AXIS

CELLS_PER_CHUNK = 1 << 18


def iter_row_chunks(predictor: Predictor, shape: tuple[int, int]) -> Iterator[tuple[slice, Array]]:
    """Yield slices of users with their rows of the matrix of `shape` that `predictor` defines."""
    user_count, item_count = shape
    users = np.arange(user_count, dtype=np.int32)
    items = np.arange(item_count, dtype=np.int32)
    for rows in iter_slices(0, user_count, 1 + CELLS_PER_CHUNK // item_count):
        user, item = np.meshgrid(users[rows], items, indexing="ij")
        yield rows, predictor.predict(user.ravel(), item.ravel()).reshape(user.shape)


def multiply_predictions(
    predictor: Predictor, shape: tuple[int, int], axis: int, regressors: Array
) -> Array:
    """Compute B · `regressors` for the user axis, or Bᵀ · `regressors` for the item axis.

    Args:
        predictor, shape: Define the users × items matrix B.
        axis: The axis whose entities are the rows of the result.
        regressors: A row for each entity of the other axis.
    """
    product = np.zeros((shape[axis], regressors.shape[1]))
    for rows, predictions in iter_row_chunks(predictor, shape):
        if axis == USER_AXIS:
            product[rows] = predictions @ regressors
        else:
            product += predictions.T @ regressors[rows]
    return product
