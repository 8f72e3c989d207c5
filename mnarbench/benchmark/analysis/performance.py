"""The performance measures of one series of trials (Morris, White and Crowther 2019)."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mnarbench._utils.stats import ROUNDING_TOLERANCE
from mnarbench.benchmark.analysis.monte_carlo import (
    MonteCarloEstimate,
    drop_nan,
    ignore_overflow,
    measure_mean,
    measure_median_to_rms_ratio,
    measure_proportion,
    measure_root_mean_square,
    select_shared_trials,
)
from mnarbench.benchmark.store.records import Series
from mnarbench.estimation.intervals import Z95

# An estimator that is undefined more often is not ranked: measured only in the other trials, its
# error would be biased downwards.
MAX_UNDEFINED_FRACTION = 0.05
_MARGIN_PRECISION = float(np.finfo(np.float32).eps)  # relative, of the stored margins


class _IntervalStatistics(NamedTuple):
    coverage: MonteCarloEstimate
    width: MonteCarloEstimate
    trial_count: int  # of the trials that have an interval


class Performance:
    """The measures of `series`, over the trials in which its estimate is defined.

    Attributes:
        series: The trials.
        metadata: The metadata of `series`.
        errors: Estimate minus truth by trial, with NaN for a trial that is undefined or not stored.
        undefined_count: The number of stored trials that gave no estimate.
    """

    def __init__(self, series: Series) -> None:
        self.series = series
        self.metadata = series.metadata
        self.errors = series.estimate  # a new array, so it can be modified in place
        self.errors -= self.metadata.truth
        self._defined_errors = drop_nan(self.errors)
        self.undefined_count = series.trial_count - len(self._defined_errors)

    @property
    def is_mostly_defined(self) -> bool:
        """Whether at most `MAX_UNDEFINED_FRACTION` of the trials gave no estimate."""
        return self.undefined_count <= MAX_UNDEFINED_FRACTION * self.series.trial_count

    @cached_property
    def bias(self) -> MonteCarloEstimate:
        """The mean estimate minus the truth."""
        return measure_mean(self._defined_errors)

    @property
    def estimate(self) -> MonteCarloEstimate:
        """The mean estimate."""
        bias, mcse = self.bias
        if bias is None:
            return MonteCarloEstimate()
        return MonteCarloEstimate(bias + self.metadata.truth, mcse)

    @property
    def std(self) -> MonteCarloEstimate:
        """The standard deviation of the estimates."""
        return self._derive_std(self.bias)

    @cached_property
    def rmse(self) -> MonteCarloEstimate:
        """The root mean squared error of the estimates."""
        return measure_root_mean_square(self._defined_errors)

    @cached_property
    def mean_absolute_error(self) -> MonteCarloEstimate:
        """The mean of |estimate − truth|."""
        return measure_mean(np.abs(self._defined_errors))

    @property
    def absolute_error_std(self) -> MonteCarloEstimate:
        """The standard deviation of |estimate − truth|."""
        return self._derive_std(self.mean_absolute_error)

    @property
    def coverage(self) -> MonteCarloEstimate:
        """The fraction of the 95% intervals that contain the truth."""
        return self._interval_statistics.coverage

    @property
    def width(self) -> MonteCarloEstimate:
        """The mean width of the 95% intervals."""
        return self._interval_statistics.width

    @property
    def relative_width(self) -> MonteCarloEstimate:
        """The median width of the 95% intervals, divided by the width of ± 1.96 RMSE."""
        if (self.rmse.value or 0) <= ROUNDING_TOLERANCE * abs(self.metadata.truth):
            return MonteCarloEstimate()
        widths = self.series.margins.sum(axis=0)
        return measure_median_to_rms_ratio(widths, self.errors).scale_by(1 / (2 * Z95))

    @property
    def interval_count(self) -> int:
        """The number of trials that have an interval."""
        return self._interval_statistics.trial_count

    @property
    def interval_fraction(self) -> float:
        """The fraction of the trials that have an interval. Coverage and width are over those."""
        return self.interval_count / self.series.trial_count

    def _derive_std(self, mean: MonteCarloEstimate) -> MonteCarloEstimate:
        """Recover the standard deviation of some values from the standard error of their `mean`."""
        if mean.mcse is None:
            return MonteCarloEstimate()
        defined_count = len(self._defined_errors)
        std = mean.mcse * math.sqrt(defined_count)
        return MonteCarloEstimate(std, std / math.sqrt(2 * (defined_count - 1)))

    @cached_property
    @ignore_overflow
    def _interval_statistics(self) -> _IntervalStatistics:
        lower_margins, upper_margins, errors = select_shared_trials(
            [*self.series.margins, self.errors]
        )
        # A bound that equals the truth, such as 0 or an exact estimate, covers it despite rounding.
        tolerance = _MARGIN_PRECISION * np.abs(errors)
        tolerance += ROUNDING_TOLERANCE * abs(self.metadata.truth)
        is_covered = (errors - lower_margins <= tolerance) & (errors + upper_margins >= -tolerance)
        return _IntervalStatistics(
            coverage=measure_proportion(is_covered),
            width=measure_mean(lower_margins + upper_margins),
            trial_count=len(errors),
        )
