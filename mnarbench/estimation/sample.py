"""The argument of a user's estimator, propensity model or imputation model."""

from collections.abc import Callable
from functools import cached_property, partial
from hashlib import blake2b
from operator import attrgetter

import numpy as np

from mnarbench._utils.arrays import Array, to_float
from mnarbench.estimation.batch import (
    GroundTruth,
    RatedCells,
    SampleBatch,
    UnavailableError,
    require_available,
)
from mnarbench.estimation.matrices import ALL_USERS, CellIndices
from mnarbench.estimation.rows import RowFunction, Rows
from mnarbench.metrics.base import Metric


def with_counts[F: Callable[..., object]](function: F) -> F:
    """Declare that `function` weights each entry by `sample.count`, so that cells can be pooled."""
    function.with_counts = True  # type: ignore[attr-defined]
    return function


def oracle[F: Callable[..., object]](function: F) -> F:
    """Allow `function` to read data that reveals unobserved ratings. Its results are marked †."""
    function.oracle = True  # type: ignore[attr-defined]
    return function


class Sample:
    """One trial or one log. Each array is created on first access, and may be modified freely.

    The one-dimensional arrays have an entry for each observed cell, ordered by user and item. For
    an estimator marked `@with_counts`, an entry may represent `count` identical cells; `user` and
    `item` are then None.

    Args:
        batch: The observed cells.
        trial: The index of the trial, if `batch` holds pooled trials.
        expanded_entries: The pooled entries that are expanded into single cells.

    Attributes:
        shape: The numbers of users and items.
        size: N, the number of all cells.
        metric: The metric to estimate. `metric.value(prediction, rating)` is a cell's error. For a
            ranking metric, the first argument is the weight of the cell's rank.
    """

    def __init__(
        self, batch: SampleBatch, trial: int | None = None, expanded_entries: slice | None = None
    ) -> None:
        self._batch = batch
        self._trial = trial
        self.shape: tuple[int, int] = batch.all_cells.shape
        self.size: int = batch.size
        self.metric: Metric = batch.all_cells.metric
        if trial is None:
            return
        row_counts = self._get_pooled_table("count", attrgetter("count"))[trial]
        # A row with no observed cell would reveal an unobserved rating.
        self._row_indices = np.flatnonzero(row_counts)
        self._counts: Array = row_counts[self._row_indices]
        if expanded_entries is not None:
            repeats = np.ones(len(self._row_indices), int)
            repeats[expanded_entries] = self._counts[expanded_entries]
            self._row_indices = self._row_indices.repeat(repeats)
            self._counts = (self._counts / repeats).repeat(repeats)

    @cached_property
    def user(self) -> Array | None:
        """The user index of each cell, from 0."""
        if self._is_pooled:
            return None
        return self._batch.cells.user.astype(np.int64)

    @cached_property
    def item(self) -> Array | None:
        """The item index of each cell, from 0."""
        if self._is_pooled:
            return None
        return self._batch.cells.item.astype(np.int64)

    @cached_property
    def rating(self) -> Array:
        """The rating r of each entry."""
        return self._build_column("rating", attrgetter("rating"))

    @cached_property
    def prediction(self) -> Array:
        """The prediction r̂ of each entry."""
        return self._build_column("prediction", self._batch.get_predictions)

    @cached_property
    def error(self) -> Array:
        """The error e of each entry, which is its contribution to the metric."""
        return self._build_column("error", attrgetter("error"))

    @cached_property
    def propensity(self) -> Array:
        """The estimated propensity p̂ of each entry."""
        if self._batch.weights is None:
            raise UnavailableError("propensities to start from, such as a column of the log")
        return self._build_column("propensity", _compute_propensities, needs_copy=False)

    @cached_property
    def imputed(self) -> Array:
        """The imputed error ê of each entry."""
        imputation = self._batch.fit_imputation()
        return self._build_column("imputed", imputation.compute_imputed_errors, needs_copy=False)

    @cached_property
    def imputed_total(self) -> float:
        """Σê over all cells."""
        total = np.asarray(self._batch.fit_imputation().total)
        if total.size > 1:
            return to_float(total[self._trial])
        return to_float(total)

    @cached_property
    def count(self) -> Array:
        """The number of cells in each entry."""
        if self._is_pooled:
            return self._counts.copy()
        return np.ones(int(self._batch.sum_term(Rows.sum_product)))

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator seeded by the observed cells, so the same log always gets the same draws."""
        if self._is_pooled:
            columns = [self._counts]
        else:
            columns = [self._batch.cells.user, self._batch.cells.item]
        digest = blake2b(np.array(columns, "<i8").tobytes(), digest_size=16).digest()
        return np.random.default_rng(int.from_bytes(digest, "little"))

    @cached_property
    def user_features(self) -> Array | None:
        """A row for each user, or None if there are no features."""
        return _copy_optional(self._batch.all_cells.features[0])

    @cached_property
    def item_features(self) -> Array | None:
        """A row for each item, or None if there are no features."""
        return _copy_optional(self._batch.all_cells.features[1])

    @cached_property
    def random_sample(self) -> RatedCells | None:
        """The `user`, `item` and `rating` of the cells of the random sample, if there is one."""
        if self._batch.random_sample is None:
            return None
        self._require_unpooled("a random sample")
        user, item, rating = self._batch.random_sample.get_cells()
        if user.min() < 0 or item.min() < 0:
            raise UnavailableError("a random sample whose users and items are all in the log")
        return RatedCells(user.copy(), item.copy(), rating.copy())

    @cached_property
    def inclusion_probability(self) -> Array | None:
        """That of each cell of `random_sample` if it is a designed sample, and otherwise None."""
        sample = self._batch.random_sample
        if sample is None or sample.get_probabilities is None:
            return None
        return sample.get_probabilities().copy()

    @cached_property
    def excluded(self) -> CellIndices:
        """The `user` and `item` of the cells that are not in the population, nor in `size`."""
        user, item = self._batch.all_cells.excluded
        return CellIndices(user.copy(), item.copy())

    @cached_property
    def predictions(self) -> Array:
        """r̂ as users × items."""
        return require_available(self._batch.all_cells.predictions).get_rows(ALL_USERS).copy()

    @cached_property
    def propensities(self) -> Array:
        """p̂ as users × items. If it depends on the ratings, only an oracle may read it."""
        all_cells = self._batch.all_cells
        requirement = "a propensity for every cell"
        weights = require_available(self._batch.weights, requirement)
        if all_cells.weights_leak_ratings:
            self._require_truth("propensities, which depend on the ratings")
        if weights.observed_only:
            return 1 / require_available(weights.weight_matrix, requirement).get_rows(ALL_USERS)
        self._require_unpooled("the propensities of all cells")
        all_rows = require_available(all_cells.get_rows, requirement)()
        return 1 / weights.compute_weights(all_rows).reshape(self.shape)

    @cached_property
    def ratings(self) -> Array:
        """r as users × items. Only an oracle may read it, and only in a study."""
        return self._require_truth("ratings").get_ratings()

    @property
    def _is_pooled(self) -> bool:
        return self._trial is not None

    def _require_truth(self, description: str) -> GroundTruth:
        """The ground truth, or an `UnavailableError` about the data with this `description`."""
        return require_available(
            self._batch.truth,
            f"a study and the mark @mnarbench.oracle, to read the unobserved cells' {description}",
        )

    def _require_unpooled(self, description: str) -> None:
        """Raise an `UnavailableError` about the data with this `description` if it is pooled."""
        if self._is_pooled:
            raise UnavailableError(f"its @with_counts removed, to read {description}")

    def _get_pooled_table(self, name: str, term: RowFunction) -> Array:
        """`term` for all pooled trials as trials × rows, cached in the batch under `name`."""
        return self._batch.get_or_compute(name, partial(_build_pooled_table, self._batch, term))

    def _build_column(self, name: str, term: RowFunction, needs_copy: bool = True) -> Array:
        """`term` for each entry, in a new array. `needs_copy` is False if `term` allocates one."""
        if self._trial is not None:
            column: Array = self._get_pooled_table(name, term)[self._trial][self._row_indices]
            return column
        values = self._batch.concatenate_term(term)
        return np.array(values) if needs_copy else values


def _build_pooled_table(batch: SampleBatch, term: RowFunction) -> Array:
    (rows,) = batch.chunks
    return np.broadcast_to(term(rows), require_available(rows.count).shape).T


def _compute_propensities(rows: Rows) -> Array:
    return 1 / rows.weight


def _copy_optional(array: Array | None) -> Array | None:
    return None if array is None else array.copy()
