"""Weighted linear regression, and shrunken means by user and item.

The arguments with a value for each logged cell are results of `grouping.to_column`.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.batch import RatedCells
from mnarbench.estimation.grouping import to_index_column
lazy from mnarbench.estimation.imputation import regression_kernels as kernels

# An offset is shrunk as if this many further cells had a residual of 0. Errors are noisier than
# ratings, so they are shrunk more.
RATING_PRIOR_COUNT = 5
ERROR_PRIOR_COUNT = 15
# Kernels get their columns in multiples of this number, so that few signatures are compiled.
_COLUMN_MULTIPLE = 3


def _solve_slopes(gram: Array, target_square_sum: float) -> Array:
    """The least-squares slopes, given the centered `gram` matrix of a target and its features.

    The features may be collinear, or almost 0 compared with `target_square_sum`.
    """
    feature_gram = gram[1:, 1:]
    ridge = 1e-6 * feature_gram.diagonal() + (1e-16 * target_square_sum + 1e-300)
    slopes: Array = np.linalg.solve(feature_gram + np.diag(ridge), gram[0, 1:])
    return slopes


def _pad_columns(columns: Sequence[Array]) -> tuple[Array, ...]:
    """`columns`, with the first repeated up to a multiple of `_COLUMN_MULTIPLE`."""
    return *columns, *[columns[0]] * (-len(columns) % _COLUMN_MULTIPLE)


class LinearRegression(NamedTuple):
    """A fitted linear function of zero or more features."""

    intercept: float
    slopes: Array

    @classmethod
    def fit(cls, target: Array, features: Sequence[Array], weight: Array) -> Self:
        """Regress `target` on `features` by least squares, with a `weight` for each cell."""
        columns = [target, *features]
        means = np.zeros(len(columns))
        gram = np.zeros((len(columns), len(columns)))
        weight_sum = kernels.compute_weighted_moments(_pad_columns(columns), weight, means, gram)
        slopes = _solve_slopes(gram, gram[0, 0] + weight_sum * means[0] ** 2)
        return cls(means[0] - slopes @ means[1:], slopes)

    @classmethod
    def fit_within_bins(
        cls, target: Array, features: tuple[Array, Array, Array], weight: Array, bin_indices: Array
    ) -> Self:
        """Like `fit`, with an intercept for each of the uint32 `bin_indices`, which is omitted."""
        means = np.zeros((bin_indices.max() + 1, 5))
        gram = np.empty((4, 4))
        kernels.compute_within_bin_gram(target, features, weight, bin_indices, means, gram)
        return cls(0.0, _solve_slopes(gram, gram[0, 0]))

    def compute_residuals(self, target: Array, features: Sequence[Array], out: Array) -> Array:
        """`target` minus the fitted value at `features`, in `out`.

        `out` may be `target`, or one of at most three `features`.
        """
        columns = _pad_columns(features or [target])
        slopes = np.zeros(len(columns))
        slopes[: len(features)] = self.slopes
        intercept = self.intercept
        for start in range(0, len(columns), _COLUMN_MULTIPLE):
            first, second, third = columns[start : start + _COLUMN_MULTIPLE]
            kernels.subtract_features(
                target, intercept, slopes[start:], (first, second, third), out
            )
            target = out
            intercept = 0.0
        return out


class Offsets:
    """Shrunken means of `values` by user, and of their residuals by item.

    Args:
        log: The observed cells.
        shape: The numbers of users and items.
        values: A value for each observed cell.
        prior_count: The number of pseudo-observations of 0 in each mean.

    Attributes:
        user: The offset of each user.
        item: The offset of each item.
        logged_sum: The sum of both offsets over the observed cells.
    """

    def __init__(
        self, log: RatedCells, shape: tuple[int, int], values: Array, prior_count: int
    ) -> None:
        self._indices = to_index_column(log.user), to_index_column(log.item)
        users = np.zeros((shape[0], kernels.TABLE_WIDTH))
        items = np.zeros((shape[1], kernels.TABLE_WIDTH))
        kernels.fit_offsets(*self._indices, values, prior_count, users, items)
        self._tables = users, items
        self.user = users[:, kernels.OFFSET]
        self.item = items[:, kernels.OFFSET]
        user_sum = np.einsum("u,u->", self.user, users[:, kernels.COUNT])
        self.logged_sum = user_sum + np.einsum("i,i->", self.item, items[:, kernels.COUNT])

    def replace_by_leave_one_out(self, values: Array) -> float:
        """Replace each of the fitted `values` by its offsets if fitted without it, and sum them."""
        return kernels.replace_by_leave_one_out(*self._indices, *self._tables, values)

    def estimate_ratings(
        self, ratings: Array, weight: Array, out: tuple[Array, Array, Array]
    ) -> float:
        """Apply `regression_kernels.estimate_ratings` with these offsets."""
        return kernels.estimate_ratings(*self._indices, *self._tables, ratings, weight, out)
