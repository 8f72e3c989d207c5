"""Whole worlds: the one of Wang et al. (2019), and one from the user's matrices."""

import math

import numpy as np
import pytest
from pytest import approx

import mnarbench


@pytest.mark.slow
def test_default_world_matches_wang2019():
    simulation = mnarbench.simulate()
    ratings = simulation.ratings
    propensities = simulation.propensities
    rating_counts = np.bincount(ratings.ravel())[1:]
    assert rating_counts.tolist() == [2_841_700, 1_306_400, 777_000, 337_100, 137_800]
    assert propensities.sum() == approx(129_179)
    expected_propensities = 0.223317 * 0.5 ** np.array([4, 4, 3, 2, 0])[ratings - 1]
    assert abs(propensities / expected_propensities - 1).max() < 3e-6
    # With a random arrangement, a user's mean is that of 1,000 independent ratings.
    assert ratings.mean(axis=1).std() == approx(ratings.std() / math.sqrt(1000), rel=0.05)
    assert_predictions_match_wang2019(simulation, quartile_tolerance=0.01)


def test_predictions_match_wang2019_in_a_smaller_world():
    simulation = mnarbench.simulate(overrides={"users": 200})
    assert_predictions_match_wang2019(simulation, quartile_tolerance=0.05)


def assert_predictions_match_wang2019(simulation, quartile_tolerance):
    ratings = simulation.ratings
    for scenario, source_rating in ("One", 1), ("Four", 4):
        predictions = simulation.predictions(scenario)
        is_swapped = predictions != ratings
        assert is_swapped.sum() == (ratings == 5).sum()
        assert (ratings[is_swapped] == source_rating).all()
        assert (predictions[is_swapped] == 5).all()
    assert (simulation.predictions("Rot") == np.where(ratings == 1, 5, ratings - 1)).all()
    assert (simulation.predictions("CRS") == np.where(ratings <= 3, 3, 4)).all()
    skew = simulation.predictions("Skew")
    assert (skew.min(), skew.max()) == (0, 6)
    for rating in 3, 4, 5:
        std = (6 - rating) / 2
        expected_quartiles = [rating - 0.6745 * std, rating + 0.6745 * std]
        quartiles = np.quantile(skew[ratings == rating], [0.25, 0.75])
        assert quartiles == approx(expected_quartiles, abs=quartile_tolerance)


def test_user_matrices_are_used_unchanged():
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 6, (30, 20))
    predictions = rng.uniform(1, 5, (30, 20))
    np.save("ratings.npy", ratings)
    np.save("predictions.npy", predictions)
    overrides = {
        "ratings.kind": "matrix",
        "ratings.file": "ratings.npy",
        "scenarios": {"Model": {"kind": "matrix", "file": "predictions.npy"}},
    }
    simulation = mnarbench.simulate(overrides=overrides)
    assert (simulation.ratings == ratings).all()
    assert (simulation.predictions("Model") == predictions).all()
    record = mnarbench.estimate(overrides=overrides, trials=3, results="out").estimates()[0]
    assert record.truth == approx(((ratings - predictions) ** 2).mean(), rel=1e-12)

    np.save("predictions.npy", ratings + 1.0)  # A changed matrix starts another run.
    assert mnarbench.estimate(trials=3, results="out").estimates()[0].truth == approx(1)
