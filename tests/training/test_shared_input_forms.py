"""`train` accepts weights and factor files in the same forms as `evaluate`."""

import numpy as np
import pandas as pd
import pytest

import mnarbench

USER_COUNT = 30
ITEM_COUNT = 20


def test_train_accepts_weights_and_factors(run_cli):
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 6, (USER_COUNT, ITEM_COUNT))
    np.save("ratings.npy", ratings)
    user, item = np.nonzero(rng.random(ratings.shape) < 0.5)
    log = pd.DataFrame({"user": user, "item": item, "rating": ratings[user, item]})
    log.assign(propensity=0.5).to_csv("log.csv", index=False)
    log.assign(weight=2.0).to_csv("weighted.csv", index=False)
    user_factors = rng.uniform(1, 2, (USER_COUNT, 2))
    item_factors = rng.uniform(0, 1, (ITEM_COUNT, 2))
    np.savez("f.npz", user_factors=user_factors, item_factors=item_factors)

    options = {"models": "MF-IPS", "search": False, "test": "ratings.npy", "predictions": "f.npz"}
    with_weights = mnarbench.train("weighted.csv", weights="weight", **options)
    with_propensities = mnarbench.train("log.csv", **options)
    assert with_weights.models[0].mse == with_propensities.models[0].mse

    expected_mse = ((user_factors @ item_factors.T - ratings) ** 2).mean()
    assert with_weights.models[1].mse == pytest.approx(expected_mse)

    output = run_cli("train", "weighted.csv", "--model", "MF", "--no-search", "--weights", "weight")
    assert "MSE-SNIPS" in output
