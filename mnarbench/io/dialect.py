"""Detecting the separator, the header and the first row of delimited text from its first lines."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mnarbench.errors import InputError, format_count
from mnarbench.io.columns import has_id_columns
from mnarbench.io.options import ReadOptions
from mnarbench.io.raw_table import count_numbers, is_number

_SEPARATORS = ("\t", ";", ",", "|", "::", " ")  # In a tie, the earlier one is selected.

# The fields of each non-empty line, by its index from 0.
type _RowsByLine = dict[int, list[str]]


class Dialect(NamedTuple):
    """The structure of delimited text.

    Attributes:
        separator: The field separator. " " stands for any run of spaces and tabs.
        header: The column names, or [] if there are none.
        sample_rows: The fields of the first data rows.
        body_start: The index of the first line below the header and any titles.
        has_index_column: Whether the first column is an index, which is skipped.
    """

    separator: str
    header: list[str]
    sample_rows: list[list[str]]
    body_start: int
    has_index_column: bool = False


def split_line(line: str, separator: str) -> list[str]:
    """Split `line` at `separator` into fields, without their quotes and padding."""
    if separator == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return [field.strip() for field in line.split(separator)]
    boundary = re.escape(separator)
    quoted_field = r' *"((?:[^"]++|"")*+)(?:" *|$)'
    bare_field = "(.*?)"
    pattern = f"{boundary}(?:{quoted_field}|{bare_field})(?={boundary}|$)"
    return ["".join(groups).strip() for groups in re.findall(pattern, separator + line)]


def create_field_count_error(
    file_name: str, line_number: int, field_count: int, expected_count: int
) -> InputError:
    """Return the error for a line, numbered from 1, whose fields are too many or too few."""
    fields = format_count(field_count, "field")
    return InputError(f"{file_name}, line {line_number}: {fields}, not {expected_count}")


def detect_dialect(
    file_name: str, lines: list[str], options: ReadOptions, id_roles: Sequence[str]
) -> Dialect:
    """Detect the dialect of a text file.

    Args:
        file_name: The name of the file, for messages.
        lines: Its first lines.
        options: The options, which may name the id columns.
        id_roles: The roles of its id columns. A line that names them all is the header.
    """
    rows_by_separator = {separator: _split_lines(lines, separator) for separator in _SEPARATORS}
    for (line_index, line), separator in itertools.product(enumerate(lines), _SEPARATORS):
        header = split_line(line.lstrip("# "), separator)  # NumPy writes its header as a comment.
        if not has_id_columns(header, options, id_roles):
            continue
        body_rows = _select_rows_from(rows_by_separator[separator], line_index + 1)
        if not body_rows or _header_fits_rows(header, list(body_rows.values()), separator):
            return _build_dialect_with_header(file_name, separator, header, line_index, body_rows)

    separator = _select_separator(rows_by_separator)
    return _infer_dialect(file_name, separator, lines, rows_by_separator[separator], options)


def _split_lines(lines: list[str], separator: str) -> _RowsByLine:
    rows = (split_line(line, separator) for line in lines)
    return {line_index: row for line_index, row in enumerate(rows) if any(row)}


def _select_rows_from(rows: _RowsByLine, start: int) -> _RowsByLine:
    return {line_index: row for line_index, row in rows.items() if line_index >= start}


def _header_fits_rows(header: list[str], rows: list[list[str]], separator: str) -> bool:
    if len(header) <= 1 or not any(len(row) - len(header) in (0, 1) for row in rows):
        return False
    # The title "Ratings by user and item" names the ids too, but has no numbers below it.
    return separator != " " or any(map(is_number, rows[0]))


def _select_separator(rows_by_separator: dict[str, _RowsByLine]) -> str:
    """The separator that splits the most lines to one width, and into the most numbers."""
    scores = {}
    for separator, rows in rows_by_separator.items():
        table_rows = _select_table_rows(rows).values()
        scores[separator] = sum((len(row) > 1) + count_numbers(row[:20]) for row in table_rows)
    # " " splits at tabs too, so in a tab-separated table the spaces within fields would compete.
    if any(len(row) > 2 for row in _select_table_rows(rows_by_separator["\t"]).values()):
        del scores[" "]
    return max(scores, key=scores.__getitem__)


def _select_table_rows(rows: _RowsByLine) -> _RowsByLine:
    """The rows of the most frequent width, except for titles that a spreadsheet padded to it."""
    width_counts = Counter(len(row) for row in rows.values() if len(row) > 1)
    _, table_width = max(((count, width) for width, count in width_counts.items()), default=(0, 1))
    return {
        line_index: row
        for line_index, row in rows.items()
        if len(row) == table_width and (table_width == 1 or any(row[1:]))
    }


def _infer_dialect(
    file_name: str, separator: str, lines: list[str], rows: _RowsByLine, options: ReadOptions
) -> Dialect:
    """The data start at the first row with a number, and a row of their width above is a header."""
    if not rows:
        raise InputError(f"{file_name} is empty")
    table_rows = _select_table_rows(rows)
    if not table_rows:
        raise InputError(f"{file_name} has no table")
    data_rows = {index: row for index, row in table_rows.items() if any(map(is_number, row))}
    if 2 * len(data_rows) < len(table_rows):  # A table of features may have no numbers.
        data_rows = table_rows

    data_start = min(data_rows)
    header_index = max((index for index in table_rows if index < data_start), default=None)
    if len(data_rows) > 1 and (
        _starts_with_pivot_header(data_rows, options)
        or _starts_with_column_numbers(file_name, data_rows)
    ):
        header_index = data_start

    table_start = data_start if header_index is None else header_index
    for line_index, row in rows.items():
        # A line of mostly numbers is not a title, but a row with a field too many or too few.
        is_numeric = count_numbers(row) > max(1, len(row) / 2)
        if line_index < table_start and is_numeric and not lines[line_index].startswith("#"):
            expected_count = len(data_rows[data_start])
            raise create_field_count_error(file_name, line_index + 1, len(row), expected_count)

    if header_index is None:
        sample_rows = _select_rows_from(table_rows, data_start)
        return Dialect(separator, [], list(sample_rows.values()), data_start)
    body_rows = _select_rows_from(rows, header_index + 1)
    header = rows[header_index]
    return _build_dialect_with_header(file_name, separator, header, header_index, body_rows)


def _starts_with_pivot_header(rows: _RowsByLine, options: ReadOptions) -> bool:
    """Whether the first row holds item ids, after a first field that is empty or names the user."""
    first_row, second_row, *_ = rows.values()
    if not second_row[0]:
        return False
    has_empty_corner = not first_row[0] and len(set(first_row)) == len(first_row) > 4
    return has_empty_corner or has_id_columns(first_row[:1], options, ["user"])


def _starts_with_column_numbers(file_name: str, rows: _RowsByLine) -> bool:
    """Whether the first row is the header 0, 1, 2, … that pandas writes for unnamed columns."""
    first_row, *other_rows = rows.values()
    has_index_column = not first_row[0]
    names = first_row[1:] if has_index_column else first_row
    if len(names) < 3 or not _is_integer_sequence(names, start=0):
        return False
    if len(names) > 4 or has_index_column or all("." in row[2] for row in other_rows):
        return True

    # In a sorted log, the row is user 0's rating of item 1.
    pairs = [[int(field) for field in row[:2] if field.isdecimal()] for row in rows.values()]
    if pairs == sorted(pairs) and pairs[0] != pairs[1]:
        return False
    raise InputError(
        f"{file_name}, line {min(rows) + 1}: this could be a rating, or the numbers of the "
        f"columns. Put a header above it, or replace it with one."
    )


def _is_integer_sequence(fields: list[str], start: int, prefix: str = "") -> bool:
    """Whether `fields` are consecutive integers from `start`, each after `prefix`."""
    return all(field == f"{prefix}{number}" for number, field in enumerate(fields, start))


def _build_dialect_with_header(
    file_name: str, separator: str, header: list[str], header_index: int, body_rows: _RowsByLine
) -> Dialect:
    if not body_rows:
        raise InputError(f"{file_name} has a header but no rows")
    header = _pad_header(header, list(body_rows.values()), separator)
    sample_rows = [row for row in body_rows.values() if len(row) == len(header)]
    if not sample_rows:
        line_index = min(body_rows)
        field_count = len(body_rows[line_index])
        raise create_field_count_error(file_name, line_index + 1, field_count, len(header))

    if _is_generated_header(header):
        return Dialect(separator, [], sample_rows, header_index + 1, header[0] == "")
    return Dialect(separator, header, sample_rows, header_index + 1)


def _pad_header(header: list[str], rows: list[list[str]], separator: str) -> list[str]:
    """Add an empty name if each row has one more field: a trailing empty one, or a row name."""
    if not all(len(row) == len(header) + 1 for row in rows):
        return header
    if not any(row[-1] for row in rows):  # Each line ends with a separator.
        return [*header, ""]

    # R writes no name for its column of row names.
    first_fields = [row[0] for row in rows]
    are_distinct = len(set(first_fields)) == len(rows) > 1
    are_row_numbers = any(_is_integer_sequence(first_fields, start) for start in (0, 1))
    if are_distinct and (are_row_numbers or separator != ","):
        return ["", *header]
    return header


def _is_generated_header(header: list[str]) -> bool:
    """Whether pandas (0, 1, …) or R (V1, V2, …) generated the names, so that they mean nothing."""
    has_index_column = header[0] == ""
    names = header[1:] if has_index_column else header
    if _is_integer_sequence(names, start=1, prefix="V"):
        return True
    could_be_item_ids = has_index_column and len(header) > 5
    return _is_integer_sequence(names, start=0) and not could_be_item_ids
