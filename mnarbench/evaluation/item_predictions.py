"""The predictions of a model with one score for each item, such as the most popular items."""

from dataclasses import replace

import numpy as np

from mnarbench._utils.arrays import Array, compute_offsets
from mnarbench._utils.rng import create_rng
from mnarbench.errors import InputError, format_remainder
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.evaluation.filling import FILL_REMEDY
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.predictions import ListedCells, ModelPredictions, predict_from_scores
from mnarbench.evaluation.top_k_lists import (
    is_lower_better,
    predict_from_lists,
    require_ranking_metrics,
)
from mnarbench.io.dataset import Dataset
from mnarbench.io.item_values import ItemTable
from mnarbench.io.lists import mark_masked_scores
from mnarbench.io.population import Population


def predict_from_item_scores(
    model_name: str,
    table: ItemTable,
    dataset: Dataset,
    population: Population,
    options: EvaluationOptions,
) -> ModelPredictions:
    """Return the scores of `table` for every user.

    Args:
        model_name: A key of `dataset.predictions`.
        table: The model's score for each item. Under ranking metrics it may omit the worst.
        dataset: The log and the random sample.
        population: The catalog.
        options: Supplies the fill rule and the metrics.
    """
    scores = table.get_item_values(population.items)
    logged = dataset.predictions[model_name].logged
    if is_lower_better(model_name, table.column, options.only_ranks):
        scores = -scores
        logged = -logged
    if mark_masked_scores(scores).any():
        require_ranking_metrics(model_name, options.only_ranks)
        scores[mark_masked_scores(scores)] = np.nan
    is_missing = np.isnan(scores)
    filled_count = 0
    if is_missing.any() and not options.only_ranks:
        if options.fill is None:
            raise InputError(
                t"{table.name} has no prediction for the item "
                t"'{population.items[int(is_missing.argmax())]}'"
                t"{format_remainder(int(is_missing.sum()))}. {FILL_REMEDY}"
            )
        is_constant = isinstance(options.fill, float)
        scores[is_missing] = options.fill if is_constant else np.nanmean(table.values)
        filled_count = int(is_missing.sum()) * population.shape[0]

    lists = None
    if options.metrics_by_cutoff:
        lists = _list_best_items(scores, population, max(options.metrics_by_cutoff))
        if np.isnan(scores).any():
            return predict_from_lists(model_name, logged, lists, dataset, population, options)
    matrix = LazyMatrix.from_factors(np.ones((len(population.users), 1)), scores[:, None])
    predictions = predict_from_scores(matrix, model_name, dataset, population)
    return replace(predictions, lists=lists, filled_count=filled_count)


def _list_best_items(scores: Array, population: Population, cutoff: int) -> ListedCells:
    """Return enough of the best items that each user has `cutoff` after the exclusions.

    All users share one random order of the items with equal `scores`.
    """
    tie_keys = create_rng(0, "ties of items").permutation(len(scores))
    best_first = np.lexsort((tie_keys, -scores))[: np.count_nonzero(~np.isnan(scores))]
    user_count = population.shape[0]
    excluded_counts = np.bincount(population.excluded.user, minlength=user_count)
    lengths = np.minimum(cutoff + excluded_counts, len(best_first))
    user = np.arange(user_count, dtype=np.int32).repeat(lengths)
    position = np.arange(len(user)) - compute_offsets(lengths)[user]
    item = best_first.astype(np.int32)[position]
    return ListedCells(user, item, -1.0 * position, np.ones(user_count, bool))
