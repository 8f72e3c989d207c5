"""Running built-in estimators together, for each model and for the differences between models."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench.estimation.batch import SampleBatch, UnavailableError
from mnarbench.estimation.engine import bounds
from mnarbench.estimation.engine.differences import (
    compute_rank_correlations,
    sum_squared_differences,
)
from mnarbench.estimation.engine.groups import EstimateGroup, FormulaGroup, SingleGroup
from mnarbench.estimation.engine.interval_terms import (
    LogCells,
    describe_differences,
    describe_log,
    describe_random_sample,
)
from mnarbench.estimation.engine.lanes import Lanes
from mnarbench.estimation.engine.variances import ModelInfluence
from mnarbench.estimation.estimate import Estimate, Outcome, Pairs
from mnarbench.estimation.estimators.base import Estimator, SpecialEstimator
from mnarbench.estimation.imputation.fitted import FittedImputation
from mnarbench.estimation.rows import Rows

# By name, an estimator and the batch of each model that it may read.
type Cases = Mapping[str, tuple[Estimator, Sequence[SampleBatch]]]


def run_built_ins(cases: Cases, pairs: Pairs = (), by_user: bool = False) -> dict[str, Outcome]:
    """By name, the estimate for each model followed by that of each pair's difference.

    Args:
        cases: The estimators. All batches have the same observed cells and weights, and those of
            different estimators differ at most in their access to the truth.
        pairs: Indices of models. There can be some only if the batches hold a single sample.
        by_user: Whether users were sampled, rather than cells.

    Returns:
        For an estimator that requires an input that its batches lack, the `UnavailableError`.
    """
    _, batches = next(iter(cases.values()))
    lanes = Lanes(batches[0].chunks)
    names, groups_by_model, outcomes = _fit_groups(cases, lanes)
    if not names:
        return outcomes
    influences = [
        ModelInfluence(groups, batch, lanes)
        for groups, batch in zip(groups_by_model, batches, strict=True)
    ]
    models = [_Model(influence, by_user) for influence in influences]
    pair_indices = np.array(pairs, np.int64).reshape(-1, 2)
    add_variances = _compute_user_variances if by_user else _compute_cell_variances
    variances, pair_variances = add_variances(models, pair_indices)

    intervals = [
        model.compute_intervals(variance) for model, variance in zip(models, variances, strict=True)
    ]
    if pairs:
        intervals += _compute_differences(models, intervals, pairs, pair_variances)
    diagnostics = [model.diagnostics for model in models] + [{}] * len(pairs)
    trial_index = slice(None) if lanes.trial_shape else 0
    for index, name in enumerate(names):
        outcomes[name] = [
            interval.get_estimate((index, trial_index), model_diagnostics.get(index))
            for interval, model_diagnostics in zip(intervals, diagnostics, strict=True)
        ]
    return outcomes


def _fit_groups(
    cases: Cases, lanes: Lanes
) -> tuple[list[str], list[list[EstimateGroup]], dict[str, Outcome]]:
    """The names in the order of the groups, each model's groups, and the unavailable names."""
    _, first_batches = next(iter(cases.values()))
    names = []
    groups_by_model: list[list[EstimateGroup]] = [[] for _ in first_batches]
    errors: dict[str, Outcome] = {}
    names_by_imputations: dict[tuple[FittedImputation, ...], list[str]] = {}
    for name, (estimator, batches) in cases.items():
        try:
            if isinstance(estimator, SpecialEstimator):
                estimates = estimator.fit_all(batches)
                names.append(name)
                for groups, estimate in zip(groups_by_model, estimates, strict=True):
                    groups.append(SingleGroup(estimator, estimate))
            else:
                imputations = tuple(estimator.fit_imputation(batch) for batch in batches)
                names_by_imputations.setdefault(imputations, []).append(name)
        except UnavailableError as error:
            errors[name] = error.with_traceback(None)

    for imputations, group_names in names_by_imputations.items():
        names += group_names
        estimators = [cases[name][0] for name in group_names]
        for groups, imputation, batch in zip(
            groups_by_model, imputations, first_batches, strict=True
        ):
            groups.append(FormulaGroup(estimators, imputation, batch, lanes))
    return names, groups_by_model, errors


class _Intervals(NamedTuple):
    """The reported `values` as estimators × trials, and the `fields` of `fill_intervals`."""

    values: Array
    fields: Array

    def get_estimate(
        self, index: tuple[int, int | slice], diagnostics: Mapping[str, Array] | None
    ) -> Estimate:
        """The estimate of the estimator and the trials at `index`."""
        stderr, low, high, status, _ = self.fields[:, *index]
        return Estimate(self.values[index], stderr, low, high, status, diagnostics)


class _Model:
    """What the intervals of one model's estimates need, apart from the variances of the log.

    Attributes:
        influence: The estimates with their influence functions.
        derivative: That of each reported value with respect to its mean, or 1.
        terms, term_indices, needs_total: The arguments of `fill_intervals`.
        cell_sets: For each entry of `terms`, how the log is averaged, or the random sample.
        biases, external_influences, diagnostics: By estimator.
    """

    def __init__(self, influence: ModelInfluence, by_user: bool) -> None:
        self.influence = influence
        batch = influence.batch
        self._metric = batch.all_cells.metric
        self.reported_values = np.asarray(self._metric.compute_reported_value(influence.values))
        self.derivative: Array | float = 1.0
        if self._metric.reports_root:
            self.derivative = divide_or_default(0.5, self.reported_values, 0)
        self.biases = np.concatenate([group.limiting_biases for group in influence.groups])
        self.external_influences = influence.compute_external_influences(by_user)

        self.diagnostics: dict[int, Mapping[str, Array] | None] = {}
        cell_sets: list[LogCells | Rows] = []
        needs_total = []
        for group in influence.groups:
            sample_rows = None
            if group.estimate is not None:
                self.diagnostics[len(cell_sets)] = group.estimate.diagnostics
                sample_rows = group.estimate.sample_rows
            for estimator, uses_weights in zip(group.estimators, group.uses_weights, strict=True):
                log_cells = LogCells.WEIGHTED if uses_weights else LogCells.UNWEIGHTED
                cell_sets.append(sample_rows or log_cells)
                needs_total.append(estimator.weighted and not estimator.normalized)
        self.cell_sets = list(dict.fromkeys(cell_sets))
        self.term_indices = np.array([self.cell_sets.index(cells) for cells in cell_sets])
        self.needs_total = np.array(needs_total)
        self.terms = np.array(
            [
                describe_random_sample(batch, cells, by_user)
                if isinstance(cells, Rows)
                else describe_log(batch, cells, by_user)
                for cells in self.cell_sets
            ]
        )

    def compute_intervals(self, variances: Array) -> _Intervals:
        """The intervals, given the `variances` of the means that are due to the log."""
        values = self.influence.values
        external_variances = np.zeros_like(values)
        for index, influence in self.external_influences.items():
            external_variances[index] = np.einsum("st,st->t", influence, influence)
        estimates = values, variances, external_variances, self.biases
        fields = np.empty((bounds.FIELD_COUNT, *values.shape))
        bounds.fill_intervals(estimates, self.terms, self.term_indices, self.needs_total, fields)
        if self._metric.reports_root:
            fields[bounds.STDERR] *= self.derivative
            for field in bounds.LOW, bounds.HIGH:
                fields[field] = self._metric.compute_reported_value(fields[field])
        return _Intervals(self.reported_values, fields)


def _compute_cell_variances(models: Sequence[_Model], pairs: Array) -> tuple[list[Array], Array]:
    """The variance of each model's means, and those of the reported differences of `pairs`."""
    pair_variances = np.zeros((len(pairs), len(models[0].influence.values)))
    for chunk_by_model in zip(*(model.influence.batch.chunks for model in models), strict=True):
        iterators = [
            model.influence.iter_terms(rows, keeps_terms=len(pairs) > 0)
            for model, rows in zip(models, chunk_by_model, strict=True)
        ]
        for terms in zip(*iterators, strict=True):
            if len(pairs):
                for model, model_terms in zip(models, terms, strict=True):
                    model_terms *= model.derivative
                pair_variances += sum_squared_differences(terms, pairs)
    return [model.influence.get_variances() for model in models], pair_variances


def _compute_user_variances(models: Sequence[_Model], pairs: Array) -> tuple[list[Array], Array]:
    """Like `_compute_cell_variances`, if the users are a sample of more users."""
    variances = []
    reported_terms = []
    for model in models:
        terms = model.influence.compute_user_influences()
        user_count = terms.shape[1]
        terms -= terms.mean(axis=1, keepdims=True)
        terms *= np.sqrt(divide_or_default(user_count, user_count - 1, 0))
        variances.append(np.einsum("ku,ku->k", terms, terms)[:, None])
        reported_terms.append(terms * model.derivative)
    return variances, sum_squared_differences(reported_terms, pairs)


def _compute_differences(
    models: Sequence[_Model], intervals: Sequence[_Intervals], pairs: Pairs, variances: Array
) -> list[_Intervals]:
    """The intervals of the differences of `pairs`, given their `variances` due to the log."""
    correlations = None
    if models[0].influence.batch.all_cells.is_ranked:
        correlations = _correlate_rank_weights(models)
    differences = []
    for (first_index, second_index), variance in zip(pairs, variances, strict=True):
        first = models[first_index]
        second = models[second_index]
        values = first.reported_values - second.reported_values
        biases = first.biases * first.derivative - second.biases * second.derivative
        external_variances = _sum_external_differences(first, second)
        if correlations is not None:
            # One more ranked cell moves each estimate by its shift, and equal lists move together.
            first_shift = intervals[first_index].fields[bounds.LARGEST_SHIFT]
            second_shift = intervals[second_index].fields[bounds.LARGEST_SHIFT]
            distance = 2 - 2 * correlations[:, first_index, second_index, None]
            external_variances += (first_shift - second_shift) ** 2
            external_variances += distance.clip(0) * first_shift * second_shift

        estimates = values, variance[:, None].copy(), external_variances, biases
        terms = describe_differences(
            first.terms[first.term_indices], second.terms[second.term_indices]
        )
        fields = np.empty((bounds.FIELD_COUNT, *values.shape))
        bounds.fill_intervals(estimates, terms, np.arange(len(terms)), first.needs_total, fields)
        differences.append(_Intervals(values, fields))
    return differences


def _sum_external_differences(first: _Model, second: _Model) -> Array:
    """The variance from outside the log of each estimator's difference between two models."""
    variances = np.zeros_like(first.reported_values)
    first_derivative, second_derivative, _ = np.broadcast_arrays(
        first.derivative, second.derivative, variances
    )
    for index, first_influence in first.external_influences.items():
        second_term = second.external_influences[index] * second_derivative[index]
        variances[index] = np.sum((first_influence * first_derivative[index] - second_term) ** 2)
    return variances


def _correlate_rank_weights(models: Sequence[_Model]) -> Array:
    """The cosines of the rank weights in each estimator's cells: estimators × models × models."""
    log_correlations = compute_rank_correlations([model.influence.batch.chunks for model in models])
    correlations = []
    for index in range(len(models[0].term_indices)):
        cell_sets = [model.cell_sets[model.term_indices[index]] for model in models]
        samples = [[cells] for cells in cell_sets if isinstance(cells, Rows)]
        correlations.append(compute_rank_correlations(samples) if samples else log_correlations)
    return np.array(correlations)
