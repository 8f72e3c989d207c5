"""Id maps: the ids of the rows and columns of a matrix, or of factors, that has no ids itself."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.io import columns
from mnarbench.io.arrow_columns import mark_blank_cells, mark_blank_rows
from mnarbench.io.compression import read_utf8, register_and_guard_input
from mnarbench.io.dialect import split_line
from mnarbench.io.id_encoding import encode_id_column
from mnarbench.io.ids import find_first_id_candidates, parse_integer_ids
from mnarbench.io.interactions import UserItemData
from mnarbench.io.options import ReadOptions
from mnarbench.io.paths import get_format_suffix, is_path
from mnarbench.io.raw_table import NUMBER_PATTERN, ArrowColumn, is_number
from mnarbench.io.sources import (
    Source,
    convert_matrix_columns_to_table,
    open_source,
    to_arrow_column,
)

# The id of each row, and the id of each column.
type IdMaps = tuple[ArrowColumn, ArrowColumn]

_INDEX_COLUMN_NAME = r".*(inner|index|idx|row|col|column|number|code|position).*|unnamed\d*|"
_LINE_WITH_INDEX = rf'"?{NUMBER_PATTERN}"?[,;|:\s].*|.*[,;|:\s]"?{NUMBER_PATTERN}"?'


def read_id_maps(
    user_ids: Source | None, item_ids: Source | None, options: ReadOptions
) -> IdMaps | None:
    """Read the id of each row and of each column, or return None if both sources are None.

    A source lists the ids in order, or pairs each with its index from 0, in either direction: as
    a dictionary, a pandas Series, or a table of two columns.

    Args:
        user_ids: The source of the ids of the rows.
        item_ids: The source of the ids of the columns.
        options: The options for parsing files.
    """
    if user_ids is None and item_ids is None:
        return None
    if user_ids is None or item_ids is None:
        raise InputError(t"give both {Parameter('user_ids')} and {Parameter('item_ids')}")
    return _read_id_map(user_ids, "user", options), _read_id_map(item_ids, "item", options)


def attach_ids[Data: UserItemData](data: Data, ids: IdMaps | None) -> Data:
    """Return the matrix or factors `data` with `ids`, unless it has ids or `ids` is None."""
    if ids is None or data.users is not None:
        return data
    users, items = ids
    if (len(users), len(items)) != data.shape:
        raise InputError(
            t"{data.name} has {data.shape[0]:,} users × {data.shape[1]:,} items, but "
            t"{Parameter('user_ids')} and {Parameter('item_ids')} have {len(users):,} × "
            t"{len(items):,}"
        )
    return replace(data, users=users, items=items)


def attach_ids_unless_positional[Data: UserItemData](data: Data, ids: IdMaps | None) -> Data:
    """Like `attach_ids`, but return `data` unchanged if `ids` can be its row and column numbers.

    Such `ids` give the order of the predictions relative to `data`.
    """
    if ids is None or data.users is not None:
        return data
    user_ids, item_ids = map(parse_integer_ids, ids)
    if user_ids is None or item_ids is None:
        return attach_ids(data, ids)
    if (len(user_ids), len(item_ids)) != data.shape:
        return data
    user_candidates = find_first_id_candidates(user_ids, len(user_ids))
    if not user_candidates & find_first_id_candidates(item_ids, len(item_ids)):
        return attach_ids(data, ids)
    if (np.diff(user_ids) < 0).any() or (np.diff(item_ids) < 0).any():
        logging.getLogger(__name__).warning(
            "The id maps are taken as row and column numbers of %s, so they do not reorder it. If "
            "it is in the order of the predictions, omit the maps or give it as a table with ids.",
            data.name,
        )
    return data


def has_custom_index(source: Any) -> bool:
    """Whether `source` is a pandas object whose index is not the default `RangeIndex`."""
    return hasattr(source, "iloc") and type(source.index).__name__ != "RangeIndex"


def parse_unique_ids(column: ArrowColumn, name: str) -> ArrowColumn:
    """Convert a `column` of ids to text, or raise an error under `name` if one is duplicated."""
    encoded_ids = encode_id_column(column, name)
    if encoded_ids.has_duplicates:
        duplicate = encoded_ids.labels[int(np.bincount(encoded_ids.codes).argmax())]
        raise InputError(f"{name}: '{duplicate}' is there twice")
    return encoded_ids.decode_rows()


def _read_id_map(source: Source, role: str, options: ReadOptions) -> ArrowColumn:
    name = str(source) if is_path(source) else f"the {role} ids"
    raw_columns, header = _read_map_columns(source, name, role, options)
    if len(raw_columns) not in (1, 2):
        raise InputError(
            f"{name} has {len(raw_columns)} columns. It needs the ids, and may have their indices."
        )
    map_columns = [parse_unique_ids(column, name) for column in raw_columns]
    if len(map_columns) == 1:
        return map_columns[0]
    return _sort_ids_by_index(map_columns, header, name, role)


def _read_map_columns(
    source: Any, name: str, role: str, options: ReadOptions
) -> tuple[list[ArrowColumn], list[str]]:
    """The non-blank columns of an id map, and its header."""
    if is_path(source) and (ids := _read_id_lines(Path(source), role, options)):
        return [to_arrow_column(ids)], []
    if is_path(source) or hasattr(source, "columns"):
        table = convert_matrix_columns_to_table(open_source(source, name, options, [role]), options)
        all_columns = table.read_all_columns()
        is_filled_row = ~mark_blank_rows(all_columns)
        filled_columns = [column for column in all_columns if not mark_blank_cells(column).all()]
        return [column.filter(is_filled_row) for column in filled_columns], table.header
    if isinstance(source, Mapping) or has_custom_index(source):
        keys_and_values = zip(*source.items(), strict=True)
        return [to_arrow_column(list(column)) for column in keys_and_values], []
    return [to_arrow_column(list(source))], []


def _read_id_lines(path: Path, role: str, options: ReadOptions) -> list[str] | None:
    """The lines of a .txt file, in which an id may hold spaces and commas. None for a table."""
    if get_format_suffix(path) != ".txt":
        return None
    with register_and_guard_input(path):
        text = read_utf8(path, options.encoding).decode()
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    indexed_line_count = sum(re.fullmatch(_LINE_WITH_INDEX, line) is not None for line in lines)
    if 2 * indexed_line_count >= len(lines):
        return None

    ids = [" ".join(split_line(line, "\t")) for line in lines]
    is_text_above_numbers = len(ids) > 1 and not is_number(ids[0]) and all(map(is_number, ids[1:]))
    if is_text_above_numbers or columns.has_id_columns(ids[:1], options, [role]):
        return ids[1:]  # The first line is a header.
    return ids


def _sort_ids_by_index(
    map_columns: list[ArrowColumn], header: Sequence[str], name: str, role: str
) -> ArrowColumn:
    """The ids in one of two `map_columns`, sorted by their indices in the other."""
    candidates: dict[int, Array] = {}  # The columns that are permutations of 0, 1, 2, ….
    for position, column in enumerate(map_columns):
        integers = parse_integer_ids(column)
        if integers is not None and integers.max() < len(integers):
            candidates[position] = integers

    if len(candidates) == 2 and (named_positions := _find_named_index_columns(header, role)):
        candidates = {position: candidates[position] for position in named_positions}
    # Libraries fill a dictionary from ids to indices in the order of the indices.
    if len(candidates) == 2 and (np.diff(candidates[1]) == 1).all():
        del candidates[0]
    if len(candidates) != 1:
        quantifier = "both" if candidates else "neither"
        raise InputError(
            f"{name}: {quantifier} of its columns count from 0 to {len(map_columns[0]) - 1}, so it "
            f"is not clear which holds the ids. Give a plain list of the ids, in the order of the "
            f"rows."
        )
    index_position, indices = candidates.popitem()
    return map_columns[1 - index_position].take(np.argsort(indices))


def _find_named_index_columns(header: Sequence[str], role: str) -> list[int]:
    """Of two columns, those named like an index or, failing that, the one not named for `role`."""
    if len(header) != 2:
        return []
    positions = [
        position
        for position, name in enumerate(header)
        if re.fullmatch(_INDEX_COLUMN_NAME, columns.normalize_column_name(name))
    ]
    return positions or [1 - position for position in columns.find_columns_by_alias(header, role)]
