"""The variances of one model's estimates, with the effect of the fitted propensities.

To first order, an estimate is the sum of each observed cell's influence z, so its variance is
Σ(1 − p̂)·z². Where few cells carry the weight, that is too small. So z is divided by 1 − leverage,
which gives the change of the estimate if the cell is left out, as in the jackknife.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise, starmap

import numpy as np

from mnarbench._utils.arrays import Array, allocate_aligned, iter_slices
from mnarbench._utils.simd import BLOCK_SIZE, round_up
from mnarbench.estimation.batch import SampleBatch, require_available
from mnarbench.estimation.engine import passes
from mnarbench.estimation.engine.groups import EstimateGroup
from mnarbench.estimation.engine.lanes import (
    NO_TABLE,
    NO_VALUES,
    Lanes,
    flatten_indices,
    flatten_values,
)
from mnarbench.estimation.engine.summary import get_log_summary
from mnarbench.estimation.engine.tables import add_to_tables, read_from_tables
from mnarbench.estimation.imputation.fitted import ZERO_IMPUTATION
from mnarbench.estimation.propensity.weights import Adjustment, AdjustmentColumns
from mnarbench.estimation.rows import Rows

# The mean over the cells of users and items without a rating is taken to differ from the estimate
# with this relative standard deviation.
EXTRAPOLATION_STD = 0.25

_BUFFER_SIZE = 100_000  # in doubles. Fewer take too many calls, and more leave the cache.
_NO_KINDS = np.empty(0, np.int64)


class ModelInfluence:
    """The influence functions of the estimates of `groups` on `batch`, which has these `lanes`.

    Attributes:
        groups: The estimates. Arrays list their estimators in this order along the first axis.
        batch: The observed cells with the model's predictions.
        values: Estimators × trials.
        uses_weights: For each estimator, whether its estimate depends on the weights.
    """

    def __init__(self, groups: Sequence[EstimateGroup], batch: SampleBatch, lanes: Lanes) -> None:
        self.groups = groups
        self.batch = batch
        self.values = np.concatenate([group.values for group in groups])
        self.uses_weights = np.array([flag for group in groups for flag in group.uses_weights])
        self._lanes = lanes
        self._weights = require_available(batch.weights, "weights")
        self._adjustment = self._weights.adjustment if self.uses_weights.any() else None
        offsets = list(accumulate((len(group.estimators) for group in groups), initial=0))
        # The positions of each group's estimators, and the same for those that average the log.
        self._spans = dict(zip(groups, starmap(slice, pairwise(offsets)), strict=True))
        self._log_spans = {
            group: span
            for group, span in self._spans.items()
            if group.estimate is None or group.estimate.uses_log
        }

        self._common_effects: Array | None = None
        self._tables: tuple[Array, ...] = ()
        self._propensity_influence: Array | None = None
        if self._adjustment is not None:
            self._fit_effects(self._adjustment)
        self._coefficients = {group: self._finish_coefficients(group) for group in self._log_spans}
        self._leverage_kinds = {
            group: self._list_leverage_kinds(group) for group in self._log_spans
        }
        self._variances = np.zeros((len(self.values), lanes.lane_count))

    def iter_terms(self, rows: Rows, keeps_terms: bool) -> Iterator[Array]:
        """Add the cells of `rows` to the variances, a slice at a time.

        Yields:
            If `keeps_terms`, the terms whose squares were added, as estimators × cells.
        """
        arguments = {
            group: (
                group.get_cell_columns(rows),
                group.transforms,
                self._coefficients[group],
                group.get_fit_arguments(rows),
                self._leverage_kinds[group],
                flatten_values(rows, self._compute_leverage(group, rows)),
                self._variances[span],
            )
            for group, span in self._log_spans.items()
        }
        if self._tables:
            columns = require_available(self._adjustment).get_columns(rows)
            factors = flatten_values(rows, columns.effect_factor)
            first_index, second_index = _get_indices(rows, columns)

        for cells in self._iter_slices(rows, has_buffer=keeps_terms or bool(self._tables)):
            shape = len(self.values), cells.stop - cells.start
            terms = np.zeros(shape) if keeps_terms else NO_TABLE
            effects = NO_TABLE
            if self._tables:
                effects = np.empty(shape)
                indices = first_index[cells], second_index[cells]
                read_from_tables(factors[cells], indices, self._tables, effects)
            for group, span in self._log_spans.items():
                passes.add_influences(
                    *arguments[group], cells.start, cells.stop, effects[span], terms[span]
                )
            yield terms

    def get_variances(self) -> Array:
        """The variances of the chunks that were added, as estimators × trials."""
        return self._lanes.collect_sums(self._variances)

    def compute_external_influences(self, by_user: bool) -> dict[int, Array]:
        """By estimator, independent contributions from outside the log, as sources × trials.

        `by_user` is whether users were sampled, rather than cells.
        """
        sources: dict[int, list[Array]] = {}
        for group, span in self._spans.items():
            if group.estimate is not None:
                influence = group.estimate.compute_external_influence(by_user)
                if influence is not None:
                    sources[span.start] = [influence.reshape(len(influence), -1)]
        fraction = self._weights.extrapolated_fraction
        for index in np.flatnonzero(self.uses_weights).tolist():
            if self._propensity_influence is not None:
                sources.setdefault(index, []).append(self._propensity_influence[..., index])
            if fraction:
                extrapolation = fraction * EXTRAPOLATION_STD * self.values[index, None]
                sources.setdefault(index, []).append(extrapolation)
        return {index: np.concatenate(arrays) for index, arrays in sources.items()}

    def compute_user_influences(self) -> Array:
        """As estimators × users, the influence of a user's observed cells and of their Σê / N."""
        batch = self.batch
        user = batch.cells.user
        totals = np.zeros((len(self.values), batch.all_cells.shape[0]))
        for group, span in self._log_spans.items():
            for rows in batch.chunks:
                influences = self._compute_plain_influences(group, rows)
                for user_totals, influence in zip(totals[span], influences, strict=True):
                    np.add.at(user_totals, user[rows.span], influence)
            totals[span] += self._sum_imputed_errors_by_user(group) / batch.size
        return totals

    def _fit_effects(self, adjustment: Adjustment) -> None:
        """Sum each estimator's ∂estimate/∂log w, and let `adjustment` turn that into effects."""
        lanes = self._lanes
        estimator_count = len(self.values)
        sums = np.zeros((estimator_count, lanes.lane_count))
        row_length = round_up(estimator_count, BLOCK_SIZE)
        tables = [
            allocate_aligned((size, lanes.trial_count, row_length))
            for size in adjustment.table_sizes
        ]
        for table in tables:
            table.fill(0)
        coefficients = {}
        for group in self._log_spans:
            values = group.coefficients
            if group.weight_elasticity is not None:
                values = values * group.weight_elasticity
            coefficients[group] = lanes.spread_values(values)

        for rows in self.batch.chunks:
            self._add_gradients(rows, adjustment.get_columns(rows), coefficients, sums, tables)

        effects = adjustment.compute_effects(lanes.collect_sums(sums), tables)
        self._propensity_influence = effects.external_influence
        if effects.tables:
            self._tables = _flatten_tables(effects.tables)
        self._common_effects = effects.common

    def _add_gradients(
        self,
        rows: Rows,
        columns: AdjustmentColumns,
        coefficients: Mapping[EstimateGroup, Array],
        sums: Array,
        tables: Sequence[Array],
    ) -> None:
        """Add the gradients of `rows` to the `tables` that `columns` index, or else to `sums`."""
        factors = flatten_values(rows, columns.gradient_factor)
        arguments = {
            group: (
                group.get_cell_columns(rows),
                group.transforms,
                coefficients[group],
                group.get_fit_arguments(rows),
                _NO_KINDS,
                factors,
                sums[span],
            )
            for group, span in self._log_spans.items()
        }
        first_index, second_index = _get_indices(rows, columns)
        flat_tables = _flatten_tables(tables) if tables else ()
        for cells in self._iter_slices(rows, has_buffer=bool(tables)):
            gradients = np.empty((len(sums), cells.stop - cells.start)) if tables else NO_TABLE
            for group, span in self._spans.items():
                if group in arguments:
                    passes.add_influences(
                        *arguments[group], cells.start, cells.stop, NO_TABLE, gradients[span]
                    )
                else:
                    gradients[span] = 0
            if tables:
                add_to_tables(gradients, (first_index[cells], second_index[cells]), flat_tables)

    def _iter_slices(self, rows: Rows, has_buffer: bool) -> Iterator[slice]:
        """Slices of `rows`, for which any buffer of estimators × cells stays in the cache."""
        cell_count = math.prod(rows.shape)
        if not has_buffer or self._lanes.trial_count > 1:
            return iter([slice(0, cell_count)])
        return iter_slices(
            0, cell_count, round_up(_BUFFER_SIZE // len(self.values) + 1, BLOCK_SIZE)
        )

    def _finish_coefficients(self, group: EstimateGroup) -> Array:
        """Complete the coefficients of `group` for the variances, and return them by lane."""
        if self._common_effects is None:
            group.coefficients[passes.COMMON_EFFECT] = 0
        else:
            group.coefficients[passes.COMMON_EFFECT] = self._common_effects[self._spans[group]]
        weight_scales = group.coefficients[passes.WEIGHT_SCALE]
        for index, estimator in enumerate(group.estimators):
            # If the estimate is invariant to the scale of the weights, its interval must be too.
            if estimator.normalized and estimator.weighted and not estimator.limited:
                weight_scales[index] = get_log_summary(self.batch).weight_sum / self.batch.size
            else:
                weight_scales[index] = 1
        return self._lanes.spread_values(group.coefficients)

    def _list_leverage_kinds(self, group: EstimateGroup) -> Array:
        kinds = []
        for estimator, uses_weights in zip(group.estimators, group.uses_weights, strict=True):
            if group.has_leverage or (self._weights.has_leverage and uses_weights):
                kinds.append(passes.COLUMN_LEVERAGE)
            elif estimator.normalized and group.estimate is None:
                kinds.append(passes.WEIGHT_LEVERAGE)
            else:
                kinds.append(passes.NO_LEVERAGE)
        return np.array(kinds)

    def _compute_leverage(self, group: EstimateGroup, rows: Rows) -> Array | None:
        if self._weights.has_leverage and any(group.uses_weights):
            # The weights already balance the means, so the estimator's leverage is not added.
            return self._weights.compute_leverage(rows)
        return group.compute_leverage(rows) if group.has_leverage else None

    def _compute_plain_influences(self, group: EstimateGroup, rows: Rows) -> Array:
        """z with the weights held fixed and no factor on it, as estimators × cells."""
        coefficients = self._lanes.spread_values(group.coefficients)
        coefficients[[passes.COMMON_EFFECT, passes.WEIGHT_SCALE]] = 0
        estimator_count = len(group.estimators)
        influences = np.empty((estimator_count, math.prod(rows.shape)))
        passes.add_influences(
            group.get_cell_columns(rows),
            group.transforms,
            coefficients,
            group.get_fit_arguments(rows),
            np.full(estimator_count, passes.NO_LEVERAGE),
            NO_VALUES,
            np.zeros((estimator_count, self._lanes.lane_count)),
            0,
            influences.shape[1],
            NO_TABLE,
            influences,
        )
        return influences

    def _sum_imputed_errors_by_user(self, group: EstimateGroup) -> Array:
        batch = self.batch
        imputation = group.imputation
        totals = np.zeros(batch.all_cells.shape[0])
        if not imputation.covers_all_cells:
            # ê is known only for the observed cells, so each user's Σê is estimated by IPS.
            for rows in batch.chunks:
                weighted_errors = rows.weight * imputation.compute_imputed_errors(rows)
                np.add.at(totals, batch.cells.user[rows.span], weighted_errors)
        elif imputation is not ZERO_IMPUTATION:
            for user_slice, block in require_available(batch.all_cells.metric_inputs).iter_blocks():
                totals[user_slice] = imputation.impute_block(user_slice, block).sum(axis=1)
        return totals


def _get_indices(rows: Rows, columns: AdjustmentColumns) -> tuple[Array, Array]:
    return flatten_indices(rows, columns.first_index), flatten_indices(rows, columns.second_index)


def _flatten_tables(tables: Sequence[Array]) -> tuple[Array, ...]:
    """One or two `tables` of entries × trials × estimators, as the pair that a kernel takes."""
    matrices = [np.ascontiguousarray(table).reshape(-1, table.shape[2]) for table in tables]
    return matrices[0], matrices[-1]
