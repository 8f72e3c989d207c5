"""The unit of work of a thread, a process or a cluster's worker, and its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mnarbench.benchmark.store.records import EstimatorVersion, TrialChunk
from mnarbench.benchmark.trials.paths import TrialPath
from mnarbench.errors import InputError
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.pipeline import Pipeline
from mnarbench.estimation.rows import Detail
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import RankingMetric
from mnarbench.plugins.plugin import Plugin
from mnarbench.simulation.draws import CellIds
from mnarbench.simulation.masks import CELL_BLOCK_SIZE, POOLED_BLOCK_SIZE
from mnarbench.simulation.world import WorldSpec
from mnarbench.study.schema import Study

_BLOCK_SIZES = {
    TrialPath.POOLED: POOLED_BLOCK_SIZE,
    TrialPath.STRATIFIED: CELL_BLOCK_SIZE,
    TrialPath.QUADRATURE: CELL_BLOCK_SIZE,
    TrialPath.CELLS: 1,
}


@dataclass
class Job:
    """The estimators to run for one metric at one sweep point, with the same models.

    Attributes:
        settings: The values of the swept keys.
        study: The study with those settings and models applied.
        metric: What is estimated.
        pipeline: The stages before the estimators.
        propensity_pipeline: `pipeline` with the point's built-in imputation model, which a user's
            propensity function can read. Jobs that differ only in their imputation share its fit.
        versus: The world of the model whose error is subtracted, if there is one.
        versions: The version of each estimator, by name.
        built_in: The built-in estimators, by name.
        plugins: The user's estimators, by name.
    """

    settings: dict[str, Any]
    study: Study
    metric: Metric
    pipeline: Pipeline
    propensity_pipeline: Pipeline
    versus: WorldSpec | None
    versions: dict[str, EstimatorVersion]
    built_in: dict[str, Estimator] = field(default_factory=dict)
    plugins: dict[str, Plugin] = field(default_factory=dict)

    @property
    def user_functions(self) -> list[Plugin]:
        """The user's estimators, propensity function and imputation function."""
        stage_functions = self.pipeline.propensity_function, self.pipeline.imputation_function
        return [*self.plugins.values(), *filter(None, stage_functions)]

    @property
    def reads_cell_ids(self) -> bool:
        """Whether a built-in estimator, or a stage before it, reads the cells' users and items."""
        is_ranking = isinstance(self.metric, RankingMetric)
        return self.versus is not None or any(
            self.pipeline.get_required_detail(estimator, is_ranking) is Detail.IDS
            for estimator in self.built_in.values()
        )


class Task(NamedTuple):
    """Jobs that share the masks of `trials` in the world of `spec`, drawn on `path`.

    Either all jobs have only built-in estimators, or all have only plugins.
    """

    spec: WorldSpec
    path: TrialPath
    jobs: list[Job]
    trials: range

    @property
    def cell_ids(self) -> CellIds:
        """What its jobs require about the users and items of the observed cells."""
        if self.path is not TrialPath.CELLS:
            return CellIds.NONE
        if self.user_functions:
            return CellIds.SORTED  # `Sample` documents this order. The built-ins accept any.
        if any(job.reads_cell_ids for job in self.jobs):
            return CellIds.UNSORTED
        return CellIds.NONE

    @property
    def block_size(self) -> int:
        """The largest number of trials that it computes at once."""
        return _BLOCK_SIZES[self.path]

    @property
    def series_count(self) -> int:
        """The number of estimates in each trial."""
        return sum(len(job.built_in) + len(job.plugins) for job in self.jobs)

    @property
    def user_functions(self) -> list[Plugin]:
        """Every user function that its jobs call."""
        return [plugin for job in self.jobs for plugin in job.user_functions]

    @contextmanager
    def label_errors(self) -> Iterator[None]:
        """Prefix an `InputError` that is raised in this context with the first job's settings."""
        try:
            yield
        except InputError as error:
            point = ", ".join(f"{key}={value}" for key, value in self.jobs[0].settings.items())
            prefix = f"at {point}: " if point else ""
            raise InputError(t"{prefix}{error}") from None


class TaskResult(NamedTuple):
    """What a task computed within its time limit.

    Attributes:
        chunks: The estimates of the completed trials, with a chunk for each series.
        remaining_trials: The trials that were not run.
        failures: The error message of each user estimator that failed, by name.
    """

    chunks: list[TrialChunk]
    remaining_trials: range
    failures: dict[str, str]
