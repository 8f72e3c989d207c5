"""The coverage of 95% intervals, in simulations with a known truth."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from tests.support.estimation import find_interval


def test_intervals_cover_with_a_few_heavy_weights():
    overrides = {
        "users": 80,
        "items": 70,
        "observation.kind": "popularity",
        "observation.density": 0.025,
        "propensity.kind": "exact",
        "imputation.kind": "bins",
        "imputation.bins": 3,
    }
    results = mnarbench.estimate(
        overrides=overrides, scenarios="Skew", estimators=["SNIPS", "DR"], loss="mae"
    )
    assert [record.coverage for record in results.estimates()] == approx([0.95, 0.95], abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    "world", ["exact, heavy", "popularity, dense", "logistic, dense", "sample, wrong propensities"]
)
def test_the_answer_of_evaluate_is_unbiased_and_covers(world):
    overrides = {"world": world, "users": 250, "items": 300}
    results = mnarbench.estimate(
        "coverage", overrides=overrides, scenarios=["MF", "Noisy less MF"], trials=150
    )
    for record in results.estimates():
        assert 0.88 <= record.coverage <= 0.99, record.scenario
        assert abs(record.bias) < 0.35 * record.std, record.scenario


@pytest.mark.slow
@pytest.mark.parametrize("predicts_all_cells", [False, True])
def test_only_user_level_intervals_cover_if_users_are_sampled(predicts_all_cells):
    rng = np.random.default_rng(0)
    # Over the population of users, a user's mean rating has the variance 1 + 1/60.
    true_difference = 2.25 - (2 + 1.5**2 - 0.75 * (1 + 1 / 60))
    is_covered = {"cell": [], "user": []}
    for _ in range(100):
        ratings = 3 + rng.choice([-1.0, 1], (40, 1)) + rng.choice([-1.0, 1], (40, 60))
        mask = rng.random(ratings.shape) < 0.3
        propensities = np.full(ratings.shape, 0.3)
        models = {
            "constant": np.full(ratings.shape, 3.5),
            "per user": np.broadcast_to(ratings.mean(axis=1)[:, None] / 2, ratings.shape),
        }
        if not predicts_all_cells:
            models = {name: predictions[mask] for name, predictions in models.items()}
        for unit, outcomes in is_covered.items():
            result = mnarbench.evaluate(ratings * mask, models, propensities, unit=unit)
            interval = find_interval(result.differences, result.answer[0].estimator)
            outcomes.append(interval.low <= true_difference <= interval.high)
    assert np.mean(is_covered["cell"]) < 0.8
    assert 0.9 <= np.mean(is_covered["user"]) <= 0.99
