"""The clustering of a random sample by user and by item.

If the cells of a user share a random effect, it adds variance for each pair of sampled cells with
one user, beyond the pairs that a uniform sample has. The same holds for items.
"""

from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default


class Clusters(NamedTuple):
    """The cells of a sample, grouped by their user or by their item.

    Attributes:
        indices: The cluster index of each cell.
        excess_fraction: The fraction of the pairs within a cluster that a uniform sample lacks.
        effective_count: The number of clusters of equal size that have as many pairs.
    """

    indices: Array
    excess_fraction: float
    effective_count: float

    @property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's approximation, for the variance of `sum_influence`."""
        if not self.excess_fraction:
            return np.inf
        return (self.effective_count - 1) / self.excess_fraction**2

    def sum_influence(self, cell_influence: Array) -> Array:
        """Return terms whose squares sum to `excess_fraction` of the variance by cluster."""
        if not self.excess_fraction:
            return np.empty(0)
        # One cluster has no variance between clusters, and so no interval.
        correction = divide_or_default(self.effective_count, self.effective_count - 1, np.nan)
        sums = np.bincount(self.indices, cell_influence)
        influence: Array = np.sqrt(self.excess_fraction * correction) * sums
        return influence

    def compute_upward_shift(self, values: Array) -> float:
        """Return how far the mean of `values` would rise with another cluster like the highest."""
        if not self.excess_fraction:
            return 0.0
        deviations = np.bincount(self.indices, values - values.mean())
        return self.excess_fraction * float(deviations.max()) / len(values)


def find_clusters(ids: Array, id_count: int) -> Clusters:
    """Group the cells of a sample by their `ids`.

    Args:
        ids: The user or the item index of each cell. Those outside the population are negative.
        id_count: The number of users or of items in the population.
    """
    first_id = min(int(ids.min()), 0)
    indices = ids.astype(np.intp) - first_id
    sizes = np.bincount(indices)
    id_count += int(np.count_nonzero(sizes[:-first_id]))
    cell_count = len(ids)
    squared_sizes = float(sizes @ sizes)
    pair_count = squared_sizes - cell_count
    uniform_pair_count = cell_count * (cell_count - 1) / id_count
    excess_fraction = 0.0
    if pair_count > uniform_pair_count:
        excess_fraction = 1 - uniform_pair_count / pair_count
    return Clusters(indices, excess_fraction, cell_count**2 / squared_sizes)
