"""Kernels for the errors at a `spread` below and above a rating, for each compiled metric."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_helper, compile_monomorphic, compile_reduction
from mnarbench.metrics.registry import COMPILED_FUNCTIONS

# The slope of the predictions, the user terms, the item terms, the minimum and the maximum.
type RatingTerms = tuple[float, Array, Array, float, float]


class ErrorKernels(NamedTuple):
    """The kernels of one metric function. Each is compiled at its first call."""

    fill_error_pairs: Callable[[Array, Array, float, Array, Array], tuple[float, float]]
    sum_error_pairs: Callable[[Array, Array, RatingTerms, float, Array], None]


def _create_kernels(compute_error: Callable[..., Any]) -> ErrorKernels:
    compile_helper(compute_error)

    def fill_error_pairs(
        inputs: Array, ratings: Array, spread: float, lower: Array, upper: Array
    ) -> tuple[float, float]:
        """Store each cell's errors in `lower` and `upper`, and return the sums of both."""
        lower_sum = 0.0
        upper_sum = 0.0
        for cell in range(len(inputs)):
            lower_error = compute_error(inputs[cell], ratings[cell] - spread)
            upper_error = compute_error(inputs[cell], ratings[cell] + spread)
            lower[cell] = lower_error
            upper[cell] = upper_error
            lower_sum += lower_error
            upper_sum += upper_error
        return lower_sum, upper_sum

    def sum_error_pairs(
        inputs: Array, predictions: Array, terms: RatingTerms, spread: float, out: Array
    ) -> None:
        """Sum the errors of each user.

        Args:
            inputs: The metric's inputs as users × items, in single or double precision.
            predictions: The same for the predictions from which `terms` derive the ratings.
            terms: Define the rating of each cell.
            spread: The distance from that rating.
            out: Receives the sums as users × 2.
        """
        slope, user_terms, item_terms, min_rating, max_rating = terms
        for user in range(len(out)):
            user_term = user_terms[user]
            lower_sum = 0.0
            upper_sum = 0.0
            for item in range(len(item_terms)):
                rating = slope * predictions[user, item] + item_terms[item] + user_term
                rating = min(max(rating, min_rating), max_rating)
                metric_input = np.float64(inputs[user, item])
                lower_sum += compute_error(metric_input, rating - spread)
                upper_sum += compute_error(metric_input, rating + spread)
            out[user, 0] = lower_sum
            out[user, 1] = upper_sum

    for kernel in fill_error_pairs, sum_error_pairs:
        kernel.__name__ += f"_{compute_error.__name__}"  # the name of its cache entry
    return ErrorKernels(compile_monomorphic(fill_error_pairs), compile_reduction(sum_error_pairs))


ERROR_KERNELS = {function: _create_kernels(function) for function in COMPILED_FUNCTIONS}
