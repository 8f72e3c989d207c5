"""Sums of the weights and the errors of a sample, which all its intervals share."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_monomorphic
from mnarbench._utils.simd import BLOCK_SIZE
from mnarbench._utils.simd_arithmetic import (
    add_to_lanes,
    create_ones,
    load_lanes,
    store_lanes,
    to_block,
)
from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.engine.lanes import Lanes, flatten_values, get_cell_columns
from mnarbench.estimation.rows import RowChunks


class Summary(NamedTuple):
    """Sums and maxima over the cells, with an entry for each trial.

    The value y is a cell's error or, under a ranking metric, its rating. s is its rank weight. The
    fields that involve s or the ratings' limits are 0 under a loss.
    """

    cell_count: Array
    weight_sum: Array
    squared_weight_sum: Array
    quartic_weight_sum: Array
    value_sum: Array
    squared_value_sum: Array
    rank_sum: Array  # Σs
    squared_rank_sum: Array  # Σs²
    weighted_rank_sum: Array  # Σw·s
    weighted_squared_rank_sum: Array  # Σw·s²
    squared_weighted_rank_sum: Array  # Σ(w·s)²
    max_weight: Array
    max_rating: Array  # at least 0
    max_negated_rating: Array  # at least 0


_FIRST_MAXIMUM = Summary._fields.index("max_weight")


def get_log_summary(batch: SampleBatch) -> Summary:
    """The summary of the observed cells of `batch`, which is computed once."""
    summarize = partial(summarize_chunks, batch.chunks, batch.all_cells.is_ranked)
    return batch.get_or_compute("summary", summarize)


def summarize_chunks(chunks: RowChunks, is_ranked: bool) -> Summary:
    """The summary of `chunks`. `is_ranked` is whether their metric is a ranking metric."""
    lanes = Lanes(chunks)
    out = np.zeros((len(Summary._fields), lanes.lane_count))
    for rows in chunks:
        cells = get_cell_columns(rows, rows.rating if is_ranked else rows.error)
        _add_cells(cells, flatten_values(rows, rows.prediction if is_ranked else None), out)
    maxima = out[_FIRST_MAXIMUM:]
    if lanes.trial_count == 1:
        maxima = maxima.max(axis=1, keepdims=True)
    return Summary(*lanes.collect_sums(out[:_FIRST_MAXIMUM]), *maxima)


@compile_monomorphic
def _add_cells(cells: tuple[Array, ...], rank_weights: Array, out: Array) -> None:
    """Add `cells` to `out`, which is the fields of `Summary` × lanes."""
    counts, weights, values = cells
    lane_count = out.shape[1]
    for lane in range(0, lane_count, BLOCK_SIZE):
        width = lane_count - lane
        zero = to_block(0.0)
        sum_1 = sum_w = sum_ww = sum_wwww = sum_y = sum_yy = max_w = zero
        sum_s = sum_ss = sum_ws = sum_wss = sum_wwss = max_y = max_negated_y = zero
        for start in range(lane, weights.size, lane_count):
            size = min(width, weights.size - start)
            count = load_lanes(counts, start, size, 0.0) if counts.size else create_ones(size)
            is_observed = 1 - (count * count <= 0)  # A quadrature node can have a negative count.
            w = load_lanes(weights, start, size, 0.0)
            y = load_lanes(values, start, size, 0.0)
            sum_1 += count
            sum_w += count * w
            sum_ww += count * (w * w)
            sum_wwww += count * (w * w) * (w * w)
            sum_y += count * y
            sum_yy += count * y * y
            max_w = max(max_w, is_observed * w)
            if rank_weights.size:
                s = load_lanes(rank_weights, start, size, 0.0)
                sum_s += count * s
                sum_ss += count * s * s
                sum_ws += count * (w * s)
                sum_wss += count * (w * s) * s
                sum_wwss += count * (w * s) * (w * s)
                max_y = max(max_y, is_observed * y)
                max_negated_y = max(max_negated_y, 0 - is_observed * y)
        sums = (
            sum_1,
            sum_w,
            sum_ww,
            sum_wwww,
            sum_y,
            sum_yy,
            sum_s,
            sum_ss,
            sum_ws,
            sum_wss,
            sum_wwss,
        )
        for field in range(_FIRST_MAXIMUM):
            add_to_lanes(out, field * lane_count + lane, width, sums[field])
        maxima = max_w, max_y, max_negated_y
        for index in range(len(maxima)):
            offset = (_FIRST_MAXIMUM + index) * lane_count + lane
            maximum = max(load_lanes(out, offset, width, 0.0), maxima[index])
            store_lanes(out, offset, width, maximum)
