"""The estimators' functions g(w), compiled into one kernel that selects among them by index."""

from collections.abc import Callable, Sequence

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_inline
from mnarbench._utils.simd_arithmetic import to_block
from mnarbench.estimation.estimators.base import WeightTransform, keep_weight
from mnarbench.estimation.estimators.catalogue import ESTIMATORS

type _Selector = Callable[[int, float, float], tuple[float, float]]

_FUNCTIONS = list(
    dict.fromkeys([keep_weight, *(kind.get_transform() for kind in ESTIMATORS.values())])
)


# g = 1 with an elasticity of 1, for a residual that already includes its weight.
PASS_THROUGH = np.array([len(_FUNCTIONS)]), np.zeros(1)


def encode_transforms(functions: Sequence[tuple[WeightTransform, float]]) -> tuple[Array, Array]:
    """The index and the parameter of each of `functions`, which come with their parameters."""
    indices = [_FUNCTIONS.index(function) for function, _ in functions]
    return np.array(indices), np.array([parameter for _, parameter in functions], float)


def _chain_functions(functions: Sequence[WeightTransform]) -> _Selector:
    """Build a function that applies the one of `functions` at an index, to a block of weights."""
    transform = compile_inline(functions[0])
    apply_other = _chain_functions(functions[1:]) if len(functions) > 1 else _pass_through

    def apply_function(index: int, weight: float, parameter: float) -> tuple[float, float]:
        if index:
            return apply_other(index - 1, weight, parameter)
        transformed_weight, elasticity = transform(weight, parameter)
        return to_block(transformed_weight), to_block(elasticity)

    return compile_inline(apply_function)


@compile_inline
def _pass_through(index: int, weight: float, parameter: float) -> tuple[float, float]:
    return to_block(1.0), to_block(1.0)


# (index, weights, parameter) to g and its elasticity. `encode_transforms` gives the arguments.
apply_transform = _chain_functions(_FUNCTIONS)
