"""A user's function `f(log, **settings) -> predict(user, item)` as a `Learner`."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError
from mnarbench.estimation.batch import RatedCells
from mnarbench.learners.base import DivergenceError, FitContext, FitState, to_python_scalar
from mnarbench.learners.data import Observations
from mnarbench.learners.settings import SearchSpace, SettingSpec
from mnarbench.plugins.plugin import Plugin, UserFunction

SEARCH_GRIDS_ATTRIBUTE = "search_grids"  # set on a function by the decorator `learner`
MAX_SETTING_MAGNITUDE = 1e18
SUBSTITUTE_COUNT = 50  # An unknown user or item gets the mean prediction of this many known ones.


@dataclass(frozen=True)
class TrainingLog:
    """The ratings that a user's learner is fitted to. The arrays are copies, which it may modify.

    Attributes:
        user, item: The zero-based row and column index of each rating.
        rating: The ratings, on their original scale.
        propensity: The probability that each rating is in this log, or None without propensities.
        shape: The number of users and the number of items. Some may have no rating in this log.
        rng: A random generator that is derived from the seed of the fit.
        user_features, item_features: A matrix with a row for each user or item, or None.
        propensity_of: A function of user and item indices that returns the probability that any
            cell is in this log. None unless cells outside the log have propensities too.
        random_sample: The `user`, `item` and `rating` arrays of the random sample, or None without
            a uniform one. It has no cell of a random test set or of the held-out ratings.
    """

    user: Array
    item: Array
    rating: Array
    propensity: Array | None
    shape: tuple[int, int]
    rng: np.random.Generator
    user_features: Array | None
    item_features: Array | None
    propensity_of: Callable[[ArrayLike, ArrayLike], Array] | None = None
    random_sample: RatedCells | None = None


def learner[Function: UserFunction](**grids: Iterable[float]) -> Callable[[Function], Function]:
    """Declare the settings of a learner that cross-validation is to choose.

    Args:
        **grids: For each keyword of the function, the numbers to try. The search starts at the
            keyword's default or, if it has none, at the median of the numbers.

    Returns:
        A decorator, as in `@mnarbench.learner(penalty=[0.1, 1, 10])`.
    """
    parsed_grids = {name: _parse_grid(name, grid) for name, grid in grids.items()}

    def attach_grids(function: Function) -> Function:
        setattr(function, SEARCH_GRIDS_ATTRIBUTE, parsed_grids)
        return function

    return attach_grids


def _parse_grid(name: str, grid: object) -> list[float]:
    """Convert the `grid` of the setting `name` to a non-empty list of finite numbers."""
    if isinstance(grid, Iterable):
        values = [to_python_scalar(value) for value in grid]
        if values and all(map(_is_finite_number, values)):
            return values
    raise InputError(f"the setting {name} needs a list of numbers to try, not {grid!r}")


def _is_finite_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


@dataclass(frozen=True)
class CustomLearner:
    """A user's function, with the interface of the built-in learners.

    Attributes:
        plugin: The function. The keywords that its parameters bind are excluded from the search.
        weighted: Whether the log has propensities. The search then estimates its loss by SNIPS.
    """

    plugin: Plugin
    weighted: bool

    def get_search_space(self, data: Observations) -> SearchSpace:
        """Return the declared settings and the keywords with a numeric default, for any `data`."""
        bound_function: Any = self.plugin.bind_parameters()  # a `functools.partial`
        grids = getattr(bound_function.func, SEARCH_GRIDS_ATTRIBUTE, {})
        try:
            signature = inspect.signature(bound_function)
            signature.bind("log", **grids)
        except (TypeError, ValueError) as error:
            raise self.plugin.create_error(
                f"it must work as f(log, **settings), but: {error}"
            ) from None

        defaults = _get_numeric_defaults(signature)
        space = {}
        for name in grids | defaults:
            grid = [] if name in bound_function.keywords else grids.get(name, [])
            if grid or name in defaults:
                space[name] = _create_setting_spec(grid, defaults.get(name))
        return space

    def get_keyword_names(self) -> list[str]:
        """Return the names of the function's keyword parameters, without the log."""
        signature = inspect.signature(self.plugin.bind_parameters())
        _, *parameters = signature.parameters.values()
        keyword_kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
        return [parameter.name for parameter in parameters if parameter.kind in keyword_kinds]

    def iter_rounds(self, context: FitContext) -> Iterator[FitState]:
        """Call the function with the data and settings of `context`, as the only round."""
        settings = self._restore_integer_settings(context)
        predict = self.plugin.call_function(create_training_log(context), **settings)
        if not callable(predict):
            raise self.plugin.create_error(
                f"it must return a function predict(user, item), not {type(predict).__name__}"
            )
        predict_plugin = replace(self.plugin, code=predict, parameters={})
        yield CustomPredictor(predict_plugin, context.data.shape, self.plugin)

    def _restore_integer_settings(self, context: FitContext) -> dict[str, float]:
        """Return the settings of `context`, with an int for each that was declared with ints.

        Stored and fixed settings are floats, but `range(epochs)` needs an int.
        """
        settings = dict(context.settings)
        for name, spec in self.get_search_space(context.data).items():
            declared_values = [spec.initial, *spec.grid]
            is_declared_integer = all(isinstance(value, int) for value in declared_values)
            if is_declared_integer and float(settings[name]).is_integer():
                settings[name] = int(settings[name])
        return settings


def _get_numeric_defaults(signature: inspect.Signature) -> dict[str, float]:
    """Return the default of each parameter in `signature` whose default is a finite number."""
    defaults = {}
    for name, parameter in signature.parameters.items():
        default = to_python_scalar(parameter.default)
        if _is_finite_number(default):
            defaults[name] = default
    return defaults


def _create_setting_spec(grid: list[float], default: float | None) -> SettingSpec:
    """Create a setting that starts at `default` or, if that is None, at the median of `grid`."""
    initial = default
    if initial is None:
        initial = sorted(grid)[(len(grid) - 1) // 2]
    if grid:
        grid = sorted({initial, *grid})
    return SettingSpec(
        initial, tuple(grid), minimum=-MAX_SETTING_MAGNITUDE, maximum=MAX_SETTING_MAGNITUDE
    )


def create_training_log(context: FitContext) -> TrainingLog:
    """Create the argument of a user's learner from the data and the generator of `context`."""
    data = context.data
    user_features, item_features = data.features
    matrix = data.propensity_matrix
    return TrainingLog(
        user=data.user.astype(np.int64),
        item=data.item.astype(np.int64),
        rating=data.rating.copy(),
        propensity=_copy_optional_array(data.propensity),
        shape=data.shape,
        rng=context.rng,
        user_features=_copy_optional_array(user_features),
        item_features=_copy_optional_array(item_features),
        propensity_of=None if matrix is None else matrix.get_entries,
        random_sample=_copy_random_sample(data.random_sample),
    )


def _copy_random_sample(sample: RatedCells | None) -> RatedCells | None:
    if sample is None:
        return None
    user, item, rating = sample
    return RatedCells(user.astype(np.int64), item.astype(np.int64), rating.astype(float))


def _copy_optional_array(array: Array | None) -> Array | None:
    return None if array is None else array.copy()


@dataclass(frozen=True)
class CustomPredictor:
    """The `predict` function that a user's learner returned, with validation of its results.

    Attributes:
        predict_plugin: The `predict` function.
        shape: The number of known users and of known items.
        learner_plugin: The learner. This reference keeps the modules loaded that `predict` may
            import.
    """

    predict_plugin: Plugin
    shape: tuple[int, int]
    learner_plugin: Plugin

    def create_predictor(self) -> CustomPredictor:
        """Return this object: the fit has only one round, so its state never changes."""
        return self

    def predict(self, user: Array, item: Array) -> Array:
        # The index -1 would select the last row of the user's arrays, so it is never passed on.
        is_unknown = (user < 0) | (item < 0)
        is_known = ~is_unknown
        predictions = np.zeros(len(user))
        if is_known.any():
            predictions[is_known] = self._predict_known(user[is_known], item[is_known])
        if is_unknown.any():
            predictions[is_unknown] = self._predict_unknown(user[is_unknown], item[is_unknown])
        return predictions

    def _predict_unknown(self, user: Array, item: Array) -> Array:
        """Average the predictions in which evenly spaced known indices replace each -1."""
        user_count, item_count = self.shape
        predictions = np.zeros(len(user))
        for quantile in (np.arange(SUBSTITUTE_COUNT) + 0.5) / SUBSTITUTE_COUNT:
            substitute_user = np.where(user < 0, int(quantile * user_count), user)
            substitute_item = np.where(item < 0, int(quantile * item_count), item)
            predictions += self._predict_known(substitute_user, substitute_item) / SUBSTITUTE_COUNT
        return predictions

    def _predict_known(self, user: Array, item: Array) -> Array:
        """Call the user's function, and check that it returns one finite number for each pair."""
        plugin = self.predict_plugin
        result = plugin.call_function(user.astype(np.int64), item.astype(np.int64))
        try:
            predictions = np.asarray(result).astype(float, casting="same_kind")
        except (TypeError, ValueError, RuntimeError) as error:
            raise plugin.create_error(
                f"predict must return an array of numbers, not {type(result).__name__} ({error})"
            ) from None
        if predictions.shape not in (user.shape, (len(user), 1)):
            raise plugin.create_error(
                f"predict must return one number for each of the {len(user):,} pairs, "
                f"not an array of shape {predictions.shape}"
            )
        predictions = predictions.ravel()
        non_finite_indices = np.flatnonzero(~np.isfinite(predictions))
        if len(non_finite_indices):
            index = non_finite_indices[0]
            plugin_error = plugin.create_error(
                f"predict returned {predictions[index]} "
                f"for user {user[index]} and item {item[index]}"
            )
            raise DivergenceError(t"{plugin_error}")
        return predictions
