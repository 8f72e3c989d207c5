"""Designed samples: each cell is drawn independently, by how much its label can move a figure.

A cell's *slope* under a model is the change of its error between a low and a high rating. The
variance of a difference is least if the inclusion probability follows the difference of the slopes.
That alone would never draw the cells on which the models agree, so each model's own metric enters
the design too, with a smaller weight.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.rng import create_rng
from mnarbench.errors import InputError
from mnarbench.estimation.matrices import CellIndices, LazyMatrix
from mnarbench.metrics.base import Metric
from mnarbench.metrics.pointwise import PROBABILITY_MARGIN
from mnarbench.metrics.ranking import RankingMetric, is_pooled_recall

RANKING_LEVEL_WEIGHT = 0.25  # on the root mean square of a cell's rank weights
LOSS_LEVEL_WEIGHT = 0.5  # on the root mean square of the differences over all cells
MAX_PILOT_CELLS = 500_000  # From this many cells, a sample's expected size is accurate to 0.2%.


class DesignedCells(NamedTuple):
    """The cells of a designed sample in matrix order, with their inclusion probabilities."""

    user: Array
    item: Array
    probability: Array


class SampleDesign(Protocol):
    """An inclusion probability for each cell."""

    def draw_cells(self, rng: np.random.Generator) -> DesignedCells:
        """Draw each cell independently with `rng`."""


def create_design(
    metric: Metric, metric_inputs: Sequence[LazyMatrix], excluded: CellIndices, size: int
) -> SampleDesign:
    """Return the design that tells most about the differences between some models.

    Args:
        metric: What is to be estimated.
        metric_inputs: Each model's predictions or, under a ranking metric, its rank weights.
        excluded: The cells that are not in the population. None of them has a rank.
        size: The expected number of sampled cells.
    """
    if is_pooled_recall(metric):
        raise InputError(
            f"no sample can be designed for {metric.name}, whose denominator needs labels from all "
            f"cells. Precision at the same K puts the models in the same order."
        )
    if isinstance(metric, RankingMetric):
        return _RankingDesign(metric_inputs, size)
    return _LossDesign(metric, metric_inputs, excluded, size)


class _RankingDesign:
    """A design on the cells that have a rank in one of the matrices `rank_weights`."""

    def __init__(self, rank_weights: Sequence[LazyMatrix], size: int) -> None:
        self._shape = rank_weights[0].shape
        entries = [matrix.find_nonzero_entries() for matrix in rank_weights]
        flat_indices = [np.ravel_multi_index(entry[:2], self._shape) for entry in entries]
        cells = np.sort(np.concatenate(flat_indices))
        self._cells = cells[np.diff(cells, prepend=-1) > 0]
        slopes = np.zeros((len(entries), len(self._cells)))
        for model_slopes, indices, entry in zip(slopes, flat_indices, entries, strict=True):
            model_slopes[np.searchsorted(self._cells, indices)] = entry[2]
        squared_levels = np.mean(slopes**2, axis=0)
        scores = np.sqrt(
            _compute_squared_differences(slopes) + RANKING_LEVEL_WEIGHT**2 * squared_levels
        )
        self._probabilities = np.minimum(scores * _find_scale(scores, size), 1)

    def draw_cells(self, rng: np.random.Generator) -> DesignedCells:
        is_drawn = rng.random(len(self._cells)) < self._probabilities
        user, item = np.divmod(self._cells[is_drawn], self._shape[1])
        return DesignedCells(user, item, self._probabilities[is_drawn])


class _LossDesign:
    """A design on all cells, which reads only a pilot sample and the candidates of each draw.

    The arguments are those of `create_design`. The highest probability in the pilot caps all
    others, so drawing candidates at that rate and thinning them is exact.
    """

    def __init__(
        self, metric: Metric, predictions: Sequence[LazyMatrix], excluded: CellIndices, size: int
    ) -> None:
        self._metric = metric
        self._predictions = predictions
        self._shape = predictions[0].shape
        self._excluded_cells = np.ravel_multi_index(excluded, self._shape)
        cell_count = predictions[0].size
        pilot_count = min(cell_count, MAX_PILOT_CELLS)
        pilot_values = self._predict(self._choose_cells(pilot_count, create_rng(0, "pilot")))

        self._ratings = 0.0, 1.0
        if not metric.requires_labels:
            self._ratings = float(pilot_values.min()) - 1, float(pilot_values.max()) + 1
        squared_differences = self._compute_squared_differences(pilot_values)
        self._squared_level = LOSS_LEVEL_WEIGHT**2 * float(squared_differences.mean()) or 1.0
        scores = np.sqrt(squared_differences + self._squared_level)
        self._scale = _find_scale(scores, size * pilot_count / cell_count)
        self._max_probability = min(self._scale * float(scores.max()), 1.0)

    def draw_cells(self, rng: np.random.Generator) -> DesignedCells:
        candidate_count = rng.binomial(self._predictions[0].size, self._max_probability)
        cells = self._choose_cells(candidate_count, rng)
        squared_differences = self._compute_squared_differences(self._predict(cells))
        scores = np.sqrt(squared_differences + self._squared_level)
        probabilities = np.minimum(self._scale * scores, self._max_probability)
        is_drawn = rng.random(len(cells)) * self._max_probability < probabilities
        user, item = np.divmod(cells[is_drawn], self._shape[1])
        return DesignedCells(user, item, probabilities[is_drawn])

    def _choose_cells(self, count: int, rng: np.random.Generator) -> Array:
        """The sorted flat indices of `count` uniform cells, without the excluded ones."""
        cells = np.sort(rng.choice(self._predictions[0].size, count, replace=False))
        return cells[~np.isin(cells, self._excluded_cells, assume_unique=True, kind="sort")]

    def _predict(self, cells: Array) -> Array:
        """The predictions as models × `cells`."""
        user, item = np.divmod(cells, self._shape[1])
        values = np.array([matrix.get_entries(user, item) for matrix in self._predictions])
        if self._metric.requires_labels:
            values[values == 0] = PROBABILITY_MARGIN
            values[values == 1] = 1 - PROBABILITY_MARGIN
            if values.size:
                self._metric.check_domain(values, np.empty(0), "a model")
        return values

    def _compute_squared_differences(self, predictions: Array) -> Array:
        low_rating, high_rating = self._ratings
        high_errors = self._metric.value(predictions, high_rating)
        return _compute_squared_differences(
            high_errors - self._metric.value(predictions, low_rating)
        )


def _compute_squared_differences(slopes: Array) -> Array:
    """The mean over the pairs of models of the squared difference of `slopes`: models × cells."""
    if len(slopes) == 1:
        return np.zeros(slopes.shape[1])
    squared_differences: Array = 2 * slopes.var(axis=0, ddof=1)
    return squared_differences


def _find_scale(scores: Array, size: float) -> float:
    """The factor on the positive `scores` with which they sum to `size` if capped at 1."""
    if size >= len(scores):
        return 2 / float(scores.min())
    scale = size / float(scores.sum())
    capped_count = 0
    while (is_capped := scores * scale > 1).sum() > capped_count:
        capped_count = int(is_capped.sum())
        scale = (size - capped_count) / float(scores.sum(where=~is_capped))
    return scale
