"""Computing the metrics of a model's predictions on a test set."""

from collections.abc import Iterable

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.batch import AllCells, SampleBatch
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.estimation.imputation.models import NoImputation
from mnarbench.estimation.matrices import CellIndices
from mnarbench.estimation.pipeline import Pipeline, run_estimator
from mnarbench.estimation.propensity.models import ExactPropensity
from mnarbench.estimation.rows import Rows
from mnarbench.evaluation.conditional_propensities import HeldOutDesign
from mnarbench.learners.data import Observations
from mnarbench.metrics.base import Measurement, ScoredCells, TestSetMetric
from mnarbench.metrics.pointwise import MAE, MSE
from mnarbench.metrics.registry import get_test_metric
from mnarbench.training.records import MSE_SNIPS_KEY, SNIPS_SUFFIX, UNSHARED_SUFFIX, MetricScore
from mnarbench.training.splits.base import TestSet

# Users, items and cells are each pooled into this many groups, which keeps a stored fit small.
GROUP_COUNT = 500
# It is coprime to `GROUP_COUNT`, so the cells of one user or one item fall into different groups.
_ITEM_GROUP_STRIDE = 37


def require_binary_labels(
    metrics: Iterable[TestSetMetric], training_set: Observations, test_set: TestSet
) -> None:
    """Raise `InputError` if one of `metrics` needs labels and either set has other ratings."""
    metric = next((metric for metric in metrics if metric.requires_labels), None)
    if metric is None:
        return
    for rating in training_set.rating, test_set.rating:
        non_labels = rating[(rating != 0) & (rating != 1)]
        if non_labels.size:
            raise InputError(
                t"{Parameter('metric', metric.name)} needs labels of 0 and 1, but there is a "
                t"rating of {non_labels[0]:g}. Set {Parameter('threshold')} to the lowest rating "
                t"that counts as 1."
            )


def compute_metric_scores(
    metric_names: Iterable[str],
    test_set: TestSet,
    predictions: Array,
    ranking_scores: Array,
    training_set: Observations | None = None,
) -> dict[str, MetricScore]:
    """Compute a model's MAE, MSE and further metrics, in each variant that the test set allows.

    Args:
        metric_names: The further metrics.
        test_set: The ratings to measure on.
        predictions: The model's prediction for each cell of `test_set`.
        ranking_scores: The predictions before clipping, which ranking metrics use.
        training_set: The ratings beside which `test_set` was held out. With them, SNIPS describes
            the other cells, and MSE-SNIPS has an interval.

    Returns:
        The scores by key: a metric's name, alone or with `UNSHARED_SUFFIX` or `SNIPS_SUFFIX`.
    """
    if training_set is not None and test_set.propensity is not None:
        design = HeldOutDesign(share=1, fitted_ratio=len(training_set) / len(test_set.rating))
        test_set = test_set._replace(propensity=design.condition_propensities(test_set.propensity))
    scores = {}
    for name in dict.fromkeys([MAE.name, MSE.name, *metric_names]):
        metric = get_test_metric(name)
        metric_input = ranking_scores if metric.uses_ranks else predictions
        for key, (cells, item) in _build_variant_cells(metric, test_set, metric_input).items():
            measurement = metric.measure_cells(cells)
            if np.isnan(measurement.value):
                requirement = ": they need both labels, 0 and 1" if metric.requires_labels else ""
                raise InputError(f"{key} is undefined on the test ratings{requirement}")
            interval = None
            if key == MSE_SNIPS_KEY and training_set is not None:
                interval = _compute_snips_interval(test_set, predictions, training_set)
            scores[key] = _create_score(measurement, cells.user, item, interval)
    return scores


def _create_score(
    measurement: Measurement, user: Array, item: Array, interval: tuple[float, float] | None
) -> MetricScore:
    """The score of `measurement`, with its influence summed by groups of `user` and of `item`."""
    user_group = user % GROUP_COUNT
    item_group = item % GROUP_COUNT
    cell_group = (user_group + _ITEM_GROUP_STRIDE * item_group) % GROUP_COUNT
    return MetricScore(
        value=measurement.value,
        influence=np.bincount(user_group, measurement.influence).tolist(),
        interval=interval,
        item_influence=np.bincount(item_group, measurement.influence).tolist(),
        cell_influence=np.bincount(cell_group, measurement.influence).tolist(),
    )


def _build_variant_cells(
    metric: TestSetMetric, test_set: TestSet, metric_input: Array
) -> dict[str, tuple[ScoredCells, Array]]:
    """The cells and their items for each variant of `metric` that `test_set` allows, by key."""
    cells = ScoredCells(test_set.user, test_set.rating, metric_input, np.ones(len(metric_input)))
    variants = {metric.name: (cells, test_set.item)}
    if test_set.is_shared is not None and test_set.is_shared.any():
        is_unshared = ~test_set.is_shared
        unshared_cells = ScoredCells(*(column[is_unshared] for column in cells))
        variants[metric.name + UNSHARED_SUFFIX] = (unshared_cells, test_set.item[is_unshared])
    if test_set.propensity is not None and not metric.averages_users:
        weighted_cells = cells._replace(weight=1 / test_set.propensity)
        variants[metric.name + SNIPS_SUFFIX] = (weighted_cells, test_set.item)
    return variants


def _compute_snips_interval(
    test_set: TestSet, predictions: Array, training_set: Observations
) -> tuple[float, float] | None:
    """The 95% interval of MSE-SNIPS as `evaluate` computes it, or None where it withholds one."""
    assert test_set.propensity is not None
    rows = Rows(MSE, test_set.rating, predictions, test_set.propensity)
    pipeline = Pipeline(ExactPropensity(), NoImputation())
    fitted_cells = CellIndices(training_set.user, training_set.item)
    all_cells = AllCells(training_set.shape, MSE, excluded=fitted_cells)
    batch = SampleBatch([rows], all_cells, pipeline.imputation)
    batch = pipeline.prepare_batch(batch, pipeline.fit_propensities(batch))
    (estimate,) = run_estimator(ESTIMATORS["SNIPS"](), [batch])
    if estimate.status:
        return None
    return float(estimate.low), float(estimate.high)
