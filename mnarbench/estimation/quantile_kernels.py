"""The kernels of `quantiles.py`. A `grid` is the minimum value, and the buckets per unit."""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_helper, compile_monomorphic


@compile_helper
def _find_bucket(value: float, grid: tuple[float, float], bucket_count: int) -> np.uint64:
    position = np.int64((value - grid[0]) * grid[1])
    # The limits keep the index of a value that is not finite inside the table.
    return np.uint64(min(max(int(position), 0), bucket_count - 1))


@compile_monomorphic
def add_to_buckets(values: Array, grid: tuple[float, float], table: Array) -> None:
    """Update the count, the minimum and the maximum of each bucket in `table` with `values`."""
    for value in values:
        bucket = _find_bucket(value, grid, len(table))
        table[bucket, 0] += 1
        table[bucket, 1] = min(table[bucket, 1], value)
        table[bucket, 2] = max(table[bucket, 2], value)


@compile_monomorphic
def select_values(values: Array, grid: tuple[float, float], is_selected: Array, out: Array) -> int:
    """Copy the `values` whose bucket `is_selected` to the start of `out`, and count them."""
    count = 0
    for value in values:
        if is_selected[_find_bucket(value, grid, len(is_selected))]:
            out[count] = value
            count += 1
    return count
