"""The training data of a learner.

An *entity* is a user or an item. The users are axis 0 of the rating matrix, and the items axis 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError
from mnarbench.estimation.batch import RatedCells
from mnarbench.learners.propensity_lookup import PropensityLookup

USER_AXIS = 0
ITEM_AXIS = 1
AXES = USER_AXIS, ITEM_AXIS
MAX_RATING_LEVELS = 21  # for a model that has one probability for each distinct rating

type FeatureMatrices = tuple[Array | None, Array | None]  # by axis, with one row for each entity


class CompressedAxis(NamedTuple):
    """The observed cells grouped by user, as in a CSR matrix, or by item, as in a CSC matrix.

    Attributes:
        cell_offsets: The index of each entity's first cell, followed by the number of cells.
        other_index: For each cell, its index on the other axis.
        cell_order: The index that sorts a per-cell array of `Observations` into this order.
    """

    cell_offsets: Array
    other_index: Array
    cell_order: Array | slice

    def count_cells(self) -> Array:
        """Count the observed cells of each entity."""
        return np.diff(self.cell_offsets)


@dataclass(frozen=True)
class Observations:
    """The observed cells of a users × items matrix, sorted by user and then by item.

    Attributes:
        shape: The number of users and the number of items.
        user, item: The indices of each cell, as int32.
        rating: The rating of each cell.
        propensity: The probability that each cell is observed, or None if it is unknown.
        features: The feature matrices of the users and of the items. Either can be None.
        propensity_matrix: The probability that any cell is observed, if it is known.
        random_sample: Ratings of uniformly drawn cells, if there are any. Like `propensity_matrix`,
            it is provided only for a user's learner.
    """

    shape: tuple[int, int]
    user: Array
    item: Array
    rating: Array
    propensity: Array | None = None
    features: FeatureMatrices = None, None
    propensity_matrix: PropensityLookup | None = None
    random_sample: RatedCells | None = None

    @classmethod
    def from_unsorted(
        cls,
        shape: tuple[int, int],
        user: Array,
        item: Array,
        rating: Array,
        propensity: Array | None = None,
        features: FeatureMatrices = (None, None),
    ) -> Observations:
        """Sort the cells, so that their input order cannot change a model.

        The parameters are the attributes of the class, with the cells in any order.
        """
        row_by_cell = sparse.csr_array((np.arange(len(user)), (user, item)), shape)
        row_by_cell.sort_indices()
        user = user.astype(np.int32, copy=False)
        item = item.astype(np.int32, copy=False)
        unsorted = cls(shape, user, item, rating, propensity, features)
        return unsorted.take_rows(row_by_cell.data, share=1)

    def __len__(self) -> int:
        return len(self.rating)

    def take_rows(self, rows: Array, share: float) -> Observations:
        """Select a random subset of the cells.

        Args:
            rows: The indices of the cells to select, or a Boolean mask.
            share: The probability with which a cell was selected. It scales the propensities.
        """
        propensity = None
        if self.propensity is not None:
            propensity = self.propensity[rows] * share
        propensity_matrix = None
        if self.propensity_matrix is not None:
            propensity_matrix = self.propensity_matrix.scale_values(share)
        return replace(
            self,
            user=self.user[rows],
            item=self.item[rows],
            rating=self.rating[rows],
            propensity=propensity,
            propensity_matrix=propensity_matrix,
        )

    def exclude_from_sample(self, user: Array, item: Array) -> Observations:
        """Remove the cells with the indices `user` and `item` from `random_sample`.

        A learner must not read there the ratings that it is measured on.
        """
        sample = self.random_sample
        if sample is None:
            return self
        item_count = self.shape[1]
        excluded_cells = (user.astype(np.int64) * item_count + item)[item < item_count]
        is_kept = ~np.isin(sample.user.astype(np.int64) * item_count + sample.item, excluded_cells)
        return replace(self, random_sample=RatedCells(*(column[is_kept] for column in sample)))

    def mark_unknown_indices(self, user: Array, item: Array) -> tuple[Array, Array]:
        """Return `user` and `item` with -1, a model's code for unknown, outside `shape`."""
        user_count, item_count = self.shape
        return np.where(user < user_count, user, -1), np.where(item < item_count, item, -1)

    @cached_property
    def standardized(self) -> StandardizedObservations:
        """These cells with ratings of mean 0 and variance 1."""
        mean = float(self.rating.mean())
        std = float(self.rating.std()) or 1.0
        data = replace(self, rating=(self.rating - mean) / std)
        return StandardizedObservations(data, mean, std)

    @cached_property
    def compressed_axes(self) -> tuple[CompressedAxis, CompressedAxis]:
        """The cells grouped by user, and grouped by item."""
        user_offsets = np.searchsorted(self.user, np.arange(self.shape[0] + 1, dtype=np.int32))
        by_user = CompressedAxis(user_offsets, self.item, slice(None))
        rows = np.arange(len(self), dtype=np.int32)
        csc = sparse.csr_array((rows, self.item, user_offsets), self.shape).tocsc()
        by_item = CompressedAxis(
            csc.indptr.astype(np.int64), csc.indices.astype(np.int32), csc.data
        )
        return by_user, by_item

    def encode_rating_levels(self) -> tuple[Array, Array]:
        """Return the distinct ratings in ascending order, and each cell's index into them.

        Raises:
            InputError: If there are more than `MAX_RATING_LEVELS` distinct ratings.
        """
        levels, level_index = np.unique(self.rating, return_inverse=True)
        if len(levels) > MAX_RATING_LEVELS:
            raise InputError(
                f"it needs ratings on a scale of at most {MAX_RATING_LEVELS} values, "
                f"not {len(levels):,}"
            )
        return levels, level_index

    def sample_matrix_cells(self, max_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the user and item indices of a uniform sample of all cells, observed or not.

        Args:
            max_count: The sample size. If the matrix has no more cells, each is returned once.
            rng: Draws the sample, with replacement.
        """
        cell_count = self.shape[0] * self.shape[1]
        if cell_count <= max_count:
            flat_indices = np.arange(cell_count)
        else:
            flat_indices = np.sort(rng.integers(cell_count, size=max_count))
        user, item = np.divmod(flat_indices, self.shape[1])
        return user.astype(np.int32), item.astype(np.int32)


class StandardizedObservations(NamedTuple):
    """`data` with standardized ratings, and the `mean` and `std` of the original ratings."""

    data: Observations
    mean: float
    std: float
