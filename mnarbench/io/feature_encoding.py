"""Encoding one column of a feature table: as a number, or as an indicator for each category."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnarbench._utils.arrays import MAX_VALUE, Array
from mnarbench.errors import InputError
from mnarbench.io.arrow_columns import all_values_match, is_text
from mnarbench.io.columns import INDEX_NAME, normalize_column_name
from mnarbench.io.interactions import find_indices
from mnarbench.io.number_parsing import parse_numbers
from mnarbench.io.raw_table import NUMBER_PATTERN, ArrowColumn, RawTable

_MAX_CATEGORIES = 200
_POSTAL_CODE_NAMES = ("zip", "zipcode", "postcode", "postalcode")

# Patterns of the name of an Arrow type.
_TOKEN_LIST_TYPE = r"(large_)?list<\w+: (\w*string\w*|u?int\d+)>"
_UNSUPPORTED_TYPE = "<|time|date|binary"

# Patterns of a whole field.
_DATE_FIELD = r"\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{4}"
_NUMERIC_FIELD = rf"{NUMBER_PATTERN}|[-+−]?[\d.,]+"
_THOUSANDS_FIELD = r"[1-9]\d?\d?,\d{3}"
_ZERO_PADDED_FIELD = r"0\d+"
_POSTAL_CODE_FIELD = r"[0-9A-Z][0-9A-Z -]{4,9}"
_SPREADSHEET_ERROR_FIELD = r"#[A-Z/0]+[!?]|#{3,}|Err:\d+"


class UnusableColumnError(Exception):
    """A column that yields no feature and is skipped. The message is the reason."""


def encode_feature_column(table: RawTable, index: int, column: ArrowColumn, rows: Array) -> Array:
    """Return the features of a column, with a row for each id and no constant feature.

    Args:
        table: The feature table.
        index: The index of the column in `table`.
        column: Its values.
        rows: The row of each id, or -1 for an id that has none.

    Raises:
        UnusableColumnError: If the column yields no feature.
    """
    name = table.header[index].lower() if table.header else ""
    if table.header and re.fullmatch(INDEX_NAME, normalize_column_name(name)):
        raise UnusableColumnError("an index")
    if re.fullmatch(_TOKEN_LIST_TYPE, str(column.type)):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), "|")
    if (
        _is_text_matching(table, column, _DATE_FIELD)
        or name.endswith(":float_seq")
        or re.search(_UNSUPPORTED_TYPE, str(column.type))
    ):
        raise UnusableColumnError("neither a number nor a category")

    has_categorical_name = ":token" in name or normalize_column_name(name) in _POSTAL_CODE_NAMES
    if has_categorical_name or not _is_numeric_column(table, column):
        text = table.mask_missing_categories(column.cast(pa.string()))
        features = _encode_categories(text, rows, is_space_separated=name.endswith("_seq"))
    else:
        features = _encode_numbers(table, column, table.describe_column(index), rows)

    is_varying = np.ptp(features, axis=0) > 0
    if not is_varying.any():
        raise UnusableColumnError("it never varies")
    return features[:, is_varying]


def _is_text_matching(table: RawTable, column: ArrowColumn, pattern: str) -> bool:
    """Whether `column` is text, and each value that is not missing matches `pattern`."""
    return is_text(column) and all_values_match(table.mask_missing(column), pattern)


def _mark_matches(text: ArrowColumn, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(text, f"^({pattern})$"))


def _is_numeric_column(table: RawTable, column: ArrowColumn) -> bool:
    """Whether `column` is meant to hold numbers, so that any other value in it is an error."""
    if not is_text(column):
        return True
    text = table.mask_missing(column).drop_null()
    is_spreadsheet_error = pc.match_substring_regex(text, f"^({_SPREADSHEET_ERROR_FIELD})$")
    text = text.filter(pc.invert(is_spreadsheet_error))
    is_numeric = _mark_matches(text, _NUMERIC_FIELD)
    if not is_numeric.any() or _mark_matches(text, _ZERO_PADDED_FIELD).any():
        return False
    if is_numeric.all():
        return True
    if is_numeric.mean() <= 0.5 or _mark_matches(text, _POSTAL_CODE_FIELD).all():
        return False
    if is_numeric.mean() > 0.9 or np.count_nonzero(~is_numeric) == 1:
        return True
    # Categories such as 1, 2 and 3+ repeat, and so do their non-numeric labels.
    return len(pc.unique(text)) > min(len(text) / 2, _MAX_CATEGORIES)


def _encode_numbers(table: RawTable, column: ArrowColumn, description: str, rows: Array) -> Array:
    """Two features: the values, with their mean for a missing one, and an indicator of those."""
    # Whether the comma marks decimals or thousands, the scaled feature is the same.
    if _is_text_matching(table, column, _THOUSANDS_FIELD):
        column = pc.replace_substring(column, ",", "")
    row_values = parse_numbers(table, column, f"feature {description}")
    values = np.append(row_values, np.nan)[rows]  # The row -1 selects the NaN.
    is_too_large = np.abs(values) > MAX_VALUE
    if is_too_large.any():
        raise InputError(f"{table.locate_row(rows[is_too_large][0])}: {description} is too large")
    is_missing = np.isnan(values)
    mean = 0 if is_missing.all() else values[~is_missing].mean()
    return np.column_stack([np.where(is_missing, mean, values), is_missing])


def _encode_categories(text: ArrowColumn, rows: Array, is_space_separated: bool) -> Array:
    """An indicator for each category. A field may list several, and "missing" is one of them."""
    fields = text.take(pa.array(rows, mask=rows < 0)).fill_null("")
    separator = r"\s+" if is_space_separated else r" *\| *"
    token_lists = pc.split_pattern_regex(fields, separator)
    tokens = pc.list_flatten(token_lists)
    categories = pc.unique(tokens).sort()
    if len(categories) > _MAX_CATEGORIES:
        raise UnusableColumnError(
            f"{len(categories):,} categories, over the limit of {_MAX_CATEGORIES}"
        )
    codes = find_indices(tokens, categories)
    singleton_count = np.sum(np.bincount(codes) == 1)
    if len(rows) > 5 and singleton_count > 0.8 * len(codes):
        raise UnusableColumnError("its values hardly repeat")

    indicators = np.zeros((len(rows), len(categories)))
    indicators[np.asarray(pc.list_parent_indices(token_lists)), codes] = 1
    return indicators
