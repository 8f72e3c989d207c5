"""Imputation by the mean error in each bin of the prediction."""

from functools import partial
from typing import Annotated
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Meta

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench._utils.config import NonNegative
from mnarbench.estimation.batch import AllCells, SampleBatch, require_available
from mnarbench.estimation.grouping import find_bin_indices, get_group_values, sum_by_group
from mnarbench.estimation.imputation.base import ImputationModel
from mnarbench.estimation.imputation.fitted import (
    ZERO_IMPUTATION,
    FitColumns,
    FitSlopes,
    FittedImputation,
    ObservedMeans,
)
from mnarbench.estimation.rows import (
    Detail,
    RowFunction,
    Rows,
    memoize_method_per_chunk,
)


class BinnedImputation(ImputationModel, frozen=True, tag="bins"):
    """ê is `scale` times the weighted mean error of the observed cells in r̂'s bin.

    There are `bins` bins of equal width. One with no observed cell gets the overall mean.
    """

    required_detail = Detail.MOMENTS
    has_limit = True

    bins: Annotated[int, Meta(ge=1, le=1000)] = 10
    scale: NonNegative = 1.0

    def get_bin_edges(self, all_cells: AllCells) -> Array:
        return require_available(all_cells.stats).compute_uniform_edges(self.bins)

    def fit(self, batch: SampleBatch, get_weights: RowFunction) -> FittedImputation:
        edges = self.get_bin_edges(batch.all_cells)
        return FittedBinMeans(batch, get_weights, edges, ZERO_IMPUTATION, self.scale)


class Bins:
    """The bins with the inner `edges`. All fits to a batch share their cached indices."""

    def __init__(self, edges: Array) -> None:
        self.edges = edges

    @memoize_method_per_chunk
    def find_indices(self, rows: Rows) -> Array:
        """The bin index of each of `rows`."""
        return rows.find_bins(self.edges)


def get_bins(batch: SampleBatch, edges: Array) -> Bins:
    """The `Bins` of `batch` with the inner `edges`."""
    return batch.get_or_compute(("bins", edges.tobytes()), partial(Bins, edges))


class FittedBinMeans(FittedImputation):
    """ê of another imputation, plus a multiple of its mean residual in each bin of the prediction.

    Args:
        batch: The observed cells.
        get_weights: Returns the weights of the means for a chunk.
        edges: The inner edges of the bins.
        base: The imputation to correct. It must cover all cells.
        scale: The multiple.
    """

    is_fitted = True
    has_leverage = True
    covers_all_cells = True

    def __init__(
        self,
        batch: SampleBatch,
        get_weights: RowFunction,
        edges: Array,
        base: FittedImputation,
        scale: float = 1,
    ) -> None:
        self._get_weights = get_weights
        self._base = base
        self._scale = scale
        self._latest_residuals: WeakKeyDictionary[Rows, Array] = WeakKeyDictionary()
        self.bin_count = len(edges) + 1
        bin_sizes = require_available(batch.all_cells.stats).compute_bin_sizes(edges)
        self._bin_fractions = bin_sizes / batch.size
        self._bins = get_bins(batch, edges)

        self._weight_sums, residual_sums = batch.sum_term(self._sum_by_bin)
        overall_mean = divide_or_default(
            residual_sums.sum(axis=0), self._weight_sums.sum(axis=0), 0
        )
        self._means = divide_or_default(residual_sums, self._weight_sums, overall_mean)
        self._inverse_sums = divide_or_default(1, self._weight_sums, 0)
        self.total = base.total + scale * np.einsum("b,b...->...", bin_sizes, self._means)

    def compute_residuals(self, rows: Rows) -> Array:
        if self._scale == 1:
            return self._compute_centered_residuals(rows)
        return self._subtract_bin_values(rows, self._scale * self._means)

    def compute_leverage(self, rows: Rows) -> Array:
        # A cell's leverage is its fraction of the weight in its bin.
        return self._apply_bin_values(
            np.multiply, self._get_weights(rows), self._inverse_sums, rows
        )

    def impute_block(self, user_slice: slice, metric_inputs: Array) -> Array:
        bin_means = self._means[find_bin_indices(metric_inputs, self._bins.edges)]
        imputed_errors: Array = (
            self._base.impute_block(user_slice, metric_inputs) + self._scale * bin_means
        )
        return imputed_errors

    def get_fit_columns(self, rows: Rows) -> FitColumns:
        return FitColumns(
            weight=self._get_weights(rows),
            first_feature=self._compute_centered_residuals(rows),
            bin_index=self._bins.find_indices(rows),
        )

    def compute_fit_slopes(self, means: ObservedMeans) -> FitSlopes:
        # A cell acts on its bin's mean, and that mean on the estimate.
        mean_derivatives = self._scale * (self._bin_fractions[:, None] - means.bin_fractions)
        inverse_sums = self._inverse_sums.reshape(self.bin_count, -1)
        return FitSlopes(first_by_bin=mean_derivatives * inverse_sums)

    def _sum_by_bin(self, rows: Rows) -> Array:
        """The sums of the weights, and of the weighted residuals of the base, in each bin."""
        weights = self._get_weights(rows)
        if rows.count is not None:
            weights = rows.count * weights
        residuals = self._base.compute_residuals(rows)
        return sum_by_group(self._bins.find_indices(rows), self.bin_count, weights, residuals)

    def _compute_centered_residuals(self, rows: Rows) -> Array:
        # Only the latest chunk is cached: each of several fits would keep a column of a whole log.
        residuals = self._latest_residuals.get(rows)
        if residuals is None:
            residuals = self._subtract_bin_values(rows, self._means)
            self._latest_residuals = WeakKeyDictionary({rows: residuals})
        return residuals

    def _subtract_bin_values(self, rows: Rows, table: Array) -> Array:
        return self._apply_bin_values(np.subtract, self._base.compute_residuals(rows), table, rows)

    def _apply_bin_values(
        self, operation: np.ufunc, values: Array, table: Array, rows: Rows
    ) -> Array:
        """`operation` of `values` and the entry of `table` for the bin of each of `rows`."""
        bin_values = get_group_values(table, self._bins.find_indices(rows))
        out = bin_values if bin_values.shape == values.shape else None
        result: Array = operation(values, bin_values, out=out)
        return result
