"""A model's predictions on the population, in the one form that the estimators read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.estimation.ranking import Ranking
from mnarbench.evaluation.omitted_ranks import OmittedRanks
from mnarbench.io.dataset import Dataset
from mnarbench.io.joined_values import describe_missing_values
from mnarbench.io.population import Population


class ListedCells(NamedTuple):
    """The cells of a model's top-K lists in any order, by their indices in the catalog.

    Attributes:
        user, item, scores: An entry for each cell. The highest score is the best.
        has_list: Whether each user has a list, which may be empty.
    """

    user: Array
    item: Array
    scores: Array
    has_list: Array


@dataclass(frozen=True)
class ModelPredictions:
    """The predictions of one model.

    Attributes:
        logged: For the log's cells, with NaN for a cell outside the model's top-K lists.
        sampled: For the random sample's cells, if the model predicts them all.
        matrix: For all cells, if the model predicts them all.
        ranking_scores: The scores by which items are ranked, with −∞ outside top-K lists. None if
            the model predicts too few cells to rank.
        filled_count: The number of missing predictions that were filled: among all cells if there
            are `ranking_scores`, and otherwise among the logged ones.
        lists: The finite entries of `ranking_scores`, if they are few.
        top_items: By K, the items of each user's list as indices into the catalog, with -1 for a
            rank that has no item. There is a row for each user of the catalog.
        rankings: The ranking under each ranking metric, by the metric's name.
        omitted_ranks: The listed cells that each of `rankings` lacks, by the metric's name.
    """

    logged: Array
    sampled: Array | None = None
    matrix: LazyMatrix | None = None
    ranking_scores: LazyMatrix | None = None
    filled_count: int = 0
    lists: ListedCells | None = None
    top_items: Mapping[int, Array] = field(default_factory=dict)
    rankings: Mapping[str, Ranking] = field(default_factory=dict)
    omitted_ranks: Mapping[str, OmittedRanks] = field(default_factory=dict)


def predict_from_scores(
    scores: LazyMatrix,
    model_name: str,
    dataset: Dataset,
    population: Population,
    clip_range: tuple[float, float] | None = None,
) -> ModelPredictions:
    """Return the predictions of a model that has a score for every pair of known ids.

    Args:
        scores: A row for each user id of `population`, and a column for each item id.
        model_name: The name of the model, for messages.
        dataset: The log and the random sample.
        population: The cells to predict.
        clip_range: The limits of the predictions. Rankings use the unclipped scores.
    """
    scores = scores.with_cache()
    matrix = scores
    if clip_range is not None:
        clip_values = partial(np.clip, min=clip_range[0], max=clip_range[1])
        matrix = scores.map_values(clip_values).with_cache()

    user, item = dataset.log.encode_ids(population.users, population.items)
    is_unknown = np.minimum(user, item) < 0
    if is_unknown.any():
        raise InputError(describe_missing_values(dataset.log, is_unknown, model_name, "prediction"))
    logged = matrix.get_entries(user, item)

    sampled = None
    if dataset.random_sample is not None:
        user, item = dataset.random_sample.encode_ids(population.users, population.items)
        if min(user.min(), item.min()) >= 0:
            sampled = matrix.get_entries(user, item)

    if matrix.shape != population.shape:  # The population has users or items without an id.
        return ModelPredictions(logged, sampled)
    return ModelPredictions(logged, sampled, matrix, ranking_scores=scores)
