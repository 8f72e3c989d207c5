"""The predictions of a model that is supplied as user and item factors."""

from dataclasses import replace

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, format_remainder
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.evaluation.filling import FILL_REMEDY, FillRule, build_fill_factors
from mnarbench.evaluation.predictions import ModelPredictions, predict_from_scores
from mnarbench.io.dataset import Dataset
from mnarbench.io.factors import Factors
from mnarbench.io.interactions import find_indices
from mnarbench.io.population import Population
from mnarbench.io.raw_table import ArrowColumn


def predict_from_factors(
    factors: Factors, dataset: Dataset, population: Population, fill: FillRule
) -> ModelPredictions:
    """Return the product of `factors` as a matrix that is computed on request.

    Args:
        factors: The model, with ids.
        dataset: The log and the random sample.
        population: The cells to predict.
        fill: The rule for the users and items that have no factors.
    """
    user_rows = find_indices(population.users, factors.users)
    item_rows = find_indices(population.items, factors.items)
    has_user = user_rows >= 0
    has_item = item_rows >= 0
    if fill is None:
        _require_factors(factors.name, "user", population.users, has_user)
        _require_factors(factors.name, "item", population.items, has_item)

    user_factors = factors.user_factors[user_rows]
    item_factors = factors.item_factors[item_rows]
    missing_count = int(len(user_rows) * len(item_rows) - has_user.sum() * has_item.sum())
    if missing_count:
        mean_user = factors.user_factors.mean(axis=0)
        mean_item = factors.item_factors.mean(axis=0)
        mean = float(mean_user @ mean_item)
        user_offsets = has_user * (user_factors @ mean_item - mean)
        item_offsets = has_item * (item_factors @ mean_user - mean)
        user_fill, item_fill = build_fill_factors(fill, mean, user_offsets, item_offsets)
        # The fill value is added to every cell, and subtracted again from those with factors.
        user_terms = has_user[:, None] * np.hstack([user_factors, -user_fill])
        item_terms = has_item[:, None] * np.hstack([item_factors, item_fill])
        user_factors = np.hstack([user_fill, user_terms])
        item_factors = np.hstack([item_fill, item_terms])

    scores = LazyMatrix.from_factors(user_factors, item_factors)
    predictions = predict_from_scores(scores, factors.name, dataset, population, factors.clip_range)
    return replace(predictions, filled_count=missing_count)


def _require_factors(model_name: str, role: str, ids: ArrowColumn, has_factors: Array) -> None:
    if has_factors.all():
        return
    first_id = ids[int(has_factors.argmin())]
    remainder = format_remainder(int(np.count_nonzero(~has_factors)))
    raise InputError(
        t"{model_name} has no factors for the {role} '{first_id}'{remainder}. {FILL_REMEDY}"
    )
