"""The interfaces between models, objectives and the search."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.parallel import MapFunction
from mnarbench.errors import InputError
from mnarbench.learners.data import Observations
from mnarbench.learners.settings import SearchSpace, Settings


class DivergenceError(InputError):
    """A fit diverged. The search skips the settings that cause this error."""


def to_python_scalar(value: Any) -> Any:
    """Convert `value` to the built-in type if it is a NumPy scalar, or else return it unchanged."""
    if isinstance(value, np.generic):
        return value.item()
    return value


class Predictor(Protocol):
    """An immutable snapshot of a model."""

    def predict(self, user: Array, item: Array) -> Array:
        """Predict each pair of `user` and `item` indices. The index -1 means an unknown one."""


class ImputedMatrix(Predictor, Protocol):
    """A snapshot of an imputation model, which has a value for every cell."""

    def add_constant(self, constant: float) -> ImputedMatrix:
        """Return a new matrix with `constant` added to every cell."""

    def scale_values(self, factor: float) -> ImputedMatrix:
        """Return a new matrix with every cell multiplied by `factor`."""

    def compute_mean(self) -> float:
        """Compute the mean over all cells of known users and items."""


@dataclass(frozen=True)
class LeastSquaresProblem:
    """The problem that an objective gives a model for one round.

    With f as the prediction and B as the sum of the predictors in `dense_targets`, it minimizes

        Σ over observed cells of weight·(f − target)² + dense_weight·Σ over all cells of (f − B)².

    Attributes:
        weight, target: One value for each observed cell.
        dense_weight: The weight of every cell in the second sum, or 0 to omit that sum.
        dense_targets: The summands of B.
    """

    weight: Array
    target: Array
    dense_weight: float = 0.0
    dense_targets: tuple[Predictor, ...] = ()


class FitContext(NamedTuple):
    """The inputs of one fit.

    Attributes:
        data: The training data. For a built-in learner, its ratings have mean 0 and variance 1.
        settings: A value for each setting in the learner's search space.
        rng: The source of all random numbers of the fit.
        rating_mean, rating_std: The mean and the standard deviation by which the ratings in `data`
            were standardized.
        parallel_map: A `map` that may run on a thread pool.
        original_data: `data` before its ratings were standardized, or None if they were not.
    """

    data: Observations
    settings: Settings
    rng: np.random.Generator
    rating_mean: float = 0.0
    rating_std: float = 1.0
    parallel_map: MapFunction = map
    original_data: Observations | None = None

    def get_original_data(self) -> Observations:
        """Return the training data with the ratings on their original scale."""
        return self.data if self.original_data is None else self.original_data


class FitState(Protocol):
    """The state of a fit, which changes with each round."""

    def create_predictor(self) -> Predictor:
        """Take a snapshot of the current state. Later rounds do not change it."""


class LeastSquaresModel(FitState, Protocol):
    """A parametric form of the predictions that can be fitted to any objective."""

    def __init__(self, context: FitContext) -> None: ...

    @staticmethod
    def get_search_space(data: Observations) -> SearchSpace:
        """Return the model's settings for the training data `data`."""

    def run_round(self, problem: LeastSquaresProblem) -> None:
        """Update the parameters so as to reduce the loss of `problem` plus the model's penalty."""


class GenerativeModel(FitState, Protocol):
    """A model of both the ratings and the observation process, whose objective is its posterior."""

    def __init__(self, context: FitContext) -> None: ...

    @staticmethod
    def get_search_space(data: Observations) -> SearchSpace:
        """Return the model's settings for the training data `data`."""

    def run_round(self) -> None:
        """Update the parameters so as to increase their posterior density."""


class Learner(Protocol):
    """A training algorithm, as `fit_learner` and `search_settings` take it."""

    @property
    def weighted(self) -> bool:
        """Whether the learner uses propensities."""

    def get_search_space(self, data: Observations) -> SearchSpace:
        """Return the settings for `data`, or raise `InputError` if `data` is unsupported."""

    def iter_rounds(self, context: FitContext) -> Iterator[FitState]:
        """Fit a model with the data and settings of `context`, and yield it after each round."""
