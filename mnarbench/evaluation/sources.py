"""The kinds of source that predictions come from, for `evaluate` and for `train`.

`classify_source` decides the kind once. Only the log's header can tell a column from a file, so
those two start as a `TabularSource`, and become a `ColumnSource` or a `TableSource` when they are
read with the log.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast, override

import numpy as np
import pyarrow as pa

from mnarbench._utils.arrays import Array
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.evaluation.factor_predictions import predict_from_factors
from mnarbench.evaluation.function_predictions import PredictFunction, predict_from_function
from mnarbench.evaluation.item_predictions import predict_from_item_scores
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.partial_predictions import predict_from_partial_values
from mnarbench.evaluation.predictions import ModelPredictions
from mnarbench.evaluation.top_k_lists import (
    is_lower_better,
    require_known_direction,
    require_ranking_metrics,
)
from mnarbench.io.dataset import Dataset
from mnarbench.io.factors import Factors, is_factor_source, read_factors
from mnarbench.io.id_maps import IdMaps, attach_ids
from mnarbench.io.ids import label_matrices
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.item_values import ItemTable
from mnarbench.io.lists import mark_masked_scores
from mnarbench.io.population import Population
from mnarbench.io.sources import Source, SourceOrModel
from mnarbench.learners.export import TrainedModel, read_fitted_cells

# The user id and the item id, as text, of each rating that a model was fitted to.
type FittedCells = tuple[Array, Array]
type ClassifiedSource = TabularSource | ModelSource


def classify_source(
    name: str, source: SourceOrModel
) -> TabularSource | FactorSource | FunctionSource:
    """Return the object for the kind of `source`, which holds the predictions called `name`."""
    if is_factor_source(source):
        return FactorSource(name, read_factors(source, name), source)
    if isinstance(source, TrainedModel):
        return TrainedModelSource(name, source.predict, source)
    if callable(source):
        return FunctionSource(name, source)
    return TabularSource(name, cast(Source, source))


def list_joined_sources(dataset: Dataset) -> list[ModelSource]:
    """Return a source for each model that was read with the log of `dataset`."""
    sources: list[ModelSource] = []
    for name, joined in dataset.predictions.items():
        if joined.table is None:
            sources.append(ColumnSource(name))
        elif isinstance(joined.table, ItemTable):
            sources.append(ItemScoreSource(name, joined.table))
        else:
            sources.append(TableSource(name, joined.table))
    return sources


@dataclass(frozen=True)
class TabularSource:
    """A column, table or matrix that is not read yet. It may stack several models."""

    name: str
    source: Source

    def read_fitted_cells(self) -> FittedCells | None:
        """Return the cells that the model was fitted to, if its file records them."""
        return read_fitted_cells(self.source)


@dataclass(frozen=True)
class ModelSource(ABC):
    """The source of one model's predictions."""

    name: str

    @abstractmethod
    def compute_predictions(
        self, dataset: Dataset, population: Population, options: EvaluationOptions
    ) -> ModelPredictions:
        """Return the predictions for the log and sample of `dataset`, and for `population`."""

    def read_fitted_cells(self) -> FittedCells | None:
        """Return the cells that the model was fitted to, if it records them."""
        return None

    def match_ids(self, dataset: Dataset, id_maps: IdMaps | None) -> Self:
        """Return the source with ids: its own, `id_maps`, or row numbers that fit `dataset`."""
        return self

    def get_complete_table(self, dataset: Dataset) -> InteractionTable | None:
        """Return the model's table if it fills a grid that includes the log of `dataset`."""
        return None

    def extend_population(self, population: Population, options: EvaluationOptions) -> Population:
        """Return `population`, which has the log's ids, with those that the model adds."""
        return population

    def predicts_all_cells(self, population: Population) -> bool:
        """Whether the model can predict every pair of the ids of `population`."""
        return True


@dataclass(frozen=True)
class ColumnSource(ModelSource):
    """A column of the log, or a vector along its rows."""

    @override
    def compute_predictions(
        self, dataset: Dataset, population: Population, options: EvaluationOptions
    ) -> ModelPredictions:
        column_name = dataset.predictions[self.name].column_name
        lower_is_better = is_lower_better(self.name, column_name, options.only_ranks)
        return predict_from_partial_values(self.name, dataset, population, options, lower_is_better)

    @override
    def predicts_all_cells(self, population: Population) -> bool:
        return False


@dataclass(frozen=True)
class TableSource(ModelSource):
    """A table or a matrix, which may hold only each user's top-K list."""

    table: InteractionTable

    @override
    def compute_predictions(
        self, dataset: Dataset, population: Population, options: EvaluationOptions
    ) -> ModelPredictions:
        lower_is_better = is_lower_better(self.name, self.table.column, options.only_ranks)
        if options.only_ranks and not lower_is_better:
            require_known_direction(self.table)
        if lower_is_better or not self.predicts_all_cells(population):
            return predict_from_partial_values(
                self.name, dataset, population, options, lower_is_better
            )
        logged = dataset.predictions[self.name].logged
        sampled = dataset.get_sample_predictions(self.name)
        matrix = LazyMatrix.from_dense(population.shape, partial(population.to_matrix, self.table))
        if mark_masked_scores(self.table.min_value):
            require_ranking_metrics(self.name, options.only_ranks)
            return ModelPredictions(logged, ranking_scores=matrix.map_values(_mask_scores))
        return ModelPredictions(logged, sampled, matrix, ranking_scores=matrix)

    @override
    def get_complete_table(self, dataset: Dataset) -> InteractionTable | None:
        # Top-K lists can happen to fill a grid of their own, which is no population.
        if self.table.is_full and not np.isnan(dataset.predictions[self.name].logged).any():
            return self.table
        return None

    @override
    def extend_population(self, population: Population, options: EvaluationOptions) -> Population:
        if not options.only_ranks:
            return population
        return population.with_added_ids(self.table.users, self.table.items)

    @override
    def predicts_all_cells(self, population: Population) -> bool:
        return population.is_covered_by(self.table)


def _mask_scores(scores: Array) -> Array:
    return np.where(mark_masked_scores(scores), -np.inf, scores)


@dataclass(frozen=True)
class ItemScoreSource(ModelSource):
    """A score for each item, which applies to every user."""

    table: ItemTable

    @override
    def compute_predictions(
        self, dataset: Dataset, population: Population, options: EvaluationOptions
    ) -> ModelPredictions:
        return predict_from_item_scores(self.name, self.table, dataset, population, options)

    @override
    def extend_population(self, population: Population, options: EvaluationOptions) -> Population:
        return population.with_added_ids(self.table.users, self.table.items)


@dataclass(frozen=True)
class FactorSource(ModelSource):
    """User and item factors, which were read from `source`."""

    factors: Factors
    source: SourceOrModel

    @override
    def compute_predictions(
        self, dataset: Dataset, population: Population, options: EvaluationOptions
    ) -> ModelPredictions:
        return predict_from_factors(self.factors, dataset, population, options.fill)

    @override
    def read_fitted_cells(self) -> FittedCells | None:
        return read_fitted_cells(self.source)

    @override
    def match_ids(self, dataset: Dataset, id_maps: IdMaps | None) -> Self:
        # Factors without any ids are matched as a matrix is.
        tables = [attach_ids(self.factors, id_maps), dataset.log]
        if dataset.test is not None:
            tables.append(dataset.test)
        labeled = label_matrices(tables, dataset.read_options.first_id, dataset.test)
        return replace(self, factors=cast(Factors, labeled[0]))


@dataclass(frozen=True)
class FunctionSource(ModelSource):
    """A function from arrays of user and item ids to predictions."""

    function: PredictFunction

    @override
    def compute_predictions(
        self, dataset: Dataset, population: Population, options: EvaluationOptions
    ) -> ModelPredictions:
        return predict_from_function(self.function, self.name, dataset, population)


@dataclass(frozen=True)
class TrainedModelSource(FunctionSource):
    """A model from `train`, whose `predict` method is the function."""

    model: TrainedModel

    @override
    def read_fitted_cells(self) -> FittedCells:
        return self.model.fitted_cells

    @override
    def extend_population(self, population: Population, options: EvaluationOptions) -> Population:
        return population.with_added_ids(pa.array(self.model.users), pa.array(self.model.items))
