"""Parsing a column as numbers, with a decimal point or a decimal comma."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.io.arrow_columns import (
    all_values_match,
    cast_to_numpy,
    find_first_match,
    find_first_mismatch,
    is_text,
)
from mnarbench.io.raw_table import NUMBER_PATTERN, SAMPLE_SIZE, ArrowColumn, RawTable


def parse_numbers(table: RawTable, column: ArrowColumn, value_name: str) -> Array:
    """Convert a column to float64, with NaN for a missing value.

    Args:
        table: The table that supplies the options, and the location of each row.
        column: A column of `table`.
        value_name: The name of a value in messages, such as "rating".
    """
    if not is_text(column):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return cast_to_numpy(column, np.float64)
        raise InputError(
            f"{table.locate_row(0)}: the {value_name} is of type {column.type}, not a number"
        )
    if table.options.decimal != ",":
        with suppress(pa.ArrowInvalid):  # Fast path: plain numbers need no regular expression.
            values = cast_to_numpy(column, np.float64)
            if not _point_may_group_thousands(column, values):
                return values
    return _parse_formatted_numbers(table, column, value_name)


def has_decimal_point(table: RawTable, column_index: int) -> bool:
    """Whether the first fields of a column have a point that cannot group thousands.

    The plain numbers of such a column are unambiguous, so `parse_numbers` does not need their text.
    """
    fields = [field.strip() for field in table.samples[column_index]]
    if table.options.decimal == "," or any("," in field for field in fields):
        return False
    grouping_pattern = _build_grouping_pattern(".", ".")
    return not all(re.match(grouping_pattern, field) for field in fields)


def _parse_formatted_numbers(table: RawTable, column: ArrowColumn, value_name: str) -> Array:
    """Parse text that may have missing-value markers, commas, grouped thousands or Booleans."""
    text = pc.replace_substring(table.mask_missing(column), "−", "-")
    if table.options.decimal:
        text = _remove_thousands_marks(text, table.options.decimal)
    elif ambiguity := _find_ambiguous_mark(text, table.separator):
        mark, row = ambiguity
        raise InputError(
            t"{table.locate_row(row)}: the '{mark}' in the {value_name} '{column[row]}' could mark "
            t"thousands. Name the decimal mark with {Parameter('decimal')}."
        )

    with suppress(pa.ArrowInvalid):
        return cast_to_numpy(pc.replace_substring(text, ",", "."), np.float64)
    if all_values_match(text, "(?i:true|false|yes|no)"):
        is_true = pc.match_substring_regex(text, "(?i)^[ty]")
        return cast_to_numpy(is_true, np.float64)

    row = find_first_mismatch(text, NUMBER_PATTERN)
    if row < 0:  # The column mixes Booleans and numbers.
        row = find_first_match(text, "(?i)^[tfyn]")
    raise InputError(f"{table.locate_row(row)}: the {value_name} '{column[row]}' is not a number")


def _build_grouping_pattern(thousands_mark: str, decimal_mark: str) -> str:
    """The pattern of a field in which `thousands_mark` is absent or groups thousands."""
    grouped_number = rf"[+-]?[1-9]\d?\d?([{thousands_mark}]\d{{3}})+([{decimal_mark}]\d*)?"
    return rf"^([^{thousands_mark}]*|{grouped_number})$"


def _remove_thousands_marks(text: ArrowColumn, decimal_mark: str) -> ArrowColumn:
    """Remove the other mark. A field in which it is misplaced becomes "?", which fails to parse."""
    thousands_mark = "." if decimal_mark == "," else ","
    is_valid = pc.match_substring_regex(text, _build_grouping_pattern(thousands_mark, decimal_mark))
    return pc.if_else(is_valid, pc.replace_substring(text, thousands_mark, ""), "?")


def _point_may_group_thousands(text: ArrowColumn, values: Array) -> bool:
    """Whether there may be both 950 and 1.200. This spares most columns `_find_ambiguous_mark`."""
    if not all_values_match(text[:SAMPLE_SIZE], _build_grouping_pattern(".", ".")):
        return False
    return bool((values >= 100).any() and (values != np.floor(values)).any())


def _find_ambiguous_mark(text: ArrowColumn, separator: str) -> tuple[str, int] | None:
    """A point or comma that could mark decimals or thousands, and the first row that has it."""
    comma_row = find_first_match(text, ",")
    point_row = find_first_match(text, r"\.")
    if comma_row < 0 and point_row < 0:
        return None
    if comma_row >= 0 and point_row >= 0:
        return ",", comma_row

    mark = "," if comma_row >= 0 else "."
    has_three_digit_integer = find_first_match(text, r"^\d{3}$") >= 0
    # Locales that write a decimal comma separate their fields with semicolons.
    is_unexpected_comma = mark == "," and separator != ";"
    if not has_three_digit_integer and not is_unexpected_comma:
        return None
    if not all_values_match(text, _build_grouping_pattern(mark, mark)):
        return None
    return mark, max(comma_row, point_row)
