"""Raking: scaling weights so that each user's sum to the item count, and each item's vice versa.

Propensities that are fitted to users and items require it. A penalized fit shrinks, and each logged
cell raises its own p̂, so the weights are otherwise too small for users and items with few ratings.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mnarbench._utils.arrays import Array, Numeric, allocate_aligned, divide_or_default
from mnarbench.estimation.batch import RatedCells
from mnarbench.estimation.matrices import NO_CELLS, CellIndices, LazyMatrix
from mnarbench.estimation.propensity.weights import (
    Adjustment,
    AdjustmentColumns,
    Effects,
    FittedPropensity,
)
from mnarbench.estimation.rows import Rows, memoize_method_per_chunk
lazy from mnarbench._utils.simd import BLOCK_SIZE
lazy from mnarbench.estimation.propensity import kernels

# With fewer ratings, a user or an item is pooled with those that have the same number. In a sparse
# log, raking each one separately makes the estimates noisier and their intervals too narrow.
MIN_RATINGS = 16
# In a sparse log the user and item constraints may be inconsistent. A factor therefore stays within
# this ratio of its value after the first sweep.
MAX_FACTOR_RATIO = 2.0
MAX_SWEEPS = 200
RELATIVE_TOLERANCE = 1e-3

_NO_VALUES = np.empty(0)
_USER_AXIS = 0
_ITEM_AXIS = 1


class Raking:
    """Rakes the weights of a log's cells.

    Args:
        log: The observed cells, in any order.
        shape: The numbers of users and items.
        excluded: The cells that are not in the population.

    Attributes:
        user_counts: The number of ratings of each user.
        item_counts: The number of ratings of each item.
    """

    def __init__(
        self, log: RatedCells, shape: tuple[int, int], excluded: CellIndices = NO_CELLS
    ) -> None:
        self._excluded = excluded
        self._user = np.require(log.user, np.int32, ["C", "W"]).view(np.uint32)
        self._item = np.require(log.item, np.int32, ["C", "W"]).view(np.uint32)
        self.user_counts = np.zeros(shape[0], np.int64)
        self.item_counts = np.zeros(shape[1], np.int64)
        kernels.count_ratings(self._user, self._item, self.user_counts, self.item_counts)

    def fit_weights(
        self,
        user_scales: Array,
        item_scales: Array,
        constant: float,
        interactions: LazyMatrix | None = None,
    ) -> FittedPropensity:
        """Fit the weights w = `constant` + an initial term × a user's factor × an item's factor.

        Args:
            user_scales: The part of the initial term that depends only on the user.
            item_scales: The part that depends only on the item.
            constant: 1 for a model of the odds of being missing, and 0 for a model of 1/p.
            interactions: The remaining part of the product for each cell, or None if it is 1.
        """
        user = self._user
        item = self._item
        user_targets = len(item_scales) - constant * self.user_counts
        item_targets = len(user_scales) - constant * self.item_counts
        np.subtract.at(user_targets, self._excluded.user, 1)
        np.subtract.at(item_targets, self._excluded.item, 1)
        users = _Margin(user, self.user_counts, user_targets, user_scales)
        items = _Margin(item, self.item_counts, item_targets, item_scales)

        values = _NO_VALUES
        if interactions is not None:
            values = interactions.get_entries(user, item)
        _fit_factors(users, items, values)
        raked_term = np.empty(len(user))
        kernels.multiply_scales(user, item, users.scales, items.scales, values, raked_term)

        matrix: LazyMatrix = _RakedMatrix(users.scales, items.scales, interactions, constant)
        if excluded_count := len(self._excluded.user):
            matrix = matrix.with_entries(*self._excluded, np.ones(excluded_count))
        return _RakedWeights(users, items, raked_term, constant, matrix).clip_weights()


class _Margin:
    """One axis of the matrix, partitioned into groups that each have a constraint on their Σw.

    The descriptions are for the users. For the items, the two roles are exchanged.

    Args:
        index: The user index of each logged cell.
        rating_counts: The number of ratings of each user.
        targets: The required sum of each user's raked terms.
        initial_scales: Each user's part of the initial term.

    Attributes:
        group: The group index of each user.
        targets: The required sum of each group's raked terms.
        factors: The factor of each group.
        scales: Each user's initial scale times its group's factor.
        sums: The sum of each group's terms before they are multiplied by its factor.
        rated_fraction: The fraction of the users who have a rating.
    """

    def __init__(
        self, index: Array, rating_counts: Array, targets: Array, initial_scales: Array
    ) -> None:
        self.index = index
        self.group = _assign_groups(rating_counts)
        self.targets = np.bincount(self.group, targets)
        self.factors = np.ones(len(self.targets))
        self.scales = initial_scales.copy()
        self.sums = np.empty(len(self.targets))
        self.rated_fraction = np.count_nonzero(rating_counts) / len(rating_counts)
        self._initial_scales = initial_scales
        self._first_factors = _NO_VALUES
        self._workspace = np.empty(len(rating_counts))

    def update_sums(self, items: _Margin, values: Array) -> None:
        """Compute `sums` for the scales of `items`, and the interaction `values` of the cells."""
        kernels.sum_by_group(
            self.index,
            items.index,
            values,
            items.scales,
            self._initial_scales,
            self.group,
            self._workspace,
            self.sums,
        )

    def update_factors(self) -> float:
        """Fit `factors` and `scales` to `sums`, and return a factor's largest relative change."""
        change = kernels.update_factors(
            self.targets,
            self.sums,
            self._first_factors,
            MAX_FACTOR_RATIO,
            self._initial_scales,
            self.group,
            self.factors,
            self.scales,
        )
        if self._first_factors is _NO_VALUES:
            self._first_factors = self.factors.copy()
        return change

    @cached_property
    def inverse_sums(self) -> Array:
        """After the fit: for each user, 1 / the sum of its group's raked terms, or else 0."""
        return divide_or_default(1, self.factors * self.sums, 0)[self.group]


def _assign_groups(rating_counts: Array) -> Array:
    """The group index of each user or item, given its number of ratings."""
    length = len(rating_counts)
    keys = np.where(rating_counts < MIN_RATINGS, rating_counts, MIN_RATINGS + np.arange(length))
    # Those without a rating are pooled with at least as many of those with the fewest ratings.
    unrated_count = int(np.count_nonzero(rating_counts == 0))
    if unrated_count:
        max_pooled_count = np.sort(rating_counts)[min(2 * unrated_count, length) - 1]
        keys[rating_counts <= max_pooled_count] = 0
    return np.cumsum(np.bincount(keys) > 0)[keys] - 1


def _fit_factors(users: _Margin, items: _Margin, values: Array) -> None:
    """Iterative proportional fitting. The `sums` of both margins are up to date afterwards."""
    users.update_sums(items, values)
    for sweep in range(1 + MAX_SWEEPS):
        change = users.update_factors()
        items.update_sums(users, values)
        items.update_factors()
        users.update_sums(items, values)
        if sweep > 0 and change <= RELATIVE_TOLERANCE:
            break

    # The overall constraint holds even where a factor has reached its bound.
    scale = divide_or_default(users.targets.sum(), (users.factors * users.sums).sum(), 0)
    items.factors *= scale
    items.scales *= scale
    users.sums *= scale


class _RakedMatrix(LazyMatrix):
    """w of all cells: `constant` + a user's scale × an item's scale × any `interactions`."""

    def __init__(
        self,
        user_scales: Array,
        item_scales: Array,
        interactions: LazyMatrix | None,
        constant: float,
    ) -> None:
        super().__init__((len(user_scales), len(item_scales)))
        self._user_scales = user_scales
        self._item_scales = item_scales
        self._interactions = interactions
        self._constant = constant

    def get_entries(self, user: Array, item: Array) -> Array:
        weights: Array = self._user_scales[user] * self._item_scales[item]
        if self._interactions is not None:
            weights *= self._interactions.get_entries(user, item)
        weights += self._constant
        return weights

    def get_rows(self, user_slice: slice) -> Array:
        weights: Array = self._user_scales[user_slice, None] * self._item_scales
        if self._interactions is not None:
            weights *= self._interactions.get_rows(user_slice)
        weights += self._constant
        return weights

    def sum_clipped(self, lowest: float, highest: float) -> Numeric:
        if self._interactions is not None:
            return super().sum_clipped(lowest, highest)
        # With the items sorted, each user's weights cross each limit at one position.
        item_scales = np.sort(self._item_scales)
        partial_sums = np.append(0, item_scales.cumsum())
        limits = np.array([[lowest], [highest]]) - self._constant
        zero_scale_cutoffs = np.where(limits > 0, np.inf, -np.inf)
        cutoffs = divide_or_default(limits, self._user_scales, zero_scale_cutoffs)
        start, stop = np.searchsorted(item_scales, cutoffs)
        total = np.sum(self._user_scales * (partial_sums[stop] - partial_sums[start]))
        total += self._constant * np.sum(stop - start) + lowest * np.sum(start)
        if capped_count := np.sum(len(item_scales) - stop):
            total += highest * capped_count
        return float(total)


class _RakedWeights(FittedPropensity):
    """w = `constant` + `raked_term` for the logged cells, and `matrix` for all."""

    observed_only = True
    has_leverage = True

    def __init__(
        self, users: _Margin, items: _Margin, raked_term: Array, constant: float, matrix: LazyMatrix
    ) -> None:
        self.weight_matrix = matrix
        self.extrapolated_fraction = float(1 - users.rated_fraction * items.rated_fraction)
        self._raked_term = raked_term
        self._constant = constant
        self._users = users
        self._items = items
        self.adjustment = _RakingAdjustment(users, items, raked_term)

    def compute_weights(self, rows: Rows) -> Array:
        if not self._constant:
            return self._raked_term[rows.span]
        return self._constant + self._raked_term[rows.span]

    @memoize_method_per_chunk
    def compute_leverage(self, rows: Rows) -> Array:
        terms = self._raked_term[rows.span]
        leverage = np.empty(len(terms))
        kernels.fill_leverages(
            self._users.index[rows.span],
            self._items.index[rows.span],
            terms,
            self._users.inverse_sums,
            self._items.inverse_sums,
            leverage,
        )
        return leverage


class _RakingAdjustment(Adjustment):
    """Raking removes the part of a gradient that additive user and item effects explain."""

    def __init__(self, users: _Margin, items: _Margin, raked_term: Array) -> None:
        self._users = users
        self._items = items
        self._raked_term = raked_term
        self.table_sizes = len(users.group), len(items.group)

    def get_columns(self, rows: Rows) -> AdjustmentColumns:
        return AdjustmentColumns(
            self._users.index[rows.span],
            self._items.index[rows.span],
            effect_factor=self._raked_term[rows.span],
        )

    def compute_effects(self, sums: Array, tables: Sequence[Array]) -> Effects:
        axes = self._users, self._items
        gradients = [table[:, 0] for table in tables]  # Cells with ids belong to a single trial.
        effects = [allocate_aligned(table.shape) for table in gradients]
        workspace = allocate_aligned((max(self.table_sizes), BLOCK_SIZE))

        def update_effects(axis: int, terms: Array) -> None:
            kernels.update_effects(
                axes[axis].index,
                axes[1 - axis].index,
                terms,
                effects[1 - axis],
                gradients[axis],
                axes[axis].inverse_sums,
                axes[axis].group,
                workspace,
                effects[axis],
            )

        # The two sets of effects are nearly orthogonal, so two rounds of backfitting suffice.
        update_effects(_USER_AXIS, _NO_VALUES)
        for axis in (_ITEM_AXIS, _USER_AXIS, _ITEM_AXIS):
            update_effects(axis, self._raked_term)
        return Effects(tables=[table[:, None] for table in effects])
