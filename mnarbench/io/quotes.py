"""Quotes in delimited text: line breaks within a quoted field, and quotes that are never closed.

A CSV parser takes all lines between two stray quotes for one field, without an error. So the
fields that do not close on their own line are classified here, before the text is parsed.
"""

import re
from collections.abc import Sequence

import numpy as np

from mnarbench.io.raw_table import NUMBER_PATTERN

LINE_BREAK = "\v"  # Replaces a line break within quotes, so that each row is one line.
_MAX_COMPARED_COLUMNS = 50
_SCAN_BYTES = 1 << 18


def join_quoted_lines(text: str) -> str:
    """Join the lines of each quoted field in `text`, whose delimiter is not known yet."""
    quoted_field = r'(?<![^,;|\t\n])"(?:[^"]++|"")*+"(?![^,;|\t\n])'
    return re.sub(quoted_field, _replace_line_breaks, text)


def _replace_line_breaks(field: re.Match[str]) -> str:
    return field[0].replace("\n", LINE_BREAK)


def normalize_quotes(text: bytes, offset: int, delimiter: str, is_numeric: Sequence[bool]) -> bytes:
    """Put each row on one line, and escape the quotes that are literal text.

    An opening quote is literal if it is never closed, or if the field would merge several rows.

    Args:
        text: A table, in UTF-8.
        offset: The start of the first row. The text before it is left as it is.
        delimiter: The character between fields.
        is_numeric: For each column, whether it holds numbers. This distinguishes a row from text.
    """
    if not _has_open_quote(text, offset, delimiter):
        return text
    row_pattern = _compile_row_pattern(delimiter, is_numeric)
    quoted_field = re.compile(rf'"(?:[^"]++|"")*+" *(?![^{delimiter}\n])'.encode())
    bare_field = re.compile(rf"[^{delimiter}\n]*+".encode())
    opening_quote = re.compile(rf'"(?<![^{delimiter}\n]")'.encode())

    parts = [text[:offset]]
    position = offset
    while opening := opening_quote.search(text, position):
        start = opening.start()
        parts.append(text[position:start])
        field = quoted_field.match(text, start)
        if field and not _merges_rows(field, row_pattern):
            parts.append(field[0].replace(b"\n", LINE_BREAK.encode()))
        else:
            field = bare_field.match(text, start)
            assert field is not None
            parts.append(b'"%b"' % field[0].replace(b'"', b'""'))
        position = field.end()
    parts.append(text[position:])
    return b"".join(parts)


def _compile_row_pattern(delimiter: str, is_numeric: Sequence[bool]) -> re.Pattern[bytes]:
    """The pattern of a line that has a number, or nothing, in each column that `is_numeric`."""
    field_end = rf"(?![^{delimiter}\n])"
    text_field = rf'(?>"(?:[^"\n]++|"")*+"{field_end}|[^{delimiter}\n]*+)'
    number_field = rf' *+"?+(?:{NUMBER_PATTERN}|(?i:nan?|null)|)"? *{field_end}'
    fields = [number_field if numeric else text_field for numeric in is_numeric]
    return re.compile(f"[{delimiter}]".join(fields[:_MAX_COMPARED_COLUMNS]).encode())


def _has_open_quote(text: bytes, offset: int, delimiter: str) -> bool:
    """False if the quotes from `offset` on form pairs that start a field and end on its line."""
    if text.find(b'"', offset) < 0:
        return False
    characters = np.frombuffer(text, np.uint8)
    while offset < len(text):
        end = text.find(b"\n", offset + _SCAN_BYTES) + 1 or len(text)
        block = characters[offset:end]
        is_quote = block == ord('"')
        is_line_end = block == ord("\n")
        is_quoted = np.logical_xor.accumulate(is_quote)
        if is_quoted[-1] or (is_quoted & is_line_end).any():
            return True
        # A quote may open at the start of a field, or as the second half of an escaped quote.
        allows_opening_quote = (block == ord(delimiter)) | is_line_end | is_quote
        is_opening_quote = is_quote & is_quoted
        if (is_opening_quote[1:] & ~allows_opening_quote[:-1]).any():
            return True
        offset = end
    return False


def _merges_rows(field: re.Match[bytes], row_pattern: re.Pattern[bytes]) -> bool:
    """Whether at least two of the lines that a quoted `field` spans match `row_pattern`."""
    if b"\n" not in field[0]:
        return False
    text = field.string
    line_starts = [text.rfind(b"\n", 0, field.start()) + 1]
    line_starts += [field.start() + match.end() for match in re.finditer(b"\n", field[0])]
    return sum(row_pattern.match(text, start) is not None for start in line_starts) > 1
