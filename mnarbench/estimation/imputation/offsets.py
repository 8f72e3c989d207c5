"""Imputation from user and item offsets of the rating and of the error."""

import math
from functools import partial
from operator import attrgetter

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.batch import SampleBatch, require_available
from mnarbench.estimation.grouping import to_column, to_index_column
from mnarbench.estimation.imputation.base import ImputationModel
from mnarbench.estimation.imputation.bins import FittedBinMeans, get_bins
from mnarbench.estimation.imputation.error_pairs import AdditiveRatings, ErrorPairs
from mnarbench.estimation.imputation.fitted import ZERO_IMPUTATION, FittedImputation
from mnarbench.estimation.imputation.regression import (
    ERROR_PRIOR_COUNT,
    RATING_PRIOR_COUNT,
    LinearRegression,
    Offsets,
)
from mnarbench.estimation.rows import RowFunction, Rows

MAX_BINS = 10
MIN_CELLS_PER_BIN = 100


class CrossFittedOffsets(ImputationModel, frozen=True, tag="offsets"):
    """ê is a regression on bins of the prediction and on cross-fitted user and item offsets.

    The bins hold equal fractions of all cells, and there is one for every 100 logged cells, up to
    10. With fewer than 100 logged cells, ê is the weighted mean error.
    """

    def fit(self, batch: SampleBatch, get_weights: RowFunction) -> FittedImputation:
        stats = require_available(batch.all_cells.stats)
        logged_count = len(batch.cells.user)
        bin_count = min(MAX_BINS, max(logged_count // MIN_CELLS_PER_BIN, 1))
        edges = stats.compute_quantile_edges(bin_count)

        informative_count = logged_count
        if batch.all_cells.is_ranked:
            # Only the cells that have a rank carry information about the slopes.
            informative_count = int(batch.sum_term(_count_ranked_cells))
        base = ZERO_IMPUTATION
        if informative_count >= MIN_CELLS_PER_BIN:
            base = batch.get_or_compute("offsets", partial(_OffsetRegression, batch, edges))
        return FittedBinMeans(batch, get_weights, edges, base)


def _count_ranked_cells(rows: Rows) -> int:
    return int(np.count_nonzero(rows.prediction != 0))


class _OffsetRegression(FittedImputation):
    """The regression of the errors of `batch` on three features, within the bins of `edges`.

    Two features are the errors at an estimated rating, minus and plus its residual standard
    deviation. That rating is linear in the prediction, plus offsets of the user and the item. The
    third is the sum of the user's and the item's offset of the error itself.

    The features of a logged cell are fitted without that cell, also in `total`, so that DR is
    unbiased. All steps of the fit share three columns, of which only the residuals are kept.
    """

    covers_all_cells = True

    def __init__(self, batch: SampleBatch, edges: Array) -> None:
        weight = to_column(batch.concatenate_term(attrgetter("weight")))
        metric_input = to_column(batch.concatenate_term(attrgetter("prediction")))
        error = to_column(batch.concatenate_term(attrgetter("error")))
        features = np.empty(len(error)), np.empty(len(error)), np.empty(len(error))
        error_sums = self._fit_ratings(batch, metric_input, weight, features)
        offset_sum = self._fit_error_offsets(batch, metric_input, error, weight, features[0])

        bin_indices = to_index_column(batch.concatenate_term(get_bins(batch, edges).find_indices))
        regression = LinearRegression.fit_within_bins(error, features, weight, bin_indices)
        self._slopes = regression.slopes
        self._residuals = regression.compute_residuals(error, features, out=features[0])
        self.total = self._slopes @ [offset_sum, *error_sums]

    def compute_residuals(self, rows: Rows) -> Array:
        return self._residuals[rows.span]

    def impute_block(self, user_slice: slice, metric_inputs: Array) -> Array:
        errors = self._error_pairs.compute_errors(metric_inputs, self._ratings.get_rows(user_slice))
        offsets = self._user_error_offsets[user_slice, None] + self._item_error_offsets
        return np.tensordot(self._slopes, [offsets, *errors], 1)

    def _fit_ratings(
        self,
        batch: SampleBatch,
        metric_input: Array,
        weight: Array,
        out: tuple[Array, Array, Array],
    ) -> Array:
        """Fit the estimated rating, and return the sums over all cells of both errors around it.

        `out` receives the rating without its offsets, and both errors of the logged cells.
        """
        all_cells = batch.all_cells
        rating = to_column(batch.cells.rating)
        matrices = []
        predictions = []
        # Top-K lists leave most cells without a prediction, so only an intercept is fitted then.
        if all_cells.prediction_stats:
            matrices.append(require_available(all_cells.predictions))
            if all_cells.is_ranked:
                predictions.append(to_column(batch.concatenate_term(batch.get_predictions)))
            else:
                predictions.append(metric_input)
        regression = LinearRegression.fit(rating, predictions, weight)
        residuals = regression.compute_residuals(rating, predictions, out[0])
        offsets = Offsets(batch.cells, all_cells.shape, residuals, RATING_PRIOR_COUNT)
        variance = offsets.estimate_ratings(rating, weight, out)
        user_terms = regression.intercept + offsets.user
        self._ratings = AdditiveRatings(matrices, regression.slopes, user_terms, offsets.item)
        self._error_pairs = ErrorPairs(all_cells.metric, math.sqrt(variance))

        _, in_sample, leave_one_out = out
        metric_inputs = require_available(all_cells.metric_inputs)
        sums = self._error_pairs.sum_all_cells(metric_inputs, self._ratings, all_cells.excluded)
        sums -= self._error_pairs.fill_errors(metric_input, in_sample, in_sample, in_sample)
        sums += self._error_pairs.fill_errors(metric_input, leave_one_out, *out[1:])
        return sums

    def _fit_error_offsets(
        self, batch: SampleBatch, metric_input: Array, error: Array, weight: Array, column: Array
    ) -> float:
        """Fit the offsets of `error`, and return their sum over all cells.

        `column` holds the rating without its offsets, through which a cell's rating would leak
        into its own features. It receives the error offsets of the logged cells.
        """
        all_cells = batch.all_cells
        ErrorPairs(all_cells.metric, 0.0).fill_errors(metric_input, column, column, column)
        features = [metric_input, column]
        LinearRegression.fit(error, features, weight).compute_residuals(error, features, column)
        offsets = Offsets(batch.cells, all_cells.shape, column, ERROR_PRIOR_COUNT)
        self._user_error_offsets = offsets.user
        self._item_error_offsets = offsets.item

        user_count, item_count = all_cells.shape
        total: float = item_count * offsets.user.sum() + user_count * offsets.item.sum()
        user, item = all_cells.excluded
        total -= offsets.user[user].sum() + offsets.item[item].sum() + offsets.logged_sum
        return float(total + offsets.replace_by_leave_one_out(column))
