"""Operations on Arrow columns that the parsers share."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnarbench._utils.arrays import Array
from mnarbench.io.raw_table import ArrowColumn


def is_text(column: ArrowColumn) -> bool:
    """Whether `column` holds strings."""
    return column.type in (pa.string(), pa.large_string())


def get_chunks(column: ArrowColumn) -> list[pa.Array]:
    """Return the contiguous arrays that make up `column`."""
    if isinstance(column, pa.ChunkedArray):
        return list(column.chunks)
    return [column]


def find_first_match(text: ArrowColumn, pattern: str) -> int:
    """Return the index of the first value of `text` that contains a match of `pattern`, or -1."""
    return int(pc.index(pc.match_substring_regex(text, pattern), True).as_py())


def find_first_mismatch(text: ArrowColumn, pattern: str) -> int:
    """Return the index of the first non-null value that does not fully match `pattern`, or -1."""
    return int(pc.index(pc.match_substring_regex(text, f"^({pattern})$"), False).as_py())


def all_values_match(text: ArrowColumn, pattern: str) -> bool:
    """Whether each non-null value of `text` fully matches `pattern`."""
    return find_first_mismatch(text, pattern) < 0


def mark_blank_cells(column: ArrowColumn) -> Array:
    """Return a mask of the cells of `column` that are null, NaN or white space."""
    if is_text(column):
        return np.asarray(pc.match_substring_regex(column, r"^\s*$").fill_null(True))
    return np.asarray(pc.is_null(column, nan_is_null=True))


def mark_blank_rows(columns: list[ArrowColumn]) -> Array:
    """Return a mask of the rows that are blank in all `columns`."""
    return np.asarray(np.all([mark_blank_cells(column) for column in columns], axis=0))


def normalize_unicode(column: ArrowColumn) -> ArrowColumn:
    """Convert text to the Unicode form NFD, for comparison. Any other `column` is unchanged."""
    if not is_text(column):
        return column
    is_ascii = pc.all(pc.string_is_ascii(column), min_count=0).as_py()
    if is_ascii:
        return column
    return pc.utf8_normalize(column, "NFD")


def cast_to_numpy(column: ArrowColumn, dtype: type[np.number]) -> Array:
    """Cast `column` to `dtype` chunk by chunk, so that a long column is not held twice.

    Only a cast to float64 may round. Any other lossy cast raises `pyarrow.ArrowInvalid`.
    """
    result: Array = np.empty(len(column), dtype)
    arrow_type = pa.from_numpy_dtype(dtype)
    start = 0
    for chunk in get_chunks(column):
        result[start : start + len(chunk)] = chunk.cast(arrow_type, safe=dtype is not np.float64)
        start += len(chunk)
    return result


def cast_plain_integers(text: ArrowColumn) -> ArrowColumn | None:
    """Cast `text` without nulls to int32. None if a cast back would differ, as for 007 or 0x7."""
    integer_chunks = []
    for chunk in get_chunks(text):
        if not len(chunk):
            continue
        # Arrow accepts hexadecimal numbers, and takes long to reject many words.
        characters = np.frombuffer(chunk.buffers()[-1] or b"", np.uint8)
        if characters.max(initial=0) > ord("9"):
            return None
        try:
            integers = chunk.cast(pa.int32())
        except pa.ArrowInvalid:
            return None
        # 007 is longer than 7, so the total length reveals zero padding without comparing each id.
        if _count_digits(np.asarray(integers)) != pc.sum(pc.binary_length(chunk)).as_py():
            return None
        integer_chunks.append(integers)
    return pa.chunked_array(integer_chunks, pa.int32())


def _count_digits(integers: Array) -> int:
    """The total number of decimal digits of `integers`. A negative one counts as one digit."""
    digit_count = len(integers)
    for exponent in range(1, len(str(integers.max()))):
        digit_count += int(np.count_nonzero(integers >= 10**exponent))
    return digit_count
