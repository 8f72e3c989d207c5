"""Reduces many cells whose propensities differ by at most a factor of two to a dozen rows.

Over so narrow a range, every smooth function of 1/p equals a polynomial of degree 11 to about nine
digits. The sum of such a polynomial over the cells equals a sum over twelve nodes, each with a
suitable count, which may be negative. Predictions that differ get five nodes in the same way. That
is exact for a metric whose square is a polynomial of degree 4 in the prediction.
"""

from typing import NamedTuple, Self

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench.estimation.aggregation.power_sums import (
    PREDICTION_POWER_COUNT,
    WEIGHT_POWER_COUNT,
    compute_power_sums,
)
from mnarbench.estimation.aggregation.segments import split_segments
from mnarbench.estimation.rows import RowFunction, Rows
from mnarbench.metrics.base import Metric

# Limits on p that exclude no observed cell.
_NO_LOWER_LIMIT = 1e-300
_NO_UPPER_LIMIT = 2.0


class _ChebyshevRule(NamedTuple):
    """Chebyshev `nodes` from −1 to 1, and the matrix that converts power sums to their counts."""

    nodes: Array
    sums_to_counts: Array


def _build_chebyshev_rule(node_count: int) -> _ChebyshevRule:
    nodes = -np.cos(np.pi * np.arange(node_count) / max(node_count - 1, 1))
    return _ChebyshevRule(nodes, np.linalg.inv(np.vander(nodes, increasing=True).T))


_RULES = {
    node_count: _build_chebyshev_rule(node_count)
    for node_count in (1, PREDICTION_POWER_COUNT, WEIGHT_POWER_COUNT)
}


class _GroupedCells(NamedTuple):
    """The cells of some trials, in groups whose propensities are within a factor of two.

    Attributes:
        group_rating: By group.
        group_prediction: By group, if `values` is empty.
        segments: The start and the stop of each group in the arrays below: 2 × groups × trials.
        propensity: Of each drawn cell, or 0 if it was rejected.
        values: The predictions of the same cells, unless each group has only one.
    """

    group_rating: Array
    group_prediction: Array
    segments: Array
    propensity: Array
    values: Array

    def select_groups(self, is_selected: Array) -> _GroupedCells:
        """Only the groups for which `is_selected` is true."""
        return self._replace(
            group_rating=self.group_rating[is_selected],
            group_prediction=self.group_prediction[is_selected],
            segments=self.segments[:, is_selected],
        )


class QuadratureRows(Rows):
    """A batch of trials, with a row for each weight node, prediction node and group.

    Args:
        metric: Gives each cell its error.
        cells: The cells to reduce.
        limits: Shaped like `cells.segments`. A cell counts only if its p is at least the first
            limit of its group and below the second.
    """

    def __init__(self, metric: Metric, cells: _GroupedCells, limits: Array | None = None) -> None:
        self._cells = cells
        self._is_expectation = False
        if limits is None:
            no_limits = np.array([_NO_LOWER_LIMIT, _NO_UPPER_LIMIT])
            limits = np.broadcast_to(no_limits[:, None, None], cells.segments.shape)
        ranges, sums = compute_power_sums(
            cells.propensity, cells.values, _flatten_pairs(cells.segments), _flatten_pairs(limits)
        )
        _, group_count, trial_count = cells.segments.shape
        ranges = ranges.reshape(trial_count, group_count, 4).T
        min_weight, max_weight, low_prediction, high_prediction = ranges

        # The arrays below broadcast to weight nodes × prediction nodes × groups × trials.
        weight_rule = _RULES[WEIGHT_POWER_COUNT]
        prediction_rule = _RULES[sums.shape[2]]
        count = weight_rule.sums_to_counts @ sums @ prediction_rule.sums_to_counts.T
        count = count.reshape(trial_count, group_count, *count.shape[1:]).transpose(2, 3, 1, 0)
        fraction = (weight_rule.nodes[:, None, None, None] + 1) / 2
        weight = min_weight * (1 - fraction) + max_weight * fraction
        weight = weight.clip(min_weight, max_weight)
        prediction = cells.group_prediction[:, None]
        if len(cells.values):
            width = high_prediction - low_prediction
            prediction = low_prediction + width * (prediction_rule.nodes[:, None, None] + 1) / 2

        grid_shape = count.shape[:3]
        row_weight = _flatten_grid(weight, grid_shape)
        super().__init__(
            metric,
            _flatten_grid(cells.group_rating[:, None], grid_shape),
            _flatten_grid(prediction, grid_shape),
            1 / row_weight,
            count=_flatten_grid(count, grid_shape),
            noise=np.zeros((1, 1)),  # Any noise is already in the propensities.
        )
        self.weight = row_weight

    def in_expectation(self) -> Self:
        rows = super().in_expectation()
        rows._is_expectation = True
        return rows

    def split_at_threshold(self, threshold: float, compute_weights: RowFunction) -> list[Rows]:
        assert self.count is not None
        node_shape = (-1, *self._cells.segments.shape[1:])  # nodes × groups × trials
        # The first and the last node of each group have its lowest and its highest weight.
        node_weights = np.broadcast_to(self.weight, self.count.shape).reshape(node_shape)
        end_weights = node_weights[[0, -1]]
        min_weight, max_weight = end_weights
        is_split = ((min_weight <= threshold) & (threshold < max_weight)).any(axis=1)
        if not is_split.any():
            return [self]

        unsplit_rows = self.with_weight(self.weight)
        unsplit_count = self.count.reshape(node_shape) * ~is_split[:, None]
        unsplit_rows.count = unsplit_count.reshape(self.count.shape)
        chunks: list[Rows] = [unsplit_rows]

        end_propensities = self.propensity.reshape(node_shape)[[0, -1]]
        cutoff = _find_cutoff_propensity(
            threshold, end_weights[:, is_split], end_propensities[:, is_split]
        )
        low_weight_limits = np.array([cutoff, np.full_like(cutoff, _NO_UPPER_LIMIT)])
        high_weight_limits = np.array([np.full_like(cutoff, _NO_LOWER_LIMIT), cutoff])
        split_cells = self._cells.select_groups(is_split)
        for limits in low_weight_limits, high_weight_limits:
            rows = QuadratureRows(self.metric, split_cells, limits)
            if self._is_expectation:
                rows = rows.in_expectation()
            chunks.append(rows.with_weight(compute_weights(rows)))
        return chunks


def aggregate_by_quadrature(
    metric: Metric,
    group_rating: Array,
    group_prediction: Array | None,
    propensity: Array,
    values: Array,
    offsets: Array,
    split_by_propensity: bool,
) -> QuadratureRows:
    """Reduce the cells of some trials to quadrature nodes.

    Args:
        metric: Gives each cell its error.
        group_rating: By group.
        group_prediction: By group, if the cells of each group share their prediction.
        propensity: Of each cell, by trial and then by group. A cell with 0 is skipped.
        values: The predictions of the same cells, or empty if there is a `group_prediction`.
        offsets: The start of each group of each trial in those arrays, and the end of the last.
        split_by_propensity: Whether p in a group can differ by more than a factor of two.
    """
    source_group = np.arange(len(group_rating))  # for each group after the splits
    if group_prediction is None:
        group_prediction = np.zeros(len(group_rating))
    if split_by_propensity:
        propensity_edges = _list_power_of_two_edges(propensity)
        propensity, values, offsets = split_segments(propensity, values, offsets, propensity_edges)
        source_group = source_group.repeat(len(propensity_edges) + 1)

    segments = np.array([offsets[:-1], offsets[1:]]).reshape(2, -1, len(source_group))
    segments = segments.transpose(0, 2, 1)
    cells = _GroupedCells(
        group_rating[source_group],
        group_prediction[source_group],
        segments,
        propensity,
        values,
    )
    is_needed = (segments[1] > segments[0]).any(axis=1)
    is_needed[0] = True  # Even a batch without cells must have rows.
    return QuadratureRows(metric, cells.select_groups(is_needed))


def _list_power_of_two_edges(propensity: Array) -> Array:
    """The powers of two that lie between the lowest positive `propensity` and the highest."""
    _, min_exponent = np.frexp(propensity.min(where=propensity > 0, initial=1))
    _, max_exponent = np.frexp(propensity.max(initial=0))
    edges: Array = 2.0 ** np.arange(min_exponent, max_exponent)
    return edges


def _find_cutoff_propensity(threshold: float, end_weights: Array, end_propensities: Array) -> Array:
    """The p below which the weight exceeds `threshold`, as groups × trials.

    The weight is linear in 1/p. `end_weights` holds each group's lowest and highest weight, and
    `end_propensities` the p at which it has those.
    """
    min_weight, max_weight = end_weights
    min_inverse, max_inverse = 1 / end_propensities
    fraction = np.clip(divide_or_default(threshold - min_weight, max_weight - min_weight, 0), 0, 1)
    # The margin keeps a weight that equals `threshold` on the side of the low weights.
    cutoff = (1 - 1e-13) / (min_inverse + fraction * (max_inverse - min_inverse))
    cutoff = np.where(min_weight > threshold, _NO_UPPER_LIMIT, cutoff)
    return np.where(max_weight <= threshold, _NO_LOWER_LIMIT, cutoff)


def _flatten_pairs(pairs: Array) -> Array:
    """Convert 2 × groups × trials to segments × 2, in the order of the cells in memory."""
    return np.ascontiguousarray(pairs.T).reshape(-1, 2)


def _flatten_grid(values: Array, grid_shape: tuple[int, ...]) -> Array:
    """Broadcast all axes of `values` but the last to `grid_shape`, and merge them into rows."""
    column_count = values.shape[-1]
    return np.broadcast_to(values, (*grid_shape, column_count)).reshape(-1, column_count)
