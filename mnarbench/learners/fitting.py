"""Fitting a learner with fixed settings, and predicting with the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from mnarbench._utils.arrays import Array, iter_slices
from mnarbench._utils.parallel import ThreadPool
from mnarbench._utils.rng import create_rng
from mnarbench.errors import Parameter
from mnarbench.learners.base import DivergenceError, FitContext, Learner, Predictor
from mnarbench.learners.custom import CustomLearner
from mnarbench.learners.data import Observations
from mnarbench.learners.losses import MIN_PROBABILITY, LogLoss, compute_logit_transform
from mnarbench.learners.presets import Preset
from mnarbench.learners.settings import Settings

MAX_STANDARD_SCORE = 1000.0  # A fit that predicts this many standard deviations has diverged.
CELLS_PER_CHUNK = 1 << 20  # limits the temporary arrays of `predict_matrix`


@dataclass(frozen=True)
class FittedModel:
    """A fitted model that predicts by index, on the scale of the ratings.

    In each method, the index -1 means an unknown user or item.

    Attributes:
        predictor: Computes the raw scores.
        rating_mean, rating_std: Convert a raw score to the scale of the ratings, or to a logit if
            `is_logistic` is true.
        min_rating, max_rating: The range of the training ratings.
        divergence_threshold: A raw score of this magnitude means that the fit diverged.
        margin: The width of the soft clipping at each end of the range. It is positive only for
            labels, because log loss needs predictions strictly between 0 and 1.
        is_logistic: Whether the prediction is the sigmoid of the converted score.
    """

    predictor: Predictor
    rating_mean: float
    rating_std: float
    min_rating: float
    max_rating: float
    divergence_threshold: float
    margin: float
    is_logistic: bool = False

    @property
    def clip_bounds(self) -> tuple[float, float]:
        """The interval in which `clip_scores` leaves a score unchanged."""
        return self.min_rating + self.margin, self.max_rating - self.margin

    def predict(self, user: Array, item: Array) -> Array:
        """Predict the rating of each pair of `user` and `item` indices, within the rating range."""
        return self.clip_scores(self.predict_scores(user, item))

    def predict_scores(self, user: Array, item: Array) -> Array:
        """Predict each pair of `user` and `item` without clipping, which would tie the top items.

        Raises:
            DivergenceError: If a raw score is NaN or reaches `divergence_threshold`.
        """
        user = np.ascontiguousarray(user, np.int32)
        item = np.ascontiguousarray(item, np.int32)
        raw_scores = self.predictor.predict(user, item)
        # Clipping would make the predictions of a diverged fit look plausible.
        max_magnitude = np.abs(raw_scores).max(initial=0)
        if not max_magnitude < self.divergence_threshold:
            raise DivergenceError(
                t"the fit diverged: a standardized prediction has the magnitude "
                t"{max_magnitude:.3g}. Use larger penalties, or {Parameter('floor')} for very "
                t"small propensities."
            )
        scores = self.rating_mean + self.rating_std * raw_scores
        if self.is_logistic:
            expit(scores, out=scores)
        return scores

    def clip_scores(self, scores: Array) -> Array:
        """Convert `scores` from `predict_scores` into predictions within the rating range."""
        clipped = np.clip(scores, *self.clip_bounds)
        if self.margin:
            # Scores outside the bounds are mapped monotonically into the margin.
            excess = scores - clipped
            clipped += 0.999 * self.margin * excess / (self.margin + np.abs(excess))
        return clipped

    def predict_matrix(self, users: Array, items: Array) -> Array:
        """Predict the matrix whose rows are the indices `users` and whose columns are `items`."""
        matrix = np.empty((len(users), len(items)))
        rows_per_chunk = 1 + CELLS_PER_CHUNK // len(items)
        for rows in iter_slices(0, len(users), rows_per_chunk):
            user, item = np.meshgrid(users[rows], items, indexing="ij")
            matrix[rows] = self.predict(user.ravel(), item.ravel()).reshape(user.shape)
        return matrix

    def without_clipping(self) -> FittedModel:
        """Return the same model with an unbounded rating range."""
        return replace(self, min_rating=-np.inf, max_rating=np.inf)


def fit_learner(
    learner: Learner,
    data: Observations,
    settings: Settings,
    seed: int,
    threads: ThreadPool,
    round_callback: Callable[[FittedModel], None] | None = None,
) -> FittedModel:
    """Fit a learner once.

    Args:
        learner: The learner to fit.
        data: The training data.
        settings: A value for each setting in the learner's search space.
        seed: The seed of the random initialization.
        threads: The thread pool of the fit. Its size does not change the model.
        round_callback: Called with the model after each round.

    Returns:
        The model after the last round.
    """
    rng = create_rng(seed, "start")
    if isinstance(learner, CustomLearner):
        # A user's function receives the original ratings.
        context = FitContext(data, settings, rng, parallel_map=threads.map)
        divergence_threshold = np.inf
    else:
        # With standardized ratings, one search space suits every rating scale.
        standardized_data, mean, std = data.standardized
        context = FitContext(standardized_data, settings, rng, mean, std, threads.map, data)
        divergence_threshold = MAX_STANDARD_SCORE

    min_rating = float(data.rating.min())
    max_rating = float(data.rating.max())
    is_logistic = isinstance(learner, Preset) and learner.objective.loss_class is LogLoss
    intercept, slope = context.rating_mean, context.rating_std
    if is_logistic:
        intercept, slope = compute_logit_transform(context)
    margin = 0.0
    if min_rating == 0 and max_rating == 1:
        positive_rate = data.rating.mean()
        margin = MIN_PROBABILITY if is_logistic else min(positive_rate, 1 - positive_rate) / 100
    wrap_predictor = partial(
        FittedModel,
        rating_mean=intercept,
        rating_std=slope,
        min_rating=min_rating,
        max_rating=max_rating,
        divergence_threshold=divergence_threshold,
        margin=margin,
        is_logistic=is_logistic,
    )

    with np.errstate(all="ignore"):  # `predict_scores` reports a divergence.
        for state in learner.iter_rounds(context):
            threads.raise_if_cancelled()
            if round_callback is not None:
                round_callback(wrap_predictor(state.create_predictor()))
        return wrap_predictor(state.create_predictor())
