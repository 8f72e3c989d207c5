"""Estimates that share their columns, so that one pass computes the variances of all."""

from collections.abc import Sequence

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.engine import passes
from mnarbench.estimation.engine.formula import FormulaResult, SharedFormula
from mnarbench.estimation.engine.lanes import (
    NO_TABLE,
    NO_VALUES,
    Lanes,
    flatten_indices,
    flatten_values,
    get_cell_columns,
)
from mnarbench.estimation.engine.transforms import PASS_THROUGH
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.imputation.fitted import (
    NO_FIT_COLUMNS,
    FitColumns,
    FittedImputation,
    ObservedMeans,
)
from mnarbench.estimation.linearization import LinearizedEstimate
from mnarbench.estimation.rows import Rows


class EstimateGroup:
    """The estimates of `estimators`, with the terms of their influence functions.

    Attributes:
        estimators: The members of the group.
        values: Estimators × trials.
        limiting_biases: The change of each of `values` due to capping or shrinking the weights.
        uses_weights: For each estimator, whether its estimate depends on the weights.
        imputation: The ê that they share.
        has_leverage: Whether `compute_leverage` is implemented.
        weight_elasticity: The factor that turns the direct influence into ∂estimate/∂log w.
        transforms, coefficients: The arguments of the passes, with a last axis of trials.
        estimate: The estimate, if the group is that of an estimator with a formula of its own.
    """

    estimators: Sequence[Estimator]
    values: Array
    limiting_biases: Array
    uses_weights: list[bool]
    imputation: FittedImputation
    has_leverage: bool
    weight_elasticity: Array | None = None
    transforms: tuple[Array, Array]
    coefficients: Array
    estimate: LinearizedEstimate | None = None
    _bin_slopes = NO_TABLE

    def compute_leverage(self, rows: Rows) -> Array:
        """The leverage of each cell of `rows` on a fitted mean."""
        raise NotImplementedError

    def get_cell_columns(self, rows: Rows) -> tuple[Array, ...]:
        """The argument `cells` of the passes."""
        raise NotImplementedError

    def get_fit_arguments(self, rows: Rows) -> tuple[Array, ...]:
        """The argument `fit` of the passes."""
        columns = self._get_fit_columns(rows)
        return (
            flatten_values(rows, columns.weight),
            flatten_values(rows, columns.first_feature),
            flatten_values(rows, columns.second_feature),
            flatten_indices(rows, columns.bin_index),
            self._bin_slopes,
        )

    def _get_fit_columns(self, rows: Rows) -> FitColumns:
        return NO_FIT_COLUMNS


class SingleGroup(EstimateGroup):
    """The `estimate` of an `estimator` with a formula of its own, whose influence acts as δ."""

    estimate: LinearizedEstimate

    def __init__(self, estimator: Estimator, estimate: LinearizedEstimate) -> None:
        self.estimators = [estimator]
        self.estimate = estimate
        self.values = np.reshape(estimate.value, (1, -1))
        self.limiting_biases = np.zeros_like(self.values)
        self.uses_weights = [estimate.uses_log and estimator.weighted]
        self.imputation = estimate.imputation
        self.has_leverage = estimate.has_leverage
        self.weight_elasticity = np.asarray(estimate.weight_elasticity)
        self.transforms = PASS_THROUGH
        self.coefficients = np.zeros((passes.COEFFICIENT_COUNT, *self.values.shape))
        self.coefficients[passes.SCALE] = 1

    def get_cell_columns(self, rows: Rows) -> tuple[Array, ...]:
        return *get_cell_columns(rows, self.estimate.compute_influence(rows)), NO_VALUES, NO_VALUES

    def compute_leverage(self, rows: Rows) -> Array:
        return self.estimate.compute_leverage(rows)


class FormulaGroup(EstimateGroup):
    """The shared formula of `estimators` on `batch`, with ê from `imputation`."""

    def __init__(
        self,
        estimators: Sequence[Estimator],
        imputation: FittedImputation,
        batch: SampleBatch,
        lanes: Lanes,
    ) -> None:
        formula = SharedFormula(estimators, imputation, lanes, is_linearized=True)
        for rows in batch.chunks:
            formula.add_chunk(rows)
        result = formula.compute_result(batch.size)
        self._formula = formula
        self.estimators = estimators
        self.imputation = imputation
        self.has_leverage = imputation.has_leverage
        self.transforms = formula.transforms
        self.values = result.values
        self.limiting_biases = result.limiting_biases
        self.coefficients = result.coefficients
        self.uses_weights = [estimator.weighted or imputation.is_fitted for estimator in estimators]
        if imputation.is_fitted:
            self._set_fit_slopes(result)

    @np.errstate(invalid="ignore")  # A self-normalized estimate without cells is NaN.
    def _set_fit_slopes(self, result: FormulaResult) -> None:
        inverse_denominator = result.coefficients[passes.SCALE]
        observed_means = ObservedMeans(
            result.sums[passes.FIRST_DERIVATIVE_SUM] * inverse_denominator,
            result.sums[passes.SECOND_DERIVATIVE_SUM] * inverse_denominator,
            result.bin_sums * inverse_denominator[:, None],
        )
        slopes = self.imputation.compute_fit_slopes(observed_means)
        self.coefficients[passes.FIRST_SLOPE] = slopes.first
        self.coefficients[passes.SECOND_SLOPE] = slopes.second
        if slopes.first_by_bin is not None:
            bin_slopes = slopes.first_by_bin.reshape(len(self.estimators), -1)
            self._bin_slopes = np.ascontiguousarray(bin_slopes)

    def get_cell_columns(self, rows: Rows) -> tuple[Array, ...]:
        return self._formula.get_cell_columns(rows)

    def compute_leverage(self, rows: Rows) -> Array:
        return self.imputation.compute_leverage(rows)

    def _get_fit_columns(self, rows: Rows) -> FitColumns:
        return self.imputation.get_fit_columns(rows)
