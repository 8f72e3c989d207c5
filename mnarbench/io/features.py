"""Reading the features of users or items as a matrix with a row for each id."""

import logging
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter, format_count, resolve_name
from mnarbench.io import columns
from mnarbench.io.arrow_columns import all_values_match, mark_blank_cells, mark_blank_rows
from mnarbench.io.feature_encoding import UnusableColumnError, encode_feature_column
from mnarbench.io.id_encoding import encode_id_column
from mnarbench.io.ids import find_first_id_candidates, parse_integer_ids
from mnarbench.io.interactions import find_indices
from mnarbench.io.number_parsing import parse_numbers
from mnarbench.io.options import ReadOptions
from mnarbench.io.population import Population
from mnarbench.io.raw_table import ArrowColumn, RawTable
from mnarbench.io.sources import Source, convert_matrix_columns_to_table, open_source

_logger = logging.getLogger(__name__)


def read_features(
    user_features: Source | None,
    item_features: Source | None,
    population: Population,
    options: ReadOptions,
) -> tuple[Array | None, Array | None]:
    """Return the feature matrices of the users and the items, each None if there are no features.

    Args:
        user_features: A table with an id column, or a matrix with a row for each user.
        item_features: The same for the items.
        population: Supplies the ids, in the order of the rows of the result.
        options: The options for parsing the sources.
    """
    return (
        _read_feature_matrix(user_features, "user", population, options),
        _read_feature_matrix(item_features, "item", population, options),
    )


class FeatureLabels(NamedTuple):
    """One feature of each id.

    Attributes:
        labels: Its text, or null where it is missing.
        numbers: Its values with NaN where it is missing, or None unless it is numeric.
    """

    labels: ArrowColumn
    numbers: Array | None


def read_feature_labels(
    source: Source, role: str, column_name: str, population: Population, options: ReadOptions
) -> FeatureLabels:
    """Read one column of a table of features.

    Args:
        source: A table with an id column, or a matrix with a row for each id.
        role: "user" or "item".
        column_name: The name or the number of the column.
        population: Supplies the ids, in the order of the result.
        options: The options for parsing `source`.
    """
    table, feature_columns, rows = _open_features(source, role, population, options)
    indices = columns.find_columns_by_name(table.header, column_name)
    if not indices and column_name.isdecimal():
        indices = [int(column_name) - 1]
    if not indices or indices[0] not in feature_columns:
        names = [
            table.header[index] if table.header else str(index + 1) for index in feature_columns
        ]
        resolve_name(column_name, names, f"feature of {table.name}:")
    column = feature_columns[indices[0]]
    if pa.types.is_nested(column.type):
        raise InputError(
            f"{table.name}: '{column_name}' holds lists, and not one value for each id"
        )
    text = column.cast(pa.string())
    all_labels = table.mask_missing(text)
    row_indices = pa.array(rows, mask=rows < 0)
    # A code such as 007 is a label.
    is_numeric = all_values_match(all_labels, r"[+-]?(0|[1-9]\d*)([.,]\d+)?([eE][+-]?\d+)?")
    if not is_numeric or all_labels.null_count == len(all_labels):
        return FeatureLabels(table.mask_missing_categories(text).take(row_indices), None)
    numbers = parse_numbers(table, column, "feature")
    return FeatureLabels(all_labels.take(row_indices), np.where(rows < 0, np.nan, numbers[rows]))


def _get_ids(population: Population, role: str) -> ArrowColumn:
    return population.users if role == "user" else population.items


def _open_features(
    source: Source, role: str, population: Population, options: ReadOptions
) -> tuple[RawTable, dict[int, ArrowColumn], Array]:
    """The table, its feature columns by index, and the row of each id of `population` or -1."""
    ids = _get_ids(population, role)
    table = convert_matrix_columns_to_table(
        open_source(source, f"the {role} features", options, [role]), options
    )
    feature_columns = dict(enumerate(table.read_all_columns()))
    id_index = _find_id_column(table, role, ids, feature_columns[0])
    if id_index is None:
        filled_rows = np.flatnonzero(~mark_blank_rows(list(feature_columns.values())))
        # A matrix has rows for the ids outside the population too.
        catalog = population.catalog
        catalog_ids = _get_ids(catalog, role)
        positions = _match_rows_by_position(
            table, role, catalog_ids, len(filled_rows), catalog.by_position
        )
        rows = filled_rows[positions[find_indices(ids, catalog_ids)]]
    else:
        rows = _match_rows_by_id(table, role, ids, feature_columns.pop(id_index))
    return table, feature_columns, rows


def _read_feature_matrix(
    source: Source | None, role: str, population: Population, options: ReadOptions
) -> Array | None:
    """The features of the users or the items of `population`, according to `role`."""
    if source is None:
        return None
    table, feature_columns, rows = _open_features(source, role, population, options)
    blocks = []
    exclusions = []
    for index, column in feature_columns.items():
        try:
            blocks.append(encode_feature_column(table, index, column, rows))
        except UnusableColumnError as reason:
            exclusions.append(f"{table.describe_column(index)} ({reason})")
    feature_count = sum(block.shape[1] for block in blocks)
    _log_summary(table.name, role, feature_count, rows, exclusions)
    if not blocks:
        return None
    return _scale_features(np.hstack([np.empty((len(rows), 0)), *blocks]))


def _scale_features(features: Array) -> Array:
    """Scale each column into [-1, 1], so that one penalty suits prices and indicators.

    Only a column whose range excludes 0 is shifted, so indicators stay sparse.
    """
    minimums = features.min(axis=0)
    maximums = features.max(axis=0)
    features -= np.where((minimums > 0) | (maximums < 0), minimums, 0)
    return np.asarray(features / np.abs(features).max(axis=0))


def _log_summary(
    source_name: str, role: str, feature_count: int, rows: Array, exclusions: list[str]
) -> None:
    features = format_count(feature_count, "feature")
    message = f"Read {source_name}: {features} of {len(rows):,} {role}s."
    if rows.min() < 0:
        message += f" No row for {np.sum(rows < 0):,} of them, whose values count as missing."
    if exclusions:
        message += f" Left out: {', '.join(exclusions)}."
    _logger.info(message)


def _find_id_column(
    table: RawTable, role: str, ids: ArrowColumn, first_column: ArrowColumn
) -> int | None:
    """The index of the id column, or None for a matrix of numbers with a row for each id."""
    if table.header:
        return _find_named_id_column(table, role)
    if not all(map(table.are_numbers_or_missing, table.samples)):
        return 0
    # A first column of numbers holds the ids if it has no duplicates and contains most of them.
    values = first_column.filter(~mark_blank_cells(first_column))
    if len(values) < 4 or len(pc.unique(values)) < len(values):
        return None
    is_contained = find_indices(ids, encode_id_column(values).labels) >= 0
    return 0 if is_contained.mean() > 0.5 else None


def _find_named_id_column(table: RawTable, role: str) -> int:
    selector = table.options.get_column_selector(role)
    index = columns.find_role_column(table, role, selector, is_binding=False)
    if index is not None:
        return index
    generic_id_columns = columns.find_columns_by_name(table.header, "id")
    if not generic_id_columns:
        raise InputError(
            t"{table.name} has no {role} column. Name it with {Parameter(f'{role}_column')}."
        )
    return generic_id_columns[0]


def _match_rows_by_position(
    table: RawTable, role: str, ids: ArrowColumn, row_count: int, require_equal_count: bool
) -> Array:
    """The row index of each of `ids`, which must number `row_count` rows from 0 or from 1."""
    if require_equal_count and row_count != len(ids):
        raise InputError(f"{table.name} has {row_count:,} rows, but there are {len(ids):,} {role}s")
    mismatch = f"{table.name}: its {row_count:,} rows do not fit the {role} ids"
    integer_ids = parse_integer_ids(ids)
    candidates = set() if integer_ids is None else find_first_id_candidates(integer_ids, row_count)
    if table.options.first_id is not None:
        candidates &= {table.options.first_id}
    if integer_ids is None or not candidates:
        raise InputError(f"{mismatch}. Add a column named {role}.")
    if len(candidates) > 1:
        raise InputError(t"{mismatch}. Say with {Parameter('first_id')} where they start.")
    return integer_ids - candidates.pop()


def _match_rows_by_id(
    table: RawTable, role: str, ids: ArrowColumn, id_column: ArrowColumn
) -> Array:
    """The row index of each of `ids` in `id_column`, or -1. Most of them must have a row."""
    row_ids = encode_id_column(id_column, f"{table.name}: the {role}").decode_rows()
    is_first_occurrence = find_indices(row_ids, row_ids) == np.arange(len(row_ids))
    is_duplicate = ~is_first_occurrence & ~mark_blank_cells(row_ids)
    if is_duplicate.any():
        row = int(is_duplicate.argmax())
        raise InputError(f"{table.locate_row(row)}: {role} '{row_ids[row]}' already has a row")

    rows = find_indices(ids, row_ids)
    is_absent = rows < 0
    if is_absent.mean() >= 0.5:
        raise InputError(
            f"{table.name} has no row for {is_absent.sum():,} of the {len(ids):,} {role}s, such as "
            f"'{ids[int(is_absent.argmax())]}'"
        )
    return rows
