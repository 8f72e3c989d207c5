"""A user's functions in place of the imputation weights or the imputation model."""

from dataclasses import dataclass, replace

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.learners.all_cells import iter_row_chunks
from mnarbench.learners.base import FitContext, Predictor
from mnarbench.learners.custom import CustomPredictor, TrainingLog, create_training_log
from mnarbench.plugins.plugin import Plugin


def compute_custom_weights(plugin: Plugin, context: FitContext) -> Array:
    """Call the function `weights(log)` of `plugin` on the data of `context`, and validate it."""
    result = plugin.call_function(_create_original_log(context))
    data = context.data
    try:
        weight = np.asarray(result).astype(float, casting="same_kind")
    except TypeError, ValueError, RuntimeError:
        raise plugin.create_error(
            f"{plugin.name} must return an array of numbers, not {type(result).__name__}"
        ) from None
    if weight.shape != (len(data),):
        raise plugin.create_error(
            f"{plugin.name} must return one weight for each of the {len(data):,} ratings, "
            f"not an array of shape {weight.shape}"
        )
    invalid_indices = np.flatnonzero(~np.isfinite(weight) | (weight < 0))
    if len(invalid_indices):
        index = invalid_indices[0]
        raise plugin.create_error(
            f"{plugin.name} must return finite, non-negative weights, but returned "
            f"{weight[index]:g} for user {data.user[index]} and item {data.item[index]}"
        )
    return weight


@dataclass(frozen=True)
class CustomImputationModel:
    """A user's function `impute(log, target, weight) -> predict(user, item)` as the model g.

    Attributes:
        plugin: The function.
        context: The inputs of the fit.
        weight: Each rating's weight in the fit of g.
        target_scale: The factor that converts a target to the original scale of the ratings.
    """

    plugin: Plugin
    context: FitContext
    weight: Array
    target_scale: float

    def fit_target(self, target: Array, round_count: int) -> CustomImputedMatrix:
        """Call the function with `target`. It fits from scratch, so `round_count` is ignored."""
        plugin = self.plugin
        log = _create_original_log(self.context)
        predict = plugin.call_function(log, self.target_scale * target, self.weight.copy())
        if not callable(predict):
            raise plugin.create_error(
                f"{plugin.name} must return a function predict(user, item), "
                f"not {type(predict).__name__}"
            )
        shape = self.context.data.shape
        predictor = CustomPredictor(replace(plugin, code=predict, parameters={}), shape, plugin)
        return CustomImputedMatrix(predictor, shape, scale=1 / self.target_scale)


@dataclass(frozen=True)
class CustomImputedMatrix:
    """The `ImputedMatrix` of `shape` whose values are `scale` times `predictor` plus `offset`."""

    predictor: Predictor
    shape: tuple[int, int]
    scale: float
    offset: float = 0.0

    def predict(self, user: Array, item: Array) -> Array:
        return self.scale * self.predictor.predict(user, item) + self.offset

    def add_constant(self, constant: float) -> CustomImputedMatrix:
        return replace(self, offset=self.offset + constant)

    def scale_values(self, factor: float) -> CustomImputedMatrix:
        return replace(self, scale=factor * self.scale, offset=factor * self.offset)

    def compute_mean(self) -> float:
        total = sum(values.sum() for _, values in iter_row_chunks(self, self.shape))
        return float(total / self.shape[0] / self.shape[1])


def _create_original_log(context: FitContext) -> TrainingLog:
    return create_training_log(context._replace(data=context.get_original_data()))
