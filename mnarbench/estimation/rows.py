"""Observed cells as rows with a count: the representation that every formula operates on.

Cells with the same rating, prediction and propensity can share a row. A row represents one cell of
a log, a binomial draw of identical cells, or cells × p in expectation. Axis 0 indexes the rows. A
batch of trials adds axis 1, and every sum then has an entry for each trial. For a single sample, a
sum is a NumPy scalar.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial, wraps
from typing import Self, cast
from weakref import WeakKeyDictionary

import numpy as np

from mnarbench._utils.arrays import Array, Numeric
from mnarbench.estimation.grouping import find_bin_indices, sum_by_group
from mnarbench.metrics.base import Metric

type RowChunks = Iterable[Rows]  # All observed cells. It can be iterated repeatedly.
type RowFunction = Callable[[Rows], Array]  # Maps a chunk to a value for each of its rows.
type ChunkTerm = Callable[[Rows], Numeric | Sequence[Numeric]]  # Maps a chunk to one or more sums.


class Detail(IntEnum):
    """The level of detail about the observed cells that a stage of the pipeline requires."""

    MOMENTS = 0  # the means and covariances of cells that share a rating and a propensity
    COUNTS = 1  # the number of cells with each rating, prediction and propensity
    IDS = 2  # each cell with its user and item


class Rows:
    """A chunk of the observed cells.

    Args:
        metric: Defines the error of a cell.
        rating: r.
        prediction: r̂ or, under a ranking metric, the weight of the cell's rank.
        propensity: The input p, from which a propensity model derives p̂.
        count: The number of cells in each row, or None if each row is one cell.
        noise: A standard normal draw for each cell, for perturbing its propensity.
        span: The position of these rows in arrays that have an entry for each observed cell.

    Attributes:
        error: e, the metric's value for each row.
    """

    def __init__(
        self,
        metric: Metric,
        rating: Array,
        prediction: Array,
        propensity: Array,
        count: Array | None = None,
        noise: Array | None = None,
        span: slice = slice(None),
    ) -> None:
        self.metric = metric
        self.rating = rating
        self.prediction = prediction
        self.propensity = propensity
        self.count = count
        self.noise = noise
        self.span = span
        self.error = self.compute_errors(rating)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape to which all columns broadcast: rows, or rows × trials."""
        if self.count is None:
            return np.broadcast(self.error, self.propensity).shape
        return np.broadcast(self.error, self.propensity, self.count).shape

    def compute_errors(self, rating: Numeric) -> Array:
        """The error that each row would have if its rating were `rating`."""
        return self.metric.value(self.prediction, rating)

    def find_bins(self, edges: Array) -> Array:
        """The bin index of each row's prediction, for bins with the inner `edges`."""
        return find_bin_indices(self.prediction, edges)

    @cached_property
    def weight(self) -> Array:
        """w, which is 1 / `propensity` unless `with_weight` has replaced it."""
        with np.errstate(divide="ignore"):
            return 1 / self.propensity

    def with_weight(self, weight: Array) -> Self:
        """A copy of these rows with `weight` as w = 1/p̂."""
        rows = copy(self)
        rows.weight = weight
        return rows

    def in_expectation(self) -> Self:
        """The expected sample if these rows are all cells: each cell counts p times."""
        expected_count = self.propensity
        if self.count is not None:
            expected_count = self.count * self.propensity
        shape = np.broadcast_shapes(expected_count.shape, self.error.shape)
        rows = copy(self)
        rows.count = np.broadcast_to(expected_count, shape)
        return rows

    def split_at_threshold(self, threshold: float, compute_weights: RowFunction) -> list[Rows]:
        """The same cells in chunks where no row has weights on both sides of `threshold`.

        Only a subclass whose rows aggregate different weights has to split. It calls
        `compute_weights` on the chunks that it creates.
        """
        return [self]

    def sum_product(self, *factors: Array) -> Array:
        """Σ over the cells of the product of `factors`. Without factors, the number of cells."""
        if self.count is not None:
            factors = (self.count, *factors)
        if not factors:
            return np.array(len(self.prediction), float)
        # einsum needs no temporary, and unlike BLAS gives the same sum at any thread count.
        total: Array = np.einsum(",".join(["r..."] * len(factors)) + "->...", *factors)
        return total

    def sum_by_group(self, group: Array, group_count: int, values: Numeric = 1.0) -> Array:
        """Σ of `values` over the cells of each group, with the groups along axis 0.

        Args:
            group: The group index of each row.
            group_count: The number of groups.
            values: A value for each row. By default, the cells are counted.
        """
        if self.count is not None:
            values = self.count * values
        sums: Array = sum_by_group(group, group_count, values)[0]
        return sums

    def compute_max(self, values: Array) -> Array:
        """The maximum of the non-negative `values` over the cells, or 0 if there is no cell."""
        if self.count is not None:
            values = values * (self.count != 0)
        maximum: Array = values.max(axis=0, initial=0)
        return maximum


@dataclass(frozen=True)
class LazyChunks:
    """Chunks that are regenerated for each pass, because together they would exceed memory."""

    generate_chunks: Callable[[], Iterator[Rows]]

    def __iter__(self) -> Iterator[Rows]:
        return self.generate_chunks()


def map_chunks(chunks: RowChunks, transform: Callable[[Rows], Rows]) -> RowChunks:
    """Apply `transform` to each of `chunks`. The result is lazy if `chunks` is."""
    if isinstance(chunks, LazyChunks):
        return LazyChunks(partial(map, transform, chunks))
    return list(map(transform, chunks))


def sum_arrays(terms: Iterable[Numeric | Sequence[Numeric]]) -> Array:
    """The elementwise sum of `terms`, accumulated in order."""
    return cast(Array, sum(map(np.asarray, terms)))


def sum_over_chunks(chunks: RowChunks, term: ChunkTerm) -> Array:
    """The sum of `term` over `chunks`. If `term` returns a list, its entries are along axis 0."""
    return sum_arrays(map(term, chunks))


def concatenate_chunks(chunks: RowChunks, term: RowFunction) -> Array:
    """`term` for each row of `chunks`. For a single chunk, the array is not copied."""
    arrays = [term(rows) for rows in chunks]
    if len(arrays) == 1:
        return arrays[0]
    return np.concatenate(arrays)


def memoize_per_chunk[Result](function: Callable[[Rows], Result]) -> Callable[[Rows], Result]:
    """`function` with a cache that holds each result for as long as its chunk is alive."""
    cache: WeakKeyDictionary[Rows, Result] = WeakKeyDictionary()

    def get_or_compute(rows: Rows) -> Result:
        if rows not in cache:
            cache[rows] = function(rows)
        return cache[rows]

    return get_or_compute


def memoize_method_per_chunk[Owner, Result](
    method: Callable[[Owner, Rows], Result],
) -> Callable[[Owner, Rows], Result]:
    """Decorate `method` with a cache like that of `memoize_per_chunk`, one for each instance.

    Storing a memoized bound method instead would create a reference cycle, which would keep the
    cached arrays in memory until the next garbage collection.
    """
    cache_name = f"_cache_of_{method.__qualname__}"

    @wraps(method)
    def get_or_compute(owner: Owner, rows: Rows) -> Result:
        cache: WeakKeyDictionary[Rows, Result] | None = getattr(owner, cache_name, None)
        if cache is None:
            cache = WeakKeyDictionary()
            setattr(owner, cache_name, cache)
        if rows not in cache:
            cache[rows] = method(owner, rows)
        return cache[rows]

    return get_or_compute
