"""The input of a metric for each cell of a world: its prediction, or the weight of its rank."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.estimation.ranking import rank_items
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import RankingMetric
from mnarbench.simulation.world import World


@dataclass
class MetricInput:
    """The input of one metric for all cells of a world.

    Attributes:
        values: By position, the predictions or else the ranks, with 0 for an unranked cell.
            None if the cells of each stratum share their input.
        matrix: The input as users × items.
        stats: Sums over `matrix`.
        rank_weights: For a ranking metric, the weight of each rank, starting with rank 0.
    """

    values: Array | None
    matrix: LazyMatrix
    stats: PredictionStats
    rank_weights: Array | None = None

    @cached_property
    def by_position(self) -> Array | None:
        """The input by position, or None if the cells of each stratum share it."""
        if self.rank_weights is None:
            return self.values
        return self.rank_weights[self.values]

    @property
    def is_discrete(self) -> bool:
        """Whether it has only a few distinct values: one for each stratum or for each rank."""
        return self.values is None or self.rank_weights is not None


def build_metric_input(world: World, metric: Metric) -> MetricInput:
    """The input of `metric` for all cells of `world`."""
    if isinstance(metric, RankingMetric):
        return _build_rank_input(world, metric)
    values = None if world.has_stratum_predictions else world.prediction
    return MetricInput(values, world.prediction_matrix, world.prediction_stats)


def _build_rank_input(world: World, metric: RankingMetric) -> MetricInput:
    top_items, weights, weight_matrix, stats = rank_items(world.prediction_matrix, metric)
    cutoff = len(weights)
    ranks = np.zeros(world.spec.shape, np.min_scalar_type(cutoff))
    np.put_along_axis(ranks, top_items, np.arange(1, cutoff + 1), axis=1)
    return MetricInput(ranks.ravel()[world.cells], weight_matrix, stats, np.append(0, weights))
