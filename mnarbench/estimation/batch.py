"""The input of the pipeline: the observed cells, and the information about all cells."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple, Protocol, Self

from mnarbench._utils.arrays import Array, Numeric, divide_or_default
from mnarbench._utils.cache import LockingCache
from mnarbench.estimation.imputation.fitted import FittedImputation
from mnarbench.estimation.matrices import NO_CELLS, CellIndices, LazyMatrix
from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.estimation.propensity.weights import FittedPropensity
from mnarbench.estimation.rows import (
    ChunkTerm,
    LazyChunks,
    RowChunks,
    RowFunction,
    Rows,
    concatenate_chunks,
    map_chunks,
    memoize_per_chunk,
    sum_over_chunks,
)
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import RankingMetric

BATCH_CACHE_CAPACITY = 10_000  # so large that nothing is evicted in practice


class UnavailableError(Exception):
    """An estimator requires an input that this log or study lacks. `args[0]` describes it."""

    def __str__(self) -> str:
        return f"it needs {super().__str__()}"


def require_available[T](value: T | None, description: str = "a prediction for every cell") -> T:
    """Return `value`, or raise an `UnavailableError` with `description` if it is None."""
    if value is None:
        raise UnavailableError(description)
    return value


class RatedCells(NamedTuple):
    """Cells with their ratings. User and item indices start at 0."""

    user: Array
    item: Array
    rating: Array


class RandomSample(NamedTuple):
    """Ratings of cells that were drawn at random, independently of the log.

    Attributes:
        get_counts: Returns the distinct ratings, and the number of sampled cells with each.
        get_cells: Returns the sampled cells. It is called only if a component requires their ids.
        prediction: The prediction for each sampled cell, if `AllCells.predictions` is None.
        is_log: Whether the log consists of these same cells, because it had no other usable ones.
        get_probabilities: Returns each cell's inclusion probability, or is None if the cells were
            drawn uniformly.
    """

    get_counts: Callable[[], tuple[Array, Array]]
    get_cells: Callable[[], RatedCells]
    prediction: Array | None = None
    is_log: bool = False
    get_probabilities: Callable[[], Array] | None = None


class GroundTruth(NamedTuple):
    """Information about unobserved ratings. Only a component marked as an oracle receives it.

    Attributes:
        total_error: Σe over all cells.
        omega: The fraction of the true error that DR-oracle imputes in this scenario.
        get_ratings: Returns all ratings as a users × items array.
    """

    total_error: float
    omega: float
    get_ratings: Callable[[], Array]


@dataclass(frozen=True)
class AllCells:
    """The information about the population, and one model on it, that requires no rating.

    Attributes:
        shape: The numbers of users and items.
        metric: The metric to estimate.
        predictions: The model's predictions, if it has one for every cell.
        metric_inputs: The first argument of `metric.value`: predictions, or their rank weights.
        stats: Statistics of `metric_inputs`.
        prediction_stats: Statistics of `predictions`.
        features: The user features and the item features, with a row for each user or item.
        get_rows: Returns all cells in row-major order with their input propensities, if known.
        sum_weights: Returns Σw over all cells, given a function that computes w for a chunk.
        weights_leak_ratings: Whether the weight of an unobserved cell reveals its rating.
        excluded: The cells that are not in the population. The matrices have entries for them,
            but `size`, the statistics and every sum over all cells omit them.
        positives_only: Whether a cell is observed only if its label is 1. Its propensity is then
            that of being exposed.
    """

    shape: tuple[int, int]
    metric: Metric
    predictions: LazyMatrix | None = None
    metric_inputs: LazyMatrix | None = None
    stats: PredictionStats | None = None
    prediction_stats: PredictionStats | None = None
    features: tuple[Array | None, Array | None] = (None, None)
    get_rows: Callable[[], Rows] | None = None
    sum_weights: Callable[[RowFunction], Numeric] | None = None
    weights_leak_ratings: bool = False
    excluded: CellIndices = NO_CELLS
    positives_only: bool = False

    @property
    def size(self) -> int:
        """N, the number of all cells."""
        return self.shape[0] * self.shape[1] - len(self.excluded.user)

    @property
    def is_ranked(self) -> bool:
        """Whether the metric's inputs are rank weights rather than predictions."""
        return isinstance(self.metric, RankingMetric)

    @property
    def mean_rank_weight(self) -> float:
        """The mean of the rank weights over all cells: the metric's value if all ratings are 1."""
        stats = require_available(self.stats)
        return float(stats.compute_total_error(self.metric, 1.0)) / self.size


class Imputer(Protocol):
    """The part of an imputation model that a batch calls."""

    def fit(self, batch: SampleBatch, get_weights: RowFunction) -> FittedImputation:
        """Fit ê to `batch`, with the regression weights that `get_weights` returns."""


@dataclass
class SampleBatch:
    """One sample, or the samples of many trials along axis 1.

    Attributes:
        chunks: The observed cells.
        all_cells: The information about all cells.
        imputation: The model of ê.
        get_cells: Returns the observed cells with their ids, if a component requires those.
        random_sample: The random sample, if there is one.
        weights: The fitted propensity model that `with_weights` has applied to `chunks`.
        truth: None unless the estimator is an oracle.
    """

    chunks: RowChunks
    all_cells: AllCells
    imputation: Imputer
    get_cells: Callable[[], RatedCells] | None = None
    random_sample: RandomSample | None = None
    weights: FittedPropensity | None = None
    truth: GroundTruth | None = None
    _cache: LockingCache = field(
        default_factory=partial(LockingCache, BATCH_CACHE_CAPACITY), init=False
    )

    @property
    def size(self) -> int:
        """N, the number of all cells."""
        return self.all_cells.size

    @property
    def cells(self) -> RatedCells:
        """The observed cells with their ids."""
        assert self.get_cells is not None, "a component reads ids without declaring Detail.IDS"
        return self.get_cells()

    @property
    def observed_weight(self) -> Array:
        """Σw over the observed cells."""
        return self.get_or_compute("observed weight", partial(self.sum_term, _sum_weights))

    def with_truth(self, truth: GroundTruth) -> Self:
        """A copy for an oracle, with access to `truth`. It shares this batch's cache."""
        batch = copy(self)
        batch.truth = truth
        return batch

    def with_weights(self, weights: FittedPropensity) -> Self:
        """A copy whose chunks have the `weights` of a fitted propensity model."""
        return replace(self, chunks=map_chunks(self.chunks, weights.weight_rows), weights=weights)

    def split_at_threshold(self, threshold: float | None) -> SampleBatch:
        """The same cells, in rows that suit a formula with a kink at w = `threshold`."""
        if threshold is None or isinstance(self.chunks, LazyChunks):
            return self
        key = "split", threshold, self.truth is None
        return self.get_or_compute(key, partial(self._split_chunks, threshold)) or self

    def _split_chunks(self, threshold: float) -> SampleBatch | None:
        """The split batch, or None if nothing was split: the cache must not refer to `self`."""
        compute_weights = require_available(self.weights).compute_weights
        chunks = []
        for rows in self.chunks:
            chunks.extend(rows.split_at_threshold(threshold, compute_weights))
        if chunks == self.chunks:
            return None
        return replace(self, chunks=chunks)

    def sum_term(self, term: ChunkTerm) -> Array:
        """The sum of `term` over the chunks."""
        return sum_over_chunks(self.chunks, term)

    def concatenate_term(self, term: RowFunction) -> Array:
        """`term` for each row of all chunks. The caller must not modify the result."""
        return concatenate_chunks(self.chunks, term)

    def compute_propensities(self) -> Array:
        """The propensity 1 / w for each row of all chunks."""
        return self.concatenate_term(_invert_weights)

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of `compute`, cached under `key` for all estimators.

        The result must not refer to this batch, since that would create a reference cycle.
        """
        return self._cache.get_or_compute(key, compute)

    def get_predictions(self, rows: Rows) -> Array:
        """The model's predictions for `rows`, also where `rows.prediction` holds rank weights."""
        if not self.all_cells.is_ranked:
            return rows.prediction
        user, item, _ = self.cells
        predictions = require_available(self.all_cells.predictions)
        return predictions.get_entries(user[rows.span], item[rows.span])

    def fit_imputation(self) -> FittedImputation:
        """Fit the imputation model with the weights w. All estimators share the result."""
        fit = partial(self.imputation.fit, self, attrgetter("weight"))
        return self.get_or_compute("imputation", fit)

    def fit_reweighted_imputation(self, transform: Callable[[Array], Array]) -> FittedImputation:
        """Fit the imputation model with the weights `transform(w)`, rescaled to sum to Σw."""
        self.fit_imputation()  # If the model lacks an input, this fails before any pass below.

        def sum_transformed_weights(rows: Rows) -> Array:
            return rows.sum_product(transform(rows.weight))

        unscaled_total = self.sum_term(sum_transformed_weights)
        scale = divide_or_default(self.observed_weight, unscaled_total, 0)

        def compute_weights(rows: Rows) -> Array:
            weight: Array = scale * transform(rows.weight)
            return weight

        return self.imputation.fit(self, memoize_per_chunk(compute_weights))


def _sum_weights(rows: Rows) -> Array:
    return rows.sum_product(rows.weight)


def _invert_weights(rows: Rows) -> Array:
    return 1 / rows.weight
