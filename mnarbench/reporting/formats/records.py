"""Machine-readable output: JSON and CSV."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import batched, chain
from typing import Any

import msgspec

_RECORDS_PER_CHUNK = 1000
# Text that a spreadsheet would parse as a formula, a number, a date, a time or a Boolean.
_SPREADSHEET_CONVERTIBLE_TEXT = re.compile(
    r"\s*[=+\-@'].*|[\t\r].*|[\W\d]*\d[\W\d]*(e[+-]?\d+|[ap]m)?|true|false"
    r"|[\W\d]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\W\d]*\d",
    re.IGNORECASE | re.DOTALL,
)


def _to_builtin(value: object) -> object:
    """A NumPy value as a list or scalar, and any other object as its attributes."""
    return value.tolist() if hasattr(value, "tolist") else vars(value)


_JSON_ENCODER = msgspec.json.Encoder(enc_hook=_to_builtin)


def iter_json_chunks(document: Mapping[str, object]) -> Iterator[str]:
    """`document` as JSON, in chunks.

    Each record of a top-level list or iterator is one line, and is encoded only when it is reached.
    """
    yield "{"
    separator = ""
    for key, value in document.items():
        yield f"{separator}\n {_encode_json(key)}: "
        if isinstance(value, list | Iterator):
            yield from _iter_json_array_chunks(value)
        else:
            yield _encode_json(value, indent=1).replace("\n", "\n ")
        separator = ","
    yield "\n}\n"


def _iter_json_array_chunks(records: Iterable[object]) -> Iterator[str]:
    yield "["
    separator = ""
    for batch in batched(records, _RECORDS_PER_CHUNK, strict=False):
        yield separator + ",".join(f"\n  {_encode_json(record)}" for record in batch)
        separator = ","
    yield "\n ]" if separator else "]"


def _encode_json(value: object, indent: int = 0) -> str:
    """`value` as JSON. An `indent` of 0 gives one line."""
    return msgspec.json.format(_JSON_ENCODER.encode(value), indent=indent).decode()


def format_csv(records: Iterable[object]) -> str:
    """A header and a row for each of `records`: dataclasses or dictionaries with equal keys."""
    rows = map(_flatten_record, records)
    first_row = next(rows, None)
    if not first_row:
        return ""
    header = first_row.keys()
    return format_csv_rows(chain([header, first_row.values()], map(dict.values, rows)))


def format_csv_rows(rows: Iterable[Iterable[object]]) -> str:
    """`rows` of values as CSV text."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(map(to_csv_field, row) for row in rows)
    return buffer.getvalue()


def to_csv_field(value: object) -> object:
    """`value` as a CSV field. Text that a spreadsheet would convert gets a leading apostrophe."""
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | dict):
        return json.dumps(value)
    if isinstance(value, str) and _SPREADSHEET_CONVERTIBLE_TEXT.fullmatch(value):
        return f"'{value}"
    return value


def _flatten_record(record: object) -> dict[str, object]:
    """The fields of `record`. The entries of its field `settings` become the first columns."""
    fields: dict[str, Any] = dict(record if isinstance(record, Mapping) else vars(record))
    settings: dict[str, object] = fields.pop("settings", {})
    return settings | fields
