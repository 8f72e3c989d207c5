"""Diagnostics of the weights, and the causes of withheld intervals and impossible estimates."""

import math
from dataclasses import replace

import numpy as np

from mnarbench._utils.arrays import Array, to_float
from mnarbench.estimation.batch import SampleBatch, require_available
from mnarbench.estimation.intervals import MAX_EXTRAPOLATED_FRACTION, IntervalStatus
from mnarbench.evaluation.inputs import LogInputs
from mnarbench.evaluation.log_sample import LogSample
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.records import Diagnostics, EvaluationResult
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.joined_values import JoinedValues
lazy from mnarbench.estimation.engine.summary import get_log_summary

_REASON_BY_STATUS = {
    IntervalStatus.LIMITED: (
        "limiting the weights moved the estimate further than the interval would reach"
    ),
    IntervalStatus.RANKED_TOTAL: (
        "far fewer of the top K items are in the log than their propensities imply, so the "
        "estimate is unreliable. Either the lists have items that hardly anyone rates, or they "
        "skip items that a user has rated"
    ),
    IntervalStatus.NO_SPREAD: (
        "every rating has the same error, so the variance of the errors cannot be estimated"
    ),
    IntervalStatus.ONE_USER: (
        "the ratings are those of one user, so the variance between users cannot be estimated"
    ),
    IntervalStatus.ONE_ITEM: (
        "the ratings are those of one item, so the variance between items cannot be estimated"
    ),
    IntervalStatus.FEW_RANKED: ("too few ratings are among the top K items. Try a larger K"),
    IntervalStatus.EXTRAPOLATED: (
        f"over {MAX_EXTRAPOLATED_FRACTION:.0%} of the cells belong to a user or an item without a "
        f"rating, and the log says nothing about those. --population rated omits them"
    ),
    IntervalStatus.OUT_OF_RANGE: (
        "the estimate is far outside the metric's range, so the ratings that it averages are not "
        "weighted like the population"
    ),
}


def compute_diagnostics(
    sample: LogSample,
    batch: SampleBatch,
    weights: Array,
    inputs: LogInputs,
    options: EvaluationOptions,
) -> Diagnostics:
    """Summarize the population and the weights, which all models and metrics share.

    Args:
        sample: The log with its pipeline.
        batch: Any one batch of `sample`.
        weights: The weight of each row of `batch`.
        inputs: Supplies the counts of filled predictions and excluded ratings.
        options: Supplies the cap. Its default is √n times the mean of the n weights.
    """
    summary = get_log_summary(batch)
    total_weight = to_float(summary.weight_sum)
    cap = options.cap or total_weight / math.sqrt(len(weights))
    raised_count, lowered_count = _count_clipped_propensities(sample, batch, weights)
    return replace(
        describe_population(inputs),
        propensities=_describe_propensity_origin(sample),
        effective_sample_size=total_weight**2 / to_float(summary.squared_weight_sum),
        largest_weight=to_float(summary.max_weight),
        weight_ratio=total_weight / batch.size,
        cap=cap,
        capped=int(np.count_nonzero(weights > cap)),
        floor=sample.pipeline.floor,
        raised_to_floor=raised_count,
        lowered_to_one=lowered_count,
    )


def describe_population(inputs: LogInputs) -> Diagnostics:
    """Return the diagnostics of `inputs` that need no propensities."""
    population = inputs.population
    omitted_user_count, omitted_item_count = population.omitted_counts
    return Diagnostics(
        population=str(population),
        users=population.shape[0],
        items=population.shape[1],
        size=population.size,
        observed=len(inputs.dataset.log.values),
        propensities="none",
        effective_sample_size=math.nan,
        largest_weight=math.nan,
        weight_ratio=math.nan,
        cap=math.nan,
        capped=0,
        floor=None,
        raised_to_floor=0,
        lowered_to_one=0,
        filled={
            name: model.filled_count for name, model in inputs.models.items() if model.filled_count
        },
        left_out=inputs.fitted_count,
        omitted_users=omitted_user_count,
        omitted_items=omitted_item_count,
    )


def _count_clipped_propensities(
    sample: LogSample, batch: SampleBatch, weights: Array
) -> tuple[int, int]:
    """Return the numbers of propensities that were raised to the floor and lowered to 1."""
    compute_unclipped_weights = require_available(batch.weights).unclipped_weight_function
    if compute_unclipped_weights is None:
        return 0, 0
    chunks = sample.create_unweighted_chunks()
    unclipped_weights = np.concatenate([compute_unclipped_weights(rows) for rows in chunks])
    raised_count = int(np.count_nonzero(unclipped_weights > weights))
    lowered_count = int(np.count_nonzero(unclipped_weights < weights))
    return raised_count, lowered_count


def _describe_propensity_origin(sample: LogSample) -> str:
    """Return a phrase that follows "propensities", such as "fitted by logistic"."""
    propensities = sample.dataset.propensities
    pipeline = sample.pipeline
    stages = []
    if isinstance(propensities, JoinedValues):
        origin = propensities.table.name if propensities.table else "a column of the log"
        if origin in ("the propensity", "the weight"):  # A source in memory has no name.
            origin = "the given table"
        if propensities.is_inverted:
            origin = f"the weights in {origin}"
        stages.append(f"from {origin}")
    elif pipeline.propensity is not None:
        stages.append(f"fitted by {pipeline.propensity.get_kind()}")
    if pipeline.propensity_function is not None:
        stages.append(f"from the function {pipeline.propensity_function.name}")
    return ", then ".join(stages)


def explain_withheld_interval(
    status: IntervalStatus, sample: LogSample, result: EvaluationResult
) -> str | None:
    """Return the reason why an interval with this `status` is withheld, or None if it is not.

    Args:
        status: The status of the interval.
        sample: The log with its pipeline.
        result: Supplies the weights, in the order of the rows of `sample`, and their diagnostics.
    """
    if status is IntervalStatus.ONE_ROW:
        return _describe_dominant_weight(sample.dataset.log, result.weights)
    if status is IntervalStatus.TOTAL:
        return _describe_weight_mismatch(sample, result.diagnostics.weight_ratio)
    return _REASON_BY_STATUS.get(status)


def _describe_dominant_weight(log: InteractionTable, weights: Array) -> str:
    row = int(weights.argmax())
    weight_fraction = weights[row] / weights.sum()
    return (
        f"one rating holds {weight_fraction:.1%} of the total weight: {log.describe_pair(row)}, "
        f"at {log.locate_row(row)}. Check its propensity, or set --floor"
    )


def _describe_weight_mismatch(sample: LogSample, weight_ratio: float) -> str:
    """Return the likely causes of a `weight_ratio`, Σw / N, that is far from 1."""
    sentences = [f"the weights sum to {weight_ratio:.3g} times the population size"]
    is_supplied = isinstance(sample.dataset.propensities, JoinedValues)
    if is_supplied or sample.pipeline.propensity_function is not None:
        sentences.append(
            "Likely causes are weights on another scale than 1/p, or a column of weights that was "
            "given as propensities and not with --weights"
        )
    if weight_ratio < 1:
        sentences.append("If the log is a random share of a larger one, give --share")
    else:
        sentences.append("If the log lacks some users or items, give --users and --items")
    return ". ".join(sentences)
