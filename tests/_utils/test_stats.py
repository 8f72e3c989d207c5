"""Tukey's adjustment, against SciPy's studentized range."""

import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm, studentized_range

from mnarbench._utils.stats import adjust_p_value, compute_critical_value, run_t_test

GROUP_SIZES = [2, 3, 5, 20, 200]


@pytest.mark.parametrize("group_size", GROUP_SIZES)
def test_critical_value_is_the_quantile_of_the_normal_range(group_size):
    expected = studentized_range.ppf(0.95, group_size, np.inf) / 2**0.5
    assert compute_critical_value(group_size) == approx(expected)


@pytest.mark.parametrize("group_size", GROUP_SIZES)
@pytest.mark.parametrize("z", [0, 0.5, 2, 3.5, 5, 9, 50])
def test_adjusted_p_value_is_the_tail_of_the_normal_range(group_size, z):
    expected = studentized_range.sf(z * 2**0.5, group_size, np.inf)
    assert adjust_p_value(2 * norm.sf(z), group_size) == approx(expected, abs=1e-9)


@pytest.mark.parametrize("group_size", GROUP_SIZES)
def test_interval_touches_zero_where_the_p_value_is_5_percent(group_size):
    half_width = run_t_test(5, 0.0, 1.0, 4, group_size).high
    assert run_t_test(5, half_width, 1.0, 4, group_size).p_value == approx(0.05)
