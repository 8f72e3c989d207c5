"""Assigning rows to bins, summing over groups of rows, and looking up the value of each group."""

import numpy as np

from mnarbench._utils.arrays import Array, Numeric
lazy from mnarbench.estimation import grouping_kernels

# Up to this many edges, comparing with each is faster than a binary search.
MAX_LINEAR_SEARCH_EDGES = 100
# A single sample has this many partial sums for each group, so that an addition need not wait for
# that of the previous row.
PARTIAL_SUM_COUNT = 4


def to_column(values: Numeric, shape: tuple[int, ...] | None = None) -> Array:
    """`values`, broadcast to `shape`, as the flat, writable float64 array of a kernel."""
    return _to_flat_array(np.asarray(values), np.float64, shape)


def to_index_column(indices: Array, shape: tuple[int, ...] | None = None) -> Array:
    """Like `to_column`, for non-negative `indices`, which a kernel takes as uint32."""
    if indices.dtype == np.int32:
        indices = indices.view(np.uint32)
    return _to_flat_array(indices, np.uint32, shape)


def _to_flat_array(values: Array, dtype: type, shape: tuple[int, ...] | None) -> Array:
    shape = shape or values.shape
    if values.shape == shape and values.dtype == dtype and values.flags.carray:
        return values.ravel()
    array: Array = np.empty(shape, dtype)
    array[...] = values
    return array.ravel()


def find_bin_indices(values: Array, edges: Array) -> Array:
    """The number of the sorted `edges` that are at or below each of `values`, as uint32."""
    if len(edges) > MAX_LINEAR_SEARCH_EDGES:
        return np.searchsorted(edges, values, side="right").astype(np.uint32)
    indices = np.zeros(values.shape, np.uint32)
    grouping_kernels.count_edges(to_column(values), to_column(edges), indices.ravel())
    return indices


def count_values_below(values: Array, edges: Array) -> Array:
    """The number of `values` that are below each of the sorted `edges`."""
    if len(edges) > MAX_LINEAR_SEARCH_EDGES:
        return np.searchsorted(np.sort(to_column(values)), edges)
    counts = np.zeros(len(edges), np.int64)
    grouping_kernels.count_values_below(to_column(values), to_column(edges), counts)
    return counts


def sum_by_group(
    group: Array, group_count: int, weights: Numeric, values: Numeric | None = None
) -> Array:
    """Σ`weights` and Σ`weights`·`values` in each group, as 2 × groups or 2 × groups × trials.

    Args:
        group: The group index of each row.
        group_count: The number of groups.
        weights: A weight for each row, or for each row and trial.
        values: The same for the values. Without them, the second sums are 0.
    """
    shape = np.broadcast(group, weights, 0 if values is None else values).shape
    has_trial_axis = len(shape) == 2
    lane_count = shape[1] if has_trial_axis else PARTIAL_SUM_COUNT
    sums = np.zeros((group_count, lane_count, 2))
    grouping_kernels.add_to_groups(
        to_index_column(group, shape),
        to_column(weights, shape),
        np.empty(0) if values is None else to_column(values, shape),
        sums,
    )
    if has_trial_axis:
        return np.ascontiguousarray(sums.transpose(2, 0, 1))
    return np.ascontiguousarray(sums.sum(axis=1).T)


def get_group_values(table: Array, group: Array) -> Array:
    """Each row's entry of `table`, in a new array.

    Args:
        table: A value for each group, or for each group and trial.
        group: The group index of each row.
    """
    if table.size == len(table):
        values = np.empty(group.shape)
        grouping_kernels.gather_entries(to_column(table), to_index_column(group), values.ravel())
        return values
    if group.shape[1] == 1:
        return table.take(group[:, 0], axis=0)
    return np.take_along_axis(table, group, axis=0)
