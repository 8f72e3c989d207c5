"""Putting the models on the catalog of all known users and items."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.population import select_population
from mnarbench.evaluation.predictions import ModelPredictions
from mnarbench.evaluation.rankings import add_top_items
from mnarbench.evaluation.sources import (
    ClassifiedSource,
    FittedCells,
    ModelSource,
    TabularSource,
    classify_source,
    list_joined_sources,
)
from mnarbench.io.dataset import Dataset, name_models
from mnarbench.io.factors import is_factor_source
from mnarbench.io.id_maps import IdMaps
from mnarbench.io.population import Population
from mnarbench.io.sources import Source, SourceOrModel


def name_models_including_factors(predictions: SourceOrModel | None) -> dict[str, SourceOrModel]:
    """Return the source of each model in the argument `predictions`, by name.

    A dictionary with `user_factors` is one model. So is a pair of matrices, unless they have the
    same shape: then they are the predictions of two models.
    """
    is_one_model = isinstance(predictions, tuple | Mapping) and is_factor_source(predictions)
    if is_one_model and isinstance(predictions, tuple):
        is_one_model = predictions[0].shape != predictions[1].shape
    return name_models([predictions] if is_one_model else predictions)


def classify_sources(predictions: SourceOrModel | None) -> list[ClassifiedSource]:
    """Return a named source of the right kind for each model in the argument `predictions`."""
    named_sources = name_models_including_factors(predictions)
    return [classify_source(name, source) for name, source in named_sources.items()]


def select_tabular_sources(sources: Iterable[ClassifiedSource]) -> dict[str, Source]:
    """Return those of `sources` that the reader parses, by name."""
    return {source.name: source.source for source in sources if isinstance(source, TabularSource)}


def list_model_sources(
    sources: Sequence[ClassifiedSource], dataset: Dataset, id_maps: IdMaps | None
) -> list[ModelSource]:
    """Return a source with ids for each model: those in `dataset`, then the rest of `sources`.

    `id_maps` supplies the ids of factors that have none.
    """
    model_sources = list_joined_sources(dataset)
    for source in sources:
        if isinstance(source, TabularSource):
            continue
        if source.name in dataset.predictions:
            raise InputError(
                t"two models of {Parameter('predictions')} are named '{source.name}', and one of "
                t"them is in a table that stacks several. Rename one."
            )
        model_sources.append(source.match_ids(dataset, id_maps))
    return model_sources


def build_catalog(
    dataset: Dataset,
    model_sources: Sequence[ModelSource],
    all_fitted_cells: Iterable[FittedCells],
    options: EvaluationOptions,
    needs_sorted_ids: bool,
) -> Population:
    """Return all known users and items, without the cells that are excluded or fitted.

    Args:
        dataset: The log, with the pairs to exclude.
        model_sources: The result of `list_model_sources`.
        all_fitted_cells: The cells that models were fitted to.
        options: The arguments of `evaluate`.
        needs_sorted_ids: Whether the order of the ids matters even if no model ranks or predicts
            all cells. Sorting many ids takes time.
    """
    catalog = select_population(dataset, model_sources, options)
    has_full_model = any(source.predicts_all_cells(catalog) for source in model_sources)
    if has_full_model or needs_sorted_ids or options.only_ranks:
        catalog = catalog.with_sorted_ids()
    for pairs in dataset.exclusions:
        user, item = pairs.encode_ids(catalog.users, catalog.items)
        if np.minimum(user, item).max() < 0:
            raise InputError(
                f"no pair of {pairs.name} is among the {catalog}. Ids are matched as text, and its "
                f"first row has {pairs.describe_pair(0)}."
            )
        catalog = catalog.without_indices(user, item)
    for fitted_cells in all_fitted_cells:
        catalog = catalog.without_cells(*fitted_cells)
    return catalog


def predict_catalog(
    sources: Sequence[ClassifiedSource],
    model_sources: Sequence[ModelSource],
    dataset: Dataset,
    catalog: Population,
    options: EvaluationOptions,
) -> dict[str, ModelPredictions]:
    """Return each model's predictions and top items on `catalog`.

    Args:
        sources: The models in the order of the result. Those of a stacked table come last.
        model_sources: The result of `list_model_sources` for them.
        dataset: The log and the random sample.
        catalog: The result of `build_catalog`.
        options: The arguments of `evaluate`.
    """
    models = {}
    for source in model_sources:
        model = source.compute_predictions(dataset, catalog, options)
        models[source.name] = add_top_items(source.name, model, catalog, options)
    return {
        source.name: models[source.name] for source in sources if source.name in models
    } | models


def mark_users_with_lists(models: Iterable[ModelPredictions], catalog: Population) -> Array:
    """Return whether all `models` rank items for each user of `catalog`."""
    has_list = np.ones(catalog.shape[0], bool)
    for model in models:
        if model.lists is not None and not model.filled_count:
            has_list &= model.lists.has_list
    return has_list
