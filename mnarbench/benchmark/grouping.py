"""Grouping the trials of a plan into tasks that share their masks."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import replace
from typing import Any

from mnarbench._utils.arrays import iter_slices
from mnarbench.benchmark.plan import Plan, PointComponents
from mnarbench.benchmark.store.records import Point, SeriesKey
from mnarbench.benchmark.trials.paths import select_trial_path
from mnarbench.benchmark.trials.tasks import Job, Task
from mnarbench.metrics.ranking import RankingMetric
from mnarbench.metrics.registry import get_metric
from mnarbench.plugins.plugin import Plugin
from mnarbench.simulation.ratings import Matrices
from mnarbench.simulation.world import WorldSpec

# In a task: enough to make its masks cheap, few enough to share out and save a long sweep.
MAX_JOBS = 24


def build_tasks(plan: Plan, select_trials: Callable[[SeriesKey], Iterable[range]]) -> list[Task]:
    """The tasks that compute, for each series of `plan`, the trials that `select_trials` gives."""
    groups: dict[tuple[Any, ...], dict[tuple[str, str, int], Job]] = defaultdict(dict)
    for point, components in zip(plan.request.points, plan.components, strict=True):
        for key in point.list_keys():
            stages = components.stages[key.estimator]
            spec = stages.study.get_world_spec(key.scenario, plan.matrices)
            estimator = components.estimators[key.estimator].estimator
            metric = get_metric(key.loss)
            path = select_trial_path(spec, metric, stages.pipeline, estimator)
            # Jobs share a task only if they draw the same columns in the same order, so that
            # the rounding of one job's sums does not depend on the others.
            pipeline = stages.pipeline
            is_sorted = bool(pipeline.propensity_function or pipeline.imputation_function)
            noise_sigma = getattr(stages.study.propensity, "sigma", None)
            columns = isinstance(metric, RankingMetric) and key.loss, noise_sigma, is_sorted
            for trials in select_trials(key):
                # Built-ins never share a task with a user's estimator, which may be slow or fail.
                jobs = groups[spec, path, trials, isinstance(estimator, Plugin), columns]
                job_key = key.point, key.loss, id(stages)
                if job_key not in jobs:
                    jobs[job_key] = _create_job(point, components, key, spec, plan.matrices)
                job = jobs[job_key]
                job.versions[key.estimator] = replace(
                    point.estimators[key.estimator], fingerprint=key.fingerprint
                )
                if isinstance(estimator, Plugin):
                    job.plugins[key.estimator] = estimator
                else:
                    job.built_in[key.estimator] = estimator
    tasks = [
        Task(spec, path, list(jobs.values())[job_slice], trials)
        for (spec, path, trials, *_), jobs in groups.items()
        for job_slice in iter_slices(0, len(jobs), MAX_JOBS)
    ]
    return sorted(tasks, key=_get_priority)


def _create_job(
    point: Point, components: PointComponents, key: SeriesKey, spec: WorldSpec, matrices: Matrices
) -> Job:
    study, pipeline = components.stages[key.estimator]
    versus_spec = None
    if versus := spec.prediction_model.versus:
        versus_spec = study.get_world_spec(study.select_scenarios([versus])[0], matrices)
    propensity_pipeline = pipeline._replace(
        imputation=components.study.imputation, imputation_function=None
    )
    metric = get_metric(key.loss)
    return Job(point.settings, study, metric, pipeline, propensity_pipeline, versus_spec, {})


def _get_priority(task: Task) -> tuple[bool, bool, str]:
    """Long tasks first, so the cores finish together; then by scenario, to reuse its matrix."""
    return task.spec.is_pooled, task.spec.prediction_model.is_pooled, task.spec.scenario
