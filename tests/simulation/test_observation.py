"""The models of the true propensities."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import mnarbench
from tests.support.commands import SMALL_OVERRIDES

POPULARITY = SMALL_OVERRIDES | {"observation.kind": "popularity"}


def test_popularity_is_a_product_of_rating_user_and_item_factors():
    simulation = mnarbench.simulate(overrides=POPULARITY)
    propensities = simulation.propensities
    rating_factors = 0.5 ** np.array([4, 4, 3, 2, 0])[simulation.ratings - 1]
    quotients = propensities / rating_factors
    user_factors = quotients[:, 0]
    item_factors = quotients[0] / quotients[0, 0]
    np.testing.assert_allclose(quotients, np.outer(user_factors, item_factors), rtol=1e-5)
    assert 3.5 < user_factors.max() / user_factors.min() <= 4
    assert propensities.mean() == approx(129_179 / 5_400_000, rel=1e-6)


def test_observation_model_does_not_change_the_predictions():
    expected = mnarbench.simulate(overrides=SMALL_OVERRIDES)
    actual = mnarbench.simulate(overrides=POPULARITY)
    for scenario in "One", "Skew":
        assert (actual.predictions(scenario) == expected.predictions(scenario)).all()


def simulate_log_normal_world(**observation):
    table = {"kind": "popularity", "alpha": 1, "exponents": [0] * 5}
    overrides = {"users": 500, "items": 600, "ratings.kind": "low-rank"}
    overrides["observation"] = table | {"user_sigma": 0.9, "item_sigma": 1.6} | observation
    return mnarbench.simulate(overrides=overrides, scenarios="Rot")


def test_sigmas_give_log_normal_factors_with_separate_correlations():
    simulation = simulate_log_normal_world(density=1e-4, correlation=0.6, user_correlation=-0.3)
    log_propensities = np.log(simulation.propensities)
    for axis, sigma, correlation in (1, 0.9, -0.3), (0, 1.6, 0.6):
        log_factors = log_propensities.mean(axis=axis)
        assert log_factors.std() == approx(sigma, rel=0.1)
        assert stats.shapiro(log_factors).pvalue > 0.001
        mean_ratings = simulation.ratings.mean(axis=axis)
        assert np.corrcoef(log_factors, mean_ratings)[0, 1] == approx(correlation, abs=0.12)


@pytest.mark.parametrize("density", [0.06, 0.9])
def test_capped_propensities_match_a_root_finder(density):
    rates = simulate_log_normal_world(density=1e-5).propensities

    def compute_excess_density(scale):
        return np.minimum(scale * rates, 0.95).mean() - density

    expected = np.minimum(optimize.brentq(compute_excess_density, 1, 1e12) * rates, 0.95)
    actual = simulate_log_normal_world(density=density).propensities
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_exposure_keeps_the_density_and_the_cap_of_a_log_normal_world():
    propensities = simulate_log_normal_world(density=0.1, shown_by="Skew", exposure=2).propensities
    assert propensities.mean() == approx(0.1, rel=1e-6)
    assert propensities.max() == approx(0.95)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"density": 0.96}, "density = 0.96 must be below 0.95"),
        ({"density": 0.1, "item_sigma": -1}, "item_sigma = -1"),
        ({"density": 0.1, "shown_by": "Skew", "exposure": 20}, "push a propensity to 0"),
    ],
)
def test_invalid_log_normal_settings_are_rejected(observation, message):
    with pytest.raises(mnarbench.InputError, match=message):
        simulate_log_normal_world(**observation)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["long tails", "sparse tails", "tails and exposure", "tails and rating", "rare labels"]
)
def test_realistic_worlds_have_the_tails_of_movielens(name):
    simulation = mnarbench.simulate("leaderboard", overrides={"world": f"{name}, exact"})
    propensities = simulation.propensities
    log_item_counts = np.log(propensities.sum(axis=0))
    assert np.log(propensities.sum(axis=1)).std() == approx(0.9, abs=0.1)
    assert log_item_counts.std() == approx(1.6, abs=0.1)
    item_means = simulation.ratings.mean(axis=0)
    assert np.corrcoef(log_item_counts, item_means)[0, 1] == approx(0.5, abs=0.05)


def test_trials_with_long_tails_match_the_dense_formula():
    overrides = POPULARITY | {"observation.item_sigma": 1.6, "propensity.kind": "exact"}
    simulation = mnarbench.simulate(overrides=overrides, scenarios="Skew")
    results = mnarbench.estimate(overrides=overrides, scenarios="Skew", estimators="IPS", trials=3)
    errors = (simulation.predictions("Skew") - simulation.ratings) ** 2
    weighted_errors = errors / simulation.propensities
    expected = [(simulation.mask("Skew", trial) * weighted_errors).mean() for trial in range(3)]
    assert results.trials("Skew", "IPS") == approx(expected)
