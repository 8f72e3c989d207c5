"""The trial paths, and the selection of the fastest one that a setting allows."""

from enum import Enum

from mnarbench.estimation.batch import require_available
from mnarbench.estimation.estimators.base import Estimator, SpecialEstimator
from mnarbench.estimation.imputation.bins import BinnedImputation
from mnarbench.estimation.pipeline import Pipeline
from mnarbench.estimation.propensity.models import NoisyPropensity
from mnarbench.estimation.rows import Detail
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import RankingMetric, is_pooled_recall
from mnarbench.metrics.registry import COMPILED_FUNCTIONS
from mnarbench.plugins.plugin import Plugin
from mnarbench.simulation.observation import PopularityObservation
from mnarbench.simulation.world import WorldSpec


class TrialPath(Enum):
    """How a trial represents its observed cells. All paths agree, and `CELLS` always applies."""

    POOLED = "counts of identical cells"
    STRATIFIED = "moments by stratum"
    QUADRATURE = "a few nodes for cells with nearly the same propensity"
    CELLS = "a row for each cell"


def select_trial_path(
    spec: WorldSpec, metric: Metric, pipeline: Pipeline, estimator: Estimator | Plugin
) -> TrialPath:
    """The fastest path that gives every component the detail that it requires.

    Args:
        spec: The world of the trials.
        metric: What is estimated.
        pipeline: The stages before the estimator.
        estimator: A built-in estimator, or a user's function.
    """
    is_ranking = isinstance(metric, RankingMetric)
    required_detail = pipeline.get_required_detail(estimator, is_ranking)
    if pipeline.propensity is None or required_detail is Detail.IDS or spec.prediction_model.versus:
        return TrialPath.CELLS
    if counts_only_positives(spec, metric):
        return TrialPath.CELLS

    fastest_path = _select_fastest_path(spec, metric, pipeline)
    if isinstance(estimator, Plugin):
        # A user's function may read more than the means and covariances of a stratum.
        if fastest_path is TrialPath.POOLED and estimator.has_decorator_flag("with_counts"):
            return TrialPath.POOLED
        return TrialPath.CELLS
    if required_detail is Detail.COUNTS and not _has_stratum_errors(spec, metric):
        return TrialPath.CELLS
    if fastest_path is TrialPath.QUADRATURE and isinstance(estimator, SpecialEstimator):
        return TrialPath.CELLS  # Its iterations need counts that are not negative.
    if fastest_path is TrialPath.QUADRATURE and pipeline.imputation.required_detail is Detail.IDS:
        return TrialPath.CELLS  # Sharing the imputing estimators' cells saves a second draw.
    return fastest_path


def counts_only_positives(spec: WorldSpec, metric: Metric) -> bool:
    """Whether the log of `spec` has clicks alone, or `metric` is recall."""
    return bool(spec.observation.positives_only) or is_pooled_recall(metric)


def select_population_path(spec: WorldSpec, metric: Metric, pipeline: Pipeline) -> TrialPath:
    """The path for the large-sample limit, which has all cells of the world of `spec`.

    It depends on `metric` and `pipeline`, but unlike a trial's path not on the estimator.
    """
    if isinstance(pipeline.propensity, NoisyPropensity):
        return TrialPath.CELLS  # The limit needs both p and p̂, and a node holds only one.
    return _select_fastest_path(spec, metric, pipeline)


def _select_fastest_path(spec: WorldSpec, metric: Metric, pipeline: Pipeline) -> TrialPath:
    """The fastest path that the world, the metric and the pipeline allow."""
    if spec.observation.varies_by_cell or isinstance(pipeline.propensity, NoisyPropensity):
        if _suits_quadrature(spec, metric, pipeline):
            return TrialPath.QUADRATURE
        return TrialPath.CELLS
    if _has_stratum_errors(spec, metric):
        return TrialPath.POOLED
    if metric.value in COMPILED_FUNCTIONS:
        return TrialPath.STRATIFIED
    return TrialPath.CELLS


def _suits_quadrature(spec: WorldSpec, metric: Metric, pipeline: Pipeline) -> bool:
    """Whether nodes give the same sums as the cells, and are far fewer."""
    observation = spec.observation
    if isinstance(observation, PopularityObservation) and observation.is_log_normal:
        return False
    if not require_available(pipeline.propensity).is_linear:
        return False
    if _has_stratum_errors(spec, metric):
        return True
    return metric.is_polynomial and not isinstance(pipeline.imputation, BinnedImputation)


def _has_stratum_errors(spec: WorldSpec, metric: Metric) -> bool:
    """Whether the cells of a stratum all have the same error under `metric`."""
    return spec.has_stratum_predictions and not isinstance(metric, RankingMetric)
