"""Long tables, which have a row for each pair of a user and an item."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnarbench._utils.arrays import Array
from mnarbench._utils.parallel import open_executor
from mnarbench.errors import InputError
from mnarbench.io.columns import ID_ROLES, NO_VALUE, get_role
from mnarbench.io.id_encoding import EncodedIds, encode_id_column
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.number_parsing import has_decimal_point, parse_numbers
from mnarbench.io.raw_table import ArrowColumn, ColumnTypes, RawTable, all_fields_match
from mnarbench.io.times import RowTimes, combine_times, find_time_columns, parse_times

_ENCODED_ROLES = (*ID_ROLES, "model")


class ParsedSource(NamedTuple):
    """The rows of a source, before repeats are resolved and models are separated.

    Attributes:
        table: The rows. If there is a model column, `table.extra["model"]` holds its codes.
        model_names: The name for each of those codes, or [].
    """

    table: InteractionTable
    model_names: list[str]


def parse_long_table(
    raw_table: RawTable, value_role: str, column_indices: Mapping[str, int]
) -> ParsedSource:
    """Parse the columns of a long table.

    Args:
        raw_table: The open table.
        value_role: The role of its values, such as "rating". With `NO_VALUE` they are all 1.
        column_indices: The result of `assign_roles`.
    """
    time_keys = {}
    if raw_table.options.repeats in ("last", "latest"):
        time_columns = find_time_columns(raw_table, column_indices.values())
        time_keys = {f"time {index}": index for index in time_columns}
    parsed_columns = _parse_columns(raw_table, {**column_indices, **time_keys})

    user_ids = parsed_columns.pop("user")
    item_ids = parsed_columns.pop("item")
    has_values = value_role != NO_VALUE
    values = parsed_columns.pop(value_role) if has_values else np.ones(len(user_ids.codes))
    times = None
    if time_keys:
        parsed_times = {index: parsed_columns.pop(key) for key, index in time_keys.items()}
        times = combine_times(raw_table, parsed_times)
    model_names = []
    if "model" in parsed_columns:
        model_ids = parsed_columns["model"]
        model_names = model_ids.labels.to_pylist()
        parsed_columns["model"] = model_ids.codes

    column_name = ""
    if has_values and raw_table.header:
        column_name = raw_table.header[column_indices[value_role]]
    table = InteractionTable(
        name=raw_table.name,
        shape=(len(user_ids.labels), len(item_ids.labels)),
        users=user_ids.labels,
        items=item_ids.labels,
        user=user_ids.codes,
        item=item_ids.codes,
        values=values,
        locate_row=raw_table.locate_row,
        layout=_describe_layout(raw_table, column_indices, times),
        extra=parsed_columns,
        column=column_name,
        times=times,
        row_noun="row",
    )
    return ParsedSource(_drop_empty_rows(table, has_values), model_names)


def _parse_columns(raw_table: RawTable, column_indices: Mapping[str, int]) -> dict[str, Any]:
    """Parse the column of each key as its role requires, on threads: Arrow releases the GIL."""
    distinct_indices = list(dict.fromkeys(column_indices.values()))
    numeric_types = _select_numeric_types(raw_table, column_indices)
    raw_columns = dict(
        zip(
            distinct_indices,
            raw_table.reader.read_columns(distinct_indices, numeric_types),
            strict=True,
        )
    )
    with open_executor(pa.cpu_count()) as executor:
        futures = {
            key: executor.submit(_parse_column, raw_table, get_role(key), raw_columns[index])
            for key, index in column_indices.items()
        }
        raw_columns.clear()  # Each column's text is freed as soon as it is parsed.
        parsed_columns = {key: future.result() for key, future in futures.items()}
    pa.default_memory_pool().release_unused()
    return parsed_columns


def _select_numeric_types(raw_table: RawTable, column_indices: Mapping[str, int]) -> ColumnTypes:
    """The type of each column whose text is not needed if it continues like its first fields."""
    numeric_types = {}
    for index in set(column_indices.values()):
        roles = {get_role(key) for key in column_indices if column_indices[key] == index}
        if "time" in roles:
            continue
        if all_fields_match(r"0|[1-9]\d{0,8}", raw_table.samples[index]):
            numeric_types[index] = pa.int32()
        elif roles.isdisjoint(_ENCODED_ROLES) and has_decimal_point(raw_table, index):
            numeric_types[index] = pa.float64()
    return numeric_types


def _parse_column(
    raw_table: RawTable, role: str, column: ArrowColumn
) -> EncodedIds | ArrowColumn | Array:
    if role in _ENCODED_ROLES:
        return encode_id_column(column, f"{raw_table.name}: the {role}")
    if role == "time":
        return parse_times(raw_table, column)
    return parse_numbers(raw_table, column, role)


def _describe_layout(
    raw_table: RawTable, column_indices: Mapping[str, int], times: RowTimes | None
) -> str:
    layout = ", ".join(
        f"{get_role(key)} is {raw_table.describe_column(index)}"
        for key, index in column_indices.items()
    )
    if times is not None:
        layout += f", time is {times.description}"
    if raw_table.title_line_count:
        layout += f"; {raw_table.title_line_count} title line(s) above"
    return layout


def _drop_empty_rows(table: InteractionTable, has_values: bool) -> InteractionTable:
    """Drop the lines of separators that a spreadsheet saves. Any other row needs both ids."""
    empty_user_code = pc.index(table.users, "").as_py()
    empty_item_code = pc.index(table.items, "").as_py()
    if empty_user_code == empty_item_code == -1:
        return table

    lacks_user = table.user == empty_user_code
    lacks_item = table.item == empty_item_code
    lacks_value = np.isnan(table.values) if has_values else True
    is_filled = ~(lacks_user & lacks_item & lacks_value)
    for role, lacks_id in ("user", lacks_user), ("item", lacks_item):
        is_invalid = is_filled & lacks_id
        if is_invalid.any() or not is_filled.any():
            raise InputError(f"{table.locate_row(int(is_invalid.argmax()))}: the {role} is missing")
    return table.take_rows(np.flatnonzero(is_filled)).drop_unused_ids()
