"""Student's t distribution, the paired test, and Tukey's adjustment for many comparisons."""

import math
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtr, stdtrit

from mnarbench._utils.arrays import Numeric

# The coefficients of `compute_t_ratio` for a 95% interval, which are fixed to the last digit.
T_EXPANSION_95 = (1.21036, 1.44008, 1.30403, 0.81102)
ROUNDING_TOLERANCE = 1e-12  # Numbers with a smaller relative difference count as equal.
SIGNIFICANCE_LEVEL = 0.05  # of all comparisons among one group of models together

# The trapezoidal rule integrates a normal density on this grid to about 1e-12.
_NORMAL_GRID_STEP = 0.125
_NORMAL_GRID = np.arange(-8, 8, _NORMAL_GRID_STEP)
_BISECTION_STEP_COUNT = 40


class PairedDifference(NamedTuple):
    """The result of a paired t-test.

    Attributes:
        pairs: The number of pairs. With fewer than two there is no interval or p-value.
        difference: The mean difference.
        low: The lower bound of its 95% confidence interval.
        high: The upper bound.
        p_value: The two-sided p-value for a mean difference of 0.
    """

    pairs: int
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None


def run_t_test(
    pair_count: int, mean: float, stderr: float, degrees_of_freedom: float, group_size: int = 2
) -> PairedDifference:
    """Test whether a mean of paired differences is 0.

    Args:
        pair_count: The number of differences.
        mean, stderr, degrees_of_freedom: Their mean, and its standard error.
        group_size: The number of models that are compared with each other. The interval and the
            p-value are simultaneous over all their comparisons.
    """
    probability = 1 - compute_comparison_level(group_size) / 2
    half_width = float(stdtrit(degrees_of_freedom, probability)) * stderr
    p_value = 0.0
    if stderr:
        unadjusted_p_value = 2 * float(stdtr(degrees_of_freedom, -abs(mean) / stderr))
        p_value = adjust_p_value(unadjusted_p_value, group_size)
    return PairedDifference(pair_count, mean, mean - half_width, mean + half_width, p_value)


def adjust_p_value(p_value: float, group_size: int) -> float:
    """Return Tukey's adjustment of the two-sided `p_value` of one comparison.

    It is the probability that any two of `group_size` equal models have so small a p-value. That
    is exact for normal differences of equal variance, and conservative for unequal variances.
    """
    bonferroni_bound = math.comb(group_size, 2) * p_value
    # So far in the tail the bound is close, and more accurate than the integral.
    if group_size == 2 or bonferroni_bound < 1e-9:
        return bonferroni_bound
    normal = NormalDist()
    sample_range = -math.sqrt(2) * normal.inv_cdf(p_value / 2)
    # One value is the minimum, and all others are at most `sample_range` above it.
    integral = sum(
        normal.pdf(minimum)
        * (normal.cdf(minimum + sample_range) - normal.cdf(minimum)) ** (group_size - 1)
        for minimum in _NORMAL_GRID.tolist()
    )
    return float(1 - group_size * _NORMAL_GRID_STEP * integral)


@cache
def compute_comparison_level(group_size: int, level: float = SIGNIFICANCE_LEVEL) -> float:
    """Return the p-value that `adjust_p_value` turns into `level` for `group_size`."""
    if group_size == 2:
        return level
    low = level / math.comb(group_size, 2)
    high = level
    for _ in range(_BISECTION_STEP_COUNT):
        middle = math.sqrt(low * high)
        if adjust_p_value(middle, group_size) < level:
            low = middle
        else:
            high = middle
    return low


def compute_critical_value(group_size: int, group_count: int = 1) -> float:
    """Return how many standard errors tell two of `group_size` models apart: 1.96 for two.

    If the models are compared `group_count` times, Bonferroni's correction divides the level.
    """
    level = compute_comparison_level(group_size, SIGNIFICANCE_LEVEL / group_count)
    return -NormalDist().inv_cdf(level / 2)


def compute_t_ratio(degrees_of_freedom: Numeric, probability: float = 0.975) -> Numeric:
    """Compute the ratio of Student's t quantile to the normal quantile at `probability`.

    This is Fisher's expansion in x = 1 / `degrees_of_freedom`, which avoids importing SciPy.
    """
    return evaluate_t_expansion(degrees_of_freedom, _compute_expansion_coefficients(probability))


def evaluate_t_expansion(degrees_of_freedom: Numeric, coefficients: tuple[float, ...]) -> Numeric:
    """Evaluate the expansion of `compute_t_ratio` with these `coefficients`, also in a kernel."""
    x = 1 / np.maximum(degrees_of_freedom, 1)
    c1, c2, c3, c4 = coefficients
    ratio: Numeric = 1 + x * (c1 + x * (c2 + x * (c3 + x * c4)))
    return ratio


@cache
def _compute_expansion_coefficients(probability: float) -> tuple[float, ...]:
    """Compute the coefficients of x, x², x³ and x⁴ in `compute_t_ratio`."""
    if probability == 0.975:
        return T_EXPANSION_95
    z_squared = NormalDist().inv_cdf(probability) ** 2
    coefficients = [
        np.polyval([1, 1], z_squared) / 4,
        np.polyval([5, 16, 3], z_squared) / 96,
        np.polyval([3, 19, 17, -15], z_squared) / 384,
        np.polyval([79, 776, 1482, -1920, -945], z_squared) / 92160,
    ]
    return tuple(map(float, coefficients))
