"""Delimited text. The first lines determine the dialect, which Arrow then applies strictly."""

import io
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from mnarbench.errors import InputError
from mnarbench.io.compression import read_utf8
from mnarbench.io.dialect import Dialect, create_field_count_error, detect_dialect, split_line
from mnarbench.io.options import ReadOptions
from mnarbench.io.quotes import LINE_BREAK, join_quoted_lines, normalize_quotes
from mnarbench.io.raw_table import (
    NUMBER_PATTERN,
    SAMPLE_SIZE,
    ArrowColumn,
    ColumnTypes,
    RawTable,
    all_fields_match,
)
from mnarbench.io.row_parser import RowParser, is_blank_line


def open_text_table(path: Path, options: ReadOptions, id_roles: Sequence[str]) -> RawTable:
    """Open the table in a text file.

    Args:
        path: The file, which may be compressed.
        options: The options for parsing it.
        id_roles: The roles of the id columns that its header should name.
    """
    text = read_utf8(path, options.encoding)
    sample_text = "\n".join(itertools.islice(_iter_lines(text), SAMPLE_SIZE))
    lines = join_quoted_lines(sample_text).split("\n")
    if lines[0].startswith("%%MatrixMarket"):
        raise InputError(f"{path} is a Matrix Market file, so its name must end in .mtx")

    dialect = detect_dialect(str(path), lines, options, id_roles)
    skipped_lines = lines[: dialect.body_start]
    reader = _TextReader(path, options.encoding, text, dialect, skipped_lines)

    samples = [list(column) for column in zip(*dialect.sample_rows, strict=True)]
    if dialect.has_index_column:
        del samples[0]
    if not dialect.header and len(samples) in (4, 5) and not any(samples[-1]):
        del samples[-1]  # Each line ends with a separator.
    filled_line_count = sum(any(split_line(line, dialect.separator)) for line in skipped_lines)
    return RawTable(
        name=str(path),
        header=dialect.header,
        samples=samples,
        reader=reader,
        locate_row=reader.locate_row,
        options=options,
        separator=dialect.separator,
        title_line_count=filled_line_count - bool(dialect.header),
    )


class _TextReader:
    """Reads the columns of a text file, and finds the line of a row.

    The text is large, so it is released on its first use. A message reads the file again.
    """

    def __init__(
        self, path: Path, encoding: str, text: bytes, dialect: Dialect, skipped_lines: list[str]
    ) -> None:
        self._path = path
        self._encoding = encoding
        self._cached_text: bytes | None = text
        self._separator = dialect.separator
        self._delimiter = "\t" if dialect.separator == "::" else dialect.separator
        self._first_column = int(dialect.has_index_column)
        self._field_count = len(dialect.sample_rows[0])
        self._is_numeric = [
            all_fields_match(NUMBER_PATTERN, column)
            for column in zip(*dialect.sample_rows, strict=True)
        ]
        self._skipped_line_count = sum(1 + line.count(LINE_BREAK) for line in skipped_lines)

    def read_columns(
        self, indices: Sequence[int], numeric_types: ColumnTypes = frozendict()
    ) -> list[ArrowColumn]:
        """Parse the columns at `indices`, as text or with their `numeric_types`."""
        text, body_offset = self._load_normalized_text()
        parser = RowParser(text, body_offset, self._delimiter, self._field_count)
        # Fields are read as strings, so that 007 keeps its zeros and NA can be an id.
        field_types = {self._first_column + index: pa.string() for index in indices}
        if numeric_types:
            overrides = {
                self._first_column + index: numeric_types[index] for index in numeric_types
            }
            with suppress(pa.ArrowInvalid):
                return parser.parse_columns(field_types | overrides)
        try:
            return parser.parse_columns(field_types)
        except pa.ArrowInvalid as error:
            for _ in self._iter_line_numbers(text):  # This raises an error that names the line.
                pass
            raise InputError(f"{self._path} cannot be parsed: {error}") from None

    def locate_row(self, row: int) -> str:
        """Return the file and line of the row at index `row`."""
        text, _ = self._load_normalized_text()
        line_number = next(itertools.islice(self._iter_line_numbers(text), row, None))
        return f"{self._path}, line {line_number}"

    def _load_normalized_text(self) -> tuple[bytes, int]:
        """The text with one line for each row, and the byte offset of the first row."""
        text = self._cached_text or read_utf8(self._path, self._encoding)
        self._cached_text = None
        text = _normalize_separators(text, self._separator)
        body_offset = 0
        for _ in range(self._skipped_line_count):
            body_offset = text.find(b"\n", body_offset) + 1
        return normalize_quotes(text, body_offset, self._delimiter, self._is_numeric), body_offset

    def _iter_line_numbers(self, text: bytes) -> Iterator[int]:
        """Yield the line number of each row, or raise at an invalid one. This is slow."""
        line_number = self._skipped_line_count + 1
        for line in itertools.islice(_iter_lines(text), self._skipped_line_count, None):
            field_count = len(split_line(line, self._delimiter))
            if line and field_count == self._field_count:
                yield line_number
            elif not is_blank_line(line, self._delimiter):
                raise create_field_count_error(
                    str(self._path), line_number, field_count, self._field_count
                )
            line_number += 1 + line.count(LINE_BREAK)


def _iter_lines(text: bytes) -> Iterator[str]:
    return (line.decode().removesuffix("\n") for line in io.BytesIO(text))


def _normalize_separators(text: bytes, separator: str) -> bytes:
    """Reduce each separator to one character: Arrow cannot split at :: or at a run of spaces."""
    if separator == "::":
        return text.replace(b"::", b"\t")
    if separator == " ":
        text = text.replace(b"\t", b" ")
        while b"  " in text:
            text = text.replace(b"  ", b" ")
        return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    if b" " in text and b'"' in text:  # Arrow does not recognize a quote after a space.
        return re.sub(f'[{separator}] +"'.encode(), f'{separator}"'.encode(), text)
    return text
