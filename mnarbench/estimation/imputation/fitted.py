"""The result of fitting an imputation model: ê, and the fit's effect on an interval."""

from typing import NamedTuple

from mnarbench._utils.arrays import Array, Numeric
from mnarbench.estimation.rows import Rows


class FitColumns(NamedTuple):
    """A value for each row, or None for each term that the model lacks.

    Through the fit, a cell's influence on an estimate is `weight` times a linear function of its
    features, whose coefficients are `FitSlopes`. A model has either two features and two
    derivatives, or one feature and bins.

    Attributes:
        weight: The weight in the fit.
        first_feature, second_feature: The values that the fitted parameters average.
        first_derivative, second_derivative: The values whose `ObservedMeans` the slopes need.
        bin_index: The bin whose parameter the cell is fitted to.
    """

    weight: Array | None = None
    first_feature: Array | None = None
    second_feature: Array | None = None
    first_derivative: Array | None = None
    second_derivative: Array | None = None
    bin_index: Array | None = None


NO_FIT_COLUMNS = FitColumns()


class ObservedMeans(NamedTuple):
    """Σo·g·x / D as estimators × trials, where x is a derivative of `FitColumns`.

    Attributes:
        bin_fractions: The same for the indicator of each bin, as estimators × bins × trials.
    """

    first_derivative: Array
    second_derivative: Array
    bin_fractions: Array


class FitSlopes(NamedTuple):
    """The coefficients of the features of `FitColumns`, shaped like `ObservedMeans`."""

    first: Numeric = 0.0
    second: Numeric = 0.0
    first_by_bin: Array | None = None


class FittedImputation:
    """A fitted imputation model. A subclass sets `total` and implements `compute_residuals`.

    The batch caches it, so it must not refer to the batch.

    Attributes:
        total: Σê over all cells.
        is_fitted: Whether `get_fit_columns` and `compute_fit_slopes` are implemented. If not,
            intervals treat ê as fixed.
        bin_count: The number of bins in `get_fit_columns`.
        has_leverage: Whether `compute_leverage` is implemented.
        covers_all_cells: Whether `impute_block` is implemented.
    """

    total: Numeric
    is_fitted = False
    bin_count = 0
    has_leverage = False
    covers_all_cells = False

    def compute_residuals(self, rows: Rows, /) -> Array:
        """δ = e − ê for each of `rows`."""
        raise NotImplementedError

    def compute_imputed_errors(self, rows: Rows) -> Array:
        """ê for each of `rows`."""
        return rows.error - self.compute_residuals(rows)

    def get_fit_columns(self, rows: Rows, /) -> FitColumns:
        """The columns that describe how the cells of `rows` act on the fit, and the fit on them."""
        return NO_FIT_COLUMNS

    def compute_fit_slopes(self, means: ObservedMeans, /) -> FitSlopes:
        """The slopes for the estimates Σê / N + Σo·g·δ / D that have these `means`."""
        raise NotImplementedError

    def compute_leverage(self, rows: Rows, /) -> Array:
        """The leverage of each cell of `rows` on its own ê, from 0 to 1."""
        raise NotImplementedError

    def impute_block(self, user_slice: slice, metric_inputs: Array) -> Array:
        """ê for all cells of the users in `user_slice`, given their `metric_inputs`."""
        raise NotImplementedError


class ScaledImputation(FittedImputation):
    """ê = `scale` times a value for each row. The passes subtract it without an array for δ."""

    scale: Numeric

    def get_unscaled_errors(self, rows: Rows, /) -> Array:
        """ê / `scale` for each of `rows`."""
        raise NotImplementedError

    def compute_residuals(self, rows: Rows) -> Array:
        return rows.error - self.scale * self.get_unscaled_errors(rows)


class _ZeroImputation(FittedImputation):
    """ê = 0."""

    total = 0.0
    covers_all_cells = True

    def compute_residuals(self, rows: Rows) -> Array:
        return rows.error

    def impute_block(self, user_slice: slice, metric_inputs: Array) -> Array:
        return 0 * metric_inputs


ZERO_IMPUTATION: FittedImputation = _ZeroImputation()
