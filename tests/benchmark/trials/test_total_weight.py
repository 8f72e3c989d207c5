"""Σw over all cells, against a dense matrix of weights."""

import numpy as np
import pytest
from pytest import approx

import mnarbench

WORLDS = {
    "rating": {},
    "popularity": {"observation.kind": "popularity", "observation.alpha": 0.9},
}


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("floor", [None, 0.04])
@pytest.mark.parametrize("beta", [0.3, 1])
@pytest.mark.parametrize("scenario", ["Rot", "Skew"])
def test_tdr_sums_the_clipped_weights_of_all_cells(world, floor, beta, scenario):
    overrides = WORLDS[world] | {"users": 120, "items": 90, "observation.density": 0.05}
    overrides |= {"propensity.kind": "mix", "propensity.beta": beta, "imputation.kind": "none"}
    if floor:
        overrides["propensity.floor"] = floor
    results = mnarbench.estimate(
        overrides=overrides, scenarios=scenario, estimators=["TDR"], trials=3, jobs=1
    )

    simulation = mnarbench.simulate(overrides=overrides)
    errors = (simulation.predictions(scenario).astype(float) - simulation.ratings) ** 2
    for trial, actual in enumerate(results.trials(scenario, "TDR")):
        mask = simulation.mask(scenario, trial)
        weights = (1 - beta) / simulation.propensities + beta / mask.mean()
        odds = np.minimum(weights, 1 / floor if floor else np.inf) - 1
        imputed_errors = odds * (odds * errors)[mask].sum() / (odds**2)[mask].sum()
        corrections = mask * (odds + 1) * (errors - imputed_errors)
        assert actual == approx((imputed_errors + corrections).mean(), rel=1e-10)
