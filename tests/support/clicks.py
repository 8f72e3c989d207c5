"""A world of clicks on the population of `tests.support.evaluation`."""

import numpy as np

from tests.support.evaluation import ITEM_IDS, RATINGS, SCORES, SHAPE, compute_ranks, make_table

_RNG = np.random.default_rng(1)
LABELS = 1.0 * (RATINGS >= 3)
ITEM_EXPOSURE = _RNG.uniform(0.1, 0.9, SHAPE[1])
EXPOSURE = ITEM_EXPOSURE * np.ones(SHAPE)
CLICKED = (_RNG.random(SHAPE) < EXPOSURE) & (LABELS == 1)
TRAINED = ~CLICKED & (_RNG.random(SHAPE) < 0.2)
EXPOSURE_SCORES = EXPOSURE + 1e-3 * _RNG.random(SHAPE)

CLICKS = make_table(LABELS, CLICKED)[["user", "item"]]
TRAINING_PAIRS = make_table(LABELS, TRAINED)[["user", "item"]]
ITEM_PROPENSITIES = {"item": ITEM_IDS, "propensity": ITEM_EXPOSURE}
MATRICES = {"taste": SCORES, "exposure": EXPOSURE_SCORES}
MODELS = {name: make_table(scores) for name, scores in MATRICES.items()}


def make_lists(scores, length):
    """Return each user's `length` best items by `scores`, as a long table."""
    return make_table(scores, compute_ranks(scores) <= length, "score")


def index_estimates(rows, *fields):
    """Return the `estimate` of each of `rows` by the values of its `fields`."""
    return {tuple(getattr(row, field) for field in fields): row.estimate for row in rows}
