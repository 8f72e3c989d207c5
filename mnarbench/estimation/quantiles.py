"""Edges of bins with about equal numbers of cells, from sorted values or without sorting."""

import numpy as np

from mnarbench._utils.arrays import CHUNK_SIZE, Array
from mnarbench._utils.memory_map import iter_value_chunks
from mnarbench.estimation.grouping import to_column
lazy from mnarbench.estimation import quantile_kernels

BUCKET_COUNT = 1 << 12  # The table of this many buckets stays in the cache.


class ValueHistogram:
    """The counts of `values` in buckets of equal width, which locate their exact quantiles.

    Only the values in a quantile's bucket are sorted, so `values` need not be copied.

    Args:
        values: A one-dimensional array, in any order.
        value_range: Its minimum and its maximum.
    """

    def __init__(self, values: Array, value_range: tuple[float, float]) -> None:
        self._values = values
        low, high = value_range
        self._grid = low, (BUCKET_COUNT - 1) / max(high - low, 1e-300)
        table = np.tile([0, np.inf, -np.inf], (BUCKET_COUNT, 1))
        for chunk in iter_value_chunks(values):
            quantile_kernels.add_to_buckets(to_column(chunk), self._grid, table)
        self._buckets = np.flatnonzero(table[:, 0])
        self._counts, self._minima, self._maxima = table[self._buckets].T

    def compute_quantile_edges(self, bin_count: int) -> Array:
        """The result of the function `compute_quantile_edges` for the sorted values."""
        is_expanded = np.ones(len(self._buckets), bool)
        if len(self._buckets) > bin_count:
            is_expanded[:] = False
            is_expanded[_find_quantile_positions(self._counts, bin_count)] = True
        is_expanded &= self._minima < self._maxima
        expanded_values, expanded_counts = np.unique(
            self._select_values(self._buckets[is_expanded]), return_counts=True
        )
        # Any other bucket can affect an edge only through its minimum, which represents it.
        values = np.append(self._minima[~is_expanded], expanded_values)
        counts = np.append(self._counts[~is_expanded], expanded_counts)
        order = np.argsort(values)
        return compute_quantile_edges(values[order], counts[order], bin_count)

    def _select_values(self, buckets: Array) -> Array:
        """The values in `buckets`."""
        is_selected = np.zeros(BUCKET_COUNT, bool)
        is_selected[buckets] = True
        buffer = np.empty(CHUNK_SIZE)
        parts = [np.empty(0)]
        for values in iter_value_chunks(self._values) if len(buckets) else ():
            chunk = to_column(values)
            count = quantile_kernels.select_values(chunk, self._grid, is_selected, buffer)
            parts.append(buffer[:count].copy())
        return np.concatenate(parts)


def _find_quantile_positions(count: Array, bin_count: int) -> Array:
    """The position of each quantile among sorted values that each represent `count` cells."""
    ranks = np.arange(1, bin_count) * int(count.sum()) // bin_count
    return np.searchsorted(np.cumsum(count), ranks, side="right")


def compute_quantile_edges(sorted_values: Array, count: Array | None, bin_count: int) -> Array:
    """The inner edges of bins with about equal numbers of cells.

    Args:
        sorted_values: The values, in ascending order.
        count: The number of cells that each value represents, or None for one.
        bin_count: The maximum number of bins. With no more distinct values, each gets a bin.
    """
    is_increase = sorted_values[1:] != sorted_values[:-1]
    if np.count_nonzero(is_increase) < bin_count:
        bin_starts = np.flatnonzero(is_increase) + 1
    else:
        if count is None:
            positions = np.arange(1, bin_count) * len(sorted_values) // bin_count
        else:
            positions = _find_quantile_positions(count, bin_count)
        # A bin ends after a quantile's value, so that a frequent value is not split across bins.
        quantiles = sorted_values[positions]
        bin_starts = np.unique(np.searchsorted(sorted_values, quantiles, side="right"))
        bin_starts = bin_starts[bin_starts < len(sorted_values)]
    # An edge halfway between two values is insensitive to the rounding of a prediction.
    edges: Array = (sorted_values[bin_starts - 1].astype(float) + sorted_values[bin_starts]) / 2
    return edges
