"""The imputation model that gives every cell the same rating γ, and scales its error by ω."""

from typing import Literal

import numpy as np

from mnarbench._utils.arrays import Array, Numeric, divide_or_default
from mnarbench._utils.config import NonNegative, Real
from mnarbench.errors import InputError
from mnarbench.estimation.batch import SampleBatch, require_available
from mnarbench.estimation.imputation.base import ImputationModel
from mnarbench.estimation.imputation.fitted import (
    FitColumns,
    FitSlopes,
    FittedImputation,
    ObservedMeans,
    ScaledImputation,
)
from mnarbench.estimation.rows import (
    Detail,
    RowFunction,
    Rows,
    memoize_method_per_chunk,
)


class Steck(ImputationModel, frozen=True, tag="steck"):
    """ê = ω·loss(r̂, γ) (Steck 2010).

    Attributes:
        omega: ω, or "fitted" for Σo·w·e / Σloss(r̂, γ).
        gamma: γ, or "fitted" for Σo·w·r / N, or "prediction" for the weighted mean prediction of
            the observed cells, as in Guo et al. (2021).
    """

    required_detail = Detail.MOMENTS
    has_limit = True

    omega: NonNegative | Literal["fitted"] = "fitted"
    gamma: Real | Literal["fitted", "prediction"] = "fitted"

    def fit(self, batch: SampleBatch, get_weights: RowFunction) -> FittedImputation:
        return _FittedSteck(self, batch, get_weights)


class _FittedSteck(ScaledImputation):
    """`model`, fitted to `batch` with the weights that `get_weights` returns."""

    is_fitted = True
    covers_all_cells = True

    def __init__(self, model: Steck, batch: SampleBatch, get_weights: RowFunction) -> None:
        self._stats = require_available(batch.all_cells.stats)
        self._metric = batch.all_cells.metric
        self._size = batch.size
        self._get_weights = get_weights
        self._fits_omega = model.omega == "fitted"
        self._fits_gamma = isinstance(model.gamma, str)
        self._averages_predictions = model.gamma == "prediction"
        if self._averages_predictions and batch.all_cells.is_ranked:
            raise InputError(
                f'imputation.gamma = "prediction" is undefined for {self._metric.title}'
            )

        self._weight_sum, value_sum, self._error_sum = batch.sum_term(self._sum_moments)
        if self._fits_gamma:
            self._gamma = self._divide_by_gamma_denominator(value_sum)
        else:
            self._gamma = np.full_like(value_sum, model.gamma)
        self._gamma_step = 1e-4 * np.maximum(np.abs(self._gamma), 0.01)
        self._unscaled_total = self._stats.compute_total_error(self._metric, self._gamma)
        if isinstance(model.omega, str):
            self.scale = divide_or_default(self._error_sum, self._unscaled_total, 0)
        else:
            self.scale = model.omega
        self.total = self.scale * self._unscaled_total

    def impute_block(self, user_slice: slice, metric_inputs: Array) -> Array:
        return self.scale * self._metric.value(metric_inputs, self._gamma)

    @memoize_method_per_chunk
    def get_fit_columns(self, rows: Rows) -> FitColumns:
        gamma_feature = rows.prediction - self._gamma if self._averages_predictions else rows.rating
        return FitColumns(
            weight=self._get_weights(rows),
            first_feature=gamma_feature,
            second_feature=rows.error,
            first_derivative=self.get_unscaled_errors(rows),
            second_derivative=rows.compute_errors(self._gamma + self._gamma_step),
        )

    def compute_fit_slopes(self, means: ObservedMeans) -> FitSlopes:
        scale_derivative = self._compute_scale_derivative(
            self._unscaled_total, means.first_derivative
        )
        gamma_slope: Numeric = 0.0
        if self._fits_gamma:
            # The estimate is linear in the scale, so its derivative with respect to γ is the scale
            # times a finite difference of `scale_derivative`.
            step = self._gamma_step
            shifted_total = self._stats.compute_total_error(self._metric, self._gamma + step)
            shifted_derivative = self._compute_scale_derivative(
                shifted_total, means.second_derivative
            )
            scale = self._error_sum if self._fits_omega else self.scale
            gamma_derivative = (shifted_derivative - scale_derivative) / step * scale
            gamma_slope = self._divide_by_gamma_denominator(gamma_derivative)
        return FitSlopes(gamma_slope, scale_derivative if self._fits_omega else 0.0)

    def _compute_scale_derivative(self, unscaled_total: Array, observed_mean: Array) -> Array:
        """An estimate's derivative with respect to ω or, if that is fitted, to Σo·w·e."""
        derivative: Array = unscaled_total / self._size - observed_mean
        if self._fits_omega:
            return divide_or_default(derivative, unscaled_total, 0)
        return derivative

    def _sum_moments(self, rows: Rows) -> list[Array]:
        """Σw, the weighted sum of the values that γ averages, and Σw·e."""
        weight = self._get_weights(rows)
        values = rows.prediction if self._averages_predictions else rows.rating
        return [
            rows.sum_product(weight),
            rows.sum_product(weight, values),
            rows.sum_product(weight, rows.error),
        ]

    def _divide_by_gamma_denominator(self, numerator: Array) -> Array:
        """`numerator` / Σw if γ is the mean prediction, and otherwise `numerator` / N."""
        if self._averages_predictions:
            quotient: Array = divide_or_default(numerator, self._weight_sum, 0)
            return quotient
        return numerator / self._size

    @memoize_method_per_chunk
    def get_unscaled_errors(self, rows: Rows) -> Array:
        """loss(r̂, γ)."""
        return rows.compute_errors(self._gamma)
