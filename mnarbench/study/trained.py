"""A scenario whose predictions come from a trained model."""

from functools import partial
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, resolve_name
from mnarbench.simulation.predictions import (
    PredictionInputs,
    PredictionModel,
    Predictions,
    select_float_dtype,
)
from mnarbench.simulation.ratings import Matrices, Ratings
lazy from mnarbench._utils.parallel import open_thread_pool
lazy from mnarbench.learners.data import Observations
lazy from mnarbench.learners.fitting import fit_learner
lazy from mnarbench.learners.presets import LEARNERS
lazy from mnarbench.learners.search import get_initial_settings

ITEM_MEAN = "item-mean"
_MIN_EXPECTED_RATINGS = 10


class TrainedPredictions(PredictionModel, frozen=True, kw_only=True, tag="trained"):
    """The predictions of a learner with its default settings.

    Its training set is drawn independently of every trial's mask.

    Attributes:
        learner: A built-in learner, or `ITEM_MEAN`. A weighted one gets the true propensities.
        trained_on: "uniform" for a uniform sample of the cells, or "log" for a mask that is drawn
            from the world's propensities.
        density: The probability that a cell is in the uniform sample.
    """

    learner: str = "MF"
    trained_on: Literal["uniform", "log"] = "uniform"
    density: Annotated[float, Meta(gt=0, le=1)] = 0.05

    @property
    def reads_log(self) -> bool:
        return self.trained_on == "log"

    def check_settings(self, ratings: Ratings, matrices: Matrices) -> None:
        self._resolve_learner_name()
        if not self.reads_log and self.density * ratings.group_size.sum() < _MIN_EXPECTED_RATINGS:
            raise InputError(f"density = {self.density:g} leaves too few ratings to train on")

    def draw_predictions(
        self, ratings: Ratings, rng: np.random.Generator, inputs: PredictionInputs
    ) -> Predictions:
        data = self._draw_training_set(ratings, rng, inputs)
        max_magnitude = float(np.abs(ratings.rating).max())
        dtype = select_float_dtype(max_magnitude, float(data.rating.std()))
        learner_name = self._resolve_learner_name()
        if learner_name == ITEM_MEAN:
            matrix = np.broadcast_to(_compute_item_means(data).astype(dtype), data.shape)
        else:
            assert data.propensity is not None
            matrix = inputs.store.get_or_compute(
                (learner_name, data.shape, dtype.__name__),
                [data.user, data.item, data.rating, data.propensity],
                partial(_train_matrix, learner_name, data, dtype),
            )
        return Predictions.from_groups(ratings, matrix.ravel()[ratings.cell_indices])

    def _resolve_learner_name(self) -> str:
        return resolve_name(self.learner, [*LEARNERS, ITEM_MEAN], "learner")

    def _draw_training_set(
        self, ratings: Ratings, rng: np.random.Generator, inputs: PredictionInputs
    ) -> Observations:
        propensity = np.broadcast_to(self.density, ratings.shape)
        if self.reads_log:
            propensity = ratings.scatter_to_matrix(inputs.get_log_propensities())
        mask = rng.random(ratings.shape) < propensity
        if self.reads_log and inputs.positives_only:
            return _label_unclicked_cells(mask * ratings.to_matrix())
        users, items = np.nonzero(mask)
        if not len(users):
            raise InputError("the training set is empty. Raise the density.")
        rating = ratings.to_matrix()[users, items]
        return Observations.from_unsorted(
            ratings.shape, users, items, rating, propensity[users, items].astype(float)
        )


def _label_unclicked_cells(clicks: Array) -> Observations:
    """All cells of the matrix `clicks`, as a learner of implicit feedback sees them."""
    users, items = np.indices(clicks.shape).reshape(2, -1)
    labels = clicks.ravel().astype(float)
    return Observations.from_unsorted(clicks.shape, users, items, labels, np.ones(clicks.size))


def _train_matrix(learner_name: str, data: Observations, dtype: type[np.floating]) -> Array:
    """Train `learner_name` on `data`, and return its users × items predictions as `dtype`."""
    learner = LEARNERS[learner_name]
    settings = get_initial_settings(learner.get_search_space(data), {})
    with open_thread_pool(1) as pool:
        model = fit_learner(learner, data, settings, 0, pool)
    user_count, item_count = data.shape
    return model.predict_matrix(np.arange(user_count), np.arange(item_count)).astype(dtype)


def _compute_item_means(data: Observations) -> Array:
    """Each item's mean rating in `data`, with the overall mean as one additional rating.

    An unrated item thus has a prediction, and that of a label lies strictly between 0 and 1.
    """
    item_count = data.shape[1]
    rating_sums = np.bincount(data.item, data.rating, item_count)
    rating_counts = np.bincount(data.item, minlength=item_count)
    item_means: Array = (rating_sums + data.rating.mean()) / (rating_counts + 1)
    return item_means
