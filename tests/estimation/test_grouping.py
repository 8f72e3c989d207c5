"""The compiled grouping functions against dense NumPy."""

import numpy as np
import pytest
from pytest import approx

from mnarbench.estimation.grouping import find_bin_indices, get_group_values, sum_by_group


@pytest.mark.parametrize("edge_count", [0, 1, 9, 150])
@pytest.mark.parametrize("shape", [(0,), (2051,), (7, 3)])
def test_a_value_at_an_edge_belongs_to_the_upper_bin(edge_count, shape):
    values = np.random.default_rng(0).integers(-2, edge_count + 2, shape).astype("f4")
    edges = np.arange(edge_count, dtype=float)
    expected = (values[..., None] >= edges).sum(axis=-1)
    assert np.array_equal(find_bin_indices(values, edges), expected)


@pytest.mark.parametrize(
    ("group_shape", "shape"),
    [((0,), (0,)), ((103,), (103,)), ((1,), (9,)), ((20, 1), (20, 5)), ((20, 5), (20, 5))],
)
def test_sums_and_lookups_match_an_indicator_matrix(group_shape, shape):
    rng = np.random.default_rng(1)
    group = rng.integers(0, 6, group_shape)
    weights, values = rng.normal(size=(2, *shape))
    indicators = np.array([np.broadcast_to(group == index, shape) for index in range(7)])
    weight_sums, value_sums = sum_by_group(group, 7, weights, values)
    assert weight_sums == approx((indicators * weights).sum(axis=1))
    assert value_sums == approx((indicators * weights * values).sum(axis=1))
    assert sum_by_group(group, 7, weights)[0] == approx(weight_sums)
    expected = (indicators * value_sums[:, None]).sum(axis=0)
    assert np.broadcast_to(get_group_values(value_sums, group), shape) == approx(expected)
