"""Matrices on the stack, and the partial stores and gathers of blocks, against NumPy."""

import numba
import numpy as np
import pytest

from mnarbench._utils.simd import BLOCK_SIZE, allocate_blocks, load_block, store_block
from mnarbench._utils.simd_arithmetic import gather_lanes, load_lanes, store_lanes


@numba.njit
def copy_through_stack(values, out):
    buffer = allocate_blocks(3, 2)
    for row in range(buffer.shape[0]):
        for column in range(0, buffer.shape[1], BLOCK_SIZE):
            store_block(buffer, row, column, load_block(values, row, column))
    for row in range(buffer.shape[0]):
        for column in range(buffer.shape[1]):
            out[row, column] = buffer[row, column]


@numba.njit
def store_first_lanes(values, size, out):
    store_lanes(out, 1, size, load_lanes(values, 0, BLOCK_SIZE, 0.0))


@numba.njit
def gather_first_lanes(table, indices, size, out):
    store_lanes(out, 0, BLOCK_SIZE, gather_lanes(table, 1, indices, 0, size))


def test_stack_matrix_has_the_layout_of_an_array():
    values = np.arange(6.0 * BLOCK_SIZE).reshape(3, -1)
    out = np.zeros_like(values)
    copy_through_stack(values, out)
    assert out.tolist() == values.tolist()


@pytest.mark.parametrize("size", [0, 1, BLOCK_SIZE - 1, BLOCK_SIZE, BLOCK_SIZE + 1])
def test_store_changes_only_the_first_lanes(size):
    values = np.arange(1.0, BLOCK_SIZE + 1)
    out = np.zeros(BLOCK_SIZE + 2)
    store_first_lanes(values, size, out)
    expected = np.zeros_like(out)
    expected[1:-1][:size] = values[:size]
    assert out.tolist() == expected.tolist()


@pytest.mark.parametrize("size", [1, BLOCK_SIZE - 1, BLOCK_SIZE])
def test_gather_returns_0_in_the_other_lanes(size):
    table = np.arange(10.0, 20)
    indices = np.arange(BLOCK_SIZE, 0, -1, np.uint32)
    out = np.empty(BLOCK_SIZE)
    gather_first_lanes(table, indices, size, out)
    assert out.tolist() == np.where(np.arange(BLOCK_SIZE) < size, table[1 + indices], 0).tolist()
