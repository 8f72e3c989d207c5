"""`train` reads saved predictions in each form that `evaluate` reads."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from mnarbench import InputError
from mnarbench.io.dataset import read_dataset
from mnarbench.io.options import ReadOptions
from mnarbench.training.saved_predictions import read_saved_predictions

RNG = np.random.default_rng(0)
USER_FACTORS = RNG.random((9, 2))
ITEM_FACTORS = RNG.random((7, 2))
SCORES = USER_FACTORS @ ITEM_FACTORS.T
USER, ITEM = np.indices(SCORES.shape).reshape(2, -1)
CELLS = pd.DataFrame({"user": USER, "item": ITEM})
RATINGS = CELLS.assign(rating=RNG.integers(1, 6, len(CELLS)))
EXPECTED = SCORES.ravel()[1::2]


def predict_scores(users, items):
    return SCORES[users, items]


def read_test_predictions(source, **options):
    dataset = read_dataset(RATINGS[::2], ReadOptions(), None, None, None, RATINGS[1::2])
    return read_saved_predictions("saved", source, dataset, **options)


def test_every_form_gives_the_same_predictions():
    np.savez("factors.npz", user_factors=USER_FACTORS, item_factors=ITEM_FACTORS)
    reversed_factors = {"user_factors": USER_FACTORS[::-1], "item_factors": ITEM_FACTORS}
    for source in (
        "factors.npz",
        (USER_FACTORS, ITEM_FACTORS),
        reversed_factors | {"users": np.arange(9)[::-1], "items": np.arange(7)},
        SCORES,
        CELLS.assign(score=SCORES.ravel()),
        predict_scores,
    ):
        assert read_test_predictions(source)["saved"] == approx(EXPECTED)


def test_stacked_models_are_separate_rows():
    tables = [CELLS.assign(score=scale * SCORES.ravel(), model=f"x{scale}") for scale in (1, 2)]
    predictions = read_test_predictions(pd.concat(tables))
    assert predictions == {"saved: x1": approx(EXPECTED), "saved: x2": approx(2 * EXPECTED)}


def test_distances_need_ranking_metrics():
    table = CELLS.assign(distance=SCORES.ravel())
    assert read_test_predictions(table, only_ranks=True)["saved"] == approx(-EXPECTED)
    with pytest.raises(InputError, match="holds distances"):
        read_test_predictions(table)


def test_missing_factors_and_copied_ratings_are_rejected():
    factors = {"user_factors": USER_FACTORS[:8], "item_factors": ITEM_FACTORS}
    with pytest.raises(InputError, match="no factors for the user '8'"):
        read_test_predictions(factors | {"users": np.arange(8), "items": np.arange(7)})
    with pytest.raises(InputError, match="predicts nothing"):
        read_test_predictions(RATINGS)
