"""Targeted DR, which regresses the residuals of the imputation on w − 1."""

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench.estimation.batch import SampleBatch, require_available
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.imputation.fitted import (
    FitColumns,
    FitSlopes,
    FittedImputation,
    ObservedMeans,
)
from mnarbench.estimation.rows import Rows, memoize_method_per_chunk


class TDR(Estimator, frozen=True, tag="TDR"):
    """DR with ê + c·(w − 1) for ê (Li et al. 2023). An oracle where p̂ depends on the rating.

    It sums w over all cells, and the w of an unobserved cell then reveals its rating.
    """

    imputes = True
    reads_all_weights = True

    def fit_imputation(self, batch: SampleBatch) -> FittedImputation:
        return _TargetedImputation(batch.fit_imputation(), batch)


class _TargetedImputation(FittedImputation):
    """ê of `base` plus c·(w − 1), with c fitted to `batch`. Intervals treat c as fixed."""

    def __init__(self, base: FittedImputation, batch: SampleBatch) -> None:
        self._base = base
        self.is_fitted = base.is_fitted
        self.bin_count = base.bin_count
        self.has_leverage = base.has_leverage
        weights = require_available(batch.weights)
        total_weight = require_available(
            weights.sum_all_weights(batch.all_cells.sum_weights),
            "a positive propensity for every cell",
        )
        cross_product, sum_of_squares = batch.sum_term(self._sum_regression_terms)
        self._slope: Array = divide_or_default(cross_product, sum_of_squares, 0)
        self.total = base.total + self._slope * (total_weight - batch.size)

    @memoize_method_per_chunk
    def compute_residuals(self, rows: Rows) -> Array:
        residual: Array = self._base.compute_residuals(rows) - self._slope * (rows.weight - 1)
        return residual

    def get_fit_columns(self, rows: Rows) -> FitColumns:
        return self._base.get_fit_columns(rows)

    def compute_fit_slopes(self, means: ObservedMeans) -> FitSlopes:
        return self._base.compute_fit_slopes(means)

    def compute_leverage(self, rows: Rows) -> Array:
        return self._base.compute_leverage(rows)

    def _sum_regression_terms(self, rows: Rows) -> list[Array]:
        """Σo·(w − 1)·δ and Σo·(w − 1)²."""
        odds = rows.weight - 1
        return [
            rows.sum_product(odds, self._base.compute_residuals(rows)),
            rows.sum_product(odds, odds),
        ]
