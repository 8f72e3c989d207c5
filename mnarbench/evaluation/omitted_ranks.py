"""The part of a ranking metric that is due to listed items outside the population.

The estimators cover the other listed items. No rating tells anything about these, so an estimate
gives them the mean rating, and its bounds give them the most extreme ratings.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.evaluation.records import EvaluationResult, Interval, Sensitivity
from mnarbench.io.dataset import Dataset
from mnarbench.metrics.base import Metric


class OmittedRanks(NamedTuple):
    """The cells of one model's top-K lists whose items are not in the population.

    Attributes:
        cells: Their flat indices.
        weights: The factor on the rating of each in the metric.
        fraction: Their fraction of the rank weight of the lists.
    """

    cells: Array
    weights: Array
    fraction: float


NO_OMITTED_RANKS = OmittedRanks(np.empty(0, np.int64), np.empty(0), 0.0)


@dataclass(frozen=True)
class OmittedGains:
    """What the omitted ranks of all models may add to one metric.

    Attributes:
        metric: The metric.
        ranks_by_model: Has only the models with omitted ranks.
        min_rating, mean_rating, max_rating: The statistics of the log. The mean is weighted.
    """

    metric: Metric
    ranks_by_model: Mapping[str, OmittedRanks]
    min_rating: float = 0.0
    mean_rating: float = 0.0
    max_rating: float = 0.0

    @classmethod
    def from_log(
        cls,
        metric: Metric,
        ranks_by_model: Mapping[str, OmittedRanks],
        dataset: Dataset,
        weights: Array,
        cell_count: int,
    ) -> OmittedGains:
        """Return the gains of `ranks_by_model` under `metric`.

        The log of `dataset` has these `weights`, and stands for `cell_count` cells.
        """
        ranks_by_model = {name: ranks for name, ranks in ranks_by_model.items() if ranks.fraction}
        if not ranks_by_model:
            return cls(metric, {})
        if dataset.positives_only:
            return cls(metric, ranks_by_model, 0, min(weights.sum() / cell_count, 1), 1)
        min_rating, max_rating = dataset.rating_range
        mean_rating = float(np.average(dataset.log.values, weights=weights))
        return cls(metric, ranks_by_model, min_rating, mean_rating, max_rating)

    def estimate_gain(self, model_name: str) -> float:
        """Return the amount that `add_to_result` adds to the estimates of `model_name`."""
        return self.mean_rating * float(self._get_ranks(model_name).weights.sum())

    def add_to_result(self, result: EvaluationResult) -> None:
        """Add the gains to the estimates, differences and sensitivity ranges of the metric."""
        if not self.ranks_by_model:
            return
        bounds_by_models: dict[tuple[str, str | None], tuple[float, float]] = {}
        for intervals in result.estimates, result.differences:
            for index, interval in enumerate(intervals):
                if interval.loss != self.metric.name:
                    continue
                models = (interval.model, interval.versus)
                if models not in bounds_by_models:
                    bounds_by_models[models] = self._compute_bounds(*models)
                intervals[index] = self._shift_interval(interval, *bounds_by_models[models])
        result.sensitivity = list(map(self._shift_sensitivity, result.sensitivity))

    def describe_ranks(self) -> list[str]:
        """Return a note for each model that has omitted ranks."""
        return [
            f"{self.metric.title} of {model_name}: items outside the population have "
            f"{ranks.fraction:.1%} of the rank weight in its lists. The estimate gives them the "
            f"mean rating, and the intervals allow for any from {self.min_rating:g} to "
            f"{self.max_rating:g}."
            for model_name, ranks in self.ranks_by_model.items()
        ]

    def _get_ranks(self, model_name: str | None) -> OmittedRanks:
        if model_name is None:
            return NO_OMITTED_RANKS
        return self.ranks_by_model.get(model_name, NO_OMITTED_RANKS)

    def _compute_bounds(self, model_name: str, versus: str | None) -> tuple[float, float]:
        """The range of a model's gain minus that of `versus`. Cells that both list cancel."""
        added = self._get_ranks(model_name)
        subtracted = self._get_ranks(versus)
        _, cell_indices = np.unique(np.append(added.cells, subtracted.cells), return_inverse=True)
        net_weights = np.bincount(cell_indices, np.append(added.weights, -subtracted.weights))
        gains = np.outer([self.min_rating, self.max_rating], net_weights)
        return float(gains.min(axis=0).sum()), float(gains.max(axis=0).sum())

    def _shift_interval(self, interval: Interval, min_gain: float, max_gain: float) -> Interval:
        estimate = interval.estimate + self.estimate_gain(interval.model)
        if interval.versus is not None:
            estimate -= self.estimate_gain(interval.versus)
        if interval.low is None or interval.high is None:
            return replace(interval, estimate=estimate)
        return replace(
            interval, estimate=estimate, low=interval.low + min_gain, high=interval.high + max_gain
        )

    def _shift_sensitivity(self, record: Sensitivity) -> Sensitivity:
        if record.loss != self.metric.name or record.lowest is None or record.highest is None:
            return record
        min_gain, max_gain = self._compute_bounds(record.model, None)
        return replace(record, lowest=record.lowest + min_gain, highest=record.highest + max_gain)
