"""Predictions that list only each user's top K items, by score, rank or distance."""

import logging
import re

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.predictions import ListedCells, ModelPredictions
from mnarbench.io import columns
from mnarbench.io.dataset import Dataset
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.population import Population

_RANK_COLUMN_PATTERN = r"(item|rec)?(rank|ranking|rnk|rn|pos|position|rankposition|order|rownumber)"


def is_lower_better(model_name: str, column_name: str, only_ranks: bool) -> bool:
    """Whether a column of predictions is named as ranks or distances, whose lowest is the best.

    Args:
        model_name: The name of the model, for messages.
        column_name: The name of the column.
        only_ranks: Whether all metrics rank items. If not, ranks and distances are an error.
    """
    if re.fullmatch(_RANK_COLUMN_PATTERN, columns.normalize_column_name(column_name)):
        value_kind = "ranks"
    elif columns.is_distance_name(column_name):
        value_kind = "distances"
    else:
        return False
    if not only_ranks:
        raise InputError(
            f"{model_name} holds {value_kind}, which only a ranking metric can use. If the column "
            f"'{column_name}' predicts the ratings, rename it to 'prediction'."
        )
    message = "%s: the column '%s' holds %s, so its lowest value is the best."
    logging.getLogger(__name__).info(message, model_name, column_name, value_kind)
    return True


def require_known_direction(table: InteractionTable) -> None:
    """Raise `InputError` if the values of `table` could be either ranks or scores."""
    is_matrix = table.user is None
    is_named_as_scores = any(
        columns.find_columns_by_alias([table.column], role) for role in ("prediction", "rating")
    )
    if is_matrix or is_named_as_scores or np.any(table.values > np.floor(table.values)):
        return
    raise InputError(
        f"{table.name}: its integer values could be ranks, of which the lowest is the best, or "
        f"scores. Name their column 'rank' or 'score'."
    )


def require_ranking_metrics(model_name: str, only_ranks: bool) -> None:
    """Raise `InputError` for a model with masked scores, unless `only_ranks`."""
    if not only_ranks:
        raise InputError(
            f"{model_name} has predictions of −∞, or too large in magnitude, which only a ranking "
            f"metric can use: there they mask a cell."
        )


def predict_from_lists(
    model_name: str,
    logged: Array,
    lists: ListedCells,
    dataset: Dataset,
    population: Population,
    options: EvaluationOptions,
) -> ModelPredictions:
    """Return the predictions of a model that ranks only the cells of its lists.

    With a fill rule, a user without a list gets a random one. Otherwise that user is an error if
    they have a rating or the population was stated, and else leaves the population.

    Args:
        model_name: The name of the model, for messages.
        logged: Its scores for the rows of the log.
        lists: Its listed cells.
        dataset: The log and the random sample.
        population: The catalog.
        options: Supplies the fill rule and the requested population.
    """
    lacks_list = ~lists.has_list
    filled_count = 0
    if options.fill is not None:
        filled_count = int(lacks_list.sum()) * population.shape[1]
    elif lacks_list.any():
        is_required = lacks_list.copy()
        if options.population != "all":
            is_required &= _mark_users_with_ratings(dataset, population)
        _reject_missing_lists(model_name, is_required, population)
    unlisted_scores = np.where(lacks_list & bool(filled_count), 0, -np.inf)[:, None]
    scores = LazyMatrix.from_broadcast(population.shape, unlisted_scores)
    return ModelPredictions(
        logged,
        ranking_scores=scores.with_entries(lists.user, lists.item, lists.scores),
        filled_count=filled_count,
        lists=lists,
    )


def _mark_users_with_ratings(dataset: Dataset, population: Population) -> Array:
    has_rating = np.zeros(population.shape[0], bool)
    for table in filter(None, [dataset.log, dataset.random_sample]):
        user, _ = table.encode_ids(population.users, population.items)
        has_rating[user[user >= 0]] = True
    return has_rating


def _reject_missing_lists(model_name: str, is_missing: Array, population: Population) -> None:
    if not is_missing.any():
        return
    first_user = int(is_missing.argmax())
    example = ""
    if first_user < len(population.users):
        example = f", such as '{population.users[first_user]}'"
    raise InputError(
        t"{model_name} has no list for {is_missing.sum():,} of the {len(is_missing):,} "
        t"users{example}. Add them, or give {Parameter('fill', 'mean')} to rank their items "
        t"at random."
    )
