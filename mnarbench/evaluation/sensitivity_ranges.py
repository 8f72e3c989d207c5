"""The range of an estimate if each weight may be wrong by a factor."""

from collections.abc import Iterator
from dataclasses import replace

from mnarbench._utils.arrays import Array
from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.estimation.sensitivity import compute_tilted_means
from mnarbench.evaluation.records import Interval, Sensitivity
from mnarbench.metrics.ranking import is_pooled_recall


def iter_weighted_values(
    estimator_name: str, batch: SampleBatch, gain: float = 0.0
) -> Iterator[tuple[Array, Array]]:
    """Yield the weights and the values of each chunk, whose weighted mean is an estimate.

    For IPS on clicks, the estimate is that mean times a constant that all models share.

    Args:
        estimator_name: The name of a built-in estimator that does not limit its weights.
        batch: The log with one model's predictions.
        gain: A constant that is added to the estimate.
    """
    if is_pooled_recall(batch.all_cells.metric):
        for rows in batch.chunks:
            yield rows.weight * rows.rating, 1.0 * (rows.prediction != 0)
        return
    imputation = ESTIMATORS[estimator_name]().fit_imputation(batch)
    constant = imputation.total / batch.size + gain
    for rows in batch.chunks:
        residuals = imputation.compute_residuals(rows)
        yield rows.weight, residuals + constant if constant else residuals


def compute_sensitivity(interval: Interval, batch: SampleBatch, gamma: float) -> Sensitivity:
    """Extend `interval`, an estimate from `batch`, to all weights within the factor `gamma`."""
    record = Sensitivity(
        interval.model, interval.loss, gamma, interval.low, interval.high, interval.estimator
    )
    low, high = interval.low, interval.high
    if low is None or high is None or ESTIMATORS[interval.estimator].reads_random_sample:
        return record
    metric = batch.all_cells.metric
    if batch.all_cells.positives_only and not is_pooled_recall(metric):
        return replace(record, lowest=low / gamma, highest=high * gamma)  # It is a plain sum.

    if metric.reports_root:
        low, high = max(low, 0) ** 2, high**2
    extremes = compute_tilted_means(list(iter_weighted_values(interval.estimator, batch)), gamma)
    lowest, highest = extremes.widen_interval(low, high)
    return replace(
        record,
        lowest=float(metric.compute_reported_value(lowest)),
        highest=float(metric.compute_reported_value(highest)),
    )


def limit_sensitivity(
    record: Sensitivity, estimate: float, metric_range: tuple[float, float]
) -> Sensitivity:
    """Return `record` within `metric_range`, extended to an `estimate` that lies outside it."""
    if record.lowest is None or record.highest is None:
        return record
    return replace(
        record,
        lowest=min(max(record.lowest, metric_range[0]), estimate),
        highest=max(min(record.highest, metric_range[1]), estimate),
    )
