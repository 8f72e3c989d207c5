"""Means over independent trials, with their Monte Carlo standard errors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, iter_slices

# Extreme propensities give estimates whose squares overflow. They are reported as infinite.
ignore_overflow = np.errstate(over="ignore", invalid="ignore")
_OVERFLOW_SCALE = 2.0**400  # Finite values are divided by this if their squares overflow.


class MonteCarloEstimate(NamedTuple):
    """A value and its Monte Carlo standard error. Each is None if it is undefined."""

    value: float | None = None
    mcse: float | None = None

    def scale_by(self, factor: float) -> MonteCarloEstimate:
        """Return the measurement with both numbers multiplied by `factor`."""
        value = None if self.value is None else self.value * factor
        mcse = None if self.mcse is None else self.mcse * factor
        return MonteCarloEstimate(value, mcse)


@ignore_overflow
def measure_mean(values: Array) -> MonteCarloEstimate:
    """Return the mean of `values`, which has one entry for each independent trial."""
    trial_count = len(values)
    if trial_count == 0:
        return MonteCarloEstimate()
    if trial_count == 1:
        return MonteCarloEstimate(float(values[0]))

    mean = float(values.mean())
    sum_of_squares = 0.0
    for trial_slice in iter_slices(0, trial_count):
        centered = values[trial_slice] - mean
        sum_of_squares += float(np.einsum("i,i->", centered, centered))
    if math.isfinite(sum_of_squares):
        return MonteCarloEstimate(mean, math.sqrt(sum_of_squares / (trial_count - 1) / trial_count))
    if np.isfinite(values).all():
        return measure_mean(values / _OVERFLOW_SCALE).scale_by(_OVERFLOW_SCALE)
    if math.isnan(mean):
        return MonteCarloEstimate()
    return MonteCarloEstimate(mean)


@ignore_overflow
def compute_mean(values: Array) -> float | None:
    """Return `measure_mean(values).value`, without the pass for the standard error."""
    if len(values) and math.isfinite(mean := float(values.mean())):
        return mean
    return measure_mean(values).value


@ignore_overflow
def measure_root_mean_square(values: Array) -> MonteCarloEstimate:
    """Return √mean(`values`²), with a standard error from the delta method."""
    mean_square, mcse = measure_mean(values**2)
    if mean_square == math.inf and np.isfinite(values).all():
        return measure_root_mean_square(values / _OVERFLOW_SCALE).scale_by(_OVERFLOW_SCALE)
    if not mean_square:
        return MonteCarloEstimate(mean_square, mcse)

    root = math.sqrt(mean_square)
    if mcse is None:
        return MonteCarloEstimate(root)
    return MonteCarloEstimate(root, mcse / (2 * root))


@ignore_overflow
def measure_median_to_rms_ratio(values: Array, errors: Array) -> MonteCarloEstimate:
    """Return median(`values`) / √mean(`errors`²), with a standard error from the delta method.

    Both arrays are indexed by trial, and each has NaN in the trials that it lacks.
    """
    has_value = ~np.isnan(values)
    sorted_values = np.sort(drop_nan(values))
    count = len(sorted_values)
    rms, rms_mcse = measure_root_mean_square(drop_nan(errors))
    if not count or not rms or not math.isfinite(rms):
        return MonteCarloEstimate()
    median = float(sorted_values[(count - 1) // 2] + sorted_values[count // 2]) / 2
    ratio = median / rms
    if count == 1 or rms_mcse is None or not math.isfinite(ratio):
        return MonteCarloEstimate(ratio)

    # The median's rank has the standard deviation √count / 2, and these ranks are two of it away.
    lower_rank = max(0, round((count - 1) / 2 - math.sqrt(count)))
    upper_rank = count - 1 - lower_rank
    slope = float(sorted_values[upper_rank] - sorted_values[lower_rank]) / (upper_rank - lower_rank)
    median_influence = slope / 2 * np.sign(values - median)
    rms_influence = median / 2 * ((errors / rms) ** 2 - 1) / np.count_nonzero(~np.isnan(errors))
    influence = drop_nan(np.where(has_value, median_influence, 0) - rms_influence)
    return MonteCarloEstimate(ratio, math.sqrt(np.einsum("i,i->", influence, influence)) / rms)


def measure_proportion(events: Array) -> MonteCarloEstimate:
    """Return the proportion of True in `events`, which has one entry for each trial."""
    trial_count = len(events)
    if trial_count == 0:
        return MonteCarloEstimate()
    proportion = float(events.mean())
    if trial_count == 1:
        return MonteCarloEstimate(proportion)
    return MonteCarloEstimate(proportion, math.sqrt(proportion * (1 - proportion) / trial_count))


def drop_nan(values: Array) -> Array:
    """Return the entries of `values` that are not NaN. Without a NaN, no copy is made."""
    is_nan = np.isnan(values)
    if is_nan.any():
        return values[~is_nan]
    return values


def select_shared_trials(arrays: Sequence[Array]) -> list[Array]:
    """Restrict `arrays`, which are indexed by trial, to the trials in which none is NaN."""
    trial_count = min(map(len, arrays))
    truncated = [array[:trial_count] for array in arrays]
    has_nan = np.logical_or.reduce([np.isnan(array) for array in truncated])
    if has_nan.any():
        return [array[~has_nan] for array in truncated]
    return truncated
