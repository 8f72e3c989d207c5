"""Reading saved predictions, which `train` scores on the test set beside its own models."""

from dataclasses import replace

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.evaluation.factor_predictions import predict_from_factors
from mnarbench.evaluation.function_predictions import predict_from_function
from mnarbench.evaluation.sources import (
    ClassifiedSource,
    FactorSource,
    FunctionSource,
    TabularSource,
    classify_source,
)
from mnarbench.evaluation.top_k_lists import is_lower_better
from mnarbench.io.dataset import Dataset
from mnarbench.io.ids import label_matrices
from mnarbench.io.interactions import InteractionTable, find_indices
from mnarbench.io.population import Population
from mnarbench.io.reader import read_models, require_finite
from mnarbench.io.sources import SourceOrModel
from mnarbench.learners.export import mark_fitted_rows

_MIN_RATINGS_FOR_ORDER_CHECK = 32


def read_saved_predictions(
    name: str, source: SourceOrModel, dataset: Dataset, only_ranks: bool = False
) -> dict[str, Array]:
    """Read a model's predictions for the test set, in any form that `evaluate` takes with ids.

    Args:
        name: The name of the model.
        source: A table, a matrix, factors, a function of two arrays of ids, or a trained model.
        dataset: The log and its test ratings.
        only_ranks: Whether all metrics rank items, so that ranks and distances are accepted.

    Returns:
        The predictions for the test ratings, under `name`. A table that stacks several models
        gives each under "`name`: model".
    """
    if dataset.test is None:
        raise InputError(
            t"saved predictions need {Parameter('test')}: they may have been fitted to any part "
            t"of the log"
        )
    test = dataset.test.drop_unused_ids()
    dataset = replace(dataset, test=test)
    classified_source = classify_source(name, source)
    match classified_source:
        case FactorSource():
            predictions = {name: _predict_with_factors(classified_source, dataset, test)}
        case FunctionSource():
            predictions = {name: _predict_with_function(classified_source, dataset, test)}
        case TabularSource():
            predictions = _read_table_predictions(classified_source, dataset, test, only_ranks)
    for model_name, values in predictions.items():
        _reject_copied_ratings(model_name, values, test)
    _reject_test_leakage(classified_source, dataset.log, test)
    return predictions


def _predict_with_factors(source: FactorSource, dataset: Dataset, test: InteractionTable) -> Array:
    factors = source.match_ids(dataset, id_maps=None).factors
    population = Population.from_data(test)
    for role, test_ids, factor_ids in (
        ("user", population.users, factors.users),
        ("item", population.items, factors.items),
    ):
        is_unknown = find_indices(test_ids, factor_ids) < 0
        if is_unknown.any():
            unknown_id = test_ids[int(is_unknown.argmax())]
            raise InputError(
                f"{source.name} has no factors for the {role} '{unknown_id}' of {test.name}"
            )
    test_dataset = _replace_log(dataset, test)
    return predict_from_factors(factors, test_dataset, population, fill=None).logged


def _predict_with_function(
    source: FunctionSource, dataset: Dataset, test: InteractionTable
) -> Array:
    test_dataset = _replace_log(dataset, test)
    population = Population.from_data(test)
    return predict_from_function(source.function, source.name, test_dataset, population).logged


def _replace_log(dataset: Dataset, test: InteractionTable) -> Dataset:
    """Return `dataset` with `test` as its log, so that the logged predictions are the test's."""
    return replace(dataset, log=test, random_sample=None)


def _read_table_predictions(
    source: TabularSource, dataset: Dataset, test: InteractionTable, only_ranks: bool
) -> dict[str, Array]:
    """Return the predictions for `test` of each model in `source`, with higher as better."""
    read_options = dataset.read_options
    description = f"the predictions '{source.name}'"
    tables = read_models(source.source, description, "prediction", read_options)
    predictions = {}
    for stacked_name, unlabeled_table in tables.items():
        table = label_matrices([unlabeled_table, dataset.log, test], read_options.first_id, test)[0]
        values = _get_test_values(table, test)
        if is_lower_better(table.name, table.column, only_ranks):
            values = -values
        model_name = f"{source.name}: {stacked_name}" if stacked_name else source.name
        predictions[model_name] = values
    return predictions


def _get_test_values(table: InteractionTable, test: InteractionTable) -> Array:
    """Return the value of `table` for each row of `test`. A missing one is an error."""

    def locate_row(row: int) -> str:
        return table.name  # The error lies in the predictions, and not in the test's file.

    values = table.get_values_at(test)
    require_finite(replace(test, locate_row=locate_row), values, "prediction")
    return values


def _reject_copied_ratings(model_name: str, predictions: Array, test: InteractionTable) -> None:
    """Raise `InputError` if `predictions` are the ratings of `test`, or a function of them."""
    # Sorted by rating, and descending among equal ratings, predictions never decrease only if they
    # are an increasing function of the ratings, such as their labels. In a tiny test set that can
    # be chance.
    steps = np.diff(predictions[np.lexsort((-predictions, test.values))])
    is_large_enough = len(predictions) >= _MIN_RATINGS_FOR_ORDER_CHECK
    is_monotonic = is_large_enough and steps.any() and steps.min() >= 0
    if is_monotonic or (predictions == test.values).all():
        raise InputError(
            f"{model_name} reproduces the ratings of {test.name}, and predicts nothing"
        )


def _reject_test_leakage(
    source: ClassifiedSource, log: InteractionTable, test: InteractionTable
) -> None:
    """Raise `InputError` if the model was fitted to cells of `test` that are not in `log`."""
    fitted_cells = source.read_fitted_cells()
    if fitted_cells is None:
        return
    is_unlogged = np.isnan(log.get_values_at(test))
    leaked_count = np.count_nonzero(mark_fitted_rows(test, fitted_cells) & is_unlogged)
    if leaked_count:
        raise InputError(
            t"{source.name} was fitted to {leaked_count:,} ratings of {test.name}, or its "
            t"settings or propensities were. If it was saved with {Parameter('sample_share')} or "
            t"{Parameter('validation_share')}, give the same shares and only its seed."
        )
