"""The kernels of `regression.py` and `offsets.py`, which take a flat column for each variable."""

from typing import Any

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_helper, compile_kernel, compile_monomorphic
from mnarbench._utils.simd import BLOCK_SIZE
from mnarbench._utils.simd_arithmetic import load_lanes, store_lanes, to_block
from mnarbench.estimation.grouping_kernels import TILE_SIZE

# The columns of a table of offsets, which has a row for each user or item.
SUM = 0  # of the values of its cells
COUNT = 1  # of its cells
INVERSE_COUNT = 2  # 1 / (the count without one cell + the prior count)
OFFSET = 3
TABLE_WIDTH = 4

type ColumnTriple = tuple[Array, Array, Array]


@compile_kernel
def compute_weighted_moments(
    columns: tuple[Array, ...], weights: Array, means: Array, gram: Array
) -> float:
    """Compute the weighted `means` and the centered `gram` matrix, and return the sum of `weights`.

    Each tile is centered on its own means and then merged. That is as accurate as two passes, but
    reads the columns from memory only once.

    Args:
        columns: The variables. Those beyond the length of `means` are ignored.
        weights: A weight for each row.
        means, gram: The outputs, which must be 0 initially.
    """
    tile_means = np.empty(len(means))
    lanes = np.empty(BLOCK_SIZE)
    total_weight = 0.0
    for start in range(0, len(weights), TILE_SIZE):
        stop = min(start + TILE_SIZE, len(weights))
        total = to_block(0.0)
        for row in range(start, stop, BLOCK_SIZE):
            total += load_lanes(weights, row, stop - row, 0.0)
        tile_weight = _sum_lanes(total, lanes)
        if tile_weight == 0:
            continue
        fraction = tile_weight / (total_weight + tile_weight)
        for first in range(len(means)):
            first_column = columns[first]
            total = to_block(0.0)
            for row in range(start, stop, BLOCK_SIZE):
                weight = load_lanes(weights, row, stop - row, 0.0)
                total += weight * load_lanes(first_column, row, stop - row, 0.0)
            first_mean = _sum_lanes(total, lanes) / tile_weight
            tile_means[first] = first_mean
            for second in range(first + 1):
                second_column = columns[second]
                second_mean = tile_means[second]
                total = to_block(0.0)
                for row in range(start, stop, BLOCK_SIZE):
                    first_value = load_lanes(first_column, row, stop - row, 0.0) - first_mean
                    second_value = load_lanes(second_column, row, stop - row, 0.0) - second_mean
                    total += load_lanes(weights, row, stop - row, 0.0) * first_value * second_value
                shifts = (first_mean - means[first]) * (second_mean - means[second])
                gram[first, second] += _sum_lanes(total, lanes) + shifts * total_weight * fraction
                gram[second, first] = gram[first, second]
        for index in range(len(means)):
            means[index] += (tile_means[index] - means[index]) * fraction
        total_weight += tile_weight
    return total_weight


@compile_helper
def _sum_lanes(block: Any, lanes: Array) -> float:
    """The sum of the lanes of `block`. `lanes` is temporary storage for them."""
    store_lanes(lanes, 0, BLOCK_SIZE, block)
    total = 0.0
    for lane in range(BLOCK_SIZE):
        total += lanes[lane]
    return total


@compile_monomorphic
def compute_within_bin_gram(
    target: Array,
    features: ColumnTriple,
    weights: Array,
    bin_indices: Array,
    means: Array,
    gram: Array,
) -> None:
    """Compute the weighted `gram` matrix of `target` and `features`, centered within each bin.

    `means` is temporary storage of bins × 5 zeros, for the four variables and the weights.
    """
    first, second, third = features
    for row in range(len(target)):
        index = bin_indices[row]
        weight = weights[row]
        means[index, 0] += weight * target[row]
        means[index, 1] += weight * first[row]
        means[index, 2] += weight * second[row]
        means[index, 3] += weight * third[row]
        means[index, 4] += weight
    for index in range(len(means)):
        if means[index, 4] > 0:
            for variable in range(4):
                means[index, variable] /= means[index, 4]

    # t is the target, and x, y and z are the features.
    tt = tx = ty = tz = xx = xy = xz = yy = yz = zz = 0.0
    for row in range(len(target)):
        index = bin_indices[row]
        weight = weights[row]
        t = target[row] - means[index, 0]
        x = first[row] - means[index, 1]
        y = second[row] - means[index, 2]
        z = third[row] - means[index, 3]
        tt += weight * t * t
        tx += weight * t * x
        ty += weight * t * y
        tz += weight * t * z
        xx += weight * x * x
        xy += weight * x * y
        xz += weight * x * z
        yy += weight * y * y
        yz += weight * y * z
        zz += weight * z * z
    entries = (tt, tx, ty, tz), (tx, xx, xy, xz), (ty, xy, yy, yz), (tz, xz, yz, zz)
    for row in range(4):
        for column in range(4):
            gram[row, column] = entries[row][column]


@compile_monomorphic
def subtract_features(
    target: Array, intercept: float, slopes: Array, features: ColumnTriple, out: Array
) -> None:
    """Store `target` − `intercept` − `slopes`·`features` in `out`, which may be one of them."""
    first, second, third = features
    first_slope = slopes[0]
    second_slope = slopes[1]
    third_slope = slopes[2]
    for row in range(0, len(target), BLOCK_SIZE):
        size = len(target) - row
        fitted = intercept + first_slope * load_lanes(first, row, size, 0.0)
        fitted += second_slope * load_lanes(second, row, size, 0.0)
        fitted += third_slope * load_lanes(third, row, size, 0.0)
        store_lanes(out, row, size, load_lanes(target, row, size, 0.0) - fitted)


@compile_helper
def _predict_without_cell(table: Array, index: int, value: float) -> float:
    """The offset at `index` of `table`, if fitted without one cell that has this `value`."""
    offset: float = (table[index, SUM] - value) * table[index, INVERSE_COUNT]
    return offset


@compile_helper
def _shrink_means(table: Array, prior_count: int) -> None:
    for index in range(len(table)):
        table[index, INVERSE_COUNT] = 1 / (table[index, COUNT] + prior_count - 1)
        table[index, OFFSET] = table[index, SUM] / (table[index, COUNT] + prior_count)


@compile_monomorphic
def fit_offsets(
    user: Array, item: Array, values: Array, prior_count: int, users: Array, items: Array
) -> None:
    """Fill the table `users` from `values`, and `items` from their leave-one-out residuals."""
    for cell in range(len(values)):
        users[user[cell], SUM] += values[cell]
        users[user[cell], COUNT] += 1
    _shrink_means(users, prior_count)
    for cell in range(len(values)):
        residual = values[cell] - _predict_without_cell(users, user[cell], values[cell])
        items[item[cell], SUM] += residual
        items[item[cell], COUNT] += 1
    _shrink_means(items, prior_count)


@compile_helper
def _sum_leave_one_out(users: Array, items: Array, user: int, item: int, value: float) -> float:
    user_offset = _predict_without_cell(users, user, value)
    return user_offset + _predict_without_cell(items, item, value - user_offset)


@compile_monomorphic
def replace_by_leave_one_out(
    user: Array, item: Array, users: Array, items: Array, values: Array
) -> float:
    """Replace the `values` of `fit_offsets` by their leave-one-out fit, and return its sum."""
    total = 0.0
    for cell in range(len(values)):
        offset = _sum_leave_one_out(users, items, user[cell], item[cell], values[cell])
        values[cell] = offset
        total += offset
    return total


@compile_monomorphic
def estimate_ratings(
    user: Array,
    item: Array,
    users: Array,
    items: Array,
    ratings: Array,
    weights: Array,
    out: ColumnTriple,
) -> float:
    """Compute three estimates of `ratings`, and return the weighted mean square error of the last.

    Args:
        user, item, users, items: The arguments of `fit_offsets`.
        ratings: The logged ratings.
        weights: The weights of the mean.
        out: Receives a baseline, the baseline plus the offsets, and the baseline plus the
            leave-one-out offsets. On entry, its first column holds the residuals of the baseline,
            to which the offsets were fitted.
    """
    baselines, in_sample, leave_one_out = out
    square_sum = 0.0
    weight_sum = 0.0
    for cell in range(len(ratings)):
        residual = baselines[cell]
        baseline = ratings[cell] - residual
        offset = _sum_leave_one_out(users, items, user[cell], item[cell], residual)
        in_sample[cell] = baseline + users[user[cell], OFFSET] + items[item[cell], OFFSET]
        leave_one_out[cell] = baseline + offset
        baselines[cell] = baseline
        square_sum += weights[cell] * (residual - offset) * (residual - offset)
        weight_sum += weights[cell]
    return square_sum / weight_sum
