"""Reduces many cells that share a rating and a propensity to four rows.

Every formula that declares `Detail.MOMENTS` is a sum of products of at most two of a cell's
prediction, error and imputed error. It is therefore enough that the rows have the means and
covariances of those three. The vertices of a suitably transformed tetrahedron have them.
"""

from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, Numeric, divide_or_default, select_difference_step
from mnarbench.estimation.aggregation.moments import MOMENT_COUNT, MOMENT_KERNELS
from mnarbench.estimation.aggregation.segments import split_segments
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.base import Metric

_VERTEX_COUNT = 4
# Over the four vertices, the three coordinates have mean 0 and variance 1, and are uncorrelated.
_TETRAHEDRON = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], float)[:, :, None, None]


class _Vertices(NamedTuple):
    """The three coordinates of the rows, each as rows × trials."""

    prediction: Array
    error: Array
    other_error: Array  # the error that the prediction would have at another rating


class StratifiedRows(Rows):
    """A batch of trials, with four rows for each bin of each stratum.

    Args:
        metric: One whose `value` is among `COMPILED_FUNCTIONS`.
        rating: By stratum.
        propensity: By stratum.
        values: The predictions of the observed cells, by trial and then by stratum.
        offsets: The start of each stratum of each trial in `values`, and the end of the last.
        edges: Predictions on different sides of one of these do not share a row.
        zero_counts: For each stratum of each trial, the number of further cells whose value is 0.
    """

    def __init__(
        self,
        metric: Metric,
        rating: Array,
        propensity: Array,
        values: Array,
        offsets: Array,
        edges: Array,
        zero_counts: Array | int = 0,
    ) -> None:
        # A group is one bin of one stratum.
        bin_count = len(edges) + 1
        zero_counts_by_bin = np.zeros((len(offsets) - 1, bin_count), int)
        zero_counts_by_bin[:, np.count_nonzero(edges <= 0)] = zero_counts
        if len(edges):
            values, _, offsets = split_segments(values, values[:0], offsets, edges)
            rating, propensity = np.repeat([rating, propensity], bin_count, axis=1)
        group_count = len(rating)
        self._values = values
        self._offsets = offsets
        self._edges = edges
        self._zero_counts = zero_counts_by_bin.ravel()
        self._group_rating = rating[:, None]
        self._bins = np.tile(np.arange(group_count) % bin_count, _VERTEX_COUNT)[:, None]
        self._rating_step = select_difference_step(rating.min(), rating.max())
        cell_counts = (np.diff(offsets) + self._zero_counts).reshape(-1, group_count).T
        self._shape = cell_counts.shape  # groups × trials

        # `Rows.__init__` is not called: it would derive the errors from the rows' predictions.
        self.metric = metric
        vertices = self._compute_vertices(self._group_rating + self._rating_step)
        self.prediction = vertices.prediction
        self.error = vertices.error
        self._stepped_error = vertices.other_error
        self.rating = _repeat_for_vertices(self._group_rating)
        self.propensity = _repeat_for_vertices(propensity[:, None])
        self.count = _repeat_for_vertices(cell_counts / _VERTEX_COUNT)
        self.noise = None
        self.span = slice(None)

    def compute_errors(self, rating: Numeric) -> Array:
        if self.metric.curvature is None:
            # A `rating` for each row repeats those of the groups, once for each vertex.
            group_rating = np.atleast_2d(rating)[: self._shape[0]]
            return self._compute_vertices(group_rating).other_error
        # A quadratic follows from its curvature and two values, so no cell is read again.
        distance = rating - self.rating
        secant = (self._stepped_error - self.error) / self._rating_step
        slope = secant + (distance - self._rating_step) * self.metric.curvature
        error: Array = self.error + distance * slope
        return error

    def find_bins(self, edges: Array) -> Array:
        assert np.array_equal(edges, self._edges), "the strata were split at other edges"
        return self._bins

    def _compute_vertices(self, other_rating: Array) -> _Vertices:
        """Rows with the moments of the cells. Only `other_error` depends on `other_rating`."""
        group_count, trial_count = self._shape
        ratings = np.broadcast_to(self._group_rating, self._shape).T.flatten()
        other_ratings = np.broadcast_to(other_rating, self._shape).T.flatten()
        moments = np.zeros((MOMENT_COUNT, len(ratings)))
        compute_moments = MOMENT_KERNELS[self.metric.value]
        compute_moments(
            self._values, self._offsets, self._zero_counts, ratings, other_ratings, moments
        )
        moments_by_trial = moments.reshape(MOMENT_COUNT, trial_count, group_count)
        return _transform_tetrahedron(moments_by_trial.transpose(0, 2, 1))


def _transform_tetrahedron(moments: Array) -> _Vertices:
    """Vertices with the `moments` of `compute_moments`, given as moments × groups × trials.

    x, u and v are the three coordinates. l11 to l33 are the entries of the Cholesky factor of
    their covariance matrix, which is written out because the matrix may be singular.
    """
    mean_x, mean_u, mean_v, xx, xu, xv, uu, uv, vv = moments
    l11 = np.sqrt(xx.clip(0))
    l21 = divide_or_default(xu, l11, 0)
    l31 = divide_or_default(xv, l11, 0)
    residual_variance = uu - l21 * l21
    l22 = np.sqrt(residual_variance * (residual_variance > 1e-13 * uu))
    l32 = divide_or_default(uv - l21 * l31, l22, 0)
    l33 = np.sqrt((vv - l31 * l31 - l32 * l32).clip(0))

    z1, z2, z3 = _TETRAHEDRON
    x = mean_x + l11 * z1
    u = mean_u + l21 * z1 + l22 * z2
    v = mean_v + l31 * z1 + l32 * z2 + l33 * z3
    row_shape = -1, moments.shape[-1]
    return _Vertices(x.reshape(row_shape), u.reshape(row_shape), v.reshape(row_shape))


def _repeat_for_vertices(group_values: Array) -> Array:
    return np.tile(group_values, (_VERTEX_COUNT, 1))
