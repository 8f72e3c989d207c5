"""The power sums from which quadrature computes the counts of its nodes.

Throughout, s is a cell's weight 1/p and t is its prediction, each scaled so that a range of it maps
to the interval from −1 to 1.
"""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_inline, compile_reduction

WEIGHT_POWER_COUNT = 12
PREDICTION_POWER_COUNT = 5
_CHUNK_SIZE = 1536  # cells whose s and t stay in the L1 cache
_SENTINEL = 1 << 62  # The bits of the double 2.0: above those of any p, and above any index.


def compute_power_sums(
    propensity: Array, predictions: Array, segments: Array, limits: Array
) -> tuple[Array, Array]:
    """Compute Σ s^j·t^k over the cells of each segment.

    Args:
        propensity: p of each cell.
        predictions: Of the same cells. If it is empty, k is only 0.
        segments: The start and the stop of each segment, as segments × 2.
        limits: As segments × 2. A cell counts if its p is at least the first and below the second.

    Returns:
        The ranges, as segments × (lowest 1/p, highest 1/p, low prediction, high prediction), and
        the sums, as segments × j × k.
    """
    # An empty segment keeps these ranges. A prediction of 0.5 is valid for every metric.
    ranges = np.tile([1, 1, 0.5, 0.5], (len(segments), 1))
    prediction_power_count = PREDICTION_POWER_COUNT if len(predictions) else 1
    sums = np.zeros((len(segments), WEIGHT_POWER_COUNT, prediction_power_count))
    scratch = np.empty((3, _CHUNK_SIZE))
    _accumulate_power_sums(propensity, predictions, segments, limits, ranges, sums, scratch)
    return ranges, sums


@compile_reduction
def _accumulate_power_sums(
    propensity: Array,
    predictions: Array,
    segments: Array,
    limits: Array,
    ranges: Array,
    sums: Array,
    scratch: Array,
) -> None:
    s = scratch[0]
    t = scratch[1]
    t_power = scratch[2]  # t^k, or 0 for a cell outside the limits
    for segment in range(len(segments)):
        # The cells are roughly sorted by p, so those within the limits lie close together.
        min_p, max_p, start, stop = _find_extent(propensity, segments[segment], limits[segment])
        if min_p > max_p:
            continue
        ranges[segment, 0] = 1 / max_p
        ranges[segment, 1] = 1 / min_p
        if len(predictions):
            low_prediction, high_prediction = _estimate_range(predictions[start:stop])
            ranges[segment, 2] = low_prediction
            ranges[segment, 3] = high_prediction
        for chunk_start in range(start, stop, _CHUNK_SIZE):
            size = min(_CHUNK_SIZE, stop - chunk_start)
            p = propensity[chunk_start : chunk_start + size]
            chunk_predictions = predictions[chunk_start : chunk_start + size]
            s_origin = ranges[segment, 0]
            s_scale = _compute_scale(ranges[segment, 0], ranges[segment, 1])
            t_origin = ranges[segment, 2]
            t_scale = _compute_scale(ranges[segment, 2], ranges[segment, 3])
            for i in range(size):
                is_included = (p[i] >= min_p) & (p[i] <= max_p)
                weight = 1 / np.float64(p[i]) if is_included else s_origin
                s[i] = (weight - s_origin) * s_scale - 1
                t_power[i] = is_included
            _add_weight_powers(s[:size], t_power, sums[segment, :, 0])
            for i in range(len(chunk_predictions)):
                t[i] = (chunk_predictions[i] - t_origin) * t_scale - 1
            for k in range(1, sums.shape[2]):
                for i in range(size):
                    t_power[i] *= t[i]
                _add_weight_powers(s[:size], t_power, sums[segment, :, k])


@compile_inline
def _compute_scale(low: float, high: float) -> float:
    """The factor that gives the range from `low` to `high` the length 2, or 0 if it is empty."""
    return 2 / (high - low) if high > low else 0.0


@compile_inline
def _find_extent(propensity: Array, segment: Array, limits: Array) -> tuple[float, float, int, int]:
    """The lowest and highest p within `limits`, and the start and stop of the cells with such p."""
    p = propensity[segment[0] : segment[1]]
    lower_limit = limits[0]
    upper_limit = limits[1]
    min_bits: int | np.int64 = _SENTINEL
    max_bits: int | np.int64 = 0
    first_index = len(p)
    last_index = 0
    for i in range(len(p)):
        is_included = (p[i] >= lower_limit) & (p[i] < upper_limit)
        # Positive doubles are ordered like their bits, and a minimum of integers vectorizes.
        bits = np.float64(p[i]).view(np.int64)
        min_bits = min(min_bits, bits if is_included else _SENTINEL)
        max_bits = max(max_bits, bits if is_included else 0)
        first_index = min(first_index, i if is_included else _SENTINEL)
        last_index = max(last_index, i if is_included else 0)
    min_p = np.int64(min_bits).view(np.float64)
    max_p = np.int64(max_bits).view(np.float64)
    return min_p, max_p, segment[0] + first_index, segment[0] + last_index + 1


@compile_inline
def _estimate_range(predictions: Array) -> tuple[float, float]:
    """A typical range of `predictions`. A polynomial in t is summed exactly for any range."""
    center = np.float64(predictions[0])
    sum_of_squares = 0.0
    for i in range(len(predictions)):
        sum_of_squares += (predictions[i] - center) ** 2
    half_width = 2 * np.sqrt(sum_of_squares / len(predictions))
    return center - half_width, center + half_width


@compile_inline
def _add_weight_powers(s: Array, factor: Array, out: Array) -> None:
    """Add Σ `factor`·`s`^j to `out[j]`. The loop over j is unrolled to keep sums in registers."""
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = sum8 = sum9 = sum10 = sum11 = 0.0
    for i in range(len(s)):
        term0 = factor[i]
        s1 = s[i]
        s2 = s1 * s1
        s3 = s2 * s1
        s4 = s2 * s2
        term4 = term0 * s4
        term8 = term4 * s4
        sum0 += term0
        sum1 += term0 * s1
        sum2 += term0 * s2
        sum3 += term0 * s3
        sum4 += term4
        sum5 += term4 * s1
        sum6 += term4 * s2
        sum7 += term4 * s3
        sum8 += term8
        sum9 += term8 * s1
        sum10 += term8 * s2
        sum11 += term8 * s3
    sums = sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7, sum8, sum9, sum10, sum11
    for j in range(WEIGHT_POWER_COUNT):
        out[j] += sums[j]
