"""Detecting a random sample that was drawn from active users or popular items alone."""

from statistics import NormalDist

import numpy as np

from mnarbench._utils.arrays import Array

# Each test has the level BASE_LEVEL / √n for n sampled ids, up to MAX_LEVEL. A false positive gives
# a correct statement about fewer cells, and a false negative gives a wrong interval. So a small
# sample, for which the tests have little power, gets a high level.
BASE_LEVEL = 0.1
MAX_LEVEL = 0.02


def is_selected_by_activity(rating_counts: Array, is_sampled: Array) -> bool:
    """Whether the sampled users or items have more ratings than a random choice would have.

    Args:
        rating_counts: The number of ratings in the log, for each user or for each item.
        is_sampled: Whether the random sample has a cell of that user or item.
    """
    if is_sampled.all() or not is_sampled.any() or not np.ptp(rating_counts):
        return False
    p_value = min(
        _compute_rank_sum_p_value(rating_counts, is_sampled),
        _compute_minimum_p_value(rating_counts, is_sampled),
    )
    return bool(p_value < min(BASE_LEVEL / np.sqrt(np.count_nonzero(is_sampled)), MAX_LEVEL))


def _compute_rank_sum_p_value(rating_counts: Array, is_sampled: Array) -> float:
    """Wilcoxon's one-sided test, which detects a selection probability that grows with activity."""
    tie_counts = np.bincount(rating_counts)
    midranks = tie_counts.cumsum() - tie_counts / 2
    ranks = midranks[rating_counts]
    sampled_count = np.count_nonzero(is_sampled)
    variance = ranks.var(ddof=1) * (1 / sampled_count - 1 / len(ranks))
    # In a sparse log most ids are tied, so the rank sum moves in large steps.
    continuity_correction = np.diff(midranks[tie_counts > 0]).max() / (2 * sampled_count)
    difference = ranks[is_sampled].mean() - ranks.mean() - continuity_correction
    return NormalDist().cdf(-difference / np.sqrt(variance))


def _compute_minimum_p_value(rating_counts: Array, is_sampled: Array) -> float:
    """The probability that a random choice has as high a minimum, which detects a threshold."""
    sampled_counts = rating_counts[is_sampled]
    eligible_count = np.count_nonzero(rating_counts >= sampled_counts.min())
    draw_indices = np.arange(len(sampled_counts))
    probabilities = (eligible_count - draw_indices) / (len(rating_counts) - draw_indices)
    return float(np.exp(np.log(probabilities).sum()))
