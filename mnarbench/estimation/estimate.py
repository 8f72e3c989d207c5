"""The result of an estimator."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from mnarbench._utils.arrays import Array, Numeric
from mnarbench.estimation.batch import UnavailableError
from mnarbench.estimation.intervals import Z95, IntervalStatus

type Pairs = Sequence[tuple[int, int]]  # the indices of the models in each requested difference
# The estimate for each model and then for each pair's difference, or the input that is missing.
type Outcome = list[Estimate] | UnavailableError


class Estimate(NamedTuple):
    """An estimate, or one for each trial, with its 95% interval.

    Attributes:
        value: The estimate of the metric.
        stderr: Its standard error, or NaN if it has no interval.
        low, high: The bounds of the interval, or NaN. They need not be symmetric about `value`.
        status: The `IntervalStatus`, which is 0 unless the interval is withheld.
        diagnostics: Further results of the estimator, by name.
    """

    value: Numeric
    stderr: Numeric
    low: Numeric
    high: Numeric
    status: Numeric = IntervalStatus.AVAILABLE
    diagnostics: Mapping[str, Array] | None = None

    @classmethod
    def from_stderr(cls, value: Numeric, stderr: Numeric) -> Self:
        """An estimate whose interval is `value` ± 1.96 times `stderr`."""
        return cls(value, stderr, value - Z95 * stderr, value + Z95 * stderr)
