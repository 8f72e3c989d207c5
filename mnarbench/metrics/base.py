"""The two interfaces of a metric: one that estimators target, and one that a test set measures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, Numeric, divide_or_default
from mnarbench.errors import InputError


@dataclass(frozen=True, kw_only=True)
class BaseMetric:
    """A measure of a model's quality.

    Attributes:
        name: As `--metric` and JSON spell it. In the registry, one with a cutoff ends in "@K".
        title: As reports print it.
        requires_labels: Whether the ratings must be 0 or 1.
    """

    higher_is_better: ClassVar[bool] = False

    name: str
    title: str
    requires_labels: bool = False

    def check_labels(self, rating: Array) -> None:
        """Raise `InputError` unless each `rating` is 0 or 1."""
        non_labels = rating[(rating != 0) & (rating != 1)]
        if non_labels.size:
            raise InputError(
                f"{self.title} needs labels of 0 and 1, but there is a rating of {non_labels[0]:g}"
            )


@dataclass(frozen=True, kw_only=True)
class Metric(BaseMetric):
    """A mean over all cells, which estimators can estimate from the observed ones.

    Attributes:
        value: A cell's contribution, from the metric's input and the rating.
        curvature: The coefficient of the rating's square, if `value` is quadratic in the rating.
        is_polynomial: Whether `value` is at most quadratic in the metric's input.
        reports_root: Whether the square root of the mean is reported.
    """

    value: Callable[[Numeric, Numeric], Array]
    curvature: float | None = None
    is_polynomial: bool = False
    reports_root: bool = False

    def compute_reported_value(self, mean: Numeric) -> Numeric:
        """The figure to report for this `mean` over all cells."""
        return np.sqrt(np.maximum(mean, 0)) if self.reports_root else mean

    def check_domain(self, prediction: Array, rating: Array, model_name: str) -> None:
        """Raise `InputError` if a `prediction` of `model_name` or a `rating` is out of range."""


class ScoredCells(NamedTuple):
    """The input of a `TestSetMetric`, with an entry for each cell."""

    user: Array
    rating: Array
    prediction: Array
    weight: Array  # 1 in a random test, and 1 / propensity in a log


class Measurement(NamedTuple):
    """A metric's value. To first order, its sampling error is the sum of the cells' influences."""

    value: float
    influence: Array


@dataclass(frozen=True, kw_only=True)
class TestSetMetric(BaseMetric):
    """A metric that `train` computes on the cells of a test set.

    Attributes:
        definition: The convention that it follows, for a caption.
    """

    __test__ = False  # Despite its name, pytest must not collect it.
    uses_ranks: ClassVar[bool] = False  # It depends only on the order of the predictions.
    averages_users: ClassVar[bool] = False  # It is a mean over users, not cells or pairs of cells.

    definition: str = ""

    @property
    def loss_sign(self) -> int:
        """The factor that turns it into a loss, for which lower is better."""
        return -1 if self.higher_is_better else 1

    def measure_cells(self, cells: ScoredCells) -> Measurement:
        """Compute the metric on `cells`."""
        raise NotImplementedError


def compute_weighted_mean(values: Array, weight: Array) -> Measurement:
    """The mean of `values` under `weight`, which is SNIPS if the weights are 1 / propensity."""
    share = divide_or_default(weight, weight.sum(), np.nan)
    mean = float(np.sum(share * values))
    return Measurement(mean, share * (values - mean))
