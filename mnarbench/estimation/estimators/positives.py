"""The forms that estimators take where only the positives count: for clicks, and for recall."""

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench.estimation.batch import AllCells, SampleBatch, UnavailableError
from mnarbench.estimation.estimators.base import Estimator, SpecialEstimator
from mnarbench.estimation.estimators.catalogue import Naive
from mnarbench.estimation.estimators.random_sample import Combined
from mnarbench.estimation.linearization import LinearizedEstimate
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import is_pooled_recall
from mnarbench.plugins.plugin import Plugin

UNCLICKED_CELLS = "the cells that were shown and not clicked"
MEAN_OVER_CELLS = "a metric that is a mean over cells, which recall is not"


def adapt_estimator(estimator: Estimator | Plugin, all_cells: AllCells) -> Estimator | Plugin:
    """Return the form of `estimator` for the log and the metric of `all_cells`.

    Raises:
        UnavailableError: If it has none.
    """
    missing_input = find_missing_input(estimator, all_cells.metric, all_cells.positives_only)
    if missing_input is not None:
        raise UnavailableError(missing_input)
    if isinstance(estimator, Plugin) or estimator.reads_random_sample:
        return estimator
    if is_pooled_recall(all_cells.metric):
        return _WeightedRecall() if estimator.weighted else _UnweightedRecall()
    if all_cells.positives_only and isinstance(estimator, Naive):
        return _ClickTotal()
    return estimator


def find_missing_input(
    estimator: Estimator | Plugin, metric: Metric, positives_only: bool
) -> str | None:
    """Return what `estimator` lacks under `metric` on a log that may be `positives_only`."""
    is_recall = is_pooled_recall(metric)
    if isinstance(estimator, Plugin):
        return MEAN_OVER_CELLS if is_recall else None
    if estimator.reads_random_sample:
        fits_ratings = isinstance(estimator, Combined)
    else:
        fits_ratings = estimator.imputes or isinstance(estimator, SpecialEstimator)
    # Σw over the clicks estimates the number of relevant cells, and not that of all cells.
    divides_by_weights = estimator.normalized and estimator.weighted and not is_recall
    if positives_only and (fits_ratings or divides_by_weights):
        return UNCLICKED_CELLS
    if is_recall and (fits_ratings or estimator.limited):
        return MEAN_OVER_CELLS
    return None


class _ClickTotal(Estimator, frozen=True, tag="click total"):
    """Σo·e / N: every cell without a click counts as irrelevant."""

    weighted = False


class _WeightedRecall(SpecialEstimator, frozen=True, tag="weighted recall"):
    """Σo·w·r·[rank ≤ K] / Σo·w·r, which does not depend on the scale of the weights."""

    normalized = True

    def fit(self, batch: SampleBatch) -> LinearizedEstimate:
        return _RecallEstimate(batch, self.weighted)


class _UnweightedRecall(_WeightedRecall, frozen=True, tag="unweighted recall"):
    """The fraction of the logged positives that have a rank."""

    weighted = False


class _RecallEstimate(LinearizedEstimate):
    """The fraction of the positives of `batch` that have a rank, weighted if `is_weighted`."""

    has_leverage = True

    def __init__(self, batch: SampleBatch, is_weighted: bool) -> None:
        self._is_weighted = is_weighted
        self.weight_elasticity = float(is_weighted)
        ranked_weight, total_weight = batch.sum_term(self._sum_weights)
        self._inverse_total = divide_or_default(1.0, total_weight, np.nan)
        self.value = ranked_weight * self._inverse_total

    def compute_leverage(self, rows: Rows) -> Array:
        leverage: Array = self._compute_positive_weights(rows) * self._inverse_total
        return leverage

    def compute_influence(self, rows: Rows) -> Array:
        influence: Array = self.compute_leverage(rows) * ((rows.prediction != 0) - self.value)
        return influence

    def _compute_positive_weights(self, rows: Rows) -> Array:
        return rows.rating * rows.weight if self._is_weighted else rows.rating

    def _sum_weights(self, rows: Rows) -> list[Array]:
        weights = self._compute_positive_weights(rows)
        return [weights[rows.prediction != 0].sum(), weights.sum()]
