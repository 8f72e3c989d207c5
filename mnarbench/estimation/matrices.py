"""Users × items matrices that are read in blocks, so that they need never be dense."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import starmap
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import CHUNK_SIZE, Array, Numeric, iter_slices
from mnarbench._utils.cache import LockingCache
from mnarbench._utils.memory_map import release_pages
from mnarbench._utils.parallel import open_executor
from mnarbench._utils.resources import get_worker_count
from mnarbench.estimation.rows import sum_arrays
lazy from mnarbench._utils.blas import limit_blas_threads

MAX_DENSE = 20_000_000  # cells; a matrix up to this size is made dense where that is faster
BLOCKS_PER_READ = 16
BLOCKS_PER_TASK = 64
ALL_USERS = slice(None)

# Maps a slice of the users and their rows to one sum or several.
type BlockTerm = Callable[[slice, Array], Numeric | Sequence[Numeric]]


class CellIndices(NamedTuple):
    """The user index and the item index of each of some distinct cells."""

    user: Array
    item: Array


NO_CELLS = CellIndices(np.empty(0, int), np.empty(0, int))


class LazyMatrix:
    """A matrix whose entries are computed on request.

    A subclass implements `get_entries` and `get_rows`.

    Args:
        shape: The numbers of users and items.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape

    @staticmethod
    def from_dense(shape: tuple[int, int], build_array: Callable[[], Array]) -> LazyMatrix:
        """The array of this `shape` that `build_array` returns. It is called on first use."""
        return _DenseMatrix(shape, build_array)

    @staticmethod
    def from_factors(user_factors: Array, item_factors: Array) -> LazyMatrix:
        """The product of `user_factors` (users × k) and `item_factors` (items × k)."""
        return _FactorizedMatrix(user_factors, item_factors)

    @staticmethod
    def from_function(
        shape: tuple[int, int], compute_entries: Callable[[Array, Array], Array]
    ) -> LazyMatrix:
        """The matrix that `compute_entries` defines, given arrays of user and item indices."""
        return _FunctionMatrix(shape, compute_entries)

    @staticmethod
    def from_broadcast(shape: tuple[int, int], values: Numeric) -> LazyMatrix:
        """`values` broadcast to `shape`: a constant, or a column with an entry for each user."""
        return _BroadcastMatrix(shape, values)

    @property
    def size(self) -> int:
        """The number of cells."""
        return self.shape[0] * self.shape[1]

    def get_entries(self, user: Array, item: Array) -> Array:
        """The entries of the cells with the indices `user` and `item`."""
        raise NotImplementedError

    def get_rows(self, user_slice: slice) -> Array:
        """The rows of the users in `user_slice`. The caller must not modify them."""
        raise NotImplementedError

    def get_dense_array(self) -> Array | None:
        """The array that stores the matrix, or None if its entries are computed."""
        return None

    def get_factors(self) -> tuple[Array, Array] | None:
        """The user and item factors whose product is the matrix, or None if it has none."""
        return None

    def find_nonzero_entries(self) -> tuple[Array, Array, Array]:
        """The user index, the item index and the value of each entry that is not 0."""
        flat_indices = [
            np.flatnonzero(block) + user_slice.start * self.shape[1]
            for user_slice, block in self.iter_blocks()
        ]
        user, item = np.divmod(np.concatenate(flat_indices), self.shape[1])
        return user, item, self.get_entries(user, item)

    def with_entries(self, user: Array, item: Array, values: Array) -> LazyMatrix:
        """This matrix with `values` in the cells with the indices `user` and `item`."""
        return _PatchedMatrix(self, user, item, values)

    def map_values(self, function: Callable[[Array], Array]) -> LazyMatrix:
        """This matrix with the elementwise `function` applied to its entries."""
        return _MappedMatrix(self, function)

    def take_submatrix(self, users: Array, items: Array) -> LazyMatrix:
        """The rows with the distinct indices `users`, and the columns with those of `items`."""

        def compute_entries(user: Array, item: Array) -> Array:
            return self.get_entries(users[user], items[item])

        return _FunctionMatrix((len(users), len(items)), compute_entries)

    def without_cells(self, cells: CellIndices) -> LazyMatrix:
        """The entries outside `cells`, for statistics that do not depend on their positions."""
        return _RemainingEntries(self, cells) if len(cells.user) else self

    def with_cache(self) -> LazyMatrix:
        """The same matrix, computed only once if it has at most `MAX_DENSE` cells."""
        if self.size > MAX_DENSE:
            return self
        return _DenseMatrix(self.shape, partial(self.get_rows, ALL_USERS))

    def iter_blocks(self, user_slice: slice = ALL_USERS) -> Iterator[tuple[slice, Array]]:
        """Yield the rows of `user_slice` in cache-sized blocks, each with its slice of users."""
        start, stop, _ = user_slice.indices(self.shape[0])
        # A product of factors is fast only for many users at once, and the caller's elementwise
        # operations only for few.
        for read_slice in iter_slices(start, stop, BLOCKS_PER_READ * self._block_height):
            rows = self.get_rows(read_slice)
            offset = read_slice.start
            for block_slice in iter_slices(0, len(rows), self._block_height):
                yield (
                    slice(offset + block_slice.start, offset + block_slice.stop),
                    rows[block_slice],
                )

    def sum_clipped(self, lowest: float, highest: float) -> Numeric:
        """The sum of all entries, each clipped to the range from `lowest` to `highest`."""

        def sum_block(user_slice: slice, block: Array) -> float:
            return float(block.clip(lowest, highest).sum())

        return self.sum_blocks(sum_block)

    def sum_blocks(self, term: BlockTerm) -> Array:
        """The sum of `term` over the blocks."""
        return sum_arrays(self.map_blocks(term))

    def map_blocks[Result](self, function: Callable[[slice, Array], Result]) -> list[Result]:
        """The result of `function` for each block, on a thread pool if the matrix is large."""

        def map_users(user_slice: slice) -> list[Result]:
            return list(starmap(function, self.iter_blocks(user_slice)))

        if self.size <= MAX_DENSE:
            return map_users(ALL_USERS)
        user_slices = iter_slices(0, self.shape[0], BLOCKS_PER_TASK * self._block_height)
        with limit_blas_threads(), open_executor(get_worker_count(None)) as executor:
            return [
                result for results in executor.map(map_users, user_slices) for result in results
            ]

    @property
    def _block_height(self) -> int:
        """The number of users in a block."""
        return CHUNK_SIZE // self.shape[1] + 1


class _DenseMatrix(LazyMatrix):
    """An array in memory, which is built on first use."""

    def __init__(self, shape: tuple[int, int], build_array: Callable[[], Array]) -> None:
        super().__init__(shape)
        self._build_array = build_array
        self._cache = LockingCache(1)

    def get_dense_array(self) -> Array:
        return self._cache.get_or_compute("array", self._build_array)

    def get_entries(self, user: Array, item: Array) -> Array:
        return self.get_dense_array()[user, item].astype(float, copy=False)

    def get_rows(self, user_slice: slice) -> Array:
        return self.get_dense_array()[user_slice].astype(float, copy=False)

    def iter_blocks(self, user_slice: slice = ALL_USERS) -> Iterator[tuple[slice, Array]]:
        yield from super().iter_blocks(user_slice)
        release_pages(self.get_dense_array())

    def take_submatrix(self, users: Array, items: Array) -> LazyMatrix:
        def build_array() -> Array:
            array: Array = self.get_dense_array()[np.ix_(users, items)]
            return array

        return _DenseMatrix((len(users), len(items)), build_array)


class _FactorizedMatrix(LazyMatrix):
    """The product of two low-rank factors."""

    def __init__(self, user_factors: Array, item_factors: Array) -> None:
        super().__init__((len(user_factors), len(item_factors)))
        self._user_factors = user_factors
        self._item_factors = item_factors

    def get_entries(self, user: Array, item: Array) -> Array:
        chunk_size = CHUNK_SIZE // self._user_factors.shape[1] + 1
        products = [
            np.einsum("nk,nk->n", self._user_factors[user[span]], self._item_factors[item[span]])
            for span in iter_slices(0, len(user), chunk_size)
        ]
        return np.concatenate([np.empty(0), *products])

    def get_rows(self, user_slice: slice) -> Array:
        return self._user_factors[user_slice] @ self._item_factors.T

    def get_factors(self) -> tuple[Array, Array]:
        return self._user_factors, self._item_factors

    def take_submatrix(self, users: Array, items: Array) -> LazyMatrix:
        return _FactorizedMatrix(self._user_factors[users], self._item_factors[items])


class _FunctionMatrix(LazyMatrix):
    """The values of a function of user and item indices."""

    def __init__(
        self, shape: tuple[int, int], compute_entries: Callable[[Array, Array], Array]
    ) -> None:
        super().__init__(shape)
        self._compute_entries = compute_entries

    def get_entries(self, user: Array, item: Array) -> Array:
        return self._compute_entries(user, item)

    def get_rows(self, user_slice: slice) -> Array:
        user_count, item_count = self.shape
        user, item = np.meshgrid(range(user_count)[user_slice], range(item_count), indexing="ij")
        return self._compute_entries(user.ravel(), item.ravel()).reshape(user.shape)


class _BroadcastMatrix(LazyMatrix):
    """A read-only view that repeats a few values."""

    def __init__(self, shape: tuple[int, int], values: Numeric) -> None:
        super().__init__(shape)
        self._view = np.broadcast_to(values, shape)

    def get_entries(self, user: Array, item: Array) -> Array:
        return self._view[user, item]

    def get_rows(self, user_slice: slice) -> Array:
        return self._view[user_slice]

    def take_submatrix(self, users: Array, items: Array) -> LazyMatrix:
        return _BroadcastMatrix((len(users), len(items)), self._view[users, :1])


class _MappedMatrix(LazyMatrix):
    """An elementwise function of another matrix."""

    def __init__(self, base: LazyMatrix, function: Callable[[Array], Array]) -> None:
        super().__init__(base.shape)
        self._base = base
        self._function = function

    def get_entries(self, user: Array, item: Array) -> Array:
        return self._function(self._base.get_entries(user, item))

    def get_rows(self, user_slice: slice) -> Array:
        return self._function(self._base.get_rows(user_slice))

    def take_submatrix(self, users: Array, items: Array) -> LazyMatrix:
        return _MappedMatrix(self._base.take_submatrix(users, items), self._function)


class _PatchedMatrix(LazyMatrix):
    """Another matrix with sparse replacements."""

    def __init__(self, base: LazyMatrix, user: Array, item: Array, values: Array) -> None:
        super().__init__(base.shape)
        self._base = base
        self._replacements = user, item, values

    @cached_property
    def _sorted_replacements(self) -> tuple[Array, Array]:
        """The flat indices and the values. A matrix that is never read needs no sorting."""
        user, item, values = self._replacements
        flat_indices = self._flatten_indices(user, item)
        order = np.argsort(flat_indices)
        # With a sentinel beyond every cell, a search always returns a valid position.
        return np.append(flat_indices[order], self.size), np.append(values[order], 0.0)

    def get_entries(self, user: Array, item: Array) -> Array:
        flat_indices, values = self._sorted_replacements
        requested_indices = self._flatten_indices(user, item)
        positions = np.searchsorted(flat_indices, requested_indices)
        is_replaced = flat_indices[positions] == requested_indices
        return np.where(is_replaced, values[positions], self._base.get_entries(user, item))

    def get_rows(self, user_slice: slice) -> Array:
        flat_indices, values = self._sorted_replacements
        user_count, item_count = self.shape
        start, stop, _ = user_slice.indices(user_count)
        rows = self._base.get_rows(user_slice).copy()
        span = slice(*np.searchsorted(flat_indices, [start * item_count, stop * item_count]))
        rows.ravel()[flat_indices[span] - start * item_count] = values[span]
        return rows

    def take_submatrix(self, users: Array, items: Array) -> LazyMatrix:
        user, item, values = self._replacements
        user = invert_indices(users, self.shape[0])[user]
        item = invert_indices(items, self.shape[1])[item]
        is_taken = np.minimum(user, item) >= 0
        base = self._base.take_submatrix(users, items)
        return _PatchedMatrix(base, user[is_taken], item[is_taken], values[is_taken])

    def _flatten_indices(self, user: Array, item: Array) -> Array:
        return user.astype(np.int64) * self.shape[1] + item


class _RemainingEntries(LazyMatrix):
    """The entries of `base` outside `cells`. Its blocks and its dense array are one-dimensional."""

    def __init__(self, base: LazyMatrix, cells: CellIndices) -> None:
        super().__init__(base.shape)
        self._base = base
        self._cells = cells

    @property
    def size(self) -> int:
        return self._base.size - len(self._cells.user)

    def get_entries(self, user: Array, item: Array) -> Array:
        return self._base.get_entries(user, item)

    def get_dense_array(self) -> Array | None:
        array = self._base.get_dense_array()
        if array is None:
            return None
        return np.delete(array, np.ravel_multi_index(self._cells, self.shape))

    def iter_blocks(self, user_slice: slice = ALL_USERS) -> Iterator[tuple[slice, Array]]:
        for block_slice, block in self._marked_matrix.iter_blocks(user_slice):
            entries = block[~np.isnan(block)]
            if len(entries):
                yield block_slice, entries

    @cached_property
    def _marked_matrix(self) -> LazyMatrix:
        return self._base.with_entries(*self._cells, np.full(len(self._cells.user), np.nan))


def invert_indices(indices: Array, length: int) -> Array:
    """For each number below `length`, its position among the distinct `indices`, or -1."""
    positions = np.full(length, -1)
    positions[indices] = np.arange(len(indices))
    return positions
