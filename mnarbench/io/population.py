"""The population: the users × items cells that a log is a sample of."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter, format_count
from mnarbench.estimation.matrices import NO_CELLS, CellIndices, invert_indices
from mnarbench.io.ids import sort_ids
from mnarbench.io.interactions import InteractionTable, UserItemData, find_indices
from mnarbench.io.raw_table import ArrowColumn


class Population(NamedTuple):
    """All users × all items, except the cells that are `excluded`.

    Attributes:
        users: The user ids that occur in a source.
        items: The item ids that occur in a source.
        shape: The numbers of users and items, which may exceed the numbers of ids.
        origin: The phrase that tells the user what determined the population.
        by_position: Whether the ids are the numbers of a matrix's rows and columns.
        excluded: Single cells that are not in the population.
        parent: The population from which `take_ids` took these users and items, or None.
    """

    users: ArrowColumn
    items: ArrowColumn
    shape: tuple[int, int]
    origin: str
    by_position: bool
    excluded: CellIndices = NO_CELLS
    parent: Population | None = None

    @classmethod
    def from_data(cls, data: UserItemData, origin_noun: str = "the cells") -> Population:
        """Return the users × items of `data`, with the origin "`origin_noun` of `data.name`"."""
        origin = f"{origin_noun} of {data.name}"
        return cls(data.users, data.items, data.shape, origin, data.by_position)

    @property
    def size(self) -> int:
        """The number of cells."""
        return self.shape[0] * self.shape[1] - len(self.excluded.user)

    @property
    def catalog(self) -> Population:
        """The population of all known users and items, which may be this one."""
        return self if self.parent is None else self.parent

    @property
    def omitted_counts(self) -> tuple[int, int]:
        """The numbers of users and items of `catalog` that are not in this population."""
        user_count, item_count = self.catalog.shape
        return user_count - self.shape[0], item_count - self.shape[1]

    def find_catalog_indices(self) -> tuple[Array, Array]:
        """Return the index in `catalog` of each user, and that of each item."""
        catalog = self.catalog
        return find_indices(self.users, catalog.users), find_indices(self.items, catalog.items)

    def without_cells(self, user_ids: Array, item_ids: Array) -> Population:
        """Return the population without the cells that have these ids. Unknown ids are ignored.

        The cells are stored by index, so the ids must not be sorted or extended afterwards.
        """
        user = find_indices(pa.array(user_ids), self.users)
        item = find_indices(pa.array(item_ids), self.items)
        return self.without_indices(user, item)

    def without_indices(self, user: Array, item: Array) -> Population:
        """Like `without_cells`, for the indices `user` and `item`, with -1 for an unknown id."""
        is_known = np.minimum(user, item) >= 0
        user = np.append(self.excluded.user, user[is_known])
        item = np.append(self.excluded.item, item[is_known])
        # For this many distinct integers, sorting is much faster than the hashing of `np.unique`.
        flat_indices = np.sort(user * self.shape[1] + item)
        flat_indices = flat_indices[np.diff(flat_indices, prepend=-1) > 0]
        return self._replace(excluded=CellIndices(*np.divmod(flat_indices, self.shape[1])))

    def take_ids(self, has_user: Array, has_item: Array, origin: str) -> Population:
        """Return the users and items in the masks `has_user` and `has_item`, with `origin`."""
        users = np.flatnonzero(has_user)
        items = np.flatnonzero(has_item)
        user, item = self.excluded
        is_inside = has_user[user] & has_item[item]
        excluded = CellIndices(
            invert_indices(users, len(has_user))[user[is_inside]],
            invert_indices(items, len(has_item))[item[is_inside]],
        )
        return Population(
            users=self.users.take(users),
            items=self.items.take(items),
            shape=(len(users), len(items)),
            origin=origin,
            by_position=False,
            excluded=excluded,
            parent=self.catalog,
        )

    def is_covered_by(self, table: InteractionTable) -> bool:
        """Whether `table` has a value for each pair of these users and items, and no other."""
        return (
            table.shape == self.shape
            and table.is_full
            and find_indices(self.users, table.users).min() >= 0
            and find_indices(self.items, table.items).min() >= 0
        )

    def with_sorted_ids(self) -> Population:
        """Return the population with sorted ids, so that no file's row order matters."""
        return self._replace(users=sort_ids(self.users), items=sort_ids(self.items))

    def with_added_ids(self, users: ArrowColumn, items: ArrowColumn) -> Population:
        """Return the population extended by a model's `users` and `items`."""
        all_users = append_new_ids(self.users, users)
        all_items = append_new_ids(self.items, items)
        shape = (len(all_users), len(all_items))
        if shape == self.shape:
            return self
        origin = "those of the log and the models"
        return Population(all_users, all_items, shape, origin, by_position=False)

    def with_size(self, users: int | None, items: int | None, fixed: bool = False) -> Population:
        """Return the population enlarged to the size that the user specified.

        Args:
            users: The number of users, or None to keep it.
            items: The number of items, or None to keep it.
            fixed: Whether any other size than the present one is an error.
        """
        user_count = int(users or self.shape[0])
        item_count = int(items or self.shape[1])
        if (user_count, item_count) == self.shape:
            return self
        if fixed or user_count < self.shape[0] or item_count < self.shape[1]:
            raise InputError(
                t"{Parameter('users')} and {Parameter('items')} do not fit {self}: they give "
                t"{user_count:,} × {item_count:,}"
            )
        return self._replace(shape=(user_count, item_count), origin="as stated")

    def to_matrix(self, table: InteractionTable) -> Array:
        """Return the values of a `table` that covers these cells, in the order of these ids."""
        rows = find_indices(self.users, table.users)
        columns = find_indices(self.items, table.items)
        matrix = table.to_matrix()
        has_same_order = (np.diff(rows) == 1).all() and (np.diff(columns) == 1).all()
        if has_same_order and matrix.shape == self.shape:
            return matrix
        submatrix: Array = matrix[np.ix_(rows, columns)]
        return submatrix

    def __str__(self) -> str:
        users = format_count(self.shape[0], "user")
        items = format_count(self.shape[1], "item")
        return f"{users} × {items}, {self.origin}"


def infer_population(
    log: InteractionTable,
    files: list[InteractionTable],
    users: int | None = None,
    items: int | None = None,
) -> Population:
    """Return the cells of the full tables or, if there are none, the log's users × items.

    Args:
        log: The observed ratings.
        files: Tables of predictions or propensities. Those that are full must have the same ids.
        users: The number of users, if the user specified it.
        items: The number of items, likewise.
    """
    full_tables = [table for table in files if table.is_full]
    if not full_tables:
        return Population.from_data(log, "those").with_size(users, items)

    reference = full_tables[0]
    population = Population.from_data(reference)
    for table in full_tables:
        if not population.is_covered_by(table):
            raise InputError(
                f"{table.name} and {reference.name} cover different users or items, "
                f"so their errors cannot be compared"
            )
    return population.with_size(users, items, fixed=True)


def append_new_ids(ids: ArrowColumn, other_ids: ArrowColumn) -> ArrowColumn:
    """Return `ids`, followed by the sorted elements of `other_ids` that are not among them."""
    new_ids = other_ids.filter(find_indices(other_ids, ids) < 0)
    if not len(new_ids):
        return ids
    return pa.concat_arrays([ids, sort_ids(new_ids).cast(ids.type)])
