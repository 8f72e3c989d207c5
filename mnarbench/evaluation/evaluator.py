"""Running every estimator on a real log, through the pipeline that simulated trials use too."""

import math
from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from dataclasses import replace
from itertools import combinations
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, Numeric
from mnarbench._utils.parallel import open_executor
from mnarbench._utils.resources import get_worker_count
from mnarbench.errors import InputError
from mnarbench.estimation.batch import SampleBatch, UnavailableError
from mnarbench.estimation.estimate import Estimate
from mnarbench.estimation.estimators.base import Estimator, SpecialEstimator
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.estimation.intervals import IntervalStatus
from mnarbench.estimation.pipeline import run_estimators
from mnarbench.estimation.propensity.models import InputWeights
from mnarbench.estimation.rows import Rows
from mnarbench.evaluation.components import EstimatorsByName
from mnarbench.evaluation.diagnostics import (
    compute_diagnostics,
    describe_population,
    explain_withheld_interval,
)
from mnarbench.evaluation.inputs import LogInputs
from mnarbench.evaluation.log_sample import LogSample
from mnarbench.evaluation.omitted_ranks import NO_OMITTED_RANKS, OmittedGains
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.out_of_range import compute_metric_range, explain_out_of_range_estimates
from mnarbench.evaluation.plausibility import collect_prediction_warnings
from mnarbench.evaluation.probabilities import prepare_probabilities
from mnarbench.evaluation.reach import check_sample_is_uniform, check_sample_reaches_models
from mnarbench.evaluation.records import (
    Calibration,
    EvaluationResult,
    Interval,
    Verdict,
    select_intervals,
)
from mnarbench.evaluation.sensitivity_ranges import compute_sensitivity, limit_sensitivity
from mnarbench.evaluation.verdicts import (
    compute_flips,
    compute_verdicts,
    select_answer,
)
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import RankingMetric, is_pooled_recall
from mnarbench.plugins.plugin import Plugin

# Up to this many ratings, threads would only wait for each other.
MAX_SINGLE_THREAD_RATINGS = 100_000
DEFAULT_DISPLAYED_ESTIMATORS = ("Naive", "IPS", "SNIPS", "DR", "Random sample")


class _EstimatorOutput(NamedTuple):
    """The results of one estimator under one metric.

    Attributes:
        estimates: By model name and, for a difference, the name of the model that is subtracted.
        missing_input: What the estimator would need for the models that have no estimate.
    """

    estimates: dict[tuple[str, str | None], Estimate]
    missing_input: str | None


class LogEvaluator:
    """Runs the estimators on one log, metric by metric.

    Args:
        sample: The log with its pipeline.
        inputs: The models' predictions.
        requested_estimators: The estimators that the user named.
        options: The arguments of `evaluate`.
    """

    def __init__(
        self,
        sample: LogSample,
        inputs: LogInputs,
        requested_estimators: EstimatorsByName,
        options: EvaluationOptions,
    ) -> None:
        self._sample = sample
        self._inputs = inputs
        self._requested_estimators = requested_estimators
        self._options = options
        self._clipping_notes: list[str] = []

    def evaluate_models(self) -> EvaluationResult:
        """Return the estimates, verdicts and diagnostics of every model under every metric."""
        result = None
        has_estimators = self._sample.has_propensities or self._sample.dataset.random_sample
        for metric in self._options.metrics if has_estimators else []:
            batches = self._create_batches(metric)
            self._check_models_have_data(batches)
            if result is None:
                result = self._create_empty_result(next(iter(batches.values())))
            self._add_estimates(result, batches, self._create_estimators(result.diagnostics.cap))
            gains = self._create_gains(metric, result)
            self._add_sensitivity(result, batches, gains)
            result.flips += compute_flips(result, batches, gains)
            answer = select_answer(result, len(batches), metric)
            result.answer += answer
            result.verdicts += compute_verdicts(answer, result, batches, gains)
            result.add_metric_notes(metric.name, gains.describe_ranks())
            explain_out_of_range_estimates(result, batches, self._sample)
        if result is None:
            result = EvaluationResult(describe_population(self._inputs), np.empty(0), [])
        result.positives_only = self._sample.dataset.positives_only
        result.notes = [*self._collect_warnings(), *result.notes, *self._clipping_notes]
        return result

    def evaluate_answer(
        self, metric: Metric, estimator_name: str, segment_count: int = 1
    ) -> tuple[list[Interval], list[Verdict]]:
        """Return only the estimates of one built-in estimator, and their verdicts.

        Args:
            metric: What is estimated.
            estimator_name: One of the estimators that can give an answer.
            segment_count: The number of segments whose verdicts share the level.
        """
        return self._evaluate_batches(self._create_batches(metric), estimator_name, segment_count)

    def evaluate_weightings(
        self, metric: Metric, estimator_name: str, weightings: Sequence[Array]
    ) -> list[tuple[list[Interval], list[Verdict]]]:
        """Like `evaluate_answer`, with each of `weightings` as the weights of the log's rows."""
        batches = self._create_batches(metric)

        def evaluate_weights(weights: Array) -> tuple[list[Interval], list[Verdict]]:
            weighted_batches = {
                name: replace(
                    batch,
                    chunks=[rows.with_weight(weights[rows.span]) for rows in batch.chunks],
                    weights=InputWeights(),
                )
                for name, batch in batches.items()
            }
            return self._evaluate_batches(weighted_batches, estimator_name, segment_count=1)

        with self._open_executor() as executor:
            return list(executor.map(evaluate_weights, weightings))

    def _evaluate_batches(
        self, batches: Mapping[str, SampleBatch], estimator_name: str, segment_count: int
    ) -> tuple[list[Interval], list[Verdict]]:
        first_batch = next(iter(batches.values()))
        metric = first_batch.all_cells.metric
        result = self._create_empty_result(first_batch)
        self._add_estimates(result, batches, {estimator_name: ESTIMATORS[estimator_name]()})
        gains = self._create_gains(metric, result)
        gains.add_to_result(result)
        explain_out_of_range_estimates(result, batches, self._sample)
        if len(result.estimates) < len(batches):
            return result.estimates, []
        verdicts = compute_verdicts(result.estimates, result, batches, gains, segment_count)
        return result.estimates, verdicts

    def _create_batches(self, metric: Metric) -> dict[str, SampleBatch]:
        batches = {}
        for name, model in self._inputs.models.items():
            if metric.requires_labels:
                model, notes = prepare_probabilities(name, model, self._sample.dataset, metric)
                self._clipping_notes += notes
            batches[name] = self._sample.create_batch(metric, model)
        return batches

    def _check_models_have_data(self, batches: Mapping[str, SampleBatch]) -> None:
        """Reject a model whose cells a designed sample, or else the log, says nothing about."""
        dataset = self._sample.dataset
        metric = next(iter(batches.values())).all_cells.metric
        if dataset.random_sample is not None:
            is_designed = dataset.inclusion_probabilities is not None
            if not is_designed and isinstance(metric, RankingMetric):
                check_sample_is_uniform(batches, dataset.random_sample.name)
            elif is_designed and not is_pooled_recall(metric):
                check_sample_reaches_models(batches, dataset.random_sample.name)
            return
        # For clicks, no hit is a result. Ratings would have negatives among the top items too.
        if not isinstance(metric, RankingMetric) or dataset.positives_only:
            return
        for name, batch in batches.items():
            if not batch.sum_term(_sum_rank_weights):
                raise InputError(
                    f"no logged cell is among the top {metric.cutoff} items of {name}, so the log "
                    f"says nothing about them. If it skips the items that a user has rated, skip "
                    f"only those that it was trained on."
                )

    def _create_empty_result(self, batch: SampleBatch) -> EvaluationResult:
        """Return a result with no estimates, but with the weights that all batches share."""
        weights = batch.concatenate_term(attrgetter("weight"))
        diagnostics = compute_diagnostics(self._sample, batch, weights, self._inputs, self._options)
        displayed = dict.fromkeys([*DEFAULT_DISPLAYED_ESTIMATORS, *self._requested_estimators])
        positives_only = self._sample.dataset.positives_only
        return EvaluationResult(
            diagnostics, weights, list(displayed), positives_only=positives_only
        )

    def _create_estimators(self, cap: float) -> EstimatorsByName:
        """Return the requested estimators, and then every built-in one that a log allows."""
        has_random_sample = self._sample.dataset.random_sample is not None
        estimators = dict(self._requested_estimators)
        for name, estimator_class in ESTIMATORS.items():
            lacks_sample = estimator_class.reads_random_sample and not has_random_sample
            if not estimator_class.reads_truth and not lacks_sample:
                # A request without parameters is replaced too, by one whose parameters suit `cap`.
                estimators[name] = estimator_class.from_cap(cap)
        return self._drop_weighted_estimators(estimators)

    def _drop_weighted_estimators(self, estimators: EstimatorsByName) -> EstimatorsByName:
        """Return `estimators` or, if the log has no propensities, those that need none."""
        if self._sample.has_propensities:
            return estimators
        return {
            name: estimator
            for name, estimator in estimators.items()
            if isinstance(estimator, Estimator) and not (estimator.weighted or estimator.imputes)
        }

    def _open_executor(self) -> AbstractContextManager[ThreadPoolExecutor]:
        is_large = len(self._sample.dataset.log.values) > MAX_SINGLE_THREAD_RATINGS
        return open_executor(get_worker_count(None) if is_large else 1)

    def _add_estimates(
        self,
        result: EvaluationResult,
        batches: Mapping[str, SampleBatch],
        estimators: EstimatorsByName,
    ) -> None:
        """Add to `result` the estimates and differences of `estimators` on `batches`."""
        with self._open_executor() as executor:
            # A copy of the context lets `track_inputs` see the files that a user's function opens.
            output_futures = [
                executor.submit(copy_context().run, self._run_estimators, task, batches)
                for task in _divide_into_tasks(estimators)
            ]
            unordered_outputs = ChainMap(*(future.result() for future in output_futures))
        outputs = {name: unordered_outputs[name] for name in estimators}

        metric = next(iter(batches.values())).all_cells.metric
        for estimator_name, output in outputs.items():
            self._add_intervals(result, metric.name, estimator_name, output)
        notes = _describe_missing_estimates(outputs, list(batches), result)
        result.add_metric_notes(metric.name, notes)

    def _create_gains(self, metric: Metric, result: EvaluationResult) -> OmittedGains:
        """Return the part of `metric` that is due to listed items outside the population."""
        omitted_ranks = {
            name: model.omitted_ranks.get(metric.name, NO_OMITTED_RANKS)
            for name, model in self._inputs.models.items()
        }
        sample = self._sample
        return OmittedGains.from_log(
            metric, omitted_ranks, sample.dataset, result.weights, sample.population.size
        )

    def _add_sensitivity(
        self, result: EvaluationResult, batches: Mapping[str, SampleBatch], gains: OmittedGains
    ) -> None:
        """Add the sensitivity ranges to `result`, and then `gains` to them and its estimates."""
        metric = gains.metric
        intervals = select_intervals(result.estimates, metric.name, "SNIPS")
        if isinstance(metric, RankingMetric):
            intervals = select_answer(result, len(batches), metric)
        gamma = self._options.gamma
        with self._open_executor() as executor:
            futures = [
                executor.submit(compute_sensitivity, interval, batches[interval.model], gamma)
                for interval in intervals
            ]
            first_index = len(result.sensitivity)
            result.sensitivity += [future.result() for future in futures]
        gains.add_to_result(result)
        metric_range = compute_metric_range(metric, self._sample.dataset)
        for index, interval in enumerate(intervals, first_index):
            estimate = interval.estimate + gains.estimate_gain(interval.model)
            record = result.sensitivity[index]
            result.sensitivity[index] = limit_sensitivity(record, estimate, metric_range)

    @property
    def _is_census(self) -> bool:
        """Whether every cell is rated, so that only the choice of users can be random."""
        return len(self._sample.dataset.log.values) == self._sample.population.size

    def _run_estimators(
        self, estimators: EstimatorsByName, batches: Mapping[str, SampleBatch]
    ) -> dict[str, _EstimatorOutput]:
        """Run each of `estimators` on all models or else on those that predict every cell."""
        model_groups = [list(batches)]
        full_models = [name for name, batch in batches.items() if batch.all_cells.stats]
        if 0 < len(full_models) < len(batches):
            model_groups.append(full_models)

        is_ranked = next(iter(batches.values())).all_cells.is_ranked
        by_user = self._options.unit == "user" or (is_ranked and self._is_census)
        outputs = dict.fromkeys(estimators, _EstimatorOutput({}, None))
        for model_names in model_groups:
            group_batches = [batches[name] for name in model_names]
            cases = {
                name: (estimator, group_batches)
                for name, estimator in estimators.items()
                if not outputs[name].estimates
            }
            index_pairs = list(combinations(range(len(model_names)), 2))
            keys: list[tuple[str, str | None]] = [(name, None) for name in model_names]
            keys += combinations(model_names, 2)
            for name, outcome in run_estimators(cases, index_pairs, by_user).items():
                if isinstance(outcome, UnavailableError):
                    outputs[name] = _EstimatorOutput({}, outcome.args[0])
                else:
                    estimates = dict(zip(keys, outcome, strict=True))
                    outputs[name] = outputs[name]._replace(estimates=estimates)
        return outputs

    def _add_intervals(
        self,
        result: EvaluationResult,
        metric_name: str,
        estimator_name: str,
        output: _EstimatorOutput,
    ) -> None:
        """Add to `result` a record for each finite estimate in `output`."""
        for (model_name, versus), estimate in output.estimates.items():
            value = float(estimate.value)
            if not math.isfinite(value):
                continue
            low, high = _get_interval_bounds(estimate)
            status = IntervalStatus(int(estimate.status))
            reason = explain_withheld_interval(status, self._sample, result)
            interval = Interval(
                model_name, metric_name, estimator_name, value, low, high, versus, reason
            )
            if versus:
                result.differences.append(interval)
            else:
                result.estimates.append(interval)
            if estimate.diagnostics:
                calibration = _create_calibration(model_name, metric_name, estimate.diagnostics)
                result.calibration.append(calibration)

    def _collect_warnings(self) -> list[str]:
        """Return the notes on models whose predictions look wrong."""
        ratings = self._sample.dataset.log.values
        only_ranks = self._options.only_ranks
        notes = []
        for name, model in self._inputs.models.items():
            notes += collect_prediction_warnings(name, model.logged, ratings, only_ranks)
        if self._is_census and self._options.ranking_metrics:
            notes.append("Every cell is rated, so a ranking metric's interval is over the users.")
        return notes


def _divide_into_tasks(estimators: EstimatorsByName) -> list[EstimatorsByName]:
    """Return one task for the estimators with the shared formula, and one for each other."""
    shared_task: EstimatorsByName = {}
    tasks: list[EstimatorsByName] = []
    for name, estimator in estimators.items():
        if isinstance(estimator, Plugin | SpecialEstimator):
            tasks.append({name: estimator})
        else:
            shared_task[name] = estimator
    return [shared_task, *tasks] if shared_task else tasks


def _sum_rank_weights(rows: Rows) -> Numeric:
    total: Numeric = rows.sum_product(rows.prediction)
    return total


def _get_interval_bounds(estimate: Estimate) -> tuple[float | None, float | None]:
    if not math.isfinite(estimate.stderr):
        return None, None
    return float(estimate.low), float(estimate.high)


def _create_calibration(
    model_name: str, metric_name: str, diagnostics: Mapping[str, Numeric]
) -> Calibration:
    p_value = float(diagnostics["p_value"])
    return Calibration(
        model=model_name,
        loss=metric_name,
        p_value=None if math.isnan(p_value) else p_value,
        follows_prediction=bool(diagnostics["follows_prediction"]),
        from_data=float(diagnostics["from_data"]),
    )


def _describe_missing_estimates(
    outputs: Mapping[str, _EstimatorOutput], model_names: list[str], result: EvaluationResult
) -> list[str]:
    """Return notes that name the input for lack of which a displayed estimator skipped a model."""
    estimators_by_cause: dict[tuple[str, str], list[str]] = defaultdict(list)
    for estimator_name, output in outputs.items():
        if output.missing_input and estimator_name in result.displayed_estimators:
            skipped_models = [name for name in model_names if (name, None) not in output.estimates]
            cause = (output.missing_input, ", ".join(skipped_models))
            estimators_by_cause[cause].append(estimator_name)
    return [
        f"No {' or '.join(estimator_names)} for {models}: that requires {missing_input}."
        for (missing_input, models), estimator_names in estimators_by_cause.items()
    ]
