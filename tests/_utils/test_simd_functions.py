"""The exponential function and the horizontal sum of a block, against NumPy."""

import numba
import numpy as np
from pytest import approx

from mnarbench._utils.simd import BLOCK_SIZE
from mnarbench._utils.simd_arithmetic import load_lanes, store_lanes
from mnarbench._utils.simd_functions import EXPONENT_LIMIT, compute_exp, sum_lanes


@numba.njit
def apply_exp(values):
    for start in range(0, len(values), BLOCK_SIZE):
        size = len(values) - start
        store_lanes(values, start, size, compute_exp(load_lanes(values, start, size, 0.0)))
    return values


@numba.njit
def sum_block(values):
    return sum_lanes(load_lanes(values, 0, BLOCK_SIZE, 0.0))


def test_exp_is_accurate_to_a_few_units_in_the_last_place():
    values = np.linspace(-EXPONENT_LIMIT, EXPONENT_LIMIT, 100_001)
    assert np.abs(apply_exp(values.copy()) / np.exp(values) - 1).max() < 1.5e-15


def test_exp_clips_its_argument_and_propagates_nan():
    result = apply_exp(np.array([-np.inf, -1e4, 0, 1e4, np.inf, np.nan]))
    expected = np.exp(np.array([-1, -1, 0, 1, 1, np.nan]) * EXPONENT_LIMIT)
    assert result == approx(expected, rel=1e-14, abs=0, nan_ok=True)


def test_sum_counts_each_lane_once():
    assert sum_block(10.0 ** np.arange(BLOCK_SIZE)) == 11_111_111
