"""The measures that a report can show, with their units and their scores for paired tests."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.benchmark.analysis.monte_carlo import MonteCarloEstimate
from mnarbench.benchmark.analysis.performance import Performance

MIN_INTERVALS_FOR_COVERAGE = 30  # With fewer, a true coverage of 90% can well measure 100%.


class DisplayUnit(NamedTuple):
    """The unit in which tables and figures show a measure."""

    caption_phrase: str
    axis_suffix: str
    factor: float
    is_relative: bool  # whether values are divided by |truth|
    decimals: int

    def convert_value(self, value: float | None, truth: float) -> float | None:
        """Convert `value` from the loss's units. A relative unit gives None if `truth` is 0."""
        if value is None:
            return None
        if not self.is_relative:
            return value * self.factor
        if not truth:
            return None
        return value * (self.factor / abs(truth))


_PERCENT_OF_TRUTH = DisplayUnit(
    "in percent of the truth", ", % of the truth", factor=100, is_relative=True, decimals=2
)
_FRACTION_OF_TRUTH = DisplayUnit(
    "as a share of the truth", "", factor=1, is_relative=True, decimals=4
)
_PERCENT = DisplayUnit("in percent", ", %", factor=100, is_relative=False, decimals=2)
_MULTIPLE_OF_IDEAL_WIDTH = DisplayUnit(
    "as a multiple of that of ± 1.96 RMSE", " / 3.92 RMSE", factor=1, is_relative=False, decimals=2
)
_LOSS_UNITS = DisplayUnit("in the loss's units", "", factor=1, is_relative=False, decimals=3)


@dataclass(frozen=True)
class Measure:
    """A performance measure, as the report option `measure` selects it.

    Attributes:
        title: Its name in captions.
        attribute: The attribute of `Performance` that holds it.
        unit: The unit in which it is shown.
        compute_scores: Returns a score for each trial, for paired tests. The mean score is the
            absolute value of the measure, or its square. None if the measure is not ranked.
        has_squared_scores: Whether the mean score is the square of the measure.
        std_attribute: The attribute of `Performance` with the standard deviation that is shown
            beside the measure. If None, the Monte Carlo standard error is shown.
    """

    title: str
    attribute: str
    unit: DisplayUnit = _PERCENT_OF_TRUTH
    compute_scores: Callable[[Performance], Array] | None = None
    has_squared_scores: bool = False
    std_attribute: str | None = None

    @property
    def is_ranked(self) -> bool:
        """Whether estimators can be ranked and compared by this measure."""
        return self.compute_scores is not None

    def get_raw_measurement(self, performance: Performance) -> MonteCarloEstimate:
        """Return this measure of `performance`, in the loss's units."""
        measurement: MonteCarloEstimate = getattr(performance, self.attribute)
        return measurement

    def get_measurement(self, performance: Performance) -> MonteCarloEstimate:
        """Return this measure of `performance`, in `unit`, unless its sample is too small."""
        if self.attribute == "coverage" and performance.interval_count < MIN_INTERVALS_FOR_COVERAGE:
            return MonteCarloEstimate()
        value, mcse = self.get_raw_measurement(performance)
        truth = performance.metadata.truth
        return MonteCarloEstimate(
            self.unit.convert_value(value, truth), self.unit.convert_value(mcse, truth)
        )

    def get_value_and_margin(self, performance: Performance) -> tuple[float | None, float | None]:
        """Return this measure of `performance` and the margin shown beside it, both in `unit`.

        The margin is the standard deviation if there is a `std_attribute`, and otherwise the Monte
        Carlo standard error.
        """
        value, margin = self.get_measurement(performance)
        if self.std_attribute is not None:
            std: MonteCarloEstimate = getattr(performance, self.std_attribute)
            margin = self.unit.convert_value(std.value, performance.metadata.truth)
        return value, margin


def _compute_errors_along_bias(performance: Performance) -> Array:
    """Return the errors with the sign that makes their mean |bias|."""
    bias_sign = math.copysign(1, performance.bias.value or 0)
    return bias_sign * performance.errors


def _compute_squared_deviations(performance: Performance) -> Array:
    return (performance.errors - (performance.bias.value or 0)) ** 2


def _compute_squared_errors(performance: Performance) -> Array:
    return performance.errors**2


def _compute_absolute_errors(performance: Performance) -> Array:
    absolute_errors: Array = np.abs(performance.errors)
    return absolute_errors


MEASURES = {
    "bias": Measure("bias", "bias", compute_scores=_compute_errors_along_bias),
    "std": Measure(
        "standard deviation",
        "std",
        compute_scores=_compute_squared_deviations,
        has_squared_scores=True,
    ),
    "rmse": Measure(
        "RMSE", "rmse", compute_scores=_compute_squared_errors, has_squared_scores=True
    ),
    "absolute-error": Measure(
        "mean absolute error", "mean_absolute_error", compute_scores=_compute_absolute_errors
    ),
    "relative-error": Measure(
        "relative error",
        "mean_absolute_error",
        _FRACTION_OF_TRUTH,
        compute_scores=_compute_absolute_errors,
        std_attribute="absolute_error_std",
    ),
    "coverage": Measure("coverage of the 95% interval", "coverage", _PERCENT),
    "width": Measure("width of the 95% interval", "width"),
    "relative-width": Measure(
        "median width of the 95% interval", "relative_width", _MULTIPLE_OF_IDEAL_WIDTH
    ),
    "estimate": Measure("estimate", "estimate", _LOSS_UNITS, std_attribute="std"),
}
# The default, which is shown if the option `measure` is not set.
BIAS_AND_STD = Measure("bias", "bias", _PERCENT_OF_TRUTH._replace(decimals=1), std_attribute="std")
