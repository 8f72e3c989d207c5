"""The kernels of `grouping.py`. They take flat arrays, and do not check the bounds of an index."""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_monomorphic

TILE_SIZE = 1024  # This many entries of a few columns stay in the L1 cache.


@compile_monomorphic
def count_edges(values: Array, edges: Array, counts: Array) -> None:
    """Add to `counts` the number of `edges` that are at or below each of `values`."""
    for start in range(0, len(values), TILE_SIZE):
        stop = min(start + TILE_SIZE, len(values))
        for edge in edges:
            # An unsigned index needs no check for wraparound, which would prevent vectorization.
            for row in range(np.uint64(start), np.uint64(stop)):
                counts[row] += values[row] >= edge


@compile_monomorphic
def count_values_below(values: Array, edges: Array, counts: Array) -> None:
    """Add to `counts` the number of `values` that are below each of `edges`."""
    for start in range(0, len(values), TILE_SIZE):
        stop = min(start + TILE_SIZE, len(values))
        for index, edge in enumerate(edges):
            count = 0
            for row in range(np.uint64(start), np.uint64(stop)):
                count += values[row] < edge
            counts[index] += count


@compile_monomorphic
def add_to_groups(group: Array, weights: Array, values: Array, sums: Array) -> None:
    """Add `weights`, and their products with `values` unless those are empty, to `sums`.

    `sums` is groups × lanes × 2. Entry i belongs to the lane i modulo the number of lanes.
    """
    has_values = len(values) > 0
    lane = 0
    for entry in range(len(group)):
        index = group[entry]
        weight = weights[entry]
        sums[index, np.uint64(lane), 0] += weight
        if has_values:
            sums[index, np.uint64(lane), 1] += weight * values[entry]
        lane += 1
        if lane == sums.shape[1]:
            lane = 0


@compile_monomorphic
def gather_entries(table: Array, indices: Array, out: Array) -> None:
    """Store the entries of `table` at `indices` in `out`."""
    for row in range(len(indices)):
        out[row] = table[indices[row]]
