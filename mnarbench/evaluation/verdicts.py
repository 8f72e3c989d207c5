"""The answer of an evaluation, and the comparison of its models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from mnarbench._utils.stats import compute_critical_value
from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.estimation.intervals import Z95
from mnarbench.estimation.sensitivity import (
    SignedSums,
    compute_critical_gamma,
    compute_flipping_gamma,
    sum_by_sign,
)
from mnarbench.evaluation.omitted_ranks import OmittedGains
from mnarbench.evaluation.records import (
    EvaluationResult,
    Flip,
    Interval,
    Verdict,
    select_intervals,
)
from mnarbench.evaluation.sensitivity_ranges import iter_weighted_values
from mnarbench.metrics.base import BaseMetric, Metric

# In order of preference. None of them depends on the scale of the weights.
ANSWER_ESTIMATORS = ("Combined", "Random sample", "SNDR", "SNIPS")
CLICK_ANSWER_ESTIMATORS = ("Random sample", "SNIPS", "IPS")


def select_answer(result: EvaluationResult, model_count: int, metric: Metric) -> list[Interval]:
    """Return the estimates of `result` under `metric` by the best estimator that all models have.

    That is the first of `ANSWER_ESTIMATORS` with an interval for each of the `model_count` models
    or, if there is none, the first with an estimate for each. Without propensities none may apply.
    """
    names = CLICK_ANSWER_ESTIMATORS if result.positives_only else ANSWER_ESTIMATORS
    candidates = [select_intervals(result.estimates, metric.name, name) for name in names]
    candidates = [intervals for intervals in candidates if len(intervals) == model_count]
    # A small random sample may hold hardly any of the cells that a ranking metric counts.
    for intervals in candidates:
        if all(interval.low is not None for interval in intervals):
            return intervals
    return candidates[0] if candidates else []


def sort_best_first[Row: Interval](intervals: Sequence[Row], metric: BaseMetric) -> list[Row]:
    """Return `intervals` from the best estimate of `metric` to the worst. Ties keep their order."""
    return sorted(intervals, key=attrgetter("estimate"), reverse=metric.higher_is_better)


def compare_with_best(
    answer: Sequence[Interval],
    differences: Sequence[Interval],
    metric: BaseMetric,
    segment_count: int = 1,
) -> list[Verdict]:
    """Compare the model with the best answer to each other model, from the second best on.

    The best model is selected from the same data, so the comparisons are simultaneous over all
    pairs of models. Each metric is a family of its own: requesting another changes no verdict.
    A model whose own interval is withheld gets no interval for its difference either.

    Args:
        answer: An estimate for each model, by one estimator.
        differences: Includes that estimator's difference for each pair of models.
        metric: The metric of `answer`.
        segment_count: The number of segments whose verdicts share the level.
    """
    if len(answer) < 2:
        return []
    best, *others = sort_best_first(answer, metric)
    pairwise = select_intervals(differences, metric.name, best.estimator)
    pairwise_by_models = {difference.models: difference for difference in pairwise}
    width_factor = compute_critical_value(len(answer), segment_count) / Z95
    verdicts = []
    for other in others:
        difference = _get_difference(pairwise_by_models, other.model, best.model)
        difference = _widen_interval(difference, width_factor)
        if best.withheld or other.withheld:
            difference = replace(difference, low=None, high=None)
        verdict = Verdict(
            better=best.model,
            worse=other.model,
            loss=metric.name,
            decided=_excludes_zero(difference),
            gamma=None,
            difference=difference.estimate,
            low=difference.low,
            high=difference.high,
        )
        verdicts.append(verdict)
    return verdicts


def compute_verdicts(
    answer: Sequence[Interval],
    result: EvaluationResult,
    batches: Mapping[str, SampleBatch],
    gains: OmittedGains,
    segment_count: int = 1,
) -> list[Verdict]:
    """Return the verdicts of `compare_with_best`, with the error in the weights that undoes each.

    Args:
        answer: The result of `select_answer`.
        result: Supplies the paired differences.
        batches: Each model's batch under the metric.
        gains: The metric of `answer`, with the part of it that `batches` lack.
        segment_count: The number of segments whose verdicts share the level.
    """
    verdicts = compare_with_best(answer, result.differences, gains.metric, segment_count)
    decided = [verdict for verdict in verdicts if verdict.decided]
    if not decided or ESTIMATORS[answer[0].estimator].reads_random_sample:
        return verdicts
    pairs = [(verdict.worse, verdict.better) for verdict in decided]
    signed_sums = _sum_differences(answer[0].estimator, pairs, batches, gains)
    gammas = {
        verdict.worse: compute_critical_gamma(sums, _get_margin_ratio(verdict))
        for verdict, sums in zip(decided, signed_sums, strict=True)
    }
    return [replace(verdict, gamma=gammas.get(verdict.worse)) for verdict in verdicts]


def compute_flips(
    result: EvaluationResult, batches: Mapping[str, SampleBatch], gains: OmittedGains
) -> list[Flip]:
    """Return, for each pair of models, the error in the weights that reverses their SNIPS order.

    Args:
        result: Supplies the paired differences.
        batches: Each model's batch under the metric.
        gains: The metric to compare by, with the part of it that `batches` lack.
    """
    metric = gains.metric
    estimator_name = "IPS" if result.positives_only else "SNIPS"
    differences = select_intervals(result.differences, metric.name, estimator_name)
    if not differences:
        return []
    flips = []
    pairs = [difference.models for difference in differences]
    signed_sums = _sum_differences(estimator_name, pairs, batches, gains)
    for difference, sums in zip(differences, signed_sums, strict=True):
        if metric.higher_is_better:
            is_first_better = difference.estimate >= 0
        else:
            is_first_better = difference.estimate <= 0
        better, worse = difference.models if is_first_better else reversed(difference.models)
        flips.append(Flip(better, worse, metric.name, compute_flipping_gamma(sums)))
    return flips


def _get_difference(
    differences: Mapping[tuple[str, str], Interval], model: str, versus: str
) -> Interval:
    """Return `model` minus `versus`, from `differences` that hold each pair in one order only."""
    if (model, versus) in differences:
        return differences[model, versus]
    opposite = differences[versus, model]
    return replace(
        opposite,
        model=model,
        versus=versus,
        estimate=-opposite.estimate,
        low=None if opposite.high is None else -opposite.high,
        high=None if opposite.low is None else -opposite.low,
    )


def _widen_interval(interval: Interval, factor: float) -> Interval:
    """Return `interval` with each bound `factor` times as far from the estimate."""
    if interval.low is None or interval.high is None:
        return interval
    return replace(
        interval,
        low=interval.estimate + factor * (interval.low - interval.estimate),
        high=interval.estimate + factor * (interval.high - interval.estimate),
    )


def _excludes_zero(interval: Interval) -> bool:
    if interval.low is None or interval.high is None:
        return False
    return not interval.low <= 0 <= interval.high


def _get_margin_ratio(verdict: Verdict) -> float:
    """Return the fraction of the distance from its difference to 0 that `verdict` covers."""
    inner_bound = verdict.low if verdict.difference > 0 else verdict.high
    assert inner_bound is not None
    return 1 - inner_bound / verdict.difference


def _sum_differences(
    estimator_name: str,
    pairs: Sequence[tuple[str, str]],
    batches: Mapping[str, SampleBatch],
    gains: OmittedGains,
) -> list[SignedSums]:
    """Sum the terms of the difference for each of `pairs` of models.

    A model's terms are computed once for each chunk, whatever the number of its pairs.
    """
    names = list(set().union(*pairs))
    iterators = [
        iter_weighted_values(estimator_name, batches[name], gains.estimate_gain(name))
        for name in names
    ]
    chunk_sums = []
    for chunk_by_model in zip(*iterators, strict=True):
        weight, _ = chunk_by_model[0]  # It is the same for all models.
        terms = {
            name: weight * values for name, (_, values) in zip(names, chunk_by_model, strict=True)
        }
        chunk_sums.append(
            [sum_by_sign(weight, terms[first] - terms[second]) for first, second in pairs]
        )
    return [SignedSums(*sums) for sums in np.sum(chunk_sums, axis=0).tolist()]
