"""The constants of a 95% interval, and the reasons for which it is withheld."""

from enum import IntEnum

Z95 = 1.959963984540054  # the 97.5% quantile of the normal distribution
MIN_RANKED_CELLS = 5  # the effective number of observed cells that have a rank
MAX_EXTRAPOLATED_FRACTION = 0.2


class IntervalStatus(IntEnum):
    """Whether an estimate has an interval and, if not, the reason."""

    AVAILABLE = 0
    ONE_ROW = 1  # One cell has more than half of the weight.
    TOTAL = 2  # Σw is far from N, and the estimator is not self-normalized.
    LIMITED = 3  # Limiting the weights changed the estimate by more than the interval's half-width.
    FEW_RANKED = 4  # Too few of the observed cells have a rank.
    RANKED_TOTAL = 5  # Σw over the ranked cells is far below their number.
    NO_SPREAD = 6  # All observed cells have the same error, which the others need not have.
    ONE_USER = 7  # Users were sampled, and all ratings belong to one.
    EXTRAPOLATED = 8  # The fitted weights stand for many users or items that have no rating.
    OUT_OF_RANGE = 9  # The whole interval is outside the range of the metric.
    ONE_ITEM = 10  # All ratings of the random sample belong to one item.
