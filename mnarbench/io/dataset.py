"""A log with its predictions, propensities, random sample and test set, joined by id."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeGuard

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError
from mnarbench.io import columns
from mnarbench.io.id_maps import IdMaps, attach_ids, attach_ids_unless_positional
from mnarbench.io.ids import check_id_spelling, label_matrices
from mnarbench.io.interactions import InteractionTable, UserItemData
from mnarbench.io.item_values import label_item_vector
from mnarbench.io.joined_propensities import (
    check_propensities,
    convert_weights,
    parse_propensity_method,
)
from mnarbench.io.joined_values import JoinedValues, join_table
from mnarbench.io.labels import (
    check_threshold,
    convert_sample_to_labels,
    convert_to_labels,
    is_labeled_already,
)
from mnarbench.io.lists import open_interaction_source
from mnarbench.io.log_columns import LogColumn, find_log_column
from mnarbench.io.options import ReadOptions
from mnarbench.io.pairs import read_clicks, read_pairs
from mnarbench.io.paths import is_path, split_column_selector, strip_compression_suffix
from mnarbench.io.reader import (
    TablesByModel,
    read_models,
    read_ratings,
    read_values,
    require_finite,
)
from mnarbench.io.sources import RawMatrix, Source, SourceOrModel, is_sparse_matrix
from mnarbench.io.weights import WeightSource

# The keys of a dataset's parts while they are read. A model's comes from `_format_model_key`.
_LOG = "log"
_SAMPLE = "sample"
_TEST = "test"
_PROPENSITY = "propensity"
_WEIGHT = "weight"

# The column of a designed sample, and its key in `InteractionTable.extra`.
INCLUSION_PROBABILITY = "inclusion_probability"


@dataclass(frozen=True)
class Dataset:
    """A log with the inputs that were joined to it.

    Attributes:
        log: The self-selected ratings.
        predictions: By model name, those that were read as a column, a table or a matrix.
        propensities: The supplied values, the name of a method that fits them, or None.
        random_sample: Ratings of cells that were drawn uniformly at random.
        test: The ratings of the test set.
        read_options: The options with which the files were parsed.
        positives_only: Whether the log has only clicks, each with the rating 1.
        exclusions: Tables of the pairs that are to leave the population.
    """

    log: InteractionTable
    predictions: dict[str, JoinedValues]
    propensities: JoinedValues | str | None
    random_sample: InteractionTable | None
    test: InteractionTable | None
    read_options: ReadOptions
    positives_only: bool = False
    exclusions: Sequence[InteractionTable] = ()

    @property
    def rating_range(self) -> tuple[float, float]:
        """The lowest and the highest rating of the log and the random sample."""
        tables = list(filter(None, [self.log, self.random_sample]))
        return min(table.min_value for table in tables), max(
            float(table.values.max()) for table in tables
        )

    @property
    def inclusion_probabilities(self) -> Array | None:
        """Those of the rows of the random sample, if it is a designed one."""
        if self.random_sample is None:
            return None
        return self.random_sample.extra.get(INCLUSION_PROBABILITY)

    @property
    def propensity_tables(self) -> list[InteractionTable]:
        """The table of the propensities as a list, which is empty if they have none."""
        if isinstance(self.propensities, JoinedValues) and self.propensities.table is not None:
            return [self.propensities.table]
        return []

    def take_rows(self, rows: Array) -> Dataset:
        """Return the dataset with only these `rows` of the log."""
        predictions = {name: values.take_rows(rows) for name, values in self.predictions.items()}
        propensities = self.propensities
        if isinstance(propensities, JoinedValues):
            propensities = propensities.take_rows(rows)
        log = self.log.take_rows(rows)
        return replace(self, log=log, predictions=predictions, propensities=propensities)

    def get_sample_predictions(self, model_name: str) -> Array | None:
        """Return a model's predictions for the random sample, or None unless it has them all."""
        if self.random_sample is None:
            return None
        table = self.predictions[model_name].table
        if table is None:
            values = self.random_sample.extra.get(_format_model_key(model_name))
        else:
            values = table.get_values_at(self.random_sample)
        if values is None or not np.isfinite(values).all():
            return None
        return values


def name_models(predictions: SourceOrModel | None) -> dict[str, SourceOrModel]:
    """Return each model's source by name.

    Args:
        predictions: None, one source, a list of sources, or a dictionary of them by name. A file
            is named by its stem, or by its full path if two models would share that stem.
    """
    if predictions is None:
        return {}
    if isinstance(predictions, Mapping):
        return {str(name): source for name, source in predictions.items()}
    sources = predictions if _is_source_list(predictions) else [predictions]
    full_names = [_get_full_name(source, number) for number, source in enumerate(sources, 1)]
    short_names = list(map(_get_short_name, sources, full_names, strict=True))
    sources_by_name = {}
    for source, short_name, full_name in zip(sources, short_names, full_names, strict=True):
        name = short_name if short_names.count(short_name) == 1 else full_name
        if name in sources_by_name:
            raise InputError(f"the predictions {name} are given twice")
        sources_by_name[name] = source
    return sources_by_name


def _is_source_list(predictions: SourceOrModel) -> TypeGuard[Sequence[SourceOrModel]]:
    """Whether `predictions` lists models, and not the values or the rows of one model."""
    if not isinstance(predictions, list | tuple):
        return False
    return not any(isinstance(element, int | float | list) for element in predictions)


def _get_full_name(source: SourceOrModel, model_number: int) -> str:
    """Return the path or column that `source` names, its `name` attribute, or "model N"."""
    name = source if is_path(source) else getattr(source, "name", None)
    if is_path(name) and name:
        return str(name)
    return f"model {model_number}"


def _get_short_name(source: SourceOrModel, full_name: str) -> str:
    """Return the column of FILE:COLUMN, the stem of FILE, or `full_name` for any other source."""
    path, column_name = split_column_selector(source)
    if is_path(path) and Path(path).exists():
        return column_name or strip_compression_suffix(path).stem
    return full_name


def read_dataset(
    source: Source,
    read_options: ReadOptions,
    predictions: Mapping[str, Source] | None,
    propensities: Source | WeightSource | None,
    random_sample: Source | None,
    test: Source | None = None,
    *,
    id_maps: IdMaps | None = None,
    zero_allowed: bool = False,
    positives_only: bool = False,
    threshold: float | None = None,
    exclude: Sequence[Source] = (),
    factor_models: Sequence[UserItemData] = (),
) -> Dataset:
    """Read a log and join the other sources to it.

    Args:
        source: The log.
        read_options: The options for parsing every file.
        predictions: Columns, tables or matrices by model name. An empty mapping selects the log's
            prediction columns, and None selects nothing. A source that stacks several models
            yields them all, under their own names.
        propensities: A source, a `WeightSource` or the name of a method. None selects the log's
            propensity column, if it has one.
        random_sample, test: Ratings of cells that were drawn at random.
        id_maps: The ids for the matrices that have none.
        zero_allowed: Whether a logged cell may have a propensity of 0.
        positives_only: Whether each row of the log is a click.
        threshold: The lowest rating of the log or the random sample that gets the label 1.
        exclude: Sources of the pairs that are to leave the population.
        factor_models: The other models, which can imply the ids of a vector along the items.
    """
    raw_log = open_interaction_source(source, "the log", read_options)
    model_sources = _select_model_sources(predictions, raw_log.header)
    if propensities is None:
        propensities = _find_propensity_column(raw_log.header)
    method = parse_propensity_method(propensities)

    value_sources = {_format_model_key(name): value for name, value in model_sources.items()}
    propensity_key = _PROPENSITY
    if isinstance(propensities, WeightSource):
        propensity_key = _WEIGHT
        propensities = propensities.source
    if propensities is not None and method is None:
        value_sources[propensity_key] = propensities

    log_columns = {}
    for key, value_source in value_sources.items():
        if (column := find_log_column(value_source, key, raw_log, source)) is not None:
            log_columns[key] = column
    if propensity_key in log_columns:
        log_columns[propensity_key].check_name(propensity_key, raw_log.name)
    extra_columns = {key: column.index_or_values for key, column in log_columns.items()}
    if positives_only:
        log, stacked_logs = read_clicks(
            raw_log, read_options, extra_columns, threshold, has_sample=random_sample is not None
        )
    else:
        log, stacked_logs = read_ratings(raw_log, read_options, extra_columns)

    model_tables = _read_model_tables(
        model_sources, log_columns, stacked_logs, read_options, id_maps
    )
    tables = {_LOG: log}
    tables |= {_format_model_key(name): table for name, table in model_tables.items() if table}
    if propensity_key in value_sources and propensity_key not in log_columns:
        description = f"the {propensity_key}"
        tables[propensity_key] = read_values(
            value_sources[propensity_key], description, propensity_key, read_options
        )
    if random_sample is not None:
        model_columns = {key: value_sources[key] for key in log_columns if key != propensity_key}
        tables[_SAMPLE] = _read_random_ratings(
            random_sample, "the random sample", read_options, model_columns
        )
    if test is not None:
        tables[_TEST] = _read_random_ratings(test, "the test", read_options, {})
    is_sparse_log = isinstance(raw_log, RawMatrix) and is_sparse_matrix(raw_log.values)
    is_in_map_order = log.users is None and (is_sparse_log or positives_only)
    attach_map_ids = attach_ids if is_in_map_order else attach_ids_unless_positional
    tables = {key: attach_map_ids(table, id_maps) for key, table in tables.items()}
    exclusions = _read_exclusions(exclude, read_options, id_maps)
    tables = _label_tables(tables | exclusions, read_options)

    log = tables[_LOG]
    attached_keys = {key for rows in (log, *stacked_logs.values()) for key in rows.extra}
    other_inputs = [*filter(None, model_tables.values()), *factor_models]
    for key in log_columns.keys() - attached_keys:
        name = str(value_sources[key]) if is_path(value_sources[key]) else key
        values = np.asarray(log_columns[key].index_or_values)
        tables[key] = label_item_vector(name, values, log, other_inputs, id_maps, read_options)
    for key in tables.keys() & {_SAMPLE, _TEST}:
        has_log_scale = not (positives_only or is_labeled_already(tables[key], threshold))
        _check_random_ratings(log, tables[key], compares_scales=has_log_scale)
    if threshold is not None:
        tables |= _convert_ratings_to_labels(tables, threshold, positives_only)

    log = tables[_LOG]
    joined_predictions = {
        name: _join_values(_format_model_key(name), tables, log_columns, positives_only)
        for name in model_tables
    }
    joined_propensities = None
    if propensity_key in value_sources:
        joined_propensities = _join_values(propensity_key, tables, log_columns)
        if propensity_key == _WEIGHT:
            joined_propensities = convert_weights(log, joined_propensities)
        else:
            check_propensities(log, joined_propensities, zero_allowed)
    return Dataset(
        log=replace(log, extra={}),
        predictions=joined_predictions,
        propensities=method or joined_propensities,
        random_sample=tables.get(_SAMPLE),
        test=tables.get(_TEST),
        read_options=read_options,
        positives_only=positives_only,
        exclusions=[tables[key] for key in exclusions],
    )


def read_models_without_log(
    read_options: ReadOptions,
    predictions: Mapping[str, Source],
    id_maps: IdMaps | None,
    exclude: Sequence[Source],
) -> Dataset:
    """Like `read_dataset`, with the same parameters, but the log of the result has no rows."""
    model_tables = _read_model_tables(predictions, {}, {}, read_options, id_maps)
    tables = {_format_model_key(name): table for name, table in model_tables.items() if table}
    exclusions = _read_exclusions(exclude, read_options, id_maps)
    tables = _label_tables(tables | exclusions, read_options)
    log = InteractionTable.without_rows()
    return Dataset(
        log=log,
        predictions={
            name: _join_values(_format_model_key(name), tables | {_LOG: log}, {})
            for name in model_tables
        },
        propensities=None,
        random_sample=None,
        test=None,
        read_options=read_options,
        exclusions=[tables[key] for key in exclusions],
    )


def _read_exclusions(
    sources: Sequence[Source], read_options: ReadOptions, id_maps: IdMaps | None
) -> dict[str, InteractionTable]:
    """Return the pairs of each source by key. A training matrix is in its library's order."""
    return {
        f"exclusion {index}": attach_ids(
            read_pairs(source, "the excluded pairs", read_options), id_maps
        )
        for index, source in enumerate(sources)
    }


def _convert_ratings_to_labels(
    tables: Mapping[str, InteractionTable], threshold: float, positives_only: bool
) -> dict[str, InteractionTable]:
    """Return the log and the random sample as labels. A log of clicks has labels already."""
    labels = {}
    if not positives_only:
        check_threshold(tables[_LOG].values, threshold)
        labels[_LOG] = convert_to_labels(tables[_LOG], threshold)
    if _SAMPLE in tables:
        labels[_SAMPLE] = convert_sample_to_labels(tables[_SAMPLE], threshold)
    return labels


def _format_model_key(model_name: str) -> str:
    return f"prediction '{model_name}'"


def _select_model_sources(
    predictions: Mapping[str, Source] | None, header: Sequence[str]
) -> Mapping[str, Source]:
    """Return `predictions` or, if that is an empty mapping, the prediction columns of `header`."""
    if predictions is None:
        return {}
    if predictions:
        return predictions
    return {header[index]: header[index] for index in columns.find_prediction_columns(header)}


def _find_propensity_column(header: Sequence[str]) -> str | None:
    indices = columns.find_columns_by_alias(header, _PROPENSITY, use_fallback_aliases=False)
    return header[indices[0]] if indices else None


def _read_model_tables(
    sources: Mapping[str, Source],
    log_columns: Mapping[str, LogColumn],
    stacked_logs: TablesByModel,
    read_options: ReadOptions,
    id_maps: IdMaps | None,
) -> dict[str, InteractionTable | None]:
    """Return each model's table, or None for a column of a log that stacks no models."""
    model_tables: dict[str, InteractionTable | None] = {}
    for source_name, source in sources.items():
        key = _format_model_key(source_name)
        if key in log_columns:
            column_name = log_columns[key].name
            tables = {
                model_name: replace(rows, values=rows.extra[key], extra={}, column=column_name)
                for model_name, rows in stacked_logs.items()
            }
        else:
            tables = read_models(source, f"the {key}", "prediction", read_options)
        if not tables:
            model_tables[source_name] = None
        # With several sources, the name of a stacked model starts with that of its source.
        prefix = f"{source_name}: " if len(sources) > 1 else ""
        for model_name, table in tables.items():
            name = prefix + model_name if len(tables) > 1 else source_name
            model_tables[name] = attach_ids(table, id_maps)
    has_stacked_models = bool(stacked_logs) or len(model_tables) != len(sources)
    if read_options.model_column is not None and not has_stacked_models:
        raise InputError(f"no file has several models in a column '{read_options.model_column}'")
    return model_tables


def _read_random_ratings(
    source: Source, description: str, read_options: ReadOptions, model_columns: Mapping[str, Source]
) -> InteractionTable:
    """Read a random sample or a test set, with those of the log's `model_columns` that it has."""
    raw_table = open_interaction_source(source, description, read_options)
    extra_columns = {}
    for key, column_name in model_columns.items():
        if not isinstance(column_name, str):
            continue
        if indices := columns.find_columns_by_name(raw_table.header, column_name):
            extra_columns[key] = indices[0]
    if indices := columns.find_columns_by_name(raw_table.header, INCLUSION_PROBABILITY):
        extra_columns[INCLUSION_PROBABILITY] = indices[0]
    ratings, _ = read_ratings(raw_table, read_options, extra_columns, is_log=False)
    if indices:
        _check_inclusion_probabilities(ratings)
    return ratings


def _check_inclusion_probabilities(sample: InteractionTable) -> None:
    probabilities = sample.extra[INCLUSION_PROBABILITY]
    is_valid = (probabilities > 0) & (probabilities <= 1)
    if not is_valid.all():
        row = int(is_valid.argmin())
        raise InputError(
            f"{sample.locate_row(row)}: the {INCLUSION_PROBABILITY} is {probabilities[row]:g}, "
            f"but must be above 0 and at most 1"
        )


def _label_tables(
    tables: Mapping[str, InteractionTable], read_options: ReadOptions
) -> dict[str, InteractionTable]:
    """Give ids to the matrices among `tables`."""
    labeled = label_matrices(list(tables.values()), read_options.first_id, tables.get(_TEST))
    return dict(zip(tables, labeled, strict=True))


def _check_random_ratings(
    log: InteractionTable, ratings: InteractionTable, compares_scales: bool
) -> None:
    """Reject `ratings` that copy `log`. If `compares_scales`, warn if they are on another scale."""
    check_id_spelling(log, ratings)
    has_same_length = len(ratings.values) == len(log.values)
    if has_same_length and (log.get_values_at(ratings) == ratings.values).all():
        raise InputError(f"{ratings.name} holds just the log's ratings, and none drawn at random")
    if not compares_scales:
        return
    for table, reference in ((log, ratings), (ratings, log)):
        is_below_range = table.values < reference.values.min()
        is_above_range = table.values > reference.values.max()
        if np.mean(is_below_range | is_above_range) > 0.5:
            message = "Most ratings of %s lie outside the range of %s. Are they on one scale?"
            logging.getLogger(__name__).warning(message, table.name, reference.name)
            return


def _join_values(
    key: str,
    tables: Mapping[str, InteractionTable],
    log_columns: Mapping[str, LogColumn],
    is_for_clicks: bool = False,
) -> JoinedValues:
    """Return the values of the part `key` for each row of the log.

    If they are predictions and `is_for_clicks`, those of long lists are NaN: only ranks count.
    """
    log = tables[_LOG]
    role = columns.get_role(key)
    missing_allowed = role == "prediction"  # Missing predictions can be filled later.
    if key in tables:
        table = tables[key]
        if is_for_clicks and len(log.values) < len(table.values) < math.prod(table.shape):
            require_finite(table, table.values, role, allow_missing=True)
            return JoinedValues(np.full(len(log.values), np.nan), table, table.column)
        return join_table(log, table, role, missing_allowed=missing_allowed)
    require_finite(log, log.extra[key], role, missing_allowed)
    return JoinedValues(log.extra[key], None, log_columns[key].name)
