"""The upper tail of the χ² distribution, without the cost of importing SciPy."""

import math

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_monomorphic

_TERM_COUNT = 60  # enough for a relative error of 1e-12 up to 50 degrees of freedom


@compile_monomorphic
def fill_tail_probabilities(degrees_of_freedom: Array, statistics: Array, p_values: Array) -> None:
    """Set `p_values` to the probability that χ² with `degrees_of_freedom` exceeds `statistics`.

    That is the regularized upper incomplete gamma function Q(a, x), at half of both arguments.
    """
    for index in range(len(p_values)):
        a = degrees_of_freedom[index] / 2
        x = statistics[index] / 2
        factor = math.exp(a * math.log(x) - x - math.lgamma(a))
        if x < a + 1:
            series = 1.0  # the power series of 1 − Q
            for term in range(_TERM_COUNT, 0, -1):
                series = 1 + series * x / (a + term)
            p_values[index] = 1 - factor * series / a
        else:
            fraction = 0.0  # Legendre's continued fraction of Q
            for term in range(_TERM_COUNT, 0, -1):
                fraction = term * (term - a) / (x + 2 * term + 1 - a - fraction)
            p_values[index] = factor / (x + 1 - a - fraction)
