"""The interval terms of estimates that only the positives enter: those of clicks, and recall.

The pseudo-cell of the upper bound is one more hit like the heaviest, as Fay and Feuer have it. With
only the hits to go by, a size-biased weight would cover too little. `bounds` has the method.
"""

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench._utils.stats import compute_t_ratio
from mnarbench.estimation.engine import bounds
from mnarbench.estimation.intervals import MIN_RANKED_CELLS, IntervalStatus


def describe_clicks(
    rank_weights: Array, weights: Array, size: int, mean_rank_weight: float
) -> Array:
    """The terms for Σw·s / N over clicks, as `bounds.TERM_COUNT` × 1.

    A click can only raise the estimate, so the lower bound has no pseudo-cell.

    Args:
        rank_weights, weights: s and w of each click.
        size: N, the number of all cells.
        mean_rank_weight: The mean of s over all cells, which is the highest possible value.
    """
    is_ranked = rank_weights != 0
    contributions = rank_weights[is_ranked] * weights[is_ranked] / size
    terms = _create_terms(contributions, len(contributions))
    terms[bounds.HIGH_SHIFT] = contributions.max(initial=0)
    terms[bounds.HIGHEST] = mean_rank_weight
    return terms


def describe_recall(rank_weights: Array, weights: Array, labels: Array) -> Array:
    """The terms for pooled recall, given each cell's `rank_weights`, `weights` and `labels`."""
    is_ranked = rank_weights != 0
    fractions = weights * labels
    fractions *= divide_or_default(1.0, float(fractions.sum()), 0.0)
    hit_fractions = fractions * is_ranked
    miss_fractions = fractions - hit_fractions
    recall = hit_fractions.sum()
    influences = hit_fractions - recall * fractions
    terms = _create_terms(influences, int(np.count_nonzero(is_ranked)))
    # Where no ranked cell is positive, a negative one shows what a hit would weigh.
    if not recall:
        hit_fractions = weights[is_ranked] / max(weights @ labels, 1)
    terms[bounds.HIGH_SHIFT] = (1 - recall) * hit_fractions.max(initial=0)
    terms[bounds.LOW_SHIFT] = -recall * _compute_size_biased_mean(miss_fractions)
    terms[bounds.HIGHEST] = 1
    if fractions.max(initial=0) > 0.5:
        terms[bounds.STATUS] = IntervalStatus.ONE_ROW
    return terms


def _create_terms(influences: Array, ranked_count: int) -> Array:
    """Terms with the degrees of freedom of these `influences`, and no shift."""
    terms = np.zeros((bounds.TERM_COUNT, 1))
    squares = influences**2
    degrees_of_freedom = divide_or_default(squares.sum() ** 2, _sum_squares(squares), np.inf)
    terms[bounds.T_FACTOR] = compute_t_ratio(max(degrees_of_freedom, MIN_RANKED_CELLS)) ** 2
    if ranked_count < MIN_RANKED_CELLS:
        terms[bounds.STATUS] = IntervalStatus.FEW_RANKED
    return terms


def _compute_size_biased_mean(values: Array) -> float:
    return divide_or_default(_sum_squares(values), float(values.sum()), 0.0)


def _sum_squares(values: Array) -> float:
    return float(np.einsum("i,i->", values, values))
