"""The cells of a world as `Rows`: one row for each cell, or aggregated into a few."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mnarbench._utils.arrays import Array, iter_slices
from mnarbench.estimation.rows import Rows
from mnarbench.metrics.base import Metric
from mnarbench.simulation.metric_input import MetricInput
from mnarbench.simulation.world import World
lazy from mnarbench.estimation.aggregation.quadrature import aggregate_by_quadrature
lazy from mnarbench.estimation.aggregation.strata import StratifiedRows


def build_matrix_rows(world: World, metric: Metric, with_noise: bool) -> Rows:
    """All cells of `world` in matrix order, for a propensity model to weight.

    If `with_noise`, the rows carry the noise that perturbs their propensities.
    """
    noise = None
    if with_noise:
        noise = world.to_matrix(world.noise, by_stratum=False).ravel().astype(float)
    rating = world.ratings.to_matrix().ravel()
    prediction = world.prediction_matrix.get_rows(slice(None)).ravel()
    propensity = world.build_propensity_matrix().ravel()
    return Rows(metric, rating, prediction, propensity, noise=noise)


def iter_cell_chunks(
    world: World, metric: Metric, metric_input: MetricInput, with_noise: bool
) -> Iterator[Rows]:
    """All cells of `world` by position, in chunks that need little memory.

    A column has a single entry if it is constant in a chunk. If `with_noise`, the rows carry the
    noise that perturbs their propensities.
    """
    metric_values = metric_input.by_position
    if world.propensity is None:
        first_strata = np.arange(len(world.stratum_size))
    else:
        first_strata = world.band_starts  # Each cell has its own p, so a chunk can span a band.
    spans = pairwise([*world.stratum_offsets[first_strata], world.size])
    for stratum, (start, stop) in zip(first_strata, spans, strict=True):
        stratum_slice = slice(stratum, stratum + 1)
        rating = world.rating[stratum_slice]
        for chunk in iter_slices(start, stop):
            if metric_values is not None:
                prediction = metric_values[chunk].astype(float)
            elif world.propensity is not None:
                prediction = world.prediction[stratum_slice]
            else:  # At least one column must have an entry for each cell.
                prediction = world.prediction[stratum_slice].repeat(chunk.stop - chunk.start)
            if world.propensity is None:
                propensity = world.sampling_rate[stratum_slice]
            else:
                propensity = world.propensity[chunk]
            noise = world.noise[chunk].astype(float) if with_noise else None
            yield Rows(metric, rating, prediction, propensity.astype(float), noise=noise)


def aggregate_strata(world: World, metric: Metric, metric_input: MetricInput, edges: Array) -> Rows:
    """All cells of `world` in a few rows for each stratum, with its sampling rate as their p.

    Metric inputs on different sides of one of the bin `edges` do not share a row.
    """
    rating = world.rating
    propensity = world.sampling_rate
    values = metric_input.values
    rank_weights = metric_input.rank_weights
    if values is None:
        return _build_counted_rows(metric, rating, world.prediction, propensity, world.stratum_size)
    if rank_weights is None:
        return StratifiedRows(metric, rating, propensity, values, world.stratum_offsets, edges)
    spans = pairwise(world.stratum_offsets)
    counts = np.array(
        [_count_ranks(values[start:stop], len(rank_weights)) for start, stop in spans]
    )
    stratum, rank = np.nonzero(counts)
    return _build_counted_rows(
        metric, rating[stratum], rank_weights[rank], propensity[stratum], counts[stratum, rank]
    )


def aggregate_bands(
    world: World,
    metric: Metric,
    propensity: Array,
    values: Array | None,
    offsets: Array,
    is_perturbed: bool = False,
) -> Rows:
    """Reduce some cells of `world` to quadrature nodes, band by band.

    Args:
        world: The world of the cells.
        metric: Gives each cell its error.
        propensity: Of each cell, by trial and then by stratum. A cell with 0 is skipped.
        values: The metric inputs of the same cells, or None if each stratum has only one.
        offsets: The start of each stratum of each trial in those arrays, and the end of the last.
        is_perturbed: Whether `propensity` has noise, and so can lie outside its band.
    """
    first_strata = world.band_starts
    stratum_starts = offsets[:-1].reshape(-1, len(world.stratum_size))
    band_offsets = np.append(stratum_starts[:, first_strata], offsets[-1])
    band_prediction = None
    if values is None:
        band_prediction = world.prediction[first_strata]
        values = propensity[:0]
    return aggregate_by_quadrature(
        metric,
        group_rating=world.rating[first_strata],
        group_prediction=band_prediction,
        propensity=propensity,
        values=values,
        offsets=band_offsets,
        split_by_propensity=is_perturbed,
    )


def _build_counted_rows(
    metric: Metric, rating: Array, prediction: Array, propensity: Array, count: Array
) -> Rows:
    """Rows of `count` identical cells each, as a batch of one trial."""
    return Rows(
        metric,
        rating[:, None].astype(float),
        prediction[:, None].astype(float),
        propensity[:, None].astype(float),
        count[:, None].astype(float),
    )


def _count_ranks(ranks: Array, length: int) -> Array:
    """`np.bincount(ranks, minlength=length)`, but faster because most `ranks` are 0."""
    counts = np.bincount(ranks[ranks > 0], minlength=length)
    counts[0] = len(ranks) - counts.sum()
    return counts
