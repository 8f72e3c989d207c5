"""Connects a world to the estimation pipeline: the input of each trial, and the ground truth."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from mnarbench._utils.arrays import Array, to_float
from mnarbench._utils.cache import LockingCache
from mnarbench.benchmark.trials.paths import TrialPath
from mnarbench.benchmark.trials.total_weight import TotalWeight
from mnarbench.errors import InputError
from mnarbench.estimation.batch import AllCells, GroundTruth, SampleBatch, require_available
from mnarbench.estimation.imputation.base import NO_EDGES
from mnarbench.estimation.matrices import NO_CELLS
from mnarbench.estimation.pipeline import Pipeline
from mnarbench.estimation.propensity.models import NoisyPropensity
from mnarbench.estimation.rows import LazyChunks, RowChunks, Rows, sum_over_chunks
from mnarbench.estimation.sample_design import SampleDesign, create_design
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import is_pooled_recall
from mnarbench.metrics.registry import COMPILED_FUNCTIONS
from mnarbench.simulation.draws import CellIds, MaskDraw
from mnarbench.simulation.masks import MaskSampler
from mnarbench.simulation.metric_input import build_metric_input
from mnarbench.simulation.random_samples import create_random_sample
from mnarbench.simulation.world_rows import (
    aggregate_bands,
    aggregate_strata,
    build_matrix_rows,
    iter_cell_chunks,
)
from mnarbench.study.schema import Study

# Interval margins are stored in single precision. These limits keep them well inside its range.
MIN_MEAN_ERROR = 1e-25
MAX_MEAN_ERROR = 1e25


class Scenario:
    """One world under one metric and one pipeline.

    No attribute refers back to the scenario: a reference cycle would keep an unused world in
    memory.

    Args:
        sampler: The world's mask sampler.
        study: The settings at this point of a sweep.
        metric: What is estimated.
        pipeline: The study's, with the user's functions loaded.
        world_cache: Holds the values that the sweep points on this world share.

    Attributes:
        metric_input: The metric's input for all cells.
        has_propensity_noise: Whether the estimators get p with noise.
        cell_chunks: All cells, with a row for each.
        mean_error: The true mean over all cells or, for recall, over the positives.
        truth: What only an oracle may read.
        all_cells: What every estimator may read about all cells.
    """

    def __init__(
        self,
        sampler: MaskSampler,
        study: Study,
        metric: Metric,
        pipeline: Pipeline,
        world_cache: LockingCache,
    ) -> None:
        world = sampler.world
        self.name = world.spec.scenario
        metric.check_domain(world.prediction, world.rating, f"scenario {self.name}")
        self.world = world
        self.metric = metric
        self.pipeline = pipeline
        self._sampler = sampler
        self._world_cache = world_cache
        self._sample_size = study.random_sample_size

        self.has_propensity_noise = isinstance(study.propensity, NoisyPropensity)
        self.metric_input = world_cache.get_or_compute(
            ("metric input", metric), partial(build_metric_input, world, metric)
        )
        self.cell_chunks: RowChunks = LazyChunks(
            partial(iter_cell_chunks, world, metric, self.metric_input, self.has_propensity_noise)
        )
        self.mean_error = world_cache.get_or_compute(("truth", metric), self._compute_mean_error)
        self.truth = GroundTruth(
            self.mean_error * world.size,
            world.spec.prediction_model.oracle_omega,
            world.ratings.to_matrix,
        )
        total_weight = None
        if world.is_positive:
            total_weight = TotalWeight(world, metric, study.propensity, self.cell_chunks)
        self.all_cells = AllCells(
            shape=world.spec.shape,
            metric=metric,
            predictions=world.prediction_matrix,
            metric_inputs=self.metric_input.matrix,
            stats=self.metric_input.stats,
            prediction_stats=world.prediction_stats,
            features=world.features,
            get_rows=partial(build_matrix_rows, world, metric, self.has_propensity_noise),
            sum_weights=total_weight,
            weights_leak_ratings=study.weights_leak_ratings,
            positives_only=bool(study.observation.positives_only),
        )
        self._is_sample_designed = bool(study.designed_sample)
        self._design: SampleDesign | None = None

    def design_random_sample(self, versus: Scenario | None) -> None:
        """Design the trials' samples for this model and `versus`, if the study asks for that."""
        if self._is_sample_designed and self._sample_size:
            scenarios = [self] if versus is None else [self, versus]
            metric_inputs = [scenario.metric_input.matrix for scenario in scenarios]
            design = create_design(self.metric, metric_inputs, NO_CELLS, self._sample_size)
            for scenario in scenarios:
                scenario._design = design

    def draw_masks(self, path: TrialPath, trials: range, ids: CellIds) -> Iterator[MaskDraw]:
        """Draw the observed cells of `trials` on `path`, with `ids` if that has single cells."""
        sampler = self._sampler
        match path:
            case TrialPath.POOLED:
                return sampler.draw_pooled_blocks(trials)
            case TrialPath.STRATIFIED:
                return sampler.draw_stratified_blocks(trials, self.metric_input)
            case TrialPath.QUADRATURE:
                perturbed = self._get_perturbed_propensities()
                return sampler.draw_quadrature_blocks(trials, self.metric_input, perturbed)
            case TrialPath.CELLS:
                metric_values = self.metric_input.by_position
                return sampler.draw_cell_trials(
                    trials, metric_values, self.has_propensity_noise, ids
                )

    def get_population(self, path: TrialPath, edges: Array) -> RowChunks:
        """All cells with their true p, in the representation of `path`.

        Predictions on different sides of one of the bin `edges` do not share a row.
        """
        match path:
            case TrialPath.POOLED | TrialPath.STRATIFIED:
                return [self._get_strata(edges)]
            case TrialPath.QUADRATURE:
                key = "quadrature", self.metric
                return [self._world_cache.get_or_compute(key, self._aggregate_all_bands)]
            case TrialPath.CELLS:
                return self.cell_chunks

    def build_batch(
        self, chunks: RowChunks, draw: MaskDraw | None = None, pipeline: Pipeline | None = None
    ) -> SampleBatch:
        """A batch of `chunks`, with its weights fitted by `pipeline`.

        Args:
            chunks: The observed cells, with this scenario's predictions.
            draw: The draw of those cells, or None for the large-sample limit. If it is another
                scenario's draw, the batch also has that scenario's random sample.
            pipeline: Has this scenario's propensity model. By default it is the scenario's own.
        """
        pipeline = pipeline or self.pipeline
        batch = SampleBatch(chunks, self.all_cells, pipeline.imputation)
        if draw is not None:
            draw.attach_cells(batch)
        if self._sample_size:
            world = self.world if draw is None else draw.world
            trials = None if draw is None else draw.trials
            batch.random_sample = create_random_sample(
                world, self._sample_size, trials, self._design
            )
        weights = pipeline.fit_propensities(batch)
        return pipeline.prepare_batch(batch, weights, self.truth)

    def apply_imputation(self, batch: SampleBatch) -> SampleBatch:
        """`batch`, which has its final weights, with this scenario's imputation model."""
        pipeline = self.pipeline
        if pipeline.imputation_function is None and batch.imputation is pipeline.imputation:
            return batch
        imputed_batch = replace(batch, imputation=pipeline.imputation)
        imputation_stages = pipeline._replace(propensity_function=None)
        return imputation_stages.prepare_batch(imputed_batch, None, self.truth)

    def substitute_predictions(self, batch: SampleBatch) -> RowChunks:
        """The cells of `batch`, another scenario's trial on `TrialPath.CELLS`, as this one's."""
        (rows,) = batch.chunks
        prediction = self.metric_input.matrix.get_entries(batch.cells.user, batch.cells.item)
        return [Rows(self.metric, rows.rating, prediction, rows.propensity, noise=rows.noise)]

    def _get_strata(self, edges: Array) -> Rows:
        key = "strata", self.metric, edges.tobytes()
        aggregate = partial(aggregate_strata, self.world, self.metric, self.metric_input, edges)
        return self._world_cache.get_or_compute(key, aggregate)

    def _aggregate_all_bands(self) -> Rows:
        world = self.world
        propensity = require_available(world.propensity)
        values = self.metric_input.by_position
        return aggregate_bands(world, self.metric, propensity, values, world.stratum_offsets)

    def _get_perturbed_propensities(self) -> Array | None:
        """p̂ by position, if it is p with noise."""
        model = self.pipeline.propensity
        if not isinstance(model, NoisyPropensity):
            return None
        # Only the latest is kept: a sweep over σ would otherwise keep a matrix for each value.
        latest = self._world_cache.get_or_compute("perturbed", partial(LockingCache, 1))
        return latest.get_or_compute(model.sigma, partial(self.world.perturb_propensities, model))

    def _compute_mean_error(self) -> float:
        # The truth does not depend on p, so the strata can be aggregated whatever the path is.
        chunks = self.cell_chunks
        if self.metric_input.values is None or self.metric.value in COMPILED_FUNCTIONS:
            chunks = [self._get_strata(NO_EDGES)]
        mean_error = to_float(sum_over_chunks(chunks, _sum_errors)) / self.world.size
        if is_pooled_recall(self.metric):
            positive_count = float(self.world.stratum_size @ self.world.rating)
            if not positive_count:
                raise InputError(f"{self.metric.name} needs a cell with the label 1")
            rank_weight = require_available(self.metric_input.rank_weights)[1]
            return float(mean_error * self.world.size / rank_weight / positive_count)
        if mean_error and not MIN_MEAN_ERROR <= abs(mean_error) <= MAX_MEAN_ERROR:
            raise InputError(
                f"scenario {self.name}: the true {self.metric.name} is {mean_error:.3g}, outside "
                f"the limits of {MIN_MEAN_ERROR:g} to {MAX_MEAN_ERROR:g}. Rescale the ratings and "
                f"the predictions."
            )
        return mean_error


def _sum_errors(rows: Rows) -> Array:
    return rows.sum_product(rows.error)
