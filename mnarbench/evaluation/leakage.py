"""Removing the ratings that a model was fitted to, or that the user excludes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.evaluation.sources import ClassifiedSource, FittedCells
from mnarbench.io.dataset import Dataset
from mnarbench.io.ids import check_id_spelling
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.joined_values import JoinedValues
from mnarbench.learners.export import mark_fitted_rows


def exclude_fitted_cells(
    dataset: Dataset, sources: Iterable[ClassifiedSource]
) -> tuple[Dataset, list[FittedCells], int]:
    """Remove from `dataset` every cell that a model of `sources` was fitted to.

    Returns:
        The remaining dataset, the fitted cells of each model that records them, and the number of
        the log's ratings that were removed. If that is all of them, the rest of the random sample
        is the new log.
    """
    original_log = dataset.log
    all_fitted_cells = []
    for source in sources:
        fitted_cells = source.read_fitted_cells()
        if fitted_cells is not None:
            dataset = _remove_cells(dataset, fitted_cells, source.name)
            all_fitted_cells.append(fitted_cells)
    removed_count = len(original_log.values)
    if dataset.log.name == original_log.name:
        removed_count -= len(dataset.log.values)
    return dataset, all_fitted_cells, removed_count


def remove_excluded_pairs(dataset: Dataset) -> tuple[Dataset, int]:
    """Return `dataset` without the rows in its `exclusions`, and the number that left its log."""
    row_count = len(dataset.log.values)
    for pairs in dataset.exclusions:
        check_id_spelling(dataset.log, pairs)
        log_rows = np.flatnonzero(np.isnan(pairs.get_values_at(dataset.log)))
        if not len(log_rows):
            raise InputError(
                t"{Parameter('exclude')} has every pair of {dataset.log.name}, so nothing remains. "
                t"Exclude the training set, and evaluate on other rows."
            )
        if len(log_rows) < len(dataset.log.values):
            dataset = dataset.take_rows(log_rows)
        if (sample := dataset.random_sample) is not None:
            sample_rows = np.flatnonzero(np.isnan(pairs.get_values_at(sample)))
            if not len(sample_rows):
                raise InputError(t"{Parameter('exclude')} has every pair of {sample.name}")
            dataset = replace(dataset, random_sample=sample.take_rows(sample_rows))
    return dataset, row_count - len(dataset.log.values)


def _remove_cells(dataset: Dataset, fitted_cells: FittedCells, model_name: str) -> Dataset:
    sample = None
    if dataset.random_sample is not None:
        sample_rows = _find_unfitted_rows(dataset.random_sample, fitted_cells)
        if len(sample_rows):
            sample = dataset.random_sample.take_rows(sample_rows)

    log_rows = _find_unfitted_rows(dataset.log, fitted_cells)
    if len(log_rows):
        return replace(dataset.take_rows(log_rows), random_sample=sample)

    tables = {name: joined.table for name, joined in dataset.predictions.items() if joined.table}
    is_uniform = dataset.inclusion_probabilities is None and not dataset.positives_only
    if sample is None or not is_uniform or len(tables) < len(dataset.predictions):
        raise InputError(
            t"{model_name} was fitted to every rating of {dataset.log.name}, so its error there "
            t"says nothing. Evaluate it on other ratings, such as those that train writes with "
            t"{Parameter('save_held_out')}."
        )
    # Only the sample remains. It serves as the log too, with uniform propensities.
    predictions = {
        name: JoinedValues(table.get_values_at(sample), table, table.column)
        for name, table in tables.items()
    }
    return replace(
        dataset, log=sample, predictions=predictions, propensities="uniform", random_sample=sample
    )


def _find_unfitted_rows(ratings: InteractionTable, fitted_cells: FittedCells) -> Array:
    return np.flatnonzero(~mark_fitted_rows(ratings, fitted_cells))
