"""Predictions or propensities with one value for each item, which applies to every user."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import override

import numpy as np
import pyarrow as pa

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.io.id_maps import IdMaps
from mnarbench.io.ids import create_sequential_ids, find_first_id_candidates, parse_integer_ids
from mnarbench.io.interactions import InteractionTable, UserItemData, find_indices
from mnarbench.io.long import parse_long_table
from mnarbench.io.options import ReadOptions
from mnarbench.io.raw_table import ArrowColumn, RawTable, RowLocator
from mnarbench.io.roles import assign_item_roles
from mnarbench.io.sources import RawMatrix, Source
from mnarbench.io.weights import check_column_name


@dataclass(frozen=True)
class ItemTable(InteractionTable):
    """A dense table with a single row, which stands for every user. It has no user ids."""

    @classmethod
    def from_values(
        cls, name: str, items: ArrowColumn, values: Array, locate_row: RowLocator, column: str
    ) -> ItemTable:
        """Return the table of `values` by `items`. The other arguments are its attributes."""
        return cls(
            name=name,
            shape=(1, len(items)),
            users=pa.array([], pa.string()),
            items=items,
            user=None,
            item=None,
            values=values,
            locate_row=locate_row,
            layout="a value for each item",
            column=column,
        )

    @cached_property
    @override
    def is_full(self) -> bool:
        return False  # It does not say which users there are.

    @override
    def describe_pair(self, row: int) -> str:
        assert self.items is not None
        return f"item '{self.items[row]}'"

    @override
    def get_values_at(self, other: InteractionTable) -> Array:
        _, item_codes = other.codes
        values: Array = self.get_item_values(other.items)[item_codes]
        return values

    def get_item_values(self, items: ArrowColumn) -> Array:
        """Return the value of each id in `items`, or NaN if there is none."""
        indices = find_indices(items, self.items)
        return np.where(indices < 0, np.nan, self.values[indices])


def convert_item_mapping(source: Source) -> Source:
    """Return a dictionary from item ids to numbers as two columns, and any other `source` as is."""
    if not isinstance(source, dict) or hasattr(source, "tocoo") or not source:
        return source
    if not all(isinstance(value, Real) for value in source.values()):
        return source
    return {"item": list(source), "value": list(source.values())}


def parse_item_table(opened: RawTable | RawMatrix, role: str) -> ItemTable | None:
    """Parse the values with this `role`, or return None unless `opened` has a row for each item."""
    if isinstance(opened, RawMatrix):
        return None
    column_indices = assign_item_roles(opened, role)
    if column_indices is None:
        return None
    rows, _ = parse_long_table(opened, role, {"user": column_indices["item"], **column_indices})
    if role != "prediction":
        check_column_name(rows.column, role, rows.name)
    assert rows.items is not None
    _, item_codes = rows.codes
    if len(item_codes) > len(rows.items):
        item = rows.items[int(np.bincount(item_codes).argmax())]
        raise InputError(
            t"{rows.name} has several rows for the item '{item}', and no column of users. Name "
            t"that column with {Parameter('user_column')}, or keep one row for each item."
        )
    items = rows.items.take(item_codes)
    return ItemTable.from_values(rows.name, items, rows.values, rows.locate_row, rows.column)


def label_item_vector(
    name: str,
    values: Array,
    log: InteractionTable,
    others: Collection[UserItemData],
    id_maps: IdMaps | None,
    options: ReadOptions,
) -> ItemTable:
    """Give the ids 0, 1, … or 1, 2, … to a vector that does not follow the rows of the log.

    A vector along the rows of another log must not pass for one along the items. So its length
    must be exactly the number of items that some other input implies.

    Args:
        name: The name of the vector, for messages.
        values: The vector.
        log: The ratings.
        others: The other inputs that have items.
        id_maps: If there are any, the vector could be in their order or in that of the ids.
        options: Supplies the id of its first entry, if the user specified it.
    """
    item_count = len(values)
    id_arrays = [parse_integer_ids(data.items) for data in (log, *others) if data.items is not None]
    candidates = set()
    if id_maps is None and all(ids is not None for ids in id_arrays):
        item_ids = np.concatenate([ids for ids in id_arrays if ids is not None])
        candidates = find_first_id_candidates(item_ids, item_count)
        if not any(data.items is None and data.shape[1] == item_count for data in others):
            candidates &= {int(item_ids.max()) + 1 - item_count}
    if options.first_id is not None:
        candidates &= {options.first_id}
    if not candidates:
        raise InputError(
            f"{name} has {item_count:,} values for {len(log.values):,} ratings. For a value for "
            f"each item, give a table with a column of item ids."
        )
    if len(candidates) > 1:
        raise InputError(
            t"{name} fits the items whether its first value has the id 0 or 1. Say which with "
            t"{Parameter('first_id')}."
        )
    items = create_sequential_ids(candidates.pop(), item_count)
    return ItemTable.from_values(name, items, values, partial(_locate_entry, name), "")


def _locate_entry(name: str, index: int) -> str:
    return f"{name}, at [{index}]"
