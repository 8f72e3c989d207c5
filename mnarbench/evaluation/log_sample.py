"""The adapter from a real log to the input of the estimation pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from mnarbench._utils.arrays import MAX_VALUE, Array, Numeric, iter_slices
from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.batch import (
    AllCells,
    RandomSample,
    RatedCells,
    SampleBatch,
    require_available,
)
from mnarbench.estimation.imputation.models import NoImputation
from mnarbench.estimation.kinds import PROPENSITY_MODELS
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.estimation.pipeline import Pipeline
from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.estimation.propensity.base import MIN_PROPENSITY, PropensityModel
from mnarbench.estimation.propensity.models import ExactPropensity
from mnarbench.estimation.propensity.weights import FittedPropensity
from mnarbench.estimation.rows import RowChunks, RowFunction, Rows
from mnarbench.evaluation.options import validate_fraction
from mnarbench.evaluation.predictions import ModelPredictions
from mnarbench.evaluation.subpopulation import Subpopulation
from mnarbench.io.dataset import Dataset
from mnarbench.io.interactions import InteractionTable, find_indices
from mnarbench.io.joined_values import JoinedValues
from mnarbench.io.population import Population
from mnarbench.io.sources import Source, SourceOrModel
from mnarbench.io.weights import WeightSource
from mnarbench.metrics.base import Metric
from mnarbench.metrics.pointwise import MSE
from mnarbench.metrics.ranking import RankingMetric
from mnarbench.plugins.plugin import Plugin
from mnarbench.plugins.registry import PluginRegistry, is_function_spec

PROPENSITIES_REMEDY = (
    t"Give {Parameter('propensities')}: a file, a column of the log, or a method to fit them "
    t"(naive-bayes with {Parameter('random_sample')}, logistic or popularity). "
    t"Or give {Parameter('weights')}."
)


def split_propensities(
    propensities: SourceOrModel | None, registry: PluginRegistry, weights: Source | None = None
) -> tuple[Source | WeightSource | None, Plugin | None]:
    """Separate the supplied propensities or method from the user's function that starts from them.

    Args:
        propensities: The argument of `evaluate` or `train`.
        registry: Loads the function.
        weights: The source of the weights 1/p, which is returned instead of propensities.

    Returns:
        The argument `propensities` for `read_dataset`, and the function. Either may be None.
    """
    specs: Sequence[Any] = propensities if _is_spec_list(propensities) else [propensities]
    functions = [registry.load_plugin(spec) for spec in specs if is_function_spec(spec)]
    sources = [spec for spec in specs if not is_function_spec(spec)]
    if len(functions) > 1 or len(sources) > 1:
        raise InputError(
            t"{Parameter('propensities')} takes one file, column or method, and one function"
        )
    source = sources[0] if sources else None
    function = functions[0] if functions else None
    if weights is None:
        return source, function
    if source is not None:
        raise InputError(t"give {Parameter('weights')} or {Parameter('propensities')}, not both")
    return WeightSource(weights), function


def _is_spec_list(propensities: SourceOrModel | None) -> TypeGuard[Sequence[Any]]:
    """Whether `propensities` lists sources and functions, and not the propensities themselves."""
    if not isinstance(propensities, list | tuple):
        return False
    if not propensities:
        return True
    return isinstance(propensities[-1], str | Path) or callable(propensities[-1])


def build_pipeline(dataset: Dataset, function: Plugin | None, floor: float | None) -> Pipeline:
    """Return the propensity stages for a log, with no imputation.

    Args:
        dataset: The log with its propensities, or with the name of a method that fits them.
        function: The user's propensity model.
        floor: The minimum propensity.
    """
    validate_fraction("floor", floor)  # `train` passes its argument as it is.
    propensities = dataset.propensities
    is_designed = dataset.inclusion_probabilities is not None
    if is_designed and (propensities == "naive-bayes" or not (propensities or function)):
        raise InputError(
            t"naive-bayes needs a uniform {Parameter('random_sample')}, and this one has inclusion "
            t"probabilities"
        )
    model: PropensityModel | None = None
    if isinstance(propensities, JoinedValues):
        _check_min_propensity(propensities.logged.min(), floor)
        model = ExactPropensity()
    elif propensities is not None:
        model = PROPENSITY_MODELS[propensities]()
    elif function is None:
        if dataset.random_sample is None:
            raise InputError(t"the propensity of each rating is needed. {PROPENSITIES_REMEDY}")
        model = PROPENSITY_MODELS["naive-bayes"]()
    return Pipeline(model, NoImputation(), function, floor=floor)


def _check_min_propensity(min_propensity: float, floor: float | None) -> None:
    if max(min_propensity, floor or 0) < MIN_PROPENSITY:
        raise InputError(
            t"the minimum of {Parameter('propensities')} is {min_propensity:g}, below "
            t"{MIN_PROPENSITY:g}. Correct the values or set {Parameter('floor')}."
        )


@dataclass
class LogSample:
    """A log, from which `create_batch` makes the estimators' input for each model and metric.

    Attributes:
        dataset: The log, with its propensities and its random sample.
        population: The cells that the log is a sample of.
        features: The user and the item features, with a row for each id of the population.
        pipeline: The result of `build_pipeline`.
        has_propensities: If false, the weights are placeholders that no estimate may use.
    """

    dataset: Dataset
    population: Population
    features: tuple[Array | None, Array | None]
    pipeline: Pipeline
    has_propensities: bool = True
    # The fit of the built-in propensity model, which all models and metrics share.
    _fitted_propensity: FittedPropensity | None = field(default=None, init=False)

    def create_batch(self, metric: Metric, model: ModelPredictions) -> SampleBatch:
        """Return the log with the predictions of `model` under `metric`, after the pipeline."""
        unweighted_batch = self._create_unweighted_batch(metric, model)
        if self._fitted_propensity is None:
            self._fitted_propensity = self.pipeline.fit_propensities(unweighted_batch)
        return self.pipeline.prepare_batch(unweighted_batch, self._fitted_propensity)

    def with_fixed_weights(self, weights: Array, subpopulation: Subpopulation) -> LogSample:
        """Return the rows of `subpopulation` with these `weights` of all rows, and no new fit."""
        propensities = JoinedValues(1 / weights, table=None)
        dataset = subpopulation.restrict_dataset(replace(self.dataset, propensities=propensities))
        pipeline = self.pipeline._replace(
            propensity=ExactPropensity(), propensity_function=None, floor=None
        )
        population = subpopulation.population
        user_features, item_features = self.features
        if user_features is not None:
            user_features = user_features[find_indices(population.users, self.population.users)]
        if item_features is not None:
            item_features = item_features[find_indices(population.items, self.population.items)]
        features = user_features, item_features
        return LogSample(dataset, population, features, pipeline, self.has_propensities)

    def create_unweighted_chunks(self) -> RowChunks:
        """Return the logged cells as they are before any propensity model."""
        return self._create_unweighted_batch(MSE, self._placeholder_model).chunks

    def estimate_propensities(self) -> Array:
        """Return the estimated propensity of each logged cell, without a model to evaluate."""
        return self.create_batch(MSE, self._placeholder_model).compute_propensities()

    @property
    def _placeholder_model(self) -> ModelPredictions:
        return ModelPredictions(np.broadcast_to(np.nan, self.dataset.log.values.shape))

    @cached_property
    def _logged_cells(self) -> RatedCells:
        log = self.dataset.log
        user, item = log.encode_ids(self.population.users, self.population.items)
        return RatedCells(user, item, log.values)

    def _get_logged_cells(self) -> RatedCells:
        return self._logged_cells

    @cached_property
    def _population_propensities(self) -> InteractionTable | None:
        """The supplied propensities, if there is one for every cell of the population."""
        for table in self.dataset.propensity_tables:
            if self.population.catalog.is_covered_by(table):
                return table
        return None

    def _create_unweighted_batch(self, metric: Metric, model: ModelPredictions) -> SampleBatch:
        all_cells = self._describe_all_cells(metric, model.matrix)
        logged_inputs = model.logged
        sampled_inputs = model.sampled
        if isinstance(metric, RankingMetric):
            _, _, rank_weights, stats = model.rankings[metric.name]
            all_cells = replace(
                all_cells, predictions=model.ranking_scores, metric_inputs=rank_weights, stats=stats
            )
            cells = self._logged_cells
            logged_inputs = rank_weights.get_entries(cells.user, cells.item)
            sampled_inputs = None
        return SampleBatch(
            self._split_into_chunks(metric, logged_inputs),
            all_cells,
            self.pipeline.imputation,
            self._get_logged_cells,
            self._create_random_sample(sampled_inputs),
        )

    def _split_into_chunks(self, metric: Metric, metric_inputs: Array) -> list[Rows]:
        ratings = self.dataset.log.values
        if isinstance(self.dataset.propensities, JoinedValues):
            propensities = self.dataset.propensities.logged
        else:
            propensities = np.broadcast_to(1.0, ratings.shape)
        return [
            Rows(metric, ratings[span], metric_inputs[span], propensities[span], span=span)
            for span in iter_slices(0, len(ratings))
        ]

    def _describe_all_cells(self, metric: Metric, predictions: LazyMatrix | None) -> AllCells:
        excluded = self.population.excluded
        stats = None
        if predictions is not None:
            stats = PredictionStats(predictions.without_cells(excluded))
        all_cells = AllCells(
            shape=self.population.shape,
            metric=metric,
            predictions=predictions,
            metric_inputs=predictions,
            stats=stats,
            prediction_stats=stats,
            features=self.features,
            excluded=excluded,
            positives_only=self.dataset.positives_only,
        )
        propensities = self._population_propensities
        if propensities is None:
            return all_cells
        return replace(
            all_cells,
            get_rows=partial(_create_population_rows, self.population, propensities),
            sum_weights=partial(_sum_population_weights, self.population, propensities),
        )

    def _create_random_sample(self, predictions: Array | None) -> RandomSample | None:
        """Return the random sample and the model's `predictions` for it, sorted by cell."""
        sample = self.dataset.random_sample
        if sample is None:
            return None
        user, item = sample.encode_ids(self.population.users, self.population.items)
        # Ids outside the population get distinct negative indices, as they are distinct clusters.
        user = np.where(user < 0, -1 - sample.codes[0].astype(np.int64), user)
        item = np.where(item < 0, -1 - sample.codes[1].astype(np.int64), item)
        sorted_rows = np.lexsort([item, user])
        cells = RatedCells(user[sorted_rows], item[sorted_rows], sample.values[sorted_rows])
        if predictions is not None:
            predictions = predictions[sorted_rows]

        def get_cells() -> RatedCells:
            return cells

        count_ratings = partial(_count_sample_ratings, self.dataset.log.values, sample.values)
        is_log = sample.name == self.dataset.log.name
        get_probabilities = None
        if (probabilities := self.dataset.inclusion_probabilities) is not None:
            get_probabilities = partial(probabilities.take, sorted_rows)
        return RandomSample(count_ratings, get_cells, predictions, is_log, get_probabilities)


def _count_sample_ratings(log_ratings: Array, sample_ratings: Array) -> tuple[Array, Array]:
    """Return the distinct ratings of the log and the sample, and their counts in the sample."""
    rating_values = np.union1d(log_ratings, sample_ratings)
    value_indices = np.searchsorted(rating_values, sample_ratings)
    return rating_values, np.bincount(value_indices, minlength=len(rating_values))


def _create_population_rows(population: Population, propensities: InteractionTable) -> Rows:
    """Return every cell of `population` with its propensity, in row-major order."""
    return _create_propensity_rows(population.to_matrix(propensities).ravel())


def _sum_population_weights(
    population: Population, table: InteractionTable, compute_weights: RowFunction
) -> Numeric:
    """Return the sum of `compute_weights` over `population`, for the propensities in `table`."""
    propensities = table.values
    if population.size < len(propensities):
        excluded_indices = np.ravel_multi_index(population.excluded, population.shape)
        propensities = np.delete(population.to_matrix(table), excluded_indices)
    total_weight: float = sum(
        compute_weights(_create_propensity_rows(propensities[span])).sum()
        for span in iter_slices(0, len(propensities))
    )
    finite_total = total_weight if total_weight < MAX_VALUE else None
    return require_available(finite_total, "a positive propensity for every cell")


def _create_propensity_rows(propensities: Array) -> Rows:
    """Return rows that have these `propensities`, and neither a rating nor a prediction."""
    unknown = np.full(1, np.nan)
    return Rows(MSE, unknown, unknown, propensities.astype(float))
