"""`mnarbench.design_sample`: the cells whose labels tell most about some models."""

import logging
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Unpack

import numpy as np

from mnarbench._utils.arguments import StrPath
from mnarbench._utils.arrays import Array
from mnarbench._utils.files import check_outputs, track_inputs
from mnarbench._utils.rng import create_rng
from mnarbench.errors import InputError, Parameter, format_count
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.estimation.sample_design import create_design
from mnarbench.evaluation.catalog import (
    build_catalog,
    classify_sources,
    list_model_sources,
    mark_users_with_lists,
    predict_catalog,
    select_tabular_sources,
)
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.predictions import ModelPredictions
from mnarbench.evaluation.rankings import weight_ranks
from mnarbench.io.dataset import INCLUSION_PROBABILITY, read_models_without_log
from mnarbench.io.id_maps import read_id_maps
from mnarbench.io.ids import parse_integer_ids
from mnarbench.io.options import ReadOptionKeywords
from mnarbench.io.population import Population
from mnarbench.io.raw_table import ArrowColumn
from mnarbench.io.sources import Source, SourceOrModel, open_source
from mnarbench.io.writer import check_table_suffix, write_table
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import RankingMetric

_logger = logging.getLogger(__name__)


def design_sample(
    predictions: SourceOrModel,
    loss: str = "mse",
    size: int = 500,
    seed: int = 0,
    output: StrPath | None = None,
    *,
    exclude: Source | Sequence[Source] | None = None,
    user_ids: Source | None = None,
    item_ids: Source | None = None,
    fill: str | float | None = None,
    **read_options: Unpack[ReadOptionKeywords],
) -> dict[str, Array]:
    """Pick the cells to label, so that `evaluate` can compare models without propensities.

    Args:
        predictions: The models, as for `evaluate`.
        loss: The metric: "dcg@K", "precision@K", "mse", "rmse", "mae" or "log".
        size: The expected number of cells. Each is drawn independently.
        seed: The random seed.
        output: A .csv or .parquet file to write the cells to.
        exclude, user_ids, item_ids, fill, **read_options: As for `evaluate`, which must later get
            the same ones.

    Returns:
        The columns `user`, `item` and `inclusion_probability`. With a column `rating` added, they
        are a `random_sample` for `evaluate`.
    """
    for name, value, minimum in ("size", size, 1), ("seed", seed, 0):
        if not (isinstance(value, Integral) and value >= minimum):
            raise InputError(
                t"{Parameter(name)} must be an integer of at least {minimum}, not {value!r}"
            )
    options = EvaluationOptions(
        {},
        predictions,
        loss=loss,
        exclude=exclude,
        user_ids=user_ids,
        item_ids=item_ids,
        fill=fill,
        **read_options,
    )
    metric = _select_metric(options)
    if output is not None:
        check_table_suffix(Path(output), "output")
    with track_inputs() as input_paths:
        catalog, models = _read_models(options)
    if output is not None:
        check_outputs([Path(output)], input_paths)
        _reject_labeled_output(Path(output), options)

    has_list = mark_users_with_lists(models.values(), catalog)
    population = catalog
    if not has_list.all():
        population = catalog.take_ids(has_list, np.ones(catalog.shape[1], bool), "those with lists")
        if not has_list.any():
            raise InputError("no user has a list from every model. Ids are matched as text.")
    metric_inputs = [_get_metric_inputs(*entry, metric, population) for entry in models.items()]
    design = create_design(metric, metric_inputs, population.excluded, int(size))
    user, item, probability = design.draw_cells(create_rng(int(seed), "designed sample"))
    cells = {
        "user": _take_ids(population.users, user),
        "item": _take_ids(population.items, item),
        INCLUSION_PROBABILITY: probability,
    }
    if output is not None:
        write_table(Path(output), cells, input_paths)
    _log_summary(len(user), population, metric, options)
    return cells


def _select_metric(options: EvaluationOptions) -> Metric:
    if len(options.requested_metrics) > 1:
        raise InputError(t"a sample is designed for one {Parameter('loss')}")
    if not options.metrics:
        raise InputError(
            f"{options.requested_metrics[0].name} exists only as a logged metric. Design the "
            f"sample for DCG or precision."
        )
    return options.metrics[0]


def _read_models(options: EvaluationOptions) -> tuple[Population, dict[str, ModelPredictions]]:
    sources = classify_sources(options.predictions)
    if not sources:
        raise InputError(t"give {Parameter('predictions')}: a model's file")
    id_maps = read_id_maps(options.user_ids, options.item_ids, options.read_options)
    dataset = read_models_without_log(
        options.read_options, select_tabular_sources(sources), id_maps, options.exclude
    )
    model_sources = list_model_sources(sources, dataset, id_maps)
    all_fitted_cells = filter(None, [source.read_fitted_cells() for source in sources])
    catalog = build_catalog(
        dataset, model_sources, all_fitted_cells, options, needs_sorted_ids=True
    )
    if not catalog.size:
        raise InputError(
            f"the models do not say which users and items there are. Under "
            f"{options.metrics[0].name}, give factors or predictions for all cells"
            f"{', or lists' if options.only_ranks else ''}."
        )
    return catalog, predict_catalog(sources, model_sources, dataset, catalog, options)


def _reject_labeled_output(path: Path, options: EvaluationOptions) -> None:
    """Raise `InputError` if `path` holds more than a design, such as the labels added to one."""
    if not path.is_file() or not path.stat().st_size:
        return
    header = open_source(path, str(path), options.read_options).header
    if list(header) != ["user", "item", INCLUSION_PROBABILITY]:
        raise InputError(
            t"{path} exists and is not an unlabelled design, so replacing it could lose labels. "
            t"Choose another {Parameter('output')}."
        )


def _get_metric_inputs(
    model_name: str, model: ModelPredictions, metric: Metric, population: Population
) -> LazyMatrix:
    if isinstance(metric, RankingMetric):
        ranking, _ = weight_ranks(model.top_items[metric.cutoff], metric, population)
        return ranking.matrix
    if model.matrix is None:
        raise InputError(f"{metric.title} needs a prediction of {model_name} for every cell")
    return model.matrix


def _take_ids(ids: ArrowColumn, indices: Array) -> Array:
    """The `ids` at `indices`, as integers if all ids are."""
    integer_ids = parse_integer_ids(ids)
    if integer_ids is None:
        return np.array(ids.take(indices).to_pylist(), object)
    selected_ids: Array = integer_ids[indices]
    return selected_ids


def _log_summary(
    cell_count: int, population: Population, metric: Metric, options: EvaluationOptions
) -> None:
    message = "Drew %s for %s from %s. Add a column 'rating', and give it as --random-sample."
    _logger.info(message, format_count(cell_count, "cell"), metric.name, population)
    if population.by_position and options.read_options.first_id is None:
        first_id = population.users[0].as_py()
        _logger.info("The ids are row and column numbers from %s. See --first-id.", first_id)
