"""From variances to intervals: Student's t, one more cell, and the checks that withhold them.

A variance describes only the cells that were observed. Under long tails or rare labels, a log
usually lacks the few cells that would move the estimate most, and its variance is then too small on
their side. So each bound is computed as if a *pseudo-cell* on its side had been observed too, which
moves the estimate and adds to its variance (Fay and Feuer 1997). The pseudo-cell's effect shrinks
as 1/n, so a large log gets the usual symmetric interval.
"""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_inline, compile_monomorphic
from mnarbench._utils.stats import T_EXPANSION_95, evaluate_t_expansion
from mnarbench.estimation.intervals import MIN_RANKED_CELLS, Z95, IntervalStatus

# The terms that all estimates from one set of cells share. For the estimate m, limited to its
# range, a high pseudo-cell moves it up by HIGH_SHIFT − SHIFT_SLOPE·m, and a low one down by
# SHIFT_SLOPE·m − LOW_SHIFT, or else by MIN_SHIFT if that is larger.
T_FACTOR = 0  # on the variance, to turn a normal interval into that of Student's t
HIGH_SHIFT = 1
LOW_SHIFT = 2
SHIFT_SLOPE = 3
MIN_SHIFT = 4
LOWEST = 5  # the range of the metric
HIGHEST = 6
STATUS = 7  # of all estimators
TOTAL_STATUS = 8  # of those that need Σw to be near N
TERM_COUNT = 9

# The fields of an interval.
STDERR = 0
LOW = 1
HIGH = 2
INTERVAL_STATUS = 3
LARGEST_SHIFT = 4
FIELD_COUNT = 5

_ONE_ROW = float(IntervalStatus.ONE_ROW)
_TOTAL = float(IntervalStatus.TOTAL)
_LIMITED = float(IntervalStatus.LIMITED)
_FEW_RANKED = float(IntervalStatus.FEW_RANKED)
_RANKED_TOTAL = float(IntervalStatus.RANKED_TOTAL)
_NO_SPREAD = float(IntervalStatus.NO_SPREAD)
_OUT_OF_RANGE = float(IntervalStatus.OUT_OF_RANGE)

_evaluate_t_expansion = compile_inline(evaluate_t_expansion)


@compile_inline
def _divide_or_zero(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0


@compile_inline
def _compute_size_biased_mean(count: float, total: float, squares: float, origin: float) -> float:
    """The mean of values that are weighted by their distance from `origin`, given their sums."""
    distance = total - origin * count
    return (squares - origin * total) / distance if distance else origin


@compile_monomorphic
def describe_loss_cells(
    weight_sums: tuple[Array, ...],
    value_sums: tuple[Array, ...],
    lost_degrees: float,
    max_degrees: float,
    size: float,
    out: Array,
) -> None:
    """Set `out`, which is `TERM_COUNT` × trials, for a loss.

    The pseudo-cell has a size-biased weight and error. A loss has no long tail toward 0.

    Args:
        weight_sums: The number of cells, Σw, Σw², Σw⁴ and the maximum of w.
        value_sums: Σ1, Σy and Σy² over all cells that tell how the errors are distributed.
        lost_degrees, max_degrees: The degrees of freedom are reduced by the one, and limited to
            the other.
        size: N, the number of all cells.
    """
    cell_counts, totals, squares, quartics, max_weights = weight_sums
    value_counts, value_totals, value_squares = value_sums
    for trial in range(out.shape[1]):
        total = totals[trial]
        square = squares[trial]
        degrees = _divide_or_zero(square * square, quartics[trial]) - lost_degrees
        t_ratio = _evaluate_t_expansion(min(degrees, max_degrees), T_EXPANSION_95)
        out[T_FACTOR, trial] = t_ratio * t_ratio

        count = value_counts[trial]
        value_total = value_totals[trial]
        high_error = _compute_size_biased_mean(count, value_total, value_squares[trial], 0.0)
        excess = max(high_error - _divide_or_zero(value_total, count), 0.0)
        # This is the size-biased mean of (1 − p̂)·w / Σw, with the weights scaled to sum to N.
        coefficient = max(_divide_or_zero(square, total * total) - 1 / size, 0.0)
        out[HIGH_SHIFT, trial] = coefficient * excess
        out[HIGHEST, trial] = np.inf

        is_constant = count * value_squares[trial] <= (1 + 1e-11) * value_total * value_total
        status = _NO_SPREAD if is_constant and cell_counts[trial] < size - 0.5 else 0.0
        out[STATUS, trial] = _ONE_ROW if 2 * max_weights[trial] > total else status
        total_stderr = np.sqrt(max(square - total, 0.0))
        is_mismatch = abs(total - size) > 3 * total_stderr + 1e-9 * size
        out[TOTAL_STATUS, trial] = _TOTAL if is_mismatch else 0.0


@compile_monomorphic
def describe_ranked_cells(
    rank_sums: tuple[Array, ...],
    value_sums: tuple[Array, ...],
    rating_limits: tuple[Array, Array],
    rank_weights: tuple[float, float],
    size: float,
    is_weighted: bool,
    out: Array,
) -> None:
    """Adapt the `out` of `describe_loss_cells` to a ranking metric.

    The pseudo-cell is a ranked cell with a size-biased weight, and a high or a low rating of the
    whole log. The few ranked cells that are observed may all have one rating, so theirs won't do.
    Where the observed ranked cells lack the fraction m of their expected weight, some top items are
    too rare to be in the log. Each shift is then at least m² standard deviations of the rating.

    Args:
        rank_sums: Σw, Σw², Σs, Σs², Σw·s, Σw·s² and Σ(w·s)², for the rank weights s.
        value_sums: Σ1, Σr and Σr².
        rating_limits: The smallest range that includes 0 and all observed ratings.
        rank_weights: The mean and the maximum of s over all cells.
        size: N, the number of all cells.
        is_weighted: Whether w are the weights, and not 1.
    """
    totals, squares, s_sums, ss_sums, ws_sums, wss_sums, wwss_sums = rank_sums
    counts, rating_sums, rating_squares = value_sums
    mean_rank_weight, max_rank_weight = rank_weights
    for trial in range(out.shape[1]):
        total = totals[trial]
        ranked_weight = ws_sums[trial]
        variance_sum = max(wwss_sums[trial] - wss_sums[trial] * total / size, 0.0)
        coefficient = _divide_or_zero(variance_sum, total * ranked_weight)
        lowest = rating_limits[0][trial]
        highest = rating_limits[1][trial]
        count = counts[trial]
        rating_sum = rating_sums[trial]
        squared_sum = rating_squares[trial]
        # For labels, these are 1 and 0.
        out[HIGH_SHIFT, trial] = coefficient * _compute_size_biased_mean(
            count, rating_sum, squared_sum, lowest
        )
        out[LOW_SHIFT, trial] = coefficient * _compute_size_biased_mean(
            count, rating_sum, squared_sum, highest
        )
        out[SHIFT_SLOPE, trial] = _divide_or_zero(coefficient, mean_rank_weight)
        out[LOWEST, trial] = lowest * mean_rank_weight
        out[HIGHEST, trial] = highest * mean_rank_weight

        expected = mean_rank_weight * total
        if is_weighted:
            missing_fraction = max(1 - _divide_or_zero(ranked_weight, expected), 0.0)
            rating_variance = _divide_or_zero(count * squared_sum - rating_sum**2, count**2)
            rating_std = np.sqrt(max(rating_variance, 0.0))
            out[MIN_SHIFT, trial] = missing_fraction**2 * rating_std * mean_rank_weight

        if _divide_or_zero(s_sums[trial] ** 2, ss_sums[trial]) < MIN_RANKED_CELLS:
            out[STATUS, trial] = _FEW_RANKED
        # With few observed cells their own variance is too small, so one heavy cell's is added.
        heavy_cell = _divide_or_zero(squares[trial], total) * max_rank_weight
        stderr = np.sqrt(max(wwss_sums[trial], 0.0) + heavy_cell * heavy_cell)
        if is_weighted and ranked_weight < min(expected / 2, expected - 4 * stderr):
            out[STATUS, trial] = _RANKED_TOTAL


@compile_monomorphic
def fill_intervals(
    estimates: tuple[Array, ...],
    terms: Array,
    term_indices: Array,
    needs_total: Array,
    out: Array,
) -> None:
    """Set `out`, which is `FIELD_COUNT` × estimators × trials. A withheld interval is NaN.

    Args:
        estimates: As estimators × trials: the estimates, their variances from the observed cells
            and from other sources, and their changes due to limiting the weights.
        terms: Sets of cells × `TERM_COUNT` × trials.
        term_indices: For each estimator, the set of cells that it averages.
        needs_total: For each estimator, whether `TOTAL_STATUS` applies.
    """
    values, variances, external_variances, biases = estimates
    for k in range(len(term_indices)):
        cells = term_indices[k]
        total_factor = 1.0 if needs_total[k] else 0.0
        for trial in range(values.shape[1]):
            value = values[k, trial]
            variance = variances[k, trial] * terms[cells, T_FACTOR, trial]
            variance += external_variances[k, trial]
            stderr = np.sqrt(variance)

            lowest = terms[cells, LOWEST, trial]
            highest = terms[cells, HIGHEST, trial]
            level = terms[cells, SHIFT_SLOPE, trial] * min(max(value, lowest), highest)
            down = max(level - terms[cells, LOW_SHIFT, trial], terms[cells, MIN_SHIFT, trial])
            up = max(terms[cells, HIGH_SHIFT, trial] - level, terms[cells, MIN_SHIFT, trial])
            low = max(value - down - Z95 * np.sqrt(variance + down * down), lowest)
            high = min(value + up + Z95 * np.sqrt(variance + up * up), highest)

            status = _LIMITED if abs(biases[k, trial]) > Z95 * stderr + 1e-12 else 0.0
            status = _OUT_OF_RANGE if low > high else status
            total_status = total_factor * terms[cells, TOTAL_STATUS, trial]
            status = total_status if total_status else status
            cell_status = terms[cells, STATUS, trial]
            status = cell_status if cell_status else status
            nan_if_withheld = np.nan if status else 0 * stderr
            out[STDERR, k, trial] = stderr + nan_if_withheld
            out[LOW, k, trial] = low + nan_if_withheld
            out[HIGH, k, trial] = high + nan_if_withheld
            out[INTERVAL_STATUS, k, trial] = status
            out[LARGEST_SHIFT, k, trial] = max(down, up)
