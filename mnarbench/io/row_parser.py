"""Parsing delimited text that has one row on each line, in blocks and on all cores.

Each block is converted to numbers while it is in the CPU cache. Holding whole columns as text would
take twice the memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow import csv

from mnarbench._utils.parallel import open_executor
from mnarbench.io.arrow_columns import cast_plain_integers, get_chunks
from mnarbench.io.raw_table import ArrowColumn, ColumnTypes

_MIN_BLOCK_BYTES = 1 << 21
_MIN_BLOCK_BYTES_PER_FIELD = 100  # Each column of each block has a fixed cost.


@dataclass(frozen=True)
class RowParser:
    """The rows of `text` from the byte `offset` on, each with `field_count` fields."""

    text: bytes
    offset: int
    delimiter: str
    field_count: int

    def parse_columns(self, field_types: ColumnTypes) -> list[ArrowColumn]:
        """Parse the columns whose indices are the keys of `field_types`.

        A type is string, float64 or int32. An empty float64 is null. An int32 column is returned as
        text unless `cast_plain_integers` accepts all of it.

        Raises:
            pyarrow.ArrowInvalid: If a non-blank line is not one row, or a float64 is not a number.
        """
        parse_block = partial(self._parse_block, field_types)
        with open_executor(pa.cpu_count()) as executor:
            blocks = list(executor.map(parse_block, self._iter_blocks()))
        return [_concatenate_parts(parts) for parts in zip(*blocks, strict=True)]

    def _iter_blocks(self) -> Iterator[pa.Buffer]:
        """Yield blocks of whole lines.

        A block starts with the last line end of the previous one, because Arrow would drop a byte
        order mark at its start.
        """
        buffer = pa.py_buffer(self.text)
        min_size = max(_MIN_BLOCK_BYTES, _MIN_BLOCK_BYTES_PER_FIELD * self.field_count)
        start = self.offset
        while (line_end := self.text.find(b"\n", start + min_size, -1)) >= 0:
            yield buffer[start : line_end + 1]
            start = line_end
        yield buffer[start:]

    def _parse_block(self, field_types: ColumnTypes, block: pa.Buffer) -> list[ArrowColumn]:
        skipped_rows = []

        def handle_invalid_row(row: csv.InvalidRow) -> str:
            if not is_blank_line(row.text, self.delimiter):
                return "error"
            skipped_rows.append(row.number)
            return "skip"

        # Arrow's CSV reader would convert 007 to 7.
        column_types = {
            str(index): pa.string() if field_type == pa.int32() else field_type
            for index, field_type in field_types.items()
        }
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(
                column_names=list(map(str, range(self.field_count))),
                block_size=block.size + 1,
                use_threads=False,
            ),
            csv.ParseOptions(delimiter=self.delimiter, invalid_row_handler=handle_invalid_row),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=column_types,
                include_columns=list(column_types),
                null_values=[""],
            ),
        )
        line_count = _count_nonempty_lines(block) - len(skipped_rows)
        if table.num_rows != line_count:
            raise pa.ArrowInvalid(f"its {line_count:,} lines gave {table.num_rows:,} rows")

        columns = table.columns
        for position, field_type in enumerate(field_types.values()):
            if field_type == pa.int32():
                columns[position] = cast_plain_integers(columns[position]) or columns[position]
        return list(columns)


def is_blank_line(line: str, delimiter: str) -> bool:
    """Whether `line` has only white space and `delimiter`."""
    return not line.replace(delimiter, "").strip()


def _count_nonempty_lines(block: pa.Buffer) -> int:
    is_line_end = np.frombuffer(block, np.uint8) == ord("\n")
    has_unterminated_line = not is_line_end[-1]
    return int(np.count_nonzero(is_line_end[1:] > is_line_end[:-1])) + has_unterminated_line


def _concatenate_parts(parts: Sequence[ArrowColumn]) -> ArrowColumn:
    """Join the `parts` of one column. If only some are integers, those are text again."""
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.string()) for part in parts]
    chunks = [chunk for part in parts for chunk in get_chunks(part)]
    return pa.chunked_array(chunks, parts[0].type)
