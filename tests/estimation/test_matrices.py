"""Each variant of `LazyMatrix` against the dense array that it represents."""

import numpy as np
import pytest
from pytest import approx

from mnarbench.estimation import matrices
from mnarbench.estimation.matrices import LazyMatrix

USER_FACTORS = np.random.default_rng(0).normal(size=(300, 3))
ITEM_FACTORS = np.random.default_rng(1).normal(size=(20, 3))
DENSE = USER_FACTORS @ ITEM_FACTORS.T
USERS = np.array([299, 0, 150, 0])
ITEMS = np.array([19, 0, 7, 3])
PATCHED = DENSE.copy()
PATCHED[USERS[:3], ITEMS[:3]] = [1, 2, 3]

FACTORIZED = LazyMatrix.from_factors(USER_FACTORS, ITEM_FACTORS)
VARIANTS = {
    "dense": (LazyMatrix.from_dense(DENSE.shape, DENSE.copy), DENSE),
    "factors": (FACTORIZED, DENSE),
    "function": (LazyMatrix.from_function(DENSE.shape, FACTORIZED.get_entries), DENSE),
    "broadcast": (LazyMatrix.from_broadcast(DENSE.shape, DENSE[:, :1]), DENSE[:, [0] * 20]),
    "mapped": (FACTORIZED.map_values(np.exp), np.exp(DENSE)),
    "patched": (FACTORIZED.with_entries(USERS[:3], ITEMS[:3], np.array([1.0, 2, 3])), PATCHED),
    "cached": (FACTORIZED.with_cache(), DENSE),
}


def sum_columns(user_slice, block):
    return block.sum(axis=0)


@pytest.mark.parametrize(("matrix", "expected"), VARIANTS.values(), ids=VARIANTS)
def test_entries_rows_and_sums_match_the_dense_array(matrix, expected, monkeypatch):
    monkeypatch.setattr(matrices, "CHUNK_SIZE", 40)
    assert matrix.get_entries(USERS, ITEMS) == approx(expected[USERS, ITEMS])
    np.testing.assert_allclose(matrix.get_rows(slice(140, 160)), expected[140:160])
    for user_slice, block in matrix.iter_blocks():
        np.testing.assert_allclose(block, expected[user_slice])
    assert matrix.sum_blocks(sum_columns) == approx(expected.sum(axis=0))
    monkeypatch.setattr(matrices, "MAX_DENSE", 0)  # Selects the thread pool.
    assert matrix.sum_blocks(sum_columns) == approx(expected.sum(axis=0))
