"""A table whose header is known, but whose columns are not parsed yet."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from mnarbench.io.options import ReadOptions

type ArrowColumn = pa.Array | pa.ChunkedArray
type ColumnTypes = Mapping[int, pa.DataType]  # by column index
# Maps a row index to its location in the source, as in "log.csv, line 7".
type RowLocator = Callable[[int], str]

SAMPLE_SIZE = 60  # The number of leading rows from which a layout is inferred.
NUMBER_PATTERN = r"(?i:[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|true|false|yes|no)"
_MISSING_MARKERS = ("", "na", "n/a", "nan", "null", "none", "#n/a")


class ColumnReader(Protocol):
    """The storage behind a `RawTable`: a text file, or columns in memory."""

    def read_columns(
        self, indices: Sequence[int], numeric_types: ColumnTypes = frozendict()
    ) -> list[ArrowColumn]:
        """Read only the columns at `indices`.

        A column of text may be returned with its type in `numeric_types`, which is int32 or
        float64, if all its fields are plain numbers of that type.
        """


@dataclass(frozen=True)
class RawTable:
    """A table that is open but not yet parsed.

    Attributes:
        name: The name of the source, for messages.
        header: The column names, or [] if the table has none.
        samples: For each column, its first fields as text.
        reader: Reads whole columns.
        locate_row: Maps a row index to its location in the source.
        options: The options for parsing the fields.
        separator: The field separator of delimited text, and otherwise "".
        title_line_count: The number of non-empty lines above the table.
    """

    name: str
    header: list[str]
    samples: list[list[str]]
    reader: ColumnReader
    locate_row: RowLocator
    options: ReadOptions
    separator: str = ""
    title_line_count: int = 0

    @property
    def column_count(self) -> int:
        """The number of columns."""
        return len(self.samples)

    @property
    def missing_markers(self) -> list[str]:
        """The strings that mark a missing value, in lower case."""
        if math.isnan(self.options.missing_number):
            return [*_MISSING_MARKERS, str(self.options.missing_value).lower()]
        return list(_MISSING_MARKERS)

    def read_all_columns(self) -> list[ArrowColumn]:
        """Read every column."""
        return self.reader.read_columns(range(self.column_count))

    def describe_column(self, index: int) -> str:
        """Return the quoted name of the column at `index` or, without a header, its number."""
        if self.header:
            return f"'{self.header[index]}'"
        return f"column {index + 1}"

    def are_numbers_or_missing(self, fields: Iterable[str]) -> bool:
        """Whether each of `fields` is a number or a missing-value marker."""
        markers = self.missing_markers
        return all(is_number(field) or field.lower() in markers for field in fields)

    def mask_missing(self, text: ArrowColumn) -> ArrowColumn:
        """Trim the white space of `text`, and replace each missing-value marker with null."""
        return _mask_markers(text, self.missing_markers)

    def mask_missing_categories(self, text: ArrowColumn) -> ArrowColumn:
        """Like `mask_missing`, for a `text` of categories, in which NA and None are values.

        Only an empty field and the option `missing_value` are missing.
        """
        marker = self.options.missing_value
        is_text_marker = marker is not None and math.isnan(self.options.missing_number)
        return _mask_markers(text, ["", str(marker).lower()] if is_text_marker else [""])


def _mask_markers(text: ArrowColumn, markers: list[str]) -> ArrowColumn:
    trimmed = pc.utf8_trim_whitespace(text)
    is_missing = pc.is_in(pc.utf8_lower(trimmed), pa.array(markers))
    return pc.if_else(is_missing, None, trimmed)


def is_number(field: str) -> bool:
    """Whether `field` is a number, or a Boolean word that stands for 0 or 1."""
    return re.fullmatch(NUMBER_PATTERN, field) is not None


def count_numbers(fields: Iterable[str]) -> int:
    """Count the `fields` for which `is_number` holds."""
    return sum(map(is_number, fields))


def all_fields_match(pattern: str, fields: Sequence[str]) -> bool:
    """Whether any of `fields` is non-empty, and all the non-empty ones match `pattern`."""
    return any(fields) and all(re.fullmatch(pattern, field) for field in fields if field)
