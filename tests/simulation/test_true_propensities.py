"""The true propensities of a world: from a file, and with exposure, correlation or hidden items."""

import numpy as np
import pytest
from pytest import approx

import mnarbench
from tests.support.commands import SMALL_OVERRIDES, index_by_series


def test_a_propensity_file_may_contain_zeros():
    propensities = np.random.default_rng(0).uniform(0.05, 0.4, (120, 80))
    propensities[:, :20] = 0
    np.save("p.npy", propensities)
    overrides = SMALL_OVERRIDES | {
        "observation": {"kind": "matrix", "file": "p.npy"},
        "propensity.kind": "exact",
    }
    world = mnarbench.simulate(overrides=overrides)
    assert (world.propensities == propensities).all()
    assert not world.mask("Skew")[:, :20].any()

    results = mnarbench.estimate(overrides=overrides, scenarios="Skew")
    ips = index_by_series(results.estimates())["Skew", "IPS"]
    errors = (world.predictions("Skew") - world.ratings) ** 2
    assert ips.truth == approx(errors.mean())
    assert not ips.intervals
    assert ips.mean == approx((errors * (propensities > 0)).mean(), abs=4 * ips.bias_mcse)


def simulate_popularity_world(**observation_settings):
    overrides = {"users": 300, "observation.kind": "popularity", "observation.density": 0.01}
    overrides |= {f"observation.{key}": value for key, value in observation_settings.items()}
    return mnarbench.simulate("learning", overrides=overrides)


def test_exposure_tilts_the_propensities_by_the_standardized_prediction():
    baseline = simulate_popularity_world()
    exposed = simulate_popularity_world(shown_by="skew", exposure=0.3)
    predictions = baseline.predictions("Skew")
    z_scores = (predictions - predictions.mean()) / predictions.std()
    tilted = baseline.propensities * np.exp(0.3 * z_scores)
    np.testing.assert_allclose(exposed.propensities, tilted * 0.01 / tilted.mean(), rtol=1e-5)


@pytest.mark.parametrize("correlation", [-0.8, 0.8])
def test_item_popularity_has_the_requested_correlation_with_the_mean_rating(correlation):
    mean_ratings = simulate_popularity_world().ratings.mean(axis=0)
    propensities = simulate_popularity_world(correlation=correlation, alpha=1).propensities
    log_popularity = np.log(propensities).mean(axis=0)
    assert np.corrcoef(log_popularity, mean_ratings)[0, 1] == approx(correlation, abs=0.1)


def test_hidden_items_have_zero_propensity():
    propensities = simulate_popularity_world(hidden_items=0.25).propensities
    assert (propensities.max(axis=0) == 0).mean() == 0.25
