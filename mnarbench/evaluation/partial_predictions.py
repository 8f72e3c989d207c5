"""The predictions of a column or table that does not cover the whole population."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench.errors import InputError
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.evaluation.filling import FILL_REMEDY, FillRule, build_fill_factors
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.predictions import ListedCells, ModelPredictions, predict_from_scores
from mnarbench.evaluation.top_k_lists import predict_from_lists, require_ranking_metrics
from mnarbench.io.dataset import Dataset
from mnarbench.io.interactions import InteractionTable, find_indices
from mnarbench.io.joined_values import describe_missing_values
from mnarbench.io.lists import mark_masked_scores
from mnarbench.io.population import Population


class _PredictedCells(NamedTuple):
    """The cells that have a prediction, by their indices in the population."""

    user: Array
    item: Array
    values: Array


def predict_from_partial_values(
    model_name: str,
    dataset: Dataset,
    population: Population,
    options: EvaluationOptions,
    lower_is_better: bool,
) -> ModelPredictions:
    """Return a model's values as they are, as top-K lists, or with the missing ones filled.

    Args:
        model_name: A key of `dataset.predictions`.
        dataset: The log with the model's values.
        population: The cells to predict.
        options: Supplies the fill rule, and whether all metrics rank. If they do, a cell without a
            value can be an item outside the user's top-K list.
        lower_is_better: Whether the values are ranks or distances.
    """
    log = dataset.log
    joined = dataset.predictions[model_name]
    sampled = dataset.get_sample_predictions(model_name)
    is_missing = np.isnan(joined.logged)
    has_fill_rule = options.fill is not None
    table = joined.table or replace(log, values=joined.logged)
    has_mask = bool(mark_masked_scores(table.values).any())
    if has_mask:
        require_ranking_metrics(model_name, options.only_ranks)
    if not has_fill_rule and not options.only_ranks:
        if is_missing.any():
            source_name = joined.table.name if joined.table else f"the column {model_name}"
            problem = describe_missing_values(
                log, is_missing, source_name, "prediction", joined.table
            )
            raise InputError(t"{problem} {FILL_REMEDY}")
        return ModelPredictions(joined.logged, sampled)

    cells = _select_predicted_cells(table, population)
    if not len(cells.values):
        raise InputError(
            describe_missing_values(log, is_missing, table.name, "prediction", joined.table)
        )
    unlogged_count = population.size - len(log.values)
    predicted_unlogged_count = len(cells.values) - np.count_nonzero(~is_missing)
    # Predictions for few cells beyond the log say nothing about the model on the other cells.
    predicts_population = 2 * predicted_unlogged_count >= unlogged_count

    is_fillable = has_fill_rule and predicts_population and not (lower_is_better or has_mask)
    if options.only_ranks and not is_fillable:
        has_every_pair = len(log.values) + len(population.excluded.user) >= math.prod(log.shape)
        if not predicted_unlogged_count and not (has_every_pair and len(log.values)):
            return ModelPredictions(joined.logged, sampled)
        logged = joined.logged
        if lower_is_better:
            logged = -logged
            cells = cells._replace(values=-cells.values.astype(float))
        has_list = _mark_listed_users(table, cells, population)
        if has_mask:
            is_listed = ~mark_masked_scores(cells.values)
            cells = _PredictedCells(*(column[is_listed] for column in cells))
        lists = ListedCells(*cells, has_list)
        return predict_from_lists(model_name, logged, lists, dataset, population, options)

    matrix = _build_filled_matrix(cells, population.shape, options.fill)
    predictions = predict_from_scores(matrix, model_name, dataset, population)
    if predicts_population:
        return replace(predictions, filled_count=population.size - len(cells.values))
    return ModelPredictions(predictions.logged, sampled, filled_count=int(is_missing.sum()))


def _select_predicted_cells(table: InteractionTable, population: Population) -> _PredictedCells:
    """Return the rows of `table` that have a value and lie in `population`."""
    predicted_rows = table
    is_missing = np.isnan(table.values)
    if table.is_dense or is_missing.any():
        predicted_rows = table.take_rows(np.flatnonzero(~is_missing))
    user, item = predicted_rows.encode_ids(population.users, population.items)
    if min(user.min(initial=0), item.min(initial=0)) >= 0:
        return _PredictedCells(user, item, predicted_rows.values)
    is_in_population = np.minimum(user, item) >= 0
    return _PredictedCells(
        user[is_in_population], item[is_in_population], predicted_rows.values[is_in_population]
    )


def _mark_listed_users(
    table: InteractionTable, cells: _PredictedCells, population: Population
) -> Array:
    """Return whether each user has one of `cells`, or had only rows of padding in `table`."""
    has_list = np.zeros(population.shape[0], bool)
    has_list[cells.user] = True
    if not has_list.all() and not table.is_dense and table.users is not None:
        has_no_row = np.bincount(table.codes[0], minlength=table.shape[0]) == 0
        indices = find_indices(table.users.filter(has_no_row), population.users)
        has_list[indices[indices >= 0]] = True
    return has_list


def _build_filled_matrix(
    cells: _PredictedCells, shape: tuple[int, int], fill: FillRule
) -> LazyMatrix:
    """Return a matrix with the values of `cells`, and the value of the rule `fill` elsewhere."""
    mean = cells.values.mean()
    residuals = cells.values - mean
    user_offsets = _compute_group_means(cells.user, residuals, shape[0])
    item_offsets = _compute_group_means(cells.item, residuals, shape[1])
    user_fill, item_fill = build_fill_factors(fill, mean, user_offsets, item_offsets)
    fill_matrix = LazyMatrix.from_factors(user_fill, item_fill)
    return fill_matrix.with_entries(cells.user, cells.item, cells.values)


def _compute_group_means(group_indices: Array, values: Array, group_count: int) -> Array:
    """Return the mean of `values` in each group, or 0 for an empty group."""
    sums = np.bincount(group_indices, values, group_count)
    sizes = np.bincount(group_indices, minlength=group_count)
    return np.asarray(divide_or_default(sums, sizes, 0))
