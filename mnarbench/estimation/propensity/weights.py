"""The result of fitting a propensity model: weights, and the fit's effect on an interval."""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, Numeric
from mnarbench.estimation.matrices import MAX_DENSE, LazyMatrix
from mnarbench.estimation.rows import RowFunction, Rows, memoize_method_per_chunk

MAX_SUMMED_CELLS = 10 * MAX_DENSE  # Summing a larger matrix of weights would take too long.


class AdjustmentColumns(NamedTuple):
    """A value for each row, or None for each column that the model lacks.

    Attributes:
        first_index, second_index: The row's entry in each table. Unsigned 32-bit is fastest.
        gradient_factor: Multiplies the row's gradient before it is summed.
        effect_factor: Multiplies the sum of the row's two effects. Two tables require it.
    """

    first_index: Array | None = None
    second_index: Array | None = None
    gradient_factor: Array | None = None
    effect_factor: Array | None = None


class Effects(NamedTuple):
    """The influence that cells have on several estimates through the fitted propensities.

    Attributes:
        common: That of every cell, as estimators × trials.
        tables: That of the cells of each entry, as entries × trials × estimators. The last axis
            is padded to a multiple of eight.
        external_influence: Independent contributions from outside the log, as sources × trials ×
            estimators. Their squares are variances.
    """

    common: Array | None = None
    tables: Sequence[Array] = ()
    external_influence: Array | None = None


class Adjustment:
    """The term that fitting the propensities adds to the influence functions of estimates.

    A pass over the cells sums ∂estimate/∂log w by the entries of up to two tables or, without
    tables, ∂estimate/∂w over all cells. `compute_effects` turns those sums into influences.

    Attributes:
        table_sizes: The number of entries of each table.
    """

    table_sizes: tuple[int, ...] = ()

    def get_columns(self, rows: Rows) -> AdjustmentColumns:
        """The columns for `rows`, which have this model's weights."""
        return AdjustmentColumns()

    def compute_effects(self, sums: Array, tables: Sequence[Array]) -> Effects:
        """The effects, given the gradients' `tables` or else their `sums`, shaped like those."""
        raise NotImplementedError


class FittedPropensity:
    """A fitted propensity model. A subclass implements at least `compute_weights`.

    Attributes:
        observed_only: Whether `compute_weights` accepts only chunks of the observed cells.
        weight_matrix: w of all cells, if the model is `observed_only` and can compute it.
        has_leverage: Whether `compute_leverage` is implemented.
        adjustment: The effect of the fit on intervals, or None if the weights count as fixed.
        extrapolated_fraction: The fraction of all cells whose user or item has no rating, if the
            weights are fitted to users and items.
    """

    adjustment: Adjustment | None = None
    extrapolated_fraction = 0.0
    observed_only = False
    weight_matrix: LazyMatrix | None = None
    has_leverage = False

    def compute_weights(self, rows: Rows) -> Array:
        """w = 1/p̂ for `rows`, which still have their input weights 1/p."""
        raise NotImplementedError

    def compute_leverage(self, rows: Rows) -> Array:
        """The leverage of each cell of `rows` on its own fitted weight, from 0 to 1."""
        raise NotImplementedError

    @property
    def unclipped_weight_function(self) -> RowFunction | None:
        """The function that computes w before clipping, or None if w is not clipped."""
        return None

    def weight_rows(self, rows: Rows) -> Rows:
        """A copy of `rows` with this model's weights."""
        return rows.with_weight(self.compute_weights(rows))

    def clip_weights(self, floor: float | None = None) -> FittedPropensity:
        """This model with each p̂ clipped to at most 1 and, if it is given, at least `floor`."""
        return _ClippedWeights(self, floor)

    def sum_all_weights(
        self, sum_over_population: Callable[[RowFunction], Numeric] | None
    ) -> Numeric | None:
        """Σw over all cells, or None if it is unavailable.

        Args:
            sum_over_population: `AllCells.sum_weights`.
        """
        if self.observed_only:
            return self._weight_matrix_sum
        if sum_over_population is None:
            return None
        return sum_over_population(self.compute_weights)

    def sum_clipped_matrix(self, lowest: float, highest: float) -> Numeric | None:
        """The sum of `weight_matrix` if it is clipped to the range from `lowest` to `highest`."""
        if self.weight_matrix is None or self.weight_matrix.size > MAX_SUMMED_CELLS:
            return None
        return self.weight_matrix.sum_clipped(lowest, highest)

    @cached_property
    def _weight_matrix_sum(self) -> Numeric | None:
        return self.sum_clipped_matrix(0, np.inf)


def _is_within_limits(weights: Array, max_weight: float) -> bool:
    """Whether all `weights` are strictly between 1 and `max_weight`. It allocates no array."""
    return bool(weights.min(initial=np.inf) > 1 and weights.max(initial=1) < max_weight)


class _ClippedWeights(FittedPropensity):
    """The weights of `base`, clipped to the range from 1 to 1 / `floor`."""

    def __init__(self, base: FittedPropensity, floor: float | None) -> None:
        self._base = base
        self._max_weight = 1 / floor if floor else np.inf
        self.observed_only = base.observed_only
        self.has_leverage = base.has_leverage
        self.extrapolated_fraction = base.extrapolated_fraction
        if base.adjustment is not None:
            self.adjustment = _ClippedAdjustment(base.adjustment, self._max_weight)
        if base.weight_matrix is not None:
            clip = methodcaller("clip", 1, self._max_weight)
            self.weight_matrix = base.weight_matrix.map_values(clip)

    def compute_weights(self, rows: Rows) -> Array:
        weights = self._base.compute_weights(rows)
        if _is_within_limits(weights, self._max_weight):
            return weights
        return weights.clip(1, self._max_weight)

    def compute_leverage(self, rows: Rows) -> Array:
        return self._base.compute_leverage(rows)

    def sum_clipped_matrix(self, lowest: float, highest: float) -> Numeric | None:
        return self._base.sum_clipped_matrix(max(lowest, 1), min(highest, self._max_weight))

    @property
    def unclipped_weight_function(self) -> RowFunction:
        return self._base.unclipped_weight_function or self._base.compute_weights


class _ClippedAdjustment(Adjustment):
    """`base`, for weights that were clipped at 1 and `max_weight`, where they are fixed."""

    def __init__(self, base: Adjustment, max_weight: float) -> None:
        self._base = base
        self._max_weight = max_weight
        self.table_sizes = base.table_sizes

    @memoize_method_per_chunk
    def get_columns(self, rows: Rows) -> AdjustmentColumns:
        columns = self._base.get_columns(rows)
        if _is_within_limits(rows.weight, self._max_weight):
            return columns
        is_unclipped = (rows.weight > 1) & (rows.weight < self._max_weight)
        if columns.gradient_factor is None:
            return columns._replace(gradient_factor=is_unclipped)
        return columns._replace(gradient_factor=columns.gradient_factor * is_unclipped)

    def compute_effects(self, sums: Array, tables: Sequence[Array]) -> Effects:
        return self._base.compute_effects(sums, tables)
