"""Simulated trials and large-sample limits of DCG against dense NumPy."""

import pytest
from pytest import approx

import mnarbench
from tests.support import reference
from tests.support.evaluation import compute_rank_weights

ESTIMATORS = ["Naive", "EIB", "IPS", "SNIPS", "NCIS", "DR", "DR-oracle", "MRDR", "TDR"]
OVERRIDES = {"users": 90, "items": 70, "scenarios.Skew.clip": [-99, 99]}


@pytest.mark.parametrize(
    "extra_overrides", [{}, {"observation.kind": "popularity"}, {"imputation.kind": "bins"}]
)
def test_trials_of_dcg_equal_dense_numpy(extra_overrides):
    overrides = OVERRIDES | extra_overrides
    world = mnarbench.simulate(overrides=overrides)
    results = mnarbench.estimate(
        overrides=overrides, scenarios="Skew", loss="dcg@8", estimators=ESTIMATORS, trials=2
    )
    rank_weights = compute_rank_weights(world.predictions("Skew"), 8, is_discounted=True)
    imputation = {"kind": world.study.imputation.get_kind()}

    def compute_dense_estimates(observed):
        propensities = reference.mix_propensities(world.propensities, observed, 0.5)
        estimates = reference.compute_estimates(
            observed, world.ratings, rank_weights, propensities, "gain", imputation, 0.32
        )
        return [estimates[name] for name in ESTIMATORS]

    assert results.estimates()[0].truth == approx((rank_weights * world.ratings).mean())
    trial_estimates = [results.trials("Skew", name)[1] for name in ESTIMATORS]
    assert trial_estimates == approx(compute_dense_estimates(world.mask("Skew", 1)))
    limits = [record.expected for record in results.estimates()]
    assert limits == approx(compute_dense_estimates(world.propensities))
    assert results.bounds()
