"""A program that fills the kernel cache with the engine's kernels that a trial calls last.

Numba compiles one kernel at a time in each process, so only a second process can use a second core.
"""

import numpy as np

from mnarbench.estimation.engine import bounds, passes
from mnarbench.estimation.engine.lanes import NO_INDICES, NO_TABLE, NO_VALUES


def compile_interval_kernels() -> None:
    """Call each kernel with empty arguments of the types that the engine passes to it."""
    integers = np.empty(0, np.int64)
    cube = np.empty((0, 0, 0))
    passes.add_influences(
        (NO_VALUES,) * 5,
        (integers, NO_VALUES),
        cube,
        (NO_VALUES, NO_VALUES, NO_VALUES, NO_INDICES, NO_TABLE),
        integers,
        NO_VALUES,
        NO_TABLE,
        0,
        0,
        NO_TABLE,
        NO_TABLE,
    )
    bounds.fill_intervals((NO_TABLE,) * 4, cube, integers, np.empty(0, bool), cube)
    bounds.describe_loss_cells((NO_VALUES,) * 5, (NO_VALUES,) * 3, 0.0, 0.0, 0.0, NO_TABLE)


if __name__ == "__main__":
    compile_interval_kernels()
