"""The kernel of the sensitivity analysis."""

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_reduction


@compile_reduction
def sum_tilted_terms(
    weights: Array, values: Array, threshold: float, factor: float
) -> tuple[float, float, float]:
    """Σa, Σa·v and Σa²·(v − `threshold`)² over the `values` v.

    a is a value's entry in `weights`, times `factor` if the value is above `threshold`.
    """
    total_weight = 0.0
    weighted_sum = 0.0
    sum_of_squares = 0.0
    for index in range(len(weights)):
        deviation = values[index] - threshold
        tilted_weight = weights[index] * (factor if deviation > 0 else 1.0)
        total_weight += tilted_weight
        weighted_sum += tilted_weight * values[index]
        sum_of_squares += (tilted_weight * deviation) ** 2
    return total_weight, weighted_sum, sum_of_squares
