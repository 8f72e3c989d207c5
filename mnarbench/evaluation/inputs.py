"""Reading the log and the models of `evaluate`, and putting them on one population."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter, format_count
from mnarbench.evaluation.catalog import (
    build_catalog,
    classify_sources,
    list_model_sources,
    mark_users_with_lists,
    predict_catalog,
    select_tabular_sources,
)
from mnarbench.evaluation.components import EvaluationComponents
from mnarbench.evaluation.conditional_propensities import (
    condition_on_fitted_cells,
    condition_on_rated_ids,
    detect_whole_log_propensities,
    infer_held_out_design,
    infer_unstated_share,
)
from mnarbench.evaluation.leakage import exclude_fitted_cells, remove_excluded_pairs
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.predictions import ModelPredictions
from mnarbench.evaluation.rankings import add_rankings, describe_short_lists
from mnarbench.evaluation.requirements import (
    check_labels,
    check_metric_is_stated,
    describe_click_assumptions,
)
from mnarbench.evaluation.sources import (
    ClassifiedSource,
    FactorSource,
)
from mnarbench.evaluation.subpopulation import select_subpopulation
from mnarbench.io.dataset import Dataset, read_dataset
from mnarbench.io.id_maps import IdMaps, read_id_maps
from mnarbench.io.joined_values import JoinedValues
from mnarbench.io.population import Population
from mnarbench.io.sources import Source
from mnarbench.io.weights import WeightSource


@dataclass(frozen=True)
class LogInputs:
    """A log and its models, on one population.

    Attributes:
        dataset: The ratings to evaluate on, with their propensities and the random sample.
        population: The cells that the estimates describe.
        models: The predictions on `population`, by model name.
        catalog_models: The same for the same rows, with matrices for the whole catalog.
        fitted_count: The number of ratings that were removed because a model was fitted to them.
        original_order: The index that restores the order in which the log's rows were read.
        share: The evaluated fraction of the log that the supplied propensities described.
        notes: The remarks on the population, for the output.
    """

    dataset: Dataset
    population: Population
    models: dict[str, ModelPredictions]
    catalog_models: dict[str, ModelPredictions]
    fitted_count: int
    original_order: Array | slice
    share: float
    notes: list[str]


def read_inputs(options: EvaluationOptions, components: EvaluationComponents) -> LogInputs:
    """Read the log, the predictions, the propensities and the random sample.

    Args:
        options: The arguments of `evaluate`.
        components: Supplies the source of the propensities. If it has a function of the user's,
            the log is sorted by user and item, so that the function sees a reproducible order.
    """
    id_maps = read_id_maps(options.user_ids, options.item_ids, options.read_options)
    sources = classify_sources(options.predictions)
    original_dataset = _read_log(sources, components.propensity_source, id_maps, options)
    dataset, excluded_count = remove_excluded_pairs(original_dataset)
    dataset, all_fitted_cells, fitted_count = exclude_fitted_cells(dataset, sources)
    model_sources = list_model_sources(sources, dataset, id_maps)

    catalog = build_catalog(
        dataset, model_sources, all_fitted_cells, options, components.has_plugins
    )
    sorted_rows = None
    if components.has_plugins:
        user, item = dataset.log.encode_ids(catalog.users, catalog.items)
        sorted_rows = np.lexsort([item, user])
        dataset = dataset.take_rows(sorted_rows)
    models = predict_catalog(sources, model_sources, dataset, catalog, options)
    if any(model.ranking_scores is not None for model in models.values()):
        _check_sample_is_in_population(dataset, catalog)

    dataset, share, share_notes = _condition_propensities(
        dataset, catalog, excluded_count + fitted_count, bool(all_fitted_cells), options
    )
    has_list = mark_users_with_lists(models.values(), catalog)
    subpopulation = select_subpopulation(dataset, original_dataset, catalog, has_list, options)
    dataset = subpopulation.restrict_dataset(dataset)
    if subpopulation.is_rated:
        dataset = condition_on_rated_ids(dataset)

    notes = [*subpopulation.notes, *share_notes]
    if excluded_count:
        notes.append(f"Left out: {format_count(excluded_count, 'row')} of the log, as excluded.")
    notes += describe_click_assumptions(dataset, subpopulation.population, share, options)
    for name, model in models.items():
        notes += describe_short_lists(name, model)
    population = _describe_excluded_cells(subpopulation.population, bool(dataset.exclusions))
    return LogInputs(
        dataset=dataset,
        population=population,
        models={
            name: add_rankings(
                subpopulation.restrict_model(model), options.ranking_metrics, population
            )
            for name, model in models.items()
        },
        catalog_models={name: subpopulation.restrict_rows(model) for name, model in models.items()},
        fitted_count=fitted_count,
        original_order=_find_original_order(sorted_rows, subpopulation.log_rows),
        share=share,
        notes=notes,
    )


def _condition_propensities(
    dataset: Dataset,
    catalog: Population,
    removed_count: int,
    has_fitted_cells: bool,
    options: EvaluationOptions,
) -> tuple[Dataset, float, list[str]]:
    """Return `dataset` with its evaluated rows' propensities, `LogInputs.share`, and notes."""
    propensities = dataset.propensities
    if not isinstance(propensities, JoinedValues):
        return dataset, 1, []  # Fitted propensities describe the evaluated rows.
    design = infer_held_out_design(
        len(dataset.log.values), removed_count, catalog, options.share or 1, has_fitted_cells
    )
    notes = []
    if design.share == 1 and design.fitted_ratio and not dataset.positives_only:
        design = infer_unstated_share(design, propensities.logged, catalog)
    elif options.share is None and (
        split_design := detect_whole_log_propensities(dataset, removed_count, catalog)
    ):
        design = split_design
        notes.append(
            f"The log and the excluded cells look like a random split, and the propensities like "
            f"those before it, so they were converted for --share {design.share:.3g}. If they are "
            f"those of entering this log, give --share 1."
        )
    if propensities.is_relative:
        design = design._replace(share=1)  # The weights are scaled to the population's size.
    propensities = condition_on_fitted_cells(propensities, design, catalog)
    return replace(dataset, propensities=propensities), design.share, notes


def _describe_excluded_cells(population: Population, has_exclusions: bool) -> Population:
    """Return `population` with an origin that counts its excluded cells."""
    if not len(population.excluded.user):
        return population
    cells = format_count(len(population.excluded.user), "cell")
    reason = "that are excluded" if has_exclusions else "that a model was fitted to"
    return population._replace(origin=f"{population.origin}, without the {cells} {reason}")


def _find_original_order(sorted_rows: Array | None, kept_rows: Array | None) -> Array | slice:
    """Return the index that undoes the permutation `sorted_rows` among its `kept_rows`."""
    if sorted_rows is None:
        return slice(None)
    return np.argsort(sorted_rows if kept_rows is None else sorted_rows[kept_rows])


def _read_log(
    sources: Sequence[ClassifiedSource],
    propensity_source: Source | WeightSource | None,
    id_maps: IdMaps | None,
    options: EvaluationOptions,
) -> Dataset:
    """Read the log with the tabular `sources` or, if there is no source, its prediction columns."""
    tabular_sources = select_tabular_sources(sources)
    dataset = read_dataset(
        options.log,
        options.read_options,
        None if sources and not tabular_sources else tabular_sources,
        propensity_source,
        options.random_sample,
        id_maps=id_maps,
        zero_allowed=options.floor is not None,
        positives_only=options.positives_only,
        threshold=options.threshold,
        exclude=options.exclude,
        factor_models=[source.factors for source in sources if isinstance(source, FactorSource)],
    )
    if not sources and not dataset.predictions:
        raise InputError(t"give {Parameter('predictions')}: a model's file, or a column of the log")
    if not options.positives_only:
        dataset.log.require_distinct_values()
    check_labels(dataset, options)
    check_metric_is_stated(dataset, options)
    return dataset


def _check_sample_is_in_population(dataset: Dataset, population: Population) -> None:
    """Reject a random sample with cells that a model of the whole population cannot predict."""
    sample = dataset.random_sample
    if sample is None:
        return
    user, item = sample.encode_ids(population.users, population.items)
    is_unknown = np.minimum(user, item) < 0
    if not is_unknown.any():
        return
    row = int(is_unknown.argmax())
    raise InputError(
        f"{sample.locate_row(row)}: {sample.describe_pair(row)} is not among the {population}, "
        f"nor are {is_unknown.sum() - 1:,} more of the random sample's cells. Ids are matched as "
        f"text, and the log's first row has {dataset.log.describe_pair(0)}. Correct the ids or, "
        f"if they are right, remove those rows."
    )
