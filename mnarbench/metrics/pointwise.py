"""Metrics that average a loss of each cell's prediction. Every command can use them."""

from dataclasses import dataclass

import numpy as np

from mnarbench._utils.arrays import Array, Numeric, divide_or_default
from mnarbench.errors import InputError
from mnarbench.metrics.base import (
    Measurement,
    Metric,
    ScoredCells,
    TestSetMetric,
    compute_weighted_mean,
)

# How far from 0 and 1 a probability is clipped. 1 - 1e-7 is still below 1 in single precision.
PROBABILITY_MARGIN = 1e-7


# The loss functions take NumPy arrays and, compiled into kernels, scalars.
def compute_squared_error(prediction: Numeric, rating: Numeric) -> Array:
    """(`prediction` − `rating`)²."""
    difference: Array = np.subtract(prediction, rating)
    difference *= difference
    return difference


def compute_absolute_error(prediction: Numeric, rating: Numeric) -> Array:
    """|`prediction` − `rating`|."""
    error: Array = abs(np.subtract(prediction, rating))  # Unlike np.abs, it reuses the temporary.
    return error


def compute_log_loss(prediction: Numeric, label: Numeric) -> Array:
    """The log loss of the probability `prediction` for a `label` of 0 or 1."""
    loss: Array = -label * np.log(prediction) - (1 - label) * np.log(1 - prediction)
    return loss


@dataclass(frozen=True, kw_only=True)
class PointwiseMetric(Metric, TestSetMetric):
    """The mean of `value(prediction, rating)`. With labels, predictions must be probabilities."""

    def check_domain(self, prediction: Array, rating: Array, model_name: str) -> None:
        if not self.requires_labels:
            return
        self.check_labels(rating)
        low = prediction.min()
        high = prediction.max()
        if low <= 0 or high >= 1:
            raise InputError(
                f"{self.title} needs predictions strictly between 0 and 1, but those of "
                f"{model_name} run from {low:g} to {high:g}. Convert them to probabilities."
            )

    def measure_cells(self, cells: ScoredCells) -> Measurement:
        self.check_domain(cells.prediction, cells.rating, "a model")
        mean = compute_weighted_mean(self.value(cells.prediction, cells.rating), cells.weight)
        if not self.reports_root:
            return mean
        root = float(self.compute_reported_value(mean.value))
        return Measurement(root, mean.influence * divide_or_default(0.5, root, 0))


MSE = PointwiseMetric(
    name="mse", title="MSE", value=compute_squared_error, curvature=1, is_polynomial=True
)
RMSE = PointwiseMetric(
    name="rmse",
    title="RMSE",
    value=compute_squared_error,
    curvature=1,
    is_polynomial=True,
    reports_root=True,
)
MAE = PointwiseMetric(name="mae", title="MAE", value=compute_absolute_error)
LOG_LOSS = PointwiseMetric(
    name="log", title="log loss", value=compute_log_loss, curvature=0, requires_labels=True
)
