"""Σw over all cells of a world, without visiting all cells in each trial."""

from functools import cached_property, partial

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default, iter_slices
from mnarbench._utils.cache import LockingCache
from mnarbench.estimation.propensity.base import PropensityModel
from mnarbench.estimation.propensity.models import NoisyPropensity
from mnarbench.estimation.rows import RowChunks, RowFunction, Rows, sum_over_chunks
from mnarbench.metrics.base import Metric
from mnarbench.simulation.world import World

_LINEARITY_TOLERANCE = 1e-12  # It bounds the relative error of a stratum's sum.


class TotalWeight:
    """Computes Σw over all cells of `world`, for the weights that `propensity_model` gives them.

    Within a stratum, w is a clipped linear function of 1/p unless it has noise. The harmonic mean
    of p preserves Σ1/p, so it represents the stratum unless only some of its cells are clipped.

    Args:
        world: All cells.
        metric: That of the rows which the model weights.
        propensity_model: The model, before it is fitted.
        cell_chunks: All cells, with a row for each.
    """

    def __init__(
        self,
        world: World,
        metric: Metric,
        propensity_model: PropensityModel,
        cell_chunks: RowChunks,
    ) -> None:
        self._world = world
        self._metric = metric
        self._propensity_model = propensity_model
        self._cell_chunks = cell_chunks
        self._cache = LockingCache(1)

    def __call__(self, compute_weights: RowFunction) -> Array:
        if self._propensity_model.is_refitted:
            return self._compute_total(compute_weights)
        return self._cache.get_or_compute("total", partial(self._compute_total, compute_weights))

    def _compute_total(self, compute_weights: RowFunction) -> Array:
        if isinstance(self._propensity_model, NoisyPropensity):
            return sum_over_chunks(self._cell_chunks, partial(_sum_weights, compute_weights))
        world = self._world
        mean_weights = compute_weights(self._build_rows(world.rating, world.harmonic_propensity))
        totals = world.stratum_size[:, None] * mean_weights  # strata × trials
        if world.propensity is not None:
            for stratum in self._find_nonlinear_strata(compute_weights, mean_weights):
                totals[stratum] = 0
                for cells in iter_slices(*world.stratum_offsets[stratum : stratum + 2]):
                    rows = self._build_rows(world.rating[[stratum]], world.propensity[cells])
                    totals[stratum] += _sum_weights(compute_weights, rows)
        total: Array = np.squeeze(totals.sum(axis=0))[()]
        return total

    def _find_nonlinear_strata(self, compute_weights: RowFunction, mean_weights: Array) -> Array:
        """The strata whose `mean_weights` are off the line between their extreme weights."""
        world = self._world
        low_weights = compute_weights(self._build_rows(world.rating, world.sampling_rate))
        high_weights = compute_weights(self._build_rows(world.rating, self._min_propensity))
        interpolated = low_weights + self._mean_fraction[:, None] * (high_weights - low_weights)
        deviations = np.abs(interpolated - mean_weights)
        return np.flatnonzero(deviations > _LINEARITY_TOLERANCE * mean_weights)

    @cached_property
    def _min_propensity(self) -> Array:
        world = self._world
        assert world.propensity is not None
        return np.minimum.reduceat(world.propensity, world.stratum_offsets[:-1]).astype(float)

    @cached_property
    def _mean_fraction(self) -> Array:
        """By stratum, the mean of 1/p on a scale from 0 at its minimum to 1 at its maximum."""
        minimum = 1 / self._world.sampling_rate
        mean = 1 / self._world.harmonic_propensity
        return divide_or_default(mean - minimum, 1 / self._min_propensity - minimum, 0)

    def _build_rows(self, rating: Array, propensity: Array) -> Rows:
        """Rows with `rating` and `propensity`, which broadcast against a batch of trials."""
        prediction = np.full((1, 1), 0.5)  # unused, and valid for every metric
        return Rows(self._metric, rating[:, None], prediction, propensity[:, None].astype(float))


def _sum_weights(compute_weights: RowFunction, rows: Rows) -> Array:
    # A column has a single entry if it is constant in a chunk, so broadcast it to all cells.
    weight, _, _ = np.broadcast_arrays(compute_weights(rows), rows.prediction, rows.propensity)
    return rows.sum_product(weight)
