"""The large-sample limit of a scenario: the pipeline on all cells, each counted p times."""

import math
from collections import defaultdict
from operator import methodcaller

from mnarbench._utils.arrays import Array, to_float
from mnarbench._utils.cache import LockingCache
from mnarbench.benchmark.trials.paths import counts_only_positives, select_population_path
from mnarbench.benchmark.trials.scenario import Scenario
from mnarbench.estimation.batch import SampleBatch, require_available
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.imputation.fitted import FittedImputation
from mnarbench.estimation.rows import RowChunks, Rows, map_chunks
from mnarbench.estimation.theory import Theory, compute_fixed_model_estimates, compute_theories
lazy from mnarbench.estimation.engine.formula import compute_estimates

# By name, estimators with their imputations as fitted in the limit.
type _FittedEstimators = dict[str, tuple[Estimator, FittedImputation]]


class AsymptoticEstimates:
    """The large-sample values and the theory of the estimators whose every stage has a limit.

    Args:
        scenario: The world, with its metric and pipeline.
        estimators: By name.
        oracle_names: The names of those that may read the ground truth.

    Attributes:
        bounded_estimators: Those to which the tail bounds apply, each with its ê in the limit.
        refitted_estimators: Those among them whose Ê or P̂ depends on the mask.
    """

    def __init__(
        self, scenario: Scenario, estimators: dict[str, Estimator], oracle_names: set[str]
    ) -> None:
        world = scenario.world
        pipeline = scenario.pipeline
        metric = scenario.metric
        self.bounded_estimators: _FittedEstimators = {}
        self.refitted_estimators: _FittedEstimators = {}
        self._limits: dict[str, float] = {}
        self._cell_count = world.size
        self._theory_cache = LockingCache(1)
        names = [
            name
            for name, estimator in estimators.items()
            if pipeline.has_large_sample_limit(estimator)
        ]
        if not names or not world.is_positive or world.spec.prediction_model.versus:
            return
        if counts_only_positives(world.spec, metric):
            return

        propensity_model = require_available(pipeline.propensity)
        self._refits_weights = propensity_model.is_refitted
        path = select_population_path(world.spec, metric, pipeline)
        edges = pipeline.imputation.get_bin_edges(scenario.all_cells)
        population = scenario.get_population(path, edges)
        batch = scenario.build_batch(map_chunks(population, methodcaller("in_expectation")))
        oracle_batch = batch.with_truth(scenario.truth)
        self._compute_weights = require_available(batch.weights).compute_weights

        fitted_estimators: _FittedEstimators = {}
        for name in names:
            estimator = estimators[name]
            imputation = estimator.fit_imputation(oracle_batch if name in oracle_names else batch)
            fitted_estimators[name] = estimator, imputation
            # The tail bounds hold for a mean, not for its root.
            if estimator.has_tail_bounds and not metric.reports_root:
                self.bounded_estimators[name] = estimator, imputation
                refits_imputation = estimator.imputes and not estimator.reads_truth
                if self._refits_weights or refits_imputation:
                    self.refitted_estimators[name] = estimator, imputation
        for name, mean in _compute_means(fitted_estimators, batch).items():
            self._limits[name] = to_float(metric.compute_reported_value(mean))

        # The bounds need each cell's own residual, which only rows of identical cells preserve.
        has_identical_cells = scenario.metric_input.is_discrete and world.propensity is None
        self._theory_chunks = population if has_identical_cells else scenario.cell_chunks

    def get_limit(self, name: str) -> float | None:
        """The large-sample value of the estimator `name`, or None if it has none."""
        limit = self._limits.get(name, math.nan)
        return limit if math.isfinite(limit) else None

    def get_theories(self) -> dict[str, Theory]:
        """The theory of each of `bounded_estimators`. The first call reads all cells."""
        if not self.bounded_estimators:
            return {}
        return self._theory_cache.get_or_compute("theories", self._compute_theories)

    def estimate_with_fixed_models(self, chunks: RowChunks, batch: SampleBatch) -> dict[str, Array]:
        """The estimates of `refitted_estimators` with Ê and P̂ at their limits, as in the theory.

        Args:
            chunks: The observed cells, before the propensity model is applied.
            batch: The same cells with their fitted weights.
        """
        if not self.refitted_estimators:
            return {}
        weighted_chunks = batch.chunks
        if self._refits_weights:
            weighted_chunks = map_chunks(chunks, self._apply_limit_weights)
        imputations = [imputation for _, imputation in self.refitted_estimators.values()]
        estimates = compute_fixed_model_estimates(weighted_chunks, imputations, self._cell_count)
        return dict(zip(self.refitted_estimators, estimates, strict=True))

    def _apply_limit_weights(self, rows: Rows) -> Rows:
        return rows.with_weight(self._compute_weights(rows))

    def _compute_theories(self) -> dict[str, Theory]:
        imputations = [imputation for _, imputation in self.bounded_estimators.values()]
        theories = compute_theories(
            self._theory_chunks, self._compute_weights, imputations, self._cell_count
        )
        return dict(zip(self.bounded_estimators, theories, strict=True))


def _compute_means(fitted_estimators: _FittedEstimators, batch: SampleBatch) -> dict[str, Array]:
    """The estimates of `fitted_estimators` on `batch`.

    Those that use the same chunks share one pass, because lazy chunks are rebuilt for each.
    """
    chunks_by_id: dict[int, RowChunks] = {}
    estimators_by_id: dict[int, _FittedEstimators] = defaultdict(dict)
    for name, (estimator, imputation) in fitted_estimators.items():
        chunks = batch.split_at_threshold(estimator.threshold).chunks
        chunks_by_id[id(chunks)] = chunks
        estimators_by_id[id(chunks)][name] = estimator, imputation
    means: dict[str, Array] = {}
    for chunks_id, chunks in chunks_by_id.items():
        means |= compute_estimates(estimators_by_id[chunks_id], chunks, batch.size)
    return means
