"""The memory layout that lets one kernel serve a block of trials and a single sample.

A kernel reads each column as a flat array, in which entry i belongs to the *lane* i modulo the
number of lanes. It has a coefficient and a sum for each lane, so it can process a block of lanes at
once without reordering any sum. In a batch of trials, the lanes are the trials. A single sample is
distributed over `BLOCK_SIZE` lanes, whose sums are added at the end.
"""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.simd import BLOCK_SIZE
from mnarbench.estimation.rows import RowChunks, Rows, memoize_per_chunk

# A kernel skips a term whose column or table is empty.
NO_VALUES = np.empty(0)
NO_INDICES = np.empty(0, np.uint32)
NO_TABLE = np.empty((0, 0))


class Lanes:
    """The lanes of `chunks`.

    Attributes:
        trial_shape: The shape of a sum over `chunks`, which is empty for a single sample.
        trial_count: The number of trials.
        lane_count: The number of lanes.
    """

    def __init__(self, chunks: RowChunks) -> None:
        self.trial_shape = next(iter(chunks)).shape[1:]
        (self.trial_count,) = self.trial_shape or (1,)
        self.lane_count = self.trial_count if self.trial_count > 1 else BLOCK_SIZE

    def spread_values(self, values: Array) -> Array:
        """Convert `values` with a last axis of trials to a last axis of lanes."""
        if self.trial_count > 1:
            return values
        return values.repeat(BLOCK_SIZE, axis=-1)

    def collect_sums(self, sums: Array) -> Array:
        """Convert `sums` with a last axis of lanes to a last axis of trials."""
        if self.trial_count > 1:
            return sums
        trial_sums: Array = sums.sum(axis=-1, keepdims=True)
        return trial_sums


def flatten_values(rows: Rows, values: Array | None) -> Array:
    """`values`, which broadcast to the shape of `rows`, as a column for a kernel."""
    if values is None:
        return NO_VALUES
    shape = rows.shape
    if values.shape == shape and values.dtype == np.float64 and values.flags.carray:
        return values.ravel()
    if len(shape) == 1:
        return np.broadcast_to(values, shape).astype(float, "C")
    # In a batch of trials, several passes read each column that all trials share.
    # An entry holds `values`, so that no other array can get its id.
    columns = _get_expanded_columns(rows)
    if id(values) not in columns:
        columns[id(values)] = values, np.broadcast_to(values, shape).astype(float, "C").ravel()
    return columns[id(values)][1]


@memoize_per_chunk
def _get_expanded_columns(rows: Rows) -> dict[int, tuple[Array, Array]]:
    return {}


def flatten_indices(rows: Rows, indices: Array | None) -> Array:
    """`indices` into a table for each of `rows`, as a column of indices into entries × trials."""
    if indices is None:
        return NO_INDICES
    shape = rows.shape
    if len(shape) == 2:
        indices = np.broadcast_to(indices.astype(np.intp) * shape[1] + np.arange(shape[1]), shape)
    return np.require(indices, np.uint32, ["C", "W"]).ravel()


def get_cell_columns(rows: Rows, values: Array) -> tuple[Array, Array, Array]:
    """The columns of the counts, the weights and `values`. Single cells have no counts."""
    counts = flatten_values(rows, rows.count)
    return counts, flatten_values(rows, rows.weight), flatten_values(rows, values)
