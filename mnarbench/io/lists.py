"""Top-K lists in the layouts that libraries export, converted to a row for each listed item."""

import re
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnarbench._utils.arrays import MAX_VALUE, Array, Numeric
from mnarbench.errors import InputError
from mnarbench.io import columns
from mnarbench.io.arrow_columns import all_values_match, is_text, mark_blank_cells
from mnarbench.io.compression import read_utf8, register_and_guard_input
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.item_values import convert_item_mapping
from mnarbench.io.options import ReadOptions
from mnarbench.io.paths import get_format_suffix, is_path
from mnarbench.io.raw_table import ArrowColumn, RawTable, all_fields_match
from mnarbench.io.sources import RawMatrix, Source, open_source

_TREC_HEADER = ["user", "iteration", "item", "rank", "score", "model"]
_RANK_COLUMN_NAME = r"(rec|reco|recommendation|top|rank|pos|position)(\d+)"
_LIST_FIELD = r"(?s)\[.*\]"
_PADDING_ID = "-1"


def open_prediction_source(source: Source, name: str, options: ReadOptions) -> RawTable | RawMatrix:
    """Like `open_source`, with the same parameters, but with a row for each item of a list."""
    if is_path(source) and get_format_suffix(source) == ".json":
        name = str(source)
        source = _read_json_lists(Path(source), options) or source
    if isinstance(source, Mapping) and _holds_lists_by_user(source, options):
        return open_source(_flatten_lists_by_user(source), name, options)

    opened = open_source(convert_item_mapping(source), name, options)
    if isinstance(opened, RawMatrix):
        return opened
    if _is_trec_run(opened):
        return replace(opened, header=_TREC_HEADER)
    if not columns.has_id_columns(opened.header, options, ["user"]):
        return opened
    flat_columns = _flatten_rank_columns(opened) or _flatten_list_columns(opened)
    if flat_columns is None:
        return opened
    return open_source(flat_columns, opened.name, options)


def open_interaction_source(
    source: Source, name: str, options: ReadOptions
) -> RawTable | RawMatrix:
    """Like `open_source`, with the same parameters, but a column of item lists becomes rows."""
    opened = open_source(source, name, options)
    if isinstance(opened, RawMatrix) or not columns.has_id_columns(
        opened.header, options, ["user"]
    ):
        return opened
    if options.get_column_selector("item") or not columns.find_columns_by_alias(
        opened.header, "item"
    ):
        return opened
    flat_columns = _flatten_list_columns(opened)
    if flat_columns is None:
        return opened
    flat_columns.pop("rank", None)  # It would be inferred to be the rating.
    return open_source(flat_columns, opened.name, options)


def drop_padding(table: InteractionTable) -> InteractionTable:
    """Return a `table` of predictions without the rows of the item -1, which pad short lists."""
    if table.is_dense or table.items is None:
        return table
    padding_code = pc.index(table.items, _PADDING_ID).as_py()
    if padding_code < 0 or not all_values_match(table.items, rf"\d+|{_PADDING_ID}"):
        return table
    is_padding = table.item == padding_code
    if is_padding.all():
        raise InputError(f"every item of {table.name} is {_PADDING_ID}, so its lists are empty")
    # The users stay, so that an empty list differs from a missing one.
    table = table.take_rows(np.flatnonzero(~is_padding))
    user_codes, item_codes = table.codes
    return replace(
        table,
        shape=(table.shape[0], table.shape[1] - 1),
        items=pc.filter(table.items, pc.not_equal(table.items, _PADDING_ID)),
        user=user_codes,
        item=item_codes - (item_codes > padding_code),
        layout=f"{table.layout}; {is_padding.sum():,} rows of the item -1 are padding",
    )


def mark_masked_scores(scores: Numeric) -> Array:
    """Return whether each of `scores` is −∞, or the lowest float that libraries use for it."""
    return np.asarray(scores < -MAX_VALUE)


def _read_json_lists(path: Path, options: ReadOptions) -> dict[str, Any] | None:
    """The object in `path` if it maps users to their lists, as ranx saves a run. Otherwise None."""
    with register_and_guard_input(path):
        text = read_utf8(path, options.encoding)
    try:
        lists = msgspec.json.decode(text, type=dict[str, dict[str, float] | list[str | int]])
    except msgspec.DecodeError:
        return None
    return lists if _holds_lists_by_user(lists, options) else None


def _holds_lists_by_user(source: Mapping[Any, Any], options: ReadOptions) -> bool:
    """Whether `source` maps each user to a list of items, or to a score for each item."""
    if not source or not all(map(_is_collection, source.values())):
        return False
    first_keys = [str(key) for key, _ in zip(source, range(100), strict=False)]
    selects_column = any(options.get_column_selector(role) for role in ("user", "item", "rating"))
    names_column = any(
        columns.find_columns_by_alias(first_keys, role) for role in ("user", "item", "prediction")
    )
    # Columns have equal lengths, and there are few of them.
    could_be_columns = len(source) < 100 and len(set(map(len, source.values()))) == 1
    return not (could_be_columns and (names_column or selects_column))


def _is_collection(value: object) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str | bytes)


def _flatten_lists_by_user(lists: Mapping[Any, Any]) -> dict[str, Any]:
    lengths = np.array([len(items) for items in lists.values()])
    flat_columns: dict[str, Any] = {
        "user": pa.array(list(map(str, lists))).take(np.arange(len(lists)).repeat(lengths)),
        "item": list(chain.from_iterable(lists.values())),
    }
    if all(isinstance(items, Mapping) for items in lists.values()):
        scores = chain.from_iterable(items.values() for items in lists.values())
        return flat_columns | {"score": list(scores)}
    return flat_columns | {"rank": _compute_ranks(lengths)}


def _compute_ranks(lengths: Array) -> Array:
    """The ranks from 1 within consecutive lists of these `lengths`."""
    starts = np.cumsum(lengths) - lengths
    ranks: Array = np.arange(1, lengths.sum() + 1) - starts.repeat(lengths)
    return ranks


def _is_trec_run(table: RawTable) -> bool:
    has_trec_shape = not table.header and table.column_count == len(_TREC_HEADER)
    return has_trec_shape and all_fields_match("(?i)Q0", table.samples[1])


def _find_user_column(table: RawTable) -> int:
    selector = table.options.get_column_selector("user")
    index = columns.find_role_column(table, "user", selector, is_binding=False)
    assert index is not None
    return index


def _flatten_rank_columns(table: RawTable) -> dict[str, Any] | None:
    """The rows of a table with a column of items for each rank, such as rec1 and rec2."""
    ranks_by_column = {}
    for index, name in enumerate(table.header):
        if match := re.fullmatch(_RANK_COLUMN_NAME, columns.normalize_column_name(name)):
            ranks_by_column[index] = int(match[2])
    if not ranks_by_column or columns.has_id_columns(table.header, table.options, ["item"]):
        return None
    users, *item_columns = table.reader.read_columns([_find_user_column(table), *ranks_by_column])
    # pandas stores a column with an empty cell as floats.
    item_texts = [
        pc.replace_substring_regex(table.mask_missing(column.cast(pa.string())), r"\.0$", "")
        for column in item_columns
    ]
    items = pa.chunked_array(item_texts).combine_chunks()
    is_listed = ~mark_blank_cells(items)
    rows = np.tile(np.arange(len(users)), len(item_columns))
    return {
        "user": users.take(rows[is_listed]),
        "item": items.filter(is_listed),
        "rank": np.repeat(list(ranks_by_column.values()), len(users))[is_listed],
    }


def _flatten_list_columns(table: RawTable) -> dict[str, Any] | None:
    """The rows of a table with a list for each user: of items, of scores, or of records."""
    indices = [
        index for index, fields in enumerate(table.samples) if _could_hold_lists(table, fields)
    ]
    if not indices:
        return None
    users, *list_columns = table.reader.read_columns([_find_user_column(table), *indices])
    list_columns = [_split_text(column) if is_text(column) else column for column in list_columns]
    lengths = [np.asarray(pc.list_value_length(column).fill_null(0)) for column in list_columns]
    if not all(np.array_equal(lengths[0], other) for other in lengths):
        raise InputError(f"{table.name}: the lists in one row differ in length")

    flat_columns = {"user": users.take(np.arange(len(users)).repeat(lengths[0]))}
    for index, column in zip(indices, list_columns, strict=True):
        elements = pc.list_flatten(column)
        if pa.types.is_struct(elements.type):
            flat_columns |= dict(zip(elements.type.names, elements.flatten(), strict=True))
        elif len(indices) == 1:
            flat_columns |= {"item": elements, "rank": _compute_ranks(lengths[0])}
        else:
            flat_columns[table.header[index].removesuffix("s")] = elements
    if len(flat_columns) == 2:
        flat_columns["rank"] = _compute_ranks(lengths[0])
    return flat_columns


def _could_hold_lists(table: RawTable, fields: Sequence[str]) -> bool:
    """Whether these first `fields` of a column are lists. Beside a column of items, none counts."""
    item_columns = columns.find_columns_by_alias(table.header, "item")
    if any(not all_fields_match(_LIST_FIELD, table.samples[index]) for index in item_columns):
        return False
    return all_fields_match(_LIST_FIELD, [field for field in fields if field != "None"])


def _split_text(column: ArrowColumn) -> ArrowColumn:
    """Parse lists of ids or numbers as Python and NumPy print them: [3, 1] or ['a' 'b']."""
    if pc.any(pc.match_substring_regex(column, r"[({]|\.\.\.")).as_py():
        raise InputError(
            "a column holds lists of records, or abbreviated lists, as text. Save the lists as "
            "Parquet, or with a row for each user and item."
        )
    text = pc.replace_substring_regex(column, r"""^\[\s*['"]?|['"]?\s*\]$""", "")
    text = pc.if_else(pc.equal(text, ""), None, text)
    has_commas_or_quotes = pc.any(pc.match_substring_regex(text, r"""[,'"]""")).as_py()
    separator = r"""['"]?,\s*['"]?|['"]\s+['"]""" if has_commas_or_quotes else r"\s+"
    return pc.split_pattern_regex(text, separator)
