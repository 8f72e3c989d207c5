"""The pass over all cells that the bias, the variance and the tail bounds of an estimator need."""

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_monomorphic
from mnarbench._utils.simd import BLOCK_SIZE
from mnarbench._utils.simd_arithmetic import add_to_lanes, load_lanes, store_lanes, to_block

SUM_COUNT = 5  # the first fields of `Theory`, before their division by N or N²
_PREMISE_TOLERANCE = 1e-12  # relative, for the rounding of δ


@compile_monomorphic
def add_theory_sums(
    count: Array,
    propensity: Array,
    weight: Array,
    error: Array,
    residual: Array,
    sums: Array,
    maxima: Array,
) -> None:
    """Add a chunk of cells to `sums` and `maxima`, whose last axis has `BLOCK_SIZE` lanes.

    Args:
        count: The number of cells in each row, or an empty array for single cells.
        propensity: The true p of each row.
        weight: w.
        error: e.
        residual: δ.
        sums: Has `SUM_COUNT` rows.
        maxima: Has a row for |δ|·w, and one for the indicator of |δ| > e.
    """
    bias = absolute_bias = variance = squares = ips_squares = to_block(0.0)
    largest = load_lanes(maxima, 0, BLOCK_SIZE, 0.0)
    is_violated = load_lanes(maxima, BLOCK_SIZE, BLOCK_SIZE, 0.0)
    for start in range(0, len(weight), BLOCK_SIZE):
        width = len(weight) - start
        n = load_lanes(count, start, width if len(count) else 0, 1.0)
        p = load_lanes(propensity, start, width, 0.0)
        w = load_lanes(weight, start, width, 0.0)
        e = load_lanes(error, start, width, 0.0)
        delta = load_lanes(residual, start, width, 0.0)

        bias_term = n * (p * w - 1.0) * delta
        bias += bias_term
        absolute_bias += max(bias_term, 0.0 - bias_term)
        absolute_delta = max(delta, 0.0 - delta)
        term = absolute_delta * w
        square = n * term * term
        variance += square * p * (1.0 - p)
        squares += square
        ips_squares += n * (e * w) * (e * w)
        largest = max(largest, term)
        is_violated = max(is_violated, 1.0 - (absolute_delta <= e * (1 + _PREMISE_TOLERANCE)))

    add_to_lanes(sums, 0, BLOCK_SIZE, bias)
    add_to_lanes(sums, BLOCK_SIZE, BLOCK_SIZE, absolute_bias)
    add_to_lanes(sums, 2 * BLOCK_SIZE, BLOCK_SIZE, variance)
    add_to_lanes(sums, 3 * BLOCK_SIZE, BLOCK_SIZE, squares)
    add_to_lanes(sums, 4 * BLOCK_SIZE, BLOCK_SIZE, ips_squares)
    store_lanes(maxima, 0, BLOCK_SIZE, largest)
    store_lanes(maxima, BLOCK_SIZE, BLOCK_SIZE, is_violated)
