"""Summaries of a matrix that replace a pass over all cells. Each is computed once for a matrix."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.cache import LockingCache
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.metrics.base import Metric
from mnarbench.metrics.pointwise import compute_squared_error

MAX_SUMMARIES_PER_MATRIX = 8

# A summary must not refer to its matrix, which would then stay in memory.
_caches: WeakKeyDictionary[LazyMatrix, LockingCache] = WeakKeyDictionary()


def _get_summary[T](matrix: LazyMatrix, summarize: Callable[..., T], *arguments: object) -> T:
    """The cached result of `summarize(matrix, *arguments)`."""
    cache = _caches.setdefault(matrix, LockingCache(MAX_SUMMARIES_PER_MATRIX))
    return cache.get_or_compute((summarize, *arguments), partial(summarize, matrix, *arguments))


class RankedCells:
    """The cells with a rank in the matrix `rank_weights`.

    Attributes:
        user, item, weight: The indices and the rank weight of each cell.
    """

    def __init__(self, rank_weights: LazyMatrix) -> None:
        self.user, self.item, self.weight = rank_weights.find_nonzero_entries()
        self._predictions: WeakKeyDictionary[LazyMatrix, Array] = WeakKeyDictionary()

    def get_predictions(self, matrix: LazyMatrix) -> Array:
        """The entries of `matrix` in these cells."""
        if matrix not in self._predictions:
            self._predictions[matrix] = matrix.get_entries(self.user, self.item)
        return self._predictions[matrix]


def get_ranked_cells(rank_weights: LazyMatrix) -> RankedCells:
    """The `RankedCells` of `rank_weights`."""
    return _get_summary(rank_weights, RankedCells)


class _Margins(NamedTuple):
    """Sums of a value x of each cell. q is the cell's prediction minus a center."""

    by_user: Array
    by_item: Array
    product_sum: float  # Σx·q

    def sum_products(self, slope: float, user_terms: Array, item_terms: Array) -> Array:
        """Σx·(`slope`·q + the user's term + the item's term), for each row of `user_terms`."""
        user_sums: Array = np.einsum("ku,u->k", user_terms, self.by_user)
        item_sum: float = np.einsum("i,i->", item_terms, self.by_item)
        return user_sums + item_sum + slope * self.product_sum


def sum_quadratic_errors(
    metric: Metric, predictions: LazyMatrix, slope: float, user_terms: Array, item_terms: Array
) -> Array:
    """Σe over all cells, if a rating is `slope`·prediction + its user's term + its item's term.

    With the distance d from a prediction to the rating, e = e₀ + e₁·d + curvature·d², where e₀ and
    e₁ depend only on the prediction. So the sum needs only sums by user and by item.

    Args:
        metric: A pointwise metric with a curvature.
        predictions: The predictions of all cells.
        slope: Their coefficient.
        user_terms: Alternatives × users. The result has an entry for each alternative.
        item_terms: The term of each item.
    """
    assert metric.curvature is not None
    user_count, item_count = predictions.shape
    center = _get_summary(predictions, _select_center)
    # d = `distance_slope`·q + the user's distance + the item's term.
    distance_slope = slope - 1
    user_distances = user_terms + distance_slope * center
    terms = distance_slope, user_distances, item_terms

    sums = np.zeros(len(user_terms))
    if metric.curvature:
        margins = _get_summary(predictions, _sum_predictions, center)
        # The square of the term in q, and its products with the other two terms.
        sums += 2 * distance_slope * margins.sum_products(distance_slope / 2, *terms[1:])
        sums += item_count * np.einsum("ku,ku->k", user_distances, user_distances)
        sums += user_count * np.einsum("i,i->", item_terms, item_terms)
        sums += 2 * user_distances.sum(axis=1) * item_terms.sum()
        sums *= metric.curvature
    if metric.value is not compute_squared_error:  # for which e₀ and e₁ are 0
        constant_sum, margins = _get_summary(predictions, _sum_tangents, metric, center)
        sums += constant_sum + margins.sum_products(*terms)
    return sums


def _select_center(predictions: LazyMatrix) -> float:
    """A typical prediction. Sums of products lose few digits if they are taken about it."""
    return float(np.median(predictions.get_rows(slice(1))))


def _sum_predictions(predictions: LazyMatrix, center: float) -> _Margins:
    """The margins of q itself."""
    factors = predictions.get_factors()
    if factors is None:
        return _sum_margins(predictions, center, lambda block: block - center)
    user_factors = np.column_stack([factors[0], np.ones(predictions.shape[0])])
    item_factors = np.column_stack([factors[1], np.full(predictions.shape[1], -center)])
    user_gram = np.einsum("uk,ul->kl", user_factors, user_factors)
    item_gram = np.einsum("ik,il->kl", item_factors, item_factors)
    return _Margins(
        np.einsum("uk,k->u", user_factors, item_factors.sum(axis=0)),
        np.einsum("ik,k->i", item_factors, user_factors.sum(axis=0)),
        float(np.sum(user_gram * item_gram)),
    )


def _sum_tangents(predictions: LazyMatrix, metric: Metric, center: float) -> tuple[float, _Margins]:
    """Σe₀, and the margins of e₁."""
    assert metric.curvature is not None
    step = max(abs(center), 1.0)
    curvature_term = metric.curvature * step
    constant_sums = []

    def compute_slopes(block: Array) -> Array:
        constants = metric.value(block, block)
        constant_sums.append(constants.sum())
        slopes: Array = (metric.value(block, block + step) - constants) / step - curvature_term
        return slopes

    margins = _sum_margins(predictions, center, compute_slopes)
    return math.fsum(constant_sums), margins


def _sum_margins(
    predictions: LazyMatrix, center: float, compute_values: Callable[[Array], Array]
) -> _Margins:
    """The margins of the values that `compute_values` derives from a block of `predictions`."""
    by_user = np.empty(predictions.shape[0])

    def sum_block(user_slice: slice, block: Array) -> Array:
        values = compute_values(block)
        by_user[user_slice] = values.sum(axis=1)
        return np.append(values.sum(axis=0), np.einsum("ui,ui->", values, block - center))

    sums = predictions.sum_blocks(sum_block)
    return _Margins(by_user, sums[:-1], sums[-1])
