"""The variances of the differences between models, whose influences are those of the models'."""

from collections.abc import Sequence

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench._utils.jit import compile_reduction
from mnarbench.estimation.rows import RowChunks

_BLOCK_SIZE = 2048  # cells whose terms stay in the L2 cache for all models


def sum_squared_differences(terms: Sequence[Array], pairs: Array) -> Array:
    """Σ(first − second)² over the cells, as pairs × estimators.

    Args:
        terms: For each model, estimators × cells.
        pairs: The indices of two models in each row.
    """
    sums = np.zeros((len(pairs), len(terms[0])))
    _add_squared_differences(np.array(terms), pairs, sums)
    return sums


@compile_reduction
def _add_squared_differences(terms: Array, pairs: Array, sums: Array) -> None:
    for k in range(terms.shape[1]):
        for start in range(0, terms.shape[2], _BLOCK_SIZE):
            for pair in range(len(pairs)):
                first = terms[pairs[pair, 0], k, start : start + _BLOCK_SIZE]
                second = terms[pairs[pair, 1], k, start : start + _BLOCK_SIZE]
                total = 0.0
                for i in range(len(first)):
                    total += (first[i] - second[i]) ** 2
                sums[pair, k] += total


def compute_rank_correlations(chunks_by_model: Sequence[RowChunks]) -> Array:
    """The cosine between each two models' rank weights in the cells of `chunks_by_model`."""
    model_count = len(chunks_by_model)
    products = np.zeros((model_count, model_count))
    for chunk_by_model in zip(*chunks_by_model, strict=True):
        rank_weights = np.array([rows.prediction for rows in chunk_by_model])
        rank_weights = rank_weights[:, rank_weights.any(axis=0)]
        products += np.einsum("mn,kn->mk", rank_weights, rank_weights)
    squared_norms = np.diag(products)
    return divide_or_default(products, np.sqrt(np.outer(squared_norms, squared_norms)), 0)
