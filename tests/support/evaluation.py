"""Synthetic populations with known ratings, and accessors for the result of `evaluate`."""

import numpy as np
import pandas as pd

# A population of 60 users × 50 items whose ratings follow a factor model.
_RNG = np.random.default_rng(0)
USER_FACTORS = _RNG.normal(0.8, 0.5, (60, 4))
ITEM_FACTORS = _RNG.normal(0.8, 0.5, (50, 4))
SCORES = USER_FACTORS @ ITEM_FACTORS.T
SHAPE = SCORES.shape
RATINGS = np.rint(SCORES + _RNG.normal(0, 0.6, SHAPE)).clip(1, 5)
PROPENSITIES = 0.08 * RATINGS
OBSERVED = _RNG.random(SHAPE) < PROPENSITIES
CONSTANT_SCORES = np.full(SHAPE, 3.0)
USER_IDS = [f"u{user}" for user in range(60)]
ITEM_IDS = [f"i{item}" for item in range(50)]


def make_table(matrix, mask=None, column="prediction"):
    """Return the cells of `matrix` in `mask` as a long table, with `USER_IDS` and `ITEM_IDS`."""
    if mask is None:
        mask = np.ones(SHAPE, bool)
    user, item = np.nonzero(mask)
    ids = {"user": np.take(USER_IDS, user), "item": np.take(ITEM_IDS, item)}
    return pd.DataFrame(ids | {column: matrix[user, item]})


def draw_mask(seed, density):
    return np.random.default_rng(seed).random(SHAPE) < density


def compute_ranks(scores):
    """Return each cell's rank within its row, with 1 for the highest score."""
    return (-scores).argsort(axis=1).argsort(axis=1) + 1


def compute_rank_weights(scores, cutoff, is_discounted):
    """Return the weights whose product with the ratings has the mean DCG or precision."""
    ranks = compute_ranks(scores)
    divisor = np.log2(ranks + 1) if is_discounted else cutoff
    return scores.shape[1] * (ranks <= cutoff) / divisor


RANKS = compute_ranks(SCORES)
LOG = make_table(RATINGS, OBSERVED, "rating").assign(propensity=PROPENSITIES[OBSERVED])
LOG_MATRIX = RATINGS * OBSERVED


class RandomPopulation:
    """Independent ratings with two models, from which any number of logs can be drawn."""

    def __init__(self, user_count=30, item_count=20):
        shape = (user_count, item_count)
        self.rng = np.random.default_rng(0)
        self.ratings = self.rng.choice([1.0, 2, 3, 4, 5], shape, p=[0.3, 0.3, 0.2, 0.1, 0.1])
        self.propensities = 0.04 * 1.6 ** (self.ratings - 1)
        self.models = {
            "a": self.ratings + self.rng.normal(0, 1, shape),
            "b": 0.5 * self.ratings + self.rng.normal(1, 0.7, shape),
        }

    def draw_ratings(self, propensities):
        """Return a matrix that has each rating with its probability in `propensities`, else 0."""
        return self.ratings * (self.rng.random(self.ratings.shape) < propensities)

    def draw_log(self):
        return self.draw_ratings(self.propensities)


def get_interval(evaluation, estimator):
    """Return the record of `estimator` for the first model and metric."""
    return next(record for record in evaluation.estimates if record.estimator == estimator)


def get_estimate(evaluation, estimator):
    return get_interval(evaluation, estimator).estimate


def get_answer_numbers(evaluation):
    return [
        number
        for interval in evaluation.answer
        for number in (interval.estimate, interval.low, interval.high)
    ]


def render_single_line(evaluation):
    """Return the text report without its line breaks and padding."""
    return " ".join(evaluation.report().split())
