"""The terms that the intervals of all estimates from one set of cells share."""

from enum import Enum, auto
from operator import attrgetter

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.batch import SampleBatch, require_available
from mnarbench.estimation.clusters import find_clusters
from mnarbench.estimation.engine import bounds
from mnarbench.estimation.engine.positive_terms import describe_clicks, describe_recall
from mnarbench.estimation.engine.summary import Summary, get_log_summary, summarize_chunks
from mnarbench.estimation.intervals import MAX_EXTRAPOLATED_FRACTION, IntervalStatus
from mnarbench.estimation.rows import RowChunks, Rows, concatenate_chunks
from mnarbench.metrics.ranking import is_pooled_recall


class LogCells(Enum):
    """How an estimate averages the cells of the log."""

    WEIGHTED = auto()
    UNWEIGHTED = auto()


def describe_log(batch: SampleBatch, cells: LogCells, by_user: bool) -> Array:
    """The terms for the log of `batch`, as `bounds.TERM_COUNT` × trials.

    Args:
        batch: The observed cells.
        cells: Whether the estimates depend on the weights.
        by_user: Whether users were sampled, rather than cells.
    """
    summary = get_log_summary(batch)
    is_weighted = cells is LogCells.WEIGHTED
    max_degrees = np.inf
    if by_user:
        max_degrees = len(np.unique(batch.cells.user)) - 1.0
    if batch.all_cells.positives_only or is_pooled_recall(batch.all_cells.metric):
        terms = _describe_positives(batch, batch.chunks, is_weighted)
    else:
        terms = _describe_cells(batch, summary, is_weighted, max_degrees)

    extrapolated_fraction = require_available(batch.weights).extrapolated_fraction
    if is_weighted and extrapolated_fraction > MAX_EXTRAPOLATED_FRACTION:
        terms[bounds.STATUS] = IntervalStatus.EXTRAPOLATED
    if not max_degrees:
        terms[bounds.STATUS] = IntervalStatus.ONE_USER
    return terms


def describe_random_sample(batch: SampleBatch, rows: Rows, by_user: bool) -> Array:
    """Like `describe_log`, for the random sample of `batch`, whose cells are `rows`."""
    if is_pooled_recall(batch.all_cells.metric):
        return _describe_positives(batch, [rows], is_weighted=False)
    random_sample = require_available(batch.random_sample)
    is_designed = random_sample.get_probabilities is not None
    sample = summarize_chunks([rows], batch.all_cells.is_ranked)
    if is_designed and batch.all_cells.is_ranked:
        # The design has no unranked cells, whose weights would complete the sum.
        sample = sample._replace(weight_sum=np.full(1, float(batch.size)))
    log = get_log_summary(batch)
    # A small sample may lack the rare values that the log has.
    summary = sample._replace(
        max_rating=np.maximum(sample.max_rating, log.max_rating),
        max_negated_rating=np.maximum(sample.max_negated_rating, log.max_negated_rating),
    )
    value_sums = tuple(map(np.add, _get_value_sums(sample), _get_value_sums(log), strict=True))
    terms = _describe_cells(batch, summary, is_designed, np.inf, value_sums)

    if terms[bounds.STATUS, 0] != IntervalStatus.FEW_RANKED:
        is_constant = np.allclose(rows.error, rows.error[0], rtol=1e-6, atol=0)
        terms[bounds.STATUS] = IntervalStatus.NO_SPREAD if is_constant else 0

    if is_designed:
        return terms  # Its cells are drawn independently.

    cells = random_sample.get_cells()
    user_count, item_count = batch.all_cells.shape
    # In a clustered sample, the unit that may be missing is a whole user or item.
    terms[bounds.HIGH_SHIFT] += max(
        find_clusters(cells.user, user_count).compute_upward_shift(rows.error),
        find_clusters(cells.item, item_count).compute_upward_shift(rows.error),
    )
    if item_count > 1 and not np.ptp(cells.item):
        terms[bounds.STATUS] = IntervalStatus.ONE_ITEM
    if (by_user or user_count > 1) and not np.ptp(cells.user):
        terms[bounds.STATUS] = IntervalStatus.ONE_USER
    return terms


def describe_differences(first_terms: Array, second_terms: Array) -> Array:
    """The terms for the differences of two models, given each one's as sets × terms × trials.

    A difference has no range, and no side toward which it is skewed.
    """
    terms = np.zeros_like(first_terms)
    terms[:, bounds.LOWEST] = -np.inf
    terms[:, bounds.HIGHEST] = np.inf
    terms[:, bounds.T_FACTOR] = np.maximum(first_terms, second_terms)[:, bounds.T_FACTOR]
    statuses = np.where(first_terms, first_terms, second_terms)
    for field in bounds.STATUS, bounds.TOTAL_STATUS:
        terms[:, field] = statuses[:, field]
    return terms


def _describe_positives(batch: SampleBatch, chunks: RowChunks, is_weighted: bool) -> Array:
    rank_weights = concatenate_chunks(chunks, attrgetter("prediction"))
    weights = np.ones(len(rank_weights))
    if is_weighted:
        weights = concatenate_chunks(chunks, attrgetter("weight"))
    if is_pooled_recall(batch.all_cells.metric):
        labels = concatenate_chunks(chunks, attrgetter("rating"))
        return describe_recall(rank_weights, weights, labels)
    return describe_clicks(rank_weights, weights, batch.size, batch.all_cells.mean_rank_weight)


def _get_value_sums(summary: Summary) -> tuple[Array, ...]:
    return summary.cell_count, summary.value_sum, summary.squared_value_sum


def _describe_cells(
    batch: SampleBatch,
    summary: Summary,
    is_weighted: bool,
    max_degrees: float,
    value_sums: tuple[Array, ...] | None = None,
) -> Array:
    value_sums = value_sums or _get_value_sums(summary)
    if not is_weighted:
        summary = _remove_weights(summary)
    size = float(batch.size)
    terms = np.zeros((bounds.TERM_COUNT, len(summary.cell_count)))
    weight_sums = (
        summary.cell_count,
        summary.weight_sum,
        summary.squared_weight_sum,
        summary.quartic_weight_sum,
        summary.max_weight,
    )
    lost_degrees = 0.0 if is_weighted else 1.0
    bounds.describe_loss_cells(weight_sums, value_sums, lost_degrees, max_degrees, size, terms)
    if not batch.all_cells.is_ranked:
        return terms

    stats = require_available(batch.all_cells.stats)
    rank_sums = (
        summary.weight_sum,
        summary.squared_weight_sum,
        summary.rank_sum,
        summary.squared_rank_sum,
        summary.weighted_rank_sum,
        summary.weighted_squared_rank_sum,
        summary.squared_weighted_rank_sum,
    )
    rating_limits = 0 - summary.max_negated_rating, summary.max_rating
    rank_weights = batch.all_cells.mean_rank_weight, stats.range[1]
    bounds.describe_ranked_cells(
        rank_sums, value_sums, rating_limits, rank_weights, size, is_weighted, terms
    )
    return terms


def _remove_weights(summary: Summary) -> Summary:
    """`summary` as it would be with w = 1."""
    return summary._replace(
        weight_sum=summary.cell_count,
        squared_weight_sum=summary.cell_count,
        quartic_weight_sum=summary.cell_count,
        weighted_rank_sum=summary.rank_sum,
        weighted_squared_rank_sum=summary.squared_rank_sum,
        squared_weighted_rank_sum=summary.squared_rank_sum,
        max_weight=np.ones_like(summary.max_weight),
    )
