"""The estimates whose models are fixed at their large-sample limits, against dense NumPy."""

import pytest
from pytest import approx

import mnarbench


@pytest.mark.parametrize("scenario", ["Rot", "Skew"])
@pytest.mark.parametrize("observation", [{}, {"observation.kind": "popularity"}])
@pytest.mark.parametrize("beta", [None, 0.4])
def test_fixed_model_estimates_use_the_models_of_the_limit(scenario, observation, beta):
    propensity = {"kind": "exact"} if beta is None else {"kind": "mix", "beta": beta}
    overrides = {"users": 60, "items": 50, "propensity": propensity} | observation
    results = mnarbench.estimate(
        overrides=overrides, scenarios=scenario, estimators=["IPS", "DR"], trials=2, jobs=1
    )
    actual = {series.metadata.estimator: series.held[1] for series in results._run.series}

    simulation = mnarbench.simulate(overrides=overrides)
    p = simulation.propensities
    predictions = simulation.predictions(scenario).astype(float)
    errors = (predictions - simulation.ratings) ** 2
    weights = 1 / p if beta is None else (1 - beta) / p + beta / p.mean()
    imputed_errors = (predictions - (p * weights * simulation.ratings).mean()) ** 2
    imputed_errors *= (p * weights * errors).sum() / imputed_errors.sum()
    observed_weights = simulation.mask(scenario, 1) * weights
    expected_dr = (imputed_errors + observed_weights * (errors - imputed_errors)).mean()
    assert actual == approx({"IPS": (observed_weights * errors).mean(), "DR": expected_dr})
