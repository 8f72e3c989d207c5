"""Planning a command: its request, and the components of each sweep point."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import replace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from mnarbench._utils.arrays import Array
from mnarbench._utils.resources import MAX_TRIALS, check_limit
from mnarbench.benchmark.grid import collect_grid_values, expand_grid, select_point_scenarios
from mnarbench.benchmark.options import DEFAULT_TRIALS, EstimateOptions
from mnarbench.benchmark.resolver import EstimatorResolver
from mnarbench.benchmark.store.records import Point, Request
from mnarbench.benchmark.store.run import Run
from mnarbench.benchmark.versions import VersionFactory
from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.estimator_specs import ConfiguredEstimator
from mnarbench.estimation.estimators.positives import UNCLICKED_CELLS, find_missing_input
from mnarbench.estimation.estimators.targeted_dr import TDR
from mnarbench.estimation.model_specs import ModelChoice
from mnarbench.estimation.pipeline import Pipeline, uses_imputation
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import RankingMetric
from mnarbench.metrics.registry import get_metric
from mnarbench.plugins.registry import PluginRegistry
from mnarbench.study.loading import (
    read_matrices,
)
from mnarbench.study.schema import Study

logger = logging.getLogger(__name__)


class Stages(NamedTuple):
    """A propensity and an imputation model: a study that has them, and its pipeline."""

    study: Study
    pipeline: Pipeline


class PointComponents(NamedTuple):
    """What runs at one point of a sweep.

    Attributes:
        study: The point's settings.
        estimators: By name.
        stages: For each estimator, by name. Those with the same models have the same object.
    """

    study: Study
    estimators: dict[str, ConfiguredEstimator]
    stages: dict[str, Stages]

    @property
    def pipelines(self) -> dict[str, Pipeline]:
        """The pipeline of each estimator, by name."""
        return {name: stages.pipeline for name, stages in self.stages.items()}


class Plan(NamedTuple):
    """A request, with the components of each of its points and the user's matrices by path."""

    request: Request
    components: list[PointComponents]
    matrices: dict[str, Array]


def create_plan(run: Run, options: EstimateOptions) -> Plan:
    """Plan a command with `options` that adds to `run`."""
    base_study = run.resolved_study.study
    trials = options.trials
    if trials is None:
        trials = base_study.trials or DEFAULT_TRIALS
    if trials < 1:
        raise InputError(t"{Parameter('trials')} must be at least 1, not {trials:,}")
    check_limit("trials", trials, MAX_TRIALS)
    losses = list(dict.fromkeys(get_metric(loss).name for loss in options.losses))
    sweep_points = expand_grid(run.resolved_study, _select_varied_keys(base_study, options))
    grid = collect_grid_values(sweep_points)
    if losses and "loss" in grid:
        raise InputError(
            t"give {Parameter('loss')} or vary loss with {Parameter('vary')}, not both"
        )

    matrices = dict(run.resolved_study.matrices)
    resolver = EstimatorResolver(run)
    version_factory = VersionFactory(run.resolved_study)
    points = []
    all_components = []
    missing_inputs: set[tuple[str, str]] = set()
    for settings, study in sweep_points:
        if study.reading != base_study.reading:
            raise InputError("a run reads each file in one way, so reading cannot be varied")
        if set(study.roles_by_path) - set(matrices):
            matrices |= read_matrices(study)
        estimators = resolver.resolve_estimators(study, options.estimators)
        components = _load_components(study, estimators, run.resolved_study.registry)
        versions = version_factory.create_versions(
            study, components.pipelines, estimators, varies_world="world" in settings
        )
        scenarios = select_point_scenarios(study, sweep_points, options.scenarios)
        points.append(Point(settings, scenarios, losses or [study.loss], versions))
        all_components.append(components)
        missing_inputs |= _find_missing_inputs(components, points[-1].losses)
    for missing_input, names in groupby(sorted(missing_inputs), itemgetter(0)):
        estimator_names = ", ".join(name for _, name in names)
        logger.info("No estimate by %s: that requires %s.", estimator_names, missing_input)
    if any(map(_lacks_propensities_for_tdr, all_components)):
        logger.info("TDR gives no estimate: it needs p̂ of unobserved cells too.")
    request = Request(grid, points, trials, inputs=version_factory.inputs)
    return Plan(request, all_components, matrices)


def _select_varied_keys(study: Study, options: EstimateOptions) -> Mapping[str, Iterable[Any]]:
    """The grid of a sweep. An empty `options.vary` stands for the `[sweep]` table of `study`."""
    if options.vary is None:
        return {}
    if not options.vary and not study.sweep:
        example = Parameter("vary", [0, 0.5, 1], key="propensity.beta")
        raise InputError(
            t"the study {study.name} has no [sweep] table, so say what to vary, as in: {example}"
        )
    return options.vary or study.sweep


def _find_missing_inputs(components: PointComponents, losses: list[str]) -> set[tuple[str, str]]:
    """The input that each estimator lacks under one of `losses`, with the estimator's name."""
    positives_only = bool(components.study.observation.positives_only)
    metrics = list(map(get_metric, losses))
    if positives_only:
        _check_click_settings(components, metrics)
    return {
        (missing_input, name)
        for name, configured in components.estimators.items()
        for metric in metrics
        if (missing_input := find_missing_input(configured.estimator, metric, positives_only))
    }


def _check_click_settings(components: PointComponents, metrics: list[Metric]) -> None:
    for metric in metrics:
        if not isinstance(metric, RankingMetric):
            raise InputError(
                t"{metric.title} needs {UNCLICKED_CELLS}. With observation.positives_only, give "
                t"a ranking metric, such as {Parameter('loss', 'recall@10')}."
            )
    for stages in components.stages.values():
        model = stages.study.propensity
        if model.is_refitted:
            raise InputError(
                f"propensity.kind = {model.get_kind()} cannot be fitted to clicks alone. With "
                f"observation.positives_only, use exact, noise or a function."
            )


def _lacks_propensities_for_tdr(components: PointComponents) -> bool:
    return any(
        isinstance(components.estimators[name].estimator, TDR) and pipeline.propensity_function
        for name, pipeline in components.pipelines.items()
    )


def _load_components(
    study: Study, estimators: dict[str, ConfiguredEstimator], registry: PluginRegistry
) -> PointComponents:
    names_by_models: dict[frozendict[str, ModelChoice], list[str]] = defaultdict(list)
    for name, configured in estimators.items():
        names_by_models[configured.models].append(name)

    stages_by_name = {}
    for models, names in names_by_models.items():
        is_imputation_used = any(uses_imputation(estimators[name].estimator) for name in names)
        stages = _load_stages(study, models, is_imputation_used, registry)
        for name in names:
            reads_sample = getattr(estimators[name].estimator, "reads_random_sample", False)
            if reads_sample and not stages.study.random_sample_size:
                remedy = Parameter("overrides", 1000, key="random_sample")
                raise InputError(t"{name} needs a random sample: add {remedy}")
            stages_by_name[name] = stages
    return PointComponents(study, estimators, stages_by_name)


def _load_stages(
    study: Study,
    models: Mapping[str, ModelChoice],
    is_imputation_used: bool,
    registry: PluginRegistry,
) -> Stages:
    """The stages of `study`, with `models` in place of its own."""
    functions = {}
    for stage, default in ("propensity", study.propensity), ("imputation", study.imputation):
        if stage in models:
            changes: dict[str, Any] = {stage: models[stage].replace_default(default)}
            study = replace(study, **changes)
            functions[stage] = models[stage].function
        # Importing a file runs it, so a function that no estimator calls is not loaded.
        elif default.function and (stage == "propensity" or is_imputation_used):
            functions[stage] = registry.load_plugin(default.function, default.parameters)
    pipeline = Pipeline(
        study.propensity,
        study.imputation,
        functions.get("propensity"),
        functions.get("imputation"),
        study.propensity.floor,
    )
    return Stages(study, pipeline)
