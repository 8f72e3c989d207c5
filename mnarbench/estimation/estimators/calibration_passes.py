"""The compiled passes of Calibrated over the observed cells.

A *group* holds the cells of one bin, rating level and trial. The groups are numbered in that order,
so a table of bins × levels × trials has the group index as its flat index. `counts` is empty if
each row is one cell.
"""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_monomorphic
from mnarbench._utils.simd import BLOCK_SIZE
from mnarbench._utils.simd_arithmetic import create_ones, load_lanes, to_block
from mnarbench._utils.simd_functions import compute_exp, sum_lanes

# The indices into θ and φ. The rating levels follow these.
INTERCEPT_INDEX = 0
LOG_WEIGHT_INDEX = 1
FIRST_LEVEL_INDEX = 2

type SortedCells = tuple[Array, Array, Array]  # the offset of each group, counts, and log w


@compile_monomorphic
def sort_by_group(groups: Array, counts: Array, log_weights: Array, result: SortedCells) -> None:
    """Counting sort of `counts` and `log_weights` by `groups`.

    The offsets in `result` must be zeros, with one more entry than there are groups.
    """
    offsets, sorted_counts, sorted_log_weights = result
    for index in range(len(groups)):
        offsets[groups[index]] += 1
    for group in range(1, len(offsets)):
        offsets[group] += offsets[group - 1]
    # Each group is filled from its end, so that its offset finishes at its start.
    for index in range(len(groups)):
        group = groups[index]
        target = np.uint64(offsets[group] - 1)
        offsets[group] = target
        sorted_log_weights[target] = log_weights[index]
        if len(counts):
            sorted_counts[target] = counts[index]


@compile_monomorphic
def add_weight_sums(
    cells: SortedCells,
    mean_log_weights: Array,
    theta: Array,
    is_active: Array,
    sums: tuple[Array, Array, Array],
) -> None:
    """Add the sums of the powers of w′ = w·exp(θ·φ) over `cells`.

    Args:
        cells: From `sort_by_group`.
        mean_log_weights: For each trial, the value at which the feature log w is centered.
        theta: Trials × parameters.
        is_active: Whether to process each trial.
        sums: Σw′·φ and Σw′²·φ as trials × bins × parameters, and Σw′⁴ for each trial.
    """
    offsets, counts, log_weights = cells
    weight_sums, square_sums, fourth_power_sums = sums
    trial_count, bin_count, parameter_count = weight_sums.shape
    level_count = parameter_count - FIRST_LEVEL_INDEX
    for trial in range(trial_count):
        if not is_active[trial]:
            continue
        center = mean_log_weights[trial]
        power = 1 + theta[trial, LOG_WEIGHT_INDEX]
        fourth_power_sum = to_block(0.0)
        for bin_index in range(bin_count):
            weight_moment = to_block(0.0)
            square_moment = to_block(0.0)
            for level in range(level_count):
                group = (bin_index * level_count + level) * trial_count + trial
                level_index = FIRST_LEVEL_INDEX + level
                log_scale = center + theta[trial, INTERCEPT_INDEX] + theta[trial, level_index]
                weight_sum = to_block(0.0)
                square_sum = to_block(0.0)
                stop = offsets[group + 1]
                for start in range(offsets[group], stop, BLOCK_SIZE):
                    size = stop - start
                    if len(counts):
                        count = load_lanes(counts, start, size, 0.0)
                    else:
                        count = create_ones(size)
                    feature = load_lanes(log_weights, start, size, center) - center
                    weight = compute_exp(log_scale + power * feature)
                    counted_weight = count * weight
                    counted_square = counted_weight * weight
                    weight_sum += counted_weight
                    weight_moment += counted_weight * feature
                    square_sum += counted_square
                    square_moment += counted_square * feature
                    fourth_power_sum += counted_square * weight * weight
                level_weight = sum_lanes(weight_sum)
                level_square = sum_lanes(square_sum)
                weight_sums[trial, bin_index, level_index] += level_weight
                weight_sums[trial, bin_index, INTERCEPT_INDEX] += level_weight
                square_sums[trial, bin_index, level_index] += level_square
                square_sums[trial, bin_index, INTERCEPT_INDEX] += level_square
            weight_sums[trial, bin_index, LOG_WEIGHT_INDEX] += sum_lanes(weight_moment)
            square_sums[trial, bin_index, LOG_WEIGHT_INDEX] += sum_lanes(square_moment)
        fourth_power_sums[trial] += sum_lanes(fourth_power_sum)


@compile_monomorphic
def add_term_sums(
    groups: Array, counts: Array, weights: Array, values: Array, features: Array, sums: Array
) -> None:
    """Add Σweight·value and Σweight·value·feature to `sums`, which is groups × 2."""
    for index in range(len(groups)):
        term = weights[index] * values[index]
        if len(counts):
            term *= counts[index]
        moment = term * features[index]
        group = groups[index]
        sums[group, 0] += term
        sums[group, 1] += moment


@compile_monomorphic
def fill_linear_terms(
    groups: Array, weights: Array, values: Array, slopes: Array, intercepts: Array, terms: Array
) -> None:
    """Set `terms` to weight·(slope·value + intercept), with `slopes` and `intercepts` by group."""
    for index in range(len(groups)):
        group = groups[index]
        terms[index] = weights[index] * (slopes[group] * values[index] + intercepts[group])
