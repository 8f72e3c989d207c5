"""Sums by table entry, and reads from tables, against dense NumPy."""

import numpy as np
import pytest
from pytest import approx

from mnarbench._utils.simd import BLOCK_SIZE, round_up
from mnarbench.estimation.engine.lanes import NO_INDICES, NO_VALUES
from mnarbench.estimation.engine.tables import add_to_tables, read_from_tables

TABLE_SIZES = (13, 5)

pytestmark = [
    pytest.mark.parametrize(("estimator_count", "cell_count"), [(1, 3), (8, 64), (19, 203)]),
    pytest.mark.parametrize("table_count", [1, 2]),
]


def draw_tables(rng, estimator_count):
    row_length = round_up(estimator_count, BLOCK_SIZE)
    return tuple(rng.normal(size=(size, row_length)) for size in TABLE_SIZES)


def draw_indices(rng, cell_count, table_count):
    first, second = (rng.integers(0, size, cell_count, np.uint32) for size in TABLE_SIZES)
    return first, second if table_count == 2 else NO_INDICES


def test_terms_are_added_to_their_entries(estimator_count, cell_count, table_count):
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(estimator_count, cell_count))
    indices = draw_indices(rng, cell_count, table_count)
    tables = draw_tables(rng, estimator_count)
    expected = [table.copy() for table in tables]
    for axis in range(table_count):
        np.add.at(expected[axis][:, :estimator_count], indices[axis], terms.T)
    add_to_tables(terms, indices, tables)
    assert np.concatenate(tables) == approx(np.concatenate(expected))


@pytest.mark.parametrize("has_factors", [False, True])
def test_entries_are_summed_for_each_cell(estimator_count, cell_count, table_count, has_factors):
    rng = np.random.default_rng(1)
    indices = draw_indices(rng, cell_count, table_count)
    tables = draw_tables(rng, estimator_count)
    expected = sum(tables[axis][indices[axis], :estimator_count].T for axis in range(table_count))
    factors = NO_VALUES
    if has_factors:
        factors = rng.normal(size=cell_count)
        expected *= factors
    buffer = np.zeros((estimator_count + BLOCK_SIZE, cell_count))
    read_from_tables(factors, indices, tables, buffer[:estimator_count])
    assert buffer[:estimator_count] == approx(expected)
    assert not buffer[estimator_count:].any()
