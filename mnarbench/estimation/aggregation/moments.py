"""The means and covariances of predictions and errors, in one pass where NumPy would take ten.

Throughout, x is a cell's prediction, u its error at its rating, and v its error at another rating.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_helper, compile_reduction
from mnarbench.metrics.registry import COMPILED_FUNCTIONS

MOMENT_COUNT = 9  # the means of x, u and v, and the covariances xx, xu, xv, uu, uv and vv


def _create_kernel(compute_error: Callable[..., Any]) -> Callable[..., None]:
    """The kernel for the metric function `compute_error`. It is compiled at its first call."""
    compile_helper(compute_error)

    def compute_moments(
        predictions: Array,
        offsets: Array,
        zero_counts: Array,
        ratings: Array,
        other_ratings: Array,
        out: Array,
    ) -> None:
        """Compute the moments of x, u and v for each segment of `predictions`.

        Args:
            predictions: Consecutive segments of cells.
            offsets: The start of each segment, and the end of the last.
            zero_counts: By segment, the number of further cells whose x is 0.
            ratings: By segment, the rating for u.
            other_ratings: By segment, the rating for v.
            out: Receives the moments, as `MOMENT_COUNT` × segments. Empty segments are skipped.
        """
        for segment in range(len(ratings)):
            start = offsets[segment]
            length = offsets[segment + 1] - start
            count = length + zero_counts[segment]
            if count == 0:
                continue
            rating = ratings[segment]
            other_rating = other_ratings[segment]

            # Moments about one of the cells lose few digits, and none if all cells are equal.
            x_origin = 0.0 if count > length else np.float64(predictions[start])
            u_origin = compute_error(x_origin, rating)
            v_origin = compute_error(x_origin, other_rating)
            sum_x = sum_u = sum_v = sum_xx = sum_xu = sum_xv = sum_uu = sum_uv = sum_vv = 0.0
            for i in range(length):
                prediction = np.float64(predictions[np.uint64(start + i)])
                x = prediction - x_origin
                u = compute_error(prediction, rating) - u_origin
                v = compute_error(prediction, other_rating) - v_origin
                sum_x += x
                sum_u += u
                sum_v += v
                sum_xx += x * x
                sum_xu += x * u
                sum_xv += x * v
                sum_uu += u * u
                sum_uv += u * v
                sum_vv += v * v

            mean_x = sum_x / count
            mean_u = sum_u / count
            mean_v = sum_v / count
            out[0, segment] = x_origin + mean_x
            out[1, segment] = u_origin + mean_u
            out[2, segment] = v_origin + mean_v
            out[3, segment] = sum_xx / count - mean_x * mean_x
            out[4, segment] = sum_xu / count - mean_x * mean_u
            out[5, segment] = sum_xv / count - mean_x * mean_v
            out[6, segment] = sum_uu / count - mean_u * mean_u
            out[7, segment] = sum_uv / count - mean_u * mean_v
            out[8, segment] = sum_vv / count - mean_v * mean_v

    compute_moments.__name__ = f"{compute_error.__name__}_moments"  # the name of its cache entry
    return compile_reduction(compute_moments)


MOMENT_KERNELS = {function: _create_kernel(function) for function in COMPILED_FUNCTIONS}
