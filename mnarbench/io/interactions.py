"""Tables of values by user and item, independent of the format that they were read from."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnarbench._utils.arrays import Array
from mnarbench._utils.memory_map import release_pages
from mnarbench.errors import InputError
from mnarbench.io.arrow_columns import normalize_unicode
from mnarbench.io.columns import CLICKS_REMEDY
from mnarbench.io.id_encoding import compact_codes
from mnarbench.io.raw_table import ArrowColumn, RowLocator
from mnarbench.io.times import RowTimes

_FILTER_BITS_PER_CELL = 16


@dataclass(frozen=True)
class UserItemData:
    """Data with a row for each user and a column for each item.

    Attributes:
        name: The name of the source, for messages.
        shape: The numbers of users and items.
        users: The user ids, as text. A plain matrix has None until `label_matrices` assigns them.
        items: The item ids, likewise.
        by_position: Whether the ids are the numbers of a matrix's rows and columns.
    """

    name: str
    shape: tuple[int, int]
    users: ArrowColumn | None
    items: ArrowColumn | None
    by_position: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class InteractionTable(UserItemData):
    """Rows of a user, an item and a value.

    Attributes:
        user: For each row, the index of its user in `users`. None for a dense matrix, which has
            a row for every cell, in row-major order, with NaN for a missing value.
        item: For each row, the index of its item in `items`, or None likewise.
        values: The value of each row.
        locate_row: Maps a row index to its location in the source.
        layout: A description of how the source was interpreted, for the log.
        extra: Further columns, by key.
        zero_is_missing: Whether the zeros of a matrix were dropped as missing.
        column: The name of the column of `values`, or "".
        times: The time of each row, if the rule for repeats depends on it.
        row_noun: What the log calls a row: "row" for a long table, and "value" for a matrix.
    """

    user: Array | None
    item: Array | None
    values: Array
    locate_row: RowLocator
    layout: str
    extra: dict[str, Array] = field(default_factory=dict)
    zero_is_missing: bool = False
    column: str = ""
    times: RowTimes | None = None
    row_noun: str = "value"

    @classmethod
    def without_rows(cls) -> InteractionTable:
        """Return a table that has no row and no id."""
        no_ids = pa.array([], pa.string())
        no_codes = np.empty(0, np.int32)
        return cls("no log", (0, 0), no_ids, no_ids, no_codes, no_codes, np.empty(0), str, "")

    @property
    def is_dense(self) -> bool:
        """Whether the rows are all cells in row-major order, so that `user` and `item` are None."""
        return self.user is None

    @cached_property
    def is_full(self) -> bool:
        """Whether every user has a value for every item."""
        if len(self.values) != self.shape[0] * self.shape[1]:
            return False
        return not np.isnan(self.min_value)

    @cached_property
    def min_value(self) -> float:
        """The lowest of `values`, or NaN if any is missing."""
        minimum = float(self.values.min(initial=np.inf))
        release_pages(self.values)
        return minimum

    @property
    def codes(self) -> tuple[Array, Array]:
        """`user` and `item`, of a table that is not dense."""
        assert self.user is not None and self.item is not None
        return self.user, self.item

    @property
    def cell_indices(self) -> Array:
        """The row-major index of each row's cell, in a new array."""
        user_codes, item_codes = self.codes
        return np.asarray(user_codes.astype(np.int64) * self.shape[1] + item_codes)

    @property
    def ids(self) -> tuple[Array, Array]:
        """The user id and the item id of each row, as NumPy strings."""
        user_codes, item_codes = self.codes
        user_ids = np.array(self.users).astype(str)
        item_ids = np.array(self.items).astype(str)
        return user_ids[user_codes], item_ids[item_codes]

    def require_distinct_values(self) -> None:
        """Raise an error if all values are equal, as in a log of clicks alone."""
        if self.values.min() == self.values.max():
            raise InputError(
                t"every rating of {self.name} is {self.values[0]:g}, and no error can be estimated "
                t"from one value. Give the negatives too: as rows with the rating 0, or in a "
                t"matrix as 0, with NaN for the cells that were not observed.{CLICKS_REMEDY}"
            )

    def describe_pair(self, row: int) -> str:
        """Return the user and the item of the row at index `row`, for a message."""
        user_codes, item_codes = self._get_codes_at(np.array([row]))
        user = _format_id(self.users, int(user_codes[0]))
        item = _format_id(self.items, int(item_codes[0]))
        return f"user {user}, item {item}"

    def take_rows(self, rows: Array) -> InteractionTable:
        """Return the table of the rows at the indices `rows`. It keeps all the ids."""
        user_codes, item_codes = self._get_codes_at(rows)
        return replace(
            self,
            user=user_codes,
            item=item_codes,
            values=self.values[rows],
            extra={key: column[rows] for key, column in self.extra.items()},
            times=None if self.times is None else self.times.take_rows(rows),
            # A reference to `self` would keep its arrays alive.
            locate_row=partial(_locate_taken_row, self.locate_row, rows),
        )

    def drop_unused_ids(self) -> InteractionTable:
        """Return the table without the ids that occur in no row."""
        user_codes, used_users = compact_codes(self.codes[0])
        item_codes, used_items = compact_codes(self.codes[1])
        users = pc.take(self.users, used_users)
        items = pc.take(self.items, used_items)
        shape = (len(users), len(items))
        return replace(
            self, shape=shape, users=users, items=items, user=user_codes, item=item_codes
        )

    def encode_ids(self, users: ArrowColumn, items: ArrowColumn) -> tuple[Array, Array]:
        """Return the index of each row's user in `users`, and of its item in `items`, or -1.

        The caller must not modify the arrays.
        """
        user_codes, item_codes = self.codes
        user_indices = find_indices(self.users, users)
        item_indices = find_indices(self.items, items)
        return _recode(user_codes, user_indices), _recode(item_codes, item_indices)

    def get_values_at(self, other: InteractionTable) -> Array:
        """Return the value for each row of `other`, joined by id, or NaN if there is none."""
        user_codes, item_codes = other.encode_ids(self.users, self.items)
        has_unknown_id = (user_codes < 0) | (item_codes < 0)
        requested_cells = user_codes.astype(np.int64) * self.shape[1] + item_codes
        requested_cells[has_unknown_id] = -1
        if self.is_dense:
            return _take_or_nan(self.values, requested_cells)

        stored_cells = self.cell_indices
        if np.array_equal(stored_cells, requested_cells):
            return self.values
        if len(stored_cells) == self.shape[0] * self.shape[1]:
            return _take_or_nan(self.to_matrix().ravel(), requested_cells)
        return _take_or_nan(self.values, _find_cells(requested_cells, stored_cells))

    def to_matrix(self) -> Array:
        """Return the values as a users × items matrix, with NaN for a missing one."""
        if self.is_dense:
            return self.values.reshape(self.shape)
        matrix = np.full(self.shape, np.nan)
        matrix[self.codes] = self.values
        return matrix

    def _get_codes_at(self, rows: Array) -> tuple[Array, Array]:
        if self.is_dense:
            return divmod(rows, self.shape[1])
        user_codes, item_codes = self.codes
        return user_codes[rows], item_codes[rows]


def find_indices(values: ArrowColumn, reference: ArrowColumn) -> Array:
    """Return the first index of each of `values` in `reference`, or -1.

    Strings that differ only in their Unicode form are equal.
    """
    indices = pc.index_in(normalize_unicode(values), normalize_unicode(reference))
    return np.asarray(indices.fill_null(-1))


def _recode(codes: Array, new_codes: Array) -> Array:
    """`new_codes[codes]`, without a copy if no code changes."""
    if np.array_equal(new_codes, np.arange(len(new_codes))):
        return codes.astype(new_codes.dtype, copy=False)
    return np.asarray(new_codes[codes])


def _find_cells(requested_cells: Array, stored_cells: Array) -> Array:
    """The index of each of `requested_cells` among the distinct `stored_cells`, or -1."""
    if len(stored_cells) <= 2 * len(requested_cells):
        return find_indices(pa.array(requested_cells), pa.array(stored_cells))
    # A hash table is slow to build, so a bit filter first discards most cells that are not needed.
    filter_size = _FILTER_BITS_PER_CELL * len(requested_cells) + 1
    is_requested = np.zeros(filter_size, bool)
    is_requested[requested_cells % filter_size] = True
    candidate_rows = np.flatnonzero(is_requested[stored_cells % filter_size])
    indices = find_indices(pa.array(requested_cells), pa.array(stored_cells[candidate_rows]))
    return np.append(candidate_rows, -1)[indices]


def _format_id(ids: ArrowColumn | None, code: int) -> str:
    return str(code) if ids is None else f"'{ids[code]}'"


def _locate_taken_row(locate_source_row: RowLocator, source_rows: Array, row: int) -> str:
    return locate_source_row(int(source_rows[row]))


def _take_or_nan(values: Array, indices: Array) -> Array:
    """The `values` at `indices` as float64, with NaN for the index -1."""
    return np.where(indices < 0, np.nan, values[indices].astype(float))
