"""The logistic propensity model without features, fitted by block Newton steps.

The fit depends only on the rating counts, so users or items with equal counts form one group. The
odds are an outer product, so a pair of groups requires no exponential.
"""

import math
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
lazy from mnarbench.estimation.propensity import kernels

MAX_SWEEPS = 200
LOGIT_TOLERANCE = 1e-5
MAX_LOGIT_STEP = 1.0  # A Newton step that changes no logit by more always lowers the objective.
MIN_RATE = 1e-9


class LogitOffsets(NamedTuple):
    """The logit c + a_u + b_i: the `intercept`, and the offset of each user and of each item."""

    intercept: float
    users: Array
    items: Array


def fit_logit_offsets(user_counts: Array, item_counts: Array) -> LogitOffsets:
    """The posterior mode under standard normal priors on the offsets.

    Args:
        user_counts: The number of ratings of each user.
        item_counts: The number of ratings of each item.
    """
    users = _CountGroups(user_counts)
    items = _CountGroups(item_counts)
    rate = int(user_counts.sum()) / (len(user_counts) * len(item_counts))
    clipped_rate = min(max(rate, MIN_RATE), 1 - MIN_RATE)
    intercept = math.log(clipped_rate / (1 - clipped_rate))
    if 0 < rate < 1:  # Otherwise the mode has an infinite intercept, and offsets of 0.
        for _ in range(MAX_SWEEPS):
            intercept, user_change = users.update_offsets(intercept, items)
            intercept, item_change = items.update_offsets(intercept, users)
            if max(user_change, item_change) <= LOGIT_TOLERANCE:
                break
    return LogitOffsets(intercept, users.get_member_offsets(), items.get_member_offsets())


class _CountGroups:
    """The users, or the items, grouped by their `member_counts` of ratings.

    Attributes:
        sizes: The number of members of each group.
        offsets: The offset of each group. It starts at the smoothed log of its relative count.
    """

    def __init__(self, member_counts: Array) -> None:
        self._member_counts = member_counts
        histogram = np.bincount(member_counts)
        self._counts = np.flatnonzero(histogram)
        self.sizes = histogram[self._counts].astype(float)
        mean_count = member_counts.sum() / len(member_counts)
        self.offsets = np.log((self._counts + 1) / (mean_count + 1))
        self._means = np.empty(len(self.sizes))
        self._variances = np.empty(len(self.sizes))

    def update_offsets(self, intercept: float, other: _CountGroups) -> tuple[float, float]:
        """Take a Newton step in `offsets` and `intercept`, with the offsets of `other` fixed.

        Returns:
            The new intercept, and the largest change of a logit before the step is damped.
        """
        odds = np.exp(intercept + self.offsets)
        other_odds = np.exp(other.offsets)
        kernels.fill_count_moments(odds, other_odds, other.sizes, self._means, self._variances)
        residuals = self._counts - self._means

        # The Hessian is diagonal apart from the intercept, so the offsets can be eliminated.
        shrinkage = 1 / (1 + self._variances)
        weights = self.sizes * shrinkage
        reduced_gradient = (weights * (residuals + self._variances * self.offsets)).sum()
        intercept_step = reduced_gradient / (weights * self._variances).sum()
        logit_steps = shrinkage * (residuals - self.offsets + intercept_step)

        max_step = float(np.abs(logit_steps).max())
        damping = MAX_LOGIT_STEP / max(max_step, MAX_LOGIT_STEP)
        self.offsets += damping * (logit_steps - intercept_step)
        return intercept + damping * float(intercept_step), max_step

    def get_member_offsets(self) -> Array:
        """The offset of each user or item."""
        offsets_by_count = np.empty(self._counts[-1] + 1)
        offsets_by_count[self._counts] = self.offsets
        offsets: Array = offsets_by_count[self._member_counts]
        return offsets
