"""Statistics of the predictions of all cells, observed or not."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from mnarbench._utils.arrays import Array, Numeric, select_difference_step
from mnarbench._utils.cache import LockingCache
from mnarbench._utils.memory_map import iter_value_chunks
from mnarbench.estimation.grouping import count_values_below
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.estimation.quantiles import ValueHistogram, compute_quantile_edges
from mnarbench.estimation.rows import sum_arrays
from mnarbench.metrics.base import Metric
from mnarbench.metrics.pointwise import compute_absolute_error

DEFAULT_BIN_COUNT = 20
SUBGRID_SIZE = 1000  # The quantiles of a lazy matrix come from at most this many users and items.


class PredictionStats:
    """Sums over all cells. After the first call, their cost is mostly independent of N.

    Args:
        prediction: The predictions of all cells, in any order.
        count: The number of cells that each prediction represents, or None for one.

    Attributes:
        size: N, the number of all cells.
    """

    def __init__(self, prediction: Array | LazyMatrix, count: Array | None = None) -> None:
        if isinstance(prediction, LazyMatrix):
            dense_array = prediction.get_dense_array()
            if dense_array is not None:
                prediction = dense_array.ravel()
        if count is None:
            self.size = int(prediction.size)
        else:
            assert isinstance(prediction, np.ndarray)
            # Sorted and merged, the entries no longer reveal the ratings behind a prediction.
            prediction, inverse = np.unique(prediction[count > 0], return_inverse=True)
            count = np.bincount(inverse, count[count > 0])
            self.size = int(count.sum())
        self._prediction = prediction
        self._count = count
        self._cache = LockingCache(100)

    @cached_property
    def range(self) -> tuple[float, float]:
        """The minimum and the maximum prediction."""
        extremes = np.array([(chunk.min(), chunk.max()) for chunk in self._iter_chunks()], float)
        return float(extremes.min()), float(extremes.max())

    def compute_total_error(self, metric: Metric, rating: Numeric) -> Array:
        """Σ over all cells of the error under `metric` if every cell's rating were `rating`."""
        if metric.curvature is not None:
            return self._sum_quadratic_errors(metric, metric.curvature, rating)
        if metric.value is compute_absolute_error and isinstance(self._prediction, np.ndarray):
            return self._sum_absolute_errors(rating)
        return self._sum_errors(metric, rating)

    def compute_uniform_edges(self, bin_count: int) -> Array:
        """The inner edges of `bin_count` bins of equal width. An edge belongs to the upper bin."""
        return np.linspace(*self.range, bin_count + 1)[1:-1]

    def compute_quantile_edges(self, bin_count: int) -> Array:
        """The inner edges of up to `bin_count` non-empty bins with about equal numbers of cells."""
        return self._cache.get_or_compute(bin_count, partial(self._find_quantile_edges, bin_count))

    def compute_bin_sizes(self, edges: Array) -> Array:
        """The number of cells in each bin with the inner `edges`."""
        if isinstance(self._prediction, LazyMatrix):
            cells_below = self._count_matrix_cells_below(self._prediction, edges)
        else:
            compute = partial(self._count_array_cells_below, edges)
            cells_below = self._cache.get_or_compute(edges.tobytes(), compute)
        return np.diff(cells_below, prepend=0, append=self.size).astype(float)

    def _find_quantile_edges(self, bin_count: int) -> Array:
        if isinstance(self._prediction, LazyMatrix) or self._count is not None:
            return compute_quantile_edges(self._sorted_predictions, self._count, bin_count)
        build_histogram = partial(ValueHistogram, self._prediction, self.range)
        histogram = self._cache.get_or_compute("histogram", build_histogram)
        return histogram.compute_quantile_edges(bin_count)

    def _count_array_cells_below(self, edges: Array) -> Array:
        if self._count is not None:
            return self._count_leading_cells(self._search_predictions(edges))
        return sum_arrays(count_values_below(chunk, edges) for chunk in self._iter_chunks())

    def _sum_over_predictions(self, term: Callable[[Array], Array]) -> Array:
        """Σ over all cells of `term`, whose result has the predictions along its last axis."""
        if self._count is not None:
            total: Array = (self._count * term(self._sorted_predictions)).sum(axis=-1)
            return total
        chunks = (chunk.astype(float, copy=False) for chunk in self._iter_chunks())
        return sum_arrays(term(chunk).sum(axis=-1) for chunk in chunks)

    def _sum_errors(self, metric: Metric, rating: Numeric) -> Array:
        """`compute_total_error` by a pass over all predictions."""

        def compute_errors(prediction: Array) -> Array:
            return metric.value(prediction, np.asarray(rating)[..., None])

        return self._sum_over_predictions(compute_errors)

    def _sum_quadratic_errors(self, metric: Metric, curvature: float, rating: Numeric) -> Array:
        """`compute_total_error` from `curvature` and the cached totals at two ratings."""
        origin = self.range[0]
        step = select_difference_step(*self.range)

        def compute_anchor_errors(prediction: Array) -> Array:
            anchors = origin, origin + step
            return np.array([metric.value(prediction, anchor) for anchor in anchors])

        compute = partial(self._sum_over_predictions, compute_anchor_errors)
        at_origin, at_step = self._cache.get_or_compute(metric.value, compute)
        distance = rating - origin
        secant_slope = (at_step - at_origin) / step + (distance - step) * curvature * self.size
        total: Array = at_origin + distance * secant_slope
        return total

    def _sum_absolute_errors(self, rating: Numeric) -> Array:
        """`compute_total_error` under MAE, from the cumulative sum of the sorted predictions."""
        position = self._search_predictions(rating)
        cells_below = self._count_leading_cells(position)
        sum_below = self._cumulative_sum[position]
        total: Array = (
            rating * (2 * cells_below - self.size) + self._cumulative_sum[-1] - 2 * sum_below
        )
        return total

    def _count_matrix_cells_below(self, matrix: LazyMatrix, edges: Array) -> Array:
        # A pass over a large matrix is slow, so one pass serves all subsets of the default edges.
        counted_edges = self.compute_quantile_edges(DEFAULT_BIN_COUNT)
        if not set(edges) <= set(counted_edges):
            counted_edges = edges

        def count_in_block(user_slice: slice, block: Array) -> Array:
            return count_values_below(block, counted_edges)

        compute = partial(matrix.sum_blocks, count_in_block)
        counts = self._cache.get_or_compute(counted_edges.tobytes(), compute)
        count_by_edge = dict(zip(counted_edges, counts, strict=True))
        return np.array([count_by_edge[edge] for edge in edges])

    def _iter_chunks(self) -> Iterator[Array]:
        prediction = self._prediction
        if isinstance(prediction, LazyMatrix):
            return (block.ravel() for _, block in prediction.iter_blocks())
        return iter_value_chunks(prediction)

    def _search_predictions(self, limit: Numeric) -> Array:
        """The number of sorted predictions that are below `limit`."""
        # A limit of another dtype would make NumPy convert all predictions. Rounding it up keeps
        # the comparison exact.
        rounded = np.asarray(limit, self._sorted_predictions.dtype)
        rounded = np.where(rounded < np.float64(limit), np.nextafter(rounded, np.inf), rounded)
        return np.searchsorted(self._sorted_predictions, rounded)

    def _count_leading_cells(self, position: Array) -> Array:
        """The number of cells that the sorted predictions before `position` represent."""
        if self._count is None:
            return position
        return np.append(0, np.cumsum(self._count))[position]

    @cached_property
    def _sorted_predictions(self) -> Array:
        """All predictions or, for a lazy matrix, those of an evenly spaced subgrid."""
        prediction = self._prediction
        if isinstance(prediction, LazyMatrix):
            axes = [np.arange(0, length, length // SUBGRID_SIZE + 1) for length in prediction.shape]
            user, item = np.meshgrid(*axes)
            prediction = prediction.get_entries(user.ravel(), item.ravel())
        if prediction.dtype.kind != "f":
            prediction = prediction.astype(float)
        return np.sort(prediction)

    @cached_property
    def _cumulative_sum(self) -> Array:
        """The sum over the cells before each position in `_sorted_predictions`."""
        sums = np.zeros(len(self._sorted_predictions) + 1)
        sums[1:] = self._sorted_predictions
        if self._count is not None:
            sums[1:] *= self._count
        return np.cumsum(sums, out=sums)
