"""Estimators that read a random sample, and so are valid whatever the propensities are."""

from collections.abc import Sequence

import numpy as np

from mnarbench._utils.arrays import Array, Numeric, divide_or_default
from mnarbench._utils.stats import compute_t_ratio
from mnarbench.estimation.batch import SampleBatch, UnavailableError, require_available
from mnarbench.estimation.clusters import find_clusters
from mnarbench.estimation.estimators.base import SpecialEstimator
from mnarbench.estimation.estimators.rating_model import FittedRatingModel
from mnarbench.estimation.linearization import LinearizedEstimate
from mnarbench.estimation.rows import Detail, Rows
from mnarbench.metrics.ranking import is_pooled_recall

MIN_REGRESSION_CELLS = 30  # With fewer, the slopes add more variance than they remove.
# Combined fits an intercept and two slopes to the random sample, and then the mean residual.
COMBINED_PARAMETER_COUNT = 4


class SampleMean(SpecialEstimator, frozen=True, tag="Random sample"):
    """The mean error of a random sample, without the log."""

    required_detail = Detail.IDS
    weighted = False
    reads_random_sample = True

    def fit(self, batch: SampleBatch) -> LinearizedEstimate:
        return _RandomSampleEstimate(batch, _get_sample_inputs(batch), parameter_count=1)


class Combined(SampleMean, frozen=True, tag="Combined"):
    """Errors imputed from the log on all cells, corrected by their residuals in a random sample.

    All models share one rating model, so that it cancels in their differences where they agree.
    """

    def fit_all(self, batches: Sequence[SampleBatch]) -> list[LinearizedEstimate]:
        first_batch = batches[0]
        random_sample = require_available(first_batch.random_sample, "a random sample")
        if random_sample.is_log:
            raise UnavailableError("a log besides the random sample")
        sample = random_sample.get_cells()
        input_matrices = [require_available(batch.all_cells.metric_inputs) for batch in batches]
        if min(len(sample.rating), len(first_batch.cells.rating)) < MIN_REGRESSION_CELLS:
            return super().fit_all(batches)

        rating_model = FittedRatingModel(batches, sample)
        user_totals = rating_model.sum_imputed_errors_by_user(input_matrices)
        estimates: list[LinearizedEstimate] = []
        for batch, totals in zip(batches, user_totals, strict=True):
            metric_input = _get_sample_inputs(batch)
            imputed_errors = rating_model.impute_errors(metric_input, rating_model.sample_ratings)
            estimates.append(
                _RandomSampleEstimate(
                    batch,
                    metric_input,
                    COMBINED_PARAMETER_COUNT,
                    imputed_errors,
                    totals / batch.size,
                )
            )
        return estimates


def _get_sample_inputs(batch: SampleBatch) -> Array:
    """The metric's input for each cell of the random sample of `batch`."""
    sample = require_available(batch.random_sample, "a random sample")
    if sample.prediction is not None:
        return sample.prediction
    if not len(sample.get_cells().rating):
        raise UnavailableError("a random sample that is not empty")
    matrix = require_available(batch.all_cells.metric_inputs, "a prediction for each sampled cell")
    cells = sample.get_cells()
    return matrix.get_entries(cells.user, cells.item)


class _RandomSampleEstimate(LinearizedEstimate):
    """The mean residual of the random sample, plus the mean imputed error of all cells.

    That mean is a ratio, Σ(e − ê)/π over Σx/π, times the known mean of x over all cells. For a
    uniform sample x and π are constant. For a designed one x is the rank weight, if there is one,
    so that the random number of sampled cells adds no variance. For recall x is the label.

    Args:
        batch: Holds the random sample.
        metric_input: The metric's input for each sampled cell.
        parameter_count: The number of parameters that were fitted to the sample.
        imputed_errors: ê of each sampled cell.
        user_terms: Each user's contribution to Σê / N, or None if ê = 0.
    """

    def __init__(
        self,
        batch: SampleBatch,
        metric_input: Array,
        parameter_count: int,
        imputed_errors: Numeric = 0.0,
        user_terms: Array | None = None,
    ) -> None:
        random_sample = require_available(batch.random_sample)
        sample = random_sample.get_cells()
        if user_terms is None:
            user_terms = np.zeros(batch.all_cells.shape[0])
        # Sampled users outside the population have negative indices. They are appended to it.
        self._user = sample.user
        if sample.user.min() < 0:
            is_unknown = sample.user < 0
            unknown_users, indices = np.unique(sample.user[is_unknown], return_inverse=True)
            self._user = sample.user.astype(np.int64)
            self._user[is_unknown] = len(user_terms) + indices
            user_terms = np.append(user_terms, np.zeros(len(unknown_users)))
        self._user_terms = user_terms
        self._item_clusters = find_clusters(sample.item, batch.all_cells.shape[1])
        self._is_designed = random_sample.get_probabilities is not None
        probabilities = np.ones(len(sample.rating))
        if random_sample.get_probabilities is not None:
            probabilities = random_sample.get_probabilities()
        rows = Rows(batch.all_cells.metric, sample.rating, metric_input, probabilities)
        self.sample_rows = rows

        residuals, auxiliary, auxiliary_mean = self._select_ratio_terms(batch, rows, imputed_errors)
        inverse_total = divide_or_default(1.0, float(auxiliary @ rows.weight), np.nan)
        ratio = residuals @ rows.weight * inverse_total
        self.value = np.add(ratio * auxiliary_mean, user_terms.sum())

        self._degrees_of_freedom: float = len(residuals) - parameter_count
        correction = divide_or_default(float(len(residuals)), self._degrees_of_freedom, np.nan)
        scale = np.sqrt(abs(correction)) * auxiliary_mean * inverse_total
        self._cell_influence = scale * rows.weight * (residuals - ratio * auxiliary)

    def _select_ratio_terms(
        self, batch: SampleBatch, rows: Rows, imputed_errors: Numeric
    ) -> tuple[Array, Array, float]:
        """The numerator's term and x for each of `rows`, and the mean of x over all cells."""
        all_cells = batch.all_cells
        if is_pooled_recall(all_cells.metric):
            if self._is_designed:
                raise UnavailableError("a uniform sample, which reaches the unranked positives too")
            return rows.rating * (rows.prediction != 0), rows.rating, 1.0
        residuals = rows.error - imputed_errors
        if self._is_designed and all_cells.is_ranked:
            return residuals, rows.prediction, all_cells.mean_rank_weight
        return residuals, np.ones(len(residuals)), 1.0

    def compute_external_influence(self, by_user: bool) -> Array:
        """The influences of the cells, of their users and of their items.

        The variance is that by user and that by item, each for its fraction of excess pairs, and
        that by cell for any rest.
        """
        if self._is_designed and not by_user:
            assert self.sample_rows is not None
            t_ratio = compute_t_ratio(self._degrees_of_freedom)
            variance_factors = 1 - self.sample_rows.propensity
            return np.asarray(np.sqrt(variance_factors) * self._cell_influence * t_ratio)
        items = self._item_clusters
        if by_user:
            user_count = len(np.unique(self._user))
            correction = divide_or_default(user_count, user_count - 1, 1)
            influences = [np.sqrt(correction) * self._sum_influence_by_user()]
            user_degrees_of_freedom = user_count - 1.0
        else:
            users = find_clusters(self._user, len(self._user_terms))
            cell_fraction = max(1 - users.excess_fraction - items.excess_fraction, 0)
            influences = [
                np.sqrt(cell_fraction) * self._cell_influence,
                users.sum_influence(self._cell_influence),
            ]
            user_degrees_of_freedom = users.degrees_of_freedom
        influences.append(items.sum_influence(self._cell_influence))
        degrees_of_freedom = min(
            self._degrees_of_freedom, user_degrees_of_freedom, items.degrees_of_freedom
        )
        influence: Array = np.concatenate(influences) * compute_t_ratio(degrees_of_freedom)
        return influence

    def _sum_influence_by_user(self) -> Array:
        influence: Array = np.bincount(self._user, self._cell_influence, len(self._user_terms))
        influence += self._user_terms - self._user_terms.mean()
        return influence
