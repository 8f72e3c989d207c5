"""A model's top-K lists, and their rank weights on the population."""

from dataclasses import replace

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench.errors import InputError, format_count
from mnarbench.estimation.matrices import CellIndices, LazyMatrix, invert_indices
from mnarbench.estimation.ranking import Ranking, build_ranking, select_top_items
from mnarbench.evaluation.omitted_ranks import NO_OMITTED_RANKS, OmittedRanks
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.predictions import ListedCells, ModelPredictions
from mnarbench.io.population import Population
from mnarbench.metrics.ranking import RankingMetric
lazy from mnarbench.estimation.ranking_kernels import insert_listed_items


def add_top_items(
    model_name: str, model: ModelPredictions, catalog: Population, options: EvaluationOptions
) -> ModelPredictions:
    """Return `model` with each user's best items outside the excluded cells, for each K.

    Args:
        model_name: The name of the model, for messages.
        model: Its predictions on `catalog`.
        catalog: All known users and items.
        options: Supplies the ranking metrics.
    """
    top_items = {}
    for cutoff, metric in options.metrics_by_cutoff.items():
        if model.ranking_scores is None:
            raise InputError(
                f"{metric.title} ranks all items, and {model_name} predicts only logged ones. Give "
                f"its predictions for all cells, its factors, or each user's top {cutoff}."
            )
        if cutoff > catalog.shape[1]:
            raise InputError(
                f"{metric.title} needs {cutoff:,} items, and there are {catalog.shape[1]:,}"
            )
        if model.lists is None:
            items = _select_from_scores(model.ranking_scores, catalog.excluded, cutoff)
        else:
            items = _select_from_lists(model.lists, catalog, cutoff, bool(model.filled_count))
        if items[:, -1].max() < 0:
            max_length = np.count_nonzero(items >= 0, axis=1).max()
            without_excluded = " that are not excluded" if len(catalog.excluded.user) else ""
            raise InputError(
                f"{metric.title} needs each user's top {cutoff} items{without_excluded}, and the "
                f"longest list has {max_length} in {model_name}"
            )
        top_items[cutoff] = items
    return replace(model, top_items=top_items)


def _select_from_scores(scores: LazyMatrix, excluded: CellIndices, cutoff: int) -> Array:
    if len(excluded.user):
        scores = scores.with_entries(*excluded, np.full(len(excluded.user), -np.inf))
    return select_top_items(scores, cutoff).astype(np.int32)


def _select_from_lists(
    lists: ListedCells, catalog: Population, cutoff: int, fills_lists: bool
) -> Array:
    """With `fills_lists`, the users who have no list get a random one."""
    user_count, item_count = catalog.shape
    top_items = np.full((user_count, cutoff), -1, np.int32)
    excluded = catalog.excluded
    offsets = np.searchsorted(excluded.user, np.arange(user_count + 1))
    cells = (
        np.require(lists.user, np.int32, ["C", "W"]),
        np.require(lists.item, np.int32, ["C", "W"]),
        np.require(lists.scores, float, ["C", "W"]),
    )
    insert_listed_items(cells, (offsets, excluded.item.astype(np.int32)), top_items)
    if fills_lists and not lists.has_list.all():
        users = np.flatnonzero(~lists.has_list)
        is_unlisted = ~lists.has_list[excluded.user]
        rows = np.searchsorted(users, excluded.user[is_unlisted])
        equal_scores = LazyMatrix.from_broadcast((len(users), item_count), 0.0)
        excluded = CellIndices(rows, excluded.item[is_unlisted])
        top_items[users] = _select_from_scores(equal_scores, excluded, cutoff)
    return top_items


def describe_short_lists(model_name: str, model: ModelPredictions) -> list[str]:
    """Return a note on the lists of `model` that its excluded items have left shorter than K."""
    if model.lists is None:
        return []
    cutoff = max(model.top_items)
    top_items = model.top_items[cutoff]
    is_short = top_items[:, -1] < 0
    if not is_short.any():
        return []
    listed_counts = np.bincount(model.lists.user, minlength=len(top_items))[is_short]
    short_count = np.count_nonzero(
        listed_counts > np.count_nonzero(top_items[is_short] >= 0, axis=1)
    )
    if not short_count:
        return []
    return [
        f"Without the excluded items, {model_name} has fewer than {cutoff} items for "
        f"{format_count(int(short_count), 'user')}, which lowers its figures. Export longer lists."
    ]


def weight_ranks(
    top_items: Array, metric: RankingMetric, population: Population, scale: float = 1.0
) -> tuple[Ranking, OmittedRanks]:
    """Give the listed cells of `population` the weights of their ranks.

    A listed item outside `population` keeps its rank, so that the lists are the model's own.

    Args:
        top_items: An entry of `ModelPredictions.top_items`.
        metric: Supplies the weight of each rank.
        population: The cells that the estimates describe.
        scale: A further factor on the weights.

    Returns:
        The ranking on `population`, and the listed cells of its users that lie outside it.
    """
    catalog = population.catalog
    rank_weights = scale * metric.compute_rank_weights(catalog.shape[1])
    cell_count = population.shape[0] * catalog.shape[1]
    omitted_ranks = NO_OMITTED_RANKS
    if population.parent is not None:
        users, items = population.find_catalog_indices()
        listed_items = top_items[users]
        is_listed = listed_items >= 0
        item_indices = invert_indices(items, catalog.shape[1]).astype(np.int32)
        top_items = np.where(is_listed, item_indices[listed_items], -1)
        user, rank = np.nonzero(is_listed & (top_items < 0))
        total_weight = np.count_nonzero(is_listed, axis=0) @ rank_weights
        if not metric.is_pooled_recall:  # Recall is a fraction of the population's positives.
            omitted_ranks = OmittedRanks(
                cells=user * catalog.shape[1] + listed_items[user, rank],
                weights=rank_weights[rank] / cell_count,
                fraction=float(divide_or_default(rank_weights[rank].sum(), total_weight, 0)),
            )

    # The mean over the population's cells must equal the mean over its users.
    rank_weights *= population.size / cell_count
    return build_ranking(top_items, rank_weights, population.shape, population.size), omitted_ranks


def add_rankings(
    model: ModelPredictions,
    metrics: list[RankingMetric],
    population: Population,
    scale: float = 1.0,
) -> ModelPredictions:
    """Return `model` with the results of `weight_ranks` for `metrics`, `population` and `scale`."""
    rankings = {}
    omitted_ranks = {}
    for metric in metrics:
        rankings[metric.name], omitted_ranks[metric.name] = weight_ranks(
            model.top_items[metric.cutoff], metric, population, scale
        )
    return replace(model, rankings=rankings, omitted_ranks=omitted_ranks)
