"""Metrics of each user's top K among all items, as means over cells (Schnabel et al. 2016)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mnarbench._utils.arrays import Array, Numeric
from mnarbench.errors import InputError
from mnarbench.metrics.base import Metric


def compute_gain(rank_weight: Numeric, rating: Numeric) -> Array:
    """What a cell with this `rank_weight` and `rating` adds to a ranking metric."""
    gain: Array = np.multiply(rank_weight, rating)
    return gain


@dataclass(frozen=True, kw_only=True)
class RankingMetric(Metric):
    """A metric whose input is the weight of a cell's rank, in place of its prediction.

    Attributes:
        discount: Maps the ranks 1 to K to their weights.
        cutoff: K, which the registry sets from the name.
        is_pooled_recall: Whether it is no mean over all cells, but the fraction of the cells with
            the label 1 that have a rank.
    """

    higher_is_better = True

    discount: Callable[[Array], Array]
    cutoff: int = 0
    value: Callable[[Numeric, Numeric], Array] = compute_gain
    curvature: float | None = 0
    is_polynomial: bool = True
    is_pooled_recall: bool = False

    def check_domain(self, prediction: Array, rating: Array, model_name: str) -> None:
        if self.is_pooled_recall:
            self.check_labels(rating)

    def compute_range(self, min_rating: float, max_rating: float) -> tuple[float, float]:
        """The lowest and the highest value, for ratings from `min_rating` to `max_rating`."""
        if self.is_pooled_recall:
            return 0.0, 1.0
        total_discount = float(self.discount(np.arange(1, self.cutoff + 1)).sum())
        return total_discount * min(min_rating, 0), total_discount * max(max_rating, 0)

    def compute_rank_weights(self, item_count: int) -> Array:
        """Each rank's weight, scaled by `item_count` to make a mean over cells one over users."""
        if self.cutoff > item_count:
            raise InputError(
                f"{self.title} needs {self.cutoff:,} items, and there are {item_count:,}"
            )
        return item_count * self.discount(np.arange(1, self.cutoff + 1))


def compute_logarithmic_discount(rank: Array) -> Array:
    """The weight of each `rank`, from 1, in DCG."""
    discount: Array = 1 / np.log2(rank + 1)
    return discount


def _compute_uniform_discount(rank: Array) -> Array:
    return np.full(len(rank), 1 / len(rank))


DCG = RankingMetric(name="dcg@K", title="DCG@K", discount=compute_logarithmic_discount)
PRECISION = RankingMetric(
    name="precision@K", title="precision@K", discount=_compute_uniform_discount
)
POOLED_RECALL = RankingMetric(
    name="recall@K", title="recall@K", discount=_compute_uniform_discount, is_pooled_recall=True
)


def is_pooled_recall(metric: Metric) -> bool:
    """Whether `metric` is the pooled recall, with any cutoff."""
    return isinstance(metric, RankingMetric) and metric.is_pooled_recall
