"""Validating and clipping predicted probabilities, for a metric of binary labels."""

import math
from dataclasses import replace

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, format_count
from mnarbench.evaluation.predictions import ModelPredictions
from mnarbench.io.dataset import Dataset
from mnarbench.metrics.base import Metric
from mnarbench.metrics.pointwise import PROBABILITY_MARGIN


def prepare_probabilities(
    model_name: str, model: ModelPredictions, dataset: Dataset, metric: Metric
) -> tuple[ModelPredictions, list[str]]:
    """Clip the predictions of exactly 0 or 1 that rounding leaves, so that log loss is finite.

    Args:
        model_name: The name of the model, for messages.
        model: Its predicted probabilities.
        dataset: The labels of the log and the random sample.
        metric: Defines the valid predictions and labels.

    Returns:
        The clipped predictions, and a note that counts them if any was clipped.
    """
    if dataset.log.zero_is_missing:
        raise InputError(
            f"{dataset.log.name}: under {metric.title} a 0 could be a label or a missing cell. "
            f"Mark missing cells with NaN, or give a table."
        )
    notes = []
    if clipped_count := _count_clipped_predictions(model):
        wrong_count = np.count_nonzero(model.logged == 1 - dataset.log.values)
        notes.append(
            f"For the log loss, {format_count(clipped_count, 'prediction')} of exactly 0 or 1 by "
            f"{model_name} had to be clipped, by {PROBABILITY_MARGIN:g}. The log has the opposite "
            f"label for {wrong_count:,} of them, and such a cell costs "
            f"{-math.log(PROBABILITY_MARGIN):.1f}."
        )
        model = _clip_model(model)
    _check_domain(model_name, model, dataset, metric)
    return model, notes


def _count_clipped_predictions(model: ModelPredictions) -> int:
    if model.matrix is not None:
        return sum(_count_zeros_and_ones(block) for _, block in model.matrix.iter_blocks())
    count = _count_zeros_and_ones(model.logged)
    if model.sampled is not None:
        count += _count_zeros_and_ones(model.sampled)
    return count


def _count_zeros_and_ones(probabilities: Array) -> int:
    return int(np.count_nonzero((probabilities == 0) | (probabilities == 1)))


def _clip_model(model: ModelPredictions) -> ModelPredictions:
    model = replace(model, logged=_clip_zeros_and_ones(model.logged))
    if model.sampled is not None:
        model = replace(model, sampled=_clip_zeros_and_ones(model.sampled))
    if model.matrix is not None:
        model = replace(model, matrix=model.matrix.map_values(_clip_zeros_and_ones).with_cache())
    return model


def _clip_zeros_and_ones(probabilities: Array) -> Array:
    """Move only 0 and 1 inward, so that values outside [0, 1] are still rejected."""
    probabilities = np.where(probabilities == 0, PROBABILITY_MARGIN, probabilities)
    return np.where(probabilities == 1, 1 - PROBABILITY_MARGIN, probabilities)


def _check_domain(
    model_name: str, model: ModelPredictions, dataset: Dataset, metric: Metric
) -> None:
    metric.check_domain(model.logged, dataset.log.values, model_name)
    if model.matrix is not None:
        for _, block in model.matrix.iter_blocks():
            metric.check_domain(block, np.empty(0), model_name)
    if dataset.random_sample is not None and model.sampled is not None:
        metric.check_domain(model.sampled, dataset.random_sample.values, model_name)
