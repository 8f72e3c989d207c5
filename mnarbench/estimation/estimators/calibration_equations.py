"""The calibration equations: in each bin of the prediction, Σw′ is the number of all cells.

The calibrated weights are w′ = w·exp(θ·φ), with the features φ = (1, log w, an indicator for each
rating level). Arrays of parameters and of bins have the trials along axis 0, also for a single
sample.
"""

import math
from weakref import WeakKeyDictionary

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench.estimation.batch import SampleBatch, require_available
from mnarbench.estimation.engine.lanes import flatten_indices, flatten_values
from mnarbench.estimation.estimators.calibration_passes import (
    FIRST_LEVEL_INDEX,
    INTERCEPT_INDEX,
    LOG_WEIGHT_INDEX,
    SortedCells,
    add_term_sums,
    add_weight_sums,
    fill_linear_terms,
    sort_by_group,
)
from mnarbench.estimation.grouping import find_bin_indices
from mnarbench.estimation.quantiles import compute_quantile_edges
from mnarbench.estimation.rows import RowFunction, Rows, memoize_method_per_chunk

MAX_RATING_LEVELS = 12  # The values of a finer scale are grouped into this many levels.


class CellGroups:
    """The observed cells of `batch`, grouped by rating level and by bin with the inner `edges`.

    Attributes:
        batch: The observed cells.
        bin_sizes: The number of all cells in each bin.
        trial_count: The number of trials in the batch.
        shape: Bins × levels × trials.
    """

    def __init__(self, batch: SampleBatch, edges: Array) -> None:
        self.batch = batch
        self._edges = edges
        stats = require_available(batch.all_cells.prediction_stats)
        self.bin_sizes = stats.compute_bin_sizes(edges)
        self._level_edges = batch.get_or_compute("rating level edges", self._compute_level_edges)
        self._trial_shape = next(iter(batch.chunks)).shape[1:]
        self.trial_count = math.prod(self._trial_shape)
        self.shape = len(edges) + 1, len(self._level_edges) + 1, self.trial_count

    def to_batch_layout(self, values: Array) -> Array:
        """`values` with the trials moved from the first axis to the last, if the batch has any."""
        return values.T if self._trial_shape else values[0]

    @memoize_method_per_chunk
    def find_indices(self, rows: Rows) -> Array:
        """The group index of each of `rows`, as a column for a kernel."""
        if self.batch.all_cells.is_ranked:
            bin_indices = find_bin_indices(self.batch.get_predictions(rows), self._edges)
        else:
            bin_indices = rows.find_bins(self._edges)
        level_indices = find_bin_indices(rows.rating, self._level_edges)
        return flatten_indices(rows, bin_indices * self.shape[1] + level_indices)

    def _compute_level_edges(self) -> Array:
        chunk_values = [np.unique(rows.rating) for rows in self.batch.chunks]
        rating_values = np.unique(np.concatenate(chunk_values))
        return compute_quantile_edges(rating_values, None, MAX_RATING_LEVELS)


class CalibrationEquations:
    """The sums that the equations of `groups` consist of, as functions of θ.

    It holds log w sorted by group, so that each evaluation is one vectorized pass.

    Attributes:
        groups: The observed cells.
        mean_log_weights: For each trial, the value at which the feature log w is centered.
    """

    def __init__(self, groups: CellGroups) -> None:
        self.groups = groups
        self._sorted_chunks = []
        cell_counts = np.zeros(groups.trial_count)
        log_weight_sums = np.zeros(groups.trial_count)
        for rows in groups.batch.chunks:
            log_weights = np.log(rows.weight)
            cell_counts += rows.sum_product()
            log_weight_sums += rows.sum_product(log_weights)
            self._sorted_chunks.append(self._sort_chunk(rows, log_weights))
        self.mean_log_weights = divide_or_default(log_weight_sums, cell_counts, 0)

    def compute_initial_theta(self) -> Array:
        """The θ that only scales the weights, so that they sum to the number of all cells."""
        batch = self.groups.batch
        _, level_count, trial_count = self.groups.shape
        theta = np.zeros((trial_count, FIRST_LEVEL_INDEX + level_count))
        theta[:, INTERCEPT_INDEX] = np.log(divide_or_default(batch.size, batch.observed_weight, 1))
        return theta

    def add_sums(self, theta: Array, is_active: Array, sums: tuple[Array, Array, Array]) -> None:
        """Run `add_weight_sums` with these arguments on all observed cells."""
        for cells in self._sorted_chunks:
            add_weight_sums(cells, self.mean_log_weights, theta, is_active, sums)

    def _sort_chunk(self, rows: Rows, log_weights: Array) -> SortedCells:
        indices = self.groups.find_indices(rows)
        counts = flatten_values(rows, rows.count)
        offsets = np.zeros(math.prod(self.groups.shape) + 1, np.int64)
        cells = offsets, np.empty(len(counts)), np.empty(len(indices))
        sort_by_group(indices, counts, flatten_values(rows, log_weights), cells)
        return cells


class CalibratedWeights:
    """w′ of the cells of `groups` at `theta`, with log w centered at `mean_log_weights`.

    It is the product of a factor for each group and a power of each cell's w.

    Attributes:
        groups: The observed cells.
        elasticity: ∂log w′ / ∂log w, in the layout of the batch.
    """

    def __init__(self, groups: CellGroups, mean_log_weights: Array, theta: Array) -> None:
        self.groups = groups
        self.elasticity = groups.to_batch_layout(1 + theta[:, LOG_WEIGHT_INDEX])
        self._center = groups.to_batch_layout(mean_log_weights)
        log_scales = mean_log_weights + theta[:, INTERCEPT_INDEX]
        self._level_factors = np.exp(log_scales + theta[:, FIRST_LEVEL_INDEX:].T)  # levels × trials
        self._powers: WeakKeyDictionary[Rows, Array] = WeakKeyDictionary()

    def sum_features(self, term: RowFunction) -> Array:
        """Σw′·`term`·φ as trials × bins × parameters."""
        sums = np.zeros((*self.groups.shape, 2))
        for rows in self.groups.batch.chunks:
            features = self._center_log_weights(rows)
            add_term_sums(
                self.groups.find_indices(rows),
                flatten_values(rows, rows.count),
                self._get_powers(rows, features),
                flatten_values(rows, term(rows)),
                flatten_values(rows, features),
                sums.reshape(-1, 2),
            )
        level_sums, moments = sums.transpose(3, 0, 1, 2) * self._level_factors
        columns = level_sums.sum(axis=1)[:, None], moments.sum(axis=1)[:, None], level_sums
        return np.concatenate(columns, axis=1).transpose(2, 0, 1)

    def tabulate_bin_values(self, values: Array) -> Array:
        """Convert `values` as trials × bins to a table for `compute_linear_terms`."""
        table: Array = (values.T[:, None] * self._level_factors).ravel()
        return table

    def compute_linear_terms(
        self, rows: Rows, values: Array, slopes: Array, intercepts: Array
    ) -> Array:
        """w′·(slope·value + intercept) for each of `rows`, given a table of each coefficient."""
        terms = np.empty(rows.shape)
        fill_linear_terms(
            self.groups.find_indices(rows),
            self._get_powers(rows),
            flatten_values(rows, values),
            slopes,
            intercepts,
            terms.ravel(),
        )
        return terms

    def _center_log_weights(self, rows: Rows) -> Array:
        centered: Array = np.log(rows.weight) - self._center
        return centered

    def _get_powers(self, rows: Rows, centered_log_weights: Array | None = None) -> Array:
        """w′ over its group's factor, memoized. Passing `centered_log_weights` saves a pass."""
        if rows not in self._powers:
            if centered_log_weights is None:
                centered_log_weights = self._center_log_weights(rows)
            exponents = self.elasticity * centered_log_weights
            self._powers[rows] = flatten_values(rows, np.exp(exponents, out=exponents))
        return self._powers[rows]
