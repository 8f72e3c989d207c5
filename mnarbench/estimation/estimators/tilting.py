"""Exponential tilting: the weights w·exp(t·x) of StableDR, where x = ê − Σê / N.

The kernels take `cells`, the columns count, w, x and e in the layout of `engine/lanes.py`.
"""

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench._utils.jit import compile_helper, compile_monomorphic
from mnarbench._utils.simd import BLOCK_SIZE
from mnarbench._utils.simd_arithmetic import (
    add_to_lanes,
    load_lanes,
    store_lanes,
    to_block,
)
from mnarbench._utils.simd_functions import compute_exp
from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.engine.lanes import Lanes, flatten_values
from mnarbench.estimation.linearization import LinearizedEstimate
from mnarbench.estimation.rows import Rows, memoize_method_per_chunk

MAX_EXPONENT = 10.0  # No weight changes by more than a factor exp(10).
MAX_STEP_FRACTION = 0.2  # of the largest tilt
STEP_TOLERANCE = 1e-13  # relative to the largest tilt
MAX_NEWTON_STEPS = 50
_SUM_COUNT = 5

type _Cells = tuple[Array, Array, Array, Array]


class TiltedEstimate(LinearizedEstimate):
    """The mean error of `batch` under the tilt t at which the weighted mean of x is 0."""

    has_leverage = True

    def __init__(self, batch: SampleBatch) -> None:
        self.imputation = batch.fit_imputation()
        self._imputed_mean = self.imputation.total / batch.size
        lanes = Lanes(batch.chunks)
        max_tilt = self._compute_max_tilt(batch, lanes)
        tilt, sums = _solve_tilt([self._get_cells(rows) for rows in batch.chunks], lanes, max_tilt)

        total_weight = sums[0]
        means = divide_or_default(sums, total_weight, np.nan)
        _, mean_x, mean_x_squared, mean_error, mean_x_error = means
        self.value = mean_error.reshape(lanes.trial_shape)[()]

        # Fitting the tilt removes the part of the error that x explains.
        variance = mean_x_squared - mean_x**2
        covariance = mean_x_error - mean_x * mean_error
        slope = divide_or_default(covariance, variance, 0) * (max_tilt > 0)
        intercept = mean_error - slope * mean_x
        scale = divide_or_default(1, total_weight, 0)
        self._coefficients = lanes.spread_values(np.array([tilt, scale, intercept, slope]))

    def compute_influence(self, rows: Rows) -> Array:
        return self._compute_terms(rows, multiplies_residual=True)

    def compute_leverage(self, rows: Rows) -> Array:
        return self._compute_terms(rows, multiplies_residual=False)

    def _compute_terms(self, rows: Rows, multiplies_residual: bool) -> Array:
        terms = np.empty(rows.shape)
        _fill_terms(self._get_cells(rows), self._coefficients, multiplies_residual, terms.ravel())
        return terms

    @memoize_method_per_chunk
    def _get_cells(self, rows: Rows) -> _Cells:
        x = self.imputation.compute_imputed_errors(rows) - self._imputed_mean
        return (
            flatten_values(rows, rows.count),
            flatten_values(rows, rows.weight),
            flatten_values(rows, x),
            flatten_values(rows, rows.error),
        )

    def _compute_max_tilt(self, batch: SampleBatch, lanes: Lanes) -> Array:
        """The |t| at which |t·x| reaches `MAX_EXPONENT`, or 0 if x is only rounding error."""
        max_deviation = np.zeros(lanes.trial_count)
        for rows in batch.chunks:
            _, _, x, _ = self._get_cells(rows)
            chunk_deviation = rows.compute_max(np.abs(x).reshape(rows.shape))
            max_deviation = np.maximum(max_deviation, chunk_deviation)
        exceeds_rounding = max_deviation > 1e-9 * np.abs(self._imputed_mean)
        max_tilt: Array = divide_or_default(MAX_EXPONENT, max_deviation * exceeds_rounding, 0)
        return max_tilt


def _solve_tilt(chunks: list[_Cells], lanes: Lanes, max_tilt: Array) -> tuple[Array, Array]:
    """Each trial's tilt by Newton's method, and the sums of `_add_tilted_sums` at that tilt."""
    tilt = np.zeros(lanes.trial_count)
    lane_sums = np.empty((_SUM_COUNT, lanes.lane_count))
    for step_count in range(1, MAX_NEWTON_STEPS + 1):
        lane_sums.fill(0)
        lane_tilts = lanes.spread_values(tilt)
        for cells in chunks:
            _add_tilted_sums(cells, lane_tilts, lane_sums)
        sums = lanes.collect_sums(lane_sums)
        if step_count == MAX_NEWTON_STEPS or not _take_newton_step(sums, max_tilt, tilt):
            break
    return tilt, sums


@compile_helper
def _tilt_weight(weight: float, tilt: float, x: float) -> float:
    # |t·x| can exceed the limit only in a row with a count of 0.
    tilted_weight: float = weight * compute_exp(min(tilt * x, MAX_EXPONENT))
    return tilted_weight


@compile_monomorphic
def _add_tilted_sums(cells: _Cells, tilts: Array, sums: Array) -> None:
    """Add the sums of 1, x, x², e and x·e under the tilted weights to the rows of `sums`."""
    counts, weights, deviations, errors = cells
    lane_count = len(tilts)
    for lane in range(0, lane_count, BLOCK_SIZE):
        width = lane_count - lane
        tilt = load_lanes(tilts, lane, width, 0.0)
        weight_sum = to_block(0.0)
        x_sum = to_block(0.0)
        x_squared_sum = to_block(0.0)
        error_sum = to_block(0.0)
        x_error_sum = to_block(0.0)
        for start in range(lane, len(weights), lane_count):
            size = min(width, len(weights) - start)
            x = load_lanes(deviations, start, size, 0.0)
            error = load_lanes(errors, start, size, 0.0)
            weight = _tilt_weight(load_lanes(weights, start, size, 0.0), tilt, x)
            if len(counts):
                weight *= load_lanes(counts, start, size, 0.0)
            weighted_x = weight * x
            weight_sum += weight
            x_sum += weighted_x
            x_squared_sum += weighted_x * x
            error_sum += weight * error
            x_error_sum += weighted_x * error
        add_to_lanes(sums, lane, width, weight_sum)
        add_to_lanes(sums, lane_count + lane, width, x_sum)
        add_to_lanes(sums, 2 * lane_count + lane, width, x_squared_sum)
        add_to_lanes(sums, 3 * lane_count + lane, width, error_sum)
        add_to_lanes(sums, 4 * lane_count + lane, width, x_error_sum)


@compile_monomorphic
def _take_newton_step(sums: Array, max_tilts: Array, tilts: Array) -> bool:
    """Update the `tilts` that have not converged, and return whether there was one."""
    has_changed = False
    for trial in range(len(tilts)):
        mean = sums[1, trial] / sums[0, trial]
        variance = sums[2, trial] / sums[0, trial] - mean * mean
        if not abs(variance) > 0:  # It is NaN without cells.
            continue
        max_tilt = max_tilts[trial]
        max_step = MAX_STEP_FRACTION * max_tilt
        step = min(max(mean / variance, -max_step), max_step)
        next_tilt = min(max(tilts[trial] - step, -max_tilt), max_tilt)
        if abs(next_tilt - tilts[trial]) > STEP_TOLERANCE * max_tilt:
            tilts[trial] = next_tilt
            has_changed = True
    return has_changed


@compile_monomorphic
def _fill_terms(
    cells: _Cells, coefficients: Array, multiplies_residual: bool, terms: Array
) -> None:
    """Set `terms` to each cell's share of the tilted weights, which is its leverage.

    Args:
        cells: See the module's description.
        coefficients: For each lane, the tilt, the inverse of the sum of the tilted weights, and the
            intercept and the slope of the regression of e on x.
        multiplies_residual: Whether to multiply by that regression's residual, for the influence.
        terms: The output column.
    """
    _, weights, deviations, errors = cells
    lane_count = coefficients.shape[1]
    for lane in range(0, lane_count, BLOCK_SIZE):
        width = lane_count - lane
        tilt = load_lanes(coefficients, lane, width, 0.0)
        scale = load_lanes(coefficients, lane_count + lane, width, 0.0)
        intercept = load_lanes(coefficients, 2 * lane_count + lane, width, 0.0)
        slope = load_lanes(coefficients, 3 * lane_count + lane, width, 0.0)
        for start in range(lane, len(weights), lane_count):
            size = min(width, len(weights) - start)
            x = load_lanes(deviations, start, size, 0.0)
            term = scale * _tilt_weight(load_lanes(weights, start, size, 0.0), tilt, x)
            if multiplies_residual:
                term *= load_lanes(errors, start, size, 0.0) - intercept - slope * x
            store_lanes(terms, start, size, term)
