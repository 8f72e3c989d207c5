"""Conversion of predictions to rank weights, which are the input of a ranking metric."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.rng import create_rng
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.metrics.ranking import RankingMetric
lazy from mnarbench.estimation.ranking_kernels import find_ranks


class Ranking(NamedTuple):
    """Each user's top K items, and their weights under a ranking metric.

    Attributes:
        top_items: The item indices as users × K, with -1 for a rank that has no item.
        weights: The weight of each rank.
        matrix: The weight of each cell's rank, which is 0 outside the top K.
        stats: Statistics of `matrix`.
    """

    top_items: Array
    weights: Array
    matrix: LazyMatrix
    stats: PredictionStats


def rank_items(predictions: LazyMatrix, metric: RankingMetric) -> Ranking:
    """Rank each user's items by `predictions`, up to the cutoff of `metric`."""
    rank_weights = metric.compute_rank_weights(predictions.shape[1])
    top_items = select_top_items(predictions, metric.cutoff)
    return build_ranking(top_items, rank_weights, predictions.shape, predictions.size)


def select_top_items(predictions: LazyMatrix, cutoff: int) -> Array:
    """`Ranking.top_items` by `predictions`, which have at least `cutoff` items.

    Ties are broken at random with a fixed seed. An item with a prediction of −∞ is never ranked.
    """

    def select_in_block(user_slice: slice, block: Array) -> Array:
        return _select_in_block(block, cutoff, user_slice.start)

    return np.concatenate(predictions.map_blocks(select_in_block))


def build_ranking(
    top_items: Array, rank_weights: Array, shape: tuple[int, int], cell_count: int
) -> Ranking:
    """The `Ranking` of `top_items`, in a population of this `shape` that has `cell_count` cells."""
    rank_counts = np.count_nonzero(top_items >= 0, axis=0)
    cell_counts = np.append(rank_counts, cell_count - rank_counts.sum())
    stats = PredictionStats(np.append(rank_weights, 0), cell_counts)
    return Ranking(top_items, rank_weights, _RankWeights(shape, top_items, rank_weights), stats)


class _RankWeights(LazyMatrix):
    """The matrix of this `shape` with `rank_weights` at each user's `top_items`, and else 0."""

    def __init__(self, shape: tuple[int, int], top_items: Array, rank_weights: Array) -> None:
        super().__init__(shape)
        self._top_items = top_items
        self._rank_weights = rank_weights

    def get_entries(self, user: Array, item: Array) -> Array:
        ranks = find_ranks(self._top_items, user, item)
        weights: Array = np.append(0.0, self._rank_weights)[ranks]
        return weights

    def get_rows(self, user_slice: slice) -> Array:
        top_items = self._top_items[user_slice]
        rows = np.zeros((len(top_items), self.shape[1]))
        user, rank = np.nonzero(top_items >= 0)
        rows[user, top_items[user, rank]] = self._rank_weights[rank]
        return rows

    def find_nonzero_entries(self) -> tuple[Array, Array, Array]:
        return self._nonzero_entries

    @cached_property
    def _nonzero_entries(self) -> tuple[Array, Array, Array]:
        user, rank = np.nonzero(self._top_items >= 0)
        return user, self._top_items[user, rank], self._rank_weights[rank]


def _select_in_block(block: Array, list_length: int, first_user: int) -> Array:
    """The columns of each row's `list_length` highest values, in order, with -1 for −∞.

    `first_user` is the index of the first row of `block`, and seeds the tie-breaking.
    """
    kth_highest = np.partition(block, -list_length, axis=1)[:, -list_length, None]
    is_selected = block >= kth_highest
    rng = create_rng(0, "ties", first_user)
    if np.count_nonzero(is_selected) > list_length * len(block):
        # The keys are in [-1, 0) above the cutoff value, [0, 1) at it, and [1, 2) below it.
        sort_keys = rng.random(block.shape)
        sort_keys -= block > kth_highest
        sort_keys += ~is_selected
        last_index = list_length - 1
        is_selected = sort_keys <= np.partition(sort_keys, last_index, axis=1)[:, last_index, None]
    items = rng.permuted(np.nonzero(is_selected)[1].reshape(-1, list_length), axis=1)
    values = np.take_along_axis(block, items, axis=1)
    order = np.argsort(-values, axis=1, kind="stable")
    return np.take_along_axis(np.where(values > -np.inf, items, -1), order, axis=1)
