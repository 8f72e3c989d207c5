"""The array types of the package, and helpers for slicing, segments and safe division."""

import math
from collections.abc import Iterator
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# A scalar for one sample, or an array with an entry for each trial of a batch.
type Numeric = float | Array

# The maximum magnitude of an input or an estimate: its fourth power must not overflow.
MAX_VALUE = 1e30

# 512 kB of float64: a chain of NumPy operations on this many entries stays in the CPU cache.
CHUNK_SIZE = 1 << 16

_CACHE_LINE_BYTES = 64


def iter_slices(start: int, stop: int, size: int = CHUNK_SIZE) -> Iterator[slice]:
    """Iterate over consecutive slices of at most `size` indices that cover `range(start, stop)`."""
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


@overload
def divide_or_default(numerator: float, denominator: float, default: float) -> float: ...
@overload
def divide_or_default(numerator: Array, denominator: Numeric, default: Numeric) -> Array: ...
@overload
def divide_or_default(numerator: Numeric, denominator: Array, default: Numeric) -> Array: ...
@overload
def divide_or_default(numerator: Numeric, denominator: Numeric, default: Numeric) -> Numeric: ...
def divide_or_default(numerator: Numeric, denominator: Numeric, default: Numeric) -> Numeric:
    """Compute `numerator / denominator` elementwise, with `default` where `denominator` is 0."""
    # Scalar fast path: `np.errstate` is slow and holds the GIL, and a trial makes about 20 calls.
    if isinstance(denominator, float) and denominator:
        return numerator / denominator
    with np.errstate(divide="ignore", invalid="ignore"):
        quotient: Array = np.divide(numerator, denominator)
    result = np.where(np.equal(denominator, 0), default, quotient)
    return result[()]  # Converts a zero-dimensional array to a scalar.


def allocate_aligned(shape: tuple[int, ...]) -> Array:
    """Allocate an uninitialized float64 array that starts at a cache line.

    NumPy aligns to 16 bytes, so each load of eight doubles from a table could touch two lines.
    """
    byte_count = math.prod(shape) * np.dtype(float).itemsize
    buffer = np.empty(byte_count + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, float, buffer, -buffer.ctypes.data % _CACHE_LINE_BYTES)


def to_float(value: Numeric) -> float:
    """Convert `value`, a scalar or an array with one entry, to a Python float."""
    return float(np.asarray(value).item())


def select_difference_step(lowest: float, highest: float) -> float:
    """Select a finite-difference step that is not rounded away between `lowest` and `highest`.

    The step is a power of two. It is 1 unless the range or the magnitude of the values is large.
    """
    minimum_step = max(1.0, (highest - lowest) / 1e3, math.ulp(lowest), math.ulp(highest))
    return 2.0 ** math.ceil(math.log2(minimum_step))


def compute_offsets(sizes: Array) -> Array:
    """Compute the start offsets of consecutive segments of `sizes`, followed by the total size."""
    return np.concatenate([[0], np.cumsum(sizes)])


def compute_segment_indices(sizes: Array) -> Array:
    """Compute the segment index of each entry in consecutive segments of `sizes`.

    The result has the smallest integer dtype that holds the segment count.
    """
    segment_count = len(sizes)
    return np.arange(segment_count, dtype=np.min_scalar_type(segment_count)).repeat(sizes)
