"""Reading and fitting the propensities of a log: those of the table, and those of single rows."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.estimation.propensity.naive_bayes import MAX_RATING_VALUES
from mnarbench.evaluation.log_sample import LogSample, build_pipeline, split_propensities
from mnarbench.evaluation.predictions import ModelPredictions
from mnarbench.io.dataset import Dataset, read_dataset
from mnarbench.io.joined_propensities import parse_propensity_method
from mnarbench.io.joined_values import JoinedValues
from mnarbench.io.labels import check_threshold, convert_to_labels
from mnarbench.io.population import Population
from mnarbench.io.sources import Source, SourceOrModel
from mnarbench.io.weights import WeightSource
from mnarbench.learners.data import FeatureMatrices
from mnarbench.learners.propensity_lookup import PropensityLookup
from mnarbench.metrics.pointwise import MSE
from mnarbench.plugins.plugin import Plugin
from mnarbench.plugins.registry import PluginRegistry
from mnarbench.training.options import TrainingOptions
from mnarbench.training.splits.base import name_propensity_in_errors


class PropensitySource(NamedTuple):
    """Supplied `values` or the name of a method, and a user's `function` that starts from them."""

    values: JoinedValues | str | None
    function: Plugin | None


class LogPropensities(NamedTuple):
    """The propensity of each `logged` cell, and the `matrix` of all cells. Either may be None."""

    logged: Array | None = None
    matrix: PropensityLookup | None = None


def read_log_and_propensities(
    options: TrainingOptions, own_specs: Iterable[str]
) -> tuple[Dataset, dict[str | None, PropensitySource]]:
    """Read the log of `options` with its test set, its random sample and all its propensities.

    Args:
        options: The arguments of `train`.
        own_specs: The rows' own propensity models. Each is read as `options.propensities` would be.

    Returns:
        The dataset, and the source for each of `own_specs`. That of the table has the key None.
    """
    registry = PluginRegistry()
    table_input, function = _resolve_spec(options.propensities, options.weights, options, registry)
    dataset = _read_log(options, table_input)
    sources: dict[str | None, PropensitySource] = {
        None: PropensitySource(dataset.propensities, function)
    }
    for spec in own_specs:
        with name_propensity_in_errors(spec):
            own_input, function = _resolve_spec(spec, None, options, registry)
            values: JoinedValues | str | None
            if method := parse_propensity_method(own_input):
                values = method
            elif isinstance(table_input, str | None) and own_input == table_input:
                values = dataset.propensities
            else:
                values = _read_log(options, own_input).propensities
        sources[spec] = PropensitySource(values, function)
    return dataset, sources


def _resolve_spec(
    spec: SourceOrModel | None,
    weights: Source | None,
    options: TrainingOptions,
    registry: PluginRegistry,
) -> tuple[Source | WeightSource | None, Plugin | None]:
    propensities, function = split_propensities(spec, registry, weights)
    if propensities is None and options.sample_share is not None:
        # The sample is drawn for this method, so it takes precedence over a column of the log.
        propensities = "naive-bayes"
    return propensities, function


def _read_log(options: TrainingOptions, propensities: Source | WeightSource | None) -> Dataset:
    assert options.log is not None
    return read_dataset(
        options.log,
        options.read_options,
        None,
        propensities,
        options.random_sample,
        options.test,
        zero_allowed=options.floor is not None,
    )


@dataclass
class PropensityFitter:
    """Fits propensity models to one log, each only once for each random sample.

    Attributes:
        population: The users and items of the log.
        features: Their features.
        row_order: Sorts the rows of the log by user and item. Then even the rounding of fitted
            propensities is independent of the file's row order.
        options: Supplies `floor` and `threshold`.
        needs_matrix: Whether to provide the propensities of all cells, where they exist.
    """

    population: Population
    features: FeatureMatrices
    row_order: Array
    options: TrainingOptions
    needs_matrix: bool
    _cache: dict[Hashable, LogPropensities] = field(default_factory=dict, init=False)

    def fit_propensities(self, dataset: Dataset, source: PropensitySource) -> LogPropensities:
        """The propensities that `source` gives the log of `dataset`, sorted by `row_order`."""
        values, function = source
        if values is None and function is None:
            return LogPropensities()
        values_key = id(values) if isinstance(values, JoinedValues) else values
        key = values_key, function, id(dataset.random_sample)
        if key not in self._cache:
            sorted_dataset = replace(dataset, propensities=values).take_rows(self.row_order)
            self._cache[key] = self._run_pipeline(sorted_dataset, function)
        return self._cache[key]

    def _run_pipeline(self, dataset: Dataset, function: Plugin | None) -> LogPropensities:
        if dataset.propensities == "naive-bayes" and self.options.threshold is not None:
            dataset = _label_continuous_ratings(dataset, self.options.threshold)
        # A propensity model uses features only if both users and items have them.
        has_both_features = all(matrix is not None for matrix in self.features)
        features = self.features if has_both_features else (None, None)
        pipeline = build_pipeline(dataset, function, self.options.floor)
        sample = LogSample(dataset, self.population, features, pipeline)
        logged = sample.estimate_propensities()
        # A user's function returns the propensities of the logged cells only.
        if not self.needs_matrix or function is not None:
            return LogPropensities(logged)
        return LogPropensities(logged, self._create_matrix(sample, logged))

    def _create_matrix(self, sample: LogSample, logged: Array) -> PropensityLookup | None:
        """The propensities of all cells, or None if only the `logged` ones are known."""
        dataset = sample.dataset
        no_predictions = ModelPredictions(np.broadcast_to(np.nan, logged.shape))
        batch = sample.create_batch(MSE, no_predictions)  # It reuses the fit behind `logged`.
        if batch.weights is not None and batch.weights.weight_matrix is not None:
            return PropensityLookup.from_weights(batch.weights.weight_matrix)
        if dataset.propensities == "uniform":
            user_count, item_count = self.population.shape
            user_factors = np.full((user_count, 1), logged[0])
            return PropensityLookup(LazyMatrix.from_factors(user_factors, np.ones((item_count, 1))))
        for table in dataset.propensity_tables:
            if self.population.is_covered_by(table):
                return PropensityLookup(self.population.to_matrix(table), self.options.floor or 0)
        return None


def _label_continuous_ratings(dataset: Dataset, threshold: float) -> Dataset:
    """`dataset` with labels if its ratings have too many distinct values for naive Bayes."""
    sample = dataset.random_sample
    if sample is None or len(np.union1d(dataset.log.values, sample.values)) <= MAX_RATING_VALUES:
        return dataset
    check_threshold(dataset.log.values, threshold)
    return replace(
        dataset,
        log=convert_to_labels(dataset.log, threshold),
        random_sample=convert_to_labels(sample, threshold),
    )
