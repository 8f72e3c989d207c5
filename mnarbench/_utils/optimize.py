"""L-BFGS over several parameter arrays, for models that have no closed-form update."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.optimize import minimize

from mnarbench._utils.arrays import Array, Numeric, compute_offsets

# Maps the parameter arrays to the value and its gradient with respect to each array.
Objective = Callable[[list[Array]], tuple[float, list[Array]]]

_HISTORY_SIZE = 5  # the number of correction pairs that approximate the Hessian


def minimize_lbfgs(
    objective: Objective,
    initial_arrays: Sequence[Array],
    curvatures: Sequence[Numeric],
    max_iterations: int,
) -> list[Array]:
    """Minimize a function of several arrays with diagonally preconditioned L-BFGS.

    Args:
        objective: Returns the value and the gradients for a list of arrays.
        initial_arrays: The starting point.
        curvatures: For each array, an approximate second derivative that broadcasts to its shape.
        max_iterations: The maximum number of iterations.

    Returns:
        The arrays after the last iteration.
    """
    shapes = [array.shape for array in initial_arrays]
    sizes = np.array([array.size for array in initial_arrays])
    split_indices = compute_offsets(sizes)[1:-1]
    flat_curvature = _flatten_arrays(map(np.broadcast_to, curvatures, shapes, strict=True))
    scale = flat_curvature**-0.5

    def unpack_vector(scaled_vector: Array) -> list[Array]:
        segments = np.split(scaled_vector * scale, split_indices)
        return [segment.reshape(shape) for segment, shape in zip(segments, shapes, strict=True)]

    def evaluate_scaled_objective(scaled_vector: Array) -> tuple[float, Array]:
        value, gradients = objective(unpack_vector(scaled_vector))
        return value, _flatten_arrays(gradients) * scale

    result = minimize(
        evaluate_scaled_objective,
        _flatten_arrays(initial_arrays) / scale,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": max_iterations, "maxcor": _HISTORY_SIZE},
    )
    return unpack_vector(result.x)


def _flatten_arrays(arrays: Iterable[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays])
