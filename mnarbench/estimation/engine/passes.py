"""The passes over the observed cells: one for sums, and one for gradients or variances.

A pass takes a tile of cells at a time. It stores the terms that all estimators share in a buffer,
which stays in the L1 cache and needs no masked loads, and then runs each estimator on that buffer.
Its variables are blocks of eight lanes; `lanes.py` describes the layout. The arguments that the
passes share:

- `cells`: the columns count and w, two columns x and y, and a scale c for each lane. δ = x − c·y.
- `transforms`: the estimators' functions g, from `encode_transforms`.
"""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_helper, compile_monomorphic
from mnarbench._utils.simd import BLOCK_SIZE, allocate_blocks, load_block, store_block
from mnarbench._utils.simd_arithmetic import (
    add_to_lanes,
    compute_root,
    create_ones,
    gather_lanes,
    load_lanes,
    store_lanes,
    to_block,
)
from mnarbench.estimation.engine.transforms import apply_transform

MAX_LEVERAGE = 0.99
TILE_ROWS = 16

# The sums of each estimator.
WEIGHT_SUM = 0  # Σg
RESIDUAL_SUM = 1  # Σg·δ
FIRST_DERIVATIVE_SUM = 2
SECOND_DERIVATIVE_SUM = 3
SUM_COUNT = 4

# The coefficients of each estimator.
CENTER = 0  # subtracted from δ
SCALE = 1  # multiplies g·(δ − center)
FIRST_SLOPE = 2  # multiplies the first feature
SECOND_SLOPE = 3
COMMON_EFFECT = 4  # the influence that every cell has through the propensities
WEIGHT_SCALE = 5  # p̂ is this over w
COEFFICIENT_COUNT = 6

# Where an estimator's leverages come from.
NO_LEVERAGE = 0
WEIGHT_LEVERAGE = 1  # g / D
COLUMN_LEVERAGE = 2

# The offsets of the blocks in a row of a tile's buffer.
_WEIGHT = 0
_RESIDUAL = BLOCK_SIZE
_COUNT = 2 * BLOCK_SIZE  # times any factor that all estimators share
_FIRST_TERM = 3 * BLOCK_SIZE  # a derivative, or a feature times its weight in the fit
_SECOND_TERM = 4 * BLOCK_SIZE
_LEVERAGE_FACTOR = 5 * BLOCK_SIZE
_TRANSFORMED_WEIGHT = 6 * BLOCK_SIZE  # g of the current estimator
_ELASTICITY = 7 * BLOCK_SIZE
_BLOCKS_PER_ROW = 8

type _Columns = tuple[Array, ...]


@compile_helper
def _compute_leverage_factor(leverage: float) -> float:
    """1 / (1 − h)². With 1 − p̂, it turns a squared influence into a share of the variance."""
    complement = 1 - min(max(leverage, 0.0), MAX_LEVERAGE)
    return 1 / (complement * complement)


@compile_helper
def _transform_weights(buffer: Array, row_count: int, index: int, parameter: float) -> None:
    """Store g and its elasticity in `buffer`. In so small a loop, LLVM hoists the choice of g."""
    for row in range(row_count):
        g, elasticity = apply_transform(index, load_block(buffer, row, _WEIGHT), parameter)
        store_block(buffer, row, _TRANSFORMED_WEIGHT, g)
        store_block(buffer, row, _ELASTICITY, elasticity)


@compile_monomorphic
def add_sums(
    cells: _Columns, transforms: _Columns, derivatives: _Columns, sums: Array, bin_sums: Array
) -> None:
    """Add the sums of the shared formula.

    Args:
        cells, transforms: See the module's description.
        derivatives: The columns `first_derivative`, `second_derivative` and `bin_index` of
            `FitColumns`.
        sums: `SUM_COUNT` × estimators × lanes.
        bin_sums: Σg as estimators × bins.
    """
    counts, weights, errors, unscaled_errors, imputation_scales = cells
    transform_indices, parameters = transforms
    first_derivatives, second_derivatives, bin_index = derivatives
    buffer = allocate_blocks(TILE_ROWS, _BLOCKS_PER_ROW)
    g_by_lane = allocate_blocks(1, 1)
    _, estimator_count, lane_count = sums.shape
    plane = estimator_count * lane_count
    cell_count = weights.size
    for lane in range(0, lane_count, BLOCK_SIZE):
        width = lane_count - lane
        imputation_scale = load_lanes(imputation_scales, lane, imputation_scales.size - lane, 0.0)
        start = lane
        while start < cell_count:
            tile_start = start
            row_count = 0
            while start < cell_count and row_count < TILE_ROWS:
                size = min(width, cell_count - start)
                residual = load_lanes(errors, start, size, 0.0)
                if unscaled_errors.size:
                    unscaled_error = load_lanes(unscaled_errors, start, size, 0.0)
                    residual = residual - imputation_scale * unscaled_error
                count = load_lanes(counts, start, size, 0.0) if counts.size else create_ones(size)
                store_block(buffer, row_count, _WEIGHT, load_lanes(weights, start, size, 1.0))
                store_block(buffer, row_count, _RESIDUAL, residual)
                store_block(buffer, row_count, _COUNT, count)
                if first_derivatives.size:
                    first_derivative = load_lanes(first_derivatives, start, size, 0.0)
                    second_derivative = load_lanes(second_derivatives, start, size, 0.0)
                    store_block(buffer, row_count, _FIRST_TERM, first_derivative)
                    store_block(buffer, row_count, _SECOND_TERM, second_derivative)
                start += lane_count
                row_count += 1

            for k in range(estimator_count):
                _transform_weights(buffer, row_count, transform_indices[k], parameters[k])
                weight_sum = residual_sum = first_sum = second_sum = to_block(0.0)
                for row in range(row_count):
                    g = load_block(buffer, row, _TRANSFORMED_WEIGHT)
                    g *= load_block(buffer, row, _COUNT)
                    weight_sum += g
                    residual_sum += g * load_block(buffer, row, _RESIDUAL)
                    if first_derivatives.size:
                        first_sum += g * load_block(buffer, row, _FIRST_TERM)
                        second_sum += g * load_block(buffer, row, _SECOND_TERM)
                    if bin_index.size:
                        store_block(g_by_lane, 0, 0, g)
                        cell = tile_start + row * lane_count
                        for i in range(min(min(width, cell_count - cell), BLOCK_SIZE)):
                            bin_sums[k, bin_index[np.uint64(cell + i)]] += g_by_lane[0, i]
                offset = k * lane_count + lane
                add_to_lanes(sums, WEIGHT_SUM * plane + offset, width, weight_sum)
                add_to_lanes(sums, RESIDUAL_SUM * plane + offset, width, residual_sum)
                add_to_lanes(sums, FIRST_DERIVATIVE_SUM * plane + offset, width, first_sum)
                add_to_lanes(sums, SECOND_DERIVATIVE_SUM * plane + offset, width, second_sum)


@compile_monomorphic
def add_influences(
    cells: _Columns,
    transforms: _Columns,
    coefficients: Array,
    fit: _Columns,
    leverage_kinds: Array,
    factors: Array,
    sums: Array,
    first_cell: int,
    stop_cell: int,
    effects: Array,
    out: Array,
) -> None:
    """Add each cell's ∂estimate/∂log w or, given `leverage_kinds`, its share of the variance.

    Without `out`, the gradients are instead those with respect to w.

    Args:
        cells, transforms: See the module's description.
        coefficients: `COEFFICIENT_COUNT` × estimators × lanes.
        fit: The columns `weight`, `first_feature`, `second_feature` and `bin_index` of
            `FitColumns`, and the slope of the first feature as estimators × bins.
        leverage_kinds: For each estimator, where its leverages come from.
        factors: A column of factors on the gradients, or that of the leverages.
        sums: Estimators × lanes.
        first_cell, stop_cell: The range of the cells to process, which starts in the first lane.
        effects: Further influences through the fitted propensities, as estimators × those cells.
        out: Unless it is empty, it receives each gradient or the signed root of each share, as
            estimators × those cells.
    """
    counts, weights, errors, unscaled_errors, imputation_scales = cells
    transform_indices, parameters = transforms
    fit_weights, first_features, second_features, bin_index, bin_slopes = fit
    _, estimator_count, lane_count = coefficients.shape
    buffer = allocate_blocks(TILE_ROWS, _BLOCKS_PER_ROW)
    bin_count = bin_slopes.shape[1]
    plane = estimator_count * lane_count
    is_variance = leverage_kinds.size > 0
    for lane in range(0, lane_count, BLOCK_SIZE):
        width = lane_count - lane
        imputation_scale = load_lanes(imputation_scales, lane, imputation_scales.size - lane, 0.0)
        start = first_cell + lane
        while start < stop_cell:
            tile_start = start
            row_count = 0
            while start < stop_cell and row_count < TILE_ROWS:
                size = min(width, stop_cell - start)
                weight = load_lanes(weights, start, size, 1.0)
                residual = load_lanes(errors, start, size, 0.0)
                if unscaled_errors.size:
                    unscaled_error = load_lanes(unscaled_errors, start, size, 0.0)
                    residual = residual - imputation_scale * unscaled_error
                count = load_lanes(counts, start, size, 0.0) if counts.size else create_ones(size)
                if is_variance or not out.size:
                    count = count / weight
                if factors.size:
                    factor = load_lanes(factors, start, size, 0.0)
                    if is_variance:
                        factor = _compute_leverage_factor(factor)
                        store_block(buffer, row_count, _LEVERAGE_FACTOR, factor)
                    else:
                        count *= factor
                store_block(buffer, row_count, _WEIGHT, weight)
                store_block(buffer, row_count, _RESIDUAL, residual)
                store_block(buffer, row_count, _COUNT, count)
                if fit_weights.size:
                    fit_weight = load_lanes(fit_weights, start, size, 0.0)
                    feature = load_lanes(first_features, start, size, 0.0)
                    store_block(buffer, row_count, _FIRST_TERM, fit_weight * feature)
                    if not bin_index.size:
                        feature = load_lanes(second_features, start, size, 0.0)
                        store_block(buffer, row_count, _SECOND_TERM, fit_weight * feature)
                start += lane_count
                row_count += 1

            for k in range(estimator_count):
                _transform_weights(buffer, row_count, transform_indices[k], parameters[k])
                offset = k * lane_count + lane
                origin = k * (stop_cell - first_cell) - first_cell
                center = load_lanes(coefficients, CENTER * plane + offset, width, 0.0)
                scale = load_lanes(coefficients, SCALE * plane + offset, width, 0.0)
                first_slope = load_lanes(coefficients, FIRST_SLOPE * plane + offset, width, 0.0)
                second_slope = load_lanes(coefficients, SECOND_SLOPE * plane + offset, width, 0.0)
                common_effect = load_lanes(coefficients, COMMON_EFFECT * plane + offset, width, 0.0)
                weight_scale = load_lanes(coefficients, WEIGHT_SCALE * plane + offset, width, 0.0)
                leverage_kind = leverage_kinds[k] if is_variance else NO_LEVERAGE
                total = to_block(0.0)
                for row in range(row_count):
                    cell = tile_start + row * lane_count
                    size = min(width, stop_cell - cell)
                    share = load_block(buffer, row, _TRANSFORMED_WEIGHT) * scale
                    z = share * (load_block(buffer, row, _RESIDUAL) - center)
                    if not is_variance:
                        z *= load_block(buffer, row, _ELASTICITY)
                    if bin_index.size:
                        slope = gather_lanes(bin_slopes, k * bin_count, bin_index, cell, size)
                        z += slope * load_block(buffer, row, _FIRST_TERM)
                    elif fit_weights.size:
                        z += first_slope * load_block(buffer, row, _FIRST_TERM)
                        z += second_slope * load_block(buffer, row, _SECOND_TERM)

                    count = load_block(buffer, row, _COUNT)
                    if is_variance:
                        z += common_effect
                        if effects.size:
                            z += load_lanes(effects, origin + cell, size, 0.0)
                        count *= max(load_block(buffer, row, _WEIGHT) - weight_scale, 0.0)
                        if leverage_kind == WEIGHT_LEVERAGE:
                            count *= _compute_leverage_factor(share)
                        elif leverage_kind == COLUMN_LEVERAGE:
                            count *= load_block(buffer, row, _LEVERAGE_FACTOR)
                        total += count * z * z
                        if out.size:
                            z *= compute_root(count)
                    else:
                        z *= count
                        total += z
                    if out.size:
                        store_lanes(out, origin + cell, size, z)
                add_to_lanes(sums, offset, width, total)
