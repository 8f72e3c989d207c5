"""Ranking metrics of a log as it is, with the definitions of trec_eval and ranx.

A user's list is scored against their logged positives, and every other item counts as irrelevant.
The metric is the mean over the users who have a positive.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.metrics.base import BaseMetric
from mnarbench.metrics.ranking import compute_logarithmic_discount


class Hits(NamedTuple):
    """The logged positives that are in their user's top K.

    Attributes:
        user, rank: For each hit, the index of its user and its rank from 1, sorted by both.
        positive_counts: The number of logged positives of each user, which is at least 1.
    """

    user: Array
    rank: Array
    positive_counts: Array

    def sum_by_user(self, values: Array | None = None) -> Array:
        """The sum of `values` over each user's hits or, without `values`, the number of hits."""
        return np.bincount(self.user, values, len(self.positive_counts)).astype(float)


@dataclass(frozen=True, kw_only=True)
class LoggedMetric(BaseMetric):
    """A mean over users that no propensity corrects.

    Attributes:
        compute_user_values: Maps the hits and K to each user's value.
        is_fraction: Whether those values are at most 1. Otherwise their limit is the ideal DCG.
        cutoff: K, which the registry sets from the name.
    """

    higher_is_better = True

    compute_user_values: Callable[[Hits, int], Array]
    is_fraction: bool = True
    cutoff: int = 0
    requires_labels: bool = True

    @property
    def max_value(self) -> float:
        """The highest value that a user can have."""
        return 1.0 if self.is_fraction else float(_compute_ideal_dcgs(self.cutoff)[-1])


def _compute_precision(hits: Hits, cutoff: int) -> Array:
    return hits.sum_by_user() / cutoff


def _compute_recall(hits: Hits, cutoff: int) -> Array:
    recall: Array = hits.sum_by_user() / hits.positive_counts
    return recall


def _compute_dcg(hits: Hits, cutoff: int) -> Array:
    return hits.sum_by_user(compute_logarithmic_discount(hits.rank))


def _compute_ideal_dcgs(cutoff: int) -> Array:
    """The highest DCG of a user with 1, 2, … `cutoff` positives."""
    return compute_logarithmic_discount(np.arange(1, cutoff + 1)).cumsum()


def _compute_ndcg(hits: Hits, cutoff: int) -> Array:
    ideal_dcg = _compute_ideal_dcgs(cutoff)[np.minimum(hits.positive_counts, cutoff) - 1]
    ndcg: Array = _compute_dcg(hits, cutoff) / ideal_dcg
    return ndcg


def _compute_average_precision(hits: Hits, cutoff: int) -> Array:
    hit_number = np.arange(1, len(hits.user) + 1) - np.searchsorted(hits.user, hits.user)
    average_precision: Array = hits.sum_by_user(hit_number / hits.rank) / hits.positive_counts
    return average_precision


def _compute_hit_rate(hits: Hits, cutoff: int) -> Array:
    return np.minimum(hits.sum_by_user(), 1)


PRECISION = LoggedMetric(
    name="precision@K", title="precision@K", compute_user_values=_compute_precision
)
RECALL = LoggedMetric(name="recall@K", title="recall@K", compute_user_values=_compute_recall)
NDCG = LoggedMetric(name="ndcg@K", title="NDCG@K", compute_user_values=_compute_ndcg)
MAP = LoggedMetric(name="map@K", title="MAP@K", compute_user_values=_compute_average_precision)
HIT_RATE = LoggedMetric(
    name="hit-rate@K", title="hit rate@K", compute_user_values=_compute_hit_rate
)
DCG = LoggedMetric(name="dcg@K", title="DCG@K", compute_user_values=_compute_dcg, is_fraction=False)

# The metrics that other libraries print, which a report has for every K.
FAMILIAR_METRICS = (PRECISION, RECALL, NDCG, MAP, HIT_RATE)
