"""The causes of estimates that lie outside the range of their metric."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.evaluation.log_sample import LogSample
from mnarbench.evaluation.records import EvaluationResult, Interval
from mnarbench.io.dataset import INCLUSION_PROBABILITY, Dataset
from mnarbench.io.interactions import InteractionTable
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import RankingMetric

_TOLERANCE = 1e-9


def compute_metric_range(metric: Metric, dataset: Dataset) -> tuple[float, float]:
    """Return the lowest and the highest value of `metric` for the ratings in `dataset`."""
    if not isinstance(metric, RankingMetric):
        return 0.0, math.inf
    return metric.compute_range(*dataset.rating_range)


def explain_out_of_range_estimates(
    result: EvaluationResult, batches: Mapping[str, SampleBatch], sample: LogSample
) -> None:
    """Add its cause to each estimate of `result` that is out of range, and a note if it is shown.

    Args:
        result: Supplies the estimates, and the weights in the order of the rows of `sample`.
        batches: Each model's batch under one metric.
        sample: The log with its pipeline.
    """
    metric = next(iter(batches.values())).all_cells.metric
    lowest, highest = compute_metric_range(metric, sample.dataset)
    describe_cause = cache(partial(_describe_cause, batches, sample.dataset.log, result.weights))
    is_uniform = sample.dataset.inclusion_probabilities is None
    may_lack_design = is_uniform and isinstance(metric, RankingMetric)
    shown_estimates: dict[tuple[str, str], list[Interval]] = defaultdict(list)
    for index, interval in enumerate(result.estimates):
        is_in_range = lowest - _TOLERANCE <= interval.estimate <= highest + _TOLERANCE
        if interval.loss != metric.name or is_in_range:
            continue
        estimator_class = ESTIMATORS.get(interval.estimator)
        cause = describe_cause(interval.model, estimator_class is None or estimator_class.weighted)
        if estimator_class and estimator_class.reads_random_sample and may_lack_design:
            cause += f". If design-sample drew the sample, keep its column {INCLUSION_PROBABILITY}"
        result.estimates[index] = replace(interval, out_of_range=cause)
        if interval in result.answer:
            result.answer[result.answer.index(interval)] = result.estimates[index]
        elif interval.estimator not in result.displayed_estimators:
            continue
        shown_estimates[interval.model, cause].append(interval)

    for (model_name, cause), intervals in shown_estimates.items():
        estimator_names = ", ".join(interval.estimator for interval in intervals)
        has_intervals = all(interval.low is not None for interval in intervals)
        advice = "rely on the interval alone" if has_intervals else "do not rely on it"
        note = (
            f"{metric.title} of {model_name} by {estimator_names} is outside the metric's range, "
            f"so {advice}. The cause is that {cause}."
        )
        result.add_metric_notes(metric.name, [note])


def _describe_cause(
    batches: Mapping[str, SampleBatch],
    log: InteractionTable,
    weights: Array,
    model_name: str,
    is_weighted: bool,
) -> str:
    batch = batches[model_name]
    if is_weighted:
        return _describe_largest_term(batch, log, weights)
    if batch.all_cells.is_ranked:
        return "the top K items are overrepresented among the ratings that are averaged"
    return "the sampling error of the random sample exceeds the estimate"


def _describe_largest_term(batch: SampleBatch, log: InteractionTable, weights: Array) -> str:
    """Return a clause on the row with the largest weight, times its rank weight if it has one."""
    subject = "the weights are uneven"
    all_cells = batch.all_cells
    if all_cells.is_ranked:
        weights = weights * batch.concatenate_term(attrgetter("prediction"))
        ratio = divide_or_default(weights.sum(), all_cells.mean_rank_weight * batch.size, 0)
        subject = f"the ratings of its top K items have {ratio:.2f} times their expected weight"
        if all_cells.positives_only:
            subject = f"the clicks on its top K items stand for {ratio:.2f} times as many cells"
    row = int(weights.argmax())
    weight_fraction = divide_or_default(weights[row], weights.sum(), 0)
    return (
        f"{subject}, and one rating holds {weight_fraction:.1%} of the total: "
        f"{log.describe_pair(row)}, at {log.locate_row(row)}"
    )
