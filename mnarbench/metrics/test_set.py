"""Ranking metrics of a test set, as Li et al. (ICLR 2024) define them.

Each user's test items are ranked among themselves, and every user counts. These metrics are no
mean over all cells, so only `train` has them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench.metrics.base import Measurement, ScoredCells, TestSetMetric, compute_weighted_mean


@dataclass(frozen=True, kw_only=True)
class AucMetric(TestSetMetric):
    """The chance that a positive scores above a negative, pooled over all cells."""

    higher_is_better = True
    uses_ranks = True

    requires_labels: bool = True

    def measure_cells(self, cells: ScoredCells) -> Measurement:
        _, level = np.unique(cells.prediction, return_inverse=True)
        positive = cells.weight * cells.rating
        negative = cells.weight * (1 - cells.rating)
        wins = compute_weighted_mean(_compute_weight_fraction_below(level, negative), positive)
        losses = compute_weighted_mean(_compute_weight_fraction_below(level, positive), negative)
        return Measurement(wins.value, wins.influence - losses.influence)


def _compute_weight_fraction_below(level: Array, weight: Array) -> Array:
    """For each cell, the share of `weight` at a lower `level`. A tie counts half."""
    share_by_level = np.asarray(divide_or_default(np.bincount(level, weight), weight.sum(), np.nan))
    return np.asarray((share_by_level.cumsum() - share_by_level / 2)[level])


class _UserRankings:
    """Each user's `cells` in the order of their predictions, up to the rank `cutoff`."""

    def __init__(self, cells: ScoredCells, cutoff: int) -> None:
        _, self._user = np.unique(cells.user, return_inverse=True)
        self._prediction = cells.prediction
        self._cutoff = cutoff
        # In a log, a positive counts by its weight, relative to the user's other ratings.
        self._gain = cells.rating * cells.weight / self._average_by_user(cells.weight)

    def measure_ndcg(self) -> Measurement:
        ideal_weight = self._compute_rank_weights(self._gain, discounted=True)
        ideal_dcg = np.bincount(self._user, ideal_weight * self._gain)
        return self._average_top_gains(ideal_dcg, default=1, discounted=True)

    def measure_recall(self) -> Measurement:
        positives = np.bincount(self._user, self._gain)
        return self._average_top_gains(positives, default=0, discounted=False)

    def measure_precision(self) -> Measurement:
        cutoffs = np.full(self._user.max() + 1, self._cutoff)
        return self._average_top_gains(cutoffs, default=0, discounted=False)

    def measure_f1(self) -> Measurement:
        precision = self.measure_precision()
        recall = self.measure_recall()
        total = precision.value + recall.value or 1.0
        influence = recall.value**2 * precision.influence + precision.value**2 * recall.influence
        return Measurement(2 * precision.value * recall.value / total, 2 * influence / total**2)

    def _compute_rank_weights(self, sort_key: Array, *, discounted: bool) -> Array:
        """Each cell's weight in its user's top K by `sort_key`, averaged over tied cells."""
        order = np.lexsort((-sort_key, self._user))
        user = self._user[order]
        sort_key = sort_key[order]
        rank = np.arange(1, len(user) + 1) - np.searchsorted(user, user)
        rank_weight = (rank <= self._cutoff) / (np.log2(rank + 1) if discounted else 1)
        # Tied cells share the mean weight of their ranks.
        starts_tie_group = (user[1:] != user[:-1]) | (sort_key[1:] != sort_key[:-1])
        tie_group = np.append(0, np.cumsum(starts_tie_group))
        group_weight = np.bincount(tie_group, rank_weight) / np.bincount(tie_group)
        cell_weight = np.empty(len(order))
        cell_weight[order] = group_weight[tie_group]
        return cell_weight

    def _average_top_gains(self, divisor: Array, default: float, discounted: bool) -> Measurement:
        """The mean over users of their gain in the top K over their `divisor`, or else `default`.

        The influences of a user's cells sum to that of the user. A cell's part follows its gain
        above the user's mean gain, so that the sum over an item's cells is that item's effect.
        """
        rank_weight = self._compute_rank_weights(self._prediction, discounted=discounted)
        top_gain = np.bincount(self._user, rank_weight * self._gain)
        user_values = np.asarray(divide_or_default(top_gain, divisor, default))
        cell_share = 1 / np.bincount(self._user)[self._user]
        mean = compute_weighted_mean(user_values[self._user], cell_share)

        excess_gain = rank_weight * (self._gain - self._average_by_user(self._gain))
        cell_effect = np.asarray(divide_or_default(excess_gain, divisor[self._user], 0))
        cell_effect -= self._average_by_user(cell_effect)
        return Measurement(mean.value, mean.influence + cell_effect / len(user_values))

    def _average_by_user(self, values: Array) -> Array:
        """For each cell, the mean of `values` over the cells of its user."""
        user_means: Array = np.bincount(self._user, values) / np.bincount(self._user)
        return user_means[self._user]


@dataclass(frozen=True, kw_only=True)
class TopKMetric(TestSetMetric):
    """A mean over users of a figure for their top K test items.

    Attributes:
        measure_rankings: Computes it from the users' rankings.
        cutoff: K, which the registry sets from the name.
    """

    higher_is_better = True
    uses_ranks = True
    averages_users = True

    measure_rankings: Callable[[_UserRankings], Measurement]
    cutoff: int = 0
    requires_labels: bool = True

    def measure_cells(self, cells: ScoredCells) -> Measurement:
        return self.measure_rankings(_UserRankings(cells, self.cutoff))


AUC = AucMetric(name="auc", title="AUC", definition="is pooled over all test cells")
NDCG = TopKMetric(
    name="ndcg@K",
    title="NDCG@K",
    definition="is 1 for a user with no positive",
    measure_rankings=_UserRankings.measure_ndcg,
)
PRECISION = TopKMetric(
    name="precision@K",
    title="Precision@K",
    definition="is hits / K, also for a user with fewer test items",
    measure_rankings=_UserRankings.measure_precision,
)
RECALL = TopKMetric(
    name="recall@K",
    title="Recall@K",
    definition="is hits / max(1, positives)",
    measure_rankings=_UserRankings.measure_recall,
)
F1 = TopKMetric(
    name="f1@K",
    title="F1@K",
    definition="comes from the mean precision and the mean recall",
    measure_rankings=_UserRankings.measure_f1,
)
