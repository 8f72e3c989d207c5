"""The model of every cell's rating, from which the estimator Combined imputes errors."""

from collections.abc import Sequence

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.batch import RatedCells, SampleBatch, require_available
from mnarbench.estimation.grouping import to_column
from mnarbench.estimation.imputation.error_pairs import AdditiveRatings, ErrorPairs
from mnarbench.estimation.imputation.regression import (
    RATING_PRIOR_COUNT,
    LinearRegression,
    Offsets,
)
from mnarbench.estimation.matrices import LazyMatrix


class FittedRatingModel:
    """A model of every cell's rating, fitted to the log and recalibrated on a random sample.

    The log gives two features: a regression on all models' predictions, and the sum of a user and
    an item offset. The ratings of the random sample are then regressed on those two.

    Args:
        batches: The log with each model's predictions.
        sample: The cells of the random sample.

    Attributes:
        sample_ratings: The fitted rating of each cell of `sample`.
    """

    def __init__(self, batches: Sequence[SampleBatch], sample: RatedCells) -> None:
        log = batches[0].cells
        all_cells = batches[0].all_cells
        self._excluded = all_cells.excluded
        # Top-K lists leave most cells without a prediction, so they are not used as features.
        complete_batches = [batch for batch in batches if batch.all_cells.prediction_stats]
        matrices = [require_available(batch.all_cells.predictions) for batch in complete_batches]
        predictions = [
            to_column(batch.concatenate_term(batch.get_predictions)) for batch in complete_batches
        ]
        rating = to_column(log.rating)
        column = np.ones(len(rating))  # It holds the weights, and then the residuals.
        log_regression = LinearRegression.fit(rating, predictions, column)
        log_regression.compute_residuals(rating, predictions, out=column)
        offsets = Offsets(log, all_cells.shape, column, RATING_PRIOR_COUNT)

        sample_predictions = [matrix.get_entries(sample.user, sample.item) for matrix in matrices]
        linear_rating = np.full(len(sample.rating), log_regression.intercept)
        for slope, prediction in zip(log_regression.slopes, sample_predictions, strict=True):
            linear_rating += slope * prediction
        features = [linear_rating, offsets.user[sample.user] + offsets.item[sample.item]]
        intercept, (linear_slope, offset_slope) = LinearRegression.fit(
            to_column(sample.rating), features, np.ones(len(sample.rating))
        )

        # Both regressions are linear, so their composition is additive too.
        intercept += linear_slope * log_regression.intercept
        min_rating = min(rating.min(), sample.rating.min())
        max_rating = max(rating.max(), sample.rating.max())
        self._ratings = AdditiveRatings(
            matrices,
            linear_slope * log_regression.slopes,
            intercept + offset_slope * offsets.user,
            offset_slope * offsets.item,
            (min_rating, max_rating),
        )
        self.sample_ratings = self._ratings.get_entries(sample.user, sample.item)
        residual_std = float(np.std(sample.rating - self.sample_ratings))
        self._error_pairs = ErrorPairs(all_cells.metric, residual_std)

    def impute_errors(self, metric_input: Array, rating: Array) -> Array:
        """ê: the mean of the errors at one residual standard deviation around `rating`."""
        lower_error, upper_error = self._error_pairs.compute_errors(metric_input, rating)
        imputed_errors: Array = (lower_error + upper_error) / 2
        return imputed_errors

    def sum_imputed_errors_by_user(self, input_matrices: Sequence[LazyMatrix]) -> Array:
        """Σê as models × users, given each model's metric inputs in `input_matrices`."""
        sums = self._error_pairs.sum_by_user(input_matrices, self._ratings, self._excluded)
        totals: Array = (sums[..., 0] + sums[..., 1]) / 2
        return totals
