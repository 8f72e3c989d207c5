"""Running the estimators of one job on drawn masks, and collecting their estimates."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, Numeric
from mnarbench._utils.cache import LockingCache
from mnarbench.benchmark.store.records import SeriesMetadata, TrialChunk
from mnarbench.benchmark.trials.asymptotics import AsymptoticEstimates
from mnarbench.benchmark.trials.paths import TrialPath
from mnarbench.benchmark.trials.scenario import Scenario
from mnarbench.benchmark.trials.tasks import Job, Task
from mnarbench.estimation.batch import SampleBatch, UnavailableError, require_available
from mnarbench.estimation.custom import PooledEstimator
from mnarbench.estimation.estimate import Estimate
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.imputation.base import NO_EDGES
from mnarbench.estimation.pipeline import run_estimator, run_estimators
from mnarbench.estimation.rows import RowChunks
from mnarbench.plugins.plugin import Plugin, PluginError
from mnarbench.simulation.cache import WorldCache
from mnarbench.simulation.draws import MaskDraw
from mnarbench.simulation.masks import MaskSampler
lazy from mnarbench.estimation.engine.summary import get_log_summary


class DrawBatches(NamedTuple):
    """The observed cells of one draw, prepared for the estimators of one job.

    Attributes:
        chunks: The cells before the propensity model is applied.
        without_truth: A batch for the scenario's model, and one for its `versus` model if any.
        with_truth: The same batches for oracles.
    """

    chunks: RowChunks
    without_truth: list[SampleBatch]
    with_truth: list[SampleBatch]


class DrawCaches(NamedTuple):
    """What the jobs of a task share on one draw.

    Attributes:
        chunks: The rows and their errors, for jobs that differ only in how they estimate.
        weighted_batches: The fitted propensities, for jobs that differ only in their imputation.
    """

    chunks: LockingCache
    weighted_batches: LockingCache


class JobRunner:
    """Computes and holds the estimates of `job` for the trials of `task`.

    Args:
        job: One of the task's jobs.
        task: Gives the trials and their path.
        sampler: The mask sampler of the task's world.
        world_cache: Holds the values that the sweep points on that world share.
        worlds: Provides the world of `job.versus`.

    Attributes:
        scenario: The task's world under the job's metric and pipeline.
        failures: The error message of each user estimator that failed, by name.
    """

    def __init__(
        self,
        job: Job,
        task: Task,
        sampler: MaskSampler,
        world_cache: LockingCache,
        worlds: WorldCache,
    ) -> None:
        self._job = job
        self._trials = task.trials
        self.failures: dict[str, str] = {}
        study = job.study
        estimators: dict[str, Estimator | Plugin] = {**job.built_in, **job.plugins}
        self._oracle_names = {
            name
            for name, estimator in estimators.items()
            if job.pipeline.is_oracle(estimator, study.weights_leak_ratings)
        }
        self._pooled_estimators = {
            name: PooledEstimator(plugin) for name, plugin in job.plugins.items()
        }

        self.scenario = Scenario(sampler, study, job.metric, job.pipeline, world_cache)
        self._scenarios = [self.scenario]
        self._versus: Scenario | None = None
        if job.versus:
            versus_sampler, versus_cache = worlds.get_sampler(job.versus)
            self._versus = Scenario(versus_sampler, study, job.metric, job.pipeline, versus_cache)
            self._scenarios.append(self._versus)
        self._pairs = [] if self._versus is None else [(0, 1)]
        self.scenario.design_random_sample(self._versus)

        stages = job.propensity_pipeline
        self._weights_key = (
            repr((job.settings, stages.propensity)),
            stages.propensity_function,
            job.metric,
        )
        settings_key = repr(
            (study.propensity, study.imputation, study.random_sample_size, job.built_in)
        )
        self._asymptotics = world_cache.get_or_compute(
            (settings_key, job.metric),
            partial(AsymptoticEstimates, self.scenario, job.built_in, self._oracle_names),
        )
        if task.trials.start == 0:
            # The other tasks draw in the meantime, and need the theories only at their end.
            self._asymptotics.get_theories()
        self._imputation_edges, self._names_by_edges = self._group_by_bin_edges(task.path)

        trial_count = len(task.trials)
        self._estimates = {name: np.empty(trial_count) for name in estimators}
        # Single precision suffices for the distances to the bounds, and halves their size.
        self._margins = {name: np.empty((2, trial_count), np.float32) for name in estimators}
        # An estimator that fits nothing to the mask has fixed models already.
        self._fixed_model_estimates = {
            name: self._estimates[name] for name in self._asymptotics.bounded_estimators
        }
        for name in self._asymptotics.refitted_estimators:
            self._fixed_model_estimates[name] = np.empty(trial_count)
        # For each estimator with a threshold, whether that has changed a weight.
        self._threshold_binds = {
            name: False for name, estimator in job.built_in.items() if estimator.threshold
        }

    def prepare_batches(self, draw: MaskDraw, caches: DrawCaches, edges: Array) -> DrawBatches:
        """Apply the pipeline to the cells of `draw`.

        Args:
            draw: The observed cells.
            caches: Share the work on `draw` with the task's other jobs.
            edges: Predictions on different sides of one of these do not share a row.
        """
        metric = self._job.metric
        chunks = caches.chunks.get_or_compute(
            (metric, edges.tobytes()), partial(draw.get_chunks, metric, edges)
        )
        weighted_batches = caches.weighted_batches.get_or_compute(
            (self._weights_key, edges.tobytes()), partial(self._fit_weights, chunks, draw)
        )
        batches = DrawBatches(chunks, [], [])
        for scenario, weighted_batch in zip(self._scenarios, weighted_batches, strict=True):
            batch = scenario.apply_imputation(weighted_batch)
            batches.without_truth.append(batch)
            batches.with_truth.append(batch.with_truth(scenario.truth))
        return batches

    def run_built_ins(self, draw: MaskDraw, caches: DrawCaches, trials: range) -> None:
        """Record the built-in estimators' estimates for `trials`, a subrange of those of `draw`.

        `caches` share the work on `draw` with the task's other jobs.
        """
        draw_slice = _locate_trials(trials, draw.trials)
        task_slice = _locate_trials(trials, self._trials)
        for edges, names in self._names_by_edges.items():
            batches = self.prepare_batches(draw, caches, np.frombuffer(edges))
            for name, estimate in self._estimate_together(names, batches, trials.start).items():
                self._record_estimate(name, estimate, draw_slice, task_slice)
                if self._threshold_binds.get(name) is False:
                    self._threshold_binds[name] = _is_threshold_binding(
                        self._job.built_in[name], batches.without_truth[0], draw_slice
                    )
            if edges == self._imputation_edges:
                estimates = self._asymptotics.estimate_with_fixed_models(
                    batches.chunks, batches.without_truth[0]
                )
                for name, values in estimates.items():
                    selected_values = _select_trials(values, draw_slice)
                    self._fixed_model_estimates[name][task_slice] = selected_values

    def run_plugins(self, batches: DrawBatches, trial: int, block_index: int | None) -> None:
        """Record the user estimators' estimates for `trial`, or their failures.

        `block_index` is the trial's index in `batches` if those hold a pooled block of trials.
        """
        task_slice = _locate_trials(range(trial, trial + 1), self._trials)
        for name, plugin in self._job.plugins.items():
            try:
                if block_index is None:
                    estimate = self._run_estimator(name, plugin, batches)
                else:
                    estimate = self._run_pooled_plugin(name, batches, trial, block_index)
            except PluginError as error:
                self.failures[name] = f"{self._describe_failure(trial)}: {error}"
            else:
                self._record_estimate(name, estimate, slice(1), task_slice)

    def build_trial_chunks(self, stop_trial: int) -> list[TrialChunk]:
        """The estimates of the trials before `stop_trial`, for each estimator that did not fail."""
        completed = slice(stop_trial - self._trials.start)
        trial_chunks = []
        for name, estimates in self._estimates.items():
            if name in self.failures:
                continue
            fixed_model_estimates = None
            if name in self._fixed_model_estimates:
                fixed_model_estimates = self._fixed_model_estimates[name][completed]
            trial_chunk = TrialChunk(
                self._build_metadata(name),
                self._trials.start,
                estimates[completed],
                self._margins[name][:, completed],
                fixed_model_estimates,
            )
            trial_chunks.append(trial_chunk)
        return trial_chunks

    def _fit_weights(self, chunks: RowChunks, draw: MaskDraw) -> list[SampleBatch]:
        """The `chunks` of `draw` with their weights, for the scenario and its `versus` if any."""
        pipeline = self._job.propensity_pipeline
        try:
            batch = self.scenario.build_batch(chunks, draw, pipeline)
            if self._versus is None:
                return [batch]
            versus_chunks = self._versus.substitute_predictions(batch)
            return [batch, self._versus.build_batch(versus_chunks, draw, pipeline)]
        except PluginError as error:
            failure = self._describe_failure(draw.trials.start)
            raise PluginError(t"the propensity model {failure}: {error}") from None

    @np.errstate(over="ignore", invalid="ignore")  # Extreme weights give infinite margins.
    def _record_estimate(
        self, name: str, estimate: Estimate, draw_slice: slice, task_slice: slice
    ) -> None:
        """Copy the trials `draw_slice` of `estimate` to the trials `task_slice` of `name`."""
        value = _select_trials(estimate.value, draw_slice)
        self._estimates[name][task_slice] = value
        margins = self._margins[name]
        margins[0, task_slice] = value - _select_trials(estimate.low, draw_slice)
        margins[1, task_slice] = _select_trials(estimate.high, draw_slice) - value

    def _group_by_bin_edges(self, path: TrialPath) -> tuple[bytes, dict[bytes, list[str]]]:
        """The imputation's bin edges, and the names of the estimators that need each set of edges.

        The edges are given as bytes, which can be hashed.
        """
        job = self._job
        # Only rows that merge different predictions must be split at the edges of bins.
        if path is not TrialPath.STRATIFIED or self.scenario.metric_input.values is None:
            return NO_EDGES.tobytes(), {NO_EDGES.tobytes(): list(job.built_in)}
        imputation_edges = job.pipeline.imputation.get_bin_edges(self.scenario.all_cells)
        names_by_edges = defaultdict(list)
        for name, estimator in job.built_in.items():
            edges = estimator.get_bin_edges(self.scenario.all_cells)
            if edges is None:
                edges = imputation_edges
            names_by_edges[edges.tobytes()].append(name)
        return imputation_edges.tobytes(), names_by_edges

    def _estimate_together(
        self, names: list[str], batches: DrawBatches, first_trial: int
    ) -> dict[str, Estimate]:
        """The estimate of each of the built-in estimators `names`, or NaN if it lacks an input."""
        cases = {
            name: (self._job.built_in[name], self._get_permitted_batches(name, batches))
            for name in names
        }
        try:
            outcomes = run_estimators(cases, self._pairs)
        except PluginError as error:
            failure = self._describe_failure(first_trial)
            raise PluginError(t"the imputation {failure}: {error}") from None
        missing = Estimate.from_stderr(np.nan, np.nan)
        return {
            name: missing if isinstance(outcome, UnavailableError) else outcome[-1]
            for name, outcome in outcomes.items()
        }

    def _run_pooled_plugin(
        self, name: str, batches: DrawBatches, trial: int, block_index: int
    ) -> Estimate:
        (batch,) = self._get_permitted_batches(name, batches)
        estimator = self._pooled_estimators[name]
        if trial == self._trials.start:
            estimator.check_counts(batch, slice(block_index, block_index + len(self._trials)))
        return Estimate.from_stderr(*estimator.estimate_trial(batch, block_index))

    def _run_estimator(
        self, name: str, estimator: Estimator | Plugin, batches: DrawBatches
    ) -> Estimate:
        """The estimate of the scenario's error or, with a `versus` model, of the difference.

        It is NaN if `estimator` lacks an input, which the plan of the run reports.
        """
        permitted_batches = self._get_permitted_batches(name, batches)
        try:
            return run_estimator(estimator, permitted_batches, self._pairs)[-1]
        except UnavailableError:
            return Estimate.from_stderr(np.nan, np.nan)

    def _get_permitted_batches(self, name: str, batches: DrawBatches) -> list[SampleBatch]:
        """The batches for the estimator `name`, with the ground truth only if it is an oracle."""
        return batches.with_truth if name in self._oracle_names else batches.without_truth

    def _describe_failure(self, trial: int) -> str:
        return f"failed in trial {trial} of {self.scenario.name}"

    def _build_metadata(self, name: str) -> SeriesMetadata:
        job = self._job
        truth = job.metric.compute_reported_value(self.scenario.mean_error)
        if self._versus is not None:
            truth -= job.metric.compute_reported_value(self._versus.mean_error)
        return SeriesMetadata(
            settings=job.settings,
            scenario=self.scenario.name,
            loss=job.metric.name,
            estimator=name,
            fingerprint=job.versions[name].fingerprint,
            oracle=name in self._oracle_names,
            truth=float(truth),
            expected=self._asymptotics.get_limit(name),
            theory=self._asymptotics.get_theories().get(name),
            binds=self._threshold_binds.get(name),
            models=job.versions[name].models,
        )


def _locate_trials(trials: range, enclosing_trials: range) -> slice:
    """The slice of `trials` in an array that has an entry for each of `enclosing_trials`."""
    return slice(trials.start - enclosing_trials.start, trials.stop - enclosing_trials.start)


def _select_trials(values: Numeric, trial_slice: slice) -> Numeric:
    """`values[trial_slice]`, or `values` itself if it is one value for all trials."""
    if isinstance(values, np.ndarray) and values.size > 1:
        return values[trial_slice]
    return values


def _is_threshold_binding(estimator: Estimator, batch: SampleBatch, trial_slice: slice) -> bool:
    """Whether `estimator` changes the largest weight of a trial in `trial_slice` of `batch`."""
    max_weights = get_log_summary(batch).max_weight
    threshold = require_available(estimator.threshold)
    return bool(np.any(_select_trials(max_weights, trial_slice) > threshold))
