"""Sums of several estimators' terms by the entries of up to two tables, and the reverse.

A table has a row for each entry, such as a user, and a column for each estimator. Its rows are
padded to whole blocks, so that one instruction serves eight estimators. The terms are estimators ×
cells, and are transposed in tiles of eight by eight.
"""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_monomorphic
from mnarbench._utils.simd import BLOCK_SIZE, allocate_blocks, load_block, store_block
from mnarbench._utils.simd_arithmetic import load_lanes, store_lanes
from mnarbench.estimation.engine.simd_tiles import prefetch_for_store, transpose_tile

_PREFETCH_CELLS = 128  # The processor does not prefetch for stores to eight rows in turn.


@compile_monomorphic
def add_to_tables(terms: Array, indices: tuple[Array, ...], tables: tuple[Array, ...]) -> None:
    """Add each cell's `terms` to its entry in each of two `tables`, for which it has `indices`."""
    first_index, second_index = indices
    first_table, second_table = tables
    estimator_count, cell_count = terms.shape
    tile = allocate_blocks(BLOCK_SIZE, 1)
    for column in range(0, estimator_count, BLOCK_SIZE):
        for start in range(0, cell_count, BLOCK_SIZE):
            size = min(BLOCK_SIZE, cell_count - start)
            for k in range(BLOCK_SIZE):
                lane_count = size if column + k < estimator_count else 0
                offset = min(column + k, estimator_count - 1) * cell_count + start
                store_block(tile, k, 0, load_lanes(terms, offset, lane_count, 0.0))
            transpose_tile(tile)
            for i in range(size):
                block = load_block(tile, i, 0)
                entry = first_index[np.uint64(start + i)]
                total = load_block(first_table, entry, column) + block
                store_block(first_table, entry, column, total)
                if second_index.size:
                    entry = second_index[np.uint64(start + i)]
                    total = load_block(second_table, entry, column) + block
                    store_block(second_table, entry, column, total)


@compile_monomorphic
def read_from_tables(
    factors: Array, indices: tuple[Array, ...], tables: tuple[Array, ...], out: Array
) -> None:
    """Set `out` to the sum of each cell's entries in two `tables`, times any `factors`."""
    first_index, second_index = indices
    first_table, second_table = tables
    estimator_count, cell_count = out.shape
    tile = allocate_blocks(BLOCK_SIZE, 1)
    for column in range(0, estimator_count, BLOCK_SIZE):
        for start in range(0, cell_count, BLOCK_SIZE):
            size = min(BLOCK_SIZE, cell_count - start)
            for i in range(BLOCK_SIZE):
                cell = np.uint64(min(start + i, cell_count - 1))
                block = load_block(first_table, first_index[cell], column)
                if second_index.size:
                    block += load_block(second_table, second_index[cell], column)
                store_block(tile, i, 0, block)
            transpose_tile(tile)
            factor = load_lanes(factors, start, size if factors.size else 0, 1.0)
            for k in range(min(BLOCK_SIZE, estimator_count - column)):
                offset = (column + k) * cell_count + start
                prefetch_for_store(out, offset + _PREFETCH_CELLS)
                store_lanes(out, offset, size, load_block(tile, k, 0) * factor)
