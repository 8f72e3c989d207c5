"""Options and data for fast trainings."""

import numpy as np
import pandas as pd

FAST_OPTIONS = {"search": False, "fixed": {"factors": 3}}
STUDY_OVERRIDES = {"users": 90, "items": 60, "observation.density": 0.1}
STUDY_ARGUMENTS = [
    argument for key, value in STUDY_OVERRIDES.items() for argument in ("--set", f"{key}={value}")
]
# These files are written by the `dataset` fixture.
TRAIN_WITH_TEST = ("train", "log.npy", "--test", "test.npy", "--propensities", "p.npy")


def to_rating_table(matrix):
    """The nonzero cells of `matrix` as a data frame."""
    user, item = np.nonzero(matrix)
    return pd.DataFrame({"user": user, "item": item, "rating": matrix[user, item]})


def create_constant_predictor(value):
    """The return value of a user's learner that predicts `value` for every cell."""

    def predict(user, item):
        return np.full(len(user), value)

    return predict


def get_estimate(evaluation, estimator):
    """The first estimate of `estimator` in `evaluation`."""
    return next(row for row in evaluation.estimates if row.estimator == estimator)
