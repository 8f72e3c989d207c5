"""The predictions of a model that is supplied as a function of user and item ids."""

import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mnarbench._utils.arrays import MAX_VALUE, Array
from mnarbench.errors import InputError
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.evaluation.predictions import ModelPredictions, predict_from_scores
from mnarbench.io.dataset import Dataset
from mnarbench.io.ids import parse_integer_ids
from mnarbench.io.population import Population
from mnarbench.io.raw_table import ArrowColumn

type PredictFunction = Callable[[Array, Array], ArrayLike]


def predict_from_function(
    function: PredictFunction, model_name: str, dataset: Dataset, population: Population
) -> ModelPredictions:
    """Return the values of `function` as a matrix that is computed on request.

    Args:
        function: Maps equally long arrays of user and item ids to predictions. It receives the
            ids as integers if all of them are integers, and otherwise as strings.
        model_name: The name of the model, for messages.
        dataset: The log and the random sample.
        population: The cells to predict.
    """
    predictor = _ValidatingPredictor(function, model_name, population)
    shape = (len(population.users), len(population.items))
    scores = LazyMatrix.from_function(shape, predictor.predict_cells)
    return predict_from_scores(scores, model_name, dataset, population)


class _ValidatingPredictor:
    """Calls a user's function with the ids of cells, and validates its result."""

    def __init__(self, function: PredictFunction, model_name: str, population: Population) -> None:
        self._function = function
        self._model_name = model_name
        self._user_ids = _to_id_array(population.users)
        self._item_ids = _to_id_array(population.items)
        self._lock = threading.Lock()  # The function may not be thread-safe.

    def predict_cells(self, user: Array, item: Array) -> Array:
        """Return the prediction for each pair of a `user` index and an `item` index."""
        name = self._model_name
        try:
            with self._lock:
                result = self._function(self._user_ids[user], self._item_ids[item])
        except Exception as error:
            raise InputError(f"{name} must take two arrays of ids, and raised {error!r}") from error
        values = np.asarray(result)
        if values.shape != user.shape or values.dtype.kind not in "biuf":
            raise InputError(
                f"{name} must return a number for each pair of ids, not {result!r:.60}"
            )
        if not np.abs(values).max(initial=0) <= MAX_VALUE:
            raise InputError(f"{name} returned a prediction that is missing or too large")
        return values.astype(float)


def _to_id_array(ids: ArrowColumn) -> Array:
    integer_ids = parse_integer_ids(ids)
    if integer_ids is None:
        return np.array(ids.to_pylist())
    return integer_ids
