"""Dictionary encoding of a column of ids: an integer code for each row, and the ids as text."""

import math
from typing import NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnarbench._utils.arrays import Array, iter_slices
from mnarbench.errors import InputError
from mnarbench.io.arrow_columns import (
    all_values_match,
    cast_plain_integers,
    cast_to_numpy,
    get_chunks,
    is_text,
    normalize_unicode,
)
from mnarbench.io.raw_table import ArrowColumn


class EncodedIds(NamedTuple):
    """A dictionary-encoded column of ids.

    Attributes:
        codes: For each row, the index of its id in `labels`.
        labels: The distinct ids, as text. A missing id is "".
    """

    codes: Array
    labels: ArrowColumn

    @property
    def has_duplicates(self) -> bool:
        """Whether any id is in several rows."""
        return len(self.labels) < len(self.codes)

    def decode_rows(self) -> ArrowColumn:
        """Return the id of each row, as text."""
        return self.labels.take(self.codes)


def encode_id_column(column: ArrowColumn, message_prefix: str = "the") -> EncodedIds:
    """Encode a column of ids of any scalar type.

    Args:
        column: The id of each row.
        message_prefix: The words before "ids" in a message, such as "log.csv: the user".
    """
    encoded_integers = _encode_small_integers(column)
    if encoded_integers is not None:
        return encoded_integers
    if pa.types.is_nested(column.type) or column.null_count == len(column):
        raise InputError(f"{message_prefix} ids are of type {column.type}, or all missing")

    chunks = get_chunks(pc.dictionary_encode(column, null_encoding="encode"))
    codes = np.concatenate([np.asarray(chunk.indices) for chunk in chunks])
    raw_labels = _format_labels(chunks[-1].dictionary, message_prefix)  # The chunks share it.
    labels = raw_labels
    if "binary" not in str(column.type):
        labels = pc.utf8_trim_whitespace(labels)
    labels = _remove_float_notation(labels, message_prefix)
    normalized_labels = normalize_unicode(labels)
    if normalized_labels.equals(raw_labels) and not column.null_count:
        return EncodedIds(codes, raw_labels)

    # Merge the labels that became equal. Each id keeps its first spelling, which a user's
    # function may look up.
    merged_codes = np.asarray(pc.dictionary_encode(normalized_labels).indices)
    _, first_indices = np.unique(merged_codes, return_index=True)
    return EncodedIds(merged_codes[codes], labels.take(first_indices))


def compact_codes(integers: Array) -> tuple[Array, Array]:
    """Renumber small non-negative `integers` consecutively from 0, in ascending order.

    Returns:
        The new code of each element, and the distinct integers in ascending order.
    """
    # NumPy converts indices to 64 bits. In chunks, that copy stays in the CPU cache.
    spans = list(iter_slices(0, len(integers)))
    is_present = np.zeros(int(integers.max(initial=0)) + 1, bool)
    for span in spans:
        is_present[integers[span].astype(np.intp)] = True
    distinct_integers = np.flatnonzero(is_present)
    if is_present.all():
        return integers.astype(np.int32, copy=False), distinct_integers

    code_by_integer = np.cumsum(is_present, dtype=np.int32) - 1
    codes = np.empty(len(integers), np.int32)
    for span in spans:
        codes[span] = code_by_integer.take(integers[span])
    return codes, distinct_integers


def _encode_small_integers(column: ArrowColumn) -> EncodedIds | None:
    """Fast path without a hash table, which takes five times as long. None for other ids."""
    if column.null_count:
        return None
    integer_column = cast_plain_integers(column) if is_text(column) else column
    if integer_column is None or not pa.types.is_integer(integer_column.type):
        return None
    try:
        integers = cast_to_numpy(integer_column, np.int32)
    except pa.ArrowInvalid:
        return None
    if integers.min() < 0 or integers.max() > 2 * len(integers) + 1_000_000:
        return None
    codes, distinct_integers = compact_codes(integers)
    return EncodedIds(codes, pa.array(distinct_integers).cast(pa.string()))


def _remove_float_notation(labels: ArrowColumn, message_prefix: str) -> ArrowColumn:
    """Rewrite 1.0 and 1.0e+00, as spreadsheets and `numpy.savetxt` write integers, to 1."""
    if all_values_match(labels, r"\d+\.0+|"):
        return pc.replace_substring_regex(labels, r"\..*", "")
    if all_values_match(labels, r"\d(\.\d+[eE]\+?|[eE]\+)\d+"):
        return _format_labels(labels.cast(pa.float64()), message_prefix)
    return labels


def _format_labels(labels: ArrowColumn, message_prefix: str) -> ArrowColumn:
    """Convert ids of any scalar type to text, with "" for a missing one."""
    if pa.types.is_floating(labels.type):  # pandas converts integers to floats.
        floats = np.asarray(labels)
        if (np.spacing(np.abs(floats[np.isfinite(floats)])) > 1).any():
            raise InputError(
                f"{message_prefix} ids are floats too large to tell apart. Store them as text."
            )
        return pa.array(list(map(_format_float_id, floats.tolist())))
    if labels.type == pa.binary(16):
        return pa.array(list(map(_format_uuid, labels.to_pylist())))
    if "binary" in str(labels.type):
        return pa.array(list(map(_format_binary_id, labels.to_pylist())))
    return labels.cast(pa.string()).fill_null("")


def _format_float_id(value: float) -> str:
    return "" if math.isnan(value) else repr(value).removesuffix(".0")


def _format_uuid(value: bytes | None) -> str:
    return "" if value is None else str(UUID(bytes=value))


def _format_binary_id(value: bytes | None) -> str:
    return "" if value is None else value.decode(errors="backslashreplace")
