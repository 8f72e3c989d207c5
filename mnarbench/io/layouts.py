"""Distinguishing a wide layout (a users × items matrix) from a long one (a row for each pair)."""

import re

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.io import columns
from mnarbench.io.paths import get_format_suffix
from mnarbench.io.raw_table import SAMPLE_SIZE, RawTable, is_number
from mnarbench.io.sources import RawMatrix
from mnarbench.io.times import MIN_UNIX_TIME

_MAX_STAR_RATING = 5


def is_text_matrix(table: RawTable, value_role: str, has_column_number: bool) -> bool:
    """Whether a table is delimited text in a wide layout.

    Args:
        table: The open table.
        value_role: The role of its values, such as "rating".
        has_column_number: Whether the user selected one of its columns by number.
    """
    if not table.separator:
        return False
    if table.header:
        return not has_column_number and _is_pivot_table(table, value_role)
    if get_format_suffix(table.name) == ".ascii":
        return True
    if table.column_count < 3:
        return value_role != columns.NO_VALUE or table.column_count < 2
    if has_column_number or not table.are_numbers_or_missing(table.samples[0] + table.samples[1]):
        return False

    values = np.array([list(map(_parse_sample_field, column)) for column in table.samples[:4]]).T
    if (values[:, :2] > np.floor(values[:, :2])).any():  # A fraction cannot be an id.
        return True
    if table.column_count <= 4:
        return False
    if table.column_count <= 20 and _could_start_with_ids(drop_index_column(values)):
        return False
    if value_role not in ("rating", columns.NO_VALUE) or table.column_count > 10:
        return True
    # A matrix of logged ratings has missing cells. Without any, a few columns are a long table
    # that needs a header.
    return _has_missing_markers(table) or bool((values < 0).any())


def is_long_array(matrix: RawMatrix, value_role: str, has_column_number: bool) -> bool:
    """Whether the columns of an array are user, item and value. Raises an error if ambiguous.

    Args:
        matrix: The open array.
        value_role: The role of its values, such as "rating".
        has_column_number: Whether the user selected one of its columns by number.
    """
    values = matrix.values
    if matrix.users is not None or not isinstance(values, np.ndarray):
        return False
    if has_column_number:
        return True
    row_count, column_count = values.shape
    if value_role == columns.NO_VALUE and column_count == 2:
        return True
    if column_count not in (3, 4) or row_count <= 4 or not _are_integers(values[:, :2]):
        return False
    max_id = np.abs(values[:, :2].astype(float)).max()
    if max_id <= _MAX_STAR_RATING:
        return False

    has_id_range = max_id > 2 * float(np.abs(values[:, 2]).max())
    if column_count == 3 and has_id_range:
        return True
    has_times = column_count == 4 and float(values[:, 3].min()) >= MIN_UNIX_TIME
    if column_count == 3 or has_times or (has_id_range and _could_start_with_ids(values)):
        raise InputError(
            t"{matrix.name}: its {column_count} columns could be {column_count} items, or start "
            t"with user, item and value. For a table, give {Parameter('rating_column', 3)} or "
            t"FILE:3, or name the columns. For a matrix, save it as text in a .ascii file, or with "
            t"`users` and `items` in a .npz file."
        )
    return False


def drop_index_column(values: Array) -> Array:
    """Drop the first column of `values` if it numbers over ten rows: no rating scale is so long."""
    if len(values) > 10 and values[0, 0] in (0, 1) and (np.diff(values[:, 0]) == 1).all():
        return values[:, 1:]
    return values


def _is_pivot_table(table: RawTable, value_role: str) -> bool:
    """Whether the header of `table` holds item ids, and its first column user ids."""
    corner, *item_ids = table.header
    if not item_ids or (corner and not columns.has_id_columns([corner], table.options, ["user"])):
        return False
    roles = ("user", "item", "rating" if value_role == columns.NO_VALUE else value_role)
    if any(columns.find_columns_by_alias(item_ids, role) for role in roles):
        return False
    if columns.find_columns_by_name(item_ids, table.options.get_column_selector("item")):
        return False
    user_ids = [field for field in table.samples[0] if field]
    if len(set(user_ids)) < len(user_ids):  # In a long table a user has many rows.
        return False
    if len(item_ids) > 3:
        return True
    # A few item ids must differ only in their numbers, as in item1 and item2. The last column may
    # be a total.
    id_templates = {re.sub(r"\d+", "0", item_id) for item_id in item_ids[:-1]}
    return len(id_templates) <= 1 and item_ids[0][-1:].isdigit()


def _parse_sample_field(field: str) -> float:
    """The number in `field`, or NaN for any other text, including Booleans."""
    if is_number(field) and not field.isalpha():
        return float(field.replace(",", "."))
    return np.nan


def _has_missing_markers(table: RawTable) -> bool:
    """Whether a marker is specified, or a sample field after the first two is 0 or missing."""
    if table.options.missing_value is not None:
        return True
    fields = {field.lower() for column in table.samples[2:] for field in column}
    return not fields.isdisjoint(["0", "0.0", *table.missing_markers])


def _are_integers(values: Array) -> bool:
    return bool(np.isfinite(values).all() and (values == np.rint(values)).all())


def _could_start_with_ids(values: Array) -> bool:
    """Whether the first two columns could be ids: integers that seldom repeat as a pair."""
    ids = values[:SAMPLE_SIZE, :2]
    if len(ids) <= 4 or not _are_integers(ids) or ids.min() < 0:
        return False
    if len(np.unique(ids, axis=0)) <= 0.8 * len(ids):
        return False
    exceeds_ratings = float(ids.max()) > max(_MAX_STAR_RATING, float(values[:, 2].max()))
    return exceeds_ratings or (len(ids) > 30 and ids.max() > 10)
