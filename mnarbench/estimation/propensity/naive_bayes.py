"""Propensities that depend on the rating, estimated with a random sample."""

from collections.abc import Sequence

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench._utils.config import PositiveInt
from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.grouping import find_bin_indices, get_group_values
from mnarbench.estimation.propensity.base import PropensityModel, replace_zero_counts
from mnarbench.estimation.propensity.weights import (
    Adjustment,
    AdjustmentColumns,
    Effects,
    FittedPropensity,
)
from mnarbench.estimation.rows import (
    Detail,
    Rows,
    memoize_method_per_chunk,
)

MAX_RATING_VALUES = 256


class NaiveBayesPropensity(PropensityModel, frozen=True, tag="naive-bayes"):
    """p̂ = P(r | o)·P(o) / P(r), with P(r) estimated from a random sample of `sample` ratings."""

    required_detail = Detail.MOMENTS
    has_limit = True
    reads_rating = True

    sample: PositiveInt = 1000

    def fit(self, batch: SampleBatch) -> FittedPropensity:
        if batch.random_sample is None:
            raise InputError(
                t"naive Bayes needs ratings of items drawn at random: "
                t"give {Parameter('random_sample')}"
            )
        rating_values, sample_counts = batch.random_sample.get_counts()
        if len(rating_values) > MAX_RATING_VALUES:
            raise InputError(
                f"naive Bayes needs ratings on a scale of at most {MAX_RATING_VALUES} values, "
                f"and these have {len(rating_values):,}. Use logistic or popularity."
            )
        return _RatingWeights(batch, rating_values, sample_counts).clip_weights()


class _RatingWeights(FittedPropensity):
    """w = N·P(r) / (the number of observed cells with the rating r).

    Args:
        batch: The observed cells.
        rating_values: The distinct ratings, in ascending order.
        sample_counts: The number of cells with each of them in the random sample.
    """

    def __init__(self, batch: SampleBatch, rating_values: Array, sample_counts: Array) -> None:
        self._rating_values = rating_values
        observed_counts = batch.sum_term(self._count_by_rating)
        sample_counts = sample_counts.reshape(np.shape(observed_counts))
        sample_size = sample_counts.sum(axis=0)
        # Laplace smoothing gives a finite propensity to a rating that is missing from the sample.
        probabilities = (sample_counts + 1) / (sample_size + len(rating_values))
        self._weight_by_rating = batch.size * probabilities / replace_zero_counts(observed_counts)
        self.adjustment = _RatingAdjustment(
            rating_values, observed_counts, probabilities, sample_size
        )

    def compute_weights(self, rows: Rows) -> Array:
        indices = find_bin_indices(rows.rating, self._rating_values[1:])
        return get_group_values(self._weight_by_rating, indices)

    def _count_by_rating(self, rows: Rows) -> Array:
        indices = find_bin_indices(rows.rating, self._rating_values[1:])
        return rows.sum_by_group(indices, len(self._rating_values))


class _RatingAdjustment(Adjustment):
    """log w = log P(r) − log(the number observed), so both samples influence an estimate.

    Args:
        rating_values: The distinct ratings, in ascending order.
        observed_counts: The number of observed cells with each.
        probabilities: P(r) for each.
        sample_size: The size of the random sample.
    """

    def __init__(
        self, rating_values: Array, observed_counts: Array, probabilities: Array, sample_size: Array
    ) -> None:
        self._rating_values = rating_values
        self.table_sizes = (len(rating_values),)
        shape = (len(rating_values), -1, 1)  # ratings × trials × estimators
        self._observed_counts = observed_counts.reshape(shape)
        self._probabilities = probabilities.reshape(shape)
        self._probability_stds = np.sqrt(probabilities / sample_size).reshape(shape)

    @memoize_method_per_chunk
    def get_columns(self, rows: Rows) -> AdjustmentColumns:
        return AdjustmentColumns(find_bin_indices(rows.rating, self._rating_values[1:]))

    def compute_effects(self, sums: Array, tables: Sequence[Array]) -> Effects:
        (gradients,) = tables
        log_influence = -divide_or_default(gradients, self._observed_counts, 0)
        probability_gradients = gradients / self._probabilities - gradients.sum(axis=0)
        sample_influence = self._probability_stds * probability_gradients
        return Effects(tables=[log_influence], external_influence=sample_influence)
