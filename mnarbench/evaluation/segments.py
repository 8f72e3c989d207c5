"""The answer and the verdict in each segment, with the weights of the whole log."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.evaluation.evaluator import LogEvaluator
from mnarbench.evaluation.inputs import LogInputs
from mnarbench.evaluation.log_sample import LogSample
from mnarbench.evaluation.logged_metrics import LoggedRanks, measure_logged_metric
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.rankings import add_rankings
from mnarbench.evaluation.records import (
    EvaluationResult,
    Interval,
    SegmentInterval,
    SegmentVerdict,
    Verdict,
    select_intervals,
)
from mnarbench.evaluation.segment_definitions import Segment
from mnarbench.evaluation.subpopulation import Subpopulation, find_rows_inside
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import RankingMetric
from mnarbench.metrics.registry import get_logged_metric, get_metric


def add_segments(
    result: EvaluationResult,
    segments: Sequence[Segment],
    sample: LogSample,
    inputs: LogInputs,
    options: EvaluationOptions,
) -> None:
    """Add each metric in each segment, by the estimator of its answer or else as logged.

    Args:
        result: Supplies the answers, and the weights in the order of the rows of `sample`.
        segments: The result of `define_segments`.
        sample: The whole log with its pipeline.
        inputs: The models' predictions.
        options: The arguments of `evaluate`.
    """
    result.segment_definitions = {segment.name: segment.definition for segment in segments}
    for metric_name in [metric.name for metric in options.requested_metrics if segments]:
        answer = select_intervals(result.answer, metric_name)
        if answer:
            metric = get_metric(metric_name)
            estimator_name = answer[0].estimator
            for segment in segments:
                evaluator = _create_evaluator(
                    segment, metric, estimator_name, result.weights, sample, inputs, options
                )
                outcome = evaluator and evaluator.evaluate_answer(
                    metric, estimator_name, len(segments)
                )
                _add_outcome(result, segment, metric_name, *(outcome or ([], [])))
        elif any(row.metric == metric_name for row in result.logged_metrics):
            logged_metric = get_logged_metric(metric_name)
            ranks = LoggedRanks(inputs, logged_metric.cutoff)
            for segment in segments:
                hits = ranks.collect_hits(segment.has_row)
                records, verdicts = measure_logged_metric(logged_metric, hits, len(segments))
                intervals = [record.to_interval() for record in records]
                _add_outcome(result, segment, metric_name, intervals, verdicts)


def _add_outcome(
    result: EvaluationResult,
    segment: Segment,
    metric_name: str,
    intervals: Sequence[Interval],
    verdicts: Sequence[Verdict],
) -> None:
    if not intervals:
        note = f"No {metric_name} for {segment.name}: it has too few ratings."
        result.add_metric_notes(metric_name, [note])
    result.segments += [SegmentInterval(**vars(row), segment=segment.name) for row in intervals]
    result.segment_verdicts += [
        SegmentVerdict(**vars(row), segment=segment.name) for row in verdicts
    ]


def _create_evaluator(
    segment: Segment,
    metric: Metric,
    estimator_name: str,
    weights: Array,
    sample: LogSample,
    inputs: LogInputs,
    options: EvaluationOptions,
) -> LogEvaluator | None:
    """Return the evaluator of `segment`, or None if it has no rating for `estimator_name`."""
    population = inputs.population
    reads_sample = ESTIMATORS[estimator_name].reads_random_sample
    no_rows = np.empty(0, int)
    rank_scale = 1.0
    if inputs.dataset.positives_only and not reads_sample:
        # A click raises the count that decides its own segment, which would bias a sum over the
        # clicks. Assigned by the other clicks, a row can belong to a segment that its id does not.
        subpopulation = Subpopulation(population, np.flatnonzero(segment.has_click), no_rows)
        if segment.role == "user":
            rank_scale = 1 / segment.has_id.mean()
    else:
        masks = [np.ones(count, bool) for count in population.shape]
        masks[segment.role == "item"] = segment.has_id
        population = population.take_ids(masks[0], masks[1], segment.name)
        sample_rows = find_rows_inside(inputs.dataset.random_sample, population)
        if reads_sample and (sample_rows is None or len(sample_rows) < 2):
            return None
        subpopulation = Subpopulation(population, np.flatnonzero(segment.has_row), sample_rows)
    if subpopulation.log_rows is None or not len(subpopulation.log_rows):
        return None

    metrics = [metric] if isinstance(metric, RankingMetric) else []
    models = {}
    for name, model in inputs.catalog_models.items():
        model = add_rankings(subpopulation.restrict_model(model), metrics, population, rank_scale)
        # The other items' ranks belong to the other segments.
        models[name] = replace(model, omitted_ranks={}) if segment.role == "item" else model
    segment_sample = sample.with_fixed_weights(weights, subpopulation)
    segment_inputs = replace(
        inputs, dataset=segment_sample.dataset, population=population, models=models
    )
    return LogEvaluator(segment_sample, segment_inputs, {}, options)
