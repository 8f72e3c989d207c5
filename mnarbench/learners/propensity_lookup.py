"""The propensities of all cells, observed or not."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from mnarbench._utils.arrays import Array
from mnarbench.estimation.matrices import LazyMatrix


@dataclass(frozen=True, eq=False)
class PropensityLookup:
    """The probability that each cell is in a training set.

    Attributes:
        values: The propensities in the whole log: a supplied array, or a fitted model's matrix.
        floor: Smaller `values` are raised to it.
        share: The probability that a logged cell is in the training set.
    """

    values: Array | LazyMatrix
    floor: float = 0.0
    share: float = 1.0

    @classmethod
    def from_weights(cls, weights: LazyMatrix) -> PropensityLookup:
        """Create the matrix whose entries are the reciprocals of `weights`."""
        return cls(weights.map_values(np.reciprocal))

    def scale_values(self, share: float) -> PropensityLookup:
        """Return the matrix for a subset that has each training cell with probability `share`."""
        return replace(self, share=self.share * share)

    def get_entries(self, user: ArrayLike, item: ArrayLike) -> Array:
        """Return the propensity of each cell.

        Args:
            user, item: Zero-based indices, which are broadcast against each other.

        Raises:
            IndexError: If an index is not an integer or is outside the matrix.
        """
        user_count, item_count = self.values.shape
        user, item = np.broadcast_arrays(
            _validate_indices("user", user, user_count), _validate_indices("item", item, item_count)
        )
        if isinstance(self.values, LazyMatrix):
            entries = self.values.get_entries(user.ravel(), item.ravel())
        else:
            entries = self.values[user.ravel(), item.ravel()].astype(float)
        propensities: Array = self.share * entries.clip(self.floor, 1)
        return propensities.reshape(user.shape)


def _validate_indices(name: str, indices: ArrayLike, count: int) -> Array:
    """Return `indices` as an integer array, or raise `IndexError` unless all are below `count`."""
    array = np.asarray(indices)
    if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= count):
        raise IndexError(f"each {name} index must be an integer from 0 to {count - 1}")
    return array.astype(np.int64, copy=False)
