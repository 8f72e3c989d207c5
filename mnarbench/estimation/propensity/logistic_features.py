"""The logistic propensity model with features, fitted on groups of equivalent users and items."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array

from mnarbench._utils.arrays import CHUNK_SIZE, Array, iter_slices
from mnarbench._utils.blas import limit_blas_threads
from mnarbench._utils.optimize import minimize_lbfgs
from mnarbench.errors import InputError
from mnarbench.estimation.batch import RatedCells
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.estimation.propensity.logistic_offsets import LogitOffsets

MAX_GROUP_PAIRS = 200_000_000
MAX_FEATURE_PAIRS = 1_000_000
MAX_ITERATIONS = 1000
MAX_LOGIT = 700  # exp overflows above 709


def fit_interactions(
    log: RatedCells, initial: LogitOffsets, user_features: Array, item_features: Array
) -> tuple[LogitOffsets, LazyMatrix]:
    """Fit the offsets and the interactions of the features together, by L-BFGS.

    Args:
        log: The observed cells.
        initial: The starting point, which is the fit without features.
        user_features: A row for each user.
        item_features: A row for each item.

    Returns:
        The offsets, and the interaction term of each cell's logit.
    """
    user_counts = np.bincount(log.user, minlength=len(user_features))
    item_counts = np.bincount(log.item, minlength=len(item_features))
    users = _Groups.from_members(user_counts, user_features)
    items = _Groups.from_members(item_counts, item_features)
    _check_problem_size(users, items)
    regression = _GroupedRegression(log, users, items)
    initial_parameters = [
        np.array([initial.intercept]),
        users.take_by_group(initial.users),
        items.take_by_group(initial.items),
        np.zeros((user_features.shape[1], item_features.shape[1])),
    ]
    with limit_blas_threads():  # On blocks this small, BLAS threads cost more than they gain.
        intercept, user_offsets, item_offsets, coefficients = minimize_lbfgs(
            regression.compute_objective, initial_parameters, regression.curvature, MAX_ITERATIONS
        )
        user_factors = users.features @ coefficients
    offsets = LogitOffsets(intercept.item(), user_offsets[users.group], item_offsets[items.group])
    return offsets, LazyMatrix.from_factors(user_factors[users.group], items.features[items.group])


class _Groups(NamedTuple):
    """Users, or items, grouped by rating count and features. A group's members have the same fit.

    Attributes:
        group: The group index of each user or item.
        sizes: The number of members of each group.
        rating_counts: The total number of ratings of each group.
        features: The normalized features of each group.
    """

    group: Array
    sizes: Array
    rating_counts: Array
    features: Array

    @classmethod
    def from_members(cls, rating_counts: Array, features: Array) -> Self:
        """Group the users or items that have these `rating_counts` and rows of `features`."""
        table = np.column_stack([rating_counts, features])
        keys, group, sizes = np.unique(table, axis=0, return_inverse=True, return_counts=True)
        # With rows of mean squared norm 1, the interaction has the prior variance of an offset.
        norm = np.sqrt((features**2).sum(axis=1).mean()) or 1
        return cls(group.ravel(), sizes, keys[:, 0] * sizes, keys[:, 1:] / norm)

    def compute_design_sums(self) -> Array:
        """For each group, the sum of (1, features) over its members."""
        return np.column_stack([self.sizes, self.sizes[:, None] * self.features])

    def take_by_group(self, member_values: Array) -> Array:
        """The value of each group, given `member_values` that are constant within groups."""
        values = np.empty(len(self.sizes))
        values[self.group] = member_values
        return values


def _check_problem_size(users: _Groups, items: _Groups) -> None:
    user_group_count, user_feature_count = users.features.shape
    item_group_count, item_feature_count = items.features.shape
    if (
        user_group_count * item_group_count > MAX_GROUP_PAIRS
        or user_feature_count * item_feature_count > MAX_FEATURE_PAIRS
    ):
        raise InputError(
            f"the logistic model would have {user_group_count:,} × {item_group_count:,} pairs of "
            f"distinct users and items, and {user_feature_count:,} × {item_feature_count:,} pairs "
            f"of features; the limits are {MAX_GROUP_PAIRS:,} and {MAX_FEATURE_PAIRS:,}. "
            f"Use fewer or coarser features."
        )


class _GroupedRegression:
    """The negative log posterior of the parameters [c, a, b, W], with an offset for each group.

    Attributes:
        curvature: A rough second derivative for each parameter.
    """

    def __init__(self, log: RatedCells, users: _Groups, items: _Groups) -> None:
        self._users = users
        self._items = items
        self._logged_count = len(log.user)
        self._user_design = users.compute_design_sums()
        self._item_design = items.compute_design_sums()

        # In this canonical form, not even rounding depends on the order of the log's rows.
        coordinates = users.group[log.user], items.group[log.item]
        shape = len(users.sizes), len(items.sizes)
        pair_counts = coo_array((np.ones(self._logged_count), coordinates), shape).tocsr()
        counts = [np.array([self._logged_count]), users.rating_counts, items.rating_counts]
        x = users.features
        y = items.features
        self._observed_statistics = [*counts, x.T @ (pair_counts @ y)]
        self._prior_precisions: list[Array | int] = [0, users.sizes, items.sizes, 1]
        sums_of_squares = [*counts, (x * x).T @ (pair_counts @ (y * y))]
        self.curvature = [
            squares + precision + 1e-9
            for squares, precision in zip(sums_of_squares, self._prior_precisions, strict=True)
        ]

    def compute_factors(self, parameters: list[Array]) -> tuple[Array, Array]:
        """Factors of the user groups and the item groups whose product is the logit."""
        intercept, user_offsets, item_offsets, coefficients = parameters
        interactions = self._users.features @ coefficients
        user_columns = [intercept + user_offsets, np.ones(len(user_offsets)), interactions]
        item_columns = [np.ones(len(item_offsets)), item_offsets, self._items.features]
        return np.column_stack(user_columns), np.column_stack(item_columns)

    def compute_objective(self, parameters: list[Array]) -> tuple[float, list[Array]]:
        """The objective's value and its gradient with respect to each of `parameters`."""
        value, expected_statistics = self._compute_log_partition(parameters)
        gradients = []
        for parameter, precision, observed, expected in zip(
            parameters,
            self._prior_precisions,
            self._observed_statistics,
            expected_statistics,
            strict=True,
        ):
            value += (parameter * (precision * parameter / 2 - observed)).sum()
            gradients.append(expected - observed + precision * parameter)
        return value, gradients

    def _compute_log_partition(self, parameters: list[Array]) -> tuple[float, list[Array]]:
        """Σ log(1 + odds) over all cells, and its gradients: the expected sufficient statistics."""
        user_sizes = self._users.sizes
        item_sizes = self._items.sizes
        user_factors, item_factors = self.compute_factors(parameters)
        log_partition = 0.0
        user_sums = np.empty((len(user_sizes), self._item_design.shape[1]))
        item_sums = np.zeros(len(item_sizes))
        for span in iter_slices(0, len(user_sizes), CHUNK_SIZE // len(item_sizes) + 1):
            odds = np.exp((user_factors[span] @ item_factors.T).clip(-MAX_LOGIT, MAX_LOGIT))
            normalizer = odds + 1
            probability = np.divide(odds, normalizer, out=odds)
            log_partition += user_sizes[span] @ np.log(normalizer, out=normalizer) @ item_sizes
            user_sums[span] = probability @ self._item_design
            item_sums += user_sizes[span] @ probability
        design_sums = self._user_design.T @ user_sums
        expected_statistics = [
            design_sums[0, :1],
            user_sizes * user_sums[:, 0],
            item_sizes * item_sums,
            design_sums[1:, 1:],
        ]
        return log_partition, expected_statistics
